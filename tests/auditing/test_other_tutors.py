"""Tutors that share nothing with the simulator's, each with its true lift."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import tutorlens
from tutorlens import InputError


def taught(choose, *, learners=300, answers=30, items=12, ease=None, skill=None, locked=None):
    """Nobody learns. `choose` sees each learner's counts of right and wrong answers by item.

    Also gives each row's true chance for every item. `locked` items are far harder.
    """
    rng = np.random.default_rng(0)
    skill = rng.normal(size=learners) if skill is None else skill
    ease = rng.normal(0.5, 0.8, items) if ease is None else ease
    logit, each = skill[:, None] + ease, np.arange(learners)
    right, wrong, steps, chances = *np.zeros((2, learners, items)), [], []
    for step in range(answers):
        item = (choose(right, wrong) + rng.gumbel(size=logit.shape)).argmax(axis=1)
        chances.append(expit(logit - (3 * locked(right) if locked else 0)))
        correct = rng.random(learners) < chances[-1][each, item]
        right[each, item] += correct
        wrong[each, item] += ~correct
        # One cohort, which starts together and does five questions a day.
        time = 1.7e9 + 86_400 * (step // 5) + 20.0 * step + each
        steps.append(
            pl.DataFrame({"learner": each, "item": item, "correct": correct, "time": time})
        )
    return pl.concat(steps), np.vstack(chances)


def audited(log, chances, **options):
    """The result, its finding for uniform, and the true lift of the choices that it made."""
    options = {"policies": "uniform", "rewards": "correct"} | options
    result = tutorlens.audit(log, choices=True, **options)
    row, item = result.choices["row"].to_numpy(), result.choices["item"].cast(int).to_numpy()
    value = chances[row, item] @ result.choices["probability"].to_numpy() / len(log)
    return (
        result,
        result.finding("uniform"),
        value - chances[np.arange(len(log)), log["item"]].mean(),
    )


def test_a_tutor_that_returns_to_misses_shows_no_gain():
    log, chances = taught(lambda right, wrong: 3 * (wrong > 0) - 2 * right)
    result, finding, lift = audited(log, chances, rewards=["correct", "gain"])
    assert finding.lift == pytest.approx(lift, abs=0.015)
    assert result.finding("uniform", "gain").verdict in ("unknown", "same")


def test_a_staircase_does_not_make_items_look_alike():
    ease = np.linspace(2.5, -1.5, 12)

    def staircase(right, wrong):
        level = (0.3 * right - 0.9 * wrong).sum(axis=1, keepdims=True)
        return -50 * np.abs(level + ease - 1)

    result, finding, lift = audited(*taught(staircase, learners=500, ease=ease))
    assert finding.lift_low < lift < finding.lift_high
    assert finding.lift == pytest.approx(lift, abs=0.4 * abs(lift))
    assert not result.topics[0]["eligibility"]["items_in_unexplained_order"]


@pytest.mark.parametrize("told", [None, "covariate", "rating"])
def test_tracks_by_grade(told):
    grade, track = np.arange(600) % 3 - 1, np.arange(12) % 3 - 1
    log, chances = taught(
        lambda right, wrong: -3.0 * np.abs(grade[:, None] - track),
        learners=600,
        skill=1.2 * grade + np.random.default_rng(1).normal(0, 0.6, 600),
        ease=1 - 1.2 * track,
    )
    if told:
        log = log.with_columns(
            **{"grade" if told == "covariate" else "learner_rating": pl.col("learner") % 3}
        )
    _, finding, lift = audited(log, chances, covariates=["grade"] * (told == "covariate"))
    assert lift < -0.04
    assert finding.verdict == "lower"
    assert finding.lift_low < lift < finding.lift_high
    assert finding.lift == pytest.approx(lift, abs=0.012 if told else 0.025)


def test_a_covariate_that_changes_is_refused():
    log, _ = taught(lambda right, wrong: 0, learners=40)
    with pytest.raises(InputError, match="changes within a learner"):
        tutorlens.audit(log.with_columns(mood=pl.col("item") % 2), covariates="mood")


def _locked(right):
    done = (right.reshape(len(right), 3, 4) > 0).all(axis=2)
    return np.repeat(np.column_stack([np.ones(len(right), bool), done[:, :2]]) == 0, 4, axis=1)


@pytest.fixture(scope="module")
def curriculum():
    return taught(lambda right, wrong: -50 * _locked(right) - 2 * (right > 0), locked=_locked)


@pytest.mark.parametrize("source", ["concepts", "file of items", "file of concepts"])
def test_policies_keep_to_prerequisites(curriculum, source, tmp_path):
    log, chances, file = *curriculum, None
    if source != "file of items":
        log = log.with_columns(concept="unit " + (pl.col("item") // 4).cast(str))
    if source != "concepts":
        pairs = [(f"unit {unit}", f"unit {unit - 1}") for unit in (1, 2)]
        if source == "file of items":
            pairs = [(item, item // 4 * 4 - back) for item in range(4, 12) for back in (1, 2, 3, 4)]
        file = tmp_path / "order.csv"
        pl.DataFrame(pairs, ["item", "prerequisite"], orient="row").write_csv(file)
    result, finding, lift = audited(log, chances, prerequisites=file)
    assert lift > 0
    assert finding.lift == pytest.approx(lift, abs=0.015)
    assert ("count as prerequisites" in " ".join(result.notes)) == (source == "concepts")
    assert result.topics[0]["eligibility"]["items_added"] == 0


def test_an_order_that_nothing_explains_widens_the_range_until_it_holds(curriculum):
    result, finding, lift = audited(*curriculum)
    assert lift < -0.1
    assert finding.lift_low < lift < finding.lift_high
    assert "no reason that the log shows" in " ".join(result.notes)


@pytest.mark.parametrize("concepts", [False, True])
def test_a_course_that_gets_harder_is_no_match_of_difficulty_to_level(concepts):
    def locked(right):
        return np.arange(12) // 4 > right.sum(axis=1, keepdims=True) // 6

    ease = np.repeat([1.5, 0.5, -0.5], 4) + np.tile([-0.1, 0, 0, 0.1], 3)
    log, chances = taught(lambda right, wrong: -50 * locked(right), ease=ease, locked=locked)
    log = log.with_columns(concept=pl.col("item") // 4) if concepts else log
    result, finding, lift = audited(log, chances)
    assert finding.lift_low < lift < finding.lift_high
    assert len(result.topics[0]["eligibility"]["prerequisites"]) == 2 * concepts


def test_prerequisites_of_unknown_items_are_refused(curriculum, tmp_path):
    (tmp_path / "order.csv").write_text("item,prerequisite\n4,Atlantis\n")
    with pytest.raises(InputError, match="Atlantis"):
        tutorlens.audit(curriculum[0], prerequisites=tmp_path / "order.csv")


def test_propensities_that_include_exploration_are_used():
    rng, rows = np.random.default_rng(0), 6000
    probe, usual = rng.random(rows) < 0.2, np.arange(rows) % 20 % 8
    item = np.where(probe, rng.integers(0, 8, rows), usual)
    log = pl.DataFrame(
        {
            "learner": np.arange(rows) // 20,
            "item": item,
            "correct": rng.random(rows) < 0.9 - item / 10,
            "probe": probe,
            "propensity": 0.2 / 8 + 0.8 * (item == usual),
        }
    )
    result = tutorlens.audit(log, policies="uniform", rewards="correct")
    assert result.topics[0]["propensity"]["used"]
    assert result.finding("uniform").mean_weight == pytest.approx(1, abs=0.1)
    assert result.assumption is None


@pytest.mark.parametrize(
    "settings",
    [
        {"tutor": "adaptive-test", "items": 500},
        {"tutor": "tracks", "topics": 30, "items": 10, "streak": 5},
    ],
    ids=["a test from a large bank", "tracks in small topics"],
)
def test_items_matched_to_learners_and_seldom_answered(settings):
    simulation = tutorlens.simulate(rows=20_000, seed=1, **settings)
    finding = tutorlens.audit(simulation.log, policies="uniform", rewards="correct").finding(
        "uniform"
    )
    lift = simulation.truth(policies="uniform", rewards="correct")["lift"][-1]
    assert finding.lift_low < lift < finding.lift_high
    assert finding.lift == pytest.approx(lift, abs=0.015)
    assert finding.lift_high - finding.lift_low < 0.07
