"""The posterior's mode for one form of memory, and the uncertainty about it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import OptimizeResult, minimize

from tutorlens.model.equations import EASE, KEPT_EVIDENCE
from tutorlens.model.posterior import Curvature, Parameters, Posterior
from tutorlens.model.sequences import Floats

# Learners' derivatives behind an estimate of the curvature: a rough one serves to steer by.
_SCORES_TO_STEER, _SCORES_FOR_RANGES = 400, 1500
# A step that gains less log-likelihood than this moves no parameter by a third of its error.
_SETTLED = 0.05


def find_mode(
    posterior: Posterior, parameters: Parameters, stages: Sequence[int], rng: np.random.Generator
) -> Parameters:
    """L-BFGS for each of `stages` steps. Between them, curvature and spreads are renewed."""
    for stage, steps in enumerate(stages):
        curvature = posterior.curvature(parameters, _SCORES_TO_STEER, rng)
        tilt = np.zeros(len(parameters.shared))
        if stage:
            parameters = posterior.with_spreads_refitted(parameters, curvature)
        if stage or parameters.effects.any():
            tilt[:KEPT_EVIDENCE] = _tilt(posterior, parameters, curvature, rng)[:KEPT_EVIDENCE]
        parameters = _climb(posterior, parameters, curvature, tilt, steps)
    return parameters


def uncertainty(
    posterior: Posterior, parameters: Parameters, rng: np.random.Generator, *, rough: bool
) -> tuple[Floats, Floats]:
    """The shared parameters' covariance, and the variance of each node's ease.

    The covariance is a sandwich over learners, so it holds where the model is only roughly right.
    That of a group's ease is for an item that is new to it.
    """
    curvature = posterior.curvature(
        parameters, _SCORES_TO_STEER if rough else _SCORES_FOR_RANGES, rng
    )
    scores = posterior.decoupled(posterior.slopes(parameters), curvature.coupling)
    scores -= scores.mean(axis=0)
    inverse = np.linalg.inv(curvature.shared)
    scatter = scores.T @ scores * len(scores) / max(len(scores) - 1, 1)
    covariance = inverse @ (scatter + curvature.prior) @ inverse

    tree, prior = posterior.tree, 1 / posterior.effect_precision(parameters)[:, EASE]
    information = posterior.effect_information(parameters, curvature)[:, EASE]
    prior[0], prior[1] = 0, prior[1] * (len(posterior.sequences.catalogue.topics) > 1)
    variance = np.zeros(len(prior))
    for level in range(1, 4):
        own = tree.level == level
        shrink = 1 / (1 + prior[own] * information[own])
        variance[own] = shrink * (prior[own] + shrink * variance[tree.parent[own]])
    topic, concept, item = parameters.spreads[EASE] ** 2
    concept *= posterior.has_concepts
    still_to_come = np.array([topic + concept + item, concept + item, item, 0])
    return covariance, variance + still_to_come[tree.level]


def _tilt(
    posterior: Posterior, parameters: Parameters, curvature: Curvature, rng: np.random.Generator
) -> Floats:
    """What integrating ease out adds to the shared parameters' gradient (Laplace's method).

    At a joint mode, items with few answers soak up their learners' differences. The variances of
    skill then collapse, and under an adaptive tutor the spread of ease collapses with them. Only
    the variances take this term: the log bounds the other parameters too loosely for a linear one.
    """
    precision = (curvature.effects + posterior.effect_precision(parameters))[:, EASE]
    error = np.zeros(parameters.effects.shape)
    error[:, EASE] = rng.choice([-1, 1], len(error)) * posterior.free[:, EASE] * precision**-0.5
    below, at, above = (
        posterior.slopes(
            replace(parameters, effects=parameters.effects + side * error)
        ).by_learner.sum(axis=0)
        for side in (-1, 0, 1)
    )
    return (below + above) / 2 - at


def _climb(
    posterior: Posterior, origin: Parameters, curvature: Curvature, tilt: Floats, steps: int
) -> Parameters:
    """In coordinates where the curvature is nearly the identity."""
    free, features, count = np.flatnonzero(posterior.free), posterior.features, len(origin.shared)
    whiten = solve_triangular(cholesky(curvature.shared), np.eye(count))
    scale = (curvature.effects + posterior.effect_precision(origin)).ravel()[free] ** -0.5

    def at(point: Floats) -> Parameters:
        move, effects = whiten @ point[:count], origin.effects.copy()
        effects.ravel()[free] += scale * point[count:]
        effects[:, EASE] -= curvature.coupling @ move[features]
        return replace(origin, shared=origin.shared + move, effects=effects)

    def objective(point: Floats) -> tuple[float, Floats]:
        parameters = at(reach * point)
        value, by_shared, by_effect = posterior.log_density(parameters)
        value, by_shared = value + tilt @ (parameters.shared - origin.shared), by_shared + tilt
        by_shared[features] -= by_effect[:, EASE] @ curvature.coupling
        return -value, -reach * np.r_[by_shared @ whiten, scale * by_effect.ravel()[free]]

    # SciPy's first step has length 1. Stretch the coordinates to make it half a Newton step.
    reach, start = 1.0, np.zeros(count + len(free))
    first_value, first_slope = objective(start)
    reach = max(float(np.linalg.norm(first_slope)) / 2, 1e-6)
    values = [first_value]

    def watch(intermediate_result: OptimizeResult) -> None:
        values.append(intermediate_result.fun)
        if len(values) > 3 and values[-3] - values[-1] < 2 * _SETTLED:
            raise StopIteration

    found = minimize(
        lambda point: objective(point) if point.any() else (first_value, reach * first_slope),
        start,
        jac=True,
        method="L-BFGS-B",
        callback=watch,
        options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 0, "gtol": 0},
    )
    return at(reach * found.x)
