"""CSV and TSV. Every cell is read as text: left to guess, a reader merges the ids 007 and 7."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import limits
from tutorlens.log.containers.table import (
    BATCH_ROWS,
    HEADER_WITHIN,
    Table,
    header_ranking,
    tidy_header,
)
from tutorlens.log.mapping import NotALog, layout_of
from tutorlens.log.options import ReadOptions

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**18
_LONGEST_UNUSED_CELL = 2**24
_QUOTATION = re.compile(r'(?m)(^|\t)"[^"\t\n]+" *[^"\s]')
"""A cell such as: "To be" or not. It shows that a tab-separated file encloses no cell in quotes."""
_OVERFLOW = "@overflow"


def delimited_table(name: str, file: IO[bytes], options: ReadOptions) -> Table:
    head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    lines = list(islice(io.StringIO(head, newline=""), HEADER_WITHIN + 1))
    if "\0" in lines[0]:
        raise NotALog(f"{name} is not UTF-8 text. If it is Unicode text, add --encoding utf-16.")
    above, separator, cells = _find_header(lines, options)
    header = tidy_header(cells, name)
    header_line, skipped = lines[above], above + 1
    quotes = separator != "\t" or '"' in header_line
    if not quotes and layout_of(header, options).quotes:
        quotes = not _QUOTATION.search(head.partition(header_line)[2])
    # Polars takes a space before a quotation mark for text, and one kind of line end only.
    strict_csv = not (quotes and f'{separator} "' in head) and not re.search(r"\r[^\n]", head)

    def scan() -> pl.LazyFrame:
        file.seek(0)
        return pl.scan_csv(
            file,
            has_header=False,
            skip_lines=skipped,
            separator=separator,
            quote_char='"' if quotes else None,
            schema=dict.fromkeys([*header, _OVERFLOW], pl.String),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            encoding="utf8-lossy",
        )

    def loosely(wanted: Sequence[str], done: int) -> Iterator[pl.DataFrame]:
        """Python's reader is slower, but takes a lone " as text and knows which line is wrong."""
        places = {column: header.index(column) for column in wanted} | {_OVERFLOW: len(header)}
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_UNUSED_CELL))
        with os.fdopen(
            os.dup(file.fileno()), encoding="utf-8", errors="replace", newline=""
        ) as text:
            text.seek(0)
            reader = csv.reader(
                islice(text, skipped, None),
                delimiter=separator,
                skipinitialspace=True,
                strict=True,
                quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
            )
            records = islice(reader, done, None)
            try:
                while rows := list(islice(records, BATCH_ROWS // 10)):
                    columns = {
                        column: [row[place] or None if place < len(row) else None for row in rows]
                        for column, place in places.items()
                    }
                    yield pl.DataFrame(columns, schema=dict.fromkeys(places, pl.String))
            except csv.Error as error:
                raise InputError(
                    f"{name}, line {skipped + reader.line_num}: {error}. Look at or above that "
                    'line for a cell that opens with " and does not close with it.'
                ) from None

    def unchecked(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        done = 0
        if strict_csv:
            with suppress(pl.exceptions.ComputeError):
                if file.seek(0, os.SEEK_END) > limits.ROWS * len(header):
                    limits.check_rows(scan().select(pl.len()).collect().item(), name)
                cells = scan().select(*map(pl.selectors.by_name, wanted), _OVERFLOW)
                for batch in cells.collect_batches(chunk_size=BATCH_ROWS):
                    done += batch.height
                    yield batch
                return
        yield from loosely(wanted, done)

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        row = skipped + 1
        for batch in unchecked(wanted):
            overflow = batch[_OVERFLOW]
            if overflow.count() and (too_long := overflow.str.strip_chars() != "").any():
                raise InputError(
                    f"{name}, row {row + too_long.arg_true()[0]} has more cells than the "
                    f"{len(header)} of the header. Put a cell that holds {separator!r} in quotes."
                )
            row += batch.height
            yield batch.drop(_OVERFLOW)

    return Table(name, header, batches, skipped + 1, "comma" if separator == ";" else None)


def _find_header(lines: Sequence[str], options: ReadOptions) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most known column names, and those cells."""
    rank = header_ranking(options)
    best: tuple[int, str, list[str]] = (0, ",", [])
    for above, line in enumerate(lines):
        for separator in (one for one in _SEPARATORS if one == "," or one in line):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if rank(cells) > rank(best[2]):
                    best = (above, separator, cells)
        if rank(best[2])[0] >= 4:
            break
    return best
