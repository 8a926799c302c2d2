"""Read a log on workers, so that no process holds it all. The stages are those of `read_log`.

Pieces of the files are parsed apart. Their rows are then regrouped by a hash of the learner, and
each group is assembled into a shard: an `AnswerLog` of whole learners.
"""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.options import ReadOptions
from tutorlens.log.parsing import ParsedRows, joined, parse_sources
from tutorlens.log.pooling import Whole, together
from tutorlens.log.reading import assemble, expanded, named_sources, read_log
from tutorlens.log.rows import RowCounts
from tutorlens.log.shards import shard_count, split_log
from tutorlens.progress import Progress, silent
from tutorlens.workers.cluster import cluster_workers
from tutorlens.workers.tasks import Pending, Workers, on_each, shared
from tutorlens.workers.threads import local_workers

PIECE_ROWS = 1_000_000
MOST_WAYS = 16
"""Rows are regrouped in rounds of this many ways, or tasks would grow as pieces × shards."""
_BYTES_A_ROW = 40
_SHARD = "@shard"


@dataclass(frozen=True)
class SpreadLog:
    shards: Sequence[Pending]
    summary: Mapping[str, Any]
    notes: tuple[str, ...]
    whole: AnswerLog | None = None  # where the workers are threads


@dataclass(frozen=True)
class _Piece:
    files: Sequence[Path]
    rows: range | None = None  # of one large Parquet file


@contextmanager
def sharded_log(
    source: Any,
    reading: Mapping[str, Any] | None,
    cluster: Any,
    *,
    wanted: Collection[str] = (),
    progress: Progress = silent,
) -> Iterator[tuple[Workers, SpreadLog]]:
    """A log as shards of whole learners, with the threads or the `cluster` that hold them."""
    if cluster is not None:
        with cluster_workers(cluster) as workers:
            yield (
                workers,
                spread_log(workers, source, reading or {}, wanted=wanted, progress=progress),
            )
        return
    progress("Reading the log", 0.0)
    log = read_log(source, **(reading or {}))
    with local_workers() as workers:
        yield workers, _sharded(workers, log)


def _sharded(workers: Workers, log: AnswerLog) -> SpreadLog:
    cut = split_log(log, shard_count(log.answers.height, workers.width))
    return SpreadLog([shared(workers, shard) for shard in cut], log.summary(), log.notes, log)


def spread_log(
    workers: Workers,
    source: Any,
    reading: Mapping[str, Any],
    *,
    wanted: Collection[str] = (),
    progress: Progress = silent,
) -> SpreadLog:
    """`reading` has keywords of `read_log`. Without `keep`, those `wanted` that exist are kept."""
    given = named_sources(source)
    if not all(isinstance(one, Path) for one in given):
        return replace(_sharded(workers, read_log(source, **reading)), whole=None)

    options = ReadOptions.of(**reading)
    files, found = expanded(given)
    headers = parse_sources(files, options, found=found, rows=range(0))
    assert headers.plan is not None
    if options.keep is None:
        options = replace(options, keep=tuple(one for one in wanted if one in headers.plan.header))
    progress("Reading the log on the workers", 0.0)
    groups = _by_learner(workers, headers, options)
    progress("Putting each learner's answers in order", 0.01)
    logs = together(
        workers, _assemble, groups, shared(workers, headers), options, list(map(str, given))
    )
    del groups
    sizes = on_each(workers, _size_and_notes, logs)
    shards = [log for log, (size, _) in zip(logs, sizes, strict=True) if size]
    return SpreadLog(shards, together(workers, AnswerLog.summary, shards)[0].result(), sizes[0][1])


def _by_learner(workers: Workers, headers: ParsedRows, options: ReadOptions) -> list[Pending]:
    """Frames of whole learners, each in the order of the input. This fills in `headers.tally`."""
    assert headers.plan is not None
    lookups = [
        file for file in headers.files if file.name == headers.plan.layout.lookup.get("file")
    ]
    parsed = [
        workers.submit(
            _parse, piece, [file.absolute() for file in lookups], options, headers.by_value
        )
        for piece in _pieces([file for file in headers.files if file not in lookups])
    ]
    firsts, usable = [], 0
    for piece, (tally, size) in zip(parsed, on_each(workers, _counts, parsed), strict=True):
        if tally.rows:
            firsts.append((piece, headers.tally.rows))
        headers.tally.add(tally)
        usable += size
    if not firsts:
        return [shared(workers, pl.DataFrame())]
    count = shard_count(usable, workers.width)
    frames = [workers.submit(_addressed, piece, first, count) for piece, first in firsts]
    return list(_regrouped(workers, frames, range(count)))


