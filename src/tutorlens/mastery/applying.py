"""A rule's decisions for a whole log."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import whole_file
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.reading import read_log
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.rule import Rule
from tutorlens.mastery.rule_file import as_rule
from tutorlens.mastery.runs import Runs, practice_runs
from tutorlens.mastery.state import DECISIONS
from tutorlens.results import Result

_NO_TOPIC = "all"
"""The topic of a log that has no topic column."""


@dataclass(frozen=True, repr=False, eq=False)
class ApplyResult(Result):
    view = "mastery_apply"

    decisions: pl.DataFrame
    """`learner`, `topic`, `decision`, `questions` and `probability`, by learner and topic."""
    unused: Mapping[str, int]
    """Rows that no decision rests on, by reason."""
    unknown_items: int
    """Practice answers to items that the rule was not fitted on."""
    log: Mapping[str, Any]
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the decisions as Parquet, or as CSV in which no name can run as a formula."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".csv", ".parquet"):
            raise InputError(f"-o is {path}. Give a name that ends in .csv or .parquet.")
        with whole_file(path) as draft:
            if suffix == ".parquet":
                self.decisions.write_parquet(draft)
            else:
                as_text = pl.col("learner", "topic").str.replace(r"^[=+@\t\r-]", "'$0")
                self.decisions.with_columns(as_text).write_csv(draft)

    def to_polars(self) -> pl.DataFrame:
        return self.decisions

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "decisions": self.decisions.to_dicts(),
            "unused": dict(self.unused),
            "unknown_items": self.unknown_items,
            "notes": list(self.notes),
        }


def apply(rule: Rule | str | os.PathLike[str], log: Any) -> ApplyResult:
    """What `rule.start` and `rule.step` decide for each learner and topic of a log."""
    rule, log = as_rule(rule), read_log(log)
    every_run = named_for(rule, practice_runs(log))
    runs = _covered(rule, every_run)
    lacking = [name for name in every_run.by_topic() if not rule.covers(name)]
    notes = list(log.notes)
    if lacking:
        problem = f"The rule lacks {len(lacking)} of the log's topics, such as {lacking[0]!r}"
        if not len(runs.topic):
            raise InputError(
                f"{problem}, and has none of them. Check --column topic=NAME, or refit."
            )
        notes.append(f"{problem}. They get no decision.")

    decisions = _decisions(rule, log, runs)
    unused = {
        "study or test row": log.answers.height - len(every_run.item),
        "topic not in the rule": len(every_run.item) - len(runs.item),
        "after the decision": len(runs.item) - int(decisions["questions"].cast(pl.Int64).sum()),
    }
    unknown = unknown_items(rule, runs)
    if unknown:
        notes.append(
            f"{unknown:,} of {len(runs.item):,} answers are to items that the rule does not know, "
            "which count as average items. The rule's error rates do not cover them."
        )
    if isinstance(rule, DefaultRule) and not runs.timed and rule.uses_speed:
        notes.append("The log has no response times, and the rule's error rates assume them.")
    unused = {reason: count for reason, count in unused.items() if count}
    return ApplyResult(decisions, unused, unknown, log.summary(), tuple(notes))


def decide_shard(rule: Rule, log: AnswerLog) -> pl.DataFrame:
    """`apply`'s decisions for some whole learners, perhaps none. Shards' frames concatenate."""
    runs = named_for(rule, Runs.of(log, pl.col("role") == "practice"))
    return _decisions(rule, log, _covered(rule, runs))


def named_for(rule: Rule, runs: Runs) -> Runs:
    """A log without a topic column is taken to be of the rule's topic, if it has only one."""
    only_one = isinstance(rule, DefaultRule) and len(rule.topics) == 1
    if only_one and list(runs.topic_names) == [_NO_TOPIC]:
        return replace(runs, topic_names=[rule.start().topic])
    return runs


def unknown_items(rule: Rule, runs: Runs) -> int:
    if not isinstance(rule, DefaultRule):
        return 0
    items = len(runs.item_names)
    pairs = np.repeat(runs.topic.astype(np.int64) * items, runs.lengths) + runs.item
    return sum(
        count
        for pair, count in pl.Series("pair", pairs).value_counts().iter_rows()
        if runs.item_names[pair % items] not in rule.topics[runs.topic_names[pair // items]].items
    )


def _covered(rule: Rule, runs: Runs) -> Runs:
    covered = np.array([rule.covers(name) for name in runs.topic_names], bool)[runs.topic]
    return runs if covered.all() else runs.select(np.flatnonzero(covered), len(runs.item))


def _decisions(rule: Rule, log: AnswerLog, runs: Runs) -> pl.DataFrame:
    outcomes = rule.decide_runs(runs)
    learners = log.answers.schema["learner"]
    assert isinstance(learners, pl.Enum)
    return pl.DataFrame(
        {
            "learner": learners.categories.gather(runs.learner),
            "topic": pl.Series(runs.topic_names, dtype=pl.String).gather(runs.topic),
            "decision": pl.Series(DECISIONS).gather(outcomes.decision),
            "questions": outcomes.questions,
            "probability": outcomes.probability,
        }
    )
