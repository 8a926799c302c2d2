"""How a topic's learners are spread over the shared model's skill, and how far each one moves.

The shared model takes skill to be Gaussian, and a rule's error rates depend on its true shape. So
skill is put on a grid, whose weights and jumps are fitted by likelihood with the model's response
equation, traits, echo and memory held fixed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, nan, sqrt
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, solve_triangular
from scipy.special import expit, softmax

from tutorlens.compiled import kernel
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.compiling import model_kernel
from tutorlens.model.sequences import Codes, Floats, Places, Sequences

_POINTS = 32
_REACH = np.linspace(-5.5, 6.5, _POINTS)
"""In log-odds from an even chance: from nobody right to everybody right."""
_JUMPS = np.array([0, -1, 1, -4, 4, 10])
_BELOW, _ABOVE = 4, 10
# Jumps have their own rates from these questions on, and after a break or a break of days.
_PHASE_STARTS, _LONG_BREAK = (4, 10, 20), 3 * 86_400.0
_PHASES = len(_PHASE_STARTS) + 3
# Their log-odds before the log has spoken: rare within a sitting, and common across a break.
_USUAL_JUMPS = np.array(
    [[0, -5.5, -5.5, -8.5, -8, -8.5]] * 4 + [[0, -1.5, -1.5, -3.5, -3.5, -6]] * 2
)
_JUMP_SD, _PHASE_SD, _SHAPE_SD, _SHAPE_WIDTH = 1.5, 0.8, 1.2, 1.1
_TOPIC_SHARE = 0.6
"""How far a topic may differ from the whole log, as a share of those deviations."""
_MOST_STEPS = 25


@dataclass(frozen=True, eq=False)
class Responses:
    """Each row's answer as a function of topic skill, given the earlier rows of its run."""

    model: BatchModel
    runs: Sequences
    slope: Floats
    intercept: Floats
    recalls: Floats
    echo: Floats  # the part of `recalls` that comes of having just seen the answer
    topic_trace: Floats  # the log-odds that practice on the topic's other items has added
    item_trace: Floats
    messages: Floats  # (rows, 4) precision and evidence of its concept and item, at the run's end

    @classmethod
    def of(cls, model: BatchModel, runs: Sequences) -> Self:
        found = np.empty((len(runs), 10))
        rows = runs.item, runs.time, runs.lucky, runs.correct
        _walk(runs.starts, model.arrays, rows, blank_records(model), found)
        columns: Any = *found.T[:6], found[:, 6:].copy()
        return cls(model, runs, *columns)

    def likelihoods(self, grid: Floats) -> Floats:
        """(rows, points) of each row's answer."""
        runs, slip = self.runs, self.model.weights[eq.SLIP]
        slope, intercept, recalls, lucky, wrong = (
            one.astype(np.float32)[:, None]
            for one in (self.slope, self.intercept, self.recalls, runs.lucky, 1 - runs.correct)
        )
        knows = (1 + np.tanh((slope * grid.astype(np.float32) + intercept) / 2)) / 2
        chance = eq.right_chance(knows, recalls, np.float32(slip), lucky)
        observed = np.abs(wrong - chance) + np.float32(1e-5)
        observed[~runs.answered] = 1
        return observed

    @cached_property
    def phases(self) -> Places:
        return phases_of(self.runs)


def blank_records(model: BatchModel) -> Floats:
    return np.zeros((len(model.traits) + 1, eq.FIELDS))


def phases_of(runs: Sequences) -> Places:
    gap = np.diff(runs.time, prepend=0) * runs.timed
    within = np.searchsorted(_PHASE_STARTS, runs.position, side="right")
    return np.where(gap > eq.SITTING_BREAK, _PHASES - 2 + (gap > _LONG_BREAK), within)


