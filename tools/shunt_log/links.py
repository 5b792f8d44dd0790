"""Gathers lanes by the two NICs that they join, since the lanes of one link all say the same about a fault."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from .intervals import LATE, SLACK, Interval, Timeline, union, without
from .lanes import History, Lane, Link, Nic, Spell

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
    culprit: Culprit | None = None
    is_guess: bool = False  # the culprit is only the likelier of its two ends

    def add(self, lane: Lane, spell: Spell) -> None:
        self.spells.append((lane, spell))
        self.end, self.last_failure = max(self.end, spell.end), spell.start
        if spell.start <= self.start + SLACK:
            self.witnesses |= spell.witnesses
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
        self._failures: dict[Link, Timeline[Episode]] = {}
        for link, of_link in spells.items():
            worked = union(self.worked.get(link, ()))
            episodes = list(episodes_of(link, of_link, worked))
            self.episodes += episodes
            self._failures[link] = timeline_of(episodes)
            # A lane that has yet to notice a fault is no sign of health, and one that never does is no sign of repair.
            worked = [(start, min(end, first_lasting(self._failures[link], start, end))) for start, end in worked]
            holes = union((episode.start - SLACK, episode.end) for episode in episodes)
            self.worked[link] = list(without([span for span in worked if span[0] <= span[1]], holes))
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
        start = episodes[0].start
        after_onset = start + min(SLACK, (max(e.end for e in episodes) - start) / 2)
        until = max(after_onset, max(e.faulty_until() for e in episodes))

        def search() -> Iterator[Link]:
            seen = set()
            for link in self.work_of(part).during(after_onset, until):
                if link not in seen:
                    seen.add(link)
                    if link not in self._failures or not any(self._failures[link].during(start - SLACK, start + LATE)):
                        yield link

        return list(islice(search(), limit))


def timeline_of(episodes: Iterable[Episode]) -> Timeline[Episode]:
    return Timeline((episode.start, episode.end, episode) for episode in episodes)


def first_lasting(episodes: Timeline[Episode], start: float, end: float) -> float:
    """When the first fault began that was not repaired, and that a lane open from `start` to `end` overlooked."""
    overlooked = (e for e in episodes.during(start, end) if not e.was_restored and start <= e.last_failure + SLACK)
    return min((episode.start for episode in overlooked), default=end)


def episodes_of(link: Link, spells: list[tuple[Lane, Spell]], worked: list[Interval]) -> Iterator[Episode]:
    openings = Timeline((start, start, True) for start, _ in worked)
    current: Episode | None = None
    restored_at = 0.0
    for lane, spell in sorted(spells, key=lambda pair: pair[1].start):
        # One job leaves a link broken, and the next one finds it so.
        if not current or not (
            spell.start <= current.end
            or not (current.was_restored or spell.is_sudden or any(openings.during(current.end, spell.start - LATE)))
        ):
            if current:
                yield current
            current = Episode(link, [], spell.start, spell.end, spell.start, False, False, frozenset())
            restored_at = 0.0
        current.add(lane, spell)
        restored_at = max(restored_at, spell.end if spell.was_restored else 0.0)
        current.was_restored = restored_at >= current.last_failure
    if current:
        yield current


def by_onset(episodes: Iterable[Episode]) -> Iterator[list[Episode]]:
    """Groups episodes, which are in order, that began together."""
    group: list[Episode] = []
    for episode in episodes:
        if group and episode.start > group[-1].start + SLACK:
            yield group
            group = []
        group.append(episode)
    if group:
        yield group
