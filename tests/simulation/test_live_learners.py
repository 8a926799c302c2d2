"""Memories follow their formulas, and true levels are what asking every item would show."""

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, read_log, simulate
from tutorlens.simulation.learners import KINDS

DAY = 86400


def cohort_of(kind, learners, **options):
    return simulate(learners=kind, rows=50, items=10, **options).cohort(learners)


def unslipped(cohort, since, gap):
    return cohort.chances(since + gap - cohort.clock)[:, 0] / 0.97


def test_decaying_traces_add_up_as_a_power_of_their_ages():
    cohort = cohort_of("decaying-traces", 50)

    def activity(chance):
        return np.sqrt(chance / (1 - chance))

    before = activity(unslipped(cohort, cohort.clock, 0))
    first = cohort.ask(0).time
    weight = (activity(unslipped(cohort, first, 600)) - before) * 601**0.25
    second = cohort.ask(0, time=first + DAY).time
    weight_2 = weight / (1 + weight * (1 + DAY) ** -0.25)
    expected = before + weight * (1 + 8 * DAY) ** -0.25 + weight_2 * (1 + 7 * DAY) ** -0.25
    assert activity(unslipped(cohort, second, 7 * DAY)) == pytest.approx(expected)


def test_stability_grows_with_a_spaced_success_and_follows_one_curve():
    cohort = cohort_of("growing-stability", 200)
    before = unslipped(cohort, cohort.clock, 0)

    def stability(since, gap):
        retrievability = (unslipped(cohort, since, gap) - before) / (1 - before)
        return 19 / 81 * gap / (retrievability**-2 - 1)

    first = cohort.ask(0).time
    initial = stability(first, 600)
    assert stability(first, DAY) == pytest.approx(initial)
    second = cohort.ask(0, time=first + DAY)
    growth = stability(second.time, DAY) / initial
    assert growth[second.correct].min() > 3
    assert growth[~second.correct] == pytest.approx(1)


def test_an_echo_helps_the_next_answer_and_is_no_part_of_the_level():
    cohort = cohort_of("echo", 4000, difficulty=5)
    cohort.ask(0)
    taught = cohort.chances(1800)[:, 0].mean()
    assert cohort.ask(0).correct.mean() > taught + 0.3
    assert cohort.level() == pytest.approx(cohort.chances(1900).mean(axis=1), abs=0.001)
    assert cohort.chances(1800)[:, 0].mean() < taught + 0.08


def test_relatives_erode_a_memory_until_it_is_slept_on():
    cohort = cohort_of("interference", 50)
    before = cohort.chances()[:, 0]

    def added():
        return cohort.chances()[:, 0] - before

    cohort.ask(0)
    fresh = added()
    cohort.ask(7)
    assert added() == pytest.approx(fresh)
    cohort.ask(1)
    assert added() == pytest.approx(0.85 * fresh)
    cohort.ask(1, time=cohort.clock + DAY)
    assert added() == pytest.approx(0.6 * 0.85 * fresh)


@pytest.mark.parametrize("kind", [name for name in KINDS if name != "erratic"])
def test_true_chances_are_what_a_later_test_counts(kind):
    cohort = cohort_of(kind, 20_000, difficulty=1)
    cohort.ask(0, study=True)
    for _ in range(8):
        cohort.ask()
    chances, items = cohort.chances(DAY), np.arange(len(cohort)) % 10
    assert cohort.known(DAY) == pytest.approx(chances.sum(axis=1))
    said = chances[np.arange(len(cohort)), items]
    right = cohort.ask(items, time=cohort.clock + DAY).correct
    for half in np.array_split(np.argsort(said), 2):
        assert right[half].mean() == pytest.approx(said[half].mean(), abs=0.017)  # 3.5 errors


@pytest.mark.parametrize("kind", KINDS)
def test_a_logs_levels_agree_with_its_gain_and_its_items_known(kind):
    simulation = simulate(tutor="leitner", learners=kind, rows=20_000, items=[10, 10])
    levels = simulation.levels()
    change = 10 * (levels["after"] - levels["before"])
    gain = simulation.truth(rewards=["gain"], delay=1800)["deployed"][-1]
    assert change.mean() == pytest.approx(gain, abs=4 * change.std() / 20_000**0.5 + 1e-12)
    last = levels.filter(pl.struct("learner", "topic").is_last_distinct())
    assert simulation.known(delay=1800)["known"].to_numpy() == pytest.approx(
        10 * last["after"].to_numpy()
    )
    assert simulation.levels(where=pl.col("correct")).equals(
        levels.filter(simulation.frame["correct"])
    )


def test_where_nothing_lasts_the_level_is_the_chance_at_random_and_never_moves():
    simulation = simulate(tutor="retry", learners="no-learning", rows=2000)
    uniform = simulation.truth(policies=["uniform"], rewards=["correct"])["value"][0]
    assert simulation.levels()["before"].mean() == pytest.approx(uniform)
    boosted = simulate(tutor="retry", learners="fading-boost", rows=2000).levels()
    assert (boosted["after"] - boosted["before"]).abs().max() < 1e-6


@pytest.mark.parametrize("tutor", ["leitner", "study-first", "curriculum", "geography"])
def test_the_tutor_teaches_a_cohort_as_it_taught_the_log(tutor):
    simulation = simulate(tutor=tutor, rows=60_000, items=15, median_answers=8, break_days=0)
    cohort = simulation.cohort(5000)
    for _ in range(5):
        cohort.ask()
    first_five = simulation.frame.filter(pl.int_range(pl.len()).over("learner") < 5)
    assert cohort.frame.columns == simulation.frame.columns
    assert cohort.frame["correct"].mean() == pytest.approx(first_five["correct"].mean(), abs=0.025)


def test_a_miss_takes_longer_and_may_end_the_course():
    cohort = cohort_of("no-learning", 4000, dropout=0.3)
    answers = cohort.ask("t1-q01")
    took = cohort.clock - answers.time
    assert (took > answers.seconds + 0.99).all()
    assert took[~answers.correct].mean() > 1.4 * took[answers.correct].mean()
    assert not cohort.left[answers.correct].any()
    assert cohort.left[~answers.correct].mean() == pytest.approx(0.3, abs=0.04)


def test_batches_do_not_matter_and_the_log_holds_what_was_asked():
    together, apart = cohort_of("clusters", 6), cohort_of("clusters", 6)
    for item, study in [("t1-q02", True), ("t1-q02", False), ("t1-q09", False)]:
        shown = together.ask(item, time=1e9, study=study, options=4)
        for who in range(6):
            apart.ask(item, learners=who, time=1e9, study=study, options=4)
    assert together.frame.equals(apart.frame)
    assert (shown.time > 1e9).all()
    assert read_log(together.frame).answers.height == 18
    last = together.frame.group_by("learner").last().sort("learner")
    assert last["correct"].to_list() == shown.correct.tolist()
    assert last["time"].dt.epoch("ms").to_numpy() / 1000 == pytest.approx(shown.time, abs=1e-3)
    assert len(together.ask(0, learners=np.zeros(6, bool)).correct) == 0


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"items": "Paris"}, "Paris"),
        ({"items": 10}, "items must"),
        ({"items": [0, 1]}, "items has the shape"),
        ({"learners": [-1]}, "learners must"),
        ({"learners": [True]}, "learners must"),
        ({"time": np.nan}, "time must"),
        ({"items": 0, "options": 1}, "options"),
    ],
)
def test_a_bad_batch_is_named(options, named):
    with pytest.raises(InputError, match=named):
        cohort_of("gradual", 3).ask(**options)
