"""What `review` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.auditing.result import AuditResult
from tutorlens.courses.result import Recommendation
from tutorlens.experiment.result import ExperimentResult
from tutorlens.items.result import ContentResult
from tutorlens.mastery.comparing import CompareResult
from tutorlens.mastery.fitting import FitResult
from tutorlens.results import Record, Result, plain

QUESTIONS = {
    "audit": "Is the tutor choosing good questions?",
    "recommend": "What should it choose instead?",
    "mastery": "When has a learner answered enough?",
    "content": "Which questions are broken?",
    "experiment": "Did the change work?",
}
"""By the name of the part that answers it."""


@dataclass(frozen=True)
class Action(Record):
    part: str
    verdict: str
    """The part's own word for it, or for `content` the kinds of flag."""
    action: str
    effect: str
    sure: str
    command: str


@dataclass(frozen=True)
class Answer(Record):
    """A part's own headline."""

    part: str
    question: str
    answer: str


@dataclass(frozen=True)
class Gap(Record):
    """Something that the log cannot support."""

    part: str
    about: str
    reason: str
    remedy: str
    """What to log, as a rule."""


@dataclass(frozen=True)
class Parts:
    """Each command's own result. None where it was not run, or refused the log."""

    audit: AuditResult | None = None
    recommend: Recommendation | None = None
    mastery: CompareResult | FitResult | None = None
    content: ContentResult | None = None
    experiment: ExperimentResult | None = None

    def found(self) -> dict[str, Result]:
        return {name: one for name, one in vars(self).items() if one is not None}


@dataclass(frozen=True, repr=False, eq=False)
class Review(Result):
    view = "review"

    actions: tuple[Action, ...]
    answers: tuple[Answer, ...]
    unsupported: tuple[Gap, ...]
    doubts: tuple[str, ...]
    """Notes that say the log may have been misread, on which all else rests."""
    notes: tuple[str, ...]
    """What was left out."""
    parts: Parts
    settings: Mapping[str, Any]
    log: Mapping[str, Any]
    reading_notes: tuple[str, ...]
    files: Mapping[str, Path] = field(default_factory=dict)
    """The `index`, each part's report, the `policy` and the `rule`, as far as they were written."""

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(
            plain(self.actions), dict.fromkeys(Action.__dataclass_fields__, pl.String)
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("log", "settings", "actions", "answers", "unsupported", "doubts")
        return plain(
            {name: getattr(self, name) for name in names}
            | {
                "notes": self.notes + self.reading_notes,
                "files": {name: str(path) for name, path in self.files.items()},
            }
        )
