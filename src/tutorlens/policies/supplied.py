"""Policies that users supply, and the checks on them: a table of weights, or a function."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.log import cells
from tutorlens.log.containers.opening import opened
from tutorlens.log.options import ReadOptions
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


def read_columns(file: str, kind: str, *spellings: Sequence[str]) -> list[pl.Series]:
    """Read as a log is, so that the same ids match and the same untidiness is no obstacle.

    Each of `spellings` lists the names that one column may have.
    """
    wanted = ",".join(names[0] for names in spellings)
    with opened(Path(file), ReadOptions(), kind=kind) as table:
        header = {name.strip().lower(): name for name in table.header}
        columns = [[header[name] for name in names if name in header] for names in spellings]
        if not all(columns):
            raise InputError(
                f"{file} has the columns {', '.join(table.header)}; it needs {wanted}."
            )
        batches = list(table.batches([names[0] for names in columns]))
    if not batches:
        raise InputError(f"{file} has no rows. Give a row of {wanted} for each item.")
    return [pl.concat(batches)[names[0]] for names in columns]


def read_weights(file: str) -> ItemWeights:
    items, given = read_columns(file, "table of weights", ["item"], ["weight"])
    try:
        weights = cells.numbers(given, None)
    except cells.BadCell as bad:
        value = cells.quoted(given[bad.index])
        raise InputError(f"{file}, row {bad.index + 1} holds {value}, {bad.problem}") from None
    found: dict[str, float] = {}
    for place, (item, weight) in enumerate(zip(cells.names(items), weights, strict=True), 1):
        if item is None and weight is None:
            continue
        if item is None or weight is None or weight < 0:
            raise InputError(
                f"{file}, row {place}: the item is {item!r} and its weight "
                f"{given[place - 1]!r}. Give a name and a number, 0 or more."
            )
        if item in found:
            raise InputError(f"{file} lists the item {item!r} more than once. Keep one row for it.")
        found[item] = weight
    return ItemWeights(file, found)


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
    allowed = probabilities * histories.eligible
    for at in np.flatnonzero(~allowed.any(axis=1))[:1]:
        raise InputError(
            f"The policy {name} gave row {histories.row[at]} only items that are not eligible "
            "there. Choose within histories.eligible, or allow repeats with --repeats yes."
        )
    return allowed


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
