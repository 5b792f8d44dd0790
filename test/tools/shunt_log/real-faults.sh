#!/usr/bin/env bash
# Three jobs on four hosts meet a dead NIC and a dead switch, and shunt_log names those two from their logs.
# shellcheck source=test/support/hosts.sh
source "$(dirname "$0")/../../support/hosts.sh" 4
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"
mkdir "$scratch/logs"

# start_on HOSTS TITLE
start_on() {
    start "$2" mpirun_in_lab --host "$1" "$checked" --until "$job/stop" --progress --max-bytes 600000 --collectives
    more_rounds
}

# has_logged EVENTS RAIL HOST PEER: at either end.
has_logged() {
    grep -E "$(event "$1" "tcp:$2")" "$events" |
        grep -E "\"host\":\"($3\".*\"peer_host\":\"$4|$4\".*\"peer_host\":\"$3)\"" >/dev/null
}

# await EVENTS RAIL PAIR...
await() {
    local pair
    for pair in "${@:3}"; do eventually has_logged "$1" "$2" "${pair:0:1}" "${pair:1}"; done
}

keep_log() {
    finish_checked
    cp "$events" "$scratch/logs/$1"
}

start_on a,b,c "host c loses its link on rail0"
await up rail0 ab ac bc
rail down c:rail0
await lost rail0 ac bc
keep_log first

start_on d,c "the next job finds it so"
await unavailable rail0 cd
keep_log second
rail mend all

start_on a,b,c,d "the NIC has been repaired, and the rail's switch fails"
await up rail0 ab ac ad bc bd cd
rail off rail0
await lost rail0 ab ac ad bc bd cd
keep_log third

cd "$scratch"
shunt_log logs | tee answer
grep -A 12 -E '^Fault .*: NIC tcp:rail0 of host c,' answer | sed '/^$/q' >nic || fail "the NIC is not named"
expect 'between c and 3 hosts: a, b and d' nic
expect 'Cost +[0-9]+ lanes of [23] jobs, down for' nic
# If the ports go down seconds apart, that is no longer one moment.
expect '^Fault .*: (a part of )?rail tcp:rail0[ ,]' answer
refute '^Fault .*: (host |.*rail1)' answer
expect '^Read [0-9]+ lines of 3 jobs on 4 hosts' answer
refute '^Skipped' answer
