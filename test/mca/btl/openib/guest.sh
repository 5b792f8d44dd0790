#!/usr/bin/env bash
# guest.sh [CASE...]: runs inside test/lab/rdma-vm. A new process costs a fifth of a second there, so the waits and
# counts below keep to the shell's builtins.
# shellcheck source=test/support/common.sh disable=SC2317 # the cases are called by name
source "$(dirname "$0")/../../../support/common.sh"

PATH=$PATH:$SHUNT_SOURCE/test/mca/btl/openib
export VERBS_SPY=$scratch
# The spy is loaded before the sanitizer, and the guest's memory is small.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0:quarantine_size_mb=16
checked=$SHUNT_BUILD/test/programs/checked
with_spy=(-x "LD_PRELOAD=$SHUNT_BUILD/test/mca/btl/openib/.libs/verbs_spy.so")
# Where no loss is meant, a busy emulator must not pass for one.
patient=(--mca btl_openib_ib_timeout 19 --mca btl_openib_connect_timeout 30 --mca btl_openib_command_timeout 30)
# For the cases that are about registration and reads, but keep their messages short.
always_read=(--mca btl_openib_min_rdma_size 0)
out=$scratch/out events=$scratch/events stop=$scratch/stop
mkfifo "$scratch/silent"
exec {silent}<>"$scratch/silent"

# start RANKS BTLS ARGUMENT...: mpirun in the background.
start() {
    : >"$events"
    : >"$out"
    mpirun --timeout 1200 -n "$1" --mca btl "$2" --mca btl_tcp_if_include lo --mca bml_report 1 \
        --mca bml_event_log "$events" --mca bml_r2_max_holdoff 0.5 "${@:3}" &>"$out" &
    job=$!
}

# start_checked SIZES BTLS ARGUMENT...: on two ranks, until finish.
start_checked() {
    start 2 "${@:2}" "$checked" --sizes "$1" --max-bytes 200000 --until "$stop" --progress
}

# What the job has printed, but of its progress only the last line.
output() {
    grep -v '^round ' "$out" || true
    grep '^round ' "$out" | tail -n 1
}

finish() {
    : >"$stop"
    wait "$job" || fail "the job ended with status $?:"$'\n'"$(output)"
    job=
    says '(checked|memory): OK'
}

says() { [[ $(<"$out") =~ $1 ]] || fail "nothing matches '$1' in:"$'\n'"$(output)"; }

await() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        [[ -e /proc/$job ]] || fail "the job ended before: $*"$'\n'"$(output)"
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"$'\n'"$(output)"
        read -rt 0.25 -u "$silent" || true
    done
}

# count FILE PATTERN: sets `counted` to the number of lines that match.
count() {
    local line
    counted=0
    while read -r line; do [[ ! $line =~ $2 ]] || counted=$((counted + 1)); done <"$1"
}

has_lines() { count "$1" "$2" && ((counted >= $3)); }

lost_rxe0_by() { has_lines "$events" "\"lost\",\"lane\":\"openib:rxe0:1\",\"cause\":\"[^\"]*($1)" 1; }

