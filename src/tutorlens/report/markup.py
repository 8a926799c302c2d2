"""Blocks as HTML. There is no script: charts are SVG, and all text is escaped."""

from functools import cache
from importlib.resources import files
from itertools import takewhile

import jinja2
from markupsafe import Markup, escape

from tutorlens.report import plots
from tutorlens.report.blocks import Page, Plot, Section, Table
from tutorlens.report.folder import STEM
from tutorlens.report.wording import OPTION, number, printable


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
        can_draw=plots.can_draw(),
    )


def _svg(plot: Plot) -> Markup:
    axes = " against ".join(reversed(dict.fromkeys(plots.titles(plot.spec).values())))
    name = escape(printable(f"{plot.title}: {axes}" if axes else plot.title))
    named = f'<svg role="img" aria-label="{name}" '
    return Markup(plots.as_svg(plot.spec).replace("<svg ", named, 1))


def _figures(plot: Plot) -> Table:
    """What a plot would have shown."""
    rows, titles = plot.spec.get("data", {}).get("values", []), plots.titles(plot.spec)
    fields = list(dict.fromkeys(field for row in rows for field in row))
    names = [
        one.replace("_", " ").capitalize() if "low" in one or "high" in one else titles.get(one, "")
        for one in fields
    ]
    cells = [[row.get(field) for field in fields] for row in rows]
    return Table(
        names,
        [[one if isinstance(one, str) else number(one, ".4g") for one in row] for row in cells],
    )


def _prose(text: str) -> Markup:
    """A browser breaks a line at any hyphen, so each option goes in a box of its own."""
    parts = OPTION.split(printable(text))
    return Markup().join(
        Markup('<span class="option">{}</span>').format(part) if place % 2 else part
        for place, part in enumerate(parts)
    )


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
    environment.filters |= {"svg": _svg, "figures": _figures, "prose": _prose}
    environment.filters["kind"] = lambda piece: type(piece).__name__
    style = Markup((folder / "page.css").read_text("utf-8"))
    shared = {"style": style, "stem": Markup(STEM), "cannot_draw": plots.CANNOT_DRAW}
    return environment.from_string((folder / "page.html").read_text("utf-8"), shared)
