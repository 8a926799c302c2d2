"""`content`: freeze the learner model, sum each shard's evidence, and list what to fix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.items.evidence import FEWEST_LEARNERS, Shards, evidence_of
from tutorlens.items.item_checks import ITEM_KINDS, check_items
from tutorlens.items.item_flags import flag_items
from tutorlens.items.result import ContentResult
from tutorlens.items.topic_checks import TOPIC_KINDS, check_topics, flag_topics
from tutorlens.log.distributed import sharded_log
from tutorlens.model.learner_model import as_model
from tutorlens.model.sharded import model_for_shards
from tutorlens.progress import Progress, silent
from tutorlens.stats.discoveries import FALSE_SHARE
from tutorlens.workers.tasks import shared

_MOST_UNKNOWN = 0.2


def content(
    log: Any,
    *,
    model: object | None = None,
    reading: Mapping[str, Any] | None = None,
    cluster: Any = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ContentResult:
    """Find the broken items, and the topics whose practice is wasted.

    Args:
        log: What `read_log` returned, or anything that it reads.
        model: A model of these learners, the result of `model.fit`, or a model file. By default
            one is fitted.
        reading: Keywords of `read_log`, for a log that has not been read yet.
        cluster: A Dask scheduler's address or a `Client`, whose workers then do the work.
    """
    given = None if model is None else as_model(model)
    with sharded_log(log, reading, cluster, progress=progress) as (workers, sharded):
        if sharded.summary["accuracy"] is None:
            raise InputError("Every row is a study row, so there is no answer to judge items by.")
        progress("Fitting the learner model" if given is None else "Reading the model", 0.05)
        best = model_for_shards(workers, sharded.shards, given, seed=seed)[0]
        progress("Checking items", 0.7)
        frozen = shared(workers, best)
        parts = [workers.submit(evidence_of, shard, frozen) for shard in sharded.shards]
        shards = Shards(workers, parts)
        items = check_items(shards, best)
        if given is not None:
            _require_known(items, given.catalogue.places)
        flags, levels = flag_items(shards, items)
        progress("Checking topics", 0.9)
        topics, curves = check_topics(shards, best)
    flags += flag_topics(topics)
    flags.sort(key=lambda flag: (-(flag.hours or 0), -flag.learners))
    return ContentResult(
        tuple(flags),
        _table(
            items,
            ["topic", "item", "learners", "answers", "right"],
            ["difficulty", "discrimination", "time"],
            ITEM_KINDS,
        ),
        _table(
            topics,
            ["topic", "learners", "answers", "known_on_arrival", "stuck_share", "gain_checked"],
            ["gain", "repeat_gain"],
            TOPIC_KINDS,
        ),
        _rounded(curves),
        _rounded(levels),
        {"seed": seed, "model": "given" if given else "fitted", "false_share": FALSE_SHARE},
        sharded.summary,
        tuple(_limits(items, topics)),
        sharded.notes,
    )


def _require_known(items: pl.DataFrame, known: Mapping[tuple[str, str], int]) -> None:
    """Levels and gains are measured against the other items' ease, so most must have their own."""
    new = pl.Series([pair not in known for pair in items.select("topic", "item").iter_rows()])
    share = float(items["answers"].filter(new).sum()) / float(items["answers"].sum())
    if share > _MOST_UNKNOWN:
        raise InputError(
            f"The model does not know the items of {share:.0%} of this log's answers. "
            "Leave out --model, and one is fitted to this log."
        )


def _table(
    rows: pl.DataFrame, plain: Sequence[str], ranged: Sequence[str], kinds: Sequence[str]
) -> pl.DataFrame:
    ranges = [name + end for name in ranged for end in ("", "_low", "_high")]
    named = (pl.when(kind).then(pl.lit(kind)) for kind in kinds)
    flags = pl.concat_str(named, separator=" ", ignore_nulls=True)
    return _rounded(rows.select(*plain, *ranges, "checked", flags=flags))


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.Float64).round(4).fill_nan(None))


def _limits(items: pl.DataFrame, topics: pl.DataFrame) -> Iterator[str]:
    if unchecked := int((~items["checked"]).sum()):
        yield (
            f"{unchecked:,} of {items.height:,} items are unchecked, which does not mean sound: "
            f"under {FEWEST_LEARNERS} learners answered them, or too few to tell strong from weak."
        )
    if unmeasured := int((~topics["gain_checked"]).sum()):
        yield (
            f"Learning is unchecked in {unmeasured:,} of {topics.height:,} topics: too few "
            "learners, one order of items for all, or study before the first answer."
        )
    missing = []
    if not items["timed"].sum():
        missing.append("slow items (no response times)")
    if not items["p_value"].count():
        missing.append("changes (no dates, or too few learners on either side of one)")
    if missing:
        yield f"Not looked for: {' and '.join(missing)}."
