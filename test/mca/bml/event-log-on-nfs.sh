#!/usr/bin/env bash
# Ranks on two NFS clients share one event log, and no line is lost. Runs inside test/lab/two-nfs-clients.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"

for mount in v4 nolock; do
    echo "two clients append to one event log, on $mount"
    log=/mnt/nfs/$mount/events-$mount
    job=("$SHUNT_BUILD/test/programs/checked" --rounds 1 --max-bytes 100)
    mpirun --mca btl self,sm --mca bml_event_log "$log" -n 2 as-client 0 "${job[@]}" : -n 2 as-client 1 "${job[@]}"
    as-client 0 cat "$log" >"$scratch/events"
    for rank in 0 1 2 3; do
        for peer in 0 1 2 3; do
            ((peer != rank)) || continue
            expect "^\{\"time\":[0-9.]+,\"rank\":$rank,[^{]*\"peer\":$peer,\"event\":\"up\"[^{]*\}$" "$scratch/events"
        done
    done
    (($(wc -l <"$scratch/events") == 12 + 4)) || fail "not one line for each lane and end: $(cat "$scratch/events")"
    if as-client 0 ls "/mnt/nfs/$mount" | grep -x "events-$mount.lock"; then fail "the lock file was left behind"; fi
done
