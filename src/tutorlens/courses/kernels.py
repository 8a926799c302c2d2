"""The rollout's compiled loops. A course has its own small tree of records, as a batch does."""

from math import exp, isnan, nan

import numpy as np

from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.kernels import BLANK_SLOT, path_of
from tutorlens.model.sequences import Codes, Floats, Mask, Places
from tutorlens.policies import schedule as scoring
from tutorlens.policies import scheduling  # noqa: F401 (it lets compiled code call `scoring`)

# A learner's tally. LUCK is the answers less their chances, under `LUCKS` weightings.
NOW, LEFT, SITTING, SPENT, COUNTED, QUESTIONS, RIGHT, MET, LOG_CHANCE, LUCK = range(10)
LUCKS = 4
KNOWN = LUCK + LUCKS  # and onward: after each equal share of the learner's time

# What is kept of each item while a schedule runs.
_WEIGHT, _SITUATION, _TIME, _STEP, _PROBED, _CELL, _CHANCE, _EXCESS, _UNMET = range(9)
CARD_FIELDS = 9
_WAITS, _GROUPS, _SLOPES = len(scoring.WAITS), len(scoring.GROUPS), len(scoring.SLOPES)
CELLS = len(scoring.SITUATIONS) * _WAITS

Worlds = tuple[Floats, Floats, Codes]
"""Each model's traits of the course's items and its weights, and each learner's model."""
Order = tuple[Floats, Mask, Mask, Floats]
"""Each item's earliest; and each gate's items, needed items and least progress."""
Rules = tuple[Codes, bool, Mask, Mask, Order, float, bool, float]
"""Slots; repeats, studied_first, retired, order and delay; timed, and a study's seconds."""
Times = tuple[Places, Floats, Floats, Floats]
"""Sittings' edges, starts and lengths, and each learner's total."""
Numbers = tuple[Floats, Floats, Floats, float, Floats]
"""A schedule's weight in each cell, its slopes, appeal and explore; and the items' features."""


@model_helper
def _clear(table: Floats) -> None:
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            table[row, column] = 0.0


@model_helper
def _show(
    records: Floats,
    slots: Codes,
    traits: Floats,
    weights: Floats,
    lucky: float,
    correct: float,
    tally: Floats,
) -> None:
    path = path_of(records, slots)
    fresh, grouped = not path[eq.ITEM][eq.SHOWN], slots[eq.CONCEPT] != BLANK_SLOT
    variance = eq.skill(path, weights, eq.TOPIC)[1]
    chance = eq.absorb(path, traits, weights, tally[NOW], lucky, 0.0, correct, nan, grouped, True)
    tally[MET] += fresh
    if not isnan(correct):
        tally[QUESTIONS] += 1
        tally[RIGHT] += correct
        surprise = correct - chance
        tally[LUCK] += surprise
        tally[LUCK + 1] += surprise * variance
        tally[LUCK + 2] += surprise * fresh
        tally[LUCK + 3] += surprise * variance * fresh


@model_helper
def _answer(
    records: Floats, at: int, traits: Floats, weights: Floats, rules: Rules, tally: Floats
) -> tuple[float, float]:
    """Draw an answer, and give the seconds that it takes."""
    slots, _, studied_first, _, _, _, timed, studying = rules
    path, lucky = path_of(records, slots[at]), traits[at, eq.LUCKY]
    if scoring.is_study(path[eq.ITEM], studied_first[at]):
        return nan, studying if timed else eq.UNTIMED_SECONDS
    chance = eq.belief(path, traits[at], weights, tally[NOW], lucky, 0.0)[0]
    right = np.random.random() < chance  # noqa: NPY002 (Numba's own generator)
    if not timed:
        return 1.0 * right, eq.UNTIMED_SECONDS
    terms = eq.time_terms(path, tally[NOW], chance, lucky, 1.0 - right)
    usual = eq.expected_log_seconds(path, traits[at], weights, terms)
    return 1.0 * right, exp(usual + weights[eq.TIME_VARIANCE] / 2) + weights[eq.PAUSE + right]


