"""A model of one outcome of a question: a regression, and a network on what that leaves over.

The gap between the regression alone and the two together shows where predictions lean on the
model's form and not on data.
"""

from dataclasses import dataclass, replace

import numpy as np

from tutorlens.learners.regression import Regression, Singles, fit_regression
from tutorlens.learners.timeline import Codes, Floats, Places
from tutorlens.stats.network import Network, train_network

_BATCH = 512
_PASSES = 3
_MOST_STEPS = 600
_MOST_CHECKED = 15_000


@dataclass(frozen=True)
class Prediction:
    mean: Singles
    plain: Singles  # by the regression alone
    slope: Singles  # of the mean in the linear predictor


@dataclass(frozen=True)
class OutcomeModel:
    regression: Regression
    leftover: Network
    leftover_level: np.float32

    def predict(self, design: Singles, item: Codes, guess: Singles | float = 0.0) -> Prediction:
        link, linear = self.regression.link, self.regression.linear(design, item)
        leftover = self.leftover(design)[..., 0] - self.leftover_level
        mean, slope = link.mean_and_slope(linear + leftover, guess)
        return Prediction(mean, link.mean_and_slope(linear, guess)[0], slope)


def fit_outcome_model(
    design: Singles,
    item: Codes,
    outcome: Floats,
    *,
    spread: Floats,
    items: int,
    bounded: bool,
    guess: Singles | None = None,
    rng: np.random.Generator,
) -> OutcomeModel:
    regression = fit_regression(
        design, item, outcome, spread=spread, items=items, bounded=bounded, guess=guess, rng=rng
    )
    link, linear = regression.link, regression.linear(design, item)
    target = outcome.astype(np.float32)

    def loss_slope(leftover: Singles, rows: Places) -> Singles:
        lucky = 0.0 if guess is None else guess[rows]
        mean, slope = link.mean_and_slope(linear[rows] + leftover[:, 0], lucky)
        return np.divide((mean - target[rows]) * slope, np.square(link.deviation(mean)))

    # Rows come learner by learner, so the last of them belong to others than the first.
    trained = len(design) - min(len(design) // 5, _MOST_CHECKED)
    leftover = train_network(
        design[:trained],
        loss_slope,
        used=spread > 0,
        hidden=24,
        batch=_BATCH,
        steps=min(_MOST_STEPS, 1 + _PASSES * trained // _BATCH),
        rate=0.01,
        decay=0.5,
        rng=rng,
    )
    # Keep only as much of the network as the other learners bear out, and undo any shift that it
    # makes in the level, which the regression had right.
    mean, slope = link.mean_and_slope(linear, 0.0 if guess is None else guess)
    information = (slope / link.deviation(mean)) ** 2
    added = leftover(design)[:, 0]
    level = information @ added / information.sum()
    checked = np.arange(trained, len(design))
    added = added[checked] - level
    borne_out = -loss_slope(np.zeros((len(checked), 1), np.float32), checked) @ added
    kept = np.clip(borne_out / (information[checked] @ added**2 + 1), 0, 1)
    return OutcomeModel(regression, replace(leftover, outer=kept * leftover.outer), kept * level)
