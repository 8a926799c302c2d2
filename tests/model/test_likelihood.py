from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import tutorlens
from tutorlens.model import equations as eq
from tutorlens.model.design import design_of
from tutorlens.model.fitting import FORMS, Trial, rough_fit
from tutorlens.model.posterior import Posterior
from tutorlens.model.sequences import Sequences
from tutorlens.workers.threads import local_workers


@pytest.fixture(scope="module")
def awkward(make_answers):
    """With study rows, options, directions, items outside any concept and a covariate."""
    at = pl.int_range(pl.len())
    frame = make_answers(learners=30).with_columns(
        role=pl.when(at % 7 == 0).then(pl.lit("study")).otherwise(pl.lit("practice")),
        options=at % 3 * 2,
        direction=(at % 2).cast(str),
        concept=pl.when(pl.col("topic") == "t0").then("concept"),
    )
    rows = Sequences.of(tutorlens.read_log(frame))
    rng = np.random.default_rng(0)
    return replace(
        rows, covariates=rng.normal(size=(len(rows), 1)), closes=rng.random(len(rows)) < 0.9
    )


def somewhere(rows, form, workers):
    rng = np.random.default_rng(1)
    design = design_of(rows, stretched=form.stretched)
    posterior = Posterior(rows, design, recall=form.recall, workers=workers)
    start = posterior.start()
    shared = start.shared + rng.normal(0, 0.15, start.shared.shape)
    effects = rng.normal(0, 0.2, start.effects.shape) * posterior.free
    return posterior, replace(start, shared=shared, effects=effects)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)
def test_the_gradient_matches_finite_differences(awkward, form):
    rng = np.random.default_rng(2)
    with local_workers() as workers:
        posterior, point = somewhere(awkward, form, workers)
        _, by_shared, by_effect = posterior.log_density(point)
        moves = [(one, 0) for one in np.eye(len(by_shared))]
        moves += [(0, rng.normal(size=by_effect.shape) * posterior.free * one) for one in np.eye(4)]
        for shared, effects in moves:
            up, down = (
                replace(
                    point, shared=point.shared + h * shared, effects=point.effects + h * effects
                )
                for h in (1e-3, -1e-3)
            )
            slope = (posterior.log_density(up)[0] - posterior.log_density(down)[0]) / 2e-3
            exact = np.sum(by_shared * shared) + np.sum(by_effect * effects)
            assert slope == pytest.approx(exact, rel=0.01, abs=0.02)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)
def test_the_model_that_is_kept_is_the_one_that_was_fitted(awkward, form):
    with local_workers() as workers:
        posterior, point = somewhere(awkward, form, workers)
        model = Trial(form, posterior, point).model(np.random.default_rng(0))
        posterior.slopes(point)
    model.traits[:, eq.EASE_VARIANCE] = 0
    answered = awkward.answered
    assert model.replay(awkward).chances[answered] == pytest.approx(
        posterior.chances[answered], abs=1e-5
    )


def test_the_filter_is_near_the_exact_posterior():
    rng = np.random.default_rng(3)
    weights = [0.0] * len(eq.WEIGHTS)
    weights[: eq.SLIP] = [0.6, 0.3, 0.2, 0.5, 1, 1, 1, 1]
    # Importance sampling from the prior, over one concept of three items.
    skill = rng.normal(0, 1.1**0.5, (200_000, 1)) + rng.normal(0, 0.5**0.5, (200_000, 3))
    weight, records = np.ones(len(skill)), [[0.0] * eq.FIELDS for _ in range(6)]
    for step in range(15):
        item, right = step % 3, float(rng.random() < 0.7)
        chance = expit(skill[:, item] + 0.4 * item)
        path, traits = (*records[:3], records[3 + item]), (0.4 * item, 1, -30, 1, 0, 0, 0)
        filtered = eq.absorb(path, traits, weights, step, 0, 0, right, np.nan, True, True)
        assert filtered == pytest.approx(np.average(chance, weights=weight), abs=0.012)
        weight *= chance if right else 1 - chance


def test_items_with_few_learners_do_not_soak_up_the_variances():
    """Skill and what a learner knows of an item have variances 1 and 0.5."""
    rng, (topics, learners, items, rounds) = np.random.default_rng(0), (60, 6, 8, 3)
    logit = rng.normal(size=(topics, learners, 1, 1)) + rng.normal(size=(topics, 1, 1, items))
    logit = logit + rng.normal(0, 0.5**0.5, (topics, learners, 1, items)) + np.zeros((rounds, 1))
    topic, learner, _, item = np.indices(logit.shape).reshape(4, -1)
    log = pl.DataFrame(
        {
            "learner": topic * learners + learner,
            "topic": topic,
            "item": topic * items + item,
            "correct": rng.random(logit.size) < expit(logit).ravel(),
        }
    )
    weights = rough_fit(Sequences.of(tutorlens.read_log(log)), 0).weights
    assert weights[eq.VARIANCE : eq.VARIANCE + eq.CONCEPT].sum() == pytest.approx(1, abs=0.25)
    assert weights[eq.VARIANCE + eq.ITEM] == pytest.approx(0.5, abs=0.25)
