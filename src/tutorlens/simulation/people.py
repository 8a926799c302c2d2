"""How simulated people know, answer, learn, forget and take breaks."""

import math
from dataclasses import dataclass

from tutorlens.simulation import state
from tutorlens.simulation.state import Record, Records, compiled, normal, sigmoid, uniform


@dataclass(frozen=True)
class Kind:
    """A kind of learner. Sizes are in log-odds."""

    learning: float = 0.8
    """What a right answer adds to an item's lasting strength."""
    boost: float = 1.5
    """The help from having just seen an item, which fades in minutes."""
    transfer: float = 0.0
    """What an answer adds to the other items of its concept."""
    struggle: float = 0.0
    """From 0 to 1: how far an answer teaches in proportion to the chance of getting it wrong."""
    fatigue: float = 0.0
    """What each answer of a sitting takes from the later ones."""
    moodiness: float = 0.0
    """The spread between good and bad sittings."""
    item_spread: float = 0.7
    """The spread of what one learner happens to know about one item."""
    concept_spread: float = 0.0
    """The same for a whole concept."""
    discrimination_spread: float = 0.0
    all_or_nothing: bool = False


KINDS = {
    "gradual": Kind(),
    "all-or-nothing": Kind(all_or_nothing=True, boost=0.0),
    "clusters": Kind(transfer=0.12, item_spread=0.4, concept_spread=1.1),
    "erratic": Kind(fatigue=0.025, moodiness=0.6, discrimination_spread=0.5),
    "hard-teaches-more": Kind(struggle=1.0),
    "no-learning": Kind(learning=0.0, boost=0.0),
    "fading-boost": Kind(learning=0.0, boost=2.0),
}

SLIP = 0.03
LUCKY_OPEN_ANSWER = 0.04
BOOST_SECONDS = 150.0
NAMING_RECALL = 0.93  # the second direction is a little harder than the first
TIME_SPREAD = 0.45
WRONG_SLOWNESS = 0.3
SHORT_BREAKS = 0.25
DAY = 86400.0


@compiled
def meet(world: Record, items: Records, learner: Record, traces: Records) -> None:
    """Fill in what a new learner knows already."""
    for place in range(len(items)):
        item, trace = items[place], traces[place]
        luck = world.item_spread * normal(learner.key, place, state.ITEM_LUCK)
        luck += world.concept_spread * normal(learner.key, item.concept_start, state.CONCEPT_LUCK)
        trace.footing = item.discrimination * (learner.skill + luck - item.difficulty)
        if world.all_or_nothing:
            knows = uniform(learner.key, place, state.ITEM_LUCK + 16) < sigmoid(trace.footing)
            trace.footing = math.inf if knows else -math.inf
        trace.strength, trace.stability, trace.shown_at, trace.answers = 0.0, 1.0, 0.0, 0
        trace.estimate, trace.noted_at, trace.noted = 0.0, 0.0, 0


@compiled
def retained(world: Record, strength: float, stability: float, gap: float) -> float:
    """Strength fades by a power law. All-or-nothing memories are lost at a steady rate."""
    if world.all_or_nothing:
        return strength * math.exp(-gap / (4.0 * stability))
    return strength / math.sqrt(1.0 + gap / stability)


@compiled
def knowledge(
    world: Record, footing: float, strength: float, stability: float, gap: float
) -> float:
    """The chance of a right open answer, `gap` seconds after the item was last shown."""
    kept = retained(world, strength, stability, gap) if strength > 0.0 else 0.0
    if world.all_or_nothing:
        held = 1.0 if footing > 0.0 else kept
        return LUCKY_OPEN_ANSWER + (1.0 - SLIP - LUCKY_OPEN_ANSWER) * held
    if gap < 40.0 * BOOST_SECONDS:
        kept += world.boost * math.exp(-gap / BOOST_SECONDS)
    return (1.0 - SLIP) * sigmoid(footing + kept)


@compiled
def known_at(world: Record, trace: Record, time: float, shift: float) -> float:
    gap = time - trace.shown_at if trace.answers else math.inf
    return knowledge(world, trace.footing + shift, trace.strength, trace.stability, gap)


@compiled
def known_now(world: Record, learner: Record, trace: Record) -> float:
    form = learner.mood - world.fatigue * min(learner.sitting_answers, 60)
    return known_at(world, trace, learner.clock, form)


