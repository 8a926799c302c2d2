"""The fitted models against simulated truth and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.answer_matrix import Matrix, ask_adaptively
from tutorlens.learners.outcome_model import fit_outcome_model
from tutorlens.learners.ratings import fit_ratings
from tutorlens.learners.regression import fit_regression


def rated(learner, item, correct, items, guess=0.0, log_seconds=None):
    return fit_ratings(
        learner=learner.astype(np.int32),
        item=item.astype(np.int32),
        correct=correct.astype(float),
        guess=np.zeros(len(item)) + guess,
        log_seconds=np.full(len(item), np.nan) if log_seconds is None else log_seconds,
        items=items,
    )


def test_ratings_recover_difficulty_spread_and_intensity_under_guessing():
    rng = np.random.default_rng(0)
    difficulty, intensity = rng.normal(0, 1, 20), rng.normal(2, 0.4, 20)
    learner, item = np.divmod(np.arange(2000 * 20), 20)
    guess = rng.choice([0, 0.25, 0.5], len(item))
    chance = guess + (1 - guess) * expit(rng.normal(0, 1.3, 2000)[learner] - difficulty[item])
    seconds = intensity[item] + rng.normal(0, 0.3, 2000)[learner] + rng.normal(0, 0.5, len(item))
    ratings = rated(learner, item, rng.random(len(item)) < chance, 20, guess, seconds)
    assert np.sqrt(np.mean((ratings.difficulty - difficulty) ** 2)) < 0.12
    assert ratings.skill_spread == pytest.approx(1.3, abs=0.1)
    assert ratings.intensity == pytest.approx(intensity, abs=0.05)


def test_an_adaptive_tutor_does_not_flatten_the_ratings_of_half_its_learners():
    rng = np.random.default_rng(0)
    difficulty = rng.normal(-1.1, 0.9, 150)
    correct = rng.random((1600, 150)) < expit(rng.normal(0, 0.5, (1600, 1)) - difficulty)
    exam = ask_adaptively(Matrix(None, None, correct, None), tutor="argmax")
    learner, item = np.repeat(np.arange(800), 30), exam.asked[::2].ravel()
    ratings = rated(learner, item, correct[exam.order[::2]][learner, item], 150)
    assert np.sqrt(np.mean((ratings.difficulty - difficulty) ** 2)) < 0.5 * difficulty.std()


def _design(rng, rows):
    return np.column_stack([np.ones(rows), rng.normal(size=(rows, 3))]).astype(np.float32)


@pytest.mark.parametrize("bounded", [True, False])
def test_regression_and_its_errors_agree_with_statsmodels(bounded):
    rng = np.random.default_rng(1)
    design, item = _design(rng, 20_000), rng.integers(0, 5, 20_000).astype(np.int32)
    linear = design @ [0.3, 1.0, -0.5, 0.0] + np.array([-0.6, -0.3, 0, 0.3, 0.6])[item]
    outcome = (
        (rng.random(20_000) < expit(linear)) * 1.0 if bounded else linear + rng.normal(size=20_000)
    )
    ours = fit_regression(
        design, item, outcome, spread=np.full(4, 5.0), items=5, bounded=bounded, rng=rng
    )
    family = sm.families.Binomial() if bounded else sm.families.Gaussian()
    theirs = sm.GLM(outcome, np.column_stack([design[:, 1:], np.eye(5)[item]]), family).fit()
    mean, slope = ours.link.mean_and_slope(ours.linear(design, item), 0.0)
    assert mean == pytest.approx(theirs.fittedvalues, abs=0.005)
    errors = ours.errors(design[:200], item[None, :200], slope[None, :200])
    expected = theirs.get_prediction().se_mean[:200]
    assert np.mean(np.sqrt(np.mean(errors**2, axis=1)) / expected) == pytest.approx(1, abs=0.2)


def test_regression_recovers_a_slip_above_a_guessing_floor():
    rng = np.random.default_rng(2)
    design, guess = _design(rng, 60_000), rng.choice([0, 0.25], 60_000).astype(np.float32)
    chance = guess + (0.92 - guess) * expit(design @ [1.0, 2.0, 0, 0])
    outcome, item = (rng.random(60_000) < chance) * 1.0, np.zeros(60_000, np.int32)
    fitted = fit_regression(
        design, item, outcome, spread=np.ones(4), items=1, bounded=True, guess=guess, rng=rng
    )
    assert fitted.link.slip == pytest.approx(0.08, abs=0.01)
    assert fitted.coefficients[1] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("interaction", [0.0, 1.0])
def test_the_network_adds_only_what_the_regression_misses(interaction):
    rng = np.random.default_rng(3)
    design, item = _design(rng, 40_000), np.zeros(40_000, np.int32)
    truth = design[:, 1] + interaction * design[:, 2] * design[:, 3]
    model = fit_outcome_model(
        design,
        item,
        truth + rng.normal(size=40_000),
        spread=np.ones(4),
        items=1,
        bounded=False,
        rng=rng,
    )
    predicted = model.predict(design, item)
    assert np.std(predicted.plain - truth) == pytest.approx(interaction, abs=0.03)
    assert np.std(predicted.mean - truth) < 0.03 + 0.3 * interaction
