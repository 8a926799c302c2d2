"""Files that could be read in a plausible but wrong way."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from tutorlens import InputError, read_log

MOMENT = datetime(2024, 1, 31, 14, 5, tzinfo=UTC).timestamp()


def log_with(**columns):
    rows = len(next(iter(columns.values())))
    return pl.DataFrame({"learner": ["a"] * rows, "item": range(rows), "correct": 1} | columns)


def read(ours, frame, **options):
    return read_log(frame, **options).answers.sort("row")[ours].to_list()


@pytest.mark.parametrize(
    "written",
    [
        "2024/01/31 9:05:00 AM EST",
        "2024-01-31 16:05:00 CEST",
        "2024-01-31 09:05:00 -0500 EST",
        "2024-01-31T15:05:00+01:00[Europe/Paris]",
        "Wed Jan 31 14:05:00 2024",
        "Wed Jan 31 06:05:00 PST 2024",
        "31JAN2024:14:05:00",
        "20240131T140500Z",
        "31.1.2024 14.05.00",
        "2024-01-31_14h05.00.000",
    ],
)
def test_spellings_of_one_moment(written):
    assert read("time", log_with(time=[written])) == [MOMENT]


def test_a_short_year_may_come_first():
    frame = log_with(time=["24-01-31 14:05", "24-02-01 14:05"])
    with pytest.raises(InputError, match="dates='year-first'"):
        read_log(frame)
    assert read("time", frame, dates="year-first") == [MOMENT, MOMENT + 86_400]
    last = log_with(time=["31-01-24 14:05", "01-02-24 14:05"])
    assert read("time", last) == [MOMENT, MOMENT + 86_400]


def test_each_count_since_1970_has_its_own_unit():
    frame = log_with(time=[MOMENT, (MOMENT + 1) * 1e3, (MOMENT + 2) * 1e6])
    assert read("time", frame) == [MOMENT, MOMENT + 1, MOMENT + 2]


@pytest.mark.parametrize("nothing", ["1970-01-01 00:00:00", "0001-01-01 00:00:00"])
def test_a_placeholder_date_is_no_time(nothing):
    frame = log_with(time=["2024-01-31 14:05:00", nothing, "2024-01-31 14:05:09"])
    assert read("time", frame) == [MOMENT, MOMENT, MOMENT + 9]


def test_a_clock_may_start_in_1970():
    assert read("time", log_with(time=["1970-01-01 00:00:00", "1970-01-01 00:00:09"])) == [0, 9]


def test_newest_first_is_reversed_within_a_minute_too():
    minutes = [f"2024-01-31 14:0{minute}" for minute in (0, 1, 1, 1, 2, 2)]
    log = read_log(log_with(time=minutes).reverse())
    assert log.answers["item"].to_list() == list("012345")


def test_an_unused_time_column_is_pointed_out():
    frame = log_with(candidates=[3], LoggedAt=["2024-01-31"])
    assert read_log(frame).notes[0].endswith("add --column time=LoggedAt")
    assert read_log(frame, columns={"time": None}).notes == ()


@pytest.mark.parametrize(("mark", "decimal"), [(".", "comma"), (",", "point")])
def test_thousands_are_not_taken_for_decimals(saved, mark, decimal):
    path = saved(log_with(rt_ms=[f"1{mark}500", "950", f"12{mark}250"]).write_csv(separator=";"))
    with pytest.raises(InputError, match=f"decimal='{decimal}'"):
        read_log(path)
    assert read("response_time", path, decimal=decimal) == [1.5, 0.95, 12.25]


@pytest.mark.parametrize(("unit", "usual", "odd"), [(None, 2.5, 2500), ("ms", 2500, 2.5)])
def test_one_file_in_another_unit_is_refused(saved, unit, usual, odd):
    first = saved(log_with(rt=[usual] * 60).write_csv(), "may.csv")
    second = saved(log_with(rt=[odd] * 25).write_csv(), "june.csv")
    with pytest.raises(InputError, match="another unit"):
        read_log([first, second], response_unit=unit)


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("RESPONSETIMEMS", "123000"),
        ("duration", "2 mins 3 secs"),
        ("duration", "P0Y0M0DT0H2M3S"),
        ("duration", "0 hours 2 minutes 3 seconds"),
    ],
)
def test_spellings_of_one_duration(column, written):
    assert read("response_time", log_with(**{column: [written]})) == [123]


@pytest.mark.parametrize("column", ["learner", "item", "time"])
def test_numbers_that_a_spreadsheet_cut_short_are_refused(column):
    with pytest.raises(InputError, match=f"row 1: column '{column}'.*cut short"):
        read_log(log_with(**{column: ["1.70671E+12"] * 2}))


def test_quotation_marks_in_plain_tab_separated_text(saved):
    path = saved('user\titem\tcorrect\na\t"To be" or not\t1\na\t"open\t0\na\tshut"\t1\n')
    assert read("item", path) == ['"To be" or not', '"open', 'shut"']


def test_long_text_in_an_unused_column_is_passed_over(saved):
    assert read("item", saved(f'user,item,correct,essay\na, "b",1,{"x" * 200_000}\n')) == ["b"]


def test_a_pandas_column_that_arrow_cannot_hold():
    frame = pd.DataFrame({"user": ["a"], "item": ["b"], "correct": [1], "phasor": [1j]})
    assert read("item", frame) == ["b"]
