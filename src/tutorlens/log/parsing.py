"""Take a log's files through the row-by-row stage, a batch at a time."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import limits
from tutorlens.log.cells import as_text, key, listed, names
from tutorlens.log.containers.opening import opened
from tutorlens.log.containers.table import BATCH_ROWS, FIRST_ROWS, PLACE, ROW, Table
from tutorlens.log.infer_columns import chosen_columns
from tutorlens.log.layouts import OWN, Layout, known_layouts
from tutorlens.log.mapping import FILE_NAME, NotALog, Plan, fits, plan_for
from tutorlens.log.options import ReadOptions
from tutorlens.log.rows import FILE, RowCounts, columns_needed, parse_rows
from tutorlens.log.shapes import one_answer_a_row
from tutorlens.log.shapes.wide import POSITION
from tutorlens.log.values import is_numeric
from tutorlens.workers.tasks import Pending, Workers

_MOST_LABELS = 1_000
"""A further column of text is kept unasked if its first rows have at most this many values."""
_STOCK_NAME = re.compile(r"revlog|reviews|review[_-]?logs?", re.I)
"""Every learner's flashcard export has this name, so its folder tells them apart."""


@dataclass
class ParsedRows:
    """The usable rows of some files, in the order of the input."""

    plan: Plan | None = None
    by_value: dict[str, str] | None = None
    """The columns that the first file's values chose."""
    frames: list[pl.DataFrame] = field(default_factory=list)
    tally: RowCounts = field(default_factory=RowCounts)
    files: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, frame: pl.DataFrame, tally: RowCounts) -> None:
        """Append rows that were numbered from 0."""
        self.frames.append(frame.with_columns(pl.col("row") + self.tally.rows))
        self.tally.add(tally)


def parse_sources(
    sources: Sequence[Any],
    options: ReadOptions,
    *,
    found: frozenset[Path] = frozenset(),
    rows: range | None = None,
    by_value: dict[str, str] | None = None,
    workers: Workers | None = None,
) -> ParsedRows:
    """Parse paths or frames. Those `found` in a folder are passed over if they are not logs.

    `rows` picks part of a Parquet file. If it is empty, only headers are read.
    A caller that is itself a task gives no `workers`.
    """
    refusals: list[tuple[Path, NotALog]] = []
    lookups = {layout.lookup.get("file") for layout in known_layouts().values()}
    reader = _Reader(options, sources, workers)
    reader.parsed.by_value = by_value
    only_header = rows == range(0)
    # A folder's list of users can look like a wide table, so that reading is the last resort.
    for last_resort in (False, True):
        refusals.clear()
        for source in sources:
            is_aside = isinstance(source, Path) and (source in found or source.name in lookups)
            try:
                with opened(source, options, range(FIRST_ROWS) if only_header else rows) as table:
                    long = one_answer_a_row(table, options, guess=last_resort or not is_aside)
                    reader.read(source, *long, only_header=only_header)
            except NotALog as refusal:
                if not is_aside:
                    raise
                refusals.append((source, refusal))
        if reader.plan is not None:
            break
    reader.flush()
    reader.wait(leaving=0)
    parsed = reader.parsed
    # A known export comes with side tables. Beside other logs, a near miss is more likely a part.
    is_export = parsed.plan is not None and parsed.plan.layout is not OWN
    for _, error in sorted(refusals, key=lambda pair: pair[1].missing):
        if parsed.plan is None or error.missing < (1 if is_export else 2):
            raise InputError(error.message)
    if others := [path.name for path, _ in refusals if path not in parsed.files]:
        parsed.notes.append(f"These files are not logs, and were passed over: {listed(others)}.")
    return parsed


