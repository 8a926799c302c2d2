"""What every container gives, and how a header is found in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tutorlens.log import limits
from tutorlens.log.mapping import familiarity
from tutorlens.log.options import ReadOptions

BATCH_ROWS = 250_000
HEADER_WITHIN = 50
"""How many rows may stand above the header."""


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    batches: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    """Gives the named columns, in order, about `BATCH_ROWS` at a time."""
    first_row: int = 1
    """The number that the first data row has in an editor or a spreadsheet."""
    likely_decimal: str | None = None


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
    """Rank a row by its known column names, and without two of those by its filled cells."""
    known = familiarity(options)

    def rank(row: Sequence[str]) -> tuple[int, int]:
        count = known(row)
        return (count, 0) if count >= 2 else (0, sum(bool(cell.strip()) for cell in row))

    return rank


def lazy_table(name: str, frame: pl.LazyFrame, first_row: int = 1) -> Table:
    columns = frame.collect_schema().names()
    header = tidy_header(columns, name)
    frame = frame.rename(dict(zip(columns, header, strict=True)))

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield from frame.select(wanted).collect_batches(chunk_size=BATCH_ROWS)

    return Table(name, header, batches, first_row)


def frame_table(name: str, frame: pl.DataFrame, first_row: int = 1) -> Table:
    limits.check_rows(frame.height, name)
    header = tidy_header(frame.columns, name)
    frame = frame.rename(dict(zip(frame.columns, header, strict=True)))
    return Table(name, header, lambda some: frame.select(some).iter_slices(BATCH_ROWS), first_row)
