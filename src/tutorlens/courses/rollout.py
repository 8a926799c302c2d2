"""Run a model, a policy and perhaps a mastery rule through a course."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tutorlens.model.batch import BatchModel, Learners
from tutorlens.model.sequences import Codes, Floats, Mask
from tutorlens.policies.choosing import Policy
from tutorlens.policies.histories import Histories
from tutorlens.stats.sampling import draw


@dataclass(frozen=True)
class Course:
    """When each of some learners sits down to one topic, and for how long."""

    topic: str
    items: Codes  # places in the catalogue
    starts: Floats  # (learners, sittings) in seconds
    lengths: Floats  # (learners, sittings) in seconds; 0 for a sitting that a learner lacks
    eligible: Callable[[Learners], Mask]


@dataclass(frozen=True)
class Rollout:
    learners: Learners  # as the world has them after their last question
    questions: Floats  # (learners,)
    right: Floats
    seconds: Floats


def roll_out(
    world: BatchModel,
    policy: Policy,
    course: Course,
    rng: np.random.Generator,
    *,
    believed: BatchModel | None = None,
    stops: Callable[[Learners], Mask] | None = None,
) -> Rollout:
    """Answers are drawn from `world`, while the policy and `stops` see only the `believed` model.

    Keeping the two apart is what lets a policy be judged by a model that it has not exploited.
    """
    count = len(course.starts)
    true = world.start(count, course.items)
    seen = believed.start(count, course.items) if believed else true
    questions, right, seconds = np.zeros((3, count))
    stopped = np.zeros(count, bool)
    for start, length in zip(course.starts.T, course.lengths.T, strict=True):
        now = np.where((length > 0) & ~stopped, np.maximum(start, true.now), true.now)
        end = now + length
        true, seen = replace(true, now=now), replace(seen, now=now)
        while (active := (true.now < end) & ~stopped).any():
            histories = Histories.of(seen, course.topic, course.eligible(seen))
            chosen = draw(policy.probabilities(histories), rng.random(count))
            correct, log_seconds, taken = true.sample(chosen, rng)
            answer = np.where(active, chosen, -1), correct, log_seconds
            true = true.update(*answer).later(active * taken)
            seen = seen.update(*answer).later(active * taken) if believed else true
            questions += active
            right += active * correct
            seconds += active * taken
            stopped |= stops(seen) if stops else False
    return Rollout(true, questions, right, seconds)
