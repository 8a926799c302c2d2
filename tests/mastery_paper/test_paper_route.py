import json

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures, scale
from typer.testing import CliRunner

from tutorlens import mastery
from tutorlens.cli import app
from tutorlens.mastery.paper import discretised
from tutorlens.mastery.paper.polynomial import fit_polynomial, polynomial_table
from tutorlens.mastery.paper.settings import Problem

PROBLEM = Problem(20.0, 0.5, 0.5)


@pytest.fixture(scope="module")
def family():
    return discretised.learn_family(2, PROBLEM, 20_000, seed=0)


def test_discretised_values_satisfy_the_bellman_equation():
    values = discretised.solve_family(5, PROBLEM)
    times = np.arange(1, 41) * 2.5
    chances = np.diff([0, *stats.lomax(3, scale=20).cdf(times[:-1] + 1.25), 1])
    # After two answers at (4, 3, 3, 20), which is 8 ticks.
    right = np.maximum(0, 1 - times / 20) + 0.5 * values[3, 5, 9:49]
    expected = chances @ (4 / 7 * right + 3 / 7 * 0.5 * values[3, 4, 9:49])
    assert values[2, 4, 8] == pytest.approx(expected)


def test_td_is_unbiased_where_it_visits_often(family):
    answers, _, ticks = family.explored
    often = (answers <= 3) & (ticks <= 12)
    gaps = (family.values - discretised.solve_family(2, PROBLEM)[family.explored])[often]
    assert abs(gaps.mean()) < 4 * stats.sem(gaps) < 0.04


def test_reachable_states_are_counted(family):
    states, count = {(1, ticks) for ticks in range(1, 8)}, 0
    for _ in range(21):
        count += len(states)
        states = {(alpha + right, ticks) for alpha, ticks in states for right in (0, 1)}
        states = {(alpha, ticks + taken) for alpha, ticks in states for taken in range(1, 41)}
    assert family.reachable == count


def test_polynomial_is_the_plain_regression():
    random = np.random.default_rng(5)
    states = random.uniform((1, 1, 1, 2), (12, 12, 21, 2000), (4000, 4))
    values = np.sin(states[:, 0] / 2) * np.exp(-states[:, 3] / 500) + random.normal(0, 0.1, 4000)
    polynomial = fit_polynomial(states, values, seed=0)
    test, training = np.split(np.random.default_rng(0).permutation(4000), [1000])
    terms = PolynomialFeatures(5).fit_transform(scale(states))
    plain = LinearRegression().fit(terms[training], values[training])
    assert polynomial(states) == pytest.approx(plain.predict(terms), abs=1e-4)
    assert polynomial.test.r2 == pytest.approx(plain.score(terms[test], values[test]), abs=1e-5)
    assert polynomial.cross_validation.mse > polynomial.training.mse


def test_a_value_function_at_the_cap_stops_at_the_threshold():
    prior = discretised.PRIORS[1]
    table = polynomial_table(lambda states: np.full(len(states), 2.0), prior, PROBLEM, 5)
    edge = prior._replace(alpha=5, beta=2, n=6, gamma=prior.gamma + table[5][4])
    assert edge.expected_score(20) == pytest.approx(0.5, abs=0.003)


def test_td_solver_gives_a_rule_behind_the_same_interface():
    solution = mastery.solve(solver="td", episodes=20)
    assert solution.exact_value == pytest.approx(0.590280, abs=1e-6)
    assert 0 < solution.value < solution.exact_value
    rule = solution.rule
    assert rule.step(rule.start(), "item", False, 4).decision == "continue"


def test_quick_reproduction(tmp_path):
    run = CliRunner().invoke(app, ["mastery", "reproduce", "--quick", "-o", str(tmp_path)])
    document = json.loads((tmp_path / "reproduction.json").read_text())
    assert document["steps"] == 567 * 100 * 31
    assert sum(states for *_, states in document["td_errors"]) == document["explored_states"]
    assert "0.908" in run.stdout
    assert f"{document['ours']['r2']:.3f}" in run.stdout
    errors = {(gap["method"], gap["states"]): gap["rmse"] for gap in document["against_exact"]}
    assert errors["discretised", "explored"] < 0.02 < errors["td", "explored"]
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("*.png")] == [b"PNG"] * 2
