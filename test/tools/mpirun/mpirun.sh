#!/usr/bin/env bash
# mpirun on one host: its options, input and output, and exit status.
# shellcheck disable=SC2016 # the ranks' shells expand these
source "$(dirname "$0")/common.sh"
host=$(hostname)

echo "ranks, parts and a job of one"
quietly ./probe
expect_lines "rank 0 of 1 on $host, part 0"
quietly mpiexec --oversubscribe --allow-run-as-root -np 2 probe : -n 1 ./probe
expect_lines "rank 0 of 3 on $host, part 0" "rank 1 of 3 on $host, part 0" "rank 2 of 3 on $host, part 1"
printf '\xEF\xBB\xBFlocalhost\tslots=2 # this one\r\n%s:1' "$host" >hosts
quietly mpirun --hostfile hosts sh -c 'echo $SHUNT_RANK/$SHUNT_SIZE $OMPI_COMM_WORLD_LOCAL_RANK'
expect_lines "0/3 0" "1/3 1" "2/3 2"

echo "variables, folders and arguments"
mkdir elsewhere
quietly env C=3 mpirun -x A='1 =;' -x C -n 1 sh -c 'echo "$A|$B|$C|$(pwd)|$1|$2"' - '' '-n *' \
    : -x B=2 --wdir elsewhere -n 1 sh -c 'echo "$A|$B|$PWD"'
expect_lines "1 =;||3|$scratch||-n *" "1 =;|2|$(realpath elsewhere)"
quietly mpirun --mca mca_base_env_list 'A=1,2;B=3' -n 1 sh -c 'echo "$A|$B"' : -x B=4 -n 1 sh -c 'echo "$A|$B"'
expect_lines "1,2|3" "1,2|4"
quietly env OMPI_MCA_mca_base_env_list='A=1;2+B=3' mpirun --mca mca_base_env_list_delimiter + -n 1 sh -c 'echo "$A|$B"'
expect_lines "1;2|3"
expect_status 1 mpirun --mca mca_base_env_list A=1 --mca mca_base_env_list_delimiter '' true
expect 'mca_base_env_list_delimiter.*one character' err
quietly mpirun -n 1 mpirun -n 2 ./probe
expect_count 2 "^rank . of 2" out

echo "bad command lines"
expect_status 1 mpirun --bind-too core true
expect "no option --bind-too. Did you mean --bind-to\?" err
expect_status 1 mpirun -n 0 true
expect '-n needs a whole number' err
expect_status 1 mpirun -n 2
expect 'no program' err
expect_status 1 mpirun --wdir nowhere -n 2 true
expect_count 1 'cannot start in nowhere' err
expect_status 127 mpirun -n 2 no-such-program
expect_count 1 'cannot run no-such-program' err
expect_status 126 mpirun -n 2 ./hosts
expect_status 1 env PATH="$SHUNT_PREFIX/bin" mpirun --host a,b ./probe
expect 'needs prterun, orterun or mpiexec.hydra.*apt-get install openmpi-bin' err

echo "input and output pass exactly"
head -c 3000000 /dev/urandom >bytes
quietly mpirun -n 3 cat <bytes
cmp bytes out
quietly mpirun --stdin none -n 2 cat <bytes
[[ ! -s out ]] || fail "a rank read the input"
succeeds mpirun -n 4 sh -c 'seq -f "$SHUNT_RANK %099g" 20000; printf $SHUNT_RANK >&2'
for rank in 0 1 2 3; do grep "^$rank " out | cmp - <(seq -f "$rank %099g" 20000); done
[[ $(wc -c <err) == 4 ]] || fail "an unfinished line was changed: $(cat err)"
succeeds mpirun --tag-output -n 2 sh -c 'echo one; echo two; echo three >&2'
expect_lines '[1,0]<stdout>:one' '[1,0]<stdout>:two' '[1,1]<stdout>:one' '[1,1]<stdout>:two'
expect_count 2 '^\[1,[01]\]<stderr>:three$' err

echo "a prompt appears before its answer"
mkfifo answer
timeout 120 mpirun -n 2 sh -c '[ $SHUNT_RANK = 1 ] || { printf "name? "; read -r name; echo $name; }' <answer >prompt &
{ wait_for 'name\? ' prompt && echo shunt; } >answer
wait $!
expect '^name\? shunt$' prompt

