import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, signal, stats

from tutorlens import mastery
from tutorlens.mastery.paper.exact import continuing_value
from tutorlens.mastery.paper.model import Belief, chance_of_mastery
from tutorlens.mastery.paper.own_model import true_score
from tutorlens.mastery.paper.settings import Problem


def integrated_score(prior, time_limit):
    alpha, beta, n, gamma = prior
    credit, _ = integrate.quad(stats.lomax(n, scale=gamma).cdf, 0, time_limit, epsabs=1e-12)
    return alpha / (alpha + beta) * credit / time_limit


def grid_value(prior, time_limit, threshold, discount, *, span, points):
    """The Bellman equation as printed, with V linear between even steps of log(gamma)."""
    alpha, beta, first_n, first_gamma = prior
    gamma, step = first_gamma * np.exp(np.linspace(0, span, points)), span / (points - 1)
    horizon = math.ceil(math.log(3e-5) / math.log(discount))
    for asked in range(horizon, -1, -1):
        n = first_n + asked
        right = ((alpha + np.arange(asked + 1)) / (alpha + beta + asked))[:, None]
        late = -np.expm1((1 - n) * np.log1p(time_limit / gamma)) * gamma / (n - 1) / time_limit
        score = right * (1 - late)
        if asked == horizon:
            value = np.minimum(score, threshold) / (1 - discount)
            continue
        later = (right * value[1:] + (1 - right) * value[:-1])[:, ::-1]
        stay, mean = math.exp(-n * step), -math.expm1(-n * step) / (n * step)
        expected, _ = signal.lfilter(
            [1 - mean, mean - stay], [1, -stay], later, zi=later[:, :1] * mean
        )
        value = np.minimum(score + discount * expected[:, ::-1], threshold / (1 - discount))
    return value[0, 0]


@pytest.mark.parametrize(
    ("prior", "value"),
    [
        ((1, 1, 1, 5), 0.590280),
        ((5, 2, 6, 30), 0.999694),
        ((16, 6, 21, 150), 0.953018),
        ((4, 1, 4, 20), 1),
    ],
)
def test_reference_values(prior, value):
    assert mastery.solve(prior=prior).value == pytest.approx(value, abs=1e-6)


def test_value_of_continuing_where_the_rule_stops():
    assert mastery.solve(prior=(4, 1, 4, 20)).continuing == pytest.approx(1.056072, abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "time_limit", "threshold", "discount", "span"),
    [
        ((0.3, 0.2, 0.4, 0.7), 20, 0.5, 0.5, 24),
        ((0.02, 0.01, 0.05, 0.001), 3, 0.3, 0.6, 30),
        ((2.5, 1.5, 3.3, 11), 45, 0.62, 0.8, 12),
        ((70, 30, 120, 740), 20, 0.5, 0.7, 1),
        ((1.5, 1, 500, 2400), 20, 0.55, 0.5, 0.2),
    ],
)
def test_agrees_with_a_plain_grid(prior, time_limit, threshold, discount, span):
    solution = mastery.solve(
        prior=prior, time_limit=time_limit, threshold=threshold, discount=discount
    )
    plain = grid_value(prior, time_limit, threshold, discount, span=span, points=20_000)
    unstopped = integrated_score(prior, time_limit) / (1 - discount)
    assert solution.value < min(unstopped, threshold / (1 - discount)) - 1e-4
    assert solution.value == pytest.approx(plain, abs=2e-6)


def test_a_certain_speed_leaves_a_problem_in_accuracy_alone():
    credit, threshold, discount = 1 - (1 - math.exp(-4)) / 4, 0.5, 0.9
    value = np.zeros(302)
    for asked in range(300, -1, -1):
        right = (1 + np.arange(asked + 1)) / (2 + asked)
        later = right * value[1:] + (1 - right) * value[:-1]
        value = np.minimum(right * credit + discount * later, threshold / (1 - discount))
    solution = mastery.solve(prior=(1, 1, 1e14, 5e14), threshold=threshold, discount=discount)
    assert solution.value == pytest.approx(value[0], abs=2e-6)


