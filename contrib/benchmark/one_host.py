"""The modes that run on this host. Each function's docstring is its line in --help."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from .libraries import TRANSPORTS, BenchError, Shunt, mca
from .plot import Axis, Panel, write_plot
from .results import (
    Results,
    Row,
    Session,
    collect,
    figure,
    gigabytes_per_second,
    microseconds,
    print_comparison,
    print_table,
    size_text,
)

KIB, MIB = 1 << 10, 1 << 20
NO_WORSE = {"sm": 1.0, "tcp": 1.0}

ROWS = [
    Row("Latency 8 B, µs", "latency:8", microseconds, NO_WORSE),
    Row("Latency 1 KiB, µs", f"latency:{KIB}", microseconds, NO_WORSE),
    Row("Latency 16 KiB, µs", f"latency:{16 * KIB}", microseconds, NO_WORSE),
    Row("Rate 8 B, window 64, M/s", "one-way:8", lambda seconds: 1e-6 / seconds, {"sm": 1.5, "tcp": 10}),
    Row("Bandwidth 64 KiB, GB/s", f"one-way:{64 * KIB}", gigabytes_per_second(64 * KIB), {"sm": 1.3, "tcp": 1.3}),
    Row("Bandwidth 4 MiB, GB/s", f"one-way:{4 * MIB}", gigabytes_per_second(4 * MIB), {"sm": 1.5, "tcp": 1.0}),
    Row("Allreduce 8 B, µs", "allreduce:8", microseconds, {"sm": 1.1, "tcp": 1.0}),
    Row("Allreduce 1 MiB, µs", f"allreduce:{MIB}", microseconds, {"sm": 1.3, "tcp": 1.0}),
    Row("Match among 4,096 posted, µs", "match-posted:4096", microseconds, {"sm": 1.0, "tcp": 2}),
]
SWEPT = ["latency", "one-way", "both-ways", "strided", "strided-both-ways", "broadcast", "allgather", "alltoall"]
CLIFF = 1.1
SUSPECTS_PER_RUN = 6  # so that the libraries alternate faster than the machine's state drifts


def chosen(session: Session, candidates: Sequence[Row]) -> list[Row]:
    session.check_rows([row.key for row in candidates])
    return [row for row in candidates if session.wants(row.key)]


def compare(session: Session, title: str, candidates: Sequence[Row], repeats: int, seconds: float = 0.04) -> None:
    wanted = chosen(session, candidates)
    results = collect(session, [row.key for row in wanted], repeats=repeats, seconds=seconds)
    print_comparison(session, title, [(row, results) for row in wanted])


def with_unlisted(session: Session, listed: Sequence[Row]) -> list[Row]:
    """Any other NAME:NUMBER that bench.c knows may be named too."""
    extra = [key for key in session.rows if ":" in key and all(key != row.key for row in listed)]
    return [*listed, *(Row(f"{key}, µs", key, microseconds) for key in extra)]


def rows(session: Session) -> None:
    """latency, rate, bandwidth, allreduce and matching between two ranks (the default)"""
    compare(session, "Two ranks", with_unlisted(session, ROWS), repeats=13)


def sweep(session: Session) -> None:
    """every power of two and its neighbours, listing where Shunt is over 10% behind Open MPI's ob1"""
    session.check_rows([*SWEPT, "barrier"])
    powers = [1 << shift for shift in range(session.max_bytes.bit_length())]
    sizes = sorted({size for power in powers for size in (power - 1, power, power + 1) if size > 0})
    keys = [key for key in ("barrier:0", *(f"{name}:{size}" for name in SWEPT for size in sizes)) if session.wants(key)]
    ranks = session.ranks[0] if session.ranks else 2
    results = collect(session, keys, repeats=5, seconds=0.004, ranks=ranks, libraries=session.shunt_and_reference())
    for transport in session.transports:
        measure_suspects_again(replace(session, transports=[transport]), results, keys, ranks)
        print_sweep(session, results, transport, keys)
    if session.plots:
        plot_sweep(session, results, powers)


def is_cliff(times_better: float | None) -> bool:
    return times_better is not None and times_better * CLIFF < 1


def measure_suspects_again(session: Session, results: Results, keys: Sequence[str], ranks: int) -> None:
    """Among hundreds of quick measurements some seem behind by chance. These get the longer method of the rows."""
    (transport,) = session.transports
    suspects = [key for key in keys if is_cliff(results.times_better(transport, key, True))]
    for first in range(0, len(suspects), SUSPECTS_PER_RUN):
        batch = suspects[first : first + SUSPECTS_PER_RUN]
        again = collect(session, batch, repeats=13, seconds=0.04, ranks=ranks, libraries=results.libraries)
        results.samples.update(again.samples)


