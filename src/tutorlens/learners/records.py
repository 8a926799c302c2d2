"""The running records of one learner, and how an answer changes them.

No one tracker suits all learners, so an item's record holds several: a Gaussian offset from the
learner's skill, the belief of knowledge tracing, plain counts, and the Elo variant that tutors
often use (PFAE; Papoušek, Pelánek and Stanislav 2014). Their constants are rough on purpose: the
models that read them learn how far to trust each.
"""

from math import exp, isnan, log, log1p, sqrt

from numba import njit

from tutorlens.compiled import kernel as cached_kernel
from tutorlens.learners.timeline import SITTING_BREAK, Floats

# Fields of an item's or a concept's record.
SHOWN, RIGHT, WRONG, LOG_RIGHT, LOG_WRONG, SHOWN_AT, STEP, OFFSET, DOUBT, SPACED = range(10)
LOG_SPACED, LAST, BELIEF, ELO, SLOW, EFFORT, LOG_EFFORT, NOVELTY, ANSWERED_AT = range(10, 19)
# Fields of the learner's own record.
SKILL, SKILL_DOUBT, STEPS, IN_SITTING, LATEST, LATEST_ITEM, SURPRISE, FORM = range(8)
REPEATS, REPEAT_SURPRISE, ELO_SKILL, ELO_ANSWERS = range(8, 12)
# Then two runs of three: timed answers, their summed slowness, and their summed chance of a guess.
FIRST_TIMES, REPEAT_TIMES = 12, 15
FIELDS = 19

# Without `nnan`, because NaN marks a study row or a missing time. Without reference counting,
# because these functions allocate nothing and run once for each (row, item) pair.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "arcp", "afn"}, "_nrt": False}
kernel = cached_kernel(**_OPTIONS)
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


@helper
def sigmoid(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@helper
def elo_step(answers: float) -> float:
    return 0.8 / (1 + 0.05 * answers)


@helper
def recency_boost(seconds: float) -> float:
    """What PFAE adds to the logit of an item that was answered this long ago."""
    return 80 / max(seconds, 1.0)


@helper
def flattened(logit: float, doubt: float) -> float:
    """The logit of the mean chance, where the logit itself has this variance (MacKay 1992)."""
    return logit / sqrt(1 + 0.39 * doubt)


@helper
def _nudge(logit: float, doubt: float, correct: float, guess: float) -> tuple[float, float]:
    """How far an answer moves a Gaussian belief about a logit, and the variance that is left."""
    knows = sigmoid(flattened(logit, doubt))
    right = guess + (1 - guess) * knows
    doubt = 1 / (1 / doubt + (1 - guess) * knows * knows * (1 - knows) / right)
    return doubt * (correct - right) * knows / right, doubt


@helper
def absorb(
    records: Floats,
    own: int,
    shared: int,
    me: int,
    difficulty: float,
    elo_difficulty: float,
    intensity: float,
    now: float,
    log_seconds: float,
    correct: float,
    guess: float,
) -> None:
    """Update the records of the item (`own`), its concept (`shared`, or -1) and the learner."""
    if now - records[me, LATEST] > SITTING_BREAK:
        records[me, IN_SITTING] = records[me, FORM] = 0
    records[me, STEPS] += 1
    records[me, IN_SITTING] += 1
    records[me, LATEST] = now
    prior = records[me, SKILL] - difficulty
    first = records[own, SHOWN] == 0
    if first:
        records[own, BELIEF] = prior
        records[own, ELO] = records[me, ELO_SKILL] - elo_difficulty
    knows = sigmoid(records[own, BELIEF])
    records[own, EFFORT] += 1 - knows
    records[own, LOG_EFFORT] = log1p(records[own, EFFORT])
    if not isnan(correct):
        right = 0.03 + guess + (0.92 - guess) * knows
        knows *= 0.95 / right if correct > 0 else 0.05 / (1 - right)
        records[me, SURPRISE] = correct - right
        records[me, FORM] += 0.2 * (correct - right - records[me, FORM])
        boost = 0.0 if first else recency_boost(now - records[own, ANSWERED_AT])
        miss = correct - sigmoid(records[own, ELO] + boost)
        records[own, ELO] += (3.4 if correct > 0 else 0.3) * miss
        if first:
            records[me, ELO_SKILL] += elo_step(records[me, ELO_ANSWERS]) * miss
            records[me, ELO_ANSWERS] += 1
            move, doubt = _nudge(prior, records[me, SKILL_DOUBT], correct, guess)
            records[me, SKILL] += move
            # Skill drifts, so the doubt about it never quite vanishes.
            records[me, SKILL_DOUBT] = doubt + 0.002
        else:
            records[me, REPEATS] += 1
            records[me, REPEAT_SURPRISE] += correct - right
    knows = min(knows + 0.3 * (1 - knows), 0.995)
    records[own, BELIEF] = log(knows / (1 - knows))

    records[own, SLOW] = 0.0
    records[own, ANSWERED_AT] = now if isnan(log_seconds) else now + exp(log_seconds)
    if not isnan(log_seconds + correct):
        slow = min(max(log_seconds - intensity, -3.0), 3.0)
        times = FIRST_TIMES if first else REPEAT_TIMES
        records[me, times] += 1
        records[me, times + 1] += slow
        records[me, times + 2] += guess
        records[own, SLOW] = slow - records[me, times + 1] / records[me, times]

    _count(records, own, records[me, STEPS], prior, now, correct, guess)
    if shared >= 0:
        _count(records, shared, records[me, STEPS], prior, now, correct, guess)


@helper
def _count(
    records: Floats, at: int, step: float, prior: float, now: float, correct: float, guess: float
) -> None:
    """The part of a record that items and concepts have in common."""
    gap = now - records[at, SHOWN_AT]
    if records[at, SHOWN] == 0:
        gap, records[at, DOUBT] = 1e9, 1.0
    if not isnan(correct):
        practised = 0.8 * log1p(records[at, SHOWN])
        move, doubt = _nudge(
            prior + records[at, OFFSET] + practised, records[at, DOUBT], correct, guess
        )
        records[at, OFFSET] += move
        records[at, DOUBT] = doubt + 0.1
        records[at, RIGHT] += correct
        records[at, WRONG] += 1 - correct
        records[at, LOG_RIGHT] = log1p(records[at, RIGHT])
        records[at, LOG_WRONG] = log1p(records[at, WRONG])
        records[at, LAST] = 1 - 2 * guess if correct > 0 else -1.0
    records[at, SHOWN] += 1
    records[at, NOVELTY] = 1 / sqrt(records[at, SHOWN])
    records[at, SPACED] += gap / (gap + 600)
    records[at, LOG_SPACED] = log1p(records[at, SPACED])
    records[at, SHOWN_AT] = now
    records[at, STEP] = step
