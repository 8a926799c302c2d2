"""The logs are what the settings say, and each tutor chooses from the log alone."""

import math
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, simulate
from tutorlens.simulation import practice
from tutorlens.simulation.export import checksum

SECONDS = pl.col("time").dt.epoch("ms") / 1000
RELEASED = [
    ("random", "all-or-nothing", "3a29efd13f47aedcceadd48ce5c42a85"),
    ("softmax", "clusters", "239709b3c4d427b0b59b1b7d6112de28"),
    ("argmax", "hard-teaches-more", "c7fd24d1a78132ec8f6fd97819509938"),
    ("geography", "erratic", "92a27ab3dfadf333b91ed3f85e6225cb"),
]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


class PlainTutor:
    """The geography tutor's published rules, written out with no knowledge of the simulator."""

    def __init__(self):
        self.skill, self.difficulty = defaultdict(float), defaultdict(float)
        self.first_answers = defaultdict(int)
        self.record = {}

    def chance(self, learner, item, now):
        if (learner, item) not in self.record:
            return sigmoid(self.skill[learner] - self.difficulty[item])
        knowledge, last, _ = self.record[learner, item]
        return sigmoid(knowledge + 80 / (now - last))

    def score(self, learner, item, now, target):
        p = self.chance(learner, item, now)
        _, last, count = self.record.get((learner, item), (0, -math.inf, 0))
        closeness = min(p / target, (1 - p) / (1 - target))
        novelty = 0.5 / math.sqrt(count) if count else 1
        return 10 * closeness + 10 * min(1, (now - last) / 120) + 7.5 * novelty

    def update(self, row):
        learner, item, right = row["learner"], row["item"], row["correct"]
        error = right - self.chance(learner, item, row["time"])
        prior = self.skill[learner] - self.difficulty[item]
        knowledge, _, count = self.record.get((learner, item), (prior, 0, 0))
        if not count:
            self.skill[learner] += 0.8 / (1 + 0.05 * self.first_answers[learner]) * error
            self.difficulty[item] -= 0.8 / (1 + 0.05 * self.first_answers[item]) * error
            self.first_answers[learner] += 1
            self.first_answers[item] += 1
        knowledge += (3.4 if right else 0.3) * error
        self.record[learner, item] = knowledge, row["time"] + row["response_time"], count + 1


def test_geography_follows_its_rules():
    frame = simulate(tutor="geography", rows=4000, items=15, propensity=True, ratings=True).frame
    pause = (pl.col("time").shift(-1) - pl.col("time") - pl.col("response_time")).over("learner")
    frame = frame.with_columns(time=SECONDS).with_columns(
        goes_on=pause < 60, number=pl.int_range(pl.len()).over("learner")
    )
    tutor, on_screen, items = PlainTutor(), {}, frame["item"].unique().to_list()
    for row in frame.iter_rows(named=True):
        learner, item, target = row["learner"], row["item"], float(row["arm"][-4:])
        shown = on_screen.pop(learner, None)
        now, options = (shown or row)["time"], 0
        assert row["learner_rating"] == pytest.approx(tutor.skill[learner], abs=1e-5)
        assert row["item_rating"] == pytest.approx(tutor.difficulty[item], abs=1e-5)
        assert row["probe"] == (row["number"] % 10 == 0)
        if row["probe"]:
            assert row["propensity"] == pytest.approx(1 / 15)
        else:
            free = [other for other in items if not shown or other != shown["item"]]
            scores = {other: tutor.score(learner, other, now, target) for other in free}
            assert scores[item] == pytest.approx(max(scores.values()), abs=1e-6)
            p = tutor.chance(learner, item, now)
            guess = min(0.5, max(0, target - p) / (1 - p))
            if guess and round(1 / guess) <= 6:
                options = round(1 / guess)
        assert row["options"] == (options or (6 if row["direction"] == "name" else 0))
        if shown:
            tutor.update(shown)
        if row["goes_on"]:
            on_screen[learner] = row
        else:
            tutor.update(row)
    assert frame["arm"].n_unique() == 4
    assert set(frame["options"]) == {0, 2, 3, 4, 5, 6}
    assert (frame["direction"] == "name").mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["softmax", "argmax"])
def test_propensities_can_be_worked_out_from_the_log(name):
    frame = simulate(tutor=name, rows=1500, items=12, target=0.7, propensity=True).frame
    tutor, items = PlainTutor(), frame["item"].unique().to_list()
    for row in frame.with_columns(time=SECONDS).iter_rows(named=True):
        scores = np.array([tutor.score(row["learner"], item, row["time"], 0.7) for item in items])
        odds = np.exp(scores / 2) if name == "softmax" else scores == scores.max()
        expected = odds[items.index(row["item"])] / odds.sum()
        assert row["propensity"] == pytest.approx(expected, rel=1e-4)
        tutor.update(row)


