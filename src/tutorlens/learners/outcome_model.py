"""A model of one outcome of a question: a regression, and a network on what that leaves over.

The gap between the regression alone and the two together shows where predictions lean on the
model's form and not on data.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tutorlens.learners.network import Network, train_network
from tutorlens.learners.regression import Regression, Singles, fit_regression
from tutorlens.learners.timeline import Codes, Floats, Places

_BATCH = 512
_PASSES = 3
_MOST_STEPS = 600


@dataclass(frozen=True)
class Prediction:
    mean: Singles
    plain: Singles  # by the regression alone
    slope: Singles  # of the mean in the linear predictor


@dataclass(frozen=True)
class OutcomeModel:
    regression: Regression
    leftover: Network

    def predict(self, design: Singles, item: Codes, guess: Singles | float = 0.0) -> Prediction:
        link, linear = self.regression.link, self.regression.linear(design, item)
        mean, slope = link.mean_and_slope(linear + self.leftover(design)[..., 0], guess)
        return Prediction(mean, link.mean_and_slope(linear, guess)[0], slope)


def fit_outcome_model(
    design: Singles,
    item: Codes,
    outcome: Floats,
    *,
    used: NDArray[np.bool_],
    items: int,
    bounded: bool,
    guess: Singles | None = None,
    rng: np.random.Generator,
) -> OutcomeModel:
    regression = fit_regression(
        design, item, outcome, used=used, items=items, bounded=bounded, guess=guess, rng=rng
    )
    link, linear = regression.link, regression.linear(design, item)
    target = outcome.astype(np.float32)

    def loss_slope(leftover: Singles, rows: Places) -> Singles:
        lucky = 0.0 if guess is None else guess[rows]
        mean, slope = link.mean_and_slope(linear[rows] + leftover[:, 0], lucky)
        return (mean - target[rows]) * slope / link.deviation(mean) ** 2

    leftover = train_network(
        design,
        loss_slope,
        used=used,
        hidden=24,
        batch=_BATCH,
        steps=min(_MOST_STEPS, 1 + _PASSES * len(design) // _BATCH),
        rate=0.01,
        decay=0.5,
        rng=rng,
    )
    return OutcomeModel(regression, leftover)
