"""Draw a result's blocks as terminal text or as an HTML fragment."""

import html
import importlib
import io
import re
import shutil
from collections.abc import Iterable
from types import ModuleType

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from tutorlens.report.blocks import Block, Command, Heading, Table
from tutorlens.results import Result

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_OPTION = re.compile(r"(?<!\S)--[a-z-]+ (?:'[^']*'|\S+)")
_UNBROKEN_SPACE = "\ue000"  # Rich breaks lines at every real kind of space.


def _view_of(result: Result) -> ModuleType:
    return importlib.import_module(f"tutorlens.report.views.{result.view.partition(':')[0]}")


def blocks_of(result: Result) -> Iterable[Block]:
    return getattr(_view_of(result), result.view.partition(":")[2] or "blocks")(result)


def printable(text: str) -> str:
    """Names from a log must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def as_text(result: Result) -> str:
    page = io.StringIO()
    console = Console(file=page, width=shutil.get_terminal_size((100, 24)).columns)
    for block in blocks_of(result):
        if isinstance(block, Heading):
            title = printable(block.text)
            console.print(Text(f"{title}\n{'=' * min(len(title), console.width)}"))
        elif isinstance(block, Table):
            console.print(_terminal_table(block))
        elif isinstance(block, Command):
            for line in block.text.split("\n"):
                console.print(Text(f"  {printable(line)}"), soft_wrap=True)
        else:
            console.print(Text(_OPTION.sub(_unbroken, printable(block))))
        console.print()
    lines = page.getvalue().replace(_UNBROKEN_SPACE, " ").rstrip().splitlines()
    return "\n".join(line.rstrip() for line in lines)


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


def as_html(result: Result) -> str:
    """A view with charts to show has an `html` function of its own."""
    if own := getattr(_view_of(result), "html", None):
        return own(result)
    return "\n".join(block_html(block) for block in blocks_of(result))


def block_html(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h3>{html.escape(block.text)}</h3>"
    if isinstance(block, Command):
        return f"<pre>{html.escape(block.text)}</pre>"
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"

    def line(tag: str, cells: Iterable[str]) -> str:
        aligned = (
            f'<{tag} style="text-align:{"left" if place < block.labels else "right"}">'
            f"{html.escape(cell)}</{tag}>"
            for place, cell in enumerate(cells)
        )
        return f"<tr>{''.join(aligned)}</tr>"

    body = "".join(line("td", row) for row in block.rows)
    return f"<table><thead>{line('th', block.columns)}</thead><tbody>{body}</tbody></table>"
