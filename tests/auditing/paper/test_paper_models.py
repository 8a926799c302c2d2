import lightgbm
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from benchmarks.paper_agreement import objective
from tutorlens.auditing.paper.behaviour import BehaviourPolicy, fit_behaviour
from tutorlens.auditing.paper.forest import read_forest
from tutorlens.auditing.paper.states import States


@pytest.mark.parametrize(
    ("items", "seen", "leaf_rows"), [(3, 3, 20), (32, 32, 20), (70, 64, 20), (5, 5, 9000)]
)
def test_the_tree_walk_equals_lightgbm(items, seen, leaf_rows):
    rng = np.random.default_rng(items)
    features, item = rng.integers(-20, 20, (8000, 6)) / 10, rng.integers(seen, size=8000)
    reward = (features * rng.normal(size=(items, 6))[item]).sum(axis=1) + rng.normal(size=8000)
    rows = lightgbm.Dataset(np.column_stack([features, item]), reward, categorical_feature=[6])
    settings = {"min_data_in_leaf": leaf_rows, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, rows, 30)
    forest = read_forest(booster.model_to_string(), items)

    asked = features[:300].copy()
    for place, thresholds in enumerate(forest.thresholds):
        on_the_edge = thresholds[np.abs(thresholds) > 1e-30][:100]
        asked[: len(on_the_edge), place] = on_the_edge
    expected = [
        booster.predict(np.column_stack([asked, np.full(len(asked), each)]), num_threads=1)
        for each in range(items)
    ]
    assert np.array_equal(forest.raw_scores(asked), np.transpose(expected))
    assert forest.tells_items_apart == (leaf_rows == 20)


@pytest.mark.parametrize("sharpness", [0, 1, 30])
def test_the_behaviour_fit_reaches_scikit_learns_optimum(sharpness):
    rng = np.random.default_rng(sharpness)
    distinct = rng.normal(1, 1, (300, 6))
    distinct[:, 1], distinct[:, 5] = distinct[:, 0], 0  # a one-topic log with no direction
    states = States(distinct, rng.permutation(np.arange(2000) % 300))
    features = distinct[states.of_row]
    noisy = sharpness * (features - 1) @ rng.normal(size=(6, 8)) + rng.gumbel(size=(2000, 8))
    seen, item = np.unique(noisy.argmax(axis=1), return_inverse=True)

    ours = fit_behaviour(states, item, len(seen))
    exact = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000).fit(features, item)
    least = objective(exact.coef_, exact.intercept_, features, item)
    assert objective(ours.weights, ours.intercepts, features, item) < least + 1e-4
    chance = softmax(features @ ours.weights.T + ours.intercepts, axis=1)
    assert np.abs(chance - exact.predict_proba(features)).max() < 1e-3


def test_propensities_are_floored_and_then_sum_to_one():
    policy = BehaviourPolicy(np.zeros((4, 6)), np.log([0.6, 0.38, 0.01, 0.01]))
    expected = np.array([0.6, 0.38, 0.025, 0.025]) / 1.03
    assert np.allclose(policy.probabilities(np.ones((1, 6))), expected)


def test_an_item_that_the_fit_never_saw_gets_the_floor():
    states = States(np.zeros((1, 6)), np.zeros(4, dtype=int))
    policy = fit_behaviour(states, np.array([0, 0, 0, 2]), 3)
    expected = np.array([0.75, 1 / 30, 0.25]) / (1 + 1 / 30)
    assert np.allclose(policy.probabilities(states.features), expected)
