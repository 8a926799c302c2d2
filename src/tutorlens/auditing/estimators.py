"""The classical off-policy estimators, each a function of a few sums.

At each row, r is the reward, q the outcome model at the logged item, d that model averaged over
the policy's choice, and w the policy's probability of the logged item over the tutor's. With a
clip t, c = min(w, t).

    dm          mean(d)                         the direct method (Dudik et al., 2011)
    ips         mean(c r)                       Horvitz and Thompson's (Dudik et al., 2011)
    snips       sum(c r) / sum(c)               Swaminathan and Joachims (2015)
    dr          mean(d + w (r - q))             Dudik et al. (2011)
    clipped_dr  mean(d + c (r - q))             what Hameed et al. (2026) call Switch-DR
    switch_dr   mean(d + w [w <= t] (r - q))    Wang, Agarwal and Dudik (2017)

`dm` and `dr` take no clip. The effective sample size, sum(v)^2 / sum(v^2), and the mean weight are
those of the weights v that the estimator uses; `dm`, which uses none, reports those of w.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.auditing.scores import Outcome, RowScores
from tutorlens.auditing.sums import REPLICATES, interval, quotient, replicate_sums, unit_starts
from tutorlens.compiled import kernel
from tutorlens.stats.sampling import mixed

CLIPS = (5.0, 10.0, 20.0, math.inf)
_ROWS_AT_ONCE = 16384

# Places among the resampled sums: two of their own, then a run of one per clip for each other.
_ROWS, _DIRECT = 0, 1
_WEIGHT, _WEIGHTED_REWARD, _CLIPPED_ERROR, _SWITCHED_ERROR, _TERMS = range(
    2, 3 + 4 * len(CLIPS), len(CLIPS)
)
# Places among the sums that only describe the weights, and so need no replicates.
_CLIPPED_SQUARE, _SWITCHED_WEIGHT, _SWITCHED_SQUARE = range(3)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class _Cell:
    """The sums of one group and reward. A ratio has two outcomes, and other rewards have one."""

    terms: Floats  # (1 + replicates, outcomes, policies, terms)
    weights: Floats  # (policies, 3, clips)

    def __add__(self, other: "_Cell") -> "_Cell":
        return _Cell(self.terms + other.terms, self.weights + other.weights)


@dataclass(frozen=True)
class EstimatorSums:
    """All that the estimators need to know of some rows. `+` merges shards or topics."""

    cells: Mapping[tuple[str, str], _Cell]  # by group and reward

    def __add__(self, other: "EstimatorSums") -> "EstimatorSums":
        cells = dict(self.cells)
        for key, cell in other.cells.items():
            cells[key] = cells[key] + cell if key in cells else cell
        return EstimatorSums(cells)


def estimator_sums(
    scores: RowScores, groups: Mapping[str, NDArray[np.bool_]], *, by_row: bool = False
) -> EstimatorSums:
    """Sum each group's rows, resampling learners or, with `by_row`, single rows."""
    units = mixed(scores.learner, scores.position) if by_row else scores.learner
    outcomes: list[Outcome] = []
    spans: dict[str, slice] = {}
    counted: list[NDArray[np.bool_]] = []
    for name, reward in scores.rewards.items():
        parts = [reward.total] if reward.per is None else [reward.total, reward.per]
        spans[name] = slice(len(outcomes), len(outcomes) + len(parts))
        outcomes += parts
        counted += [~np.any([np.isnan(part.observed) for part in parts], axis=0)] * len(parts)

    cells = {}
    for group, mask in groups.items():
        terms, weights = _group_sums(np.flatnonzero(mask), units, scores, outcomes, counted)
        for name, span in spans.items():
            cells[group, name] = _Cell(terms[:, span], weights[span.start])
    return EstimatorSums(cells)


def estimates(sums: EstimatorSums, policies: Sequence[str]) -> list[dict[str, Any]]:
    """One record for each group, reward, policy, estimator and clip that has a value."""
    records = []
    for (group, reward), cell in sums.cells.items():
        plain = cell.terms[0, 0]
        for estimator, clips, values in _replicate_values(cell.terms):
            ratio = values[:, 0] if values.shape[1] == 1 else quotient(values[:, 0], values[:, 1])
            value, low, high = interval(ratio)
            if estimator == "switch_dr":
                total, square = cell.weights[:, _SWITCHED_WEIGHT], cell.weights[:, _SWITCHED_SQUARE]
            else:
                total, square = _per_clip(plain, _WEIGHT), cell.weights[:, _CLIPPED_SQUARE]
            total, square = total[:, -len(clips) :], square[:, -len(clips) :]
            ess = np.nan_to_num(quotient(total**2, square))
            for policy, clip in zip(*np.nonzero(np.isfinite(value)), strict=True):
                rows = plain[policy, _ROWS]
                records.append(
                    {
                        "group": group,
                        "policy": policies[policy],
                        "reward": reward,
                        "estimator": estimator,
                        "clip": _finite(clips[clip]),
                        "value": float(value[policy, clip]),
                        "low": _finite(low[policy, clip]),
                        "high": _finite(high[policy, clip]),
                        "ess": float(ess[policy, clip]),
                        "mean_weight": float(total[policy, clip] / rows),
                        "rows": round(rows),
                    }
                )
    return records


