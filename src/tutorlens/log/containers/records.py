"""JSON Lines, a JSON list, or a list inside one object. Nested keys become `outer.inner`."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import limits
from tutorlens.log.containers.table import BATCH_ROWS, Table, lazy_table, tidy_header
from tutorlens.log.mapping import NotALog

# JSON can spell half of a surrogate pair, which no table can hold.
_HALF_CHARACTER = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.I)
_ATTEMPT = re.compile(r"[?&]attempt=|/attempts?/")
"""Moodle lists a learner's attempt at a quiz as the first parent, and then the quiz."""
_VISIBLE = re.compile(r"[^\s,]")


def records_table(name: str, file: IO[bytes]) -> Table:
    with suppress(pl.exceptions.PolarsError):
        if table := _flat_lines(name, file):
            return table
    file.seek(0)
    records = []
    for number, record in enumerate(_records(name, file), 1):
        if not isinstance(record, dict):
            raise NotALog(f"{name}, record {number} is not a JSON object. Write one an answer.")
        limits.check_rows(number, name)
        if isinstance(record.get("statement"), dict) and "verb" in record["statement"]:
            record = record["statement"]  # as Learning Locker wraps it
        records.append(_flattened(record, "", {}))
    keys = list(dict.fromkeys(key for record in records for key in record))
    key_of = dict(zip(tidy_header(keys, name), keys, strict=True))

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for start in range(0, len(records), BATCH_ROWS):
            some = records[start : start + BATCH_ROWS]
            columns = {column: [one.get(key_of[column]) for one in some] for column in wanted}
            yield pl.DataFrame(columns, schema=dict.fromkeys(wanted, pl.String))

    return Table(name, list(key_of), batches)


def _flat_lines(name: str, file: IO[bytes]) -> Table | None:
    """The usual case, one flat object a line, which Polars reads many times faster."""
    line = pl.col("line")
    brackets = line.str.count_matches("{", literal=True) + line.str.count_matches("[", literal=True)
    rows, most = pl.scan_lines(file).select(pl.len(), brackets.max()).collect().row(0)
    limits.check_rows(rows, name)
    if most > limits.JSON_DEPTH:
        return None
    file.seek(0)
    schema = pl.scan_ndjson(file, infer_schema_length=None).collect_schema()
    if any(dtype.base_type() in (pl.Struct, pl.List) for dtype in schema.values()):
        return None
    file.seek(0)
    return lazy_table(name, pl.scan_ndjson(file, schema=dict.fromkeys(schema, pl.String)))


def _records(name: str, file: IO[bytes]) -> Iterator[Any]:
    text = io.StringIO(file.read().decode("utf-8-sig", "replace"), newline=None).read()
    text = _HALF_CHARACTER.sub(lambda found: found[1] or "?", text)
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
    too_deep = InputError(
        f"{name} is nested deeper than the limit of {limits.JSON_DEPTH} levels. "
        "Export only the fields of each answer."
    )
    end, first = 0, True
    while (start := _next_value(text, end)) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise too_deep from None
        except json.JSONDecodeError as error:
            raise NotALog(
                f"{name}, line {error.lineno} is not valid JSON (column {error.colno}: "
                f"{error.msg.lower().removesuffix(' at')}). Mend or remove that line.",
                missing=0,
            ) from None
        brackets = text.count("{", start, end) + text.count("[", start, end)
        if brackets > limits.JSON_DEPTH and _deeper_than(value, limits.JSON_DEPTH):
            raise too_deep
        yield from _unwrapped(value, alone=first and not text[end:].strip())
        first = False


def _next_value(text: str, after: int) -> int:
    found = _VISIBLE.search(text, after)
    return found.start() if found else len(text)


def _unwrapped(value: Any, *, alone: bool) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        if isinstance(value.get("statements"), list):
            return value["statements"]
        lists = [one for one in value.values() if isinstance(one, list) and one]
        if alone and len(lists) == 1 and isinstance(lists[0][0], dict):
            return lists[0]
    return [value]


def _deeper_than(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(one, depth - 1) for one in inner)


def _flattened(record: dict[str, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    for key, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            ids = (str(one.get("id")) if isinstance(one, dict) else "" for one in value)
            value = next(
                (one for one, id in zip(value, ids, strict=True) if not _ATTEMPT.search(id)), None
            )
        if isinstance(value, dict):
            _flattened(value, f"{prefix}{key}.", flat)
        else:
            is_text = value is None or isinstance(value, str)
            flat[prefix + key] = value if is_text else json.dumps(value)
    return flat
