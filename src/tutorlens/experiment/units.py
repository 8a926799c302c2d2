"""What was assigned: learners one by one, or whole classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from tutorlens.errors import InputError
from tutorlens.experiment.outcomes import OUTCOMES, find_column
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.cells import listed, quoted
from tutorlens.log.reading import read_log
from tutorlens.log.spellings import names_a_class
from tutorlens.stats.regression import Codes

GROUP = "group:"
"""Begins the name of a learner's value in one of the input's further columns."""
# Cohen's kappa for two members of a group having one arm. A class may have lost some pupils to
# another, while a column of unknown meaning may only be something that the arm changed.
_NAMED_AGREEMENT, _UNNAMED_AGREEMENT = 0.3, 0.9
_BY_CHANCE = 1e-4


@dataclass(frozen=True)
class Units:
    column: str | None = None
    codes: Codes | None = None  # for each learner

    def among(self, learners: np.ndarray) -> Codes | None:
        return None if self.codes is None else self.codes[learners]


def read_with_groups(
    log: Any, reading: Mapping[str, Any] | None, unit: str | None, outcome: str | None = None
) -> AnswerLog:
    """Unless the unit is named, any column may turn out to be it."""
    keep = None
    if unit not in (None, "learner") and outcome not in OUTCOMES and not isinstance(log, AnswerLog):
        keep = [name for name in (unit, outcome) if name]
    return read_log(log, **{**(reading or {}), "keep": keep})


def named_unit(log: AnswerLog, unit: str) -> dict[str, pl.Series]:
    if (cells := find_column(log, unit)) is None:
        raise InputError(
            f"There is no column {quoted(unit)} for --unit. Choose from: "
            f"{listed(['learner', *log.extra.columns], 30)}."
        )
    if cells.null_count() == len(cells):
        raise InputError(f"Column {quoted(unit)} is empty, so it cannot be the --unit.")
    return {} if cells.name == "learner" else {unit: cells}


def learner_groups(rows: pl.DataFrame, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Each learner's value at the split in each column, and whether it `varies:` afterwards."""
    cells = rows.select("learner", "after").with_columns(
        **{GROUP + name: column for name, column in columns.items()}
    )
    values = []
    for name in columns:
        known, later = pl.col(GROUP + name).drop_nulls(), pl.col(GROUP + name).filter("after")
        values += [
            later.drop_nulls().first().fill_null(known.last()).cast(pl.String),
            (later.drop_nulls().n_unique() > 1).alias(f"varies:{name}"),
        ]
    return cells.group_by("learner").agg(values)


def group_columns(learners: pl.DataFrame) -> Sequence[str]:
    return [name.removeprefix(GROUP) for name in learners.columns if name.startswith(GROUP)]


def units_by(learners: pl.DataFrame, column: str) -> Units:
    """A learner with no value is a unit alone."""
    rank = learners[GROUP + column].rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    codes = np.where(rank > 0, rank, -1 - np.arange(len(rank)))
    return Units(column, np.unique(codes, return_inverse=True)[1])


def find_units(learners: pl.DataFrame, arm: Codes) -> Units:
    """The coarsest column whose groups share an arm, with those named like a class first."""
    found = []
    for column in group_columns(learners):
        named, units = names_a_class(column), units_by(learners, column)
        assert units.codes is not None
        groups = learners[GROUP + column].drop_nulls().n_unique()
        # With one value an arm, a column of unknown meaning is the arm under another name.
        alias = not named and groups <= arm.max() + 1
        if alias or learners[f"varies:{column}"].sum() > learners.height / 2:
            continue
        if _share_an_arm(units.codes, arm, _NAMED_AGREEMENT if named else _UNNAMED_AGREEMENT):
            found.append((not named, groups, column, units))
    return min(found)[-1] if found else Units()


def _share_an_arm(group: Codes, arm: Codes, least: float) -> bool:
    counts = np.zeros((group.max() + 1, arm.max() + 1))
    np.add.at(counts, (group, arm), 1)
    counts = counts[counts.sum(axis=1) > 1]
    counts = counts[:, counts.any(axis=0)]
    if counts.sum() < len(arm) / 4 or min(counts.shape) < 2:
        return False
    sizes, shares = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    agreeing = (counts * (counts - 1) / (sizes - 1)).sum() / counts.sum()
    kappa = (agreeing - shares @ shares) / (1 - shares @ shares)
    deviance = 2 * special.xlogy(counts, counts / (sizes * shares)).sum()
    freedom = (len(counts) - 1) * (len(shares) - 1)
    return bool(kappa >= least and special.chdtrc(freedom, deviance) < _BY_CHANCE)