@pytest.mark.parametrize("tutor", ["random", "softmax"])
def test_items_are_drawn_as_often_as_their_propensities_say(tutor):
    frame = simulate(tutor=tutor, rows=100_000, items=8, temperature=4, propensity=True).frame
    weights = frame["item"].to_dummies().to_numpy() / frame["propensity"].to_numpy()[:, None]
    errors = weights.std(axis=0) / math.sqrt(frame.height)
    assert (errors < 0.03).all()
    assert (np.abs(weights.mean(axis=0) - 1) < 4 * errors).all()


def test_the_seed_alone_decides_the_log(monkeypatch):
    options = {"tutor": "geography", "rows": 5000, "topics": 2}
    frame = simulate(**options, seed=3).frame
    assert not frame.equals(simulate(**options, seed=4).frame)
    monkeypatch.setattr(practice, "CELLS_PER_CHUNK", 1000)
    assert frame.equals(simulate(**options, seed=np.int64(3)).frame)


@pytest.mark.parametrize(("tutor", "kind", "digest"), RELEASED)
def test_a_seed_gives_the_log_that_it_gave_in_the_first_release(tutor, kind, digest):
    assert checksum(simulate(tutor=tutor, learners=kind, rows=2000, items=[8, 13]).topics) == digest


def test_a_streak_ends_the_topic_and_the_log_still_has_its_rows():
    frame = simulate(tutor="random", streak=3, rows=9000, topics=3).frame
    assert frame["topic"].value_counts()["count"].to_list() == [3000] * 3
    three = (pl.col("correct").cast(pl.Int8).rolling_sum(3) == 3).over("learner", "topic")
    ends = frame.select(three=three, last=pl.struct("learner", "topic").is_last_distinct())
    assert ends.filter("three")["last"].all()
    assert ends.filter("last")["three"].mean() > 0.5


def test_people_drop_out_after_misses_only():
    frame = simulate(dropout=0.2, median_answers=2000, rows=50_000).frame
    left = frame.group_by("correct").agg(
        pl.col("time").is_in(frame.group_by("learner").last()["time"].implode()).mean()
    )
    assert dict(left.rows()) == pytest.approx({False: 0.2, True: 0.0}, abs=0.01)


def test_the_log_looks_like_an_export():
    simulation = simulate(rows=60_001, items=[10, 25, 40])
    frame = simulation.frame
    assert frame.columns == ["learner", "topic", "item", "correct", "time", "response_time"]
    assert frame.height == simulation.log.answers.height == 60_001
    assert frame["time"].is_sorted()
    sizes = frame.group_by("topic").agg(pl.col("item").n_unique()).sort("topic")
    assert sizes["item"].to_list() == [10, 25, 40]
    lengths = frame.group_by("learner", "topic").len()["len"]
    assert 26 <= lengths.median() <= 34
    assert lengths.max() > 300
    assert frame["learner"].n_unique() < len(lengths)
    pauses = frame.select((SECONDS.shift(-1) - SECONDS - pl.col("response_time")).over("learner"))
    assert pauses.to_series().min() > 0.9
    assert pauses.to_series().max() > 3 * 86400


def test_no_repeats_means_none():
    for tutor in ("random", "softmax", "argmax", "geography"):
        frame = simulate(tutor=tutor, rows=3000, items=25, repeats=False).frame
        assert frame.n_unique(["learner", "item"]) == 3000


def test_a_later_tutor_takes_over_on_its_day():
    frame = simulate(tutor="argmax", later_tutor="random", change_at=1 / 3, propensity=True).frame
    is_late = pl.col("time") >= pl.datetime(2025, 2, 5)
    assert set(frame.filter(is_late)["propensity"]) == {1 / 40}
    assert frame.filter(~is_late)["propensity"].median() == 1


def test_knowledge_of_a_concept_goes_together_only_in_clusters():
    def likeness(kind):
        frame = simulate(tutor="random", learners=kind, rows=60_000, items=20, concepts=True).frame
        first = frame.unique(["learner", "item"], keep="first").with_columns(
            left=pl.col("correct") - pl.col("correct").mean().over("item")
        )
        pairs = first.join(first, on="learner").filter(pl.col("item") != pl.col("item_right"))
        together = pairs.group_by(same=pl.col("concept") == pl.col("concept_right"))
        return together.agg(pl.corr("left", "left_right")).sort("same")["left"].diff()[1]

    assert abs(likeness("gradual")) < 0.03
    assert likeness("clusters") > 0.1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tutor": "best"}, "geography"),
        ({"later_tutor": "best"}, "geography"),
        ({"learners": "robots"}, "gradual"),
        ({"rows": 0}, "rows"),
        ({"rows": 10**12}, "rows"),
        ({"items": 1}, "items"),
        ({"items": []}, "topics"),
        ({"items": [5, 6], "topics": 3}, "3 topics"),
        ({"target": 75}, "target"),
        ({"tutor": "study-first", "rows": 2}, "study row"),
        ({"dropout": 5}, "dropout"),
        ({"streak": 2.5}, "streak"),
        ({"tutor": "curriculum", "repeats": False}, "needs to repeat"),
        ({"later_tutor": "study-first"}, "cannot take over"),
        ({"temperature": math.nan}, "temperature"),
    ],
)
def test_bad_settings_are_named(options, named):
    with pytest.raises(InputError, match=named):
        simulate(**options)
