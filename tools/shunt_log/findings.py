"""Adds up, for each culprit, when it failed and what that cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter

from .diagnosis import Diagnosis
from .intervals import SLACK, Timeline, duration, union
from .jobs import Job, Jobs
from .lanes import History, Lane, Nic, Outage, Spell
from .links import Culprit, Episode, Links
from .reading import Log


class Finding:
    def __init__(self, culprit: Culprit, episodes: list[Episode], links: Links) -> None:
        self.culprit, self.episodes = culprit, episodes
        self.is_guess = all(episode.is_guess for episode in episodes)
        self.lanes: dict[Lane, list[Spell]] = defaultdict(list)
        for episode in episodes:
            for lane, spell in episode.spells:
                self.lanes[lane].append(spell)
        self.spells = [spell for spells in self.lanes.values() for spell in spells]
        self.jobs = sorted({lane.job for lane in self.lanes}, key=attrgetter("start", "name"))
        self.start = episodes[0].start
        self.end = max(episode.end for episode in episodes)
        self.last_failure = max(episode.last_failure for episode in episodes)
        self.failures = self._count_failures()
        self.working_since = self._find_repair(links)
        self.seconds_down = duration((spell.start, spell.end) for spell in self.spells if spell.is_down)
        self.seconds_degraded = duration((spell.start, spell.end) for spell in self.spells if not spell.is_down)
        self.lane_seconds = sum(spell.end - spell.start for spell in self.spells)
        self.outages: list[tuple[Job, Outage]] = []

    def nics(self) -> set[Nic]:
        """Those of its links that are under suspicion."""
        hosts = set(self.culprit.hosts)
        return {nic for episode in self.episodes for nic in episode.link if not hosts or nic.host in hosts}

    def jobs_ended(self) -> list[Job]:
        ended = {job for job, outage in self.outages if outage.ended_the_job}
        return [job for job in self.jobs if job in ended]

    def jobs_left_waiting(self) -> list[Job]:
        waiting = {job for job, outage in self.outages if not outage.is_over}.difference(self.jobs_ended())
        return [job for job in self.jobs if job in waiting]

    def count_outages(self) -> int:
        """Those of one job that come together are one, however many pairs of ranks they part."""
        by_job = defaultdict(list)
        for job, outage in self.outages:
            by_job[job].append((outage.start, outage.end))
        counts = {job: len(union(intervals, SLACK)) for job, intervals in by_job.items()}
        ours = {outage for _, outage in self.outages}
        for lane in self.lanes if ours else ():
            counts[lane.job] = max(counts.get(lane.job, 0), len(ours.intersection(lane.outages)))
        return sum(counts.values())

    def seconds_of_outage(self) -> float:
        return duration((outage.start, outage.end) for _, outage in self.outages)

    def _count_failures(self) -> int:
        """A job that only finds the fault still there adds none. Within a burst, the lane that failed most counts."""
        bursts: list[Counter[Lane]] = []
        end, was_restored = float("-inf"), True
        for episode in self.episodes:
            if episode.start > end + SLACK and (was_restored or episode.is_sudden):
                bursts.append(Counter())
            bursts[-1].update(lane for lane, spell in episode.spells if spell.is_new)
            if episode.end >= end:
                end, was_restored = episode.end, episode.was_restored
        return sum(max(burst.values(), default=1) for burst in bursts)

    def _find_repair(self, links: Links) -> float | None:
        """Since when each of its devices has been seen to work, if they all have."""
        by_device: dict[str, list[Episode]] = defaultdict(list)
        for episode in self.episodes:
            one, other = episode.link
            by_device[(one if one.host in self.culprit.hosts else other).device].append(episode)
        suspects = self.nics()
        repairs = []
        for episodes in by_device.values():
            faulty_until = max(episode.faulty_until() for episode in episodes)
            # One lane may be back before another, or another's clock, has noticed the fault.
            times = [e.end for e in episodes if e.was_restored and e.end >= faulty_until - SLACK]
            last_repair = max(times, default=0.0)
            if any(not e.was_restored and e.start > last_repair for e in episodes):
                times = []
            if self.culprit.kind in ("nic", "host", "rail"):
                nics = {nic for episode in episodes for nic in episode.link} & suspects
                openings = [links.work_of(nic).first_start_after(faulty_until) for nic in nics]
                later = [time for time in openings if time is not None]
            else:
                spans = (span for link in {episode.link for episode in episodes} for span in links.worked[link])
                later = [start for start, _ in spans if start > faulty_until]
            if not times and not later:
                return None
            repairs.append(max(times) if times else min(later))
        return max(repairs)


class Answer:
    """All that the outputs tell."""

    def __init__(self, log: Log, since: float) -> None:
        self.log = log
        jobs = Jobs(log)
        history = History(jobs, since)
        self.links = Links(history)
        Diagnosis(self.links)
        self.jobs = [job for job in jobs.all if job.last_seen >= since]
        self.hosts = {run.writer.host for job in self.jobs for run in job.runs.values()}
        self.jobs_with_dead_processes = [job for job in self.jobs if job in history.jobs_with_dead_processes]
        self.start = min((job.start for job in self.jobs), default=0.0)
        self.end = max((job.last_seen for job in self.jobs), default=0.0)

        by_culprit: dict[Culprit, list[Episode]] = defaultdict(list)
        for episode in self.links.episodes:
            assert episode.culprit
            by_culprit[episode.culprit].append(episode)
        self.findings = [Finding(culprit, episodes, self.links) for culprit, episodes in by_culprit.items()]
        for finding, job, outage in causes_of_outages(self.findings):
            finding.outages.append((job, outage))
        self.findings.sort(
            key=lambda f: (-len(f.jobs_ended()), f.working_since is not None, -len(f.jobs), -len(f.lanes), f.culprit)
        )


def causes_of_outages(findings: list[Finding]) -> Iterator[tuple[Finding, Job, Outage]]:
    """An outage is put down to the fault that took the last lane, and to any that struck at the same moment."""
    onsets: dict[Outage, dict[Finding, tuple[float, Job]]] = defaultdict(dict)
    for finding in findings:
        for lane, spells in finding.lanes.items():
            if not lane.outages:
                continue
            timeline = Timeline((spell.start, spell.end, spell) for spell in spells)
            for outage in lane.outages:
                spell = next(timeline.during(outage.start - SLACK, outage.start + SLACK), None)
                if spell and (finding not in onsets[outage] or spell.start > onsets[outage][finding][0]):
                    onsets[outage][finding] = (spell.start, lane.job)
    for outage, causes in onsets.items():
        last = max(start for start, _ in causes.values())
        yield from ((finding, job, outage) for finding, (start, job) in causes.items() if start >= last - SLACK)
