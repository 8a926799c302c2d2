"""Tables with many answers in a row, turned into tables with one."""

from tutorlens.log.containers.table import Table
from tutorlens.log.layouts import OWN, Layout, known_layouts
from tutorlens.log.mapping import layout_of
from tutorlens.log.options import ReadOptions
from tutorlens.log.shapes.lists import from_lists
from tutorlens.log.shapes.wide import from_wide, may_be_wide


def one_answer_a_row(table: Table, options: ReadOptions, *, guess: bool) -> tuple[Table, Layout]:
    """With `guess`, a table of no known layout may be taken for a wide one by its values."""
    layout = layout_of(table.header, options)
    if layout.lists:
        return from_lists(table, layout), layout
    if layout.wide:
        return from_wide(table, layout, options, sure=True) or table, layout
    if layout is OWN and guess and may_be_wide(table.header, options):
        wide = known_layouts()["wide"]
        if long := from_wide(table, wide, options, sure="item" in options.columns):
            return long, wide
    return table, layout
