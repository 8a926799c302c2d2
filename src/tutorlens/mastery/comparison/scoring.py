"""From what each setting decided to questions and errors, as tried and as tuned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tutorlens.mastery.comparison.baselines import Trial
from tutorlens.mastery.comparison.ours import QUESTION_COSTS
from tutorlens.mastery.sheet import Flags, Floats

TUNING_COSTS = np.concatenate([[0], QUESTION_COSTS, [0.2]])
_SHORT_RULES = np.arange(3, 16)


@dataclass(frozen=True, eq=False)
class Classes:
    below: Flags  # (runs,)
    above: Flags  # (runs,)

    def totals(self, trial: Trial, among: Flags) -> Floats:
        """For each setting: questions, false passes and false holds, as sums that merge."""
        return np.stack(
            [
                trial.questions[:, among].sum(axis=1),
                trial.passed[:, among & self.below].sum(axis=1),
                (~trial.passed[:, among & self.above]).sum(axis=1),
            ],
            axis=1,
        )

    def sizes(self, among: Flags) -> Floats:
        return np.maximum([among.sum(), self.below[among].sum(), self.above[among].sum()], 1)


class Score:
    """One rule's sums over the folds."""

    def __init__(self, settings: list[str]) -> None:
        self.settings = settings
        self.tried = np.zeros((len(settings), 3))
        self.tuned = np.zeros((len(TUNING_COSTS), 3))
        self.sizes = np.zeros(3)

    def add_fold(self, trial: Trial, classes: Classes, held_out: Flags) -> None:
        """Choose a setting for each cost on the other learners, and count the held-out ones."""
        questions, *errors = (classes.totals(trial, ~held_out) / classes.sizes(~held_out)).T
        chosen = (np.mean(errors, axis=0) + TUNING_COSTS[:, None] * questions).argmin(axis=1)
        totals = classes.totals(trial, held_out)
        self.tried += totals
        self.tuned += totals[chosen]
        self.sizes += [held_out.sum(), classes.below[held_out].sum(), classes.above[held_out].sum()]

    def tried_rows(self, rule: str) -> list[dict[str, Any]]:
        return [
            {"rule": rule, "setting": setting, **figures(*rates)}
            for setting, rates in zip(self.settings, self.tried / self.sizes, strict=True)
        ]

    def tuned_rows(self, rule: str) -> list[dict[str, Any]]:
        return [
            {"rule": rule, "question_cost": float(cost), **figures(*rates)}
            for cost, rates in zip(TUNING_COSTS, self.tuned / self.sizes, strict=True)
        ]


def figures(questions: float, false_pass: float, false_hold: float) -> dict[str, float]:
    return {
        "questions": float(questions),
        "error": float(false_pass + false_hold) / 2,
        "false_pass": float(false_pass),
        "false_hold": float(false_hold),
    }


def summarise(rule: str, tuned: list[dict[str, Any]], streak_error: float) -> dict[str, Any]:
    """Read a tuned curve. Between two of its points lies the rule that mixes them."""
    points = sorted((row["questions"], row["error"]) for row in tuned)
    questions, errors = np.array(points).T
    best = int(errors.argmin())
    at_streak_error = None
    if errors[best] <= streak_error:
        after = int((errors <= streak_error).argmax())
        pair = [after, max(after - 1, 0)]
        at_streak_error = float(np.interp(streak_error, errors[pair], questions[pair]))
    # Below its shortest setting a rule can only be mixed with deciding blind, whose error is 0.5.
    short = np.interp(_SHORT_RULES, np.append(0, questions), np.append(0.5, errors))
    return {
        "rule": rule,
        "lowest_error": float(errors[best]),
        "questions_at_lowest_error": float(questions[best]),
        "questions_at_streak_error": at_streak_error,
        "error_at_3_to_15_questions": float(short.mean()),
    }
