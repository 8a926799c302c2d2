"""The tables beside the page."""

import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from tutorlens.tables import csv_bytes

_MOST_ESTIMATES = 8_000
"""Each topic has over a thousand. Past this, they alone would make a report too big to send."""


def table_files(document: Mapping[str, Any], more: Mapping[str, pl.DataFrame]) -> dict[str, bytes]:
    """The whole result as JSON, and each list of records in it, or frame of `more`, as CSV."""
    frames = {
        name: _frame(part)
        for name, part in document.items()
        if isinstance(part, list) and part and isinstance(part[0], Mapping)
    }
    packed = {}
    if len(document.get("estimates", ())) > _MOST_ESTIMATES:
        rounded = frames.pop("estimates").with_columns(pl.col(pl.Float64).round_sig_figs(6))
        packed["-estimates.csv.gz"] = gzip.compress(csv_bytes(rounded), compresslevel=6, mtime=0)
        document = {name: part for name, part in document.items() if name != "estimates"}
    files = {
        f"-{name.replace('_', '-')}.csv": csv_bytes(frame)
        for name, frame in (frames | dict(more)).items()
        if frame.height
    }
    return files | packed | {".json": json.dumps(document, allow_nan=False).encode()}


def _frame(records: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    if any(isinstance(cell, Mapping | list | tuple) for cell in records[0].values()):
        records = [dict(_flattened(record)) for record in records]
    return pl.DataFrame(records, infer_schema_length=None)


def _flattened(record: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, cell in record.items():
        if isinstance(cell, Mapping):
            yield from _flattened(cell, f"{within}{key}.")
        else:
            yield within + key, json.dumps(cell) if isinstance(cell, list | tuple) else cell
