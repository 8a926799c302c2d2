"""Each policy's lift and its range, from the sums.

The range is the 95% interval by learner, widened at each end by the unsupported share of the policy
times the model error allowed there. That allowance is the root sum of squares of

- a least error, which no check on the log can rule out;
- a part of how far the model says the unsupported choices lie from the logged ones;
- the gap between the regression and the network on those choices;
- two or more times the standard error that the regression's own coefficients put in them.

The allowance acts as a Gaussian prior on the model's error, with half its size as the standard
deviation. Random probes reach the unsupported choices, so their residuals correct the value and
shrink the allowance. Choices that the tutor makes only rarely shrink the share in the same way.

Rows with a logged propensity are corrected in full, whatever the model says. Their unsupported
share is what their weights fall short of 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.sums import interval, quotient
from tutorlens.auditing.tally import Floats, Tally
from tutorlens.policies.rewards import Reward

_PER_DISTANCE = 0.1
_FOR_PICKING = 1.5
_PER_EXTRA_STEP = 0.5
# In standard deviations: most of a right-or-wrong reward's span, since the model is no guide there.
_FOR_HIDDEN_CHOICES = 1.5
# Below this share of a policy's paths, those that the tutor plays say nothing of the rest.
_LEAST_PATHS = 0.02
# A modelled reward has no residuals to correct it, so its allowance is in items known.
_GAIN_LEAST, _GAIN_PER_DEPLOYED, _GAIN_PER_EASING, _GAIN_PER_LIFT = 0.01, 0.1, 0.07, 0.25


@dataclass(frozen=True)
class Ranges:
    """Arrays have an entry for each policy."""

    rows: int
    deployed: float
    deviation: float  # of the reward
    lift: Floats
    sampling_low: Floats
    sampling_high: Floats
    unsupported: Floats
    model_error: Floats
    mean_weight: Floats
    effective_learners: Floats
    narrowness: Floats
    rate: Floats  # how often a ratio has a value under the policy
    deployed_rate: float


def lift_ranges(tally: Tally, split: str | None, reward: Reward, horizon: int) -> Ranges:
    sums = tally.lifts[split, reward.name]
    rows, weight = sums["rows"][0, 0], sums["weight"]
    logged_per, per = (sums.get(name, sums["rows"]) for name in ("logged_per", "robust_per"))
    deployed, value = quotient(sums["logged"], logged_per), quotient(sums["robust"], per)
    lifts, deviation = value - deployed, 0.0
    share = allowed = np.zeros_like(weight)
    # Coefficients are the whole topic's, so their error is taken over all its rows.
    everyone, errors = tally.lifts[None, reward.name], tally.errors.get(reward.name)
    # A policy that picks the model's extremes also picks out its errors.
    reach = 2 + _FOR_PICKING * (1 - rows / np.maximum(sums["narrowness"], rows))
    total_error = None if errors is None else reach * np.sqrt(np.mean(errors**2, axis=1))
    unlike = 1 - sums["overlap"] / rows
    if reward.observe is not None:
        count, total, squares = tally.moments[reward.name]
        deviation = float(np.sqrt(max(squares / count - (total / count) ** 2, 0)))
    if total_error is not None and reward.observe is None:
        share = np.ones_like(weight)
        allowed = _root_sum_of_squares(
            unlike * (_GAIN_LEAST + _GAIN_PER_DEPLOYED * abs(deployed[0])),
            _GAIN_PER_EASING * sums["easing"] / rows,
            _GAIN_PER_LIFT * lifts[0],
            sums["disagreement"] / rows,
            total_error / everyone["rows"][0],
        )
    elif total_error is not None:
        rate = np.maximum(per[0] / rows, 1e-3)
        least = reward.model_error * deviation * (1 + _PER_EXTRA_STEP * (horizon - 1))
        # A ratio over fewer returns than the tutor's own is the more easily swayed.
        least = least * np.sqrt(np.maximum(logged_per[0] / rows / rate, 1))
        thin = np.maximum(sums["thin"], 1e-9) * rate
        distance = _against(sums, "thin_value", value[0], sums["thin"]) / thin
        allowed = _root_sum_of_squares(
            least,
            _PER_DISTANCE * horizon * (distance + lifts[0]),
            _against(sums, "thin_disagreement", value[0], 0) / thin,
            total_error / np.maximum(everyone["thin"] * rate, 1e-9),
        )
        by_propensities, unplayed, doubt = _learn_from_propensities(sums, value[0], rate, deviation)
        allowed = _root_sum_of_squares(allowed, doubt)
        by_probes, allowed = _learn_from_probes(sums, value[0], rate, deviation, allowed, least)
        by_rare_choices, share = _learn_from_rare_choices(sums, value[0], rate, deviation, allowed)
        share = np.minimum(share + unplayed, 1)
        # A half-learned choice model matters only for a policy that is unlike the tutor.
        share = share + (1 - share) * sums["unsure"] / rows * np.minimum(2 * unlike, 1) ** 2
        lifts = lifts + by_propensities + by_rare_choices + share * by_probes
    lift, low, high = interval(lifts)
    effective = tally.weights[split, reward.name].effective()
    if horizon > 1:
        paths, last, _ = tally.horizons[horizon, None].T
        effective = np.minimum(effective, tally.path_weights[horizon].effective())
        effective *= last > _LEAST_PATHS * paths
    return Ranges(
        rows=round(rows),
        deployed=float(deployed[0, 0]),
        deviation=deviation,
        lift=lift,
        sampling_low=low,
        sampling_high=high,
        unsupported=np.nan_to_num(share, nan=1),
        model_error=np.nan_to_num(allowed, nan=deviation),
        mean_weight=weight / rows,
        effective_learners=effective,
        narrowness=sums["narrowness"] / rows,
        rate=np.broadcast_to(per[0] / rows, lift.shape),
        deployed_rate=float(logged_per[0, 0] / rows),
    )


def _learn_from_propensities(
    sums: Mapping[str, Floats], value: Floats, rate: Floats, deviation: float
) -> tuple[Floats, Floats, Floats]:
    """Over the rows with exact weights: the correction in each replicate, the share of all rows
    that they leave unplayed, and the further error to allow on that."""
    rows, weight = sums["rows"], np.maximum(sums["exact_weight"], 1e-9)
    miss = _against(sums, "exact_residual", value, 0) / (weight * rate)
    correction = miss * quotient(weight, rows)
    short, least_short, _ = interval(quotient(sums["exact"] - sums["exact_weight"], rows))
    unplayed = np.maximum(short, 0)
    # What falls short by over a standard error, and where the choice model sees no reason for it,
    # was ruled out by something that the outcome model cannot see either.
    hidden = np.fmax((short + least_short) / 2 - sums["exact_unsupported"] / rows[0], 0)
    choices = weight[0] ** 2 / np.maximum(sums["exact_square"], 1e-9)
    noise = deviation**2 / (choices * np.minimum(rate, 1))
    doubt = _root_sum_of_squares(
        _FOR_HIDDEN_CHOICES * deviation * hidden / np.maximum(unplayed, 1e-9),
        # A model that misses the played choices beyond chance will miss the others by more.
        2 * np.sqrt(np.maximum(miss[0] ** 2 - 4 * noise, 0)),
    )
    return correction, unplayed, doubt


def _learn_from_rare_choices(
    sums: Mapping[str, Floats], value: Floats, rate: Floats, deviation: float, allowed: Floats
) -> tuple[Floats, Floats]:
    """The correction from large weights, in each replicate, and the share still unsupported.

    Large weights are noisy, so they count as far as they are more exact than the allowance.
    """
    rows, excess = sums["rows"][0], np.maximum(sums["excess"][0], 1e-9)
    usual, _, most_usual = interval(quotient(sums["capped"] + sums["exact"], sums["rows"]))
    unplayed = sums["unsupported"] / rows
    rare = np.clip(np.minimum(1 - unplayed - usual, excess / rows), 0, 1)
    choices = excess**2 / np.maximum(sums["excess_square"], 1e-9)
    noise = deviation**2 / (choices * np.minimum(rate, 1))
    trusted = rare * _share_of(allowed**2, 4 * noise)
    miss = _against(sums, "excess_residual", value, 0) / (excess * rate)
    # Weights that fall short of 1 beyond chance show more unplayed than the choice model knows.
    return trusted * miss, np.clip(np.fmax(unplayed + rare, 1 - most_usual) - trusted, 0, 1)


def _against(
    sums: Mapping[str, Floats], name: str, value: Floats, plain_per: Floats | float
) -> Floats:
    """What a sum does to a ratio's total beyond what its divisor accounts for."""
    return sums[name] - value * sums.get(f"{name}_per", plain_per)


def _learn_from_probes(
    sums: Mapping[str, Floats],
    value: Floats,
    rate: Floats,
    deviation: float,
    allowed: Floats,
    least: Floats,
) -> tuple[Floats, Floats]:
    weight = np.maximum(sums["probe_weight"], 1e-9)
    miss = _against(sums, "probe_residual", value, 0) / (weight * rate)
    probes = weight**2 / np.maximum(sums["probe_square"], 1e-12)
    noise = deviation**2 / np.maximum(probes * np.minimum(rate, 1), 1e-9)
    # A miss beyond both the allowance and chance shows that the allowance was too small.
    prior = np.maximum((allowed / 2) ** 2, miss**2 - 4 * noise)
    trust = _share_of(prior, noise)
    # Probes say nothing of the format that the tutor would have used, so the miss may be theirs.
    return trust * miss, np.sqrt(4 * prior * (1 - trust) + trust * least**2 + (trust * miss) ** 2)


def _share_of(part: Floats, rest: Floats) -> Floats:
    """With no small constant in the divisor, which would tie the result to the reward's unit."""
    return np.nan_to_num(quotient(part, part + rest))


def _root_sum_of_squares(*parts: Floats) -> Floats:
    return np.sqrt(sum(part**2 for part in parts))
