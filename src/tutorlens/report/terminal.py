"""Blocks as terminal text."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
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
    Downloads,
    Folded,
    Heading,
    Plan,
    RangeChart,
    Section,
    Shades,
    Step,
    Table,
)
from tutorlens.report.wording import OPTION, counted, number, printable

SCREEN = 40
"""Lines that a busy person reads."""
_NARROWEST, _MOST_NOTES = 80, 5
_UNBROKEN_SPACE = "\ue000"  # Rich breaks lines at every real kind of space.


def within_a_screen(answer: Sequence[Block], notes: Sequence[str], the_rest: str) -> list[Block]:
    """The answer, then the first notes that fit, and where to find `the_rest`."""
    room = SCREEN - height(answer) - 1
    for shown in range(min(len(notes), _MOST_NOTES), -1, -1):
        left = len(notes) - shown
        last = the_rest
        if left:
            last = f"{counted(left, 'more note' if shown else 'note')}. "
            last += the_rest or "--json gives them all."
        closing = Bullets.unnamed([*notes[:shown], *filter(None, [last])])
        if height([closing]) <= room:
            break
    return [*answer, closing] if closing.entries else list(answer)


def height(blocks: Iterable[Block]) -> int:
    """A narrower terminal gets more lines, and not less of the answer."""
    return len(render(blocks, _NARROWEST).splitlines())


def render(blocks: Iterable[Block], least_width: int = 0) -> str:
    page = io.StringIO()
    width = max(shutil.get_terminal_size((100, 24)).columns, least_width)
    console = Console(file=page, width=width)
    for place, block in enumerate(_plain(blocks)):
        if place and not isinstance(block, Command):
            console.print()
        if isinstance(block, Heading):
            title = printable(block.text)
            console.print(Text(f"{title}\n{'=' * min(len(title), console.width)}"))
        elif isinstance(block, Table):
            console.print(_terminal_table(block))
        elif isinstance(block, Bullets):
            for name, text in block.entries:
                item = f"{getattr(name, 'text', name)} {text}".strip()
                for at, part in enumerate(_prose(item).wrap(console, width - 2)):
                    console.print(Text("  " if at else "- ") + part, soft_wrap=True)
        elif isinstance(block, Command):
            for line in block.text.split("\n"):
                console.print(Text(f"  {printable(line)}"), soft_wrap=True)
        elif isinstance(block, Step):
            console.print(Text(printable(block.title)))
            console.print(Padding.indent(_prose(f"{block.effect} {block.sure}"), 3))
            console.print(Text(f"     {printable(block.command.text)}"), soft_wrap=True)
        else:
            console.print(_prose(block))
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
        elif not isinstance(block, Downloads | Folded):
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


def _prose(text: str) -> Text:
    return Text(OPTION.sub(lambda one: one[0].replace(" ", _UNBROKEN_SPACE), printable(text)))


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
