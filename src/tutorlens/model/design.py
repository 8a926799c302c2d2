"""The history features of each answer under one form of memory, laid out for fitting."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_kernel
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.stats.network import Singles

_STRENGTHS_OF_A_LEVEL = {
    # Outcomes in a topic or concept are left to the latent skill, which they are evidence of.
    "topic": ("seen", "practice"),
    "concept": ("seen", "practice", "spacing"),
    "item": eq.STRENGTHS,
}
_FADES_WITHOUT_A_CLOCK = eq.FADES[:3]
_PER_LEVEL = len(eq.STRENGTHS) * len(eq.FADES)
_FADE_COUNT, _ECHO_COUNT = len(eq.FADES), len(eq.ECHOES)
# Below this share of rows, repeats are reloaded pages and the like, and cannot be learned from.
STRAY_REPEATS = 0.002
FEW_REPEATS = 0.05
"""Below this share, learning shows in a topic's other items rather than in the item asked."""
MOST_DIRECTIONS = 8


@dataclass(frozen=True)
class Design:
    """Columns run: memory, echo, format and audience, covariates."""

    names: tuple[str, ...]
    edges: tuple[int, int, int, int]  # where each group of columns ends
    features: Singles  # (rows, columns)
    slot: Codes  # (rows, 4) numbers the (learner, node) pairs from 0 in each learner; -1 for none
    direction_shares: dict[str, float]
    audience: Floats
    repeated: float  # the share of rows whose item the learner has met


def design_of(sequences: Sequences, *, stretched: bool, audience: Floats | None = None) -> Design:
    audience = audience_of(sequences) if audience is None else audience
    paths = sequences.paths
    slot = np.empty((len(sequences), 4), np.int32)
    slot_of_node = np.full(sequences.catalogue.nodes, -1, np.int32)
    repeats = _number_slots(sequences.starts, sequences.item, paths, slot_of_node, slot)
    studied = not sequences.answered.all()
    memory = [
        f"{level}.{strength}.{fade}"
        for level, own in _STRENGTHS_OF_A_LEVEL.items()
        if (level == "item" and repeats > STRAY_REPEATS * len(sequences))
        or (level == "concept" and (slot[:, eq.CONCEPT] >= 0).any())
        or level == "topic"
        for strength in own
        if studied or strength != "studied"
        for fade in (eq.FADES if sequences.timed else _FADES_WITHOUT_A_CLOCK)
    ]
    if repeats > FEW_REPEATS * len(sequences) and sequences.timed:
        # One answer would refresh a whole topic, so fading there would only be the warming up of a
        # sitting, and would hide the forgetting that items show.
        memory = [one for one in memory if not one.startswith("topic") or one.endswith("kept")]
    echo = list(eq.WEIGHTS[eq.ECHO : eq.MEMORY]) if memory[-1].startswith("item") else []
    shares = _direction_shares(sequences)
    others = _format_columns(sequences, shares)
    others |= dict(zip(eq.TRAITS[eq.AUDIENCE], audience[sequences.item].T, strict=True))
    formats = len(others)
    others |= {f"covariate.{at}": one for at, one in enumerate(sequences.covariates.T)}
    names = (*memory, *echo, *others)
    column = np.array([names.index(one) if one in names else -1 for one in eq.WEIGHTS], np.int32)
    features = np.zeros((len(sequences), len(names)), np.float32)
    records = np.zeros((slot.max() + 1, eq.FIELDS))
    rows = (sequences.correct, sequences.time, sequences.closes)
    _fill_history(sequences.starts, slot, rows, float(stretched), column, records, features)
    history = len(memory) + len(echo)
    for at, values in enumerate(others.values(), history):
        features[:, at] = values
    edges = len(memory), history, history + formats, len(names)
    return Design(names, edges, features, slot, shares, audience, repeats / len(sequences))


