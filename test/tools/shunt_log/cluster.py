"""Made-up jobs that log as real ones do. Run by itself, it prints a log of about a million lines, for measuring."""

from __future__ import annotations

import itertools
import json
import random
import sys
from collections.abc import Iterable, Sequence

EPOCH = 1772460000  # 2026-03-02T14:00:00Z
RAILS = ("tcp:rail0", "tcp:rail1")


class Cluster:
    def __init__(self) -> None:
        self.records: list[dict] = []
        self.clock_offsets: dict[str, float] = {}
        self.names = itertools.count(1)

    def job(self, hosts: Sequence[str], start: float = 0, end: float | None = 1000, **options) -> Job:
        return Job(self, hosts, start, end, **options)

    def text(self) -> str:
        ordered = sorted(self.records, key=lambda record: record["time"])
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in ordered)

    def as_version_0_1(self) -> None:
        old = ("time", "rank", "host", "peer", "event", "lane", "cause", "using", "sent", "received")
        self.records = [{k: v for k, v in r.items() if k in old} for r in self.records if r["event"] != "end"]


class Job:
    """Rank N is on the Nth host. Unless `pairs` says otherwise, all open lanes to all on each of `rails`."""

    def __init__(self, cluster, hosts, start, end, name="", rails=RAILS, pairs: Iterable[str] | None = None) -> None:
        self.cluster, self.hosts, self.name = cluster, hosts, name or f"job{next(cluster.names)}"
        every = itertools.combinations(range(len(hosts)), 2)
        self.pairs = [(r, p) for r, p in every if hosts[r] != hosts[p] and (not pairs or hosts[r] + hosts[p] in pairs)]
        for rail in rails:
            self.both(start, "up", self.pairs, lane=rail)
        for rank in range(len(hosts)) if end is not None else ():
            self.log(end, rank, rank, "end")

    def log(self, time: float, rank: int, peer: int, event: str, **fields) -> None:
        host = self.hosts[rank]
        time = round(EPOCH + time + self.cluster.clock_offsets.get(host, 0), 6)
        counts = {"sent": 502429, "received": 471575} if "lane" in fields else {}
        head = {"time": time, "rank": rank, "host": host, "peer": peer, "event": event}
        self.cluster.records.append({**head, **fields, **counts, "peer_host": self.hosts[peer], "job": self.name})

    def both(self, time: float, event: str, pairs, **fields) -> None:
        for rank, peer in pairs:
            self.log(time, rank, peer, event, **fields)
            self.log(time, peer, rank, event, **fields)

    def touching(self, *hosts: str) -> list[tuple[int, int]]:
        return [pair for pair in self.pairs if any(self.hosts[rank] in hosts for rank in pair)]

    def fail(self, pairs, start, end=None, rail=RAILS[0], event="lost", cause="no answer", without_link=()) -> None:
        for rank, peer in (*pairs, *(pair[::-1] for pair in pairs)):
            self.log(
                start, rank, peer, event, lane=rail, cause="link down" if self.hosts[rank] in without_link else cause
            )
        if end is not None:
            self.both(end, "restored", pairs, lane=rail)


def busy_month(jobs: int) -> Cluster:
    """Among 1,000 hosts, node17 has a NIC that flaps, and rail1 fails once. Lanes are set aside now and then."""
    dice, cluster = random.Random(1), Cluster()
    hosts = [f"node{number}" for number in range(1000)]
    for number in range(jobs):
        start = number * 2000
        chosen = dice.sample(hosts[18:], 16)
        job = cluster.job((chosen[1:] + ["node17"] if number % 4 == 0 else chosen) * 2, start, start + 1900)
        for pair in dice.sample(job.pairs, 100):
            time = start + dice.uniform(1, 50)
            job.both(time, "suspect", [pair], lane=RAILS[0], cause=f"no answer for {dice.randrange(500)} ms")
            job.both(time + 1, "cleared", [pair], lane=RAILS[0])
        for time in range(start + 100, start + 1500, 200):
            job.fail(job.touching("node17"), time, time + 40)
        if number == 1:
            job.fail(job.pairs, start + 600, start + 900, RAILS[1])
    return cluster


if __name__ == "__main__":
    sys.stdout.write(busy_month(360).text())
