"""`model predict`: the chance of each answer in any log, from that learner's earlier rows alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.distributed import sharded_log
from tutorlens.model.batch import BatchModel
from tutorlens.model.learner_model import LearnerModel, as_model
from tutorlens.model.sequences import Sequences
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.stats.scoring import prediction_scores
from tutorlens.tables import write_table
from tutorlens.workers.tasks import on_each, shared


@dataclass(frozen=True, repr=False, eq=False)
class Predictions(Result):
    view = "model:predictions"

    predictions: pl.DataFrame
    """`row` and `probability`, in the input's order. Study rows and dropped rows have none."""
    scores: Mapping[str, float | None]
    unknown_items: int
    """Answers to items that the model was not fitted on."""
    log: Mapping[str, Any]
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_table(self.predictions, path)

    def to_polars(self) -> pl.DataFrame:
        return self.predictions

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.log),
            "predictions": self.predictions.to_dicts(),
            "scores": dict(self.scores),
            "unknown_items": self.unknown_items,
            "notes": list(self.notes),
        }


def predict(
    model: LearnerModel | str | os.PathLike[str],
    log: Any,
    *,
    reading: Mapping[str, Any] | None = None,
    cluster: Any = None,
    progress: Progress = silent,
) -> Predictions:
    """The chance that each answer of a log is right, by a frozen model.

    Args:
        model: A model, the result of `fit`, or a model file.
        log: What `read_log` returned, or anything that it reads.
        reading: Keywords of `read_log`, for a log that has not been read yet.
        cluster: A Dask scheduler's address or a `Client`, whose workers then read and predict.
    """
    best = BatchModel.forms_of(as_model(model))[0]
    with sharded_log(log, reading, cluster, progress=progress) as (workers, sharded):
        progress("Predicting", 0.5)
        parts = on_each(workers, _predict_shard, sharded.shards, shared(workers, best))
    answers = pl.concat(table for table, _ in parts).sort("row", maintain_order=True)
    if answers["row"].is_duplicated().any():
        answers = answers.group_by("row", maintain_order=True).mean()
    notes, unknown = list(sharded.notes), int((answers["unknown"] > 0).sum())
    if unknown:
        notes.append(
            f"{unknown:,} of {answers.height:,} answers are to items that the model does not know. "
            "Each counts as a usual item of its concept, its topic or the whole log."
        )
    if best.timed and not parts[0][1]:
        notes.append("The model forgets by the clock, and this log has none, so nothing seems old.")
    chances, correct = answers["probability"].to_numpy(), answers["correct"].to_numpy()
    scores = prediction_scores(chances, correct) if answers.height else {}
    table = answers.select("row", "probability")
    return Predictions(table, scores, unknown, sharded.summary, tuple(notes))


def _predict_shard(log: AnswerLog, model: BatchModel) -> tuple[pl.DataFrame, bool]:
    wider = model.covering(log)
    rows = Sequences.of(log, wider.catalogue)
    unknown = [model.catalogue.item_node(*entry[:2]) is None for entry in wider.catalogue.entries()]
    table = pl.DataFrame(
        {
            "row": log.answers["row"],
            "probability": wider.replay(rows).corrected_chances(),
            "correct": rows.correct,
            "unknown": np.array(unknown, float)[rows.item],
        }
    )
    return table.filter(rows.answered), rows.timed
