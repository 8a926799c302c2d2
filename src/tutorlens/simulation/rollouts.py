"""What happens after a changed decision: copy the learner at a logged row, and play on.

A policy and the deployed tutor are played from the same rows with the same draws, so most of the
noise in their difference cancels. Other learners' later answers do not reach a copy's ratings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.policies.choosing import Policy
from tutorlens.simulation import state, tutors
from tutorlens.simulation.choices import (
    Listed,
    Observations,
    listed_policy,
    probabilities,
    read_choices,
)
from tutorlens.simulation.export import Tables
from tutorlens.simulation.learners import known_now
from tutorlens.simulation.practice import TUTORS_OWN, Topic, ask_and_log, meet_if_new, tutors_choice
from tutorlens.simulation.replay import (
    CORRECT,
    EXACT,
    REWARDS,
    Terms,
    expect,
    fresh_start,
    logged_questions,
    observe,
    repeat,
)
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
Candidate = Policy | Listed | Follower
Chooser = Callable[[pl.DataFrame, Records], pl.DataFrame]
"""Gets a log and the rows of it to choose for. Gives `row, item, probability` for those rows."""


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
        meet_if_new(world, items, learner, traces)
        while copied < len(rows) and rows[copied] == row:
            learner_copies[copied] = learner
            for place in range(len(items)):
                item_copies[copied, place] = items[place]
                trace_copies[copied, place] = traces[place]
            copied += 1
        if copied < len(rows):
            repeat(world, items, learner, traces, answers[row])


def branch_off(topic: Topic, counted: Records, count: int) -> Iterator[Branches]:
    """Batches of branches at `count` of the counted rows, evenly spread, each with new draws."""
    candidates, size = np.flatnonzero(counted), len(topic.items)
    salts = np.arange(count)
    along = (salts + fractions(topic.learners["key"][:1], salts)) / count
    sample = candidates[(along * len(candidates)).astype(np.int64)]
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
def _observe_copies(
    worlds: Records, learners: Records, traces: Records, seen: Observations
) -> None:
    for branch in range(len(learners)):
        observe(worlds[0], learners[branch], traces[branch], seen, branch)
        for place in range(traces.shape[1]):
            trace = traces[branch, place]
            seen.success[branch, place] = known_now(worlds[0], learners[branch], trace)


@kernel
def _play(
    worlds: Records,
    item_copies: Records,
    learners: Records,
    trace_copies: Records,
    first_step: int,
    stop_step: int,
    questions: Records,
    shares: Records,
    terms: Terms,
    chances: Records,
    rewards: Records,
    answers: Records,
    waiting: Records,
    sums: Records,
    counts: Records,
) -> None:
    """Ask `questions`, or draw by `shares`, or with neither of them as the tutor would.

    Steps within the horizon earn the exact rewards and are `waiting` for the others. Later steps
    go on only while one of them still waits. A study row is always the tutor's, and earns nothing.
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
            study, direction, options = tutors.studies_next(world, learner), TUTORS_OWN, TUTORS_OWN
            if len(questions) and not study:
                question = questions[branch]
                place, direction, options = question.item, question.direction, question.options
            elif len(shares) and not study:
                place = draw(shares[branch], uniform(learner.key, learner.answered, state.CHOICE))
            else:
                place = tutors_choice(world, items, learner, traces, chances)
            # An expected reward has the same mean as a drawn one, and less noise.
            wanted = terms if step < horizon else (0.0, 0.0)
            expect(world, items, learner, traces, place, direction, options, wanted, rewards)
            answer = answers[branch, min(step, horizon)]
            ask_and_log(world, items, learner, traces, place, direction, options, study, answer)
            if study:
                if step < horizon:
                    waiting[branch, step, NEXT_CORRECT] = waiting[branch, step, NEXT_PROBE] = False
                continue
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


def _drawn(policy: Listed, rows: Records, draws: Records) -> Records:
    """One of the listed questions for each of `rows`."""
    listed_rows = policy.questions["row"].copy()
    first, stop = (np.searchsorted(listed_rows, rows, side) for side in ("left", "right"))
    passed = np.append(0.0, policy.probabilities.cumsum())
    places = np.searchsorted(passed, passed[first] + draws, "right") - 1
    return policy.questions[np.minimum(places, stop - 1)]


