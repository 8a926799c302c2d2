"""`check`: what was read, and what the log can be asked. Each answer comes from the code of the
command that it suggests."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from tutorlens.auditing.screening import screen
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.cells import listed
from tutorlens.log.exploring import Description, describe
from tutorlens.log.order import fixed_order
from tutorlens.log.reading import read_log
from tutorlens.mastery.fitting import obstacle_finder
from tutorlens.mastery.standard import USUAL_ACCURACY
from tutorlens.results import Result

_USUAL_SCORE = 0.4


@dataclass(frozen=True)
class Question:
    name: str
    """`audit`, `delayed_rewards`, `mastery_by_accuracy` or `mastery_by_score`."""
    question: str
    answerable: bool
    reason: str
    command: str | None


@dataclass(frozen=True, repr=False)
class CheckResult(Description, Result):
    questions: tuple[Question, ...]
    fixed_order: tuple[str, ...]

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
    described = describe(log)
    return CheckResult(
        **vars(described),
        questions=(*_of_audit(log), *_of_mastery(log, described)),
        fixed_order=tuple(sorted(fixed_order(log))),
    )


def _question(name: str, words: str, obstacle: str | None, remark: str, command: str) -> Question:
    return Question(name, words, not obstacle, obstacle or remark, None if obstacle else command)


def _of_audit(log: AnswerLog) -> Iterator[Question]:
    found, source = screen(log), log.origin.pasteable()
    left_out = f"Not in {listed(found.left_out, 3)}; the audit says why." if found.left_out else ""
    yield _question(
        "audit",
        "Is the tutor choosing good questions?",
        found.obstacle,
        left_out,
        f"tutorlens audit {source} -o report",
    )
    delayed = [reward for reward in found.rewards if reward.delayed]
    seen = any(reward.learning and reward.observe for reward in delayed)
    unseen = None if seen else "Too few items return, or are probed, to show it."
    yield _question(
        "delayed_rewards",
        "Do its choices help learning later on?",
        "That needs an audit too." if found.obstacle else unseen,
        "",
        " ".join(["tutorlens audit", source, *(f"--reward {reward.name}" for reward in delayed)]),
    )


def _of_mastery(log: AnswerLog, described: Description) -> Iterator[Question]:
    obstacle_to = obstacle_finder(log)
    fit = f"tutorlens mastery fit {log.origin.pasteable()}"

    def workable(name: str, usual: float, own: pl.Expr, **more: float) -> tuple[float, str | None]:
        """The usual standard or, where learners are far to one side of it, their own level."""
        mean = log.answers.select(own.filter(pl.col("role") == "practice").mean()).item()
        far = mean is not None and not usual - 0.3 <= mean <= usual + 0.15
        level = min(max(round(mean, 2), 0.1), 0.9) if far else usual
        return level, obstacle_to(**{name: level}, **more)

    level, obstacle = workable("accuracy", USUAL_ACCURACY, pl.col("correct"))
    yield _question(
        "mastery_by_accuracy",
        "When has a learner answered enough, by accuracy?",
        obstacle,
        "Set your own standard.",
        f"{fit} --accuracy {level:g} -o rule.json",
    )
    limit, obstacle = None, "The log has no response times."
    if (times := described.tables.get("response_times", pl.DataFrame())).height:
        # A limit that nineteen in twenty answers of the largest topic meet is a fair start.
        limit = max(1, round(times["p95"][0]))
        score = pl.col("correct") * (1 - pl.col("response_time") / limit).clip(0)
        level, obstacle = workable("score", _USUAL_SCORE, score, time_limit=limit)
    yield _question(
        "mastery_by_score",
        "When has a learner answered enough, by speed and accuracy?",
        obstacle,
        "Set your own limit and standard.",
        f"{fit} --time-limit {limit} --score {level:g} -o rule.json",
    )
