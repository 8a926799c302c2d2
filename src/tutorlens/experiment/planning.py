"""`experiment plan`: how many learners, and how long, an A/B test needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.experiment.forecasts import Change, policy_gain, rule_questions
from tutorlens.experiment.history import best_adjustment, with_history
from tutorlens.experiment.outcomes import (
    LEARNING,
    MEASURED,
    TESTED,
    WEEK,
    arrivals_a_week,
    beside,
    item_scores,
    learner_outcomes,
    marked_rows,
    since_first,
    weeks_to_test,
)
from tutorlens.experiment.spread import Spread, item_noise, spread_of
from tutorlens.experiment.units import (
    Units,
    find_units,
    learner_groups,
    named_unit,
    read_with_groups,
    units_by,
)
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.cells import quoted
from tutorlens.log.spellings import names_a_class
from tutorlens.progress import Progress, silent
from tutorlens.results import Record, Result, plain
from tutorlens.stats.regression import Codes, Regression

_FEWEST_LEARNERS, _FEWEST_UNITS = 10, 4
_SURE_UNITS = 30
_SMALLEST_EFFECT, _TOLERATED_LOSS = 1e-4, 0.03
_ASSUMED_DEVIATION = 0.2
"""Of a later test, where a log has none: real ones on cloze items and on flashcards had 0.19 and
0.14. Practice understates it, since a tutor keeps everyone's accuracy alike."""
_ARMS = {
    (False, False): ("control", "treatment"),
    (True, False): ("control", "policy"),
    (False, True): ("control", "rule"),
    (True, True): ("control", "policy", "rule", "policy+rule"),
}


@dataclass(frozen=True)
class Option(Record):
    """One way to run the experiment."""

    option: str
    effect: float
    learners_per_arm: int
    units_per_arm: int
    weeks: float | None


@dataclass(frozen=True, repr=False, eq=False)
class ExperimentPlan(Result):
    view = "experiment:plan"

    learners_per_arm: int  # to assign, so with those who will drop out
    tested_per_arm: int
    units_per_arm: int
    unit: str
    arms: tuple[str, ...]
    weeks: float | None
    effect: float
    power: float
    outcome: str
    deviation: float
    dropout: float
    intraclass_correlation: float | None
    learners_a_week: float | None
    options: tuple[Option, ...]
    to_log: tuple[str, ...]
    notes: tuple[str, ...]
    log: Mapping[str, Any]
    reading_notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {one.name: plain(getattr(self, one.name)) for one in fields(self)}

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(plain(self.options))


