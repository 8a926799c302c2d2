"""`check`: what was read, what was dropped, and what the log can be asked."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.log.answer_log import ROLES, AnswerLog, Origin
from tutorlens.log.cells import listed
from tutorlens.log.exploring import exploratory_tables
from tutorlens.log.order import fixed_order
from tutorlens.log.reading import read_log
from tutorlens.results import Result

FEWEST_TO_AUDIT = 30
FEWEST_FOR_MASTERY = 50
"""Learners, below which `check` says that a question cannot be answered."""
_ALMOST_ALL = 0.95
_FEWEST_FIRST_ATTEMPTS = 20
_FIRST_ATTEMPT_SAMPLE = 100_000
_RARE_ITEMS, _RARE_ANSWERS = 500, 20
_WITHOUT = {
    "topic": "all items are one pool",
    "time": "rows are taken in their order, and forgetting cannot be seen",
    "response_time": "no log_time or score reward, and no mastery by score",
    "options": "every question counts as open",
    "probe": "no next_probe reward",
    "propensity": "the tutor's chances are estimated",
}


@dataclass(frozen=True)
class Question:
    name: str
    """`audit`, `delayed_rewards`, `mastery_by_accuracy` or `mastery_by_score`."""
    question: str
    answerable: bool
    reason: str
    command: str | None


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    log: Mapping[str, Any]
    origin: Origin
    roles: Mapping[str, int]
    absent: Mapping[str, str]
    """Each optional column that the log lacks, and what follows."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    questions: tuple[Question, ...]
    fixed_order: tuple[str, ...]
    tables: Mapping[str, pl.DataFrame]
    """Each begins with `topic`, the largest first.

    - `topics`: `answers`, `learners`, `items`, `accuracy`.
    - `items`: `item`, `answers`, `difficulty` (the share of wrong answers).
    - `item_difficulty`, `answers_per_learner`: `min`, `q1`, `median`, `q3`, `p95`, `max`. With
      several topics, the second begins with a row over all of them, whose `topic` is null.
    - `difficulty_and_volume`: `median_answers` an item, and `rank_correlation` (may be null).
    - `response_times`, if the log has them: `p10` to `p90` and `p95`, in seconds.
    - `directions`, if the log has them: `direction`, `answers`, `accuracy`.
    """

    view = "check"

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "layout": self.origin.layout,
            "columns": dict(self.origin.columns),
            "roles": dict(self.roles),
            "absent": dict(self.absent),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
            "questions": [asdict(question) for question in self.questions],
            "fixed_order": list(self.fixed_order),
            **{name: table.to_dicts() for name, table in self.tables.items()},
        }

    def to_polars(self) -> pl.DataFrame:
        return self.tables["topics"]


def check(log: Any) -> CheckResult:
    """Describe a log, given as anything that `read_log` takes."""
    log = read_log(log, keep=())
    with ThreadPoolExecutor(1) as beside:
        exploring = beside.submit(exploratory_tables, log)
        summary, fixed, first = log.summary(), fixed_order(log), _first_attempts(log)
    tables = exploring.result()
    return CheckResult(
        summary,
        log.origin,
        {role: int((log.answers["role"] == role).sum()) for role in ROLES},
        {
            column: effect
            for column, effect in _WITHOUT.items()
            if not log.has(column) or (column == "topic" and log.names(column) == ["all"])
        },
        log.notes,
        tuple(_warnings(first, tables)),
        tuple(_questions(log, tables, fixed, repeats=not first["first"].all())),
        tuple(sorted(fixed)),
        tables,
    )


