"""A regression with an intercept for each item, which extrapolates along straight lines.

A bounded outcome has mean g + (1 - slip - g) σ(x'b + u[item]), where g is the chance of a lucky
guess; any other has mean x'b + u[item]. Coefficients have a Gaussian prior, and the spread of u is
learned. Fisher scoring fits both, solving for the items by their Schur complement, so the cost
grows in step with the number of items.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tutorlens.compiled import kernel
from tutorlens.learners.timeline import Codes, Floats
from tutorlens.stats.network import Singles, in_blocks

DRAWS = 32
LOGIT_SPREAD = 0.7
_USUAL_SLIP, _SLIP_PRECISION = 0.03, 1 / 0.03**2
# The features already hold each item's fitted rating, whose error the learned spread cannot see.
_ITEM_PRECISION_FOR_DRAWS = 1.0
_SHARED_ITEM_ERROR = 1.2
_MOST_STEPS = 12
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Link:
    """From a linear predictor to the outcome's mean."""

    bounded: bool
    slip: float = 0.0
    centre: float = 0.0
    scale: float = 1.0

    def mean_and_slope(self, linear: Singles, guess: Singles | float) -> tuple[Singles, Singles]:
        if not self.bounded:
            return self.centre + self.scale * linear, np.full_like(linear, self.scale)
        knows = 0.5 + 0.5 * np.tanh(0.5 * np.clip(linear, -12, 12))
        reach = (1 - self.slip - guess) * knows
        return guess + reach, reach * (1 - knows)

    def deviation(self, mean: Singles) -> Singles:
        """The outcome's standard deviation about `mean`."""
        return np.sqrt(mean * (1 - mean)) if self.bounded else np.full_like(mean, self.scale)


@dataclass(frozen=True)
class Regression:
    link: Link
    coefficients: Singles  # (features,)
    item_effects: Singles  # (items,)
    coefficient_errors: Singles  # (features, DRAWS) joint draws of the estimation error
    item_errors: Singles  # (items, DRAWS)

    def linear(self, design: Singles, item: Codes) -> Singles:
        """`design` may stop short of the last features, which then count as 0."""
        coefficients = self.coefficients[: design.shape[-1]]
        return in_blocks(lambda rows: rows @ coefficients, design) + self.item_effects[item]

    def errors(self, design: Singles, item: Codes, slope: Singles) -> Floats:
        """(sums, DRAWS) of the error in sums of predictions, down each column of `item`.

        `item` and each prediction's `slope` in its linear predictor are (rows, sums), and `design`
        has a row for each of their cells.
        """
        (rows, sums), items = item.shape, len(self.item_effects)
        by_feature = slope.T[:, None] @ design.reshape(rows, sums, -1).transpose(1, 0, 2)
        by_item = np.bincount((item + items * np.arange(sums)).ravel(), slope.ravel(), sums * items)
        return (
            by_feature[:, 0] @ self.coefficient_errors
            + by_item.reshape(sums, items) @ self.item_errors
        )


def varying(design: Singles) -> NDArray[np.bool_]:
    """The columns that are not always 0."""
    return np.asarray(design.any(axis=0))


