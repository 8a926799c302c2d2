"""From learners whose level is known to a rule: evidence weights, and then where to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Self

import numpy as np

from tutorlens.compiled import kernel
from tutorlens.mastery import evidence as ev
from tutorlens.mastery.answer_times import slopes_by_item
from tutorlens.mastery.fitted_rule import NEVER, Item, Question, Reading, Topic, log_odds_of
from tutorlens.mastery.population import Responses, flattening, knowing_skill
from tutorlens.mastery.rule import CONTINUE
from tutorlens.mastery.runs import Outcomes, lags_of, seconds_of
from tutorlens.mastery.standard import Standard
from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences

for _function in vars(ev).values():
    if isinstance(_function, FunctionType):
        model_helper(_function)

FEWEST_ITEMS, EARLIEST_HELP = 3, 8
_UNLIKELY = log_odds_of(1 / 3)
"""Help is advised only where mastery by the cap is less likely than this."""
_ECHO_ROWS, _LONGEST_ECHO, _PLAIN_ECHO = 3, 10, 0.25
"""An echo lasts three rows, and up to ten while it adds a quarter to the chance of recall."""
_ANSWER_INFORMATION = 0.16
"""What one answer says of the log-odds, where it is right four times in five."""
_UNKNOWN_WEIGHT = 0.8
_SMOOTHING = 8.0
"""The precision with which each question's weights are drawn to the last one's."""


def blank_topic(responses: Responses, items: Codes, standard: Standard, cap: int) -> Topic:
    """A rule that reads the topic's answers as the shared model does, and has no weights yet."""
    model, runs = responses.model, responses.runs
    traits, lags, asked = model.item_traits[items], lags_of(runs), runs.answered
    accuracy = standard.accuracy or float(np.clip(np.nanmean(runs.correct), 0.3, 0.9))
    edge, flat = knowing_skill(model, items, accuracy), flattening(model, traits)
    ease = traits[:, eq.EASE] + model.weights[eq.OPTIONS] * traits[:, eq.LUCKY]
    concepts = np.unique(np.append(model.paths[items, eq.CONCEPT], -1), return_inverse=True)[1]
    fresh = asked & (runs.correct == 1) & np.isfinite(runs.log_seconds)
    slower = (runs.log_seconds - model.item_traits[runs.item, eq.LOG_SECONDS])[fresh]
    middle, again = _median(slower), lags[fresh] > _ECHO_ROWS
    spread = 1.5 * _median(np.abs(slower - middle)) or 1.0
    table = np.column_stack(
        [
            (flat * (traits[:, eq.DISCRIMINATION] * edge + ease)).clip(-20, 20),
            (flat * traits[:, eq.DISCRIMINATION]).clip(0, 100),
            eq.sigmoid(traits[:, eq.GUESS]).clip(0, 0.99),
            traits[:, eq.LUCKY],
            np.exp(traits[:, eq.LOG_SECONDS] + middle).clip(0.01, 1e6),
            np.ones(len(items)),
        ]
    ).round(3)
    usual = np.median(table, axis=0) * [1, _UNKNOWN_WEIGHT, 1, 1, 1, 1]

    by_lag = np.bincount(lags[asked], responses.echo[asked]) / (np.bincount(lags[asked]) + 10)
    echo_rows = np.flatnonzero(by_lag[: _LONGEST_ECHO + 1] > _PLAIN_ECHO).max(initial=_ECHO_ROWS)
    # In a small pool everything was just seen, and something has to count.
    echo_rows = min(int(echo_rows), len(items) // 2)
    studied = (lags > 0) & (lags <= echo_rows) & ~asked[np.arange(len(runs)) - lags]
    variance = model.weights[eq.VARIANCE + eq.CONCEPT :][:2] * _ANSWER_INFORMATION
    gain = _median(responses.item_trace[lags > echo_rows]) * (1 - model.weights[eq.RECALL] / 2)
    reading = Reading(
        echo_rows=echo_rows,
        studied_first=bool(studied[runs.first_attempt].mean() > 0.5),
        overlap=round(variance[1], 3),
        concept_overlap=round(variance[0], 3),
        repeat_gain=round(float(np.clip(gain, -2, 2)), 3),
        repeat_saving=round(middle - _median(slower[again]), 3) if again.sum() > 100 else 0.0,
        time_spread=round(float(np.clip(spread, 0.05, 5)), 3),
    )
    described = zip(_names(runs, items), table.tolist(), concepts[:-1].tolist(), strict=True)
    return Topic.model_construct(
        learners=0,
        prior=0.5,
        reading=reading,
        fewest_items=min(FEWEST_ITEMS, len(items), cap),
        earliest_hold=0,
        last_pass_at=0.0,
        questions=(Question._make([*[0.0] * 6, NEVER, -NEVER]),) * cap,
        unknown_item=Item._make([*usual.round(3).tolist(), 0]),
        items={name: Item._make([*own, concept]) for name, own, concept in described},
    )


def _median(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0.0


def decide(topic: Topic, standard: Standard, runs: Sequences) -> Outcomes:
    outcomes = Outcomes.blank(len(runs.starts) - 1)
    _read(topic, standard, runs, np.empty((0, 0, ev.SUMS), np.float32), outcomes)
    return outcomes


def _names(runs: Sequences, items: Floats) -> Iterator[str]:
    topics, spans = list(runs.catalogue.topics.items()), runs.catalogue.spans
    for item, node in zip(items.tolist(), runs.paths[items, eq.TOPIC].tolist(), strict=True):
        topic, own = topics[node - 1]
        yield own.items[item - spans[topic].start]


def _read(topic: Topic, standard: Standard, runs: Sequences, sums: Floats, to: Outcomes) -> None:
    used = np.flatnonzero(np.bincount(runs.item))
    items = np.array(
        [topic.items.get(one, topic.unknown_item) for one in _names(runs, used)], float
    )
    places = np.zeros(used[-1] + 1, np.int32)
    places[used] = np.arange(len(used))
    # A concept's record comes after the items', and that of no concept is the last.
    concepts, group = np.unique(np.append(items[:, -1], 0), return_inverse=True)
    items[:, -1] = np.where(group[:-1], len(used) + group[:-1] - 1, -1)
    rows = places[runs.item], runs.correct, seconds_of(runs), runs.lucky, runs.time * runs.timed
    rule = items, topic.reading.numbers(standard), np.array(topic.table()), topic.limits(standard)
    scratch = np.zeros(ev.SUMS), np.zeros((len(used) + len(concepts), ev.RECORD))
    _step_all(runs.starts, rows, rule, scratch, sums, tuple(vars(to).values()))


@model_kernel
def _step_all(starts: Places, rows: Any, rule: Any, scratch: Any, kept: Floats, to: Any) -> None:
    """Decide each run or, given room in `kept`, keep its sums after every question."""
    item, correct, seconds, lucky, time = rows
    items, reading, table, limits = rule
    sums, records = scratch
    decisions, questions, probabilities = to
    for run in range(len(starts) - 1):
        decision, log_odds, end = CONTINUE, table[0, 0], starts[run]
        while decision == CONTINUE and end < starts[run + 1] and sums[ev.QUESTIONS] < limits[0]:
            one, row, end = items[item[end]], end, end + 1
            traits = one[0], one[1], one[2], one[3], one[4], one[5], one[6]
            records[-1, ev.TRIES] = 0
            met, concept = records[item[row]], records[int(one[6])]
            answer = correct[row], seconds[row], lucky[row], time[row]
            counted = ev.absorb(sums, met, concept, traits, reading, *answer)
            if counted != ev.STUDIED and len(kept):
                for field in range(ev.SUMS):
                    kept[run, int(sums[ev.QUESTIONS]) - 1, field] = sums[field]
            elif counted != ev.STUDIED:
                decision, log_odds = ev.judge(sums, counted, table[int(sums[ev.COUNTED])], limits)
        decisions[run], questions[run] = decision, sums[ev.QUESTIONS]
        probabilities[run] = ev.probability_of(log_odds)
        for field in range(ev.SUMS):
            sums[field] = 0
        for row in range(starts[run], end):
            for field in range(ev.RECORD):
                records[item[row], field] = records[int(items[item[row], 6]), field] = 0


def sums_of(topic: Topic, standard: Standard, runs: Sequences) -> Floats:
    """(runs, cap, `evidence.SUMS`) after each question; zeros past a run's end."""
    count = len(runs.starts) - 1
    sums = np.zeros((count, len(topic.questions), ev.SUMS), np.float32)
    _read(topic, standard, runs, sums, Outcomes.blank(count))
    return sums


def facing_speed(topic: Topic, runs: Sequences, traits: Floats, level: Floats) -> Topic:
    """With each item's speed weighed by what it says of `level`, and credit for slowness in its
    place if the stronger learners are the slower."""
    slower = (runs.log_seconds - traits[runs.item, eq.LOG_SECONDS]).clip(-2, 2)
    known = (runs.correct == 1) & np.isfinite(slower)
    if known.sum() < 2:
        return topic
    levels = np.repeat(level, np.diff(runs.starts))[known]
    common, slopes = slopes_by_item(runs.item[known], slower[known], levels, len(traits))
    sign, used = -1 if common > 0 else 1, np.unique(runs.item[known])
    weights = np.maximum(-sign * slopes[used], 0)
    weights = (weights / (np.sqrt(np.mean(weights**2)) + 1e-9)).round(3).tolist()
    items = topic.items | {
        name: topic.items[name]._replace(speed_weight=weight)
        for name, weight in zip(_names(runs, used), weights, strict=True)
        if name in topic.items
    }
    reading = topic.reading.model_copy(update={"time_spread": sign * topic.reading.time_spread})
    return topic.model_copy(update={"reading": reading, "items": items})


def with_weights(topic: Topic, sums: Floats, mastered: Mask) -> Topic:
    """A logistic regression for each number of answers that count. `mastered` is (runs, cap)."""
    prior = (mastered[:, 0].sum() + 0.5) / (len(mastered) + 1)
    lines = _regressions(sums[..., ev.EVER :], _counts(sums), mastered, log_odds_of(prior), False)
    questions = tuple(
        Question._make([*line, NEVER, -NEVER]) for line in lines[1:].round(4).tolist()
    )
    return topic.model_copy(update={"prior": round(float(prior), 5), "questions": questions})


def _counts(sums: Floats) -> Codes:
    """(runs, cap) how many answers have counted, or 0 where this one did not."""
    counted = sums[..., ev.COUNTED].astype(np.int32)
    return counted * (np.diff(counted, prepend=np.int32(0)) > 0)


def _regressions(
    features: Floats, counts: Codes, target: Mask, start: float, rises: bool
) -> Floats:
    order = np.argsort(counts.ravel().astype(np.uint8), kind="stable")
    edges = np.searchsorted(counts.ravel()[order], np.arange(counts.shape[1] + 2))
    columns = np.ones((len(order), 1 + features.shape[-1]), np.float32)
    columns[:, 1:] = features.reshape(len(order), -1)[order]
    first = np.r_[start, 1.0 if rises else 0.5, np.zeros(features.shape[-1] - 1)]
    lines = np.tile(first, (len(edges) - 1, 1))
    _newton(columns, target.ravel()[order], edges, lines)
    return lines


@kernel(fastmath=True, error_model="numpy")
def _newton(columns: Floats, target: Mask, edges: Places, lines: Floats) -> None:
    """Each line after the first starts from the last and is drawn to it. Only the baseline may be
    negative. Array expressions would take seconds to compile, so it has none."""
    width = lines.shape[1]
    for count in range(1, len(lines)):
        line = lines[count]
        for one in range(width):
            line[one] = lines[count - 1, one]
        for _ in range(12):
            gradient, curvature = np.zeros(width), np.zeros((width, width))
            for row in range(edges[count], edges[count + 1]):
                log_odds = 0.0
                for one in range(width):
                    log_odds += line[one] * columns[row, one]
                chance = 1 / (1 + np.exp(-max(log_odds, -30.0)))
                for one in range(width):
                    gradient[one] += (target[row] - chance) * columns[row, one]
                    weight = chance * (1 - chance) * columns[row, one]
                    for other in range(one + 1):
                        curvature[one, other] += weight * columns[row, other]
            for one in range(width):
                pull = _SMOOTHING if one else _SMOOTHING / 4
                gradient[one] -= pull * (line[one] - lines[count - 1, one])
                curvature[one, one] += pull
            step = np.zeros(width)
            for _ in range(200):
                for one in range(width):
                    slope = gradient[one]
                    for other in range(width):
                        slope -= curvature[max(one, other), min(one, other)] * step[other]
                    step[one] += slope / curvature[one, one]
                    step[one] = max(step[one], -line[one]) if one else step[one]
            size = 0.0
            for one in range(width):
                size = max(size, abs(step[one]))
            for one in range(width):
                line[one] += step[one] / max(size, 1.0)
            if size < 0.15:
                break
        for one in range(1, width):
            line[one] = max(line[one], 0.0)


@dataclass(frozen=True, eq=False)
class Boundaries:
    """A family of boundaries, and the learners that they are tried on.

    A setting is four numbers: the log-odds that passes at first, that which holds at first, the
    one at which the two meet, and the log of the share of the cap at which they do. In practice,
    the second is instead the log-odds of mastery by the cap below which help is advised.
    """

    topic: Topic
    counts: Codes  # (runs, cap)
    passing: Floats  # the log-odds where the floors allow a pass, and else minus infinity
    holding: Floats  # the same where they allow a hold, and else infinity
    by_cap: Floats | None  # for each count, the line from the log-odds to those at the cap

    @classmethod
    def of(
        cls, topic: Topic, standard: Standard, sums: Floats, level: Floats, practice: bool
    ) -> Self:
        counts, cap = _counts(sums), sums.shape[1]
        log_odds, earned = np.empty(counts.shape, np.float32), np.empty(counts.shape, bool)
        _weigh_all(sums, np.array(topic.table()), topic.limits(standard), log_odds, earned)
        by_cap, earliest = None, EARLIEST_HELP
        if practice:
            finally_ = np.broadcast_to(level[:, -1:] >= standard.level, counts.shape)
            start = log_odds_of(float(finally_.mean()) * 0.98 + 0.01)
            by_cap = _regressions(log_odds[..., None], counts, finally_, start, True)
        else:
            # Where nearly all start below the standard, holding them at once would be free of
            # error and of no use. So nobody is held until masters have begun to appear.
            masters = (level > standard.level + standard.margin).sum(axis=0)
            earliest = int((masters >= masters.max() / 4).argmax()) + 1
        may_decide = (counts > 0) | (np.arange(cap) == cap - 1)
        may_hold = (counts > 0) & (np.arange(1, cap + 1) >= earliest)
        return cls(
            topic.model_copy(update={"earliest_hold": earliest}),
            counts,
            np.where(earned & may_decide, log_odds, np.float32(-np.inf)),
            np.where(may_hold, log_odds, np.float32(np.inf)),
            by_cap,
        )

    def bounds(self, settings: Floats) -> tuple[Floats, Floats]:
        """(settings, cap + 1) what passes and what holds. Column 0 is the last question's."""
        first, low, meeting, reach = settings.T[:, :, None]
        cap = self.counts.shape[1]
        left = (1 - np.arange(cap + 1) / (cap * np.exp(reach))).clip(0)
        pass_at = np.maximum(meeting + (first - meeting) * left, 0)
        pass_at[:, :1] = np.maximum(meeting, 0)
        if self.by_cap is None:
            hold_below = meeting + (low - meeting) * left
        else:
            baseline, slope = self.by_cap.T
            hold_below = (np.minimum(low, _UNLIKELY) - baseline) / np.maximum(slope, 0.01)
        return pass_at.round(3), hold_below.clip(-NEVER, 0).round(3)

    def stops(self, settings: Floats) -> tuple[Codes, Mask]:
        """(settings, runs) the questions asked, and who passed."""
        bounds = (one.astype(np.float32) for one in self.bounds(settings))
        return _first_crossings(self.counts, self.passing, self.holding, *bounds)

    def rule(self, setting: Floats) -> Topic:
        pass_at, hold_below = (one[0].tolist() for one in self.bounds(setting[None]))
        lines = zip(self.topic.questions, pass_at[1:], hold_below[1:], strict=True)
        questions = tuple(one._replace(pass_at=up, hold_below=down) for one, up, down in lines)
        return self.topic.model_copy(update={"questions": questions, "last_pass_at": pass_at[0]})

    def search(
        self,
        figures: Callable[[Codes, Mask], Floats],
        losses: Sequence[Callable[[Floats], Floats]],
        rng: np.random.Generator,
    ) -> Floats:
        """The best setting found for each loss, which scores the `figures` of some settings."""
        settings = spread_of_settings(96, rng)
        found = figures(*self.stops(settings))
        for scale in (0.8, 0.5, 0.3, 0.2, 0.1, 0.05):
            # The first loss is the rule that ships, and the others are only shown beside it.
            best = [np.argsort(loss(found))[:2] for loss in losses]
            parents = np.concatenate([np.repeat(best[0], 14), *(one[[0] * 4] for one in best[1:])])
            more = settings[parents] + rng.normal(0, scale, (len(parents), 4)) * [1, 1, 0.7, 0.7]
            settings, found = np.r_[settings, more], np.r_[found, figures(*self.stops(more))]
        return settings[[loss(found).argmin() for loss in losses]]


def spread_of_settings(count: int, rng: np.random.Generator) -> Floats:
    first, low = rng.uniform(0, 2.4, (2, count)) ** 2
    meeting = (first - low) / 2 * rng.random(count) + rng.normal(0, 0.4, count)
    return np.column_stack([first, -low, meeting, rng.uniform(-1.5, 1.2, count)])


@model_kernel
def _weigh_all(sums: Floats, table: Floats, limits: Any, log_odds: Floats, earned: Mask) -> None:
    for run in range(len(sums)):
        for at in range(sums.shape[1]):
            line = table[int(sums[run, at, ev.COUNTED])]
            log_odds[run, at], earned[run, at] = ev.weigh(
                sums[run, at], line, limits[3], limits[4] > 0
            )


@kernel
def _first_crossings(
    counts: Codes, passing: Floats, holding: Floats, pass_at: Floats, hold_below: Floats
) -> tuple[Codes, Mask]:
    runs, cap = counts.shape
    questions = np.empty((len(pass_at), runs), np.int32)
    passed = np.empty((len(pass_at), runs), np.bool_)
    for run in range(runs):
        for one in range(len(pass_at)):
            at = 0
            while at < cap - 1:
                count = np.uint32(counts[run, at])
                up, down = pass_at[one, count], hold_below[one, count]
                if (passing[run, at] >= up) | (holding[run, at] < down):
                    break
                at += 1
            questions[one, run] = at + 1
            passed[one, run] = passing[run, at] >= pass_at[one, counts[run, at] * (at < cap - 1)]
    return questions, passed
