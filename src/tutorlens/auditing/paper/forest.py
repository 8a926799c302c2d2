"""A LightGBM model's score for every item at once, equal to its own prediction for each.

A tree has at most 32 leaves, so a set of them is one word. Each feature's value leaves some set
reachable, and a state reaches the intersection. An item picks out one leaf of that. Few such sets
occur in a tree, so the vector of item scores is worked out once per set and then only added.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tutorlens.auditing.paper.states import FEATURES, Floats
from tutorlens.compiled import kernel

LeafSets = NDArray[np.uint32]

_ALL_LEAVES = np.uint32(0xFFFFFFFF)
_LEAF_MODULUS = 37  # the 32 powers of two differ modulo 37, which turns a set of one into a place
_SLOT_BITS = 8
_FEATURES = len(FEATURES)  # the item is the model's next and last feature


@dataclass(frozen=True)
class Forest:
    thresholds: tuple[Floats, ...]  # for each feature, sorted; they cut it into bands
    band_leaves: LeafSets  # (trees, bands of every feature in turn)
    item_leaves: LeafSets  # (trees, items)
    leaf_values: Floats  # (trees, _LEAF_MODULUS)

    @property
    def tells_items_apart(self) -> bool:
        return bool((self.item_leaves != self.item_leaves[:, :1]).any())

    def raw_scores(self, features: Floats) -> Floats:
        """(states, items): the sum over trees, before any link function."""
        bands = np.empty(features.shape, dtype=np.uint32)
        first = 0
        for place, thresholds in enumerate(self.thresholds):
            bands[:, place] = first + np.searchsorted(thresholds, features[:, place])
            first += len(thresholds) + 1
        items = self.item_leaves.shape[1]
        scores = np.zeros((len(features), items))
        known_sets = np.empty(1 << _SLOT_BITS, dtype=np.uint32)
        known_scores = np.empty((1 << _SLOT_BITS, items))
        trees = (self.band_leaves, self.item_leaves, self.leaf_values)
        _add_trees(bands, *trees, known_sets, known_scores, scores)
        return scores


def read_forest(model_text: str, items: int) -> Forest:
    """Read `Booster.model_to_string()`, for a model fitted on data with no missing value."""
    trees = [
        dict(line.split("=", 1) for line in block.splitlines()[1:] if line)
        for block in model_text.split("end of trees")[0].split("\nTree=")[1:]
    ]
    leaf_values = np.zeros((len(trees), _LEAF_MODULUS))
    item_sets = []
    splits: list[tuple[int, int, float, int, int]] = []
    for number, tree in enumerate(trees):
        values = tree["leaf_value"].split()
        leaf_values[number, 2 ** np.arange(len(values)) % _LEAF_MODULUS] = list(map(float, values))
        splits += [(number, *split) for split in _splits(tree)]
        item_sets.append(_items_going_left(tree, items))
    table = np.array(splits).reshape(-1, 5)
    tree_of, feature = table[:, :2].T.astype(np.intp)
    not_left, not_right = ~table[:, 3:].T.astype(np.uint32)

    thresholds, band_leaves = [], []
    for place in range(_FEATURES):
        here = feature == place
        cuts, cut = np.unique(table[here, 2], return_inverse=True)
        above, below = np.full((2, len(trees), len(cuts) + 1), _ALL_LEAVES)
        np.bitwise_and.at(above, (tree_of[here], cut + 1), not_left[here])
        np.bitwise_and.at(below, (tree_of[here], cut), not_right[here])
        above = np.bitwise_and.accumulate(above, axis=1)
        below = np.bitwise_and.accumulate(below[:, ::-1], axis=1)[:, ::-1]
        thresholds.append(cuts)
        band_leaves.append(above & below)

    # Starting from the leaves that exist lets a tree with no split give its one value.
    item_leaves = np.empty((len(trees), items), dtype=np.uint32)
    on_item = np.flatnonzero(feature == _FEATURES)
    of_tree = np.split(on_item, np.searchsorted(tree_of[on_item], np.arange(1, len(trees))))
    for number, nodes in enumerate(of_tree):
        goes_left = item_sets[number][table[nodes, 2].astype(np.intp)]
        reachable = np.where(goes_left, not_right[nodes, None], not_left[nodes, None])
        leaves = 2 ** int(trees[number]["num_leaves"]) - 1
        item_leaves[number] = np.bitwise_and.reduce(reachable, axis=0, initial=leaves)
    return Forest(tuple(thresholds), np.hstack(band_leaves), item_leaves, leaf_values)


def _splits(tree: dict[str, str]) -> Iterator[tuple[int, float, int, int]]:
    """Each split's feature and threshold, and the sets of leaves to its left and right."""
    children = [list(map(int, tree[side].split())) for side in ("left_child", "right_child")]
    splits = len(children[0])
    # Leaf n is written as child -(n + 1), and a split's number is above its parent's.
    leaves = [0] * splits + [1 << leaf for leaf in range(splits, -1, -1)]
    for node in reversed(range(splits)):
        leaves[node] = leaves[children[0][node]] | leaves[children[1][node]]
    fields = (tree["split_feature"].split(), tree["threshold"].split(), *children)
    for feature, threshold, left, right in zip(*fields, strict=True):
        yield int(feature), float(threshold), leaves[left], leaves[right]


def _items_going_left(tree: dict[str, str], items: int) -> NDArray[np.uint8]:
    """(item splits, items). Such a split's threshold is its place here."""
    bounds = list(map(int, tree.get("cat_boundaries", "0").split()))
    words = list(map(int, tree.get("cat_threshold", "").split()))
    padded = np.zeros((len(bounds) - 1, items // 32 + 1), dtype="<u4")
    for row, start, end in zip(padded, bounds, bounds[1:], strict=False):
        row[: end - start] = words[start:end]
    return np.unpackbits(padded.view(np.uint8), axis=1, count=items, bitorder="little")


@kernel
def _add_trees(
    bands: NDArray[np.uint32],
    band_leaves: LeafSets,
    item_leaves: LeafSets,
    leaf_values: Floats,
    known_sets: LeafSets,
    known_scores: Floats,
    scores: Floats,
) -> None:
    for tree in range(len(leaf_values)):
        for slot in range(len(known_sets)):
            known_sets[slot] = 0
        for state in range(len(bands)):
            reached = band_leaves[tree, bands[state, 0]]
            for feature in range(1, _FEATURES):
                reached &= band_leaves[tree, bands[state, feature]]
            at = np.uint32(reached * np.uint32(0x9E3779B1)) >> np.uint32(32 - _SLOT_BITS)
            if known_sets[at] != reached:
                known_sets[at] = reached
                for item in range(scores.shape[1]):
                    leaf = np.uint32(reached & item_leaves[tree, item]) % np.uint32(_LEAF_MODULUS)
                    known_scores[at, item] = leaf_values[tree, leaf]
            for item in range(scores.shape[1]):
                scores[state, item] += known_scores[at, item]
