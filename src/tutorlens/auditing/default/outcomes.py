"""What follows a question: the learner model's answer, and a regression on it for other rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tutorlens.auditing.default.model_error import DRAWS, situation
from tutorlens.model import equations as eq
from tutorlens.model.batch import Learners
from tutorlens.model.sequences import Codes, Floats
from tutorlens.policies.rewards import Reward
from tutorlens.stats.network import Singles, in_blocks

# Prior deviations of a coefficient, in the reward's own. Rewards follow mostly from the chance of
# a right answer, and a tight prior on the rest keeps them from running off where no tutor goes.
_PRIOR_OF_CHANCE, _PRIOR_OF_OTHERS, _PRIOR_IF_DELAYED = 2.0, 0.05, 0.2
_ITEM_PRIOR_ANSWERS = 50.0


@dataclass(frozen=True)
class Asked:
    """The learner model's view of some (row, item) pairs, each in its format."""

    item: Codes
    lucky: Floats
    latent: Floats  # the chance of a right answer, without the learned correction
    chance: Floats
    log_seconds: Floats  # (..., 2) if wrong and if right
    cues: Singles

    @classmethod
    def of(cls, learners: Learners, lucky: Floats, shift: Floats) -> "Asked":
        latent, cues, log_seconds = learners.describe(lucky, shift)
        chance = learners.model.corrected(latent, cues)
        return cls(learners.items, lucky, latent, chance, log_seconds, cues)

    @cached_property
    def known(self) -> Floats:
        return (self.chance - self.lucky) / (1 - self.lucky)

    @cached_property
    def situation(self) -> Codes:
        return situation(self.known, self.cues)

    @cached_property
    def design(self) -> Singles:
        doubt = 2 * self.chance * (1 - self.chance)
        own = np.stack([self.chance, doubt, self.lucky], axis=-1, dtype=np.float32)
        return np.concatenate([own, self.cues], axis=-1)


@dataclass(frozen=True)
class Regression:
    """A ridge regression with an effect for each item. It gives the same in any unit."""

    centre: float
    scale: float
    coefficients: Singles
    item_effects: Floats
    draws: Floats  # (features, DRAWS) of the coefficients' error
    item_variance: Floats

    def __call__(self, asked: Asked) -> Floats:
        linear = in_blocks(lambda rows: rows @ self.coefficients, asked.design)
        return self.centre + self.scale * (linear + self.item_effects[asked.item])


def fit_regression(asked: Asked, left: Floats, items: int, *, delayed: bool) -> Regression:
    """`left` is what the learner model leaves of the reward, and NaN where it has no value."""
    kept = ~np.isnan(left)
    centre, scale = float(left[kept].mean()), float(left[kept].std())
    design, item = asked.design[kept].astype(float), asked.item[kept]
    target = (left[kept] - centre) / (scale or 1)
    prior = np.full(design.shape[1], _PRIOR_IF_DELAYED if delayed else _PRIOR_OF_OTHERS)
    prior[[0, 3 + eq.CUES.index("constant")]] = _PRIOR_OF_CHANCE
    root = cholesky(design.T @ design + np.diag(prior**-2))
    inverse_root = solve_triangular(root, np.eye(len(prior)))
    weight, effects = np.bincount(item, minlength=items) + _ITEM_PRIOR_ANSWERS, np.zeros(items)
    for _ in range(3):
        coefficients = inverse_root @ (inverse_root.T @ ((target - effects[item]) @ design))
        effects = np.bincount(item, target - design @ coefficients, items) / weight
    residuals = target - design @ coefficients - effects[item]
    # Neighbouring rows can share an outcome, such as the next probe, and then count for less.
    alike = np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1), 0, 0.95)
    noise = scale * float(residuals.std() * np.sqrt((1 + alike) / (1 - alike)))
    draws = noise * inverse_root @ np.random.default_rng(0).standard_normal((len(prior), DRAWS))
    return Regression(
        centre, scale, coefficients.astype(np.float32), effects, draws, noise**2 / weight
    )


@dataclass(frozen=True)
class RewardModel:
    reward: Reward
    time_limit: float
    mean: Regression | None  # None for `correct`, which is the learner model's own
    has_value: Regression | None  # for a ratio
    per_chance: float
    """What a right answer adds to the reward, by which errors in its chance carry over."""

    def predict(self, asked: Asked) -> tuple[Floats, Floats, Floats | None]:
        """The reward where it has a value, that by a plainer model, and the chance of one."""
        if self.mean is None:
            return asked.chance, asked.latent, None
        expected = _expected(self.reward, asked, self.time_limit)
        mean = expected + self.mean(asked)
        mean = mean.clip(0, 1) if self.reward.bounded else mean
        plain = expected + self.mean.centre if self.reward.expected else mean
        return mean, plain, self.has_value(asked).clip(0, 1) if self.has_value else None


def fit_reward_models(
    asked: Asked, correct: Floats, observed: Mapping[Reward, Floats], items: int, time_limit: float
) -> dict[str, RewardModel]:
    models = {}
    for reward, values in observed.items():
        mean = has_value = None
        if reward.name != "correct":
            left = values - _expected(reward, asked, time_limit)
            mean = fit_regression(asked, left, items, delayed=reward.delayed)
        if reward.ratio:
            has_value = fit_regression(asked, 1.0 - np.isnan(values), items, delayed=True)
        kept = ~np.isnan(values)
        centred = correct[kept] - correct[kept].mean()
        slope = float(centred @ values[kept] / max(centred @ centred, 1))
        models[reward.name] = RewardModel(reward, time_limit, mean, has_value, slope)
    return models


def _expected(reward: Reward, asked: Asked, time_limit: float) -> Floats:
    if reward.expected is None:
        return np.zeros(asked.chance.shape)
    return reward.expected(asked.chance, asked.log_seconds, time_limit)
