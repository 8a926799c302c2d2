"""What a page is made of, beyond the terminal's blocks. They hold plain text, never markup."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tutorlens.report.advice import Advice
from tutorlens.report.blocks import Block


@dataclass(frozen=True)
class Range:
    """One line of a `RangeChart`."""

    label: str
    numbers: Sequence[float]  # the estimate, then its low and high ends
    figures: Sequence[str]  # the same, as written
    verdict: str = ""
    truth: float | None = None


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, numbers: Sequence[float]) -> "Axis":
        low, high = min(numbers), max(numbers)
        room = (high - low) * 0.06 or 0.5
        return cls(low - room, high + room)

    def place(self, number: float) -> str:
        return f"{100 * min(max((number - self.low) / (self.high - self.low), 0), 1):.1f}%"

    @property
    def ticks(self) -> list[float]:
        least = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(least))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [step * count for count in steps]


@dataclass(frozen=True)
class RangeChart:
    """Estimates with their ranges. It is laid out by the browser, so long names wrap."""

    title: str
    unit: str
    rows: Sequence[Range]
    axis: Axis
    reference: float | None = 0.0


@dataclass(frozen=True)
class Plot:
    """A Vega-Lite specification, drawn to SVG when the page is written."""

    title: str
    spec: Mapping[str, Any]


@dataclass(frozen=True)
class Shades:
    """A heat map of shares."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[float | None]]


@dataclass(frozen=True)
class Charts:
    """Side by side where there is room."""

    charts: Sequence[RangeChart | Plot | Shades]
    small: bool = False


@dataclass(frozen=True)
class Folded:
    """Closed until the reader opens it, and open in print."""

    title: str
    pieces: Sequence["Piece"]


Piece = Block | Charts | Folded


@dataclass(frozen=True)
class Section:
    name: str  # in the list of contents
    title: str
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    advice: Advice
    commands: Sequence[str]
    sections: Sequence[Section]


def shared_axis(groups: Sequence[Sequence[Range]], reference: float | None = 0.0) -> Axis:
    rows = [row for group in groups for row in group]
    numbers = [one for row in rows for one in (*row.numbers, row.truth)]
    return Axis.around([one for one in (*numbers, reference) if one is not None])
