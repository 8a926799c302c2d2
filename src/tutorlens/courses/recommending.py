"""`recommend`: search on one half of the learners, and forecast on the other."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tutorlens.auditing.settings import seconds_in
from tutorlens.courses import search
from tutorlens.courses.course import Course, Logged
from tutorlens.courses.describing import describe
from tutorlens.courses.forecast import MARKS, WORLDS, Outcomes
from tutorlens.courses.judging import Judge
from tutorlens.courses.packing import as_file
from tutorlens.courses.result import CurvePoint, Mastery, Recommendation
from tutorlens.courses.rollout import Stage
from tutorlens.courses.search import Ground
from tutorlens.errors import InputError
from tutorlens.log.reading import read_log
from tutorlens.mastery.rule import as_rule
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, plausible_models
from tutorlens.model.fitting import FEWEST_LEARNERS, MOST_ROWS, fit_forms, sampled, why_no_model
from tutorlens.model.learning import gaps_since, is_checked
from tutorlens.model.sequences import Mask, Sequences, catalogue_of
from tutorlens.policies.eligibility import find_eligibility
from tutorlens.policies.order import Prerequisites, read_prerequisites
from tutorlens.policies.selector import Forecast
from tutorlens.progress import Progress, silent
from tutorlens.stats.sampling import fractions
from tutorlens.words import duration
from tutorlens.workers.threads import local_workers

MOST_COURSES = 12
MOST_MINUTES = 3000
_FEWEST_FOR_A_VERDICT = 30
_HALF_SALT = 7301
_FARTHEST_REACH = 8
"""A verdict needs the log to check a delay this many times shorter than the one asked for."""
_NUDGING_ROUNDS, _NUDGING_STEP = 4, 0.05
_NOTABLE_COST = 0.01  # of the items known today


def recommend(
    log: Any,
    *,
    delay: float | str = "7d",
    minutes: float | None = None,
    explore: float = 0.1,
    rule: Any = None,
    prerequisites: str | os.PathLike[str] | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Recommendation:
    """Find a way of choosing questions under which learners know more for the same time.

    Args:
        log: What `read_log` returned, or anything that it reads.
        delay: How long after the last sitting knowledge is counted: seconds, or `12h`, `7d`.
        minutes: Each learner's practice in a topic, in all. By default, what they logged.
        explore: The share of choices that the policy makes at random.
        rule: A mastery rule, or its file, to forecast together with the policy.
        prerequisites: A table of `item,prerequisite`, as an audit takes.
        reading: Keywords of `read_log`, for a log that has not been read yet.
    """
    delay = seconds_in(delay)
    _require_within("--delay", delay, 0, 10 * 365 * 86_400, "seconds")
    _require_within("--explore", explore, 0, 1, "a share")
    if minutes is not None:
        _require_within("--minutes", minutes, 0.5, MOST_MINUTES, "minutes")
    rule = None if rule is None else as_rule(rule)
    order = None if prerequisites is None else read_prerequisites(os.fspath(prerequisites))
    progress("Reading the log", 0.0)
    log = read_log(log, **(reading or {}))
    if minutes is not None and not log.has("time"):
        raise InputError("--minutes needs a clock, and the log has none. Leave it out.")
    if order:
        entries = list(catalogue_of(log, lone_concepts=True).entries())
        order.require_known(pl.DataFrame(entries, ["topic", "item", "concept"], orient="row"))
    rows, hashes, rng = Sequences.of(log), log.learner_hashes(seed), np.random.default_rng(seed)
    counted_after = delay if rows.timed else eq.SITTING_BREAK

    halves = _halves(sampled(rows, hashes, MOST_ROWS), hashes)
    fits = [
        fit_forms(half, hashes, seed=seed, corrected=False, progress=_part(progress, at / 6, 1 / 6))
        for at, half in enumerate(halves)
    ]
    model = fits[0].forms[0]
    courses = _courses(rows, model, order, counted_after)
    rolled = _largest(courses, halves)
    # The search must do well under every form that may be true. The range allows for an error of
    # form in itself, so there the forms that held-out learners disfavour count for less.
    sharpened = [replace(form, share=form.share**2) for form in fits[1].forms]
    searched = [_ground(one, halves[0], fits[0].forms, 1, minutes, rng) for one in rolled]
    tested = [_ground(one, halves[1], sharpened, MARKS, minutes, rng) for one in rolled]
    if rule and not (ruled := [one for one in tested if rule.covers(one.stage.course.topic)]):
        raise InputError(
            "--rule decides in none of the log's largest topics. Give this log's rule."
        )
    blank = search.blank_tuning(searched, search.item_features(model, halves[0]), explore)
    doubt = _doubt(rows, counted_after)

    with local_workers() as workers:
        best = search.improved(searched, blank, rng, workers, _part(progress, 1 / 3, 0.4))
        progress("Forecasting", 0.75)
        judge = Judge(tested, blank, doubt, workers, seed)
        rolls = {"recommended": judge.schedule(best, "recommended")}
        near_today = rolls["recommended"].known.verdict != "higher"
        if near_today:
            best = search.nearest_to_logged(searched, blank)
            tried = rolls["recommended"]
            if not doubt and (tried.today.shows_learning or tried.outcomes.shows_learning):
                # A few small steps pay for the exploration, and more follow a likely gain.
                said = tried.known
                rounds = _NUDGING_ROUNDS * (3 if said.lift > -said.lift_low else 1)
                best = search.improved(searched, best, rng, workers, silent, rounds, _NUDGING_STEP)
            rolls["best-found"] = replace(
                tried, findings=[replace(one, policy="best-found") for one in tried.findings]
            )
            rolls["recommended"] = judge.schedule(best, "recommended")
        progress("Forecasting the baselines", 0.85)
        findings = [one for roll in rolls.values() for one in roll.findings]
        findings += judge.baselines(timed=rows.timed)
        mastery: list[Mastery] = []
        if rule:
            progress("Forecasting with the rule", 0.95)
            with_rule, mastery = replace(judge, grounds=ruled).with_rule(best, rule, minutes)
            findings += with_rule

    ours = rolls["recommended"]
    course = _course_facts(tested, ours.today, timed=rows.timed)
    numbers = {name: ours.known[name] for name in Forecast.model_fields if name in ours.known}
    met = float(ours.outcomes.met.mean()), float(ours.today.met.mean())
    policy = as_file(
        best,
        courses,
        fits[0].stored(),
        Forecast(delay=counted_after, items=course["items"], **numbers),
        tuple(describe(best, rolled, ours.visits, *met)),
    )
    settings = {
        "delay": delay if rows.timed else None,
        "minutes": minutes,
        "explore": explore,
        "prerequisites": order.file if order else None,
        "seed": seed,
    }
    curve = _curve({"today": ours.today, "recommended": ours.outcomes}, course["minutes"])
    notes = _notes(rows, courses, rolled, counted_after, doubt)
    if (cost := -ours.known.lift / ours.known.deployed) > _NOTABLE_COST and explore:
        notes += (
            f"Learners may know about {cost:.0%} less while the policy explores. Run it on a share "
            "of them, or lower --explore.",
        )
    return Recommendation(
        policy,
        near_today,
        tuple(findings),
        course,
        curve,
        tuple(mastery),
        settings,
        log.summary(),
        notes,
        log.notes,
    )


def _require_within(flag: str, given: Any, low: float, high: float, unit: str) -> None:
    if not isinstance(given, int | float) or not low <= given <= high:
        raise InputError(f"{flag} is {given!r}. Give {unit} from {low:,} to {high:,}.")


def _part(progress: Progress, start: float, length: float) -> Progress:
    return lambda activity, finished: progress(activity, start + length * finished)


def _halves(rows: Sequences, hashes: Any) -> list[Sequences]:
    learners = np.unique(rows.learner[rows.answered & rows.practice])
    if len(learners) < 2 * FEWEST_LEARNERS:
        raise InputError(
            f"A recommendation needs practice from {2 * FEWEST_LEARNERS} learners, half to search "
            f"on and half to forecast on, and the log has {len(learners)}."
        )
    first = learners[np.argsort(fractions(hashes[learners], _HALF_SALT), kind="stable")[::2]]
    searched = np.isin(rows.learner, first)
    halves = [rows.take(searched), rows.take(~searched)]
    if reason := why_no_model(rows):
        raise InputError(reason)
    return halves


def _courses(
    rows: Sequences, model: BatchModel, order: Prerequisites | None, delay: float
) -> list[Course]:
    courses = []
    for topic, span in rows.catalogue.spans.items():
        if rows.practice[rows.topic_rows[topic]].any():
            ease = model.item_traits[span, eq.EASE]
            rules = find_eligibility(rows, topic, ease, prerequisites=order)
            pools = np.unique(rules.pool[rules.pool >= 0])
            courses += [Course.of(topic, span.start, rules, pool, delay) for pool in pools]
    return courses


def _taught(rows: Sequences, course: Course) -> Mask:
    return np.isin(rows.item, course.items) & (rows.practice | ~rows.answered)


def _largest(courses: Sequence[Course], halves: Sequence[Sequences]) -> list[Course]:
    """Those with the most practice, where there is a choice to make and both halves have some."""
    counts = [np.bincount(one.item, one.practice, len(one.paths)) for one in halves]
    sizes = [
        min(one[course.items].sum() for one in counts) * (np.count_nonzero(~course.retired) > 1)
        for course in courses
    ]
    largest = [courses[at] for at in np.argsort(sizes, kind="stable")[::-1] if sizes[at]]
    if not largest:
        raise InputError(
            "There is nothing to choose: no topic has two items in use and several learners."
        )
    return largest[:MOST_COURSES]


def _ground(
    course: Course,
    rows: Sequences,
    forms: list[BatchModel],
    marks: int,
    minutes: float | None,
    rng: np.random.Generator,
) -> Ground:
    logged = Logged.of(rows.take(_taught(rows, course)), course, forms[0])
    sittings = logged.sittings
    if minutes is not None:
        sittings = sittings.lasting(60 * minutes / logged.pace, 1000, rng)
    return Ground(
        Stage(course, plausible_models(forms, WORLDS, 0), forms[0], marks), logged, sittings
    )


def _doubt(rows: Sequences, delay: float) -> str | None:
    if (learners := len(rows.starts) - 1) < _FEWEST_FOR_A_VERDICT:
        return f"There are only {learners} learners. Any verdict needs {_FEWEST_FOR_A_VERDICT}."
    if delay > eq.SITTING_BREAK and not _reaches(rows, delay / _FARTHEST_REACH):
        return (
            f"Too few learners came back after a long break to say what lasts {duration(delay)}. "
            "A shorter --delay can be forecast."
        )
    return None


def _reaches(rows: Sequences, delay: float) -> bool:
    gaps = gaps_since(rows, eq.CONCEPT)
    if np.isfinite(gaps).mean() < 0.05:
        gaps = gaps_since(rows, eq.TOPIC)
    return is_checked([(rows, gaps)], max(delay, eq.SITTING_BREAK))


def _notes(
    rows: Sequences,
    courses: Sequence[Course],
    rolled: Sequence[Course],
    delay: float,
    doubt: str | None,
) -> tuple[str, ...]:
    notes = []
    if not rows.timed:
        notes.append(
            "The log has no clock, so a course is counted in questions, and knowledge at the end "
            "of practice. It cannot say what lasts."
        )
    elif not doubt and delay > eq.SITTING_BREAK and not _reaches(rows, delay):
        notes.append(f"Few answers came as late as {duration(delay)}, so that is an extrapolation.")
    every, some = ({course.topic for course in one} for one in (courses, rolled))
    if len(some) < len(every):
        notes.append(
            f"The policy covers all {len(every):,} topics. It was tuned and forecast on the "
            f"{len(some)} with the most practice."
        )
    if len(rows) > MOST_ROWS:
        notes.append(f"The models were fitted on a sample of learners, with {MOST_ROWS:,} rows.")
    return tuple(notes)


def _course_facts(grounds: Sequence[Ground], today: Outcomes, *, timed: bool) -> dict[str, Any]:
    learners = [len(one.logged.sittings) for one in grounds]
    items = [np.count_nonzero(~one.stage.course.retired) for one in grounds]
    sittings = [len(one.sittings.starts) / len(one.sittings) for one in grounds]
    return {
        "items": float(np.average(items, weights=learners)),
        "sittings": float(np.average(sittings, weights=learners)) if timed else None,
        "minutes": float(today.minutes.mean()) if timed else None,
        "questions": float(today.questions.mean()),
    }


def _curve(outcomes: Mapping[str, Outcomes], minutes: float | None) -> tuple[CurvePoint, ...]:
    return tuple(
        CurvePoint(name, mark / MARKS, minutes and minutes * mark / MARKS, known)
        for name, own in outcomes.items()
        for mark, known in enumerate(own.known.mean(axis=0).tolist())
    )
