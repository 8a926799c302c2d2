"""How simulated tutors choose. They see the answers so far, and nothing of the learner's mind.

A tutor is a function that scores an item, under `@tutor`. The three that use Elo ratings follow
the geography tutor of the Adaptive Learning group at Masaryk University.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tutorlens.simulation.learners import DAY, RIGHT, STUDIED
from tutorlens.simulation.state import Record, Records, compiled, sigmoid, switch

ARM_TARGETS = (0.5, 0.65, 0.8, 0.95)
DIRECTIONS = ("find", "name")
MOST_OPTIONS = 6
CONCEPT_SIZE = 5
BLOCK_LENGTH = 10

Score = Callable[[Record, Record, Record, Record, int], float]


@dataclass(frozen=True)
class Tutor:
    score: Score
    soft: bool = False
    """Chooses in proportion to exp(score / temperature), and not the highest score."""
    repeats: bool = True
    study: bool = False
    """An item is studied before it can be asked."""
    prerequisites: bool = False

    @property
    def eligibility(self) -> tuple[bool, ...]:
        return self.repeats, self.study, self.prerequisites


TUTORS: dict[str, Tutor] = {}


def tutor(name: str, **traits: Any) -> Callable[[Score], Score]:
    def register(score: Score) -> Score:
        TUTORS[name] = Tutor(compiled(score), **traits)
        return score

    return register


@compiled
def choice_time(learner: Record) -> float:
    """A question that is fetched ahead is chosen when the one before it appears."""
    return learner.unseen_shown_at if learner.unseen_item >= 0 else learner.clock


@compiled
def predicted(item: Record, learner: Record, trace: Record, time: float) -> float:
    if trace.noted == 0:
        return sigmoid(learner.rating - item.rating)
    return sigmoid(trace.estimate + 80.0 / max(time - trace.noted_at, 1.0))


@compiled
def _appeal(learner: Record, item: Record, trace: Record, target: float) -> float:
    """Closeness to the target success, rest since it was last answered, and novelty."""
    time = choice_time(learner)
    chance = predicted(item, learner, trace, time)
    closeness = chance / target if chance < target else (1.0 - chance) / (1.0 - target)
    if trace.noted == 0:
        return 10.0 * closeness + 17.5
    rest = min((time - trace.noted_at) / 120.0, 1.0)
    return 10.0 * closeness + 10.0 * rest + 3.75 / math.sqrt(trace.noted)


@compiled
def _just_shown(learner: Record, trace: Record) -> bool:
    return trace.showings > 0 and trace.position == learner.answered - 1


@compiled
def _test_estimate(learner: Record) -> float:
    """The mean difficulty so far, plus the log-odds of the score."""
    mean_difficulty = learner.difficulty_sum / max(learner.right + learner.wrong, 1)
    return mean_difficulty + math.log((learner.right + 1.0) / (learner.wrong + 1.0))


@tutor("random")
def _random(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return 0.0


@tutor("softmax", soft=True)
def _softmax(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return _appeal(learner, item, trace, world.target)


@tutor("argmax")
def _argmax(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return _appeal(learner, item, trace, world.target)


@tutor("geography")
def _geography(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return _appeal(learner, item, trace, learner.arm_target)


@tutor("leitner")
def _leitner(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    """The due card of the lowest box, or else a new one, or else the next to fall due."""
    if trace.showings == 0:
        return 0.0
    box = min(trace.streak, 4)
    overdue = learner.answered - trace.position - (4 << box)
    return float(overdue) if overdue < 0 else 5.0 - box + overdue / (overdue + 1.0)


@tutor("sm-2")
def _sm2(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    """The most overdue card, or else the deck's next, or else the next to fall due."""
    if trace.showings == 0:
        return 1.0 / (2.0 + place)
    interval = 60.0 if trace.streak == 0 else DAY
    if trace.streak > 1:
        interval = 6.0 * DAY * max(1.3, 2.5 - 0.2 * trace.wrong) ** min(trace.streak - 2, 20)
    overdue = learner.clock - trace.shown_at - interval
    return overdue if overdue < 0.0 else 1.0 + overdue


