"""A page's pieces to HTML. There is no script: charts are SVG, and all text is escaped."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from tutorlens.report.display import printable
from tutorlens.report.html.pieces import Page, Plot
from tutorlens.report.plots import as_svg


def as_document(page: Page) -> str:
    return _template().render(page=page, whole=True)


def as_fragment(page: Page) -> str:
    """For a notebook, whose own styles must not change."""
    return _template().render(page=page, whole=False)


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
