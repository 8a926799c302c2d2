"""The log behind a report: what was read, and how, without naming a learner."""

import shlex
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.report.blocks import Heading, Table
from tutorlens.report.html.pieces import Piece, Section
from tutorlens.report.views.check import reading_blocks
from tutorlens.report.wording import counted, log_size, number


def provenance(
    summary: Mapping[str, Any],
    notes: tuple[str, ...],
    settings: Mapping[str, Any],
    log: AnswerLog | None,
    checked: Description | None,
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
