"""Fit each form of memory, let held-out learners weigh them, and refit the best to everyone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Replay
from tutorlens.model.correction import fit_correction
from tutorlens.model.design import FEW_REPEATS, Design, audience_of, design_of
from tutorlens.model.learner_model import Correction, LearnerModel
from tutorlens.model.likelihood import LATENT
from tutorlens.model.optimising import find_mode, uncertainty
from tutorlens.model.posterior import RECALL_SCALE, Parameters, Posterior
from tutorlens.model.sequences import Floats, Mask, Sequences
from tutorlens.model.timing import has_response_times, with_times
from tutorlens.progress import Progress, silent
from tutorlens.stats.sampling import fractions
from tutorlens.workers.tasks import Workers
from tutorlens.workers.threads import local_workers

FEWEST_LEARNERS = 10
MOST_ROWS = 1_000_000
_HELD_OUT_SHARE = 0.2
_SAMPLE_SALT, _HELD_OUT_SALT = 7201, 7202

# L-BFGS steps between renewals of the curvature, which changes fastest at first.
_FIRST_STAGES, _TRIAL_STAGES, _FURTHER_STAGES, _REFIT_STAGES = (5, 8, 10, 20), (7,), (8, 15), (15,)
_ROUGH_STAGES = (5, 8)
# In log-loss an answer. Forms this close are rivals however large the log, since none is exact.
_CLOSE = 0.002
_HOPELESS = 5 * _CLOSE
_LEAST_SHARE = 0.02
# In log-odds: about what a first question teaches in the real logs that do repeat items.
_UNSEEN_LEARNING = 1.0


@dataclass(frozen=True)
class MemoryForm:
    name: str
    recall: bool = False
    stretched: bool = False


FORMS = (
    MemoryForm("fading strength"),
    MemoryForm("growing stability", stretched=True),
    MemoryForm("all or nothing", recall=True),
)


@dataclass(frozen=True)
class Fitted:
    forms: list[BatchModel]  # the best first
    response_times: bool
    sample: Sequences  # the rows that were used
    held_out: Mask  # over `sample`
    held_out_chances: Floats  # for those rows, from the best form before it saw them
    held_out_losses: dict[str, float]  # of each form's latent model

    def stored(self) -> LearnerModel:
        best, correction = self.forms[0], None
        if best.correction is not None:
            inner, outer = best.correction.inner.astype(float), best.correction.outer.astype(float)
            correction = Correction(
                inner=dict(zip(eq.CUES, inner.round(6).tolist(), strict=True)),
                outer=outer[:, 0].round(6).tolist(),
            )
        return LearnerModel(
            timed=best.timed,
            response_times=self.response_times,
            catalogue=best.catalogue,
            forms=tuple(form.stored() for form in self.forms),
            correction=correction,
        )


def why_no_model(sequences: Sequences, fewest: int = FEWEST_LEARNERS) -> str | None:
    learners = len(sequences.take(sequences.answered).starts) - 1
    if learners < fewest:
        return f"A model needs answers from {fewest} learners, and the log has {learners}."
    if np.nanmin(sequences.correct) == np.nanmax(sequences.correct):
        kind = "right" if np.nanmax(sequences.correct) else "wrong"
        return f"Every answer is {kind}, so nothing tells learners or items apart."
    return None


def fit_forms(
    sequences: Sequences,
    hashes: NDArray[np.uint64],
    *,
    seed: int = 0,
    most_rows: int = MOST_ROWS,
    corrected: bool = True,
    fewest_learners: int = FEWEST_LEARNERS,
    skills: Floats | None = None,
    progress: Progress = silent,
) -> Fitted:
    """`hashes` has one for each learner code. Beyond `most_rows`, learners are sampled.

    `skills` is as for `audience_of`.
    """
    if reason := why_no_model(sequences, fewest_learners):
        raise InputError(reason)
    rng = np.random.default_rng(seed)
    sample = sampled(sequences, hashes, most_rows)
    answering = np.unique(sample.learner[sample.answered])
    order = np.argsort(fractions(hashes[answering], _HELD_OUT_SALT), kind="stable")
    held_out = np.isin(sample.learner, answering[order[: round(_HELD_OUT_SHARE * len(order)) or 1]])
    training, testing = sample.take(~held_out), sample.take(held_out)

    with local_workers() as workers:
        designs = {
            False: design_of(sample, stretched=False, audience=audience_of(training, skills))
        }
        trials = _try_forms(sample, ~held_out, designs, workers, rng, progress)
        scores = np.array([_log_scores(trial.model(rng).replay(testing)) for trial in trials])
        shares = _shares(scores, testing)
        ranked = [at for at in np.argsort(-shares, kind="stable") if shares[at] >= _LEAST_SHARE]
        best = trials[ranked[0]]

        progress("Fitting the learner model", 0.7)
        model, correction = best.model(rng), None
        if corrected:
            [model] = with_times([model], training)
            best.posterior.slopes(best.parameters)
            correction = fit_correction(model, training, best.posterior.row_slopes[:, eq.EASE], rng)
        chances = replace(model, correction=correction).replay(testing).corrected_chances()

        design = designs[best.form.stretched]
        whole = Posterior(sample, design, recall=best.form.recall, workers=workers)
        trials[ranked[0]] = Trial(
            best.form, whole, find_mode(whole, best.parameters, _REFIT_STAGES, rng)
        )
        forms = [
            replace(trials[at].model(rng), share=shares[at] / shares[ranked].sum()) for at in ranked
        ]
    forms = with_times([replace(forms[0], correction=correction), *forms[1:]], sample)
    losses = -scores.sum(axis=1) / testing.answered.sum()
    by_name = {trial.form.name: float(loss) for trial, loss in zip(trials, losses, strict=True)}
    progress("Fitting the learner model", 1.0)
    return Fitted(forms, has_response_times(sample), sample, held_out, chances, by_name)


def rough_fit(sequences: Sequences, seed: int, skills: Floats | None = None) -> BatchModel:
    """The first form alone, after a few steps, with no model of time."""
    rng = np.random.default_rng(seed)
    with local_workers() as workers:
        design = design_of(sequences, stretched=False, audience=audience_of(sequences, skills))
        posterior = Posterior(sequences, design, recall=False, workers=workers)
        parameters = find_mode(posterior, posterior.start(), _ROUGH_STAGES, rng)
        return _as_model(Trial(FORMS[0], posterior, parameters), rng, rough=True)


@dataclass
class Trial:
    form: MemoryForm
    posterior: Posterior
    parameters: Parameters
    _model: BatchModel | None = None

    def model(self, rng: np.random.Generator) -> BatchModel:
        self._model = self._model or _as_model(self, rng)
        return self._model


def _try_forms(
    sample: Sequences,
    kept: Mask,
    designs: dict[bool, Design],
    workers: Workers,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Trial]:
    """Later forms start from the first, and stop early if they are far behind it."""
    rows = sample.take(kept)
    # Stability grows only where an item or concept comes back.
    returns = designs[False].repeated > FEW_REPEATS or (rows.paths[:, eq.CONCEPT] >= 0).any()
    trials: list[Trial] = []
    for form in (one for one in FORMS if returns or not one.stretched):
        progress("Fitting the learner model", 0.05 + 0.25 * len(trials))
        if form.stretched not in designs:
            designs[form.stretched] = design_of(
                sample, stretched=True, audience=designs[False].audience
            )
        design = designs[form.stretched]
        design = replace(design, features=design.features[kept], slot=design.slot[kept])
        posterior = Posterior(rows, design, recall=form.recall, workers=workers)
        if not trials:
            parameters = find_mode(posterior, posterior.start(), _FIRST_STAGES, rng)
            to_beat = posterior.log_density(parameters)[0]
        else:
            shared = trials[0].parameters.shared.copy()
            shared[LATENT : LATENT + design.edges[0]] *= RECALL_SCALE if form.recall else 1
            if form.recall:
                shared[-1] = posterior.prior_mean[-1]
            start = replace(trials[0].parameters, shared=shared)
            parameters = find_mode(posterior, start, _TRIAL_STAGES, rng)
            if to_beat - posterior.log_density(parameters)[0] < _HOPELESS * len(rows):
                parameters = find_mode(posterior, parameters, _FURTHER_STAGES, rng)
        trials.append(Trial(form, posterior, parameters))
    return trials


def _as_model(trial: Trial, rng: np.random.Generator, *, rough: bool = False) -> BatchModel:
    posterior, parameters = trial.posterior, trial.parameters
    rows, tree = posterior.sequences, posterior.tree
    covariance, ease_variance = uncertainty(posterior, parameters, rng, rough=rough)
    latent, latent_slope = posterior.latent(parameters.shared)
    names: Sequence[str] = (*eq.WEIGHTS[:LATENT], *posterior.design.names, "ease", "guess")
    fitted = dict(zip(names, np.r_[latent, parameters.shared[LATENT:]].tolist(), strict=True))
    fitted |= {"form.recall": trial.form.recall, "form.stability": trial.form.stretched}
    fitted["time.learner_prior"] = 1.0

    kept = [at for at, name in enumerate(names) if name in eq.WEIGHTS or name in eq.TRAITS]
    loadings = np.linalg.cholesky(covariance[np.ix_(kept, kept)] + 1e-12 * np.eye(len(kept)))
    loadings[:LATENT] *= latent_slope[:, None]

    errors = {names[at]: row for at, row in zip(kept, loadings, strict=True)}
    if "item.seen.kept" not in errors:
        # No item came back, so the log cannot say what a question teaches of it.
        errors = {name: np.append(row, 0) for name, row in errors.items()}
        errors["item.seen.kept"] = np.append(np.zeros(len(kept)), _UNSEEN_LEARNING)

    counts = tree.totals(np.bincount(rows.item, rows.answered, len(rows.paths)))
    lucky = tree.totals(np.bincount(rows.item, rows.lucky * rows.answered, len(rows.paths)))
    lucky = np.where(counts > 0, lucky / np.maximum(counts, 1), lucky[0] / counts[0])
    traits = np.column_stack(
        [
            posterior.node_traits(parameters),
            ease_variance,
            0 * lucky,
            lucky,
            np.zeros((len(lucky), len(eq.TRAITS) - eq.AUDIENCE.start)),
        ]
    )
    traits[tree.items, eq.AUDIENCE] = posterior.design.audience
    by_audience = traits[:, eq.AUDIENCE] @ [fitted[name] for name in eq.TRAITS[eq.AUDIENCE]]
    traits[:, eq.EASE] += by_audience
    unanswered = np.minimum(ease_variance / parameters.spreads[eq.EASE, -1] ** 2, 1)
    traits[:, eq.EASE_FROM_CHOICES] = by_audience * unanswered
    # An item that nobody got may lie at either end.
    traits[counts == 0, eq.EASE_VARIANCE] += np.quantile(by_audience[counts > 0] ** 2, 0.9)

    def starting(prefix: str) -> dict[str, float]:
        return {name[len(prefix) :]: one for name, one in fitted.items() if name.startswith(prefix)}

    turns, shares = starting("direction."), posterior.design.direction_shares
    centre = sum(shares[name] * turn for name, turn in turns.items())
    return BatchModel(
        trial.form.name,
        1.0,
        rows.catalogue,
        rows.timed,
        np.array([fitted.get(name, 0.0) for name in eq.WEIGHTS], float),
        traits,
        {name: turn - centre for name, turn in turns.items()},
        errors,
        covariates=np.array(list(starting("covariate.").values())),
    )


def sampled(sequences: Sequences, hashes: NDArray[np.uint64], most_rows: int) -> Sequences:
    """Whole learners, by their hashes, with about `most_rows` in all."""
    if len(sequences) <= most_rows:
        return sequences
    learners, lengths = sequences.learner[sequences.starts[:-1]], np.diff(sequences.starts)
    order = np.argsort(fractions(hashes[learners], _SAMPLE_SALT), kind="stable")
    count = max(np.searchsorted(np.cumsum(lengths[order]), most_rows), 3 * FEWEST_LEARNERS)
    return sequences.take(np.isin(sequences.learner, learners[order[:count]]))


def _log_scores(replay: Replay) -> Floats:
    rows = replay.sequences
    given = np.where(rows.correct == 1, replay.chances, 1 - replay.chances)
    return np.add.reduceat(np.log(given) * rows.answered, rows.starts[:-1])


def _shares(scores: Floats, testing: Sequences) -> Floats:
    """`scores` is (forms, learners). A lead counts in units of its error, or of `_CLOSE`."""
    behind = scores - scores[scores.sum(axis=1).argmax()]
    error = behind.std(axis=1) * np.sqrt(scores.shape[1])
    shares = np.exp(behind.sum(axis=1) / np.maximum(error, _CLOSE * testing.answered.sum()))
    return shares / shares.sum()
