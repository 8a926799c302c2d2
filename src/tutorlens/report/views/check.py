"""What `check` shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tutorlens.report.about_log import exploring_blocks, reading_blocks
from tutorlens.report.blocks import Block, Command, Heading

if TYPE_CHECKING:
    from tutorlens.checking import CheckResult


def blocks(result: "CheckResult") -> Iterator[Block]:
    yield from reading_blocks(result)
    yield Heading("What this log can answer")
    for question in result.questions:
        verdict = "Yes." if question.answerable else "No."
        yield f"{question.question} {verdict} {question.reason}".strip()
        if question.command:
            yield Command(question.command)
    yield from exploring_blocks(result)
