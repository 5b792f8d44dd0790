#!/usr/bin/env bash
# The event log never costs a job, and says which job and hosts each line is about. Warnings carry their time.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"
cd "$scratch"
unset SLURM_JOB_ID

# run_logging_to PATH
run_logging_to() {
    mpirun --timeout 120 -n 2 --mca bml_event_log "$1" "$SHUNT_BUILD/test/programs/checked" --rounds 2 >out 2>err ||
        fail "the job ended with status $? when it logged to $1: $(cat err)"
    expect '^checked: OK' out
}

for path in "$scratch/no/such/folder" "$scratch"; do
    run_logging_to "$path"
    expect "cannot write to bml_event_log $path: .*The job goes on" err
    (($(wc -l <err) == 1)) || fail "the host warned more than once: $(cat err)"
done

earliest=$(date +%s)
TZ=EAST-9 run_logging_to /dev/full
time=$(sed -nE '1s/^shunt: rank . on .* \[([0-9-]{10}T[0-9:]{8}\.[0-9]{3}Z)\]$/\1/p' err)
[[ -n $time ]] || fail "the warning has no time: $(cat err)"
time=$(date -d "$time" +%s)
((earliest <= time && time <= $(date +%s))) || fail "the warning's time is not now, in UTC: $(cat err)"
expect 'cannot write to bml_event_log /dev/full: No space left' err

echo "an earlier job's line" >events
run_logging_to events
refute . err
expect "^an earlier job's line$" events
for rank in 0 1; do expect "^\{.*\"rank\":$rank,.*\"peer\":$((1 - rank)),\"event\":\"up\".*\}$" events; done

PBS_JOBID=17.server run_logging_to 'logs/%j/%h.%r.100%'
refute . err
job=$(ls logs) host=$(uname -n)
names="\"peer_host\":\"$host\",\"job\":\"$job\",\"batch_job\":\"17.server\"\}$"
for rank in 0 1; do
    expect "\"rank\":$rank,.*\"event\":\"up\".*$names" "logs/$job/$host.$rank.100%"
    tail -n 1 "logs/$job/$host.$rank.100%" >last
    expect "\"rank\":$rank,.*\"event\":\"end\",$names" last
done
