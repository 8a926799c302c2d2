"""The ways in which a topic's questions are asked: each pair of direction and option count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.learners.timeline import Codes, Places, lucky_guess
from tutorlens.log.answer_log import AnswerLog

FORMAT_COLUMNS = ("direction", "options")
MOST_FORMATS = 24


@dataclass(frozen=True)
class Formats:
    """The commonest formats, commonest first. A rarer one counts as its nearest."""

    table: pl.DataFrame  # direction (text), options

    def __len__(self) -> int:
        return self.table.height

    @cached_property
    def guess(self) -> NDArray[np.float32]:
        return lucky_guess(self.table["options"].to_numpy()).astype(np.float32)

    def of(self, log: AnswerLog, places: Places) -> Codes:
        """The format of each of the log's rows at `places`."""
        if len(self) == 1:
            return np.zeros(len(places), np.int32)
        asked = _as_asked(log, places)
        kinds = asked.unique()
        distance = np.abs(lucky_guess(kinds["options"].to_numpy())[:, None] - self.guess)
        distance += kinds["direction"].to_numpy()[:, None] != self.table["direction"].to_numpy()
        kinds = kinds.with_columns(format=distance.argmin(axis=1).astype(np.int32))
        return asked.join(kinds, on=FORMAT_COLUMNS, maintain_order="left")["format"].to_numpy()

    def chosen(self, columns: Sequence[str]) -> tuple[pl.DataFrame, Codes]:
        """What a policy that sets `columns` can choose, and which of those each format is."""
        if not columns:
            return pl.DataFrame(), np.zeros(len(self), np.int32)
        choices = self.table.select(columns).unique().sort(columns)
        placed = self.table.join(choices.with_row_index(), on=columns, maintain_order="left")
        return choices, placed["index"].to_numpy().astype(np.int32)


def find_formats(log: AnswerLog, places: Places) -> Formats:
    counts = _as_asked(log, places).group_by(FORMAT_COLUMNS).len()
    commonest = counts.sort("len", *FORMAT_COLUMNS, descending=[True, False, False])
    return Formats(commonest.head(MOST_FORMATS).drop("len"))


def _as_asked(log: AnswerLog, places: Places) -> pl.DataFrame:
    rows = log.answers.select("row", *filter(log.has, FORMAT_COLUMNS))[places]
    return rows.with_columns(
        direction=pl.col("direction").cast(str).fill_null("")
        if log.has("direction")
        else pl.lit(""),
        options=pl.col("options") if log.has("options") else pl.lit(0, pl.Int16),
    ).select(FORMAT_COLUMNS)
