"""How the rule does on learners drawn from its own prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.paper.curves import Floats
from tutorlens.mastery.paper.rule import PaperRule
from tutorlens.mastery.rule import CONTINUE, MASTERED

_MOST_QUESTIONS = 100


@dataclass(frozen=True)
class ErrorRates:
    """A master's true mean score reaches the threshold. A rate is None for under 100 learners."""

    learners: int
    most_questions: int
    masters: float
    false_pass: float | None
    false_hold: float | None
    undecided: float
    questions: float


def true_score(chance_right: Floats, rate: Floats, time_limit: float) -> Floats:
    """The mean score of a learner whose theta and lambda are known."""
    limit = np.maximum(rate * time_limit, 1e-100)
    return chance_right * (1 + np.expm1(-limit) / limit)


def error_rates(rule: PaperRule, *, learners: int = 20_000, seed: int = 0) -> ErrorRates:
    random = np.random.default_rng(seed)
    chance_right = random.beta(rule.prior.alpha, rule.prior.beta, learners)
    rate = np.maximum(random.gamma(rule.prior.n, 1 / rule.prior.gamma, learners), 1e-200)
    size = learners, _MOST_QUESTIONS
    outcomes = rule.decide_answers(
        *even_runs(
            random.random(size) < chance_right[:, None],
            random.standard_exponential(size) / rate[:, None],
        )
    )
    master = true_score(chance_right, rate, rule.time_limit) >= rule.threshold
    passed = outcomes.decision == MASTERED
    return ErrorRates(
        learners,
        _MOST_QUESTIONS,
        masters=float(master.mean()),
        false_pass=_share(passed[~master]),
        false_hold=_share(~passed[master]),
        undecided=float(np.mean(outcomes.decision == CONTINUE)),
        questions=float(outcomes.questions.mean()),
    )


def even_runs(correct: NDArray[np.bool_], seconds: Floats) -> tuple[NDArray[Any], ...]:
    """What `decide_answers` takes, from (learners, answers) arrays."""
    learners, answers = correct.shape
    return np.arange(learners + 1) * answers, correct.ravel(), seconds.ravel()


def _share(events: NDArray[np.bool_]) -> float | None:
    return float(events.mean()) if len(events) >= 100 else None
