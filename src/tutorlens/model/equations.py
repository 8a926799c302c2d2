"""The learner model's equations, written once in plain Python.

A live step runs them as they are, and `kernels` compiles them for whole logs. Those that only read
have no branch on a record, so they also take a NumPy array of records, (fields, items).

A learner has a record at each node of a tree: for themselves, and for each topic, concept and item
that they have met. A `path` is the four records from the learner down to one item. Skill at a node
is skill at its parent plus a Gaussian offset, and a record holds what the answers below it say of
that skill, so one answer is absorbed by passing messages along one path. docs/model.md has the
formulas.
"""

from math import e, isnan, log, log1p
from typing import Any

Number = Any  # a float, or an array of them
Numbers = Any  # a list, tuple or array
Path = tuple[Numbers, Numbers, Numbers, Numbers]

LEVELS = ("learner", "topic", "concept", "item")
LEARNER, TOPIC, CONCEPT, ITEM = range(4)

STRENGTHS = ("seen", "practice", "spacing", "missed", "streak", "studied", "drill", "massed")
FADES = ("kept", "minutes", "half_hour", "day", "weeks")
ECHOES = ("just_asked", "seconds", "few_questions")
_STRENGTH_COUNT, _FADE_COUNT, _ECHO_COUNT = len(STRENGTHS), len(FADES), len(ECHOES)

# A record. All zeros is the record of something never met.
PRECISION, EVIDENCE = 0, 1  # the natural parameters of what the answers say of the skill here
PRIOR_MEAN = 2  # of the learner's skill, from covariates
SHOWN, SHOWN_AT, STEP = 3, 4, 5  # STEP is the learner's SHOWN just after it was last shown
RIGHT, WRONG, STREAK, LAST = 6, 7, 8, 9  # LAST is 1 if right, -1 if wrong and 0 if studied
SPACING, STABILITY = 10, 11
SURPRISE, FORM = 12, 13  # answers less their predictions, over about 3 and 20 answers
SLOWNESS, TIMED, LAST_SLOWNESS = 14, 15, 16  # in log seconds beyond the prediction
MASSED = 17  # showings, each by how fresh the last one still was
TRACES = 18  # the log-odds that practice has added, for each of FADES
FIELDS = TRACES + _FADE_COUNT

TRAITS = (
    "ease",
    "discrimination",
    "guess",
    "pace",
    "ease_variance",
    "log_seconds",
    "lucky",
    "audience",
    "rarity",
    "sided_rarity",
    "ease_from_choices",
)
EASE, DISCRIMINATION, GUESS, PACE, EASE_VARIANCE, LOG_SECONDS, LUCKY = range(7)
AUDIENCE = slice(7, 10)
EASE_FROM_CHOICES = 10  # the part of ease that rests on who got the item, and not on its answers

TIME_TERMS = ("wrong", "chance", "chance_but_wrong", "seen", "just_asked", "lucky")

WEIGHTS = (
    *(f"variance.{level}" for level in LEVELS),
    *(f"kept_evidence.{level}" for level in LEVELS),
    "slip",
    "options",
    "form.recall",
    "form.stability",
    *(f"time.{term}" for term in TIME_TERMS),
    "time.variance",
    "time.learner_prior",
    *(f"pause.{after}" for after in ("wrong", "right", "study")),
    *(f"echo.{after}.{echo}" for after in ("right", "other") for echo in ECHOES),
    *(f"{level}.{one}.{fade}" for level in LEVELS[1:] for one in STRENGTHS for fade in FADES),
)
VARIANCE, KEPT_EVIDENCE, SLIP, OPTIONS, RECALL, STRETCHED, TIME, TIME_VARIANCE = (
    WEIGHTS.index(name)
    for name in (
        "variance.learner",
        "kept_evidence.learner",
        "slip",
        "options",
        "form.recall",
        "form.stability",
        "time.wrong",
        "time.variance",
    )
)
TIME_PRIOR, PAUSE, ECHO, MEMORY = (
    WEIGHTS.index(name)
    for name in ("time.learner_prior", "pause.wrong", "echo.right.just_asked", "topic.seen.kept")
)

SITTING_BREAK = 1800.0
"""Seconds without an answer that end a sitting. An echo has gone by then."""
UNTIMED_SECONDS = 10.0
"""How far apart rows are taken to be where there is no clock."""
FLATTENING = 0.346
"""1 / 1.7², from the normal ogive that is nearest to the logistic."""


