"""What a tutor always teaches before what: prerequisites, and order that nothing explains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from tutorlens.errors import InputError
from tutorlens.log import cells
from tutorlens.model.catalogue import TopicItems
from tutorlens.model.sequences import Floats, Mask, Places, Sequences
from tutorlens.policies.supplied import read_columns

MISSED_CHANCES = 12.0
"""Something was barred where it should have come this many times: by chance, 1 in 160,000."""
_STRAYS = 0.02
"""The share of learners who may break a rule, as by a teacher's override."""
_FEWEST_ENTRANTS = 20
_MOST_CONCEPTS = 200
_ALIKE_EASE = 0.3
"""Logits within which a tutor that matches difficulty to level would take one item for another."""
_NEARLY_ALL, _AS_READILY = 0.9, 0.75
_NAMES = ("item", "concept", "skill", "topic")
_NEEDS = ("prerequisite", "prerequisites", "requires", "needs", "after")


@dataclass(frozen=True)
class Prerequisites:
    file: str
    pairs: Sequence[tuple[str, str]]
    """An item or concept, and one that must come before it."""

    def require_known(self, items: pl.DataFrame) -> None:
        """`items` has the log's `topic`, `item` and `concept`."""
        known, topics = {*items["item"], *items["concept"]}, set(items["topic"])
        for name in (name for pair in self.pairs for name in pair if name in topics - known):
            raise InputError(
                f"{self.file} names the topic {name!r}, and a policy chooses within one topic. To "
                "choose across them, read it as a concept: --column concept=NAME --column topic="
            )
        if unknown := [name for pair in self.pairs for name in pair if name not in known]:
            raise InputError(
                f"{self.file} names {unknown[0]!r}, which is no item or concept of the log. Ids "
                "are text, so 007 is not 7."
            )


def read_prerequisites(file: str) -> Prerequisites:
    columns = read_columns(file, "table of prerequisites", _NAMES, _NEEDS)
    pairs = dict.fromkeys(zip(*map(cells.names, columns), strict=True))
    return Prerequisites(file, [(name, need) for name, need in pairs if name and need])


@dataclass(frozen=True)
class Gate:
    """Some items open once a learner has done as much of others as the log's learners had."""

    name: str
    needs: str
    inferred: bool
    items: Places
    needed: Places
    least: Floats  # of each of `_counts`
    sharp: bool = True
    """Whether that much is also enough. If not, only having met the items shows them open."""

    def facts(self) -> dict[str, Any]:
        return {"item": self.name, "prerequisite": self.needs, "inferred": self.inferred}


class Barrier:
    """Many gates at once: a course of n concepts has up to n², which share n prerequisites."""

    def __init__(self, gates: Sequence[Gate], items: int) -> None:
        by_name, needed = _by_name(gates), {gate.needs: gate.needed for gate in gates}
        gates = [gate for own in by_name.values() for gate in own]
        places = {need: place for place, need in enumerate(needed)}
        self._needed = _members(list(needed.values()), items)
        self._guarded = _members([own[0].items for own in by_name.values()], items)
        self._need = np.array([places[gate.needs] for gate in gates])
        self._least = np.array([gate.least for gate in gates]).T[..., None]
        self._firsts = np.cumsum([0, *map(len, by_name.values())])[:-1]
        self._sharp = np.array([[own[0].sharp] for own in by_name.values()])

    def keeps_back(self, shown: Floats, right: Floats, *, as_logged: bool) -> Mask:
        """From each learner's counts. All three are (learners, items)."""
        counts = _counts(*(np.ascontiguousarray(one.T, np.float32) for one in (shown, right)))
        progress = np.array([self._needed @ one for one in counts])
        met = (progress[:, self._need] >= self._least).all(axis=0)
        done = np.logical_and.reduceat(met, self._firsts) & (self._sharp | (not as_logged))
        shut = ~done & (self._guarded @ counts[0] == 0)
        return (self._guarded.T @ shut.astype(np.float32)).T > 0


def _members(groups: Sequence[Places], items: int) -> csr_array:
    members, edges = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
    return csr_array((np.ones(len(members), np.float32), members, edges), (len(groups), items))