@model_helper
def _count_known(
    records: Floats, traits: Floats, weights: Floats, rules: Rules, share: float, tally: Floats
) -> None:
    """At each mark that `share` of the learner's time has passed."""
    slots, retired, delay, marks = rules[0], rules[3], rules[5], len(tally) - KNOWN
    reached = marks if share >= 1 else int(share * marks)
    if reached > tally[COUNTED]:
        known, then = 0.0, records[0, eq.SHOWN_AT] + delay
        for at in range(len(slots)):
            if not retired[at]:
                known += eq.belief(
                    path_of(records, slots[at]), traits[at], weights, then, 0.0, 0.0
                )[0]
        for mark in range(int(tally[COUNTED]), reached):
            tally[KNOWN + mark] = known
        tally[COUNTED] = reached


@model_helper
def _move_on(times: Times, who: int, seconds: float, tally: Floats) -> float:
    """Gives the share of the course that is done. Time that overruns a sitting is owed."""
    edges, starts, lengths, totals = times
    tally[NOW] += seconds
    tally[SPENT] += seconds
    tally[LEFT] -= seconds
    while tally[LEFT] <= seconds / 2:
        sitting = edges[who] + int(tally[SITTING])
        if sitting == edges[who + 1]:
            return 1.0
        tally[NOW] = max(tally[NOW], starts[sitting]) if tally[SITTING] else starts[sitting]
        tally[LEFT] += lengths[sitting]
        tally[SITTING] += 1
    return min(tally[SPENT] / totals[who], 0.999)


@model_helper
def _settle(
    cards: Floats, at: int, records: Floats, slots: Codes, features: Floats, score: Floats
) -> None:
    """Add to the score what an item has gathered, before its record or its concept's changes."""
    excess, record = cards[at, _EXCESS], records[slots[at, eq.ITEM]]
    sloped = scoring.sloped(record, records[slots[at, eq.CONCEPT]])
    for slope in range(_SLOPES):
        score[CELLS + slope] += excess * sloped[slope]
    first = CELLS + _SLOPES + scoring.group(record) * features.shape[1]
    for feature in range(features.shape[1]):
        score[first + feature] += excess * features[at, feature]
    cards[at, _EXCESS] = 0.0


@model_helper
def _deal(cards: Floats, at: int, records: Floats, rules: Rules, numbers: Numbers) -> None:
    slots, repeats, studied_first, retired = rules[0], rules[1], rules[2], rules[3]
    record, concept = records[slots[at, eq.ITEM]], records[slots[at, eq.CONCEPT]]
    may = scoring.is_open(record, repeats, cards[at, _UNMET] > 0) and not retired[at]
    cards[at, _WEIGHT] = may * exp(scoring.standing(record, concept, numbers[2][at], numbers[1]))
    cards[at, _SITUATION] = scoring.situation(record) * _WAITS
    cards[at, _TIME], cards[at, _STEP] = scoring.last_shown(record)
    cards[at, _PROBED] = may and not scoring.is_study(record, studied_first[at])


@model_helper
def _open_items(
    chosen: int,
    correct: float,
    met: float,
    progress: Floats,
    scratch: tuple[Floats, Floats],
    rules: Rules,
    numbers: Numbers,
) -> None:
    """Those that waited for this showing. A gate's last `progress` is whether it has opened."""
    (earliest, barred, needed, least), (records, cards) = rules[4], scratch
    record = records[rules[0][chosen, eq.ITEM]]
    for at in range(len(cards) if record[eq.SHOWN] == 1 else 0):
        if earliest[at] == met:
            cards[at, _UNMET] -= 1
            _deal(cards, at, records, rules, numbers)
    for gate in range(len(least)):
        done = progress[gate]
        if done[4] or not (needed[gate, chosen] or barred[gate, chosen]):
            continue
        done[0] += 1
        done[1] += correct == 1
        done[2] += record[eq.SHOWN] == 1
        done[3] += correct == 1 and record[eq.RIGHT] == 1
        done[4] = 1
        for count in range(4):
            done[4] *= barred[gate, chosen] or done[count] >= least[gate, count]
        for at in range(len(cards) if done[4] else 0):
            if barred[gate, at]:
                cards[at, _UNMET] -= 1
                _deal(cards, at, records, rules, numbers)


