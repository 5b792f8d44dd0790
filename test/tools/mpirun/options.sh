# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# What the options of job scripts must do on one host of the lab, whichever launcher starts the ranks there.
# Each function takes that HOST, and then the MPIRUN-OPTIONs that its launcher needs.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Fails if the names that Open MPI's and Hydra's users know disagree with Shunt's.
say_place='[ "$OMPI_COMM_WORLD_RANK $PMI_RANK $OMPI_COMM_WORLD_SIZE" = "$SHUNT_RANK $SHUNT_RANK $SHUNT_SIZE" ] &&
    [ "$OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALRANKID" = "$SHUNT_LOCAL_RANK $SHUNT_LOCAL_RANK" ] &&
    echo "$SHUNT_RANK/$SHUNT_SIZE $SHUNT_LOCAL_RANK/$SHUNT_LOCAL_SIZE on $(hostname)"'

# describe_host HOST PACKAGES: for HWLOC_XMLFILE=/dev/shm/topology.xml. A package has two cores of two threads.
describe_host() {
    [[ -e describe ]] || mpicc -o describe "$SHUNT_SOURCE/test/tools/mpirun/describe.c" -lhwloc
    on "$1" "$scratch/describe 'package:$2 core:2 pu:2' /dev/shm/topology.xml"
}

# Unlike the lab's own "on", ssh passes no variables on. This PATH has one that does likewise.
mkdir ssh
cat >ssh/on <<END
#!/bin/bash
unset A B C D OMP_NUM_THREADS HWLOC_XMLFILE "\${!SHUNT_M@}" "\${!SHUNT_START@}"
exec $(command -v on) "\$@"
END
chmod +x ssh/on
through_ssh=$scratch/ssh:$PATH

# expect_bindings CPUS...: of the ranks in order, as ./err reports them.
expect_bindings() {
    [[ $(sed -n 's/^shunt: mpirun: rank \([0-9]*\) .* (cpus\? \([^)]*\)).*/\1 \2/p' err | sort -n | cut -d' ' -f2 | xargs) == "$*" ]] ||
        fail "the ranks are not bound to $*:"$'\n'"$(cat err)"
}

# srun drops a signal that comes before it has heard that the rank runs.
has_been_signalled() {
    # shellcheck disable=SC2154 # start sets it
    kill -USR1 "$job"
    for _ in {1..100}; do [[ -e signalled ]] || sleep 0.02; done
    [[ -e signalled ]]
}

honours_options() {
    local -x PATH=$through_ssh SHUNT_MCA_hwloc_base_binding_policy=
    local host=$1 mpirun=(mpirun "${@:2}")
    local time='[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9]{2} [0-9:]{8} [0-9]{4}'
    describe_host "$host" 2

    echo "a file of programs, with variables, threads, the map, tags and files"
    echo "$say_place"' && echo "$A|$B|$C|$D|$1|$(cat)" >&2 && exec ./probe' >rank.sh
    printf '%s\r\n' '# the job' '-genv A=1 -genv B 2 -genvall' "-n 1 -env A 3 -env OMP_NUM_THREADS 1 \\" "  sh rank.sh 'x y'" \
        '-n 1 -envlist C,OMP_NUM_THREADS,ASAN_OPTIONS,LSAN_OPTIONS sh rank.sh' >programs
    C=4 D=5 OMP_NUM_THREADS=2 HWLOC_XMLFILE=/dev/shm/topology.xml succeeds "${mpirun[@]}" -x HWLOC_XMLFILE \
        --host "$host:3" -configfile programs --display-map --display-allocation --tag-output --timestamp-output \
        --output-filename 'logs/09:30' <<<input
    expect_bindings 0-1 2-5
    sed -Ei "s/^$time\[/TIME[/" out err logs/09:30/1/rank.*/std*
    expect_lines "allocation: $host slots=3" \
        "map: rank 0 on $host, local rank 0, part 0: sh" "map: rank 1 on $host, local rank 1, part 1: sh" \
        "TIME[1,0]<stdout>:0/2 0/2 on $host" "TIME[1,0]<stdout>:rank 0 of 2 on $host, part 0" \
        "TIME[1,1]<stdout>:1/2 1/2 on $host" "TIME[1,1]<stdout>:rank 1 of 2 on $host, part 1"
    diff <(grep ^TIME err | sort) - <<<$'TIME[1,0]<stderr>:3|2|4|5|x y|input\nTIME[1,1]<stderr>:1|2|4|||'
    diff <(grep -F '[1,1]' out) logs/09:30/1/rank.1/stdout
    diff <(grep -F '[1,0]' err) logs/09:30/1/rank.0/stderr

    echo "a list of real processors, no variables, exact bytes in files alone, and the status behind a relay"
    head -c 300000 /dev/urandom >bytes
    A=1 expect_status 5 "${mpirun[@]}" --host "$host" -n 1 --use-hwthread-cpus --cpu-set $(($(nproc) - 1)) --report-bindings \
        -genvnone --output=file=logs/job:nocopy sh -c \
        'cat bytes; echo "$A$(grep Cpus_allowed_list /proc/self/status | cut -f2)" >&2; exit 5'
    (($(wc -c <out) < 1000)) || fail "the output was copied"
    cmp bytes logs/job.1.0.out
    expect '^[0-9]+$' logs/job.1.0.err
    expect_bindings "$(cat logs/job.1.0.err)"

    echo "a signal reaches a rank whose output is relayed, and its last words come back"
    rm -f signalled finish
    start 1 mpirun "${@:2}" --host "$host" -n 1 -l --merge-stderr-to-stdout sh -c 'trap ": >signalled" USR1
        echo "waits as process $$"; until [ -e finish ]; do sleep 0.05; done 2>/dev/null; printf unfinished >&2'
    wait_until has_been_signalled
    touch finish
    job_ends_with '*' # a second signal may still be on its way
    expect '^\[0\] waits as' out
    expect '^\[0\] unfinished' out
}

is_quiet() {
    echo "a failure without a word, and streams that are merged without a relay"
    expect_status 3 mpirun "${@:2}" --host "$1" -n 1 -q --output merge sh -c 'echo merged >&2; exit 3'
    expect_lines merged
    refute 'status|exit' err
}

spawns_with_options() {
    echo "a spawned job's output goes to files too"
    succeeds mpirun "${@:2}" --host "$1:2" -n 1 --output dir=family ./lifecycle names-and-spawn
    [[ $(echo family/*/*/stdout) == 'family/1/rank.0/stdout family/2/rank.0/stdout' ]] || fail "files: $(find family)"
}
