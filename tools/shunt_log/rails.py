"""Finds the faults of a rail, or of a part of one: links that failed together, with no NIC in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

from .intervals import LATE, SLACK, Timeline, split_at_repeats
from .lanes import Link, Nic
from .links import Culprit, Episode, Links, by_onset, rail_of

# Two NICs can fail at one moment by chance, or by a slip of the hand. More suggest something that they share.
FEWEST_NICS_OF_A_SWITCH = 3
# A NIC notices at once that it has no link, so those of one switch do so within this time, even by different clocks.
LONGEST_SPREAD_OF_WITNESSES = 2.0
# A job that computes notices a fault only when it next sends, and a sick switch shows on one link after another.
LONGEST_LULL = 600.0
# It takes the loss of over half the NICs to break this many links for each that works.
FAULTY_LINKS_FOR_EACH_HEALTHY = 4


def by_rail(episodes: Iterable[Episode]) -> dict[tuple[str, ...], list[Episode]]:
    rails: dict[tuple[str, ...], list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.link[0] != episode.link[1]:
            rails[rail_of(episode.link)].append(episode)
    return rails


def blame_rails(links: Links) -> None:
    for rail, episodes in by_rail(links.episodes).items():
        onsets = Timeline((episode.start, episode.start, episode) for episode in episodes)
        parts: list[Culprit] = []
        for group in occasions(links, rail, episodes):
            group = [episode for episode in group if not episode.culprit]
            if has_common_nic(group):
                continue
            healthy = links.healthy(rail, group)
            if not healthy and not lost_links_in_turn(group):
                blame(Culprit("rail", (), rail), group, onsets, None)
            elif nics := nics_cut_off(group, healthy):
                hosts = {nic.host for nic in nics}
                part = next((part for part in parts if hosts.intersection(part.hosts)), None)
                if not part:
                    parts.append(part := Culprit("rail_part", tuple(sorted(hosts)), rail))
                blame(part, [episode for episode in group if not nics.isdisjoint(episode.link)], onsets, nics)


def blame_rails_that_failed_gradually(links: Links) -> None:
    """Overrules verdicts that are each plausible, where one fault of the rail explains them all."""
    for rail, episodes in by_rail(episode for episode in links.episodes if not episode.witnesses).items():
        culprit = Culprit("rail", (), rail)
        groups = [group for chain in by_onset(episodes, LONGEST_LULL) if (group := collapse(links, rail, chain))]
        groups += by_onset((e for e in episodes if e.culprit and e.culprit.kind == "path"), LONGEST_LULL)
        for group in filter(is_widespread, groups):
            for episode in group:
                if episode.culprit != culprit:
                    episode.culprit, episode.is_guess = culprit, True


def collapse(links: Links, rail: tuple[str, ...], chain: list[Episode]) -> list[Episode]:
    """The episodes that lasted when most did, if hardly anything on the rail worked then."""
    others = {e.culprit for e in chain if e.culprit and e.culprit.kind != "rail"}
    if len(others) < FEWEST_NICS_OF_A_SWITCH and not any(other.kind == "rail_part" for other in others):
        return []
    steps = sorted([(e.start, -1) for e in chain] + [(e.end, 1) for e in chain])
    _, peak = min(zip(accumulate(step for _, step in steps), (time for time, _ in steps)))
    faulty = [episode for episode in chain if episode.start <= peak <= episode.end]
    failed = {episode.link for episode in faulty}
    healthy = (link for link in links.work_of(rail).during(peak, peak) if link not in failed)
    return [] if any(islice(healthy, len(failed) // FAULTY_LINKS_FOR_EACH_HEALTHY, None)) else faulty


def is_widespread(group: Sequence[Episode]) -> bool:
    """No one or two NICs could explain it."""
    apart: set[Nic] = set()
    for episode in group:
        if apart.isdisjoint(episode.link):
            apart.update(episode.link)
    return len(apart) >= 2 * FEWEST_NICS_OF_A_SWITCH


def occasions(links: Links, rail: tuple[str, ...], episodes: list[Episode]) -> Iterator[Sequence[Episode]]:
    """Episodes that began together, with those that later jobs found before anything on the rail had worked again."""
    groups: list[list[Episode]] = []
    group_end = 0.0
    for episode in episodes:
        group = groups[-1] if groups else None
        if group and (
            (episode.start <= group[-1].start + SLACK and episode.worked_since <= group_end)
            or not (episode.is_sudden or group[-1].was_restored or worked_between(links, rail, group[-1], episode))
        ):
            group.append(episode)
        else:
            groups.append([episode])
            group_end = 0.0
        group_end = max(group_end, episode.end)
    for group in groups:
        yield from split_at_repeats(group, [episode.start for episode in group], [episode.link for episode in group])


def worked_between(links: Links, rail: tuple[str, ...], one: Episode, next_one: Episode) -> bool:
    return any(links.work_of(rail).during(one.start + min(SLACK, (one.end - one.start) / 2), next_one.start - SLACK))


def has_common_nic(group: Sequence[Episode]) -> bool:
    return not group or any(all(nic in episode.link for episode in group) for nic in group[0].link)


def lost_links_in_turn(group: Sequence[Episode]) -> bool:
    first_seen: dict[Nic, float] = {}
    for episode in group:
        for nic in episode.witnesses if episode.is_sudden else ():
            first_seen.setdefault(nic, episode.start)
    return bool(first_seen) and max(first_seen.values()) - min(first_seen.values()) > LONGEST_SPREAD_OF_WITNESSES


def nics_cut_off(group: Sequence[Episode], healthy: list[Link]) -> set[Nic]:
    """Those behind a failed switch or uplink, or none if single NICs explain the group as well."""
    island = islands(healthy)
    between = [e for e in group if all(nic in island for nic in e.link) and island[e.link[0]] != island[e.link[1]]]
    if not has_common_nic(between):
        sizes = Counter(island.values())
        return {min(e.link, key=lambda nic: (sizes[island[nic]], island[nic])) for e in between}

    # NICs that were dead already are all found at the start of a job, so only sudden losses count.
    links_of: dict[Nic, set[Link]] = defaultdict(set)
    for episode in group:
        for nic in episode.link if episode.is_sudden else ():
            links_of[nic].add(episode.link)
    cover: set[Nic] = set()
    explained: set[Link] = set()
    for nic in sorted(links_of, key=lambda nic: (nic in island, -len(links_of[nic]), nic)):
        if not links_of[nic] <= explained:
            cover.add(nic)
            explained |= links_of[nic]
    return cover if len(cover) >= FEWEST_NICS_OF_A_SWITCH else set()


def islands(healthy: list[Link]) -> dict[Nic, Nic]:
    """For each NIC with a healthy link, one that stands for all those that such links join to it."""
    neighbours: dict[Nic, list[Nic]] = defaultdict(list)
    for one, other in healthy:
        neighbours[one].append(other)
        neighbours[other].append(one)
    island: dict[Nic, Nic] = {}
    for first in sorted(neighbours):
        unvisited = [first]
        while unvisited:
            if (nic := unvisited.pop()) not in island:
                island[nic] = first
                unvisited += neighbours[nic]
    return island


def blame(culprit: Culprit, group: Sequence[Episode], onsets: Timeline[Episode], nics: set[Nic] | None) -> None:
    """Also for the links that noticed late, before the repair. With `nics`, only for those with an end among them."""
    repairs = [episode.end for episode in group if episode.was_restored]
    end = min(repairs) if repairs else max(episode.end for episode in group)
    later = onsets.during(group[0].start, end if repairs else end + LATE)
    for episode in (*group, *(e for e in later if e.worked_since <= min(end, group[-1].start + SLACK))):
        if not episode.culprit and (nics is None or not nics.isdisjoint(episode.link)):
            episode.culprit = culprit
