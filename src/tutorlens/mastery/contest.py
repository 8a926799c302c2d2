"""Every kind of rule, tuned on some learners' labels and scored on the others'.

The protocol is that of Pelanek and Rihak (2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from tutorlens.mastery import baselines
from tutorlens.mastery.baselines import Trial
from tutorlens.mastery.labels import Labelled
from tutorlens.mastery.population import Responses
from tutorlens.mastery.runs import each_topic, lengths_of, some_runs
from tutorlens.mastery.standard import Standard
from tutorlens.mastery.stopping_boundary import (
    Boundaries,
    blank_topic,
    facing_speed,
    sums_of,
    with_weights,
)
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Codes, Floats, Mask, Sequences
from tutorlens.stats.sampling import fractions

FOLDS = 5
RULES = ("default", "sprt", "bkt", "moving_average", "streak", "paper")
_QUESTION_COSTS = np.geomspace(0.0005, 0.08, 30)
"""What one more question costs, in error."""
_TUNING_COSTS = np.concatenate([[0], _QUESTION_COSTS, [0.2]])
_SHORT_RULES = np.arange(3, 16)

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Contest:
    labelled: Labelled
    standard: Standard

    @cached_property
    def sides(self) -> tuple[Mask, Mask]:
        """Who is below the margin and who above. A label at its very edge is within it."""
        gap, margin = self.labelled.label - self.standard.level, self.standard.margin + 1e-9
        return gap < -margin, gap > margin

    def run(
        self, model: BatchModel, hashes: Any, repeats: int, seed: int
    ) -> tuple[list[Row], dict[str, list[Row]]]:
        """A row for each setting tried, and each rule's curve after tuning.

        `model` must not have seen the labels. `hashes` has one for each run.
        """
        seen, level, limit = self.labelled.seen, self.standard.level, self.standard.time_limit
        worth = baselines.worth_of(seen, limit)
        trials = {
            "streak": baselines.streak(seen, baselines.STREAKS, limit),
            "moving_average": baselines.moving_average(seen, worth, baselines.AVERAGES),
            "sprt": baselines.sprt(seen, worth, level),
            "paper": baselines.paper(seen, level, limit),
        }
        tried: dict[str, Any] = dict.fromkeys(RULES, 0)
        tuned: dict[str, Any] = dict.fromkeys(RULES, 0)
        for repeat, fold in product(range(repeats), range(FOLDS)):
            held_out = (fractions(hashes, repeat + 1) * FOLDS).astype(int) == fold
            rng = np.random.default_rng([seed, repeat, fold])
            ours, tracing = zip(*self._fitted(model, ~held_out, rng), strict=True)
            trials |= {"default": _side_by_side(ours), "bkt": _side_by_side(tracing)}
            for name, trial in trials.items():
                figures = _totals(trial, *self.sides, ~held_out) / _sizes(*self.sides, ~held_out)
                chosen = _cost(figures, _TUNING_COSTS[:, None]).argmin(axis=1)
                totals = _totals(trial, *self.sides, held_out)
                tried[name], tuned[name] = tried[name] + totals, tuned[name] + totals[chosen]
        sizes = repeats * _sizes(*self.sides, np.ones(len(hashes), bool))
        rows = [
            {"rule": name, "setting": setting, **figures_of(*totals / sizes)}
            for name in RULES
            for setting, totals in zip(trials[name].settings, tried[name], strict=True)
        ]
        return rows, {
            name: [
                {"rule": name, "question_cost": float(cost), **figures_of(*totals / sizes)}
                for cost, totals in zip(_TUNING_COSTS, tuned[name], strict=True)
            ]
            for name in RULES
        }

    def _fitted(
        self, model: BatchModel, training: Mask, rng: np.random.Generator
    ) -> Iterator[tuple[Trial, Trial]]:
        """For each topic, the two rules that learn from a log."""
        first = 0
        for _, runs in each_topic(self.labelled.seen):
            span = slice(first, first := first + len(runs.starts) - 1)
            kept = training[span] | ~training[span].any()
            tracing = baselines.knowledge_tracing(
                runs, some_runs(runs, kept), baselines.TRACING_THRESHOLDS
            )
            yield self._weighed(model, runs, span, kept, rng), tracing

    def _weighed(
        self, model: BatchModel, runs: Sequences, span: slice, kept: Mask, rng: np.random.Generator
    ) -> Trial:
        """The evidence and boundaries of `fit`, tuned like the others to the label."""
        standard, horizon, lengths = self.standard, self.labelled.horizon, lengths_of(runs)
        label, usual = self.labelled.label[span], standard.model_copy(update={"accuracy": None})
        topic = blank_topic(Responses.of(model, runs), np.unique(runs.item), usual, horizon)
        topic = facing_speed(topic, some_runs(runs, kept), model.item_traits, label[kept])
        sums, level = sums_of(topic, standard, runs), np.tile(label[:, None], horizon)
        topic = with_weights(topic, sums[kept], level[kept] >= standard.level)
        boundaries = Boundaries.of(topic, standard, sums, level * kept[:, None], practice=False)
        below, above = (side[span] for side in self.sides)
        names = [f"a question costs {cost:.2g}" for cost in _QUESTION_COSTS]

        def trial(questions: Codes, passed: Mask) -> Trial:
            return Trial(names, np.minimum(questions, lengths), passed)

        settings = boundaries.search(
            lambda *stops: _totals(trial(*stops), below, above, kept) / _sizes(below, above, kept),
            [lambda found, cost=cost: _cost(found, cost) for cost in _QUESTION_COSTS],
            rng,
        )
        return trial(*boundaries.stops(settings))


def _totals(trial: Trial, below: Mask, above: Mask, among: Mask) -> Floats:
    """For each setting: questions, false passes and false holds, as sums that merge."""
    parts = (
        trial.questions[:, among],
        trial.passed[:, among & below],
        ~trial.passed[:, among & above],
    )
    return np.column_stack([one.sum(axis=1) for one in parts])


def _sizes(below: Mask, above: Mask, among: Mask) -> Floats:
    return np.maximum([among.sum(), below[among].sum(), above[among].sum()], 1)


def _cost(figures: Floats, of_a_question: Any) -> Floats:
    return figures[:, 1:].mean(axis=1) + of_a_question * figures[:, 0]


def _side_by_side(trials: tuple[Trial, ...]) -> Trial:
    questions = np.hstack([one.questions for one in trials])
    return Trial(trials[0].settings, questions, np.hstack([one.passed for one in trials]))


def figures_of(questions: float, false_pass: float, false_hold: float) -> dict[str, float]:
    return {
        "questions": float(questions),
        "error": float(false_pass + false_hold) / 2,
        "false_pass": float(false_pass),
        "false_hold": float(false_hold),
    }


def summarise(rule: str, tuned: list[Row], streak_error: float) -> Row:
    """Read a tuned curve. Between two of its points lies the rule that mixes them."""
    points = sorted((row["questions"], row["error"]) for row in tuned)
    questions, errors = np.array(points).T
    best = int(errors.argmin())
    at_streak_error = None
    if errors[best] <= streak_error:
        after = int((errors <= streak_error).argmax())
        pair = [after, max(after - 1, 0)]
        at_streak_error = float(np.interp(streak_error, errors[pair], questions[pair]))
    # Below its shortest setting a rule can only be mixed with deciding blind, whose error is 0.5.
    short = np.interp(_SHORT_RULES, np.append(0, questions), np.append(0.5, errors))
    return {
        "rule": rule,
        "lowest_error": float(errors[best]),
        "questions_at_lowest_error": float(questions[best]),
        "questions_at_streak_error": at_streak_error,
        "error_at_3_to_15_questions": float(short.mean()),
    }
