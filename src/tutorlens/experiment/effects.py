"""Each arm less the control, with its interval and verdict."""

from dataclasses import replace

import numpy as np

from tutorlens.experiment.outcomes import LEARNING, Outcome
from tutorlens.experiment.result import Effect, Factor
from tutorlens.experiment.trial import Comparison, Trial, crossed
from tutorlens.stats.regression import Estimate, holm

ALPHA = 0.05
# These are the audit's, so that a verdict means the same in both.
FEWEST_FOR_VERDICT, _FEWEST_IN_EACH = 30, 10
_SAME_POINTS, _SAME_DEVIATIONS, _SAME_SHARE = 0.01, 0.02, 0.02


def effects_on(trial: Trial, outcome: Outcome, same_within: float | None = None) -> list[Effect]:
    plain = trial.compare(outcome.name)
    adjusted = trial.compare(outcome.name, adjusted=True)
    if same_within is None:
        same_within = _negligible(outcome, plain)
    places = range(1, len(trial.arms))
    estimates = [_estimate(adjusted, place, outcome) for place in places]
    corrected = holm([one.p_value if one else 1.0 for one in estimates])
    effects = []
    for place, estimate, p_corrected in zip(places, estimates, corrected, strict=True):
        reason = _too_few(trial, plain, place)
        unadjusted = _estimate(plain, place, outcome)
        raw = _number(plain.means[place] - plain.means[0])
        low, high = estimate.interval() if estimate else (None, None)
        plain_low, plain_high = unadjusted.interval() if unadjusted else (None, None)
        verdict = "unknown"
        if estimate and not reason:
            if abs(estimate.value) + estimate.reach() <= same_within:
                verdict = "same"
            elif p_corrected < ALPHA:
                verdict = "higher" if estimate.value > 0 else "lower"
            elif estimate.p_value < ALPHA:
                reason = f"Among {len(trial.arms)} arms, a difference this clear is often chance."
        effects.append(
            Effect(
                outcome=outcome.name,
                arm=trial.arms[place],
                control=trial.arms[0],
                value=_number(plain.means[place]),
                control_value=_number(plain.means[0]),
                difference=estimate.value if estimate else raw,
                low=low,
                high=high,
                verdict=verdict,
                reason=reason,
                p_value=estimate.p_value if estimate else None,
                p_corrected=p_corrected if estimate else None,
                same_within=same_within,
                learners=int(plain.learners[place]),
                control_learners=int(plain.learners[0]),
                adjusted_by=adjusted.adjusted_by,
                unadjusted_difference=raw,
                unadjusted_low=plain_low,
                unadjusted_high=plain_high,
                measures_learning=outcome.name in (*LEARNING, "items_right"),
            )
        )
    return effects


def _negligible(outcome: Outcome, comparison: Comparison) -> float:
    if outcome.unit == "points":
        return _SAME_POINTS
    if outcome.unit == "plain":
        return _SAME_DEVIATIONS * comparison.deviation
    return _SAME_SHARE * float(np.nanmean(comparison.means))


def _estimate(comparison: Comparison, arm: int, outcome: Outcome) -> Estimate | None:
    estimate = comparison.against_control(arm)
    if estimate and not estimate.error and outcome.unit == "points":
        # A share that never varied among n learners could still do so in 3 / n of them.
        fewest = int(comparison.learners[[0, arm]].min())
        return replace(estimate, error=1.5 / fewest, freedom=fewest)
    return estimate


def _too_few(trial: Trial, comparison: Comparison, arm: int) -> str | None:
    learners = comparison.learners[[0, arm]]
    if learners.min() < _FEWEST_IN_EACH or learners.sum() < FEWEST_FOR_VERDICT:
        return (
            f"This was measured for {learners[1]:,} learners in {trial.arms[arm]} and "
            f"{learners[0]:,} in {trial.arms[0]}. A verdict needs {FEWEST_FOR_VERDICT}, with "
            f"{_FEWEST_IN_EACH} in each."
        )
    if comparison.units[[0, arm]].min() < 2:
        return f"An arm is a single {trial.units.column}, so the two cannot be told apart."
    return None


def factors_on(trial: Trial, outcome: Outcome) -> list[Factor]:
    if not (contrasts := crossed(trial.arms)):
        return []
    comparison = trial.compare(outcome.name, adjusted=True)
    found = {name: one for name, each in contrasts.items() if (one := comparison.contrast(each))}
    corrected = holm([one.p_value for one in found.values()]) if found else []
    return [
        Factor(name, one.value, *one.interval(), p_corrected)
        for (name, one), p_corrected in zip(found.items(), corrected, strict=True)
    ]


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