def sigmoid(logit: Number) -> Number:
    small = e ** -abs(logit)  # which cannot overflow
    return (small + (logit > 0) * (1 - small)) / (1 + small)


def descend(
    mean: Number, variance: Number, prior: Number, precision: Number, evidence: Number
) -> tuple[Number, Number]:
    """The belief in skill at a node, from that at its parent and the node's own evidence."""
    shrink = 1 / (1 + prior * precision)
    return shrink * (mean + prior * evidence), shrink * (prior + shrink * variance)


def skill(path: Path, weights: Numbers, depth: int) -> tuple[Number, Number]:
    """The mean and variance of skill at the level `depth` of a path."""
    mean, variance = path[LEARNER][PRIOR_MEAN], 0.0
    for level in range(depth + 1):
        record = path[level]
        mean, variance = descend(
            mean, variance, weights[VARIANCE + level], record[PRECISION], record[EVIDENCE]
        )
    return mean, variance


def strengths(record: Numbers) -> tuple[float, ...]:
    """`STRENGTHS`, for a record that has been shown."""
    return (
        1.0,
        log(record[SHOWN]),
        log1p(record[SPACING]),
        1.0 if record[LAST] < 0 else 0.0,
        log1p(record[STREAK]),
        log1p(record[SHOWN] - record[RIGHT] - record[WRONG]),
        # Nearly straight for ten showings, so that the log can say how fast returns diminish.
        5 * (record[SHOWN] - 1) / (record[SHOWN] + 19),
        log1p(record[MASSED]),
    )


def since(record: Numbers, now: Number) -> Number:
    gap = now - record[SHOWN_AT]
    return gap * (gap > 0)


def fades(record: Numbers, now: Number, stretched: Number) -> tuple[Number, ...]:
    """`FADES`: half-lives about 20 times apart, whose sums can follow any smooth forgetting."""
    gap = since(record, now) / (1 + stretched * record[STABILITY])
    return 1.0, 90 / (90 + gap), 1800 / (1800 + gap), 57600 / (57600 + gap), 1.2e6 / (1.2e6 + gap)


def echoes(learner: Numbers, item: Numbers, now: Number) -> tuple[Number, Number, Number]:
    """`ECHOES`: how fresh the item's answer is in the mind."""
    gap, between = since(item, now), learner[SHOWN] - item[STEP]
    seen = item[SHOWN] > 0
    warm = seen / (1 + (gap / 300) ** 2) ** 2
    return warm * (between < 1), seen * (30 / (30 + gap)) ** 2, warm / (2 + abs(between)) * 2


def retained(record: Numbers, now: Number, stretched: Number) -> Number:
    kept, minutes, half_hour, day, weeks = fades(record, now, stretched)
    return (
        kept * record[TRACES]
        + minutes * record[TRACES + 1]
        + half_hour * record[TRACES + 2]
        + day * record[TRACES + 3]
        + weeks * record[TRACES + 4]
    )


def memory(path: Path, weights: Numbers, now: Number) -> tuple[Number, Number]:
    """The log-odds that practice has left, at the usual pace, and those of the echo."""
    learner, topic, concept, item = path
    stretched = weights[STRETCHED]
    learned = retained(topic, now, 0.0) + retained(concept, now, stretched)
    fresh, other, echo = echoes(learner, item, now), item[LAST] <= 0, 0.0
    for kind in range(_ECHO_COUNT):
        after_right, after_other = weights[ECHO + kind], weights[ECHO + _ECHO_COUNT + kind]
        echo = echo + fresh[kind] * (after_right + other * (after_other - after_right))
    return learned + retained(item, now, stretched), echo


def item_offsets(remembered: Numbers, traits: Numbers, weights: Numbers) -> tuple[Number, Number]:
    """What `memory` and the item add to the log-odds of knowing, and to those of plain recall."""
    learned = traits[PACE] * remembered[0]
    recall = traits[GUESS] + weights[RECALL] * learned + remembered[1]
    return traits[EASE] + (1 - weights[RECALL]) * learned, recall


def offsets(path: Path, traits: Numbers, weights: Numbers, now: Number) -> tuple[Number, Number]:
    return item_offsets(memory(path, weights, now), traits, weights)


def right_chance(knows: Number, recalls: Number, slip: Number, lucky: Number) -> Number:
    return lucky + (1 - lucky) * (1 - slip) * (recalls + (1 - recalls) * knows)


