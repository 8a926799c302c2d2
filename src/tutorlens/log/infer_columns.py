"""Choose between columns where their names are not enough, by the log's first rows."""

import re
from collections.abc import Iterator

import polars as pl

from tutorlens.log import spellings
from tutorlens.log.cells import BadCell, key, names
from tutorlens.log.containers.table import Table
from tutorlens.log.layouts import OWN, Layout
from tutorlens.log.mapping import candidates, matching, resolve
from tutorlens.log.options import ReadOptions
from tutorlens.log.times import EPOCH, moments


def chosen_columns(table: Table, layout: Layout, options: ReadOptions) -> dict[str, str]:
    """Ours to the input's. The first file decides, so that all files and workers agree."""
    if layout is OWN:
        finders = {"learner": _subject(table), "time": _calendar(table, options)}
    else:
        finders = {"topic": _skill_models(table, layout)}
    found = {ours: next(finders[ours], None) for ours in finders if ours not in options.columns}
    return {ours: column for ours, column in found.items() if column}


def _subject(table: Table) -> Iterator[str]:
    """An experiment's subjects are numbered, and a school's are not."""
    if not candidates("learner", table.header):
        for column in table.header:
            if re.fullmatch(spellings.SUBJECT, key(column)):
                ids = names(table.first_rows([column])[column])
                if key(column) == "subj" or ids.str.contains("[0-9]").all():
                    yield column


def _calendar(table: Table, options: ReadOptions) -> Iterator[str]:
    """A column of dates says more than a `time` that counts from nobody knows when."""
    usual = candidates("time", table.header)
    others = [
        column
        for column in table.header
        if column not in usual and re.search(spellings.LIKE_A_CLOCK, key(column))
    ]
    if len(usual) != 1 or not others or options.time_unit:
        return
    cells = table.first_rows([*usual, *others])

    def read(column: str) -> dict[str, pl.Series]:
        try:
            return moments(cells[column], options.dates, options.decimal)
        except BadCell:
            return {}

    def is_dated(readings: dict[str, pl.Series]) -> bool:
        return any(one.count() and (one.drop_nulls() > EPOCH[0]).all() for one in readings.values())

    if "time_number" in (readings := read(usual[0])) and not is_dated(readings):
        # A birthday or the start of a session has few values.
        least = cells[usual[0]].n_unique() / 2
        stamped = [one for one in others if cells[one].n_unique() > least and is_dated(read(one))]
        yield from sorted(
            stamped, key=lambda column: key(column) in spellings.ANSWER_STAMPS.split()
        )


def _skill_models(table: Table, layout: Layout) -> Iterator[str]:
    """The best first: a model should group the items, into several skills, and cover the rows."""
    source = layout.columns.get("topic")
    if not (isinstance(source, dict) and "pattern" in source):
        return
    models, item = matching(source, table.header), resolve(layout.columns["item"], table.header)
    if len(models) < 2 or item is None:
        return
    cells = table.first_rows([*item.columns(), *models])
    items = item.cells(cells, layout.empty)

    def merit(model: str) -> tuple[bool, ...]:
        skills = names(cells[model]).replace([layout.empty], None)
        covered = skills.is_not_null()
        count = skills.filter(covered).n_unique()
        groups = 1 < count < 0.9 * items.filter(covered).n_unique()
        share = covered.sum() / max(1, len(covered))
        return groups and share >= 0.5, share >= 0.9, groups, share >= 0.5, share > 0

    yield max(models, key=merit)
