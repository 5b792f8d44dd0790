# shellcheck shell=bash
# What must hold under every launcher that reaches the hosts of the lab.

source "$(dirname "${BASH_SOURCE[0]}")/options.sh"
export SHUNT_MCA_btl_tcp_if_include=rail0,rail1
build_lifecycle

# runs_directly LAUNCHER...: which starts two ranks on a and one on b.
runs_directly() {
    echo "directly under $1"
    succeeds "$@" ./probe exchange
    expect_lines "rank 0 of 3 on a, part 0" "rank 1 of 3 on a, part 0" "rank 2 of 3 on b, part 0"
    refute shunt: err

    echo "no host starts or finishes without the other"
    succeeds "$@" ./probe late
    refute . out

    echo "with MPI Sessions"
    mpicc -o scenarios "$SHUNT_SOURCE/test/mpi/scenarios.c"
    succeeds "$@" ./scenarios sessions_only
    expect_lines "done on 3"
}

# takes_over MPIRUN-OPTION...: those that the launcher needs in the lab.
takes_over() {
    echo "parts, parameters, variables and input are handed over"
    mkdir -p there
    printf '%s\n' 'bml_report = 1' 'mca_base_env_list = C=3' >tuning
    # shellcheck disable=SC2016 # the rank's shell expands these
    succeeds mpirun "$@" --tune tuning --mca btl_tcp_sndbf 1 -x 'A=1 ;=' -n 1 --host a sh -c 'cat && exec ./probe' \
        : -n 1 --host b -x B=2 --wdir "$scratch/there" sh -c 'echo "$A|$B|$C|$(pwd)" && exec ../probe' <<<input
    expect_lines input "rank 0 of 2 on a, part 0" "1 ;=|2|3|$scratch/there" "rank 1 of 2 on b, part 1"
    expect 'rank 1 on b: lane tcp:rail. to rank 0' err
    refute ' lost |failovers [1-9]' err
    expect_count 1 'unknown parameter' err
    expect 'btl_tcp_sndbf \(command line\). Did you mean btl_tcp_sndbuf' err

    echo "an abort on the other host"
    expect_status 7 mpirun "$@" --host a,b ./probe abort 1 7
    expect 'rank 1 waits as process' out # though neither flushed it
    # Hydra does not wait for the output of the other hosts.
    [[ $* == *mpiexec.hydra* ]] || expect 'rank 0 waits as process' out

    survives_a_cut "$@"
    ends_with_mpirun "$@"
}

survives_a_cut() {
    echo "the rail in use is cut"
    rm -f events enough out
    printf 'a:1\r\nb slots=1\r\n' >hosts
    timeout -k 5 120 mpirun "$@" --hostfile hosts --mca bml_event_log "$scratch/events" \
        "$SHUNT_BUILD/test/programs/checked" --until "$scratch/enough" --progress >out 2>err &
    local checked=$! cut
    wait_for '^round' out
    cut=$(sed -n 's/.*"event":"up","lane":"tcp:\(rail.\)".*/\1/p' events | head -n 1)
    refute '"event":"lost"' events
    rail down "$cut"
    wait_for "\"event\":\"lost\",\"lane\":\"tcp:$cut\"" events
    touch enough
    wait $checked || fail "the job did not survive: $(cat out err)"
    expect '^checked: OK' out
    rail up "$cut"
}

ends_with_mpirun() {
    echo "SIGKILL to mpirun"
    start 2 mpirun "$@" --host a,b ./probe wait
    # shellcheck disable=SC2154 # start sets it
    kill -KILL "$job"
    job_ends_with 137
}

# places_ranks MPIRUN-OPTION...: a has one package of two cores, and b has two such.
places_ranks() {
    local -x PATH=$through_ssh SHUNT_MCA_hwloc_base_binding_policy=
    local mpirun=(env HWLOC_XMLFILE=/dev/shm/topology.xml mpirun "$@" -x HWLOC_XMLFILE)
    describe_host a 1
    describe_host b 2

    echo "ranks for each package of unlike hosts, numbered by host"
    succeeds "${mpirun[@]}" --host b,a --npersocket 1 --rank-by node --display-map sh -c "$say_place"
    expect_lines "map: rank 0 on b, local rank 0, part 0: sh" "0/3 0/2 on b" \
        "map: rank 1 on a, local rank 0, part 0: sh" "1/3 0/1 on a" \
        "map: rank 2 on b, local rank 1, part 0: sh" "2/3 1/2 on b"
    expect_bindings 0-3 0-3 4-7

    echo "a rankfile that comes back to a host, for two parts"
    printf 'rank %s\n' '0=+n1 slot=1:1' '1=a slot=0:*' '2=b slot=0,2' >ranks
    succeeds "${mpirun[@]}" --host a,b -rf ranks --report-bindings -n 2 sh -c "$say_place && exec ./probe exchange" \
        : -n 1 sh -c "$say_place && exec ./probe exchange"
    expect_lines "0/3 0/2 on b" "1/3 0/1 on a" "2/3 1/2 on b" \
        "rank 0 of 3 on b, part 0" "rank 1 of 3 on a, part 0" "rank 2 of 3 on b, part 1"
    expect_bindings 6-7 0-3 0-1,4-5

    echo "more ranks on each host than it has slots"
    succeeds mpirun "$@" -hosts a,b -perhost 2 sh -c "$say_place"
    expect_lines "0/4 0/2 on a" "1/4 1/2 on a" "2/4 0/2 on b" "3/4 1/2 on b"
}

# Not for srun, under which such a host has one slot.
counts_cores() {
    echo "a hostfile without slots, after places_ranks"
    printf '%s\n' a b >hosts
    succeeds env HWLOC_XMLFILE=/dev/shm/topology.xml mpirun "$@" -x HWLOC_XMLFILE -f hosts --map-by slot:PE=2 \
        --display-allocation sh -c "$say_place"
    expect_lines "allocation: a slots=1" "allocation: b slots=2" "0/3 0/1 on a" "1/3 0/2 on b" "2/3 1/2 on b"
}

# The rest take MPIRUN-OPTIONs too, and need three hosts and one of Open MPI's launchers.

needs_no_launcher() {
    local limit
    for limit in 1024 2; do
        echo "the launcher's network goes as MPI_Init returns, with mpi_address_collect_limit $limit"
        in_background mpirun "$@" --host a,b,c -n 6 --map-by node --mca mpi_address_collect_limit $limit \
            ./lifecycle lose-launcher 7
        wait_for_marks "done" 0 1 2 3 4 5
        expect_struck mgmt
        refute shunt: err
        rail mend mgmt
        if ((limit == 2)); then
            # The ranks have left lookups with the launcher, which may then not end by itself: see docs/launching.md.
            kill "$job" 2>/dev/null || true
            job_ends_with '*'
        else
            job_ends_with 7
            refute shunt: err
        fi
    done
}

# The launcher will not probe that host again for over an hour, and so will not soon give up on it.
is_patient_with() { [[ $(ss -tnoH dst "$1") =~ keepalive,[6-9][0-9]min ]]; }

ends_despite_a_silent_host() {
    echo "a rank aborts while another host is silent"
    in_background mpirun "$@" --host a,b,c --mca mpirun_kill_delay 0 --mca oob_tcp_keepalive_time 1 \
        ./lifecycle abort-on-cue
    wait_for_marks ready 0 1 2
    wait_until is_patient_with 10.9.9.3
    rail drop c:all
    touch go.1
    job_ends_with '@(1|7)' # a launcher that ends by itself gives 7
    expect_struck c:mgmt
    rail mend all
    touch go.2
}

notices_absent_ranks() {
    echo "only some ranks open a session"
    clear_marks
    succeeds mpirun "$@" --host a:2,b,c:2 ./lifecycle some-sessions 3
    refute shunt: err

    echo "a rank that is needed exits without starting MPI"
    expect_status 1 mpirun "$@" --host a,b ./lifecycle init-without 1
    expect 'rank 0 on a: rank 1 on b exited without calling MPI_Init' err
    expect_status 1 mpirun "$@" --host a,b --tag-output ./lifecycle session-without 0
    expect 'rank 1 on b: rank 0 on a exited without calling MPI_Init or MPI_Session_init' err
}

# expect_hosts HOST...: of ./probe's ranks, in order.
expect_hosts() {
    [[ $(sort -k2n out | sed 's/.* on \(.*\),.*/\1/' | xargs) == "$*" ]] || fail "the ranks are not on $*:"$'\n'"$(cat out)"
}

fills_allocations() {
    echo "a batch job of PBS"
    printf '%s\n' a b b c >nodes
    local pbs=(env PBS_NODEFILE="$scratch/nodes" PBS_JOBID=1.a PBS_ENVIRONMENT=PBS_BATCH mpirun "$@")
    succeeds "${pbs[@]}" ./probe
    expect_hosts a b b c
    succeeds "${pbs[@]}" -n 2 ./probe : -n 2 ./probe
    expect_hosts a b b c
    succeeds "${pbs[@]}" --npernode 1 ./probe
    expect_hosts a b c
    succeeds "${pbs[@]}" --host b,c ./probe
    expect_hosts b c
    echo b >hosts
    succeeds "${pbs[@]}" --hostfile hosts ./probe
    expect_hosts b b

    echo "of Grid Engine, and of LSF"
    printf '%s\n' 'a 1 all.q@a UNDEFINED' 'c 2 all.q@c 0,0:0,1' >nodes
    succeeds env PE_HOSTFILE="$scratch/nodes" mpirun "$@" ./probe
    expect_hosts a c c
    succeeds env LSB_MCPU_HOSTS='a 2 b 1 ' mpirun "$@" ./probe
    expect_hosts a a b
}
