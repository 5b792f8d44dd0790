"""Gathers lanes by the two NICs that they join, since the lanes of one link all say the same about a fault."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from .intervals import LATE, SLACK, Interval, Timeline, union, without
from .lanes import NO_NICS, History, Lane, Link, Nic, Spell

# A lane stays out of use for up to this long after its repair, until it is tried again.
LONGEST_HOLDOFF = 60.0


class Culprit(NamedTuple):
    kind: str  # nic, host, rail, rail_part, either or path
    hosts: tuple[str, ...]
    devices: tuple[str, ...]


@dataclass(eq=False)
class Episode:
    """A time for which a link was faulty without a break."""

    link: Link
    spells: list[tuple[Lane, Spell]]
    start: float
    end: float
    last_failure: float
    was_restored: bool
    is_sudden: bool
    witnesses: frozenset[Nic]  # those that had no link when it began
    worked_since: float = 0.0  # when the link had last begun to work, unless it was found down
    culprit: Culprit | None = None
    is_guess: bool = False  # the culprit is only the likeliest

    def add(self, lane: Lane, spell: Spell) -> None:
        self.spells.append((lane, spell))
        self.end, self.last_failure = max(self.end, spell.end), spell.start
        if spell.start <= self.start + SLACK:
            self.witnesses = self.witnesses | spell.witnesses if spell.witnesses else self.witnesses
            self.is_sudden |= spell.is_sudden

    def faulty_until(self) -> float:
        return max(self.last_failure, self.end - LONGEST_HOLDOFF)


def far_end(link: Link, nic: Nic) -> Nic:
    return link[1] if link[0] == nic else link[0]


def rail_of(link: Link) -> tuple[str, ...]:
    """Its one device name, or the two if its ends differ."""
    one, other = link[0].device, link[1].device
    return (one,) if one == other else (min(one, other), max(one, other))


class Links:
    def __init__(self, history: History) -> None:
        spells: dict[Link, list[tuple[Lane, Spell]]] = defaultdict(list)
        for lane in history.lanes:
            spells[lane.link] += [(lane, spell) for spell in lane.spells]
        self.worked = history.worked
        self.episodes: list[Episode] = []
        self._failures: dict[Link, list[Episode]] = {}
        for link, of_link in spells.items():
            worked = union(self.worked.get(link, ()))
            episodes = self._failures[link] = episodes_of(link, of_link, worked)
            self.episodes += episodes
            self.worked[link] = outside(episodes, worked)
        self.episodes.sort(key=attrgetter("start", "link"))

        self._links_of: dict[Nic | tuple[str, ...], list[Link]] = defaultdict(list)
        for link in self.worked if self.episodes else ():
            for part in (link[0], link[1], rail_of(link)):
                self._links_of[part].append(link)
        self._work_of: dict[Nic | tuple[str, ...], Timeline[Link]] = {}

    def work_of(self, part: Nic | tuple[str, ...]) -> Timeline[Link]:
        """When the links of a NIC or a rail worked."""
        if part not in self._work_of:
            links = self._links_of.get(part, ())
            self._work_of[part] = Timeline((start, end, link) for link in links for start, end in self.worked[link])
        return self._work_of[part]

    def healthy(self, part: Nic | tuple[str, ...], episodes: Sequence[Episode], limit: int | None = None) -> list[Link]:
        """The links of a NIC or a rail that worked during these episodes of one onset, and did not fail too."""
        start, worked_since = episodes[0].start, episodes[0].worked_since
        after_onset = start + min(SLACK, (max(e.end for e in episodes) - start) / 2)
        until = max(after_onset, max(e.faulty_until() for e in episodes))

        def fails_too(other: Episode) -> bool:
            was_over = other.end <= worked_since if other.was_restored else other.end < start
            return other.worked_since <= after_onset and not was_over

        def search() -> Iterator[Link]:
            seen = set()
            for link in self.work_of(part).during(after_onset, until):
                if link not in seen:
                    seen.add(link)
                    if not any(map(fails_too, between(self._failures.get(link, []), start - SLACK, start + LATE))):
                        yield link

        return list(islice(search(), limit))


def timeline_of(episodes: Iterable[Episode]) -> Timeline[Episode]:
    return Timeline((episode.start, episode.end, episode) for episode in episodes)


def between(episodes: list[Episode], start: float, end: float) -> Iterator[Episode]:
    """Those of one link's episodes, which are in order and do not overlap, that touch this interval."""
    low, high = 0, len(episodes)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if episodes[middle].end < start else (low, middle)
    while low < len(episodes) and episodes[low].start <= end:
        yield episodes[low]
        low += 1


def outside(episodes: list[Episode], worked: list[Interval]) -> list[Interval]:
    """When a link really worked. A lane that overlooks a fault is no sign of health, nor afterwards of repair."""
    spans = []
    for start, end in worked:
        lasting = (e for e in between(episodes, start, end) if not e.was_restored and start <= e.last_failure + SLACK)
        if start <= (end := next((episode.start for episode in lasting), end)):
            spans.append((start, end))
    # A lane opens on a sick link too, and it takes a while to demote it.
    return list(without(spans, union((e.start - (0 if e.is_sudden else SLACK), e.end) for e in episodes)))


def episodes_of(link: Link, spells: list[tuple[Lane, Spell]], worked: list[Interval]) -> list[Episode]:
    openings = [start for start, _ in worked]
    episodes: list[Episode] = []
    restored_at = 0.0

    def continues(episode: Episode, spell: Spell) -> bool:
        """One job may leave a link broken, and the next one find it so."""
        if spell.start <= episode.end:
            return True
        opened_by = bisect_right(openings, spell.start)
        if not spell.is_down and opened_by and openings[opened_by - 1] > spell.start - LATE:
            opened_by -= 1  # a lane opens on a sick link too
        return not (episode.was_restored or spell.is_sudden or opened_by > bisect_right(openings, episode.end))

    for lane, spell in sorted(spells, key=lambda pair: pair[1].start):
        if not episodes or not continues(episodes[-1], spell):
            episodes.append(Episode(link, [], spell.start, spell.end, spell.start, False, False, NO_NICS))
            if (spell.is_sudden or not spell.is_down) and (opened := bisect_right(openings, spell.start)):
                episodes[-1].worked_since = openings[opened - 1]
            restored_at = 0.0
        episodes[-1].add(lane, spell)
        restored_at = max(restored_at, spell.end if spell.was_restored else 0.0)
        episodes[-1].was_restored = restored_at >= spell.start
    return episodes


def by_onset(episodes: Iterable[Episode], gap: float = SLACK) -> Iterator[list[Episode]]:
    """Groups episodes, which are in order, that began together."""
    group: list[Episode] = []
    for episode in episodes:
        if group and episode.start > group[-1].start + gap:
            yield group
            group = []
        group.append(episode)
    if group:
        yield group
