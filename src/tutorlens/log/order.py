"""Tell a fixed sequence of questions, such as an exam, from a tutor that chooses."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from tutorlens.log.answer_log import AnswerLog

LEAST_LEARNERS = 3
"""Fewer than this can agree by chance."""
_SAMPLE = 200
_IN_ORDER = 0.95
_MOST_SKIPPED = 0.05
_WHOLE = 0.75


def fixed_order(log: AnswerLog) -> set[str]:
    """The topics whose learners all get the same items in the same order.

    Learners may stop early, and a few rows may be missing. Only practice rows count.
    """
    steps = log.answers.lazy().filter(pl.col("role") == "practice")
    pair = ["topic", "learner"]
    starts = steps.group_by(pair).agg(pl.col("item").first()).collect()
    # Most tutors show themselves in the first question, which spares a look at the rest.
    alike = (
        starts.group_by("topic", "item")
        .len()
        .group_by("topic")
        .agg(pl.max("len").alias("most"), pl.sum("len"))
        .filter(pl.col("len") >= LEAST_LEARNERS, pl.col("most") * 2 > pl.col("len"))
    )
    if alike.is_empty():
        return set()
    stride = (pl.len() + _SAMPLE - 1) // _SAMPLE
    sample = (
        starts.join(alike, on="topic", how="semi")
        .sort(pair)
        .filter((pl.int_range(pl.len()) % stride == 0).over("topic"))
    )
    sequences = (
        steps.join(sample.lazy(), on=pair, how="semi", maintain_order="left")
        .group_by(pair, maintain_order=True)
        .agg(pl.col("item").to_physical().head(2_000))
        .group_by("topic")
        .agg("item")
    )
    return {topic for topic, seen in sequences.collect().iter_rows() if _follow_one_order(seen)}


def _follow_one_order(sequences: list[list[int]]) -> bool:
    # Beyond where several learners reach, anybody agrees with themselves.
    reach = sorted(map(len, sequences))[-LEAST_LEARNERS]
    orders = [_usual_at_each_place(sequences)]
    if all(len(set(sequence)) == len(sequence) for sequence in sequences):
        orders.append(_by_mean_place(sequences))
    sequences = [sequence[:reach] for sequence in sequences]
    rows = sum(map(len, sequences))
    for order in orders:
        skips = [(_skipped(sequence, order), len(sequence)) for sequence in sequences]
        in_order = [(skipped, length) for skipped, length in skips if skipped is not None]
        if sum(length for _, length in in_order) >= _IN_ORDER * rows and (
            sum(skipped for skipped, _ in in_order) <= _MOST_SKIPPED * rows
            or sum(length for skipped, length in in_order if not skipped) >= _WHOLE * rows
        ):
            return True
    return False


def _usual_at_each_place(sequences: list[list[int]]) -> list[int]:
    return [
        Counter(item for item in items if item is not None).most_common(1)[0][0]
        for items in zip_longest(*sequences)
    ]


def _by_mean_place(sequences: list[list[int]]) -> list[int]:
    """This finds the order even where nearly every learner lacks a row somewhere."""
    places = defaultdict(list)
    for sequence in sequences:
        for place, item in enumerate(sequence):
            places[item].append(place)
    return sorted(places, key=lambda item: sum(places[item]) / len(places[item]))


def _skipped(sequence: Sequence[int], order: list[int]) -> int | None:
    """How many items of `order` a learner passed over, or None if they left it."""
    place = 0
    try:
        for item in sequence:
            place = order.index(item, place) + 1
    except ValueError:
        return None
    return place - len(sequence)
