"""A row a learner and a column an item, as exams are kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import spellings
from tutorlens.log.cells import as_text, comparable, key, listed, names, numbers, quoted, words
from tutorlens.log.containers.table import BATCH_ROWS, PLACE, ROW, Table
from tutorlens.log.layouts import Layout
from tutorlens.log.mapping import NotALog, candidates
from tutorlens.log.options import ReadOptions
from tutorlens.log.shapes.items import Item, headed_items, is_marks, items_by_value, named_items

HEADING, CELL, ANSWER, TOOK, POSITION = "(heading)", "(cell)", "(answer)", "(took)", "(position)"
"""The columns that reshaping makes, by the names that a layout and a message use."""
_MOST_SITTINGS = 3
"""With more rows a learner than this, a table is more likely a log with unusual names."""
_LABELS_WITHIN = 3
_MOST_CARRIED = 30
"""Each other column is repeated for every item, so only the first are offered."""


def may_be_wide(header: Sequence[str], options: ReadOptions) -> bool:
    if options.format or "correct" in options.columns:
        return False
    if "item" in options.columns:
        return "*" in options.columns["item"] and options.columns["item"] not in header
    return not candidates("item", header)


def from_wide(table: Table, layout: Layout, options: ReadOptions, *, sure: bool) -> Table | None:
    """Unless `sure`, None for a table that does not look the part."""
    first = table.first_rows(table.header)
    is_key = _labelled(first, spellings.KEY_ROW)
    rows = first.filter(~_labelled(first, spellings.SUMMARY_ROW) & ~is_key)
    by_heading = "heading" in layout.wide
    items = headed_items(table.header, layout) if by_heading else []
    if asked := options.columns.get("item"):
        items = named_items(asked, items or [Item(one, one) for one in table.header], table.name)
    elif not by_heading:
        items = items_by_value(rows, sure=sure)
    used = {column for item in items for column in (item.marks, item.answer, item.took)}
    others = [column for column in table.header if column not in used]
    learner = None if by_heading else options.columns.get("learner") or _learner(others, rows)
    if not (items and (sure or _is_one_row_a_learner(rows, others, learner))):
        if sure:
            raise NotALog(
                f"{table.name} has no columns of marks, as {layout.title} would. Its columns are "
                f"{listed(table.header, 60)}. Name the items as in --column 'item=Q*'"
            )
        return None
    if not by_heading:
        items = _with_scoring(items, rows, first.filter(is_key), layout, options, table.name)
    made = [HEADING, CELL, POSITION, ROW]
    made += [ANSWER] * any(item.answer for item in items) + [TOOK] * bool(items[0].took)
    asked_for = {key(one) for one in (learner or "", *options.named_columns())}
    carried = [one for at, one in enumerate(others) if at < _MOST_CARRIED or key(one) in asked_for]

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in table.numbered(table.header):
            cells = batch.select(pl.selectors.by_name(table.header))
            no_learner = _labelled(cells, spellings.SUMMARY_ROW)
            no_learner |= _labelled(cells, spellings.KEY_ROW) & (items[0].key is not None)
            for some in batch.filter(~no_learner).iter_slices(max(1, BATCH_ROWS // len(items))):
                yield _long(some, items, wanted)

    note = f"Each row was read as a learner, and {len(items):,} columns as items: "
    note += f"{quoted(items[0].name)} to {quoted(items[-1].name)}."
    if not by_heading and (rest := [one for one in others if one != learner]):
        note += f" These are not items: {listed(rest)}. To choose, add --column 'item=Q*'"
    return replace(
        table,
        header=[*carried, *made],
        batches=batches,
        columns={"learner": learner} if learner else {},
        notes=(note,),
    )


def _long(rows: pl.DataFrame, items: Sequence[Item], wanted: Sequence[str]) -> pl.DataFrame:
    """Row after row, and within a row from left to right."""
    place = pl.int_range(rows.height * len(items), eager=True)
    row, position = place // len(items), place % len(items)

    def stacked(columns: Sequence[str | None]) -> pl.Series:
        cells = pl.concat(as_text(rows[one]) for one in columns if one)
        return cells.gather(position * rows.height + row)

    cells = stacked([item.marks for item in items])
    if items[0].key is not None:
        keys = comparable(pl.Series([item.key for item in items])).gather(position)
        cells = (comparable(cells) == keys).set(words(cells).is_null(), None)
    elif items[0].most is not None:
        most = pl.Series([item.most or None for item in items], dtype=pl.Float64).gather(position)
        cells = (numbers(cells, None, likely="comma") / most).round(6)
    made = {HEADING: pl.Series([item.name for item in items]).gather(position)}
    made |= {CELL: cells, POSITION: position}
    for name, columns in (
        (ANSWER, [item.answer for item in items]),
        (TOOK, [item.took for item in items]),
    ):
        if name in wanted:
            made[name] = stacked(columns)
    return pl.DataFrame(
        {name: made[name] if name in made else rows[name].gather(row) for name in (*wanted, PLACE)}
    )


def _labelled(rows: pl.DataFrame, pattern: str) -> pl.Series:
    labels = (words(rows[name]).str.contains(pattern) for name in rows.columns[:_LABELS_WITHIN])
    return pl.select(pl.any_horizontal(labels).fill_null(False)).to_series()


def _learner(others: Sequence[str], rows: pl.DataFrame) -> str:
    """Two people can share a name, so a name serves only where none repeats."""
    ids = [one for one in others if re.fullmatch(spellings.PERSON, key(one))]
    for column in sorted(
        [*candidates("learner", others), *ids], key=lambda one: "name" in key(one)
    ):
        cells = names(rows[column]).drop_nulls()
        if len(cells) and ("name" not in key(column) or cells.is_unique().all()):
            return column
    return ROW


def _is_one_row_a_learner(rows: pl.DataFrame, others: Sequence[str], learner: str | None) -> bool:
    outcomes = [one for one in candidates("correct", others) if "correct" in key(one)]
    if any(is_marks(rows[column]) for column in outcomes):
        return False
    people = [one for one in (learner, *candidates("learner", others)) if one in rows.columns]
    ids = (names(rows[one]).drop_nulls() for one in people if one)
    return all(len(some) <= _MOST_SITTINGS * some.n_unique() for some in ids)


def _with_scoring(
    items: list[Item],
    rows: pl.DataFrame,
    keys: pl.DataFrame,
    layout: Layout,
    options: ReadOptions,
    name: str,
) -> list[Item]:
    """Give each item its right answer or its full marks, where the cells are not right or wrong."""
    told = options.right or options.pass_score is not None or CELL in options.where
    if told and not layout.wide.get("best_is_right"):
        return items
    if keys.height > 1:
        raise InputError(
            f"{name} has {keys.height} rows of keys. Put each version in its own file."
        )
    if keys.height:
        keyed = [replace(one, key=names(keys[one.marks])[0], answer=one.marks) for one in items]
        if blank := [item.name for item in keyed if item.key is None]:
            raise InputError(f"{name}: the key has no answer for {listed(blank)}. Fill it in.")
        return keyed
    scores = [numbers(rows[item.marks], None, likely="comma") for item in items]
    best = [max(one.drop_nulls().unique().to_list(), default=0.0) for one in scores]
    if layout.wide.get("best_is_right"):
        return [replace(item, most=most or 1.0) for item, most in zip(items, best, strict=True)]
    said = words(pl.concat(as_text(rows[item.marks]) for item in items).unique()).drop_nulls()
    if said.n_unique() > 2 and 2 * said.str.contains("^[a-e]$").sum() > len(said):
        raise InputError(
            f"{name} holds the answers that were given, such as {listed(said.sort(), 3)}, and not "
            "which are right. Add a row that has KEY in its first cell, and the right answers."
        )
    seen = pl.concat(scores).drop_nulls()
    # Where all else is 0 or 1, a 9 or a 99 is more likely a code for no answer.
    is_points = (seen.is_between(0, 7, closed="none") & (seen != 1)).any() or not (seen == 1).any()
    if is_points and len(set(best) - {0}) > 1:
        raise InputError(
            f"The items of {name} have best scores from {min(set(best) - {0}):g} to {max(best):g}. "
            "Add --format wide-points to count only an item's best score as right, or "
            "--pass-score SCORE for one least score on all items."
        )
    return items
