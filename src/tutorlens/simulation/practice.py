"""Tutor and learner together: one question, and a topic's whole calendar."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tutorlens.simulation import state, tutors
from tutorlens.simulation.learners import RIGHT, WRONG, draw_prior_knowledge, move_on, respond
from tutorlens.simulation.state import Record, Records, compiled, draw, kernel, uniform

CELLS_PER_CHUNK = 2_000_000
# For a direction or options. As a plain -1, Numba would compile what it is passed to once more.
TUTORS_OWN: Any = np.int64(-1)


@dataclass(frozen=True)
class Topic:
    """All that is needed to live through a topic's answers again."""

    name: str
    world: Records
    """One `WORLD`."""
    items: Records
    learners: Records
    """Items and learners as they were before the first answer."""
    learner_ids: Records
    answers: Records
    """In time order."""
    slots: int
    """How many learners' traces have to be kept at once."""
    rated_items: Records
    """The items as the tutor had them in the end."""

    @cached_property
    def item_names(self) -> list[str]:
        return numbered(f"{self.name.replace('topic', 't')}-q", len(self.items))

    @cached_property
    def concept_names(self) -> list[str]:
        count = math.ceil(len(self.items) / tutors.CONCEPT_SIZE)
        return numbered(f"{self.name.replace('topic', 't')}-c", count)


def numbered(prefix: str, count: int) -> list[str]:
    width = len(str(count))
    return [f"{prefix}{number:0{width}}" for number in range(1, count + 1)]


@compiled
def meet_if_new(world: Record, items: Records, learner: Record, traces: Records) -> None:
    if learner.answered == 0:
        draw_prior_knowledge(world, items, learner, traces)
        tutors.enrol(world, items, traces)


@compiled
def tutors_choice(
    world: Record, items: Records, learner: Record, traces: Records, chances: Records
) -> int:
    tutors.fill_chances(world, items, learner, traces, chances)
    return draw(chances, uniform(learner.key, learner.answered, state.CHOICE))


@compiled
def format_for(
    world: Record, item: Record, learner: Record, trace: Record, direction: int, options: int
) -> tuple[int, int]:
    """Settle by the tutor's rule whichever of the direction and options is negative."""
    if direction < 0:
        tossed = tutors.tutor_now(world, learner) == tutors.GEOGRAPHY
        direction = 1 if tossed and uniform(learner.key, learner.answered, state.COIN) < 0.5 else 0
    if options < 0:
        wanted = tutors.options_wanted(world, item, learner, trace)
        options = tutors.options_shown(wanted, direction)
    return direction, options


@compiled
def ask(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    study: bool,
) -> tuple[bool, int]:
    """Show one item. Writing a log, every replay of it and live teaching all go through here."""
    fetches_ahead = tutors.tutor_now(world, learner) == tutors.GEOGRAPHY
    outcome, milliseconds = respond(world, items, learner, traces, place, direction, options, study)
    tutors.count_answer(world, items, learner, traces, place, outcome)
    if not study:
        tutors.hand_in(items, learner, traces, place, outcome == RIGHT, milliseconds)
    move_on(world, learner, outcome == WRONG, milliseconds)
    if 0 < world.streak <= learner.streak:
        learner.length = learner.answered
    if not fetches_ahead or learner.sitting_answers == 0 or learner.answered == learner.length:
        tutors.see_answer(items, learner, traces)
    return outcome == RIGHT, milliseconds


@compiled
def ask_and_log(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    study: bool,
    answer: Record,
) -> None:
    answer.time, answer.item, answer.probe = learner.clock, place, tutors.is_probe(world, learner)
    answer.learner_rating, answer.item_rating = tutors.logged_ratings(world, learner, items[place])
    direction, options = format_for(world, items[place], learner, traces[place], direction, options)
    answer.direction, answer.options, answer.study = direction, options, study
    answer.correct, answer.milliseconds = ask(
        world, items, learner, traces, place, direction, options, study
    )


@compiled
def _requeue(queue: Records, due: Records) -> None:
    """Restore a heap of learners, earliest first, after the time of its first has grown."""
    parent = 0
    while True:
        child = 2 * parent + 1
        if child + 1 < len(queue) and due[child + 1] < due[child]:
            child += 1
        if child >= len(queue) or due[parent] <= due[child]:
            return
        queue[parent], queue[child] = queue[child], queue[parent]
        due[parent], due[child] = due[child], due[parent]
        parent = child


@kernel
def _practise(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    free: Records,
    free_count: int,
    queue: Records,
    due: Records,
    chances: Records,
    answers: Records,
) -> tuple[int, int]:
    """Fill `answers` until all are done or the pool is full. Gives the rows and the free slots."""
    world = worlds[0]
    for row in range(len(answers)):
        if due[0] == math.inf:
            return row, free_count
        learner, answer = learners[queue[0]], answers[row]
        if learner.answered == 0:
            if free_count == 0:
                return row, free_count
            free_count -= 1
            learner.slot = free[free_count]
            meet_if_new(world, items, learner, pool[learner.slot])
        traces = pool[learner.slot]
        place = tutors_choice(world, items, learner, traces, chances)
        answer.learner, answer.propensity = queue[0], chances[place]
        study = tutors.studies_next(world, learner)
        ask_and_log(world, items, learner, traces, place, TUTORS_OWN, TUTORS_OWN, study, answer)
        due[0] = learner.clock
        if learner.answered == learner.length:
            due[0] = math.inf
            free[free_count] = learner.slot
            free_count += 1
        _requeue(queue, due)
    return len(answers), free_count


def practise(
    name: str, world: Records, items: Records, learners: Records, learner_ids: Records
) -> tuple[Topic, Records]:
    """Run a topic in time order. Also gives when each of its learners was done."""
    live_items, live = items.copy(), learners.copy()
    answers = np.zeros(learners["length"].sum(), state.ANSWER)
    queue = np.argsort(learners["clock"], kind="stable")
    due = learners["clock"][queue]
    pool, chances = np.empty((0, len(items)), state.TRACE), np.empty(len(items))
    free = np.empty(len(learners), np.int64)
    done = free_count = 0
    while due[0] < math.inf:
        if free_count == 0 and len(pool) < len(learners):
            free_count = min(len(pool) // 2 + 16, len(learners) - len(pool))
            free[:free_count] = len(pool) + np.arange(free_count)
            pool = np.concatenate([pool, np.empty((free_count, len(items)), state.TRACE)])
        chunk = answers[done : done + CELLS_PER_CHUNK // len(items)]
        rows, free_count = _practise(
            world, live_items, live, pool, free, free_count, queue, due, chances, chunk
        )
        done += rows
    learners["slot"] = live["slot"]
    topic = Topic(name, world, items, learners, learner_ids, answers[:done], len(pool), live_items)
    return topic, live["clock"]