def _pieces(files: Sequence[Path]) -> Iterator[_Piece]:
    """Small files together and large Parquet files in parts, in the order of the input."""
    waiting: list[Path] = []
    waiting_rows = 0
    for file in map(Path.absolute, files):
        try:
            rows = pl.scan_parquet(file, glob=False).select(pl.len()).collect().item()
            parts = -(-rows // PIECE_ROWS)
        except pl.exceptions.PolarsError:
            rows, parts = file.stat().st_size // _BYTES_A_ROW, 1
        if waiting and waiting_rows + rows > PIECE_ROWS:
            yield _Piece(waiting)
            waiting, waiting_rows = [], 0
        if parts > 1:
            yield from (_Piece([file], part) for part in _divided(range(rows), parts))
        else:
            waiting.append(file)
            waiting_rows += rows
    if waiting:
        yield _Piece(waiting)


def _divided(whole: range, parts: int) -> list[range]:
    edges = [len(whole) * part // parts for part in range(parts + 1)]
    return [whole[begin:end] for begin, end in pairwise(edges)]


def _regrouped(workers: Workers, frames: Sequence[Pending], shards: range) -> Iterator[Pending]:
    if len(shards) == 1:
        yield workers.submit(_join, *frames)
        return
    ways = _divided(shards, min(len(shards), MOST_WAYS))
    cuts = [workers.submit(_cut, frame, ways) for frame in frames]
    for place, way in enumerate(ways):
        parts = [workers.submit(getitem, cut, place) for cut in cuts]
        if len(way) > 1:
            parts = [
                workers.submit(_join, *parts[first : first + len(ways)])
                for first in range(0, len(parts), len(ways))
            ]
        yield from _regrouped(workers, parts, way)


def _parse(
    piece: _Piece, lookups: Sequence[Path], options: ReadOptions, by_value: dict[str, str] | None
) -> ParsedRows:
    for file in (*piece.files, *lookups):
        if not file.is_file():
            raise InputError(
                f"A worker cannot see {file}. Put the log on storage that every machine has at "
                "the same path."
            )
    return parse_sources([*piece.files, *lookups], options, rows=piece.rows, by_value=by_value)


def _counts(parsed: ParsedRows) -> tuple[RowCounts, int]:
    return parsed.tally, sum(frame.height for frame in parsed.frames)


def _addressed(parsed: ParsedRows, first_row: int, shards: int) -> pl.DataFrame:
    """With `row` counted through the whole input, and the shard that each row is bound for."""
    frame = _join(*parsed.frames)
    learners = frame["learner"].unique()
    # Polars' own hash may differ between processors.
    bound = pl.Series([zlib.crc32(name.encode()) % shards for name in learners], dtype=pl.UInt32)
    shard = pl.col("learner").to_physical().replace_strict(learners.to_physical(), bound)
    return frame.with_columns(pl.col("row") + first_row, shard.cast(pl.UInt32).alias(_SHARD))


def _cut(frame: pl.DataFrame, ways: Sequence[range]) -> list[pl.DataFrame]:
    return [frame.filter(pl.col(_SHARD).is_between(way[0], way[-1])) for way in ways]


def _join(*frames: pl.DataFrame) -> pl.DataFrame:
    return joined(list(frames)).rechunk()


def _assemble(
    rows: pl.DataFrame, headers: ParsedRows, options: ReadOptions, given: list[str], whole: Whole
) -> AnswerLog:
    frames = [rows.drop(_SHARD, strict=False)]
    parsed = replace(headers, frames=frames, tally=deepcopy(headers.tally))
    return assemble(parsed, options, given, whole)


def _size_and_notes(log: AnswerLog) -> tuple[int, tuple[str, ...]]:
    return log.answers.height, log.notes
