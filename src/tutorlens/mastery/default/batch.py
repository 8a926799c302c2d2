"""The default rule on many learners at once: `DefaultRule.step`, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.default.evidence import (
    FULL_CREDIT,
    NO_CREDIT,
    PAUSE_FACTOR,
    PAUSE_SECONDS,
    USUAL_CREDIT,
)
from tutorlens.mastery.default.stored import Item, Topic
from tutorlens.mastery.rule import MASTERED, NOT_YET
from tutorlens.mastery.runs import Outcomes, Runs
from tutorlens.mastery.settings import require_times
from tutorlens.mastery.sheet import Floats, Sheet, sigmoid

if TYPE_CHECKING:
    from tutorlens.mastery.default.rule import DefaultRule

_CHUNK = 4096
"""Runs decided together: few enough for their arrays to stay in the processor's cache."""


def item_table(topic: Topic, names: Sequence[str]) -> dict[str, Floats]:
    """Each field of `Item` as an array over `names`, with NaN for None."""
    items = [topic.items.get(name, topic.unknown_item) for name in names]
    return {
        field: np.array([getattr(one, field) for one in items], float)
        for field in Item.model_fields
    }


def evidence_of(topic: Topic, sheet: Sheet) -> tuple[Floats, Floats]:
    """The accuracy and speed evidence of each answer, (positions, runs)."""
    table, item = item_table(topic, sheet.item_names), sheet.item
    discrimination, log_odds = table["discrimination"][item], table["log_odds"][item]
    repeated = sheet.repeated if topic.repeat_gain or topic.repeat_saving else False
    log_odds += discrimination * topic.repeat_gain * repeated
    guess = np.where(sheet.options < 0, table["guess"][item], sheet.guess(topic.guess_floor))
    knows = sigmoid(log_odds)
    expected = guess + (1 - guess) * knows

    typical = table["typical_seconds"]
    usual = np.log(typical)[item] - topic.repeat_saving * repeated
    speed = (usual - np.log(sheet.seconds)) / table["time_spread"][item]
    credit = ((speed if topic.faster_is_better else -speed) - NO_CREDIT) / (FULL_CREDIT - NO_CREDIT)
    timed = sheet.seconds <= np.maximum(PAUSE_SECONDS, PAUSE_FACTOR * typical)[item]
    credit = np.where(timed, credit.clip(0, 1), USUAL_CREDIT) * sheet.correct
    right: Floats = sheet.correct.astype(float)
    if not np.isnan(worthless := table["worthless_seconds"]).all():
        fading = np.maximum(worthless - typical * np.exp(-NO_CREDIT * table["time_spread"]), 1e-9)
        left = (worthless[item] - sheet.seconds) / fading[item]
        right *= np.where(timed & (left < 1), left.clip(0), 1)
    accuracy = discrimination * knows / expected * (right - expected)
    return accuracy, table["speed_weight"][item] * (credit - expected * USUAL_CREDIT)


def remembered(evidence: Floats, memory: float) -> Floats:
    """Running sums down the positions, in which older answers fade."""
    sums = evidence.copy()
    for position in range(1, len(sums)):
        sums[position] += memory * sums[position - 1]
    return sums


def log_odds_of(topic: Topic, sheet: Sheet) -> Floats:
    """The log-odds of mastery after each answer of a sheet no longer than the cap."""
    accuracy, speed = (remembered(one, topic.memory) for one in evidence_of(topic, sheet))
    baseline, accuracy_weight, speed_weight = np.array(
        [(one.baseline, one.accuracy_weight, one.speed_weight) for one in topic.questions]
    )[: len(accuracy)].T[:, :, None]
    return baseline + accuracy_weight * accuracy + speed_weight * speed


def decide_sheet(topic: Topic, sheet: Sheet) -> Outcomes:
    log_odds = log_odds_of(topic, sheet)
    pass_at = np.array([np.inf if q.pass_at is None else q.pass_at for q in topic.questions])
    hold = np.array([-np.inf if q.hold_below is None else q.hold_below for q in topic.questions])
    hold[-1] = np.inf
    passes = log_odds >= pass_at[: len(log_odds), None]
    stops = passes | (log_odds < hold[: len(log_odds), None])
    runs = np.arange(sheet.runs)
    last = np.where(stops.any(axis=0), stops.argmax(axis=0), len(stops))
    last = np.minimum(last, sheet.lengths - 1)
    decision = np.where(passes[last, runs], MASTERED, NOT_YET) * stops[last, runs]
    return Outcomes(
        decision.astype(np.int8), (last + 1).astype(np.int32), sigmoid(log_odds[last, runs])
    )


def decide_runs(rule: DefaultRule, runs: Runs) -> Outcomes:
    require_times(rule.standard, runs.timed)
    count = len(runs.topic)
    outcomes = Outcomes(np.zeros(count, np.int8), np.zeros(count, np.int32), np.zeros(count))
    lengths = runs.lengths
    for name, members in runs.by_topic().items():
        topic = rule.topics[name]
        # Runs of like length go together, so that little of a sheet is padding.
        by_length = members[np.argsort(lengths[members], kind="stable")]
        chunk: NDArray[np.int64]
        for chunk in np.split(by_length, range(_CHUNK, len(members), _CHUNK)):
            decided = decide_sheet(topic, Sheet.of(runs, chunk, len(topic.questions)))
            outcomes.decision[chunk] = decided.decision
            outcomes.questions[chunk] = decided.questions
            outcomes.probability[chunk] = decided.probability
    return outcomes
