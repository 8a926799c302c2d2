"""How the deployed tutor chooses: the item, from a score for each (row, item) pair, and then the
question's format, as a consequence of that item."""

from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.default.format_rule import FormatRule, fit_format_rule
from tutorlens.learners.features import LIVE_CHANCE, LIVE_LOGIT, Features
from tutorlens.learners.formats import Formats
from tutorlens.learners.history import History
from tutorlens.learners.regression import Singles, varying
from tutorlens.learners.timeline import Codes, Mask, Places, at_most
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.network import Network, softmax, train_network

_MOST_CHOICES = 40_000
_FEW_CHOICES = 1000
_RIVALS = 11
_CHOICE_BATCH = 128
_MOST_STEPS = 500
_ITEM_PRIOR_CHOICES = 20.0


@dataclass(frozen=True)
class TutorModel:
    scorer: Network
    item_bias: Singles  # (items,)
    format_rule: FormatRule | None  # None where there is one format
    unsure: float
    """From few choices, the model misses some of what the tutor does. Weights then leave about
    this share of the outcome model's error uncorrected."""

    def item_probabilities(self, features: Features, eligible: Mask) -> Singles:
        """(rows, items), for a row that is not a probe."""
        scores = self.scorer(features)[..., 0] + self.item_bias
        return softmax(np.where(eligible, scores, np.float32(-np.inf)))


def fit_tutor(
    history: History,
    eligibility: Eligibility,
    formats: Formats,
    rows: Places,
    features: Features,
    asked_as: Codes,
    arms: int,
    rng: np.random.Generator,
) -> TutorModel:
    """Fit to the practice among `rows`, which were asked as `asked_as` and have `features`."""
    line = history.timeline
    probe = line.practice[rows] & line.probe[rows]
    chosen = line.practice[rows] & ~probe
    if not chosen.any():
        chosen = probe
    rule = None
    if len(formats) > 1:
        rule = fit_format_rule(
            features[chosen], asked_as[chosen], asked_as[probe], formats, arms, rng
        )
    return TutorModel(
        *_fit_scorer(history, eligibility, rows[chosen], rng),
        rule,
        _FEW_CHOICES / (_FEW_CHOICES + int(chosen.sum())),
    )


def _fit_scorer(
    history: History, eligibility: Eligibility, rows: Places, rng: np.random.Generator
) -> tuple[Network, Singles]:
    """Learn to tell each chosen item from a few rivals drawn evenly from its pool.

    The best such score is the log of the tutor's probability, up to a constant for each row, so
    training costs the same however many items there are.
    """
    line, items = history.timeline, len(eligibility.pool)
    rows = at_most(rows, _MOST_CHOICES, rng)
    by_pool = np.argsort(eligibility.pool, kind="stable").astype(np.int32)
    pool = eligibility.pool_of_rows(line, rows)[:, None]
    first, beyond = (
        np.searchsorted(eligibility.pool[by_pool], pool, side) for side in ("left", "right")
    )
    rivals = by_pool[rng.integers(first, beyond, (len(rows), _RIVALS))]
    candidates = np.column_stack([line.item[rows], rivals])
    design = history.table(rows, candidates)
    barred = np.where(eligibility.allows(line, rows, candidates, design), 0, -np.inf)
    barred = barred.astype(np.float32)
    barred[:, 0] = 0

    def loss_slope(scores: Singles, batch: Places) -> Singles:
        slope = softmax(scores[..., 0] + barred[batch])
        slope[:, 0] -= 1
        return slope

    # Which items the tutor asks turns partly on the wander of its ratings. That is luck, and no
    # cause of the answers, so leaving it out keeps the support that it gives.
    used = varying(design[:, 0])
    used[[LIVE_CHANCE, LIVE_LOGIT]] = False
    scorer = train_network(
        design,
        loss_slope,
        used=used,
        hidden=32,
        batch=_CHOICE_BATCH,
        steps=min(_MOST_STEPS, 40 + 4 * len(rows) // _CHOICE_BATCH),
        rate=0.03,
        decay=0.05,
        rng=rng,
    )
    # What the scorer cannot see, such as a teacher's favourite items, shows in their counts.
    scores, bias = scorer(design)[..., 0] + barred, np.zeros(items, np.float32)
    counts = np.bincount(candidates[:, 0], minlength=items) + _ITEM_PRIOR_CHOICES
    for _ in range(3):
        expected = np.bincount(
            candidates.ravel(), softmax(scores + bias[candidates]).ravel(), items
        )
        bias += np.log(counts / (expected + _ITEM_PRIOR_CHOICES * np.exp(bias)))
    return scorer, bias
