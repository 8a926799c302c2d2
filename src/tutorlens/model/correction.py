"""A small network on what the latent model leaves over. It serves prediction alone."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Floats, Places, Sequences
from tutorlens.stats.network import Network, Singles, train_network

_FEWEST_ANSWERS, _MOST_ROWS = 2000, 400_000
_BATCH, _PASSES, _MOST_STEPS = 512, 4, 1500
_MOST_CHECKED = 20_000


def fit_correction(
    model: BatchModel, sequences: Sequences, by_ease: Floats, rng: np.random.Generator
) -> Network | None:
    """`by_ease` is each row's derivative of the log-likelihood in its item's ease."""
    if sequences.answered.sum() < _FEWEST_ANSWERS:
        return None
    # A rare item's ease has seen these very answers. One Newton step takes each learner's out.
    pair = np.unique(
        sequences.learner.astype(np.int64) << 32 | sequences.item, return_inverse=True
    )[1]
    shift = -model.item_traits[sequences.item, eq.EASE_VARIANCE] * np.bincount(pair, by_ease)[pair]
    rows = sequences.take(slice(_MOST_ROWS))
    cues = model.replay(rows, shift[:_MOST_ROWS]).walk(cues=True)[2][rows.answered]
    correct, log_odds = rows.correct[rows.answered].astype(np.float32), cues[:, 1].copy()

    def loss_slope(added: Singles, batch: Places) -> Singles:
        return expit(log_odds[batch] + added[:, 0]) - correct[batch]

    # Rows come learner by learner, so the last of them belong to others than the first.
    trained = len(cues) - min(len(cues) // 5, _MOST_CHECKED)
    used = np.ptp(cues[:: max(len(cues) // 20_000, 1)], axis=0) > 0
    if model.timed:
        # A question asked of a later day would always be the first of its sitting, and seem harder.
        used[[eq.CUES.index(f"{level}.recency") for level in ("learner", "topic")]] = False
    network = train_network(
        cues[:trained],
        loss_slope,
        used=used,
        hidden=32,
        batch=_BATCH,
        steps=min(_MOST_STEPS, 1 + _PASSES * trained // _BATCH),
        rate=0.01,
        decay=0.1,
        rng=rng,
    )
    # Keep only as much of it as those other learners bear out.
    added, chance = network(cues[trained:])[:, 0], expit(log_odds[trained:])
    borne_out = (correct[trained:] - chance) @ added / ((chance * (1 - chance)) @ added**2 + 1)
    return replace(network, outer=network.outer * min(borne_out, 1)) if borne_out > 0.2 else None
