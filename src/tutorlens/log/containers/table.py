"""What every container gives, and how a header is found in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from tutorlens.log import limits
from tutorlens.log.cells import MISSING
from tutorlens.log.mapping import familiarity
from tutorlens.log.options import ReadOptions

BATCH_ROWS = 250_000
HEADER_WITHIN = 50
"""How many rows may stand above the header."""
FIRST_ROWS = 100_000
"""How many rows decide what a column holds."""
_MARKS = {*MISSING, "0", "1"}
PLACE = "@row number"
ROW = "(row)"
"""Numbers the rows from 1. It stands for the learner where a row is one, and has no id."""


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    batches: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    """Gives the named columns, in order, about `BATCH_ROWS` at a time."""
    first_row: int = 1
    """The number that the first data row has in an editor or a spreadsheet."""
    likely_decimal: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """Ours to the table's, where reshaping has settled that."""
    notes: tuple[str, ...] = ()

    def first_rows(self, columns: Sequence[str]) -> pl.DataFrame:
        cells = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        for batch in self.batches(columns):
            cells = pl.concat([cells, batch]) if cells.height else batch
            if cells.height >= FIRST_ROWS:
                break
        return cells.head(FIRST_ROWS)

    def numbered(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Batches with `PLACE` and `ROW`. A reshaped table keeps those of its input."""
        done = 0
        for batch in self.batches(columns):
            if PLACE not in batch.columns:
                count = pl.int_range(done, done + batch.height, dtype=pl.UInt32, eager=True)
                done += batch.height
                batch = batch.hstack(
                    [(count + self.first_row).alias(PLACE), (count + 1).alias(ROW)]
                )
            yield batch


def tidy_header(cells: Iterable[object], name: str) -> list[str]:
    """Names that are trimmed, never empty and never the same."""
    seen: Counter[str] = Counter()
    header = []
    for place, cell in enumerate(cells, 1):
        column = str(cell if cell is not None else "").strip().lstrip("\ufeff") or f"column {place}"
        seen[column] += 1
        header.append(column if seen[column] == 1 else f"{column} #{seen[column]}")
    limits.check_columns(len(header), name)
    return header


def header_ranking(options: ReadOptions) -> Callable[[Sequence[str]], tuple[int, int]]:
    """Rank a row by its known column names, and without two of those by its different words."""
    known = familiarity(options)

    def rank(row: Sequence[str]) -> tuple[int, int]:
        count = known(row)
        return (
            (count, 0) if count >= 2 else (0, len({cell.strip().lower() for cell in row} - _MARKS))
        )

    return rank


def lazy_table(name: str, frame: pl.LazyFrame, first_row: int = 1) -> Table:
    columns = frame.collect_schema().names()
    header = tidy_header(columns, name)
    frame = frame.rename(dict(zip(columns, header, strict=True)))

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield from frame.select(pl.selectors.by_name(wanted)).collect_batches(chunk_size=BATCH_ROWS)

    return Table(name, header, batches, first_row)


def frame_table(name: str, frame: pl.DataFrame, first_row: int = 1) -> Table:
    limits.check_rows(frame.height, name)
    header = tidy_header(frame.columns, name)
    frame = frame.rename(dict(zip(frame.columns, header, strict=True)))
    return Table(name, header, lambda some: frame.select(some).iter_slices(BATCH_ROWS), first_row)
