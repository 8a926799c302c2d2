"""Policies as users give them: by name, by item weights, or as a table of choices."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import protect
from tutorlens.simulation import state
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import Listed, Weighted
from tutorlens.simulation.state import Records
from tutorlens.simulation.tables import item_names
from tutorlens.simulation.tutors import DIRECTIONS

Source = pl.DataFrame | str | os.PathLike[str]
BUILT_IN = ("uniform", "least-practised")
SUM_TOLERANCE = 1e-3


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


def weighted_policy(
    name: str, weights: Mapping[str, float] | None, topics: Sequence[Topic]
) -> list[Weighted]:
    """A built-in policy, `weights:FILE` or the given weights, for each topic."""
    if weights is None and name.startswith("weights:"):
        table, _ = _read(name.removeprefix("weights:"), ["item", "weight"])
        numbers = table["weight"].cast(pl.Float64, strict=False).fill_null(np.nan)
        weights = dict(zip(table["item"].cast(pl.String), numbers, strict=True))
    if weights is None:
        if name not in BUILT_IN:
            raise InputError(
                f"The simulator cannot play {name!r} itself. Use {', '.join(BUILT_IN)} or "
                "weights:FILE, or score the policy's choices, which `audit --choices` writes."
            )
        return [Weighted(np.ones(len(t.items)), name == "least-practised") for t in topics]
    names = [item_names(topic) for topic in topics]
    known = {item for items in names for item in items}
    for item, weight in weights.items():
        if item not in known:
            raise InputError(f"Policy {name!r}: no item {item!r}. Use the log's item names.")
        if not 0 <= weight < np.inf:
            raise InputError(f"Policy {name!r}: {item} has weight {weight}. Give 0 or more.")
    return [Weighted(np.array([weights.get(item, 0) for item in items], float)) for items in names]


def read_choices(source: Source, topics: Sequence[Topic], rows: int) -> pl.DataFrame:
    """A checked table of `row, policy, topic, item, direction, options, probability`, in codes."""
    table, where = _read(source, ["row", "policy", "item", "probability"])
    row = _whole(table["row"])
    _refuse(where, table["row"], row.is_between(0, rows - 1), f"Give 0 to {rows - 1}")
    policy = table["policy"].cast(pl.String)
    _refuse(where, policy, policy.is_not_null(), "Name the policy")
    chance = table["probability"].cast(pl.Float64, strict=False)
    _refuse(where, table["probability"], chance.is_between(0, 1 + SUM_TOLERANCE), "Give 0 to 1")
    names = pl.Enum([name for topic in topics for name in item_names(topic)])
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
