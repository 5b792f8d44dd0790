#!/usr/bin/env bash
# When no rail is left, calls that need the peer fail with its name and each rail's fate, and MPI_T counts the losses.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../support/two_hosts.sh"

out=$scratch/out
mpirun_in_lab --host a,b -n 2 --mca pml_ob1_outage_timeout 0.5 "$SHUNT_BUILD/test/mpi/scenarios" cut_off >"$out" 2>&1 &
job=$!
wait_for '^waiting' "$out"
rail down rail0
rail down rail1
! wait $job || fail "the job succeeded with no rail"
refute FAILED "$out"
expect 'MPI_Waitall: no lane to rank 1 on b .*rail0.*rail1' "$out"
expect 'rank 0 on a: MPI_Send: no lane to rank 1 on b .*\(MPI_ERR_OTHER\)' "$out"
