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
from tutorlens.mastery.fitted_rule import FittedRule
from tutorlens.mastery.paper.rule import NEEDS_TIMES
from tutorlens.mastery.rule import DECISIONS, Rule, as_rule
from tutorlens.mastery.runs import NO_PRACTICE, by_run, named_for
from tutorlens.model import equations as eq
from tutorlens.model.sequences import Sequences
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.tables import write_table
from tutorlens.workers.cluster import cluster_workers
from tutorlens.workers.tasks import on_each, shared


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
    timed = log.has("response_time")
    require_times_for(rule, timed)
    runs = by_run(Sequences.of(log))
    runs = named_for(rule, runs) if len(all_topics) == 1 else runs
    if not log.has("options"):
        runs = replace(runs, lucky=np.full(len(runs), np.nan))
    names, topic = list(runs.catalogue.topics), runs.paths[:, eq.TOPIC] - 1
    answers = np.bincount(runs.item, runs.answered, len(topic)).astype(np.int64)
    covered = np.array([rule.covers(name) for name in names], bool)[topic]
    known, lacking = np.ones(len(topic), bool), set()
    if isinstance(rule, FittedRule):
        lacking = {names[one] for one in np.unique(topic[answers > 0])} - rule.topics.keys()
        entries = runs.catalogue.entries()
        known[:] = [
            of not in rule.topics or item in rule.topics[of].items for of, item, _ in entries
        ]
    runs = runs if covered.all() else runs.take(covered[runs.item])
    rows = log.answers.height, answers.sum(), answers[covered].sum(), answers[~known].sum()
    return _Decided(_decisions(rule, log, runs), sorted(lacking), timed, rows)


def require_times_for(rule: Rule, timed: bool) -> None:
    if not timed and not isinstance(rule, FittedRule):
        raise InputError(NEEDS_TIMES)
    if not timed and isinstance(rule, FittedRule) and rule.standard.time_limit is not None:
        raise InputError(
            f"Mastery here means {rule.standard}, and the log has no response_time column. "
            "Name it with --column response_time=NAME."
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
        fate = "the fallback rule" if rule.covers(lacking[0]) else "no decision"
        notes.append(f"{problem}. They get {fate}.")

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
    if isinstance(rule, FittedRule) and not parts[0].timed and rule.uses_speed:
        notes.append("The log has no response times, and the rule's error rates assume them.")
    unused = {reason: count for reason, count in unused.items() if count}
    return ApplyResult(decisions, unused, unknown, log, tuple(notes))


def _decisions(rule: Rule, log: AnswerLog, runs: Sequences) -> pl.DataFrame:
    outcomes, first = rule.decide_runs(runs), runs.starts[:-1]
    topic = runs.paths[runs.item[first], eq.TOPIC] - 1
    learner = log.codes("learner")[runs.place[first]]
    return pl.DataFrame(
        {
            "learner": pl.Series(log.names("learner"), dtype=pl.String).gather(learner),
            "topic": pl.Series(list(runs.catalogue.topics), dtype=pl.String).gather(topic),
            "decision": pl.Series(DECISIONS).gather(outcomes.decision),
            "questions": outcomes.questions,
            "probability": outcomes.probability,
        }
    )[np.argsort(learner, kind="stable")]