@pytest.mark.parametrize("prior", [(1, 1, 1, 5), (0.3, 2, 0.2, 9), (40, 9, 1 + 1e-12, 3)])
def test_closed_form_without_stopping(prior):
    score = integrated_score(prior, 12)
    unstopped = mastery.solve(prior=prior, time_limit=12, discount=0.8, stopping=False)
    assert unstopped.value == pytest.approx(score / 0.2, abs=1e-9)
    # Where every later state stops, the solver must integrate the score back to itself.
    stops_next = mastery.solve(prior=prior, time_limit=12, discount=0.8, threshold=1e-9)
    assert stops_next.continuing == pytest.approx(score, abs=1e-6)


@pytest.mark.parametrize(("prior", "discount"), [((1, 1, 1, 5), 0.5), ((2.5, 1.2, 0.7, 2), 0.85)])
def test_playing_the_rule_earns_its_value(prior, discount):
    solution = mastery.solve(prior=prior, threshold=0.55, discount=discount, level_off=0)
    random, learners = np.random.default_rng(0), 100_000
    chance = random.beta(*prior[:2], learners)
    pace = 1 / random.gamma(prior[2], 1 / prior[3], learners)
    right, total, earned = np.zeros(learners, int), np.zeros(learners), np.zeros(learners)
    stopped = np.zeros(learners, bool)
    for asked, row in enumerate(solution.rule.stop_below):
        stopped |= total < np.array(row)[right]
        correct, seconds = random.random(learners) < chance, random.exponential(pace)
        score = correct * np.maximum(0, 1 - seconds / 20)
        earned += discount**asked * np.where(stopped, 0.55, score)
        right, total = right + correct, total + seconds
    assert abs(earned.mean() - solution.value) < 4 * stats.sem(earned)


def test_the_table_is_where_asking_and_stopping_are_worth_the_same():
    solution = mastery.solve(prior=(1.5, 2, 0.5, 3), discount=0.7)
    for answers, right in (4, 4), (9, 7), (60, 45):
        seconds = solution.rule.stop_below[answers][right]
        state = 1.5 + right, 2 + answers - right, 0.5 + answers, 3 + seconds
        asking = mastery.solve(prior=state, discount=0.7).continuing
        assert asking == pytest.approx(solution.problem.cap, abs=2e-5)


sizes = st.floats(-6, 9).map(lambda power: 10**power)
modest = st.floats(0.1, 30)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.builds(Belief, sizes, sizes, sizes, sizes) | st.builds(Belief, *[modest] * 4),
    st.builds(Problem, sizes | modest, st.floats(0.01, 0.99), st.floats(0.01, 0.8)),
    modest,
)
def test_value_rises_with_right_answers_falls_with_time_and_keeps_to_the_cap(
    belief, problem, seconds
):
    def value(state):
        return mastery.solve(prior=state, **vars(problem)).value

    right = value(belief.after(True, seconds))
    assert 0 <= right <= problem.cap
    assert right >= value(belief.after(False, seconds)) - 1e-6
    assert right >= value(belief.after(True, 2 * seconds)) - 1e-6
    assert continuing_value(belief, problem) == pytest.approx(
        continuing_value(belief, problem, error=1e-8), abs=2e-6
    )


@pytest.mark.parametrize(
    "state", [(1, 1, 1, 5), (3, 1, 3, 14), (2, 6, 7, 30), (16, 6, 21, 150), (7e5, 3e5, 1e6, 5.92e6)]
)
def test_chance_of_mastery_is_near_the_sampled_one(state):
    alpha, beta, n, gamma = state
    random = np.random.default_rng(0)
    scores = true_score(random.beta(alpha, beta, 200_000), random.gamma(n, 1 / gamma, 200_000), 20)
    for threshold in np.quantile(scores, [0.1, 0.5, 0.9]):
        chance = chance_of_mastery(alpha, beta, n, 20 / gamma, threshold)
        assert chance == pytest.approx(np.mean(scores >= threshold), abs=0.03)
