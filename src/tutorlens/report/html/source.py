"""The log behind a report: the paper's exploratory tables and figures, and what was read."""

import shlex
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.checking import CheckResult
from tutorlens.report.blocks import Heading, Table
from tutorlens.report.html import plots
from tutorlens.report.html.checks import MOST_PLOTTED, long_table
from tutorlens.report.html.pieces import Charts, Piece, Plot, Section, Shades
from tutorlens.report.views.check import exploring_blocks, reading_blocks
from tutorlens.report.wording import counted, log_size, number

_MOST_DOTS, _MOST_CELL_ROWS, _MOST_DIRECTIONS = 400, 12, 6
_PAPER_TABLES = {"Item difficulty": "E1", "Response time": "E2", "Answers per learner": "E3"}


def exploring(checked: CheckResult) -> Section:
    pieces: list[Piece] = []
    for block in exploring_blocks(checked):
        if isinstance(block, Heading):
            names = [name for start, name in _PAPER_TABLES.items() if block.text.startswith(start)]
            block = Heading(block.text + "".join(f": the paper's Table {name}" for name in names))
        pieces.append(long_table(block) if isinstance(block, Table) else block)
    topics = checked.tables["topics"]["topic"]
    if len(topics):
        charts = [_volume(checked.tables["items"], topic) for topic in topics[:MOST_PLOTTED]]
        pieces += [
            Heading("Each item's difficulty and volume: the paper's Figure E1"),
            Charts(charts, small=True),
        ]
    directions = checked.tables.get("directions")
    if directions is not None and directions.height:
        pieces += [
            Heading("Accuracy by direction: the paper's Figure E2"),
            Charts([_directions(directions)]),
        ]
    return Section("The log", "A look at the log", pieces)


def _volume(items: pl.DataFrame, topic: str) -> Plot:
    own = items.filter(pl.col("topic") == topic).select(x="answers", y="difficulty")
    if own.height > _MOST_DOTS:
        topic += f" ({_MOST_DOTS} of {own.height:,} items)"
        own = own.sample(_MOST_DOTS, seed=0)
    x = plots.axis(
        "x", "Answers (log scale)", "~s", scale={"type": "log", "nice": False, "padding": 12}
    )
    y = plots.axis("y", "Share of wrong answers", ".0%", scale={"domain": [0, 1]})
    return Plot(topic, plots.dots(own.to_dicts(), x, y))


def _directions(directions: pl.DataFrame) -> Shades:
    topics = directions["topic"].unique(maintain_order=True).head(_MOST_CELL_ROWS)
    sizes = directions.group_by("direction", maintain_order=True).agg(pl.sum("answers"))
    usual = sizes.sort("answers", descending=True, maintain_order=True).head(_MOST_DIRECTIONS)
    cells = directions.filter(
        pl.col("topic").is_in(topics.to_list()),
        pl.col("direction").is_in(usual["direction"].to_list()),
    )
    shares = {(one["topic"], one["direction"]): one["accuracy"] for one in cells.to_dicts()}
    columns = sorted(usual["direction"])
    rows = {topic: [shares.get((topic, column)) for column in columns] for topic in topics}
    most = ", in the largest topics and directions" * (cells.height < directions.height)
    return Shades(f"Share of right answers{most}", columns, rows)


def provenance(
    summary: Mapping[str, Any],
    notes: tuple[str, ...],
    settings: Mapping[str, Any],
    log: AnswerLog | None,
    checked: CheckResult | None,
) -> Section:
    pieces: list[Piece] = []
    if checked:
        pieces += list(reading_blocks(checked))[1:]
    else:
        pieces = [f"{log_size(summary)}. Accuracy is {number(summary['accuracy'])}.", *notes]
        dropped = [[reason, f"{rows:,}"] for reason, rows in summary["dropped"].items()]
        pieces.append(Table(["Dropped", "Rows"], dropped) if dropped else "No row was dropped.")
    facts = [["Version", f"tutorlens {version('tutorlens')}"]]
    if log is not None:
        facts += [["Input", log_name(log)], ["SHA-256", log.checksum()]]
        if log.origin.arguments:
            facts.append(["Read as", log_arguments(log)])
    facts += [
        [name, ", ".join(map(str, value)) if isinstance(value, list | tuple) else _text(value)]
        for name, value in settings.items()
        if value is not None
    ]
    pieces += [Heading("Settings"), Table(["Setting", "Value"], facts, labels=2)]
    return Section("Input and settings", "What was read", pieces)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def subtitle(summary: Mapping[str, Any], log: AnswerLog | None) -> str:
    name = f"{log_name(log)}: " if log and log.origin.files else ""
    return f"{name}{log_size(summary)}; accuracy {number(summary['accuracy'])}"


def log_name(log: AnswerLog) -> str:
    """Some exports have a file for each learner, named by their id."""
    files = log.origin.files
    if len(files) == 1 and not _learners_among(log, [files[0].name]):
        return files[0].name
    return counted(len(files), "file") if files else "a dataframe"


def log_arguments(log: AnswerLog | None) -> str:
    """The words that read this log again, less any that would name a learner."""
    if log is None:
        return "LOG"
    columns = {"learner", log.origin.columns.get("learner", "learner").casefold()}
    words, paths = list(log.origin.arguments), []
    while words and not words[0].startswith("--"):
        paths.append(words.pop(0))
    if not paths or _learners_among(log, paths):
        paths = ["LOG"]
    return shlex.join([*paths, *_without_ids(words, columns)])


def _without_ids(words: list[str], learner_columns: set[str]) -> Iterator[str]:
    for option, word in zip(["", *words], words, strict=False):
        column = word.partition("=")[0]
        named = option in ("--where", "--test", "--study")
        yield f"{column}=ID" if named and column.strip().casefold() in learner_columns else word


def _learners_among(log: AnswerLog, paths: list[str]) -> bool:
    stems = {part.partition(".")[0] for path in paths for part in Path(path).parts}
    return not stems.isdisjoint(log.names("learner"))
