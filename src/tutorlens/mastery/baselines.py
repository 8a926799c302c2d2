"""The usual stopping rules. Each gives what every one of its settings decides for some runs."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.signal import lfilter

from tutorlens.errors import InputError
from tutorlens.mastery.rule import MASTERED, Rule, as_rule
from tutorlens.mastery.runs import lengths_of, named_for, padded, seconds_of
from tutorlens.mastery.standard import LONGEST_CAP
from tutorlens.model.sequences import Floats, Mask, Places, Sequences

STREAKS = [(length, length) for length in range(1, 16)]
AVERAGES = list(product((0.5, 0.6, 0.7, 0.8, 0.9, 0.95), np.arange(2, 20) / 20))
TRACING_THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999)
_SPRT_SHIFTS = (-0.6, -0.45, -0.3, -0.15, 0, 0.15, 0.3)
_SPRT_BOUNDS = (0.3, 0.7, 1.1, 1.6, 2.2, 3, 4, 5.5, 7.5)
"""The test's centre is tried around the standard, and both are in standard deviations."""
_WINDOW = re.compile(r"(\d{1,3})[ :_-]?of[ :_-]?(?:the[ _-])?(?:last[ :_-]?)?(\d{1,3})")
_CUT_BY = [*STREAKS[:10], *((n - miss, n) for n in range(3, 13) for miss in (1, 2) if n > 2 * miss)]
_LOOKED_AT = 60


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays are (settings, runs). A run that ends undecided is not passed."""

    settings: list[str]
    questions: Floats
    passed: Mask


def scores(correct: Floats, seconds: Floats, time_limit: float | None) -> Floats:
    """What each answer is worth. One without a time is taken to be as quick as is usual."""
    if time_limit is None:
        return correct
    if np.isnan(seconds).all():
        raise InputError("These rows have no response times, so no score. Use --accuracy.")
    worth = (1 - seconds / time_limit).clip(0)
    return correct * np.where(np.isnan(worth), np.nanmean(worth), worth)


def worth_of(runs: Sequences, time_limit: float | None) -> Floats:
    return padded(runs, scores(runs.correct, seconds_of(runs), time_limit))


def _first(reached: Mask) -> Places:
    """The number of answers at which a bound is first reached; more than any where it is not."""
    return np.where(reached.any(axis=0), reached.argmax(axis=0) + 1, 1000).astype(np.int16)


def _passing(runs: Sequences, reached: dict[str, Mask]) -> Trial:
    at, lengths = np.array([_first(one) for one in reached.values()]), lengths_of(runs)
    return Trial(list(reached), np.minimum(at, lengths.astype(np.int16)), at <= lengths)


def window_name(right: int, last: int) -> str:
    return f"{right} in a row" if right == last else f"{right} of the last {last}"


def streak(
    runs: Sequences, windows: Sequence[tuple[int, int]], time_limit: float | None = None
) -> Trial:
    """So many right of the last so many. For a score, streaks of quick answers are tried too."""
    counted = {"": padded(runs, runs.correct) == 1}
    for limit in (time_limit, time_limit * 0.75, time_limit / 2) if time_limit else ():
        counted[f" within {limit:g} s"] = counted[""] & ~(padded(runs, seconds_of(runs)) > limit)
    reached: dict[str, Mask] = {}
    for condition, counts in counted.items():
        totals = counts.cumsum(axis=0, dtype=np.int16)
        for right, last in windows:
            recent = totals.copy()
            recent[last:] -= totals[:-last]
            reached[window_name(right, last) + condition] = recent >= right
    return _passing(runs, reached)


def moving_average(runs: Sequences, worth: Floats, settings: list[tuple[float, float]]) -> Trial:
    """The exponential moving average from 0, as in Pelanek and Rihak (2017)."""
    averages = {kept: lfilter([1 - kept], [1, -kept], worth, axis=0) for kept in dict(settings)}
    return _passing(
        runs, {f"weight {kept:g}, at {at:g}": averages[kept] >= at - 1e-12 for kept, at in settings}
    )


def sprt(runs: Sequences, worth: Floats, standard: float) -> Trial:
    """Wald's test. Its log-likelihood ratio is a multiple of the sum of (answer - centre)."""
    spread, lengths = max(float(np.nanstd(worth)), 0.05), lengths_of(runs).astype(np.int16)
    settings, questions, passed = [], [], []
    for shift in _SPRT_SHIFTS:
        centre = standard + shift * spread
        sums = np.cumsum(worth - centre, axis=0)
        ups = {bound: _first(sums >= bound * spread) for bound in _SPRT_BOUNDS}
        downs = {bound: _first(sums <= -bound * spread) for bound in _SPRT_BOUNDS}
        for (upper, up), (lower, down) in product(ups.items(), downs.items()):
            settings.append(
                f"centre {centre:.3f}, pass +{upper * spread:.2f}, hold -{lower * spread:.2f}"
            )
            questions.append(np.minimum(np.minimum(up, down), lengths))
            passed.append(up < down)
    return Trial(settings, np.array(questions), np.array(passed))


