"""The pieces that a view is made of. They hold plain text, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns are names. The rest are figures, and align right."""


@dataclass(frozen=True)
class Command:
    """To be pasted, so it is never wrapped."""

    text: str


Block = str | Heading | Table | Command
"""A plain string is a paragraph."""


def topic_title(log: Mapping[str, Any], topic: str) -> str:
    """With the name that the log gives it. The id stays, since options and files take that."""
    name = log.get("topic_names", {}).get(topic)
    return f"{name} ({topic})" if name else topic
