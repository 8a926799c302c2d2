"""The one vocabulary of a view. Blocks hold plain text, never markup.

`markup` draws them all. `terminal` gives a `RangeChart` or `Shades` as a table, and leaves out a
`Plot` and what is `Folded`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tutorlens.words import as_one, kind_of


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns are names. The rest are figures, and align right."""


@dataclass(frozen=True)
class Command:
    """To be pasted, so it is never wrapped."""

    text: str


@dataclass(frozen=True)
class Range:
    """One line of a `RangeChart`."""

    label: str
    numbers: Sequence[float]  # the estimate, then its low and high ends
    figures: Sequence[str]  # the same, as written
    verdict: str = ""
    truth: float | None = None
    doubt: str = ""
    """Why there is no verdict, where the range alone would seem to give one."""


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
    better: str | None = "higher"
    """The welcome verdict, so that a colour means the same in every chart. None if neither is."""

    def tone(self, row: Range) -> str:
        if self.better is None or row.verdict not in ("higher", "lower"):
            return row.verdict
        return "better" if row.verdict == self.better else "worse"

    @property
    def doubts(self) -> list[str]:
        kinds: dict[str, list[str]] = {}
        for row in self.rows:
            if row.doubt:
                kinds.setdefault(kind_of(row.doubt), []).append(row.doubt)
        return [as_one(alike) for alike in kinds.values()]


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
class Downloads:
    """Links to the files beside a report, by the ends of their names."""

    endings: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Closed until the reader opens it, and open in print."""

    title: str
    parts: Sequence["Block"]


@dataclass(frozen=True)
class Section:
    name: str  # in the list of contents
    title: str
    parts: Sequence["Block"]


@dataclass(frozen=True)
class Advice:
    """What to do, how sure that is, and what the log cannot tell. It opens a page."""

    headline: str
    do: Sequence[str]
    sure: Sequence[str]
    cannot: Sequence[str]
    recommended: str | None = None
    """The policy that is worth a trial."""
    offers_mastery: bool = False
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Link:
    """To a file beside the page."""

    text: str
    file: str


@dataclass(frozen=True)
class Step:
    title: str
    effect: str
    sure: str
    command: Command
    link: Link | None = None


@dataclass(frozen=True)
class Plan:
    """Numbered steps under a headline. Like `Advice`, it opens a page."""

    headline: str
    warnings: Sequence[str]
    steps: Sequence[Step]


@dataclass(frozen=True)
class Bullets:
    """Short entries, each a name and a sentence or two."""

    entries: Sequence[tuple[str | Link, str]]

    @classmethod
    def unnamed(cls, texts: Sequence[str]) -> "Bullets":
        return cls([("", text) for text in texts])


Block = (
    str
    | Heading
    | Table
    | Command
    | Charts
    | Downloads
    | Folded
    | Section
    | Advice
    | Plan
    | Bullets
)
"""A plain string is a paragraph."""


@dataclass(frozen=True)
class Page:
    """A result in a notebook or a report. What follows `blocks` is for the report alone."""

    title: str
    blocks: Sequence[Block]
    appendix: Sequence[Section] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    reading_notes: Sequence[str] = ()
    tables: Mapping[str, Any] | None = None
    """For the JSON and CSV files, in place of the result's `to_dict()`."""
    explores: bool = False
    """Whether to add the log's exploratory tables and figures."""


def shared_axis(groups: Sequence[Sequence[Range]], reference: float | None = 0.0) -> Axis:
    rows = [row for group in groups for row in group]
    numbers = [one for row in rows for one in (*row.numbers, row.truth)]
    return Axis.around([one for one in (*numbers, reference) if one is not None])


def long_table(table: Table) -> Block:
    return table if len(table.rows) <= 15 else Folded(f"Show the {len(table.rows)} rows", [table])
