"""CSV and TSV. Every cell is read as text: left to guess, a reader merges the ids 007 and 7."""

import csv
import io
import mmap
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from tutorlens.log.containers.three_lines import is_three_lines, three_lines_table
from tutorlens.log.mapping import NotALog, layout_of
from tutorlens.log.options import ReadOptions

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**18
_QUOTATION = re.compile(r'(?m)(^|\t)"[^"\t\n]+" *[^"\s]')
"""A cell such as: "To be" or not. It shows that a tab-separated file encloses no cell in quotes."""
_OVERFLOW = "@overflow"


def delimited_table(
    name: str, file: IO[bytes], options: ReadOptions, copied: Callable[[Iterable[bytes]], IO[bytes]]
) -> Table:
    """`copied` makes a file that lasts as long as `file` does."""
    head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    lines = list(islice(io.StringIO(head, newline=""), HEADER_WITHIN + 1))
    if "\0" in lines[0]:
        raise NotALog(f"{name} is not UTF-8 text. If it is Unicode text, add --encoding utf-16.")
    if is_three_lines(lines):
        return three_lines_table(name, file)
    above, separator, cells = _find_header(lines, options)
    header_line, skipped = lines[above], above + 1
    if cells and cells[-1].endswith(("\n", "\r")):  # A quoted heading goes on in the next line.
        rest = islice(io.StringIO(head, newline=""), above, None)
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            cells, skipped = next(reader), above + reader.line_num
    header = tidy_header(cells, name)
    quotes = separator != "\t" or '"' in header_line
    if not quotes and layout_of(header, options).quotes:
        quotes = not _QUOTATION.search(head.partition(header_line)[2])
    # Polars takes a space before a quotation mark for text, and one kind of line end only.
    joint = re.escape(separator)
    padded = quotes and re.search(rf'(?m)^(?:"[^"\n]*"|[^"\n]*){joint} +"', head)
    if padded or re.search(r"\r[^\n]", head):
        file.seek(0)
        tidy = (re.sub(rb"\r\n?", b"\n", line) for line in file)
        gap = re.compile(rf'("[^"]*")|(?<={joint}) +(?=")'.encode())
        file = copied(gap.sub(rb"\1", line) if padded else line for line in tidy)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # Where no cell opens with a quotation mark, the one in 5" disk is text.
        first = content.find(b'"')
        openings = (f'{before}"'.encode() for before in (separator, "\n"))
        quotes &= first >= 0 and (
            first <= 3 or any(content.find(one, first - 1) >= 0 for one in openings)
        )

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

    def unchecked(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        try:
            if file.seek(0, io.SEEK_END) > limits.ROWS * len(header):
                limits.check_rows(scan().select(pl.len()).collect().item(), name)
            cells = scan().select(*map(pl.selectors.by_name, wanted), _OVERFLOW)
            yield from cells.collect_batches(chunk_size=BATCH_ROWS)
        except pl.exceptions.ComputeError:
            file.seek(0)
            rows = islice(enumerate(file, 1), skipped, None)
            line = next((f", line {at}" for at, text in rows if text.count(b'"') % 2), "")
            raise InputError(
                f'{name}{line}: a cell holds a stray ", or opens with " and does not close with '
                'it. Put such a cell in quotes, and write each " inside it twice.'
            ) from None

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
