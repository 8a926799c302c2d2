"""From per-row scores to sums. Sums of shards add up to those of a topic, and so do topics'."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.estimators import EstimatorSums, estimator_sums
from tutorlens.auditing.horizon import follow, horizon_sums, path_weights
from tutorlens.auditing.learner_weights import LearnerWeights
from tutorlens.auditing.scores import USUAL_WEIGHT, Outcome, RewardScores, RowScores, Support
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.sums import replicate_sums
from tutorlens.stats.sampling import mixed

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NOVICE_BELOW, EXPERT_FROM = 5, 20
"""Earlier answers in the topic, as in the audit paper."""


@dataclass(frozen=True)
class Learners:
    hashes: NDArray[np.uint64]

    def __add__(self, other: "Learners") -> "Learners":
        return Learners(np.union1d(self.hashes, other.hashes))


@dataclass(frozen=True)
class Tally:
    """A split is a value of `--by`, or None for all rows."""

    lifts: Mapping[tuple[str | None, str], Mapping[str, Floats]] = field(default_factory=dict)
    """By split and reward, named sums: (1 + replicates, policies), or unresampled (policies,)."""
    learners: Mapping[str | None, Learners] = field(default_factory=dict)
    weights: Mapping[tuple[str | None, str], LearnerWeights] = field(default_factory=dict)
    path_weights: Mapping[int, LearnerWeights] = field(default_factory=dict)  # by horizon
    errors: Mapping[str, Floats] = field(default_factory=dict)  # by reward
    moments: Mapping[str, Floats] = field(default_factory=dict)  # by reward: count, sum, squares
    horizons: Mapping[tuple[int, str | None], Floats] = field(default_factory=dict)
    estimators: EstimatorSums = field(default_factory=lambda: EstimatorSums({}))
    diagnostics: Mapping[str, Floats] = field(default_factory=dict)
    choices: tuple[pl.DataFrame, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            *(_add(getattr(self, one.name), getattr(other, one.name)) for one in fields(self))
        )

    def for_pooling(self) -> "Tally":
        """Without what belongs to one topic."""
        return replace(self, estimators=EstimatorSums({}), diagnostics={})


def _add(one: Any, other: Any) -> Any:
    if not isinstance(one, Mapping):
        return one + other
    return {**one, **other} | {key: _add(one[key], other[key]) for key in one.keys() & other.keys()}


def tally_scores(scores: RowScores, plan: Plan, *, splits: Mapping[str, Mask]) -> Tally:
    settings = plan.settings
    by_row = settings.resample == "rows"
    units = mixed(scores.learner, scores.position) if by_row else scores.learner
    modelled = {reward.name for reward in plan.rewards if reward.observe is None}
    observed = {name: own for name, own in scores.rewards.items() if name not in modelled}
    everyone = np.ones(len(units), bool)
    groups = {
        "all": everyone,
        "novice": scores.position < NOVICE_BELOW,
        "expert": scores.position >= EXPERT_FROM,
    }
    followed = follow(scores, settings.horizon) if settings.horizon > 1 else scores
    every_split: dict[str | None, Mask] = {None: everyone} | dict(splits)
    logged = {name: _logged(own) for name, own in observed.items()}
    return Tally(
        lifts={
            (split, name): _lift_sums(followed, own, units, among)
            for split, among in every_split.items()
            for name, own in followed.rewards.items()
        },
        learners={
            split: Learners(np.unique(scores.learner[own])) for split, own in every_split.items()
        },
        weights={
            (split, name): _learner_weights(followed, own, among)
            for split, among in every_split.items()
            for name, own in followed.rewards.items()
        },
        path_weights=path_weights(scores, settings.horizon) if settings.horizon > 1 else {},
        errors={
            name: own.errors.astype(float)
            for name, own in followed.rewards.items()
            if own.errors is not None
        },
        moments={
            name: np.array([per.sum(), total.sum(), total @ total])
            for name, (total, per) in logged.items()
        },
        horizons=horizon_sums(scores, settings.horizon) if settings.horizon > 1 else {},
        estimators=estimator_sums(replace(scores, rewards=observed), groups, by_row=by_row)
        if observed
        else EstimatorSums({}),
        diagnostics=scores.diagnostics,
    )


def _logged(reward: RewardScores) -> Floats:
    """(2, rows) the logged reward, and 1 where it has a value."""
    total = reward.total.observed
    return np.stack([np.nan_to_num(total), reward.per.observed if reward.per else ~np.isnan(total)])


def _learner_weights(scores: RowScores, reward: RewardScores, among: Mask) -> LearnerWeights:
    """Only the rows where the reward has a value are evidence about it."""
    kept = among & (_logged(reward)[1] > 0)
    weight = scores.support.weight if scores.support else scores.weight
    return LearnerWeights.of(scores.learner[kept], weight.compress(kept, axis=1))


def _lift_sums(
    scores: RowScores, reward: RewardScores, units: NDArray[np.uint64], among: Mask
) -> dict[str, Floats]:
    """A name that ends in `_per` is a sum of what the reward's total is divided by."""
    kept = among & ~np.isnan(reward.total.observed)

    def taken(values: NDArray[Any]) -> NDArray[Any]:
        return values if kept.all() else values.compress(kept, axis=-1)

    nothing = np.zeros_like(scores.weight)
    support = scores.support or Support(scores.weight, *[nothing] * 7)
    weight, thin, probe = map(taken, (support.weight, support.thin, support.probe_weight))
    exact, unsupported = taken(support.exact), taken(support.unsupported)
    exact_weight = weight * exact
    resampled = {"rows": np.ones((1, weight.shape[1]))}
    # The paper's method takes its weights as they come.
    capped = weight if scores.support is None else np.minimum(weight, USUAL_WEIGHT)
    capped = capped * (1 - exact)
    excess = weight - exact_weight - capped
    resampled |= {"capped": capped, "excess": excess, "exact": exact, "exact_weight": exact_weight}
    plain = {
        "weight": weight,
        "unsupported": unsupported * (1 - exact),
        "exact_unsupported": unsupported * exact,
        "thin": thin,
        "narrowness": taken(support.narrowness),
        "ahead": taken(support.ahead),
        "hidden": taken(support.hidden),
        "probe_weight": probe,
        "probe_square": probe**2,
        "excess_square": excess**2,
        "exact_square": exact_weight**2,
    }
    parts: dict[str, Outcome | None] = {"": reward.total, "_per": reward.per}
    for suffix, outcome in parts.items():
        if outcome is None:
            continue
        observed, direct = taken(outcome.observed), taken(outcome.direct)
        residual = (observed - taken(outcome.fitted)).astype(direct.dtype)
        resampled[f"logged{suffix}"] = observed[None]
        resampled[f"direct{suffix}"] = direct
        resampled[f"capped_residual{suffix}"] = capped * residual
        resampled[f"excess_residual{suffix}"] = excess * residual
        resampled[f"exact_residual{suffix}"] = exact_weight * residual
        plain[f"ahead_value{suffix}"] = plain["ahead"] * direct
        plain[f"probe_residual{suffix}"] = probe * residual
        if outcome.disagreement is not None:
            plain[f"thin_disagreement{suffix}"] = thin * taken(outcome.disagreement)
    totals = replicate_sums(taken(units), np.vstack(list(resampled.values())))
    edges = np.cumsum([len(values) for values in resampled.values()])[:-1]
    return dict(zip(resampled, np.split(totals, edges, axis=1), strict=True)) | {
        name: values.sum(axis=1, dtype=float) for name, values in plain.items()
    }
