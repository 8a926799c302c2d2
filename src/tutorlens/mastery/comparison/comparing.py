"""Compare stopping rules on a log, after Pelanek and Rihak (2017)."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tutorlens.errors import InputError
from tutorlens.log.reading import read_log
from tutorlens.mastery.applying import named_for
from tutorlens.mastery.comparison import baselines
from tutorlens.mastery.comparison.baselines import Trial
from tutorlens.mastery.comparison.labels import SOURCES, Labelled, label_runs, scores
from tutorlens.mastery.comparison.ours import default_rule
from tutorlens.mastery.comparison.result import CompareResult
from tutorlens.mastery.comparison.scoring import Classes, Score, figures, summarise
from tutorlens.mastery.comparison.switching import (
    Fared,
    Named,
    changes,
    current_rule,
    describe,
    ended_at,
)
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.default.stored import Standard
from tutorlens.mastery.rule import Rule, as_rule
from tutorlens.mastery.runs import Runs, practice_runs
from tutorlens.mastery.sampling import fitting_sheet
from tutorlens.mastery.settings import USUAL_MARGIN, check_cap, require_times, standard_of
from tutorlens.mastery.sheet import Flags, Floats, Ints, Sheet
from tutorlens.progress import Progress, silent
from tutorlens.stats.sampling import fractions

FOLDS = 5
RULES = ("default", "sprt", "bkt", "moving_average", "streak", "paper")
_SMALL_CLASS, _MOST_REPEATS = 50, 20
_OFF_SCALE = 0.05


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
    repeats: int = 1,
    seed: int = 0,
    progress: Progress = silent,
) -> CompareResult:
    """Questions against errors on held-out learners, for the default rule and the usual ones.

    Rules see a learner's first `max_questions` answers (30, or fewer on a short log), and are
    judged by `labels`: "test" rows where the log has them, else "later" answers, or "probes".
    The standard is given as for `fit`, or is the `median` label, or else that of `rule`.
    `current` (such as "streak:3") and `rule` add what switching between them would change.
    """
    new = None if rule is None else as_rule(rule)
    old = None if current is None else current_rule(current)
    if median and (accuracy is not None or score is not None):
        raise InputError("--median sets the standard. Leave out --accuracy and --score.")
    if isinstance(new, DefaultRule):
        margin = new.standard.margin if margin is None else margin
        if accuracy is None and score is None and time_limit is None:
            own = new.standard
            accuracy, score, time_limit = own.accuracy, own.score, own.time_limit
    if median:
        accuracy, score = (0.5, None) if time_limit is None else (None, 0.5)
    standard = standard_of(accuracy, score, time_limit, USUAL_MARGIN if margin is None else margin)
    if max_questions is not None:
        check_cap(max_questions)
    if repeats not in range(1, _MOST_REPEATS + 1):
        raise InputError(f"--repeats is {repeats}. Give a whole number from 1 to {_MOST_REPEATS}.")

    log = read_log(log)
    runs = practice_runs(log)
    require_times(standard, runs.timed)
    labelled = label_runs(
        log, runs, time_limit=time_limit, horizon=max_questions, source=labels, seed=seed
    )
    members = np.concatenate(list(labelled.topics.values()))
    for_fit = standard
    if median:
        standard = _at_median(standard, labelled.label[members])
        for_fit = _at_median(standard, labelled.overall[members])
    contest = _Contest.of(runs, labelled, members, standard, median)
    classes = contest.classes

    with threadpool_limits(1):
        hashes = log.learner_hashes(seed)[runs.learner[members]]
        results = contest.run(hashes, repeats, seed, progress)
        switch = None if new is None and old is None else contest.switch(old, new)
    tried = [row for name in RULES for row in results[name].tried_rows(name)]
    tuned = {name: results[name].tuned_rows(name) for name in RULES}
    streak = min((row for row in tried if row["rule"] == "streak"), key=lambda row: row["error"])
    sizes = {"below": int(classes.below.sum()), "above": int(classes.above.sum())}
    small = [
        f"Only {size} learner(s) are {side} the standard by more than the margin, so the error "
        f"rates are rough. {_SMALL_CLASS} or more are needed: "
        + ("try a smaller --margin, or a larger log." if median else "try --median.")
        for side, size in sizes.items()
        if size < _SMALL_CLASS
    ]
    return CompareResult(
        standard=standard,
        standard_for_fit=for_fit,
        protocol={
            "max_questions": labelled.horizon,
            "labels": labelled.source,
            "folds": FOLDS,
            "repeats": repeats,
            "seed": seed,
            "topics": list(labelled.topics),
            "learners": len(members),
            **sizes,
        },
        summary=tuple(summarise(name, tuned[name], streak["error"]) for name in RULES),
        best_streak=streak,
        rules=tuple(tried),
        tuned=tuple(row for rows in tuned.values() for row in rows),
        references=(
            {"rule": "pass_everyone", "setting": "", **figures(0, 1, 0)},
            {"rule": "hold_everyone", "setting": "", **figures(0, 0, 1)},
        ),
        switch=switch,
        warnings=(
            *small,
            *labelled.warnings,
            *_off_scale(labelled, members),
            *_handicaps(new, for_fit, labelled.horizon),
        ),
        log=log.summary(),
        notes=log.notes,
    )


def _at_median(standard: Standard, levels: Floats) -> Standard:
    """Kept far enough from 0 and 1 for a learner to lie beyond the margin on either side."""
    edge = min(standard.margin + 0.01, 0.5)
    middle = float(np.median(levels).clip(edge, 1 - edge))
    return standard.model_copy(update={"score" if standard.time_limit else "accuracy": middle})


def _off_scale(labelled: Labelled, members: Ints) -> Iterator[str]:
    label, overall = labelled.label[members].mean(), labelled.overall[members].mean()
    if abs(label - overall) > _OFF_SCALE:
        stricter, errors = ("stricter", "passes") if label < overall else ("milder", "holds")
        yield (
            f"The {SOURCES[labelled.source]} average {label:.2f}, and all practice answers "
            f"{overall:.2f}. So the same standard is {stricter} here than in `mastery fit`, and a "
            f"rule fitted to it shows more false {errors} here."
        )


def _handicaps(rule: Rule | None, standard: Standard, horizon: int) -> Iterator[str]:
    if isinstance(rule, DefaultRule):
        if str(rule.standard) != str(standard):
            yield (
                f"The new rule was fitted for {rule.standard}, and is judged here by another "
                "standard, so its errors are not those that it was fitted to keep."
            )
        cap = max(len(topic.questions) for topic in rule.topics.values())
        if cap > horizon:
            yield (
                f"The new rule may ask {cap} questions, and is made to decide here at {horizon}, "
                "so it looks a little shorter and less accurate than it is."
            )


@dataclass(frozen=True, eq=False)
class _Contest:
    """The compared runs, topic after topic."""

    runs: Runs
    labelled: Labelled
    members: Ints
    standard: Standard
    seen: Sheet
    worth: Floats
    classes: Classes

    @classmethod
    def of(
        cls, runs: Runs, labelled: Labelled, members: Ints, standard: Standard, median: bool = False
    ) -> "_Contest":
        labels = labelled.label[members]
        # A label exactly at the margin's edge is within it, whatever the rounding.
        gap, margin = labels - standard.level, standard.margin + 1e-9
        classes = Classes(gap < -margin, gap > margin)
        for side, found in vars(classes).items():
            if not found.any():
                raise InputError(
                    f"No learner's {SOURCES[labelled.source]} are more than the margin {side} "
                    f"{standard}; their median is {np.median(labels):.2f}. Give another standard "
                    f"or a smaller --margin{'' if median else ', or use --median'}."
                )
        seen = Sheet.of(runs, members, labelled.horizon)
        worth = scores(seen.correct.astype(float), seen.seconds, standard.time_limit)
        return cls(runs, labelled, members, standard, seen, worth, classes)

    def topics(self) -> Iterator[tuple[Ints, Flags]]:
        for sample in self.labelled.topics.values():
            yield sample, self.runs.topic[self.members] == self.runs.topic[sample[0]]

    def run(self, hashes: Any, repeats: int, seed: int, progress: Progress) -> dict[str, Score]:
        seen, worth, level = self.seen, self.worth, self.standard.level
        progress("Comparing mastery rules", 0)
        spread = max(float(worth[seen.answered].std()), 0.05)
        first_answers = self.runs.select(self.members, self.labelled.horizon)
        trials = {
            "streak": baselines.streak(seen, list(baselines.STREAKS), self.standard.time_limit),
            "moving_average": baselines.moving_average(seen, worth, baselines.AVERAGES),
            "sprt": baselines.sprt(seen, worth, level, spread),
            "paper": baselines.paper(first_answers, level, self.standard.time_limit),
        }
        results: dict[str, Score] = {}
        for done, (repeat, fold) in enumerate(product(range(repeats), range(FOLDS)), start=1):
            held_out = (fractions(hashes, repeat + 1) * FOLDS).astype(int) == fold
            trials |= self._fitted(held_out, np.random.default_rng([seed, repeat, fold]))
            for name, trial in trials.items():
                score = results.setdefault(name, Score(trial.settings))
                score.add_fold(trial, self.classes, held_out)
            progress("Comparing mastery rules", done / (repeats * FOLDS))
        return results

    def _fitted(self, held_out: Flags, random: np.random.Generator) -> dict[str, Trial]:
        """The rules that learn from a log, each topic's fitted on the learners not held out."""
        horizon, ours, tracing = self.labelled.horizon, [], []
        for sample, in_topic in self.topics():
            training = sample[~held_out[in_topic]]
            judged = Sheet.of(self.runs, sample, horizon)
            sheet = fitting_sheet(self.runs, training, horizon)
            labels = self.labelled.label[training[: sheet.runs]]
            ours.append(default_rule(sheet, labels, judged, self.standard, horizon, random))
            fitted = baselines.fit_tracing(Sheet.of(self.runs, training, horizon))
            thresholds = list(baselines.TRACING_THRESHOLDS)
            tracing.append(baselines.knowledge_tracing(judged, fitted, thresholds))
        return {"default": _side_by_side(ours), "bkt": _side_by_side(tracing)}

    def switch(self, old: Named | Rule | None, new: Rule | None) -> dict[str, Any]:
        before, after = (None if one is None else self._fared(one) for one in (old, new))
        return {
            "current": before and describe(before, self.seen, self.classes),
            "new": after and describe(after, self.seen, self.classes),
            "change": before and after and changes(before, after, self.classes),
        }

    def _fared(self, rule: Named | Rule) -> Fared:
        if isinstance(rule, Rule):
            runs = named_for(rule, self.runs.select(self.members, self.labelled.horizon))
            for topic in runs.by_topic():
                if not rule.covers(topic):
                    raise InputError(
                        f"The rule has no topic {topic!r}. Name the topics to compare with --topic."
                    )
            if isinstance(rule, DefaultRule):
                rule = ended_at(rule, self.labelled.horizon)
            trial = baselines.saved_rules(runs, {f"the {rule.kind} rule": rule})
        elif rule.rule == "streak":
            trial = baselines.streak(self.seen, [int(rule.numbers[0])])
        elif rule.rule == "moving_average":
            kept, threshold = rule.numbers
            trial = baselines.moving_average(self.seen, self.worth, [(kept, threshold)])
            trial = replace(trial, settings=[f"moving average, {trial.settings[0]}"])
        else:
            sheets = (self.seen.select(in_topic) for _, in_topic in self.topics())
            trial = _side_by_side(
                [
                    baselines.knowledge_tracing(one, baselines.fit_tracing(one), [*rule.numbers])
                    for one in sheets
                ]
            )
            trial = replace(trial, settings=[f"knowledge tracing {trial.settings[0]}"])
        return Fared(trial.settings[0], trial.questions[0], trial.passed[0])


def _side_by_side(trials: list[Trial]) -> Trial:
    return Trial(
        trials[0].settings,
        np.hstack([one.questions for one in trials]),
        np.hstack([one.passed for one in trials]),
    )
