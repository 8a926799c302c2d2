"""Policies that users supply, and the checks on them: a table of weights, or a function."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.policies.histories import Histories

_SUM_TOLERANCE = 1e-4


@dataclass(frozen=True)
class ItemWeights:
    """Chooses an eligible item in proportion to its weight. An item not listed has none."""

    file: str
    weights: Mapping[str, float]

    def __call__(self, histories: Histories) -> NDArray[np.float64]:
        weights = np.array([self.weights.get(item, 0.0) for item in histories.items])
        if not weights.any():
            raise InputError(
                f"{self.file} gives no weight to any item of the topic {histories.topic!r}. "
                "Add its items, or leave the topic out with --topic."
            )
        return histories.eligible * (weights / weights.max())

    def require_known_items(self, items: Mapping[str, Collection[str]]) -> None:
        _require_known(self.file, self.weights, set().union(*items.values()), "the log")


def read_weights(file: str) -> ItemWeights:
    try:
        table = pl.read_csv(file, infer_schema=False, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read the weights in {file}: {error}") from error
    table = table.rename(lambda name: name.strip().lower())
    if not {"item", "weight"} <= set(table.columns):
        raise InputError(
            f"{file} has the columns {', '.join(table.columns)}; it needs item,weight."
        )
    table = table.select(pl.col("item", "weight").str.strip_chars()).with_row_index(offset=1)
    table = table.filter(pl.any_horizontal(pl.col("item", "weight").fill_null("") != ""))
    number = pl.col("weight").cast(pl.Float64, strict=False)
    bad = table.filter(~(number.is_finite() & (number >= 0)).fill_null(False))
    for place, item, weight in bad.rows()[:1]:
        raise InputError(
            f"{file}, row {place}: the weight of {item!r} is {weight!r}. Give a number, 0 or more."
        )
    for item in table.filter(pl.col("item").is_duplicated())["item"][:1]:
        raise InputError(f"{file} lists the item {item!r} more than once. Keep one row for it.")
    return ItemWeights(file, dict(table.select("item", number).rows()))


def checked_probabilities(
    name: str, function: Callable[[Histories], Any], histories: Histories
) -> NDArray[np.float64]:
    """Call a user's policy, which returns (rows, actions), or a column for each item by name."""
    try:
        given = function(histories)
    except Exception as error:
        raise InputError(f"The policy {name} failed: {type(error).__name__}: {error}") from error
    shape = histories.eligible.shape
    try:
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            given = _by_item(name, given, histories)
        probabilities = np.broadcast_to(np.asarray(given, dtype=np.float64), shape)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The policy {name} must return numbers of shape {shape}, a row for each history and a "
            f"column for each of histories.items: {error}"
        ) from error
    total, least = probabilities.sum(axis=1), probabilities.min(axis=1)
    for at in np.flatnonzero(~((np.abs(total - 1) <= _SUM_TOLERANCE) & (least >= 0)))[:1]:
        raise InputError(
            f"The policy {name} gave row {histories.row[at]} probabilities that sum to "
            f"{total[at]:.6g}, the least being {least[at]:.6g}. They must sum to 1, none negative."
        )
    return probabilities * histories.eligible


def _by_item(name: str, given: Any, histories: Histories) -> NDArray[np.float64]:
    named = list(given if isinstance(given, Mapping) else given.columns)
    _require_known(f"The policy {name}", named, set(histories.items), f"{histories.topic!r}")
    formats = len(histories.items) // len(set(histories.items))
    listed, probabilities = set(named), np.zeros(histories.eligible.shape)
    for action, item in enumerate(histories.items):
        if item in listed:
            probabilities[:, action] = np.asarray(given[item]) / formats
    return probabilities


def _require_known(source: str, named: Iterable[str], known: set[str], where: str) -> None:
    if unknown := [item for item in named if item not in known]:
        more = f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else ""
        raise InputError(
            f"{source} names items that {where} does not have: "
            f"{', '.join(map(repr, unknown[:5]))}{more}. Ids are text, so 007 is not 7."
        )