class _Reader:
    """Gathers the cells of small files into full batches: an export may have a file a learner."""

    def __init__(
        self, options: ReadOptions, sources: Sequence[Any], workers: Workers | None
    ) -> None:
        self.options, self.workers = options, workers
        self.running: deque[Pending] = deque()
        self.paths = [source for source in sources if isinstance(source, Path)]
        self.parsed = ParsedRows()
        self.names: list[str] = []
        self.plan: Plan | None = None
        self.lookup: pl.DataFrame | None = None
        self.waiting: list[pl.DataFrame] = []
        self.waiting_rows = self.rows = 0
        self.unasked = dict.fromkeys((ROW, POSITION), False)

    def read(self, source: Any, table: Table, layout: Layout, *, only_header: bool) -> None:
        options = self.options
        given = _given_by_path(source, table.header)
        looked_up = self._lookup(source, table, layout)
        header = (*table.header, *looked_up, *given)
        plan = self.plan
        if plan is None or (plan.header, plan.likely_decimal) != (header, table.likely_decimal):
            if (by_value := self.parsed.by_value) is None:
                by_value = chosen_columns(table, layout, options)
                if (layout.wide or layout.lists) and len(self.paths) > 1:
                    by_value[FILE_NAME] = "one of several"
            settled = _settled(table, layout, options, several=FILE_NAME in by_value)
            plan = plan_for(table.name, header, layout, settled, by_value)
            plan = replace(plan, notes=(*table.notes, *plan.notes))
            if settled.columns.get("topic") != options.columns.get("topic"):
                note = "Each file is a topic. If all hold the same items, add --column topic="
                plan = replace(plan, notes=(*plan.notes, note))
            self.parsed.by_value = by_value
            self._begin(replace(plan, likely_decimal=table.likely_decimal), table.name)
        self.names.append(table.name)
        self.parsed.files.append(source)
        needed = columns_needed(plan, options)
        wanted = [
            column
            for column in table.header
            if column in needed or (options.keep is None and self.unasked.get(column, True))
        ]
        if FILE_NAME in needed:
            given[FILE_NAME] = _file_name(table.name)
        for cells in () if only_header else table.numbered(wanted):
            self.rows += cells.height
            limits.check_rows(self.rows, table.name)
            cells = cells.drop(
                column.name
                for column in cells
                if column.name not in (*needed, PLACE) and not self._worth_keeping(column)
            ).with_columns(
                pl.lit(len(self.names) - 1, pl.UInt32).alias(FILE),
                *(pl.lit(value).alias(column) for column, value in given.items()),
            )
            if self.waiting and self.waiting[0].schema != cells.schema:
                self.flush()
            self.waiting.append(cells)
            self.waiting_rows += cells.height
            if self.waiting_rows >= BATCH_ROWS:
                self.flush()

    def _begin(self, plan: Plan, name: str) -> None:
        self.flush()
        first = self.parsed.plan = self.parsed.plan or plan
        if plan.layout != first.layout:
            raise InputError(
                f"{name} is laid out as {plan.layout.title}, and {self.names[0]} as "
                f"{first.layout.title}. Read them separately."
            )
        for ours in ("time",) if plan.layout.topic_optional else ("topic", "time"):
            if (ours in plan.recipes) != (ours in first.recipes):
                raise InputError(
                    f"Only one of {self.names[0]} and {name} has a column for {ours}. "
                    f"Read them separately, or add --column {ours}= to do without."
                )
        self.plan = plan

    def flush(self) -> None:
        if self.plan is not None and self.waiting_rows:
            cells = pl.concat(self.waiting, rechunk=len(self.waiting) > 1)
            if self.lookup is not None:
                on = self.plan.need(self.plan.layout.lookup["on"], "for this layout")
                cells = cells.with_columns(names(on.cells(cells)).alias("@key")).join(
                    self.lookup, on="@key", how="left", maintain_order="left"
                )
            batch = (cells, self.plan, self.options, self.names)
            if self.workers is None:
                self.parsed.add(*parse_rows(*batch))
            else:
                self.running.append(self.workers.submit(parse_rows, *batch))
                self.wait(leaving=self.workers.width)
        self.waiting, self.waiting_rows = [], 0

    def wait(self, leaving: int) -> None:
        while len(self.running) > leaving:
            self.parsed.add(*self.running.popleft().result())

    def _worth_keeping(self, column: pl.Series) -> bool:
        if column.name not in self.unasked:
            first = column.head(10 * _MOST_LABELS)
            self.unasked[column.name] = not first.dtype.is_nested() and (
                is_numeric(first) or as_text(first).n_unique() <= _MOST_LABELS
            )
        return self.unasked[column.name]

    def _lookup(self, source: Any, table: Table, layout: Layout) -> list[str]:
        """The columns that the layout's second file adds."""
        if not layout.lookup or not fits(layout, table.header):
            return []
        if self.lookup is None:
            name = layout.lookup["file"]
            places = [path for path in self.paths if path.name == name]
            if isinstance(source, Path):
                places += [source.parent / folder / name for folder in layout.lookup["folders"]]
            path = next((place for place in places if place.is_file()), None)
            if path is None:
                if _maps_alone(table, layout, self.options):
                    return []
                raise InputError(
                    f"{table.name} is laid out as {layout.title}, which needs {name} to tell "
                    "right from wrong. Put that file in the same folder, or name it too."
                )
            with opened(path, self.options) as second:
                on = [column for column in second.header if key(column) == key(layout.lookup["on"])]
                rows = list(second.batches(second.header))
                if not (on and rows):
                    raise InputError(f"{path} has no {layout.lookup['on']} to look up.")
            cells = pl.concat(rows)
            cells = cells.with_columns(names(cells[on[0]]).alias("@key")).drop(on)
            self.lookup = cells.drop(table.header, strict=False).unique("@key", keep="first")
            self.parsed.files.append(path)
        return [column for column in self.lookup.columns if column != "@key"]


