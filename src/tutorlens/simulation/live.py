"""Simulated learners who are taught live, so that a policy or rule can be judged by the truth."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tutorlens.errors import InputError
from tutorlens.simulation import state, tutors
from tutorlens.simulation.export import FIRST_DAY, Tables
from tutorlens.simulation.learners import ECHO_GONE, SHORTEST_BREAK, known_at, start_sitting
from tutorlens.simulation.practice import Topic, ask_and_log, meet_if_new, tutors_choice
from tutorlens.simulation.settings import CALENDAR, Population, Settings, require_within
from tutorlens.simulation.state import Records, kernel

MOST_CELLS = 20_000_000  # learners x items, at about 100 bytes each


@kernel
def _meet_all(worlds: Records, items: Records, learners: Records, traces: Records) -> None:
    for who in range(len(learners)):
        meet_if_new(worlds[0], items, learners[who], traces[who])


@kernel
def _teach(
    worlds: Records,
    items: Records,
    learners: Records,
    pool: Records,
    chances: Records,
    answers: Records,
) -> None:
    """Complete `answers`, which say whom to show what, and when. A negative item is the tutor's."""
    world = worlds[0]
    for row in range(len(answers)):
        answer = answers[row]
        learner, traces = learners[answer.learner], pool[answer.learner]
        if learner.answered == 0 and answer.time > -np.inf:
            learner.clock = answer.time
        if answer.time >= learner.clock + SHORTEST_BREAK:
            start_sitting(world, learner, learner.answered)
            tutors.see_answer(items, learner, traces)
        learner.clock = max(learner.clock, answer.time)
        place, study = np.int64(answer.item), answer.study
        direction, options = np.int64(answer.direction), np.int64(answer.options)
        if place < 0:
            place = tutors_choice(world, items, learner, traces, chances)
            study = tutors.studies_next(world, learner)
        ask_and_log(world, items, learner, traces, place, direction, options, study, answer)


@kernel
def _inspect(
    worlds: Records, traces: Records, times: Records, known: Records, eligible: Records
) -> None:
    for who in range(len(times)):
        for place in range(traces.shape[1]):
            known[who, place] = known_at(worlds[0], traces[who, place], times[who])
            eligible[who, place] = tutors.is_eligible(worlds[0], traces[who, place])


@dataclass(frozen=True)
class Answers:
    """One entry for each question of a batch."""

    item: NDArray[np.str_]
    correct: NDArray[np.bool_]
    """False for a study row."""
    seconds: NDArray[np.float64]
    """The response time. Reading the feedback takes longer: see `Cohort.clock`."""
    time: NDArray[np.float64]
    """When it was shown."""
    study: NDArray[np.bool_]


