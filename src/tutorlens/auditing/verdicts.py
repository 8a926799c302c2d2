"""From a range to a verdict, and for `unknown`, the reason and what would settle it."""

import math
from dataclasses import dataclass

FEWEST_TO_AUDIT = 30
"""Learners, below which there is no verdict."""
_LEAST_EFFECTIVE_LEARNERS = 10
_OUT_OF_REACH = 10_000
_TIMES_THE_LEARNERS = 20
"""A count of learners or probes past both of these is no plan, so a reason says what is."""
_RUN_AN_ARM = "Running the policy as an arm would settle it."


@dataclass(frozen=True)
class Evidence:
    lift: float
    low: float
    high: float
    widening: float  # the part of each half of the range that is not sampling
    margin: float  # what counts as the same
    learners: int
    effective_learners: float
    unsupported: float
    deviation: float
    narrowness: float
    modelled: bool
    horizon: int
    doubt: str | None  # a reason that holds whatever the range


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str | None = None
    learners_needed: int | None = None
    probes_needed: int | None = None
    hidden_influence: float | None = None


def judge(evidence: Evidence) -> Verdict:
    if evidence.learners < FEWEST_TO_AUDIT:
        needed = max(FEWEST_TO_AUDIT, _learners_to_settle(evidence))
        reason = (
            f"There are only {evidence.learners:,} learners. Any verdict needs {FEWEST_TO_AUDIT}"
            + (f", and this one about {needed:,}." if needed > FEWEST_TO_AUDIT else ".")
        )
        return Verdict("unknown", reason, learners_needed=needed)
    if evidence.doubt:
        return Verdict("unknown", evidence.doubt)
    if evidence.effective_learners < _LEAST_EFFECTIVE_LEARNERS:
        return _too_few_alike(evidence)
    if max(-evidence.low, evidence.high) <= evidence.margin:
        slack = evidence.margin - max(-evidence.low, evidence.high)
        return Verdict("same", hidden_influence=_influence_to_move(slack, evidence))
    if evidence.low > 0 or evidence.high < 0:
        slack = min(abs(evidence.low), abs(evidence.high))
        verdict = "higher" if evidence.low > 0 else "lower"
        return Verdict(verdict, hidden_influence=_influence_to_move(slack, evidence))
    return _too_wide(evidence)


def _too_few_alike(evidence: Evidence) -> Verdict:
    worth = (
        f"the evidence is worth {math.floor(evidence.effective_learners)} learners, and a verdict "
        f"needs {_LEAST_EFFECTIVE_LEARNERS}"
    )
    if evidence.horizon > 1:
        return Verdict(
            "unknown",
            f"The tutor almost never follows this policy for {evidence.horizon} answers: {worth}. "
            "Use a shorter horizon, or run the policy as an arm.",
        )
    reason = f"The tutor made these choices so rarely that {worth}. "
    if evidence.unsupported >= 0.5:
        probes = _about(2 * _LEAST_EFFECTIVE_LEARNERS * evidence.narrowness)
        plan = f"It would take at least {probes:,} random probes."
        reason += plan if _within_reach(probes, evidence) else _RUN_AN_ARM
        return Verdict("unknown", reason, probes_needed=probes)
    shortfall = 2 * _LEAST_EFFECTIVE_LEARNERS / max(evidence.effective_learners, 1)
    needed = _about(evidence.learners * shortfall)
    reason += f"It would take about {needed:,} learners."
    return Verdict("unknown", reason, learners_needed=needed)


def _too_wide(evidence: Evidence) -> Verdict:
    if evidence.modelled:
        return Verdict(
            "unknown",
            "Any difference is smaller than the knowledge model's own error. A delayed test of "
            "two randomised arms would settle it.",
        )
    if evidence.widening < _settling_half_width(evidence):
        needed = max(_learners_to_settle(evidence), _about(1.5 * evidence.learners))
        reason = "The range is too wide. " + (
            f"About {needed:,} learners in all would settle it."
            if _within_reach(needed, evidence)
            else f"Even {_TIMES_THE_LEARNERS} times the learners would not settle it."
        )
        return Verdict("unknown", reason, learners_needed=needed)
    reason = f"The tutor almost never makes {evidence.unsupported:.0%} of this policy's choices. "
    if evidence.horizon > 1:
        return Verdict("unknown", reason + _RUN_AN_ARM)
    probes = _about(
        evidence.narrowness * (1.96 * evidence.deviation / _settling_half_width(evidence)) ** 2
    )
    plan = f"About {probes:,} random probes, in the tutor's usual format, would settle it."
    reason += plan if _within_reach(probes, evidence) else _RUN_AN_ARM
    return Verdict("unknown", reason, probes_needed=probes)


def _within_reach(count: int, evidence: Evidence) -> bool:
    return count <= max(_OUT_OF_REACH, _TIMES_THE_LEARNERS * evidence.learners)


def _settling_half_width(evidence: Evidence) -> float:
    """Narrow enough that a lift of the size seen would likely get a verdict."""
    size = abs(evidence.lift)
    return 0.7 * max(size, evidence.margin - size)


def _learners_to_settle(evidence: Evidence) -> int:
    sampling = max((evidence.high - evidence.low) / 2 - evidence.widening, 0)
    goal = _settling_half_width(evidence)
    return _about(evidence.learners * (sampling / max(goal - evidence.widening, goal / 2)) ** 2)


def _influence_to_move(slack: float, evidence: Evidence) -> float | None:
    """The least factor Γ by which something unlogged must sway a choice's odds to use up `slack`.

    Weights between 1/Γ and Γ that average 1 have variance (Γ - 1)²/Γ at most, so they move a mean
    by at most (Γ - 1)/√Γ standard deviations (the marginal sensitivity model of Tan, 2006).
    """
    if not evidence.deviation:
        return None
    size = slack / evidence.deviation
    return ((size + math.sqrt(size**2 + 4)) / 2) ** 2


def _about(count: float) -> int:
    """Rounded up to two figures."""
    unit = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