def fit_regression(
    design: Singles,
    item: Codes,
    outcome: Floats,
    *,
    spread: Floats,
    items: int,
    bounded: bool,
    guess: Singles | None = None,
    rng: np.random.Generator,
) -> Regression:
    """The first column of `design` is constant, and `guess` brings in a slip.

    `spread` is each coefficient's prior standard deviation, in logits or in the outcome's own
    standard deviations. A spread of 0 leaves the column out.
    """
    columns = np.flatnonzero(spread)
    features = design.take(columns, axis=1)
    target = outcome.astype(np.float32)
    slip = 0.0 if guess is None else _USUAL_SLIP
    centre, scale = (0.0, 1.0) if bounded else (float(outcome.mean()), float(outcome.std()) or 1.0)
    # The last unknown is the slip.
    precision = np.r_[0.1, spread[columns[1:]] ** -2.0, _SLIP_PRECISION]
    prior = np.r_[np.zeros(len(columns)), slip]
    estimate, effects, item_variance = prior.copy(), np.zeros(items), 0.03
    if bounded:
        estimate[0] = np.log((outcome.sum() + 1) / (len(outcome) - outcome.sum() + 1))

    for _ in range(_MOST_STEPS):
        link = Link(bounded, float(estimate[-1]), centre, scale)
        linear = features @ estimate[:-1].astype(np.float32) + effects.astype(np.float32)[item]
        mean, slope = link.mean_and_slope(linear, 0.0 if guess is None else guess)
        deviation = link.deviation(mean)
        by_slip = np.zeros_like(mean) if guess is None else (guess - mean) / (1 - link.slip - guess)
        residual = (target - mean) / deviation
        gram, by_item = _normal_equations(
            features,
            item,
            items,
            slope / deviation,
            (by_slip / deviation).astype(np.float32),
            residual,
        )
        cross, item_score, information = by_item[:, :-1], by_item[:, -1], by_item[:, 0]
        dense = gram[:-1, :-1] + np.diag(precision)
        item_precision = information + 1 / item_variance
        item_score = item_score - effects / item_variance
        score = gram[:-1, -1] - precision * (estimate - prior)
        reduced = dense - cross.T @ (cross / item_precision[:, None])
        step = np.linalg.solve(reduced, score - cross.T @ (item_score / item_precision))
        item_step = (item_score - cross @ step) / item_precision
        improvement = step @ score + item_step @ item_score
        # Far from the optimum a full step can overshoot into the flat ends of the curve.
        damping = min(1.0, 0.6 / np.sqrt(improvement / len(target) + 1e-12)) if bounded else 1.0
        estimate += damping * step
        effects += damping * item_step
        estimate[-1] = 0.0 if guess is None else np.clip(estimate[-1], 0.002, 0.2)
        determined = np.sum(information / item_precision)
        item_variance = float((effects @ effects + 0.06) / (determined + 2))
        if improvement < 3:
            break

    item_precision = information + _ITEM_PRECISION_FOR_DRAWS
    root = np.linalg.cholesky(dense - cross.T @ (cross / item_precision[:, None]))
    dispersion = 1.0 if bounded else float(np.sqrt(np.mean(residual**2)))
    draws = np.linalg.solve(root.T, rng.standard_normal((len(root), DRAWS)))
    item_draws = rng.standard_normal((items, DRAWS)) * np.sqrt(item_precision)[:, None]
    item_draws = (item_draws - cross @ draws) / item_precision[:, None]
    # Rarely answered items all lean on one prior, and so can all be wrong the same way.
    item_draws += np.outer(_SHARED_ITEM_ERROR / item_precision, rng.choice([-1, 1], DRAWS))
    spread_out = np.zeros((design.shape[1], 1 + DRAWS), np.float32)
    spread_out[columns] = np.column_stack([estimate, dispersion * draws])[:-1]
    return Regression(
        Link(bounded, float(estimate[-1]), centre, scale),
        spread_out[:, 0].copy(),
        effects.astype(np.float32),
        spread_out[:, 1:].copy(),
        (dispersion * item_draws).astype(np.float32),
    )


def _normal_equations(
    features: Singles, item: Codes, items: int, slope: Singles, by_slip: Singles, residual: Singles
) -> tuple[Floats, Floats]:
    """With J = [slope x features, by_slip, residual]: J'J, and each item's sum of slope x J."""
    width = features.shape[1] + 2
    gram, by_item = np.zeros((width, width)), np.zeros((items, width))
    buffer = np.empty((_ROWS_AT_ONCE, width), np.float32)
    for begin in range(0, len(features), _ROWS_AT_ONCE):
        rows = slice(begin, begin + _ROWS_AT_ONCE)
        jacobian = buffer[: len(features[rows])]
        _fill(
            features[rows],
            item[rows],
            slope[rows],
            by_slip[rows],
            residual[rows],
            jacobian,
            by_item,
        )
        gram += jacobian.T @ jacobian
    return gram, by_item


@kernel(_nrt=False)
def _fill(
    features: Singles,
    item: Codes,
    slope: Singles,
    by_slip: Singles,
    residual: Singles,
    jacobian: Singles,
    by_item: Floats,
) -> None:
    width = features.shape[1]
    for row in range(len(features)):
        weight, asked = slope[row], item[row]
        for column in range(width):
            jacobian[row, column] = weight * features[row, column]
        jacobian[row, width] = by_slip[row]
        jacobian[row, width + 1] = residual[row]
        for column in range(width + 2):
            by_item[asked, column] += weight * jacobian[row, column]
