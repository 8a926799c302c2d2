"""The log's likelihood, each answer given the earlier ones, and its exact gradient.

That product is the marginal likelihood, so a tutor that selects on logged answers cannot bias it.
The gradient comes from running each learner's filter backwards (reverse-mode differentiation).
"""

from math import exp, isnan, log

from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_kernel, summing_helper, summing_kernel
from tutorlens.model.equations import DISCRIMINATION, EASE, GUESS, PACE
from tutorlens.model.sequences import Codes, Floats, Mask, Places
from tutorlens.stats.network import Singles

# For each row, `sweep` gives the derivatives in the first four traits and in this.
PRIOR_MEAN = 4
# The latent weights: four variances, four shares of evidence kept, and the slip.
LATENT = eq.SLIP + 1
# The tape's columns: each level's precision and evidence before the row, then the row's own.
_KNOWS, _RECALLS, _FLAT = 8, 9, 10
_MESSAGES, _BELIEFS = 11, 19
TAPE_WIDTH = 27


@summing_kernel
def combine(
    features: Singles, edges: tuple[int, int, int, int], coefficients: Singles, sums: Floats
) -> None:
    """Each row's sum over each of the four groups of columns."""
    for row in range(len(features)):
        first = 0
        for group in range(4):
            own, weights = features[row, first : edges[group]], coefficients[first : edges[group]]
            total = weights.dtype.type(0)
            for at in range(len(own)):
                total += own[at] * weights[at]
            sums[row, group], first = total, edges[group]


@summing_helper
def _add_features(
    features: Singles,
    edges: tuple[int, int, int, int],
    pace: float,
    recall: bool,
    slopes: Floats,
    weight: float,
    total: Floats,
) -> None:
    """Add one row's derivatives in the coefficients."""
    memory = slopes[GUESS if recall else EASE] * pace
    factors, first = (memory, slopes[GUESS], slopes[EASE], slopes[PRIOR_MEAN]), 0
    for group in range(4):
        own, into = features[first : edges[group]], total[LATENT + first : LATENT + edges[group]]
        factor, first = weight * factors[group], edges[group]
        for at in range(len(own)):
            into[at] += factor * own[at]


@summing_kernel
def gather(
    starts: Places,
    item: Codes,
    features: Singles,
    edges: tuple[int, int, int, int],
    traits: Floats,
    recall: bool,
    slopes: Floats,
    by_learner: Floats,
    by_item: Floats,
) -> None:
    """Add the rows' derivatives up into those of the shared parameters and the items' traits."""
    for learner in range(len(starts) - 1):
        total = by_learner[learner]
        for row in range(starts[learner], starts[learner + 1]):
            own = slopes[row]
            _add_features(features[row], edges, traits[item[row], PACE], recall, own, 1.0, total)
            total[-2] += own[EASE]
            total[-1] += own[GUESS]
            for trait in range(4):
                by_item[item[row], trait] += own[trait]


@summing_kernel
def gather_by_item(
    item: Codes,
    features: Singles,
    edges: tuple[int, int, int, int],
    traits: Floats,
    recall: bool,
    slopes: Floats,
    moments: Floats,
) -> None:
    """For each item, the products of the derivatives in its ease and in each coefficient."""
    for row in range(len(item)):
        own, pace = slopes[row], traits[item[row], PACE]
        _add_features(features[row], edges, pace, recall, own, own[EASE], moments[item[row]])


@model_kernel
def add_squares(
    starts: Places, item: Codes, paths: Codes, slopes: Floats, sums: Floats, squares: Floats
) -> None:
    """For each node, the squares of each learner's derivatives in its traits. `sums` is 0."""
    for learner in range(len(starts) - 1):
        for squaring in (False, True):
            for row in range(starts[learner], starts[learner + 1]):
                for level in range(1, 4):
                    node = paths[item[row], level]
                    for trait in range(4 if node >= 0 else 0):
                        if squaring:
                            squares[node, trait] += sums[node, trait] ** 2
                            sums[node, trait] = 0
                        else:
                            sums[node, trait] += slopes[row, trait]


