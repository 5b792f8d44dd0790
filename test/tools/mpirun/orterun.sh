#!/usr/bin/env bash
# Across three hosts under Open MPI 4's launcher.
source "$(dirname "$0")/../../support/hosts.sh" 3
source "$(dirname "$0")/launchers.sh"
command -v orterun >/dev/null || skip "this Open MPI has prterun in place of orterun" # hosts.sh found one of them
export TMPDIR=$scratch

lab=(--mca plm_rsh_agent on --mca oob_tcp_if_include mgmt)
runs_directly orterun "${lab[@]}" --bind-to none --allow-run-as-root --host a:2,b
lab+=(--mca mpirun_launcher orterun)
takes_over "${lab[@]}"
honours_options b "${lab[@]}"
places_ranks "${lab[@]}"
counts_cores "${lab[@]}"
is_quiet b "${lab[@]}"
spawns_with_options b "${lab[@]}"
needs_no_launcher "${lab[@]}"
notices_absent_ranks "${lab[@]}"
fills_allocations "${lab[@]}"
ends_despite_a_silent_host "${lab[@]}"
