"""The answer as one HTML page, with no script and no other resource."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from html import escape
from itertools import islice
from pathlib import Path

from . import wording
from .findings import Answer, Finding
from .intervals import Interval, union
from .lanes import ANOTHER_UNKNOWN_HOST, Lane, Link, Nic, Spell
from .links import Links

# Beyond the first limit a row stands for all the lanes of a link. Rows beyond the second are folded away.
MOST_SINGLE_LANES = 24
MOST_OPEN_ROWS = 24
MOST_HEALTHY_ROWS = 4
MOST_FOLDED_ROWS = 3000  # of the whole page
MOST_TIMELINES = 100
THINNEST_BAR = 0.3  # percent
STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)  # between ticks
MOST_TICKS = 7
SHAPES = {"working": (9, 2), "degraded": (4, 12), "down": (3, 14), "outage": (6, 8)}  # top and height

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
DEFINITIONS = """<svg width="0" height="0" style="position:absolute" aria-hidden="true"><defs>
<pattern id="hatch" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<rect width="2" height="6"/></pattern>
<path id="cross" d="M-8 5l3-3 5 5 5-5 3 3-5 5 5 5-3 3-5-5-5 5-3-3 5-5z"/></defs></svg>"""


class Axis:
    def __init__(self, start: float, end: float) -> None:
        margin = max((end - start) / 20, 1.0)
        self.start, self.end = max(start - margin, 0.0), end + margin

    def percent(self, time: float) -> float:
        return 100 * (min(max(time, self.start), self.end) - self.start) / (self.end - self.start)

    def ruler(self) -> str:
        least = (self.end - self.start) / MOST_TICKS
        step = next((step for step in STEPS if step >= least), math.ceil(least / STEPS[-1]) * STEPS[-1])
        form = "%Y-%m-%d" if step >= 86400 else "%d %b %H:%M" if step >= 7200 else "%H:%M:%S"
        marks = ""
        for time in range(math.ceil(self.start / step) * step, int(self.end) + 1, step):
            x, label = f"{self.percent(time):.2f}%", datetime.fromtimestamp(time, timezone.utc).strftime(form)
            marks += f'<line class="tick" x1="{x}" x2="{x}" y1="15" y2="20"/>'
            marks += f'<text x="{x}" y="12" text-anchor="middle">{label}</text>' if self.percent(time) < 96 else ""
        return row(f"UTC, from {wording.moment(self.start)[:10]}", marks)

    def bars(self, state: str, intervals: Iterable[Interval]) -> str:
        """Those that are too close to be told apart are joined, which bounds the size of a row."""
        visible = (interval for interval in intervals if interval[1] >= self.start and interval[0] <= self.end)
        return "".join(
            bar(
                state,
                self.percent(start),
                self.percent(end),
                f"{wording.moment(start)}, for {wording.span(end - start)}",
            )
            for start, end in union(visible, (self.end - self.start) * THINNEST_BAR / 100)
        )

    def spells(self, spells: list[Spell]) -> str:
        degraded = self.bars("degraded", ((spell.start, spell.end) for spell in spells if not spell.is_down))
        return degraded + self.bars("down", ((spell.start, spell.end) for spell in spells if spell.is_down))

    def summary(self, finding: Finding) -> str:
        outages = self.bars("outage", ((outage.start, outage.end) for _, outage in finding.outages))
        ends = sorted({round(self.percent(outage.end), 1) for _, outage in finding.outages if outage.ended_the_job})
        return self.spells(finding.spells) + outages + "".join(cross(x) for x in ends)


def bar(state: str, left: float, right: float, when: str = "") -> str:
    top, height = SHAPES[state]
    place = f'x="{left:.2f}%" width="{max(right - left, THINNEST_BAR):.2f}%" y="{top}" height="{height}"'
    return f'<rect class="{state}" {place}><title>{state} {when}</title></rect>'


def cross(x: float) -> str:
    return f'<use href="#cross" x="{x}%"/>'


def row(label: str, shapes: str) -> str:
    text = escape(label)
    return (
        f'<div class="row"><span title="{text}">{text}</span><svg role="img" aria-label="{text}">{shapes}</svg></div>'
    )


def legend() -> str:
    shapes = [(state, bar(state, 0, 100)) for state in SHAPES] + [("job ended", cross(50))]
    return '<p class="legend">' + "".join(f"<span><svg>{shape}</svg>{name}</span>" for name, shape in shapes) + "</p>"


def ends_of(link: Link, finding: Finding) -> tuple[int, int]:
    """The order in which to name them: the suspect first."""
    suspects = finding.culprit.hosts
    one, other = ((nic.host not in suspects, wording.in_natural_order(nic.host)) for nic in link)
    return (0, 1) if one <= other else (1, 0)


def link_name(link: Link, finding: Finding) -> str:
    one, other = (link[end] for end in ends_of(link, finding))
    if one.device == other.device:
        return f"{one.host} – {other.host}, {one.device}"
    return f"{one.host} {one.device} – {other.host} {other.device}"


def in_order(links: Iterable[Link], finding: Finding) -> list[Link]:
    return sorted(links, key=lambda link: wording.in_natural_order(link_name(link, finding)))


def rows_of(finding: Finding, links: Links, axis: Axis, by_link: dict[Link, list[Lane]], most: int) -> Iterator[str]:
    for link in in_order(islice(by_link, most), finding):
        lanes, name, worked = by_link[link], link_name(link, finding), links.worked[link]
        if len(finding.lanes) > MOST_SINGLE_LANES:
            spells = axis.spells([spell for lane in lanes for spell in finding.lanes[lane]])
            yield row(f"{name}, {wording.count(len(lanes), 'lane')}", axis.bars("working", worked) + spells)
            continue
        for lane in sorted(lanes, key=lambda lane: (lane.job.start, lane.ranks)):
            ranks = " – ".join(str(lane.ranks[end]) for end in ends_of(link, finding))
            in_job = ((max(start, lane.job.start), min(end, lane.job.last_seen)) for start, end in worked)
            shapes = axis.bars("working", (span for span in in_job if span[0] < span[1]))
            yield row(f"{name}, ranks {ranks}, {wording.job_name(lane.job)}", shapes + axis.spells(finding.lanes[lane]))


def healthy_neighbours(finding: Finding, links: Links) -> list[Link]:
    """A few links that share a NIC with the failed ones, for comparison."""
    failed = wording.first_episodes(finding)
    nics: dict[Nic, Link] = {nic: link for link in sorted(failed)[:MOST_OPEN_ROWS] for nic in link}
    found = {other for nic, link in nics.items() for other in links.healthy(nic, [failed[link]], MOST_HEALTHY_ROWS)}
    named = (link for link in found - failed.keys() if all(nic.host != ANOTHER_UNKNOWN_HOST for nic in link))
    return in_order(named, finding)[:MOST_HEALTHY_ROWS]


def timeline(finding: Finding, links: Links, most_folded: int) -> Iterator[str]:
    axis = Axis(finding.start, finding.end)
    by_link: dict[Link, list[Lane]] = defaultdict(list)
    for lane in finding.lanes:
        by_link[lane.link].append(lane)
    drawn = list(rows_of(finding, links, axis, by_link, MOST_OPEN_ROWS + most_folded))
    yield from ("<div>", axis.ruler(), row("All lanes affected", axis.summary(finding)), *drawn[:MOST_OPEN_ROWS])
    for link in healthy_neighbours(finding, links):
        yield row(f"{link_name(link, finding)}, for comparison", axis.bars("working", links.worked[link]))
    yield "</div>"
    if folded := drawn[MOST_OPEN_ROWS:]:
        yield f"<details><summary>{wording.count(len(folded), 'more pair')} of hosts</summary>"
        yield from (axis.ruler(), *folded, "</details>")
    if (left_out := len(by_link) - len(drawn)) > 0:
        yield f'<p class="note">Only the first row shows the other {wording.count(left_out, "pair")} of hosts.</p>'


def overview(answer: Answer) -> Iterator[str]:
    yield "<table><tr><th>Fault<th>Cause<th>Since<th>Last seen<th>Jobs<th>Jobs ended<th>Lanes"
    for number, finding in enumerate(answer.findings, 1):
        cells = (
            f'<a href="#fault-{number}">{escape(wording.verdict(finding))}</a>',
            wording.moment(finding.start),
            "<b>faulty</b>" if finding.working_since is None else "working",
            *(f"{len(items):,}" for items in (finding.jobs, finding.jobs_ended(), finding.lanes)),
        )
        yield f"<tr><td>{number}<td>" + "<td>".join(cells)
    yield "</table>"
    axis = Axis(answer.start, answer.end)
    yield from (legend(), "<div>", axis.ruler())
    for number, finding in enumerate(answer.findings[:MOST_TIMELINES], 1):
        yield row(f"{number}. {wording.verdict(finding)}", axis.summary(finding))
    yield "</div>"


def render(answer: Answer) -> Iterator[str]:
    findings = answer.findings
    title = (
        f"{wording.count(len(findings), 'fault')} in Shunt's event logs" if findings else wording.nothing_found(answer)
    )
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    yield from (HEAD, f"<title>{escape(title)}</title>", f"<style>\n{style}</style>", f"<h1>{escape(title)}</h1>")
    if findings:
        yield DEFINITIONS
        yield from overview(answer)
    yield '<p class="note">' + "<br>".join(map(escape, wording.scope(answer))) + "</p>"
    for number, finding in enumerate(findings, 1):
        yield f'<h2 id="fault-{number}">Fault {number}: {escape(wording.verdict(finding))}</h2><dl>'
        for heading, sentences in wording.details(finding, answer.links):
            yield f"<dt>{heading}<dd>" + "<br>".join(map(escape, sentences))
        yield "</dl>"
        if number <= MOST_TIMELINES:
            yield from timeline(finding, answer.links, MOST_FOLDED_ROWS // min(len(findings), MOST_TIMELINES))
    yield "</html>"