echo "a reader that leaves or stalls, and a full disk"
expect_status 141 bash -o pipefail -c 'mpirun -n 2 yes | head -n 1'
expect_status 124 bash -o pipefail -c \
    '{ mpirun --mca mpirun_kill_delay 0 --timeout 0.2 -n 2 yes; s=$?; touch ended; exit $s; } |
     until [ -e ended ]; do sleep 0.05; done'
succeeds bash -c '! mpirun -n 2 echo lost >/dev/full'
expect 'cannot write the output: No space left' err

echo "the status is that of the first rank to fail"
expect_status 7 mpirun -n 3 ./probe abort 1 7
expect "rank 1 on $host aborted" err
expect_count 3 'waits as process' out # though none of them flushed it
expect_status 1 mpirun -n 2 ./probe abort 1 256
expect_status 5 ./probe abort 0 5
expect_status 3 mpirun -n 3 ./probe exit 2 3
expect "rank 2 on $host exited with status 3 without calling MPI_Finalize" err
expect_status 1 mpirun -n 2 ./probe exit 1 0
expect_status 1 mpirun -n 1 ./probe : -n 1 true
expect "rank 1 on $host exited without calling MPI_Init" err
expect_status 4 mpirun -n 1 sleep 600 : -n 1 sh -c 'exit 4'
rm err
(wait_for 'rank 0 .* status 6' err && touch noticed) &
expect_status 6 mpirun -n 2 ./probe return 0 6
expect_lines "rank 1 finished"

echo "only some ranks open a session"
build_lifecycle
quietly mpirun -n 5 ./lifecycle some-sessions 3
expect_status 1 mpirun -n 2 ./lifecycle session-without 1
expect "rank 1 on $host exited without calling MPI_Init or MPI_Session_init, and rank 0 waits for it" err

echo "each rank runs one MPI program after another"
quietly mpirun -n 2 sh -c './probe && sleep 0.$((SHUNT_RANK * 5)) && ./lifecycle session-without -1 && ./probe'
expect_count 4 '^rank . of 2' out

echo "a crash names the rank, the host, the signal and the place"
expect_status 139 env ASAN_OPTIONS=handle_segv=0 bash -c 'ulimit -c 0; mpirun -n 2 ./probe crash 1 16'
expect "^shunt: rank 1 on $host: crashed with SIGSEGV .* at address 0x10\." err
expect "rank 1 on $host was killed by SIGSEGV" err
read -r _ file offset _ < <(grep '^    #0 ' err)
[[ $(addr2line -fe "$file" "$offset") == write_to*probe.c:* ]] || fail "the backtrace is wrong: $(cat err)"

echo "a launcher without PMIx or PMI is an error"
refuses() { ! timeout 60 env "${@:2}" ./probe >out 2>err && expect "$1" err && refute rank out; }
refuses 'Hydra' PMI_RANK=0 PMI_SIZE=2 PMI_FD=99 || fail "ran under Hydra"
refuses 'Hydra' mpirun -n 1 sh -c 'PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 "$0"; exit' || fail "ran under a Hydra that a rank started"
quietly env MPI_LOCALNRANKS=2 PMI_SIZE=2 PMI_PORT=localhost:1 mpirun -n 2 ./probe # which Hydra started
expect_count 2 '^rank . of 2' out
refuses 'srun --mpi=pmix' SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 || fail "ran under plain srun"
refuses 'cannot reach the PMIx server' PMIX_NAMESPACE=gone PMIX_RANK=0 || fail "ran without its server"
quietly env SLURM_JOB_ID=1 SLURM_NTASKS=8 SLURM_PROCID=0 ./probe # as in a batch script

echo "binding"
unset SHUNT_MCA_hwloc_base_binding_policy
mask='grep Cpus_allowed_list /proc/self/status | cut -f2'
all=$(sh -c "$mask")
last=${all##*[-,]}
succeeds taskset -c "$last" mpirun --report-bindings --bind-to core -n 2 sh -c "$mask"
expect_lines "$last" "$last"
expect_count 2 "rank [01] on $host is bound to core 0 \(cpu $last\)" err
succeeds mpirun --report-bindings -n $(($(nproc) + 1)) sh -c "$mask"
[[ $(sort -u out) == "$all" ]] || fail "ranks that outnumber the cores were bound: $(cat out)"
expect 'rank 0 .* is not bound' err
quietly mpirun --bind-to hwthread -n "$(nproc)" sh -c "$mask"
[[ $(grep -xE '[0-9]+' out | sort -u | wc -l) == "$(nproc)" ]] || fail "not a processor each: $(cat out)"
expect_status 1 mpirun --bind-to cores true
expect 'cannot be "cores" \(command line\): it must be none, hwthread, core' err
