"""Policies, seen through the choices that an audit lists."""

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens import InputError


@pytest.fixture(scope="module")
def frame():
    return tutorlens.simulate(tutor="random", rows=3000, items=8).frame.cast({"item": str})


def choices(frame, *policies, **options):
    return tutorlens.audit(
        frame, policies=policies, rewards="correct", choices=True, **options
    ).choices


def chosen_sets(table):
    return dict(table.group_by("row").agg(pl.col("item").sort()).rows())


def test_least_practised_shares_ties_as_plain_counting_does(frame):
    listed = choices(frame, "least-practised")
    counts, expected = {}, {}
    for row, (learner, item) in enumerate(frame["learner", "item"].rows()):
        own = counts.setdefault(learner, dict.fromkeys(sorted(set(frame["item"])), 0))
        expected[row] = [name for name, count in own.items() if count == min(own.values())]
        own[item] += 1
    assert chosen_sets(listed) == expected
    assert np.allclose(listed.select(pl.col("probability") * pl.len().over("row")), 1)


def test_a_function_sees_the_histories_and_can_rebuild_the_built_in_policies(frame):
    def fewest(histories):
        least = histories.answers == histories.answers.min(axis=1, keepdims=True)
        assert np.array_equal(np.isinf(histories.seconds_since), histories.answers == 0)
        assert np.array_equal(histories.answers.sum(axis=1), histories.position)
        return least / least.sum(axis=1, keepdims=True)

    def surest(histories):
        return np.eye(8)[histories.success.argmax(axis=1)]

    result = tutorlens.audit(
        frame, policies=[fewest, surest, "least-practised", "easiest"], rewards="correct"
    )
    assert result.finding("fewest")["lift"] == pytest.approx(
        result.finding("least-practised")["lift"]
    )
    assert result.finding("surest")["lift"] == pytest.approx(result.finding("easiest")["lift"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda histories: histories.eligible * 0.1, "sum to 0.8"),
        (lambda histories: np.full(3, 1 / 3), "shape"),
        (lambda histories: np.full(8, np.nan), "sum to nan"),
        (lambda histories: np.r_[2, -1, np.zeros(6)], "least being -1"),
        (lambda histories: {"Atlantis": 1.0}, "'Atlantis'"),
        (lambda histories: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(frame, function, message):
    with pytest.raises(InputError, match=message):
        choices(frame, function)


@pytest.mark.parametrize(
    "text", ["item,weight\n{0},3\n{1},1\n", "\ufeffItem ; Weight\r\n{0};1,5\r\n\r\n{1};0,5\r\n"]
)
def test_weights_are_followed_in_proportion(frame, tmp_path, text):
    names = sorted(set(frame["item"]))
    (tmp_path / "w.csv").write_text(text.format(*names))
    listed = choices(frame, f"weights:{tmp_path / 'w.csv'}")
    assert set(listed["item", "probability"].rows()) == {(names[0], 0.75), (names[1], 0.25)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,weight\nAtlantis,1\n", "'Atlantis'"),
        ("item,weight\n{0},-1\n", "0 or more"),
        ("item,weight\n{0},lots\n", "lots"),
        ("item,weight\n{0},1\n{0},2\n", "more than once"),
        ("item,weight\n{0},0\n", "no weight"),
        ("item,share\n{0},1\n", "needs item,weight"),
    ],
)
def test_faulty_weights_are_refused(frame, tmp_path, text, message):
    (tmp_path / "w.csv").write_text(text.format(frame["item"][0]))
    with pytest.raises(InputError, match=message):
        choices(frame, f"weights:{tmp_path / 'w.csv'}")


@pytest.mark.parametrize(
    "name", ["random", "target:1.5", "target:x", "python:nowhere:f", "weights:"]
)
def test_an_unknown_policy_is_refused(frame, name):
    with pytest.raises(InputError, match=name):
        choices(frame, name)


def test_without_repeats_only_unanswered_items_are_eligible():
    frame = tutorlens.simulate(tutor="softmax", rows=3000, items=40, repeats=False).frame
    answered, listed = {}, chosen_sets(choices(frame, "uniform"))
    for row, (learner, item) in enumerate(frame["learner", "item"].rows()):
        assert listed[row] == sorted(set(frame["item"]) - answered.setdefault(learner, set()))
        answered[learner].add(item)
    assert choices(frame, "uniform", repeats="yes").height == 3000 * 40


def test_learners_keep_to_their_own_pool(frame):
    pool = (pl.col("learner").rank("dense") % 2).cast(str)
    split = frame.with_columns(item=pool + pl.col("item"), pool=pool).with_row_index("row")
    listed = choices(split.drop("row"), "uniform").join(split["row", "pool"], on="row")
    assert listed.height == 3000 * 8
    assert (listed["item"].str.head(1) == listed["pool"]).all()


def test_an_item_is_eligible_only_while_it_was_in_use(frame):
    names, middle = sorted(set(frame["item"])), frame["time"][1500]
    renamed = pl.when(pl.col("item") == names[0], pl.col("time") > middle).then(pl.lit("new"))
    listed = choices(frame.with_columns(item=renamed.otherwise("item")), "uniform")
    assert (
        listed.filter(item="new")["row"].min() > 1500 >= listed.filter(item=names[0])["row"].max()
    )
    assert listed.filter(item=names[1]).height == 3000


def test_a_function_that_wants_no_eligible_item_is_told(frame):
    with pytest.raises(InputError, match="not eligible"):
        choices(frame, lambda histories: np.eye(8)[0], repeats="no")
