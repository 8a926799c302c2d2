"""The models fitted on one half of the learners, which score the other half."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.default.tutor_model import TutorModel, fit_tutor
from tutorlens.learners.features import LEARNING_FEATURES
from tutorlens.learners.formats import Formats
from tutorlens.learners.history import History
from tutorlens.learners.knowledge import DERIVED_FEATURES, KnowledgeModel, fit_knowledge
from tutorlens.learners.outcome_model import OutcomeModel, Prediction, fit_outcome_model
from tutorlens.learners.regression import LOGIT_SPREAD, Singles, varying
from tutorlens.learners.timeline import Codes, Floats, Mask, at_most
from tutorlens.policies.eligibility import Eligibility
from tutorlens.policies.rewards import Reward

_MOST_ROWS = 200_000
_SPREAD_BESIDE_KNOWLEDGE = 0.15


@dataclass(frozen=True)
class RewardModel:
    mean: OutcomeModel  # where the reward has a value
    has_value: OutcomeModel | None = None  # for a ratio


@dataclass(frozen=True)
class Fold:
    knowledge: KnowledgeModel
    tutor: TutorModel
    rewards: Mapping[str, RewardModel]

    def predict(
        self, reward: str, design: Singles, item: Codes, correct: Prediction
    ) -> tuple[Prediction, Prediction | None]:
        """The reward where it has a value and, for a ratio, the chance that it has one."""
        model = self.rewards[reward]
        mean = correct if reward == "correct" else model.mean.predict(design, item)
        return mean, model.has_value.predict(design, item) if model.has_value else None


def fit_fold(
    history: History,
    among: Mask,
    *,
    eligibility: Eligibility,
    formats: Formats,
    asked_as: Codes,
    arms: int,
    observed: Mapping[Reward, Floats],
    seed: tuple[int, ...],
) -> Fold:
    """Fit on the rows `among`. `asked_as` and each of `observed` follow the history's rows."""
    line, items = history.timeline, len(eligibility.pool)

    def generator(purpose: str) -> np.random.Generator:
        # One for each model, so that a reward's result does not depend on which others were asked.
        return np.random.default_rng([*seed, *purpose.encode()])

    rows = at_most(np.flatnonzero(among & line.answered), _MOST_ROWS, generator("rows"))
    item, asked_as = line.item[rows], asked_as[rows]
    knowledge, features = fit_knowledge(history, rows, formats, asked_as, generator("correct"))
    tutor = fit_tutor(
        history, eligibility, formats, rows, features, asked_as, arms, generator("tutor")
    )
    design, _ = knowledge.predict(features, item, asked_as)
    practice, used = line.practice[rows], varying(design)

    def fit(reward: Reward, outcome: Floats) -> OutcomeModel:
        kept = practice & ~np.isnan(outcome)
        # Other rewards follow mostly from what the learner knows. A tighter prior on the rest keeps
        # them from running off where the tutor never goes.
        spread = np.where(used, LOGIT_SPREAD if reward.delayed else _SPREAD_BESIDE_KNOWLEDGE, 0.0)
        spread[LEARNING_FEATURES : features.shape[1]] *= reward.delayed
        spread[-DERIVED_FEATURES:] = 1.0
        return fit_outcome_model(
            design[kept],
            item[kept],
            outcome[kept],
            spread=spread,
            items=items,
            bounded=reward.bounded,
            # What a user calls a column must not sway its verdict.
            rng=generator("column" if reward.unit == "plain" else reward.name),
        )

    models = {}
    for reward, values in observed.items():
        mean = knowledge.model if reward.name == "correct" else fit(reward, values[rows])
        has_value = fit(reward, 1.0 - np.isnan(values[rows])) if reward.ratio else None
        models[reward.name] = RewardModel(mean, has_value)
    return Fold(knowledge, tutor, models)
