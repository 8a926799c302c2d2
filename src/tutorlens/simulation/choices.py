"""Policies as users give them: by name, by item weights, or as a table of choices."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import protect
from tutorlens.policies.choosing import Policy, policy_of
from tutorlens.policies.histories import Histories
from tutorlens.policies.supplied import ItemWeights
from tutorlens.simulation import state
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.state import Records
from tutorlens.simulation.tutors import DIRECTIONS

Source = pl.DataFrame | str | os.PathLike[str]
BUILT_IN = ("uniform", "least-practised")
SUM_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Listed:
    """A policy given row by row: `QUESTION`s sorted by the topic's row, with probabilities."""

    questions: Records
    probabilities: Records


class Observations(NamedTuple):
    """The arrays of `Histories` that compiled code fills. `skill` and `success` are true ones."""

    position: Records
    skill: Records
    eligible: Records
    success: Records
    right: Records
    answers: Records
    seconds_since: Records

    @classmethod
    def empty(cls, rows: int, items: int) -> "Observations":
        by_item = (np.empty((rows, items), kind) for kind in ("?", "f4", "i4", "i4", "f4"))
        return cls(np.empty(rows, np.int64), np.empty(rows, np.float32), *by_item)


class _TrueHistories(Histories):
    """Holds outright what an audit's `Histories` works out from its model's features."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes, direction=None, options=None)


def probabilities(policy: Policy, topic: Topic, log_rows: Records, seen: Observations) -> Records:
    """(rows, items), summing to 1 in double precision."""
    difficulty = topic.items["difficulty"].astype(np.float32)
    for array in seen:
        array.flags.writeable = False
    histories = _TrueHistories(
        topic=topic.name,
        items=topic.item_names,
        row=log_rows,
        difficulty=difficulty,
        **seen._asdict(),
    )
    chances = policy.probabilities(histories).astype(np.float64)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _read(source: Source, needed: Sequence[str]) -> tuple[pl.DataFrame, str]:
    if isinstance(source, pl.DataFrame):
        table, where = source, "The choices"
    else:
        path, where = Path(source), str(source)
        protect(path, "table")
        try:
            if path.suffix == ".parquet":
                table = pl.read_parquet(path, glob=False)
            else:
                table = pl.read_csv(path, infer_schema=False, glob=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            reason = str(error).split("\n")[0]
            raise InputError(f"Cannot read {where}: {reason}. Give CSV or Parquet.") from error
    if missing := [column for column in needed if column not in table.columns]:
        raise InputError(f"{where}: no column {missing[0]!r}. Give {', '.join(needed)}.")
    if table.is_empty():
        raise InputError(f"{where}: no rows. Give at least one.")
    return table, where


def _refuse(where: str, column: pl.Series, good: pl.Series, fix: str) -> None:
    bad = (~good.fill_null(False)).arg_true()
    if len(bad):
        found = column[bad[0]]
        raise InputError(f"{where}, data row {bad[0] + 1}: {column.name} is {found!r}. {fix}.")


def _whole(column: pl.Series) -> pl.Series:
    """Whole numbers, and null for anything else."""
    numbers = column.cast(pl.Float64, strict=False)
    return numbers.set(numbers != numbers.round(), None).cast(pl.Int64, strict=False)


def named_policy(
    name: str, weights: Mapping[str, float] | None, topics: Sequence[Topic]
) -> list[Policy]:
    """The audit's policy of that name, or else the given weights, for each topic."""
    for item, weight in (weights or {}).items():
        if not 0 <= weight < np.inf:
            raise InputError(f"Policy {name!r}: {item} has weight {weight}. Give 0 or more.")
    policy = policy_of(name) if weights is None else Policy(name, name, ItemWeights(name, weights))
    policy.require_known_items({topic.name: topic.item_names for topic in topics})
    if not isinstance(policy.prefer, ItemWeights):
        return [policy] * len(topics)
    weight_of = policy.prefer.weights.get
    return [policy if any(map(weight_of, t.item_names)) else policy_of("uniform") for t in topics]


def read_choices(source: Source, topics: Sequence[Topic], rows: int) -> pl.DataFrame:
    """A checked table of `row, policy, topic, item, direction, options, probability`, in codes."""
    table, where = _read(source, ["row", "policy", "item", "probability"])
    row = _whole(table["row"])
    _refuse(where, table["row"], row.is_between(0, rows - 1), f"Give 0 to {rows - 1}")
    policy = table["policy"].cast(pl.String)
    _refuse(where, policy, policy.is_not_null(), "Name the policy")
    chance = table["probability"].cast(pl.Float64, strict=False)
    _refuse(where, table["probability"], chance.is_between(0, 1 + SUM_TOLERANCE), "Give 0 to 1")
    names = pl.Enum([name for topic in topics for name in topic.item_names])
    item = table["item"].cast(pl.String).cast(names, strict=False).to_physical()
    _refuse(where, table["item"], item.is_not_null(), "Use the log's item names")
    sizes = [len(topic.items) for topic in topics]
    topic = pl.Series("topic", np.repeat(np.arange(len(sizes)), sizes)).gather(item)
    item = pl.Series("item", np.concatenate([np.arange(size) for size in sizes])).gather(item)

    blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    given = table.get_column("direction", default=blank).cast(pl.String).alias("direction")
    direction = given.cast(pl.Enum(DIRECTIONS), strict=False).to_physical().cast(pl.Int64)
    _refuse(where, given, given.is_null() | direction.is_not_null(), "Give find or name")
    given = table.get_column("options", default=blank).alias("options")
    options = _whole(given)
    possible = (options == 0) | options.is_between(2, 100)
    _refuse(where, given, given.is_null() | possible, "Give 0 for an open question, or 2 to 100")

    formats = [direction.fill_null(-1), options.fill_null(-1)]
    choices = pl.DataFrame([row, policy, topic, item, *formats, chance])
    total = pl.col("probability").sum().over("policy", "row")
    choices = choices.with_columns(total=total)
    if len(wrong := choices.filter((pl.col("total") - 1).abs() > SUM_TOLERANCE)):
        first = wrong.row(0, named=True)
        raise InputError(
            f"{where}: the probabilities of {first['policy']!r} at row {first['row']} sum to "
            f"{first['total']:.4g}. Make them sum to 1."
        )
    return choices.with_columns(pl.col("probability") / pl.col("total")).drop("total")


def listed_policy(choices: pl.DataFrame, place: int, log_rows: Records, counted: Records) -> Listed:
    """One policy's choices in the topic at `place`, whose answers are at `log_rows` of the log."""
    mine = choices.filter(pl.col("topic") == place, pl.col("probability") > 0).sort(
        "row", maintain_order=True
    )
    rows = mine["row"].to_numpy()
    own = np.minimum(np.searchsorted(log_rows, rows), len(log_rows) - 1)
    if len(strays := rows[log_rows[own] != rows]):
        raise InputError(
            f"Policy {mine['policy'][0]!r} chooses an item of another topic at row {strays[0]}. "
            "Count the log's data rows from 0, in the order of the file."
        )
    questions = np.empty(len(own), state.QUESTION)
    questions["row"] = own
    for column in ("item", "direction", "options"):
        questions[column] = mine[column].to_numpy()
    return Listed(questions[counted[own]], mine["probability"].to_numpy()[counted[own]])
