"""Names and figures as people say them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
OPTION = re.compile(r"((?<!\S)(?:--[a-z][a-z-]*|-o\b)(?: (?!-)(?:'[^']*'|\S+))?)")
"""An option with its value, which stay on one line, to be pasted."""


def printable(text: str) -> str:
    """Names from a log must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def clipped(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def number(value: Any, style: str = ",.3f") -> str:
    return "-" if value is None else format(value, style)


def interval_text(value: float | None, low: float | None, high: float | None) -> str:
    return f"{number(value)} ({number(low)} to {number(high)})"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def joined(words: Sequence[str], most: int = 5) -> str:
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def log_size(log: Mapping[str, Any]) -> str:
    return joined([counted(log[f"{name}s"], name) for name in ("row", "learner", "item", "topic")])


def dropped_sentence(log: Mapping[str, Any]) -> str:
    dropped = "; ".join(f"{count:,} {reason}" for reason, count in log["dropped"].items())
    return f"Rows left out: {dropped}." if dropped else ""


def topic_title(log: Mapping[str, Any], topic: str) -> str:
    """With the name that the log gives it. The id stays, since options and files take that."""
    name = log.get("topic_names", {}).get(topic)
    return f"{name} ({topic})" if name else topic
