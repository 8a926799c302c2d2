"""Compare the paper's method with the plain pipeline, given the same split and propensities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from benchmarks import plain_pipeline as plain
from tutorlens import read_log
from tutorlens.auditing.estimators import estimates, estimator_sums
from tutorlens.auditing.paper import PaperMethod


@dataclass(frozen=True)
class Agreement:
    cells: int
    estimate_gap: float  # the largest, over every cell
    check_gaps: dict  # for each of the models' checks
    objective: float
    sklearn_objective: float


def objective(weights, intercepts, features, item):
    """What scikit-learn's multinomial logistic regression minimises at C = 1."""
    log_chance = log_softmax(features @ weights.T + intercepts, axis=1)
    return -log_chance[np.arange(len(item)), item].sum() + (weights**2).sum() / 2


def by_cell(records):
    keys = ("group", "policy", "reward", "estimator", "clip")
    return {tuple(record[key] for key in keys): record["value"] for record in records}


def agreement(path, topic):
    """The two share the held-out learners and the softmax's coefficients, and nothing else."""
    answers = plain.read_answers(path)
    rows = answers[answers["topic"] == topic]
    item, items = rows["item"].factorize(sort=True)
    features = rows[plain.FEATURES].to_numpy()

    log, method = read_log(path), PaperMethod()
    history = method.prepare(log)
    models = method.fit(log, history, topic, list(items))
    scores = models.score(log, history)
    position = scores.position
    groups = {"all": position >= 0, "novice": position < 5, "expert": position >= 20}
    ours = by_cell(estimates(estimator_sums(scores, groups), method.policies))
    our_checks = models.describe(scores.diagnostics)

    weights, intercepts = models.behaviour.weights, models.behaviour.intercepts
    checks, cells = plain.audit_topic(
        rows,
        held_out=rows["learner"].isin(set(log.answers["learner"].gather(scores.place))).to_numpy(),
        probabilities=plain.floored(softmax(features @ weights.T + intercepts, axis=1)),
        replicates=2,
    )
    theirs = by_cell(cells)
    reference = plain.fit_behaviour(rows)
    return Agreement(
        cells=len(theirs),
        estimate_gap=max(abs(ours[cell] - theirs[cell]) for cell in ours | theirs),
        check_gaps={
            f"{model}.{name}": abs(our_checks[model][name] - value)
            for model, values in checks.items()
            for name, value in values.items()
        },
        objective=objective(weights, intercepts, features, item),
        sklearn_objective=objective(reference.coef_, reference.intercept_, features, item),
    )
