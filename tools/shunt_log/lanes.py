"""Follows each lane through its events, and makes one history of what its two ends have logged."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from .intervals import LATE, SLACK, Interval, Timeline
from .jobs import UNKNOWN_HOST, Job, Jobs, Run
from .reading import Event, Path, Peer

NO_LINK = re.compile(r"link down|port down|no IP address|fatal error of the device", re.IGNORECASE)
CLOSED = re.compile(r"closed|reset by peer|refuse|rejected|broken pipe", re.IGNORECASE)
DIED = re.compile(r"refuse|has died \(sm|has disconnected")
RAIL_IN_CAUSE = re.compile(r"(?:^|, )(\w+:\S+) \((.*?)\)(?=, \w+:|$)")
WITHOUT_NIC = ("self", "sm")
# The far end of lanes that never failed, and whose host is not known. It is not the host of those that did fail.
ANOTHER_UNKNOWN_HOST = "(another)"


class Nic(NamedTuple):
    host: str
    device: str  # with its transport


Link = tuple[Nic, Nic]  # in order
NO_NICS: frozenset[Nic] = frozenset()


@dataclass(eq=False)
class Spell:
    """A time for which one lane was down or degraded."""

    start: float
    end: float
    is_down: bool
    causes: list[str]
    witnesses: frozenset[Nic]  # those that had no link
    is_sudden: bool  # the lane had been working until then, so that the fault began about now
    is_new: bool  # it is more than a change between down and degraded
    was_restored: bool = False
    lasted_to_the_end: bool = False  # of its job
    is_cut_short: bool = False  # the job logged no end, so it may have lasted longer


@dataclass(eq=False)
class Outage:
    start: float
    end: float
    is_over: bool = False
    ended_the_job: bool = False


@dataclass(eq=False)
class Lane:
    job: Job
    ranks: tuple[int, int]  # in the order of the link
    link: Link
    spells: list[Spell]
    outages: list[Outage]  # between its two ranks, and so shared with their other lanes


@dataclass(eq=False)
class View:
    """What one end has logged of a lane."""

    run: Run
    path: Path
    outages: list[Outage]
    spells: list[Spell] = field(default_factory=list)
    current: Spell | None = None
    is_demoted: bool = False
    is_implied: bool = False  # the current spell is known only from an outage's list of rails


class Follower:
    """Replays the events of one process."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.views: dict[Path, View] = {}
        self.worked: list[tuple[Path, float, float]] = []
        self.dead_peers: list[Peer] = []
        self._working_since: dict[Path, float] = {}
        self._outages: dict[Peer, list[Outage]] = defaultdict(list)
        self._in_outage: dict[Peer, Outage] = {}

        for time, event in zip(run.times, run.events):
            if event.path and event.kind == "up" and not self.views:
                self._working_since.setdefault(event.path, time)  # by far the commonest
            elif event.path:
                self._lane_event(time, event, event.path)
            elif event.peer:
                self._peer_event(time, event, event.peer)

        end = run.times[-1] if run.has_ended else run.job.last_seen
        self.worked += [(path, start, end) for path, start in self._working_since.items()]
        for view in self.views.values():
            if view.current:
                view.current.lasted_to_the_end, view.current.is_cut_short = True, not run.has_ended
                self._close(view, end, False)
        for outage in self._in_outage.values():
            outage.end, outage.is_over = end, run.has_ended

    def _lane_event(self, time: float, event: Event, path: Path) -> None:
        if event.kind in ("lost", "unavailable"):
            self._stop_working(path, time)
            if event.is_idle_spare:
                return  # it is not dialled again, so its absence says nothing
            self._fail(path, time, event.cause, is_down=True, is_sudden=event.kind == "lost")
            if event.was_reopened:
                self._reopen(path, time)
        elif event.kind == "demoted":
            self._fail(path, time, event.cause, is_down=False, is_sudden=False).is_demoted = True
        elif event.kind == "resumed":
            self._end_outage(path.peer, time)
        elif event.kind == "up":
            self._reopen(path, time)
        else:
            if view := self.views.get(path):
                view.is_demoted = False
                if event.kind == "restored" and not view.current and view.spells:
                    view.spells[-1].end = time  # it was open before, but only now has it passed its probes
                    self._working_since.pop(path, None)
                self._close(view, time, True)
            self._reopen(path, time)

    def _peer_event(self, time: float, event: Event, peer: Peer) -> None:
        working = [path for path in peer.paths.values() if path in self._working_since]
        for path in working:
            self._stop_working(path, time)
        if event.kind == "idle":
            return
        if event.kind == "unreachable" and DIED.search(event.cause):
            self._peer_died(peer, time)
            return
        if peer not in self._in_outage:
            self._in_outage[peer] = Outage(time, time)
            self._outages[peer].append(self._in_outage[peer])
            for name, cause in RAIL_IN_CAUSE.findall(event.cause):
                path = peer.path(name)
                if path not in self.views or not self.views[path].current:
                    self._fail(path, time, cause, is_down=True, is_sudden=path in working).is_implied = True
        if event.kind == "unreachable":
            outage = self._in_outage.pop(peer)
            outage.end, outage.is_over, outage.ended_the_job = time, True, not self.run.has_ended
            for view in self._views_to(peer):
                self._close(view, time, False)

    def _peer_died(self, peer: Peer, time: float) -> None:
        """Its host still answers, so the lanes that have just failed are no fault of the network's."""
        self.dead_peers.append(peer)
        for view in self._views_to(peer):
            if view.current and view.current.start > time - LATE and not view.current.witnesses:
                view.spells.pop()
                view.current = None
            self._close(view, time, False)
        if outage := self._in_outage.pop(peer, None):
            outage.end, outage.is_over = time, True

    def _views_to(self, peer: Peer) -> list[View]:
        return [self.views[path] for path in peer.paths.values() if path in self.views]

    def _stop_working(self, path: Path, time: float) -> None:
        if path in self._working_since:
            self.worked.append((path, self._working_since.pop(path), time))

    def _fail(self, path: Path, time: float, cause: str, is_down: bool, is_sudden: bool) -> View:
        self._stop_working(path, time)
        view = self.views.get(path) or self.views.setdefault(path, View(self.run, path, self._outages[path.peer]))
        view.is_implied = False
        if not view.current or (is_down and not view.current.is_down):
            is_new = not view.current
            self._close(view, time, False)
            witnesses = frozenset([Nic(self.run.writer.host, path.near_device)]) if NO_LINK.search(cause) else NO_NICS
            view.current = Spell(time, time, is_down, [cause], witnesses, is_sudden, is_new)
            view.spells.append(view.current)
        return view

    def _reopen(self, path: Path, time: float) -> None:
        self._end_outage(path.peer, time)
        view = self.views.get(path)
        if view and view.current and view.current.is_down:
            self._close(view, time, not view.is_demoted)
            if view.is_demoted:
                view.current = Spell(time, time, False, [], NO_NICS, False, False)
                view.spells.append(view.current)
        if not view or not view.current:
            self._working_since.setdefault(path, time)

    def _end_outage(self, peer: Peer, time: float) -> None:
        if outage := self._in_outage.pop(peer, None):
            outage.end, outage.is_over = time, True
            for view in self._views_to(peer):
                if view.is_implied:
                    self._close(view, time, True)

    @staticmethod
    def _close(view: View, time: float, is_restored: bool) -> None:
        if view.current:
            view.current.end, view.current.was_restored = time, is_restored
            view.current = None