# Sets `counted` to the last round that ended. The files grow, so this and lanes_are read them from the end.
last_round() {
    local lines i
    mapfile -t lines <"$out"
    counted=0
    for ((i = ${#lines[@]} - 1; i >= 0 && counted == 0; --i)); do
        [[ ${lines[i]} != 'round '* ]] || counted=${lines[i]#round }
    done
}

# The second of two more rounds began after this call.
await_rounds() {
    last_round
    await has_reached $((counted + 2)) last_round
}

# carried LANE BYTES: the ranks sent at least that much on it, by the report at the end.
carried() {
    local line sent=0 report=": lane $1 to rank [0-9]+: sent ([0-9]+) B"
    while read -r line; do [[ ! $line =~ $report ]] || sent=$((sent + BASH_REMATCH[1])); done <"$out"
    ((sent >= $2)) || fail "only $sent B were sent on $1:"$'\n'"$(output)"
}

no_failover() {
    has_lines "$events" '"event":"up","lane":"openib' 1 || fail "the event log shows no lane:"$'\n'"$(<"$events")"
    ! has_lines "$events" '"event":"lost"' 1 || fail "a lane was lost:"$'\n'"$(<"$events")"
}

# The kernel's own count of what a network interface has received. Device rxeN is on interface railN.
bytes() { read -r counted <"/sys/class/net/$1/statistics/rx_bytes"; }

# traffic_moves AMOUNT COUNTER...: two rounds pass, and the counter rises by at least that much.
traffic_moves() {
    "${@:2}"
    local goal=$((counted + $1))
    await_rounds
    await has_reached "$goal" "${@:2}"
}
has_reached() { "${@:2}" && ((counted >= $1)); }

# runs_on DEVICE_NUMBER BYTES: that much crosses the lane with the device at both ends. The counter alone would not show
# it, since a slow start also opens lanes from one device to the other, which have the traffic until that lane is up.
runs_on() {
    await lanes_are 'up|restored|cleared' "$1"
    traffic_moves "$2" bytes "rail$1"
}

conformance_suite() {
    shunt_btl_check openib "${patient[@]:0:3}" "${always_read[@]}" --mca btl_openib_receive_buffers 128 \
        --mca btl_openib_command_timeout 30 --module rxe0:1 --timeout 120 >"$out" || fail "$(<"$out")"
    says 'openib: OK'
}

device_tests() {
    "$SHUNT_BUILD/test/mca/btl/openib/device_tests" --durations yes ${DEVICE_TESTS:+"$DEVICE_TESTS"}
}

# Bulk goes by RDMA read, on both ports. This may cost a lane: on a busy machine, Soft-RoCE at times stops a queue pair
# that serves long reads.
two_ranks() {
    start 2 self,openib "${always_read[@]}" "${patient[@]}" "$checked" --max-bytes 1500000 --until "$stop" --progress
    runs_on 0 1000000
    runs_on 1 1000000
    finish
    carried openib:rxe0:1 200000
    carried openib:rxe1:1 200000
    grep '"event":"lost"' "$events" || true
}

# For longer than all retries, which take 3.8 s.
stopped_rank() {
    start_checked mixed self,openib --mca btl_openib_ib_timeout 17 --mca btl_openib_connect_timeout 30 \
        --mca btl_openib_min_rdma_size 1m
    runs_on 0 20000
    find_ranks
    kill -STOP "${ranks[1]}"
    read -rt 6 -u "$silent" || true
    kill -CONT "${ranks[1]}"
    await_rounds
    finish
    no_failover
}

four_ranks() {
    start 4 self,openib "${patient[@]}" "$checked" --max-bytes 200000 --rounds 5 --collectives --datatypes
    finish
    carried openib:rxe0:1 10000
    no_failover
}

user_memory() {
    start 2 self,openib "${patient[@]}" "${always_read[@]}" "$SHUNT_BUILD/test/mca/btl/openib/user_memory"
    finish
    carried 'openib:[^ ]+' 1000000
    no_failover
}

low_memlock() {
    start 2 self,openib "${patient[@]}" "${always_read[@]}" --mca btl_openib_if_include rxe0 \
        prlimit --memlock=600000 setpriv --bounding-set -ipc_lock "$SHUNT_BUILD/test/mca/btl/openib/user_memory"
    finish
    says 'are copied.*ulimit -l unlimited'
    carried openib:rxe0:1 500000
}

# With no tcp. The port joins in when it comes up, well enough to take over.
port_dead_from_the_start() {
    hca down rxe0
    await-port rxe0 DOWN
    start_checked eager self,openib
    await_rounds
    hca up rxe0
    await-port rxe0 ACTIVE
    await lanes_are 'up|restored|cleared' 0
    hca down rxe1
    runs_on 0 20000
    finish
    carried openib:rxe0:1 1000
    carried openib:rxe1:1 1000
}

# survives_on_rxe1 CAUSE: ends a job whose rxe0 has been struck, and checks that rxe0 was in use and rxe1 took over.
survives_on_rxe1() {
    await lost_rxe0_by "$1"
    runs_on 1 20000
    finish
    carried openib:rxe0:1 1000
    carried openib:rxe1:1 1000
}

strike_eager() {
    start_checked eager self,openib
    runs_on 0 20000
    hca "$1" rxe0
    survives_on_rxe1 "$2"
}

strike_read() {
    start_checked bulk self,openib "${always_read[@]}" "${with_spy[@]}"
    runs_on 0 500000
    echo "hca $1 rxe0" >"$scratch/script"
    mv "$scratch/script" "$VERBS_SPY/rxe0.cut"
    await has_lines "$out" '^spy: rxe0: cut in the middle of a read' 1
    survives_on_rxe1 "$2"
}

# A stalled lane may be replaced before its retries run out, and then it is the new connection that gets no answer.
down_during_eager() { strike_eager down 'port down|retries exceeded|no answer'; }
drop_during_eager() { strike_eager drop 'retries exceeded|no answer'; }
down_during_read() { strike_read down 'port down|retries exceeded|no answer'; }
drop_during_read() { strike_read drop 'retries exceeded|no answer'; }

# strike_verbs FAULT CAUSE: rxe0 is the only port, so that it has the traffic before and after, and tcp has it between.
strike_verbs() {
    runs_on 0 20000
    : >"$VERBS_SPY/rxe0.$1"
    await lost_rxe0_by "$2"
    await_rounds
    rm "$VERBS_SPY/rxe0.$1"
    await lanes_are 'up|restored|cleared' 0
}

device_fatal_and_overrun() {
    start_checked mixed self,openib,tcp "${patient[@]:0:3}" "${with_spy[@]}" --mca btl_openib_if_include rxe0
    strike_verbs fatal 'fatal error of the device'
    strike_verbs overrun 'completion queue overrun'
    runs_on 0 100000
    finish
    carried tcp:lo 1000
}

# With no other lane, over which either could tell its new address.
both_ends_of_the_only_lane_fatal() {
    start_checked eager self,openib "${patient[@]:0:3}" "${with_spy[@]}" --mca btl_openib_if_include rxe0
    runs_on 0 20000
    : >"$VERBS_SPY/rxe0.fatal"
    await has_lines "$out" '^spy: rxe0: fatal' 2
    rm "$VERBS_SPY/rxe0.fatal"
    await_rounds
    finish
    lost_rxe0_by 'fatal error of the device' || fail "no lane was lost:"$'\n'"$(<"$events")"
}

# The job goes on while every command to rxe0 blocks. Nothing is read, as a read would have to wait for the reset.
hung_adapter() {
    start_checked mixed self,openib "${with_spy[@]}" --mca btl_openib_min_rdma_size 1m
    runs_on 0 20000
    : >"$VERBS_SPY/rxe0.hung"
    await has_lines "$out" '^spy: rxe0: hung' 2
    runs_on 1 20000
    rm "$VERBS_SPY/rxe0.hung"
    finish
    carried openib:rxe0:1 1000
    carried openib:rxe1:1 1000
}

# The guest runs nothing but this script and its one job.
find_ranks() {
    local process program
    ranks=()
    for process in /proc/[0-9]*; do
        if read -r program 2>/dev/null <"$process/comm" && [[ $program == checked ]]; then ranks+=("${process##*/}"); fi
    done
    ((${#ranks[@]} == 2)) || fail "the ranks are not two but: ${ranks[*]}"
}

# Sets `held` to the kernel's counts of the guest's RDMA objects, and then of each rank's descriptors.
count_resources() {
    local word previous='' pid descriptors
    held=()
    for word in $(rdma resource show); do
        [[ ! $previous =~ ^(pd|cq|qp|mr|ctx|srq)$ ]] || held+=("$word")
        previous=$word
    done
    for pid in "${ranks[@]}"; do
        descriptors=(/proc/"$pid"/fd/*)
        held+=(${#descriptors[@]})
    done
}

# Registrations and probes come and go, so each count is taken at its lowest: this lowers those in `lowest`.
sample_resources() {
    local i
    count_resources
    for i in "${!held[@]}"; do ((${lowest[i]:-1000000} <= held[i])) || lowest[i]=${held[i]}; done
}

# A false alarm meanwhile would make the counts too low ever to return to.
took_first_counts() {
    lanes_are 'up|restored|cleared' 0 1 || return 1
    count "$events" .
    local before=$counted
    lowest=()
    for _ in 1 2 3 4; do sample_resources; done
    await_rounds
    count "$events" .
    ((counted == before))
}

is_back_at_first_counts() {
    local i
    sample_resources
    for i in "${!first[@]}"; do ((lowest[i] <= first[i])) || return 1; done
}

lose_both_then_regain() {
    hca "$1" rxe0 & hca "$1" rxe1
    wait $!
    await lanes_are 'lost|demoted' 0 1 # a lane that is cut in mid-trial has lost its probes too
    traffic_moves 20000 bytes lo
    hca "$2" rxe0 & hca "$2" rxe1
    wait $!
    await lanes_are 'up|restored|cleared' 0 1
    traffic_moves 20000 bytes rail0
}

# lanes_are EVENTS DEVICE_NUMBER...: the last event that each rank logged of each of those devices is one of these.
lanes_are() {
    local lines i number rank
    mapfile -t lines <"$events"
    for number in "${@:2}"; do
        for rank in 0 1; do
            for ((i = ${#lines[@]} - 1; i >= 0; --i)); do
                [[ ${lines[i]} != *"\"rank\":$rank,"*"\"lane\":\"openib:rxe$number:1\""* ]] || break
            done
            ((i >= 0)) && [[ ${lines[i]} =~ \"event\":\"($1)\" ]] || return 1
        done
    done
}

# Both HCAs are lost and return, ten times over. Then they are lost for good, and the job ends on tcp.
ten_cycles_over_tcp() {
    local cycle first lowest=()
    # With no room to grow and no cache, the count of registrations does not depend on the load.
    start 2 self,openib,tcp "${always_read[@]}" --mca btl_openib_receive_buffers 16 --mca btl_openib_send_buffers 8 \
        --mca btl_openib_registration_cache_size 0 \
        "$checked" --max-bytes 50000 --until "$stop" --progress
    await lanes_are 'up|restored|cleared' 0 1
    find_ranks
    for cycle in {1..10}; do
        if ((cycle % 2)); then lose_both_then_regain down up; else lose_both_then_regain drop pass; fi
        ((cycle > 1)) || await took_first_counts
    done
    first=("${lowest[@]}") lowest=()
    await is_back_at_first_counts
    echo "pd, cq, qp, mr, ctx and srq of each device, and descriptors: ${first[*]}, and after ten cycles ${lowest[*]}"

    hca down rxe0
    hca down rxe1
    await lanes_are 'lost|demoted' 0 1
    traffic_moves 20000 bytes lo
    finish
    carried tcp:lo 100000
    carried openib:rxe0:1 100000
}

# A subshell for each case, so that a failure ends only that one.
run_case() (
    set -e
    job=
    trap '[[ -z $job ]] || { rm -f "$VERBS_SPY"/*.hung; kill "$job" 2>/dev/null; wait "$job"; echo "The events were:"; cat "$events"; }' EXIT
    "$1"
)

# Undoes only what was done, for speed.
mend_the_lab() {
    local device
    rm -f "$stop" "$VERBS_SPY"/rxe?.*
    [[ ${1:-} =~ down|drop|dead|cycles|failed ]] || return 0
    for device in rxe0 rxe1; do
        (hca pass $device; hca up $device; await-port $device ACTIVE) &
    done
    wait
}

# shellcheck source=test/mca/btl/ofi/guest_cases.sh
source "$SHUNT_SOURCE/test/mca/btl/ofi/guest_cases.sh"

cases=(conformance_suite device_tests two_ranks stopped_rank four_ranks user_memory low_memlock
    port_dead_from_the_start down_during_eager drop_during_eager down_during_read drop_during_read
    device_fatal_and_overrun both_ends_of_the_only_lane_fatal hung_adapter ten_cycles_over_tcp)
(($# == 0)) || cases=("$@")
failed=()
set +e
for name in "${cases[@]}"; do
    began=$SECONDS verdict=passed
    run_case "$name"
    # shellcheck disable=SC2181 # as a condition, the case would run without set -e
    (($? == 0)) || verdict=failed failed+=("$name")
    echo "$name: $verdict in $((SECONDS - began)) s"
    mend_the_lab "$name $verdict"
done
((${#failed[@]} == 0)) || fail "these cases failed: ${failed[*]}"
