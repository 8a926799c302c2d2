"""A row a learner, with a comma list in each cell, as knowledge-tracing code keeps a log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.cells import as_text, quoted
from tutorlens.log.containers.table import PLACE, ROW, Table
from tutorlens.log.layouts import Layout
from tutorlens.log.mapping import resolve

_LEARNERS_AT_ONCE = 1_000


def from_lists(table: Table, layout: Layout) -> Table:
    def named(*wanted: str | None) -> list[str]:
        return [str(found) for one in wanted if one and (found := resolve(one, table.header))]

    lists = named(*layout.lists["columns"])
    if not lists:
        return table
    repeats = named(layout.lists.get("repeat"))
    learner, topic = (named(layout.columns.get(ours)) for ours in ("learner", "topic"))

    def spread(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(_split(rows[name]) for name in lists)
        for name in lists[1:]:
            if (uneven := rows[name].list.len().ne_missing(rows[lists[0]].list.len())).any():
                raise InputError(
                    f"{table.name}, row {rows[PLACE].filter(uneven)[0]}: the lists in "
                    f"{quoted(lists[0])} and {quoted(name)} differ in length. Export the log again."
                )
        answers = rows.explode(lists).filter(pl.col(lists[0]) != layout.lists.get("padding", ""))
        if not (repeats and topic):
            return answers
        answer = (pl.col(repeats[0]) != "1").cum_sum().alias("@answer")
        return answers.group_by(answer, maintain_order=True).agg(
            pl.selectors.all().exclude(topic).first(),
            pl.col(topic).str.join(layout.topic_separator or ""),
        )

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for rows in table.numbered(table.header):
            # One answer's repeats can straddle two rows of a learner.
            turn = rows[learner[0] if learner else ROW].rle_id() // _LEARNERS_AT_ONCE
            for some in rows.with_columns(turn.alias("@turn")).partition_by("@turn"):
                yield spread(some).select(*map(pl.selectors.by_name, wanted), PLACE)

    return replace(table, header=[*table.header, *([] if learner else [ROW])], batches=batches)


def _split(cells: pl.Series) -> pl.Series:
    return as_text(cells).str.replace_all(r"[\s\[\]]", "").str.strip_chars(",").str.split(",")
