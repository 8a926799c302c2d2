"""What `check` shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tutorlens.report.about_log import exploring_blocks, reading_blocks, size_sentence
from tutorlens.report.blocks import Block, Command, Heading, Page, Table
from tutorlens.report.terminal import within_a_screen
from tutorlens.report.wording import clipped, dropped_sentence, joined, topic_title

if TYPE_CHECKING:
    from tutorlens.checking import CheckResult

_MOST_RENAMED = 8


def blocks(result: "CheckResult") -> list[Block]:
    columns, log = result.origin.columns, result.log
    layout = f"The layout is {result.origin.layout_title}." * (result.origin.layout != "tutorlens")
    read = [size_sentence(result), layout, dropped_sentence(log) or "No row was dropped."]
    renamed = [[ours, clipped(yours, 60)] for ours, yours in columns.items() if ours != yours]
    mapping: list[Block] = []
    if len(renamed) > _MOST_RENAMED:
        read.append(f"Columns: {', '.join(map(' from '.join, renamed))}.")
    elif renamed:
        mapping.append(Table(["Column", "Read from"], renamed, labels=2))
    if same := [ours for ours, yours in columns.items() if ours == yours]:
        read.append(f"Read under their own names: {joined(same, len(same))}.")
    notes = [*(f"Warning: {warning}" for warning in result.warnings), *result.notes]
    notes.sort(key=lambda note: not (note.startswith("Warning") or "add --" in note))
    if log["topics"] > 1:
        largest = (topic_title(log, topic) for topic in result.tables["topics"]["topic"][:3])
        notes.append(f"The largest topics are {joined([clipped(one) for one in largest])}.")
    notes += [
        f"Without {ours}: {effect}."
        for ours, effect in result.absent.items()
        if ours not in columns
    ]
    return within_a_screen(
        [*_questions(result), " ".join(filter(None, read)), *mapping],
        notes,
        "--json has every note, and tables of topics, items and response times.",
    )


def page(result: "CheckResult", log: Any, described: Any) -> Page:
    parts = [*_questions(result), *reading_blocks(result), *exploring_blocks(result)]
    return Page("Log check", parts)


def _questions(result: "CheckResult") -> Iterator[Block]:
    yield Heading("What this log can answer")
    for question in result.questions:
        verdict = "Yes." if question.answerable else "No."
        yield f"{question.question} {verdict} {clipped(question.reason, 240)}".strip()
        if question.command:
            yield Command(question.command)
