"""What `compare` gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tutorlens.mastery.default.stored import Standard
from tutorlens.results import Result

Row = Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class CompareResult(Result):
    """`error` is the mean of `false_pass` and `false_hold`, on held-out learners throughout."""

    view = "mastery_compare"

    standard: Standard
    standard_for_fit: Standard
    """What to ask of `fit`. With `median`, it is the median over all practice answers, since the
    labels may come from easier or harder items than the topic's."""
    protocol: Row
    """`max_questions`, `labels`, `folds`, `repeats`, `seed`, `topics`, and the number of `learners`
    (one for each learner and topic), of whom `below` and `above` lie beyond the margin."""
    summary: tuple[Row, ...]
    """For each rule: `lowest_error`, `questions_at_lowest_error`, `questions_at_streak_error` (None
    where it never gets there) and `error_at_3_to_15_questions`."""
    best_streak: Row
    """The row of `rules` for the streak with the lowest error."""
    rules: tuple[Row, ...]
    """For each setting tried: `rule`, `setting`, `questions`, `error` and the two rates."""
    tuned: tuple[Row, ...]
    """The curves to draw: for each `rule` and `question_cost`, the same figures for the setting
    that did best on other learners."""
    references: tuple[Row, ...]
    """Passing everyone and holding everyone, shaped like `rules`."""
    switch: Row | None
    """`current` and `new`, each with its figures and those of its `passed` and `held` learners, and
    their `change`. Without both rules, what is missing is None."""
    warnings: tuple[str, ...]
    log: Row
    notes: tuple[str, ...]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.rules))

    def to_dict(self) -> dict[str, Any]:
        tables = ("summary", "rules", "tuned", "references")
        return {
            "log": dict(self.log),
            "standard": self.standard.model_dump(),
            "standard_for_fit": self.standard_for_fit.model_dump(),
            "protocol": dict(self.protocol),
            "best_streak": dict(self.best_streak),
            **{name: [dict(row) for row in getattr(self, name)] for name in tables},
            "switch": self.switch and dict(self.switch),
            "warnings": list(self.warnings),
            "notes": list(self.notes),
        }
