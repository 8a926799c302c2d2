"""Each tutor's choices and propensities follow from the log, by its rule written out plainly."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest

from tutorlens import simulate

SIZE = 13
ALL = range(SIZE)


@dataclass
class Past:
    """One learner's rows so far, and what the tutor was told."""

    stated: np.ndarray
    rows: list = field(default_factory=list)

    def of(self, item):
        return [row for row in self.rows if row["item"] == item]

    def run(self, item):
        marks = "".join("1" if row["correct"] else "0" for row in self.of(item))
        return len(marks) - len(marks.rstrip("1"))

    def misses(self, item):
        return sum(row["correct"] is False for row in self.of(item))

    @property
    def last(self):
        return self.rows[-1]["item"] if self.rows else None

    @property
    def new(self):
        return [item for item in ALL if not self.of(item)]


def best(items, key):
    top = max(map(key, items))
    return {item: 1 for item in items if key(item) == top}


def leitner(past, now):
    box = {item: min(past.run(item), 4) for item in ALL if past.of(item)}
    wait = {i: past.of(i)[-1]["n"] + [4, 8, 16, 32, 64][box[i]] - now["n"] for i in box}
    if due := [item for item in box if wait[item] <= 0]:
        return best(due, lambda item: (-box[item], -wait[item]))
    return dict.fromkeys(past.new, 1) or best(box, lambda item: -wait[item])


def sm2(past, now):
    due = {}
    for item in set(ALL) - set(past.new):
        run, ease = past.run(item), max(1.3, 2.5 - 0.2 * past.misses(item))
        days = [1 / 1440, 1, 6][run] if run < 3 else 6 * ease ** min(run - 2, 20)
        due[item] = past.of(item)[-1]["time"] + 86400 * days
    if past.new and not any(time <= now["time"] for time in due.values()):
        return {past.new[0]: 1}
    return best(due, lambda item: -due[item])


def weakest(past, now):
    others = [item for item in ALL if item != past.last]
    return best(others, lambda item: (past.misses(item) + 1) / (len(past.of(item)) + 2))


def adaptive_test(past, now):
    right, asked = sum(row["correct"] for row in past.rows), [row["item"] for row in past.rows]
    estimate = math.log((right + 1) / (len(asked) - right + 1))
    estimate += past.stated[asked].mean() if asked else 0
    assert now["learner_rating"] == pytest.approx(estimate, abs=1e-5)
    return best(past.new, lambda item: -abs(past.stated[item] - estimate))


def retry(past, now):
    return {past.last: 1} if past.rows and not past.rows[-1]["correct"] else dict.fromkeys(ALL, 1)


def study_first(past, now):
    right = sum(bool(row["correct"]) for row in past.rows)
    studies = bool(past.new) and SIZE - len(past.new) < 3 + right // 2
    assert (now["role"] == "study") == studies == (now["correct"] is None)
    if studies:
        return dict.fromkeys(past.new, 1)
    studied = set(ALL) - set(past.new)
    return {i: math.exp(-4 if i == past.last else -min(past.run(i), 3)) for i in studied}


def curriculum(past, now):
    done = {row["item"] for row in past.rows if row["correct"]}
    unlocked = ALL if done >= set(range(5)) else range(5)
    return {i: 1 if i in done or i == past.last else math.exp(2.5) for i in unlocked}


def placement(past, now):
    return {i: math.exp(-1.5 * abs(past.stated[i] + 0.5 - now["learner_rating"])) for i in ALL}


RULES = {
    "leitner": leitner,
    "sm-2": sm2,
    "weakest": weakest,
    "adaptive-test": adaptive_test,
    "retry": retry,
    "study-first": study_first,
    "curriculum": curriculum,
    "placement": placement,
    "fixed-order": lambda past, now: {now["n"] % SIZE: 1},
    "blocked": lambda past, now: {i: 1 for i in ALL if i // 5 == now["n"] // 10 % 3},
}


@pytest.mark.parametrize("kind", ["gradual", "no-learning"])
@pytest.mark.parametrize("tutor", RULES)
def test_a_tutor_follows_its_rule(tutor, kind):
    simulation = simulate(
        tutor=tutor, learners=kind, rows=700, items=SIZE, propensity=True, ratings=True
    )
    frame = simulation.frame.with_columns(
        item=pl.col("item").to_physical(),
        time=pl.col("time").dt.epoch("ms") / 1000,
        n=pl.int_range(pl.len()).over("learner"),
    )
    pasts = defaultdict(lambda: Past(simulation.topics[0].items["stated_difficulty"]))
    for row in frame.iter_rows(named=True):
        odds = RULES[tutor](pasts[row["learner"]], row)
        assert row["propensity"] == pytest.approx(odds[row["item"]] / sum(odds.values()), rel=1e-4)
        pasts[row["learner"]].rows.append(row)


@pytest.mark.parametrize("tutor", ["tracks", "placement"])
def test_stronger_learners_get_harder_items_and_only_a_placement_is_logged(tutor):
    simulation = simulate(tutor=tutor, learners="no-learning", rows=20_000)
    (topic,) = simulation.topics
    skill = topic.learners["skill"][topic.answers["learner"]]
    assert np.corrcoef(skill, topic.items["difficulty"][topic.answers["item"]])[0, 1] > 0.25
    assert ("learner_rating" in simulation.frame.columns) == (tutor == "placement")
