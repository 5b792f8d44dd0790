#!/usr/bin/env bash
# The checked program passes across two hosts: over both rails between them, and over sm within each.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../support/two_hosts.sh"

# passes HOSTS RANKS OPTION...
passes() {
    mpirun_in_lab --host "$1" -n "$2" --mca bml_report 1 "$SHUNT_BUILD/test/programs/checked" "${@:3}" \
        >"$scratch/out" 2>&1 || fail "$(cat "$scratch/out")"
    expect '^checked: OK' "$scratch/out"
}

passes a,b 2 --rounds 60
for rail in rail0 rail1; do expect "rank 0 on a: lane tcp:$rail to rank 1: sent [0-9]{6}" "$scratch/out"; done

passes a:3,b:2 5 --rounds 15 --collectives --datatypes
expect 'rank 0 on a: lane sm.* to rank 1: sent [1-9]' "$scratch/out"
expect 'rank 0 on a: lane tcp:rail. to rank 4: sent [1-9]' "$scratch/out"
