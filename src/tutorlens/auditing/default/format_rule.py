"""How the tutor asks an item once it has chosen it.

The log shows formats only for the items that were chosen, and a policy chooses others. Tutors
commonly add options to top the chance of success up to a target. That top-up, with each arm's
target fitted, keeps its meaning for items that were never chosen. So where it explains most of what
the whole history does, it is used alone: the rest holds only among chosen items.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.default.circumstances import FIRST_ARM
from tutorlens.learners.features import LIVE_CHANCE, Features
from tutorlens.learners.formats import Formats
from tutorlens.learners.regression import Singles, varying
from tutorlens.learners.timeline import Codes, Mask, Places
from tutorlens.stats.network import Network, softmax, train_network

_TARGETS = np.linspace(0.3, 0.99, 70, dtype=np.float32)
_ROWS_FOR_A_TARGET = 3000
_BATCH = 256
_MOST_STEPS = 500
_ENOUGH = 0.6


@dataclass(frozen=True)
class FormatRule:
    targets: Singles  # (arms,)
    network: Network
    bias: Singles  # (formats,)
    probe_logits: Singles  # (formats,) a probe's format does not follow the rule

    def logits(self, features: Features) -> Singles:
        """(pairs, formats), for rows that are not probes."""
        return self.network(_design(features, self.targets)) + self.bias


def fit_format_rule(
    features: Features,
    asked_as: Codes,
    probes_asked_as: Codes,
    formats: Formats,
    arms: int,
    rng: np.random.Generator,
) -> FormatRule:
    bias, probe_logits = (
        np.log(np.bincount(own, minlength=len(formats)) + 1e-3).astype(np.float32)
        for own in (asked_as, probes_asked_as)
    )
    arm, targets = _arm(features, arms), np.zeros(max(arms, 1), np.float32)
    for place in range(len(targets)):
        own = arm == place if (arm == place).any() else np.ones(len(arm), bool)
        rows = rng.permutation(np.flatnonzero(own))[:_ROWS_FOR_A_TARGET]
        wanted = _top_up(features[rows, LIVE_CHANCE], _TARGETS[:, None])
        # Some formats cannot go below a few options, so little help is all alike.
        misfit = np.maximum(wanted, 1 / 6) - np.maximum(formats.guess[asked_as[rows]], 1 / 6)
        targets[place] = _TARGETS[np.abs(misfit).sum(axis=1).argmin()]
    design = _design(features, targets)
    # Rows come learner by learner, so the last of them belong to others than the first.
    trained = len(design) - min(len(design) // 5, _ROWS_FOR_A_TARGET)

    def loss_slope(logits: Singles, batch: Places) -> Singles:
        slope = softmax(logits + bias)
        slope[np.arange(len(batch)), asked_as[batch]] -= 1
        return slope

    def fit(used: Mask) -> tuple[Network, float]:
        """The network, and the log-loss that it saves on the formats' plain shares."""
        network = train_network(
            design[:trained],
            loss_slope,
            used=used,
            hidden=24,
            outputs=len(formats),
            batch=_BATCH,
            steps=min(_MOST_STEPS, 40 + 6 * len(design) // _BATCH),
            rate=0.02,
            decay=0.05,
            rng=rng,
        )
        rows = np.arange(trained - 1, len(design))
        chance = softmax(network(design[rows]) + bias)[np.arange(len(rows)), asked_as[rows]]
        return network, float(np.mean(np.log((chance + 1e-3) / softmax(bias)[asked_as[rows]])))

    free, free_saves = fit(varying(design))
    plain, plain_saves = fit(np.isin(np.arange(design.shape[1]), design.shape[1] - np.arange(1, 3)))
    return FormatRule(
        targets, plain if plain_saves > _ENOUGH * free_saves else free, bias, probe_logits
    )


def _arm(features: Features, arms: int) -> Places:
    return (features[:, FIRST_ARM : FIRST_ARM + arms] @ np.arange(arms, dtype=np.float32)).astype(
        np.int64
    )


def _top_up(chance: Singles, target: Singles) -> Singles:
    """The chance of a guess that would bring `chance` up to `target`, and two options at most."""
    return np.clip((target - chance) / np.maximum(1 - chance, 1e-3), 0, 0.5)


def _design(features: Features, targets: Singles) -> Singles:
    arms = len(targets) if len(targets) > 1 else 0
    chance, target = features[:, LIVE_CHANCE], targets[_arm(features, arms)]
    return np.column_stack(
        [features, 4 * _top_up(chance, target), 4 * np.clip(target - chance, -0.2, 0.2)]
    )