@dataclass(frozen=True, eq=False)
class Population:
    """`logits` are those of the grid's points and then of each phase's jumps."""

    grid: Floats
    logits: Floats
    loadings: Floats  # (logits, any) how they move with each of some standard normals
    log_evidence: float = 0.0

    @classmethod
    def prior(cls, responses: Responses) -> Self:
        """Near the shared model's Gaussian, with heavier tails."""
        variance = responses.model.weights[eq.VARIANCE :][:4]
        unit = sqrt(1 + eq.FLATTENING * variance[eq.CONCEPT :].sum())
        grid = unit * _REACH - np.median(responses.intercept / responses.slope)
        score = grid / np.clip(sqrt(variance[: eq.CONCEPT].sum()), 0.4 * unit, 2.5 * unit)
        shape = -5.5 * np.log1p(score**2 / 9)
        near = np.exp(-(np.subtract.outer(_REACH, _REACH) ** 2) / (2 * _SHAPE_WIDTH**2))
        sizes, bumps = np.linalg.eigh(near)
        shapes = np.c_[_SHAPE_SD * bumps[:, -14:] * np.sqrt(sizes[-14:]), score / 2, shape / 2]
        jumps = np.eye(len(_JUMPS))[:, 1:]
        by_kind = np.eye(2)[(np.arange(_PHASES) >= _PHASES - 2).astype(int)]
        moves = np.kron(np.c_[_JUMP_SD * by_kind, _PHASE_SD * np.eye(_PHASES)], jumps)
        return cls(grid, np.r_[shape, _USUAL_JUMPS.ravel()], block_diag(shapes, moves))

    def around(self, fitted: "Population") -> Self:
        """As the prior of one topic, given the whole log's population."""
        return replace(self, logits=fitted.logits, loadings=_TOPIC_SHARE * self.loadings)

    @cached_property
    def chances(self) -> tuple[Floats, Floats]:
        """Of each starting point, and of each jump in each phase."""
        jumps = softmax(self.logits[_POINTS:].reshape(_PHASES, -1), axis=1)
        return softmax(self.logits[:_POINTS]).astype(np.float32), jumps.astype(np.float32)

    def moved(self, normals: Floats) -> Self:
        return replace(self, logits=self.logits + self.loadings @ normals)

    def fitted(self, responses: Responses, likelihoods: Floats) -> Self:
        """The posterior mode by Fisher scoring, with Laplace's approximation as its `loadings`."""
        normals, identity = np.zeros(self.loadings.shape[1]), np.eye(self.loadings.shape[1])

        def at(point: Floats) -> tuple[float, Floats]:
            value, scores, _ = self.moved(point).smooth(responses, likelihoods)
            return value - point @ point / 2, scores @ self.loadings

        value, scores = at(normals)
        for _ in range(_MOST_STEPS):
            gradient = scores.sum(axis=0) - normals
            step = cho_solve(cho_factor(scores.T @ scores + identity), gradient)
            if step @ gradient < 0.2:
                break
            step /= max(np.abs(self.loadings @ step).max() / 3, 1)
            trials = ((share, *at(normals + share * step)) for share in (1, 0.4, 0.1))
            if (better := next((one for one in trials if one[1] > value), None)) is None:
                break
            share, value, scores = better
            normals = normals + share * step
        root = np.linalg.cholesky(scores.T @ scores + identity)
        loadings = solve_triangular(root, self.loadings.T, lower=True).T
        return replace(self.moved(normals), loadings=loadings, log_evidence=value)

    def plausible(self, count: int, rng: np.random.Generator) -> list[Self]:
        """Populations of unlike shapes that the log cannot tell apart, in opposite pairs."""
        shifts = rng.standard_normal((count // 2, self.loadings.shape[1])) @ self.loadings.T
        # The log bounds a jump that it never shows from above, which a Gaussian does not know.
        shifts[:, _POINTS:] = shifts[:, _POINTS:].clip(-1, 1)
        return [replace(self, logits=self.logits + one) for one in (*shifts, *-shifts)]

    def smooth(self, responses: Responses, likelihoods: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, each run's derivatives in the logits, and its starting skill."""
        starts, (start, jumps) = responses.runs.starts, self.chances
        value, ahead = _backward(starts, likelihoods, responses.phases, start, jumps)
        first, counts = _forward(starts, likelihoods, responses.phases, start, jumps, ahead)
        first /= first.sum(axis=1, keepdims=True)
        counts -= counts.sum(axis=2, keepdims=True) * jumps
        return value, np.c_[first - start, counts.reshape(len(first), -1)], first

    def paths(
        self,
        responses: Responses,
        likelihoods: Floats,
        starts: Places,
        phases: Places,
        source: Places,
        rng: np.random.Generator,
    ) -> Floats:
        """Skill at each row of new runs, drawn given the real run that `source` names rows of."""
        _, ahead = _backward(responses.runs.starts, likelihoods, responses.phases, *self.chances)
        points = _draw(starts, phases, source, *self.chances, ahead, rng.random(len(source)))
        within = np.repeat(rng.random(len(starts) - 1) - 0.5, np.diff(starts))
        return self.grid[points] + within * (self.grid[1] - self.grid[0])


def knowing_skill(model: BatchModel, items: Codes, accuracy: float) -> float:
    """The topic skill at which these items are right this often, with no practice."""
    skills, traits = np.linspace(-15, 15, 121), model.item_traits[items]
    return float(np.interp(accuracy, fresh_chances(model, traits, skills).mean(axis=1), skills))


def flattening(model: BatchModel, traits: Floats) -> Floats:
    variance = model.weights[eq.VARIANCE + eq.CONCEPT :][:2].sum()
    spread = traits[:, eq.DISCRIMINATION] ** 2 * variance + traits[:, eq.EASE_VARIANCE]
    return (1 + eq.FLATTENING * spread) ** -0.5


def fresh_chances(model: BatchModel, traits: Floats, skills: Floats) -> Floats:
    """(skills, items)."""
    lucky = traits[:, eq.LUCKY]
    ease = traits[:, eq.EASE] + model.weights[eq.OPTIONS] * lucky
    knows = expit(
        flattening(model, traits) * (np.outer(skills, traits[:, eq.DISCRIMINATION]) + ease)
    )
    return eq.right_chance(knows, expit(traits[:, eq.GUESS]), model.weights[eq.SLIP], lucky)


@model_kernel
def _walk(starts: Places, model: Any, rows: Any, records: Floats, found: Floats) -> None:
    paths, all_traits, weights = model
    item, time, lucky, correct = rows
    for run in range(len(starts) - 1):
        for row in range(starts[run], starts[run + 1]):
            nodes, traits, now = paths[item[row]], all_traits[item[row]], time[row]
            path = records[0], records[nodes[1]], records[nodes[2]], records[nodes[3]]
            # Belief in the item's skill is linear in the topic's, so two points give all of it.
            low, high, variance = 0.0, 1.0, 0.0
            for level in (eq.CONCEPT, eq.ITEM):
                prior, record = weights[eq.VARIANCE + level], path[level]
                message = record[eq.PRECISION], record[eq.EVIDENCE]
                high = eq.descend(high, variance, prior, *message)[0]
                low, variance = eq.descend(low, variance, prior, *message)
            offset, recall = eq.offsets(path, traits, weights, now)
            slope, pace = traits[eq.DISCRIMINATION], traits[eq.PACE]
            flat = 1 / sqrt(1 + eq.FLATTENING * (slope**2 * variance + traits[eq.EASE_VARIANCE]))
            own = found[row]
            own[0] = flat * slope * (high - low)
            own[1] = flat * (slope * low + offset + weights[eq.OPTIONS] * lucky[row])
            own[2] = own[3] = eq.sigmoid(recall)
            own[4] = pace * eq.retained(path[eq.TOPIC], now, 0.0)
            own[5] = pace * eq.retained(path[eq.ITEM], now, weights[eq.STRETCHED])
            kept = (
                pace * eq.retained(path[eq.CONCEPT], now, weights[eq.STRETCHED]) + own[4] + own[5]
            )
            own[3] -= eq.sigmoid(traits[eq.GUESS] + weights[eq.RECALL] * kept)
            grouped = nodes[eq.CONCEPT] >= 0
            eq.absorb(path, traits, weights, now, lucky[row], 0.0, correct[row], nan, grouped, True)
        for row in range(starts[run], starts[run + 1]):
            for field in range(4):
                found[row, 6 + field] = records[paths[item[row], 2 + field // 2], field % 2]
        for row in range(starts[run], starts[run + 1]):
            for node in paths[item[row]]:
                for field in range(eq.FIELDS):
                    records[node, field] = 0.0


@kernel(fastmath=True, error_model="numpy")
def _backward(
    starts: Places, likelihoods: Floats, phases: Places, start: Floats, jumps: Floats
) -> tuple[float, Floats]:
    """Also the likelihood of each row and those after it, padded for jumps past the grid's ends."""
    ahead = np.empty((len(likelihoods), _BELOW + _POINTS + _ABOVE), np.float32)
    later, value = np.empty(_POINTS, np.float32), 0.0
    for run in range(len(starts) - 1):
        later[:] = 1
        for row in range(starts[run + 1] - 1, starts[run] - 1, -1):
            total = np.float32(0)
            for point in range(_POINTS):
                later[point] *= likelihoods[row, point]
                total += later[point]
            value += log(total)
            for point in range(_POINTS):
                # The floor keeps numbers out of the range in which arithmetic is slow.
                ahead[row, _BELOW + point] = later[point] / total + np.float32(1e-15)
                later[point] = 0
            for point in range(_BELOW):
                ahead[row, point] = ahead[row, _BELOW]
            for point in range(_ABOVE):
                ahead[row, _BELOW + _POINTS + point] = ahead[row, _BELOW + _POINTS - 1]
            for jump in range(len(_JUMPS)):
                chance, first = jumps[phases[row], jump], np.uint64(_BELOW + _JUMPS[jump])
                for point in range(_POINTS):
                    later[point] += chance * ahead[row, first + np.uint64(point)]
        total = np.float32(0)
        for point in range(_POINTS):
            total += start[point] * ahead[starts[run], _BELOW + point]
        value += log(total)
    return value, ahead


@kernel(fastmath=True, error_model="numpy")
def _forward(
    starts: Places, likelihoods: Floats, phases: Places, start: Floats, jumps: Floats, ahead: Floats
) -> tuple[Floats, Floats]:
    """For each run, the posterior odds of its first point, and its expected jumps by phase."""
    firsts = np.empty((len(starts) - 1, _POINTS))
    counts = np.zeros((len(starts) - 1, _PHASES, len(_JUMPS)))
    belief, moved = np.empty(_POINTS, np.float32), np.empty(ahead.shape[1], np.float32)
    shares = np.empty(len(_JUMPS))
    for run in range(len(starts) - 1):
        for point in range(_POINTS):
            firsts[run, point] = start[point] * ahead[starts[run], _BELOW + point]
            belief[point] = start[point] * likelihoods[starts[run], point]
        for row in range(starts[run] + 1, starts[run + 1]):
            moved[:] = 0
            for jump in range(len(_JUMPS)):
                chance, first = jumps[phases[row], jump], np.uint64(_BELOW + _JUMPS[jump])
                total = np.float32(0)
                for point in range(_POINTS):
                    moved[first + np.uint64(point)] += chance * belief[point]
                    total += belief[point] * ahead[row, first + np.uint64(point)]
                shares[jump] = chance * total
            whole = shares.sum()
            for jump in range(len(_JUMPS)):
                counts[run, phases[row], jump] += shares[jump] / whole
            for point in range(_BELOW):
                moved[_BELOW] += moved[point]
            for point in range(_ABOVE):
                moved[_BELOW + _POINTS - 1] += moved[_BELOW + _POINTS + point]
            total = np.float32(0)
            for point in range(_POINTS):
                belief[point] = moved[_BELOW + point] * likelihoods[row, point]
                total += belief[point]
            for point in range(_POINTS):
                belief[point] = belief[point] / total + np.float32(1e-15)
    return firsts, counts


@kernel(error_model="numpy")
def _draw(
    starts: Places,
    phases: Places,
    source: Places,
    start: Floats,
    jumps: Floats,
    ahead: Floats,
    uniform: Floats,
) -> Places:
    points, totals = np.empty(len(source), np.int64), np.empty(_POINTS)
    for run in range(len(starts) - 1):
        point = 0
        for row in range(starts[run], starts[run + 1]):
            opens, total, pick = row == starts[run], 0.0, 0
            for one in range(_POINTS if opens else len(_JUMPS)):
                chance = start[one] if opens else jumps[phases[row], one]
                to = one if opens else point + _JUMPS[one]
                total += chance * (ahead[source[row], _BELOW + to] if source[row] >= 0 else 1.0)
                totals[one] = total
            while totals[pick] < uniform[row] * total:
                pick += 1
            point = pick if opens else min(max(point + _JUMPS[pick], 0), _POINTS - 1)
            points[row] = point
    return points
