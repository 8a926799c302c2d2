"""How long answers take, and whole questions with the feedback that follows them."""

from dataclasses import replace

import numpy as np

from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Floats, Sequences
from tutorlens.model.tree import Tree

_FEWEST_TIMES = 20
_ROUNDS = 4
# The prior variances of log seconds among topics, concepts and items, over that within an item.
_GROUP_VARIANCES = np.array([0.0, 0.3, 0.1, 0.2])
_LEARNER_PRIOR_ANSWERS = 4.0
# A longer gap after an answer is a break, and no part of the question.
_LONGEST_PAUSE = 300.0


def has_response_times(sequences: Sequences) -> bool:
    return bool(np.isfinite(sequences.log_seconds[sequences.answered]).sum() >= _FEWEST_TIMES)


def with_times(forms: list[BatchModel], sequences: Sequences) -> list[BatchModel]:
    """Fit one log-normal model of time, by the first form's predictions, and give it to all.

    Without response times it is of the gap to the next question, and without a clock either, every
    question takes `UNTIMED_SECONDS`.
    """
    weights, tree = forms[0].weights.copy(), Tree(sequences.paths)
    gap = _gaps(sequences)
    if has_response_times(sequences):
        log_seconds = sequences.log_seconds
        pause = np.maximum(gap - np.exp(log_seconds), 0)
    else:
        log_seconds = np.log(np.where((gap > 0) & (gap < _LONGEST_PAUSE), gap, np.nan))
        pause = gap * 0
    for place, (rows, seconds) in enumerate(
        [
            (sequences.correct == 0, pause),
            (sequences.correct == 1, pause),
            (~sequences.answered, gap),
        ]
    ):
        within = seconds[rows & (seconds < _LONGEST_PAUSE)]
        weights[eq.PAUSE + place] = within.mean() if len(within) else 0.0
    weights[eq.TIME_PRIOR] = _LEARNER_PRIOR_ANSWERS

    usual = np.full(len(tree.level), np.log(eq.UNTIMED_SECONDS))
    known = sequences.answered & np.isfinite(log_seconds)
    if known.sum() >= _FEWEST_TIMES:
        terms = forms[0].replay(sequences).walk(time_terms=True)[3][known].astype(np.float64)
        usual, weights[eq.TIME : eq.TIME_VARIANCE], weights[eq.TIME_VARIANCE] = _backfit(
            log_seconds[known], terms, sequences.item[known], sequences.learner[known], tree
        )
    timed = []
    for form in forms:
        own, traits = form.weights.copy(), form.traits.copy()
        own[eq.TIME : eq.ECHO], traits[:, eq.LOG_SECONDS] = weights[eq.TIME : eq.ECHO], usual
        timed.append(replace(form, weights=own, traits=traits))
    return timed


def _gaps(sequences: Sequences) -> Floats:
    """Seconds to the learner's next question; NaN where there is none, or no clock."""
    goes_on = np.diff(sequences.learner, append=-1) == 0
    known = goes_on & sequences.closes & sequences.timed
    return np.where(known, np.diff(sequences.time, append=0), np.nan)


def _backfit(
    log_seconds: Floats, terms: Floats, item: Floats, learner: Floats, tree: Tree
) -> tuple[Floats, Floats, float]:
    """Each node's usual log seconds, the terms' coefficients, and the variance that is left."""
    # Walking away from the screen would otherwise set an item's mean.
    log_seconds = np.clip(log_seconds, *np.quantile(log_seconds, [0.005, 0.995]))
    items = tree.items.stop - tree.items.start
    answers = np.bincount(item, minlength=items).astype(float)
    own_answers = np.bincount(learner) + _LEARNER_PRIOR_ANSWERS
    centred = terms - terms.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + np.eye(terms.shape[1]))
    by_terms = by_learner = np.zeros(len(item))
    for _ in range(_ROUNDS):
        total = np.bincount(item, log_seconds - by_terms - by_learner, items)
        usual = tree.inherited(tree.shrunk(answers, total[:, None], _GROUP_VARIANCES[tree.level]))
        left = log_seconds - usual[tree.items, 0][item]
        by_learner = (np.bincount(learner, left - by_terms) / own_answers)[learner]
        coefficients = inverse @ ((left - by_learner) @ centred)
        by_terms = centred @ coefficients
    variance = float(np.var(left - by_learner - by_terms))
    return usual[:, 0] - terms.mean(axis=0) @ coefficients, coefficients, variance
