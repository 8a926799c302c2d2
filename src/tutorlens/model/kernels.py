"""The model's equations over whole logs and batches of learners.

A batch is `records` (learners, slots, fields), with `slots` (learners, candidates, 4) saying where
each candidate item's path lies in them. Slot 0 is the learner, and slot 1 is always blank.
"""

from math import nan

from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.sequences import Codes, Floats, Mask, Places
from tutorlens.stats.network import Singles

BLANK_SLOT = 1
Model = tuple[Codes, Floats, Floats]
"""The items' paths, their traits, and the weights."""
Rows = tuple[Codes, Floats, Floats, Floats, Floats, Floats, Mask]
"""Each row's item, time, lucky, shift, correct, log_seconds and closes."""
Batch = tuple[Floats, Codes, Codes]
"""Records, slots and candidate items."""


@model_helper
def path_of(records: Floats, at: Codes) -> eq.Path:
    """A node of -1 is the last record, which stays blank."""
    return records[at[0]], records[at[1]], records[at[2]], records[at[3]]


@model_helper
def _copy(source: Floats, target: Floats) -> None:
    for field in range(eq.FIELDS):
        target[field] = source[field]


@model_helper
def _absorb_row(records: Floats, model: Model, rows: Rows, row: int) -> float:
    paths, traits, weights = model
    item, time, lucky, shift, correct, log_seconds, closes = rows
    nodes = paths[item[row]]
    return eq.absorb(
        path_of(records, nodes),
        traits[item[row]],
        weights,
        time[row],
        lucky[row],
        shift[row],
        correct[row],
        log_seconds[row],
        nodes[eq.CONCEPT] >= 0,
        closes[row],
    )


@model_helper
def _forget(records: Floats, nodes: Codes) -> None:
    for node in nodes:
        if records[node, eq.SHOWN]:
            _copy(records[-1], records[node])


@model_kernel
def walk(
    starts: Places,
    model: Model,
    rows: Rows,
    prior_mean: Floats,
    records: Floats,
    chances: Floats,
    learners: Floats,
    cues: Singles,
    time_terms: Singles,
) -> None:
    """Step through whole learners. Of the last three outputs, those with no rows are skipped."""
    paths, traits, weights = model
    item, time, lucky, shift, correct, _, _ = rows
    for learner in range(len(starts) - 1):
        for row in range(starts[learner], starts[learner + 1]):
            records[0, eq.PRIOR_MEAN] = prior_mean[row]
            if len(learners):
                _copy(records[0], learners[row])
            if len(cues) or len(time_terms):
                path, own = path_of(records, paths[item[row]]), traits[item[row]]
                believed = eq.belief(path, own, weights, time[row], lucky[row], shift[row])
                if len(cues):
                    eq.write_cues(path, own, believed, time[row], shift[row], cues[row])
                terms = eq.time_terms(path, time[row], believed[0], lucky[row], 1 - correct[row])
                for term in range(len(terms) if len(time_terms) else 0):
                    time_terms[row, term] = terms[term]
            chances[row] = _absorb_row(records, model, rows, row)
        for row in range(starts[learner], starts[learner + 1]):
            _forget(records, paths[item[row]])


@model_kernel
def snapshot(
    topic_rows: Places,
    wanted: Places,
    cursor: Places,
    learner: Codes,
    model: Model,
    rows: Rows,
    learners: Floats,
    records: Floats,
    slot_of_node: Codes,
    compact: bool,
    batch: Batch,
) -> None:
    """Fill `batch` with the state before each `wanted` row, walking only one topic's rows.

    `cursor` is the first of `topic_rows` that `records` do not hold, and the first that they do.
    With `compact`, items that the learner has not met share the blank slot.
    """
    paths, item = model[0], rows[0]
    out, slots, candidates = batch
    for place in range(len(wanted)):
        while True:
            row = topic_rows[cursor[0]]
            if learner[row] != learner[topic_rows[cursor[1]]]:
                for earlier in range(cursor[1], cursor[0]):
                    _forget(records, paths[item[topic_rows[earlier]]])
                cursor[1] = cursor[0]
            _copy(learners[row], records[0])
            if row == wanted[place]:
                break
            if learner[row] == learner[wanted[place]]:
                _absorb_row(records, model, rows, row)
            cursor[0] += 1
        _copy(records[-1], out[place, BLANK_SLOT])
        _copy(records[0], out[place, 0])
        used = 2
        for candidate in range(candidates.shape[1]):
            for level in range(4):
                node = paths[candidates[place, candidate], level]
                if compact and level == eq.ITEM and not records[node, eq.SHOWN]:
                    node = -1
                if node > 0 and not slot_of_node[node]:
                    slot_of_node[node] = used
                    _copy(records[node], out[place, used])
                    used += 1
                slots[place, candidate, level] = slot_of_node[node] if node >= 0 else BLANK_SLOT
        for candidate in range(candidates.shape[1]):
            for node in paths[candidates[place, candidate]]:
                slot_of_node[node] = 0


