from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tutorlens import read_log
from tutorlens.auditing.paper.states import _distinct, history_of


def features(log):
    rows = np.arange(log.answers.height)
    states = history_of(log, seed=0, holdout=0.2).states(log, rows, "t2d")
    return states.features[states.of_row]


def test_features_on_a_log_small_enough_to_read():
    rows = [
        ("ann", "maps", "a", None, "study", 0, "t2d"),
        ("ann", "maps", "a", 1, "test", 0, "t2d"),
        ("ann", "flags", "b", 0, "practice", 4, "d2t"),
        ("ann", "maps", "c", 0, "practice", 0, None),
        ("ann", "maps", "a", 1, "practice", 2, "t2d"),
        ("bob", "maps", "a", 1, "practice", 2, "d2t"),
    ]
    names = ["learner", "topic", "item", "correct", "role", "options", "direction"]
    log = read_log(pl.DataFrame(rows, names, orient="row"))
    two, three, four = np.log([2, 3, 4])
    expected = [
        [0.5, 0.5, 0, 0, 1, 1],
        [0.5, 0.5, 0, 0, 1, 1],
        [1, 0.5, 0, two, 0, 0],
        [1 / 2, 1, two, three, 1, 0],
        [1 / 3, 1 / 2, three, four, 0, 1],
        [0.5, 0.5, 0, 0, 0, 0],
    ]
    assert np.allclose(features(log), expected)
    practice = history_of(log, seed=0, holdout=0.2).practice
    assert {topic: list(rows) for topic, rows in practice.items()} == {
        "flags": [2],
        "maps": [3, 4, 5],
    }


def test_an_answer_in_two_topics_counts_once_and_is_not_its_own_history():
    log = read_log(
        pl.DataFrame(
            {"learner": "ann", "topic": list("xyx"), "item": list("aab"), "correct": [1, 1, 0]}
        )
    )
    log = replace(log, answers=log.answers.with_columns(copy=pl.Series([False, True, False])))
    assert np.allclose(features(log)[:, [0, 3]], [[0.5, 0], [0.5, 0], [1, np.log(2)]])


@pytest.mark.parametrize("seed", range(5))
def test_changing_later_rows_never_changes_earlier_features(seed):
    rng = np.random.default_rng(seed)
    size, cut = 90, int(rng.integers(1, 89))
    columns = {
        "learner": np.repeat(list("abc"), 30),
        "topic": rng.choice(list("xyz"), size),
        "item": np.arange(size).astype(str),
        "correct": rng.integers(2, size=size),
    }
    before = features(read_log(pl.DataFrame(columns)))
    columns["correct"][cut:] ^= 1
    columns["topic"][cut + 1 :] = rng.choice(list("xyz"), size - cut - 1)
    after = features(read_log(pl.DataFrame(columns)))
    assert np.array_equal(before[: cut + 1], after[: cut + 1])
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("holdout", [0.1, 0.2, 0.3])
def test_the_split_keeps_learners_whole_and_holds_out_its_share(holdout):
    frame = pl.DataFrame({"learner": np.repeat(range(4000), 2), "item": ["a", "b"] * 4000})
    log = read_log(frame.with_columns(correct=1))
    first, second = history_of(log, seed=0, holdout=holdout).held_out.reshape(-1, 2).T
    assert np.array_equal(first, second)
    assert first.mean() == pytest.approx(holdout, abs=0.025)


def test_states_stay_distinct_where_their_counts_overflow_one_word():
    table = np.random.default_rng(0).choice([0, 1, 2**31 - 1], size=(500, 4))
    example, of_row = _distinct(list(table.T))
    assert np.array_equal(table[example], np.unique(table, axis=0))
    assert np.array_equal(table[example][of_row], table)