def _replicate_values(terms: Floats) -> Iterator[tuple[str, tuple[float, ...], Floats]]:
    """Each estimator, its clips, and its values (1 + replicates, outcomes, policies, clips)."""
    rows, direct = terms[..., _ROWS, None], terms[..., _DIRECT, None]
    weighted = _per_clip(terms, _WEIGHTED_REWARD)
    clipped_dr = quotient(direct + _per_clip(terms, _CLIPPED_ERROR), rows)
    yield "dm", CLIPS[-1:], quotient(direct, rows)
    yield "ips", CLIPS, quotient(weighted, rows)
    yield "snips", CLIPS, quotient(weighted, _per_clip(terms, _WEIGHT))
    yield "dr", CLIPS[-1:], clipped_dr[..., -1:]
    yield "clipped_dr", CLIPS, clipped_dr
    yield "switch_dr", CLIPS, quotient(direct + _per_clip(terms, _SWITCHED_ERROR), rows)


def _per_clip(terms: Floats, first: int) -> Floats:
    return terms[..., first : first + len(CLIPS)]


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _group_sums(
    rows: NDArray[np.intp],
    units: NDArray[np.uint64],
    scores: RowScores,
    outcomes: Sequence[Outcome],
    counted: Sequence[NDArray[np.bool_]],
) -> tuple[Floats, Floats]:
    shape = (len(outcomes), len(scores.weight), _TERMS)
    terms = np.zeros((1 + REPLICATES, *shape))
    weights = np.zeros((*shape[:2], 3, len(CLIPS)))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[first : first + _ROWS_AT_ONCE]
        starts = unit_starts(units[chunk])
        bounds = np.append(starts, len(chunk))
        weight = _taken(scores.weight, chunk)
        by_unit = np.zeros((len(starts), *shape))
        for place, outcome in enumerate(outcomes):
            observed = np.where(counted[place][chunk], _taken(outcome.observed, chunk), np.nan)
            fitted, direct = _taken(outcome.fitted, chunk), _taken(outcome.direct, chunk)
            _add_by_unit(bounds, weight, observed, fitted, direct, place, by_unit, weights[place])
        columns = by_unit.reshape(len(starts), -1).T
        terms += replicate_sums(units[chunk[starts]], columns).reshape(terms.shape)
    return terms, weights


def _taken(values: NDArray[np.floating], rows: NDArray[np.intp]) -> Floats:
    """Always the same kind of array, so that the kernel compiles once."""
    return np.ascontiguousarray(values.take(rows, axis=-1), dtype=np.float64)


@kernel
def _add_by_unit(
    bounds: NDArray[np.intp],
    weight: Floats,
    observed: Floats,
    fitted: Floats,
    direct: Floats,
    outcome: int,
    by_unit: Floats,
    weights: Floats,
) -> None:
    for policy in range(len(weight)):
        for unit in range(len(bounds) - 1):
            terms = by_unit[unit, outcome, policy]
            # Most weights lie under every clip. Their sums are taken once and shared.
            rows = modelled = total = square = reward = error = 0.0
            for row in range(bounds[unit], bounds[unit + 1]):
                r, w = observed[row], weight[policy, row]
                if math.isnan(r):
                    continue
                rows += 1
                modelled += direct[policy, row]
                miss = r - fitted[row]
                if w <= CLIPS[0]:
                    total += w
                    square += w * w
                    reward += w * r
                    error += w * miss
                    continue
                for clip in range(len(CLIPS)):
                    clipped, switched = (w, w) if w <= CLIPS[clip] else (CLIPS[clip], 0.0)
                    terms[_WEIGHT + clip] += clipped
                    terms[_WEIGHTED_REWARD + clip] += clipped * r
                    terms[_CLIPPED_ERROR + clip] += clipped * miss
                    terms[_SWITCHED_ERROR + clip] += switched * miss
                    weights[policy, _CLIPPED_SQUARE, clip] += clipped * clipped
                    weights[policy, _SWITCHED_WEIGHT, clip] += switched
                    weights[policy, _SWITCHED_SQUARE, clip] += switched * switched
            terms[_ROWS] = rows
            terms[_DIRECT] = modelled
            for clip in range(len(CLIPS)):
                terms[_WEIGHT + clip] += total
                terms[_WEIGHTED_REWARD + clip] += reward
                terms[_CLIPPED_ERROR + clip] += error
                terms[_SWITCHED_ERROR + clip] += error
                weights[policy, _CLIPPED_SQUARE, clip] += square
                weights[policy, _SWITCHED_WEIGHT, clip] += total
                weights[policy, _SWITCHED_SQUARE, clip] += square
