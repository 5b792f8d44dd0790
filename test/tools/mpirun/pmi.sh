# shellcheck shell=bash
# What must hold under each launcher that speaks PMI. Source it after launchers.sh.

# speaks_pmi LAUNCHER...: which starts two ranks on a and one on b.
speaks_pmi() {
    runs_directly "$@"

    echo "ranks know who shares their host"
    SHUNT_MCA_bml_report=1 succeeds "$@" ./probe exchange
    expect 'rank 0 on a: lane sm to rank 1:' err
    expect 'rank 2 on b: lane tcp:rail. to rank 0:' err

    echo "a rank's child is a job of its own, and does not inherit the socket"
    has_independent_children "$@"
    # shellcheck disable=SC2016 # the rank's shell expands it
    succeeds "$@" sh -c 'exec ./lifecycle system "test ! -e /proc/self/fd/$PMI_FD"'

    echo "MPI_Init fails on one rank"
    # shellcheck disable=SC2016
    fails "$@" sh -c '[ $PMI_RANK != 2 ] || export SHUNT_MCA_bml_report=perhaps; exec ./probe'
    expect 'rank 2 on b: .*bml_report' err

    echo "names, and spawning"
    succeeds "$@" ./lifecycle names-and-spawn

    echo "a rank exits without MPI_Finalize, though no other has a lane to it"
    fails "$@" ./lifecycle exit-early 2
    expect 'rank 2 on b: exited with status 0 without calling MPI_Finalize' err
}

# After fork(), LeakSanitizer cannot see what the parent's other threads were holding.
has_independent_children() {
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 succeeds "$@" ./probe children
    expect_count 3 '^rank 0 of 1 ' out
}

# copes_with_absent_ranks LAUNCHER...: which starts five ranks.
copes_with_absent_ranks() {
    echo "only some ranks open a session"
    clear_marks
    succeeds "$@" ./lifecycle some-sessions 0
    refute shunt: err

    echo "a rank that is needed exits without starting MPI"
    fails "$@" ./lifecycle init-without 3
    expect 'rank 3.* exited without calling MPI_Init' err
}

# With any status, since srun's depends on which task ends first. A hang is no such failure.
fails() {
    local status=0
    timeout -k 5 120 "$@" >out 2>err || status=$?
    ((status != 0 && status != 124)) || fail "status $status from: $*"$'\n'"$(tail -n 40 out err)"
}
