"""What a default audit could say of a log, from its steps as far as the first fit."""

from dataclasses import dataclass, fields
from inspect import signature
from typing import Any

from tutorlens.auditing.census import SAMPLE_ROWS, merge_censuses, sample_of, take_census
from tutorlens.auditing.default.method import screen_topics
from tutorlens.auditing.pipeline import audit
from tutorlens.auditing.settings import Settings, make_plan, seconds_in
from tutorlens.auditing.stages import FIXED_ORDER, topics_without_choice
from tutorlens.auditing.verdicts import FEWEST_TO_AUDIT
from tutorlens.log.answer_log import AnswerLog
from tutorlens.policies.rewards import Reward


@dataclass(frozen=True)
class Screening:
    obstacle: str | None
    """Why no finding could have a verdict."""
    left_out: list[str]
    """The topics that could have none, the largest first."""
    rewards: list[Reward]
    """Those that the other topics support."""


def screen(log: AnswerLog) -> Screening:
    defaults = signature(audit).parameters
    usual: dict[str, Any] = {field.name: defaults[field.name].default for field in fields(Settings)}
    usual.update(delay=seconds_in(usual["delay"]), action=["item"])
    settings = Settings(**usual)
    plan = make_plan(settings, merge_censuses([take_census(log)]))
    shares = plan.census.sampled_shares(SAMPLE_ROWS)
    sample = sample_of(log, shares, settings.seed) if min(shares.values()) < 1 else log
    reasons = topics_without_choice(plan, sample)
    learners: dict[Reward, set[int]] = {}
    for topic, found in screen_topics(plan, sample, [t for t in plan.topics if t not in reasons]):
        if isinstance(found, str):
            reasons[topic] = found
        else:
            for reward in found.rewards:
                learners.setdefault(reward, set()).update(found.learners)
    left_out = [topic for topic in plan.topics if topic in reasons]
    most = max(map(len, learners.values()), default=0)
    obstacle = None
    if not learners:
        where = f"In the largest topic, {left_out[0]!r}" if left_out[1:] else "In its only topic"
        reason = reasons[left_out[0]]
        # `check` has a question of its own about mastery.
        reason = reason.partition(". ")[0] if reason == FIXED_ORDER else reason.rstrip(".")
        obstacle = f"{where}: {reason}."
    elif most < FEWEST_TO_AUDIT:
        obstacle = f"A verdict takes {FEWEST_TO_AUDIT} learners, and only {most} can be audited."
    rewards = [one for one in plan.rewards if len(learners.get(one, ())) >= FEWEST_TO_AUDIT]
    return Screening(obstacle, left_out, rewards)
