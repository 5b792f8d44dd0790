#!/usr/bin/env bash
# Across two hosts under Slurm, whose daemons end with the lab.
source "$(dirname "$0")/../../support/two_hosts.sh"
source "$(dirname "$0")/launchers.sh"
source "$SHUNT_SOURCE/test/tools/mpirun/pmi.sh"
for tool in salloc slurmctld slurmd; do
    command -v $tool >/dev/null || lab_is_missing "Slurm is not installed (packages slurm-client, slurmctld and slurmd)"
done

mkdir -p slurm/{state,spool-a,spool-b,tmp-a,tmp-b}
export SLURM_CONF=$scratch/slurm/slurm.conf
echo 'CgroupPlugin=cgroup/v1' >slurm/cgroup.conf
echo 'PMIxTimeout=5' >slurm/mpi.conf
cat >"$SLURM_CONF" <<END
ClusterName=lab
SlurmctldHost=a
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
StateSaveLocation=$scratch/slurm/state
SlurmdSpoolDir=$scratch/slurm/spool-%n
TmpFS=$scratch/slurm/tmp-%n
SlurmctldPidFile=$scratch/slurm/controller.pid
SlurmdPidFile=$scratch/slurm/%n.pid
NodeName=a,b CPUs=2
PartitionName=all Nodes=a,b Default=YES State=UP
END
slurmctld -D &>slurm/controller.log &
for host in a b; do on $host slurmd -D &>slurm/$host.log & done
both_idle() { [[ $(sinfo -h -t idle -o %D%t 2>/dev/null) == 2idle ]]; }
wait_until both_idle

# shellcheck disable=SC2016 # the allocation's shell expands it
salloc -Q -N2 -n4 sh -c 'export -p | grep "^export SLURM_" >allocation.new; mv allocation.new allocation; exec sleep 900' &
wait_until test -e allocation
# shellcheck disable=SC1091
source allocation

runs_directly srun --mpi=pmix -n 3
echo "rank 0 comes to MPI_Finalize long after PMIxTimeout"
succeeds srun --mpi=pmix -n 3 ./lifecycle late-finalize 12
echo "only some ranks open a session"
clear_marks
succeeds srun --mpi=pmix --overcommit -n 5 ./lifecycle some-sessions 1
speaks_pmi srun --mpi=pmi2 -n 3
copes_with_absent_ranks srun --mpi=pmi2 --overcommit -n 5
echo "mpirun inside a step, and a shell that runs one program after another"
succeeds srun --mpi=pmi2 -n 2 mpirun -n 1 ./probe
expect_count 2 '^rank 0 of 1 ' out
succeeds srun --mpi=pmi2 -N 1 -n 1 sh -c './probe && ./probe'
echo "Hydra starts its daemons as a step that has a PMIx server"
command -v mpiexec.hydra >/dev/null || lab_is_missing "Hydra is not installed (package mpich)"
SLURM_MPI_TYPE=pmix succeeds mpiexec.hydra ./probe
expect_hosts a a b b
echo "with neither plugin"
! timeout 120 srun -n 2 ./probe >out 2>err || fail "each task ran as a job of its own"
expect 'Use srun --mpi=pmix' err

echo "mpirun fills the allocation"
succeeds mpirun ./probe
expect_count 2 '^rank . of 4 on b' out
succeeds mpirun -n 5 --map-by node ./probe
expect '^rank 1 of 5 on b' out
succeeds mpirun -n 1 ./probe
# shellcheck disable=SC2119 # Slurm needs no options
takes_over
honours_options b --mca mpirun_launcher srun
places_ranks --mca mpirun_launcher srun
echo "ranks whose hosts srun chooses"
succeeds mpirun -q -n 3 --map-by node --display allocation,map sh -c "$say_place"
expect_lines "allocation: a slots=2" "allocation: b slots=2" "0/3 0/2 on a" "1/3 0/1 on b" "2/3 1/2 on a" \
    "map: rank 0 on a, local rank 0, part 0: sh" "map: rank 1 on b, local rank 0, part 0: sh" \
    "map: rank 2 on a, local rank 1, part 0: sh"
succeeds mpirun -n 3 --rank-by node ./probe
expect_hosts a b a

echo "at a site whose Slurm lacks PMIx"
mkdir site
cat >site/srun <<END
#!/bin/sh
[ "\$1" = --mpi=list ] || exec $(command -v srun) "\$@"
$(command -v srun) --mpi=list | grep -v "\$MISSING"
END
chmod +x site/srun
export PATH=$scratch/site:$PATH
MISSING=pmi expect_status 1 mpirun ./probe
expect 'shows neither pmix nor pmi2' err
MISSING='pmix$' succeeds mpirun --show ./probe
expect 'srun --mpi=pmix_v[0-9] ' out
export MISSING=pmix
succeeds mpirun --show ./probe
expect 'srun --mpi=pmi2 ' out
succeeds mpirun -n 1 ./probe : -n 2 ./probe
expect '^rank 0 of 3 on a, part 0' out
expect '^rank 2 of 3 on ., part 1' out
fails mpirun --host a,b ./probe abort 1 7
expect 'rank 1 on b: MPI_Abort was called with error code 7' err
# shellcheck disable=SC2119
survives_a_cut