@model_kernel
def sweep(
    starts: Places,
    rows: tuple[Codes, Codes, Floats, Floats, Mask],
    sums: Floats,
    traits: Floats,
    latent: Floats,
    recall: bool,
    signs: Floats,
    scratch: tuple[Floats, Floats, Floats],
    chances: Floats,
    slopes: Floats,
    by_learner: Floats,
) -> float:
    """Give the log-likelihood, and fill in each row's chance and the derivatives.

    With `signs`, each row's residual is replaced by its sign times its standard deviation, so that
    the squares of the derivatives estimate the Fisher information.
    """
    slot, item, correct, lucky, closes = rows
    state, adjoint, tape = scratch
    slip, total = latent[eq.SLIP], 0.0
    for learner in range(len(starts) - 1):
        begin, end, used = starts[learner], starts[learner + 1], 0
        likelihood = 1.0
        for row in range(begin, end):
            while used <= slot[row, eq.ITEM]:
                state[used, 0] = state[used, 1] = adjoint[used, 0] = adjoint[used, 1] = 0
                used += 1
            kept, own = tape[row - begin], traits[item[row]]
            mean, variance = sums[row, 3], 0.0
            for level in range(4):
                at = slot[row, level]
                precision, evidence = (state[at, 0], state[at, 1]) if at >= 0 else (0.0, 0.0)
                kept[2 * level], kept[2 * level + 1] = precision, evidence
                mean, variance = eq.descend(mean, variance, latent[level], precision, evidence)
                kept[_BELIEFS + 2 * level], kept[_BELIEFS + 2 * level + 1] = mean, variance
            precision = evidence = 0.0
            if not isnan(correct[row]):
                learned, slope = own[PACE] * sums[row, 0], own[DISCRIMINATION]
                flat = (1 + eq.FLATTENING * slope * slope * variance) ** -0.5
                offset = own[EASE] + sums[row, 2] + (0.0 if recall else learned)
                knows = 1 / (1 + exp(-flat * (slope * mean + offset)))
                recalls = 1 / (1 + exp(-own[GUESS] - sums[row, 1] - (learned if recall else 0.0)))
                chance = eq.right_chance(knows, recalls, slip, lucky[row])
                chance = min(max(chance, 1e-9), 1 - 1e-9)
                sign = 2 * correct[row] - 1
                observed = 1 - correct[row] + sign * chance
                rise = sign * (1 - lucky[row]) * (1 - slip) * (1 - recalls)
                precision, evidence = eq.answer_evidence(
                    observed, rise, knows, flat * slope, mean, variance
                )
                kept[_KNOWS], kept[_RECALLS], kept[_FLAT] = knows, recalls, flat
                chances[row] = chance
                # One logarithm for many rows.
                likelihood *= observed
                if likelihood < 1e-200:
                    total += log(likelihood)
                    likelihood = 1.0
            for level in range(eq.ITEM, -1, -1):
                kept[_MESSAGES + 2 * level], kept[_MESSAGES + 2 * level + 1] = precision, evidence
                at, had, heard = slot[row, level], kept[2 * level], kept[2 * level + 1]
                if at >= 0 and (level or closes[row]):
                    state[at, 0] = latent[eq.KEPT_EVIDENCE + level] * (had + precision)
                    state[at, 1] = latent[eq.KEPT_EVIDENCE + level] * (heard + evidence)
                if level:
                    precision, evidence = eq.ascend(latent[level], had, heard, precision, evidence)
        total += log(likelihood)

        # Backwards. `d_x` is the derivative of the log-likelihood in x.
        d_latent = by_learner[learner]
        for row in range(end - 1, begin - 1, -1):
            kept, own = tape[row - begin], traits[item[row]]
            d_precision = d_evidence = 0.0
            for level in range(4):
                at, prior = slot[row, level], latent[level]
                had, heard = kept[2 * level], kept[2 * level + 1]
                precision, evidence = kept[_MESSAGES + 2 * level], kept[_MESSAGES + 2 * level + 1]
                d_had = d_heard = 0.0
                if level:
                    before, after = 1 / (1 + prior * had), 1 / (1 + prior * (had + precision))
                    d_after = d_precision * before * precision + d_evidence * (heard + evidence)
                    d_before = d_precision * after * precision - d_evidence * heard
                    d_after, d_before = -d_after * after * after, -d_before * before * before
                    d_latent[level] += d_after * (had + precision) + d_before * had
                    d_had, d_heard = prior * (d_after + d_before), d_evidence * (after - before)
                    d_precision = d_precision * before * after + prior * d_after
                    d_evidence *= after
                if at >= 0 and (level or closes[row]):
                    share = latent[eq.KEPT_EVIDENCE + level]
                    d_kept_precision, d_kept_evidence = adjoint[at, 0], adjoint[at, 1]
                    d_latent[eq.KEPT_EVIDENCE + level] += d_kept_precision * (
                        had + precision
                    ) + d_kept_evidence * (heard + evidence)
                    adjoint[at, 0] = share * d_kept_precision + d_had
                    adjoint[at, 1] = share * d_kept_evidence + d_heard
                    d_precision += share * d_kept_precision
                    d_evidence += share * d_kept_evidence
            if isnan(correct[row]):
                for trait in range(5):
                    slopes[row, trait] = 0
                continue

            knows, recalls, flat, chance = kept[_KNOWS], kept[_RECALLS], kept[_FLAT], chances[row]
            mean, variance = kept[_BELIEFS + 6], kept[_BELIEFS + 7]
            learned, slope = own[PACE] * sums[row, 0], own[DISCRIMINATION]
            logit = slope * mean + own[EASE] + sums[row, 2] + (0.0 if recall else learned)
            sign, unlucky = 2 * correct[row] - 1, 1 - lucky[row]
            per_observed = 1 / (1 - correct[row] + sign * chance)
            rise, bend = sign * unlucky * (1 - slip) * (1 - recalls), knows * (1 - knows)
            steep = flat * slope
            gradient = rise * steep * bend * per_observed
            curvature = max(gradient * (gradient - steep * (1 - 2 * knows)), 0.0)
            scale = 1 / (1 - variance * curvature)

            d_scale = (
                d_precision * curvature + d_evidence * (gradient + mean * curvature)
            ) * scale**2
            d_mean, d_variance = d_evidence * scale * curvature, d_scale * curvature
            d_curvature = (d_precision + d_evidence * mean) * scale + d_scale * variance
            d_curvature *= curvature > 0
            d_gradient = d_evidence * scale + d_curvature * (2 * gradient - steep * (1 - 2 * knows))
            d_rise = d_gradient * steep * bend * per_observed
            d_steep = d_gradient * rise * bend * per_observed
            d_steep -= d_curvature * gradient * (1 - 2 * knows)
            d_chance = -d_gradient * gradient * per_observed * sign
            if len(signs):
                d_chance += signs[row] * (chance * (1 - chance)) ** -0.5
            else:
                d_chance += sign * per_observed
            d_knows = d_gradient * rise * steep * per_observed * (1 - 2 * knows)
            d_knows += 2 * d_curvature * gradient * steep + d_chance * sign * rise
            d_recalls = unlucky * (1 - slip) * (d_chance * (1 - knows) - d_rise * sign)
            d_latent[eq.SLIP] -= unlucky * (
                d_chance * (recalls + (1 - recalls) * knows) + d_rise * sign * (1 - recalls)
            )
            d_logit = d_knows * bend * flat
            d_flat = (d_knows * bend * logit + d_steep * slope) * -eq.FLATTENING * flat**3
            d_mean += d_logit * slope
            d_variance += d_flat * slope * slope / 2
            d_recall = d_recalls * recalls * (1 - recalls)
            slopes[row, EASE], slopes[row, GUESS] = d_logit, d_recall
            # Discrimination and pace are fitted as logarithms.
            slopes[row, DISCRIMINATION] = slope * (
                d_logit * mean + d_steep * flat + d_flat * slope * variance
            )
            slopes[row, PACE] = (d_recall if recall else d_logit) * learned

            for level in range(eq.ITEM, -1, -1):
                at, prior = slot[row, level], latent[level]
                had, heard = kept[2 * level], kept[2 * level + 1]
                mean = kept[_BELIEFS + 2 * level - 2] if level else sums[row, 3]
                variance = kept[_BELIEFS + 2 * level - 1] if level else 0.0
                shrink = 1 / (1 + prior * had)
                d_shrink = d_mean * (mean + prior * heard)
                d_shrink += d_variance * (prior + 2 * shrink * variance)
                d_shrink *= -shrink * shrink
                d_latent[level] += shrink * (d_mean * heard + d_variance) + d_shrink * had
                if at >= 0:
                    adjoint[at, 0] += d_shrink * prior
                    adjoint[at, 1] += d_mean * shrink * prior
                d_mean, d_variance = d_mean * shrink, d_variance * shrink * shrink
            slopes[row, PRIOR_MEAN] = d_mean
    return total
