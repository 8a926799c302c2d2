"""Item difficulty and time intensity, from each learner's first answer to each item.

Difficulty is the Rasch model with a guessing floor, fitted by marginal likelihood (Bock and Aitkin
1981). That stays right when a tutor chooses items from earlier answers, where an item's share of
right answers does not. Rarely answered items lean on the items that like learners were given.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tutorlens.compiled import kernel

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]

_NODES = np.linspace(-4.0, 4.0, 24)
_MOST_STEPS = 40
_SETTLED = 0.004
_LEAST_SPREAD, _LEAST_VARIANCE = 0.15, 0.005


@dataclass(frozen=True)
class Ratings:
    """A learner of skill s ~ N(0, skill_spread²) knows an item with chance σ(s - difficulty)."""

    difficulty: Floats  # (items,)
    skill_spread: float
    intensity: Floats  # (items,) log seconds that a learner of usual speed takes
    unshrunk: Floats  # (items,) the difficulty that the item's own answers point to

    def for_own_answers(self) -> "Ratings":
        """The ratings with which to train a model on the very answers that were rated.

        There a shrunk rating looks too timid, and the model would learn to blow it up again.
        """
        return replace(self, difficulty=self.unshrunk)


def fit_ratings(
    *,
    learner: Codes,
    item: Codes,
    correct: Floats,
    guess: Floats,
    log_seconds: Floats,
    items: int,
) -> Ratings:
    """Fit one topic. Rows of a learner are adjacent, and `log_seconds` is NaN where unknown."""
    if not len(item):
        return Ratings(np.zeros(items), 1.0, np.zeros(items), np.zeros(items))
    starts = np.flatnonzero(np.diff(learner, prepend=-1, append=-1))
    difficulty, unshrunk, spread = _fit_difficulty(starts, item, correct, guess, items)
    return Ratings(difficulty, spread, _fit_intensity(learner, item, log_seconds, items), unshrunk)


def _fit_difficulty(
    starts: NDArray[np.int64], item: Codes, correct: Floats, guess: Floats, items: int
) -> tuple[Floats, Floats, float]:
    overall = (correct.sum() + 1) / (len(correct) + 2)
    # Rarity would be a telling trait too, but a tutor drops an item after a few unlucky answers,
    # and the prior would then count those answers twice.
    traits = np.column_stack([np.ones(items), _audience(starts, item, correct - overall, items)])
    difficulty = np.full(items, np.log(1 / overall - 1))
    expected, variance, spread = difficulty.copy(), 1.0, 1.0
    learners = len(starts) - 1
    for _ in range(_MOST_STEPS):
        knows = 1 / (1 + np.exp(difficulty[:, None] - spread * _NODES))
        slope, information, mean, square = _posterior_sums(
            starts, item, correct, guess, knows, _NODES
        )
        precision = information + 1 / variance
        step = np.clip((slope - (difficulty - expected) / variance) / precision, -1, 1)
        # Moving the origin to the learners' mean spares the slow crawl of plain EM.
        shift = spread * mean / learners
        difficulty += step - shift
        # One imagined learner of spread 1 keeps a tiny topic sensible.
        ratio = (square - mean**2 / learners + 1 / spread**2) / (learners + 1)
        spread = float(np.clip(spread * np.sqrt(ratio), _LEAST_SPREAD, 4.0))
        # Each item's own evidence, free of the prior, weighs in by how exact it is.
        evidence = difficulty + (difficulty - expected) / (variance * information + 1e-9)
        trust = information / (information * variance + 1)
        normal = traits.T @ (traits * trust[:, None]) + np.diag([1e-3, 0.1])
        expected = traits @ np.linalg.solve(normal, traits.T @ (trust * evidence))
        # A scoring step for the variance about that, drawn a little toward 1.
        excess = trust**2 * (evidence - expected) ** 2 - trust
        variance += float((excess.sum() + 0.3 * (1 - variance)) / (trust @ trust + 0.3))
        variance = min(max(variance, _LEAST_VARIANCE), 9.0)
        if np.sqrt(np.mean(step**2)) < _SETTLED and abs(ratio - 1) < _SETTLED:
            break
    return difficulty, np.where(information > 0, evidence, difficulty).clip(-6, 6), spread


def _audience(starts: NDArray[np.int64], item: Codes, excess: Floats, items: int) -> Floats:
    """How well the learners who got each item had been doing until then.

    An adaptive tutor gives hard items to strong learners. A prior blind to that pulls all items
    together and explains the rest by a narrow spread of skill (Mundlak 1978).
    """
    first = np.repeat(starts[:-1], np.diff(starts))
    running = np.cumsum(excess) - excess
    form = 4 * (running - running[first]) / (np.arange(len(item)) - first + 4)
    return np.bincount(item, form, items) / (np.bincount(item, minlength=items) + 2)


@kernel(fastmath=True, error_model="numpy")
def _posterior_sums(
    starts: NDArray[np.int64],
    item: Codes,
    correct: Floats,
    guess: Floats,
    knows: Floats,
    nodes: Floats,
) -> tuple[Floats, Floats, float, float]:
    """Each item's likelihood slope and information, and the sums of skill and its square."""
    size = len(nodes)
    slope, information = np.zeros(len(knows)), np.zeros(len(knows))
    prior, belief = np.zeros(size), np.zeros(size)
    for node in range(size):
        prior[node] = np.exp(-0.5 * nodes[node] ** 2)
    mean = square = 0.0
    for learner in range(len(starts) - 1):
        for node in range(size):
            belief[node] = prior[node]
        for row in range(starts[learner], starts[learner + 1]):
            asked, g, y = item[row], guess[row], correct[row]
            total = 0.0
            for node in range(size):
                belief[node] *= 1 - y + (2 * y - 1) * (g + (1 - g) * knows[asked, node])
                total += belief[node]
            for node in range(size):
                belief[node] = belief[node] / total + 1e-100
        for node in range(size):
            mean += belief[node] * nodes[node]
            square += belief[node] * nodes[node] ** 2
        for row in range(starts[learner], starts[learner + 1]):
            asked, g, y = item[row], guess[row], correct[row]
            row_slope = row_information = 0.0
            for node in range(size):
                k = knows[asked, node]
                right = g + (1 - g) * k
                share = belief[node] * k / right
                row_slope += share * (right - y)
                row_information += share * (1 - g) * k * (1 - k)
            slope[asked] += row_slope
            information[asked] += row_information
    return slope, information, mean, square


def _fit_intensity(learner: Codes, item: Codes, log_seconds: Floats, items: int) -> Floats:
    timed = ~np.isnan(log_seconds)
    if not timed.any():
        return np.zeros(items)
    learner, item = learner[timed], item[timed]
    usual = log_seconds[timed].mean()
    excess = log_seconds[timed] - usual
    # The added counts shrink a learner or item with few answers toward the usual time.
    by_learner, by_item = np.bincount(learner) + 2, np.bincount(item, minlength=items) + 3
    intensity = np.zeros(items)
    for _ in range(6):
        slowness = np.bincount(learner, excess - intensity[item]) / by_learner
        intensity = np.bincount(item, excess - slowness[learner], items) / by_item
    return usual + intensity
