"""A rule's decisions for a whole log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.distributed import spread_log
from tutorlens.log.pooling import union
from tutorlens.log.reading import read_log
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.rule import DECISIONS, Rule, as_rule
from tutorlens.mastery.runs import NO_PRACTICE, Runs
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.tables import write_table
from tutorlens.workers.cluster import cluster_workers
from tutorlens.workers.tasks import on_each, shared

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
            raise InputError(f"Cannot write {path}. Give a name that ends in .csv or .parquet.")
        write_table(self.decisions, path)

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


def apply(
    rule: Rule | str | os.PathLike[str],
    log: Any,
    *,
    reading: Mapping[str, Any] | None = None,
    cluster: Any = None,
    progress: Progress = silent,
) -> ApplyResult:
    """What `rule.start` and `rule.step` decide for each learner and topic of a log.

    - `reading`: keywords of `read_log`, for a log that has not been read yet.
    - `cluster`: a Dask scheduler's address or a `Client`, whose workers then read and decide.
    """
    rule = as_rule(rule)
    if cluster is None:
        log = read_log(log, **(reading or {}))
        return _result(rule, [_decide(log, rule, log.names("topic"))], log.summary(), log.notes)
    with cluster_workers(cluster) as workers:
        spread = spread_log(workers, log, reading or {}, progress=progress)
        progress("Deciding", 0.7)
        topics = sorted(union(on_each(workers, AnswerLog.names, spread.shards, "topic")))
        parts = on_each(workers, _decide, spread.shards, shared(workers, rule), topics)
    return _result(rule, parts, spread.summary, spread.notes)


@dataclass(frozen=True)
class _Decided:
    """What a rule made of some whole learners."""

    decisions: pl.DataFrame
    lacking: list[str]
    timed: bool
    rows: tuple[int, int, int, int]  # all, practice, in the rule's topics, of unknown items


def _decide(log: AnswerLog, rule: Rule, all_topics: Sequence[str]) -> _Decided:
    every_run = Runs.of(log, pl.col("role") == "practice")
    every_run = named_for(rule, every_run) if len(all_topics) == 1 else every_run
    runs = _covered(rule, every_run)
    return _Decided(
        _decisions(rule, log, runs),
        [name for name in every_run.by_topic() if not rule.covers(name)],
        runs.timed,
        (log.answers.height, len(every_run.item), len(runs.item), unknown_items(rule, runs)),
    )


def _result(
    rule: Rule, parts: Sequence[_Decided], log: Mapping[str, Any], reading_notes: Sequence[str]
) -> ApplyResult:
    rows, practice, covered, unknown = np.sum([part.rows for part in parts], axis=0).tolist()
    if not practice:
        raise InputError(NO_PRACTICE)
    notes = list(reading_notes)
    if lacking := sorted(union([part.lacking for part in parts])):
        problem = f"The rule lacks {len(lacking)} of the log's topics, such as {lacking[0]!r}"
        if not covered:
            raise InputError(
                f"{problem}, and has none of them. Check --column topic=NAME, or refit."
            )
        notes.append(f"{problem}. They get no decision.")

    decisions = pl.concat(part.decisions for part in parts)
    if len(parts) > 1:
        decisions = decisions.sort("learner", "topic")
    unused = {
        "study or test row": rows - practice,
        "topic not in the rule": practice - covered,
        "after the decision": covered - int(decisions["questions"].cast(pl.Int64).sum()),
    }
    if unknown:
        notes.append(
            f"{unknown:,} of {covered:,} answers are to items that the rule does not know, "
            "which count as average items. The rule's error rates do not cover them."
        )
    if isinstance(rule, DefaultRule) and not parts[0].timed and rule.uses_speed:
        notes.append("The log has no response times, and the rule's error rates assume them.")
    unused = {reason: count for reason, count in unused.items() if count}
    return ApplyResult(decisions, unused, unknown, log, tuple(notes))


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
