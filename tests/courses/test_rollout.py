from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from tutorlens.courses import kernels
from tutorlens.courses.course import Course, Sittings
from tutorlens.courses.rollout import Stage
from tutorlens.model.batch import BatchModel
from tutorlens.policies import spaced
from tutorlens.policies.choosing import Policy
from tutorlens.policies.order import Gate
from tutorlens.policies.scheduling import Schedule

LEARNERS = 1500
WORLD = np.zeros(LEARNERS, np.int32)
SITTINGS = Sittings(
    np.arange(LEARNERS + 1) * 2, np.tile([0, 9e4], LEARNERS), np.full(2 * LEARNERS, 90.0)
)


@pytest.fixture(scope="module")
def stage(policy):
    [model], place = BatchModel.forms_of(policy.model), np.arange(15, dtype=np.int32)
    gate = Gate("second", "first", False, place[5:10], place[:5], np.array([4, 1, 3, 1]))
    rules = place == 2, place == 14, 6.0 * (place > 10), [gate]
    return Stage(Course("topic1", place, True, *rules, delay=86_400.0), [model], model)


@pytest.fixture(scope="module")
def schedule(policy, stage):
    own = Schedule.of(policy, "topic1", list(policy.topics["topic1"].items)[:15])
    soft = np.maximum(own.table, -6) / 3
    return replace(own, table=soft, studied_first=stage.course.studied_first)


def test_the_compiled_rollout_agrees_with_the_general_one(stage, schedule):
    fast = stage.run(schedule, SITTINGS, WORLD, np.random.default_rng(0))
    general = Policy("any", "", lambda histories: schedule(histories))
    slow = stage.roll_out(general, SITTINGS, WORLD, np.random.default_rng(1))
    error = np.sqrt(2 / LEARNERS) * fast.tallies.std(axis=0)
    for field in (kernels.KNOWN, kernels.QUESTIONS, kernels.RIGHT, kernels.MET):
        assert abs(fast[field].mean() - slow[field].mean()) < 4 * error[field]
    visits = [
        run.visits[: kernels.CELLS] / run.visits[: kernels.CELLS].sum() for run in (fast, slow)
    ]
    assert np.abs(visits[0] - visits[1]).sum() < 0.08
    assert fast[kernels.SPENT].mean() == pytest.approx(180, rel=0.02)


def test_scores_and_luck_average_nothing(stage, schedule):
    features = np.random.default_rng(0).normal(size=(15, 2))
    run = stage.run(schedule, SITTINGS, WORLD, np.random.default_rng(0), features)
    common = np.flatnonzero(run.visits[: kernels.CELLS] > 200)
    for sums in (run.luck, run.scores[:, common], run.scores[:, kernels.CELLS :]):
        assert (np.abs(sums.mean(axis=0)) <= 4.5 * sums.std(axis=0) / np.sqrt(LEARNERS)).all()


def test_fsrs_is_due_when_py_fsrs_is():
    fsrs = pytest.importorskip("fsrs")
    rng, scheduler = np.random.default_rng(0), fsrs.Scheduler(enable_fuzzing=False)
    ours, theirs = spaced.new_cards(40), [fsrs.Card(at) for at in range(40)]
    now = np.full(40, 1.7e9)
    for _ in range(12):
        now, right = now + rng.lognormal(10, 2.5, 40).round(), rng.random(40) < 0.7
        ours = spaced.reviewed(ours, right, now)
        for at, card in enumerate(theirs):
            rating = fsrs.Rating.Good if right[at] else fsrs.Rating.Again
            theirs[at] = scheduler.review_card(card, rating, datetime.fromtimestamp(now[at], UTC))[
                0
            ]
        assert ours["stability"] == pytest.approx([card.stability for card in theirs])
        assert ours["due"].tolist() == [card.due.timestamp() for card in theirs]
