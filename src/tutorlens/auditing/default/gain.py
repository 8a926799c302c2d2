"""What one question adds to the items known after a delay, by the knowledge model.

It is the chance of a right open answer after the delay, averaged over how the question goes, less
that chance had the question not been asked. It counts the item itself and the rest of its concept,
for which one of them stands in. What any question adds to general skill is left out: it is the
same for every policy, and a log cannot tell it from who keeps practising.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.learners.history import History, Supposed
from tutorlens.learners.knowledge import KnowledgeModel
from tutorlens.learners.regression import DRAWS, Singles
from tutorlens.learners.timeline import Codes, Floats, Places
from tutorlens.policies.eligibility import Eligibility


@dataclass(frozen=True)
class Gain:
    mean: Singles  # (rows, candidates)
    plain: Singles  # by the regression alone
    errors: Floats  # (candidates, DRAWS) in the sum over rows


def expected_gain(
    history: History,
    knowledge: KnowledgeModel,
    eligibility: Eligibility,
    rows: Places,
    *,
    item: Codes,
    guess: Singles,
    success: Singles,
    delay: float,
    luck: Floats,
) -> Gain:
    """For (rows, candidates) items, asked with that chance of a `guess` and of `success`."""
    gain = Gain(np.zeros_like(success), np.zeros_like(success), np.zeros((item.shape[1], DRAWS)))
    sibling, siblings = _draw_siblings(history.traits.concept, eligibility.pool, item, luck)
    lucky = guess.astype(np.float64)
    futures = (
        (None, np.full_like(success, -1)),
        (Supposed(item, np.zeros_like(lucky), lucky), 1 - success),
        (Supposed(item, np.ones_like(lucky), lucky), success),
    )
    for tested, count in ((item, np.float32(1)), (sibling, siblings)):
        for supposed, share in futures if count.any() else ():
            weight = share * count
            for span, features in history.describe(rows, tested, delay=delay, supposed=supposed):
                shape = features.shape[:2]
                design, known = knowledge.predict(
                    features.reshape(-1, features.shape[2]), tested[span].ravel()
                )
                gain.mean[span] += weight[span] * known.mean.reshape(shape)
                gain.plain[span] += weight[span] * known.plain.reshape(shape)
                gain.errors[:] += knowledge.model.regression.errors(
                    design, tested[span], weight[span] * known.slope.reshape(shape)
                )
    return gain


def _draw_siblings(concept: Codes, pool: Codes, item: Codes, luck: Floats) -> tuple[Codes, Singles]:
    """Another item of each item's concept and pool, and how many there are."""
    alone = -1 - np.arange(len(concept))
    family = np.where(concept >= 0, concept.astype(np.int64) * (len(pool) + 1) + pool + 1, alone)
    order = np.argsort(family, kind="stable").astype(np.int32)
    first = np.searchsorted(family[order], family)
    size = np.searchsorted(family[order], family, "right") - first
    rank = np.argsort(order) - first
    onward = 1 + (luck[:, None] * (size[item] - 1)).astype(np.int64)
    sibling = order[first[item] + (rank[item] + onward) % size[item]]
    return sibling, (size[item] - 1).astype(np.float32)
