"""What `content` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.results import Record, Result

ACTIONS = {
    "miskeyed": "Check the answer key and the wording.",
    "uninformative": "Look for a wrong key or a second right answer; else rewrite or retire it.",
    "unanswerable": "Check the key and the accepted formats, and that the course teaches this.",
    "changed": "Find what was edited or released then.",
    "slow": "Shorten or split it, unless it is meant to be long.",
    "trivial": "Drop it or make it harder, unless it is a warm-up.",
    "no_learning": "Unless it is a test, check the feedback and that the items share one skill.",
    "wheel_spinning": "Offer teaching or a prerequisite in place of more questions.",
    "already_known": "Let learners test out of it.",
}
"""What to do about each kind of flag."""
_TABLES = ("flags", "items", "topics")


@dataclass(frozen=True)
class Flag(Record):
    topic: str
    item: str | None
    kind: str
    sentence: str
    action: str
    learners: int
    """Those affected."""
    hours: float | None
    """Their time that is at stake. None without response times."""
    evidence: Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class ContentResult(Result):
    view = "content"

    flags: tuple[Flag, ...]
    """The most costly first: by hours, or without response times by learners."""
    items: pl.DataFrame
    topics: pl.DataFrame
    curves: pl.DataFrame
    """Each topic's share right by `opportunity`, `raw` and `corrected`."""
    levels: pl.DataFrame
    """Each flagged item's share right by its learners' `level`, and a sound item's."""
    settings: Mapping[str, Any]
    log: Mapping[str, Any]
    limits: tuple[str, ...]
    """What this log could not be checked for."""
    notes: tuple[str, ...]

    def to_polars(self, table: str = "flags") -> pl.DataFrame:
        """`flags`, `items` or `topics`."""
        if table not in _TABLES:
            raise InputError(f"There is no table {table!r}. Use one of: {', '.join(_TABLES)}.")
        if table != "flags":
            return getattr(self, table)
        schema = dict.fromkeys(("topic", "item", "kind", "sentence", "action"), pl.String())
        kinds = {**schema, "learners": pl.Int64(), "hours": pl.Float64()}
        return pl.DataFrame({name: [flag[name] for flag in self.flags] for name in kinds}, kinds)

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "flags": [flag.to_dict() for flag in self.flags],
            "checked": int(self.items["checked"].sum()),
            "unchecked": int((~self.items["checked"]).sum()),
            **{name: getattr(self, name).to_dicts() for name in (*_TABLES[1:], "curves", "levels")},
            "settings": dict(self.settings),
            "notes": [*self.limits, *self.notes],
        }


def flag_of(
    row: Mapping[str, Any],
    kind: str,
    sentence: str,
    evidence: Mapping[str, Any],
    *,
    learners: float,
    seconds: float | None,
) -> Flag:
    """Figures are rounded, since their last digits depend on the order in which shards add up."""
    figures = {
        key: round(one, 4) if isinstance(one, float) else one for key, one in evidence.items()
    }
    hours = round(seconds / 3600, 4) if seconds else None
    topic, item = row["topic"], row.get("item")
    return Flag(topic, item, kind, sentence, ACTIONS[kind], round(learners), hours, figures)