def _by_name(gates: Sequence[Gate]) -> dict[str, list[Gate]]:
    by_name: dict[str, list[Gate]] = {}
    for gate in gates:
        by_name.setdefault(gate.name, []).append(gate)
    return by_name


def _counts(shown: Floats, right: Floats) -> tuple[Floats, ...]:
    """What adds up to showings, right answers, items met and items got right."""
    return shown, right, np.minimum(shown, 1), np.minimum(right, 1)


def find_order(
    line: Sequences, topic: TopicItems, ease: Floats, given: Prerequisites | None
) -> tuple[list[Gate], Floats]:
    """A topic's gates, and `Eligibility.earliest`. `line` has its rows, with its own item codes."""
    concepts: dict[str, list[int]] = {}
    for place, concept in enumerate(topic.concepts):
        if concept is not None:
            concepts.setdefault(concept, []).append(place)
    adapts = _follows_level(line, ease)
    if given is None:
        gates = list(_inferred_gates(line, concepts, ease, adapts))
    else:
        groups = {name: [place] for place, name in enumerate(topic.items)} | concepts
        gates = [
            _gate(line, name, need, groups, inferred=False)
            for name, need in given.pairs
            if name in groups and need in groups
        ]
    earliest = _unexplained_order(line, ease, adapts)
    by_name = _by_name(gates)
    for gate in gates:
        earliest[gate.items] = 0
    sharp = {name: len(own[0].items) == 1 or _is_sharp(line, own) for name, own in by_name.items()}
    return [replace(gate, sharp=sharp[gate.name]) for gate in gates], earliest


def _follows_level(line: Sequences, ease: Floats) -> bool:
    """Whether questions get easier across a miss, by three standard errors.

    A course that only gets harder as it goes is no match of difficulty to level.
    """
    missed = np.flatnonzero((line.correct[1:-1] == 0) & (line.learner[:-2] == line.learner[2:]))
    easing = ease[line.item[missed + 2]] - ease[line.item[missed]]
    return bool(easing.sum() > 3 * np.linalg.norm(easing))


def _gate(
    line: Sequences, name: str, need: str, groups: dict[str, list[int]], *, inferred: bool
) -> Gate:
    items, needed = np.array(groups[name]), np.array(groups[need])
    own = line.take(np.isin(line.item, [*items, *needed]))
    entering = np.isin(own.item, items)
    before = ~entering & (own.earlier_sum(1.0 * entering) == 0)
    entrants = np.unique(own.learner[entering])
    before &= np.isin(own.learner, entrants)
    cell = np.searchsorted(entrants, own.learner[before]) * len(needed)
    cell += np.searchsorted(needed, own.item[before])
    shown, right = (
        np.bincount(cell, weights, len(entrants) * len(needed)).reshape(-1, len(needed))
        for weights in (None, own.correct[before] == 1)
    )
    least = np.array([1, 0, 1, 0])
    if len(entrants):
        done = np.sum(_counts(shown, right), axis=2).T
        # Every count is taken as its lowest, once the few who skipped the gate are left out.
        kept = (done >= np.quantile(done, _STRAYS, axis=0, method="lower")).all(axis=1)
        least = np.maximum(done[kept].min(axis=0), least)
    return Gate(name, need, inferred, items, needed, least)


def _is_sharp(line: Sequences, gates: Sequence[Gate]) -> bool:
    """Whether a concept comes as readily once its gates seem open as just after it has begun."""

    def so_far(counted: Mask) -> Places:
        before = np.cumsum(counted) - counted
        return before - before[line.learner_start]

    seems_open, within = np.ones(len(line), bool), np.isin(line.item, gates[0].items)
    counts = np.ones(len(line), bool), line.correct == 1, line.first_showing, _first_right(line)
    for gate in gates:
        needed = np.isin(line.item, gate.needed)
        for counted, least in zip(counts, gate.least, strict=True):
            seems_open &= so_far(needed & counted) >= least
    asked = so_far(within)
    waiting, begun = within[seems_open & (asked == 0)], within[asked == 1]
    return bool(waiting.sum() * len(begun) >= _AS_READILY * begun.sum() * len(waiting))


