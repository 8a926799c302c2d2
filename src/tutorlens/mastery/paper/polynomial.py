"""The paper's last step: a degree-5 polynomial through the learned values, and its rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial import Chebyshev, legendre
from numpy.typing import ArrayLike, NDArray

from tutorlens.errors import InputError
from tutorlens.mastery.paper.curves import Floats
from tutorlens.mastery.paper.discretised import KEPT_QUESTIONS, SLOWEST_TICKS, TICK
from tutorlens.mastery.paper.model import Belief
from tutorlens.mastery.paper.settings import Problem

DEGREE, TEST_SHARE, FOLDS = 5, 0.25, 5
_POWERS = [powers for powers in product(range(DEGREE + 1), repeat=4) if sum(powers) <= DEGREE]
_SLOWEST = TICK * SLOWEST_TICKS
_CHUNK = 4096


@dataclass(frozen=True)
class Fit:
    r2: float
    mse: float


@dataclass(frozen=True, eq=False)
class Polynomial:
    coefficients: Floats  # (126,)
    training: Fit
    test: Fit
    cross_validation: Fit

    def __call__(self, states: ArrayLike) -> Floats:
        """The value of each row of alpha, beta, n and gamma."""
        chunks = _terms(np.asarray(states))
        return np.concatenate([self.coefficients @ terms[:-1] for _, terms in chunks])


def _terms(states: Floats) -> Iterator[tuple[slice, Floats]]:
    """Chunks of states as (127, states): the terms, and a spare row for the values.

    Legendre terms of rescaled variables span the same polynomials as the paper's plain powers,
    whose sizes differ by 10^16.
    """
    for start in range(0, len(states), _CHUNK):
        rows = slice(start, start + _CHUNK)
        alpha, beta, n, gamma = states[rows].T
        scaled = (alpha - beta) / 28, (alpha + beta - n - 9) / 8, (n - 11) / 10, gamma / 1000 - 1
        a, b, c, d = (legendre.legvander(variable, DEGREE).T for variable in scaled)
        terms = np.empty((len(_POWERS) + 1, len(n)))
        for row, (i, j, k, m) in enumerate(_POWERS):
            np.multiply(a[i] * b[j], c[k] * d[m], out=terms[row])
        yield rows, terms


def fit_polynomial(states: Floats, values: Floats, seed: int) -> Polynomial:
    """Least squares on a random 75% of the states, cross-validated there, tested on the rest."""
    order = np.random.default_rng(seed).permutation(len(states))
    test, training = np.split(order, [round(TEST_SHARE * len(order))])

    def products(chosen: NDArray[np.int64]) -> Floats:
        total = np.zeros((len(_POWERS) + 1,) * 2)
        targets = values[chosen]
        for rows, terms in _terms(states[chosen]):
            terms[-1] = targets[rows]
            total += terms @ terms.T
        return total

    folds = np.array([products(np.sort(fold)) for fold in np.array_split(training, FOLDS)])
    whole = folds.sum(axis=0)
    held_out = [_quality(_least_squares(whole - fold), fold) for fold in folds]
    coefficients = _least_squares(whole)
    return Polynomial(
        coefficients,
        _quality(coefficients, whole),
        _quality(coefficients, products(np.sort(test))),
        Fit(sum(one.r2 for one in held_out) / FOLDS, sum(one.mse for one in held_out) / FOLDS),
    )


def _least_squares(products: Floats) -> Floats:
    return np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-15)[0].astype(float)


def _quality(coefficients: Floats, products: Floats) -> Fit:
    residual = np.append(coefficients, -1)
    count = products[0, 0]  # The first term is the constant 1.
    mse = max(0.0, float(residual @ products @ residual / count))
    variance = float(products[-1, -1] / count - (products[0, -1] / count) ** 2)
    return Fit(1 - mse / variance if variance > 0 else 0.0, mse)


def check_covered(prior: Belief) -> None:
    """The polynomial means nothing outside the states that it was fitted to."""
    alpha, beta, n, gamma = prior
    if not (
        1 <= n <= KEPT_QUESTIONS + 1
        and 1 <= min(alpha, beta) <= max(alpha, beta) <= n + 8
        and n + 1 <= alpha + beta <= n + 17
        and TICK * n <= gamma <= 17.5 + _SLOWEST * (n - 1)
    ):
        raise InputError(
            f"--prior: {','.join(f'{number:g}' for number in prior)} lies outside the states that "
            "--solver td learns: those within 20 answers of alpha and beta from 1 to 9, n = 1 and "
            "gamma from 2.5 to 17.5. Use --solver exact."
        )


def polynomial_table(
    polynomial: Polynomial, prior: Belief, problem: Problem, answers: int
) -> tuple[tuple[float, ...], ...]:
    """The stopping table that the Bellman equation gives with the polynomial as V."""
    quantiles = (np.arange(64) + 0.5) / 64

    def value(state: Belief, gammas: Floats) -> Floats:
        # Six points fix a quintic, which is then far cheaper than the 126 terms.
        along = Chebyshev.interpolate(
            lambda at: polynomial([state._replace(gamma=gamma) for gamma in at]),
            DEGREE,
            domain=(gammas.min(), gammas.max() + 1),
        )
        return np.clip(along(gammas), 0, problem.cap)

    def stop_below(asked: int, right: int) -> float:
        state = Belief(prior.alpha + right, prior.beta + asked - right, prior.n + asked, 0.0)
        gammas = prior.gamma + np.append(0, np.geomspace(0.1, _SLOWEST * max(asked, 1), 700))
        scores = np.array(
            [state._replace(gamma=gamma).expected_score(problem.time_limit) for gamma in gammas]
        )
        if scores[0] < problem.threshold:
            return 0.0
        times = np.minimum(gammas[:, None] * (quantiles ** (-1 / state.n) - 1), _SLOWEST)
        later = sum(
            chance * value(state.after(correct, 0), gammas[:, None] + times).mean(axis=1)
            for correct, chance in ((True, state.chance_right), (False, 1 - state.chance_right))
        )
        goes_on = scores + problem.discount * later < problem.cap
        return float(gammas[np.argmax(goes_on) if goes_on.any() else -1] - prior.gamma)

    last = min(answers, max(0, int(KEPT_QUESTIONS - prior.n)))
    return tuple(
        tuple(stop_below(asked, right) for right in range(asked + 1)) for asked in range(last + 1)
    )
