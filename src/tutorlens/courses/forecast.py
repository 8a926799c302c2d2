"""What a policy would do over a course, by models and learners that the search did not use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from scipy.stats import t as student

from tutorlens.courses import kernels
from tutorlens.courses.rollout import Rollout
from tutorlens.courses.search import Ground
from tutorlens.model.sequences import Floats, Mask, Places
from tutorlens.results import Record

WORLDS = 16
MARKS = 6
Verdict = Literal["higher", "lower", "same", "unknown"]

# Both halves of the learners share the model's form, so its error shows in neither. As standard
# deviations, in shares of what practice adds: set on the development cases of
# benchmarks/recommend.py, and more for questions in situations that the log has not seen.
_FORM_ERROR, _UNVOUCHED_ERROR = 0.04, 0.6
_LIFT_ERROR = 0.25  # and in shares of the lift
# What a question teaches may turn on its difficulty in ways that a tutor with a steady success rate
# never shows. For each unit that accuracy moves; set on simulated learners who learn best at 70%.
_SHIFT_ERROR = 0.25
_ACCURACY_ERROR, _UNVOUCHED_ACCURACY_ERROR = 0.008, 0.1
_SAME_WITHIN = 0.01  # of accuracy, as in an audit; of the others, this share of today's


@dataclass(frozen=True)
class Finding(Record):
    """One policy against today's tutor, over a whole course. The pooled one has no `topic`."""

    topic: str | None
    policy: str
    reward: str
    deployed: float
    value: float
    lift: float
    lift_low: float
    lift_high: float
    verdict: Verdict
    reason: str | None
    """Why the verdict is `unknown`."""
    unsupported: float
    """The share of its questions that come in situations that the log has hardly seen."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """For each rolled learner. Two policies' are of the same learners, in the same worlds."""

    topic: Floats
    world: Floats
    known: Floats  # (learners, `MARKS` + 1), from before practice
    questions: Floats
    right: Floats
    minutes: Floats
    met: Floats
    unsupported: Floats

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*(np.concatenate([getattr(x, one.name) for x in parts]) for one in fields(cls)))

    def take(self, learners: Mask) -> "Outcomes":
        return Outcomes(*(getattr(self, one.name)[learners] for one in fields(self)))

    @property
    def learned(self) -> float:
        return float((self.known[:, -1] - self.known[:, 0]).mean())

    @property
    def shows_learning(self) -> bool:
        by_world = [self.take(self.world == world).learned for world in range(WORLDS)]
        return bool(np.mean(by_world) > 3 * np.std(by_world))


