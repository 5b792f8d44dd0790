#!/usr/bin/env bash
# A program that was built for Open MPI or MPICH gets Shunt on other hosts too, and survives the loss of its rail.
# shellcheck source=test/support/hosts.sh
source "$(dirname "$0")/../../support/hosts.sh" 2
# shellcheck source=test/bindings/foreign/common.sh
source "$(dirname "$0")/common.sh"

# Counts in step with its peer until rank 0 sees the file "stop".
cat >counter.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    int rank, stop = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long round = 0, theirs; !stop; ++round) {
        MPI_Sendrecv(&round, 1, MPI_LONG, 1 - rank, 0, &theirs, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (theirs != round) MPI_Abort(MPI_COMM_WORLD, 1);
        if (round == 100 && rank == 0) puts("counting"), fflush(stdout);
        stop = access("stop", F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    if (rank == 0) puts("done");
    return MPI_Finalize();
}
END

read -ra wrapper < <(foreign)

# counts_through_a_cut COMMAND...
counts_through_a_cut() {
    rm -f stop out
    "$@" >out 2>&1 &
    wait_for '^counting' out
    rail=$(rail busiest rail0,rail1)
    rail drop "$rail"
    expect_struck "$rail"
    wait_for "lost tcp:$rail" out
    touch stop
    wait $! || fail "$(cat out)"
    expect '^done' out
    rail mend all
}

for abi in ompi mpich; do
    build $abi cc counter.c -o $abi
    counts_through_a_cut mpirun_in_lab --host a,b "${wrapper[@]}" "$PWD/$abi"
done

echo "under MPICH's own launcher"
command -v mpiexec.hydra >/dev/null || lab_is_missing "Hydra is not installed (package mpich)"
SHUNT_MCA_btl_tcp_if_include=rail0,rail1 counts_through_a_cut timeout 240 mpiexec.hydra -launcher rsh \
    -launcher-exec "$(command -v on)" -hosts a,b -n 2 shunt_run "${wrapper[@]}" "$PWD/mpich"
