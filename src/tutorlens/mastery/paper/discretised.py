"""The paper's discretised process, learned by TD(0) as the paper does, or solved outright.

Times are rounded to the nearest of 2.5, 5, ..., 100 seconds, so gamma is a count of ticks. A
*family* is the priors with one alpha + beta. Families share no state, so each is learned alone, in
arrays indexed [answers, alpha, ticks].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tutorlens.mastery.paper.compiled import kernel
from tutorlens.mastery.paper.curves import Floats
from tutorlens.mastery.paper.model import Belief, answer_score
from tutorlens.mastery.paper.settings import Problem
from tutorlens.progress import Progress
from tutorlens.workers.threads import local_workers

TICK, SLOWEST_TICKS = 2.5, 40
EPISODE_QUESTIONS, KEPT_QUESTIONS = 31, 20
LEARNING_RATE = 0.1
PRIOR_COUNTS, PRIOR_TICKS = range(1, 10), range(1, 8)
PRIORS = tuple(
    Belief(float(alpha), float(beta), 1.0, ticks * TICK)
    for alpha, beta, ticks in product(PRIOR_COUNTS, PRIOR_COUNTS, PRIOR_TICKS)
)
_BATCH = 2000

Singles = NDArray[np.float32]


def table_shape(answers: int) -> tuple[int, int, int]:
    return answers + 1, PRIOR_COUNTS.stop + answers, PRIOR_TICKS.stop + SLOWEST_TICKS * answers


@dataclass(frozen=True, eq=False)
class Family:
    """What TD(0) learned of the states within 20 questions of one family's priors."""

    weight: int  # alpha + beta of its priors
    explored: tuple[NDArray[np.intp], ...]  # answers, alpha and ticks of each state visited
    values: Singles  # (explored,)
    last_changes: Singles  # (explored,)

    @property
    def priors(self) -> list[Belief]:
        return _priors_of(self.weight)

    @property
    def reachable(self) -> int:
        alphas = len(self.priors) // len(PRIOR_TICKS)
        return sum(
            (alphas + answers) * (len(PRIOR_TICKS) + (SLOWEST_TICKS - 1) * answers)
            for answers in range(KEPT_QUESTIONS + 1)
        )

    @property
    def states(self) -> Floats:
        """(explored, 4): alpha, beta, n and gamma."""
        answers, alpha, ticks = self.explored
        return np.column_stack([alpha, self.weight + answers - alpha, answers + 1, ticks * TICK])


def _priors_of(weight: int) -> list[Belief]:
    return [prior for prior in PRIORS if prior.alpha + prior.beta == weight]


def _tick_scores(problem: Problem) -> Floats:
    ticks = range(SLOWEST_TICKS + 1)
    return np.array([answer_score(True, tick * TICK, problem.time_limit) for tick in ticks])


def learn(problem: Problem, episodes: int, seed: int, progress: Progress) -> Iterator[Family]:
    """Run TD(0) from every prior. The result does not depend on the number of cores."""
    weights = sorted({int(prior.alpha + prior.beta) for prior in PRIORS})
    finished = 0
    with local_workers() as workers:
        progress("Learning by TD(0)", 0)
        waiting = [workers.submit(learn_family, one, problem, episodes, seed) for one in weights]
        while waiting:
            family = waiting.pop(0).result()
            finished += len(family.priors)
            progress("Learning by TD(0)", finished / len(PRIORS))
            yield family


def learn_family(weight: int, problem: Problem, episodes: int, seed: int) -> Family:
    random = np.random.default_rng([seed, weight])
    table = np.zeros((*table_shape(EPISODE_QUESTIONS), 2), np.float32)
    table[..., 1] = -1
    scores, shapes = _tick_scores(problem), np.arange(1, EPISODE_QUESTIONS + 1, dtype=np.float32)
    for prior in _priors_of(weight):
        start = weight, int(prior.alpha), round(prior.gamma / TICK)
        for done in range(0, episodes, _BATCH):
            size = min(_BATCH, episodes - done), EPISODE_QUESTIONS
            # A Lomax(n, gamma) time is gamma x (exp(Exponential(1) / n) - 1).
            growth = np.exp(random.standard_exponential(size, np.float32) / shapes) - 1
            luck = random.random(size, np.float32)
            _run_episodes(table, *start, growth, luck, scores, problem.discount, problem.cap)
    explored = np.nonzero(table[: KEPT_QUESTIONS + 1, ..., 1] >= 0)
    learned = table[explored]
    return Family(weight, explored, np.minimum(learned[:, 0], problem.cap), learned[:, 1])


@kernel
def _run_episodes(
    table: Singles,
    weight: int,
    first_alpha: int,
    first_ticks: int,
    growth: Singles,
    luck: Singles,
    scores: Floats,
    discount: float,
    cap: float,
) -> None:
    """The table holds the value of continuing, and the size of its last change.

    The cap applies to the next state's estimate and not to the sampled target, since the Bellman
    equation takes its minimum outside the expectation.
    """
    for episode in range(len(growth)):
        alpha, ticks = first_alpha, first_ticks
        for asked in range(EPISODE_QUESTIONS):
            taken = max(1, int(min(ticks * growth[episode, asked] + 0.5, SLOWEST_TICKS)))
            right = int(luck[episode, asked] * (weight + asked) < alpha)
            later = min(cap, table[asked + 1, alpha + right, ticks + taken, 0])
            target = right * scores[taken] + discount * later
            change = LEARNING_RATE * (target - table[asked, alpha, ticks, 0])
            table[asked, alpha, ticks, 0] += change
            table[asked, alpha, ticks, 1] = abs(change)
            alpha, ticks = alpha + right, ticks + taken


def solve_family(weight: int, problem: Problem) -> Floats:
    """The values that TD(0) estimates, by backward induction: [answers, alpha, ticks]."""
    kept = np.zeros(table_shape(KEPT_QUESTIONS))
    values = np.zeros(table_shape(EPISODE_QUESTIONS)[1:])
    scores = _tick_scores(problem)[1:]
    for asked in range(EPISODE_QUESTIONS - 1, -1, -1):
        _, alphas, gammas = table_shape(asked)
        ticks = np.maximum(np.arange(gammas), 1)[:, None]
        slower = (1 + np.arange(1.5, SLOWEST_TICKS) / ticks) ** -(asked + 1)
        chances = -np.diff(slower, prepend=1, append=0)
        right = np.minimum(np.arange(alphas) / (weight + asked), 1)[:, None]
        later = right * values[1:] + (1 - right) * values[:-1]
        windows = sliding_window_view(later[:, 1:], SLOWEST_TICKS, axis=1)
        future = problem.discount * np.einsum("agt,gt->ag", windows, chances)
        values = np.minimum(right * (chances @ scores) + future, problem.cap)
        if asked <= KEPT_QUESTIONS:
            kept[asked, :alphas, :gammas] = values
    return kept


def learned_values(families: list[Family]) -> tuple[Floats, Floats]:
    """Every explored state, and its value."""
    states = np.concatenate([family.states for family in families])
    return states, np.concatenate([family.values for family in families], dtype=np.float64)
