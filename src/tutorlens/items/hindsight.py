"""What the model believes of a learner from all their other answers, earlier and later.

Given that belief, the chance of a learner's answers to one item is that item's likelihood. So a
tutor that chooses or stops on logged answers does not bias what is fitted to it.
"""

from dataclasses import replace
from math import log

import numpy as np
import polars as pl

from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Replay
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.kernels import Model, Rows
from tutorlens.model.sequences import Codes, Floats, Places, Sequences

BELIEFS = (
    "chance",  # of a right answer, from earlier rows alone
    "precision",  # with `evidence`, the answer's Gaussian message about skill
    "evidence",
    "effect",  # the log-odds of `chance` that practice has added
    "variance",  # of skill in the topic, before this row
    "log_seconds",  # expected of this learner and situation, less the item's own part
    "usual_chance",  # from here on, for a usual item of the topic in this one's place
    "offset",  # what practice and the format add to the log-odds of knowing
    "floor",  # the chance of a right answer without knowing
    "ceiling",  # and with
)


def beliefs(model: BatchModel, sequences: Sequences) -> dict[str, Floats]:
    """`BELIEFS` for each row, and the last three again as `reversed_*`: had right been wrong."""
    replay = model.replay(sequences)
    own = _beliefs(replay)
    rows = replace(replay.sequences, correct=1 - sequences.correct)
    mirrored = _beliefs(replace(replay, sequences=rows))
    return own | {f"reversed_{name}": mirrored[name] for name in BELIEFS[-3:]}


def usual_traits(model: BatchModel) -> Floats:
    """For each item, the median traits of its topic, or of the bank for discrimination and guess.

    A broken item's own have been bent to fit it.
    """
    traits = model.item_traits
    usual = np.concatenate(
        [
            np.tile(np.median(traits[span.start : span.stop], axis=0), (len(span), 1))
            for span in model.catalogue.spans.values()
        ]
    )
    of_bank = [eq.DISCRIMINATION, eq.GUESS]
    usual[:, of_bank] = np.median(traits[:, of_bank], axis=0)
    return usual


def skill_unit(model: BatchModel) -> float:
    """The log-odds that a unit of the model's skill adds on a usual item."""
    return float(np.median(model.item_traits[:, eq.DISCRIMINATION]))


def own_variance(model: BatchModel) -> float:
    """Of a learner's own offset on an item, in log-odds."""
    return skill_unit(model) ** 2 * float(model.weights[eq.VARIANCE + eq.ITEM])


def _beliefs(replay: Replay) -> dict[str, Floats]:
    model, rows = replay.model, replay.sequences
    usual = usual_traits(model)
    variants = usual, usual.copy(), model.item_traits.copy()
    for unpractised in variants[1:]:
        unpractised[:, eq.PACE] = 0
    found = np.empty((len(BELIEFS), len(rows)))
    _walk(rows.starts, model.arrays, variants, replay.columns, replay.blanks(), found)
    found[BELIEFS.index("variance")] *= skill_unit(model) ** 2
    return dict(zip(BELIEFS, found, strict=True))


@model_helper
def _practice_and_echo(
    path: eq.Path, traits: Floats, unpractised: Floats, weights: Floats, now: float
) -> tuple[float, float]:
    """The log-odds that practice adds, and the chance of an echo.

    The model's other ways of being right without knowing are left out or turned into log-odds. An
    item that is right only as often as those allow would otherwise pass for sound and very hard.
    """
    offset, recall = eq.offsets(path, traits, weights, now)
    unrecalled = eq.sigmoid(-eq.offsets(path, unpractised, weights, now)[1])
    # Recall multiplies the chance of a miss by this, which is taken from even odds.
    missing = min(max(eq.sigmoid(-recall) / unrecalled, 1e-3), 1.9)
    echo = max(1 - unrecalled / eq.sigmoid(-traits[eq.GUESS]), 0.0)
    return offset - traits[eq.EASE] + log(2 / missing - 1), echo


