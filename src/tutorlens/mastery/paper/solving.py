"""`solve`: the paper's value at a prior, and its rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from tutorlens.errors import InputError
from tutorlens.mastery.paper import discretised, settings
from tutorlens.mastery.paper.exact import continuing_value, stopping_table
from tutorlens.mastery.paper.model import Belief
from tutorlens.mastery.paper.own_model import ErrorRates, error_rates
from tutorlens.mastery.paper.polynomial import check_covered, fit_polynomial, polynomial_table
from tutorlens.mastery.paper.rule import PaperRule, Prior
from tutorlens.mastery.paper.settings import Problem, checked_count
from tutorlens.progress import Progress, silent
from tutorlens.results import Result

if TYPE_CHECKING:
    import os

    import polars as pl


@dataclass(frozen=True, repr=False)
class Solution(Result):
    """The value is worked out at once; the rule and its error rates when first asked for."""

    view = "paper:solution_blocks"

    solver: Literal["exact", "td"]
    prior: Belief
    problem: Problem
    stopping: bool
    level_off: float
    level_off_answers: int
    seed: int
    value: float
    """V at the prior, by this solver."""
    exact_value: float
    continuing: float
    """The exact value of asking the first question."""
    _make_table: Callable[[], tuple[tuple[float, ...], ...]]

    @cached_property
    def rule(self) -> PaperRule:
        if not self.stopping:
            raise InputError("--no-stopping gives a value and no rule. Leave it out to make one.")
        return PaperRule(
            solver=self.solver,
            prior=Prior(**self.prior._asdict()),
            **asdict(self.problem),
            level_off=self.level_off,
            level_off_answers=self.level_off_answers,
            stop_below=self._make_table(),
        )

    @cached_property
    def own_model(self) -> ErrorRates:
        """The rule's errors on learners drawn from its prior."""
        return error_rates(self.rule, seed=self.seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.rule.save(path)

    def to_dict(self) -> dict[str, Any]:
        document = {
            "value": self.value,
            "exact_value": self.exact_value,
            "continuing": self.continuing,
            "solver": self.solver,
            "prior": self.prior._asdict(),
            "expected_score": self.prior.expected_score(self.problem.time_limit),
            **asdict(self.problem),
            "stopping": self.stopping,
        }
        if not self.stopping:
            return document | {"threshold": None}
        return document | {
            "cap": self.problem.cap,
            "level_off": self.level_off,
            "level_off_answers": self.level_off_answers,
            "own_model": asdict(self.own_model),
            "stop_below": [list(row) for row in self.rule.stop_below],
        }

    def to_polars(self) -> pl.DataFrame:
        """After `answers` with `right` of them right, stop below `stop_below` seconds in all."""
        import polars as pl

        rows = [
            (answers, right, seconds)
            for answers, row in enumerate(self.rule.stop_below if self.stopping else ())
            for right, seconds in enumerate(row)
        ]
        schema = {"answers": pl.Int64, "right": pl.Int64, "stop_below": pl.Float64}
        return pl.DataFrame(rows, schema=schema, orient="row")


def solve(
    *,
    prior: Sequence[float] | str = settings.PRIOR,
    time_limit: float = settings.TIME_LIMIT,
    threshold: float = settings.THRESHOLD,
    discount: float = settings.DISCOUNT,
    stopping: bool = True,
    level_off: float = settings.LEVEL_OFF,
    level_off_answers: int = settings.LEVEL_OFF_ANSWERS,
    table_answers: int | None = None,
    solver: str = "exact",
    episodes: int = settings.EPISODES,
    seed: int = 0,
    progress: Progress = silent,
) -> Solution:
    """Solve the paper's Bellman equation for a prior of (alpha, beta, n, gamma).

    The rule also ends once `level_off_answers` answers in a row have each moved the expected
    score by less than `level_off`; 0 turns that test off. `table_answers` is the length of the
    rule's table: 60, or more at a high discount. `solver="td"` takes the paper's own route, with
    `episodes` from each of its priors.
    """
    belief = settings.checked_prior(prior)
    problem = settings.checked_problem(time_limit, threshold, discount)
    level_off = settings.checked_share("--level-off", level_off)
    level_off_answers = checked_count("--level-off-answers", level_off_answers, 1, 1000)
    if table_answers is None:
        table_answers = max(60, math.ceil(3 / (1 - discount)))
    table_answers = checked_count("--table-answers", table_answers, 1, 1000)
    episodes = checked_count("--episodes", episodes, 1, settings.MOST_EPISODES)
    if solver not in ("exact", "td"):
        raise InputError(f"--solver: found {solver!r}. Give exact or td.")
    if solver == "td":
        check_covered(belief)

    if not stopping:
        # No score reaches 1, so the same equation then never stops.
        problem = Problem(problem.time_limit, 1.0, problem.discount)
    continuing = continuing_value(belief, problem, progress=progress)
    value = exact_value = min(continuing, problem.cap)
    make_table = partial(stopping_table, belief, problem, table_answers)
    if solver == "td":
        families = list(discretised.learn(problem, episodes, seed, progress))
        progress("Fitting the polynomial", 0)
        polynomial = fit_polynomial(*discretised.learned_values(families), seed)
        value = min(max(0.0, polynomial([belief]).item()), problem.cap)
        make_table = partial(polynomial_table, polynomial, belief, problem, table_answers)
    return Solution(
        "td" if solver == "td" else "exact",
        belief,
        problem,
        stopping,
        level_off,
        level_off_answers,
        seed,
        value,
        exact_value,
        continuing,
        make_table,
    )