def audience_of(sequences: Sequences, skills: Floats | None = None) -> Floats:
    """(items, 3) how well an item's learners were doing when they first got it, and its rarity.

    An adaptive tutor gives hard items to strong learners, and the hardest to few. So ease is shrunk
    toward a line in these, and not toward one mean, which would make all items look alike.
    Rarity is the distance from the middle of a bell curve. It comes twice: plain, for a tutor that
    shuns only one end, and on the side that the audience shows.
    `skills`, an earlier fit's for each row of the log, say more than accuracy does.
    """
    first = sequences.first_showing
    level = _log_odds_so_far(sequences)[first] if skills is None else skills[sequences.place[first]]
    item, topic = sequences.item[first], sequences.paths[sequences.item[first], eq.TOPIC]
    level -= (np.bincount(topic, level) / np.maximum(np.bincount(topic), 1))[topic]
    items = len(sequences.paths)
    count, home = np.bincount(item, minlength=items), sequences.paths[:, eq.TOPIC]
    audience = np.bincount(item, level, items) / (count + 0.5)
    commonest = np.ones(home.max() + 1)
    np.maximum.at(commonest, home, count)
    side = np.tanh(audience * np.sqrt(count) / (2 * level.std() + 1e-9))
    # An item that nobody got most likely lies where the topic's other rare ones do.
    rare = (count > 0) / np.maximum(count, 1)
    for values in (audience, side):
        usual = np.bincount(home, rare * values) / np.maximum(np.bincount(home, rare), 1e-9)
        values[count == 0] = usual[home[count == 0]]
    rarity = np.sqrt(np.log(commonest[home] / np.maximum(count, 1)))
    usual = np.bincount(home, count * rarity) / np.maximum(np.bincount(home, count), 1)
    return np.column_stack([audience, rarity - usual[home], side * rarity])


def _log_odds_so_far(sequences: Sequences) -> Floats:
    counted = sequences.answered & sequences.closes
    right, answers = (
        sequences.earlier_sum(1.0 * one) for one in (counted & (sequences.correct == 1), counted)
    )
    return logit((right + 4 * np.nanmean(sequences.correct) + 0.1) / (answers + 4.2))


def _direction_shares(sequences: Sequences) -> dict[str, float]:
    """The commonest directions, where there are several."""
    counts = np.bincount(sequences.direction + 1, minlength=len(sequences.directions) + 1)[1:]
    common = [at for at in np.argsort(-counts, kind="stable")[:MOST_DIRECTIONS] if counts[at]]
    shares = {sequences.directions[at]: counts[at] / counts[common].sum() for at in common}
    return shares if len(shares) > 1 else {}


def _format_columns(sequences: Sequences, shares: dict[str, float]) -> dict[str, Floats]:
    """Directions are centred, so that a question with none is asked in the log's usual mix."""
    columns = {"options": sequences.lucky} if np.ptp(sequences.lucky) else {}
    codes = {name: sequences.directions.index(name) for name in shares}
    named = np.isin(sequences.direction, list(codes.values()))
    for name, share in shares.items():
        columns[f"direction.{name}"] = (sequences.direction == codes[name]) - share * named
    return columns


@model_kernel
def _number_slots(starts: Places, item: Codes, paths: Codes, known: Codes, slot: Codes) -> int:
    """Also count the rows that repeat an item."""
    repeats = 0
    for learner in range(len(starts) - 1):
        used = 0
        for row in range(starts[learner], starts[learner + 1]):
            repeats += known[paths[item[row], eq.ITEM]] >= 0
            for level in range(4):
                node = paths[item[row], level]
                if node >= 0 and known[node] < 0:
                    known[node] = used
                    used += 1
                slot[row, level] = known[node] if node >= 0 else -1
        for row in range(starts[learner], starts[learner + 1]):
            for level in range(4):
                known[max(paths[item[row], level], 0)] = -1
    return repeats


@model_kernel
def _fill_history(
    starts: Places,
    slot: Codes,
    rows: tuple[Floats, Floats, Mask],
    stretched: float,
    column: Codes,
    records: Floats,
    features: Singles,
) -> None:
    correct, time, closes = rows
    for learner in range(len(starts) - 1):
        used = 0
        for row in range(starts[learner], starts[learner + 1]):
            while used <= slot[row, eq.ITEM]:
                for field in range(eq.FIELDS):
                    records[used, field] = 0
                used += 1
            own, item, now = records[0], records[slot[row, eq.ITEM]], time[row]
            if column[eq.ECHO] >= 0:
                fresh = eq.echoes(own, item, now)
                first = column[eq.ECHO] + _ECHO_COUNT * (item[eq.LAST] <= 0)
                for echo in range(_ECHO_COUNT):
                    features[row, first + echo] = fresh[echo]
            for level in range(eq.TOPIC, eq.ITEM + 1):
                if slot[row, level] < 0:
                    continue
                record = records[slot[row, level]]
                if record[eq.SHOWN]:
                    strengths = eq.strengths(record)
                    fades = eq.fades(record, now, stretched * (level != eq.TOPIC))
                    first = eq.MEMORY + (level - 1) * _PER_LEVEL
                    for at in range(_PER_LEVEL):
                        if column[first + at] >= 0:
                            value = strengths[at // _FADE_COUNT] * fades[at % _FADE_COUNT]
                            features[row, column[first + at]] = value
                eq.remember(record, correct[row], now, own[eq.SHOWN] + 1)
            own[eq.SHOWN] += closes[row]
