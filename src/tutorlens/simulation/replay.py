"""Live through a topic's logged answers again: the exact rewards and true levels on the way."""

import math
from collections.abc import Sequence

import numpy as np

from tutorlens.policies.choosing import Policy
from tutorlens.simulation import state, tutors
from tutorlens.simulation.choices import Listed, Observations, probabilities
from tutorlens.simulation.learners import (
    LOG_TIME_SD,
    RIGHT,
    SHORT_BREAKS,
    WRONG,
    WRONG_SLOWNESS,
    chance_of_break,
    chance_right,
    known_at,
    known_now,
    log_time_if_right,
    recall,
    spilled,
    taught,
)
from tutorlens.simulation.practice import TUTORS_OWN, Topic, ask, meet_if_new
from tutorlens.simulation.state import Record, Records, compiled, kernel

EXACT = ("correct", "log_time", "score", "gain", "continued")
CORRECT, LOG_TIME, SCORE, GAIN, CONTINUED = range(5)
REWARDS = (*EXACT, "next_correct", "next_probe")
USUAL = ("correct", "log_time")
CELLS_PER_CHUNK = 50_000  # the rewards of a chunk's rows x items then stay in the processor's cache

Terms = tuple[float, float]
"""The time limit of `score` and the delay of `gain`, in seconds; 0 skips that reward."""


@compiled
def _time_left(log_time: float, time_limit: float) -> float:
    """The mean of max(0, 1 - seconds / limit), from the log-normal's partial expectation."""
    sd, limit = LOG_TIME_SD, 1000.0 * time_limit + 1.0
    z = (math.log(limit) - log_time) / sd
    in_time = 0.5 * math.erfc(-z / math.sqrt(2.0))
    spent = math.exp(log_time + 0.5 * sd * sd) * 0.5
    spent *= math.erfc((sd - z) / math.sqrt(2.0))
    return (limit * in_time - spent) / (limit - 1.0)


@compiled
def _gain(
    world: Record,
    item: Record,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    known: float,
    delay: float,
) -> float:
    trace, then = traces[place], learner.clock + delay
    right, without = chance_right(known, direction, options), known_at(world, trace, then)
    gain = 0.0
    for outcome in range(WRONG, RIGHT + 1):
        memory = taught(world, learner, trace, known, direction, options, outcome)
        gain += (right if outcome == RIGHT else 1.0 - right) * (
            recall(world, memory, delay) - without
        )
    if world.transfer or world.interference:
        for other in range(item.concept_start, item.concept_stop):
            relative = traces[other]
            if other != place and (world.transfer or relative.strength):
                memory = spilled(world, learner, trace, relative)
                gain += recall(world, memory, then - relative.shown_at)
                gain -= known_at(world, relative, then)
    return gain


@compiled
def _continued(world: Record, learner: Record, right: float) -> float:
    if learner.answered + 1 == learner.length:
        return 0.0
    if_right = 1.0 - chance_of_break(learner, False) * (1.0 - SHORT_BREAKS)
    if_wrong = 1.0 - chance_of_break(learner, True) * (1.0 - SHORT_BREAKS)
    if learner.streak + 1 == world.streak:
        if_right = 0.0
    return right * if_right + (1.0 - right) * if_wrong * (1.0 - world.dropout)


