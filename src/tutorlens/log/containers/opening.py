"""Find a log's files, and open each by what it holds, whatever its name ends in."""

import gzip
import io
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import protect
from tutorlens.log import limits
from tutorlens.log.cells import listed, quoted
from tutorlens.log.containers.delimited import delimited_table
from tutorlens.log.containers.records import records_table
from tutorlens.log.containers.table import (
    HEADER_WITHIN,
    Table,
    frame_table,
    header_ranking,
    lazy_table,
    tidy_header,
)
from tutorlens.log.mapping import NotALog
from tutorlens.log.options import ReadOptions, option

FRAME = "The dataframe"
_LOG_FILE = re.compile(r"\.(csv|tsv|tab|txt|xls[xmb]?|ods|parquet|pq|(nd)?jsonl?)(\.gz)?$", re.I)
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK = 2**22
_DAMAGE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def files_in(path: Path) -> list[Path]:
    """A folder's tables, at any depth, with part-2 before part-10."""
    files = [
        file
        for file in path.rglob("*")
        if _LOG_FILE.search(file.name)
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    if not files:
        raise InputError(f"The folder {path} has no CSV, TSV, Excel, Parquet or JSON file.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(24), str(file)))


@contextmanager
def opened(
    source: Any, options: ReadOptions, rows: range | None = None, *, kind: str = "log"
) -> Iterator[Table]:
    """Open a path or a frame. Its batches can be read until the block ends.

    Of a Parquet file, only `rows` are read.
    """
    name = str(source) if isinstance(source, Path) else FRAME
    try:
        with ExitStack() as stack:
            if isinstance(source, Path):
                file = stack.enter_context(source.open("rb"))
                yield _file_table(name, file, options, stack, rows)
                # Not before: a file that proves not to be a log is passed over, and is no input.
                protect(source, kind)
            else:
                yield _frame_table(source)
    except FileNotFoundError:
        raise InputError(f"There is no file or folder {name}. Check the path.") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {options.encoding} text. "
            "Add --encoding with the file's own, such as cp1252 or utf-16."
        ) from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot read {name}: {cause}. Check or export it again.") from None


def _file_table(
    name: str, file: IO[bytes], options: ReadOptions, stack: ExitStack, rows: range | None
) -> Table:
    def start() -> bytes:
        first = file.read(4096)
        file.seek(0)
        return first

    def copied(blocks: Iterable[bytes], most: int = limits.UNPACKED_BYTES) -> IO[bytes]:
        # A file without a name goes away however the program ends.
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for block in blocks:
            copy.write(block)
            if copy.tell() > most:
                raise InputError(
                    f"{name} unpacks to more than the limit of {most // 2**20:,} MB for a file "
                    "of its size. If it really is a log, unpack it first."
                )
        copy.seek(0)
        return copy

    if not file.seekable():
        file = copied(_blocks(file))
    if start().startswith(b"\x1f\x8b"):
        most = max(2**28, os.fstat(file.fileno()).st_size * limits.PACKING_RATIO)
        file = copied(_blocks(gzip.GzipFile(fileobj=file)), min(most, limits.UNPACKED_BYTES))
    if start().startswith(b"PAR1"):
        frame = pl.scan_parquet(file)
        if rows is not None:
            return lazy_table(name, _unnested(frame.slice(rows.start, len(rows))), rows.start + 1)
        limits.check_rows(frame.select(pl.len()).collect().item(), name)
        return lazy_table(name, _unnested(frame))
    if start().startswith(_WORKBOOK):
        return _workbook_table(name, file, options)
    if options.encoding:
        file = copied(_blocks(stack.enter_context(io.TextIOWrapper(file, options.encoding))))
    text = start().removeprefix(b"\xef\xbb\xbf").strip()
    if not text:
        raise NotALog(f"{name} is empty. Export the log again.")
    if re.match(rb"\{\s*[\"}]|\[\s*[\[{\]]", text) or re.search(r"jsonl?(\.gz)?$", name, re.I):
        return records_table(name, file)
    return delimited_table(name, file, options, copied)


def _blocks(stream: IO[Any] | gzip.GzipFile) -> Iterator[bytes]:
    while block := stream.read(_BLOCK):
        yield block.encode() if isinstance(block, str) else block


def _workbook_table(name: str, file: IO[bytes], options: ReadOptions) -> Table:
    """The sheet, and the row in it, that has the most known column names."""
    import fastexcel  # slow to import, and seldom needed

    rank = header_ranking(options)
    found = {}
    try:
        book = fastexcel.read_excel(file.read())
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {quoted(options.sheet)}. It has {listed(book.sheet_names)}."
            )
        for sheet in book.sheet_names if options.sheet is None else [options.sheet]:
            cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
            frame = cells.to_polars()
            top = [[cell or "" for cell in row] for row in frame.head(HEADER_WITHIN + 1).rows()]
            if top:
                header = max(top, key=rank)
                found[sheet] = (rank(header), header, top.index(header) + 1, frame)
    except fastexcel.FastExcelError as error:
        raise NotALog(
            f"{name} is not a workbook that can be read ({str(error).splitlines()[0]}). "
            "If it is a zip archive, unpack it; otherwise save it again as .xlsx or .csv."
        ) from None
    if not found:
        raise NotALog(f"{name} is empty. Export the log again.")
    best, header, skipped, frame = max(found.values(), key=lambda sheet: sheet[0])
    rivals = [sheet for sheet, (score, *_) in found.items() if score[0] >= 3 or score == best]
    if len(rivals) > 1 and best[0] >= 3:
        raise InputError(
            f"{name} has several sheets that look like logs: {listed(rivals)}. "
            f"Choose one: {option('--sheet', rivals[0])}"
        )
    frame.columns = tidy_header(header, name)
    return frame_table(name, frame.slice(skipped), skipped + 1)


def _frame_table(frame: Any) -> Table:
    if isinstance(frame, pl.LazyFrame):
        return lazy_table(FRAME, _unnested(frame))
    if isinstance(frame, pl.DataFrame):
        return frame_table(FRAME, _unnested(frame.lazy()).collect())
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise InputError(
            f"A log is a path, a list of paths or a dataframe, and this is {type(frame).__name__}."
        )
    named = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    columns = {
        name: _from_pandas(frame.iloc[:, place])
        for place, name in enumerate(tidy_header(frame.columns, FRAME))
    }
    return frame_table(FRAME, pl.DataFrame(columns))


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype != object:
        # Polars needs pyarrow for most pandas types, and a pandas user may not have it.
        try:
            return pl.Series(column)
        except (ImportError, NotImplementedError, TypeError, ValueError):
            pass
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)


def _unnested(frame: pl.LazyFrame) -> pl.LazyFrame:
    while nested := [name for name, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame
