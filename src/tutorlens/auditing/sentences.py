"""Findings and caveats in plain words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tutorlens.auditing.settings import Plan
from tutorlens.policies.choosing import Policy
from tutorlens.policies.rewards import Reward
from tutorlens.words import as_one, duration, kind_of

Record = Mapping[str, Any]
NOTHING_UNLOGGED = (
    "This assumes that nothing unlogged drives the choice, such as learners or teachers picking "
    "questions."
)
_UNIT_WORDS = {
    "points": " points",
    "percent": "%",
    "items": " items a question",
    "items a minute": " items a minute",
    "plain": "",
}


def in_unit(lift: float, unit: str) -> float:
    """A lift as people say it: in points, or for a logarithm, as a percentage change."""
    if unit == "percent":
        return 100 * math.expm1(min(lift, 50))
    return 100 * lift if unit == "points" else lift


def figure(number: float, unit: str, sign: str = "") -> str:
    return format(
        number, sign + {"items": ".3f", "items a minute": ".3f", "plain": ".3g"}.get(unit, ".1f")
    )


def finding_sentence(finding: Record, policy: Policy, reward: Reward, delay: float) -> str:
    unit, verdict = reward.unit, finding["verdict"]
    lift, low, high = (in_unit(finding[key], unit) for key in ("lift", "lift_low", "lift_high"))
    doing = policy.doing + (f" for {finding['horizon']} answers" if finding["horizon"] > 1 else "")
    basis = ", by the knowledge model" if reward.observe is None else ""
    if reward.observe is None and verdict in ("higher", "lower"):
        return _teaching_sentence(finding, doing, unit, delay)
    if verdict in ("higher", "lower"):
        near, far = (figure(end, unit) for end in sorted((abs(low), abs(high))))
        return (
            f"{doing} would {'raise' if verdict == 'higher' else 'lower'} {reward.label} by "
            f"{figure(abs(lift), unit)}{_UNIT_WORDS[unit]} ({near} to {far}){basis}."
        )
    span = f"{figure(low, unit, '+')} to {figure(high, unit, '+')}{_UNIT_WORDS[unit]}"
    if verdict == "same":
        return f"{doing} would leave {reward.label} about the same ({span}){basis}."
    return (
        f"The log cannot tell what {doing[0].lower()}{doing[1:]} would do to {reward.label} "
        f"({span}{basis}). {finding['reason']}"
    )


def _teaching_sentence(finding: Record, doing: str, unit: str, delay: float) -> str:
    """Against today's level, unless that is too near 0 for a share of it to mean anything."""
    today, way = finding["deployed"], "more" if finding["verdict"] == "higher" else "less"
    size, near, far = (
        abs(finding["lift"]),
        *sorted(abs(finding[end]) for end in ("lift_low", "lift_high")),
    )
    per = "a question" if unit == "items" else "a minute"
    if today > far - near:
        amount = (
            f"{size / today:.0%} {way} {per} than today ({near / today:.0%} to {far / today:.0%})"
        )
    else:
        amount = (
            f"{size:.3f} items {way} {per} ({near:.3f} to {far:.3f}, against {today:.3f} today)"
        )
    return f"{doing} would teach {amount}, counting what is known {duration(delay)} later."


def assumption(plan: Plan, topics: Sequence[Record]) -> str | None:
    tested = [
        plan.settings.method == "default"
        and (one["probes"] or (one["propensity"] or {}).get("used"))
        for one in topics
    ]
    return None if all(tested) else NOTHING_UNLOGGED


def disagreements(pooled: Sequence[Record], plan: Plan) -> Iterator[str]:
    """Where a policy moves accuracy one way and a measure of learning the other."""
    verdicts = {(finding["policy"], finding["reward"]): finding["verdict"] for finding in pooled}
    verbs = {"higher": "raise", "lower": "lower"}
    for policy in plan.policies:
        moved = {
            verb: [
                reward.label
                for reward in plan.rewards
                if (reward.learning or reward.name == "correct")
                and verdicts.get((policy.name, reward.name)) == verdict
            ]
            for verdict, verb in verbs.items()
        }
        if all(moved.values()):
            yield (
                f"The rewards disagree: {policy.doing[0].lower()}{policy.doing[1:]} would raise "
                f"{' and '.join(moved['raise'])}, but lower {' and '.join(moved['lower'])}."
            )


