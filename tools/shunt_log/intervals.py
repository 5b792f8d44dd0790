"""Arithmetic on stretches of time, in seconds since 1970."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T")
Interval = tuple[float, float]

# Times this close count as the same moment. Clocks differ, and so do the delays with which ranks notice a fault.
SLACK = 5.0
# A lane with little traffic may notice a fault this much later than a busy one.
LATE = 30.0


def union(intervals: Iterable[Interval], gap: float = 0.0) -> list[Interval]:
    """In order, with those joined that are at most `gap` apart."""
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if not joined or start > joined[-1][1] + gap:
            joined.append((start, end))
        elif end > joined[-1][1]:
            joined[-1] = (joined[-1][0], end)
    return joined


def duration(intervals: Iterable[Interval]) -> float:
    """How long at least one of them lasts."""
    return sum(end - start for start, end in union(intervals))


def without(intervals: list[Interval], holes: list[Interval]) -> Iterator[Interval]:
    """Both lists come from union()."""
    ends = [end for _, end in holes]
    for start, end in intervals:
        index = first = bisect_right(ends, start)
        while index < len(holes) and holes[index][0] <= end:
            if start < holes[index][0]:
                yield start, holes[index][0]
            start = holes[index][1]
            index += 1
        if start < end or index == first:
            yield start, end


def split_at_repeats(items: Sequence[T], times: Sequence[float], keys: Sequence[Hashable]) -> Iterator[Sequence[T]]:
    """Divides items that are in order of time, so that no part has a key twice."""
    first = 0
    latest: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if latest.get(key, -1) >= first:
            cut = longest_pause(times, latest[key], index)
            yield items[first:cut]
            first = cut
        latest[key] = index
    yield items[first:]


def longest_pause(times: Sequence[float], after: int, until: int) -> int:
    """The index, above `after` and at most `until`, of the time that is furthest from the one before it."""
    return max(range(until, after, -1), key=lambda index: times[index] - times[index - 1])


class Timeline(Generic[T]):
    """Finds the items whose intervals touch a given one."""

    def __init__(self, entries: Iterable[tuple[float, float, T]]) -> None:
        self.entries = sorted(entries, key=itemgetter(0))
        self._starts = [entry[0] for entry in self.entries]
        self._latest_ends: list[float] = list(accumulate((entry[1] for entry in self.entries), max))

    def during(self, start: float, end: float) -> Iterator[T]:
        """The latest first."""
        index = bisect_right(self._starts, end) - 1
        while index >= 0 and self._latest_ends[index] >= start:
            if self.entries[index][1] >= start:
                yield self.entries[index][2]
            index -= 1

    def first_start_after(self, time: float) -> float | None:
        index = bisect_right(self._starts, time)
        return self._starts[index] if index < len(self._starts) else None
