"""Tables as files. No name in a CSV file can run as a spreadsheet's formula."""

from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.files import PathLike, whole_file

_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def write_table(table: pl.DataFrame, path: PathLike, *, renews: str | None = None) -> None:
    """Write Parquet or gzipped CSV if the name ends so, and otherwise CSV."""
    ending = Path(path).suffix.lower()
    with whole_file(path, renews=renews) as draft:
        if ending == ".parquet":
            table.write_parquet(draft)
        else:
            compression: Any = "gzip" if ending == ".gz" else "uncompressed"
            _as_text(table).write_csv(draft, compression=compression, check_extension=False)


def csv_bytes(table: pl.DataFrame) -> bytes:
    return _as_text(table).write_csv().encode()


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    for column in table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum()):
        if changes := _escapes(column.unique().cast(pl.String)):
            table = table.with_columns(column.cast(pl.String).replace(changes))
    return table.rename(_escapes(pl.Series(table.columns, dtype=pl.String)))


def _escapes(names: pl.Series) -> dict[str, str]:
    """A spreadsheet takes a cell that begins with an apostrophe as text."""
    formulas = names.filter(names.str.contains(_FORMULA) & ~names.str.contains(_NEGATIVE_NUMBER))
    return {name: f"'{name}" for name in formulas}
