#!/usr/bin/env bash
# contrib/bench runs, and its arithmetic is right. No timing is judged here.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../support/common.sh"
export PYTHONDONTWRITEBYTECODE=1 SHUNT_BENCH_PEERS=

PYTHONPATH=$SHUNT_SOURCE/contrib python3 "$SHUNT_SOURCE/test/contrib/bench_report.py"

bench() { "$SHUNT_SOURCE/contrib/bench" --repeats 1 --seconds 0.001 --time-limit 600 "$@" >"$scratch/out" 2>&1; }

bench rows sweep --libraries shunt --max-bytes 16 --markdown --plots "$scratch" || fail "$(cat "$scratch/out")"
(($(grep -cE '^\| (Latency|Rate|Bandwidth|Allreduce|Match) .* \| +[0-9.]+ \|' "$scratch/out") == 18)) ||
    fail "nine rows for each of two transports are not in:"$'\n'"$(cat "$scratch/out")"
python3 -c 'import sys, xml.dom.minidom as x; assert x.parse(sys.argv[1]).getElementsByTagName("polyline")' \
    "$scratch/latency.svg"

bench bookkeeping --libraries shunt || fail "$(cat "$scratch/out")"
expect 'Bandwidth 4 MiB, GB/s( +-?[0-9.]+){3}$' "$scratch/out"

# Each pattern checks its own results. The rows of many ranks run the same code as those of 16.
bench patterns --libraries shunt --rounds 1 --rows halo,strided:8388608,window,threads,overlap,file,16-ranks ||
    fail "$(cat "$scratch/out")"
for row in 'Halo 4 KiB' 'Allocated window: fetch-and-op' 'Created window: put' 'Two threads' 'MPI_Wait' \
    'Collective write' '16 ranks: alltoall' '16 ranks: memory'; do
    expect "^ +$row.*, (µs|ms|MiB) +[0-9.]+ " "$scratch/out"
done
(($(nproc) < 2)) || expect 'Halo 4 KiB, µs +[0-9.]+ +- +- +[0-9]+ +1$' "$scratch/out"

bench recovery --libraries shunt || fail "$(cat "$scratch/out")"
expect 'shunt, sm +1( +[0-9.]+){3} +20, ' "$scratch/out"

! bench --libraries lam || fail "an unknown library was accepted"
expect "no library 'lam', only shunt" "$scratch/out"
! bench --rows latensy || fail "an unknown row was accepted"
expect 'matches none of: latency:8' "$scratch/out"

"$SHUNT_SOURCE/test/lab/two-hosts" true || lab_is_missing "network namespaces are not allowed here"
bench sick alarms --rows stall,stopped --sizes 64 --seconds 0.2 || fail "$(cat "$scratch/out")"
expect '^ +64 B +[0-9.]+ / [0-9.]+ +50, ' "$scratch/out"
expect 'After a peer was stopped, 64 B +[0-9.]+ \([0-9]+\)' "$scratch/out"

[[ -e $SHUNT_PREFIX/lib/shunt/mca_btl_ofi.so ]] || lab_is_missing "the ofi BTL is not built: install libfabric-dev"
bench ofi --libraries shunt --rows latency:8 || fail "$(cat "$scratch/out")"
expect 'Latency 8 B, µs +[0-9.]+ ' "$scratch/out"

[[ -e $SHUNT_PREFIX/include/mpif.h ]] || lab_is_missing "Shunt was built without Fortran"
bench fortran --libraries shunt --transports sm || fail "$(cat "$scratch/out")"
expect 'Latency 8 B, ns( +[0-9.]+){4} ' "$scratch/out"