@model_helper
def _weigh(cards: Floats, table: Floats, now: float, step: float, timed: bool) -> float:
    total = 0.0
    for at in range(len(cards)):
        wait = scoring.wait(timed * (now - cards[at, _TIME]), step - cards[at, _STEP])
        cell = np.uint64(cards[at, _SITUATION] + wait)
        cards[at, _CELL] = cell
        cards[at, _CHANCE] = cards[at, _WEIGHT] * table[cell]
        total += cards[at, _CHANCE]
    return total


@model_helper
def _draw(cards: Floats, field: int, total: float) -> int:
    left, chosen = np.random.random() * total, 0  # noqa: NPY002
    for at in range(len(cards)):
        if cards[at, field]:
            left, chosen = left - cards[at, field], at
            if left < 0:
                break
    return chosen


@model_kernel
def run_schedule(
    worlds: Worlds,
    rules: Rules,
    times: Times,
    numbers: Numbers,
    logged: tuple[Places, Codes, Floats, Floats, Floats, Floats, Mask],
    seed: int,
    scratch: tuple[Floats, Floats, Floats],
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    """Whole courses, one learner after another. With `logged` rows, those are followed.

    The outputs are each learner's tally; the visits to each cell, and then to the situations in
    which items ended; and each learner's score, the gradient of the log chance of their choices.
    """
    slots, (earliest, barred, _, _), timed = rules[0], rules[4], rules[6]
    table, explore, features = numbers[0], numbers[3], numbers[4]
    starts, candidates, shown_at, luckies, answers, durations, probes = logged
    (records, cards, progress), (tallies, visits, scores) = scratch, outputs
    studies = False
    for at in range(len(cards)):
        studies |= rules[2][at]
    np.random.seed(seed)  # noqa: NPY002
    for who in range(len(tallies)):
        traits, weights = worlds[0][worlds[2][who]], worlds[1][worlds[2][who]]
        tally, score = tallies[who], scores[who]
        _clear(records)
        _clear(cards)
        _clear(progress)
        for at in range(len(cards)):
            cards[at, _UNMET] = earliest[at] > 0
            for gate in range(len(barred)):
                cards[at, _UNMET] += barred[gate, at]
            _deal(cards, at, records, rules, numbers)
        row, done = starts[who] if len(starts) else -1, _move_on(times, who, 0.0, tally)
        while done < 1:
            if row >= 0:
                tally[NOW] = shown_at[row]
            total = _weigh(cards, table, tally[NOW], records[0, eq.SHOWN], timed)
            if row >= 0:
                chosen, probe = int(candidates[row]), probes[row]
            elif not total:
                break
            else:
                chosen = _draw(cards, _CHANCE, total)
                probe = cards[chosen, _PROBED] > 0 and np.random.random() < explore  # noqa: NPY002
            # A probe owes nothing to the weights, except that it is asked in place of a study card.
            if cards[chosen, _CHANCE] and (not probe or (row < 0 and studies)):
                tally[LOG_CHANCE] += np.log(cards[chosen, _CHANCE] / total)
                score[int(cards[chosen, _CELL])] += 1
                cards[chosen, _EXCESS] += 1
                for at in range(len(cards)):
                    chance = cards[at, _CHANCE] / total
                    if chance > 1e-7:
                        score[np.uint64(cards[at, _CELL])] -= chance
                        cards[at, _EXCESS] -= chance
            if probe and row < 0:
                askable = 0.0
                for at in range(len(cards)):
                    askable += cards[at, _PROBED]
                chosen = _draw(cards, _PROBED, askable)
            visits[int(cards[chosen, _CELL])] += 1

            if row >= 0:
                correct, seconds, lucky = answers[row], durations[row], luckies[row]
            else:
                correct, seconds = _answer(records, chosen, traits, weights, rules, tally)
                lucky = traits[chosen, eq.LUCKY]
            concept = slots[chosen, eq.CONCEPT]
            first, beyond = (chosen, chosen + 1) if concept == BLANK_SLOT else (0, len(cards))
            for at in range(first, beyond):
                if slots[at, eq.CONCEPT] == concept:
                    _settle(cards, at, records, slots, features, score)
            _show(records, slots[chosen], traits[chosen], weights, lucky, correct, tally)
            for at in range(first, beyond):
                if slots[at, eq.CONCEPT] == concept:
                    _deal(cards, at, records, rules, numbers)
            _open_items(chosen, correct, tally[MET], progress, (records, cards), rules, numbers)

            if row >= 0:
                row += 1
                tally[SPENT] += seconds
                done = 1.0 if row == starts[who + 1] else min(tally[SPENT] / times[3][who], 0.999)
            else:
                done = _move_on(times, who, seconds, tally)
            _count_known(records, traits, weights, rules, done, tally)
        _count_known(records, traits, weights, rules, 1.0, tally)
        for at in range(len(cards)):
            _settle(cards, at, records, slots, features, score)
            visits[CELLS + int(cards[at, _SITUATION]) // _WAITS] += 1


@model_kernel
def ask_each(
    worlds: Worlds,
    rules: Rules,
    times: Times,
    believed: tuple[Floats, Floats],
    learners: Places,
    chosen: Codes,
    seed: int,
    records: tuple[Floats, Floats],
    tallies: Floats,
    visits: Floats,
) -> None:
    """One question for each of `learners`, in their world's records and the `believed` model's.

    A choice of -1 ends the course.
    """
    slots, (true, seen) = rules[0], records
    np.random.seed(seed)  # noqa: NPY002
    for place in range(len(learners)):
        who, at, done = learners[place], chosen[place], 1.0
        traits, weights, tally = worlds[0][worlds[2][who]], worlds[1][worlds[2][who]], tallies[who]
        if at >= 0:
            record = true[who, slots[at, eq.ITEM]]
            time, step = scoring.last_shown(record)
            wait = scoring.wait(rules[6] * (tally[NOW] - time), true[who, 0, eq.SHOWN] - step)
            visits[scoring.situation(record) * _WAITS + wait] += 1
            correct, seconds = _answer(true[who], at, traits, weights, rules, tally)
            lucky, grouped = traits[at, eq.LUCKY], slots[at, eq.CONCEPT] != BLANK_SLOT
            _show(true[who], slots[at], traits[at], weights, lucky, correct, tally)
            path, own, now = path_of(seen[who], slots[at]), believed[0][at], tally[NOW]
            eq.absorb(path, own, believed[1], now, lucky, 0.0, correct, nan, grouped, True)
            done = _move_on(times, who, seconds, tally)
        _count_known(true[who], traits, weights, rules, done, tally)


@model_kernel
def sit_down(times: Times, tallies: Floats) -> None:
    for who in range(len(tallies)):
        _move_on(times, who, 0.0, tallies[who])


@model_kernel
def find_open(rules: Rules, records: Floats, barred: Mask, may: Mask) -> None:
    slots, repeats, retired = rules[0], rules[1], rules[3]
    for who in range(len(records)):
        for at in range(len(slots)):
            record = records[who, slots[at, eq.ITEM]]
            may[who, at] = scoring.is_open(record, repeats, barred[who, at]) and not retired[at]
