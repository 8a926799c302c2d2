"""An arm for each learner, with nothing to store."""

import math
from bisect import bisect
from collections.abc import Iterable, Mapping
from hashlib import sha256
from itertools import accumulate

from tutorlens.errors import InputError


def assign(
    learner: object,
    experiment: str,
    arms: Iterable[str] | Mapping[str, float] = ("control", "treatment"),
) -> str:
    """The same arm for the same learner and experiment, on every machine and in every release.

    Args:
        learner: The learner's id, or their class's to assign whole classes. 7 and "7" are one id.
        experiment: Its name. Another name gives an independent split.
        arms: Their names, or each name's share. Their order does not matter.
    """
    if isinstance(learner, float) and learner.is_integer():
        learner = int(learner)
    name = str(learner).strip()
    if learner is None or not name or (isinstance(learner, float) and math.isnan(learner)):
        raise InputError(f"An arm needs a learner's id, and got {learner!r}.")
    if not isinstance(experiment, str) or not experiment.strip():
        raise InputError(f"An arm needs the experiment's name, and got {experiment!r}.")
    shares = shares_of(arms)
    digest = sha256(f"{experiment}\n{name}".encode()).digest()
    place = int.from_bytes(digest[:6]) / 2**48
    return list(shares)[bisect(list(accumulate(shares.values()))[:-1], place)]


def shares_of(arms: Iterable[str] | Mapping[str, float]) -> dict[str, float]:
    """In order of name, and adding up to 1."""
    names = [arms] if isinstance(arms, str) else list(arms)
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"An experiment needs two or more different arms, and got {names!r}.")
    sizes = {name: arms[name] if isinstance(arms, Mapping) else 1 for name in sorted(names)}
    if not all(isinstance(size, int | float) and 0 < size < math.inf for size in sizes.values()):
        raise InputError(f"Each arm's share must be a number above 0, and got {sizes!r}.")
    return {name: size / sum(sizes.values()) for name, size in sizes.items()}