def _inferred_gates(
    line: Sequences, concepts: dict[str, list[int]], ease: Floats, adapts: bool
) -> Iterator[Gate]:
    """Between whole concepts, where nearly everyone meets one first, and not for being easier."""
    if not 1 < len(concepts) <= _MOST_CONCEPTS:
        return
    names, code = list(concepts), np.full(len(ease), len(concepts))
    for place, items in enumerate(concepts.values()):
        code[items] = place
    learner = np.repeat(np.arange(len(line.starts) - 1), np.diff(line.starts))
    entered = np.full((learner[-1] + 1, len(names) + 1), np.inf)
    np.minimum.at(entered, (learner, code[line.item]), np.arange(len(line)))
    entered = entered[:, :-1]
    follows = np.zeros((len(names), len(names)), bool)
    for later in range(len(names)):
        entrants = entered[np.isfinite(entered[:, later])]
        if len(entrants) >= _FEWEST_ENTRANTS:
            follows[later] = (entrants < entrants[:, [later]]).mean(axis=0) >= 1 - _STRAYS
    through_another = follows.astype(int) @ follows > 0
    for later, earlier in zip(*np.nonzero(follows & ~through_another), strict=True):
        gate = _gate(line, names[later], names[earlier], concepts, inferred=True)
        own, other = ease[gate.items], ease[gate.needed]
        apart = abs(own.mean() - other.mean()) > own.std() + other.std()
        # A tutor that climbs through difficulties passes a concept by, and does not finish it.
        if not (adapts and apart) or gate.least[2] == len(gate.needed):
            yield gate


def _unexplained_order(line: Sequences, ease: Floats, adapts: bool) -> Floats:
    items, new = len(ease), line.first_showing
    item, learners = line.item[new], np.bincount(line.item[new], minlength=items)
    both, waits = np.zeros((items, 2)), np.zeros(items, bool)
    for column, counted in enumerate((new, _first_right(line))):
        done = line.earlier_sum(1.0 * counted)[new]
        firsts = pl.DataFrame({"item": item, "done": done}).group_by("item")
        lowest = firsts.agg(pl.col("done").quantile(_STRAYS, "lower"))
        both[lowest["item"], column] = lowest["done"]
        by_chance = learners * np.searchsorted(np.sort(done), both[:, column]) / len(done)
        waits |= by_chance > MISSED_CHANCES + 2 * _STRAYS * learners
    if not waits.any() or _is_a_deck(line):
        return 0 * both
    earliest = both[:, 0]
    # Matching difficulty to level would make items of like ease wait alike.
    order = np.flatnonzero(learners >= _FEWEST_ENTRANTS)
    order = order[np.argsort(ease[order])]
    low, high = (np.searchsorted(ease[order], ease + side * _ALIKE_EASE) for side in (-1, 1))
    sooner = np.zeros(items)
    for one in np.flatnonzero(waits & (high > low)):
        sooner[one] = earliest[one] - np.quantile(earliest[order[low[one] : high[one]]], 0.25)
    explained = adapts and bool(sooner[waits].sum() < earliest[waits].sum() / 3)
    return both * (waits & (not explained))[:, None]


def _is_a_deck(line: Sequences) -> bool:
    """Cards that are mostly reviewed, and come in one order whether or not the last was learned.

    Such a tutor takes them to be independent, and the log shows new cards after unlearned ones.
    """
    new = line.first_showing
    if new.mean() > 0.5:
        return False
    rows = np.flatnonzero(new)
    goes_on = np.diff(line.learner[rows]) == 0
    earlier, later = rows[:-1][goes_on], rows[1:][goes_on]
    steps = pl.DataFrame({"earlier": line.item[earlier], "later": line.item[later]})
    usual = steps.group_by("earlier", "later").len().group_by("earlier").max()["len"].sum()
    unlearned = line.earlier_sum(1.0 * new - _first_right(line))[later]
    return bool(usual >= _NEARLY_ALL * len(later) and (unlearned == 0).mean() < _NEARLY_ALL)


def _first_right(line: Sequences) -> Mask:
    first = line.correct == 1
    first[first] = line.take(first).first_showing
    return first
