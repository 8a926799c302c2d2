"""What only the whole log can tell: units, the order of day and month, and empty columns."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.cells import blanked, divided, listed, quoted
from tutorlens.log.clocks import first_rows, judged
from tutorlens.log.mapping import OURS, Plan
from tutorlens.log.options import SECONDS_IN, ReadOptions, option
from tutorlens.log.pooling import Whole, union
from tutorlens.log.rows import EXTRA, NO_TOPIC, OTHER_UNIT, USUAL_RESPONSE, RowCounts
from tutorlens.log.times import EPOCH
from tutorlens.log.values import ROLE

ONE_TOPIC = "all"
LONGEST_RESPONSE = 3_600.0
"""Seconds. A learner who takes longer has left the desk."""
_SPREADSHEET_DAYS = (30_000, 60_000)  # 1982 to 2064
_SPREADSHEET_1970 = 25_569


def infer_units(
    answers: pl.DataFrame, tally: RowCounts, plan: Plan, options: ReadOptions, whole: Whole
) -> tuple[pl.DataFrame, list[str], bool]:
    """The rows with final units and no empty column, notes, and whether `time` is a clock."""
    notes: list[str] = []
    if "response_time" in answers.columns:
        seconds = _response_times(answers, plan, options, whole)
        answers = answers.with_columns(seconds)
        _refuse_mixed_units(tally)
    on_the_clock: list[str] = []
    answers = _one_clock(answers, plan, options, on_the_clock, whole)
    filled = _filled(answers, whole)
    for name in answers.columns:
        is_optional = name != "correct" and not name.startswith(EXTRA)
        if is_optional and name not in filled:
            answers = answers.drop(name)
            if name in plan.recipes and name in OURS and name != "order":
                notes.append(f"Column {quoted(plan.recipes[name])} has no usable {name}.")
    fault = None
    if "time" in answers.columns:
        answers, fault = judged(answers, plan, whole)
    if fault:
        on_the_clock = [
            f"Column {quoted(plan.recipes['time'])} {fault}. So the log has an order and no "
            "clock, and says nothing about delays."
        ]
    if "topic" not in answers.columns or (
        plan.layout.topic_optional and whole.pooled((answers["topic"] == NO_TOPIC).all(), all)
    ):
        answers = answers.with_columns(topic=pl.lit(ONE_TOPIC, pl.Categorical))
    if "in_test" in answers.columns:
        answers = _with_tests(answers, plan, notes, whole)
    return answers.drop("session", strict=False), notes + on_the_clock, fault is None


def _with_tests(answers: pl.DataFrame, plan: Plan, notes: list[str], whole: Whole) -> pl.DataFrame:
    """A course may call all its questions tests. Only beside practice does the word mean more."""
    practice, in_test = answers["role"] == "practice", answers["in_test"]
    tests, others = whole.pooled(
        np.array([(practice & in_test).sum(), (practice & ~in_test).sum()])
    )
    if tests and others:
        role = pl.when(practice & in_test).then(pl.lit("test", ROLE)).otherwise("role")
        answers = answers.with_columns(role=role)
        notes.append(
            f"Rows that {listed(plan.tests)} marks as a test were read as one. If the tutor chose "
            "them, add --column role="
        )
    return answers.drop("in_test")


def _filled(answers: pl.DataFrame, whole: Whole) -> set[str]:
    return whole.pooled([column.name for column in answers if column.count()], union)


def _response_times(
    answers: pl.DataFrame, plan: Plan, options: ReadOptions, whole: Whole
) -> pl.Series:
    seconds = every = blanked(answers["response_time"], answers["response_time"] <= 0)
    if "first_response_at" in plan.recipes:
        seconds = every.filter(answers["correct"])  # The others were timed by their stamps.
    column = quoted(plan.recipes.get("response_time", "response_time"))
    counts = [(seconds < USUAL_RESPONSE[0]).sum(), (seconds > USUAL_RESPONSE[1]).sum()]
    fast, slow, timed = whole.pooled(np.array([*counts, seconds.count()]))
    # A unit in a column's name can be wrong, so only the user's own word settles it.
    if options.response_unit is None and 2 * slow > timed:
        median = whole.median(seconds)
        if plan.response_unit == "ms":
            raise InputError(
                f"Column {column} has a median of {median:,.0f} s if it is in milliseconds. Add "
                "--response-unit ms if answers do take so long, or --column response_time= to do "
                "without."
            )
        raise InputError(
            f"Column {column} has a median of {median:,.0f}, which looks like "
            "milliseconds. Add --response-unit ms, or --response-unit s if it really is seconds."
        )
    if 2 * fast > timed:
        in_seconds = "--response-unit s if it is in seconds, " * (plan.response_unit == "ms")
        raise InputError(
            f"Column {column} has a median of {whole.median(seconds):.2g} s, faster than anyone "
            f"answers. Add {in_seconds}--decimal comma if 1.500 means 1500, --decimal point if "
            "1,500 does, or --column response_time= to do without."
        )
    return blanked(every, every > LONGEST_RESPONSE)


def _refuse_mixed_units(tally: RowCounts) -> None:
    if files := tally.seen.get(OTHER_UNIT):
        raise InputError(
            f"The response times in {listed(sorted(files), 3)} seem to be in another unit than the "
            "rest. Name the column response_time_ms or response_time_s in each file, and leave "
            "out --response-unit."
        )


def _one_clock(
    answers: pl.DataFrame, plan: Plan, options: ReadOptions, notes: list[str], whole: Whole
) -> pl.DataFrame:
    column = quoted(plan.recipes.get("time"))
    if "time_day_first" in answers.columns:
        answers = answers.with_columns(time=_day_or_month_first(answers, column, whole))
    if "time_number" in answers.columns and "time_number" in (filled := _filled(answers, whole)):
        time = _seconds_from_numbers(answers, plan, options, notes, whole)
        if "time" in filled:
            if not time.drop_nulls().is_between(1e8, 1e10).all():
                raise InputError(f"Column {column} mixes dates and numbers. Write all as dates.")
            time = time.fill_null(answers["time"])
        answers = answers.with_columns(time=time)
    if "time" in answers.columns and whole.pooled((answers["time"] > EPOCH[0]).any(), any):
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
    _, *readings = first_rows(either, whole, 1).row(0)
    one, other = (
        f"{datetime.fromtimestamp(reading, UTC):%d %B %Y}".lstrip("0") for reading in readings
    )
    raise InputError(
        f"The dates in column {column} can be read two ways: one is {one} or {other}. "
        "Add --dates day-first or --dates month-first."
    )


def _seconds_from_numbers(
    answers: pl.DataFrame, plan: Plan, options: ReadOptions, notes: list[str], whole: Whole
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
    if unit not in (None, "days") and early * SECONDS_IN[unit or "s"] > EPOCH[1]:
        fits = [one for one in SECONDS_IN if EPOCH[0] < early * SECONDS_IN[one] < EPOCH[1]]
        raise InputError(
            f"Column {quoted(name)} holds {early:.0f}, which in {unit} is no date before 2100. "
            f"Add {f'--time-unit {fits[0]}' if fits else '--column time= to do without'}."
        )
    if unit != "days" and options.time_unit is None and not plan.layout.bundles:
        _refuse_unclear_clock(answers, name, unit, whole)
    if unit is None:
        notes.append(
            f"Column {quoted(name)} holds numbers that are not dates. They were taken as seconds; "
            "--time-unit says otherwise."
        )
    if unit == "days":
        is_date = early > _SPREADSHEET_DAYS[0]
        return ((numbers - _SPREADSHEET_1970 * is_date) * SECONDS_IN["days"]).round(3)
    return numbers * 60 if unit == "min" else divided(numbers, round(1 / SECONDS_IN[unit or "s"]))


def _since_1970(numbers: pl.Series) -> pl.Series:
    """Only one unit can give a date in `EPOCH`, so each number shows its own."""
    seconds = numbers.clear(len(numbers))
    for unit in ("s", "ms", "us", "ns"):
        if seconds.count() < numbers.count():
            read = divided(numbers, round(1 / SECONDS_IN[unit]))
            seconds = read.zip_with(read.is_between(*EPOCH), seconds)
    return seconds


def _refuse_unclear_clock(answers: pl.DataFrame, name: str, unit: str | None, whole: Whole) -> None:
    """Small numbers may be a clock that starts at zero, or how long each answer took."""
    time, first = pl.col("time_number"), first_rows(answers, whole)
    sitting = [column for column in ("learner", "session") if column in first.columns]
    if "response_time" in answers.columns:
        gaps = first.sort("time_number").select(time.diff().over(sitting)).to_series()
        gap, response = gaps.filter(gaps > 0).median(), first["response_time"].median()
        if not (isinstance(gap, float) and isinstance(response, float)):
            return
        # Answers cannot follow one another ten times faster than they are given. A step of 1 is
        # a count.
        too_fast = gap != 1 and gap * SECONDS_IN[unit or "s"] < response / 10
        if too_fast or (
            unit is None and gap > 500 * response and 2 * (gaps > 0).sum() > gaps.count()
        ):
            likely = min(SECONDS_IN, key=lambda one: abs(np.log(gap * SECONDS_IN[one] / response)))
            raise InputError(
                f"Column {quoted(name)} moves by about {gap:,.6g} between answers that take "
                f"{response:.1f} s, so its unit is unclear. Add --time-unit {likely} or "
                f"--time-unit {unit or 's'}."
            )
    elif unit is None and (first.select((time.diff().over(sitting) < 0).mean()).item() or 0) > 0.25:
        raise InputError(
            f"Column {quoted(name)} holds small numbers that go up and down. If it is how long "
            f"each answer took, add {option('--column', f'response_time={name}')}. "
            "If it is when each was asked, add --time-unit s."
        )
