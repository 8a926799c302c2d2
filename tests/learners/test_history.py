"""Descriptions against plain counting, and the law that the future cannot reach them."""

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens.auditing.default.circumstances import find_circumstances
from tutorlens.learners import features, history
from tutorlens.learners.history import Supposed
from tutorlens.learners.ratings import Ratings
from tutorlens.learners.timeline import timelines

ITEMS = [f"q{number}" for number in range(6)]


def made_up(seed, rows=120):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "learner": np.sort(rng.integers(0, 4, rows)).astype(str),
            "item": rng.choice(ITEMS, rows),
            "correct": rng.random(rows) < 0.6,
            "time": 1.7e9 + np.cumsum(rng.choice([8.0, 40.0, 90_000.0], rows)),
            "response_time": rng.uniform(1, 7, rows),
            "options": rng.choice([0, 2, 4], rows),
            "role": rng.choice(["practice", "study"], rows, p=[0.9, 0.1]),
        }
    )


def history_of(frame, fitted_on):
    """`frame` described by what was fitted on another, as a held-out learner is."""

    def read(table):
        log = tutorlens.read_log(table)
        return log, timelines(log, {log.names("topic")[0]: ITEMS}).popitem()[1]

    concepts, everyone = pl.Series(["a", "a", "a", "b", "b", None]), np.ones(len(fitted_on), bool)
    circumstances = find_circumstances(*read(fitted_on), concepts, everyone)
    ratings = Ratings(np.linspace(-1, 1, 6), 1.0, np.ones(6), np.zeros(6))
    return circumstances.history(*read(frame), ratings, np.zeros(len(frame)))


def describe_all(known, rows=None):
    rows = np.arange(len(known.timeline)) if rows is None else rows
    return np.concatenate([chunk.copy() for _, chunk in known.describe(rows)])


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_gaps_match_plain_counting(seed):
    frame = made_up(seed)
    described = describe_all(history_of(frame, frame))[..., features.ITEM_BLOCK :]
    rows = frame.rows(named=True)
    for place, row in enumerate(rows):
        for number, item in enumerate(ITEMS):
            seen = [
                one
                for one in rows[:place]
                if (one["learner"], one["item"]) == (row["learner"], item)
            ]
            answers = [one["correct"] for one in seen if one["role"] == "practice"]
            gap = row["time"] - seen[-1]["time"] if seen else 0
            expected = [
                min(len(seen), 1),
                *np.log1p([sum(answers), len(answers) - sum(answers), gap]),
            ]
            assert described[place, number, :4] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_row_and_those_after_it_never_change_its_description(seed):
    frame, other = made_up(seed), made_up(seed + 100)
    cut = int(np.random.default_rng(seed).integers(10, 110))
    outcome = ["item", "correct", "response_time", "options"]
    changed = pl.concat([frame[:cut], frame[cut:].with_columns(other[cut:].select(outcome))])
    before, after = (describe_all(history_of(one, frame)) for one in (frame, changed))
    assert np.array_equal(before[: cut + 1], after[: cut + 1])
    assert not np.array_equal(before[cut + 1 :], after[cut + 1 :])


def test_chunks_and_skipped_rows_change_nothing(monkeypatch):
    known = history_of(made_up(0), made_up(0))
    whole, some = describe_all(known), np.arange(3, 120, 7)
    monkeypatch.setattr(history, "_PAIRS_PER_CHUNK", 13)
    assert np.array_equal(describe_all(known), whole)
    assert np.array_equal(describe_all(known, some), whole[some])


@pytest.mark.parametrize("correct", [False, True])
def test_a_supposed_answer_is_described_as_a_real_one_would_be(correct):
    start = (
        made_up(1).filter(learner="0").drop("response_time").with_columns(role=pl.lit("practice"))
    )
    last, now = len(start) - 1, start["time"][-1]
    real = start[-1:].with_columns(item=pl.lit("q1"), correct=correct, options=pl.lit(4, pl.Int64))
    happened = pl.concat([start[:-1], real, real.with_columns(time=pl.lit(now + 86400))])
    expected = describe_all(history_of(happened, start))[-1, :, : features.LIVE_CHANCE]
    supposed = Supposed(
        np.ones((1, 6), np.int32), np.full((1, 6), float(correct)), np.full((1, 6), 0.25)
    )
    candidates = np.arange(6, dtype=np.int32)[None]
    known = history_of(start, start)
    ((_, described),) = known.describe(np.array([last]), candidates, delay=86400, supposed=supposed)
    assert described[0, :, : features.LIVE_CHANCE] == pytest.approx(expected, abs=1e-6)