@model_kernel
def _walk(
    starts: Places,
    model: Model,
    variants: tuple[Floats, Floats, Floats],
    rows: Rows,
    records: Floats,
    found: Floats,
) -> None:
    paths, traits, weights = model
    usual, unpractised, bare_traits = variants
    item, time, luck, shifts, answers, log_seconds, closes = rows
    slip = weights[eq.SLIP]
    for learner in range(len(starts) - 1):
        for row in range(starts[learner], starts[learner + 1]):
            at, now, lucky, shift = item[row], time[row], luck[row], shifts[row]
            nodes, correct = paths[at], answers[row]
            path = records[nodes[0]], records[nodes[1]], records[nodes[2]], records[nodes[3]]
            chance, knows, recalls, slope, mean, variance = eq.belief(
                path, traits[at], weights, now, lucky, shift
            )
            rise = (1 - lucky) * (1 - slip) * (1 - recalls) * (2 * correct - 1)
            precision, evidence = eq.answer_evidence(
                chance if correct else 1 - chance, rise, knows, slope, mean, variance
            )
            bare = eq.belief(path, bare_traits[at], weights, now, lucky, shift)[0]
            terms = eq.time_terms(path, now, chance, lucky, 1 - correct)
            seconds = eq.expected_log_seconds(path, traits[at], weights, terms)
            offset, echo = _practice_and_echo(path, usual[at], unpractised[at], weights, now)
            found[0, row], found[1, row], found[2, row] = chance, precision, evidence
            found[3, row] = log(chance / (1 - chance) * (1 - bare) / bare)
            found[4, row] = eq.skill(path, weights, eq.TOPIC)[1]
            found[5, row] = seconds - traits[at, eq.LOG_SECONDS]
            found[6, row] = eq.belief(path, usual[at], weights, now, lucky, shift)[0]
            found[7, row] = offset + weights[eq.OPTIONS] * lucky + shift
            found[8, row] = eq.right_chance(0.0, echo, slip, lucky)
            found[9, row] = eq.right_chance(1.0, 0.0, slip, lucky)
            grouped, took = nodes[eq.CONCEPT] >= 0, log_seconds[row]
            eq.absorb(
                path, traits[at], weights, now, lucky, shift, correct, took, grouped, closes[row]
            )
        for row in range(starts[learner], starts[learner + 1]):
            for node in paths[item[row]]:
                for field in range(eq.FIELDS if records[node, eq.SHOWN] else 0):
                    records[node, field] = 0.0


def skill_from_other_items(model: BatchModel, pairs: pl.DataFrame) -> tuple[Floats, Floats]:
    """The mean and variance of the skill that each (learner, item) pair draws on, without it.

    Pairs are in the order that each learner met them, with their answers' summed messages. Skill
    wanders, so the model's filter runs forward and backward, and nearer answers count for more.
    """
    columns = ("learner", "item", "precision", "evidence", "answers", "shared")
    heard = np.zeros((2, pairs.height, eq.ITEM, 2))
    for at, ordered in enumerate((pairs, pairs.reverse())):
        arrays = tuple(ordered[name].to_numpy(writable=True) for name in columns)
        _filter(arrays, model.paths, model.weights, np.zeros((len(model.traits), 3)), heard[at])
    both = heard[0] + heard[1, ::-1]
    mean, variance = np.zeros((2, pairs.height))
    for level in range(eq.ITEM):
        prior = model.weights[eq.VARIANCE + level]
        mean, variance = eq.descend(mean, variance, prior, *both[:, level].T)
    unit = skill_unit(model)
    return unit * mean, unit**2 * variance


@model_kernel
def _filter(
    pairs: tuple[Floats, ...], paths: Codes, weights: Floats, records: Floats, heard: Floats
) -> None:
    """Fill `heard` with each level's precision and evidence from the learner's earlier pairs."""
    learner, item, precisions, evidences, answers, shared = pairs
    for pair in range(len(item)):
        precision, evidence = eq.ascend(
            weights[eq.VARIANCE + eq.ITEM], 0.0, 0.0, precisions[pair], evidences[pair]
        )
        for level in range(eq.CONCEPT, -1, -1):
            node, prior = paths[item[pair], level], weights[eq.VARIANCE + level]
            if node < 0:
                precision, evidence = eq.ascend(prior, 0.0, 0.0, precision, evidence)
                continue
            record = records[node]
            if record[2] != learner[pair]:
                record[0], record[1], record[2] = 0.0, 0.0, learner[pair]
            heard[pair, level, 0], heard[pair, level, 1] = record[0], record[1]
            # An answer that also counts in another topic would come back as evidence of itself.
            if level == eq.LEARNER and shared[pair]:
                continue
            kept = weights[eq.KEPT_EVIDENCE + level]
            older = kept ** answers[pair]
            own = older * record[0] + kept * precision, older * record[1] + kept * evidence
            precision, evidence = eq.ascend(prior, record[0], record[1], precision, evidence)
            record[0], record[1] = own
