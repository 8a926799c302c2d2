"""Ways of choosing an item. A new built-in policy is one function and one line in `_PLAIN`."""

import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.files import protect
from tutorlens.policies.histories import Histories
from tutorlens.policies.scheduling import SavedChoices
from tutorlens.policies.selector import load_policy
from tutorlens.policies.supplied import ItemWeights, checked_probabilities, read_weights

Scores = NDArray[Any]
DEFAULT_POLICIES = ("uniform", "least-practised", "easiest", "hardest", "target:0.75")


@dataclass(frozen=True)
class Policy:
    name: str
    doing: str  # the subject of a sentence: "Choosing at random"
    prefer: Callable[[Histories], Scores]  # non-negative, and 0 wherever not eligible

    def probabilities(self, histories: Histories) -> NDArray[np.float32]:
        """Rows sum to 1. Where the policy wants no eligible item, it takes any of them."""
        wanted = self.prefer(histories).astype(np.float32)
        total = wanted.sum(axis=1, keepdims=True)
        if not total.all():
            wanted = np.where(total > 0, wanted, histories.eligible)
            total = wanted.sum(axis=1, keepdims=True)
        wanted /= total
        return wanted

    def require_known_items(self, items: Mapping[str, Collection[str]]) -> None:
        if isinstance(self.prefer, ItemWeights | SavedChoices):
            self.prefer.require_known_items(items)


def _lowest(cost: Scores, histories: Histories) -> Scores:
    """The eligible items of least cost, which then share the probability."""
    cost = cost if histories.eligible.all() else np.where(histories.eligible, cost, np.inf)
    return cost == cost.min(axis=1, keepdims=True)


def _uniform(histories: Histories) -> Scores:
    return histories.eligible


def _least_practised(histories: Histories) -> Scores:
    return _lowest(histories.answers, histories)


def _easiest(histories: Histories) -> Scores:
    return _lowest(-histories.success, histories)


def _hardest(histories: Histories) -> Scores:
    return _lowest(histories.success, histories)


def _nearest(target: float, histories: Histories) -> Scores:
    return _lowest(np.abs(histories.success - target), histories)


_PLAIN = {
    "uniform": ("Choosing at random", _uniform),
    "least-practised": ("Choosing the least practised item", _least_practised),
    "easiest": ("Choosing the easiest item", _easiest),
    "hardest": ("Choosing the hardest item", _hardest),
}


def policy_of(wish: str | Callable[[Histories], Any]) -> Policy:
    """A policy from its name on the command line, or from a function."""
    if callable(wish):
        return _from_function(getattr(wish, "__name__", "custom"), wish)
    if wish in _PLAIN:
        return Policy(wish, *_PLAIN[wish])
    kind, _, detail = wish.partition(":")
    if kind == "target":
        target = _success_rate(wish, detail)
        return Policy(wish, f"Aiming for {100 * target:g}% success", partial(_nearest, target))
    if kind == "weights" and detail:
        return Policy(wish, f"Choosing by the weights in {detail}", read_weights(detail))
    if kind == "file" and detail:
        return Policy(
            wish, f"Choosing by the policy in {detail}", SavedChoices(load_policy(detail))
        )
    if kind == "python" and ":" in detail:
        return _from_function(wish, _imported(wish, *detail.rsplit(":", 1)))
    raise InputError(
        f"There is no policy {wish!r}. Choose among {', '.join(_PLAIN)}, target:0.75, "
        "weights:FILE, file:POLICY and python:module:function."
    )


def _from_function(name: str, function: Callable[[Histories], Any]) -> Policy:
    return Policy(name, f"Choosing by {name}", partial(checked_probabilities, name, function))


def _success_rate(wish: str, text: str) -> float:
    try:
        target = float(text)
    except ValueError:
        target = np.nan
    if not 0 < target < 1:
        raise InputError(f"The policy {wish!r} needs a success rate between 0 and 1: target:0.75.")
    return target


def _imported(wish: str, module: str, name: str) -> Callable[[Histories], Any]:
    try:
        source = importlib.import_module(module)
        function = getattr(source, name)
    except Exception as error:
        raise InputError(
            f"Cannot load the policy {wish!r}: {type(error).__name__}: {error}. Name a module that "
            "Python can import from here, without .py, and a function in it."
        ) from error
    if file := getattr(source, "__file__", None):
        protect(file, "policy")
    return function
