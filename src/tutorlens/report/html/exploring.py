"""The audit paper's exploratory tables and figures."""

import polars as pl

from tutorlens.log.exploring import Description
from tutorlens.report import plots
from tutorlens.report.blocks import Heading, Table, topic_title
from tutorlens.report.html.checks import MOST_PLOTTED, long_table
from tutorlens.report.html.pieces import Charts, Piece, Plot, Section, Shades
from tutorlens.report.views.check import exploring_blocks

_MOST_DOTS, _MOST_CELL_ROWS, _MOST_DIRECTIONS = 400, 12, 6
_PAPER_TABLES = {"Item difficulty": "E1", "Response time": "E2", "Answers per learner": "E3"}


def exploring(checked: Description) -> Section:
    pieces: list[Piece] = []
    for block in exploring_blocks(checked):
        if isinstance(block, Heading):
            names = [name for start, name in _PAPER_TABLES.items() if block.text.startswith(start)]
            block = Heading(block.text + "".join(f": the paper's Table {name}" for name in names))
        pieces.append(long_table(block) if isinstance(block, Table) else block)
    topics = checked.tables["topics"]["topic"]
    if len(topics):
        charts = [_volume(checked, topic) for topic in topics[:MOST_PLOTTED]]
        pieces += [
            Heading("Each item's difficulty and volume: the paper's Figure E1"),
            Charts(charts, small=True),
        ]
    directions = checked.tables.get("directions")
    if directions is not None and directions.height:
        pieces += [
            Heading("Accuracy by direction: the paper's Figure E2"),
            Charts([_directions(directions, checked)]),
        ]
    return Section("The log", "A look at the log", pieces)


def _volume(checked: Description, topic: str) -> Plot:
    own = (
        checked.tables["items"].filter(pl.col("topic") == topic).select(x="answers", y="difficulty")
    )
    topic = topic_title(checked.log, topic)
    if own.height > _MOST_DOTS:
        topic += f" ({_MOST_DOTS} of {own.height:,} items)"
        own = own.sample(_MOST_DOTS, seed=0)
    x = plots.axis(
        "x", "Answers (log scale)", "~s", scale={"type": "log", "nice": False, "padding": 12}
    )
    y = plots.axis("y", "Share of wrong answers", ".0%", scale={"domain": [0, 1]})
    return Plot(topic, plots.dots(own.to_dicts(), x, y))


def _directions(directions: pl.DataFrame, checked: Description) -> Shades:
    topics = directions["topic"].unique(maintain_order=True).head(_MOST_CELL_ROWS)
    sizes = directions.group_by("direction", maintain_order=True).agg(pl.sum("answers"))
    usual = sizes.sort("answers", descending=True, maintain_order=True).head(_MOST_DIRECTIONS)
    cells = directions.filter(
        pl.col("topic").is_in(topics.to_list()),
        pl.col("direction").is_in(usual["direction"].to_list()),
    )
    shares = {(one["topic"], one["direction"]): one["accuracy"] for one in cells.to_dicts()}
    columns = sorted(usual["direction"])
    rows = {
        topic_title(checked.log, topic): [shares.get((topic, column)) for column in columns]
        for topic in topics
    }
    most = ", in the largest topics and directions" * (cells.height < directions.height)
    return Shades(f"Share of right answers{most}", columns, rows)
