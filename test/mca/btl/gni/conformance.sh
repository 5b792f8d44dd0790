#!/usr/bin/env bash
# The shared BTL suite passes on gni: between two nodes, and within one while every recoverable fault strikes.
# shellcheck source=test/mca/btl/gni/support.sh
source "$(dirname "$0")/support.sh"

conforms() {
    shunt_btl_check "$@" gni >"$out" 2>&1 || fail "shunt_btl_check $* gni:"$'\n'"$(cat "$out")"
    expect '^gni: OK' "$out"
    expect 'ok +read ' "$out"
}

conforms --two-hosts

timeout 120 mpirun -n 2 --mca btl gni shunt_rails --seconds 0.02 --timeout 60 --min-rate 0.001 >"$out" 2>&1 ||
    fail "shunt_rails:"$'\n'"$(cat "$out")"
expect '^  gni:aries0 +NIC address: [0-9a-fx]+; mailbox credits: 16' "$out"
expect ' gni:aries0 +up ' "$out"

faults=(no-credit early-entry reorder remote-overrun recoverable recoverable-arrived datagram-timeout busy)
for fault in "${faults[@]}"; do nic fault "$fault" 10; done
UGNI_SIM_NODE=1 conforms --only connect,sizes,flood,crossing,close-sender,close-receiver,read,close-read
for fault in "${faults[@]}"; do
    (($(counter "fault $fault struck") > 0)) || fail "$fault never struck"
done
nothing_is_left
