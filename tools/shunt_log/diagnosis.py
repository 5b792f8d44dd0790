"""Gives each episode a culprit. The rules run from the surest to the weakest, each on what the others have left."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .intervals import LATE, SLACK, Timeline, union
from .lanes import Link, Nic
from .links import Culprit, Episode, Links, by_onset, far_end, rail_of, timeline_of
from .rails import blame_rails, blame_rails_that_failed_gradually

# More healthy links than this change no verdict, and counting them all takes time in a large cluster.
MOST_HEALTHY_LINKS = 16
# The score of a NIC whose only link has failed.
SCORE_OF_ONE_LINK = 1.0
# A NIC that was working at the time is blamed for scattered faults only if it has this many times its peer's share.
SHARE_OF_A_WORKING_NIC = 3


@dataclass(eq=False)
class Suspect:
    """A NIC, at a moment when some of its links failed."""

    nic: Nic
    episodes: list[Episode]
    healthy_links: int


def as_culprit(nic: Nic) -> Culprit:
    return Culprit("nic", (nic.host,), (nic.device,))


class Diagnosis:
    def __init__(self, links: Links) -> None:
        self._links = links
        blame_rails(links)
        of_nic: dict[Nic, list[Episode]] = defaultdict(list)
        for episode in self._unexplained():
            for nic in dict.fromkeys(episode.link):
                of_nic[nic].append(episode)
        self._episodes_of = {nic: timeline_of(episodes) for nic, episodes in of_nic.items()}
        self._blame_nics_without_a_link()

        self._suspects = [
            Suspect(nic, group, len(links.healthy(nic, group, MOST_HEALTHY_LINKS)))
            for nic, episodes in of_nic.items()
            for group in by_onset(episode for episode in episodes if not episode.culprit)
        ]
        self._was_working = {(s.nic, episode) for s in self._suspects if s.healthy_links for episode in s.episodes}
        self._blame_common_nics(above=SCORE_OF_ONE_LINK)
        self._blame_ends_that_did_not_work()
        self._blame_common_nics(above=0.0)
        self._blame_likelier_ends()
        blame_rails_that_failed_gradually(links)
        self._blame_hosts()

    def _unexplained(self) -> Iterator[Episode]:
        return (episode for episode in self._links.episodes if not episode.culprit)

    def _blame_nics_without_a_link(self) -> None:
        """Both ends of a direct cable lose the link, though either may hear of it from the other first."""
        witnesses: dict[Link, set[Nic]] = defaultdict(set)
        for episode in self._unexplained():
            witnesses[episode.link] |= episode.witnesses
        for episode in self._unexplained():
            if episode.link[0] == episode.link[1]:
                episode.culprit = as_culprit(episode.link[0])
            elif len(episode.witnesses) == len(witnesses[episode.link]) == 1:
                episode.culprit = as_culprit(min(episode.witnesses))

    def _score(self, suspect: Suspect) -> float:
        """It rises with the hosts that the NIC has lost, and falls faster with the share of those that it has kept."""
        episodes = [episode for episode in suspect.episodes if not episode.culprit]
        if not episodes:
            return 0.0
        # What was over before these lanes were opened is another matter, however recent.
        start = max(episodes[0].start - SLACK, episodes[0].worked_since)
        end = max(episode.end for episode in episodes) + SLACK
        possible = (None, as_culprit(suspect.nic))
        at_the_time = self._episodes_of[suspect.nic].during(start, end)
        lost = len({far_end(episode.link, suspect.nic).host for episode in at_the_time if episode.culprit in possible})
        return lost * (lost / (lost + suspect.healthy_links)) ** 2 if lost > 1 else 0.0

    def _blame_common_nics(self, above: float) -> None:
        """The best suspect first. What it explains no longer counts against its peers."""
        queue = [(-self._score(suspect), suspect.nic, index) for index, suspect in enumerate(self._suspects)]
        heapq.heapify(queue)
        while queue and -queue[0][0] > above:
            earlier, nic, index = heapq.heappop(queue)
            suspect = self._suspects[index]
            if (score := self._score(suspect)) < -earlier:
                heapq.heappush(queue, (-score, nic, index))
                continue
            for episode in suspect.episodes:
                episode.culprit = episode.culprit or as_culprit(nic)

    def _blame_ends_that_did_not_work(self) -> None:
        for episode in self._unexplained():
            silent = [nic for nic in episode.link if (nic, episode) not in self._was_working]
            if len(silent) == 1:
                episode.culprit = as_culprit(silent[0])

    def _blame_likelier_ends(self) -> None:
        """Nothing at the time tells the two ends apart, so other times and the hosts' other devices have to."""
        lost_hosts: dict[Nic, set[str]] = defaultdict(set)
        of_host: dict[str, list[Episode]] = defaultdict(list)
        blamed: set[Nic] = set()
        for episode in self._links.episodes:
            for nic in episode.link:
                if episode.culprit in (None, as_culprit(nic)):
                    lost_hosts[nic].add(far_end(episode.link, nic).host)
                if episode.culprit == as_culprit(nic):
                    blamed.add(nic)
                    of_host[nic.host].append(episode)
        onsets = {host: Timeline((e.start, e.start, e) for e in episodes) for host, episodes in of_host.items()}
        failed_rails = {e.culprit for e in self._links.episodes if e.culprit and e.culprit.kind == "rail"}

        def weight(nic: Nic) -> int:
            return len(lost_hosts[nic]) + (nic in blamed)

        for episode in self._unexplained():
            around = (episode.start - LATE, episode.start + LATE)
            sick = [nic for nic in episode.link if nic.host in onsets and any(onsets[nic.host].during(*around))]
            lighter, heavier = sorted(episode.link, key=weight)
            both_worked = (heavier, episode) in self._was_working
            rail = Culprit("rail", (), rail_of(episode.link))
            episode.is_guess = True
            if len(sick) == 1:
                episode.culprit = as_culprit(sick[0])
            elif weight(heavier) >= (weight(lighter) * SHARE_OF_A_WORKING_NIC if both_worked else weight(lighter) + 1):
                episode.culprit = as_culprit(heavier)
            elif rail in failed_rails and not self._links.healthy(rail.devices, [episode], 1):
                episode.culprit = rail
            else:
                hosts = (episode.link[0].host, episode.link[1].host)
                episode.culprit = Culprit("path" if both_worked else "either", hosts, rail.devices)
                episode.is_guess = False

    def _blame_hosts(self) -> None:
        """Several devices of a host, or of a pair of hosts, that failed together have one cause."""
        groups: dict[tuple[str, tuple[str, ...]], dict[Culprit, list[Episode]]] = defaultdict(dict)
        for episode in self._links.episodes:
            if (culprit := episode.culprit) and culprit.kind in ("nic", "either", "path"):
                groups[culprit.kind, culprit.hosts].setdefault(culprit, []).append(episode)
        for (kind, hosts), by_device in groups.items():
            if len(by_device) == 1:
                continue
            periods = [
                (start, end, culprit)
                for culprit, episodes in by_device.items()
                for start, end in union((episode.start, episode.end) for episode in episodes)
            ]
            timeline = Timeline((period[0], period[1], period) for period in periods)
            shared = {
                period
                for one in periods
                for other in timeline.during(one[0], one[1])
                if other[2] != one[2] and abs(other[0] - one[0]) <= LATE
                for period in (one, other)
            }
            devices = tuple(sorted({device for _, _, culprit in shared for device in culprit.devices}))
            for culprit, episodes in by_device.items():
                moved = Timeline((start, end, True) for start, end, of in shared if of == culprit)
                for episode in episodes:
                    if any(moved.during(episode.start, episode.start)):
                        episode.culprit = Culprit("host" if kind == "nic" else kind, hosts, devices)
