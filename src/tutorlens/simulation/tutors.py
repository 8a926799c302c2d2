"""How simulated tutors choose. They see the answers so far, and nothing of the learner's mind.

The adaptive ones follow the geography tutor of the Adaptive Learning group at Masaryk University.
"""

import math

from tutorlens.simulation.state import Record, Records, compiled, sigmoid

TUTORS = ("random", "softmax", "argmax", "geography")
RANDOM, SOFTMAX, ARGMAX, GEOGRAPHY = range(4)
ARM_TARGETS = (0.5, 0.65, 0.8, 0.95)
DIRECTIONS = ("find", "name")
MOST_OPTIONS = 6


@compiled
def tutor_now(world: Record, learner: Record) -> int:
    return world.tutor if learner.clock < world.change_time else world.later_tutor


@compiled
def is_probe(world: Record, learner: Record) -> bool:
    return tutor_now(world, learner) == GEOGRAPHY and learner.answered % 10 == 0


@compiled
def is_eligible(world: Record, trace: Record) -> bool:
    return world.repeats or trace.answers == 0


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
def appeal(item: Record, learner: Record, trace: Record, target: float) -> float:
    """Closeness to the target success, rest since it was last answered, and novelty."""
    time = choice_time(learner)
    chance = predicted(item, learner, trace, time)
    closeness = chance / target if chance < target else (1.0 - chance) / (1.0 - target)
    if trace.noted == 0:
        return 10.0 * closeness + 17.5
    rest = min((time - trace.noted_at) / 120.0, 1.0)
    return 10.0 * closeness + 10.0 * rest + 3.75 / math.sqrt(trace.noted)


@compiled
def fill_chances(
    world: Record, items: Records, learner: Record, traces: Records, chances: Records
) -> None:
    """The probability with which the tutor now chooses each item."""
    tutor = RANDOM if is_probe(world, learner) else tutor_now(world, learner)
    target = learner.arm_target if tutor == GEOGRAPHY else world.target
    best = -math.inf
    for place in range(len(items)):
        score = -math.inf
        if is_eligible(world, traces[place]):
            if tutor == RANDOM:
                score = 0.0
            elif place != learner.unseen_item:
                score = appeal(items[place], learner, traces[place], target)
        chances[place] = score
        best = max(best, score)
    total = 0.0
    for place in range(len(items)):
        if tutor == SOFTMAX:
            chances[place] = math.exp((chances[place] - best) / world.temperature)
        else:
            chances[place] = 1.0 if chances[place] == best else 0.0
        total += chances[place]
    for place in range(len(items)):
        chances[place] /= total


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
