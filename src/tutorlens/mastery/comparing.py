"""`mastery compare`: one rule to ship beside the one in use, and a check on real answers."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.reading import read_log
from tutorlens.mastery import baselines
from tutorlens.mastery.applying import require_times_for
from tutorlens.mastery.baselines import Named, Trial, current_rule
from tutorlens.mastery.contest import FOLDS, RULES, Contest, figures_of, summarise
from tutorlens.mastery.fitted_rule import FittedRule
from tutorlens.mastery.fitting import fit_study, flat, forecast_of
from tutorlens.mastery.forecast import Forecast, share_interval
from tutorlens.mastery.labels import SOURCES, Labelled, label_runs
from tutorlens.mastery.rule import CONTINUE, MASTERED, Rule, as_rule
from tutorlens.mastery.runs import each_topic, lengths_of, named_for, practice_runs
from tutorlens.mastery.standard import (
    USUAL_CAP,
    USUAL_MARGIN,
    USUAL_RATE,
    Asked,
    Expected,
    Standard,
    check_cap,
    standard_of,
)
from tutorlens.mastery.study import Study, require_times
from tutorlens.model.fitting import fit_forms
from tutorlens.model.sequences import Floats, Sequences
from tutorlens.progress import Progress, silent
from tutorlens.results import Result

Row = Mapping[str, Any]

_SMALL_CLASS, _MOST_REPEATS = 50, 20
_OFF_SCALE = 0.05
_WORTHWHILE = 0.8
"""With no clear fall in either error, a change must leave at most this share of the questions."""


@dataclass(frozen=True, repr=False, eq=False)
class CompareResult(Result):
    """`switch` is by true level, as in `fit`. All else is by held-out learners' labels, and there
    `error` is the mean of `false_pass` and `false_hold`."""

    view = "mastery_compare"

    standard: Standard
    standard_for_fit: Standard
    """What to ask of `fit`. With `median`, it is the median over all practice answers, since the
    labels may come from easier or harder items than the topic's."""
    rule: Rule
    """The one that `switch` calls new: that given, or else what `fit` makes of this log."""
    switch: Row
    """`practice`; `current` and `new`, each with the figures that `fit` states and their check
    `on_labels`; their `change`; and a `verdict`: `switch`, `trade`, `keep` or `withheld`."""
    protocol: Row
    """`max_questions`, `labels`, `folds`, `repeats`, `seed`, `topics`, and the number of `learners`
    (one for each learner and topic), of whom `below` and `above` lie beyond the margin."""
    summary: tuple[Row, ...]
    """For each rule: `lowest_error`, `questions_at_lowest_error`, `questions_at_streak_error` (None
    where it never gets there) and `error_at_3_to_15_questions`."""
    best_streak: Row
    """The row of `rules` for the streak with the lowest error."""
    rules: tuple[Row, ...]
    """For each setting tried: `rule`, `setting`, `questions`, `error` and the two rates."""
    tuned: tuple[Row, ...]
    """For each `rule` and `question_cost`, the same figures for the setting that did best on other
    learners."""
    references: tuple[Row, ...]
    """Passing everyone and holding everyone, shaped like `rules`."""
    warnings: tuple[str, ...]
    log: Row
    notes: tuple[str, ...]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.rules))

    def to_dict(self) -> dict[str, Any]:
        tables = ("summary", "rules", "tuned", "references")
        return {
            "log": dict(self.log),
            "standard": self.standard.model_dump(),
            "standard_for_fit": self.standard_for_fit.model_dump(),
            "protocol": dict(self.protocol),
            "best_streak": dict(self.best_streak),
            **{name: [dict(row) for row in getattr(self, name)] for name in tables},
            "switch": dict(self.switch),
            "warnings": list(self.warnings),
            "notes": list(self.notes),
        }


