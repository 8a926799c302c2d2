"""From a result to its view, a module of `views`, which has:

- `blocks(result)`: what a terminal shows. A notebook and a report show the same, unless it has
- `page(result, log, described)`: a `Page` of its own. The last two are None without a log.
- `REPORT`, if `write_report` takes this result: its files' name. Such a result has a `log` summary.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tutorlens.report.blocks import Block, Heading, Page
from tutorlens.results import Result

if TYPE_CHECKING:
    from tutorlens.log.answer_log import AnswerLog
    from tutorlens.log.exploring import Description


def view_of(result: Result) -> ModuleType:
    return importlib.import_module(f"tutorlens.report.views.{result.view.partition(':')[0]}")


def blocks_of(result: Result) -> list[Block]:
    return list(getattr(view_of(result), result.view.partition(":")[2] or "blocks")(result))


def page_of(
    result: Result, log: "AnswerLog | None" = None, described: "Description | None" = None
) -> Page:
    if own := getattr(view_of(result), "page", None):
        return own(result, log, described)
    blocks = blocks_of(result)
    if isinstance(blocks[0], Heading):
        return Page(blocks[0].text, blocks[1:])
    return Page("tutorlens", blocks)


def as_text(result: Result) -> str:
    from tutorlens.report import terminal

    return terminal.render(blocks_of(result))


def as_html(result: Result) -> str:
    from tutorlens.report import markup
    from tutorlens.report.about_log import subtitle

    summary = getattr(result, "log", None)
    about = subtitle(summary, None) if isinstance(summary, dict) else ""
    return markup.render(page_of(result), about, whole=False)
