"""The command line."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import languages, libfabric, one_host, other_abis, patterns, recovery, scale, sick_rails, two_hosts
from .libraries import BEFORE, TRANSPORTS, BenchError, find_libraries, find_shunt
from .results import Session

MODES: dict[str, Callable[[Session], None]] = {
    mode.__name__: mode
    for mode in (
        one_host.rows,
        one_host.sweep,
        one_host.burst,
        one_host.oversubscribed,
        one_host.idle,
        one_host.startup,
        one_host.footprint,
        one_host.crowd,
        one_host.matching,
        one_host.bookkeeping,
        patterns.patterns,
        scale.scale,
        languages.fortran,
        other_abis.abis,
        recovery.recovery,
        libfabric.ofi,
        two_hosts.faults,
        two_hosts.rails,
        two_hosts.failover,
        sick_rails.sick,
        sick_rails.alarms,
    )
}


def words(text: str) -> list[str]:
    return [word for word in text.split(",") if word]


def positive(text: str) -> int:
    shift = {"k": 10, "m": 20}.get(text[-1:].lower(), 0)
    value = int(text[:-1] if shift else text) << shift
    if value <= 0:
        raise ValueError(text)
    return value


def sizes(text: str) -> list[int]:
    return [positive(word) for word in words(text)]


def rank_counts(text: str) -> list[int]:
    counts = [int(word) for word in words(text)]
    if not counts or min(counts) < 2:
        raise ValueError(text)
    return counts


def duration(text: str) -> float:
    if not 0 < float(text) < 3600:
        raise ValueError(text)
    return float(text)


def nanosecond_range(text: str) -> tuple[float, float]:
    least, most = (float(word) * 1e-9 for word in text.split("-"))
    if least > most:
        raise ValueError(text)
    return least, most


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="contrib/bench",
        description="Measures Shunt and the installed MPI libraries in interleaved runs of one benchmark.\n"
        "A figure is the mean of the best 3 of 13 runs, or in that proportion. A ratio above 1 favours Shunt.",
        epilog="modes:\n"
        + "".join(f"  {name:16}{mode.__doc__}\n" for name, mode in MODES.items())
        + f"  {'all':16}every one of these",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    peers = [Path(prefix) for prefix in os.environ.get("SHUNT_BENCH_PEERS", "").split(":") if prefix]
    add = parser.add_argument
    add("modes", nargs="*", metavar="MODE", default=["rows"])
    add("--shunt", type=Path, metavar="PREFIX", default=os.environ.get("SHUNT_PREFIX"), help="or SHUNT_PREFIX")
    add("--before", type=Path, metavar="PREFIX", help="another installation of Shunt, to measure beside it")
    add(
        "--peer",
        type=Path,
        metavar="PREFIX",
        action="append",
        default=peers,
        help="an Open MPI or MPICH besides Debian's Open MPI; or SHUNT_BENCH_PEERS=PREFIX:PREFIX",
    )
    add("--libraries", type=words, metavar="A,B", help="only these, such as shunt,ompi4,ompi5-ucx,mpich; or all")
    add("--transports", type=words, metavar="A,B", default=list(TRANSPORTS), help="sm, tcp or both")
    add("--rows", type=words, metavar="A,B", default=[], help="only these, such as latency,one-way:65536 or drop")
    add("--repeats", type=positive, metavar="N", help="runs of each library; each mode has its own default")
    add("--seconds", type=duration, metavar="S", help="for each measurement in a run")
    add("--ranks", type=rank_counts, metavar="N,N", default=[], help="for the modes that vary the ranks")
    add("--rounds", type=positive, metavar="N", default=48, help="of the exchange among all ranks in patterns (48)")
    add("--time-limit", type=duration, metavar="S", help="after which a job on this host is ended")
    add(
        "--distance",
        type=nanosecond_range,
        metavar="NS-NS",
        help="count only the runs in which a cache line took so long to cross between the cores, such as 150-1000",
    )
    add("--max-bytes", type=positive, metavar="N", default=16 << 20, help="where the sweep ends (16m)")
    add("--sizes", type=sizes, metavar="N,N", default=[], help="of the messages in sick and alarms (64,1m)")
    add("--verbose", action="store_true", help="in sick and alarms, show each job's messages and event log")
    add("--markdown", action="store_true", help="print the tables as Markdown, without the targets")
    add("--plots", type=Path, metavar="FOLDER", help="where sweep and failover write their SVG plots")
    arguments = parser.parse_args()
    for given, known in ((arguments.modes, [*MODES, "all"]), (arguments.transports, list(TRANSPORTS))):
        for name in set(given) - set(known):
            parser.error(f"'{name}' is not one of: {', '.join(known)}")
    return arguments


def make_session(arguments: argparse.Namespace, folder: Path) -> Session:
    libraries = find_libraries(arguments.shunt, arguments.peer, folder)
    if arguments.before:
        libraries.insert(1, find_shunt(arguments.before, folder, BEFORE))
    if arguments.libraries and arguments.libraries != ["all"]:
        names = [library.name for library in libraries]
        for name in set(arguments.libraries) - set(names):
            raise BenchError(f"there is no library '{name}', only {', '.join(names)}; --peer PREFIX adds one")
        libraries = [library for library in libraries if library.name in arguments.libraries]
    return Session(
        libraries=libraries,
        libraries_were_named=bool(arguments.libraries),
        transports=arguments.transports,
        rows=arguments.rows,
        repeats=arguments.repeats,
        seconds=arguments.seconds,
        ranks=arguments.ranks,
        max_bytes=arguments.max_bytes,
        markdown=arguments.markdown,
        plots=arguments.plots,
        sizes=arguments.sizes,
        verbose=arguments.verbose,
        rounds=arguments.rounds,
        time_limit=arguments.time_limit,
        distance=arguments.distance,
    )


def main() -> int:
    """Returns 1 if a job of Shunt's failed. A missed target is only reported."""
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="shunt-bench-") as folder:
            session = make_session(arguments, Path(folder))
            print("; ".join(f"{lib.name} is {lib.description}" for lib in session.libraries), end=".\n\n", flush=True)
            for name in MODES if "all" in arguments.modes else arguments.modes:
                MODES[name](session)
            return int(session.shunt_failed)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
