"""`calibrate`: the threshold from learners who are known to have mastered the topic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.reading import read_log
from tutorlens.mastery.paper import settings
from tutorlens.mastery.paper.curves import Floats
from tutorlens.mastery.paper.model import Belief
from tutorlens.mastery.paper.rule import NEEDS_TIMES, PaperRule
from tutorlens.mastery.paper.solving import Solution, solve
from tutorlens.mastery.rule import MASTERED
from tutorlens.mastery.runs import lengths_of, practice_runs, seconds_of
from tutorlens.model.sequences import Sequences
from tutorlens.results import Result

_FEWEST_MASTERS = 10


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    view = "paper:calibration_blocks"

    log: dict[str, Any]
    masters: int
    """Pairs of learner and topic."""
    reached_by: float
    median_score: float
    median_answers: float
    passed: float
    """The share of these masters whom the rule passes."""
    solution: Solution

    @property
    def threshold(self) -> float:
        return self.solution.problem.threshold

    @property
    def rule(self) -> PaperRule:
        return self.solution.rule

    def to_dict(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "solution"}
        return own | self.solution.to_dict()

    def to_polars(self) -> pl.DataFrame:
        return self.solution.to_polars()


def calibrate(
    log: Any,
    *,
    reached_by: float = 0.9,
    prior: Sequence[float] | str = settings.PRIOR,
    time_limit: float = settings.TIME_LIMIT,
    **options: Any,
) -> Calibration:
    """Solve with the threshold that a share `reached_by` of the log's learners end at or above.

    Every learner in `log` must be a known master. Other options go to `solve`.
    """
    belief = settings.checked_prior(prior)
    settings.checked_problem(time_limit, settings.THRESHOLD, settings.DISCOUNT)
    reached_by = settings.checked_share("--reached-by", reached_by)
    log = read_log(log)
    runs = practice_runs(log)
    runs = runs.take(runs.answered)
    if not log.has("response_time"):
        raise InputError(NEEDS_TIMES)
    scores = _final_scores(runs, belief, time_limit)
    if len(scores) < _FEWEST_MASTERS:
        raise InputError(
            f"The log has {len(scores)} learners. "
            f"Calibration needs at least {_FEWEST_MASTERS} known masters."
        )
    threshold = float(-np.quantile(-scores, reached_by, method="inverted_cdf"))
    if not 0 < threshold < 1:
        raise InputError(
            f"--time-limit: with {time_limit:g} seconds these masters score {threshold:g}, and a "
            "threshold must be above 0 and below 1. Give a limit near their slower answers."
        )
    solution = solve(prior=belief, time_limit=time_limit, threshold=threshold, **options)
    return Calibration(
        log.summary(),
        len(scores),
        reached_by,
        float(np.median(scores)),
        float(np.median(lengths_of(runs))),
        float(np.mean(solution.rule.decide_runs(runs).decision == MASTERED)),
        solution,
    )


def _final_scores(runs: Sequences, prior: Belief, time_limit: float) -> Floats:
    """Each run's expected score after its last answer. Speed rests on the timed answers."""
    seconds = seconds_of(runs)
    columns = runs.correct, 1 - runs.correct, ~np.isnan(seconds), np.nan_to_num(seconds)
    totals = [np.add.reduceat(column, runs.starts[:-1], dtype=float) for column in columns]
    ends = np.column_stack(totals) + prior
    return np.array([Belief(*end).expected_score(time_limit) for end in ends.tolist()])
