import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.weightstats import CompareMeans

from tutorlens.stats.power import group_size
from tutorlens.stats.regression import Regression, holm

SECOND_LESS_FIRST = np.array([-1.0, 1.0])


def welch(outcome, group):
    means = CompareMeans.from_data(outcome[group == 1], outcome[group == 0])
    return means.tconfint_diff(usevar="unequal")


@pytest.mark.parametrize("seed", range(3))
def test_a_plain_difference_is_welchs(seed):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, 60, p=[0.6, 0.2, 0.2])
    outcome = rng.normal(group, 1 + 2 * group)
    estimate = Regression(outcome, group).contrast(np.array([-1.0, 1, 0]))
    assert estimate.interval() == pytest.approx(welch(outcome, group))


def test_equal_classes_give_welchs_test_of_their_means():
    rng = np.random.default_rng(0)
    room = np.repeat(np.arange(12), 20)
    outcome = rng.normal(size=12)[room] + rng.normal(size=240)
    estimate = Regression(outcome, (room < 5) * 1, clusters=room).contrast(SECOND_LESS_FIRST)
    means = outcome.reshape(12, 20).mean(axis=1)
    assert estimate.interval() == pytest.approx(welch(means, np.arange(12) < 5))


def test_covariates_give_the_hc2_error_and_repeated_ones_change_nothing():
    rng = np.random.default_rng(0)
    group, before = rng.integers(2, size=80), rng.normal(size=(80, 2))
    outcome = before.sum(axis=1) + rng.normal(group, 1 + group)
    theirs = sm.OLS(outcome, np.c_[group, np.ones(80), before]).fit(cov_type="HC2")
    for covariates in (before, np.c_[before, 2 * before[:, 0], np.ones(80), group]):
        ours = Regression(outcome, group, covariates=covariates).contrast(SECOND_LESS_FIRST)
        assert (ours.value, ours.error) == pytest.approx((theirs.params[0], theirs.bse[0]))


def test_unequal_classes_follow_the_cr2_formula_and_lie_near_statsmodels():
    rng = np.random.default_rng(0)
    room = np.repeat(np.arange(30), rng.integers(5, 30, 30))
    before = rng.normal(size=(len(room), 1))
    outcome = rng.normal(size=30)[room] + before[:, 0] + rng.normal(size=len(room))
    design = np.c_[room % 2, np.ones(len(room)), before]
    theirs = sm.OLS(outcome, design).fit(cov_type="cluster", cov_kwds={"groups": room})
    solver, variance = np.linalg.pinv(design), 0
    for own in (room == one for one in range(30)):
        values, vectors = np.linalg.eigh(np.eye(own.sum()) - design[own] @ solver[:, own])
        variance += (solver[0, own] @ (vectors / values**0.5) @ vectors.T @ theirs.resid[own]) ** 2
    ours = Regression(outcome, room % 2, covariates=before, clusters=room)
    ours = ours.contrast(SECOND_LESS_FIRST)
    assert (ours.value, ours.error) == pytest.approx((theirs.params[0], variance**0.5))
    assert theirs.bse[0] < ours.error < 1.05 * theirs.bse[0]
    assert 15 < ours.freedom < 28


def test_weighted_means_equal_their_rows_clustered():
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 9, 40)
    learner = np.repeat(np.arange(40), rows)
    outcome = rng.normal(size=len(learner))
    means = Regression(np.bincount(learner, outcome) / rows, np.arange(40) % 2, weights=rows * 1.0)
    whole = Regression(outcome, learner % 2, clusters=learner)
    assert means.contrast(SECOND_LESS_FIRST).interval() == pytest.approx(
        whole.contrast(SECOND_LESS_FIRST).interval()
    )


def test_holm_and_sample_sizes_agree_with_statsmodels():
    p_values = [0.04, 0.001, 0.03, 0.6, 0.03]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    for effect, power in ((0.05, 0.8), (0.3, 0.9), (1.5, 0.8)):
        theirs = TTestIndPower().solve_power(effect, power=power, alpha=0.05)
        assert group_size(effect, power) == np.ceil(theirs)
    assert group_size(500, 0.8) == 2
