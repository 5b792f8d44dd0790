#!/usr/bin/env bash
# What judging lanes costs a healthy job, and what MPI_T says of a sick rail. test/failover has the faults themselves.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../../support/two_hosts.sh"
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"

# start_exchange TITLE [COUNTER...]
start_exchange() {
    start_across_hosts "$1" -n 2 --mca bml_r2_max_holdoff 0.5 "$SHUNT_BUILD/test/mca/bml/await-counters" "$job/stop" "${@:2}"
    wait_for_lines 2 '^ready' "$out"
}

# wait_for_lanes COUNT: between the two hosts' rails. A lane may use any address of its card, so the others are left out.
wait_for_lanes() {
    local deadline=$((SECONDS + 60))
    until (($(ss -tnH state established 'not src 10.9.9.0/24 and not src 127.0.0.0/8' | wc -l) == $1)); do
        ((SECONDS < deadline)) || fail "not $1 lanes, but: $(ss -tnH state established)"
        sleep 0.05
    done
}

start_exchange "a standby is opened for a peer that stops, and closed again without a word"
kill -STOP "$(pid_of 1)"
wait_for_lanes 2
kill -CONT "$(pid_of 1)"
wait_for_lines 2 "$(event up tcp:rail1)" "$events"
wait_for_lanes 1
cue stop
finish
refute '"event":"(lost|demoted)"' "$events"
refute 'failovers [1-9]' "$err"

rail rate rail0 5mbit
start_exchange "a rail that is slow from the start is demoted though it never stalls, and MPI_T counts it" \
    bml_demotions bml_demotions_{rate,loss}:tcp:rail0 bml_demotions:tcp:rail1 bml_recoveries bml_failovers
wait_for_lines 1 '^bml_demotions_rate:tcp:rail0 1$' "$out"
expect_struck rail0
refute '^bml_recoveries' "$out"
rail mend rail0
wait_for_lines 1 '^bml_recoveries 1$' "$out"
cue stop
finish
expect '^bml_demotions 1$' "$out"
refute '^bml_(demotions_loss|demotions:tcp:rail1|failovers|demotions 2)' "$out"

rail narrow rail0,rail1
start_exchange "short messages go on while no rail carries a large packet"
# The two are alike, so it is whichever was probed first. The other must not be demoted too.
wait_for_lines 1 "$(event demoted 'tcp:rail[01]').*\"evidence\":\"MTU\"" "$events"
sleep 1 # several checks, were they still made
cue stop
finish
refute '"event":"outage"' "$events"
demoted=$(grep -oE "$(event demoted 'tcp:rail[01]')" "$events" | sort -u)
[[ $demoted != *$'\n'* ]] || fail "both rails were demoted: $(<"$events")"

start_scene "long messages cannot, and the user is told long before the timeout" first-words
cue cut
wait_for_lines 1 'lanes to rank . on . open, but none lasts.* MTU' "$err"
rail mend rail0,rail1
finish
expect '^received' "$out"