class History:
    """The lanes that had trouble, and when each link had a lane that worked."""

    def __init__(self, jobs: Jobs, since: float) -> None:
        self.lanes: list[Lane] = []
        self.worked: dict[Link, list[Interval]] = defaultdict(list)
        self.jobs_with_dead_processes: set[Job] = set()
        self._jobs = jobs
        self._worked_by_names: dict[tuple[str, str, str], list[Interval]] = {}
        self._views: dict[tuple[Run, int, str, str, str], View] = {}
        self._outages: dict[frozenset[Run | Peer], list[Outage]] = {}

        for run in jobs.runs:
            follower = Follower(run)
            self._note_work(follower)
            if follower.dead_peers:
                self.jobs_with_dead_processes.add(run.job)
            for path, view in follower.views.items():
                if view.spells and path.near_device.partition(":")[0] not in WITHOUT_NIC:
                    self._views[run, path.peer.rank, path.peer.job, path.near_device, path.far_device] = view
        for view, far_view in self._pairs_of_views():
            lane = self._join(view, far_view)
            lane.spells = [spell for spell in lane.spells if spell.end >= since]
            if lane.spells:
                self.lanes.append(lane)

    def _note_work(self, follower: Follower) -> None:
        host = follower.run.writer.host
        for path, start, end in follower.worked:
            far_host = self._jobs.host_of(path.peer, follower.run)
            if far_host == host:
                continue  # it says nothing about a cable
            if far_host == UNKNOWN_HOST and path not in follower.views:
                far_host = ANOTHER_UNKNOWN_HOST
            spans = self._worked_by_names.get((host, far_host, path.name))
            if spans is None:
                near, far = Nic(host, path.near_device), Nic(far_host, path.far_device)
                spans = self._worked_by_names[host, far_host, path.name] = self.worked[min(near, far), max(near, far)]
            if spans and start <= spans[-1][1] and end >= spans[-1][0]:
                spans[-1] = (min(start, spans[-1][0]), max(end, spans[-1][1]))
            else:
                spans.append((start, end))

    def _pairs_of_views(self) -> Iterator[tuple[View, View | None]]:
        alone = []
        while self._views:
            (run, _, peer_job, near, far), view = self._views.popitem()
            far_run = self._jobs.run_of(view.path.peer, run)
            job = run.job.name if peer_job else ""
            if far_run and (far_view := self._views.pop((far_run, run.writer.rank, job, far, near), None)):
                yield view, far_view
            elif run.job.name:
                yield view, None
            else:
                alone.append(view)
        yield from self._pair_across_jobs(alone)

    def _pair_across_jobs(self, views: list[View]) -> Iterator[tuple[View, View | None]]:
        """Where nameless jobs ran at once with the same rank on a host, its events all seem to be the later job's."""
        by_ranks: dict[tuple[int, int, str], list[tuple[float, float, View]]] = defaultdict(list)
        for view in views:
            start = view.spells[0].start
            by_ranks[view.run.writer.rank, view.path.peer.rank, view.path.near_device].append((start, start, view))
        timelines = {key: Timeline(entries) for key, entries in by_ranks.items()}
        left = dict.fromkeys(views)
        for view in sorted(views, key=lambda view: view.run.start):
            timeline = timelines.get((view.path.peer.rank, view.run.writer.rank, view.path.far_device))
            host, start = self._jobs.host_of(view.path.peer, view.run), view.spells[0].start
            for other in timeline.during(start - SLACK, start + SLACK) if timeline else ():
                if view in left and other in left and other is not view and other.run.writer.host == host:
                    del left[view], left[other]
                    yield view, other
        yield from ((view, None) for view in left)

    def _join(self, view: View, far_view: View | None) -> Lane:
        run, path = view.run, view.path
        if far_view:
            spells = join_spells(view.spells, far_view.spells)
        else:
            spells = view.spells
            if self._was_left_by_its_peer(view):
                self.jobs_with_dead_processes.add(run.job)
                spells = spells[:-1]
        near = (Nic(run.writer.host, path.near_device), run.writer.rank)
        far = (Nic(self._jobs.host_of(path.peer, run), path.far_device), path.peer.rank)
        low, high = sorted((near, far))
        return Lane(run.job, (low[1], high[1]), (low[0], high[0]), spells, self._outages_between(view, far_view))

    def _outages_between(self, view: View, far_view: View | None) -> list[Outage]:
        if not view.outages and not (far_view and far_view.outages):
            return []
        peer = view.path.peer
        far_run = self._jobs.run_of(peer, view.run)
        known = self._outages.setdefault(frozenset((view.run, far_run or peer)), [])
        known[:] = join_outages(known, join_outages(view.outages, far_view.outages if far_view else []))
        return known

    def _was_left_by_its_peer(self, view: View) -> bool:
        """When a job is killed, the ranks that go last see the lanes of the others close."""
        last = view.spells[-1]
        if last.was_restored or not any(map(CLOSED.search, last.causes)):
            return False
        peer = self._jobs.run_of(view.path.peer, view.run)
        return not peer.has_ended and peer.times[-1] < last.start + SLACK if peer else not view.run.has_ended


