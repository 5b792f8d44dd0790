"""The modes that run in test/lab/two-hosts. Each trial gets a lab of its own, which ends whatever hangs in it."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from dataclasses import asdict

from .libraries import HERE, LAB_ENVIRONMENT, SOURCE_ROOT, BenchError, Library, peer_environment
from .plot import Axis, Panel, write_plot
from .results import Session, figure, interleaved, print_table
from .trial import Outcome, Trial

LAB = SOURCE_ROOT / "test/lab/hosts"
MIB = 1 << 20

# By the name that --rows takes: the label, the limit in milliseconds, and what to do.
FAULTS = {
    "down": ("Stall: link down at this end", 100, Trial("timeline:8", 1.5, fault="down")),
    "far-down": ("Stall: link down at the far end", 100, Trial("timeline:8", 1.5, fault="far-down")),
    "reset": ("Stall: connection reset", 100, Trial("timeline:8", 1.5, fault="reset")),
    "drop": ("Stall: silent loss", 50, Trial("timeline:8", 1.5, fault="drop")),
    "oneway": ("Stall: silent loss one way", 50, Trial("timeline:8", 1.5, fault="oneway")),
    "bulk-down": ("Stall in 1 MiB messages: link down", 100, Trial(f"timeline:{MIB}", 1.5, fault="down")),
    "bulk-drop": ("Stall in 1 MiB messages: silent loss", 50, Trial(f"timeline:{MIB}", 1.5, fault="drop")),
    # So late that no probe of the earlier traffic can find the fault before the message is sent.
    "absent": ("Delay: silent loss, sender outside MPI", 1000, Trial("absent-sender:999", 2, "drop", at=0.7, by=1.0)),
    "failback": ("A rail returns, until it is used", 3000, Trial(f"timeline:{MIB}", 5, fault="down", lasts=1)),
    "outage": ("Both rails return, until traffic resumes", 2000, Trial("timeline:8", 5, fault="all-down", lasts=2)),
}


def require_lab() -> None:
    if subprocess.run([LAB, "2", "true"], capture_output=True, check=False).returncode != 0:
        raise BenchError(f"'{LAB} 2 true' fails: this mode needs network namespaces, iproute2 and nftables")


def lab_libraries(session: Session) -> list[Library]:
    require_lab()
    libraries = [library for library in session.shunt_and_reference() if library.lab_command()]
    if not libraries:
        raise BenchError("only Shunt and Open MPI's ob1 run in the two-host lab")
    return libraries


def run_in_lab(library: Library, lab: list[str], script: str, arguments: list[str]) -> tuple[str, str]:
    """Runs one of these Python files in a new lab, and returns its output and its errors."""
    done = subprocess.run(
        [str(LAB), *lab, sys.executable, "-B", str(HERE / script), *arguments],
        env={**peer_environment(library, "tcp"), **LAB_ENVIRONMENT},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise BenchError(f"a trial of {library.name} in the lab failed:\n{done.stderr}")
    return done.stdout, done.stderr


def run_trial(session: Session, library: Library, trial: Trial) -> Outcome:
    arguments = [json.dumps(asdict(trial)), *(library.lab_command() or []), str(library.build())]
    output, errors = run_in_lab(library, ["--back-to-back", "2"], "trial.py", arguments)
    outcome = Outcome(**json.loads(output))
    if outcome.problem and library.name == "shunt":
        session.complain(library, trial.fault or "no fault", f"{outcome.problem}\n{errors}")
    return outcome


def faults(session: Session) -> None:
    """in the two-host lab: the stall that each fault causes, and the time to fail back"""
    session.check_rows(list(FAULTS))
    libraries = lab_libraries(session)
    lines = []
    for name, (label, limit, trial) in FAULTS.items():
        if not session.wants(name):
            continue
        times: dict[str, list[float]] = {library.name: [] for library in libraries}
        problems: dict[str, str] = {}
        for library, _ in interleaved(libraries, ["tcp"], session.repeats or 3):
            if library.name in problems:
                continue
            outcome = run_trial(session, library, trial)
            seconds = outcome.recovery if trial.lasts else outcome.result
            if outcome.problem or seconds is None:
                problems[library.name] = outcome.problem or "never"
            else:
                times[library.name].append(seconds * 1e3)
        cells = [problems.get(n) or f"{figure(statistics.median(t))} / {figure(max(t))}" for n, t in times.items()]
        met = "shunt" not in problems and max(times.get("shunt", [0])) <= limit
        lines.append([label, *cells, f"{limit}" + ("" if "shunt" not in times else ", met" if met else ", MISSED")])
    print_table(session, "Faults: median / worst, ms", ["Row", *(lib.name for lib in libraries), "Target"], lines)


def megabits(outcome: Outcome, start: float, end: float) -> float:
    return (outcome.bytes_by(end) - outcome.bytes_by(start)) * 8e-6 / (end - start)


def rails(session: Session) -> None:
    """in the two-host lab: throughput on rails of 500 and 100 Mbit/s"""
    libraries = lab_libraries(session)
    lines = []
    for rates in (["500mbit", "100mbit"], ["100mbit", "500mbit"]):
        trial = Trial(f"timeline:{4 * MIB}", session.seconds or 2, rates=rates)
        best = dict.fromkeys((library.name for library in libraries), 0.0)
        for library, _ in interleaved(libraries, ["tcp"], session.repeats or 1):
            outcome = run_trial(session, library, trial)
            if outcome.samples and not outcome.problem:
                best[library.name] = max(best[library.name], megabits(outcome, 0, outcome.samples[-1][0]))
        verdict = "" if "shunt" not in best else ", met" if best["shunt"] >= 520 else ", MISSED"
        lines.append([" and ".join(rates), *(figure(rate) for rate in best.values()), f"520{verdict}"])
    print_table(
        session, "Unequal rails, 4 MiB messages: Mbit/s", ["Rails", *(lib.name for lib in libraries), "Target"], lines
    )


def failover(session: Session) -> None:
    """in the two-host lab: throughput while one of two 1 Gbit/s rails goes down and returns"""
    trial = Trial(f"timeline:{MIB}", 7, fault="down", at=1.5, lasts=2, rates=["1gbit", "1gbit"])
    outcomes = {library: run_trial(session, library, trial) for library in lab_libraries(session)}
    phases = {"Before": (0.2, 1.4), "One rail down": (2.0, 3.4), "After its return": (6.0, 6.9)}
    lines = [[name, *(figure(megabits(o, *span)) for o in outcomes.values())] for name, span in phases.items()]
    print_table(session, "Through a failover: Mbit/s", ["Phase", *(library.name for library in outcomes)], lines)

    step = 0.1
    starts = [index * step for index in range(round(trial.seconds / step) - 1)]
    curves = {
        library.description: [(start + step / 2, megabits(outcome, start, start + step)) for start in starts]
        for library, outcome in outcomes.items()
    }
    marks = {"rail down": trial.at, "rail up": trial.at + trial.lasts}
    panel = Panel("Two rails of 1 Gbit/s", Axis("Time, s"), Axis("Throughput, Mbit/s"), curves, marks)
    write_plot(session.plots, "failover.svg", [panel])
