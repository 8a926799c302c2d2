"""The model of a log that is held as shards: fitted on a bounded sample, and then frozen."""

from collections.abc import Sequence

import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.shards import join_logs, keep_rows
from tutorlens.model import fitting
from tutorlens.model.batch import BatchModel
from tutorlens.model.learner_model import LearnerModel
from tutorlens.model.modelling import model_for
from tutorlens.stats.sampling import fractions
from tutorlens.workers.tasks import Pending, Workers, on_each

_SAMPLE_SALT = 7203


def model_for_shards(
    workers: Workers, shards: Sequence[Pending], model: LearnerModel | None, *, seed: int
) -> list[BatchModel]:
    """The forms of `model` or of a fresh fit, with every shard's items, however the log was cut."""
    sizes, items = zip(*on_each(workers, _size_and_items, shards), strict=True)
    if model is None:
        share = fitting.MOST_ROWS / sum(sizes)
        samples = [workers.submit(_sample, shard, share, seed) for shard in shards]
        forms = workers.submit(_fit, seed, *samples).result()
    else:
        forms = BatchModel.forms_of(model)
    every_item = join_logs(items)
    return [form.covering(every_item) for form in forms]


def _size_and_items(log: AnswerLog) -> tuple[int, AnswerLog]:
    named = pl.struct("topic", "item", *["concept"] * log.has("concept"))
    first = log.answers.select(named.is_first_distinct()).to_series().to_numpy()
    return log.answers.height, keep_rows(AnswerLog(log.answers), first)


def _sample(log: AnswerLog, share: float, seed: int) -> AnswerLog:
    drawn = fractions(log.learner_hashes(seed), _SAMPLE_SALT) < share
    return keep_rows(AnswerLog(log.answers), drawn[log.codes("learner")])


def _fit(seed: int, *samples: AnswerLog) -> list[BatchModel]:
    return model_for(join_logs(samples), None, seed=seed)[0]
