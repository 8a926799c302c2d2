"""`experiment analyse`: did the change work?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.experiment import checks
from tutorlens.experiment.assigning import shares_of
from tutorlens.experiment.deciding import NO_MEASURE, decide, figure
from tutorlens.experiment.effects import effects_on, factors_on
from tutorlens.experiment.history import with_history
from tutorlens.experiment.outcomes import (
    LEARNING,
    OUTCOMES,
    Outcome,
    beside,
    learner_outcomes,
    marked_rows,
    own_outcome,
)
from tutorlens.experiment.result import Check, Effect, ExperimentResult
from tutorlens.experiment.trial import FEWEST_IN_ARM, MOST_ARMS, Trial, arm_codes, likely_control
from tutorlens.experiment.units import (
    Units,
    find_units,
    learner_groups,
    named_unit,
    read_with_groups,
    units_by,
)
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.cells import listed, quoted
from tutorlens.progress import Progress, silent

_OWN = "own"
_OTHER_ITEMS = "That compares different items."


def analyse(
    log: Any,
    *,
    control: str | None = None,
    unit: str | None = None,
    outcome: str | None = None,
    lower_is_better: bool = False,
    shares: Mapping[str, float] | None = None,
    same_within: float | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ExperimentResult:
    """Compare the arms of an A/B test, as learners were assigned to them.

    Args:
        log: What `read_log` returned, or anything that it reads. It needs an `arm` column. A
            learner's rows before their first with an arm are history, which narrows the intervals.
        control: The arm to compare with. By default one named like a control, or else the first.
        unit: The column that was assigned, such as a class, or `"learner"`. By default it is found.
        outcome: What decides: a column of numbers, or one of the outcomes. By default the test, or
            else the probes.
        lower_is_better: For a column such as errors or time.
        shares: Each arm's share of the learners, where the split was meant to be uneven.
        same_within: The largest difference in that outcome that does not matter.
        reading: Keywords of `read_log`, for a log that has not been read yet.
    """
    if same_within is not None and not 0 <= same_within < math.inf:
        raise InputError(f"--same-within is {same_within}. Give 0 or more, such as 0.02.")
    progress("Reading the log", 0.0)
    log = read_with_groups(log, reading, unit, outcome)
    rows = marked_rows(log)
    learners = learner_outcomes(rows)
    arms, notes = _arms(log, learners, None if control is None else str(control))
    if unassigned := len(log.names("learner")) - learners.height:
        notes.append(f"Learners with no arm are left out: {unassigned:,}.")
    shares = shares_of({str(arm): share for arm, share in shares.items()}) if shares else None
    if shares and not set(arms) <= set(shares):
        raise InputError(f"Give a share for each of the arms: {listed(arms)}.")
    own = None if outcome is None else own_outcome(log, rows, outcome)
    if lower_is_better and own is None:
        raise InputError("--lower-is-better is for a column of your own, named by --outcome.")
    learners = learners.filter(pl.col("arm").is_in(arms))
    learners = learners if own is None else beside(learners, own)
    outcomes = _outcomes(learners, outcome, lower_is_better)
    lead = outcomes[0] if outcome or outcomes[0].name in LEARNING else None

    further = {name: cells for name, cells in log.extra.to_dict().items() if name != outcome}
    groups = further if unit is None else named_unit(log, unit)
    learners = beside(learners, learner_groups(rows, groups))
    units = Units()
    if groups:
        units = (
            units_by(learners, unit) if unit else find_units(learners, arm_codes(learners, arms))
        )
    learners = with_history(learners, log, rows, seed=seed, progress=progress, modelled=bool(lead))
    trial = Trial(learners, arms, units)

    progress("Comparing the arms", 0.9)
    effects, found = judged(trial, rows, outcomes, lead, shares, same_within, seed)
    decision = decide(trial, lead, effects, found) if lead else NO_MEASURE
    names = {one.name: str(outcome) if one.name == _OWN else one.name for one in outcomes}
    return ExperimentResult(
        decision=decision,
        outcome=names[lead.name] if lead else None,
        control=arms[0],
        unit=units.column or "learner",
        effects=tuple(replace(one, outcome=names[one.outcome]) for one in effects),
        factors=tuple(factors_on(trial, lead) if lead else ()),
        arms=tuple(_sizes(trial)),
        checks=tuple(found),
        outcomes={names[one.name]: asdict(replace(one, name=names[one.name])) for one in outcomes},
        notes=(*_notes(trial, effects[0], found=unit is None), *notes),
        log=log.summary(),
        settings={
            "control": control,
            "unit": unit,
            "outcome": outcome,
            "lower_is_better": lower_is_better,
            "shares": shares,
            "same_within": same_within,
            "seed": seed,
        },
        reading_notes=log.notes,
    )


analyze = analyse


def judged(
    trial: Trial,
    rows: pl.DataFrame,
    outcomes: Sequence[Outcome],
    lead: Outcome | None,
    shares: Mapping[str, float] | None = None,
    same_within: float | None = None,
    seed: int = 0,
) -> tuple[list[Effect], list[Check]]:
    """The effects, less any verdict that a failed check puts in doubt, and the checks."""
    others = [each for one in outcomes if one != lead for each in effects_on(trial, one)]
    found = [checks.split_sizes(trial, shares), checks.balance(trial), checks.two_arms(trial)]
    if lead is None:
        return others, [one for one in found if one]
    effects = [
        checks.with_dropout_bounds(trial, one) for one in effects_on(trial, lead, same_within)
    ]
    found.append(dropout := checks.dropout(trial, lead))
    if not dropout.passed:
        effects = [_within_bounds(one, lead) for one in effects]
    if lead.name in LEARNING:
        found.append(items := checks.same_items(trial, rows, lead.name, seed))
        if items.blocks:
            effects = [replace(one, verdict="unknown", reason=_OTHER_ITEMS) for one in effects]
    return effects + others, [one for one in found if one]


def _within_bounds(effect: Effect, outcome: Outcome) -> Effect:
    low, high = effect.dropout_low, effect.dropout_high
    if low is None or high is None or effect.verdict == "unknown":
        return effect
    holds = {"higher": low > 0, "lower": high < 0, "same": max(-low, high) <= effect.same_within}
    if holds[effect.verdict]:
        return effect
    ends = " to ".join(figure(one, outcome.unit) for one in (low, high))
    return replace(effect, verdict="unknown", reason=f"Allowing for dropout, it is {ends}.")


def _arms(
    log: AnswerLog, learners: pl.DataFrame, control: str | None
) -> tuple[list[str], list[str]]:
    """Those that can be compared, with the control first, and notes."""
    sizes = dict(sorted(learners["arm"].value_counts().rows()))
    if not sizes:
        others = f" Its other columns are {listed(log.extra.columns)}." if log.extra.width else ""
        raise InputError(
            "The log has no arms, so there is nothing to compare. Name the column that holds "
            f"each learner's arm with --column arm=COLUMN.{others}"
        )
    if len(sizes) == 1:
        later = " Some change arm later, but each counts in their first."
        raise InputError(
            f"Every learner with an arm starts in the one arm {listed(sizes)}, and a comparison "
            f"needs two.{later * learners['switched'].any()} Name the control's arm on its rows "
            "too, and leave the arm empty only on rows from before the split."
        )
    if len(sizes) > MOST_ARMS:
        raise InputError(
            f"The log has {len(sizes):,} arms, past the limit of {MOST_ARMS}. "
            "Name the right column with --column arm=COLUMN."
        )
    if control is not None and control not in sizes:
        raise InputError(f"There is no arm {quoted(control)} for --control. Use: {listed(sizes)}.")
    arms = [arm for arm, size in sizes.items() if size >= FEWEST_IN_ARM]
    small = "; ".join(
        f"{quoted(arm)} has only {size} learner{'s' * (size > 1)}"
        for arm, size in sizes.items()
        if arm not in arms
    )
    if len(arms) < 2 or (control is not None and control not in arms):
        raise InputError(
            f"Arm {small}, too few to compare. An arm needs {FEWEST_IN_ARM} for an interval, and "
            "far more for a useful one: `tutorlens experiment plan` says how many."
        )
    notes = [f"Arm {small}: too few to compare, so left out."] if small else []
    if (control := control or likely_control(arms)) is None:
        control = arms[0]
        notes.append(f"{quoted(control)} is taken as the control. --control names another.")
    return [control, *(arm for arm in arms if arm != control)], notes


def _outcomes(learners: pl.DataFrame, asked: str | None, lower_is_better: bool) -> list[Outcome]:
    """Those that the log has, with the one that decides first."""
    known = [one for one in OUTCOMES.values() if learners[one.name].count()]
    if learners["test"].count() and asked != "probes":
        known = [one for one in known if one.name != "probes"]
    if asked is None:
        return known
    if asked == "practice_accuracy" and _OWN not in learners.columns:
        raise InputError(
            "Practice accuracy cannot decide, since a tutor raises it by asking easier questions. "
            "It is shown without --outcome."
        )
    lead = (
        Outcome(_OWN, asked, "plain", lower_is_better)
        if _OWN in learners.columns
        else OUTCOMES[asked]
    )
    if not learners[lead.name].count():
        raise InputError(f"The outcome {quoted(asked)} has no value after the split.")
    return [lead, *(one for one in known if one.name != asked)]


def _sizes(trial: Trial) -> Iterator[dict[str, Any]]:
    everyone = trial.compare("questions")
    for arm, learners, units in zip(trial.arms, everyone.learners, everyone.units, strict=True):
        yield {"arm": arm, "learners": int(learners), "units": int(units)}


def _notes(trial: Trial, first: Effect, *, found: bool) -> Iterator[str]:
    if trial.units.codes is not None:
        why = " Its learners share an arm; --unit overrides this." if found else ""
        count = trial.units.codes.max() + 1
        yield f"The unit is {quoted(trial.units.column)}, of which there are {count:,}.{why}"
    ends = first.low, first.high, first.unadjusted_low, first.unadjusted_high
    if first.adjusted_by and None not in ends:
        low, high, plain_low, plain_high = (float(one or 0) for one in ends)
        yield (
            f"Differences are adjusted for history from before the split, by {first.adjusted_by}. "
            f"The first interval is {(high - low) / (plain_high - plain_low or 1):.2f} of its "
            "plain width."
        )
    if pretested := trial.learners["pretested"].sum():
        yield (
            f"For {pretested:,} of the learners, the test includes rows from before any practice. "
            "If those are a pre-test, leave their arm empty, and they count as history."
        )
