"""Each policy's lift and its range, from the sums.

The range joins the sampling error by learner with the unsupported share of the policy times the
model error there. That error is the spread of the lift over draws of the models' parameters, their
forms and their measured systematic error, together with the gap to a plainer model.

It acts as a Gaussian prior. Random probes reach the unsupported choices, so their residuals correct
the value and shrink the error. Choices that the tutor makes only rarely shrink the share likewise.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from tutorlens.auditing.sums import interval, quotient
from tutorlens.auditing.tally import Floats, Tally
from tutorlens.policies.rewards import Reward

_NORMAL_REACH = 1.96
# A horizon takes each later answer to be worth the first. On simulated Elo tutors that errs by up
# to this share of the lift for each further step.
_PER_EXTRA_STEP = 0.1
# In standard deviations: most of a right-or-wrong reward's span, since the model is no guide there.
_FOR_HIDDEN_CHOICES = 1.5
# Below this share of a policy's paths, those that the tutor plays say nothing of the rest.
_LEAST_PATHS = 0.02


@dataclass(frozen=True)
class Ranges:
    """Arrays have an entry for each policy."""

    rows: int
    deployed: float
    deviation: float  # of the reward
    lift: Floats
    low: Floats
    high: Floats
    widening: Floats  # the mean half-width, less what sampling alone would give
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
    errors = tally.errors.get(reward.name)
    # Weights that add up to more than the share that the tutor plays would over-correct.
    played = np.maximum(sums["rows"] - sums["exact"] - sums["unsupported"], 0.1 * rows)
    scale = 1 if errors is None else played / np.maximum(sums["capped"] + sums["excess"], played)
    total, per = (
        sums[f"direct{part}"] + scale * sums[f"capped_residual{part}"]
        if f"direct{part}" in sums
        else sums["rows"]
        for part in ("", "_per")
    )
    logged_per = sums.get("logged_per", sums["rows"])
    deployed, value = quotient(sums["logged"], logged_per), quotient(total, per)
    lifts, deviation = value - deployed, 0.0
    share = allowed = np.zeros_like(weight)
    # The models are the whole topic's, so their error is taken over all its rows.
    everyone = tally.lifts[None, reward.name]
    rate = np.maximum(per[0] / rows, 1e-3)
    if reward.observe is not None:
        count, summed, squares = tally.moments[reward.name]
        deviation = float(np.sqrt(max(squares / count - (summed / count) ** 2, 0)))
    if errors is not None and reward.observe is None:
        share = np.ones_like(weight)
        allowed = _NORMAL_REACH * np.sqrt(np.mean(errors**2, axis=1)) / (everyone["rows"][0] * rate)
    elif errors is not None:
        allowed = _root_sum_of_squares(
            _NORMAL_REACH * np.sqrt(np.mean(errors**2, axis=1)) / (everyone["thin"] * rate),
            _NORMAL_REACH
            * _against(sums, "thin_disagreement", value[0], 0)
            / (sums["thin"] * rate),
            _PER_EXTRA_STEP * (horizon - 1) * lifts[0],
        )
        by_propensities, unplayed, doubt = _learn_from_propensities(sums, value[0], rate, deviation)
        allowed = _root_sum_of_squares(allowed, doubt)
        by_probes, allowed = _learn_from_probes(sums, value[0], rate, deviation, allowed)
        by_rare_choices, share = _learn_from_rare_choices(sums, value[0], rate, deviation, allowed)
        share = np.minimum(share + unplayed, 1)
        lifts = lifts + by_propensities + by_rare_choices + share * by_probes
        share = np.maximum(share, sums["hidden"] / rows)
    share, allowed = np.nan_to_num(share, nan=1), np.nan_to_num(allowed, nan=deviation)
    lift, low, high = interval(lifts)
    sampling = (high - low) / 2
    if errors is not None:
        # Percentiles of a bootstrap are too narrow for a few dozen learners, so use Student's t.
        learners = max(len(tally.learners[split].hashes), 2)
        reach = stdtrit(learners - 1, 0.975) * (learners / (learners - 1)) ** 0.5
        sampling = reach * np.ma.masked_invalid(lifts[1:]).std(axis=0).filled(np.nan) + 0 * low
        down, up = _out_of_order(sums, reward, float(deployed[0, 0]), deviation)
        half = _root_sum_of_squares(sampling, share * allowed)
        if reward.observe is not None:
            modelled = sums["direct"][0] / np.maximum(per[0], 1e-9) - deployed[0]
            noise = _share_picked_by_noise(modelled, allowed, sums["narrowness"] / rows)
            # The halves then repeat each other's luck, and the model overrates its own picks.
            half, curse = half * np.sqrt(1 + noise), share * noise * modelled
            down, up = down + np.maximum(curse, 0), up - np.minimum(curse, 0)
        low, high = lift - half - down, lift + half + up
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
        low=low,
        high=high,
        widening=(high - low) / 2 - sampling,
        unsupported=share,
        model_error=allowed,
        mean_weight=weight / rows,
        effective_learners=effective,
        narrowness=sums["narrowness"] / rows,
        rate=np.broadcast_to(per[0] / rows, lift.shape),
        deployed_rate=float(logged_per[0, 0] / rows),
    )


def _share_picked_by_noise(modelled: Floats, allowed: Floats, narrowness: Floats) -> Floats:
    """How much of a narrow policy's modelled lift may be the model's own error, picked out.

    The best of a few dozen items lies about two standard deviations out, as `allowed` does.
    """
    return _share_of(allowed**2, modelled**2) * (1 - 1 / np.maximum(narrowness, 1)) ** 2


def _out_of_order(
    sums: Mapping[str, Floats], reward: Reward, deployed: float, deviation: float
) -> tuple[Floats, Floats]:
    """How far down and up the lift could lie for items asked sooner than the log has ever had them.

    They may need what comes before them, so nothing is assumed of the outcome (Manski 1990). For a
    reward without bounds that is two standard deviations, and for gain, none to twice the tutor's.
    """
    ahead = sums["ahead"] / sums["rows"][0]
    modelled = np.nan_to_num(
        quotient(sums["ahead_value"], sums.get("ahead_value_per", sums["ahead"]))
    )
    reach = 2 * deviation if reward.observe else abs(deployed)
    least, most = (0.0, 1.0) if reward.bounded else (deployed - reach, deployed + reach)
    return ahead * np.maximum(modelled - least, 0), ahead * np.maximum(most - modelled, 0)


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
) -> tuple[Floats, Floats]:
    weight = np.maximum(sums["probe_weight"], 1e-9)
    miss = _against(sums, "probe_residual", value, 0) / (weight * rate)
    probes = weight**2 / np.maximum(sums["probe_square"], 1e-12)
    noise = deviation**2 / np.maximum(probes * np.minimum(rate, 1), 1e-9)
    # A miss beyond both the allowance and chance shows that the allowance was too small.
    prior = np.maximum((allowed / 2) ** 2, miss**2 - 4 * noise)
    trust = _share_of(prior, noise)
    # Probes say nothing of the format that the tutor would have used, so the miss may be theirs.
    return trust * miss, np.sqrt(4 * prior * (1 - trust) + (trust * miss) ** 2)


def _share_of(part: Floats, rest: Floats) -> Floats:
    """With no small constant in the divisor, which would tie the result to the reward's unit."""
    return np.nan_to_num(quotient(part, part + rest))


def _root_sum_of_squares(*parts: Floats) -> Floats:
    return np.sqrt(sum(part**2 for part in parts))
