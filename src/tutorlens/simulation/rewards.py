"""The exact expected rewards of a question, given the learner's true state."""

import math

from tutorlens.simulation import people, tutors
from tutorlens.simulation.state import Record, Records, compiled

EXACT = ("correct", "log_time", "score", "gain", "continued")
CORRECT, LOG_TIME, SCORE, GAIN, CONTINUED = range(5)
REWARDS = (*EXACT, "next_correct", "next_probe")
USUAL = ("correct", "log_time")

Terms = tuple[float, float]
"""The time limit of `score` and the delay of `gain`, in seconds; 0 skips that reward."""


@compiled
def _time_left(log_time: float, time_limit: float) -> float:
    """The mean of max(0, 1 - seconds / limit), from the log-normal's partial expectation."""
    spread, limit = people.TIME_SPREAD, 1000.0 * time_limit + 1.0
    z = (math.log(limit) - log_time) / spread
    in_time = 0.5 * math.erfc(-z / math.sqrt(2.0))
    spent = math.exp(log_time + 0.5 * spread * spread) * 0.5
    spent *= math.erfc((spread - z) / math.sqrt(2.0))
    return (limit * in_time - spent) / (limit - 1.0)


@compiled
def _gain(
    world: Record,
    item: Record,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    right: float,
    delay: float,
) -> float:
    trace, then = traces[place], learner.clock + delay
    without = people.known_at(world, trace, then, 0.0)
    gain = 0.0
    for outcome in range(2):
        strength, stability = people.taught(world, learner, trace, direction, options, outcome == 1)
        known = people.knowledge(world, trace.footing, strength, stability, delay)
        gain += (right if outcome else 1.0 - right) * (known - without)
    if world.transfer:
        shift = people.transferred(world, learner, trace)
        for relative in range(item.concept_start, item.concept_stop):
            if relative != place:
                gain += people.known_at(world, traces[relative], then, shift)
                gain -= people.known_at(world, traces[relative], then, 0.0)
    return gain


@compiled
def expect(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    terms: Terms,
    rewards: Records,
) -> None:
    """Fill `rewards`, in the order of `EXACT`. A negative direction or options is the tutor's."""
    item, trace = items[place], traces[place]
    time_limit, delay = terms
    known = people.known_now(world, learner, trace)
    wanted = tutors.options_wanted(world, item, learner, trace)
    tossed = direction < 0 and tutors.tutor_now(world, learner) == tutors.GEOGRAPHY
    first, share = max(direction, 0), 0.5 if tossed else 1.0
    correct = log_time = score = gain = 0.0
    for side in range(first, first + (2 if tossed else 1)):
        shown = tutors.options_shown(wanted, side) if options < 0 else options
        right = people.chance_right(known, side, shown)
        quick = people.log_time_if_right(item, learner, known, shown)
        correct += share * right
        log_time += share * (quick + (1.0 - right) * people.WRONG_SLOWNESS)
        if time_limit:
            score += share * right * _time_left(quick, time_limit)
        if delay:
            gain += share * _gain(world, item, learner, traces, place, side, shown, right, delay)
    quits = correct * people.chance_to_quit(learner, True)
    quits += (1.0 - correct) * people.chance_to_quit(learner, False)
    is_last = learner.answered + 1 == learner.length
    rewards[CORRECT], rewards[LOG_TIME], rewards[SCORE] = correct, log_time, score
    rewards[GAIN] = gain
    rewards[CONTINUED] = 0.0 if is_last else 1.0 - quits * (1.0 - people.SHORT_BREAKS)
