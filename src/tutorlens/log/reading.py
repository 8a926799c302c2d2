"""Read a log that has our own columns."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import ROLES, AnswerLog

Conditions = Mapping[str, Any] | None
_LABELS = ("learner", "topic", "item", "direction", "concept", "arm")
_NUMBERS = ("propensity", "learner_rating", "item_rating")


def read_log(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    response_unit: str | None = None,
    where: Conditions = None,
    topic: str | Iterable[str] | None = None,
    test: Conditions = None,
    study: Conditions = None,
    keep: Iterable[str] | None = None,
) -> AnswerLog:
    """Read files or a frame into one checked log."""
    if isinstance(source, AnswerLog):
        return source
    if isinstance(source, str | Path):
        source = [source]
    if isinstance(source, list | tuple):
        source = pl.concat(
            pl.read_parquet(path)
            if str(path).endswith(".parquet")
            else pl.read_csv(path, infer_schema=False)
            for path in source
        )
    table = pl.DataFrame(source).with_columns(
        **{ours: pl.col(yours) for ours, yours in (columns or {}).items()}
    )
    for name in ("learner", "item", "correct", *(keep or ())):
        if name not in table.columns:
            raise InputError(f"The log has no column {name!r}. Name it with --column.")
    table = table.with_columns(row=pl.int_range(pl.len()))
    rows_in = table.height
    if "topic" not in table.columns:
        table = table.with_columns(topic=pl.lit("all"))
    for name, values in {**(where or {}), **({"topic": topic} if topic else {})}.items():
        table = table.filter(_matches(name, values))
    role = pl.col("role").cast(pl.String) if "role" in table.columns else pl.lit("practice")
    for label, conditions in (("test", test), ("study", study)):
        for name, values in (conditions or {}).items():
            role = pl.when(_matches(name, values)).then(pl.lit(label)).otherwise(role)
    parsed = {"row": pl.col("row"), "role": role.cast(pl.Enum(ROLES))}
    for name, dtype in table.schema.items():
        text = pl.col(name).cast(pl.String)
        if name in _LABELS:
            names = table.select(text.drop_nulls().unique().sort()).to_series()
            parsed[name] = text.cast(pl.Enum(names))
        elif name in ("correct", "probe"):
            parsed[name] = text.str.to_lowercase().is_in(["1", "1.0", "true"])
        elif name in _NUMBERS or (name == "time" and dtype.is_numeric()):
            parsed[name] = pl.col(name).cast(pl.Float64)
        elif name == "options":
            parsed[name] = pl.col(name).cast(pl.Int16)
        elif name == "response_time":
            seconds = pl.col(name).cast(pl.Float64) / (1000 if response_unit == "ms" else 1)
            parsed[name] = pl.when(seconds > 0).then(seconds)
        elif name == "time":
            numbers = table.select(text.cast(pl.Float64, strict=False)).to_series()
            dates = text.str.to_datetime().dt.epoch("us") / 1e6
            parsed[name] = dates if numbers.has_nulls() else text.cast(pl.Float64)
    table = table.with_columns(**parsed)
    table = table.sort([name for name in ("learner", "time", "row") if name in parsed])
    extra = table.select(keep if keep is not None else pl.exclude(*parsed))
    for series in extra:
        numbers = series.cast(pl.String).cast(pl.Float64, strict=False)
        is_numeric = numbers.null_count() == series.null_count()
        extra = extra.with_columns(numbers if is_numeric else series.cast(pl.String))
    dropped = {"not selected": rows_in - table.height} if rows_in > table.height else {}
    return AnswerLog(table.select(*parsed), extra, dropped)


def _matches(name: str, values: Any) -> pl.Expr:
    return pl.col(name).cast(pl.String).is_in([values] if isinstance(values, str) else values)
