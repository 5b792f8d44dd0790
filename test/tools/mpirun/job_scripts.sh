#!/usr/bin/env bash
# The options of job scripts without another launcher. In the lab, no other test's ranks hold a core.
# shellcheck disable=SC2016 # the ranks' shells expand these
source "$(dirname "$0")/../../support/two_hosts.sh"
source "$(dirname "$0")/options.sh"
build_lifecycle
unset SHUNT_MCA_hwloc_base_binding_policy

honours_options a
is_quiet a
spawns_with_options a

echo "the number of ranks follows the processors"
export HWLOC_XMLFILE=/dev/shm/topology.xml
succeeds mpirun -npersocket 1 --report-bindings true
expect_bindings 0-3 4-7
succeeds mpirun --cpu-list 1-3 --use-hwthread-cpus --report-bindings true
expect_bindings 1 2 3
succeeds mpirun --cpu-set 1,3 -n 3 --report-bindings true
expect_bindings 2-3,6-7 2-3,6-7 2-3,6-7
quietly mpirun --pernode sh -c "$say_place"
expect_lines "0/1 0/1 on a"
printf 'rank %s\n' '1=localhost slot=0' '0=+n0 slot=1:*' >ranks
succeeds env SHUNT_MCA_hwloc_base_binding_policy=none mpirun --rankfile ranks --report-bindings true
expect_bindings 4-7 0-1

echo "starters on one host pass over the cores of another job, and not over each other's"
start 1 mpirun -n 1 ./probe wait
mv out first.out
succeeds mpirun --mca mpirun_launcher orterun -x HWLOC_XMLFILE --host a:3 --report-bindings ./probe
expect_bindings 2-3 4-5 6-7
kill "$job"
job_ends_with 143
unset HWLOC_XMLFILE

echo "files are listed in the order of ranks"
quietly mpirun -n 10 --output-filename many:nojobid,nocopy --merge-stderr-to-stdout sh -c 'echo $SHUNT_RANK >&2'
[[ $(cat many/rank.0?/stdout out | xargs) == '0 1 2 3 4 5 6 7 8 9' ]] || fail "files: $(find many)"

echo "output that cannot be had"
expect_status 1 mpirun -n 2 --output-filename bytes echo lost
expect_count 1 'cannot create the output file .*/bytes/1/rank.0/stdout on a: Not a directory' err
refute . out
ln -s /dev/full full.1.0.out
expect_status 1 mpirun -n 1 --output file=full echo lost
expect 'cannot write the output to .*/full.1.0.out: No space left' err
expect_status 1 mpirun --output tag,xml true
expect '--output cannot do "xml"' err

echo "variables that Open MPI's launchers must be told to pass on"
show=(env A=1 OMP_NUM_THREADS=2 mpirun --mca mpirun_launcher orterun --show --host "a,b")
succeeds "${show[@]}" true
expect ' -x OMP_NUM_THREADS ' out
refute ' -x A ' out
succeeds "${show[@]}" -genvall true
expect ' -x A ' out
refute ' -x PWD ' out

echo "a library that only the program can load is not preloaded into its starter"
echo 'extern int of_the_program; int* reference = &of_the_program;' | cc -shared -fPIC -xc - -o profiler.so
echo 'int of_the_program; extern int* reference __attribute__((weak)); int main(void) { return !&reference; }' |
    cc -rdynamic -fPIC -xc - -o profiled
succeeds mpirun --mca mpirun_launcher orterun --mca mpirun_redirect 0 -x LD_PRELOAD="$scratch/profiler.so" -n 1 ./profiled

echo "a map that is too long for one argument"
succeeds mpirun --mca mpirun_launcher orterun --show --host first-host:20000,other-host:10000 --map-by node true
[[ $(tr ' ' '\n' <out | wc -L) -lt 131072 && $(grep -o first-host out | wc -l) == 20000 ]] || fail "the map is wrong"

echo "the same under srun, whose stand-in runs only the task TASK"
mkdir slurm
cat >slurm/srun <<'END'
#!/bin/bash
while (($# > 0)); do
    [[ $1 == --* ]] || SLURM_PROCID=$TASK exec "$@"
    [[ $1 != --nodelist=/* ]] || uniq -c "${1#*=}" | wc -l
    [[ $1 != --cpu-bind=* ]] || echo "$1" >&2
    shift
done
END
chmod +x slurm/srun
in_slurm=(env PATH="$scratch/slurm:$PATH" SLURM_JOB_ID=1 SLURM_MPI_TYPE=pmix
    "SLURM_JOB_NODELIST=first-host,other-host" "SLURM_TASKS_PER_NODE=2,2")
awk 'BEGIN { for (r = 0; r < 36000; r++) print "rank " r "=" (r % 3 ? "first-host" : "other-host") " slot=0:0-1" }' >ranks
succeeds "${in_slurm[@]}" TASK=35999 mpirun --rankfile ranks --bind-to none sh -c "$say_place"
expect_lines 24000 "35999/36000 23999/24000 on a"

echo "what a batch job has told Slurm about its processors"
in_slurm+=(TASK=1 SLURM_STEP_NUM_TASKS=1 "SLURM_GTIDS=0,1" HWLOC_XMLFILE=/dev/shm/topology.xml SLURM_CPUS_PER_TASK=2)
succeeds "${in_slurm[@]}" mpirun --report-bindings true
expect_bindings 4-7
succeeds "${in_slurm[@]}" OMP_NUM_THREADS=1 mpirun --report-bindings true
expect_bindings 2-3
succeeds "${in_slurm[@]}" SLURM_CPU_BIND=map_cpu:1,0 mpirun --report-bindings true
refute 'cpu-bind|is bound' err
succeeds "${in_slurm[@]}" SLURM_CPU_BIND=map_cpu:1,0 mpirun --bind-to core --report-bindings true
expect '^--cpu-bind=none' err
expect_bindings 2-3
