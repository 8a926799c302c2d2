"""Ratings as a tutor commonly keeps them: online, from first answers, with no regard for guessing.

Its formats follow such a view, wander included, and not the truth. Each rating is made of earlier
answers alone. How fast it moves is fitted to the logged formats.
"""

from dataclasses import dataclass
from math import exp

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tutorlens.compiled import kernel
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences, logged_numbers

# The search starts from this first step, and this many answers for it to halve.
_USUAL_SCHEDULE, _MOST_TRIED = (0.5, 10.0), 30
_MOST_PERIODS, _MOST_CELLS = 128, 4_000_000
_TARGETS = np.linspace(0.3, 0.99, 47)
_MOST_JUDGED = 10_000


@dataclass(frozen=True)
class LiveRatings:
    schedule: tuple[float, float]
    edges: Floats  # where each period after the first begins
    ease: Floats  # (periods, items) as each period began

    @classmethod
    def replayed(cls, log: AnswerLog, rows: Sequences, arm: Codes) -> "LiveRatings":
        clock, items = _clock(log, rows), len(rows.paths)
        periods = int(np.clip(_MOST_CELLS // items, 2, _MOST_PERIODS))
        # Early periods are short, since ratings move fastest then.
        edges = np.quantile(clock, (np.arange(1, periods) / periods) ** 1.5)
        first = np.flatnonzero(rows.first_attempt)
        first = first[np.argsort(clock[first], kind="stable")]
        period, visit = np.searchsorted(edges, clock[first], "right"), _visits(rows)[first]
        judged = rows.practice[first] & ~rows.probe[first] & (np.arange(len(first)) < _MOST_JUDGED)
        answers = visit, rows.item[first], rows.correct[first], period
        ease, log_odds = np.zeros((periods, items)), np.empty(len(first))

        def misfit(log_schedule: Floats) -> float:
            _replay(*answers, *np.exp(log_schedule), ease, log_odds)
            return _misfit(log_odds[judged], rows.lucky[first][judged], arm[first][judged])

        simplex = np.log(_USUAL_SCHEDULE) + np.array([[0, 0], [0.7, 0], [0, 1]])
        options = {"maxfev": _MOST_TRIED, "initial_simplex": simplex}
        best = minimize(misfit, simplex[0], method="Nelder-Mead", options=options).x
        misfit(best)
        return cls(tuple(np.exp(best)), edges, ease)

    def before(self, log: AnswerLog, rows: Sequences) -> Floats:
        """(rows, 2) each row's period, and the learner's rating in its topic."""
        period = np.searchsorted(self.edges, _clock(log, rows), "right")
        ease, skill = self.ease[period, rows.item], np.empty(len(rows))
        _rate_learners(_visits(rows), ease, rows.correct, rows.first_attempt, *self.schedule, skill)
        return np.column_stack([period, skill])

    def log_odds(self, before: Floats, items: Codes) -> Floats:
        """For (rows, any) items, from those rows of `before`."""
        return self.ease[before[:, :1].astype(int), items] + before[:, 1:]


def top_up(belief: Floats, target: Floats) -> Floats:
    """The chance of a guess that would bring `belief` up to `target`, with two options at most."""
    return np.clip((target - belief) / np.maximum(1 - belief, 1e-3), 0, 0.5)


def help_misfit(wanted: Floats, lucky: Floats) -> Floats:
    """Some formats cannot go below a few options, so little help is all alike."""
    return np.maximum(wanted, 1 / 6) - np.maximum(lucky, 1 / 6)


def _misfit(log_odds: Floats, lucky: Floats, arm: Codes) -> float:
    squares = help_misfit(top_up(expit(log_odds), _TARGETS[:, None]), lucky) ** 2
    return float(sum(squares[:, arm == one].sum(axis=1).min() for one in np.unique(arm)))


def _clock(log: AnswerLog, rows: Sequences) -> Floats:
    return rows.time if rows.timed else logged_numbers(log, "row", rows.place)


def _visits(rows: Sequences) -> Places:
    visit = rows.learner.astype(np.int64) << 32 | rows.paths[rows.item, eq.TOPIC]
    return np.unique(visit, return_inverse=True)[1]


@kernel
def _replay(
    visit: Places,
    item: Codes,
    correct: Floats,
    period: Places,
    step: float,
    halved_after: float,
    table: Floats,
    log_odds: Floats,
) -> None:
    skill, ease = np.zeros((len(visit), 2)), np.zeros((table.shape[1], 2))
    filled = 0
    for row in range(len(visit) + 1):
        while filled < (period[row] + 1 if row < len(visit) else len(table)):
            for one in range(len(ease)):
                table[filled, one] = ease[one, 0]
            filled += 1
        if row < len(visit):
            log_odds[row] = skill[visit[row], 0] + ease[item[row], 0]
            surprise = correct[row] - 1 / (1 + exp(-log_odds[row]))
            for rating in (skill[visit[row]], ease[item[row]]):
                rating[0] += step / (1 + rating[1] / halved_after) * surprise
                rating[1] += 1


@kernel
def _rate_learners(
    visit: Places,
    ease: Floats,
    correct: Floats,
    counts: Mask,
    step: float,
    halved_after: float,
    before: Floats,
) -> None:
    skill, answers = np.zeros(len(visit)), np.zeros(len(visit))
    for row in range(len(visit)):
        own = visit[row]
        before[row] = skill[own]
        if counts[row]:
            surprise = correct[row] - 1 / (1 + exp(-skill[own] - ease[row]))
            skill[own] += step / (1 + answers[own] / halved_after) * surprise
            answers[own] += 1
