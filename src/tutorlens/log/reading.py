"""`read_log`: the stages of reading, one after another.

1. `parsing`: open each file, map its header, and parse its rows one by one.
2. `infer_units`: decide what only the whole log shows, such as units.
3. `sequencing`: put each learner's rows in order.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import limits
from tutorlens.log.answer_log import AnswerLog, Origin
from tutorlens.log.cells import comparable, listed, quoted
from tutorlens.log.containers.opening import FRAME, files_in
from tutorlens.log.infer_units import ONE_TOPIC, infer_units
from tutorlens.log.mapping import OURS, Plan
from tutorlens.log.options import ReadOptions, option
from tutorlens.log.parsing import ParsedRows, joined, parse_sources
from tutorlens.log.pooling import ALL_HERE, Whole, union
from tutorlens.log.rows import EXTRA, RowCounts
from tutorlens.log.sequencing import Columns, in_order, note_rows
from tutorlens.log.values import STUDY_WORDS, TEST_WORDS
from tutorlens.workers.threads import local_workers

_STRAY = re.compile(r"[\s_.,;:!?'\"()/-]+")
_FIRST = ("row", "learner", "topic", "item", "role", "correct")


def read_log(
    source: Any,
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | None = None,
    response_unit: str | None = None,
    where: Mapping[str, Any] | None = None,
    topic: str | Iterable[str] | None = None,
    test: Mapping[str, Any] | None = None,
    study: Mapping[str, Any] | None = None,
    keep: str | Iterable[str] | None = None,
    pass_score: float | None = None,
    right: str | Iterable[str] | None = None,
    dates: str | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> AnswerLog:
    """Read a file, a folder, several files, or a Polars or pandas frame into one checked log.

    An `AnswerLog` is returned as it is. Input that cannot be used raises `InputError`.

    - `columns`: our name to yours, as `{"learner": "user_id"}`. None does without a column.
    - `format`: a known layout, where the header alone does not show it.
    - `response_unit`: `"s"` or `"ms"`.
    - `where`: read only the rows that have, in every named column, one of its values.
    - `topic`: read only this topic, or these.
    - `test`, `study`: give that role to the rows that have any of these columns' values.
    - `keep`: further columns for `AnswerLog.extra`. The default is those of numbers or few labels.
    - `pass_score`: the least score that is right. `right`: the values that are right.
    - `dates`: `"day-first"`, `"month-first"` or `"year-first"`.
    - `time_unit`: `"s"`, `"ms"`, `"us"`, `"ns"`, `"min"` or `"days"`, where times are numbers.
    - `decimal`: `"point"` or `"comma"`.
    - `encoding`: that of a text file which is not UTF-8. `sheet`: the one to read in a workbook.
    """
    options = ReadOptions.of(
        **{name: value for name, value in locals().items() if name != "source"}
    )
    if isinstance(source, AnswerLog):
        return _as_read(source, options)
    given = named_sources(source)
    sources, found = expanded(given)
    with local_workers() as workers:
        parsed = parse_sources(sources, options, found=found, workers=workers)
    return assemble(parsed, options, [str(one) for one in given if isinstance(one, Path)])


def named_sources(source: Any) -> list[Any]:
    """The paths and frames that `source` stands for."""
    several = source if isinstance(source, list | tuple) else [source]
    given = [
        Path(one).expanduser() if isinstance(one, str | os.PathLike) else one for one in several
    ]
    if not given:
        raise InputError("No log was given. Name a file or a folder.")
    return given


def expanded(given: Iterable[Any]) -> tuple[list[Any], frozenset[Path]]:
    """Each file once, with folders opened, and which of the files came from a folder."""
    sources: dict[object, Any] = {}
    found: set[Path] = set()
    for place, one in enumerate(given):
        if not isinstance(one, Path):
            sources[place] = one
            continue
        files = files_in(one) if os.path.isdir(one) else [one]  # noqa: PTH112 (never raises)
        found.update(file for file in files if file != one)
        sources |= {os.path.abspath(file): file for file in files}  # noqa: PTH100 (resolves ..)
    return list(sources.values()), frozenset(found)


def assemble(
    parsed: ParsedRows, options: ReadOptions, given: Iterable[str] = (), whole: Whole = ALL_HERE
) -> AnswerLog:
    """Finish rows that hold whole learners. This uses up `parsed.frames`, to save memory."""
    plan, tally, given = parsed.plan, parsed.tally, tuple(given)
    name = given[0] if len(given) == 1 else "The log" if given else FRAME
    if plan is None or not tally.rows:
        raise InputError(f"{name} has a header and no rows. Export the log again.")
    rows = whole.pooled(sum(frame.height for frame in parsed.frames))
    if rows or "excluded" in " ".join(tally.dropped):
        _check_selections(tally, plan, options)
    answers = joined(parsed.frames)
    parsed.frames.clear()
    _refuse_empty(rows, name, tally)
    answers, notes, clocked = infer_units(answers, tally, plan, options, whole)
    columns = answers.to_dict()
    del answers
    own = RowCounts(voided=tally.voided)
    in_order(columns, own, plan, whole, clocked=clocked)
    _fill_gaps(columns, own)
    rows, dropped, noted, items = whole.pooled(
        (len(columns["row"]), own.dropped, own.noted, columns["item"].n_unique()),
        lambda shares: [reduce(add, figure) for figure in zip(*shares, strict=True)],
    )
    tally.add(RowCounts(dropped=dropped, noted=noted))
    _refuse_empty(rows, name, tally)
    extra = {name.removeprefix(EXTRA): columns[name] for name in columns if name.startswith(EXTRA)}
    ours = dict.fromkeys(name for name in (*_FIRST, *OURS, "copy") if name in columns)
    answers = pl.DataFrame({name: columns.pop(name).rechunk() for name in ours})
    if items > limits.ITEMS_IN_TOPIC:
        _refuse_huge_topics(answers, whole)
    topics = whole.pooled(answers["topic"].unique().to_list(), union)
    counted = [
        f"{count:,} of the rows {what}." for what, count in sorted(tally.noted.items()) if count
    ]
    return AnswerLog(
        answers,
        pl.DataFrame(extra),
        {reason: count for reason, count in sorted(tally.dropped.items()) if count},
        (
            *parsed.notes,
            *plan.notes,
            *_unmarked_roles(tally),
            *notes,
            *_lookalike_topics(topics),
            *counted,
        ),
        Origin(
            plan.layout.name,
            plan.layout.title,
            {
                name: str(plan.recipes[name])
                for name in OURS
                if name in plan.recipes and (clocked or name != "time")
            },
            tuple(file for file in parsed.files if isinstance(file, Path)),
            (*given, *options.arguments()) if given else (),
        ),
        _topic_names(tally, topics),
    )


def _topic_names(tally: RowCounts, topics: set[str]) -> dict[str, str]:
    """A topic that the log gives two names keeps its id."""
    counts = Counter(topic for topic, _ in tally.topic_names)
    return {
        topic: name
        for topic, name in sorted(tally.topic_names)
        if topic in topics and counts[topic] == 1 and name != topic
    }


def _as_read(log: AnswerLog, options: ReadOptions) -> AnswerLog:
    if words := options.arguments():
        raise InputError(
            f"This log has already been read, so {words[0]} cannot apply. "
            "Give the option to the read_log call that opens the file."
        )
    for column in options.keep or ():
        if column not in log.extra.columns:
            if not log.has(column):
                raise InputError(
                    f"The log was read without a column {quoted(column)}. It has "
                    f"{listed([*log.answers.columns[1:], *log.extra.columns], 60)}. "
                    f"If the input has it, read that with keep=[{column!r}]."
                )
            cells = log.answers[column]
            cells = cells.cast(pl.String if cells.dtype == pl.Enum else pl.Float64)
            log = replace(log, extra=pl.DataFrame([*log.extra, cells]))
    return log


def _fill_gaps(columns: Columns, tally: RowCounts) -> None:
    asked = columns["role"] != "study"
    for name, filling, what in (
        ("response_time", None, "have no usable response time; their answers still count"),
        ("options", 0, "give no number of options, and count as open questions"),
        ("propensity", None, "have no propensity"),
        ("probe", False, None),
    ):
        if name in columns and columns[name].has_nulls():
            if what:
                note_rows(columns, columns[name].is_null() & asked, tally, what)
            if filling is not None:
                columns[name] = columns[name].fill_null(filling)


def _refuse_empty(rows: int, name: str, tally: RowCounts) -> None:
    if not rows:
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in tally.dropped.items() if n)
        raise InputError(
            f"{name} has no row that can be used ({reasons}). "
            "Check the options, and name the right columns with --column."
        )


def _refuse_huge_topics(answers: pl.DataFrame, whole: Whole) -> None:
    topic, items = whole.pooled(answers.select("topic", "item").unique().cast(pl.String), _largest)
    if items > limits.ITEMS_IN_TOPIC:
        raise InputError(
            f"Topic {quoted(topic)} has {items:,} items, past the limit of "
            f"{limits.ITEMS_IN_TOPIC:,}. Name a column of templates with --column item=COLUMN, "
            "or one of smaller pools with --column topic=COLUMN."
        )


def _largest(pairs: list[pl.DataFrame]) -> tuple[Any, ...]:
    sizes = pl.concat(pairs).group_by("topic").agg(pl.col("item").n_unique())
    return sizes.sort("item", "topic").row(-1)


def _check_selections(tally: RowCounts, plan: Plan, options: ReadOptions) -> None:
    """A value that no row has is a slip, and would change the result unnoticed."""
    asked = [
        (f"--{flag} {column}=", column, wanted)
        for flag in ("where", "test", "study")
        for column, wanted in getattr(options, flag).items()
    ]
    asked += [("--topic ", "@topic", options.topic), ("--right ", "@correct", options.right)]
    for flag, column, wanted in asked:
        seen = tally.seen.get(column, set() if "topic" in plan.recipes else {ONE_TOPIC})
        known = comparable(pl.Series([*seen, ""], dtype=pl.String))
        for value in wanted:
            if comparable(pl.Series([value])).item() not in known:
                raise InputError(
                    f"No row matches {flag}{value}. Choose from: {listed(sorted(seen)) or 'none'}."
                )


def _lookalike_topics(topics: Iterable[str]) -> list[str]:
    """A note on names that differ only in case or punctuation. 1.10 and 11.0 differ in more."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for topic in sorted(topics):
        plain = _STRAY.sub("", topic.casefold())
        alike.setdefault((plain, *re.findall(r"(?:^-)?\d+", topic)), []).append(topic)
    if not (groups := [" and ".join(map(quoted, one)) for one in alike.values() if len(one) > 1]):
        return []
    more = f", and {len(groups) - 3:,} more" * (len(groups) > 3)
    return [
        f"Some topics differ only in case or punctuation, and were kept apart: "
        f"{'; '.join(groups[:3])}{more}. If they are one, spell them alike in the log."
    ]


def _unmarked_roles(tally: RowCounts) -> Iterator[str]:
    for name, seen in tally.seen.items():
        if not name.startswith("@phase "):
            continue
        column = name.removeprefix("@phase ")
        tests, studies = (
            sorted(value for value in seen if re.match(words, value, re.I))
            for words in (TEST_WORDS, STUDY_WORDS)
        )
        # Where all else is study, the rows called tests are the practice.
        tests = tests if len(tests) + len(studies) < len(seen) else []
        for found, flag, meaning in (
            (tests, "--test", "are a test, and not the tutor's choice"),
            (studies, "--study", "were shown, and not asked"),
        ):
            if 0 < len(found) < len(seen):
                fix = " ".join(option(flag, f"{column}={value}") for value in found)
                yield (
                    f"Rows with {listed(found)} in column {quoted(column)} were read as practice. "
                    f"If they {meaning}, add {fix}"
                )
