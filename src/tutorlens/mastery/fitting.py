"""`mastery fit`: a rule for each topic of a log, from the shared learner model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.reading import read_log
from tutorlens.mastery.baselines import Named, current_rule
from tutorlens.mastery.fitted_rule import DefaultRule, Item, Topic
from tutorlens.mastery.forecast import Forecast, Judge, loss_for
from tutorlens.mastery.posterior_predictive import Simulated
from tutorlens.mastery.rule import MASTERED, Rule
from tutorlens.mastery.runs import practice_runs
from tutorlens.mastery.standard import (
    USUAL_CAP,
    USUAL_MARGIN,
    USUAL_RATE,
    Asked,
    Expected,
    check_between,
    check_cap,
    standard_of,
)
from tutorlens.mastery.stopping_boundary import (
    FEWEST_ITEMS,
    Boundaries,
    blank_topic,
    decide,
    facing_speed,
    sums_of,
    with_weights,
)
from tutorlens.mastery.study import Study, require_times
from tutorlens.model.fitting import why_no_model
from tutorlens.model.sequences import Floats, Sequences
from tutorlens.progress import Progress, silent
from tutorlens.results import Result

_SMALL_TOPIC, _WIDE_RANGE = 50, 0.25
"""With fewer learners or a wider range, a topic's rates rest more on the model than on its log."""
_LENGTHS = (5, 8, 12, 20, 30)
_FALLBACK_LEARNERS = 6000
_GUESSABLE = 0.2
"""Speed earns nothing toward accuracy on an item with five options or fewer."""
# Three in a row is the commonest rule, so it is the yardstick where the log shows none.
_USUAL_STREAK = Named.window(3, 3)


