"""Ways in which an experiment can be unfair."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse, special

from tutorlens.experiment.outcomes import ITEM, Outcome, item_scores
from tutorlens.experiment.result import Check, Effect
from tutorlens.experiment.trial import Trial
from tutorlens.stats.regression import Floats

# The chance that each check stops a fair experiment. Uneven dropout only brings in the bounds.
_BROKEN_SPLIT, _OTHER_ITEMS, _UNEVEN_DROPOUT = 0.001, 0.005, 0.05
_SHUFFLES = 399
_FEWEST_TO_SHUFFLE = 12
"""Fewer classes have too few ways to be dealt into arms."""
_MOST_SHUFFLED_PAIRS = 100_000
_MANY_SWITCHED = 0.05


def split_sizes(trial: Trial, shares: Mapping[str, float] | None) -> Check:
    counts = trial.compare("questions").units
    meant = np.array([shares[arm] if shares else 1.0 for arm in trial.arms])
    expected = counts.sum() * meant / meant.sum()
    p_value = float(special.chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()))
    split = "the split that was meant" if shares else "an even split"
    if p_value >= _BROKEN_SPLIT:
        return Check("sizes", True, f"The arms' sizes fit {split}.", p_value)
    sentence = (
        f"The arms' sizes ({_by_arm(trial, counts, ',')}) are too uneven for {split}, so learners "
        "may have been lost or misassigned."
    )
    if not shares:
        sentence += (
            " If that was meant, give each arm's share with --share ARM=NUMBER (shares= in Python)."
        )
    return Check("sizes", False, sentence, p_value, blocks=f"the arms' sizes do not fit {split}")


def balance(trial: Trial) -> Check | None:
    if not trial.learners["before.accuracy"].count():
        return None
    before = trial.compare("before.accuracy")
    if (p_value := before.least_p_value()) >= _BROKEN_SPLIT:
        return Check("balance", True, "The arms were alike before the split.", p_value)
    sentence = (
        f"Accuracy differed before the split ({_by_arm(trial, before.means, '.1%')}), so the arms "
        "may not be random. Adjusting for history removes only part of such a bias."
    )
    return Check("balance", False, sentence, p_value, blocks="the arms differed before the split")


def two_arms(trial: Trial) -> Check:
    count = int(trial.learners["switched"].sum())
    if not count:
        return Check("two_arms", True, "No learner is in two arms.", learners=0)
    sentence = (
        "1 learner is in two arms, and counts in their first."
        if count == 1
        else f"{count:,} learners are in two arms, and count in their first."
    )
    if count > _MANY_SWITCHED * trial.learners.height:
        sentence += " So many will make any effect look smaller than it is."
    return Check("two_arms", False, sentence, learners=count)


def dropout(trial: Trial, outcome: Outcome) -> Check:
    measured = trial.learners.with_columns(measured=pl.col(outcome.name).is_not_null())
    reached = replace(trial, learners=measured).compare("measured")
    missing, p_value = trial.learners[outcome.name].null_count(), reached.least_p_value()
    if p_value >= _UNEVEN_DROPOUT:
        sentence = "Dropout is about even." if missing else "Nobody dropped out."
        return Check("dropout", True, sentence, p_value, missing)
    sentence = (
        f"Dropout is uneven: {outcome.label} is missing for "
        f"{_by_arm(trial, 1 - reached.means, '.0%')}."
    )
    return Check("dropout", False, sentence, p_value, missing)


def with_dropout_bounds(trial: Trial, effect: Effect) -> Effect:
    """Lee's (2009) bounds: the arm that kept more learners loses its best, and then its worst.

    They hold for learners who would be measured in either arm. Each is widened by the effect's
    own interval, and by the error in the share to trim.
    """
    if effect.low is None or effect.high is None or effect.difference is None:
        return effect
    arms = [
        trial.learners.filter(arm=name)[effect.outcome] for name in (effect.arm, effect.control)
    ]
    kept = np.array([one.count() / len(one) for one in arms])
    fuller = int(kept.argmax())
    values = np.sort(arms[fuller].drop_nulls().to_numpy())
    ratio = kept.min() / kept.max()
    ratio_error = ratio * np.sqrt(((1 - kept) / [one.count() for one in arms]).sum())
    reach, ends = effect.high - effect.difference, []
    for ordered in (values, values[::-1]):
        shift = _first_share_mean(ordered, ratio) - values.mean()
        further = _first_share_mean(ordered, ratio - 1.96 * ratio_error) - values.mean() - shift
        ends.append((-shift if fuller else shift, np.hypot(reach, further)))
    (down, below), (up, above) = sorted(ends)
    return replace(
        effect,
        dropout_low=float(effect.difference + down - below),
        dropout_high=float(effect.difference + up + above),
    )


def _first_share_mean(values: Floats, share: float) -> float:
    weights = np.clip(max(share * len(values), 1) - np.arange(len(values)), 0, 1)
    return float(weights @ values / weights.sum())


def same_items(trial: Trial, rows: pl.DataFrame, outcome: str, seed: int) -> Check:
    """Whether the mix of items differs more between the arms than between shuffled ones."""
    places = trial.learners.select("learner").with_row_index("place")
    pairs = (
        item_scores(rows, outcome)
        .join(places, on="learner", maintain_order="left")
        .with_columns(weight=pl.col("answers") / pl.col("answers").sum().over("learner"))
    )
    p_value = _shuffled_p_value(trial, pairs, np.random.default_rng(seed))
    if p_value <= _OTHER_ITEMS:
        sentence = (
            "The arms were tested on different items, so a difference may only show which were "
            "easier. Give every arm the same test."
        )
        if outcome == "test" and _follows_practice(rows, pairs):
            sentence += " Each learner was tested on what they studied: see items right."
        blocks = "the arms were tested on different items"
        return Check("items", False, sentence, p_value, blocks=blocks)
    if outcome == "test" and _follows_practice(rows, pairs):
        sentence = (
            "The arms were tested on different items: each learner on those that they studied. "
            "An arm can raise the share right by teaching fewer, so read items right beside it."
        )
        return Check("items", False, sentence, p_value)
    return Check("items", True, "The arms were tested on the same mix of items.", p_value)


def _shuffled_p_value(trial: Trial, pairs: pl.DataFrame, rng: np.random.Generator) -> float:
    learner, unit = pairs["place"].to_numpy(), trial.units.codes
    if unit is None or unit.max() < _FEWEST_TO_SHUFFLE - 1:
        unit = np.arange(len(trial.arm))
    if not len(learner):
        return 1.0
    row = np.unique(unit[learner], return_inverse=True)[1]
    item = np.unique(pairs["item"].to_numpy(), return_inverse=True)[1]
    each = np.eye(len(trial.arms))
    mix = sparse.csr_array((pairs["weight"].to_numpy(), (row, item)))
    arm = sparse.csr_array((np.ones(len(row)), (row, trial.arm[learner]))).toarray().argmax(axis=1)
    kept = rng.random(len(arm)) < _MOST_SHUFFLED_PAIRS / mix.nnz
    by_item, arm = mix[kept].T.tocsr(), arm[kept]
    overall = by_item.sum(axis=1)[:, None] / by_item.sum()

    def chi_square(arms: np.ndarray) -> float:
        seen = by_item @ each[arms]
        expected = overall * seen.sum(axis=0)
        return float(((seen - expected) ** 2 / np.maximum(expected, 1e-12)).sum())

    # The allowance makes ties of tests that differ only by rounding.
    observed = chi_square(arm) - 1e-9
    as_large = sum(chi_square(rng.permutation(arm)) >= observed for _ in range(_SHUFFLES))
    return (as_large + 1) / (_SHUFFLES + 1)


def _follows_practice(rows: pl.DataFrame, pairs: pl.DataFrame) -> bool:
    """Learners met nearly all of their own test's items, and far from all of the others'."""
    met = rows.filter("after", pl.col("role") != "test").select("learner", item=ITEM).unique()
    met = met.join(pairs, on="learner", how="semi").join(pairs, on="item", how="semi")
    own = pairs.join(met, on=["learner", "item"], how="semi").height
    possible = pairs["learner"].n_unique() * pairs["item"].n_unique()
    return own > 0.95 * pairs.height and met.height < 0.9 * possible


def _by_arm(trial: Trial, figures: np.ndarray, style: str) -> str:
    return ", ".join(
        f"{figure:{style}} in {arm}" for arm, figure in zip(trial.arms[:8], figures, strict=False)
    )
