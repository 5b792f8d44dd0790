#!/usr/bin/env bash
# Across three hosts under Open MPI 5's launcher.
source "$(dirname "$0")/../../support/hosts.sh" 3
source "$(dirname "$0")/launchers.sh"
prterun=$(command -v "${SHUNT_PEER_OPENMPI:+$SHUNT_PEER_OPENMPI/bin/}prterun") ||
    lab_is_missing "no prterun: set SHUNT_PEER_OPENMPI to the prefix of Open MPI 5"
export TMPDIR=$scratch

lab=(--prtemca plm_ssh_agent on --prtemca prte_if_include mgmt --prefix "${prterun%/bin/*}")
runs_directly "$prterun" "${lab[@]}" --bind-to none --allow-run-as-root --host a:2,b
lab+=(--mca mpirun_launcher "$prterun")
takes_over "${lab[@]}"
honours_options b "${lab[@]}"
places_ranks "${lab[@]}"
counts_cores "${lab[@]}"
is_quiet b "${lab[@]}"
spawns_with_options b "${lab[@]}"
echo "a spawn from ranks in an order that none of prterun's policies gives"
succeeds mpirun "${lab[@]}" --host b:2,a:3 -n 1 ./lifecycle names-and-spawn : -n 2 ./lifecycle names-and-spawn
needs_no_launcher "${lab[@]}"
notices_absent_ranks "${lab[@]}"
fills_allocations "${lab[@]}"
ends_despite_a_silent_host "${lab[@]}"
