"""Tells processes and jobs apart. Launchers use a job's name again, and the logs of Shunt 0.1 have no names at all."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter

from .intervals import LATE, SLACK, longest_pause, split_at_repeats
from .reading import END, Event, Log, Path, Peer, Writer

UNKNOWN_HOST = "(unknown)"
# Rank 0 logs at least every five minutes for as long as it runs.
LONGEST_SILENCE = 3600.0


class Run:
    """The events of one process, in order."""

    def __init__(self, writer: Writer, times: Sequence[float], events: Sequence[Event]) -> None:
        self.writer, self.times, self.events = writer, times, events
        self.start = times[0]
        self.has_ended = events[-1] is END
        self.job = Job({writer.rank: self}, writer.job, writer.batch_job, self.start, times[-1])


@dataclass(eq=False)
class Job:
    runs: dict[int, Run]
    name: str
    batch_job: str
    start: float
    last_seen: float

    def absorb(self, other: Job) -> None:
        self.runs.update(other.runs)
        self.start, self.last_seen = min(self.start, other.start), max(self.last_seen, other.last_seen)
        for run in other.runs.values():
            run.job = self


class Jobs:
    def __init__(self, log: Log) -> None:
        self.runs = sorted(runs_of(log), key=attrgetter("start"))
        join_by_name([run for run in self.runs if run.writer.job])
        join_by_first_contact([run for run in self.runs if not run.writer.job])
        self.all = list(dict.fromkeys(run.job for run in self.runs))
        self._named: dict[str, list[Job]] = defaultdict(list)
        for job in self.all:
            self._named[job.name].append(job)
        self._own_names = self._learn_own_names(log)

    def run_of(self, peer: Peer, asker: Run) -> Run | None:
        """None if its lines are not in the logs."""
        if not peer.job:
            return asker.job.runs.get(peer.rank)
        earlier = [job for job in self._named.get(peer.job, ()) if job.start <= asker.job.last_seen + SLACK]
        return earlier[-1].runs.get(peer.rank) if earlier else None

    def host_of(self, peer: Peer, asker: Run) -> str:
        if peer.host:
            return self._own_names.get(peer.host, peer.host)
        run = self.run_of(peer, asker)
        return run.writer.host if run else UNKNOWN_HOST

    def _learn_own_names(self, log: Log) -> dict[str, str]:
        """The launcher may know a host by another name than its own, such as one without the domain."""
        hosts = {writer.host for writer in log.events}
        names: dict[str, str] = {}
        for run in self.runs:
            for event in set(run.events):
                peer = event.peer
                if peer and peer.host and peer.host not in hosts and (far := self.run_of(peer, run)):
                    names[peer.host] = far.writer.host
        return names


def runs_of(log: Log) -> Iterator[Run]:
    pauses = pauses_between_namesakes(log)
    for writer, (all_times, all_events) in log.events.items():
        # A line that was read twice, from two files or from a file and syslog, counts once.
        ordered = sorted(dict.fromkeys(zip(all_times, all_events)), key=itemgetter(0))
        times, events = all_times[:0], [event for _, event in ordered]
        times.extend(time for time, _ in ordered)
        if writer.job:
            cuts = [index + 1 for index, event in enumerate(events) if event is END]
            cuts = sorted(cuts + [bisect_left(times, time) for time in pauses.get((writer.job, writer.batch_job), ())])
        else:
            cuts = list(restarts(times, events))
        for first, end in zip([0, *cuts], [*cuts, len(events)]):
            if first < end:
                yield Run(writer, times[first:end], events[first:end])


def pauses_between_namesakes(log: Log) -> dict[tuple[str, str], list[float]]:
    """For each name, times between a job and the next of that name. One that was killed has logged no end."""
    pauses: dict[tuple[str, str], list[float]] = defaultdict(list)
    for writer, (times, events) in log.events.items():
        # A batch system may suspend a job for hours, but its ids tell jobs apart anyway.
        if writer.job and writer.rank == 0 and not writer.batch_job:
            ordered = sorted(zip(times, events), key=itemgetter(0))
            for (before, _), (after, event) in zip(ordered, ordered[1:]):
                if after - before > LONGEST_SILENCE and event.kind in ("up", "unavailable"):
                    pauses[writer.job, ""].append((before + after) / 2)
    return pauses


def restarts(times: Sequence[float], events: Sequence[Event]) -> Iterator[int]:
    """A process of Shunt 0.1 logs a lane's first opening once, so a second one is that of a later process."""
    first = 0
    latest: dict[Path | None, int] = {}
    last_other = -1  # the last event that a process does not begin with
    for index, event in enumerate(events):
        if event.kind in ("up", "unavailable"):
            before = latest.get(event.path, -1)
            if before >= first and (event.kind, events[before].kind) != ("up", "unavailable"):
                first = longest_pause(times, max(before, last_other), index)
                yield first
        else:
            last_other = index
        latest[event.path] = index


def join_by_name(runs: Iterable[Run]) -> None:
    namesakes: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        namesakes[run.writer.job, run.writer.batch_job].append(run)
    for group in namesakes.values():
        for first, *others in split_at_repeats(group, [run.start for run in group], [run.writer.rank for run in group]):
            for run in others:
                first.job.absorb(run.job)


def join_by_first_contact(runs: Iterable[Run]) -> None:
    """Both ends of a lane log its opening within moments, each naming the other's rank."""
    contacts: dict[tuple[int, int, str], tuple[list[float], list[Run]]] = defaultdict(lambda: ([], []))
    for run in runs:
        met = set()
        for time, event in zip(run.times, run.events):
            if event.kind == "up" and event.path and event.peer not in met:
                met.add(event.peer)
                # Shared memory joins only the ranks of one host.
                place = run.writer.host if event.path.name == "sm" else ""
                times, owners = contacts[run.writer.rank, event.path.peer.rank, place]
                index = bisect_left(times, time)
                times.insert(index, time)
                owners.insert(index, run)

    pairs = []
    for (rank, peer, place), (times, owners) in contacts.items():
        if rank < peer and (peer, rank, place) in contacts:
            far_times, far_owners = contacts[peer, rank, place]
            for time, run in zip(times, owners):
                index = bisect_left(far_times, time)
                for near in range(max(index - 1, 0), min(index + 1, len(far_times))):
                    if (apart := abs(far_times[near] - time)) <= LATE:
                        pairs.append((apart, run, far_owners[near]))

    for _, one, other in sorted(pairs, key=itemgetter(0)):
        small, large = (one.job, other.job) if len(one.job.runs) < len(other.job.runs) else (other.job, one.job)
        if small is not large and large.runs.keys().isdisjoint(small.runs):
            large.absorb(small)
