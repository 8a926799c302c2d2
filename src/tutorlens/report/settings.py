"""A result's settings as people say them, and without the author's folders."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from tutorlens.report.audit.wording import policy_title
from tutorlens.words import duration

_SHARE = "{:.0%}".format
_SETTINGS: dict[str, tuple[str, Callable[[Any], str] | None]] = {
    "policies": ("Ways of choosing", policy_title),
    "rewards": ("Outcomes", None),
    "top": ("Largest topics audited", None),
    "repeats": ("Repeats", lambda value: "as the log shows" if value == "auto" else str(value)),
    "same_within": ("A difference counts as none within", None),
    "time_limit": ("Time limit for an answer", duration),
    "delay": ("Learning is counted after", duration),
    "horizon": ("Questions changed in a row", None),
    "action": ("A policy chooses the", None),
    "sweep": ("Swept over", None),
    "by": ("Split by", None),
    "covariates": ("Further columns allowed for", None),
    "holdout": ("Learners held out to check the models", _SHARE),
    "resample": ("Ranges come from resampling", None),
    "seed": ("Random seed", None),
    "explore": ("Questions drawn at random", _SHARE),
    "minutes": ("Minutes in a course", None),
    "control": ("Control arm", None),
    "unit": ("Assigned by", None),
    "shares": ("Planned shares of the arms", None),
    "max_questions": ("Most questions asked", None),
}
_PATH = re.compile(r"(?:file:|weights:)?(?P<path>.+)")


def setting_rows(settings: Mapping[str, Any]) -> Iterator[list[str]]:
    for name, value in settings.items():
        label, say = _SETTINGS.get(name, (name.replace("_", " ").capitalize(), None))
        if values := _each(value):
            yield [label, ", ".join(map(say or _plain, values))]


def short_paths(settings: Mapping[str, Any]) -> dict[str, str]:
    """Each full path among the settings, to its file's name: a page is meant to be forwarded."""
    named = (settings.get(name) for name in ("policies", "prerequisites", "rule", "model"))
    found = (_PATH.match(str(one)) for value in named for one in _each(value))
    paths = {one["path"]: PurePath(one["path"]) for one in found if one}
    names = Counter(path.name for path in paths.values())
    return {
        text: str(PurePath(*path.parts[-1 - (names[path.name] > 1) :]))
        for text, path in paths.items()
        if path.is_absolute()
    }


def _each(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [f"{name}: {_plain(one)}" for name, one in value.items()]
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)
