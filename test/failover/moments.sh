#!/usr/bin/env bash
# Faults at awkward moments, peers that are only slow, and the loss of every lane.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../support/two_hosts.sh"
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"

# start_scene TITLE SCENE [MPIRUN-OPTION...]
start_scene() { start_across_hosts "$1" -n 2 "${@:3}" "$scenes" "$2" "$job"; }

for scene in absent-sender last-words first-words; do
    start_scene "$scene, into a silent rail" $scene
    wait_for_lines 2 '^ready' "$out"
    rail drop rail0
    cue cut
    wait_for '^received' "$out"
    cue resume
    finish
    [[ $scene == first-words ]] || wait_for_loss rail0
    expect 'rank 0 on a: lane tcp:rail1 to rank 1: sent [1-9]' "$err"
    undo rail0
done

start_scene "a receiver stopped as by a debugger" stopped-receiver --mca btl_tcp_rcvbuf 64k
wait_for '^pid' "$out"
receiver=$(awk '/^pid/ { print $2 }' "$out")
kill -STOP "$receiver"
cue stopped
wait_for '^sending' "$out"
sleep 4 # many times every timeout that could be mistaken
ss -tnH state established src 10.9.0.1 | awk '$2 > 0 { stuck = 1 } END { exit !stuck }' || fail "the window never closed"
kill -CONT "$receiver"
finish
expect '^received' "$out"
refute '"event":"(lost|outage)"' "$events"

for fault in down drop; do
    start_checked "both rails $fault, then one returns" 2 --collectives --datatypes
    rail $fault rail0 && rail $fault rail1
    wait_for 'rank . on .: no lane to rank . on .: tcp:rail0 \(.*\), tcp:rail1 \(.*\)' "$err"
    undo rail1
    wait_for "$(event resumed tcp:rail1)" "$events"
    finish_checked
    (($(grep -c 'rank 0 on a: no lane to' "$err") <= 1)) || fail "more than one warning: $(cat "$err")"
    undo rail0
done

start_scene "no rail returns, and rank 0 only waits to receive" only-receives --mca pml_ob1_outage_timeout 2
wait_for_lines 2 '^ready' "$out"
rail drop rail0 && rail drop rail1
cue cut
finish_badly
expect '^error: .*no lane to rank 1 on b for [0-9]+ s: tcp:rail0 \(.+\), tcp:rail1 \(.+\)' "$out"
undo rail0 rail1

start_scene "the peer dies" death
finish_badly
expect 'rank 1 .*(signal|died)' "$err"

start_scene "the peer dies and the launcher does not notice" unseen-death --mca bml_r2_dead_peer_timeout 0.5
wait_for_lines 2 '^ready' "$out"
cue go
finish_badly
expect 'rank 0 on a: rank 1 on b has died \(its host refuses connections' "$err"

rail rate rail0 100mbit && rail rate rail1 500mbit
start_checked "the faster of two unequal rails carries more" 2 --sizes bulk --max-bytes 4000000
finish_checked
awk '/rank 0 on a: lane tcp:rail0/ { slow = $12 } /rank 0 on a: lane tcp:rail1/ { fast = $12 } END { exit !(slow > 0 && fast > slow) }' "$err" ||
    fail "the rails were not used by their speed: $(cat "$err")"