def join_spells(ours: list[Spell], theirs: list[Spell]) -> list[Spell]:
    """The times are those of the end that saw more, since mixing two clocks would make every spell longer."""
    fewer, more = sorted((ours, theirs), key=lambda spells: (round(sum(s.end - s.start for s in spells)), len(spells)))
    joined = list(more)
    index = 0
    for spell in fewer:
        # Of those that it might be, the one that began nearest to it.
        while index + 1 < len(more) and (
            more[index].end < spell.start - SLACK
            or more[index + 1].start <= spell.end + SLACK
            and more[index + 1].start - spell.start <= spell.start - more[index].start
        ):
            index += 1
        same = more[index]
        if same.end < spell.start - SLACK or same.start > spell.end + SLACK:
            joined.append(spell)
        elif spell.start <= same.start + SLACK:
            same.causes += spell.causes
            same.is_sudden |= spell.is_sudden
            if spell.witnesses:
                same.witnesses |= spell.witnesses
    return sorted(joined, key=attrgetter("start"))


def join_outages(ours: list[Outage], theirs: list[Outage]) -> list[Outage]:
    fewer, more = sorted((ours, theirs), key=lambda outages: (len(outages), sum(o.end - o.start for o in outages)))
    timeline = Timeline((outage.start, outage.end, outage) for outage in more)
    joined = list(more)
    for outage in fewer:
        if same := next(timeline.during(outage.start - SLACK, outage.end + SLACK), None):
            same.is_over |= outage.is_over
            same.ended_the_job |= outage.ended_the_job
        else:
            joined.append(outage)
    return joined
