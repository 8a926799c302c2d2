"""How simulated people know, answer, learn, forget and take breaks.

A form of memory is two functions and a line in `FORMS`; a kind of learner is a line in `KINDS`.
The constants are invented to give plausible logs, and are fitted to nothing.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tutorlens.simulation import state
from tutorlens.simulation.state import Record, Records, compiled, normal, sigmoid, switch, uniform

WRONG, RIGHT, STUDIED = range(3)
DAY = 86400.0
SLIP = 0.03
LUCKY_OPEN_ANSWER = 0.04
BOOST_SECONDS = 150.0
ECHO_SECONDS = 90.0
ECHO_GONE = 1800.0  # twelve times the longer of those two
NIGHT = 6 * 3600.0
NAMING_RECALL = 0.93  # the second direction is a little harder than the first
LOG_TIME_SD = 0.45
WRONG_SLOWNESS = 0.3
SHORT_BREAKS = 0.25
SHORTEST_BREAK = 120.0


class Memory(NamedTuple):
    """One learner's hold on one item. Each form gives the last three its own meaning."""

    prior: float  # log-odds of knowing it without practice
    strength: float
    stability: float
    reserve: float


class Trial(NamedTuple):
    """One showing of an item, with its feedback."""

    gap: float  # seconds since the last showing; infinite for the first
    known: float  # the chance of a right open answer, just before
    direction: int
    options: int
    outcome: int
    rate: float  # how much this learner takes from such a question
    retention: float


@compiled
def chance_right(known: float, direction: int, options: int) -> float:
    recalled = known * NAMING_RECALL if direction == 1 else known
    return recalled + (1.0 - recalled) / options if options else recalled


@compiled
def _spaced(memory: Memory, trial: Trial) -> float:
    """Spaced practice makes a memory last, and massed practice hardly does."""
    if trial.gap == math.inf:
        return trial.retention
    return memory.stability * (1.1 + trial.gap / (trial.gap + 3600.0))


@compiled
def _power_law_recall(world: Record, memory: Memory, gap: float) -> float:
    """One strength, in log-odds, that fades by a power law."""
    kept = memory.strength / math.sqrt(1.0 + gap / memory.stability) if memory.strength else 0.0
    if gap < 40.0 * BOOST_SECONDS:
        kept += world.boost * math.exp(-gap / BOOST_SECONDS)
    return (1.0 - SLIP) * sigmoid(memory.prior + kept)


@compiled
def _power_law_learn(world: Record, memory: Memory, trial: Trial) -> Memory:
    kept = memory.strength / math.sqrt(1.0 + trial.gap / memory.stability)
    usual = 1.0 if trial.outcome == RIGHT else 0.7
    added = trial.rate * (usual + world.struggle * (2.5 * (1.0 - trial.known) - usual))
    return Memory(memory.prior, kept + added, _spaced(memory, trial), 0.0)


@compiled
def _still_held(memory: Memory, gap: float) -> float:
    return memory.strength * math.exp(-gap / (4.0 * memory.stability)) if memory.strength else 0.0


@compiled
def _echo(world: Record, gap: float) -> float:
    return world.echo * math.exp(-gap / ECHO_SECONDS) if world.echo and gap < NIGHT else 0.0


@compiled
def _two_state_recall(world: Record, memory: Memory, gap: float) -> float:
    """Known or not, and lost at a steady rate. The strength is the chance that it was held."""
    held = 1.0 if memory.prior > 0.0 else _still_held(memory, gap)
    held += (1.0 - held) * _echo(world, gap)
    return LUCKY_OPEN_ANSWER + (1.0 - SLIP - LUCKY_OPEN_ANSWER) * held


