"""`model fit`: the model, how well it predicts held-out learners, and what it found."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.reading import read_log
from tutorlens.model.batch import BatchModel
from tutorlens.model.fitting import Fitted, fit_forms
from tutorlens.model.learner_model import LearnerModel, as_model
from tutorlens.model.learning import Learning, describe_learning
from tutorlens.model.sequences import Sequences
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.stats.scoring import calibration_sums, prediction_scores

# An item's mean is pulled toward the log's by this many answers, so that it is never 0 or 1.
_PRIOR_ANSWERS = 5


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Result):
    view = "model"

    model: LearnerModel
    held_out: Mapping[str, Any]
    """The `learners` and `answers`, the scores of the `model` and of `item_means`, and the model's
    `calibration`."""
    forms: tuple[Mapping[str, Any], ...]
    learning: Learning
    log: Mapping[str, Any]
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        self.model.save(path)

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(
            [{"predictor": one, **self.held_out[one]} for one in ("model", "item_means")]
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "held_out": dict(self.held_out),
            "forms": list(self.forms),
            "learning": self.learning.to_dict(),
            "timed": self.model.timed,
            "notes": list(self.notes),
        }


def fit(
    log: Any,
    *,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ModelFit:
    """Fit the model of a learner to a whole log.

    Args:
        log: What `read_log` returned, or anything that it reads.
        reading: Keywords of `read_log`, for a log that has not been read yet.
    """
    progress("Reading the log", 0.0)
    log = read_log(log, **(reading or {}))
    sequences, hashes = Sequences.of(log), log.learner_hashes(seed)
    fitted = fit_forms(sequences, hashes, seed=seed, progress=progress)
    shares = {form.name: float(form.share) for form in fitted.forms}
    forms = tuple(
        {"name": name, "log_loss": loss, "share": shares.get(name, 0.0)}
        for name, loss in fitted.held_out_losses.items()
    )
    notes = list(log.notes)
    if len(fitted.sample) < len(sequences):
        notes.append(
            f"The model was fitted on a sample of learners, with {len(fitted.sample):,} rows."
        )
    learning = describe_learning(fitted.forms, fitted.sample, hashes, seed)
    return ModelFit(
        fitted.stored(), _held_out(fitted), forms, learning, log.summary(), tuple(notes)
    )


def model_for(
    log: AnswerLog, model: object | None, *, seed: int, progress: Progress = silent
) -> tuple[list[BatchModel], Sequences]:
    """What a command's `model=` gives, or else a fresh fit; and the log under its catalogue."""
    if model is None:
        sequences, hashes = Sequences.of(log), log.learner_hashes(seed)
        fitted = fit_forms(sequences, hashes, seed=seed, corrected=False, progress=progress)
        return fitted.forms, sequences
    forms = [form.covering(log) for form in BatchModel.forms_of(as_model(model))]
    return forms, Sequences.of(log, forms[0].catalogue)


def _held_out(fitted: Fitted) -> dict[str, Any]:
    rows = fitted.sample
    seen, unseen = rows.take(~fitted.held_out & rows.answered), rows.take(fitted.held_out)
    right = np.bincount(seen.item, seen.correct, len(rows.paths))
    answers = np.bincount(seen.item, minlength=len(rows.paths))
    means = (right + _PRIOR_ANSWERS * seen.correct.mean()) / (answers + _PRIOR_ANSWERS)
    chances, correct = fitted.held_out_chances[unseen.answered], unseen.correct[unseen.answered]
    return {
        "learners": len(unseen.starts) - 1,
        "answers": len(correct),
        "model": prediction_scores(chances, correct),
        "item_means": prediction_scores(means[unseen.item[unseen.answered]], correct),
        "calibration": [
            {"answers": int(count), "predicted": predicted / count, "actual": actual / count}
            for count, predicted, actual in calibration_sums(chances, correct).tolist()
            if count
        ],
    }
