"""Blocks as HTML. There is no script: charts are SVG, and all text is escaped."""

from functools import cache
from importlib.resources import files
from itertools import takewhile

import jinja2
from markupsafe import Markup

from tutorlens.report.blocks import Page, Plot, Section
from tutorlens.report.plots import as_svg
from tutorlens.report.wording import printable


def render(page: Page, subtitle: str, *, whole: bool) -> str:
    """A `whole` document, or a fragment for a notebook, whose own styles must not change."""
    blocks = [*page.blocks, *(page.appendix if whole else ())]
    opening = list(takewhile(lambda block: not isinstance(block, Section), blocks))
    return _template().render(
        title=page.title,
        subtitle=subtitle,
        opening=opening,
        rest=blocks[len(opening) :],
        sections=[block for block in blocks if isinstance(block, Section)],
        whole=whole,
    )


def _svg(plot: Plot) -> Markup:
    return Markup(as_svg(plot.spec))


@cache
def _template() -> jinja2.Template:
    folder = files(__package__)
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"svg": _svg, "kind": lambda piece: type(piece).__name__}
    style = Markup((folder / "page.css").read_text("utf-8"))
    return environment.from_string((folder / "page.html").read_text("utf-8"), {"style": style})
