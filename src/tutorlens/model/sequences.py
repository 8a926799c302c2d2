"""A log as arrays, in the order that each learner met its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.log.answer_log import ROLES, AnswerLog
from tutorlens.model.catalogue import Catalogue
from tutorlens.model.equations import UNTIMED_SECONDS

Floats = NDArray[Any]
# NumPy's own types lose the kind of number in most operations, so these name it for readers.
Codes = NDArray[Any]  # int32
Mask = NDArray[Any]
Places = NDArray[Any]  # int64


@dataclass(frozen=True, eq=False)
class Sequences:
    """Every array has one entry for each row, and a learner's rows are adjacent."""

    catalogue: Catalogue
    timed: bool  # whether `time` is a real clock
    directions: Sequence[str]
    place: Places  # where the row is in the `AnswerLog`
    learner: Codes
    item: Codes  # a place among the catalogue's items
    correct: Floats  # NaN on study rows
    lucky: Floats  # 1 / options, and 0 for an open question
    direction: Codes  # a place in `directions`, or -1
    time: Floats  # evenly spaced where the log has no clock
    log_seconds: Floats  # NaN where unknown
    practice: Mask
    probe: Mask
    closes: Mask  # false where the next row is the same answer, counted in another topic
    covariates: Floats  # (rows, any) what else is known of the learner before the row

    @classmethod
    def of(cls, log: AnswerLog, catalogue: Catalogue | None = None) -> Self:
        """`catalogue` must hold all of the log's items. By default it is the log's own."""
        answers, rows = log.answers, log.answers.height
        catalogue = catalogue or catalogue_of(log)

        def column(name: str, absent: float) -> Floats:
            if not log.has(name):
                return np.full(rows, absent)
            return answers[name].cast(pl.Float64).fill_null(absent).to_numpy(writable=True)

        topics, items, learner = log.names("topic"), log.names("item"), log.codes("learner")
        pair = pl.Series(log.codes("topic").astype(np.int64) * len(items) + log.codes("item"))
        pairs = pair.unique()
        places = [
            catalogue.places[topics[one // len(items)], items[one % len(items)]] for one in pairs
        ]
        directed = log.has("direction")
        sequences = cls(
            catalogue,
            log.has("time"),
            log.names("direction") if directed else (),
            place=np.arange(rows),
            learner=learner.copy(),
            item=pair.replace_strict(pairs, places, return_dtype=pl.Int32).to_numpy(writable=True),
            correct=column("correct", np.nan),
            lucky=lucky_guess(column("options", 0.0)),
            direction=log.codes("direction").copy() if directed else np.full(rows, -1, np.int32),
            time=column("time", 0.0),
            log_seconds=np.log(column("response_time", np.nan)),
            practice=log.codes("role") == ROLES.index("practice"),
            probe=column("probe", 0.0) > 0,
            closes=np.append(column("copy", 0.0)[1:] == 0, True)[:rows],
            covariates=np.empty((rows, 0)),
        )
        return sequences if sequences.timed else sequences.by_position()

    def __len__(self) -> int:
        return len(self.place)

    def take(self, rows: Mask | Places | slice) -> Self:
        own = {one.name: getattr(self, one.name) for one in fields(self)}
        taken: dict[str, Any] = {
            name: one[rows] for name, one in own.items() if isinstance(one, np.ndarray)
        }
        return replace(self, **taken)

    def by_position(self) -> Self:
        """With evenly spaced times in place of the clock."""
        before: Floats = np.cumsum(self.closes) - self.closes
        time = (before - before[self.learner_start]) * UNTIMED_SECONDS
        return replace(self, timed=False, time=time)

    @property
    def paths(self) -> Codes:
        """(items, 4) the catalogue's paths."""
        return self.catalogue.path_array

    def of_topic(self, topic: str) -> Self:
        """One topic's rows alone, with `item` counting from its first item."""
        own = self.take(self.topic_rows[topic])
        alone = Catalogue.model_construct(topics={topic: self.catalogue.topics[topic]})
        return replace(own, catalogue=alone, item=own.item - self.catalogue.spans[topic].start)

    def rows_beside(self, row: int) -> Places:
        """All rows of this row's topic."""
        return self._rows_by_topic[self.paths[self.item[row], 1] - 1]

    @cached_property
    def topic_rows(self) -> dict[str, Places]:
        """The rows of each of the catalogue's topics, in order."""
        return dict(zip(self.catalogue.topics, self._rows_by_topic, strict=True))

    @cached_property
    def _rows_by_topic(self) -> list[Places]:
        topic = self.paths[self.item, 1]
        order = np.argsort(topic, kind="stable")
        edges = np.searchsorted(topic[order], np.arange(2, len(self.catalogue.topics) + 1))
        return np.split(order, edges)

    @cached_property
    def starts(self) -> Places:
        """The first row of each learner, and then the number of rows."""
        return np.append(np.flatnonzero(np.diff(self.learner, prepend=-1)), len(self))

    @cached_property
    def learner_start(self) -> Places:
        """For each row, the first row of its learner."""
        return np.repeat(self.starts[:-1], np.diff(self.starts))

    @cached_property
    def answered(self) -> Mask:
        return ~np.isnan(self.correct)

    @cached_property
    def position(self) -> Places:
        """How many answers the learner gave before each row."""
        before: Places = np.cumsum(self.answered) - self.answered
        return before - before[self.learner_start]

    def earlier_sum(self, values: Floats, *, in_topic: bool = False) -> Floats:
        """For each row, the sum over that learner's earlier rows, rounded alike in any shard."""
        learner = self.learner.astype(np.int64) << 32 | (
            self.paths[self.item, 1] if in_topic else 0
        )
        table = pl.DataFrame({"learner": learner, "value": values})
        earlier = pl.col("value").shift(fill_value=0).cum_sum().over("learner")
        return table.select(earlier).to_series().to_numpy()

    @cached_property
    def next_attempt(self) -> Places:
        """For each answer, the learner's next answer to the same item, or -1."""
        answers = np.flatnonzero(self.answered)
        pair = self.learner[answers].astype(np.int64) << 32 | self.item[answers]
        order = np.argsort(pair, kind="stable")
        returns = np.flatnonzero(np.diff(pair[order]) == 0)
        following = np.full(len(self), -1)
        following[answers[order[returns]]] = answers[order[returns + 1]]
        return following

    @cached_property
    def first_showing(self) -> Mask:
        """Whether the learner has not met the item before, even in study."""
        pair = pl.Series(self.learner.astype(np.int64) << 32 | self.item)
        return pair.is_first_distinct().to_numpy()

    @cached_property
    def first_attempt(self) -> Mask:
        first = self.answered.copy()
        first[self.next_attempt[self.next_attempt >= 0]] = False
        return first


def catalogue_of(log: AnswerLog, *, lone_concepts: bool = False) -> Catalogue:
    concept = pl.col("concept").min().cast(str) if log.has("concept") else pl.lit(None, pl.String)
    items = log.answers.group_by("topic", "item").agg(concept=concept).cast(pl.String)
    return Catalogue.of(items.iter_rows()) if lone_concepts else catalogue_from(items)


def catalogue_from(items: pl.DataFrame) -> Catalogue:
    """A concept of one item says nothing that the item does not, so it counts as none."""
    shared = pl.when(pl.len().over("topic", "concept") > 1).then("concept")
    return Catalogue.of(items.select("topic", "item", shared).iter_rows())


def logged_numbers(log: AnswerLog, column: str, places: Places) -> Floats:
    """A numeric column at some rows; NaN where it is absent, missing or infinite."""
    table = log.answers if log.has(column) else log.extra
    if column not in table.columns:
        return np.full(len(places), np.nan)
    numbers = table[column].gather(places).cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def lucky_guess(options: NDArray[np.number]) -> Floats:
    return np.where(options >= 2, 1 / np.maximum(options, 2), 0.0)
