"""The usual stopping rules. Each takes a sheet and gives what every one of its settings decides."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize

from tutorlens.errors import InputError
from tutorlens.mastery.cut_logs import streaks
from tutorlens.mastery.default.batch import remembered
from tutorlens.mastery.paper.solving import solve
from tutorlens.mastery.rule import MASTERED, Rule
from tutorlens.mastery.runs import Runs
from tutorlens.mastery.sheet import Flags, Floats, Ints, Sheet

STREAKS = range(1, 16)
AVERAGES = list(product((0.5, 0.6, 0.7, 0.8, 0.9, 0.95), np.arange(2, 20) / 20))
TRACING_THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999)
_SPRT_SHIFTS = (-0.6, -0.45, -0.3, -0.15, 0, 0.15, 0.3)
_SPRT_BOUNDS = (0.3, 0.7, 1.1, 1.6, 2.2, 3, 4, 5.5, 7.5)
"""The test's centre is tried around the standard, and both are in standard deviations."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays are (settings, runs). A run that ends undecided is not passed."""

    settings: list[str]
    questions: Ints
    passed: Flags


def _first(reached: Flags, sheet: Sheet) -> Ints:
    """The number of answers at which a bound is first reached; more than any where it is not."""
    reached = reached & sheet.answered
    return np.where(reached.any(axis=0), reached.argmax(axis=0) + 1, 1000).astype(np.int16)


def _passing(sheet: Sheet, reached: dict[str, Flags]) -> Trial:
    at = np.array([_first(one, sheet) for one in reached.values()])
    return Trial(list(reached), np.minimum(at, sheet.lengths.astype(np.int16)), at <= sheet.lengths)


def streak(sheet: Sheet, lengths: list[int], time_limit: float | None = None) -> Trial:
    """Where mastery is a score, streaks of quick right answers are tried as well."""
    counted = {"": sheet.correct}
    for limit in (time_limit, time_limit * 0.75, time_limit / 2) if time_limit else ():
        counted[f" within {limit:g} s"] = sheet.correct & ~(sheet.seconds > limit)
    reached: dict[str, Flags] = {}
    for condition, counts in counted.items():
        in_a_row = streaks(counts)
        reached |= {f"{length} in a row{condition}": in_a_row >= length for length in lengths}
    return _passing(sheet, reached)


def moving_average(sheet: Sheet, worth: Floats, settings: list[tuple[float, float]]) -> Trial:
    """The exponential moving average from 0, as in Pelanek and Rihak (2017)."""
    averages = {kept: remembered(worth, kept) * (1 - kept) for kept in dict(settings)}
    return _passing(
        sheet,
        {f"weight {kept:g}, at {at:g}": averages[kept] >= at - 1e-12 for kept, at in settings},
    )


def sprt(sheet: Sheet, worth: Floats, standard: float, spread: float) -> Trial:
    """Wald's test. Its log-likelihood ratio is a multiple of the sum of (answer - centre)."""
    settings, questions, passed = [], [], []
    for shift in _SPRT_SHIFTS:
        centre = standard + shift * spread
        sums = np.cumsum(worth - centre, axis=0)
        ups = {bound: _first(sums >= bound * spread, sheet) for bound in _SPRT_BOUNDS}
        downs = {bound: _first(sums <= -bound * spread, sheet) for bound in _SPRT_BOUNDS}
        for (upper, up), (lower, down) in product(ups.items(), downs.items()):
            settings.append(
                f"centre {centre:.3f}, pass +{upper * spread:.2f}, hold -{lower * spread:.2f}"
            )
            questions.append(np.minimum(np.minimum(up, down), sheet.lengths.astype(np.int16)))
            passed.append(up < down)
    return Trial(settings, np.array(questions), np.array(passed))


def _traced(correct: Flags, parameters: Floats) -> tuple[Floats, Floats]:
    """Knowledge after each answer, and the chance that the model gave that answer."""
    known, learn, guess, slip = parameters
    after, chance = np.empty((2, *correct.shape))
    for position, right in enumerate(correct):
        if_known = known * np.where(right, 1 - slip, slip)
        chance[position] = if_known + (1 - known) * np.where(right, guess, 1 - guess)
        known = if_known / chance[position]
        known = after[position] = known + (1 - known) * learn
    return after, chance


def fit_tracing(sheet: Sheet) -> Floats:
    """Bayesian knowledge tracing by maximum likelihood: known at first, learn, guess and slip."""
    sheet = sheet.select(np.arange(min(sheet.runs, 2000)))

    def cost(parameters: Floats) -> float:
        return -np.log(_traced(sheet.correct, parameters)[1][sheet.answered]).mean()

    bounds = [(0.001, 0.999), (0.0001, 0.9), (0.001, 0.7), (0.001, 0.299)]
    return minimize(cost, [0.4, 0.05, 0.3, 0.1], bounds=bounds, tol=1e-6).x


def knowledge_tracing(sheet: Sheet, parameters: Floats, thresholds: list[float]) -> Trial:
    known, _ = _traced(sheet.correct, parameters)
    return _passing(sheet, {f"at {threshold:g}": known >= threshold for threshold in thresholds})


def saved_rules(runs: Runs, rules: dict[str, Rule]) -> Trial:
    outcomes = [rule.decide_runs(runs) for rule in rules.values()]
    return Trial(
        list(rules),
        np.array([one.questions for one in outcomes], np.int16),
        np.array([one.decision == MASTERED for one in outcomes]),
    )


def paper(runs: Runs, standard: float, time_limit: float | None) -> Trial:
    """For accuracy, a time limit that nobody nears makes the paper's score plain accuracy."""
    usual_time = float(np.nanmedian(runs.seconds)) if time_limit else 1.0
    rules: dict[str, Rule] = {}
    for weight, shift in product((1, 4), (-0.15, -0.1, -0.05, 0, 0.05, 0.1, 0.15)):
        threshold = round(standard + shift, 3)
        if not 0.02 <= threshold <= 0.98:
            continue
        try:
            solved = solve(
                prior=(weight, weight, weight + 1, weight * usual_time),
                time_limit=time_limit or 1e9,
                threshold=threshold,
                table_answers=int(runs.lengths.max()),
            )
        except InputError:
            continue  # No run of answers reaches this threshold.
        rules[f"threshold {threshold:g}, prior of {2 * weight} answers"] = solved.rule
    return saved_rules(replace(runs, timed=True), rules)
