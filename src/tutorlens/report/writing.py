"""A result's report: one page, with its tables beside it."""

import gzip
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from markupsafe import escape

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import describe
from tutorlens.log.reading import read_log
from tutorlens.report import markup
from tutorlens.report.about_log import exploring, provenance, subtitle
from tutorlens.report.blocks import Downloads, Section
from tutorlens.report.display import page_of, view_of
from tutorlens.report.folder import Files, save
from tutorlens.report.settings import short_paths
from tutorlens.results import Result
from tutorlens.tables import csv_bytes

_MOST_ESTIMATES = 8_000
"""Each topic has over a thousand. Past this, they alone would make a report too big to send."""


def write_report(result: Result, folder: str | os.PathLike[str], *, log: Any = None) -> Path:
    """Write one HTML file that opens offline, with its tables as CSV and JSON. Gives its path.

    Its name is its kind's, such as `audit.html`. An earlier report of that kind is replaced. No
    other file is: where one has a name that the report needs, the report becomes `audit-2.html`.

    Args:
        result: What `audit`, `content`, `mastery.fit` or another command with a report returned.
        folder: It is made if need be.
        log: The log that gave the result. It adds the exploratory tables and figures, the column
            mapping and the checksum.
    """
    kind = getattr(view_of(result), "REPORT", None) if isinstance(result, Result) else None
    if kind is None:
        raise InputError(
            f"There is no report for a {type(result).__name__}. Print it, or use its to_json()."
        )
    files = report_files(result, None if log is None else read_log(log))
    return save(folder, {kind: files})[kind].with_suffix(".html")


def report_files(
    result: Any, log: AnswerLog | None, *, about: str = "", first: Sequence[Section] = ()
) -> Files:
    """`about` ends the title, and `first` goes ahead of the view's own sections."""
    described = None if log is None else describe(log)
    page = page_of(result, log, described)
    appendix, explored = list(page.appendix), {}
    if described and page.explores:
        appendix.append(exploring(described))
        explored = {f"log_{name}": table for name, table in described.tables.items()}
    appendix.append(provenance(result.log, page.reading_notes, page.settings, log, described))
    tables = _table_files(page.tables or result.to_dict(), explored)
    where = "The page stands alone. These links work while the files are in the same folder."
    appendix.append(Section("Tables", "The tables in full", [where, Downloads(list(tables))]))
    blocks = [*page.blocks[:1], *first, *page.blocks[1:]]
    page = replace(page, title=page.title + about, blocks=blocks, appendix=appendix)
    document = markup.render(page, subtitle(result.log, log), whole=True)
    for path, name in short_paths(page.settings).items():
        document = document.replace(escape(path), escape(name))
    return {**tables, ".html": document.encode()}


def _table_files(document: Mapping[str, Any], more: Mapping[str, pl.DataFrame]) -> dict[str, bytes]:
    """The whole result as JSON, and each list of records in it, or frame of `more`, as CSV."""
    frames = {
        name: _frame(part)
        for name, part in document.items()
        if isinstance(part, list) and part and isinstance(part[0], Mapping)
    }
    packed = {}
    if len(document.get("estimates", ())) > _MOST_ESTIMATES:
        figures = pl.col(pl.Float64).round_sig_figs(6)
        frames = {name: frame.with_columns(figures) for name, frame in frames.items()}
        estimates = csv_bytes(frames.pop("estimates"))
        packed["-estimates.csv.gz"] = gzip.compress(estimates, compresslevel=6, mtime=0)
        document = {name: part for name, part in document.items() if name != "estimates"}
    files = {
        f"-{name.replace('_', '-')}.csv": csv_bytes(frame)
        for name, frame in (frames | dict(more)).items()
        if frame.height
    }
    return (
        files
        | packed
        | {".json": json.dumps(document, allow_nan=False, separators=(",", ":")).encode()}
    )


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
