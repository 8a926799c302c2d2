"""The chance that a learner answers an item rightly, now or after a delay."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tutorlens.learners.elo import elo_skill
from tutorlens.learners.features import LEARNING_FEATURES, Features
from tutorlens.learners.formats import Formats
from tutorlens.learners.history import History
from tutorlens.learners.outcome_model import OutcomeModel, Prediction, fit_outcome_model
from tutorlens.learners.ratings import Ratings, fit_ratings
from tutorlens.learners.regression import LOGIT_SPREAD, Singles, varying
from tutorlens.learners.timeline import Codes, Floats, Mask, Places, Timeline
from tutorlens.log.answer_log import AnswerLog

_DELAYS = {
    "under 2 minutes": 120,
    "2 to 30 minutes": 1800,
    "30 minutes to 12 hours": 43200,
    "12 hours to 2 days": 172800,
    "over 2 days": np.inf,
}

# Guessing has its own term. Beyond it a format does little, but can stand in for the tutor's
# belief about the learner, and so mislead wherever the format is set another way.
_FORMAT_SPREAD = 0.12

DERIVED_FEATURES = 3
"""For other models, a design ends with the chance of knowing, of a right answer, and its logit."""


@dataclass(frozen=True)
class KnowledgeModel:
    formats: Formats
    open_mix: Singles  # (formats,) what "an open question" is: the directions in their shares
    model: OutcomeModel

    def predict(
        self, features: Features, item: Codes, asked_as: Codes | None = None
    ) -> tuple[Singles, Prediction]:
        """The design and prediction for (pairs, features), in the formats given or else open."""
        if asked_as is None:
            design, guess = _design(features, self.open_mix), np.zeros(1, np.float32)
        else:
            design, guess = (
                _design(features, _one_hot(self.formats, asked_as)),
                self.formats.guess[asked_as],
            )
        prediction = self.model.predict(design, item, guess)
        design[:, -3] = (prediction.mean - guess) / (1 - guess)
        design[:, -2] = prediction.mean
        design[:, -1] = np.log(prediction.mean / (1 - prediction.mean))
        return design, prediction

    def success(self, features: Features, mixes: Singles, guess: Singles) -> Singles:
        """(rows, items, mixes) for each mix of formats, from a description of every item.

        This ranks items, so it uses the regression alone, which is quick and keeps order.
        """
        regression = self.model.regression
        rows, items, width = features.shape
        every_item = np.tile(np.arange(items, dtype=np.int32), rows)
        linear = regression.linear(features.reshape(-1, width), every_item).reshape(rows, items, 1)
        by_mix = mixes @ regression.coefficients[width:-DERIVED_FEATURES]
        return regression.link.mean_and_slope(linear + by_mix, guess)[0]


def fit_knowledge(
    history: History, rows: Places, formats: Formats, asked_as: Codes, rng: np.random.Generator
) -> tuple[KnowledgeModel, Features]:
    """Fit to the answers at `rows`, which the ratings came from. Also give their description."""
    line = history.timeline
    history = replace(history, ratings=history.ratings.for_own_answers())
    features = history.table(rows, line.item[rows, None])[:, 0]
    design = _design(features, _one_hot(formats, asked_as))
    model = fit_outcome_model(
        design,
        line.item[rows],
        line.correct[rows],
        spread=learning_spread(design, formats),
        items=history.items,
        bounded=True,
        guess=formats.guess[asked_as],
        rng=rng,
    )
    counts = np.bincount(asked_as, minlength=len(formats)) + 1.0
    counts *= formats.guess == formats.guess.min()
    return KnowledgeModel(formats, (counts / counts.sum()).astype(np.float32), model), features


def learning_spread(design: Singles, formats: Formats) -> Floats:
    """A prior for the columns that vary and bear on a right answer: history and format."""
    spread = np.zeros(design.shape[1])
    spread[:LEARNING_FEATURES] = LOGIT_SPREAD
    if len(formats) > 1:
        spread[-DERIVED_FEATURES - len(formats) : -DERIVED_FEATURES] = _FORMAT_SPREAD
    return spread * varying(design)


def rate_topic(line: Timeline, among: Mask, items: int) -> Ratings:
    """Ratings from the first answers among some learners' rows."""
    first = line.take(line.first_attempt & among)
    return fit_ratings(
        learner=first.learner,
        item=first.item,
        correct=first.correct,
        guess=first.guess,
        log_seconds=first.log_seconds,
        items=items,
    )


def general_skill(
    log: AnswerLog, lines: Mapping[str, Timeline], ratings: Mapping[str, Ratings]
) -> Floats:
    """For each row of a log, the learner's Elo rating from earlier first answers in any topic."""
    learner = log.codes("learner")
    difficulty, correct, guess = np.zeros((3, len(learner)))
    correct[:] = np.nan
    for topic, line in lines.items():
        difficulty[line.place] = ratings[topic].difficulty[line.item]
        correct[line.place] = np.where(line.first_attempt, line.correct, np.nan)
        guess[line.place] = line.guess
    # An answer that counts in several topics is one answer, and not its own history.
    original = np.diff(learner, prepend=-1) != 0
    original |= ~log.answers["copy"].to_numpy() if log.has("copy") else True
    skill = elo_skill(*(column[original] for column in (learner, difficulty, correct, guess)))
    return skill[np.cumsum(original) - 1]


def _one_hot(formats: Formats, asked_as: Codes) -> Singles:
    return np.eye(len(formats), dtype=np.float32).take(asked_as, axis=0)


def _design(features: Features, mix: Singles) -> Singles:
    width = features.shape[1]
    design = np.empty((len(features), width + mix.shape[-1] + DERIVED_FEATURES), np.float32)
    design[:, :width] = features
    design[:, width:-DERIVED_FEATURES] = mix
    design[:, -DERIVED_FEATURES:] = 0
    return design


def calibration_by_delay(gap: Floats, chance: Floats, correct: Floats) -> list[dict[str, Any]]:
    """Predicted and actual accuracy by the seconds since the material was seen (NaN: never)."""
    band = np.where(np.isnan(gap), len(_DELAYS), np.searchsorted(list(_DELAYS.values()), gap))
    return [
        {
            "delay": name,
            "answers": int(within.sum()),
            "predicted": float(chance[within].mean()),
            "actual": float(correct[within].mean()),
        }
        for place, name in enumerate([*_DELAYS, "never seen"])
        if (within := band == place).any()
    ]
