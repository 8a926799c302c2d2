"""Open a rule file of any kind, written by this or an earlier release."""

import importlib
import json
import os

from pydantic import ValidationError

from tutorlens.errors import InputError
from tutorlens.files import open_input
from tutorlens.mastery.rule import FORMAT_VERSION, Rule, first_problem

_KINDS = {
    "default": ("tutorlens.mastery.default.rule", "DefaultRule"),
    "paper": ("tutorlens.mastery.paper.rule", "PaperRule"),
}
_LARGEST_FILE = 256 * 2**20
_REMAKE = "Restore it, or make it again with `tutorlens mastery fit` or `mastery solve`."


def load_rule(path: str | os.PathLike[str]) -> Rule:
    """Read the file that `Rule.save`, `mastery fit` or `mastery solve` wrote."""
    try:
        with open_input(path, "rule") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read the rule {path}: {error.strerror or error}.") from None
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path} is over 256 MB, which no rule file is. Give the rule's file.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole JSON rule file ({error}). {_REMAKE}") from None

    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a rule file: it has no valid format_version. {_REMAKE}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade tutorlens."
        )
    kind = document.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(f"{path} has kind {kind!r}, not {' or '.join(_KINDS)}. {_REMAKE}")
    module, name = _KINDS[kind]
    try:
        return getattr(importlib.import_module(module), name).model_validate(document)
    except ValidationError as error:
        raise InputError(f"The rule {path} is damaged: {first_problem(error)}. {_REMAKE}") from None


def as_rule(rule: object) -> Rule:
    """A rule from itself, from the result of `fit` or `solve`, or from its file."""
    rule = getattr(rule, "rule", rule)
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, str | os.PathLike):
        return load_rule(rule)
    raise InputError(f"rule: found a {type(rule).__name__}. Give a rule, or its file's path.")
