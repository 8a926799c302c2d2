"""Some rows on their way through the reader, and the count of what became of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import values
from tutorlens.log.cells import (
    BadCell,
    Coded,
    comparable,
    names,
    quoted,
)
from tutorlens.log.mapping import Plan
from tutorlens.log.options import Conditions, ReadOptions
from tutorlens.log.recipes import Recipe

FILE, PLACE = "@file number", "@row number"
_MOST_LISTED = 50


@dataclass
class Tally:
    """What became of the rows. Tallies of different files add up."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    noted: Counter[str] = field(default_factory=Counter)
    """Rows that are used with a caveat, by what the caveat is."""
    seen: dict[str, set[str]] = field(default_factory=dict)
    """Some values of the columns that select rows, with all those that were asked for."""
    voided: set[str] = field(default_factory=set)
    topic_names: set[tuple[str, str]] = field(default_factory=set)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.dropped += other.dropped
        self.noted += other.noted
        self.voided |= other.voided
        self.topic_names |= other.topic_names
        for column, some in other.seen.items():
            self.seen.setdefault(column, set()).update(some)


class Batch:
    """Input cells beside what has been parsed from them. Dropping a row drops it from both."""

    def __init__(
        self, cells: pl.DataFrame, plan: Plan, options: ReadOptions, files: Sequence[str]
    ) -> None:
        self.cells, self.plan, self.options, self.files = cells, plan, options, files
        self.parsed: dict[str, pl.Series] = {}
        self.tally = Tally()

    def keep_only(self, rows: pl.Series, reason: str | None) -> None:
        rows = rows.fill_null(False)
        if lost := len(rows) - int(rows.sum()):
            if reason:
                self.tally.dropped[reason] += lost
            self.cells = self.cells.filter(rows)
            self.parsed = {name: column.filter(rows) for name, column in self.parsed.items()}

    @contextmanager
    def reading(self, recipe: Recipe) -> Iterator[pl.Series]:
        """A recipe's cells. A bad one among them is reported with its file, row and column."""
        cells = recipe.cells(self.cells, self.plan.layout.empty)
        try:
            yield cells
        except BadCell as bad:
            file, row = self.cells[FILE][bad.index], self.cells[PLACE][bad.index]
            raise InputError(
                f"{self.files[file]}, row {row}: column {quoted(recipe)} holds "
                f"{quoted(cells[bad.index])}, {bad.problem}"
            ) from None

    def parse(self, ours: str, read: Callable[[pl.Series], pl.Series]) -> None:
        if recipe := self.plan.recipes.get(ours):
            with self.reading(recipe) as cells:
                self.parsed[ours] = read(cells)

    def parse_distinct(self, ours: str, read: Callable[[Coded], pl.Series]) -> None:
        self.parse(ours, lambda cells: read(Coded(cells)))

    def label(self, cells: Coded) -> pl.Series:
        return values.label(cells, self.plan.layout.empty, self.options)

    def matching(self, conditions: Conditions) -> list[pl.Series]:
        masks = []
        for column, wanted in conditions.items():
            with self.reading(self.plan.need(column, "to select rows by")) as cells:
                coded = Coded(cells)
                hits = among(coded.values, wanted)
                self.remember(column, coded.values, hits)
                masks.append(coded.spread(hits))
        return masks

    def remember(self, column: str, distinct: pl.Series, hits: pl.Series | None = None) -> None:
        some = distinct.drop_nulls().head(_MOST_LISTED)
        some = some if hits is None else pl.concat([some, distinct.filter(hits).drop_nulls()])
        self.tally.seen.setdefault(column, set()).update(names(some).drop_nulls())


def among(cells: pl.Series, wanted: Sequence[str]) -> pl.Series:
    return comparable(cells).is_in(comparable(pl.Series(wanted, dtype=pl.String)).to_list())
