"""Each item's own ease and slope on the learner's level, free to be negative.

An item is read in three ways, each with P(right) = floor + (ceiling − floor) σ(ease + slope × level
+ offset): as the model has it; with right and wrong exchanged; and with no practice, guess or slip.
The level and the learner's own offset on the item are integrated out. The readings are then weighed
against what is usual in the bank. A fourth, of first answers alone, gives the item's difficulty.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import exp, log, sqrt

import numpy as np
import polars as pl
from scipy.special import logsumexp, ndtr

from tutorlens.compiled import kernel
from tutorlens.items.evidence import Evidence, Shards
from tutorlens.items.hindsight import own_variance
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Codes, Floats, Mask, Places

AS_KEYED, REVERSED, PLAIN, FIRST = range(4)
_USUAL, _MIRRORED, _LEVEL = range(3)
FLAT = 0.25
"""A slope nearer to 0 than this, where the usual one is 1, tells next to nothing."""

# Later answers add little about the slope, and would need a finer quadrature.
_MOST_ATTEMPTS = 6
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_PASSES, _LONGEST_STEP, _SETTLED = 14, 1.5, 2e-3
# Only to keep the estimates finite. It is taken out again before the readings are weighed.
_WEAK_MEAN, _WEAK_PRECISION = np.array([0.0, 0.5]), np.diag([3.0**-2, 1.5**-2])
# The shares of reversed and of flat items before the bank has spoken, worth this many items.
_PRIOR_SHARE, _PRIOR_ITEMS = 0.01, 100
# A tenth of items are drawn from a spread this much wider, since real banks have long tails.
_TAILS = ((0.9, 1.0), (0.1, 2.0))
_LEAST_SPREADS = 0.7, 0.2
_FLAT_SD, _LEAST_USUAL_SLOPE = 0.1, 0.05
# An item with two answers that seem right is a toss between them.
_COIN_EASE_SD = 0.15
_MEDIAN_OF_A_SQUARE = 0.455  # of a standard normal


@dataclass(frozen=True)
class Fits:
    """Arrays are (readings, items, ...), with ease before slope."""

    estimate: Floats
    covariance: Floats
    log_density: Floats


@dataclass(frozen=True)
class Slopes:
    """For each item. The slope is that of its likeliest reading."""

    ease: Floats
    ease_error: Floats
    slope: Floats
    slope_error: Floats
    plain_slope: Floats
    miskeyed: Floats  # the probability that its slope is below -FLAT
    flat: Floats  # and within FLAT of 0
    usual_slope: float  # in log-odds for a unit of level. The others are multiples of the usual.


def fit_slopes(shards: Shards, model: BatchModel) -> Fits:
    """Fisher scoring. Each pass over the shards steps every item that has not settled."""
    items = len(model.paths)
    prepared = Shards(shards.workers, [shards.workers.submit(_arrays, one) for one in shards.parts])
    ease = model.item_traits[:, eq.EASE].clip(-4, 4)
    best = np.zeros((4, items, 2))
    best[AS_KEYED, :, 0], best[REVERSED, :, 0] = ease, -ease
    best[..., 1] = np.c_[[1.0, -0.5, 0.5, 0.5]]
    step, density = np.zeros_like(best), np.full((4, items), -np.inf)
    precision, moving = np.zeros((4, items, 2, 2)), np.ones((4, items), bool)
    item_variance = own_variance(model)
    for _ in range(_PASSES):
        trial = best + step
        sums = np.sum(prepared.each(_likelihood, trial, moving, item_variance), axis=0)
        pull = (trial - _WEAK_MEAN) @ _WEAK_PRECISION
        value = sums[..., 0] - (pull * (trial - _WEAK_MEAN)).sum(axis=-1) / 2
        better = moving & (value > density - 1e-7)
        best[better], density[better] = trial[better], value[better]
        precision[better] = sums[better][:, [[3, 4], [4, 5]]] + _WEAK_PRECISION
        gradient = (sums[..., 1:3] - pull)[better]
        newton = np.linalg.solve(precision[better], gradient[..., None])[..., 0]
        step /= 2
        step[better] = newton / np.maximum(abs(newton).max(axis=1) / _LONGEST_STEP, 1)[:, None]
        moving &= abs(step).max(axis=-1) > _SETTLED
        if not moving.any():
            break
    return Fits(best, np.linalg.inv(precision), density)


def _arrays(evidence: Evidence) -> tuple[Floats, ...]:
    early = pl.int_range(pl.len()).over("pair") < _MOST_ATTEMPTS
    rows = evidence.answers.filter(early).sort("pair", maintain_order=True)
    pairs, correct = evidence.pairs.sort("pair"), rows["correct"].to_numpy()
    none, parts = np.zeros(rows.height), ("offset", "floor", "ceiling")
    readings = [
        [correct, *(rows[name].to_numpy() for name in parts)],
        [1 - correct, *(rows[f"reversed_{name}"].to_numpy() for name in parts)],
        [correct, none, none, none + 1],
        [correct, none, rows["lucky"].to_numpy(), none + 1],
    ]
    return (
        np.append(0, pairs["answers"].clip(0, _MOST_ATTEMPTS).cum_sum()).astype(np.int64),
        *(pairs[name].to_numpy(writable=True) for name in ("item", "level", "level_variance")),
        np.array(readings),
    )


def _likelihood(
    arrays: tuple[Floats, ...], estimate: Floats, moving: Mask, item_variance: float
) -> Floats:
    starts, items, *level, readings = arrays
    sums = np.zeros((*moving.shape, 6))
    for at, rows in enumerate(readings):
        variance = 0.0 if at == PLAIN else item_variance
        most = 1 if at == FIRST else _MOST_ATTEMPTS
        _add_pairs(starts, items, *level, rows, most, variance, estimate[at], moving[at], sums[at])
    return sums


@kernel(error_model="numpy")
def _add_pairs(
    starts: Places,
    items: Places,
    levels: Floats,
    variances: Floats,
    rows: Floats,
    most: int,
    item_variance: float,
    estimate: Floats,
    moving: Mask,
    sums: Floats,
) -> None:
    """Add to each item its log-likelihood, gradient (2) and information (3)."""
    for pair in range(len(items)):
        item, level = items[pair], levels[pair]
        if not moving[item]:
            continue
        ease, slope = estimate[item, 0], estimate[item, 1]
        variance = slope * slope * variances[pair] + item_variance + 1e-12
        spread = sqrt(variance)
        total = by_ease = by_spread = information = 0.0
        for node in range(len(_NODES)):
            centre = ease + slope * level + spread * _NODES[node]
            weight, score, fisher = _NODE_WEIGHTS[node], 0.0, 0.0
            for row in range(starts[pair], min(starts[pair] + most, starts[pair + 1])):
                knows = 1 / (1 + exp(-centre - rows[1, row]))
                reach = rows[3, row] - rows[2, row]
                chance = min(max(rows[2, row] + reach * knows, 1e-9), 1 - 1e-9)
                rise = reach * knows * (1 - knows)
                ratio = rise / (chance * (1 - chance))
                weight *= chance if rows[0, row] else 1 - chance
                score += ratio * (rows[0, row] - chance)
                fisher += ratio * rise
            total += weight
            by_ease += weight * score
            by_spread += weight * score * _NODES[node]
            information += weight * fisher
        information /= total + information * variance
        sums[item, 0] += log(total)
        sums[item, 1] += by_ease / total
        sums[item, 2] += (by_ease * level + by_spread * slope * variances[pair] / spread) / total
        sums[item, 3] += information
        sums[item, 4] += information * level
        sums[item, 5] += information * level * level


@dataclass(frozen=True)
class Prior:
    """A normal prior on one reading's ease and slope, and its share of a kind of item."""

    kind: int
    share: float
    reading: int
    ease: Floats  # for each item
    slope: float
    ease_sd: float
    slope_sd: float


