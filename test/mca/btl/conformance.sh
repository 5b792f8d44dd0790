#!/usr/bin/env bash
# The BTLs that every machine has keep the contract. openib and gni are checked in their own labs.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"

check() {
    shunt_btl_check "$@" >"$scratch/out" 2>&1 || fail "shunt_btl_check $*:"$'\n'"$(cat "$scratch/out")"
    cat "$scratch/out"
}

check self
expect '^self:.*in one process' "$scratch/out"
check --pause 0.1 sm
expect '^sm:.*between two processes' "$scratch/out"
check --module lo tcp
expect '^tcp:lo, between two processes' "$scratch/out"
expect 'ok +wake-ups' "$scratch/out"
expect 'ok +health' "$scratch/out"

# The checksum hook keeps the contract too: over remote reads and `reserve`, and over `place` and PENDING.
check --checksums --only connect,tokens,read,close-read,wake-ups,leaks sm
expect 'ok +read' "$scratch/out"
check --checksums --pause 0.1 --only place,back-pressure,health,abandon,close-receiver,peer-gone --mca btl_tcp_if_include lo tcp
expect '^tcp: OK' "$scratch/out"