@dataclass(frozen=True, repr=False)
class FitResult(Result):
    view = "mastery_fit"

    rule: DefaultRule
    purpose_reason: str
    """Why the rule is for practice, or for a test."""
    current_source: str
    """Whether the rule compared with was `given`, `recognised` in the log, or `assumed`."""
    trade_off: Mapping[int, Expected]
    """What `questions=` would give, for several lengths."""
    log: Mapping[str, Any]
    notes: tuple[str, ...]

    @property
    def refused(self) -> Mapping[str, str]:
        """Topics that the rule leaves out, of which there are none."""
        return {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule file."""
        self.rule.save(path)

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self._rows(), infer_schema_length=None).drop("notes", "current")

    def to_dict(self) -> dict[str, Any]:
        rule = self.rule
        current = {"name": rule.current_name, "source": self.current_source, **flat(rule.current)}
        return {
            "log": dict(self.log),
            "standard": rule.standard.model_dump(),
            "asked": rule.asked.model_dump(),
            "purpose": "practice" if rule.asked.practice else "test",
            "purpose_reason": self.purpose_reason,
            "total": flat(rule.expected),
            "current": current,
            "trade_off": [{"length": at, **flat(one)} for at, one in self.trade_off.items()],
            "topics": self._rows(),
            "fallback": flat(rule.fallback.expected),
            "refused": [],
            "notes": list(self.notes),
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "topic": name,
                "status": status_of(topic),
                "learners": topic.learners,
                "items": len(topic.items),
                "max_questions": len(topic.questions),
                **flat(topic.expected),
                "current": flat(topic.current),
                "notes": list(topic.notes),
            }
            for name, topic in self.rule.topics.items()
        ]


def flat(expected: Expected | None) -> dict[str, Any]:
    """Each figure under its own name, with `_low` and `_high` beside it."""
    row: dict[str, Any] = {}
    for key, figure in expected or ():
        if isinstance(figure, bool):
            row[key] = figure
        else:
            for end, field in (("", "value"), ("_low", "low"), ("_high", "high")):
                row[key + end] = figure and getattr(figure, field)
    return row


def status_of(topic: Topic) -> str:
    if topic.expected is None or not topic.expected.met:
        return "out of reach"
    rates = topic.expected.false_pass, topic.expected.false_hold
    wide = max(one.high - one.low for one in rates) > _WIDE_RANGE
    return "rough" if wide or topic.learners < _SMALL_TOPIC else "met"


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
    practice: bool | None = None,
    questions: float | None = None,
    current: Rule | str | os.PathLike[str] | None = None,
    model: object | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> FitResult:
    """The rule with the fewest questions that keeps to the error rates, for each topic of a log.

    Mastery is an `accuracy` at a fresh try (0.8 if nothing is given), or a mean `score` within
    `time_limit` seconds. Learners within `margin` of that may go either way.

    Args:
        practice: In a test, `false_pass` is the share passed of the learners below the margin, and
            `false_hold` the share held of those above it. In practice, `false_pass` is the share
            of passes that are below it, and `false_hold` the share told that they need help, of
            those who would be above it by `max_questions`. By default the log decides which.
        questions: Give the fewest false passes at this mean length, in place of `false_pass`.
        current: The rule to compare with, such as "streak:3". By default, the one that cut the log.
        model: A learner model or its file, in place of a new fit.
    """
    standard = standard_of(accuracy, score, time_limit, margin)
    check_between("--false-pass", false_pass, 0, 0.5)
    check_between("--false-hold", false_hold, 0, 0.5)
    check_cap(max_questions)
    if questions is not None and not 1 <= questions <= max_questions:
        raise InputError(
            f"--questions is {questions:g}. Give a mean length from 1 to the cap, {max_questions}."
        )
    given = None if current is None else current_rule(current, standard.time_limit)
    study = Study.of(read_log(log), standard, max_questions, model, seed, progress)
    practice, reason = study.purpose(practice)
    asked = Asked(
        false_pass=false_pass,
        false_hold=false_hold,
        max_questions=max_questions,
        practice=practice,
        questions=questions,
    )
    return fit_study(study, asked, reason, given, progress)


def current_of(study: Study, given: Named | None) -> tuple[Named, str]:
    if given is not None:
        return given, "given"
    return (study.cut_by, "recognised") if study.cut_by else (_USUAL_STREAK, "assumed")


def forecast_of(rule: Named, judge: Judge) -> Forecast:
    trial = rule.trial(judge.simulated.runs)
    return judge.forecast(trial.questions[0], trial.passed[0])


@dataclass(frozen=True, eq=False)
class _Fitted:
    topic: Topic
    forecasts: list[Forecast]  # of the current rule, of this one, and at each length
    sample: Judge  # on the few of its learners that go to the fallback


def fit_study(
    study: Study, asked: Asked, reason: str, given: Named | None, progress: Progress
) -> FitResult:
    standard, (current, source) = study.standard, current_of(study, given)
    lengths = [one for one in _LENGTHS if one < asked.max_questions]
    aims = [asked, *(asked.model_copy(update={"questions": one}) for one in lengths)]
    share = _FALLBACK_LEARNERS / sum(study.learners.values())

    def fit_topic(name: str) -> _Fitted:
        judge, responses = study.judge(name, asked.practice)
        level, rng = (
            judge.simulated.level,
            np.random.default_rng([study.seed, crc32(name.encode())]),
        )
        blank = blank_topic(responses, study.items[name], standard, level.shape[1])
        topic, forecasts = _solve(blank, judge, study.model.item_traits, aims, rng)
        forecasts = [forecast_of(current, judge), *forecasts]
        about = {
            "learners": judge.learners,
            "current": forecasts[0].expected(asked),
            "notes": tuple(_topic_notes(topic, asked)),
        }
        kept = rng.permutation(len(level)) < max(share * judge.learners, 1)
        sample = replace(judge, simulated=judge.simulated.some(kept))
        return _Fitted(topic.model_copy(update=about), forecasts, sample)

    fitted = study.each(fit_topic, progress)
    totals = [
        Forecast.total(parts).expected(aim)
        for aim, *parts in zip([asked, *aims], *(one.forecasts for one in fitted), strict=True)
    ]
    rule = DefaultRule(
        standard=standard,
        asked=asked,
        expected=totals[1],
        current_name=current.name,
        current=totals[0],
        topics={name: one.topic for name, one in zip(study.topics, fitted, strict=True)},
        fallback=_fallback(study, asked, fitted),
    )
    trade_off = dict(zip(lengths, totals[2:], strict=True))
    return FitResult(rule, reason, source, trade_off, study.log.summary(), study.notes)


def _solve(
    blank: Topic, judge: Judge, traits: Floats, aims: Sequence[Asked], rng: np.random.Generator
) -> tuple[Topic, list[Forecast]]:
    """The rule for the first aim, and the forecast for each."""
    standard, runs, level = judge.standard, judge.simulated.runs, judge.simulated.level
    topic = facing_speed(blank, runs, traits, level.mean(axis=1))
    if standard.score is None:
        # Guessers are rare in a log, so it would credit their speed as that of masters.
        items = {name: _unless_guessable(item) for name, item in topic.items.items()}
        unknown = _unless_guessable(topic.unknown_item)
        topic = topic.model_copy(update={"items": items, "unknown_item": unknown})
    sums = sums_of(topic, standard, runs)
    topic = with_weights(topic, sums, level >= standard.level)
    boundaries = Boundaries.of(topic, standard, sums, level, judge.practice)
    settings = boundaries.search(judge.figures, [loss_for(aim) for aim in aims], rng)
    topic = boundaries.rule(settings[0])
    shipped = decide(topic, standard, runs)
    stops = zip(*boundaries.stops(settings[1:]), strict=True)
    forecasts = [
        judge.forecast(*one) for one in [(shipped.questions, shipped.decision == MASTERED), *stops]
    ]
    return topic.model_copy(update={"expected": forecasts[0].expected(aims[0])}), forecasts


def _unless_guessable(item: Item) -> Item:
    return item._replace(speed_weight=0.0) if item.lucky >= _GUESSABLE else item


def _fallback(study: Study, asked: Asked, fitted: Sequence[_Fitted]) -> Topic:
    """Fitted to learners of all topics at once, knowing none of their items."""
    cap = max(len(one.topic.questions) for one in fitted)
    fitted = sorted(
        (one for one in fitted if len(one.topic.questions) == cap),
        key=lambda one: -one.topic.learners,
    )
    largest, judge = fitted[0].topic, fitted[0].sample
    usual = np.median([one.topic.unknown_item for one in fitted], axis=0).round(3).tolist()
    changes: dict[str, Any] = {
        "learners": 0,
        "current": None,
        "notes": (),
        "items": {},
        "unknown_item": Item._make([*usual[:-1], 0]),
        "fewest_items": min(FEWEST_ITEMS, cap),
        "reading": largest.reading.model_copy(
            update={"time_spread": abs(largest.reading.time_spread)}
        ),
    }
    judge = replace(judge, simulated=Simulated.of_all([one.sample.simulated for one in fitted]))
    blank, rng = largest.model_copy(update=changes), np.random.default_rng(study.seed)
    return _solve(blank, judge, study.model.item_traits, [asked], rng)[0]


def _topic_notes(topic: Topic, asked: Asked) -> Iterator[str]:
    if len(topic.questions) < asked.max_questions:
        yield "The tutor never repeats an item, so the rule stops when the items run out."
    if topic.reading.studied_first:
        yield "An item's first answer follows its study card, so it does not count."


def obstacle_finder(log: AnswerLog) -> Callable[..., str | None]:
    """A function of a standard's keywords: why `fit` would refuse this log, or None."""
    sequences = Sequences.of(log)

    def obstacle(
        accuracy: float | None = None, score: float | None = None, time_limit: float | None = None
    ) -> str | None:
        standard = standard_of(accuracy, score, time_limit, USUAL_MARGIN)
        try:
            require_times(standard, practice_runs(log, sequences))
        except InputError as error:
            return error.message
        return why_no_model(sequences)

    return obstacle