def belief(
    path: Path, traits: Numbers, weights: Numbers, now: Number, lucky: Number, shift: Number
) -> tuple[Number, Number, Number, Number, Number, Number]:
    """The chance of a right answer, then the parts that `absorb` needs.

    `lucky` is one over the number of options, and `shift` the log-odds that the direction adds.
    """
    return respond(
        skill(path, weights, ITEM), memory(path, weights, now), traits, weights, lucky, shift
    )


def respond(
    believed: Numbers,
    remembered: Numbers,
    traits: Numbers,
    weights: Numbers,
    lucky: Number,
    shift: Number,
) -> tuple[Number, Number, Number, Number, Number, Number]:
    """`belief`, from the `skill` and `memory` that a concept's unmet items all share."""
    mean, variance = believed
    offset, recall = item_offsets(remembered, traits, weights)
    slope = traits[DISCRIMINATION]
    flat = (1 + FLATTENING * (slope * slope * variance + traits[EASE_VARIANCE])) ** -0.5
    knows = sigmoid(flat * (slope * mean + offset + weights[OPTIONS] * lucky + shift))
    recalls = sigmoid(recall)
    chance = right_chance(knows, recalls, weights[SLIP], lucky) * (1 - 2e-9) + 1e-9
    return chance, knows, recalls, flat * slope, mean, variance


def answer_evidence(
    observed: float, rise: float, knows: float, slope: float, mean: float, variance: float
) -> tuple[float, float]:
    """The Gaussian message that moves the belief as the answer does (assumed-density filtering).

    `observed` is the chance of the answer given, and `rise` its derivative in `knows`.
    """
    gradient = rise * slope * knows * (1 - knows) / observed
    # A lucky guess can make the likelihood curve upward, which no Gaussian message can carry.
    curvature = max(gradient * (gradient - slope * (1 - 2 * knows)), 0.0)
    scale = 1 / (1 - variance * curvature)
    return curvature * scale, (gradient + mean * curvature) * scale


def ascend(
    prior: float, precision: float, evidence: float, more_precision: float, more_evidence: float
) -> tuple[float, float]:
    """How a node's message to its parent changes when its own evidence grows."""
    before = 1 / (1 + prior * precision)
    after = 1 / (1 + prior * (precision + more_precision))
    return (
        before * after * more_precision,
        after * (evidence + more_evidence) - before * evidence,
    )


def remember(record: Numbers, correct: float, now: float, step: float) -> None:
    """Count one showing. `correct` is NaN for a study row."""
    # From 0 for an immediate repeat to 1 after a day.
    spacing = min(log1p(since(record, now) / 30) / 7.97, 1.5) if record[SHOWN] else 0.0
    stability = 1 + record[STABILITY]
    if isnan(correct):
        record[LAST] = 0.0
        stability *= 1 + spacing
    elif correct:
        record[RIGHT] += 1
        record[STREAK] += 1
        record[LAST] = 1.0
        stability *= 1 + 2 * spacing
    else:
        record[WRONG] += 1
        record[STREAK] = 0.0
        record[LAST] = -1.0
        stability **= 0.5
    record[STABILITY] = min(stability, 1000.0) - 1
    record[SPACING] += spacing
    record[MASSED] += (120 / (120 + since(record, now))) ** 2 if record[SHOWN] else 0.0
    record[SHOWN] += 1
    record[SHOWN_AT] = max(now, record[SHOWN_AT]) if record[SHOWN] > 1 else now
    record[STEP] = step


def lay_traces(record: Numbers, weights: Numbers, level: int) -> None:
    seen, practice, spacing, missed, streak, studied, drill, massed = strengths(record)
    for fade in range(_FADE_COUNT):
        at = MEMORY + (level - 1) * _STRENGTH_COUNT * _FADE_COUNT + fade
        record[TRACES + fade] = (
            seen * weights[at]
            + practice * weights[at + _FADE_COUNT]
            + spacing * weights[at + 2 * _FADE_COUNT]
            + missed * weights[at + 3 * _FADE_COUNT]
            + streak * weights[at + 4 * _FADE_COUNT]
            + studied * weights[at + 5 * _FADE_COUNT]
            + drill * weights[at + 6 * _FADE_COUNT]
            + massed * weights[at + 7 * _FADE_COUNT]
        )


