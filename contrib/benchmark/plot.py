"""Line plots as SVG, with panels side by side under one legend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Literal

from .results import size_text

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH, PLOT_HEIGHT, LEFT, RIGHT, TOP, BOTTOM, LEGEND_COLUMNS = 880, 260, 64, 28, 36, 48, 3


@dataclass(frozen=True)
class Axis:
    label: str
    kind: Literal["linear", "log", "bytes"] = "linear"


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]]
    marks: dict[str, float] = field(default_factory=dict)  # labelled places on the x axis


class Scale:
    """Maps an axis onto pixels, from one round tick to another."""

    def __init__(self, axis: Axis, values: Sequence[float], start: float, end: float) -> None:
        self.axis, self.start, self.end = axis, start, end
        if axis.kind == "linear":
            top = max(values) or 1
            magnitude = 10.0 ** math.floor(math.log10(top / 8))
            step = next(m * magnitude for m in (1, 2, 5, 10) if top / (m * magnitude) <= 8)
            self.ticks = [index * step for index in range(math.ceil(top / step) + 1)]
        else:
            base = 16 if axis.kind == "bytes" else 10
            low, high = math.floor(math.log(min(values), base) + 1e-9), math.ceil(math.log(max(values), base) - 1e-9)
            self.ticks = [float(base) ** power for power in range(low, max(high, low + 1) + 1)]

    def __call__(self, value: float) -> float:
        low, high, at = (
            v if self.axis.kind == "linear" else math.log(v) for v in (self.ticks[0], self.ticks[-1], value)
        )
        return round(self.start + (at - low) / (high - low) * (self.end - self.start), 1)

    def label(self, tick: float) -> str:
        return size_text(int(tick)) if self.axis.kind == "bytes" else f"{tick:g}"


def text(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{extra}>{escape(words)}</text>'


def segment(x1: float, y1: float, x2: float, y2: float, style: str = 'stroke="#ddd"') -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" {style}/>'


def stroke(index: int) -> str:
    return f'stroke="{COLOURS[index % len(COLOURS)]}" stroke-width="{2.5 if index == 0 else 1.5}"'


def draw_panel(panel: Panel, left: float, right: float) -> list[str]:
    points = [point for line in panel.lines.values() for point in line]
    bottom, middle = TOP + PLOT_HEIGHT, (left + right) / 2
    x, y = Scale(panel.x, [p[0] for p in points], left, right), Scale(panel.y, [p[1] for p in points], bottom, TOP)
    parts = [
        text(middle, TOP - 14, panel.title, extra=' font-weight="bold"'),
        text(middle, bottom + 36, panel.x.label),
        text(-(TOP + bottom) / 2, left - 46, panel.y.label, extra=' transform="rotate(-90)"'),
    ]
    for tick in x.ticks:
        parts += [segment(x(tick), TOP, x(tick), bottom), text(x(tick), bottom + 16, x.label(tick))]
    for tick in y.ticks:
        parts += [segment(left, y(tick), right, y(tick)), text(left - 6, y(tick) + 4, y.label(tick), "end")]
    for label, place in panel.marks.items():
        parts.append(segment(x(place), TOP, x(place), bottom, 'stroke="#555" stroke-dasharray="4"'))
        parts.append(text(x(place) + 4, TOP + 14, label, "start"))
    for index, line in reversed(list(enumerate(panel.lines.values()))):
        path = " ".join(f"{x(a)},{y(b)}" for a, b in line)
        parts.append(f'<polyline points="{path}" fill="none" {stroke(index)}/>')
    return parts


def write_plot(folder: Path | None, name: str, panels: Sequence[Panel]) -> None:
    """Writes nothing if no folder was asked for, or nothing was measured."""
    panels = [panel for panel in panels if any(panel.lines.values())]
    if folder is None or not panels:
        return
    parts, width, legend_top = [], WIDTH / len(panels), TOP + PLOT_HEIGHT + BOTTOM + 14
    for index, panel in enumerate(panels):
        parts += draw_panel(panel, index * width + LEFT, (index + 1) * width - RIGHT)
    for index, label in enumerate(panels[0].lines):
        x, y = LEFT + index % LEGEND_COLUMNS * 260, legend_top + index // LEGEND_COLUMNS * 18
        parts += [segment(x, y - 4, x + 24, y - 4, stroke(index)), text(x + 30, y, label, "start")]
    height = legend_top + math.ceil(len(panels[0].lines) / LEGEND_COLUMNS) * 18
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {font}>'
    folder.mkdir(parents=True, exist_ok=True)
    background = '<rect width="100%" height="100%" fill="white"/>'
    (folder / name).write_text("\n".join([opening, background, *parts, "</svg>\n"]), encoding="utf-8")
