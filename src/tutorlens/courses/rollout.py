"""Run a model, a policy and perhaps a mastery rule through a course."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutorlens.courses import kernels
from tutorlens.courses.course import Course, Logged, Sittings, study_seconds
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Learners
from tutorlens.model.sequences import Codes, Floats, Mask, Places
from tutorlens.policies import schedule as scoring
from tutorlens.policies.choosing import Policy
from tutorlens.policies.histories import Histories
from tutorlens.policies.scheduling import Schedule
from tutorlens.stats.sampling import draw

Stops = Callable[[Learners, Places], Mask]
"""Which of some learners, given with their numbers, are to stop."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """Arrays have a row for each learner."""

    tallies: Floats
    visits: Floats
    """In all: the questions in each cell; then, of a schedule, the items left in each situation."""
    scores: Floats | None = None
    """Of a schedule: the gradient of the log chance of the learner's choices."""

    @property
    def known(self) -> Floats:
        return self.tallies[:, -1]

    @property
    def known_by_mark(self) -> Floats:
        """Had practice ended after each equal share of the learner's time."""
        return self.tallies[:, kernels.KNOWN :]

    @property
    def luck(self) -> Floats:
        """Sums that average 0 under any policy, and explain most of the chance in `known`."""
        return self.tallies[:, kernels.LUCK : kernels.KNOWN]

    def __getitem__(self, field: int) -> Floats:
        return self.tallies[:, field]


@dataclass(frozen=True, eq=False)
class Stage:
    """A course, and the models in which it is played. Answers are drawn from a learner's world,
    while a policy or rule sees only the `believed` model."""

    course: Course
    worlds: Sequence[BatchModel]
    believed: BatchModel
    marks: int = 1

    def roll_out(
        self,
        policy: Policy,
        sittings: Sittings,
        world: Codes,
        rng: np.random.Generator,
        stops: Stops | None = None,
    ) -> Rollout:
        """Any policy, a question at a time for all learners. A `Schedule` alone is run faster."""
        if isinstance(policy.prefer, Schedule) and stops is None:
            return self.run(policy.prefer, sittings, world, rng)
        seen, times = self.believed.start(len(sittings), self.course.items), _times(sittings)
        true, tallies = seen.records.copy(), self._tallies(len(sittings))
        believed = self.believed.item_traits[self.course.items], self.believed.weights
        visits = _no_visits()
        kernels.sit_down(times, tallies)
        while len(active := np.flatnonzero(tallies[:, kernels.COUNTED] < self.marks)):
            seen.now[:] = tallies[:, kernels.NOW]
            learners = seen.take(active)
            may = np.empty(learners.items.shape, bool)
            kernels.find_open(self._rules, learners.records, self.course.barred(learners), may)
            ends = may.sum(axis=1) == 0
            if stops:
                ends |= stops(learners, active)
            histories = Histories.of(learners, self.course.topic, may | ends[:, None], active)
            chosen = draw(policy.probabilities(histories), rng.random(len(active)))
            chosen[ends] = -1
            arrays = self._worlds(world), self._rules, times, believed, active, chosen
            kernels.ask_each(*arrays, rng.integers(2**31), (true, seen.records), tallies, visits)
        return Rollout(tallies, visits)

    def run(
        self,
        schedule: Schedule,
        source: Sittings | Logged,
        world: Codes,
        rng: np.random.Generator,
        features: Floats | None = None,
    ) -> Rollout:
        """Given what was `Logged`, it follows those choices and answers, and only scores them.

        `features` are the (items, any) of which appeal is a sum, for the scores.
        """
        items = len(self.course.items)
        features = np.zeros((items, 0)) if features is None else features
        sittings, nothing = source.sittings if isinstance(source, Logged) else source, np.empty(0)
        if isinstance(source, Logged):
            rows = source.rows
            shown = rows.starts, source.candidate, rows.time, rows.lucky, rows.correct
            logged = *shown, source.seconds, rows.probe
        else:
            shown = np.empty(0, np.int64), np.empty(0, np.int32), nothing, nothing, nothing
            logged = *shown, nothing, np.empty(0, bool)
        width = kernels.CELLS + len(scoring.SLOPES) + len(scoring.GROUPS) * features.shape[1]
        outputs = (
            self._tallies(len(sittings)),
            _no_visits(),
            np.zeros((len(sittings), width)),
        )
        weights = np.exp(schedule.table).ravel()
        kernels.run_schedule(
            self._worlds(world),
            self._rules,
            _times(sittings),
            (weights, schedule.slopes, schedule.appeal, float(schedule.explore), features),
            logged,
            rng.integers(2**31),
            (
                np.empty((self.slots.max() + 1, eq.FIELDS)),
                np.empty((items, kernels.CARD_FIELDS)),
                np.empty((len(self.course.gates), 5)),
            ),
            outputs,
        )
        return Rollout(*outputs)

    @cached_property
    def slots(self) -> Codes:
        return self.believed.start(1, self.course.items).slots[0]

    @cached_property
    def known_at_first(self) -> list[float]:
        """In each world, before any practice."""
        items = self.course.items[~self.course.retired]
        return [float(world.start(1, items).predict().sum()) for world in self.worlds]

    def _tallies(self, learners: int) -> Floats:
        return np.zeros((learners, kernels.KNOWN + self.marks))

    def _worlds(self, world: Codes) -> kernels.Worlds:
        return *self._models, world.astype(np.int32, copy=False)

    @cached_property
    def _models(self) -> tuple[Floats, Floats]:
        traits = [one.item_traits[self.course.items] for one in self.worlds]
        return np.array(traits), np.array([one.weights for one in self.worlds])

    @cached_property
    def _rules(self) -> kernels.Rules:
        course, model = self.course, self.believed
        barred, needed = np.zeros((2, len(course.gates), len(course.items)), bool)
        for at, gate in enumerate(course.gates):
            barred[at, gate.items] = needed[at, gate.needed] = True
        least = np.array([gate.least for gate in course.gates], float).reshape(-1, 4)
        order = course.earliest, barred, needed, least
        rules = course.repeats, course.studied_first, course.retired, order
        return self.slots, *rules, course.delay, model.timed, study_seconds(model.weights)


def _no_visits() -> Floats:
    return np.zeros(kernels.CELLS + len(scoring.SITUATIONS))


def _times(sittings: Sittings) -> kernels.Times:
    return sittings.edges, sittings.starts, sittings.lengths, sittings.totals