@dataclass(frozen=True, eq=False)
class Trial:
    """Some learners of one course, on whom policies are compared."""

    ground: Ground
    learners: Places  # among its sittings
    world: Places
    vouched: Mask

    @classmethod
    def of(cls, ground: Ground, count: int, vouched: Mask, rng: np.random.Generator) -> "Trial":
        count = WORLDS * max(-(-count // WORLDS), 2)
        learners = np.resize(rng.permutation(len(ground.sittings)), count)
        return cls(ground, learners, np.arange(count) * WORLDS // count, vouched)

    @property
    def shape(self) -> tuple[int, int]:
        """Learners and items."""
        return len(self.learners), len(self.ground.stage.course.items)

    def outcomes(self, run: Rollout, luck_effect: Floats | None = None) -> Outcomes:
        """With the luck of each learner's answers taken out."""
        stage = self.ground.stage
        effect = self.luck_effect(run) if luck_effect is None else luck_effect
        before = np.array(stage.known_at_first)[self.world]
        visits = run.visits[: kernels.CELLS]
        return Outcomes(
            np.full(len(self.world), stage.course.topic, object),
            self.world,
            np.column_stack([before, run.known_by_mark - run.luck @ effect]),
            run[kernels.QUESTIONS],
            run[kernels.RIGHT],
            run[kernels.SPENT] * self.ground.logged.pace / 60,
            run[kernels.MET],
            np.full(len(self.world), visits @ ~self.vouched / max(visits.sum(), 1)),
        )

    def luck_effect(self, run: Rollout) -> Floats:
        known = run.known_by_mark - run.known_by_mark.mean(axis=0)
        return np.linalg.lstsq(run.luck - run.luck.mean(axis=0), known)[0]


def findings_of(
    policy: str, today: Outcomes, other: Outcomes, rewards: Sequence[str], doubt: str | None
) -> list[Finding]:
    """Pooled, and then for each topic. `doubt` is a reason to give no verdict on `known`."""
    found = []
    for topic in (None, *dict.fromkeys(today.topic)):
        own = np.full(len(today.topic), True) if topic is None else today.topic == topic
        pair = today.take(own), other.take(own)
        found += [_finding(topic, policy, reward, *pair, doubt) for reward in rewards]
    return found


def _accuracy(outcomes: Outcomes) -> Floats:
    """Each learner's part in the share of all answers that are right."""
    questions = max(outcomes.questions.mean(), 1e-9)
    share = outcomes.right.mean() / questions
    return share + (outcomes.right - share * outcomes.questions) / questions


_REWARDS: dict[str, Callable[[Outcomes], Floats]] = {
    "known": lambda outcomes: outcomes.known[:, -1],
    "correct": _accuracy,
    "minutes": lambda outcomes: outcomes.minutes,
}


def _finding(
    topic: str | None, policy: str, reward: str, today: Outcomes, other: Outcomes, doubt: str | None
) -> Finding:
    before, after = _REWARDS[reward](today), _REWARDS[reward](other)
    deployed, lift = float(before.mean()), float((after - before).mean())
    unsupported = float(other.unsupported.mean())
    if reward == "correct":
        allowance = _ACCURACY_ERROR + _UNVOUCHED_ACCURACY_ERROR * unsupported
    else:
        size = max(abs(today.learned), abs(other.learned)) if reward == "known" else deployed
        allowance = size * (_FORM_ERROR + _UNVOUCHED_ERROR * unsupported)
        shift = (_accuracy(other) - _accuracy(today)).mean()
        allowance = math.hypot(allowance, _SHIFT_ERROR * shift * size)
    reach = np.hypot(_reach(after - before, today.world), 1.96 * allowance) * [-1, 1]
    low, high = (lift + np.copysign(np.hypot(reach, 1.96 * _LIFT_ERROR * lift), reach)).tolist()
    # An error in proportion to the lift cannot change its sign.
    least, most = ((lift + reach) * (1 - 1.96 * _LIFT_ERROR)).tolist()
    low, high = max(low, least) if least > 0 else low, min(high, most) if most < 0 else high
    margin = _SAME_WITHIN * (1 if reward == "correct" else deployed)
    numbers = deployed, deployed + lift, lift, low, high
    finding = Finding(topic, policy, reward, *numbers, "unknown", doubt, unsupported)
    if doubt:
        return finding
    if max(-low, high) <= margin:
        return replace(finding, verdict="same")
    if low > 0 or high < 0:
        return replace(finding, verdict="higher" if lift > 0 else "lower")
    if unsupported > 0.1:
        reason = f"The log has hardly seen {unsupported:.0%} of this policy's questions."
        return replace(finding, reason=reason)
    return replace(finding, reason="Any difference is smaller than the forecast's error.")


def _reach(differences: Floats, world: Places) -> Floats:
    """A 95% range below and above the mean, from how the worlds differ and from rolling only so
    many learners. The two sides are apart, since one form of memory can lie far off to one side."""
    counts = np.bincount(world)
    means = np.bincount(world, differences) / counts
    within = ((differences - means[world]) ** 2).sum() / (len(world) - WORLDS)
    off = means - np.median(means)
    sides = np.array([(off[side] ** 2).sum() for side in (off < 0, off > 0)]) * 2 / (WORLDS - 1)
    variance = np.maximum(sides - within / counts.mean(), 0) + within / len(world)
    reach = student.ppf(0.975, WORLDS - 1) * np.sqrt(variance)
    return np.maximum(reach + np.array([1, -1]) * off.mean(), reach / 2)
