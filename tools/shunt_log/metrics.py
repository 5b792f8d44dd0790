"""The answer in Prometheus's text format. All are gauges, since they fall when old logs are removed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from .findings import Answer, Finding

# Only so many faults get series of their own, and no label names a job or a rank.
MOST_FAULTS = 50

OF_EACH_FAULT: list[tuple[str, str, Callable[[Finding], float]]] = [
    ("active", "1 if it has not been seen to work since it last failed.", lambda f: int(f.working_since is None)),
    ("start_timestamp_seconds", "When it first failed.", lambda f: f.start),
    ("last_failure_timestamp_seconds", "When a lane last failed by it.", lambda f: f.last_failure),
    ("failures", "How often it failed.", lambda f: f.failures),
    ("jobs", "Jobs that it touched.", lambda f: len(f.jobs)),
    ("jobs_ended", "Jobs that it ended.", lambda f: len(f.jobs_ended())),
    ("lanes", "Lanes that it took down or degraded.", lambda f: len(f.lanes)),
    ("down_seconds", "How long at least one lane was down.", lambda f: f.seconds_down),
    ("degraded_seconds", "How long at least one lane was degraded.", lambda f: f.seconds_degraded),
    ("outages", "Times that a job had no lane to some peer.", lambda f: f.count_outages()),
    ("outage_seconds", "How long at least one job had no lane to some peer.", lambda f: f.seconds_of_outage()),
]


def labels_of(finding: Finding) -> str:
    """They differ between any two findings, and stay the same for as long as a verdict does."""
    kind, hosts, devices = finding.culprit
    is_pair = kind in ("either", "path")
    values = {
        "kind": kind,
        "host": hosts[0] if hosts else "",
        "peer_host": hosts[1] if is_pair else "",
        "device": ",".join(devices),
    }
    # The names are printable already, so they hold no newline.
    quoted = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in values.items()}
    return "{" + ",".join(f'{name}="{value}"' for name, value in quoted.items()) + "}"


def gauge(name: str, meaning: str, samples: Iterable[tuple[str, float]]) -> Iterator[str]:
    yield f"# HELP shunt_log_{name} {meaning}"
    yield f"# TYPE shunt_log_{name} gauge"
    for labels, value in samples:
        yield f"shunt_log_{name}{labels} {round(value, 3)}"


def render(answer: Answer) -> Iterator[str]:
    findings = answer.findings
    active = [finding for finding in findings if finding.working_since is None]
    totals: list[tuple[str, str, float]] = [
        ("lines", "Lines read.", answer.log.lines_read),
        ("lines_skipped", "Lines that were cut off or foreign.", answer.log.lines_skipped),
        ("files_unread", "Files and folders that could not be read to their end.", len(answer.log.unread_files)),
        ("last_event_timestamp_seconds", "The time of the latest event, or 0.", answer.end),
        ("jobs", "Jobs in the logs.", len(answer.jobs)),
        ("jobs_affected", "Jobs that a fault touched.", len({job for f in findings for job in f.jobs})),
        ("jobs_ended", "Jobs that a fault ended.", len({job for f in findings for job in f.jobs_ended()})),
        ("faults", "Faults found, with or without series of their own.", len(findings)),
        ("faults_active", "Faults that have not been seen to be repaired.", len(active)),
    ]
    for name, meaning, value in totals:
        yield from gauge(name, meaning, [("", value)])
    first = sorted(findings, key=lambda finding: finding.working_since is not None)[:MOST_FAULTS]
    labelled = {labels_of(finding): finding for finding in first}
    for name, meaning, measure in OF_EACH_FAULT if labelled else ():
        yield from gauge("fault_" + name, meaning, ((labels, measure(f)) for labels, f in labelled.items()))
