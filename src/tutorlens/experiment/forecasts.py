"""What a policy or rule file expects, as differences that a trial could find."""

from dataclasses import dataclass

import polars as pl

from tutorlens.errors import InputError
from tutorlens.experiment.outcomes import PRACTISED
from tutorlens.mastery.rule import as_rule
from tutorlens.policies.selector import as_selector


@dataclass(frozen=True)
class Change:
    value: float
    cautious: float | None  # the end of its range nearer to 0, or None where that includes 0

    @classmethod
    def within(cls, value: float, low: float, high: float) -> "Change":
        return cls(value, low if low > 0 else high if high < 0 else None)


def policy_gain(policy: object) -> tuple[Change, float]:
    """In the share right of a test of the whole course, and how many seconds later that is."""
    forecast = as_selector(policy).forecast
    ends = forecast.lift, forecast.lift_low, forecast.lift_high
    return Change.within(*(one / forecast.items for one in ends)), forecast.delay


def rule_questions(rule: object, rows: pl.DataFrame) -> Change:
    """In a learner's questions, over the topics that learners of this log practise."""
    topics = getattr(as_rule(rule), "topics", {})
    practice = rows.filter("after", ~pl.col("copy"), PRACTISED)
    logged = practice.group_by("topic").agg(learners=pl.col("learner").n_unique(), rows=pl.len())
    changes = []
    for name, learners, answers in logged.sort("topic").iter_rows():
        if expected := getattr(topics.get(name), "expected", None):
            asked = expected.questions
            changes.append(
                [learners * one - answers for one in (asked.value, asked.low, asked.high)]
            )
    if not changes:
        raise InputError(
            "The rule has no forecast for any topic that this log practises. Fit it to this log "
            "with `tutorlens mastery fit`, or plan with --effect alone."
        )
    learners = rows.filter("after")["learner"].n_unique()
    return Change.within(*(sum(ends) / learners for ends in zip(*changes, strict=True)))
