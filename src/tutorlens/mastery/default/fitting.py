"""Learn a default rule from a log."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.reading import read_log
from tutorlens.mastery.default.estimating import fit_population
from tutorlens.mastery.default.population import Population
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.default.stored import Asked, Standard, Topic
from tutorlens.mastery.default.topic_fit import TopicFit, UnsupportedError, fit_topic
from tutorlens.mastery.runs import practice_runs
from tutorlens.mastery.sampling import fitting_sheet, sample_runs
from tutorlens.mastery.settings import (
    FEWEST_FOR_MASTERY,
    USUAL_CAP,
    USUAL_MARGIN,
    USUAL_RATE,
    check_between,
    check_cap,
    require_times,
    standard_of,
)
from tutorlens.mastery.sheet import Ints, Sheet
from tutorlens.progress import Progress, silent
from tutorlens.results import Result

_SMALL_TOPIC = 200
"""A topic with fewer learners leans on the others."""


@dataclass(frozen=True, repr=False)
class FitResult(Result):
    view = "mastery_fit"

    rule: DefaultRule
    refused: Mapping[str, str]
    """Topics that the rule leaves out, with the reason."""
    log: Mapping[str, Any]
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule file."""
        self.rule.save(path)

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self._rows()).drop("notes")

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "standard": self.rule.standard.model_dump(),
            "asked": self.rule.asked.model_dump(),
            "topics": self._rows(),
            "refused": [{"topic": name, "reason": why} for name, why in self.refused.items()],
            "notes": list(self.notes),
        }

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for name, topic in self.rule.topics.items():
            row: dict[str, Any] = {
                "topic": name,
                "learners": topic.learners,
                "items": len(topic.items),
                "max_questions": len(topic.questions),
            }
            assert topic.expected is not None
            for key, figure in topic.expected:
                if isinstance(figure, bool):
                    row[key] = figure
                else:
                    row |= {key: figure.value, f"{key}_low": figure.low, f"{key}_high": figure.high}
            rows.append(row | {"notes": list(topic.notes)})
        return rows


def fit(
    log: Any,
    *,
    accuracy: float | None = None,
    score: float | None = None,
    time_limit: float | None = None,
    false_pass: float = USUAL_RATE,
    false_hold: float = USUAL_RATE,
    margin: float = USUAL_MARGIN,
    max_questions: int = USUAL_CAP,
    practice: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> FitResult:
    """The rule with the fewest questions that keeps to the error rates, for each topic of a log.

    Mastery is an `accuracy` over the topic's items (0.8 if nothing is given), or a mean `score`
    within `time_limit` seconds. `false_pass` is the share passed among learners more than `margin`
    below that, and `false_hold` the share held among those as far above it. With `practice`, the
    rule stops before `max_questions` only for mastery.
    """
    standard = standard_of(accuracy, score, time_limit, margin)
    check_between("--false-pass", false_pass, 0, 0.5)
    check_between("--false-hold", false_hold, 0, 0.5)
    check_cap(max_questions)
    asked = Asked(
        false_pass=false_pass, false_hold=false_hold, max_questions=max_questions, practice=practice
    )
    log = read_log(log)
    topics = _Topics(log, asked, seed)
    progress("Fitting the mastery rule", 0)
    fitted: dict[str, Topic] = {}
    refused: dict[str, str] = {}
    # The matrices are small, so threads only get in each other's way.
    with threadpool_limits(1):
        for done, name in enumerate(topics.names_for(standard), start=1):
            try:
                fitted[name] = fit_topic(topics.fit(name), standard, topics.random(name))
            except UnsupportedError as reason:
                refused[name] = _refusal(name, reason)
            progress("Fitting the mastery rule", done / len(topics.members))
    if not fitted:
        largest = topics.largest_first(refused)
        more = [f"Nor do the {len(largest) - 3} smaller topic(s)."] if len(largest) > 3 else []
        raise InputError("\n".join([refused[name] for name in largest[:3]] + more))

    untimed = "The log has no response times, so the rule ignores speed."
    rule = DefaultRule(standard=standard, asked=asked, topics=fitted)
    notes = log.notes if topics.runs.timed else (*log.notes, untimed)
    return FitResult(rule, refused, log.summary(), notes)


def obstacle_finder(log: AnswerLog) -> Callable[..., str | None]:
    """A function of a standard's keywords: why `fit` would refuse this log, or None.

    It takes the steps of `fit`, with its defaults, as far as the last that can refuse.
    """
    asked = Asked(
        false_pass=USUAL_RATE, false_hold=USUAL_RATE, max_questions=USUAL_CAP, practice=False
    )
    topics = cache(lambda: _Topics(log, asked, seed=0))
    fit_of = cache(lambda name: topics().fit(name))

    def obstacle(
        accuracy: float | None = None, score: float | None = None, time_limit: float | None = None
    ) -> str | None:
        standard = standard_of(accuracy, score, time_limit, USUAL_MARGIN)
        try:
            names = topics().largest_first(topics().names_for(standard))
        except InputError as error:
            return error.message
        refusals = []
        with threadpool_limits(1):
            for name in names:
                try:
                    fit_of(name).require_support(standard, topics().random(name))
                    return None
                except UnsupportedError as reason:
                    refusals.append(_refusal(name, reason))
        return refusals[0] + " Nor does any other." * (len(refusals) > 1)

    return obstacle


def _refusal(topic: str, reason: UnsupportedError) -> str:
    return f"Topic {topic!r} gets no rule: {reason}."


class _Topics:
    """A log's practice runs, topic by topic."""

    def __init__(self, log: AnswerLog, asked: Asked, seed: int) -> None:
        self.runs, self.asked, self.seed = practice_runs(log), asked, seed
        self.hashes, self.members = log.learner_hashes(seed), self.runs.by_topic()
        enough = len(np.unique(self.runs.learner)) >= FEWEST_FOR_MASTERY
        self.can_lean = enough and len(self.members) > 1

    def names_for(self, standard: Standard) -> list[str]:
        require_times(standard, self.runs.timed)
        return list(self.members)

    def largest_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: -len(self.members[name]))

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, crc32(name.encode())])

    def fit(self, name: str) -> TopicFit:
        learners = len(self.members[name])
        others = (lambda: self._together) if self.can_lean and learners < _SMALL_TOPIC else None
        return TopicFit(self._sheet(self.members[name])[0], self.asked, others, learners)

    def _sheet(self, members: Ints) -> tuple[Sheet, Ints]:
        """A sample of these runs, and the places of those that there was room for."""
        sample = sample_runs(self.runs, members, self.hashes, self.asked.max_questions)
        sheet = fitting_sheet(self.runs, sample, self.asked.max_questions)
        return sheet, sample[: sheet.runs]

    @cached_property
    def _together(self) -> Population:
        """One population for the whole log, for small topics to lean on."""
        sheet, sample = self._sheet(np.arange(len(self.runs.topic)))
        # Two topics may use one name for different items.
        pairs = sheet.item + self.runs.topic[sample].astype(np.int64) * len(sheet.item_names)
        used, item = np.unique(pairs, return_inverse=True)
        return fit_population(replace(sheet, item_names=list(map(str, used)), item=item))
