"""Only a real clock becomes `time`, and whatever stands in for one still gives the order."""

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, read_log

PLACE, TIME, TOOK = pl.int_range(pl.len()), pl.col("time"), pl.col("response_time")
EPOCH = 1_706_700_000


@pytest.fixture(params=range(3))
def steady(request):
    """Twelve learners with three sessions each, on a clock that starts at zero and runs on."""
    chance, rows = np.random.default_rng(request.param), 12 * 30
    frame = pl.DataFrame(
        {
            "learner": [f"u{row // 30:02}" for row in range(rows)],
            "topic": chance.choice(["x", "y"], rows),
            "item": chance.choice(list("abcde"), rows),
            "correct": chance.random(rows) < 0.7,
            "response_time": chance.lognormal(1.5, 0.4, rows).round(3),
            "session": np.arange(rows) % 30 // 10 + 9,
        }
    )
    return frame.with_columns(time=(TOOK + 1).cum_sum().shift(fill_value=0).over("learner"))


def restarted(frame):
    return frame.with_columns((TIME - TIME.min()).over("learner", "session"))


def assert_read_as(frame, original, *, clock):
    log = read_log(frame)
    assert log.answers["item"].to_list() == original["item"].to_list()
    assert log.has("time") == clock == ("time" in log.origin.columns)
    assert any("no clock" in note for note in log.notes) != clock
    return log


SAVED = {
    "as it is": lambda frame: frame,
    "without sessions": lambda frame: frame.drop("session"),
    "with neither sessions nor durations": lambda frame: frame.drop("session", "response_time"),
    "as blocks": lambda frame: frame.rename({"session": "Block"}),
    "shuffled": lambda frame: frame.sample(fraction=1, shuffle=True, seed=0),
    "newest first": lambda frame: frame.reverse(),
    "by time": lambda frame: frame.sort("time", maintain_order=True),
    "twice": lambda frame: pl.concat([frame, frame]),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_clock_that_restarts_is_told_from_one_that_runs_on(steady, how):
    assert_read_as(SAVED[how](restarted(steady)), steady, clock=False)
    assert_read_as(SAVED[how](steady), steady, clock=True)


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: frame.sort("item", maintain_order=True),
        lambda frame: frame.sort("topic", maintain_order=True),
        lambda frame: pl.concat([frame, frame]),
        lambda frame: frame.sort(TIME < 80, maintain_order=True),
    ],
)
def test_a_file_that_goes_back_in_time_may_still_have_a_clock(steady, saved):
    assert_read_as(saved(steady.drop("session")), steady, clock=True)


@pytest.mark.parametrize("without", [(), ("session",)])
def test_a_session_keeps_its_untimed_rows_in_place(steady, without):
    gaps = pl.when(PLACE % 20 > 0).then(TIME)
    frame = restarted(steady).with_columns(gaps, trial=PLACE % 10).drop(without)
    assert_read_as(frame, steady, clock=False)


def test_shuffled_sessions_that_have_no_order_are_refused(steady):
    named = pl.col("session").replace_strict({9: "first", 10: "later", 11: "final"})
    assert_read_as(restarted(steady).with_columns(named), steady, clock=False)
    with pytest.raises(InputError, match="starts again with each 'session'"):
        read_log(SAVED["shuffled"](restarted(steady).with_columns(named)))


@pytest.mark.parametrize(
    "time",
    [
        pl.lit(0),
        pl.lit("2024-01-31 14:05:09"),
        EPOCH + PLACE // 30 * 999,
        PLACE % 30,
        PLACE % 10,
        PLACE % 30 * 12 + PLACE // 30,
        pl.col("session"),
    ],
)
def test_a_constant_or_a_count_is_no_clock(steady, time):
    assert_read_as(steady.with_columns(time=time), steady, clock=False)


def test_a_count_still_sorts_and_a_unit_makes_it_a_clock(steady):
    counted = steady.with_columns(time=PLACE % 30)
    assert_read_as(SAVED["shuffled"](counted), steady, clock=False)
    assert read_log(counted, time_unit="days").answers["time"][1] == 86_400


def test_dates_are_preferred_to_minutes(steady):
    minutes = steady.with_columns(TIME / 60, birth_date=pl.lit("2001-02-03"))
    dated = minutes.with_columns(unix_time=(EPOCH + steady["time"]) * 1000)
    expected = steady["time"].to_numpy()
    assert read_log(dated).answers["time"].to_numpy() - EPOCH == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="Add time_unit='min'"):
        read_log(minutes)
    assert read_log(minutes, time_unit="min").answers["time"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "values", "advice"),
    [
        ("timestamp_s", (EPOCH + TIME) * 1000, "time_unit='ms'"),
        ("timestamp_ms", TIME, "time_unit='s'"),
        ("rt_sec", TOOK * 1000, "response_unit='ms'"),
    ],
)
def test_a_unit_that_the_values_contradict(steady, column, values, advice):
    replaced = "response_time" if column == "rt_sec" else "time"
    with pytest.raises(InputError, match=f"Add {advice}"):
        read_log(steady.with_columns(values.alias(column)).drop(replaced))