@compiled
def _two_state_learn(world: Record, memory: Memory, trial: Trial) -> Memory:
    held, echo = _still_held(memory, trial.gap), _echo(world, trial.gap)
    if trial.outcome != STUDIED:
        # Whether it was lost since is left undrawn until an answer bears on it: Bayes' rule.
        unheld = LUCKY_OPEN_ANSWER + (1.0 - SLIP - LUCKY_OPEN_ANSWER) * echo
        if_held = chance_right(1.0 - SLIP, trial.direction, trial.options)
        if_not = chance_right(unheld, trial.direction, trial.options)
        if trial.outcome == WRONG:
            if_held, if_not = 1.0 - if_held, 1.0 - if_not
        held = held * if_held / (held * if_held + (1.0 - held) * if_not)
    learned = (1.0 - echo) * (1.0 - math.exp(-0.5 * trial.rate))
    return Memory(memory.prior, held + (1.0 - held) * learned, _spaced(memory, trial), 0.0)


@compiled
def _trace_sum(memory: Memory, gap: float) -> float:
    """The latest trace weighs `strength`. The others weigh `reserve`, at the age `stability`."""
    if memory.strength == 0.0:
        return 0.0
    latest = memory.strength / math.sqrt(math.sqrt(1.0 + gap))
    return latest + memory.reserve / math.sqrt(math.sqrt(memory.stability + gap))


@compiled
def _activation_recall(world: Record, memory: Memory, gap: float) -> float:
    """As in ACT-R, the log-odds follow the logarithm of a sum of traces: decay 1/4, noise 1/2."""
    odds = (math.exp(0.5 * memory.prior) + _trace_sum(memory, gap)) ** 2
    return (1.0 - SLIP) * odds / (1.0 + odds)


@compiled
def _activation_learn(world: Record, memory: Memory, trial: Trial) -> Memory:
    """Earlier traces are pooled at the age that keeps their sum. An active item gains less."""
    active, pooled = _trace_sum(memory, trial.gap), memory.strength + memory.reserve
    age = (pooled / active) ** 4 if active else 1.0
    return Memory(memory.prior, 8.0 * trial.rate / (1.0 + active), age, pooled)


@compiled
def _retrievability(memory: Memory, gap: float) -> float:
    """The forgetting curve of FSRS 4.5, which is 0.9 when the gap is the stability."""
    return 1.0 / math.sqrt(1.0 + 19.0 / 81.0 * gap / memory.stability)


@compiled
def _stability_recall(world: Record, memory: Memory, gap: float) -> float:
    before = sigmoid(memory.prior)
    return (1.0 - SLIP) * (before + (1.0 - before) * _retrievability(memory, gap))


@compiled
def _stability_learn(world: Record, memory: Memory, trial: Trial) -> Memory:
    """A success multiplies the stability, most when it was nearly forgotten. A lapse cuts it."""
    ease, stability = trial.rate * math.exp(0.3 * memory.prior), memory.stability
    if trial.gap == math.inf:
        stability = 900.0 * ease
    elif trial.outcome == RIGHT:
        effort = math.exp(1.0 - _retrievability(memory, trial.gap)) - 1.0
        stability *= 1.0 + 20.0 * ease * effort * (stability / DAY) ** -0.14
    elif trial.outcome == WRONG:
        stability = math.sqrt(900.0 * ease * stability)
    return Memory(memory.prior, 0.0, stability, 0.0)


@compiled
def _slept_on(memory: Memory, gap: float) -> tuple[float, float]:
    """The fragile and the lasting share. A night's rest fixes part of the first, and clears it."""
    if gap < NIGHT:
        return memory.strength, memory.reserve
    return 0.0, memory.reserve + (1.0 - memory.reserve) * 0.6 * memory.strength


@compiled
def _consolidation_recall(world: Record, memory: Memory, gap: float) -> float:
    fragile, lasting = _slept_on(memory, gap)
    return (1.0 - SLIP) * (1.0 - sigmoid(-memory.prior) * (1.0 - fragile) * (1.0 - lasting))


@compiled
def _consolidation_learn(world: Record, memory: Memory, trial: Trial) -> Memory:
    """Being corrected teaches more than being right."""
    fragile, lasting = _slept_on(memory, trial.gap)
    step = trial.rate * (0.3 if trial.outcome == RIGHT else 0.6)
    return Memory(memory.prior, (fragile + step) / (1.0 + step), 1.0, lasting)