@compiled
def expect(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    terms: Terms,
    rewards: Records,
) -> float:
    """Fill `rewards`, in the order of `EXACT`. Gives the chance of a right open answer.

    A negative direction or options is the tutor's.
    """
    item, trace = items[place], traces[place]
    time_limit, delay = terms
    known = known_now(world, learner, trace)
    wanted = tutors.options_wanted(world, item, learner, trace)
    tossed = direction < 0 and tutors.tutor_now(world, learner) == tutors.GEOGRAPHY
    first, share = max(direction, 0), 0.5 if tossed else 1.0
    correct = log_time = score = gain = 0.0
    for side in range(first, first + (2 if tossed else 1)):
        shown = tutors.options_shown(wanted, side) if options < 0 else options
        right = chance_right(known, side, shown)
        quick = log_time_if_right(item, learner, known, shown)
        correct += share * right
        log_time += share * (quick + (1.0 - right) * WRONG_SLOWNESS)
        if time_limit:
            score += share * right * _time_left(quick, time_limit)
        if delay:
            gain += share * _gain(world, item, learner, traces, place, side, shown, known, delay)
    rewards[CORRECT], rewards[LOG_TIME], rewards[SCORE] = correct, log_time, score
    rewards[GAIN], rewards[CONTINUED] = gain, _continued(world, learner, correct)
    return known


@compiled
def observe(world: Record, learner: Record, traces: Records, seen: Observations, row: int) -> None:
    """Fill one row of all that a policy sees, except `success`."""
    seen.position[row], seen.skill[row] = learner.answered, learner.skill
    for place in range(len(traces)):
        trace = traces[place]
        seen.eligible[row, place] = tutors.is_eligible(world, trace)
        seen.right[row, place], seen.answers[row, place] = trace.right, trace.right + trace.wrong
        seen.seconds_since[row, place] = learner.clock - trace.shown_at


@compiled
def repeat(world: Record, items: Records, learner: Record, traces: Records, answer: Record) -> None:
    place, direction = np.int64(answer.item), np.int64(answer.direction)
    ask(world, items, learner, traces, place, direction, np.int64(answer.options), answer.study)


def fresh_start(topic: Topic) -> tuple[Records, Records, Records, Records]:
    """The world, items, learners and pool of traces before the topic's first answer."""
    pool = np.empty((topic.slots, len(topic.items)), state.TRACE)
    return topic.world, topic.items.copy(), topic.learners.copy(), pool


def logged_questions(topic: Topic, rows: Records) -> Records:
    questions = np.full(len(rows), -1, state.QUESTION)
    questions["row"], questions["item"] = rows, topic.answers["item"][rows]
    return questions


@kernel
def _value_rows(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    unshown: Records,
    answers: Records,
    every_item: Records,
    questions: Records,
    terms: Terms,
    seen: Observations,
    by_item: Records,
    by_question: Records,
) -> None:
    """Value the `questions`, and all items at the rows where `every_item` is set.

    `unshown`, unless it is empty, keeps each active learner's rewards for items not yet shown.
    """
    world, asked, filled = worlds[0], 0, 0
    for row in range(len(answers)):
        learner = learners[answers[row].learner]
        traces = pool[learner.slot]
        meet_if_new(world, items, learner, traces)
        if len(unshown) and learner.answered == 0:
            for place in range(len(items)):
                unshown[learner.slot, place, CORRECT] = math.nan
        if every_item[row]:
            observe(world, learner, traces, seen, filled)
            for place in range(len(items)):
                rewards, steady = (
                    by_item[filled, place],
                    len(unshown) and not traces[place].showings,
                )
                if steady and not math.isnan(unshown[learner.slot, place, CORRECT]):
                    for reward in range(CONTINUED):
                        rewards[reward] = unshown[learner.slot, place, reward]
                    rewards[CONTINUED] = _continued(world, learner, rewards[CORRECT])
                    seen.success[filled, place] = rewards[CORRECT]
                    continue
                seen.success[filled, place] = expect(
                    world, items, learner, traces, place, TUTORS_OWN, TUTORS_OWN, terms, rewards
                )
                for reward in range(CONTINUED if steady else 0):
                    unshown[learner.slot, place, reward] = rewards[reward]
            filled += 1
        while asked < len(questions) and questions[asked].row == row:
            question, rewards = questions[asked], by_question[asked]
            place, direction, options = question.item, question.direction, question.options
            expect(world, items, learner, traces, place, direction, options, terms, rewards)
            asked += 1
        repeat(world, items, learner, traces, answers[row])