def weigh_readings(fits: Fits, topic: Codes, checked: Mask) -> Slopes:
    """Empirical Bayes over the `checked` items: how usual ones spread, and how many are not."""
    errors = np.sqrt(np.diagonal(fits.covariance, axis1=-2, axis2=-1))
    keyed, plain = (
        _usual(one, fits.estimate[one], errors[one], topic, checked) for one in (AS_KEYED, PLAIN)
    )
    priors = list(_priors(keyed, plain))
    kinds, readings = np.array([(one.kind, one.reading) for one in priors]).T
    support, mean, sd = np.array([_under_prior(fits, one) for one in priors]).swapaxes(0, 1)
    shares = before = np.array([1 - 2 * _PRIOR_SHARE, _PRIOR_SHARE, _PRIOR_SHARE])
    for _ in range(10):
        weights = support + np.log(shares[kinds])[:, None]
        weights = np.exp(weights - logsumexp(weights, axis=0))
        found = np.bincount(kinds, weights[:, checked].sum(axis=1))
        shares = (found + _PRIOR_ITEMS * before) / (checked.sum() + _PRIOR_ITEMS)

    # The model's unit of skill is arbitrary, so a slope counts against the bank's usual one.
    units = np.array([keyed.slope, -keyed.slope, plain.slope])
    mean, sd = mean / units[readings, None], sd / abs(units[readings, None])
    # A weak item with its key reversed is still reversed.
    falling = np.where(kinds == _MIRRORED, 0.0, -FLAT)[:, None]
    below, not_above = ((weights * ndtr((at - mean) / sd)).sum(axis=0) for at in (falling, FLAT))
    likeliest = np.argmax([weights[readings == one].sum(axis=0) for one in range(3)], axis=0)
    each = np.arange(len(topic))
    return Slopes(
        ease=fits.estimate[FIRST, :, 0],
        ease_error=errors[FIRST, :, 0],
        slope=fits.estimate[likeliest, each, 1] / units[likeliest],
        slope_error=errors[likeliest, each, 1] / abs(units[likeliest]),
        plain_slope=fits.estimate[PLAIN, :, 1] / plain.slope,
        miskeyed=below,
        flat=not_above - below,
        usual_slope=plain.slope,
    )