@model_kernel
def predict(
    model: Model,
    batch: Batch,
    now: Floats,
    lucky: Floats,
    shift: Floats,
    chances: Floats,
    cues: Singles,
    log_seconds: Floats,
) -> None:
    """`log_seconds` is (learners, candidates, wrong and right). It and `cues` may have no rows."""
    _, traits, weights = model
    records, slots, items = batch
    for learner in range(len(now)):
        skill = memory = 0.0, 0.0
        # Slot 0 is no topic's, so the first candidate shares nothing.
        shared = slots[learner, 0, 0], slots[learner, 0, 0], slots[learner, 0, 0]
        for at in range(items.shape[1]):
            places = slots[learner, at]
            path, own = path_of(records[learner], places), traits[items[learner, at]]
            guess, turn = lucky[learner, at], shift[learner, at]
            if shared != (places[1], places[2], places[3]):
                shared = places[1], places[2], places[3]
                skill, memory = (
                    eq.skill(path, weights, eq.ITEM),
                    eq.memory(path, weights, now[learner]),
                )
            believed = eq.respond(skill, memory, own, weights, guess, turn)
            chances[learner, at] = believed[0]
            if len(cues):
                eq.write_cues(path, own, believed, now[learner], turn, cues[learner, at])
            for right in range(2 if len(log_seconds) else 0):
                terms = eq.time_terms(path, now[learner], believed[0], guess, 1.0 - right)
                log_seconds[learner, at, right] = eq.expected_log_seconds(path, own, weights, terms)


@model_kernel
def read_field(batch: Batch, level: int, field: int, values: Floats) -> None:
    records, slots, _ = batch
    for learner in range(len(values)):
        for at in range(values.shape[1]):
            values[learner, at] = records[learner, slots[learner, at, level], field]


@model_kernel
def lay_traces_again(weights: Floats, batch: Batch) -> None:
    records, slots, _ = batch
    for learner in range(len(slots)):
        for at in range(slots.shape[1]):
            for level in range(eq.TOPIC, eq.ITEM + 1):
                record = records[learner, slots[learner, at, level]]
                if record[eq.SHOWN]:
                    eq.lay_traces(record, weights, level)


@model_kernel
def update(
    model: Model,
    batch: Batch,
    answers: tuple[Codes, Floats, Floats, Floats, Floats],
) -> None:
    """A learner whose candidate is -1 stays as they are."""
    _, traits, weights = model
    records, slots, items = batch
    chosen, now, lucky, correct, log_seconds = answers
    for learner in range(len(now)):
        at = chosen[learner]
        if at >= 0:
            eq.absorb(
                path_of(records[learner], slots[learner, at]),
                traits[items[learner, at]],
                weights,
                now[learner],
                lucky[learner],
                0.0,
                correct[learner],
                log_seconds[learner],
                slots[learner, at, eq.CONCEPT] != BLANK_SLOT,
                True,
            )


@model_kernel
def gain(
    model: Model,
    batch: Batch,
    now: Floats,
    later: Floats,
    asked: tuple[Codes, Floats, Mask],
    counted: Floats,
    spare: Floats,
    gains: Floats,
) -> None:
    """What asking each candidate now adds to the chance of right open answers `later`.

    It counts the item itself, and each other candidate of its concept by its `counted`.
    """
    _, traits, weights = model
    records, slots, items = batch
    chosen, lucky, studied = asked
    for learner in range(len(now)):
        own, places = records[learner], slots[learner]
        for column in range(chosen.shape[1]):
            at, guess, total = chosen[learner, column], lucky[learner, column], 0.0
            concept, path = places[at, eq.CONCEPT], path_of(own, places[at])
            its_traits, study = traits[items[learner, at]], studied[learner, column]
            first, beyond = (at, at + 1) if concept == BLANK_SLOT else (0, len(places))
            share = -1.0
            # Without the question, then after a wrong answer, then after a right one.
            for future in range(2 if study else 3):
                for level in range(4):
                    _copy(path[level], spare[level])
                after = spare[0], spare[1], spare[2], spare[3]
                if future:
                    outcome, grouped = nan if study else future - 1.0, concept != BLANK_SLOT
                    when = now[learner]
                    chance = eq.absorb(
                        after, its_traits, weights, when, guess, 0.0, outcome, nan, grouped, True
                    )
                    share = 1.0 if study else chance if outcome else 1 - chance
                for other in range(first, beyond):
                    same = items[learner, other] == items[learner, at]
                    count = 1.0 if other == at else 0.0 if same else counted[learner, other]
                    if count and places[other, eq.CONCEPT] == concept:
                        record = spare[3] if same else own[places[other, eq.ITEM]]
                        tested = spare[0], spare[1], spare[2], record
                        its = traits[items[learner, other]]
                        known = eq.belief(tested, its, weights, later[learner], 0.0, 0.0)[0]
                        total += share * count * known
            gains[learner, column] = total