def caveats(plan: Plan) -> Iterator[str]:
    settings, rewards = plan.settings, {reward.name for reward in plan.rewards}
    changed = (
        "one choice" if settings.horizon == 1 else f"up to {settings.horizon} choices in a row"
    )
    yield (
        f"Each figure is for changing {changed}, with the history before it as logged. It is not "
        "the value of running the policy for a whole session."
    )
    yield "Easier questions raise accuracy, and need not raise learning."
    if settings.method == "paper":
        yield (
            "The paper's method cannot see a tutor that reacts to a learner's history with an "
            "item, so act on the default method's findings instead."
        )
        if "propensity" in plan.census.columns:
            yield "The paper's method does not use the logged propensities. The default one does."
    if "next_correct" in rewards:
        yield "Accuracy when the item returns also favours easy items."
        if "time" in plan.census.columns:
            yield "Lasting learning (gain) is the reward that asks what a question added."


def topic_remarks(topics: Sequence[Record]) -> Iterator[str]:
    """What the fitted models turned up, with the topics that share a remark named together."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for topic in topics:
        for remark in _remarks(topic):
            kinds.setdefault(kind_of(remark), []).append((topic["topic"], remark))
    for alike in kinds.values():
        names, remark = list(dict(alike)), as_one([remark for _, remark in alike])
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield remark if len(names) == len(topics) else f"In {', '.join(names[:3])}{more}: {remark}"


def _remarks(topic: Record) -> Iterator[str]:
    if eligibility := topic.get("eligibility"):
        yield (
            "Policies may repeat an item for a learner (--repeats yes)."
            if eligibility["repeats"]
            else "Policies choose among items that the learner has not answered (--repeats no)."
        )
        if eligibility["items_studied_first"]:
            yield "Items are studied before they are asked, and policies choose them only then."
        if any(gate["inferred"] for gate in eligibility["prerequisites"]):
            yield (
                "Some concepts always come after others, so those count as prerequisites, and "
                "policies wait for them as the tutor does. --prerequisites FILE overrides this."
            )
        if eligibility["items_in_unexplained_order"]:
            yield (
                "Some items always come late, for no reason that the log shows. What they would do "
                "sooner is unknown, which widens the ranges. --prerequisites FILE narrows them."
            )
        if eligibility["pools"] > 1:
            yield (
                f"Learners draw on {eligibility['pools']} separate pools of items, and policies "
                "keep to each learner's own."
            )
        if eligibility["items_added"] or eligibility["items_retired"]:
            yield "Some items were in use for part of the log, and policies choose them only then."
    if topic.get("scored_share", 1) < 1:
        yield (
            f"There are so many items that a random {topic['scored_share']:.0%} of the learners "
            "were scored. The ranges allow for that."
        )
    if topic.get("rare_items"):
        yield (
            "Half of the items have under 10 answers. Auditing their templates would be sharper: "
            "--column item=TEMPLATE_COLUMN."
        )
    if propensity := topic.get("propensity"):
        if not propensity["used"]:
            yield f"The propensity column was not used: {propensity['reason']}."
        elif propensity["reason"]:
            yield f"The logged propensities widen the ranges: {propensity['reason']}."
        else:
            yield "The logged propensities are plausible, and were used."
    if (drift := topic.get("drift")) and drift["changed"]:
        yield (
            f"The tutor seems to have changed around {drift['around'][:10]}: on the same "
            f"histories, {drift['changed_choices']:.0%} of its choices differ between early and "
            "late. These findings mix both; split them with --by period."
        )
    for arm in topic.get("arms_from_the_others", ()):
        if not arm["low"] <= arm["actual"] <= arm["high"]:
            yield (
                f"The other arms do not predict the accuracy of arm {arm['arm']}, so distrust "
                "findings with a large unsupported share."
            )
    if missing := topic.get("missing_features"):
        yield f"The log lacks these of the paper's six features: {', '.join(missing)}."
    for reward, reason in topic["skipped_rewards"].items():
        yield f"{reward} was left out: {reason}."