@compiled
def chance_right(known: float, direction: int, options: int) -> float:
    recalled = known * NAMING_RECALL if direction == 1 else known
    return recalled + (1.0 - recalled) / options if options else recalled


@compiled
def log_time_if_right(item: Record, learner: Record, known: float, options: int) -> float:
    """The mean of ln(1 + milliseconds), which is normal with spread `TIME_SPREAD`."""
    reading = 0.06 * options - 0.35 if options else 0.0
    return 8.7 + item.slowness + learner.slowness - 0.5 * known + reading


@compiled
def taught(
    world: Record, learner: Record, trace: Record, direction: int, options: int, correct: bool
) -> tuple[float, float]:
    """An item's strength and stability just after an answer and its feedback.

    For all-or-nothing learners the strength is the chance that the item is now held.
    """
    gap = learner.clock - trace.shown_at
    kept, stability = 0.0, learner.retention
    if trace.answers:
        kept = retained(world, trace.strength, trace.stability, gap)
        # Spaced practice makes a memory last, and massed practice hardly does.
        stability = trace.stability * (1.1 + gap / (gap + 3600.0))
    step = world.learning * learner.aptitude * (0.8 if options else 1.0)
    if world.all_or_nothing:
        if_held = chance_right(1.0 - SLIP, direction, options)
        if_not = chance_right(LUCKY_OPEN_ANSWER, direction, options)
        if not correct:
            if_held, if_not = 1.0 - if_held, 1.0 - if_not
        held = kept * if_held / (kept * if_held + (1.0 - kept) * if_not)
        return held + (1.0 - held) * (1.0 - math.exp(-0.5 * step)), stability
    usual = 1.0 if correct else 0.7
    effortful = 2.5 * (1.0 - known_now(world, learner, trace)) if world.struggle else 0.0
    return kept + step * (usual + world.struggle * (effortful - usual)), stability


@compiled
def transferred(world: Record, learner: Record, trace: Record) -> float:
    """What answering this item adds to its relatives. Repeats have less and less to give."""
    return world.transfer * learner.aptitude / (1.0 + trace.answers)


@compiled
def chance_to_quit(learner: Record, correct: bool) -> float:
    return learner.quit_chance * (1.0 if correct else 1.4)


@compiled
def respond(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
) -> tuple[bool, int]:
    """Answer a question and learn from it. Gives whether it was right, and the milliseconds."""
    item, trace, key, step = items[place], traces[place], learner.key, learner.answered
    known = known_now(world, learner, trace)
    correct = uniform(key, step, state.OUTCOME) < chance_right(known, direction, options)
    log_time = log_time_if_right(item, learner, known, options)
    log_time += TIME_SPREAD * normal(key, step, state.PACE) + (0.0 if correct else WRONG_SLOWNESS)

    strength, stability = taught(world, learner, trace, direction, options, correct)
    if world.all_or_nothing:
        strength = 1.0 if uniform(key, step, state.STICKS) < strength else 0.0
    for relative in range(item.concept_start, item.concept_stop):
        if relative != place:
            traces[relative].footing += transferred(world, learner, trace)
    trace.strength, trace.stability, trace.shown_at = strength, stability, learner.clock
    trace.answers += 1
    return correct, int(math.exp(log_time) - 0.5)


@compiled
def move_on(world: Record, learner: Record, correct: bool, milliseconds: int) -> None:
    """Read the feedback, perhaps take a break, and be ready for the next question."""
    key, step = learner.key, learner.answered
    wait = (1.0 if correct else 2.5) + uniform(key, step, state.PAUSE)
    learner.answered += 1
    learner.sitting_answers += 1
    if uniform(key, step, state.QUIT) < chance_to_quit(learner, correct):
        # No break is near half an hour, so the chance to continue within it has a closed form.
        if uniform(key, step, state.BREAK) < SHORT_BREAKS:
            wait += 120.0 + 1080.0 * uniform(key, step, state.GAP)
        else:
            wait += 2100.0 + min(0.7 * DAY * math.exp(1.2 * normal(key, step, state.GAP)), 30 * DAY)
        learner.sitting_answers = 0
        learner.mood = world.moodiness * normal(key, step, state.MOOD)
    learner.clock += (milliseconds + int(1000.0 * wait)) / 1000.0
