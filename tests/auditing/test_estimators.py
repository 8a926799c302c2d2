from dataclasses import replace

import numpy as np
import pytest

from tutorlens.auditing.estimators import estimates, estimator_sums
from tutorlens.auditing.scores import Outcome, RewardScores, RowScores
from tutorlens.auditing.sums import interval, replicate_sums
from tutorlens.stats.sampling import mixed
from tutorlens.stats.scoring import calibration_error, calibration_sums


def hashes(numbers):
    return mixed(np.asarray(numbers, dtype=np.uint64), 0)


def outcome(observed, fitted, direct):
    return Outcome(np.array(observed, float), np.array(fitted, float), np.array([direct], float))


def row_scores(learners, weight, total, per=None):
    rows = np.arange(len(learners))
    rewards = {"reward": RewardScores(total, per)}
    return RowScores(rows, hashes(learners), rows, np.array([weight], float), rewards)


def sums_of(scores, mask=None, **options):
    mask = np.ones(len(scores.place), bool) if mask is None else mask
    return estimator_sums(scores, {"all": mask}, **options)


def table(sums):
    return {(cell["estimator"], cell["clip"]): cell for cell in estimates(sums, ["policy"])}


def random_scores(seed, learners=300, rows=20):
    rng = np.random.default_rng(seed)
    size = learners * rows
    learner = np.repeat(np.arange(learners), rows)
    right = rng.random(size) < rng.beta(1, 1, learners)[learner]
    weight = rng.lognormal(0, 1.5, size) * (rng.random(size) < 0.5)
    return row_scores(learner, weight, outcome(right, rng.random(size), rng.random(size)))


SMALL = row_scores(
    [1, 1, 2, 3], [0, 2, 8, 30], outcome([1, 0, 1, 1], [0.5, 0.5, 0.75, 0.9], [0.6, 0.6, 0.8, 0.8])
)


@pytest.mark.parametrize(
    ("estimator", "clip", "value", "weights"),
    [
        ("dm", None, 2.8 / 4, [2, 8, 30]),
        ("ips", None, (8 + 30) / 4, [2, 8, 30]),
        ("ips", 10, (8 + 10) / 4, [2, 8, 10]),
        ("snips", None, 38 / 40, [2, 8, 30]),
        ("snips", 5, 10 / 12, [2, 5, 5]),
        ("dr", None, (2.8 - 1 + 2 + 3) / 4, [2, 8, 30]),
        ("clipped_dr", 5, (2.8 - 1 + 1.25 + 0.5) / 4, [2, 5, 5]),
        ("clipped_dr", 20, (2.8 - 1 + 2 + 2) / 4, [2, 8, 20]),
        ("switch_dr", 5, (2.8 - 1) / 4, [2]),
        ("switch_dr", 10, (2.8 - 1 + 2) / 4, [2, 8]),
        ("switch_dr", None, (2.8 - 1 + 2 + 3) / 4, [2, 8, 30]),
    ],
)
def test_each_estimator_follows_its_formula(estimator, clip, value, weights):
    cell = table(sums_of(SMALL))[estimator, clip]
    assert cell["value"] == pytest.approx(value)
    assert cell["mean_weight"] == pytest.approx(sum(weights) / 4)
    assert cell["ess"] == pytest.approx(sum(weights) ** 2 / sum(w * w for w in weights))
    assert cell["rows"] == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_reward_is_recovered(seed):
    scores = random_scores(seed)
    constant = np.full(len(scores.place), 0.7)
    scores = replace(scores, rewards={"r": RewardScores(outcome(constant, constant, constant))})
    for (estimator, _), cell in table(sums_of(scores)).items():
        if estimator == "ips":
            assert cell["value"] == pytest.approx(0.7 * cell["mean_weight"])
        else:
            assert [cell["low"], cell["value"], cell["high"]] == pytest.approx([0.7] * 3)