def play(
    topic: Topic,
    log_rows: Records,
    origin: Branches,
    policy: Candidate | None,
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
    no_questions, no_shares = np.empty(0, state.QUESTION), np.empty((0, 0))

    def advance(first: int, stop: int, questions: Records, shares: Records = no_shares) -> None:
        copies = topic.world, live.items, live.learners, live.traces
        results = answers, waiting, sums, counts
        _play(*copies, first, stop, questions, shares, terms, *scratch, *results)

    if policy is None:
        advance(0, 1, logged_questions(topic, live.rows))
        advance(1, horizon, no_questions)
    elif isinstance(policy, Policy):
        for step in range(horizon):
            seen = Observations.empty(*live.traces.shape)
            _observe_copies(topic.world, live.learners, live.traces, seen)
            # A copy that is done may have no item left, and what is chosen for it goes unused.
            seen.eligible[live.learners["answered"] == live.learners["length"]] = True
            shares = probabilities(policy, topic, log_rows[live.rows], seen)
            advance(step, step + 1, no_questions, shares)
    elif isinstance(policy, Listed):
        advance(0, 1, _drawn(policy, live.rows, fractions(live.learners["key"], 0)))
    else:
        for step in range(horizon):
            active = np.flatnonzero(live.learners["answered"] < live.learners["length"])
            if len(active):
                questions = np.zeros(size, state.QUESTION)
                draws = fractions(live.learners["key"][active], step)
                questions[active] = _drawn(policy(live, active, answers[:, :step]), active, draws)
                advance(step, step + 1, questions)
    advance(horizon, horizon + int(live.learners["length"].max()), no_questions)
    return sums, counts


def _blank_questions(topic: Topic, branches: Branches, active: Records) -> Records:
    """The rows to choose for. Their item, format and outcome are fillers."""
    learners, blanks = branches.learners[active], np.zeros((len(active), 1), state.ANSWER)
    world = topic.world.view(np.recarray)[0]
    blanks["time"][:, 0], blanks["learner_rating"][:, 0] = learners["clock"], learners["rating"]
    blanks["probe"][:, 0] = [tutors.is_probe(world, one) for one in learners.view(np.recarray)]
    blanks["milliseconds"], blanks["propensity"] = 5000, 1.0
    return blanks


def follower(
    name: str,
    choose: Chooser,
    frame: pl.DataFrame,
    tables: Tables,
    topics: tuple[Topic, ...],
    place: int,
    log_rows: Records,
) -> Follower:
    """`choose` as a policy for the topic at `place`, whose answers are at `log_rows` of `frame`."""
    topic, logged = topics[place], frame.with_row_index("row")

    def follow(branches: Branches, active: Records, since: Records) -> Listed:
        rows = branches.rows[active]
        learners = frame["learner"].gather(log_rows[rows])
        starts = pl.DataFrame({"branch": active, "learner": learners, "start": log_rows[rows]})
        before = starts.join(logged, on="learner").filter(pl.col("row") < pl.col("start"))
        answers = np.hstack([since[active], _blank_questions(topic, branches, active)])
        answers["learner"] = topic.answers["learner"][rows, None]
        after = tables.of(topic, answers.ravel())
        after = after.with_columns(branch=active.repeat(answers.shape[1]))
        history = pl.concat([before.select(after.columns), after]).sort("branch", "time")
        asked = history["branch"].is_last_distinct().arg_true().to_numpy().astype(np.int64)
        history = history.with_columns(
            origin=pl.col("learner"), learner=pl.format("{}+{}", "learner", "branch")
        )
        chosen = choose(history.drop("branch"), asked).with_columns(policy=pl.lit(name))
        choices = read_choices(chosen, topics, history.height)
        if not np.array_equal(choices["row"].unique().sort(), asked):
            raise InputError(f"Policy {name!r} chose for other rows than it was given. Use those.")
        if (choices["topic"] != place).any():
            raise InputError(f"Policy {name!r} chose an item outside {topic.name}. Stay within it.")
        listed = listed_policy(choices, place, asked, np.ones(len(asked), bool))
        listed.questions["row"] = active[listed.questions["row"]]
        return listed

    return follow