def _unshown_items_are_steady(topic: Topic) -> bool:
    """Whether nothing but showing an item can move its rewards, which are then of open answers."""
    world = topic.world[0]
    moves = any(world[name] for name in ("mood_sd", "fatigue", "transfer", "interference"))
    return not moves and tutors.GEOGRAPHY not in (world["tutor"], world["later_tutor"])


def exact_totals(
    topic: Topic,
    log_rows: Records,
    policies: Sequence[Policy | Listed],
    counted: Records,
    terms: Terms,
) -> Records:
    """Each `EXACT` reward summed over the counted rows: for the tutor, then for each policy."""
    size, totals = len(topic.items), np.zeros((len(policies) + 1, len(EXACT)))
    listed = {at: p for at, p in enumerate(policies, 1) if isinstance(p, Listed)}
    choosing = {at: p for at, p in enumerate(policies, 1) if not isinstance(p, Listed)}
    listed_rows = {at: policy.questions["row"].copy() for at, policy in listed.items()}
    live, counted_rows = fresh_start(topic), np.flatnonzero(counted)
    kept = topic.slots if choosing and _unshown_items_are_steady(topic) else 0
    unshown = np.empty((kept, size, CONTINUED))
    start, step = 0, max(CELLS_PER_CHUNK // size, 20) * (1 if choosing else 40)
    for first in range(0, len(counted_rows), step):
        rows = counted_rows[first : first + step]
        stop = rows[-1] + 1
        parts = {0: Listed(logged_questions(topic, rows), np.ones(len(rows)))}
        for at, table in listed.items():
            part = slice(*np.searchsorted(listed_rows[at], [start, stop]))
            parts[at] = Listed(table.questions[part], table.probabilities[part])
        questions = np.concatenate([part.questions for part in parts.values()])
        order = np.argsort(questions["row"], kind="stable")
        questions = questions[order]
        questions["row"] -= start
        seen = Observations.empty(len(rows) if choosing else 0, size)
        by_item = np.empty((*seen.eligible.shape, len(EXACT)))
        by_question = np.empty((len(questions), len(EXACT)))
        job = topic.answers[start:stop], counted[start:stop] & bool(choosing), questions, terms
        _value_rows(*live, unshown, *job, seen, by_item, by_question)
        owners = np.repeat(list(parts), [len(part.questions) for part in parts.values()])[order]
        chances = np.concatenate([part.probabilities for part in parts.values()])[order]
        for reward in range(len(EXACT)):
            totals[:, reward] += np.bincount(owners, chances * by_question[:, reward], len(totals))
        for at, policy in choosing.items():
            chances = probabilities(policy, topic, log_rows[rows], seen)
            totals[at] += chances.ravel() @ by_item.reshape(-1, len(EXACT))
        start = stop
    return totals


@compiled
def _items_known(world: Record, traces: Records, time: float) -> float:
    total = 0.0
    for place in range(len(traces)):
        total += known_at(world, traces[place], time)
    return total


@kernel
def _count_known(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    answers: Records,
    counted: Records,
    delay: float,
    known: Records,
) -> None:
    world = worlds[0]
    for row in range(len(answers)):
        learner = learners[answers[row].learner]
        traces = pool[learner.slot]
        meet_if_new(world, items, learner, traces)
        then = learner.clock + delay
        if counted[row]:
            known[row, 0] = _items_known(world, traces, then)
        repeat(world, items, learner, traces, answers[row])
        if counted[row]:
            known[row, 1] = _items_known(world, traces, then)


def items_known(topic: Topic, counted: Records, delay: float) -> Records:
    """(counted rows, 2): items known `delay` later, had practice ended before or after the row."""
    known = np.empty((len(counted), 2))
    _count_known(*fresh_start(topic), topic.answers, counted, delay, known)
    return known[counted]
