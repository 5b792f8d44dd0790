"""Turns lines into events. Equal events share one object, so that a line costs only its time and a reference."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

LANE_EVENTS = {"up", "cleared", "restored", "resumed", "unavailable", "lost", "demoted"}
PEER_EVENTS = {"idle", "outage", "unreachable"}
EVENTS_WITH_CAUSES = {"unavailable", "lost", "demoted", "outage", "unreachable"}
LONGEST_NAME = 500
LATEST_TIME = 2.0**37  # in the year 6325

decode = json.JSONDecoder().raw_decode


class Writer(NamedTuple):
    job: str  # empty in the logs of Shunt 0.1
    batch_job: str
    host: str
    rank: int


@dataclass(eq=False)
class Peer:
    rank: int
    host: str  # as the launcher calls it, or empty
    job: str  # empty if it is the writer's
    paths: dict[str, Path] = field(default_factory=dict)

    def path(self, lane: str) -> Path:
        if lane not in self.paths:
            near, _, far = lane.partition("->")
            self.paths[lane] = Path(self, lane, near, near.partition(":")[0] + ":" + far if far else near)
        return self.paths[lane]


@dataclass(eq=False)
class Path:
    """A lane as one of its ends names it."""

    peer: Peer
    name: str
    near_device: str
    far_device: str


@dataclass(eq=False)
class Event:
    kind: str
    peer: Peer | None = None
    path: Path | None = None
    cause: str = ""
    was_reopened: bool = False
    is_idle_spare: bool = False


END = Event("end")
# Any event that says no more than that its writer was alive, those of later versions included.
RUNNING = Event("running")


def printable(name: Any) -> str:
    """With control characters, and whatever else could disguise a name, written as escapes."""
    if not isinstance(name, (str, int)):
        raise TypeError("not a name")
    text = str(name)[:LONGEST_NAME].replace("\\", "\\\\")
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def rank_in(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**31:
        raise TypeError("not a rank")
    return value


class Log:
    def __init__(self) -> None:
        self.events: dict[Writer, tuple[array[float], list[Event]]] = {}
        self.lines_read = 0
        self.lines_skipped = 0
        self.first_skipped = ""  # FILE:LINE
        self.unread_files: list[str] = []
        self._writers: dict[tuple[Any, ...], tuple[array[float], list[Event]]] = {}
        self._events: dict[tuple[Any, ...], Event] = {}
        self._peers: dict[tuple[int, str, str], Peer] = {}

    def read(self, lines: Iterable[str], name: str) -> None:
        for number, line in enumerate(lines, 1):
            self.lines_read += 1
            start = line.find("{")  # past syslog's prefix
            end = self._add(line, start) if start >= 0 else 0
            if end and line.find("{", end) < 0:
                continue
            if line.isspace():
                self.lines_read -= 1
                continue
            # A writer that was killed in mid-line leaves the start of its event in front of the next one.
            is_whole = end > 0
            while (start := line.find('{"time"', max(start + 1, end))) >= 0:
                end = self._add(line, start)
                is_whole = is_whole and end > 0
            if not is_whole:
                self.lines_skipped += 1
                self.first_skipped = self.first_skipped or f"{printable(name)}:{number}"

    def _add(self, line: str, start: int) -> int:
        """Returns where the event ends, or 0 if there is none."""
        try:
            record, end = decode(line, start)
            get = record.get
            time, kind = record["time"], record["event"]
            if not 0 <= time < LATEST_TIME:
                return 0
            what: tuple[Any, ...] = (kind, get("peer"), get("peer_host", ""), get("peer_job", ""), get("lane"))
            if kind in EVENTS_WITH_CAUSES:
                what += (get("cause") or get("evidence", ""), get("using"), get("spare"))
            event = self._events.get(what) or self._events.setdefault(what, self._new_event(*what))
            who = (get("job", ""), get("batch_job", ""), record["host"], record["rank"])
            times, events = self._writers.get(who) or self._writers.setdefault(who, self._new_writer(*who))
        except (ValueError, LookupError, TypeError, RecursionError):
            return 0
        times.append(time)
        events.append(event)
        return end

    def _new_writer(self, job: Any, batch_job: Any, host: Any, rank: Any) -> tuple[array[float], list[Event]]:
        writer = Writer(printable(job), printable(batch_job), printable(host), rank_in(rank))
        return self.events.setdefault(writer, (array("d"), []))

    def _new_event(
        self, kind: Any, rank: Any, host: Any, job: Any, lane: Any, cause: Any = "", using: Any = "", spare: Any = False
    ) -> Event:
        if kind not in LANE_EVENTS and kind not in PEER_EVENTS:
            return END if printable(kind) == "end" else RUNNING
        name = (rank_in(rank), printable(host), printable(job))
        peer = self._peers.get(name) or self._peers.setdefault(name, Peer(*name))
        path = peer.path(printable(lane)) if kind in LANE_EVENTS else None
        return Event(kind, peer, path, printable(cause), using == lane, spare is True)