class Cohort:
    """New learners of one topic, numbered from 0. Times are seconds since 1970.

    They take no breaks of their own, and no streak stops them. Two cohorts of one seed are the
    same people with the same random draws, which steadies a comparison of two ways to teach.
    """

    def __init__(self, settings: Settings, topic: Topic, learners: int, seed: int) -> None:
        require_within("learners", learners, 1, MOST_CELLS // len(topic.items), whole=True)
        require_within("seed", seed, 0, 2**63 - 1, whole=True)
        self.topic, self.items = topic.name, topic.item_names
        self._settings, self._source, self._seed = settings, topic, seed
        self._names = np.array(self.items)
        self._world, self._items = topic.world.copy(), topic.rated_items.copy()
        self._world["tutor"], self._world["streak"] = self._world["later_tutor"], 0
        # The last number keeps seed 0 from drawing the log's own people.
        population = Population(settings, (settings.seed, seed, 1))
        self._learners = population.in_topic(population.people(learners))
        self._learners["clock"], self._learners["break_chance"] = CALENDAR, 0.0
        self._learners["length"] = np.iinfo(np.int64).max
        self._traces = np.empty((learners, len(self.items)), state.TRACE)
        self._answers = [np.empty(0, state.ANSWER)]
        _meet_all(self._world, self._items, self._learners, self._traces)

    def __len__(self) -> int:
        return len(self._learners)

    def ask(
        self,
        items: ArrayLike | None = None,
        *,
        learners: ArrayLike | None = None,
        time: ArrayLike | None = None,
        options: ArrayLike = 0,
        study: ArrayLike = False,
    ) -> Answers:
        """Show each of `learners` an item, with feedback. Give one value for all, or one for each.

        Args:
            items: Names, or places in `items`. Without them the log's tutor chooses, and also
                settles `options` and `study`.
            learners: Their numbers, or a mask. Everyone by default.
            time: When to show it. A learner who is still busy then sees it as soon as they can.
            options: How many there are to pick from. 0 asks it open.
            study: Show the answer, and ask nothing.
        """
        everyone = np.arange(len(self))
        who = everyone if learners is None else np.atleast_1d(learners)
        if who.dtype == bool and who.shape == everyone.shape:
            who = everyone[who]
        answers = np.zeros(len(who), state.ANSWER)
        answers["learner"] = _places("learners", who, len(self))
        answers["time"] = -np.inf
        if time is not None:
            answers["time"] = _seconds("time", time, len(who)) - FIRST_DAY
        if items is None:
            answers["item"] = answers["direction"] = answers["options"] = -1
        else:
            answers["item"] = self._item_places(_each("items", items, len(who)))
            answers["options"] = _places("options", _each("options", options, len(who)), 101)
            answers["study"] = _each("study", study, len(who))
            if (answers["options"] == 1).any():
                raise InputError("options holds 1. Give 0 for an open question, or 2 to 100.")
        chances = np.empty(len(self.items))
        _teach(self._world, self._items, self._learners, self._traces, chances, answers)
        self._answers.append(answers)
        return Answers(
            item=self._names[answers["item"]],
            correct=answers["correct"].copy(),
            seconds=answers["milliseconds"] / 1000,
            time=answers["time"] + FIRST_DAY,
            study=answers["study"].copy(),
        )

    @property
    def clock(self) -> NDArray[np.float64]:
        """When each learner is ready for another question."""
        return self._learners["clock"] + FIRST_DAY

    @property
    def left(self) -> NDArray[np.bool_]:
        """Who has dropped out. They still answer if asked, so leave them out."""
        return self._learners["answered"] >= self._learners["length"]

    @property
    def eligible(self) -> NDArray[np.bool_]:
        """(learners, items): what the course allows to be asked."""
        return self._inspected(0.0)[1]

    @property
    def frame(self) -> pl.DataFrame:
        """All that was shown so far, as a log. The tutor's propensities are left out."""
        answers = np.concatenate(self._answers)
        answers = answers[np.argsort(answers["time"], kind="stable")]
        ids = np.arange(len(self))
        topic = replace(self._source, learners=self._learners, learner_ids=ids, answers=answers)
        settings = replace(self._settings, propensity=False)
        return Tables(settings, [topic], f"c{self._seed}-").of(topic, answers)

    def chances(self, delay: ArrayLike = 0) -> NDArray[np.float64]:
        """(learners, items): the chance of a right open answer, `delay` seconds after `clock`."""
        return self._inspected(delay)[0]

    def known(self, delay: ArrayLike = 86400) -> NDArray[np.float64]:
        """The items that each learner would get right, `delay` seconds after `clock`."""
        return self.chances(delay).sum(axis=1)

    def level(self) -> NDArray[np.float64]:
        """Each learner's chance of a right answer over all the items, once any echo has gone."""
        return self.chances(ECHO_GONE).mean(axis=1)

    def _inspected(self, delay: ArrayLike) -> tuple[Records, Records]:
        delays = _seconds("delay", delay, len(self))
        if (delays < 0).any():
            raise InputError(f"delay holds {delays.min():g}. Give 0 or more.")
        known, eligible = np.empty(self._traces.shape), np.empty(self._traces.shape, bool)
        _inspect(self._world, self._traces, self._learners["clock"] + delays, known, eligible)
        return known, eligible

    def _item_places(self, items: Records) -> Records:
        if items.dtype.kind not in "UO":
            return _places("items", items, len(self.items))
        # The names are numbered with leading zeros, so they are sorted.
        names = items.astype(str)
        places = np.minimum(np.searchsorted(self._names, names), len(self.items) - 1)
        if len(unknown := names[self._names[places] != names]):
            raise InputError(f"items holds {str(unknown[0])!r}, which {self.topic} does not have.")
        return places


def _each(name: str, given: ArrayLike, count: int) -> Records:
    values = np.asarray(given)
    if values.shape not in ((), (count,)):
        raise InputError(f"{name} has the shape {values.shape}. Give one value, or {count:,}.")
    return np.broadcast_to(values, count)


def _places(name: str, given: Records, count: int) -> Records:
    whole = given.ndim == 1 and given.dtype.kind in "iu"
    if given.size and not (whole and given.min() >= 0 and given.max() < count):
        raise InputError(f"{name} must hold whole numbers from 0 to {count - 1:,}.")
    return given


def _seconds(name: str, given: ArrayLike, count: int) -> Records:
    values = _each(name, given, count)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must hold finite numbers of seconds.")
    return values.astype(np.float64)
