# shellcheck shell=bash
# Sourced first by a test that runs in test/lab/two-hosts: it starts the script again there, and sources common.sh.
# shellcheck source=test/support/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

if [[ ${1:-} != --in-lab ]]; then
    command -v orterun >/dev/null || command -v prterun >/dev/null || lab_is_missing "no orterun: install openmpi-bin"
    "$SHUNT_SOURCE/test/lab/two-hosts" true || lab_is_missing "network namespaces are not allowed here"
    "$SHUNT_SOURCE/test/lab/two-hosts" bash "$0" --in-lab
    exit
fi

# mpirun_in_lab ARGUMENT...: the launcher talks over mgmt, and the job over both rails.
mpirun_in_lab() {
    mpirun --timeout 240 --mca plm_rsh_agent on --mca oob_tcp_if_include mgmt --mca btl_tcp_if_include rail0,rail1 "$@"
}