def _settled(table: Table, layout: Layout, options: ReadOptions, *, several: bool) -> ReadOptions:
    """The options, with the columns that a reshaped table implies."""
    columns = {**table.columns, **options.columns}
    if ROW in table.header and "learner" not in layout.columns:
        columns.setdefault("learner", ROW)
    if several and columns.get("learner") == ROW:
        columns["learner"] = f"{FILE_NAME}+{ROW}"
    if layout.wide:
        columns.pop("item", None)
        if several and "topic" not in table.header:  # Q1 of one exam is not Q1 of the next.
            columns.setdefault("topic", FILE_NAME)
    return replace(options, columns=columns)


def _file_name(path: str) -> str:
    name = Path(path).name.removesuffix(".gz").rsplit(".", 1)[0]
    return f"{Path(path).absolute().parent.name}/{name}" if _STOCK_NAME.fullmatch(name) else name


def _maps_alone(table: Table, layout: Layout, options: ReadOptions) -> bool:
    try:
        plan_for(table.name, table.header, layout, options, {})
    except NotALog:
        return False
    return True


def _given_by_path(source: Any, header: Sequence[str]) -> dict[str, str]:
    """A partitioned Parquet folder keeps some columns in its names: topic=rivers/part-0.parquet."""
    if not (isinstance(source, Path) and source.suffix.lower() == ".parquet"):
        return {}
    pairs = (folder.partition("=") for folder in source.parent.parts)
    return {
        column: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for column, equals, value in pairs
        if column and equals and column not in header
    }


def joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame from the batches, which may not all have the same columns."""
    labels = {name for one in frames for name, kind in one.schema.items() if kind == pl.Categorical}
    two_readings = any("time_day_first" in frame.columns for frame in frames)
    for place, frame in enumerate(frames):
        mixed = [column for column in frame if column.name in labels and column.dtype.is_float()]
        frame = frame.with_columns(names(column).cast(pl.Categorical) for column in mixed)
        if two_readings and "time" in frame.columns and "time_day_first" not in frame.columns:
            frame = frame.with_columns(time_day_first="time")
        frames[place] = frame
    return pl.concat(frames, how="diagonal", rechunk=False)
