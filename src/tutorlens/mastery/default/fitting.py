"""Learn a default rule from a log."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tutorlens.errors import InputError
from tutorlens.log.checking import FEWEST_FOR_MASTERY
from tutorlens.log.reading import read_log
from tutorlens.mastery.default.estimating import fit_population
from tutorlens.mastery.default.population import Population
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.default.stored import Asked, Topic
from tutorlens.mastery.default.topic_fit import UnsupportedError, fit_topic
from tutorlens.mastery.runs import Runs, practice_runs
from tutorlens.mastery.sampling import fitting_sheet, sample_runs
from tutorlens.mastery.settings import (
    USUAL_MARGIN,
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
    false_pass: float = 0.1,
    false_hold: float = 0.1,
    margin: float = USUAL_MARGIN,
    max_questions: int = 40,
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
    runs = practice_runs(log)
    require_times(standard, runs.timed)
    hashes, by_topic = log.learner_hashes(seed), runs.by_topic()

    topics: dict[str, Topic] = {}
    refused: dict[str, str] = {}
    # The matrices are small, so threads only get in each other's way.
    with threadpool_limits(1):
        progress("Fitting the mastery rule", 0)
        others = _all_topics(runs, by_topic, hashes, asked.max_questions)
        for done, (name, members) in enumerate(by_topic.items(), start=1):
            sample = sample_runs(runs, members, hashes, asked.max_questions)
            try:
                topics[name] = fit_topic(
                    fitting_sheet(runs, sample, asked.max_questions),
                    standard,
                    asked,
                    others=others if len(members) < _SMALL_TOPIC else None,
                    logged_learners=len(members),
                    random=np.random.default_rng([seed, crc32(name.encode())]),
                )
            except UnsupportedError as reason:
                refused[name] = f"Topic {name!r} gets no rule: {reason}."
            progress("Fitting the mastery rule", done / len(by_topic))
    if not topics:
        largest = sorted(refused, key=lambda name: -len(by_topic[name]))
        more = [f"Nor do the {len(largest) - 3} smaller topic(s)."] if len(largest) > 3 else []
        raise InputError("\n".join([refused[name] for name in largest[:3]] + more))

    notes = () if runs.timed else ("The log has no response times, so the rule ignores speed.",)
    rule = DefaultRule(standard=standard, asked=asked, topics=topics)
    return FitResult(rule, refused, log.summary(), (*log.notes, *notes))


def _all_topics(
    runs: Runs, by_topic: dict[str, Ints], hashes: NDArray[np.uint64], cap: int
) -> Population | None:
    """One population for the whole log, where a small topic needs it and there is enough."""
    sizes = [len(members) for members in by_topic.values()]
    if len(sizes) == 1 or min(sizes) >= _SMALL_TOPIC:
        return None
    if len(np.unique(runs.learner)) < FEWEST_FOR_MASTERY:
        return None
    sample = sample_runs(runs, np.arange(len(runs.topic)), hashes, cap)
    sheet: Sheet = fitting_sheet(runs, sample, cap)
    # Two topics may use one name for different items.
    pairs = sheet.item + runs.topic[sample[: sheet.runs]].astype(np.int64) * len(sheet.item_names)
    used, item = np.unique(pairs, return_inverse=True)
    return fit_population(replace(sheet, item_names=list(map(str, used)), item=item))
