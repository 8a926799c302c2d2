"""Sums and shrinkage over the catalogue's tree."""

from functools import cached_property

import numpy as np
from scipy import sparse

from tutorlens.model import equations as eq
from tutorlens.model.sequences import Codes, Floats


class Tree:
    def __init__(self, paths: Codes) -> None:
        nodes = int(paths[-1, eq.ITEM]) + 1
        self.items = slice(int(paths[0, eq.ITEM]), nodes)
        self.level, self.parent = np.zeros((2, nodes), np.int64)
        above = paths[:, 0]
        for level in (eq.TOPIC, eq.CONCEPT, eq.ITEM):
            has = paths[:, level] >= 0
            self.level[paths[has, level]], self.parent[paths[has, level]] = level, above[has]
            above = np.where(has, paths[:, level], above)
        self._spans = [
            slice(*np.searchsorted(self.level, [level, level + 1])) for level in range(1, 4)
        ]
        item, place = np.nonzero(paths >= 0)
        self._members = sparse.csr_array(
            (np.ones(len(item)), (paths[item, place], item)), (nodes, len(paths))
        )

    @cached_property
    def to_parent(self) -> sparse.csr_array:
        """Multiplying by this adds each node's children up."""
        nodes = len(self.level)
        children = np.arange(1, nodes)
        return sparse.csr_array((np.ones(nodes - 1), (self.parent[1:], children)), (nodes, nodes))

    def totals(self, by_item: Floats) -> Floats:
        """For each node, the sum over its items."""
        return self._members @ by_item

    def inherited(self, effects: Floats) -> Floats:
        """For each node, the sum of its own effect and those above it."""
        total = effects.copy()
        for span in self._spans:
            total[span] += total.take(self.parent[span], axis=0)
        return total

    def shrunk(self, precision: Floats, evidence: Floats, variance: Floats) -> Floats:
        """Each node's effect, from Gaussian `evidence` (items, any) of the items' totals.

        `variance` is each effect's prior. The root has none.
        """
        own, heard = np.zeros(len(self.level)), np.zeros((len(self.level), evidence.shape[1]))
        own[self.items], heard[self.items] = precision, evidence
        for span in reversed(self._spans):
            shrink = 1 / (1 + variance[span] * own[span])
            upward = self.to_parent[:, span]
            own += upward @ (shrink * own[span])
            heard += upward @ (shrink[:, None] * heard[span])
        total = heard / (own[0] + 1e-9)
        for span in self._spans:
            total[span] = eq.descend(
                total[self.parent[span]], 0, variance[span, None], own[span, None], heard[span]
            )[0]
        total[1:] -= total[self.parent[1:]]
        return total
