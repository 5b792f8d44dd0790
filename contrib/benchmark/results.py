"""Interleaved runs, and the tables made from them."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .libraries import BEFORE, BenchError, Library, Shunt, parse_distances, parse_results, run_job


@dataclass
class Session:
    """What the user asked for. Shunt, if it was asked for, is the first library."""

    libraries: list[Library]
    libraries_were_named: bool
    transports: list[str]
    rows: list[str]
    repeats: int | None
    seconds: float | None
    ranks: list[int]
    max_bytes: int
    markdown: bool
    plots: Path | None
    sizes: list[int] = field(default_factory=list)
    verbose: bool = False
    rounds: int = 48
    time_limit: float | None = None
    distance: tuple[float, float] | None = None  # only runs with the cores so many seconds apart count
    shunt_failed: bool = False

    def wants(self, key: str) -> bool:
        return not self.rows or any(key == row or key.startswith(row + ":") for row in self.rows)

    def check_rows(self, keys: Sequence[str]) -> None:
        if not any(self.wants(key) for key in keys):
            raise BenchError(f"--rows matches none of: {', '.join(keys)}")

    def counts(self, distances: Sequence[float]) -> bool:
        """Whether a run counts, given the distances before and after it."""
        least, most = self.distance or (0, math.inf)
        return all(least <= distance <= most for distance in distances)

    def shunt_and_reference(self) -> list[Library]:
        """For the long modes, unless the user named the libraries."""
        if self.libraries_were_named:
            return self.libraries
        shunts = [library for library in self.libraries if isinstance(library, Shunt)]
        return [*shunts, *[library for library in self.libraries if library.is_reference][:1]]

    def complain(self, library: Library, where: str, problem: str) -> None:
        print(f"bench: {library.name}, {where}: {problem}", file=sys.stderr)
        self.shunt_failed |= library.is_under_test


@dataclass(frozen=True)
class Row:
    """One measurement. Its raw value is a cost, so that less is better; `shown` turns that into the label's unit."""

    label: str
    key: str  # NAME:NUMBER, as bench.c takes it
    shown: Callable[[float], float]
    targets: dict[str, float] = field(default_factory=dict)  # times better than the best peer, by transport
    ceiling: float | None = None  # in the label's unit


def microseconds(seconds: float) -> float:
    return seconds * 1e6


def gigabytes_per_second(size: int) -> Callable[[float], float]:
    return lambda seconds: size / seconds / 1e9


def size_text(size: int) -> str:
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        for offset, suffix in ((0, ""), (1, " + 1"), (-1, " - 1")):
            if size - offset >= 1 << shift and (size - offset) % (1 << shift) == 0:
                return f"{(size - offset) >> shift} {unit}{suffix}"
    return f"{size} B"