FORMS = {
    "power-law": (_power_law_recall, _power_law_learn),
    "two-state": (_two_state_recall, _two_state_learn),
    "activation": (_activation_recall, _activation_learn),
    "stability": (_stability_recall, _stability_learn),
    "consolidation": (_consolidation_recall, _consolidation_learn),
}
TWO_STATE = list(FORMS).index("two-state")
_recall = switch([recall for recall, _ in FORMS.values()])
_learn = switch([learn for _, learn in FORMS.values()])


@dataclass(frozen=True)
class Kind:
    """A kind of learner. Sizes are in log-odds, unless they are chances or shares."""

    form: str = "power-law"
    learning: float = 0.8
    """The rate of learning. In the power law, what a right answer adds to the strength."""
    boost: float = 1.5
    """In the power law, the help from having just seen an item, which fades in minutes."""
    struggle: float = 0.0
    """In the power law, from 0 to 1: how far an answer teaches by the chance of missing it."""
    echo: float = 0.0
    """With two states, the chance of repeating an answer just seen, which then teaches nothing."""
    transfer: float = 0.0
    """What an answer adds to the other items of its concept."""
    interference: float = 0.0
    """The share of strength that it takes from those of them that were seen that day."""
    fatigue: float = 0.0
    """What each answer of a sitting takes from the later ones."""
    mood_sd: float = 0.0
    """Between good and bad sittings."""
    item_sd: float = 0.7
    """Of what one learner happens to know about one item."""
    concept_sd: float = 0.0
    """The same for a whole concept."""
    log_discrimination_sd: float = 0.0


KINDS = {
    "gradual": Kind(),
    "clusters": Kind(transfer=0.12, item_sd=0.4, concept_sd=1.1),
    "erratic": Kind(fatigue=0.025, mood_sd=0.6, log_discrimination_sd=0.5),
    "hard-teaches-more": Kind(struggle=1.0),
    "all-or-nothing": Kind("two-state"),
    "echo": Kind("two-state", echo=0.9),
    "decaying-traces": Kind("activation"),
    "growing-stability": Kind("stability"),
    "interference": Kind("consolidation", interference=0.15),
    "no-learning": Kind(learning=0.0, boost=0.0),
    "fading-boost": Kind(learning=0.0, boost=2.0),
}


@compiled
def draw_prior_knowledge(world: Record, items: Records, learner: Record, traces: Records) -> None:
    key = learner.key
    for place in range(len(items)):
        item, trace = items[place], traces[place]
        offset = world.item_sd * normal(key, place, state.ITEM_OFFSET)
        if world.concept_sd:
            offset += world.concept_sd * normal(key, item.concept_start, state.CONCEPT_OFFSET)
        trace.prior = item.discrimination * (learner.skill + offset - item.difficulty)
        if world.form == TWO_STATE:
            knows = uniform(key, place, state.KNOWN_BEFORE) < sigmoid(trace.prior)
            trace.prior = math.inf if knows else -math.inf
        trace.strength, trace.stability, trace.reserve = 0.0, 1.0, 0.0
        trace.shown_at, trace.showings = -math.inf, 0


@compiled
def memory_of(trace: Record) -> Memory:
    return Memory(trace.prior, trace.strength, trace.stability, trace.reserve)


@compiled
def recall(world: Record, memory: Memory, gap: float) -> float:
    """The chance of a right open answer, `gap` seconds after the item was last shown."""
    return _recall(world.form, world, memory, gap)


@compiled
def known_at(world: Record, trace: Record, time: float) -> float:
    """For a rested learner in their usual mood."""
    return recall(world, memory_of(trace), time - trace.shown_at)


@compiled
def known_now(world: Record, learner: Record, trace: Record) -> float:
    shift = learner.mood - world.fatigue * min(learner.sitting_answers, 60)
    memory = Memory(trace.prior + shift, trace.strength, trace.stability, trace.reserve)
    return recall(world, memory, learner.clock - trace.shown_at)


@compiled
def taught(
    world: Record,
    learner: Record,
    trace: Record,
    known: float,
    direction: int,
    options: int,
    outcome: int,
) -> Memory:
    """The memory of an item just after a showing."""
    gap = learner.clock - trace.shown_at
    rate = world.learning * learner.aptitude * (0.8 if options else 1.0)
    trial = Trial(gap, known, direction, options, outcome, rate, learner.retention)
    return _learn(world.form, world, memory_of(trace), trial)


@compiled
def spilled(world: Record, learner: Record, shown: Record, relative: Record) -> Memory:
    """The memory of another item of the concept. Repeats have less and less to transfer."""
    prior = relative.prior + world.transfer * learner.aptitude / (1.0 + shown.showings)
    lost = world.interference if learner.clock - relative.shown_at < NIGHT else 0.0
    return Memory(prior, relative.strength * (1.0 - lost), relative.stability, relative.reserve)


@compiled
def log_time_if_right(item: Record, learner: Record, known: float, options: int) -> float:
    """The mean of ln(1 + milliseconds), which is normal with `LOG_TIME_SD`."""
    reading = 0.06 * options - 0.35 if options else 0.0
    return 8.7 + item.slowness + learner.slowness - 0.5 * known + reading


@compiled
def chance_of_break(learner: Record, missed: bool) -> float:
    return learner.break_chance * (1.4 if missed else 1.0)


@compiled
def respond(
    world: Record,
    items: Records,
    learner: Record,
    traces: Records,
    place: int,
    direction: int,
    options: int,
    study: bool,
) -> tuple[int, int]:
    """Answer or study an item, and learn from it. Gives the outcome and the milliseconds."""
    item, trace, key, step = items[place], traces[place], learner.key, learner.answered
    known = known_now(world, learner, trace)
    right = uniform(key, step, state.OUTCOME) < chance_right(known, direction, options)
    outcome = STUDIED if study else RIGHT if right else WRONG
    log_time = log_time_if_right(item, learner, known, options)
    log_time += LOG_TIME_SD * normal(key, step, state.PACE) + WRONG_SLOWNESS * (outcome == WRONG)

    for other in range(item.concept_start, item.concept_stop):
        if other != place:
            memory = spilled(world, learner, trace, traces[other])
            traces[other].prior, traces[other].strength = memory.prior, memory.strength
    memory = taught(world, learner, trace, known, direction, options, outcome)
    _, trace.strength, trace.stability, trace.reserve = memory
    if world.form == TWO_STATE:
        trace.strength = 1.0 if uniform(key, step, state.STICKS) < trace.strength else 0.0
    trace.shown_at = learner.clock
    trace.showings += 1
    return outcome, int(math.exp(log_time) - 0.5)


@compiled
def start_sitting(world: Record, learner: Record, step: int) -> None:
    learner.sitting_answers = 0
    learner.mood = world.mood_sd * normal(learner.key, step, state.MOOD)


@compiled
def move_on(world: Record, learner: Record, missed: bool, milliseconds: int) -> None:
    """Read the feedback, perhaps take a break or leave, and be ready for the next question."""
    key, step = learner.key, learner.answered
    wait = (2.5 if missed else 1.0) + uniform(key, step, state.PAUSE)
    learner.answered += 1
    learner.sitting_answers += 1
    if missed and uniform(key, step, state.DROPOUT) < world.dropout:
        learner.length = learner.answered
    if uniform(key, step, state.QUIT) < chance_of_break(learner, missed):
        # No break is near half an hour, so the chance to continue within it has a closed form.
        if uniform(key, step, state.BREAK) < SHORT_BREAKS:
            wait += SHORTEST_BREAK + 1080.0 * uniform(key, step, state.GAP)
        else:
            away = world.break_days * DAY * math.exp(1.2 * normal(key, step, state.GAP))
            wait += 2100.0 + min(away, 30 * DAY)
        start_sitting(world, learner, step)
    learner.clock += (milliseconds + int(1000.0 * wait)) / 1000.0