def print_sweep(session: Session, results: Results, transport: str, keys: Sequence[str]) -> None:
    ratios = {key: ratio for key in keys if (ratio := results.times_better(transport, key, True)) is not None}
    summary, cliffs = [], []
    for name in dict.fromkeys(key.partition(":")[0] for key in ratios):
        own = {int(key.partition(":")[2]): ratio for key, ratio in ratios.items() if key.startswith(name + ":")}
        behind = [size for size, ratio in own.items() if is_cliff(ratio)]
        ordered = sorted(own.values())
        extremes = (ordered[0], ordered[len(ordered) // 2], ordered[-1])
        summary.append([name, str(len(own)), *(f"{ratio:.2f}" for ratio in extremes), str(len(behind))])
        for size in behind:
            cost = microseconds(results.cost("shunt", transport, f"{name}:{size}") or 0)
            cliffs.append(
                [f"{name}:{size}", size_text(size), figure(cost), figure(cost * own[size]), f"{own[size]:.2f}"]
            )
    header = ["Test", "Sizes", "Worst × ob1", "Median", "Best", "Cliffs"]
    print_table(session, f"Size sweep: {transport}", header, summary)
    if cliffs:
        print_table(session, f"Cliffs: {transport}", ["Row", "Size", "shunt, µs", "ob1, µs", "× ob1"], cliffs)


def plot_sweep(session: Session, results: Results, sizes: Sequence[int]) -> None:
    def panel(transport: str, name: str, axis: Axis, shown: Callable[[int, float], float]) -> Panel:
        lines = {
            library.description: [
                (float(size), shown(size, cost))
                for size in sizes
                if (cost := results.cost(library.name, transport, f"{name}:{size}"))
            ]
            for library in results.libraries
        }
        return Panel(transport, Axis("Message size", "bytes"), axis, lines)

    latency, bandwidth = Axis("Latency, µs", "log"), Axis("Bandwidth, GB/s")
    panels = [panel(t, "latency", latency, lambda _, cost: microseconds(cost)) for t in session.transports]
    write_plot(session.plots, "latency.svg", panels)
    panels = [panel(t, "one-way", bandwidth, lambda size, cost: size / cost / 1e9) for t in session.transports]
    write_plot(session.plots, "bandwidth.svg", panels)


def burst(session: Session) -> None:
    """how late the last of a burst arrives when its sender goes off to compute"""
    candidates = [
        Row(
            f"After {count} MPI_{call}s, worst of 10, ms", f"{call.lower()}-burst:{count}", lambda s: s * 1e3, ceiling=2
        )
        for call in ("Send", "Isend")
        for count in (3, 64)
    ]
    compare(session, "Delivery delay", candidates, repeats=3)


def idle(session: Session) -> None:
    """the CPU that the library's threads use while the program sleeps"""
    row = Row("Other threads, % of a core", "idle:1000", lambda share: share * 100, ceiling=0.1)
    compare(session, "Idle", [row], repeats=1)


def oversubscribed(session: Session) -> None:
    """allreduce with 16 ranks on 2 CPUs"""
    wanted = chosen(
        session, [Row(f"Allreduce {size_text(n)}, µs", f"allreduce:{n}", microseconds) for n in (8, 64 * KIB)]
    )
    ranks = session.ranks[0] if session.ranks else 16
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    try:
        keys, libraries = [row.key for row in wanted], session.shunt_and_reference()
        results = collect(session, keys, repeats=3, seconds=0.1, ranks=ranks, bind=False, libraries=libraries)
    finally:
        os.sched_setaffinity(0, allowed)
    print_comparison(session, f"{ranks} ranks on 2 CPUs", [(row, results) for row in wanted])


def startup(session: Session) -> None:
    """mpirun -n 2 of a hello program"""
    row = Row("mpirun -n 2, s", "start", lambda seconds: seconds, dict.fromkeys(TRANSPORTS, 4))
    print_comparison(session, "Start-up", [(row, collect(session, [], repeats=5, seconds=1))])


def footprint(session: Session) -> None:
    """memory and descriptors per rank in rings of 2, 16 and 64 ranks"""
    lines = []
    for ranks in session.ranks or (2, 16, 64):
        memory = Row(f"{ranks} ranks, resident MiB", "memory:1024", lambda size: size / MIB)
        descriptors = Row(f"{ranks} ranks, descriptors", "descriptors:1024", lambda count: count)
        keys, libraries = [memory.key, descriptors.key], session.shunt_and_reference()
        results = collect(session, keys, repeats=1, seconds=1, ranks=ranks, bind=False, libraries=libraries)
        lines += [(memory, results), (descriptors, results)]
    print_comparison(session, "Per rank, in a ring", lines)


def crowd(session: Session) -> None:
    """latency between two ranks of 16, before and after they connect to the idle rest"""
    ranks = session.ranks[0] if session.ranks else 16
    lines = [Row(f"Latency with {n} idle peers, µs", f"crowd:{n}", microseconds) for n in (0, ranks - 2)]
    keys, libraries = [row.key for row in lines], session.shunt_and_reference()
    results = collect(session, keys, repeats=5, seconds=0.04, ranks=ranks, libraries=libraries)
    print_comparison(session, f"Two ranks of {ranks}", [(row, results) for row in lines])


def matching(session: Session) -> None:
    """matching in each queue, and at ten times the depth"""
    candidates = [
        Row(f"Among {depth:,} {queue}, µs", f"match-{queue}:{depth}", microseconds)
        for queue in ("posted", "unexpected")
        for depth in (1000, 10000)
    ]
    compare(session, "Matching", candidates, repeats=5)


def bookkeeping(session: Session) -> None:
    """what failover adds to each message: sm as it is, against sm treated as a lane that can fail"""
    plain = session.libraries[0]
    if not isinstance(plain, Shunt):
        raise BenchError("bookkeeping measures Shunt alone: add shunt to --libraries")
    fallible = replace(plain, name="fallible", options=tuple(mca(btl_sm_fallible="1")))
    wanted = chosen(session, [row for row in ROWS if row.key.startswith(("latency", "one-way"))])
    keys = [row.key for row in wanted]
    results = collect(replace(session, transports=["sm"]), keys, repeats=13, seconds=0.04, libraries=[plain, fallible])
    lines = []
    for row in wanted:
        without, with_it = (results.cost(library.name, "sm", row.key) for library in results.libraries)
        if without and with_it:
            added = f"{microseconds(with_it - without):.3f}"
            lines.append([row.label, figure(row.shown(without)), figure(row.shown(with_it)), added])
    print_table(session, "Failover's bookkeeping", ["Row", "Without", "With", "Added to a message, µs"], lines)
