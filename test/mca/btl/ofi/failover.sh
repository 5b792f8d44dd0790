#!/usr/bin/env bash
# Faults under the ofi BTL, on libfabric's tcp provider between three hosts. By hand, CASES=PATTERN picks among them.
# shellcheck source=test/support/hosts.sh disable=SC2317 # the cases are called by name
source "$(dirname "$0")/../../../support/hosts.sh" 3
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"
# shellcheck source=test/mca/btl/ofi/support.sh
source "$(dirname "$0")/support.sh"

mca=(--mca btl_ofi_provider_include tcp --mca bml_r2_max_holdoff 0.5)
only_ofi=(--mca btl "self,ofi" --mca btl_ofi_if_include "rail0,rail1")

has_carried() { (($(rail bytes "$1") > $2)); }
carries() { eventually has_carried "$1" $(($(rail bytes "$1") + 100000)); }

# strike FAULT LANE SURVIVOR: the lane is in use when its rail fails, the job goes on by the other, and it returns.
strike() {
    local link=${2#*:} other=${3#*:}
    echo "   $1 $link"
    wait_for_traffic "$link" "$other" "${lead:-0}"
    : >"$events"
    rail "$1" "$link"
    [[ $1 != drop ]] || expect_struck "$link"
    wait_for_lines 1 "$(event lost "$2").*\"(sent|received)\":[1-9]" "$events"
    more_rounds
    carries "$other"
    undo "$link"
    wait_for_lines 1 "$(event restored "$2")" "$events"
}

from_ofi_to_ofi() {
    mca+=("${only_ofi[@]}")
    start_checked "$1 messages" 2 --sizes "$1"
    # Short messages alone keep to one rail, and must be there for the fault to mean anything.
    [[ $1 != eager ]] || local lead=4
    [[ $1 != eager ]] || strike down ofi:rail0 ofi:rail1
    strike drop ofi:rail0 ofi:rail1
    finish_checked
    expect 'lane ofi:rail1 to rank 1: sent [1-9]' "$err"
}

from_ofi_to_tcp_and_back() {
    local lead=4
    mca+=(--mca btl_ofi_if_include rail0 --mca btl_tcp_if_include rail1)
    start_checked "all sizes, with collectives and datatypes" 2 --collectives --datatypes
    strike drop ofi:rail0 tcp:rail1
    wait_for_traffic rail0 rail1
    finish_checked
    expect 'lane tcp:rail1 to rank 1: sent [1-9]' "$err"
}

# The tcp provider of libfabric 1.17 is not asked for reads, but under another name it is.
during_remote_reads() {
    mca=(--mca btl_ofi_provider_include cxi --mca btl_tcp_if_include rail1 --mca btl_ofi_connect_timeout 60)
    STRICT_FABRIC_LINK=rail0 as_provider cxi start_checked "a link falls silent under remote reads" 2 --sizes bulk
    wait_for_traffic rail0 rail1
    wait_for_lines 1 'first read' "$scratch/fabric.log"
    rail drop rail0
    expect_struck rail0
    more_rounds
    carries rail1
    undo rail0
    finish_checked
}

only_lane() {
    mca+=(--mca btl "self,ofi" --mca btl_ofi_if_include rail0)
    start_checked "the job waits out an outage" 2
    rail down rail0
    wait_for_lines 1 "$(event lost ofi:rail0).*\"(sent|received)\":[1-9]" "$events"
    undo rail0
    finish_checked
}

third_peer() {
    mca+=("${only_ofi[@]}" --mca btl_ofi_connect_timeout 60)
    start "c loses a cable, and a and b lose nothing" mpirun_in_lab --host a,b,c -n 3 "${mca[@]}" \
        "$checked" --until "$job/stop" --progress --max-bytes 600000 --sizes bulk
    wait_for_lines 6 "$(event up ofi:rail1)" "$events"
    carries c:rail0
    rail drop c:rail0
    expect_struck c:rail0
    wait_for_lines 2 "\"peer\":2,$(event lost ofi:rail0)" "$events"
    more_rounds
    carries b:rail0
    finish_checked
    # On a stalled machine a good lane may be set aside, or its read cut off. closing.cpp has this case with no clock.
    local a_and_b='"rank":[01],.*"peer":[01],"event":'
    grep -qE "cut off to close another lane|$a_and_b\"(suspect|demoted)\"" "$events" ||
        refute "$a_and_b\"lost\"" "$events"
}

stopped_peer() {
    mca+=("${only_ofi[@]}" --mca btl_ofi_connect_timeout 60)
    start_checked "a peer that is stopped is not a dead link" 2 --sizes bulk
    wait_for_lines 2 "$(event up ofi:rail1)" "$events"
    local pid
    pid=$(on b ss -tlnpH src 10.9.0.2 | grep -oP -m1 'pid=\K[0-9]+')
    # The check of the link is the one connection with keepalives. It would give up 1.2 s after it began.
    is_checked() { [[ $(ss -tonH state established dst 10.9.0.2) == *keepalive* ]]; }
    # A peer that was stopped with no acknowledgement owing is not checked, and must be stopped at another moment.
    stop_until_checked() {
        kill -STOP "$pid"
        for _ in {1..60}; do
            if is_checked; then return; fi
            sleep 0.05
        done
        kill -CONT "$pid"
        more_rounds
        return 1
    }
    eventually stop_until_checked
    sleep 1.5
    kill -CONT "$pid"
    finish_checked
    refute 'nothing acknowledged|no answer in|lost a message|no connection' "$events"
}

run_case from_ofi_to_ofi eager
run_case from_ofi_to_ofi bulk
run_case from_ofi_to_tcp_and_back
run_case during_remote_reads
run_case only_lane
run_case third_peer
run_case stopped_peer
