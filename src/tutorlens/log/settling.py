"""What only the whole log can tell: units, the order of day and month, and empty columns."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.batch import Tally
from tutorlens.log.cells import blanked, comparable, divided, listed, names, quoted
from tutorlens.log.mapping import Plan
from tutorlens.log.options import SECONDS_IN, ReadOptions, option
from tutorlens.log.rows import EXTRA, OTHER_UNIT, USUAL_RESPONSE
from tutorlens.log.values import TEST_WORDS
from tutorlens.log.whole import Whole, union

ONE_TOPIC = "all"
LONGEST_RESPONSE = 3_600.0
"""Seconds. A learner who takes longer has left the desk."""
_EPOCH = (4.7e8, 4.1e9)  # 1985 to 2100
_SPREADSHEET_DAYS = (30_000, 60_000)  # 1982 to 2064
_SPREADSHEET_1970 = 25_569


def joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame from the batches, which may not all have the same columns."""
    labels = {name for one in frames for name, kind in one.schema.items() if kind == pl.Categorical}
    two_readings = any("time_day_first" in frame.columns for frame in frames)
    for place, frame in enumerate(frames):
        mixed = [column for column in frame if column.name in labels and column.dtype.is_float()]
        frame = frame.with_columns(names(column).cast(pl.Categorical) for column in mixed)
        if two_readings and "time" in frame.columns and "time_day_first" not in frame.columns:
            frame = frame.with_columns(time_day_first="time")
        frames[place] = frame
    return pl.concat(frames, how="diagonal", rechunk=False)


def check_selections(tally: Tally, plan: Plan, options: ReadOptions) -> None:
    """A value that no row has is a slip, and would change the result unnoticed."""
    asked = [
        (f"--{flag} {column}=", column, wanted)
        for flag in ("where", "test", "study")
        for column, wanted in getattr(options, flag).items()
    ]
    asked += [("--topic ", "@topic", options.topic), ("--right ", "@correct", options.right)]
    for flag, column, wanted in asked:
        seen = tally.seen.get(column, set() if "topic" in plan.recipes else {ONE_TOPIC})
        known = comparable(pl.Series([*seen, ""], dtype=pl.String))
        for value in wanted:
            if comparable(pl.Series([value])).item() not in known:
                raise InputError(
                    f"No row matches {flag}{value}. Choose from: {listed(sorted(seen)) or 'none'}."
                )


def settled(
    answers: pl.DataFrame, tally: Tally, plan: Plan, whole: Whole
) -> tuple[pl.DataFrame, list[str]]:
    """The rows with final units and no empty column, and notes on what was decided."""
    notes = list(_unmarked_tests(tally))
    if "response_time" in answers.columns:
        answers = answers.with_columns(_response_times(answers["response_time"], plan, whole))
        _refuse_mixed_units(tally)
    answers = _one_clock(answers, plan, notes, whole)
    filled = _filled(answers, whole)
    for name in answers.columns:
        is_optional = name != "correct" and not name.startswith(EXTRA)
        if is_optional and name not in filled:
            answers = answers.drop(name)
            if name in plan.recipes and name not in ("order", "answer_id"):
                notes.append(f"Column {quoted(plan.recipes[name])} has no usable {name}.")
    if "topic" not in answers.columns:
        answers = answers.with_columns(topic=pl.lit(ONE_TOPIC, pl.Categorical))
    return answers, notes


def _filled(answers: pl.DataFrame, whole: Whole) -> set[str]:
    return whole.pooled([column.name for column in answers if column.count()], union)


def _response_times(seconds: pl.Series, plan: Plan, whole: Whole) -> pl.Series:
    seconds = blanked(seconds, seconds <= 0)
    column = quoted(plan.recipes.get("response_time", "response_time"))
    counts = [(seconds < USUAL_RESPONSE[0]).sum(), (seconds > USUAL_RESPONSE[1]).sum()]
    fast, slow, timed = whole.pooled(np.array([*counts, seconds.count()]))
    if plan.response_unit is None and 2 * slow > timed:
        raise InputError(
            f"Column {column} has a median of {whole.median(seconds):,.0f}, which looks like "
            "milliseconds. Add --response-unit ms, or --response-unit s if it really is seconds."
        )
    if 2 * fast > timed:
        raise InputError(
            f"Column {column} has a median of {whole.median(seconds):.2g} s, faster than anyone "
            "answers. Add --response-unit s if it is in seconds, --decimal comma if 1.500 means "
            "1500, --decimal point if 1,500 does, or --column response_time= to do without."
        )
    return blanked(seconds, seconds > LONGEST_RESPONSE)


def _refuse_mixed_units(tally: Tally) -> None:
    if files := tally.seen.get(OTHER_UNIT):
        raise InputError(
            f"The response times in {listed(sorted(files), 3)} seem to be in another unit than the "
            "rest. Name the column response_time_ms or response_time_s in each file, and leave "
            "out --response-unit."
        )


def _one_clock(answers: pl.DataFrame, plan: Plan, notes: list[str], whole: Whole) -> pl.DataFrame:
    column = quoted(plan.recipes.get("time"))
    if "time_day_first" in answers.columns:
        answers = answers.with_columns(time=_day_or_month_first(answers, column, whole))
    if "time_number" in answers.columns and "time_number" in (filled := _filled(answers, whole)):
        time = _seconds_from_numbers(answers, plan, notes, whole)
        if "time" in filled:
            if not time.drop_nulls().is_between(1e8, 1e10).all():
                raise InputError(f"Column {column} mixes dates and numbers. Write all as dates.")
            time = time.fill_null(answers["time"])
        answers = answers.with_columns(time=time)
    if "time" in answers.columns and whole.pooled((answers["time"] > _EPOCH[0]).any(), any):
        # Beside real dates, 1970-01-01 and 0001-01-01 are how a database writes no date.
        answers = answers.with_columns(blanked(answers["time"], answers["time"] < 86_400))
    return answers.drop("time_day_first", "time_number", strict=False)


