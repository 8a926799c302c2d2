"""What was known of each learner before the split. No later row reaches this file's sums."""

import numpy as np
import polars as pl

from tutorlens.experiment.outcomes import ANSWERED, TESTED, beside
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.shards import keep_rows
from tutorlens.model import equations as eq
from tutorlens.model.fitting import fit_forms, why_no_model
from tutorlens.model.sequences import Sequences
from tutorlens.progress import Progress
from tutorlens.stats.regression import Codes, Floats, Regression

_SIMPLE = ("accuracy", "latest", "test", "log_answers", "log_seconds")
_CHOICES = {
    "earlier accuracy": ("accuracy",),
    "an earlier test": ("accuracy", "test"),
    "earlier answers": _SIMPLE,
    "the learner model": ("accuracy", "skill"),
    "earlier answers and the learner model": (*_SIMPLE, "skill"),
}
_LEARNERS_A_COVARIATE = 15
_WORTHWHILE = 0.98
"""Choosing among near ties would make intervals too narrow, so each must beat the last by this."""
_MODEL_ROWS = 100_000
"""Ranking learners needs less than predicting each answer does."""


def with_history(
    learners: pl.DataFrame,
    log: AnswerLog,
    rows: pl.DataFrame,
    *,
    seed: int,
    progress: Progress,
    modelled: bool = True,
) -> pl.DataFrame:
    """Adds the `before.` columns, which are null for a learner with no earlier answer."""
    before = rows.filter(~pl.col("after"), ~pl.col("copy"), ANSWERED)
    correct = pl.col("correct")
    latest = pl.struct("learner", "topic", "item").is_last_distinct()
    known = (
        before.with_columns(latest=latest)
        .group_by("learner")
        .agg(
            accuracy=correct.mean(),
            latest=correct.filter("latest").mean(),
            test=correct.filter(TESTED).mean(),
            log_answers=pl.len().log(),
            log_seconds=pl.col("response_time").log().mean(),
        )
    )
    if modelled and before.height:
        earlier = keep_rows(log, (~rows["after"]).to_numpy())
        skill = _skill(earlier, seed, progress).cast({"learner": rows.schema["learner"]})
        known = beside(known, skill)
    return beside(learners, known.select("learner", pl.exclude("learner").name.prefix("before.")))


def _skill(earlier: AnswerLog, seed: int, progress: Progress) -> pl.DataFrame:
    """The model is fitted here, since one of the whole log would have seen the outcomes."""
    sequences, names = Sequences.of(earlier), earlier.names("learner")
    if why_no_model(sequences):
        return pl.DataFrame(schema={"learner": pl.String, "skill": pl.Float64})
    hashes = earlier.learner_hashes(seed)
    model = fit_forms(
        sequences, hashes, seed=seed, most_rows=_MODEL_ROWS, corrected=False, progress=progress
    ).forms[0]
    # A replay gives the state before each row, so each learner's last row is given twice.
    ends = sequences.starts[1:]
    padded = sequences.take(np.insert(np.arange(len(sequences)), ends, ends - 1))
    record = model.replay(padded).walk(learners=True)[1][padded.starts[1:] - 1].T
    skill, _ = eq.skill((record, record, record, record), model.weights, eq.LEARNER)
    return pl.DataFrame({"learner": names, "skill": skill})


def best_adjustment(
    learners: pl.DataFrame, outcome: Floats, arm: Codes
) -> tuple[str | None, Floats | None]:
    """The covariates that best predict left-out learners within their arms, and their name."""
    best: tuple[str | None, Floats | None] = None, None
    if not learners["before.accuracy"].count():
        return best
    least = Regression(outcome, arm).left_out_error
    for name, columns in _CHOICES.items():
        covariates = _covariates(learners, columns)
        if 0 < covariates.shape[1] <= len(outcome) / _LEARNERS_A_COVARIATE:
            error = Regression(outcome, arm, covariates=covariates).left_out_error
            if error < _WORTHWHILE * least:
                best, least = (name, covariates), error
    return best


def _covariates(learners: pl.DataFrame, names: tuple[str, ...]) -> Floats:
    """A missing value is the mean, and is marked."""
    columns, marks = [], {}
    for name in names:
        cells = learners.get_column(f"before.{name}", default=pl.Series(dtype=pl.Float64))
        if cells.count() >= _LEARNERS_A_COVARIATE:
            columns.append(cells.fill_null(strategy="mean").to_numpy())
            missing = cells.is_null().to_numpy()
            if missing.sum() >= _LEARNERS_A_COVARIATE:
                marks[missing.tobytes()] = missing
    return np.array([*columns, *marks.values()], float).reshape(-1, learners.height).T
