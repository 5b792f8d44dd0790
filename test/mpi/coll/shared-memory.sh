#!/usr/bin/env bash
# coll/sm on one host: the models through shared memory, groups on a made-up topology, its limits, and its refusals.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"

output=$scratch/output tests=$SHUNT_BUILD/test/mpi/mpi_tests
export SHUNT_MCA_coll_sm_verbose=1

# run CASES MPIRUN-ARGUMENT...
run() {
    timeout 600 mpirun "${@:2}" "$tests" "$1" >"$output" 2>&1 || fail "$1 with ${*:2}:"$'\n'"$(tail -n 40 "$output")"
    expect 'All tests passed' "$output"
}

shunt_info >"$output"
expect '^coll +sm ' "$output"

at_once=(--mca coll_sm_threshold 1)
echo "every collective, in short pieces"
run '[model],[coll-sm],[coll-sm-one-host]' -n 3 "${at_once[@]}" --mca coll_sm_piece 8k
expect "3 of a communicator's 3 ranks share memory, with pieces of 8192 bytes" "$output"
run '[model],[coll-sm]' -n 2 "${at_once[@]}" --mca coll_sm_piece 4k --mca coll_sm_pair_limit 1m
expect "2 of a communicator's 2 ranks share memory" "$output"

echo "deep trees, rings and segments"
run '[coll-sm]' -n 7 --mca coll_tuned_host_radix 2 --mca coll_tuned_segment 240000

echo "two NUMA nodes"
mapfile -t processors < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep="\n")')
if ((${#processors[@]} == 2)); then
    # shellcheck disable=SC2016 # each rank's shell expands it
    HWLOC_THISSYSTEM=1 HWLOC_SYNTHETIC="numa:$((processors[1] + 1)) l3:1(size=262144) core:1 pu:1" \
        run '[coll-sm],*allgathers*,all-to-alls*,broadcasts*,*barrier before*,*same bits*' -n 5 "${at_once[@]}" \
        bash -c 'exec taskset -c "$((PMIX_RANK % 2 ? $2 : $1))" "${@:3}"' - "${processors[@]}"
    expect 'share memory, with pieces of 32768 bytes and groups 0,2,4 1,3 ' "$output"
else
    echo "SKIP: the case of two NUMA nodes, which needs two processors" >&2
fi

echo "lazy and bounded"
run '[coll-sm-limits]' -n 3 --mca coll_sm_max_segments 4
expect 'one has reached coll_sm_max_segments' "$output"

echo "one rank's refusal is everybody's"
refused='[coll-sm-refused]'
for setting in btl=^sm coll=tuned; do
    run "$refused" -n 1 env "SHUNT_MCA_$setting" "$tests" "$refused" : -n 2
    expect 'keep to messages, since one has left sm out' "$output"
done
run "$refused" -n 1 prlimit --fsize=500000 "$tests" "$refused" : -n 2
expect 'cannot share memory: it is larger than ulimit -f' "$output"
