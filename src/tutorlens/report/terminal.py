"""Blocks as terminal text."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from tutorlens.report.blocks import (
    Advice,
    Block,
    Bullets,
    Charts,
    Command,
    Folded,
    Heading,
    Plan,
    RangeChart,
    Section,
    Shades,
    Step,
    Table,
)
from tutorlens.report.wording import number, printable

_OPTION = re.compile(r"(?<!\S)--[a-z-]+ (?:'[^']*'|\S+)")
_UNBROKEN_SPACE = "\ue000"  # Rich breaks lines at every real kind of space.


def render(blocks: Iterable[Block]) -> str:
    page = io.StringIO()
    console = Console(file=page, width=shutil.get_terminal_size((100, 24)).columns)
    for block in _plain(blocks):
        if isinstance(block, Heading):
            title = printable(block.text)
            console.print(Text(f"{title}\n{'=' * min(len(title), console.width)}"))
        elif isinstance(block, Table):
            console.print(_terminal_table(block))
        elif isinstance(block, Command):
            for line in block.text.split("\n"):
                console.print(Text(f"  {printable(line)}"), soft_wrap=True)
        elif isinstance(block, Step):
            console.print(Text(printable(block.title)))
            console.print(Padding.indent(Text(printable(f"{block.effect} {block.sure}")), 3))
            console.print(Text(f"     {printable(block.command.text)}"), soft_wrap=True)
        elif isinstance(block, Bullets):
            entries = rich_table.Table.grid(padding=(0, 1))
            entries.add_column()
            entries.add_column(overflow="fold")
            for name, text in block.entries:
                entries.add_row("-", Text(printable(f"{getattr(name, 'text', name)} {text}")))
            console.print(entries)
        else:
            console.print(Text(_OPTION.sub(_unbroken, printable(block))))
        console.print()
    lines = page.getvalue().replace(_UNBROKEN_SPACE, " ").rstrip().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def _plain(blocks: Iterable[Block]) -> Iterator[str | Heading | Table | Command | Step | Bullets]:
    for block in blocks:
        if isinstance(block, Section):
            yield from _plain([Heading(block.title), *block.parts])
        elif isinstance(block, Advice):
            yield Heading(block.headline)
            yield from block.do
            yield from map(Command, block.commands)
            for title, sentences in (
                ("How sure", block.sure),
                ("What this log cannot tell", block.cannot),
            ):
                if sentences:
                    yield f"{title}: {' '.join(sentences)}"
        elif isinstance(block, Plan):
            yield Heading(block.headline)
            yield from block.warnings
            for place, step in enumerate(block.steps, 1):
                yield replace(step, title=f"{place}. {step.title}")
        elif isinstance(block, Charts):
            yield from (_ranges(one) for one in block.charts if isinstance(one, RangeChart))
            yield from (_shares(one) for one in block.charts if isinstance(one, Shades))
        elif not isinstance(block, Folded):
            yield block


def _ranges(chart: RangeChart) -> Table:
    judged = any(row.verdict for row in chart.rows)
    rows = [
        [row.label, *[row.verdict] * judged, "{} ({} to {})".format(*row.figures)]
        for row in chart.rows
    ]
    return Table([chart.title, *["Verdict"] * judged, chart.unit], rows, labels=1 + judged)


def _shares(chart: Shades) -> Table:
    rows = [[name, *(number(one, ".0%") for one in row)] for name, row in chart.rows.items()]
    return Table([chart.title, *chart.columns], rows)


def _unbroken(option: re.Match[str]) -> str:
    """An option stays on one line with its value, to be pasted."""
    return option[0].replace(" ", _UNBROKEN_SPACE)


def _terminal_table(table: Table) -> rich_table.Table:
    drawn = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, column in enumerate(table.columns):
        drawn.add_column(
            Text(printable(column)),
            justify="left" if place < table.labels else "right",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn
