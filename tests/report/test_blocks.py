"""One view gives terminal text, a notebook's HTML, and a report with its tables."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import polars as pl
import pytest

import tutorlens
from tutorlens.report import blocks as b
from tutorlens.report import plots
from tutorlens.results import Result


@dataclass(frozen=True, repr=False)
class Flags(Result):
    log: dict
    name: str
    view = "flags"

    def to_dict(self):
        return {"log": self.log, "flags": [{"item": self.name, "share": 0.25}]}

    def to_polars(self):
        return pl.DataFrame(self.to_dict()["flags"])


def blocks(result):
    rows = [b.Range(result.name, [2, 1, 3], ["+2.0", "+1.0", "+3.0"], "higher")]
    line = plots.lines([{"x": 0, "y": 1}], plots.axis("x", "Week"), plots.axis("y", "Share"))
    charts = [
        b.RangeChart("Lift", "Points", rows, b.shared_axis([rows])),
        b.Shades("Shares", ["early"], {result.name: [0.25]}),
        b.Plot("Trend", line),
    ]
    yield b.Heading("Broken items")
    yield b.Advice("Mend one", ["Check its key."], ["Quite sure."], [], commands=["tutorlens x"])
    yield b.Section("Items", "Each item", [b.Charts(charts), b.Folded("More", ["In detail."])])
    yield "A last word."


@pytest.fixture
def flags(monkeypatch, log, hostile):
    view = SimpleNamespace(blocks=blocks, REPORT="flags", __spec__=None)
    monkeypatch.setitem(sys.modules, "tutorlens.report.views.flags", view)
    monkeypatch.setenv("COLUMNS", "200")
    return Flags(log.summary(), hostile)


EVERYWHERE = ["Broken items", "Mend one", "Check its key.", "tutorlens x", "Quite sure."]
EVERYWHERE += ["Each item", "+2.0", "25%", "A last word."]


def in_order(text, parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_the_terminal_gives_charts_as_figures(flags):
    text = repr(flags)
    assert in_order(text, EVERYWHERE)
    assert "+2.0 (+1.0 to +3.0)" in text
    assert "In detail." not in text and "\x1b" not in text


def test_a_notebook_and_a_report_draw_every_block(flags, log, tmp_path):
    page = tutorlens.write_report(flags, tmp_path, log=log).read_text("utf-8")
    for html in (page, flags._repr_html_()):
        assert in_order(html[html.index("<main>") :].replace(">Items<", ""), EVERYWHERE)
        assert "Week" in html and "In detail." in html
        assert "<script" not in html
    assert log.checksum() in page
    assert 'href="#part-2"' in page and 'id="part-2"' in page
    assert pl.read_csv(tmp_path / "flags-flags.csv").row(0) == (f"'{flags.name}", 0.25)