def figure(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "-"
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


class Results:
    def __init__(self, libraries: Sequence[Library]) -> None:
        self.libraries = libraries
        self.samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        self.distances: dict[tuple[str, str, str], float] = {}  # between the cores, in the best run

    def add(self, library: Library, transport: str, key: str, value: float, distances: Sequence[float] = ()) -> None:
        samples = self.samples[library.name, transport, key]
        samples.append(value)
        if distances and value == min(samples):
            self.distances[library.name, transport, key] = statistics.fmean(distances)

    def cost(self, name: str, transport: str, key: str) -> float | None:
        """The mean of the best 3 of 13, or in that proportion: noise only ever slows a run."""
        values = sorted(self.samples[name, transport, key])
        return statistics.fmean(values[: max(1, round(len(values) * 3 / 13))]) if values else None

    def times_better(self, transport: str, key: str, reference_only: bool) -> float | None:
        """Shunt against the best peer, or against the best of the versions of Open MPI's ob1."""
        peers = [
            p for p in self.libraries if p.name not in ("shunt", BEFORE) and (p.is_reference or not reference_only)
        ]
        costs = [cost for peer in peers if (cost := self.cost(peer.name, transport, key)) is not None]
        own = self.cost("shunt", transport, key)
        return min(costs) / own if costs and own else None


def interleaved(libraries: Sequence[Library], transports: Sequence[str], repeats: int) -> Iterator[tuple[Library, str]]:
    """Each round starts with another library, so that none always follows the same one."""
    for repeat in range(repeats):
        if sys.stderr.isatty():
            print(f"round {repeat + 1} of {repeats}\r", end="", file=sys.stderr)
        for transport in transports:
            first = repeat % len(libraries)
            for library in (*libraries[first:], *libraries[:first]):
                yield library, transport


def collect(
    session: Session,
    keys: Sequence[str],
    *,
    repeats: int,
    seconds: float,
    ranks: int = 2,
    bind: bool = True,
    libraries: Sequence[Library] | None = None,
    source: str = "bench.c",
    threads: bool = False,
    on_one_host: bool = True,
) -> Results:
    """With no keys it times the whole job, as "start"."""
    results = Results(libraries or session.libraries)
    for library in results.libraries:
        library.build(source)
    seconds = session.seconds or seconds
    options = {"--no-bind": not bind, "--threads": threads, "--distance": bool(keys) and on_one_host}
    arguments = ["--seconds", str(seconds), *(option for option, given in options.items() if given), *keys]
    limit = session.time_limit or 60 + 2 * ranks + len(keys) * (0.5 + 4 * seconds)
    given_up: set[tuple[str, str]] = set()
    for library, transport in interleaved(results.libraries, session.transports, session.repeats or repeats):
        if (library.name, transport) in given_up:
            continue
        start = time.monotonic()
        output, problem = run_job(library, transport, ranks, arguments, limit, source)
        if problem:
            session.complain(library, transport, problem)
            given_up.add((library.name, transport))
        elif not keys:
            results.add(library, transport, "start", time.monotonic() - start)
        distances = parse_distances(output)
        for key, value in parse_results(output).items():
            if session.counts(distances.get(key, ())):
                results.add(library, transport, key, value, distances.get(key, ()))
    return results


def print_table(session: Session, title: str, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    if session.markdown and header[-1] == "Target":  # such tables go into the manual, which states only what is
        header, lines = header[:-1], [line[:-1] for line in lines]
    widths = [max(len(line[column]) for line in (header, *lines)) for column in range(len(header))]

    def cells(line: Sequence[str]) -> list[str]:
        return [line[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(line[1:], widths[1:]))]

    if session.markdown:
        rule = ["-" * widths[0], *("-" * max(1, width - 1) + ":" for width in widths[1:])]
        text = [f"### {title}", "", *(f"| {' | '.join(cells(line))} |" for line in (header, rule, *lines))]
    else:
        text = [title, *("  " + "  ".join(cells(line)) for line in (header, *lines))]
    print("\n".join(text), end="\n\n", flush=True)


def target_text(row: Row, results: Results, transport: str) -> str:
    if row.ceiling is not None:
        own = results.cost("shunt", transport, row.key)
        return f"under {row.ceiling:g}" + (
            "" if own is None else ", met" if row.shown(own) < row.ceiling else ", MISSED"
        )
    if transport not in row.targets:
        return "-"
    ratio, target = results.times_better(transport, row.key, False), row.targets[transport]
    return f"{target:g}" + ("" if ratio is None else ", met" if ratio >= target else ", MISSED")


def comparison(row: Row, results: Results, transport: str) -> list[str]:
    costs = [results.cost(library.name, transport, row.key) for library in results.libraries]
    ratios = [results.times_better(transport, row.key, reference_only) for reference_only in (True, False)]
    return [
        row.label,
        *(figure(None if cost is None else row.shown(cost)) for cost in costs),
        *("-" if ratio is None else f"{ratio:.2f}" for ratio in ratios),
        target_text(row, results, transport),
    ]


def distance_text(row: Row, results: Results, transport: str) -> str:
    distances = [results.distances.get((library.name, transport, row.key)) for library in results.libraries]
    return "/".join("-" if distance is None else f"{distance * 1e9:.0f}" for distance in distances)


def print_comparison(session: Session, title: str, rows: Sequence[tuple[Row, Results]], reference: str = "ob1") -> None:
    """The two ratios say how many times better Shunt is. The distance is given for each library's best run."""
    header = ["Row", *(library.name for library in rows[0][1].libraries), f"× {reference}", "× best", "Target"]
    with_distances = any(results.distances for _, results in rows)
    if with_distances:
        header.insert(-1, "Core distance, ns")
    for transport in session.transports:
        lines = [comparison(row, results, transport) for row, results in rows]
        for line, (row, results) in zip(lines, rows if with_distances else ()):
            line.insert(-1, distance_text(row, results, transport))
        print_table(session, f"{title}: {transport}", header, lines)
