"""Live through a topic's logged answers again, and value other questions on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tutorlens.simulation import people, state, tutors
from tutorlens.simulation.practice import CELLS_PER_CHUNK, Topic, ask
from tutorlens.simulation.rewards import EXACT, Terms, expect
from tutorlens.simulation.state import Record, Records, compiled, kernel


@dataclass(frozen=True)
class Weighted:
    """A policy that draws eligible items by fixed weights, perhaps among the least practised."""

    weights: Records
    least_practised: bool = False


@compiled
def fill_shares(
    world: Record, traces: Records, weights: Records, least_practised: bool, shares: Records
) -> None:
    """A `Weighted` policy's probabilities. Where no eligible item has weight they are alike."""
    fewest = traces[0].answers
    for place in range(len(traces)):
        fewest = min(fewest, traces[place].answers)
    total, allowed = 0.0, 0.0
    for place in range(len(traces)):
        trace = traces[place]
        fits = trace.answers == fewest if least_practised else tutors.is_eligible(world, trace)
        shares[place] = 1.0 if fits else 0.0
        allowed += shares[place]
        total += shares[place] * weights[place]
    for place in range(len(traces)):
        shares[place] *= weights[place] / total if total else 1.0 / allowed


@compiled
def repeat(world: Record, items: Records, learner: Record, traces: Records, answer: Record) -> None:
    place, direction = np.int64(answer.item), np.int64(answer.direction)
    ask(world, items, learner, traces, place, direction, np.int64(answer.options))


@kernel
def _value_rows(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    answers: Records,
    counted: Records,
    weights: Records,
    least_practised: Records,
    questions: Records,
    terms: Terms,
    shares: Records,
    by_item: Records,
    by_policy: Records,
    by_question: Records,
) -> None:
    world, asked = worlds[0], 0
    for row in range(len(answers)):
        learner = learners[answers[row].learner]
        traces = pool[learner.slot]
        if learner.answered == 0:
            people.meet(world, items, learner, traces)
        if counted[row] and len(weights):
            for place in range(len(items)):
                expect(world, items, learner, traces, place, -1, -1, terms, by_item[place])
            for policy in range(len(weights)):
                fill_shares(world, traces, weights[policy], least_practised[policy], shares)
                for reward in range(by_item.shape[1]):
                    total = 0.0
                    for place in range(len(items)):
                        total += shares[place] * by_item[place, reward]
                    by_policy[policy, reward] += total
        while asked < len(questions) and questions[asked].row == row:
            question, rewards = questions[asked], by_question[asked]
            place, direction, options = question.item, question.direction, question.options
            expect(world, items, learner, traces, place, direction, options, terms, rewards)
            asked += 1
        repeat(world, items, learner, traces, answers[row])


@dataclass(frozen=True)
class Listed:
    """A policy given row by row: `QUESTION`s sorted by the topic's row, with probabilities."""

    questions: Records
    probabilities: Records


def logged_questions(topic: Topic, rows: Records) -> Records:
    questions = np.full(len(rows), -1, state.QUESTION)
    questions["row"], questions["item"] = rows, topic.answers["item"][rows]
    return questions


def fresh_start(topic: Topic) -> tuple[Records, Records, Records, Records]:
    """The world, items, learners and pool of traces before the topic's first answer."""
    pool = np.empty((topic.slots, len(topic.items)), state.TRACE)
    return topic.world, topic.items.copy(), topic.learners.copy(), pool


def exact_totals(
    topic: Topic, policies: Sequence[Weighted | Listed], counted: Records, terms: Terms
) -> Records:
    """Each `EXACT` reward summed over the counted rows: for the tutor, then for each policy."""
    size = len(topic.items)
    weighted = {at: p for at, p in enumerate(policies, 1) if isinstance(p, Weighted)}
    listed = {at: p for at, p in enumerate(policies, 1) if isinstance(p, Listed)}
    listed_rows = {at: policy.questions["row"].copy() for at, policy in listed.items()}
    weights = np.array([policy.weights for policy in weighted.values()]).reshape(-1, size)
    least = np.array([policy.least_practised for policy in weighted.values()], bool)
    totals, by_policy = (
        np.zeros((len(policies) + 1, len(EXACT))),
        np.zeros((len(least), len(EXACT))),
    )
    scratch = np.empty(size), np.empty((size, len(EXACT)))
    live, step = fresh_start(topic), CELLS_PER_CHUNK // size
    for start in range(0, len(counted), step):
        chunk = slice(start, start + step)
        rows = start + np.flatnonzero(counted[chunk])
        parts = {0: Listed(logged_questions(topic, rows), np.ones(len(rows)))}
        for at, policy in listed.items():
            part = slice(*np.searchsorted(listed_rows[at], [start, start + step]))
            parts[at] = Listed(policy.questions[part], policy.probabilities[part])
        questions = np.concatenate([part.questions for part in parts.values()])
        order = np.argsort(questions["row"], kind="stable")
        questions = questions[order]
        questions["row"] -= start
        found = np.empty((len(questions), len(EXACT)))
        job = topic.answers[chunk], counted[chunk], weights, least, questions, terms
        _value_rows(*live, *job, *scratch, by_policy, found)
        owners = np.repeat(list(parts), [len(part.questions) for part in parts.values()])[order]
        chances = np.concatenate([part.probabilities for part in parts.values()])[order]
        for reward in range(len(EXACT)):
            totals[:, reward] += np.bincount(owners, chances * found[:, reward], len(totals))
    totals[list(weighted)] = by_policy
    return totals