def _usual(reading: int, estimate: Floats, errors: Floats, topic: Codes, checked: Mask) -> Prior:
    ease = _topic_medians(estimate[:, 0], topic, checked)
    slope = max(float(np.median(np.r_[estimate[checked, 1], 1.0])), _LEAST_USUAL_SLOPE)
    least = _LEAST_SPREADS[0], _LEAST_SPREADS[1] * slope
    ease_sd, slope_sd = (
        _spread((estimate[:, at] - centre)[checked], errors[checked, at], least[at])
        for at, centre in enumerate((ease, slope))
    )
    return Prior(_USUAL, 0.5, reading, ease, slope, ease_sd, slope_sd)


def _priors(keyed: Prior, plain: Prior) -> Iterator[Prior]:
    """A sound item may be plain too, since the topic's guess and practice need not suit it."""
    mirrored = (
        replace(keyed, kind=_MIRRORED, reading=REVERSED),
        replace(plain, kind=_MIRRORED, ease=-plain.ease, slope=-plain.slope),
    )
    for one, (share, wide), (part, wider) in product((keyed, plain, *mirrored), _TAILS, _TAILS):
        ease_sd, slope_sd = one.ease_sd * wide, one.slope_sd * wider
        yield replace(one, share=one.share * share * part, ease_sd=ease_sd, slope_sd=slope_sd)
    coin = replace(plain, ease=0 * plain.ease, ease_sd=_COIN_EASE_SD)
    for one in (keyed, plain, coin):
        yield replace(one, kind=_LEVEL, share=1 / 3, slope=0.0, slope_sd=_FLAT_SD * one.slope)


def _under_prior(fits: Fits, prior: Prior) -> tuple[Floats, Floats, Floats]:
    """By Laplace's method: the log of its share of the likelihood, and the slope's mean and sd."""
    estimate, fitted = fits.estimate[prior.reading], np.linalg.inv(fits.covariance[prior.reading])
    prior_precision = np.array([prior.ease_sd, prior.slope_sd]) ** -2.0
    from_prior = np.column_stack([prior.ease, 0 * prior.ease + prior.slope]) - estimate
    from_weak = _WEAK_MEAN - estimate
    precision = fitted - _WEAK_PRECISION + np.diag(prior_precision)
    gradient = from_prior * prior_precision - from_weak @ _WEAK_PRECISION
    covariance = np.linalg.inv(precision)
    step = (covariance @ gradient[..., None])[..., 0]
    twice = (
        (from_weak @ _WEAK_PRECISION * from_weak - from_prior**2 * prior_precision).sum(axis=1)
        + (gradient * step).sum(axis=1)
        + np.log(prior_precision.prod() / np.linalg.det(precision))
    )
    support = log(prior.share) + fits.log_density[prior.reading] + twice / 2
    return support, estimate[:, 1] + step[:, 1], np.sqrt(covariance[:, 1, 1])


def _topic_medians(ease: Floats, topic: Codes, checked: Mask) -> Floats:
    """Pulled toward the bank's by three items, so that a lone item is not its own standard."""
    overall = np.median(ease[checked]) if checked.any() else 0.0
    own = pl.col("ease").filter("checked")
    shrunk = (own.median().fill_null(0) * own.len() + 3 * overall) / (own.len() + 3)
    table = pl.DataFrame({"ease": ease, "topic": topic, "checked": checked})
    return table.select(shrunk.over("topic")).to_series().to_numpy()


def _spread(deviations: Floats, errors: Floats, least: float) -> float:
    """The true spread under which half of the deviations are as large as half should be."""
    if not len(deviations):
        return least
    return float(np.sqrt(max(np.median(deviations**2 / _MEDIAN_OF_A_SQUARE - errors**2), least**2)))
