"""From a fitted population to the probability of mastery: what each item's answer is worth, and
how the summed evidence is read after each question."""

import numpy as np

from tutorlens.mastery.default.batch import evidence_of, remembered
from tutorlens.mastery.default.evidence import NO_CREDIT, USUAL_CREDIT
from tutorlens.mastery.default.population import Population
from tutorlens.mastery.default.rehearsal import Rehearsal
from tutorlens.mastery.default.stored import Item, Question, Topic
from tutorlens.mastery.default.timing import practice_curves
from tutorlens.mastery.sheet import Flags, Floats, sigmoid

_MEMORIES = (1.0, 0.98, 0.95, 0.9, 0.82, 0.7, 0.55, 0.4)
# Of the credit for a standard normal speed: its slope on that speed's mean, and its mean square.
_CREDIT_SLOPE, _CREDIT_SQUARE = 0.273, 0.21


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def weigh(population: Population, rehearsal: Rehearsal, masters: Flags, learners: int) -> Topic:
    """A topic that predicts `masters` (cap, learners), and as yet stops only at the cap."""
    topic = _with_items(population, rehearsal, learners)
    if population.timing is not None:
        topic = _with_logged_speed_weights(topic, rehearsal)
    evidence = evidence_of(topic, rehearsal.sheet)
    cap = len(masters)

    def misfit(memory: float) -> float:
        sums = np.stack([remembered(one[:, :6000], memory) for one in evidence], axis=1)
        checked = {min(cap - 1, position) for position in (5, 12, 25)}
        return sum(_logistic(sums[k], masters[k, :6000], np.zeros(3))[1] for k in checked)

    memory, best = _MEMORIES[0], misfit(_MEMORIES[0])
    for shorter in _MEMORIES[1:]:
        if (found := misfit(shorter)) >= best:
            break
        memory, best = shorter, found

    sums = np.stack([remembered(one, memory) for one in evidence], axis=1)
    questions = []
    weights: Floats = np.zeros(3)
    for position in range(cap):
        weights, _ = _logistic(sums[position], masters[position], weights)
        baseline, accuracy_weight, speed_weight = map(rounded, weights)
        questions.append(
            Question(
                baseline=baseline,
                accuracy_weight=accuracy_weight,
                speed_weight=speed_weight,
                pass_at=0.0 if position == cap - 1 else None,
                hold_below=None,
            )
        )
    prior = rounded((masters[0].sum() + 1) / (masters.shape[1] + 2))
    return topic.model_copy(
        update={"memory": memory, "prior": prior, "questions": tuple(questions)}
    )


def _with_logged_speed_weights(topic: Topic, rehearsal: Rehearsal) -> Topic:
    """Move each item's speed weight towards what its real answers show, as far as they are sure.

    On some items a quick right answer marks a master, and on others a lucky guess. One speed for
    each learner cannot tell these apart.
    """
    real = rehearsal.real
    names, answered = real.item_names, real.answered

    def weighted(weights: Floats) -> Topic:
        items = {
            name: topic.items[name].model_copy(update={"speed_weight": rounded(weight)})
            for name, weight in zip(names, weights, strict=True)
        }
        return topic.model_copy(update={"items": items})

    item, credit = (
        real.item[answered],
        evidence_of(weighted(np.ones(len(names))), real)[1][answered],
    )
    level = (rehearsal.level - rehearsal.level.mean(axis=1, keepdims=True))[: len(answered)][
        answered
    ]
    counts = np.bincount(item, minlength=len(names))

    def mean(values: Floats) -> Floats:
        return np.bincount(item, values, len(names)) / np.maximum(counts, 1)

    variance = mean(credit**2) - mean(credit) ** 2 + 1e-6
    slope = (mean(credit * level) - mean(credit) * mean(level)) / variance
    answers = counts * min(topic.learners / real.runs, 1)
    modelled = np.array([topic.items[name].speed_weight for name in names])
    scale = (slope @ answers) / (modelled @ answers + 1e-12)
    if scale <= 1e-6:
        return topic
    precision = variance * answers * scale**2 / (level.var() + 1e-12)
    gap = slope / scale - modelled
    between = max((gap**2 @ precision**2 - precision.sum()) / (precision @ precision + 1e-12), 0)
    return weighted((modelled + gap * between * precision / (1 + between * precision)).clip(0, 10))


