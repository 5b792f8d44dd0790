# shellcheck shell=bash
# Sourced by the tests of launching. They run in their scratch folder, with ./probe built by the installed mpicc.
[[ -n ${scratch:-} ]] || source "$(dirname "${BASH_SOURCE[0]}")/../../support/common.sh"

cd "$scratch"
export HOME=$scratch # away from the user's parameter file
unset "${!SLURM_@}" "${!PBS_@}" "${!LSB_@}" PE_HOSTFILE "${!OMPI_MCA_@}" OMP_NUM_THREADS A B
export SLURM_CONF=/dev/null # or srun would ask the DNS for a controller
mpicc -g -o probe "$SHUNT_SOURCE/test/tools/mpirun/probe.c"

# expect_status STATUS COMMAND...: its standard output goes to ./out and its standard error to ./err.
expect_status() {
    local wanted=$1 status=0
    shift
    timeout -k 5 120 "$@" >out 2>err || status=$?
    ((status == wanted)) || fail "status $status, not $wanted, from: $*"$'\n'"$(tail -n 40 out err)"
}

succeeds() { expect_status 0 "$@"; }

# Succeeds, with nothing on standard error.
quietly() {
    succeeds "$@"
    [[ ! -s err ]] || fail "$* printed: $(cat err)"
}

# expect_lines LINE...: ./out has just these, in any order.
expect_lines() {
    diff <(printf '%s\n' "$@" | sort) <(sort out) >&2 || fail "the output is not as expected"
}

# expect_count N PATTERN FILE
expect_count() {
    [[ $(grep -cE -- "$2" "$3") == "$1" ]] || fail "not $1 lines match '$2' in:"$'\n'"$(cat "$3")"
}

# wait_until COMMAND...
wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting until: $*"$'\n'"$(ps -eHo pid,stat,wchan,args | tail -n 30 | cut -c-150)"
        sleep 0.02
    done
}

has_lines() { [[ -e $3 ]] && (($(grep -cE -- "$2" "$3") >= $1)); }

# start N COMMAND...: runs it in the background as $job, until N processes have said that they wait.
start() {
    local count=$1
    shift
    rm -f out err
    "$@" >out 2>err &
    job=$!
    wait_until has_lines "$count" 'waits as process' out
    mapfile -t waiting < <(sort out | sed -n 's/.*waits as process //p')
}

state_of() { sed 's/.*) \(.\).*/\1/' "/proc/$1/stat" 2>/dev/null || true; }
in_state() { [[ $(state_of "$2") == "$1" ]]; }
is_gone() { [[ $(state_of "$1") == @(Z|) ]]; }

# job_ends_with STATUS: a pattern. The processes that waited must then go too.
job_ends_with() {
    local status=0 process
    wait_until is_gone "$job"
    wait "$job" 2>/dev/null || status=$?
    # shellcheck disable=SC2053
    [[ $status == $1 ]] || fail "the job ended with status $status, not $1:"$'\n'"$(cat err)"
    for process in "${waiting[@]}"; do wait_until is_gone "$process"; done
}

# For ./lifecycle, whose ranks mark their stages with files such as done.3.
build_lifecycle() { mpicc -g -o lifecycle "$SHUNT_SOURCE/test/tools/mpirun/lifecycle.c"; }
clear_marks() { rm -f {started,dropped,ready,go,finalizing,opened,done}.[0-9]*; }

# wait_for_marks STAGE RANK...
wait_for_marks() {
    local rank
    for rank in "${@:2}"; do wait_until test -e "$1.$rank"; done
}

# in_background COMMAND...: as $job.
in_background() {
    clear_marks
    waiting=()
    timeout -k 5 120 "$@" >out 2>err </dev/null &
    job=$!
}
