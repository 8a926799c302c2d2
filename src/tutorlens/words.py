"""Amounts in plain words, for sentences that are part of a result."""

import re
from collections.abc import Sequence

_FIGURE = re.compile(r"(?<![\w.])(?:\d{4}-\d\d-\d\d|\d+(?:,\d{3})*(?:\.\d+)?)\b")


def duration(seconds: float) -> str:
    units = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
    size, unit = next((one for one in units if seconds >= one[0]), units[-1])
    amount = f"{seconds / size:.3g}"
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def kind_of(sentence: str) -> str:
    """The same for sentences that differ only in their figures."""
    return _FIGURE.sub("#", sentence)


def as_one(alike: Sequence[str]) -> str:
    """Sentences of one kind as one, with the span of each figure."""
    figures = zip(*map(_FIGURE.findall, alike), strict=True)

    def span(_: re.Match[str]) -> str:
        seen = sorted(set(next(figures)), key=lambda one: float(re.sub("[,-]", "", one)))
        return " or ".join(seen) if len(seen) <= 2 else f"{seen[0]} to {seen[-1]}"

    return _FIGURE.sub(span, alike[0])
