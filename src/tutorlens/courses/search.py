"""Find a schedule: the one nearest to the logged tutor, and the best that the log can vouch for.

A schedule's log weights are linear in some parameters. The nearest is a conditional logit. The
best is found by natural policy gradient (Peters and Schaal 2008): regress each rolled learner's
knowledge on the gradient of the log chance of their choices, and step along the coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.optimize import minimize

from tutorlens.courses import kernels
from tutorlens.courses.course import Logged, Sittings
from tutorlens.courses.rollout import Rollout, Stage
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Floats, Mask, Sequences
from tutorlens.policies.schedule import BOXES, COUNTS, GROUPS, LATER, NEW, SLOPES, WAITS
from tutorlens.policies.scheduling import Schedule
from tutorlens.progress import Progress
from tutorlens.workers.tasks import Workers, on_each

# The constants here were tuned on the development cases of benchmarks/recommend.py.
_VOUCHING_ANSWERS = 30
ROUNDS = 24
_STEP = 0.2  # the divergence of one round's choices from the last's, in nats a question
_LEAST_DAMPING = 0.002
_SHUNNED, _LARGEST_LOG_WEIGHT = -60.0, 30.0
_REPLICAS = 4
_PARTS = 2
# A question costs about as much as weighing this many items.
_QUESTION_COST = 80
_WORK_OF_IMITATING = 2e6
# Of a round. A small log's model errs by more than a short search does.
_WORK_FOR_A_ROW, _LEAST_WORK, _MOST_WORK = 900, 2.4e7, 6e7
_FEWEST_LEARNERS, _MOST_LEARNERS = 48, 6000
FEATURES = ("ease", "ease_squared", "seconds", "order")


def item_features(model: BatchModel, rows: Sequences) -> Floats:
    """(the catalogue's items, `FEATURES`), each about 0 in its topic."""
    traits, topic = model.item_traits, model.paths[:, eq.TOPIC]

    def centred(values: Floats) -> Floats:
        return values - (np.bincount(topic, values) / np.maximum(np.bincount(topic), 1))[topic]

    # How late an item is first met, as a share of the topic's items.
    order = np.zeros(len(traits))
    for own in (rows.take(places) for places in rows.topic_rows.values() if len(places)):
        first = own.take(own.first_attempt)
        met = np.bincount(first.item, minlength=len(traits))
        rank = np.bincount(first.item, first.position, len(traits)) / np.maximum(met, 1)
        order += rank / np.count_nonzero(met) if met.any() else 0
        order[(met == 0) & (topic == topic[own.item[0]])] = 1
    ease = centred(traits[:, eq.EASE])
    ease = np.clip(ease / max(ease.std(), 0.5), -2.5, 2.5)
    columns = ease, ease**2 / 2, 3 * traits[:, eq.LOG_SECONDS], 6 * order
    return np.column_stack([centred(one) for one in columns])


@cache
def _basis() -> Floats:
    """(cells, parameters). Waits and counts enter as steps, so that near cells move together."""
    box, count, wait = np.indices((len(BOXES), len(COUNTS), len(WAITS))).reshape(3, -1)
    waits = [wait >= edge for edge in range(1, len(WAITS))]
    counts = [count >= edge for edge in range(1, len(COUNTS))]
    columns = [*waits, *counts]
    for one in range(len(BOXES)):
        columns.append(box == one)
        if one != NEW:
            columns += [0.6 * (box == one) * step for step in (*waits, *counts)]
    columns += [0.6 * step * (wait >= LATER) for step in counts]
    return np.column_stack(columns).astype(float)


_TABLE_PARAMETERS = _basis().shape[1]
PARAMETERS = _TABLE_PARAMETERS + len(SLOPES) + len(GROUPS) * len(FEATURES)
# The model knows nothing of an item's usual place, so there a search could only follow noise.
_SEARCHED = np.r_[
    np.ones(_TABLE_PARAMETERS + len(SLOPES)), np.tile(np.array(FEATURES) != "order", len(GROUPS))
]


@dataclass(frozen=True, eq=False)
class Tuning:
    """A schedule for all topics."""

    parameters: Floats
    vouched: Mask  # over cells
    features: Floats
    explore: float

    @cached_property
    def table(self) -> Floats:
        weights = _basis() @ self.parameters[:_TABLE_PARAMETERS]
        weights = np.clip(weights - weights[0], -_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT)
        return (weights + _SHUNNED * ~self.vouched).reshape(-1, len(WAITS)).round(3)

    @property
    def slopes(self) -> Floats:
        return self.parameters[_TABLE_PARAMETERS:][: len(SLOPES)].round(3)

    @cached_property
    def appeal(self) -> Floats:
        own = self.parameters[_TABLE_PARAMETERS + len(SLOPES) :].reshape(len(GROUPS), -1)
        return (self.features @ own.T).round(3)

    def schedule(self, stage: Stage) -> Schedule:
        course = stage.course
        return Schedule(
            self.table,
            self.slopes,
            self.appeal[course.items],
            stage.slots[:, eq.CONCEPT] - 2,
            course.studied_first,
            self.explore,
            stage.believed.timed,
        )


@dataclass(frozen=True, eq=False)
class Ground:
    """A course as one half of the learners took it, and the sittings to roll through."""

    stage: Stage
    logged: Logged
    sittings: Sittings

    @cached_property
    def work(self) -> float:
        """Of rolling one learner."""
        questions = self.sittings.totals.mean() / self.logged.seconds.mean()
        return float((questions + 5) * (len(self.stage.course.items) + _QUESTION_COST))

    def follow(self, tuning: Tuning, logged: Logged | None = None) -> Rollout:
        logged, stage = logged or self.logged, self.stage
        worlds, features = (
            np.zeros(len(logged.sittings), np.int32),
            tuning.features[stage.course.items],
        )
        return stage.run(tuning.schedule(stage), logged, worlds, np.random.default_rng(0), features)


def learners_for(grounds: Sequence[Ground], work: float, fewest: int, most: int) -> list[int]:
    """How many to roll in each course, in proportion to its learners."""
    shares = np.array([len(one.logged.sittings) for one in grounds], float)
    shares /= shares.sum()
    count = np.clip(work / (shares @ [one.work for one in grounds]), fewest, most)
    return [int(one) for one in np.ceil(count * shares)]


def blank_tuning(grounds: Sequence[Ground], features: Floats, explore: float) -> Tuning:
    """Any item alike, in the situations that the log has seen."""
    tuning = Tuning(np.zeros(PARAMETERS), np.ones(kernels.CELLS, bool), features, explore)
    visits = np.sum([one.follow(tuning).visits for one in grounds], axis=0)
    return replace(tuning, vouched=vouched_by(visits))


def vouched_by(visits: Floats) -> Mask:
    """The cells whose box, count and wait the log has seen, each with each of the others."""
    seen = visits[: kernels.CELLS].reshape(len(BOXES), len(COUNTS), len(WAITS))
    pairs = [seen.sum(axis=axis, keepdims=True) >= _VOUCHING_ANSWERS for axis in range(3)]
    vouched = pairs[0] & pairs[1] & pairs[2]
    vouched[NEW] = True
    return vouched.ravel()


def nearest_to_logged(grounds: Sequence[Ground], blank: Tuning) -> Tuning:
    visits = np.sum([one.follow(blank).visits for one in grounds], axis=0)
    blank = replace(blank, vouched=blank.vouched | (visits[: kernels.CELLS] > 0))
    counts = learners_for(grounds, _WORK_OF_IMITATING, 12, 1000)
    samples = [
        one.logged.take(np.linspace(0, len(one.logged.sittings), count, False, dtype=int))
        for one, count in zip(grounds, counts, strict=True)
    ]

    def follow(parameters: Floats) -> tuple[float, Floats]:
        tuning = replace(blank, parameters=parameters)
        runs = [one.follow(tuning, own) for one, own in zip(grounds, samples, strict=True)]
        chance = sum(run[kernels.LOG_CHANCE].sum() for run in runs)
        return chance, np.concatenate([_scores(run) for run in runs])

    precision = 0.05
    scores = follow(blank.parameters)[1]
    centred = scores - scores.mean(axis=0)
    # Whitened by the scores' spread, L-BFGS needs tens of steps in place of hundreds.
    root = np.linalg.inv(np.linalg.cholesky(centred.T @ centred + 10 * np.eye(PARAMETERS))).T

    def loss(white: Floats) -> tuple[float, Floats]:
        parameters = root @ white
        chance, scores = follow(parameters)
        slope = precision * parameters - scores.sum(axis=0)
        return float(precision * parameters @ parameters / 2 - chance), root.T @ slope

    found = minimize(loss, blank.parameters, jac=True, method="L-BFGS-B", options={"maxfun": 80})
    return replace(blank, parameters=root @ found.x)


def improved(
    grounds: Sequence[Ground],
    tuning: Tuning,
    rng: np.random.Generator,
    workers: Workers,
    progress: Progress,
    rounds: int = ROUNDS,
    step: float = _STEP,
) -> Tuning:
    work = _WORK_FOR_A_ROW * sum(len(one.logged.rows) for one in grounds)
    counts = learners_for(
        grounds, np.clip(work, _LEAST_WORK, _MOST_WORK), _FEWEST_LEARNERS, _MOST_LEARNERS
    )
    parts = [pair for pair in zip(grounds, counts, strict=True) for _ in range(_PARTS)]
    for done in range(rounds):
        progress("Searching for a policy", done / rounds)
        tasks = [
            (*part, tuning, own) for part, own in zip(parts, rng.spawn(len(parts)), strict=True)
        ]
        sums = on_each(workers, _moments, tasks)
        fisher, gradient, questions = (sum(one) for one in zip(*sums, strict=True))
        fisher, gradient = (
            fisher * np.outer(_SEARCHED, _SEARCHED) / questions,
            gradient * _SEARCHED / questions,
        )
        direction = np.linalg.solve(fisher + _LEAST_DAMPING * np.eye(PARAMETERS), gradient)
        if (size := direction @ gradient) <= 0:
            break
        parameters = tuning.parameters + np.sqrt(2 * step / size) * direction
        tuning = replace(tuning, parameters=parameters)
    return tuning


def _moments(task: tuple[Ground, int, Tuning, np.random.Generator]) -> tuple[Floats, Floats, float]:
    """Sums for the regression. Each learner is rolled several times, as their own baseline."""
    ground, count, tuning, rng = task
    stage, groups = ground.stage, -(-count // (_REPLICAS * _PARTS))
    learners = np.repeat(rng.integers(len(ground.sittings), size=groups), _REPLICAS)
    world = np.repeat(rng.integers(len(stage.worlds), size=groups), _REPLICAS)
    features = tuning.features[stage.course.items]
    run = stage.run(tuning.schedule(stage), ground.sittings.take(learners), world, rng, features)

    def centred(values: Floats) -> Floats:
        grouped = values.reshape(groups, _REPLICAS, -1)
        return (grouped - grouped.mean(axis=1, keepdims=True)).reshape(len(values), -1)

    known, luck, scores = centred(run.known)[:, 0], centred(run.luck), centred(_scores(run))
    known -= luck @ np.linalg.lstsq(luck, known)[0]
    return scores.T @ scores, known @ scores, run[kernels.QUESTIONS].sum() + 1


def _scores(run: Rollout) -> Floats:
    assert run.scores is not None
    return np.hstack([run.scores[:, : kernels.CELLS] @ _basis(), run.scores[:, kernels.CELLS :]])
