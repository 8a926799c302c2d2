"""One of our columns, made from one or more of the input's."""

from dataclasses import dataclass

import polars as pl

from tutorlens.log.cells import Coded, comparable, names, numbers

FILE_NAME = "@file"
"""Stands for a column that holds the name of each row's file."""
SEVERAL = "~~"
_JOINTS = {
    "column": "",
    "first": " or ",
    "join": " + ",
    "same": " = ",
    "share": " / ",
    "given": ": ",
}


@dataclass(frozen=True)
class Recipe:
    kind: str
    """As in `tutorlens.log.layouts`; `several` lists the values of columns that share a name."""
    parts: tuple["Recipe | str", ...]

    def __str__(self) -> str:
        return _JOINTS.get(self.kind, ", ").join(map(str, self.parts))

    def columns(self) -> list[str]:
        return [
            column
            for part in self.parts
            for column in ([part] if isinstance(part, str) else part.columns())
        ]

    def cells(self, table: pl.DataFrame, empty: str | None = None) -> pl.Series:
        parts = [
            table[part] if isinstance(part, str) else part.cells(table, empty)
            for part in self.parts
        ]
        if len(parts) == 1:
            return parts[0]
        if self.kind == "share":
            return numbers(parts[0], "point") / numbers(parts[1], "point")
        if self.kind == "same":
            given, expected = (Coded(part).map(comparable) for part in parts)
            return pl.select(pl.when(expected != "").then(given == expected)).to_series()
        blank = [empty] if empty else []
        texts = [Coded(part).map(lambda text: names(text).replace(blank, None)) for part in parts]
        if self.kind == "given":
            return pl.select(pl.when(texts[0].is_not_null()).then(texts[1])).to_series()
        if self.kind == "first":
            return pl.select(pl.coalesce(texts)).to_series()
        joint = SEVERAL if self.kind == "several" else " / "
        return pl.select(pl.concat_str(texts, separator=joint, ignore_nulls=True)).to_series()
