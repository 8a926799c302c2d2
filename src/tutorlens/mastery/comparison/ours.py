"""The default rule as a contestant: fitted without the learners that it is judged on.

Like every other rule it is tuned to the comparison's label, so it predicts that label where
`fit` predicts a learner's present level.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from tutorlens.errors import InputError
from tutorlens.mastery.comparison.baselines import Trial
from tutorlens.mastery.default.band import Chain
from tutorlens.mastery.default.batch import log_odds_of
from tutorlens.mastery.default.estimating import fit_population
from tutorlens.mastery.default.rehearsal import rehearse
from tutorlens.mastery.default.stored import Standard
from tutorlens.mastery.default.weighing import weigh
from tutorlens.mastery.sheet import Floats, Sheet

QUESTION_COSTS = np.geomspace(0.0005, 0.08, 30)
"""What one more question costs, in error."""
_SETTINGS = list(product(QUESTION_COSTS, (0.4, 0.5, 0.6)))


def default_rule(
    training: Sheet,
    labels: Floats,
    judged: Sheet,
    standard: Standard,
    horizon: int,
    random: np.random.Generator,
) -> Trial:
    population = fit_population(training)
    if standard.time_limit is not None and population.timing is None:
        raise InputError("The log has too few response times for a score. Use --accuracy.")
    size = int(np.clip(20 * training.runs, 4000, 16_000))
    # Real answers show what the model misses, but a few learners' answers would be overfitted.
    real = min(training.runs / 800, 0.5)
    rehearsal = rehearse(
        population, training, standard, cap=horizon, learners=size, random=random, real_share=real
    )
    gap = np.tile(labels[rehearsal.source] - standard.level, (horizon, 1))
    # Answers are weighed at the early skill of those whose labels are nearest to the standard.
    nearest = np.argsort(np.abs(gap[0]))[: size // 4]
    rehearsal = replace(rehearsal, borderline=float(rehearsal.skill[:12, nearest].mean()))
    topic = weigh(population, rehearsal, gap >= 0, training.runs)
    below, above = gap < -standard.margin, gap > standard.margin
    chain = Chain(log_odds_of(topic, rehearsal.sheet), below, above, practice=False)

    cost, weight = np.array(_SETTINGS).T
    upper, lower = chain.solve(
        weight / cost / max(below.mean(), 0.01), (1 - weight) / cost / max(above.mean(), 0.01)
    )
    log_odds = np.full((horizon, judged.runs), np.nan)
    log_odds[: len(judged.item)] = log_odds_of(topic, judged)
    log_odds[np.arange(horizon)[:, None] >= judged.lengths] = -np.inf
    stops = [chain.band(*bins).stops(log_odds) for bins in zip(upper.T, lower.T, strict=True)]
    return Trial(
        [f"a question costs {cost:.2g}, false passes weigh {weight}" for cost, weight in _SETTINGS],
        np.array([np.minimum(last + 1, judged.lengths) for last, _ in stops], np.int16),
        np.array([passed for _, passed in stops]),
    )
