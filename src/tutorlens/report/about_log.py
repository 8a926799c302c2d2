"""The log behind a result: what was read and how, and a look at it. No learner is named."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.report import plots
from tutorlens.report.blocks import (
    Block,
    Charts,
    Heading,
    Plot,
    Section,
    Shades,
    Table,
    long_table,
)
from tutorlens.report.settings import setting_rows
from tutorlens.report.wording import counted, log_size, number, topic_title

_MOST_DOTS, _MOST_CELL_ROWS, _MOST_DIRECTIONS = 400, 12, 6
_MOST_TOPICS = 10
_SPREAD = {"q1": "Lower quartile", "median": "Median", "q3": "Upper quartile"}
_PAPER_TABLES = {"Item difficulty": "E1", "Response time": "E2", "Answers per learner": "E3"}


def provenance(
    summary: Mapping[str, Any],
    notes: Sequence[str],
    settings: Mapping[str, Any],
    log: AnswerLog | None,
    checked: Description | None,
) -> Section:
    parts: list[Block] = []
    if checked:
        parts += list(reading_blocks(checked))[1:]
    else:
        parts = [f"{log_size(summary)}. Accuracy is {number(summary['accuracy'])}.", *notes]
        dropped = [[reason, f"{rows:,}"] for reason, rows in summary["dropped"].items()]
        parts.append(Table(["Dropped", "Rows"], dropped) if dropped else "No row was dropped.")
    facts = [["Version", f"tutorlens {version('tutorlens')}"]]
    if log is not None:
        facts += [["Input", log_name(log)], ["SHA-256", log.checksum()]]
        if log.origin.arguments:
            facts.append(["Read as", log_arguments(log)])
    facts += setting_rows(settings)
    parts += [Heading("Settings"), Table(["Setting", "Value"], facts, labels=2)]
    return Section("Input and settings", "What was read", parts)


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
    """The words that read this log again, less the author's folders and any learner's id."""
    if log is None:
        return "LOG"
    columns = {"learner", log.origin.columns.get("learner", "learner").casefold()}
    words, paths = list(log.origin.arguments), []
    while words and not words[0].startswith("--"):
        paths.append(words.pop(0))
    if not paths or _learners_among(log, paths):
        paths = ["LOG"]
    paths = [Path(path).name if Path(path).is_absolute() else path for path in paths]
    return shlex.join([*paths, *_without_ids(words, columns)])


def _without_ids(words: list[str], learner_columns: set[str]) -> Iterator[str]:
    for option, word in zip(["", *words], words, strict=False):
        column = word.partition("=")[0]
        named = option in ("--where", "--test", "--study")
        yield f"{column}=ID" if named and column.strip().casefold() in learner_columns else word


def _learners_among(log: AnswerLog, paths: list[str]) -> bool:
    stems = {part.partition(".")[0] for path in paths for part in Path(path).parts}
    return not stems.isdisjoint(log.names("learner"))


def exploring(checked: Description) -> Section:
    parts: list[Block] = []
    for block in exploring_blocks(checked):
        if isinstance(block, Heading):
            names = [name for start, name in _PAPER_TABLES.items() if block.text.startswith(start)]
            block = Heading(block.text + "".join(f": the paper's Table {name}" for name in names))
        parts.append(long_table(block) if isinstance(block, Table) else block)
    topics = checked.tables["topics"]["topic"]
    if len(topics):
        charts = [_volume(checked, topic) for topic in topics[: plots.MOST_PLOTTED]]
        parts += [
            Heading("Each item's difficulty and volume: the paper's Figure E1"),
            Charts(charts, small=True),
        ]
    directions = checked.tables.get("directions")
    if directions is not None and directions.height:
        parts += [
            Heading("Accuracy by direction: the paper's Figure E2"),
            Charts([_directions(directions, checked)]),
        ]
    return Section("The log", "A look at the log", parts)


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


def size_sentence(result: Description) -> str:
    log, files = result.log, len(result.origin.files)
    sentence = log_size(log) + (f", from {files:,} files." if files > 1 else ".")
    if log["accuracy"] is not None:
        sentence += f" Accuracy is {log['accuracy']:.3f}."
    if log["median_response_time"] is not None:
        sentence += f" The median response time is {log['median_response_time']:.1f} s."
    if result.roles["practice"] < sum(result.roles.values()):
        roles = (f"{count:,} {role}" for role, count in result.roles.items() if count)
        sentence += f" By role: {', '.join(roles)}."
    return sentence


def reading_blocks(result: Description) -> Iterator[Block]:
    """What was read and dropped."""
    log, origin = result.log, result.origin
    yield Heading("What was read")
    yield size_sentence(result)
    if origin.layout != "tutorlens":
        yield f"The layout is {origin.layout_title}."
    mapping = [[ours, yours] for ours, yours in origin.columns.items()]
    mapping += [
        [ours, f"none: {effect}"]
        for ours, effect in result.absent.items()
        if ours not in origin.columns
    ]
    yield Table(["Column", "Read from"], mapping, labels=2)
    if log["dropped"]:
        yield Table(["Dropped", "Rows"], [[why, f"{n:,}"] for why, n in log["dropped"].items()])
    else:
        yield "No row was dropped."
    yield from result.notes
    yield from (f"Warning: {warning}" for warning in result.warnings)


def exploring_blocks(result: Description) -> Iterator[Block]:
    """The audit paper's exploratory tables, for the largest topics."""
    topics = result.tables["topics"]["topic"]
    shown = {None, *topics.head(_MOST_TOPICS)}

    def table(name: str, title: str, style: str, columns: Mapping[str, str]) -> Iterator[Block]:
        if name in result.tables and result.tables[name].height:
            rows = [
                [
                    topic_title(result.log, row["topic"]) or "(all topics)",
                    *(_cell(row[key], style) for key in columns),
                ]
                for row in result.tables[name].iter_rows(named=True)
                if row["topic"] in shown
            ]
            yield Heading(title)
            yield Table(
                ["Topic", *columns.values()], rows[:60], labels=1 + ("direction" in columns)
            )

    counts = {name: name.capitalize() for name in ("answers", "learners", "items", "accuracy")}
    yield from table("topics", "Topics", ".3f", counts)
    if len(topics) > _MOST_TOPICS:
        yield f"These are the {_MOST_TOPICS} largest of {len(topics):,} topics; --json has all."
    yield from table(
        "item_difficulty",
        "Item difficulty (share of wrong answers)",
        ".2f",
        {"min": "Easiest", **_SPREAD, "max": "Hardest"},
    )
    yield from table(
        "response_times",
        "Response time (seconds, by percentile)",
        ".1f",
        {f"p{share}": f"{share}" for share in (*range(10, 100, 10), 95)},
    )
    yield from table(
        "answers_per_learner",
        "Answers per learner",
        ",.0f",
        {"min": "Fewest", **_SPREAD, "p95": "95th percentile", "max": "Most"},
    )
    yield from table(
        "difficulty_and_volume",
        "Difficulty against volume (above 0, harder items are asked more)",
        ",.2f",
        {"median_answers": "Median answers an item", "rank_correlation": "Rank correlation"},
    )
    yield from table(
        "directions",
        "Direction against correctness",
        ".3f",
        {"direction": "Direction", "answers": "Answers", "accuracy": "Accuracy"},
    )


def _cell(value: object, style: str) -> str:
    if isinstance(value, float):
        return format(value, style)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