def _logistic(evidence: Floats, outcome: Flags, start: Floats) -> tuple[Floats, float]:
    """Logistic regression by Newton's method, with no negative weight on the evidence."""
    inputs = np.vstack([np.ones(len(outcome)), evidence])
    ridge = np.array([0.05, 0.5, 0.5])
    weights = start.copy()
    for _ in range(25):
        predicted = sigmoid(weights @ inputs)
        gradient = inputs @ (outcome - predicted) - ridge * weights
        curvature = (inputs * (predicted * (1 - predicted))) @ inputs.T + np.diag(ridge)
        free = np.array([True, *((weights[1:] > 0) | (gradient[1:] > 0))])
        step = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        weights[free] += step / max(1, np.abs(step).max())
        weights[1:] = weights[1:].clip(0)
        if np.abs(step).max() < 0.01:
            break
    return weights, -float(np.log(np.where(outcome, predicted, 1 - predicted) + 1e-12).sum())


def _with_items(population: Population, rehearsal: Rehearsal, learners: int) -> Topic:
    fitted, timing, guess = population.parameters, population.timing, rehearsal.item_guess
    slope = np.exp(fitted["log_slope"])
    log_odds = (slope * rehearsal.borderline + fitted["ease"]).clip(-8, 8)
    knows = sigmoid(log_odds)
    columns = {"log_odds": log_odds, "discrimination": slope, "guess": guess}
    # Not knowing how hard an item is makes its answer say less.
    unknown = {
        "log_odds": np.log(knows.mean() / (1 - knows.mean())),
        "discrimination": slope.mean() / np.sqrt(1 + 0.35 * log_odds.var()),
        "guess": guess.mean(),
    }

    faster_is_better = True
    if timing is not None:
        early = min(len(rehearsal.level), 8) - 1
        _, with_skill, with_speed = np.cov(
            [rehearsal.level[early], rehearsal.skill[early], rehearsal.speed]
        )[0]
        faster_is_better = bool(with_speed >= 0)
        spread = np.hypot(timing.noise, timing.loading * timing.speed_sd)
        right = guess + (1 - guess) * knows
        # Each item's credit is weighed by how it moves with the level, over how much it varies.
        signal = right * _CREDIT_SLOPE * abs(with_speed) * timing.loading / spread
        signal += USUAL_CREDIT * (1 - right) * knows * slope * max(with_skill, 0)
        weight = signal / (right * _CREDIT_SQUARE - (right * USUAL_CREDIT) ** 2)
        log_time = timing.log_time + practice_curves(np.array(early)) @ timing.trend
        columns |= {
            "typical_seconds": np.exp(log_time),
            "time_spread": spread,
            "speed_weight": weight / (weight.mean() + 1e-12),
        }
        unknown |= {
            "typical_seconds": np.exp(log_time.mean()),
            "time_spread": np.sqrt(np.mean(spread**2) + log_time.var()),
            "speed_weight": 0.7,
        }

        if time_limit := rehearsal.standard.time_limit:
            for one in (columns, unknown):
                slow = one["typical_seconds"] * np.exp(-NO_CREDIT * one["time_spread"])
                one["worthless_seconds"] = np.maximum(time_limit, 2 * slow)

    return Topic(
        learners=learners,
        expected=None,
        prior=0.5,
        memory=1,
        repeat_gain=rounded(fitted["repeat"][0]),
        repeat_saving=rounded(timing.repeat_saving) if timing else 0,
        guess_floor=rounded(fitted["floor"][0]),
        faster_is_better=faster_is_better,
        questions=(
            Question(baseline=0, accuracy_weight=0, speed_weight=0, pass_at=0, hold_below=None),
        ),
        unknown_item=Item(**{field: rounded(value) for field, value in unknown.items()}),
        items={
            name: Item(**{field: rounded(column[place]) for field, column in columns.items()})
            for place, name in enumerate(rehearsal.sheet.item_names)
        },
    )