def test_clipped_dr_goes_from_the_direct_method_to_dr():
    # Weights scaled by k and errors by 1 / k leave DR alone, and act as a clip k times smaller.
    weight, error = np.array([1.0, 3, 7, 15, 40]), np.array([0.1, 0.2, 0.1, 0.3, 0.2])
    path = []
    for scale in (1e9, 10, 1, 0.1):
        total = outcome(error / scale, np.zeros(5), np.full(5, 0.5))
        cells = table(sums_of(row_scores(range(5), weight * scale, total)))
        path.append(cells["clipped_dr", 5]["value"])
    assert path[0] == pytest.approx(cells["dm", None]["value"])
    assert path[-1] == pytest.approx(cells["dr", None]["value"])
    assert np.all(np.diff(path) > 0)


@pytest.mark.parametrize("by_row", [False, True])
def test_merged_shards_equal_one_pass(by_row):
    scores = random_scores(0, learners=900)
    odd = scores.learner % 2 == 1
    merged = table(sums_of(scores, odd, by_row=by_row) + sums_of(scores, ~odd, by_row=by_row))
    for key, cell in table(sums_of(scores, by_row=by_row)).items():
        assert merged[key] == pytest.approx(cell)


@pytest.mark.parametrize(("by_row", "rows_in_unit"), [(False, 20), (True, 1)])
def test_the_interval_is_as_wide_as_the_standard_error_says(by_row, rows_in_unit):
    scores = random_scores(1)
    scores = replace(scores, weight=np.ones_like(scores.weight))
    means = scores.rewards["reward"].total.observed.reshape(-1, rows_in_unit).mean(axis=1)
    cell = table(sums_of(scores, by_row=by_row))["ips", None]
    expected = 2 * 1.96 * means.std() / np.sqrt(len(means))
    assert cell["high"] - cell["low"] == pytest.approx(expected, rel=0.12)


def test_a_ratio_leaves_out_a_row_that_lacks_either_part():
    total = outcome([1, 0, 1], [0.5] * 3, [0.5] * 3)
    per = outcome([4, 2, np.nan], [3] * 3, [3] * 3)
    cell = table(sums_of(row_scores([1, 2, 3], [2, 1, 9], total, per)))["dr", None]
    assert cell["value"] == pytest.approx((1 + 1 - 0.5) / (6 + 2 - 1))
    assert (cell["rows"], cell["mean_weight"]) == (2, 1.5)


def test_undefined_cells_are_left_out_and_one_learner_has_no_interval():
    assert table(sums_of(SMALL, np.zeros(4, bool))) == {}
    cells = table(sums_of(SMALL, np.array([True, False, False, False])))
    assert ("snips", None) not in cells
    assert [cells["dr", None][key] for key in ("value", "low", "high", "ess")] == [
        0.6,
        None,
        None,
        0,
    ]


def test_replicate_counts_are_independent_poisson_draws():
    counts = replicate_sums(hashes(range(400)), np.eye(400))
    assert np.all(counts[0] == 1)
    assert [counts[1:].mean(), counts[1:].var()] == pytest.approx([1, 1], abs=0.015)
    assert np.abs(np.corrcoef(counts[1:]) - np.eye(500)).max() < 0.3


def test_the_interval_is_numpys_percentile_over_defined_replicates():
    values = np.random.default_rng(0).normal(size=(501, 3))
    values[1:6, 1] = np.nan
    _, low, high = interval(values)
    assert np.allclose([low, high], np.nanpercentile(values[1:], [2.5, 97.5], axis=0))
    assert interval(values[:, 0])[1] == low[0]


def test_calibration_error_weighs_bins_by_their_rows():
    sums = calibration_sums(np.array([0.1, 0.1, 0.1, 1.0]), np.array([True, False, False, True]))
    assert calibration_error(sums) == pytest.approx(0.7 / 4)
    assert calibration_error(np.zeros((15, 3))) is None
