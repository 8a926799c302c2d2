"""Dates, times of day and durations, as seconds."""

import re
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import polars as pl

from tutorlens.log.cells import (
    LOST_DIGITS,
    ROUNDED,
    BadCell,
    Coded,
    as_text,
    divided,
    numbers,
    refuse,
    unread,
    words,
)
from tutorlens.log.options import DATE_ORDERS, SECONDS_IN

EPOCH = (4.7e8, 4.1e9)
"""Seconds since 1970 that can be a log's dates: 1985 to 2100."""
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_HOURS_EAST = {
    "pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5, "est": -5, "edt": -4,
    "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3,
    "jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13,
}  # fmt: skip
_RESPELLED = (
    (r"^(\d{4})(\d\d)(\d\d)[t_ ](\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),  # 20240131T140500
    (r"^([a-z ]+\d\d?) (\d\d:.*) (\d{4})$", "$1 $3 $2"),  # Wed Jan 31 14:05:00 2024
    (r"^(\d\d)([a-z]{3})(\d{4}):", "$1 $2 $3 "),  # 31JAN2024:14:05:00
    (r"(\d[ _]\d\d?)[.h](\d\d)\.(\d\d)", "$1:$2:$3"),  # 31.1.2024 14.05.00
)
_PARTS = (
    r"^(?<date>.*?)(?:(?:^|[t_]|[\s,]+)(?:at )?(?<hour>[01]?[0-9]|2[0-4]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?"
    r"\s*(?:(?<sign>[+-])(?<zone_hour>[0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?"
    rf"(?: ?(?<zone>{'|'.join(_HOURS_EAST)}))?(?: ?[(\[].*[)\]])?)?$"
)
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_DURATIONS = (
    rf"^(?:p(?:0+y)?(?:0+m)?(?:(?<days>{_NUMBER})d)?t?)?(?:(?<h>{_NUMBER}) ?h(?:ou)?r?s? ?)?"
    rf"(?:(?<m>{_NUMBER}) ?m(?:in(?:ute)?s?)? ?)?"
    rf"(?:(?<s>{_NUMBER}) ?s(?:ecs?|econds?)?)?(?:(?<ms>{_NUMBER}) ?ms)?$",
    # A spreadsheet stores a duration as a time of its day zero.
    r"^(?:(?<days>[0-9]+) days?,? |1899-12-3[01] )?"
    rf"(?:(?<h>[0-9]+):)?(?<m>[0-9]+):(?<s>{_NUMBER})$",
)
_SECONDS_IN_PART = SECONDS_IN | {"h": 3600.0, "m": 60.0}


def moments(cells: pl.Series, dates: str | None, decimal: str | None) -> dict[str, pl.Series]:
    """Read a column of times into one or more of these, which the whole log then decides between:

    - `time`: seconds since 1970. A time without a zone counts as UTC.
    - `time_day_first`: the same where 01/02 is 1 February; `time` then has it as 2 January.
    - `time_number`: a bare number, whose unit is not yet known.
    """
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return {"time": divided(cells.dt.epoch("us"), 1e6)}
    if isinstance(cells.dtype, pl.Duration):
        return {"time": durations(cells, None, None, None)}
    if cells.dtype.is_numeric():
        return {"time_number": numbers(cells, decimal)}
    text = as_text(cells)
    first = words(text.drop_nulls().head(50)).drop_nulls().first() or ""
    if re.fullmatch(r"[-+]?[\d, ]*\.?[\d,]*(e[-+]?\d+)?", str(first)):
        refuse(text.str.contains(ROUNDED), f"{LOST_DIGITS} Or add --column time= to do without.")
        read = {"time_number": numbers(text, decimal, likely="comma")}
    else:
        read = {"time": _iso_moments(text, shapes=3)}
    rest = unread(text, next(iter(read.values())))
    rest = rest.filter(~text.gather(rest).str.starts_with("0000-00-00"))  # MySQL's empty date
    if rest.is_empty():
        return read
    readings = _spelled_out(words(text.gather(rest)))
    if dates is None and _fits_year_first(readings):
        raise BadCell(
            rest[0],
            "which could begin or end with the year. Add --dates year-first, day-first or "
            "month-first.",
        )
    month_first, day_first = readings[dates or "month-first"], readings[dates or "day-first"]
    if (bad := month_first.is_null() & day_first.is_null()).any():
        raise BadCell(
            rest[bad.arg_true()[0]],
            f"which is not a {f'{dates} ' if dates else ''}date and time. Write it as "
            "2024-01-31 14:05:00, or add --column time= to take the rows in their order.",
        )
    known = read.get("time", pl.repeat(None, len(text), dtype=pl.Float64, eager=True))
    if not month_first.equals(day_first):
        read["time_day_first"] = known.clone().scatter(rest, day_first)
    return read | {"time": known.scatter(rest, month_first)}


def _iso_moments(text: pl.Series, shapes: int) -> pl.Series:
    """The fast way, for the first few shapes of 2024-01-31 14:05:00 that the column has."""
    shape = _ISO.fullmatch(str(text.drop_nulls().first()))
    if not (shape and shapes):
        return pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    gap, fraction, zone = shape.groups()
    zone = "%#z" if zone and zone != "Z" else zone or ""
    pattern = f"%Y-%m-%d{gap}%H:%M:%S{'%.f' if fraction else ''}{zone}"
    stamps = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    seconds = divided(stamps.dt.epoch("us"), 1e6)
    if seconds.null_count() == text.null_count():
        return seconds
    rest = (seconds.is_null() & text.is_not_null()).arg_true()
    return seconds.scatter(rest, _iso_moments(text.gather(rest), shapes - 1))


def _fits_year_first(readings: dict[str, pl.Series]) -> bool:
    """Read with the year last, 24-01-31 and 24-02-01 lie decades apart."""
    spans = {
        order: np.ptp(seconds.to_numpy())
        for order, seconds in readings.items()
        if not seconds.has_nulls()
    }
    return spans.pop("year-first", np.inf) < min(spans.values(), default=np.inf)


def _spelled_out(text: pl.Series) -> dict[str, pl.Series]:
    """Seconds since 1970, by each of `DATE_ORDERS`."""
    for spelling, usual in _RESPELLED:
        text = text.str.replace(spelling, usual)
    parts = text.str.extract_groups(_PARTS).struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    of_twelve = part("hour") % 12 + 12 * (half == "p").cast(pl.Float64)
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(of_twelve)
    zone = part("zone_hour") * 60 + part("zone_minute")
    named = pl.col("zone").replace_strict(_HOURS_EAST, default=0) * 60
    east = pl.when(sign="-").then(-zone).when(sign="+").then(zone).otherwise(named)
    minutes = part("minute") - east
    clock = parts.select(hour * 3600 + minutes * 60 + part("second")).to_series()
    days = Coded(parts["date"])
    unknown = (None,) * len(DATE_ORDERS)
    readings: list[tuple[float | None, ...]] = []
    for day in days.values:
        readings.append(_midnights(day or ""))
        if day is not None and readings[-1] == unknown:
            break  # It will be refused, and a column of other text has very many values.
    readings += [unknown] * (len(days.values) - len(readings))
    return {
        order: days.spread(pl.Series(midnights, dtype=pl.Float64)) + clock
        for order, midnights in zip(DATE_ORDERS, zip(*readings, strict=True), strict=True)
    }


@lru_cache(maxsize=4096)
def _midnights(day: str) -> tuple[float | None, ...]:
    """The start of a day, by each of `DATE_ORDERS`."""
    plain = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", day)
    plain = " ".join(re.findall(r"[^\W_]+", plain.replace("sept ", "sep ")))

    def read(*patterns: str) -> float | None:
        for pattern in patterns:
            try:
                return datetime.strptime(plain, pattern).replace(tzinfo=UTC).timestamp()
            except ValueError:
                continue
        return None

    day_first = read(*_PLAIN_DATES, "%d %m %Y", "%d %m %y")
    # Nobody puts the month first between full stops.
    month_first = day_first if "." in day else read(*_PLAIN_DATES, "%m %d %Y", "%m %d %y")
    return day_first, month_first, read(*_PLAIN_DATES, "%y %m %d")


def durations(
    cells: pl.Series, unit: str | None, decimal: str | None, likely: str | None
) -> pl.Series:
    """Seconds, from numbers in `unit` or from text with its own: PT4.5S, 0:01:05, 850 ms."""
    if isinstance(cells.dtype, pl.Duration):
        return divided(cells.dt.total_microseconds(), 1e6)
    seconds = numbers(cells, decimal, likely=likely)
    if unit == "ms":
        seconds = divided(seconds, 1000)
    for pattern in _DURATIONS:
        if (rest := unread(cells, seconds)).is_empty():
            break
        text = words(cells.gather(rest)).str.replace(r"([0-9]),([0-9])", "$1.$2")
        parts = text.str.extract_groups(pattern).struct.unnest().cast(pl.Float64)
        total = pl.sum_horizontal(pl.col(name) * _SECONDS_IN_PART[name] for name in parts.columns)
        found = pl.any_horizontal(pl.all().is_not_null())
        seconds = seconds.scatter(
            rest, parts.select(pl.when(found).then(total.round(9))).to_series()
        )
    return seconds
