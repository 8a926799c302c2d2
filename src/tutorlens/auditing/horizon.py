"""Following a policy for several answers from each logged row.

With w the one-step weights, ρ[t] = w[0] ... w[t], r the reward, q the outcome model at the logged
item and m that model under the policy, the reward of step t is estimated as

    pdis            ρ[t] r[t]                                       Precup, Sutton and Singh (2000)
    sequential_dr   m[0] + Σ(k < t) ρ[k] (m[k+1] - m[k]) + ρ[t] (r[t] - q[t])   Jiang and Li (2016)

The second is Jiang and Li's recursion, unrolled, for the model that each later answer is worth what
the policy's present choice is. Both use the weights of the supported part, and a finding also
caps ρ.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.auditing.learner_weights import LearnerWeights
from tutorlens.auditing.scores import Floats, Outcome, RewardScores, RowScores
from tutorlens.auditing.sums import interval, quotient, replicate_sums

_MOST_PATH_WEIGHT = 50.0


@dataclass(frozen=True)
class _Step:
    row: NDArray[np.intp]  # for each starting row, the row of this step
    exists: NDArray[np.bool_]  # the learner's log goes on this far
    before: Floats  # (policies, rows) ρ of the step before
    weight: Floats  # (policies, rows) ρ of this step


def _steps(
    learner: NDArray[np.uint64], weight: Floats, horizon: int, cap: float
) -> Iterator[_Step]:
    start = np.arange(len(learner))
    path = np.ones(weight.shape)
    for step in range(horizon):
        row = np.minimum(start + step, len(learner) - 1)
        exists = (start + step < len(learner)) & (learner[row] == learner)
        before, path = path, path * weight[:, row] * exists
        path = np.minimum(path, cap) if step else path
        yield _Step(row, exists, before * exists, path)


def _sequential_dr(outcome: Outcome, steps: Sequence[_Step]) -> Floats:
    """Each start's total."""
    residual = np.nan_to_num(outcome.observed - outcome.fitted)
    total, modelled = np.zeros(outcome.direct.shape), outcome.direct.astype(float)
    for number, step in enumerate(steps):
        if number:
            move = outcome.direct[:, step.row] - outcome.direct[:, steps[number - 1].row]
            modelled += step.before * move
        total += step.exists * modelled + step.weight * residual[step.row]
    return total


def _filled(outcome: Outcome) -> Floats:
    """A missing reward takes the model's value, so that the path can go on."""
    return np.where(np.isnan(outcome.observed), outcome.fitted, outcome.observed)


def follow(scores: RowScores, horizon: int) -> RowScores:
    """Scores whose rewards are ratios: the total over up to `horizon` answers, per answer."""
    support = scores.support
    assert support is not None
    # A logged propensity has no floor, so its weight can pass the cap at a path's first step.
    weight = np.minimum(support.weight, np.where(support.exact, _MOST_PATH_WEIGHT, np.inf))
    steps = list(_steps(scores.learner, weight, horizon, _MOST_PATH_WEIGHT))
    kept = list(_steps(scores.learner, 1 - support.unsupported, horizon, 1))
    answers = np.sum([step.exists for step in steps], axis=0, dtype=float)
    per = Outcome(answers, answers, np.broadcast_to(answers, support.weight.shape))
    rewards = {}
    for name, reward in scores.rewards.items():
        outcome, filled = reward.total, _filled(reward.total)
        assert outcome.disagreement is not None and reward.errors is not None
        logged = np.sum([step.exists * filled[step.row] for step in steps], axis=0)
        total = Outcome(
            logged, logged, _sequential_dr(outcome, steps), outcome.disagreement * answers
        )
        rewards[name] = RewardScores(total, per, reward.errors * horizon)
    along = replace(
        support,
        weight=np.sum([step.weight for step in steps], axis=0) / answers,
        unsupported=1 - np.sum([step.weight for step in kept], axis=0) / answers,
        probe_weight=np.zeros_like(support.weight),
    )
    return replace(scores, rewards=rewards, support=along)


def horizon_sums(
    scores: RowScores, horizon: int
) -> dict[tuple[int, str | None], NDArray[np.float64]]:
    """By horizon and reward, resampled sums of answers, pdis and sequential_dr. Under the reward
    None: the paths, their last weight, and its square."""
    weight = scores.support.weight if scores.support else scores.weight
    steps = list(_steps(scores.learner, weight, horizon, np.inf))
    sums: dict[tuple[int, str | None], NDArray[np.float64]] = {}
    for length, last in enumerate(steps, 1):
        parts = np.broadcast_to(last.exists, last.weight.shape), last.weight, last.weight**2
        sums[length, None] = np.stack([part.sum(axis=1) for part in parts], axis=1)
        answers = np.sum([step.exists for step in steps[:length]], axis=0)
        for name, reward in scores.rewards.items():
            filled = _filled(reward.total)
            pdis = np.sum([step.weight * filled[step.row] for step in steps[:length]], axis=0)
            robust = _sequential_dr(reward.total, steps[:length])
            sums[length, name] = replicate_sums(scores.learner, np.vstack([answers, pdis, robust]))
    return sums


def path_weights(scores: RowScores, horizon: int) -> dict[int, LearnerWeights]:
    """By horizon, the weights of the paths that go on that far."""
    weight = scores.support.weight if scores.support else scores.weight
    return {
        length: LearnerWeights.of(scores.learner, last.weight)
        for length, last in enumerate(_steps(scores.learner, weight, horizon, np.inf), 1)
    }


def horizon_table(
    sums: Mapping[tuple[int, str | None], Floats],
    by_learner: Mapping[int, LearnerWeights],
    policies: Sequence[str],
) -> list[dict[str, Any]]:
    records = []
    for (horizon, reward), totals in sums.items():
        if reward is None:
            continue
        values = np.stack(interval(quotient(totals[:, 1:], totals[:, :1])))
        effective = by_learner[horizon].effective()
        for place, policy in enumerate(policies):
            paths, weight, square = sums[horizon, None][place]
            for number, estimator in enumerate(("pdis", "sequential_dr")):
                ends = [
                    float(end) if np.isfinite(end) else None
                    for end in values[:, number * len(policies) + place]
                ]
                records.append(
                    {
                        "policy": policy,
                        "reward": reward,
                        "horizon": horizon,
                        "estimator": estimator,
                        **dict(zip(("value", "low", "high"), ends, strict=True)),
                        "ess": weight**2 / square if square else 0.0,
                        "ess_learners": float(effective[place]),
                        "mean_weight": weight / paths if paths else None,
                    }
                )
    return records