def time_terms(
    path: Path, now: Number, chance: Number, lucky: Number, wrong: Number
) -> tuple[Number, ...]:
    """`TIME_TERMS`."""
    seen, just_asked = 1.0 * (path[ITEM][SHOWN] > 0), echoes(path[LEARNER], path[ITEM], now)[0]
    return wrong, chance, chance * wrong, seen, just_asked, lucky


def expected_log_seconds(path: Path, traits: Numbers, weights: Numbers, terms: Numbers) -> Number:
    total = traits[LOG_SECONDS] + path[LEARNER][SLOWNESS]
    for term in range(len(terms)):
        total = total + weights[TIME + term] * terms[term]
    return total


def absorb(
    path: Path,
    traits: Numbers,
    weights: Numbers,
    now: float,
    lucky: float,
    shift: float,
    correct: float,
    log_seconds: float,
    in_concept: bool,
    closes: bool,
) -> float:
    """Change a path's records by one row, and give the chance that its answer had.

    An answer that counts in several topics is several rows. Only the last `closes` it and reaches
    the learner's own record, so that none of them is predicted from itself.
    """
    chance, knows, recalls, slope, mean, variance = belief(path, traits, weights, now, lucky, shift)
    answered = not isnan(correct)
    precision = evidence = slowness = 0.0
    timed = answered and not isnan(log_seconds)
    if answered:
        rise = (1 - lucky) * (1 - weights[SLIP]) * (1 - recalls)
        precision, evidence = answer_evidence(
            chance if correct else 1 - chance,
            rise if correct else -rise,
            knows,
            slope,
            mean,
            variance,
        )
    if timed:
        terms = time_terms(path, now, chance, lucky, 1 - correct)
        usual = expected_log_seconds(path, traits, weights, terms)
        # A pause of minutes says little of the learner's speed.
        slowness = max(-2.0, min(log_seconds - usual, 2.0))
    step = path[LEARNER][SHOWN] + 1
    for level in range(ITEM, -1 if closes else LEARNER, -1):
        record = path[level]
        own_precision, own_evidence = record[PRECISION] + precision, record[EVIDENCE] + evidence
        precision, evidence = ascend(
            weights[VARIANCE + level], record[PRECISION], record[EVIDENCE], precision, evidence
        )
        if level == CONCEPT and not in_concept:
            continue
        # Skill wanders with practice, so older evidence counts for less.
        record[PRECISION] = weights[KEPT_EVIDENCE + level] * own_precision
        record[EVIDENCE] = weights[KEPT_EVIDENCE + level] * own_evidence
        remember(record, correct, now, step)
        if level != LEARNER:
            lay_traces(record, weights, level)
        if answered:
            record[SURPRISE] += (correct - chance - record[SURPRISE]) / 3
            record[FORM] += (correct - chance - record[FORM]) / 20
        record[LAST_SLOWNESS] = slowness
        if timed:
            record[TIMED] += 1
            record[SLOWNESS] += slowness / min(record[TIMED] + weights[TIME_PRIOR], 50.0)
    return chance


CUES_OF_A_LEVEL = ("right", "wrong", "streak", "last", "surprise", "form", "slowness", "recency")
CUES = (
    "constant",
    "log_odds",
    "skill",
    "skill_variance",
    "ease",
    "ease_variance",
    "recall",
    *(f"{level}.{cue}" for level in LEVELS for cue in CUES_OF_A_LEVEL),
)


def write_cues(
    path: Path, traits: Numbers, believed: Numbers, now: float, shift: float, cues: Numbers
) -> None:
    """Fill in `CUES`: what the learned correction reads."""
    chance, _, recalls, _, mean, variance = believed
    cues[0], cues[1], cues[2], cues[3] = 1.0, log(chance / (1 - chance)), mean, variance
    cues[4], cues[5], cues[6] = traits[EASE] + shift, traits[EASE_VARIANCE], recalls
    for level in range(4):
        record, at = path[level], 7 + 8 * level
        cues[at] = log1p(record[RIGHT])
        cues[at + 1] = log1p(record[WRONG])
        cues[at + 2] = log1p(record[STREAK])
        cues[at + 3] = record[LAST]
        cues[at + 4] = 3 * record[SURPRISE]
        cues[at + 5] = 10 * record[FORM]
        cues[at + 6] = record[LAST_SLOWNESS] * record[LAST]
        cues[at + 7] = (
            2 / (1 + log1p(since(record, now) / UNTIMED_SECONDS)) if record[SHOWN] else 0.0
        )
