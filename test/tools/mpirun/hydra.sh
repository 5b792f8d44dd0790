#!/usr/bin/env bash
# Across three hosts under Hydra: the one on PATH, or the mpiexec.hydra that SHUNT_HYDRA names.
source "$(dirname "$0")/../../support/hosts.sh" 3
source "$(dirname "$0")/launchers.sh"
source "$SHUNT_SOURCE/test/tools/mpirun/pmi.sh"
program=$(command -v "${SHUNT_HYDRA:-mpiexec.hydra}") || lab_is_missing "Hydra is not installed (package mpich)"

# An input that never ends, since Hydra fails if it has the end to deliver to a rank that has gone.
mkfifo silence
exec <>silence

hydra=("$program" -launcher rsh -launcher-exec "$(command -v on)")
speaks_pmi "${hydra[@]}" -hosts a,b -ppn 2 -n 3

last_status=7
if [[ $("$program" --version) == *Intel* ]]; then
    last_status=0 # any other has it kill the rest
    echo "SKIP: PMI_PORT, and ranks that leave early, which Intel's Hydra does not support" >&2
else
    echo "through PMI_PORT"
    has_independent_children "${hydra[@]}" -pmi-port -hosts a,b -n 3

    copes_with_absent_ranks "${hydra[@]}" -hosts a,b,c -ppn 2 -n 5
    expect_status 1 "${hydra[@]}" -hosts a,b -n 2 ./lifecycle session-without 0
    expect 'rank 1 on b: rank 0 on .* exited without calling MPI_Init or MPI_Session_init' err
fi

echo "a host that is listed twice"
printf '%s:1\n' a b a >machines
twice=("${hydra[@]}" -machinefile machines -n 3)
SHUNT_MCA_bml_report=1 succeeds "${twice[@]}" ./probe exchange
expect_hosts a b a
expect 'rank 2 on a: lane sm to rank 0:' err
SHUNT_MCA_mpi_pmi_trust_mapping=0 succeeds "${twice[@]}" ./scenarios sessions_only

echo "one rank opens a session before MPI_Init"
succeeds "${hydra[@]}" -hosts a,b -ppn 1 -n 2 ./lifecycle session-first 1

echo "what PMI cannot do"
SHUNT_MCA_mpi_ft_enable=1 fails "${hydra[@]}" -n 2 ./probe
expect 'mpi_ft_enable does not work under Hydra' err

echo "launchers inside each other's jobs"
succeeds mpirun -n 1 "${hydra[@]}" -hosts a,b -ppn 1 -n 2 ./probe
expect_lines "rank 0 of 2 on a, part 0" "rank 1 of 2 on b, part 0"
succeeds "${hydra[@]}" -n 2 mpirun -n 1 ./probe
expect_count 2 '^rank 0 of 1 ' out
succeeds "${hydra[@]}" -n 2 ./lifecycle system "${hydra[*]} -n 2 ./probe </dev/null"
expect_lines "rank 0 of 2 on a, part 0" "rank 1 of 2 on a, part 0"

echo "Hydra's daemon is killed"
start 2 "${hydra[@]}" -hosts a,b -ppn 1 -n 2 ./probe wait
kill -KILL "$(ps -o ppid= -p "${waiting[1]}" | tr -d ' ')"
job_ends_with '[1-9]*'

echo "shunt_rails"
succeeds "${hydra[@]}" -hosts a,b -ppn 1 -n 2 shunt_rails
expect '^a +b +tcp:rail0 ' out
expect '^b +a +tcp:rail1 ' out

lab=(--mca mpirun_launcher "$program" --mca plm_rsh_agent on --mca oob_tcp_if_include mgmt)
takes_over "${lab[@]}"
honours_options b "${lab[@]}"
places_ranks "${lab[@]}"
counts_cores "${lab[@]}"

echo "a rank fails before MPI_Init, which Hydra itself would not mind"
expect_status 127 mpirun "${lab[@]}" -n 1 --host a ./probe : -n 1 --host b ./missing
expect 'cannot run .*missing' err
expect_status 3 mpirun "${lab[@]}" -l -n 1 --host a ./probe : -n 1 --host b sh -c 'echo why >&2; exit 3'
expect '^\[1\] why' err
expect 'rank 1 on b exited with status 3' err

echo "a script hides a rank's end, and no rank is on mpirun's host"
fails mpirun "${lab[@]}" --host b,c sh -c './probe exit 1 5; true'

echo "the launcher's network goes as MPI_Init returns"
in_background mpirun "${lab[@]}" --host a,b,c -n 5 --map-by node ./lifecycle lose-launcher $last_status
wait_for_marks "done" 0 1 2 3 4
expect_struck mgmt
rail mend mgmt
job_ends_with $last_status
refute shunt: err

echo "a rank ends with _exit(0), which Hydra may call a success"
fails mpirun "${lab[@]}" -q --host a,b ./probe exit 1 0
refute 'shunt: mpirun:' err

echo "the reason for an abort passes through the starter"
expect_status 7 mpirun "${lab[@]}" -l --host a,b ./probe abort 1 7
expect '^\[1\] shunt: rank 1 on b: MPI_Abort was called' err

echo "rank 0 finds the end of an empty input, which Hydra never sees"
succeeds mpirun "${lab[@]}" --host b sh -c 'cat && readlink /proc/self/fd/0' </dev/null
expect_lines /dev/null

echo "parts that come back to a host share memory there"
succeeds mpirun "${lab[@]}" --mca bml_report 1 -n 2 --host a,b ./probe exchange : -n 1 --host b ./probe exchange \
    : -n 1 --host a ./probe exchange
expect_hosts a b b a
expect 'rank 3 on a: lane sm.* to rank 0:' err

echo "Hydra is the last choice, and no other mpiexec is taken for it"
mkdir only-hydra impostor
ln -s "$program" only-hydra/mpiexec.hydra
ln -s "$SHUNT_PREFIX/bin/mpiexec" impostor/mpiexec.hydra
show=("$SHUNT_PREFIX/bin/mpirun" --show --host "a,b" ./probe)
succeeds "${show[@]}"
refute mpiexec.hydra out
succeeds env PATH="$scratch/only-hydra" "${show[@]}"
expect ' mpiexec.hydra .*-hosts a,b -ppn 1 ' out
expect_status 1 env PATH="$scratch/impostor" "${show[@]}"
expect 'needs prterun, orterun or mpiexec.hydra' err
expect_status 1 mpirun --mca mpirun_launcher mpiexec --show ./probe
expect 'mpirun_launcher.*mpiexec.hydra' err

echo "options that Hydra lacks"
expect_status 1 mpirun "${lab[@]}" --mca routed direct --host a,b ./probe
expect 'for Hydra, which has nothing like --mca routed' err
expect_status 1 mpirun "${lab[@]}" --prefix /usr --host a,b ./probe
expect 'for Hydra, which has nothing like --prefix' err
