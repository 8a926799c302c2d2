"""The audit's tasks. Each sees one shard of whole learners, or the bounded sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from tutorlens.auditing.scores import RowScores
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.splits import masks, split_labels
from tutorlens.auditing.tally import Tally, tally_scores
from tutorlens.errors import InputError
from tutorlens.experiment.arms import ArmSums, arm_sums
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.order import fixed_order
from tutorlens.log.shards import join_logs
from tutorlens.model.sequences import Sequences
from tutorlens.policies.rewards import RewardInputs

FIXED_ORDER = (
    "every learner gets the same items in the same order, and a fixed order leaves no choice to "
    "audit. The log can still fit a mastery rule: tutorlens mastery fit LOG -o rule.json"
)


class Models(Protocol):
    def score(
        self, log: AnswerLog, prepared: Any, *, choices: list[pl.DataFrame] | None = None
    ) -> RowScores | None: ...

    def describe(self, diagnostics: Mapping[str, Any], plan: Plan, /) -> dict[str, Any]: ...


class Method(Protocol):
    def prepare(self, log: AnswerLog) -> Any: ...

    def prepare_to_fit(self, log: AnswerLog) -> Any: ...

    def fit(self, log: AnswerLog, prepared: Any, topic: str, items: Sequence[str]) -> Models: ...


@dataclass(frozen=True)
class Shard:
    log: AnswerLog
    prepared: Any
    splits: pl.Series | None


def join_samples(*samples: AnswerLog) -> AnswerLog:
    return join_logs(samples)


def choose_method(plan: Plan, sample: AnswerLog, without_choice: Mapping[str, str]) -> Method:
    """Each method is imported only when used: together they take a while to load."""
    settings = plan.settings
    if settings.method == "default":
        from tutorlens.auditing.default.method import DefaultMethod

        # Topics that were not asked for still teach the shared models.
        topics = [topic for topic in plan.census.by_topic if topic not in without_choice]
        return DefaultMethod.from_sample(plan, sample, topics)
    from tutorlens.auditing.paper.method import PaperMethod

    return PaperMethod(
        seed=settings.seed,
        holdout=settings.holdout,
        policies=plan.asked,
        rewards=[reward.name for reward in plan.rewards],
    )


def prepare(plan: Plan, method: Method, log: AnswerLog) -> Shard:
    return Shard(log, method.prepare(log), split_labels(log, plan) if plan.settings.by else None)


def prepare_to_fit(method: Method, sample: AnswerLog) -> Shard:
    return Shard(sample, method.prepare_to_fit(sample), None)


def topics_without_choice(plan: Plan, sample: AnswerLog) -> dict[str, str]:
    reasons = dict.fromkeys(fixed_order(sample), FIXED_ORDER)
    for topic, items in plan.census.by_topic.items():
        practised = (items["practice"] > 0).sum()
        if practised < 2:
            reasons[topic] = (
                "it has one item, so there was no choice to make"
                if practised
                else "it has no practice rows"
            )
    return reasons


def fit_topic(plan: Plan, method: Method, sample: Shard, topic: str) -> Models | str:
    """The topic's models, or the reason why it cannot have any."""
    try:
        return method.fit(sample.log, sample.prepared, topic, plan.census.item_names[topic])
    except InputError as error:
        return error.message


def score_shard(
    shard: Shard | AnswerLog,
    plan: Plan,
    method: Method,
    choices: bool,
    *topics: Models | str,
) -> list[Tally]:
    ready = shard if isinstance(shard, Shard) else prepare(plan, method, shard)
    return [_score_topic(plan, models, ready, choices) for models in topics]


def _score_topic(plan: Plan, models: Models | str, shard: Shard, choices: bool) -> Tally:
    if isinstance(models, str):
        return Tally()
    listed: list[pl.DataFrame] = []
    scores = models.score(shard.log, shard.prepared, choices=listed if choices else None)
    if scores is None:
        return Tally()
    tally = tally_scores(
        scores,
        plan,
        splits={} if shard.splits is None else masks(shard.splits, scores.place),
    )
    return replace(tally, choices=tuple(listed))


def sum_arms(log: AnswerLog, plan: Plan) -> ArmSums:
    """The logged rewards of all learners. No model is needed, so both methods give the same."""
    rows = Sequences.of(log)
    observers = {one.name: one.observe for one in plan.rewards if one.observe}
    observed = {name: np.full(len(rows), np.nan) for name in observers}
    for topic in rows.catalogue.topics:
        line = rows.of_topic(topic)
        inputs = RewardInputs(log, line, plan.census.log_end, plan.settings.time_limit)
        for name, observe in observers.items():
            observed[name][line.place] = np.where(line.practice, observe(inputs), np.nan)
    return arm_sums(log, observed)


def add_tallies(*shards: Sequence[Tally]) -> list[Tally]:
    return [sum(rest, first) for first, *rest in zip(*shards, strict=True)]


def describe_topics(
    plan: Plan, tallies: Sequence[Tally], *topics: Models | str
) -> list[dict[str, Any] | str]:
    return [
        models if isinstance(models, str) else models.describe(tally.diagnostics, plan)
        for models, tally in zip(topics, tallies, strict=True)
    ]
