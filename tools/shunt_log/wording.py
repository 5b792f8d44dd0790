"""The sentences that the text and the page have in common."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

from .findings import Answer, Finding
from .jobs import UNKNOWN_HOST, Job
from .lanes import ANOTHER_UNKNOWN_HOST, Link, Nic
from .links import Episode, Links, far_end

LONGEST_LIST = 6
HEARSAY = "reported by the peer"


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def in_natural_order(name: str) -> list[tuple[int, str]]:
    """So that node2 comes before node10."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", name))]


def listed(names: list[str]) -> str:
    if len(names) > LONGEST_LIST:
        names = names[: LONGEST_LIST - 1] + [f"{len(names) - LONGEST_LIST + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def hosts(names: Iterable[str]) -> str:
    known = {UNKNOWN_HOST if name == ANOTHER_UNKNOWN_HOST else name for name in names}
    return listed(sorted(known, key=in_natural_order))


def job_name(job: Job) -> str:
    if job.name:
        return f"{job.batch_job} ({job.name})" if job.batch_job else job.name
    return f"the one begun at {moment(job.start)} on {job.runs[min(job.runs)].writer.host}"


def jobs(which: list[Job]) -> str:
    return listed([job_name(job) for job in which])


def verdict(finding: Finding) -> str:
    kind, names, devices = finding.culprit
    on = listed(list(devices))
    pair = " or of host ".join(names)
    text = {
        "nic": f"NIC {on} of host {hosts(names)}, or its cable or switch port",
        "host": f"host {hosts(names)}, whose NICs {on} failed together",
        "rail": f"rail {on} as a whole, such as its switch",
        "rail_part": f"a part of rail {on}, such as the switch or uplink of {hosts(names)}",
        "either": f"ambiguous: {on} of host {pair}, or the network between them",
        "path": f"the path between hosts {hosts(names)} on {on}, rather than a NIC",
    }[kind]
    return "probably " + text if finding.is_guess else text


def first_episodes(finding: Finding) -> dict[Link, Episode]:
    return {episode.link: episode for episode in reversed(finding.episodes)}


def evidence(finding: Finding, links: Links) -> Iterator[str]:
    kind, names, devices = finding.culprit
    first = first_episodes(finding)
    witnesses = {nic.host for episode in finding.episodes for nic in episode.witnesses}
    if kind in ("nic", "host"):
        yield from evidence_against_host(finding, links)
        witnesses &= set(names)
    elif kind in ("rail", "rail_part"):
        among = {nic.host for link in first for nic in link}
        yield f"Lanes failed between {count(len(first), 'pair')} of hosts, with none in common: {hosts(among)}."
        if kind == "rail" and any(episode.is_guess for episode in finding.episodes):
            yield "They did not all fail at once. A sick switch does that, and idle lanes notice a fault late."
        elif kind == "rail":
            yield "No lane on this rail is known to have worked meanwhile."
        elif healthy := links.healthy(devices, finding.episodes[:1]):
            yield f"The rail kept working between {count(len(healthy), 'other pair')} of hosts."
    elif kind == "path":
        yield "Only lanes between these two hosts failed. Each of their NICs kept working with other hosts meanwhile."
    else:
        yield "Only lanes between these two hosts failed, and neither is known to have worked with a third meanwhile."
        yield from hints(finding, links)
    if witnesses:
        yield f"The link was down at {hosts(witnesses)}."
    ends = (end for lane in finding.lanes for end in zip(lane.link, lane.ranks))
    if ranks := [str(rank) for rank in sorted({rank for nic, rank in ends if nic.host == UNKNOWN_HOST})]:
        yield f"{UNKNOWN_HOST} stands for the host of rank {listed(ranks)}, whose log is missing."


def evidence_against_host(finding: Finding, links: Links) -> Iterator[str]:
    host = finding.culprit.hosts[0]
    peers, cleared, kept = set(), set(), set()
    for link, episode in first_episodes(finding).items():
        nic = link[0] if link[0].host == host else link[1]
        peer = far_end(link, nic)
        peers.add(peer.host)
        if any(far_end(other, peer).host != host for other in links.healthy(peer, [episode], 2)):
            cleared.add(peer.host)
        if episode is finding.episodes[0]:
            kept = {far_end(other, nic).host for other in links.healthy(nic, [episode])}
    yield f"Lanes failed between {host} and {count(len(peers), 'host')}: {hosts(peers)}."
    if cleared:
        yield f"Meanwhile the lanes from {hosts(cleared)} to other hosts kept working on the same rail."
    if kept - peers:
        yield f"Its lanes to {hosts(kept - peers)} stayed up, perhaps for lack of traffic."
    if finding.is_guess:
        yield "No single failure tells its two ends apart, but this end is common to several."


def hints(finding: Finding, links: Links) -> Iterator[str]:
    last = finding.episodes[-1]
    if not last.was_restored:
        later: list[Nic] = [nic for nic in last.link if links.work_of(nic).first_start_after(last.end) is not None]
        if len(later) == 1:
            yield f"Only the NIC of {later[0].host} has been seen to work since, so begin with the other."
    yield "To tell them apart, run shunt_rails on these two hosts and a third."


def symptoms(finding: Finding) -> str:
    """One example of each of the commonest kinds."""
    causes = Counter(cause for spell in finding.spells for cause in spell.causes if cause and cause != HEARSAY)
    kinds: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for cause, number in sorted(causes.items()):
        kind = re.sub(r":.*|[0-9]+", "", cause)
        kinds[kind] += number
        examples.setdefault(kind, cause)
    return "; ".join(examples[kind] for kind, _ in kinds.most_common(3))


def when(finding: Finding) -> Iterator[str]:
    first = finding.episodes[0]
    was_found = not first.is_sudden and first.spells[0][1].is_down
    yield f"Since {moment(finding.start)}" + (" or earlier." if was_found else ".")
    if finding.failures == 2:
        yield f"It failed twice, last at {moment(finding.last_failure)}."
    elif finding.failures > 2:
        yield f"It is flapping: it failed {finding.failures:,} times, last at {moment(finding.last_failure)}."
    if finding.working_since is not None:
        yield f"Working again since {moment(finding.working_since)}."
    else:
        yield f"Still faulty when last seen, at {moment(finding.end)}."


def cost(finding: Finding) -> Iterator[str]:
    times = []
    for state, seconds in (("down", finding.seconds_down), ("degraded", finding.seconds_degraded)):
        spells = [spell for spell in finding.spells if spell.is_down == (state == "down")]
        if any(spell.is_cut_short for spell in spells):
            times.append(f"{state} for at least {span(seconds)}" if seconds >= 1 else f"{state} for an unknown time")
        elif spells:
            times.append(f"{state} for {span(seconds)}")
    total = (
        f" ({span(finding.lane_seconds)} over all lanes)" if 1 < min(len(finding.lanes), finding.lane_seconds) else ""
    )
    yield f"{count(len(finding.lanes), 'lane')} of {count(len(finding.jobs), 'job')}, {' and '.join(times)}{total}."
    left = [spells[-1] for spells in finding.lanes.values() if spells[-1].lasted_to_the_end]
    if number := sum(not spell.is_cut_short for spell in left):
        yield f"{count(number, 'lane')} had not come back when the job ended."
    if number := sum(spell.is_cut_short for spell in left):
        yield f"{count(number, 'lane')} had not come back by the last line of a job that logged no end."
    if finding.outages:
        yield f"{count(finding.count_outages(), 'outage')}, with no lane left for {span(finding.seconds_of_outage())}."
    else:
        yield "No outage: it never took the last lane to a peer."
    if ended := finding.jobs_ended():
        yield f"It ended {count(len(ended), 'job')}: {jobs(ended)}."
    if waiting := finding.jobs_left_waiting():
        yield f"{count(len(waiting), 'job')} last seen waiting for a lane: {jobs(waiting)}."


def details(finding: Finding, links: Links) -> list[tuple[str, list[str]]]:
    """Each heading with its sentences."""
    sections = [
        ("Evidence", list(evidence(finding, links))),
        ("Symptoms", [symptoms(finding)]),
        ("When", list(when(finding))),
        ("Cost", list(cost(finding))),
        ("Jobs", [jobs(finding.jobs)]),
    ]
    return [section for section in sections if any(section[1])]


def nothing_found(answer: Answer) -> str:
    if answer.jobs:
        return "No fault of a NIC, host or rail."
    if answer.log.events:
        return "No job has logged anything in that time."
    return "No events were found. Jobs write them with --mca bml_event_log FILE, or --mca bml_event_syslog 1."


def scope(answer: Answer) -> Iterator[str]:
    log = answer.log
    read = f"Read {count(log.lines_read, 'line')}"
    if answer.jobs:
        affected = {job for finding in answer.findings for job in finding.jobs}
        read += f" of {count(len(answer.jobs), 'job')} on {count(len(answer.hosts), 'host')}"
        read += f", from {moment(answer.start)} to {moment(answer.end)}"
        read += f". Faults touched {count(len(affected), 'job')}" if affected else ""
    yield read + "."
    if log.lines_skipped:
        yield f"Skipped {count(log.lines_skipped, 'cut-off or foreign line')}, the first at {log.first_skipped}."
    if log.unread_files:
        yield f"Could not read {count(len(log.unread_files), 'file')}: {listed(log.unread_files)}."
    if dead := answer.jobs_with_dead_processes:
        yield f"Not counted are the lanes that a dying process closed, in {count(len(dead), 'job')}: {jobs(dead)}."
    if any(not job.name for job in answer.jobs):
        yield "Some lines name no job, as in Shunt 0.1. Their jobs and peers' hosts were inferred from their times."