def compare(
    log: Any,
    *,
    accuracy: float | None = None,
    score: float | None = None,
    time_limit: float | None = None,
    median: bool = False,
    margin: float | None = None,
    max_questions: int | None = None,
    labels: str | None = None,
    current: Rule | str | os.PathLike[str] | None = None,
    rule: Rule | str | os.PathLike[str] | None = None,
    practice: bool | None = None,
    repeats: int = 1,
    model: object | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> CompareResult:
    """What changing from the `current` rule to `rule` would do, and how every kind of rule fares.

    Without `rule`, it is what `fit` makes of the log. Without `current`, it is the streak that cut
    the log, or else the best one. The standard is given as for `fit`, or is the `median` label, or
    else that of `rule`. In the check, rules see a learner's first `max_questions` answers (30, or
    fewer on a short log) and are judged by `labels`: "test" rows, "probes" or "later" answers,
    whichever the log has first.
    """
    new = None if rule is None else as_rule(rule)
    if median and (accuracy is not None or score is not None):
        raise InputError("--median sets the standard. Leave out --accuracy and --score.")
    asked = Asked(
        false_pass=USUAL_RATE, false_hold=USUAL_RATE, max_questions=USUAL_CAP, practice=False
    )
    if isinstance(new, FittedRule):
        asked, own = new.asked, new.standard
        margin = own.margin if margin is None else margin
        practice = asked.practice if practice is None else practice
        if accuracy is None and score is None and time_limit is None:
            accuracy, score, time_limit = own.accuracy, own.score, own.time_limit
    if median:
        accuracy, score = (0.5, None) if time_limit is None else (None, 0.5)
    standard = standard_of(accuracy, score, time_limit, USUAL_MARGIN if margin is None else margin)
    old = None if current is None else current_rule(current, time_limit)
    if max_questions is not None:
        check_cap(max_questions)
    if repeats not in range(1, _MOST_REPEATS + 1):
        raise InputError(f"--repeats is {repeats}. Give a whole number from 1 to {_MOST_REPEATS}.")

    log = read_log(log)
    sequences = Sequences.of(log)
    require_times(standard, practice_runs(log, sequences))
    if new is not None:
        require_times_for(new, log.has("response_time"))
    labelled = label_runs(
        log, sequences, time_limit=time_limit, horizon=max_questions, source=labels, seed=seed
    )
    seen, for_fit = labelled.seen, standard
    if median:
        standard = _at_median(standard, labelled.label, 12)
        # As a command will spell it.
        for_fit = _at_median(standard, labelled.overall, 3)
    contest = Contest(labelled, standard)
    sizes = dict(zip(("below", "above"), (int(one.sum()) for one in contest.sides), strict=True))
    for side in (side for side, size in sizes.items() if not size):
        raise InputError(
            f"No learner's {SOURCES[labelled.source]} are more than the margin {side} {standard}; "
            f"their median is {np.median(labelled.label):.2f}. Give another standard or a smaller "
            f"--margin{'' if median else ', or use --median'}."
        )

    progress("Comparing mastery rules", 0)
    hashes = log.learner_hashes(seed)
    blind = fit_forms(sequences.take(np.sort(seen.place)), hashes, seed=seed, corrected=False)
    learner = log.codes("learner")[seen.place[seen.starts[:-1]]]
    tried, tuned = contest.run(blind.forms[0], hashes[learner], repeats, seed)
    streak = min((row for row in tried if row["rule"] == "streak"), key=lambda row: row["error"])

    study = Study.of(log, for_fit, asked.max_questions, model, seed, progress)
    practice, reason = study.purpose(practice)
    asked = asked.model_copy(update={"practice": practice})
    old = old or study.cut_by or _streak_named(streak["setting"], time_limit)
    if new is None:
        new = fitted = fit_study(study, asked, reason, old, progress).rule
        stated: Any = fitted.current, fitted.expected
    else:
        stated = _forecasts(study, asked, old, new, progress)
    doubts = [
        f"Only {size} learner(s) are {side} the standard by more than the margin, so the error "
        f"rates are rough. {_SMALL_CLASS} or more are needed: "
        + ("try a smaller --margin, or a larger log." if median else "try --median.")
        for side, size in sizes.items()
        if size < _SMALL_CLASS
    ]
    if study.cut:
        doubts.append(
            "A mastery rule cut these runs short, so the learners who have labels are not typical, "
            "and every figure by labels is biased. `tutorlens mastery fit` allows for the cut."
        )
    trials = old.trial(seen), _ended_early(new, seen, practice)
    names = old.name, "the fitted rule" if rule is None else "the new rule"
    sides = [
        _described(name, expected) | {"on_labels": _on_labels(trial, contest, practice)}
        for name, expected, trial in zip(names, stated, trials, strict=True)
    ]
    return CompareResult(
        standard=standard,
        standard_for_fit=for_fit,
        rule=new,
        switch={
            "practice": practice,
            "fitted": rule is None,
            **_switch(sides[0], sides[1], bool(doubts)),
        },
        protocol={
            "max_questions": labelled.horizon,
            "labels": labelled.source,
            "folds": FOLDS,
            "repeats": repeats,
            "seed": seed,
            "topics": [name for name, _ in each_topic(seen)],
            "learners": len(learner),
            **sizes,
        },
        summary=tuple(summarise(name, tuned[name], streak["error"]) for name in RULES),
        best_streak=streak,
        rules=tuple(tried),
        tuned=tuple(row for rows in tuned.values() for row in rows),
        references=(
            {"rule": "pass_everyone", "setting": "", **figures_of(0, 1, 0)},
            {"rule": "hold_everyone", "setting": "", **figures_of(0, 0, 1)},
        ),
        warnings=(*doubts, *labelled.warnings, *_mismatches(labelled, new, for_fit)),
        log=log.summary(),
        notes=log.notes,
    )


def _at_median(standard: Standard, levels: Floats, digits: int) -> Standard:
    """Kept far enough from 0 and 1 for a learner to lie beyond the margin on either side."""
    edge = min(standard.margin + 0.01, 0.5)
    middle = float(np.median(levels).clip(edge, 1 - edge).round(digits))
    return standard.model_copy(update={"score" if standard.time_limit else "accuracy": middle})


def _mismatches(labelled: Labelled, rule: Rule, standard: Standard) -> Iterator[str]:
    label, overall = labelled.label.mean(), labelled.overall.mean()
    if abs(label - overall) > _OFF_SCALE:
        stricter, errors = ("stricter", "passes") if label < overall else ("milder", "holds")
        yield (
            f"The {SOURCES[labelled.source]} average {label:.2f}, and all practice answers "
            f"{overall:.2f}. So the same standard is {stricter} by these labels than in "
            f"`mastery fit`, and a rule fitted to it shows more false {errors} by them."
        )
    if isinstance(rule, FittedRule) and str(rule.standard) != str(standard):
        yield (
            f"The new rule was fitted for {rule.standard}, and is judged here by another "
            "standard, so its errors are not those that it was fitted to keep."
        )


def _streak_named(setting: str, time_limit: float | None) -> Named:
    def trial(runs: Sequences) -> Trial:
        length = int(setting.split()[0])
        every = baselines.streak(runs, [(length, length)], time_limit)
        own = [every.settings.index(setting)]
        return replace(every, questions=every.questions[own], passed=every.passed[own])

    return Named(setting, trial)


def _forecasts(
    study: Study, asked: Asked, old: Named, new: Rule, progress: Progress
) -> list[Expected]:
    """On the learners that `fit` simulates, so that both state the same of the same file."""
    named = Named.saved("", new)

    def both(name: str) -> list[Forecast]:
        if not new.covers(next(each_topic(named_for(new, study.topics[name])))[0]):
            return []
        judge, _ = study.judge(name, asked.practice)
        return [forecast_of(one, judge) for one in (old, named)]

    found = [pair for pair in study.each(both, progress) if pair]
    if not found:
        raise InputError("The rule has none of the log's topics. Check --column topic=NAME.")
    return [Forecast.total(parts).expected(asked) for parts in zip(*found, strict=True)]


def _ended_early(rule: Rule, seen: Sequences, practice: bool) -> Trial:
    """A test that is undecided when the seen answers end passes those who are likely masters."""
    runs = named_for(rule, seen)
    for topic in (name for name, _ in each_topic(runs) if not rule.covers(name)):
        raise InputError(f"The rule has no topic {topic!r}. Name those to compare with --topic.")
    found = rule.decide_runs(runs)
    likely = (found.decision == CONTINUE) & (found.probability >= 0.5) & (not practice)
    return Trial([""], found.questions[None], ((found.decision == MASTERED) | likely)[None])


def _on_labels(trial: Trial, contest: Contest, practice: bool) -> dict[str, float]:
    """The purpose's own two rates. In practice, one who is still at work has not been held."""
    [questions], [passed], (below, above) = trial.questions, trial.passed, contest.sides
    held = ~passed & (questions < lengths_of(contest.labelled.seen)) if practice else ~passed
    wrong = {"false_pass": below[passed] if practice else passed[below], "false_hold": held[above]}
    shares = {rate: float(each.sum() / max(len(each), 1)) for rate, each in wrong.items()}
    found = figures_of(questions.mean(), *shares.values())
    for rate, share in shares.items():
        found[f"{rate}_low"], found[f"{rate}_high"] = share_interval(share, len(wrong[rate]))
    return found


def _described(name: str, expected: Expected) -> dict[str, Any]:
    row = flat(expected)
    pace = row["minutes"] and row["minutes"] / row["questions"]
    groups = {
        group: {"share": share, "questions": length, "minutes": pace and length and pace * length}
        for group, share, length in (
            ("passed", row["passed"], row["questions_if_passed"]),
            ("held", 1 - row["passed"], row["questions_if_held"]),
        )
    }
    return {"name": name, **row, "error": (row["false_pass"] + row["false_hold"]) / 2, **groups}


def _switch(current: Row, new: Row, doubtful: bool) -> dict[str, Any]:
    change = {}
    for name in ("questions", "false_pass", "false_hold"):
        change[name] = gap = new[name] - current[name]
        for end, other, sign in (("_low", "_high", -1), ("_high", "_low", 1)):
            reach = math.hypot(new[name + end] - new[name], current[name + other] - current[name])
            change[name + end] = gap + sign * reach
    rates = ("false_pass", "false_hold")
    fewer_errors = any(change[f"{rate}_high"] < 0 for rate in rates)
    more_errors = any(change[f"{rate}_low"] > 0 for rate in rates)
    if doubtful:
        verdict = "withheld"
    elif not fewer_errors and new["questions"] > _WORTHWHILE * current["questions"]:
        verdict = "keep"
    else:
        verdict = "trade" if more_errors or change["questions_low"] > 0 else "switch"
    return {"current": current, "new": new, "change": change, "verdict": verdict}
