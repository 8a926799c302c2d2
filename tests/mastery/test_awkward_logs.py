"""Logs whose order or repeats would mislead a plain item model."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from tutorlens import InputError, mastery

EASE = np.random.default_rng(3).normal(0, 1, 60)


def answered(item, chances, random):
    """A log and true levels. `chances` is (learners, answers or 1, items)."""
    chances = np.broadcast_to(chances, (*item.shape, chances.shape[2]))
    correct = random.random(item.shape) < np.take_along_axis(chances, item[..., None], 2)[..., 0]
    learner = np.repeat(np.arange(len(item)), item.shape[1])
    log = pl.DataFrame({"learner": learner, "item": item.ravel(), "correct": correct.ravel()})
    return log, chances.mean(axis=2)


def flashcards(count, random):
    known = random.random((count, 1, 10)) < expit(
        random.normal(1.3, 1.1, (count, 1, 1)) - EASE[:10]
    )
    return answered(random.integers(10, size=(count, 40)), np.where(known, 0.97, 0.1), random)


def one_order_with_learning(count, random):
    skill = random.normal(0.4, 1, (count, 1, 1)) + 0.07 * np.arange(40)[:, None]
    item = np.tile(np.arange(40), (count, 1))
    return answered(item, expit(skill + 0.6 * EASE[:40]), random)


@pytest.mark.parametrize("population", [flashcards, one_order_with_learning])
def test_new_learners_meet_the_rates(population):
    random = np.random.default_rng(1)
    rule = mastery.fit(population(800, random)[0], practice=False).rule
    new, level = population(4000, random)
    learner, _, decision, questions, _ = mastery.apply(rule, new).decisions
    gap = level[learner.cast(int).to_numpy(), questions.to_numpy() - 1] - 0.8
    passed = (decision == "mastered").to_numpy()
    assert passed[gap < -0.05].mean() < 0.13 and passed[gap > 0.05].mean() > 0.87


@pytest.fixture(scope="module")
def hard_items_last():
    random = np.random.default_rng(0)
    chances = expit(random.normal(0, 1.2, (300, 1, 1)) + np.repeat([1.2, -1], [9, 3]))
    return answered(np.tile(np.arange(12), (300, 1)), chances, random)[0]


def test_a_rule_needs_no_more_items_than_a_tutor_without_repeats_has(hard_items_last):
    rule = mastery.fit(hard_items_last, accuracy=0.6).rule
    assert len(rule.topics["all"].questions) == 12
    assert "continue" not in mastery.apply(rule, hard_items_last).decisions["decision"]


def test_the_advised_standard_is_on_the_scale_of_fit(hard_items_last):
    rule = mastery.fit(hard_items_last)
    result = mastery.compare(hard_items_last, median=True, margin=0.04, rule=rule)
    overall = hard_items_last.group_by("learner").agg(pl.mean("correct"))["correct"].median()
    assert result.standard.level == pytest.approx(1 / 3, abs=1e-3)
    assert result.standard_for_fit.level == pytest.approx(overall, abs=1e-3) and overall > 0.55
    said = " ".join(result.warnings)
    assert "stricter by these labels" in said and "fitted for an accuracy of 0.8" in said


@pytest.mark.parametrize("number", [np.float32, np.int16, Decimal])
def test_any_kind_of_number_gives_the_same_state(rule, number):
    start = rule.start("sums")
    state = rule.step(start, "1", True, number(15), options=number(4))
    assert state.to_json() == rule.step(start, "1", True, 15.0, options=4).to_json()


@pytest.mark.parametrize("field", ["seconds", "options"])
def test_what_is_no_number_is_named_or_missing(rule, field):
    start = rule.start("sums")
    assert rule.step(start, "1", True, **{field: np.nan}) == rule.step(start, "1", True)
    for given in ("slow", pd.NA, -1):
        with pytest.raises(InputError, match=f"{field}: found"):
            rule.step(start, "1", True, **{field: given})