def _day_or_month_first(answers: pl.DataFrame, column: str, whole: Whole) -> pl.Series:
    month_first, day_first = answers["time"], answers["time_day_first"]
    only_month = whole.pooled((month_first.is_not_null() & day_first.is_null()).any(), any)
    only_day = whole.pooled((day_first.is_not_null() & month_first.is_null()).any(), any)
    if only_month and only_day:
        raise InputError(
            f"Column {column} has dates with the day first and others with the month first. "
            "Write them all as 2024-01-31; --dates day-first names the first that does not fit."
        )
    if only_month or only_day:
        return month_first if only_month else day_first
    either = answers.filter(month_first != day_first).select("row", "time_day_first", "time")
    _, *readings = whole.pooled(either.head(1), _in_input_order).row(0)
    one, other = (
        f"{datetime.fromtimestamp(reading, UTC):%d %B %Y}".lstrip("0") for reading in readings
    )
    raise InputError(
        f"The dates in column {column} can be read two ways: one is {one} or {other}. "
        "Add --dates day-first or --dates month-first."
    )


def _in_input_order(shares: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(shares).sort("row", maintain_order=True)


def _seconds_from_numbers(
    answers: pl.DataFrame, plan: Plan, notes: list[str], whole: Whole
) -> pl.Series:
    numbers, name = answers["time_number"], str(plan.recipes["time"])
    stride = max(1, whole.pooled(numbers.count()) // 10_000)
    chosen = answers["row"].hash() % stride == 0
    sample = whole.pooled(numbers.filter(chosen).drop_nulls(), pl.concat).sort()
    early, late = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    unit = plan.time_unit
    if unit is None:
        for low, high, pattern in ((19e6, 21e6, "%Y%m%d"), (19e12, 21e12, "%Y%m%d%H%M%S")):
            if low < early <= late < high:
                digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
                dates = digits.str.to_datetime(pattern, strict=False)
                if whole.pooled(dates.count() == numbers.count(), all):
                    return divided(dates.dt.epoch("us"), 1e6)
        if _SPREADSHEET_DAYS[0] < sample[0] <= sample[-1] < _SPREADSHEET_DAYS[1]:
            unit = "days"
        if not _since_1970(pl.Series([early, late])).has_nulls():
            return _since_1970(numbers)
    if unit is None:
        _refuse_unclear_clock(answers, name, whole)
        notes.append(
            f"Column {quoted(name)} holds numbers that are not dates. They were taken as seconds; "
            "--time-unit says otherwise."
        )
    if unit == "days":
        is_date = early > _SPREADSHEET_DAYS[0]
        return ((numbers - _SPREADSHEET_1970 * is_date) * SECONDS_IN["days"]).round(3)
    return divided(numbers, round(1 / SECONDS_IN[unit or "s"]))


def _since_1970(numbers: pl.Series) -> pl.Series:
    """Only one unit can give a date in `_EPOCH`, so each number shows its own."""
    seconds = numbers.clear(len(numbers))
    for unit in ("s", "ms", "us", "ns"):
        if seconds.count() < numbers.count():
            read = divided(numbers, round(1 / SECONDS_IN[unit]))
            seconds = read.zip_with(read.is_between(*_EPOCH), seconds)
    return seconds


def _refuse_unclear_clock(answers: pl.DataFrame, name: str, whole: Whole) -> None:
    """Small numbers may be a clock that starts at zero, or how long each answer took."""
    time, start = pl.col("time_number"), whole.pooled(answers["row"].head(1), pl.concat).min()
    first = whole.pooled(answers.filter(pl.col("row") < start + 200_000), _in_input_order)
    if "response_time" in answers.columns:
        gaps = first.sort("time_number").select(time.diff().over("learner")).to_series()
        gap, response = gaps.median(), first["response_time"].median()
        if isinstance(gap, float) and isinstance(response, float) and gap > 500 * response:
            raise InputError(
                f"Column {quoted(name)} moves by about {gap:,.0f} between answers that take "
                f"{response:.1f} s, so its unit is unclear. Add --time-unit ms or --time-unit s."
            )
    elif (first.select((time.diff().over("learner") < 0).mean()).item() or 0) > 0.25:
        raise InputError(
            f"Column {quoted(name)} holds small numbers that go up and down. If it is how long "
            f"each answer took, add {option('--column', f'response_time={name}')}. "
            "If it is when each was asked, add --time-unit s."
        )


def _unmarked_tests(tally: Tally) -> list[str]:
    notes = []
    for name, seen in tally.seen.items():
        tests = sorted(value for value in seen if re.match(TEST_WORDS, value, re.I))
        if name.startswith("@phase ") and 0 < len(tests) < len(seen):
            column = name.removeprefix("@phase ")
            fix = " ".join(option("--test", f"{column}={value}") for value in tests)
            notes.append(
                f"Rows with {listed(tests)} in column {quoted(column)} were read as practice. "
                f"If they are a test, and not the tutor's choice, add {fix}"
            )
    return notes