def _traced(correct: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    """Knowledge after each answer, and the chance that the model gave that answer."""
    known, learn, guess, slip = parameters
    after, chance = np.empty((2, *correct.shape))
    for position, right in enumerate(correct):
        if_known = known * np.abs(right - slip)
        chance[position] = if_known + (1 - known) * np.abs(1 - right - guess)
        known = if_known / chance[position]
        known = after[position] = known + (1 - known) * learn
    return after, chance


def knowledge_tracing(runs: Sequences, training: Sequences, thresholds: Sequence[float]) -> Trial:
    """Bayesian knowledge tracing by maximum likelihood: known at first, learn, guess and slip."""
    seen = padded(training, training.correct)[:, :2000]
    bounds = [(0.001, 0.999), (0.0001, 0.9), (0.001, 0.7), (0.001, 0.299)]
    fitted = minimize(
        lambda parameters: -np.nanmean(np.log(_traced(seen, parameters)[1])),
        [0.4, 0.05, 0.3, 0.1],
        bounds=bounds,
        tol=1e-6,
    )
    known, _ = _traced(padded(runs, runs.correct), fitted.x)
    return _passing(runs, {f"at {threshold:g}": known >= threshold for threshold in thresholds})


def saved_rules(runs: Sequences, rules: dict[str, Rule]) -> Trial:
    outcomes = [rule.decide_runs(named_for(rule, runs)) for rule in rules.values()]
    return Trial(
        list(rules),
        np.array([np.maximum(one.questions, 1) for one in outcomes], np.int16),
        np.array([one.decision == MASTERED for one in outcomes]),
    )


def paper(runs: Sequences, standard: float, time_limit: float | None) -> Trial:
    """For accuracy, a time limit that nobody nears makes the paper's score plain accuracy."""
    from tutorlens.mastery.paper.solving import solve

    usual_time = float(np.nanmedian(seconds_of(runs))) if time_limit else 1.0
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
                table_answers=int(lengths_of(runs).max()),
            )
        except InputError:
            continue  # No run of answers reaches this threshold.
        rules[f"threshold {threshold:g}, prior of {2 * weight} answers"] = solved.rule
    return saved_rules(runs, rules)


@dataclass(frozen=True)
class Named:
    """One rule at one setting, such as the one that a team has now."""

    name: str
    trial: Callable[[Sequences], Trial]

    @classmethod
    def window(cls, right: int, last: int) -> "Named":
        return cls(window_name(right, last), lambda runs: streak(runs, [(right, last)]))

    @classmethod
    def saved(cls, name: str, rule: Rule) -> "Named":
        return cls(name, lambda runs: saved_rules(runs, {name: rule}))


def current_rule(given: Rule | str | os.PathLike[str], time_limit: float | None) -> Named:
    if not isinstance(given, str) or Path(given[:1000]).is_file():
        return Named.saved("your rule file", as_rule(given))
    name, _, setting = given.partition(":")
    if window := _WINDOW.fullmatch(given.strip().lower()):
        name, setting = "last", ",".join(window.groups())
    try:
        numbers = [float(one) for one in setting.split(",")]
    except ValueError:
        numbers = []
    shares = all(0 < one < 1 for one in numbers)
    counts = all(one in range(1, LONGEST_CAP + 1) for one in numbers)
    match name, numbers:
        case "streak", [length] if counts:
            return Named.window(int(length), int(length))
        case "last", [right, last] if counts and right <= last:
            return Named.window(int(right), int(last))
        case "bkt", [at] if shares:
            return Named(
                f"knowledge tracing at {at:g}", lambda runs: knowledge_tracing(runs, runs, [at])
            )
        case "moving_average", [kept, at] if shares:
            return Named(
                f"moving average, weight {kept:g}, at {at:g}",
                lambda runs: moving_average(runs, worth_of(runs, time_limit), [(kept, at)]),
            )
    raise InputError(
        f"--current is {given!r}. Give streak:3, '4 of the last 5', bkt:0.95, "
        "moving_average:0.8,0.7 (the weight on the past, then the threshold), or a rule's file."
    )


def find_cut(runs: Sequences) -> tuple[bool, Named | None]:
    """Whether a mastery rule ended these runs, and which if it was a streak or a window.

    Runs that a rule ended finish on a wrong answer far less often than chance has them do.
    """
    runs = runs.take(runs.position < _LOOKED_AT)
    correct, lengths = padded(runs, runs.correct), lengths_of(runs)
    ends = (np.arange(1, len(correct) + 1)[:, None] == lengths) & (lengths < len(correct))
    by_chance = float(ends.sum(axis=1) @ (1 - np.nanmean(correct, axis=1)))
    lacking = by_chance - (ends & (correct == 0)).sum()
    if ends.sum() < 0.25 * len(lengths) or lacking < max(0.4 * by_chance, 3 * by_chance**0.5, 1):
        return False, None
    trial = streak(runs, _CUT_BY)
    exact = (trial.passed & (trial.questions == lengths)).sum(axis=1)
    # Many short runs fit a short streak by chance, but others then carry on past it.
    lead = exact - (trial.passed.sum(axis=1) - exact)
    best = lead.argmax()
    fits = lead[best] > 0 and exact[best] > ends.sum() / 5
    return True, Named.window(*_CUT_BY[best]) if fits else None
