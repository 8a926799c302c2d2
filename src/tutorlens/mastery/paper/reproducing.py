"""The paper's three experiments, with the exact answer beside them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.paper import discretised, settings
from tutorlens.mastery.paper.curves import Floats
from tutorlens.mastery.paper.discretised import KEPT_QUESTIONS, TICK, Family
from tutorlens.mastery.paper.exact import sweep
from tutorlens.mastery.paper.model import Belief
from tutorlens.mastery.paper.own_model import true_score
from tutorlens.mastery.paper.polynomial import Fit, fit_polynomial
from tutorlens.mastery.paper.settings import Problem, checked_count, checked_problem
from tutorlens.progress import Progress, silent
from tutorlens.results import Result

if TYPE_CHECKING:
    import polars as pl

PUBLISHED = {"explored": 0.73, "r2": 0.908, "mse": 0.0054}
_QUICK_EPISODES = 100
_SEQUENCES = 500


@dataclass(frozen=True)
class Estimate:
    """The expected score after some answers, over many sequences of one kind of learner."""

    chance_right: float
    mean_seconds: float
    prior_chance: float
    answers: int
    truth: float
    mean: float
    low: float  # 10th percentile
    high: float  # 90th percentile
    error: float  # mean absolute


@dataclass(frozen=True)
class Gap:
    """A method's values less the exact ones."""

    method: str
    states: str
    bias: float
    rmse: float
    worst: float


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    view = "paper:reproduction_blocks"

    problem: Problem
    episodes: int
    steps: int
    convergence: tuple[Estimate, ...]
    reachable_states: int
    explored_states: int
    median_td_error: float
    td_errors: tuple[tuple[float, float, int], ...]  # a histogram: from, to, states
    training: Fit
    test: Fit
    cross_validation: Fit
    against_exact: tuple[Gap, ...]

    @property
    def ours(self) -> dict[str, float]:
        """Our figure for each of the `PUBLISHED` ones."""
        return {"explored": self.explored_states / self.reachable_states, **asdict(self.test)}

    def to_dict(self) -> dict[str, Any]:
        parts = asdict(self)
        return {**parts.pop("problem"), "paper": dict(PUBLISHED), "ours": self.ours, **parts}

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        rows = [(name, PUBLISHED[name], figure) for name, figure in self.ours.items()]
        return pl.DataFrame(rows, schema=["figure", "paper", "ours"], orient="row")


def reproduce(
    *,
    time_limit: float = settings.TIME_LIMIT,
    threshold: float = settings.THRESHOLD,
    quick: bool = False,
    episodes: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Reproduction:
    """Repeat the paper's experiments. It does not state its time limit or its threshold.

    `episodes` is per prior: the paper's 100,000, or 100 if `quick`.
    """
    problem = checked_problem(time_limit, threshold, settings.DISCOUNT)
    if episodes is None:
        episodes = _QUICK_EPISODES if quick else settings.EPISODES
    episodes = checked_count("--episodes", episodes, 1, settings.MOST_EPISODES)
    families = list(discretised.learn(problem, episodes, seed, progress))
    exact, rounded = [], []
    for done, family in enumerate(families):
        progress("Solving the same states exactly", done / len(families))
        exact.append(_exact_values(family, problem))
        rounded.append(discretised.solve_family(family.weight, problem)[family.explored])
    progress("Fitting the polynomial", 0)
    states, learned = discretised.learned_values(families)
    polynomial = fit_polynomial(states, learned, seed)
    methods = {"discretised": np.concatenate(rounded), "td": learned}
    methods["polynomial"] = polynomial(states)
    changes = np.concatenate([family.last_changes for family in families])
    counts, edges = np.histogram(changes, bins=60, range=(0, max(float(changes.max()), 1e-6)))
    return Reproduction(
        problem,
        episodes,
        steps=len(discretised.PRIORS) * episodes * discretised.EPISODE_QUESTIONS,
        convergence=_convergence(problem.time_limit, seed),
        reachable_states=sum(family.reachable for family in families),
        explored_states=len(states),
        median_td_error=float(np.median(changes)),
        td_errors=tuple(zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False)),
        training=polynomial.training,
        test=polynomial.test,
        cross_validation=polynomial.cross_validation,
        against_exact=_gaps(methods, np.concatenate(exact), at_prior=states[:, 2] == 1),
    )


def _exact_values(family: Family, problem: Problem) -> Floats:
    values = np.zeros(discretised.table_shape(KEPT_QUESTIONS))
    answers, _, ticks = family.explored
    visited = [np.unique(ticks[answers == asked]) for asked in range(KEPT_QUESTIONS + 1)]
    for prior in family.priors:
        if prior.gamma == TICK:
            for solved in sweep(prior, problem, KEPT_QUESTIONS, 1e-6):
                asked, alpha = solved.answers, int(prior.alpha)
                block = values[asked, alpha : alpha + asked + 1]
                block[:, visited[asked]] = solved.values(visited[asked] * TICK)
    return values[family.explored]


def _gaps(
    methods: dict[str, Floats], exact: Floats, at_prior: NDArray[np.bool_]
) -> tuple[Gap, ...]:
    gaps = []
    for (states, chosen), method in product(
        (("priors", at_prior), ("explored", slice(None))), methods
    ):
        gap = (methods[method] - exact)[chosen]
        sizes = gap.mean(), np.sqrt(np.mean(gap**2)), np.abs(gap).max()
        gaps.append(Gap(method, states, *map(float, sizes)))
    return tuple(gaps)


def _convergence(time_limit: float, seed: int) -> tuple[Estimate, ...]:
    """The paper's four learners are not given; these are right or wrong, quick or slow."""
    random = np.random.default_rng(seed)
    priors = Belief(3, 7, 1, 5), Belief(7, 3, 1, 5)
    estimates = []
    for chance, pace, prior in product((0.9, 0.4), (3.0, 12.0), priors):
        truth = true_score(np.array(chance), np.array(1 / pace), time_limit).item()
        beliefs = [prior] * _SEQUENCES
        for answers in range(KEPT_QUESTIONS + 1):
            scores = np.array([belief.expected_score(time_limit) for belief in beliefs])
            spread = scores.mean(), *np.quantile(scores, (0.1, 0.9)), np.abs(scores - truth).mean()
            estimates.append(
                Estimate(chance, pace, prior.chance_right, answers, truth, *map(float, spread))
            )
            right = (random.random(_SEQUENCES) < chance).tolist()
            seconds = random.exponential(pace, _SEQUENCES).tolist()
            beliefs = list(map(Belief.after, beliefs, right, seconds))
    return tuple(estimates)
