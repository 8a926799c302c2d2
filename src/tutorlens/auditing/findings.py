"""The one answer to act on for each policy and reward."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from tutorlens.auditing.ranges import lift_ranges
from tutorlens.auditing.result import Finding
from tutorlens.auditing.sentences import finding_sentence
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.tally import Tally
from tutorlens.auditing.verdicts import Evidence, judge
from tutorlens.policies.rewards import Reward

Record = dict[str, Any]
_SAME_SHARE_OF_GAIN = 0.1
_SAME_DEVIATIONS = 0.02  # what one point is to an accuracy of 50%
_NO_RANGE = "Too few rows have a value for this reward to give a range."


def findings_of(
    topic: str | None, tally: Tally, plan: Plan, doubts: Mapping[str, str], split: str | None = None
) -> Iterator[Finding]:
    """For every policy of the plan. `doubts` says why a reward can have no verdict."""
    settings, learners = plan.settings, len(tally.learners[split].hashes)
    for reward in plan.rewards:
        sums = tally.lifts.get((split, reward.name))
        if sums is None or not sums.get("logged_per", sums["rows"])[0, 0]:
            continue
        ranges = lift_ranges(tally, split, reward, settings.horizon)
        margin = settings.same_within or reward.same_within or _SAME_DEVIATIONS * ranges.deviation
        if reward.observe is None:
            margin = max(margin, _SAME_SHARE_OF_GAIN * ranges.deployed)
        least, most = (0.0, 1.0) if reward.bounded else (-np.inf, np.inf)
        for place, policy in enumerate(plan.policies):
            share, allowed = (
                float(ranges.unsupported[place]),
                float(ranges.model_error[place]),
            )
            ends = np.array([ranges.lift[place], ranges.low[place], ranges.high[place]])
            doubt = doubts.get(reward.name)
            if not np.isfinite(ends).all():
                doubt, ends = _NO_RANGE, _no_information(reward, ends[0], ranges.deviation)
            elif settings.method == "default":
                # A range that lies wholly past a bound must not shrink to a sure point on it.
                ends -= ends[0] - np.clip(ends[0], least - ranges.deployed, most - ranges.deployed)
            if settings.method == "default" or doubt:
                ends = np.clip(ends, least - ranges.deployed, most - ranges.deployed)
            lift, low, high = ends.tolist()
            evidence = Evidence(
                lift=lift,
                low=low,
                high=high,
                widening=float(np.nan_to_num(ranges.widening[place])),
                margin=margin,
                learners=learners,
                effective_learners=float(ranges.effective_learners[place]),
                unsupported=share,
                deviation=ranges.deviation,
                narrowness=float(ranges.narrowness[place]),
                modelled=reward.observe is None,
                horizon=settings.horizon,
                doubt=doubt,
            )
            finding: Record = {
                "policy": policy.name,
                "reward": reward.name,
                "deployed": ranges.deployed,
                "value": ranges.deployed + lift,
                "lift": lift,
                "lift_low": low,
                "lift_high": high,
                **asdict(judge(evidence)),
                "unsupported_share": share,
                "model_error": allowed,
                "same_within": margin,
                "mean_weight": float(ranges.mean_weight[place]),
                "ess_learners": evidence.effective_learners,
                "rows": ranges.rows,
                "learners": learners,
                "horizon": settings.horizon,
                "return_rate": float(np.clip(ranges.rate[place], 0, 1)) if reward.ratio else None,
                "deployed_return_rate": ranges.deployed_rate if reward.ratio else None,
            }
            sentence = finding_sentence(finding, policy, reward, settings.delay)
            yield Finding(topic=topic, sentence=sentence, **finding)


def _no_information(reward: Reward, lift: float, deviation: float) -> np.ndarray:
    centre, reach = np.nan_to_num(lift), 2.0 if reward.bounded else 3 * deviation or 1.0
    return np.array([centre, centre - reach, centre + reach])
