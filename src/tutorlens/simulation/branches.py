"""What happens after a changed decision: copy the learner at a logged row, and play on.

A policy and the deployed tutor are played from the same rows with the same luck, so most of the
noise in their difference cancels. Other learners' later answers do not reach a copy's ratings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tutorlens.simulation import people, state, tutors
from tutorlens.simulation.practice import Topic, ask_and_log
from tutorlens.simulation.replay import (
    Listed,
    Weighted,
    fill_shares,
    fresh_start,
    logged_questions,
    repeat,
)
from tutorlens.simulation.rewards import CORRECT, EXACT, REWARDS, Terms, expect
from tutorlens.simulation.state import Records, draw, kernel, uniform
from tutorlens.stats.sampling import fractions, mixed

CELLS_PER_BATCH = 200_000
NEXT_CORRECT, NEXT_PROBE = REWARDS.index("next_correct"), REWARDS.index("next_probe")
EXACT_COUNT = len(EXACT)


@dataclass(frozen=True)
class Branches:
    """Copies of a learner and the tutor's ratings, one for each of the topic's `rows`."""

    rows: Records
    items: Records
    learners: Records
    traces: Records


Follower = Callable[[Branches, Records, Records], Listed]
"""Chooses for the listed branches, given each branch's answers since it left the log."""
Policy = Weighted | Listed | Follower


@kernel
def _copy_out(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    answers: Records,
    start: int,
    rows: Records,
    item_copies: Records,
    learner_copies: Records,
    trace_copies: Records,
) -> None:
    """Replay from `start`, copying the state before each of `rows`, and stop before the last."""
    world, copied = worlds[0], 0
    for row in range(start, rows[-1] + 1):
        learner = learners[answers[row].learner]
        traces = pool[learner.slot]
        if learner.answered == 0:
            people.meet(world, items, learner, traces)
        while copied < len(rows) and rows[copied] == row:
            learner_copies[copied] = learner
            for place in range(len(items)):
                item_copies[copied, place] = items[place]
                trace_copies[copied, place] = traces[place]
            copied += 1
        if copied < len(rows):
            repeat(world, items, learner, traces, answers[row])


def branch_off(topic: Topic, counted: Records, count: int) -> Iterator[Branches]:
    """Batches of branches at `count` of the counted rows, evenly spread, each with new luck."""
    candidates, size = np.flatnonzero(counted), len(topic.items)
    salts = np.arange(count)
    spread = (salts + fractions(topic.learners["key"][:1], salts)) / count
    sample = candidates[(spread * len(candidates)).astype(np.int64)]
    live, start, step = fresh_start(topic), 0, CELLS_PER_BATCH // size
    for first in range(0, count, step):
        rows = sample[first : first + step]
        items = np.empty((len(rows), size), state.ITEM)
        learners, traces = np.empty(len(rows), state.LEARNER), np.empty(items.shape, state.TRACE)
        _copy_out(*live, topic.answers, start, rows, items, learners, traces)
        learners["key"] = mixed(learners["key"], salts[first : first + step])
        yield Branches(rows, items, learners, traces)
        start = int(rows[-1])


