"""Charts, as Vega-Lite specifications in plain dictionaries. Names from a log never go in: the
renderer aborts on text that XML cannot hold."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tutorlens.errors import InputError

INK, MUTED, GRID = "#1c2430", "#5a6573", "#e6e9ee"
# Mostly Okabe and Ito's, for colour-blind readers, less the green and red of better and worse.
COLOURS = ("#0072b2", "#e69f00", "#4a4a4a", "#cc79a7", "#56b4e9", "#6a3d9a", "#8c6d31", "#9aa3ad")
SHAPES = (
    "circle", "square", "triangle-up", "diamond",
    "triangle-down", "cross", "triangle-left", "triangle-right",
)  # fmt: skip

CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "range": {"category": list(COLOURS), "symbol": list(SHAPES)},
    "mark": {"color": COLOURS[0]},
    "axis": {
        "domain": False,
        "ticks": False,
        "tickCount": 5,
        "gridColor": GRID,
        "labelColor": MUTED,
        "labelFontSize": 12,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "legend": {"labelColor": INK, "labelFontSize": 12, "symbolOpacity": 1},
}

Rows = Sequence[Mapping[str, Any]]
Spec = dict[str, Any]
MOST_SERIES = len(COLOURS)
MOST_PLOTTED = 6
"""Topics that get a chart of their own."""
_ADDRESS_SPACE = 128 * 2**30
CANNOT_DRAW = "Charts cannot be drawn under this process's limit on address space (ulimit -v)."


def axis(field: str, title: str, style: str | None = None, **more: Any) -> Spec:
    labels = {"axis": {"format": style}} if style else {}
    return {"field": field, "type": "quantitative", "title": title, **labels, **more}


def steps(title: str) -> Spec:
    """An x axis of names, in the order of the rows."""
    return {
        "field": "x",
        "type": "ordinal",
        "title": title,
        "sort": None,
        "axis": {"labelAngle": 0},
    }


def lines(
    rows: Rows,
    x: Spec,
    y: Spec,
    *,
    level: float | None = None,
    small: bool = False,
    series: Sequence[str] = (),
) -> Spec:
    """Rows have `x` and `y`, and may have a `series` and a band from `low` to `high`.

    `series` lists all that a page has, so that each keeps its colour from chart to chart.
    """
    colour, shape = _series(rows, series)
    layers = [
        layer("line", {"x": x, "y": y, **colour}, strokeWidth=2),
        layer("point", {"x": x, "y": y, **colour, **shape}, filled=True, size=45, opacity=1),
    ]
    if "low" in rows[0]:
        band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, **colour}
        layers.insert(0, layer("area", band, opacity=0.1 if colour else 0.16))
    return _plot(rows, layers if level is None else [_rule("y", level), *layers], small)


def crosses(rows: Rows, x: Spec, y: Spec) -> Spec:
    """A point for each `series` with its range each way, around today's tutor at the origin."""
    colour, shape = _series(rows)
    across = {"x": x | {"field": "x_low"}, "x2": {"field": "x_high"}, "y": y, **colour}
    upward = {"y": y | {"field": "y_low"}, "y2": {"field": "y_high"}, "x": x, **colour}
    layers = [
        _rule("x", 0),
        _rule("y", 0),
        *(layer("rule", arm, strokeWidth=1.5, opacity=0.8) for arm in (across, upward)),
        layer("point", {"x": x, "y": y, **colour, **shape}, filled=True, size=110, opacity=1),
    ]
    return _plot(rows, layers, small=False)


def dots(rows: Rows, x: Spec, y: Spec) -> Spec:
    return _plot(rows, [layer("circle", {"x": x, "y": y}, size=30, opacity=0.55)], small=True)


def pairs(rows: Rows, x: Spec) -> Spec:
    """For each name `y`, the `x` of every series, joined by a line."""
    colour, shape = _series(rows)
    place = {"x": x, "y": {"field": "y", "type": "nominal", "title": None, "sort": None}}
    layers = [
        layer("line", place | {"detail": {"field": "y"}}, color=MUTED, strokeWidth=1),
        layer("point", place | colour | shape, filled=False, size=55, opacity=1),
    ]
    return _plot(rows, layers, small=True)


def _series(rows: Rows, every: Sequence[str] = ()) -> tuple[Spec, Spec]:
    if "series" not in rows[0]:
        return {}, {}
    names = list(dict.fromkeys(row["series"] for row in rows))
    legend = {"orient": "bottom", "columns": 2, "labelLimit": 140, "offset": 10, "values": names}
    series = {"field": "series", "type": "nominal", "title": None, "legend": legend}
    series |= {"scale": {"domain": list(every) or names}}
    return {"color": series}, {"shape": series}


def layer(mark: str, encoding: Spec, **look: Any) -> Spec:
    return {"mark": {"type": mark, "aria": False, **look}, "encoding": encoding}


def _rule(channel: str, level: float) -> Spec:
    rule = layer("rule", {channel: {"datum": level, "type": "quantitative"}}, color=MUTED)
    return rule | {"data": {"values": [{}]}}


def _plot(rows: Rows, layers: list[Spec], small: bool) -> Spec:
    return {
        "data": {"values": list(rows)},
        "layer": layers,
        "width": 320 if small else 400,
        "height": 150 if small else 230,
        "autosize": {"type": "fit-x", "contains": "padding"},
    }


def can_draw() -> bool:
    """The renderer's JavaScript engine reserves 64 GB of addresses, though it uses little memory,
    and aborts the whole process where `ulimit -v` refuses them."""
    if sys.platform == "win32":
        return True
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return limit == resource.RLIM_INFINITY or limit >= _ADDRESS_SPACE


def titles(spec: Mapping[str, Any]) -> dict[str, str]:
    """What each field is called on its axis."""
    found: dict[str, str] = {}
    for one in spec.get("layer", [spec]):
        for channel in one.get("encoding", {}).values():
            if "field" in channel and channel.get("title"):
                found.setdefault(channel["field"], channel["title"])
    return found


def as_svg(spec: Mapping[str, Any]) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg({**spec, "config": CONFIG})


def as_png(spec: Mapping[str, Any]) -> bytes:
    if not can_draw():
        raise InputError(f"{CANNOT_DRAW} Raise that limit to draw the figures.")
    import vl_convert

    return vl_convert.vegalite_to_png({**spec, "config": CONFIG}, scale=2)