@tutor("weakest")
def _weakest(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    if _just_shown(learner, trace):
        return 0.0
    return (trace.wrong + 1.0) / (trace.right + trace.wrong + 2.0)


@tutor("adaptive-test", repeats=False)
def _adaptive_test(
    world: Record, learner: Record, item: Record, trace: Record, place: int
) -> float:
    return -abs(item.stated_difficulty - _test_estimate(learner))


@tutor("retry")
def _retry(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return 1.0 if _just_shown(learner, trace) and trace.streak == 0 else 0.0


@tutor("study-first", soft=True, study=True)
def _study_first(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return -8.0 if _just_shown(learner, trace) else -2.0 * min(trace.streak, 3)


@tutor("curriculum", soft=True, prerequisites=True)
def _curriculum(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return 0.0 if trace.right or _just_shown(learner, trace) else 5.0


@tutor("tracks", soft=True)
def _tracks(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    grade = min(max(math.floor(learner.placement + 0.5), -1), 1)
    return -((item.stated_difficulty + 0.5 - grade) ** 2)


@tutor("placement", soft=True)
def _placement(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return -3.0 * abs(item.stated_difficulty + 0.5 - learner.placement)


@tutor("fixed-order")
def _fixed_order(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    return 1.0 if place == learner.answered % world.size else 0.0


@tutor("blocked")
def _blocked(world: Record, learner: Record, item: Record, trace: Record, place: int) -> float:
    concepts = (world.size + CONCEPT_SIZE - 1) // CONCEPT_SIZE
    return 1.0 if place // CONCEPT_SIZE == learner.answered // BLOCK_LENGTH % concepts else 0.0


CODES = {name: code for code, name in enumerate(TUTORS)}
RANDOM, GEOGRAPHY = CODES["random"], CODES["geography"]
ADAPTIVE_TEST, PLACEMENT = CODES["adaptive-test"], CODES["placement"]
_SOFT = np.array([each.soft for each in TUTORS.values()])
_score = switch([each.score for each in TUTORS.values()])


@compiled
def tutor_now(world: Record, learner: Record) -> int:
    return world.tutor if learner.clock < world.change_time else world.later_tutor


@compiled
def is_probe(world: Record, learner: Record) -> bool:
    return tutor_now(world, learner) == GEOGRAPHY and learner.answered % 10 == 0


@compiled
def studies_next(world: Record, learner: Record) -> bool:
    """Three cards to begin with, and one more for every second right answer."""
    return world.study and learner.studied < min(3 + learner.right // 2, world.size)


@compiled
def is_eligible(world: Record, trace: Record) -> bool:
    return not trace.locked and (world.repeats or trace.right + trace.wrong == 0)


@compiled
def logged_ratings(world: Record, learner: Record, item: Record) -> tuple[float, float]:
    code = tutor_now(world, learner)
    if code == PLACEMENT:
        return learner.placement, item.stated_difficulty
    if code == ADAPTIVE_TEST:
        return _test_estimate(learner), item.stated_difficulty
    return learner.rating, item.rating


@compiled
def fill_chances(
    world: Record, items: Records, learner: Record, traces: Records, chances: Records
) -> None:
    """The probability with which the tutor now chooses each item."""
    study = studies_next(world, learner)
    code = RANDOM if study or is_probe(world, learner) else tutor_now(world, learner)
    best = -math.inf
    for place in range(len(items)):
        trace, score = traces[place], -math.inf
        allowed = trace.locked if study else is_eligible(world, trace)
        if allowed and (code == RANDOM or place != learner.unseen_item):
            score = _score(code, world, learner, items[place], trace, place)
        chances[place] = score
        best = max(best, score)
    total, soft = 0.0, _SOFT[code]
    for place in range(len(items)):
        if chances[place] == best:
            chances[place] = 1.0
        else:
            chances[place] = math.exp((chances[place] - best) / world.temperature) if soft else 0.0
        total += chances[place]
    for place in range(len(items)):
        chances[place] /= total


@compiled
def enrol(world: Record, items: Records, traces: Records) -> None:
    for place in range(len(items)):
        trace = traces[place]
        trace.right = trace.wrong = trace.streak = trace.position = trace.noted = 0
        trace.estimate = trace.noted_at = 0.0
        trace.locked = world.study or items[place].prerequisite >= 0


@compiled
def _unlock_after(item: Record, items: Records, traces: Records) -> None:
    """A concept is met once each of its items has been answered right."""
    for place in range(item.concept_start, item.concept_stop):
        if traces[place].right == 0:
            return
    for place in range(len(items)):
        if items[place].prerequisite == item.concept_start:
            traces[place].locked = False


@compiled
def count_answer(
    world: Record, items: Records, learner: Record, traces: Records, place: int, outcome: int
) -> None:
    item, trace = items[place], traces[place]
    trace.position = learner.answered
    if outcome == STUDIED:
        if world.study and trace.locked:
            trace.locked, learner.studied = False, learner.studied + 1
        return
    learner.difficulty_sum += item.stated_difficulty
    if outcome == RIGHT:
        trace.right, trace.streak = trace.right + 1, trace.streak + 1
        learner.right, learner.streak = learner.right + 1, learner.streak + 1
        if trace.right == 1:
            _unlock_after(item, items, traces)
    else:
        trace.wrong, trace.streak = trace.wrong + 1, 0
        learner.wrong, learner.streak = learner.wrong + 1, 0


@compiled
def options_wanted(world: Record, item: Record, learner: Record, trace: Record) -> int:
    """Enough help from guessing to top the chance up to the target; 0 asks it open."""
    if tutor_now(world, learner) != GEOGRAPHY or is_probe(world, learner):
        return 0
    chance = predicted(item, learner, trace, choice_time(learner))
    if chance >= learner.arm_target:
        return 0
    options = 1.0 / min(0.5, (learner.arm_target - chance) / (1.0 - chance)) + 0.5
    return int(options) if options < MOST_OPTIONS + 1 else 0


@compiled
def options_shown(wanted: int, direction: int) -> int:
    """Picking a name cannot be asked open, so it gets the longest list."""
    return MOST_OPTIONS if wanted == 0 and direction == 1 else wanted


@compiled
def see_answer(items: Records, learner: Record, traces: Records) -> None:
    """Bring the ratings up to date with the answer that is waiting, if there is one."""
    if learner.unseen_item < 0:
        return
    item, trace = items[learner.unseen_item], traces[learner.unseen_item]
    outcome = 1.0 if learner.unseen_correct else 0.0
    surprise = outcome - predicted(item, learner, trace, learner.unseen_shown_at)
    if trace.noted == 0:
        trace.estimate = learner.rating - item.rating
        learner.rating += 0.8 / (1.0 + 0.05 * learner.rated) * surprise
        item.rating -= 0.8 / (1.0 + 0.05 * item.rated) * surprise
        learner.rated += 1
        item.rated += 1
    trace.estimate += (3.4 if learner.unseen_correct else 0.3) * surprise
    trace.noted += 1
    trace.noted_at = learner.unseen_answered_at
    learner.unseen_item = -1


@compiled
def hand_in(
    items: Records, learner: Record, traces: Records, place: int, correct: bool, milliseconds: int
) -> None:
    """Leave an answer for the tutor to see, which first sees the one before it."""
    see_answer(items, learner, traces)
    learner.unseen_item, learner.unseen_correct = place, correct
    learner.unseen_shown_at = learner.clock
    learner.unseen_answered_at = learner.clock + milliseconds / 1000.0