@kernel
def _play(
    worlds: Records,
    item_copies: Records,
    learners: Records,
    trace_copies: Records,
    first_step: int,
    stop_step: int,
    questions: Records,
    weights: Records,
    least_practised: bool,
    terms: Terms,
    chances: Records,
    rewards: Records,
    answers: Records,
    waiting: Records,
    sums: Records,
    counts: Records,
) -> None:
    """Ask `questions`, or by `weights`, or with neither of them as the tutor would.

    Steps within the horizon earn the exact rewards and are `waiting` for the others. Later steps
    go on only while one of them still waits.
    """
    world, horizon = worlds[0], waiting.shape[1]
    for branch in range(len(learners)):
        items, learner, traces = item_copies[branch], learners[branch], trace_copies[branch]
        for step in range(first_step, stop_step):
            needed = step < horizon
            for earlier in range(min(step, horizon)):
                needed |= waiting[branch, earlier, NEXT_CORRECT]
                needed |= waiting[branch, earlier, NEXT_PROBE]
            if not needed or learner.answered == learner.length:
                break
            if len(questions):
                question = questions[branch]
                place, direction, options = question.item, question.direction, question.options
            else:
                if len(weights):
                    fill_shares(world, traces, weights, least_practised, chances)
                else:
                    tutors.fill_chances(world, items, learner, traces, chances)
                place = draw(chances, uniform(learner.key, learner.answered, state.CHOICE))
                direction = options = -1
            # An expected reward has the same mean as a drawn one, and less noise.
            wanted = terms if step < horizon else (0.0, 0.0)
            expect(world, items, learner, traces, place, direction, options, wanted, rewards)
            answer = answers[branch, min(step, horizon)]
            ask_and_log(world, items, learner, traces, place, direction, options, answer)
            for earlier in range(min(step, horizon)):
                same_item = answers[branch, earlier].item == place
                for reward, arrived in ((NEXT_CORRECT, same_item), (NEXT_PROBE, answer.probe)):
                    if arrived and waiting[branch, earlier, reward]:
                        waiting[branch, earlier, reward] = False
                        sums[branch, reward] += rewards[CORRECT]
                        counts[branch, reward] += 1.0
            if step < horizon:
                for reward in range(EXACT_COUNT):
                    sums[branch, reward] += rewards[reward]
                    counts[branch, reward] += 1.0


def _drawn(policy: Listed, rows: Records, luck: Records) -> Records:
    """One of the listed questions for each of `rows`."""
    listed_rows = policy.questions["row"].copy()
    first, stop = (np.searchsorted(listed_rows, rows, side) for side in ("left", "right"))
    passed = np.append(0.0, policy.probabilities.cumsum())
    places = np.searchsorted(passed, passed[first] + luck, "right") - 1
    return policy.questions[np.minimum(places, stop - 1)]


def play(
    topic: Topic,
    origin: Branches,
    policy: Policy | None,
    horizon: int,
    wanted: Records,
    terms: Terms,
) -> tuple[Records, Records]:
    """Each branch's sum and count of each of `REWARDS`, of which `wanted` are needed.

    The policy has `horizon` answers, and then the tutor resumes. None is the tutor itself, which
    starts with the logged item.
    """
    live = Branches(origin.rows, origin.items.copy(), origin.learners.copy(), origin.traces.copy())
    size = len(live.rows)
    answers = np.zeros((size, horizon + 1), state.ANSWER)
    waiting = np.tile(wanted, (size, horizon, 1))
    sums, counts = np.zeros((2, size, len(REWARDS)))
    scratch = np.empty(len(topic.items)), np.empty(len(EXACT))
    no_questions, no_weights = np.empty(0, state.QUESTION), Weighted(np.empty(0))

    def advance(first: int, stop: int, questions: Records, by: Weighted = no_weights) -> None:
        copies = topic.world, live.items, live.learners, live.traces
        choice = questions, by.weights, by.least_practised
        _play(*copies, first, stop, *choice, terms, *scratch, answers, waiting, sums, counts)

    if policy is None:
        advance(0, 1, logged_questions(topic, live.rows))
        advance(1, horizon, no_questions)
    elif isinstance(policy, Weighted):
        advance(0, horizon, no_questions, policy)
    elif isinstance(policy, Listed):
        advance(0, 1, _drawn(policy, live.rows, fractions(live.learners["key"], 0)))
    else:
        for step in range(horizon):
            active = np.flatnonzero(live.learners["answered"] < live.learners["length"])
            if len(active):
                questions = np.zeros(size, state.QUESTION)
                luck = fractions(live.learners["key"][active], step)
                questions[active] = _drawn(policy(live, active, answers[:, :step]), active, luck)
                advance(step, step + 1, questions)
    advance(horizon, horizon + int(live.learners["length"].max()), no_questions)
    return sums, counts
