"""The paper's behaviour policy (its section 4.2): a floored softmax of the state over items.

The fit minimises scikit-learn's objective at C = 1: the log-loss summed over rows, plus half the
squared weights, with free intercepts. It is L-BFGS that starts each step from every item's own
curvature, and so needs tens of passes over the distinct states where a plain one needs hundreds.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.paper.states import Floats, Places, States
from tutorlens.stats.scoring import calibration_error, calibration_sums

_MAX_STEPS = 400
_REMEMBERED_STEPS = 20
_STEPS_PER_CURVATURE = 6
_GAIN_PER_ROW_TO_STOP = 1e-10
_CELLS_AT_ONCE = 1 << 15  # stays in cache, and too small for BLAS to share among threads


@dataclass(frozen=True)
class BehaviourPolicy:
    weights: Floats  # (items, features)
    intercepts: Floats  # (items,) minus infinity for an item that the fit never saw

    def probabilities(self, features: Floats) -> Floats:
        """(states, items), floored at a tenth of uniform and then scaled to sum to one."""
        odds = features @ self.weights.T + self.intercepts
        odds = np.exp(odds - odds.max(axis=1, keepdims=True))
        odds = np.maximum(odds, odds.sum(axis=1, keepdims=True) / (10 * len(self.intercepts)))
        return odds / odds.sum(axis=1, keepdims=True)

    def checks(self, states: States, item: Places) -> dict[str, float | None]:
        """The paper's table B-1 for these rows, and their least propensity."""
        propensity, top, is_top = np.empty(len(item)), np.empty(len(item)), np.empty(len(item))
        for features, rows, state in states.chunks(len(self.intercepts)):
            probabilities = self.probabilities(features)
            favourite = probabilities.argmax(axis=1)[state]
            propensity[rows] = probabilities[state, item[rows]]
            top[rows] = probabilities[state, favourite]
            is_top[rows] = favourite == item[rows]
        return {
            "log_loss": float(-np.log(propensity).mean()),
            "top1": float(is_top.mean()),
            "ece": calibration_error(calibration_sums(top, is_top)),
            "mean_propensity": float(propensity.mean()),
            "min_propensity": float(propensity.min()),
        }


def fit_behaviour(states: States, item: Places, items: int) -> BehaviourPolicy:
    seen = np.bincount(item, minlength=items) > 0
    objective = _Objective(states, (np.cumsum(seen) - 1)[item])
    best = _minimise(objective, tolerance=_GAIN_PER_ROW_TO_STOP * len(item))
    weights, intercepts = np.zeros((items, best.shape[1] - 1)), np.full(items, -np.inf)
    weights[seen] = best[:, 1:]
    intercepts[seen] = best[:, 0] - best[:, 1:] @ objective.centre
    return BehaviourPolicy(weights, intercepts)


class _Objective:
    """A function of coefficients (items, 1 + features): an intercept, then the weights."""

    def __init__(self, states: States, item: Places) -> None:
        counts = np.bincount(states.of_row).astype(np.float64)
        self.centre = np.average(states.features, axis=0, weights=counts)
        design = np.vstack([np.ones(len(counts)), (states.features - self.centre).T])
        self.chosen = np.stack([np.bincount(item, row[states.of_row]) for row in design], axis=1)
        self.penalised = (np.arange(len(design)) > 0).astype(np.float64)
        size = max(64, _CELLS_AT_ONCE // len(self.chosen))
        self.chunks = [
            (design[:, first : first + size].copy(), counts[first : first + size])
            for first in range(0, len(counts), size)
        ]

    def start(self) -> Floats:
        """The best fit that ignores the state."""
        return np.where(self.penalised, 0.0, np.log(self.chosen[:, :1]))

    def value_and_gradient(self, coefficients: Floats) -> tuple[float, Floats]:
        penalised = coefficients * self.penalised
        value = (penalised**2).sum() / 2 - (coefficients * self.chosen).sum()
        gradient = penalised - self.chosen
        # A step so long that it overflows gives no finite value, and the search shortens it.
        with np.errstate(all="ignore"):
            for design, counts in self.chunks:
                odds, total = _odds(coefficients, design)
                value += (counts * np.log(total)).sum()
                gradient += odds @ (design * (counts / total)).T
        return value, gradient

    def inverse_curvatures(self, coefficients: Floats) -> Floats:
        """For each item, the inverse of an upper bound on its own block of the Hessian."""
        blocks = np.tile(np.diag(self.penalised + 1e-6), (len(coefficients), 1, 1))
        for design, counts in self.chunks:
            odds, total = _odds(coefficients, design)
            weighted = design * (counts / total)
            for place, row in enumerate(design):
                blocks[:, place, : place + 1] += odds @ (weighted[: place + 1] * row).T
        blocks += np.tril(blocks, -1).transpose(0, 2, 1)
        return np.linalg.inv(blocks).astype(np.float64)


def _odds(coefficients: Floats, design: Floats) -> tuple[Floats, Floats]:
    odds = coefficients @ design
    np.exp(odds, out=odds)
    return odds, odds.sum(axis=0)


def _minimise(objective: _Objective, tolerance: float) -> Floats:
    point = objective.start()
    value, gradient = objective.value_and_gradient(point)
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED_STEPS)
    for count in range(_MAX_STEPS):
        if count % _STEPS_PER_CURVATURE == 0:
            inverses = objective.inverse_curvatures(point)
        step = -_newton_like(gradient, inverses, memory)
        while (gain := -(step * gradient).sum()) > tolerance:
            new_value, new_gradient = objective.value_and_gradient(point + step)
            if np.isfinite(new_value) and new_value <= value - 1e-4 * gain:
                break
            step /= 3
        else:
            break
        memory.append((step, new_gradient - gradient))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _newton_like(
    gradient: Floats, inverses: Floats, memory: deque[tuple[Floats, Floats]]
) -> Floats:
    """L-BFGS's two-loop estimate of the inverse Hessian times the gradient."""
    shares = []
    for step, change in reversed(memory):
        shares.append((step * gradient).sum() / (step * change).sum())
        gradient = gradient - shares[-1] * change
    direction = np.einsum("ijk,ik->ij", inverses, gradient)
    # Moving all items alike changes no probability, and the penalty is least at a mean of zero.
    direction -= direction.mean(axis=0)
    for step, change in memory:
        direction += step * (shares.pop() - (change * direction).sum() / (step * change).sum())
    return direction