def _first_attempts(log: AnswerLog) -> pl.DataFrame:
    """Whether each answer is a learner's `first` row for its item. A long log is sampled."""
    answers = log.answers.select("learner", "topic", "item", "role", "correct")
    if (stride := answers.height // _FIRST_ATTEMPT_SAMPLE) > 1:
        learner = answers["learner"].to_physical().to_numpy()
        chosen = np.arange(len(log.names("learner"))) % stride == 0
        answers = answers.filter(chosen[learner])
    first = pl.struct("learner", "topic", "item").is_first_distinct()
    return answers.select("role", "correct", first=first).drop_nulls("correct")


def _warnings(attempts: pl.DataFrame, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    warnings = []
    first = attempts.filter("first", pl.col("role") == "practice")["correct"]
    if len(first) >= _FEWEST_FIRST_ATTEMPTS and first.sum() >= _ALMOST_ALL * len(first):
        warnings.append(
            f"{first.sum() / len(first):.0%} of first attempts at an item are right. They may be "
            "study trials, in which the answer was shown: mark those with --study COLUMN=VALUE."
        )
    sizes = tables["topics"].join(
        tables["difficulty_and_volume"], on="topic", maintain_order="left"
    )
    rare = sizes.filter(pl.col("items") >= _RARE_ITEMS, pl.col("median_answers") < _RARE_ANSWERS)
    if rare.height:
        warnings.append(
            f"Most items in {listed(rare['topic'], 3)} have under {_RARE_ANSWERS} answers, too few "
            "to judge each. Audit their templates or groups: --column item=COLUMN."
        )
    return warnings


def _questions(
    log: AnswerLog, tables: Mapping[str, pl.DataFrame], fixed: set[str], *, repeats: bool
) -> list[Question]:
    topics = tables["topics"]
    varied = topics.filter(pl.col("accuracy").is_between(0, 1, closed="none"))
    several = varied.filter(pl.col("items") > 1)
    chosen = several.filter(~pl.col("topic").is_in(list(fixed)))
    learners = len(log.names("learner"))
    no_mastery = no_audit = None
    if not (log.answers["role"] == "practice").any():
        no_mastery = no_audit = "The log has no practice rows."
    elif varied.is_empty():
        no_mastery = no_audit = "No topic has both right and wrong answers."
    else:
        no_mastery = _too_few(learners, FEWEST_FOR_MASTERY)
        if several.is_empty():
            no_audit = "A topic with one item leaves no choice to audit."
        elif chosen.is_empty():
            no_audit = (
                "Everyone gets the items in one fixed order, which leaves no choice to audit."
            )
        else:
            no_audit = _too_few(learners, FEWEST_TO_AUDIT)
    delayed = [
        reward
        for reward, supported in (
            ("next_correct", repeats),
            ("gain", repeats and log.has("time")),
            ("next_probe", log.has("probe") and log.answers["probe"].any()),
            ("continued", log.has("time")),
        )
        if supported
    ]
    no_delayed = None if delayed else "The log has no times, probes or items that return."
    timed = tables.get("response_times", pl.DataFrame())
    # A limit that nineteen in twenty answers of the largest topic meet is a fair place to start.
    limit = max(1, round(timed["p95"][0])) if timed.height else None
    no_score = None if limit else "The log has no response times."
    source = log.origin.pasteable()
    rewards = " ".join(f"--reward {reward}" for reward in delayed)
    return [
        Question(name, question, not obstacle, obstacle or remark, None if obstacle else command)
        for name, question, obstacle, remark, command in (
            (
                "audit",
                "Is the tutor choosing good questions?",
                no_audit,
                f"Not in {listed(sorted(fixed), 3)}, where the order is fixed." if fixed else "",
                f"tutorlens audit {source} -o report",
            ),
            (
                "delayed_rewards",
                "Do its choices help learning later on?",
                no_audit or no_delayed,
                "",
                f"tutorlens audit {source} {rewards}",
            ),
            (
                "mastery_by_accuracy",
                "When has a learner answered enough, by accuracy?",
                no_mastery,
                "Set your own standard.",
                f"tutorlens mastery fit {source} --accuracy 0.8 -o rule.json",
            ),
            (
                "mastery_by_score",
                "When has a learner answered enough, by speed and accuracy?",
                no_score or no_mastery,
                "Set your own limit and standard.",
                f"tutorlens mastery fit {source} --time-limit {limit} --score 0.4 -o rule.json",
            ),
        )
    ]


def _too_few(learners: int, needed: int) -> str | None:
    short = f"It takes at least {needed} learners, and the log has {learners}."
    return short if learners < needed else None
