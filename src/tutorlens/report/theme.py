"""The look of every chart. Colours are Okabe and Ito's, which colour-blind readers tell apart."""

from typing import Any

INK, MUTED, GRID = "#1c2430", "#5a6573", "#e6e9ee"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#4a4a4a", "#56b4e9", "#8c6d31")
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
