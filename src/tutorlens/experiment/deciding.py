"""From the effects and checks to one of: ship, do not ship, keep going."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from tutorlens.experiment.effects import ALPHA, FEWEST_FOR_VERDICT
from tutorlens.experiment.outcomes import Outcome, arrivals_a_week, weeks_to_test
from tutorlens.experiment.result import Check, Decision, Effect
from tutorlens.experiment.trial import Trial

_POWER = 0.8
_LEAST_GROWTH = 1.5
"""A second look soon after the first would be little more than a second chance."""

NO_MEASURE = Decision(
    "cannot tell",
    "This log cannot tell which arm learned more",
    (
        "It has no test rows or probes after the split, and practice accuracy is no measure of "
        "learning: a tutor raises it by asking easier questions.",
        "Give every arm the same later test and log it with role test. If the log has one, mark it "
        "with --test COLUMN=VALUE, or name a column of results with --outcome NAME.",
    ),
)


def decide(
    trial: Trial, outcome: Outcome, effects: Sequence[Effect], checks: Sequence[Check]
) -> Decision:
    leading = [one for one in effects if one.outcome == outcome.name]
    sign = -1 if outcome.lower_is_better else 1
    better, worse = ("higher", "lower")[::sign]
    ranked = sorted(
        (one for one in leading if one.low is not None),
        key=lambda one: -sign * (one.difference or 0),
    )
    if not ranked:
        headline = f"This log cannot compare the arms on {outcome.label}"
        return Decision("cannot tell", headline, (leading[0].reason or "",))
    if blocking := [one for one in checks if one.blocks]:
        said = (_finding(ranked[0], outcome), *(one.sentence for one in blocking))
        return Decision("do not ship", f"Do not ship yet: {blocking[0].blocks}", said)

    def beside(effect: Effect, name: str) -> Effect | None:
        return next((one for one in effects if (one.outcome, one.arm) == (name, effect.arm)), None)

    failed = {one.check for one in checks if not one.passed}

    def borne_out(effect: Effect, *verdicts: str) -> bool:
        """Where the test follows what was studied, a share right needs the count behind it."""
        count = beside(effect, "items_right")
        return "items" not in failed or count is None or count.verdict in verdicts

    for effect in ranked:
        if effect.verdict == better and borne_out(effect, better):
            said = (_finding(effect, outcome), *_costs(beside(effect, "minutes"), outcome))
            if sum(one.verdict == better for one in ranked) > 1:
                said += ("Another arm also beats the control, and may be as good as this one.",)
            aim = f", for a {better} {outcome.label}" * (outcome.unit == "plain")
            return Decision("ship", f"Ship {effect.arm}{aim}", said, effect.arm)
    for effect in ranked:
        saving = beside(effect, "minutes") or beside(effect, "questions")
        no_worse = _least_gain(effect, sign, "dropout" in failed) >= -effect.same_within
        no_worse &= not effect.reason and borne_out(effect, "higher", "same")
        if saving and saving.verdict == "lower" and no_worse and not outcome.lower_is_better:
            headline = f"Ship {effect.arm}: it does no worse, in fewer {saving.outcome}"
            said = (_finding(effect, outcome), *_costs(saving, outcome))
            return Decision("ship", headline, said, effect.arm)

    def settled(effect: Effect) -> bool:
        if effect.verdict in (worse, "same"):
            return borne_out(effect, worse, "same")
        saving = beside(effect, "minutes") or beside(effect, "questions")
        little = -_least_gain(effect, -sign, False) <= effect.same_within
        return little and not effect.reason and not (saving and saving.verdict == "lower")

    if not (still_open := [one for one in ranked if not settled(one)]):
        name = ranked[0].arm if len(ranked) == 1 else "any arm"
        how = "worse" if all(one.verdict == worse for one in ranked) else "no better"
        headline = f"Do not ship {name}: it does {how} than {trial.arms[0]}"
        headline += f", if a {better} {outcome.label} is the aim" * (outcome.unit == "plain")
        said = (_finding(ranked[0], outcome), *_costs(beside(ranked[0], "minutes"), outcome))
        return Decision("do not ship", headline, said)
    best = still_open[0]
    said = (_finding(best, outcome), *_costs(beside(best, "minutes"), outcome))
    if best.verdict != "unknown":
        advice = "Items right does not bear that out. Give every arm the same test."
        headline = "Do not ship yet: each learner was tested on what they studied"
        return Decision("do not ship", headline, (*said, advice))
    if "dropout" in failed and (best.p_corrected or 0) < ALPHA:
        advice = "More learners will not settle that. Test those who left, or a random few of them."
        headline = "Do not ship yet: uneven dropout could explain the difference"
        return Decision("do not ship", headline, (*said, advice))
    going = _keep_going(trial, outcome, best, said)
    if "items" in failed:
        return replace(going, sentences=(*going.sentences, "From now on, give all the same test."))
    return going


def _least_gain(effect: Effect, sign: int, bounded: bool) -> float:
    ends = (effect.dropout_low, effect.dropout_high) if bounded else (effect.low, effect.high)
    return min(-math.inf if end is None else sign * end for end in ends)


def _keep_going(trial: Trial, outcome: Outcome, best: Effect, said: tuple[str, ...]) -> Decision:
    assert best.high is not None and best.difference is not None
    arms, now = len(trial.arms), trial.learners.height / len(trial.arms)
    sought = max(abs(best.difference), best.same_within) or 1.0
    error = (best.high - best.difference) / special.ndtri(1 - ALPHA / 2)
    shift = special.ndtri(1 - ALPHA / 2 / (arms - 1)) + special.ndtri(_POWER)
    enough = FEWEST_FOR_VERDICT / (best.learners + best.control_learners)
    needed = _round_up(now * max((shift * error / sought) ** 2, _LEAST_GROWTH, enough))
    headline, weeks = f"Keep going, to about {needed:,} learners an arm", None
    if rate := arrivals_a_week(trial.learners):
        weeks = (needed - now) * arms / rate + weeks_to_test(trial.learners)
        headline += f": {weeks_text(weeks)} more"
    size = amount(sought, outcome).lstrip("+")
    advice = (
        f"There are {now:,.0f} an arm so far. The larger sample would find a difference of {size} "
        f"four times in five. If that is not worth the wait, stay with {trial.arms[0]}."
    )
    if trial.units.column:
        advice += f" The new learners must come from new values of {trial.units.column}."
    return Decision("keep going", headline, (*said, advice), None, needed, weeks)


def _finding(effect: Effect, outcome: Outcome) -> str:
    assert effect.difference is not None and effect.low is not None and effect.high is not None
    low, high = (figure(one, outcome.unit) for one in (effect.low, effect.high))
    sentence = (
        f"On {outcome.label}, {effect.arm} is {amount(effect.difference, outcome)} against "
        f"{effect.control} (95% interval {low} to {high})."
    )
    return f"{sentence} {effect.reason}" if effect.reason else sentence


def _costs(time: Effect | None, outcome: Outcome) -> tuple[str, ...]:
    if not time or time.verdict not in ("higher", "lower") or time.outcome == outcome.name:
        return ()
    way = "more" if time.verdict == "higher" else "fewer"
    return (f"It takes {abs(time.difference or 0):,.1f} {way} {time.outcome} a learner.",)


def figure(value: float, unit: str, sign: str = "+") -> str:
    if unit == "plain":
        return f"{value:{sign}z,.3g}" if abs(value) < 100 else f"{value:{sign}z,.0f}"
    return f"{value * (100 if unit == 'points' else 1):{sign}z,.1f}"


def amount(value: float, outcome: Outcome) -> str:
    return figure(value, outcome.unit) + ("" if outcome.unit == "plain" else f" {outcome.unit}")


def weeks_text(weeks: float) -> str:
    whole = max(math.ceil(weeks), 1)
    if whole > 104:
        return f"{whole / 52:,.0f} years"
    return f"{whole:,} week{'s' * (whole > 1)}"


def _round_up(count: float) -> int:
    """To two figures."""
    unit = 10 ** max(int(np.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