def plan(
    log: Any,
    *,
    effect: float | None = None,
    policy: object | None = None,
    rule: object | None = None,
    power: float = 0.8,
    unit: str | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ExperimentPlan:
    """Size an A/B test from the spread, classes, dropout and arrivals of a log like its own.

    Args:
        log: What `read_log` returned, or anything that it reads.
        effect: The difference to find in the share of the test right: 0.03 is 3 points.
        policy: What `recommend` gave, or its file. Its forecast is the effect, unless one is given.
        rule: What `mastery.fit` gave, or its file. It forecasts questions and not the test, so
            alone its effect is a loss to rule out: by default 0.03.
        power: The chance of finding it, by a two-sided test at 5%.
        unit: The column to assign by, such as a class. By default learners, unless the log's own
            arms went by a column.
        reading: Keywords of `read_log`, for a log that has not been read yet.
    """
    gain, delay = (None, 0.0) if policy is None else policy_gain(policy)
    sought = _sought(effect, gain, rule is not None)
    if not 0.5 <= power <= 0.999:
        raise InputError(f"--power is {power:g}. Give a chance from 0.5 to 0.999, such as 0.8.")
    progress("Reading the log", 0.0)
    log = read_with_groups(log, reading, unit)
    rows = marked_rows(log)
    if not any(rows.select((pl.col("after") & one).any()).item() for one in MEASURED.values()):
        rows = rows.with_columns(after=True, arm=pl.lit(None, pl.String))
    groups = log.extra.to_dict() if unit is None else named_unit(log, unit)
    learners = beside(learner_outcomes(rows), learner_groups(rows, groups))
    arm = np.unique(learners["arm"].fill_null("").to_numpy(), return_inverse=True)[1]
    units = Units()
    if groups:
        units = units_by(learners, unit) if unit else find_units(learners, arm)
    outcome = next((name for name in LEARNING if learners[name].count()), "practice_accuracy")
    assumed = outcome not in LEARNING
    spread = _spread(learners, outcome, arm, units)
    rate, wait = arrivals_a_week(learners), max(weeks_to_test(learners), delay / WEEK)
    arms = _ARMS[policy is not None, rule is not None]

    def option(name: str, spread: Spread, effect: float = sought, comparisons: int = 1) -> Option:
        size = spread.size(effect, power, comparisons)
        weeks = None
        if rate:
            weeks = len(arms) * size.learners_per_arm / rate + wait
        return Option(name, effect, size.learners_per_arm, size.units_per_arm, weeks)

    options = [option("as planned", spread)]
    notes = list(_notes(learners, outcome, units, rate))
    if gain:
        notes.append(_about_policy(gain, delay))
        if gain.cautious and gain.cautious >= _SMALLEST_EFFECT:
            options.append(option("at the forecast's cautious end", spread, gain.cautious))
    if rule is not None:
        change = rule_questions(rule, rows)
        notes.append(_about_rule(change, sought))
        questions = spread_of(learners["questions"].to_numpy(), arm, units.codes)
        for name, amount in (("forecast", change.value), ("cautious end", change.cautious)):
            # Where everyone gets as many questions, the log shows no spread to plan by.
            if amount and questions.variance > 1e-12:
                options.append(option(f"for questions alone, at the {name}", questions, amount))
    if len(arms) > 2:
        name = f"corrected for {len(arms) - 1} comparisons"
        options.append(option(name, spread, comparisons=len(arms) - 1))
    if not assumed:
        if explained := _explained(log, rows, learners, outcome, arm, seed, progress):
            options.append(option("with history", spread.less(explained)))
            notes.append(
                "With history, each learner has answers from before the split"
                + (
                    "."
                    if _has_history(rows)
                    else " that predict the test as this log's practice does."
                )
            )
        if noise := item_noise(item_scores(rows, outcome)):
            options.append(option("with a test twice as long", spread.less(noise / 2)))
    if units.column:
        options.append(option("assigning by learner", _spread(learners, outcome, arm, Units())))
    for column in filter(names_a_class, () if units.column else groups):
        if _enough_units(learners, outcome, classes := units_by(learners, column)):
            by_class = _spread(learners, outcome, arm, classes)
            options.append(option(f"assigning by {column}", by_class))
    size = spread.size(sought, power)
    return ExperimentPlan(
        learners_per_arm=size.learners_per_arm,
        tested_per_arm=size.measured_per_arm,
        units_per_arm=size.units_per_arm,
        unit=units.column or "learner",
        arms=arms,
        weeks=options[0].weeks,
        effect=sought,
        power=power,
        outcome="test" if assumed else outcome,
        deviation=spread.variance**0.5,
        dropout=1 - spread.measured,
        intraclass_correlation=spread.correlation if units.column else None,
        learners_a_week=rate,
        options=tuple(options),
        to_log=tuple(_to_log(units)),
        notes=tuple(notes),
        log=log.summary(),
        reading_notes=log.notes,
    )


def _sought(effect: float | None, gain: Change | None, has_rule: bool) -> float:
    if effect is not None:
        if not _SMALLEST_EFFECT <= abs(effect) < 1:
            raise InputError(
                f"--effect is {effect:g}. Give a share of the test, from {_SMALLEST_EFFECT:g} to "
                "under 1: 0.03 is 3 points."
            )
        return effect
    if gain and gain.value >= _SMALLEST_EFFECT:
        return gain.value
    if has_rule:
        return _TOLERATED_LOSS
    if gain:
        raise InputError(
            f"The policy forecasts no gain ({100 * gain.value:+.1f} points), so there is none to "
            "confirm. To try it anyway, say what to look for: --effect 0.03"
        )
    raise InputError(
        "Say what to look for: --effect 0.03 is 3 points on the test. "
        "Or give a file with a forecast, by --policy or --rule."
    )


def _about_policy(gain: Change, delay: float) -> str:
    when = f" {delay / 86_400:.3g} days after practice" if delay else ""
    doubt = "Its range includes no gain, so no size is sure to find one."
    if gain.cautious:
        doubt = f"Its cautious end is {100 * gain.cautious:+.1f}."
    return (
        f"The policy forecasts {100 * gain.value:+.1f} points on open questions from the whole "
        f"course{when}. {doubt}"
    )


def _about_rule(change: Change, loss: float) -> str:
    doubt = f"{change.cautious:+,.1f} at the cautious end" if change.cautious else "perhaps none"
    return (
        f"The rule forecasts {change.value:+,.1f} questions a learner against this log ({doubt}), "
        f"and nothing about the test. This size can rule out a loss of {100 * abs(loss):.3g} "
        f"points there: analyse it with --same-within {abs(loss):.3g}."
    )


def _enough_units(learners: pl.DataFrame, outcome: str, units: Units) -> bool:
    codes = units.among(learners[outcome].is_not_null().to_numpy())
    return codes is None or len(np.unique(codes)) >= _FEWEST_UNITS


def _spread(learners: pl.DataFrame, outcome: str, arm: Codes, units: Units) -> Spread:
    if (count := learners[outcome].count()) < _FEWEST_LEARNERS + arm.max():
        kind = "practice" if outcome not in LEARNING else outcome
        raise InputError(
            f"A plan needs the spread among {_FEWEST_LEARNERS + arm.max()} learners, and the log "
            f"has {kind} answers from {count}."
        )
    if not _enough_units(learners, outcome, units):
        raise InputError(
            f"Column {quoted(units.column)} has under {_FEWEST_UNITS} values, too few to show how "
            "they differ. Use a longer log, or --unit learner."
        )
    spread = spread_of(learners[outcome].to_numpy(), arm, units.codes)
    if outcome not in LEARNING:
        return replace(spread, variance=max(spread.variance, _ASSUMED_DEVIATION**2), measured=1.0)
    if spread.variance < 1e-12:
        raise InputError(
            f"Every learner has the same score on the {outcome}, so it cannot show a difference."
        )
    return spread


def _has_history(rows: pl.DataFrame) -> bool:
    return not rows["after"].all()


def _explained(
    log: AnswerLog,
    rows: pl.DataFrame,
    learners: pl.DataFrame,
    outcome: str,
    arm: Codes,
    seed: int,
    progress: Progress,
) -> float:
    """The variance that history explains. Without any, practice before the test stands in."""
    if not _has_history(rows):
        if outcome != "test":
            return 0.0
        rows = rows.with_columns(after=since_first(TESTED))
    known = learners[outcome].is_not_null().to_numpy()
    learners = with_history(learners, log, rows, seed=seed, progress=progress).filter(known)
    values, arm = learners[outcome].to_numpy(), np.unique(arm[known], return_inverse=True)[1]
    covariates = best_adjustment(learners, values, arm)[1]
    adjusted = Regression(values, arm, covariates=covariates)
    return Regression(values, arm).left_out_error - adjusted.left_out_error


def _notes(learners: pl.DataFrame, outcome: str, units: Units, rate: float | None) -> Iterator[str]:
    if outcome not in LEARNING:
        yield (
            "This is rough: the log has no test, so the spread is a usual test's and nobody is "
            "taken to drop out. Test some learners and plan again. If the log has a test, mark it "
            "with --test COLUMN=VALUE."
        )
    if outcome == "probes":
        yield "The log has no test, so this is for each learner's share of probes right."
    if units.codes is not None and (count := units.codes.max() + 1) < _SURE_UNITS:
        yield (
            f"The log has only {count} values of {quoted(units.column)}, so how much they differ "
            "is uncertain, and the size could be out by half."
        )
    if rate is None:
        yield "The log does not show learners arriving over several days, so weeks are unknown."


def _to_log(units: Units) -> Iterator[str]:
    whose = f"the id of the {units.column}" if units.column else "the learner's id"
    yield f"arm, from the split on, as tutorlens.experiment.assign gives it for {whose}"
    yield "earlier answers, with no arm"
    yield "the same later test for every arm, with role test"
    yield "time and response_time" + (f", and {units.column}" if units.column else "")
