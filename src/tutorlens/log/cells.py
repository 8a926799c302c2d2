"""Cells as people write them, turned into names, numbers and yes or no."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import polars as pl

MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n")
"""How an empty cell is written, in lower case."""
_NO_NAME = ("", "\\N", "#N/A", "N/A", "n/a", "<NA>")  # NA can be Namibia, and null a German word.
_YES = ("true", "t", "yes", "y", "correct", "right", "success", "pass", "passed", "wahr", "vrai")
_NO = ("false", "f", "no", "n", "incorrect", "wrong", "failure", "fail", "failed", "falsch", "faux")
ROUNDED = r"^[1-9](?:[.,][0-9]{1,5})?E\+[1-9][0-9]$"
"""How a spreadsheet saves a long number as text. Different ids then look the same."""
LOST_DIGITS = "a long number that a spreadsheet has cut short. Export the column again, as text."


class BadCell(Exception):
    """A value that stops the reading. The caller knows its file, row and column."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def refuse(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise BadCell(bad.arg_true()[0], problem)


def quoted(value: object) -> str:
    text = str(value)
    return f"'{text[:60]}...'" if len(text) > 63 else f"'{text}'"


def listed(values: Iterable[object], most: int = 12) -> str:
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(quoted(value) for value in values[:most]) + rest


class Coded:
    """A column as its distinct values and a code for each row, so that each is parsed once."""

    def __init__(self, cells: pl.Series) -> None:
        if cells.dtype == pl.Boolean:
            values, codes = pl.Series([False, True]), cells.cast(pl.UInt32)
        elif cells.dtype.is_integer() and (span := _span(cells)):
            values, codes = pl.Series(span, dtype=cells.dtype), cells.cast(pl.Int64) - span.start
        elif isinstance(cells.dtype, pl.Enum):
            values, codes = cells.dtype.categories, cells.to_physical()
        else:
            # The names last only as long as `labels` does.
            labels = as_text(cells).cast(pl.Categorical(pl.Categories.random()))
            codes = labels.to_physical()
            last = codes.max()
            every = range(last + 1 if isinstance(last, int) else 0)
            values = pl.Series(every, dtype=pl.UInt32).cat.to(labels.dtype)
        self.values = as_text(values).extend_constant(None, 1)
        self.codes = codes.cast(pl.UInt32).rechunk()
        if codes.has_nulls():
            self.codes = self.codes.fill_null(len(values))

    def spread(self, parsed: pl.Series) -> pl.Series:
        """From one result for each distinct value to one for each row."""
        return parsed.gather(self.codes)

    def map(self, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
        return self.spread(parse(self.values))

    def count(self, chosen: pl.Series) -> int:
        return int(self.spread(chosen).sum()) if chosen.any() else 0

    def refuse(self, bad: pl.Series, problem: str) -> None:
        if bad.any():
            refuse(self.spread(bad), problem)


def _span(whole_numbers: pl.Series) -> range | None:
    low, high = whole_numbers.min(), whole_numbers.max()
    if isinstance(low, int) and isinstance(high, int) and -(2**62) < low <= high < 2**62:
        return range(low, high + 1) if high - low < len(whole_numbers) // 8 else None
    return None


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series(cells.name, [_written(cell) for cell in cells.to_list()], pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def _written(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode() if cell.isascii() else cell.hex()
    return None if cell is None else str(cell)


def names(cells: pl.Series) -> pl.Series:
    """Ids as text. `007` stays, but `7.0` is the `7` of a column that once had an empty cell."""
    text = (
        as_text(cells)
        .str.normalize("NFC")
        .str.replace_all("\xa0", " ", literal=True)
        .str.strip_chars()
        .str.replace(r"^(-?(?:0|[1-9][0-9]*))\.0$", "$1")
    )
    return blanked(text, text.is_in(_NO_NAME))


def words(cells: pl.Series) -> pl.Series:
    """Lower-case text without stray spaces, and null for every way of writing nothing."""
    text = as_text(cells).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return blanked(text, text.is_in(MISSING))


def comparable(cells: pl.Series) -> pl.Series:
    """The form in which a cell is compared with the VALUE of a COLUMN=VALUE."""
    text = names(cells).str.to_lowercase().str.replace(r"^([0-9]+),0$", "$1")
    return text.fill_null("").replace({"true": "1", "false": "0"})


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    return values.set(where.fill_null(False), None) if where.any() else values


def yes_or_no(text: pl.Series) -> pl.Series:
    """From `words`: 1.0, 0.0, any other number as it is, and null for the rest."""
    known = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0")
    return text.replace(known).str.replace(",", ".").cast(pl.Float64, strict=False)


def numbers(cells: pl.Series, decimal: str | None, *, likely: str | None = None) -> pl.Series:
    """Finite numbers, else null. `likely` settles a column in which every comma could be either."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = cells.cast(pl.Float64)
    else:
        text = as_text(cells)
        values = text.cast(pl.Float64, strict=False)
        if decimal == "comma" or values.null_count() > text.null_count():
            rest = (text.is_not_null() & (values.is_null() | (decimal == "comma"))).arg_true()
            try:
                untidy = _untidy_numbers(words(text.gather(rest)), decimal, likely)
            except BadCell as bad:
                raise BadCell(rest[bad.index], bad.problem) from None
            values = values.scatter(rest, untidy)
    return blanked(values, ~values.is_finite())


def _untidy_numbers(text: pl.Series, decimal: str | None, likely: str | None) -> pl.Series:
    text = text.str.replace_all(r"([0-9])[ ']([0-9]{3})", "$1$2")
    if decimal is None:
        has_comma = text.str.contains(r"^[-+0-9.]*,[0-9.,e+-]+$")
        could_group = text.str.contains(r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$")
        if (has_comma & ~could_group).any():
            decimal = "comma"
        elif (could_group & text.str.contains(r",.*[,.]")).any():
            decimal = "point"
        elif (decimal := likely) is None:
            refuse(
                could_group,
                "where the comma could mark decimals or thousands. "
                "Add --decimal comma for decimals, or --decimal point for thousands.",
            )
    if decimal == "comma":
        text = text.str.replace_all(r"\.([0-9]{3})\b", "$1").str.replace(",", ".")
    return text.str.replace_all(",", "").cast(pl.Float64, strict=False)


def divided(values: pl.Series, divisor: float) -> pl.Series:
    """Polars would multiply by 1 / divisor, and 950 ms would then not equal 0.95 s."""
    return pl.Series(values.to_numpy() / divisor, nan_to_null=values.has_nulls())


def unread(cells: pl.Series, parsed: pl.Series) -> pl.Series:
    """The places of the cells that hold something and gave nothing."""
    if parsed.null_count() == cells.null_count():
        return pl.Series([], dtype=pl.UInt32)
    places = (parsed.is_null() & cells.is_not_null()).arg_true()
    return places.filter(words(cells.gather(places)).is_not_null())


@lru_cache(maxsize=2**14)
def key(column: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column.casefold()) or column


def among(cells: pl.Series, wanted: Sequence[str]) -> pl.Series:
    return comparable(cells).is_in(comparable(pl.Series(wanted, dtype=pl.String)).to_list())
