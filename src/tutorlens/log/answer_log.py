"""The checked log that everything else works from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

ROLES = ("practice", "study", "test")


@dataclass(frozen=True, repr=False, eq=False)
class AnswerLog:
    """Answers sorted by learner, and within a learner in the order they were given.

    `answers` always has these columns:

    - `row` (Int64): the place of the row in the input, counting data rows from 0.
    - `learner`, `topic`, `item` (Enum, categories sorted; never null). An item's name is unique
      within its topic only.
    - `role` (Enum of `ROLES`), `correct` (Boolean; null on study rows only).

    It has these only where the log gives them:

    - `time` (Float64): when the question was shown, in seconds since 1970; never null.
    - `response_time` (Float64): seconds, positive; null where it is missing or absurd.
    - `options` (Int16; 0 is an open question) and `probe` (Boolean); never null.
    - `direction`, `concept`, `arm` (Enum), `propensity` (Float64); any may be null.
    - `copy` (Boolean): true on the second and later rows of one answer that counts in several
      topics.

    `extra` has the same rows, and the input's further columns that `read_log(keep=...)` asked
    for, under their own names: Float64 where every value is a number, and text otherwise.
    """

    answers: pl.DataFrame
    extra: pl.DataFrame = field(default_factory=pl.DataFrame)
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def has(self, column: str) -> bool:
        return column in self.answers.columns

    def names(self, column: str) -> list[str]:
        """The names that the codes of an Enum column stand for."""
        dtype = self.answers.schema[column]
        assert isinstance(dtype, pl.Enum)
        return dtype.categories.to_list()

    def codes(self, column: str) -> NDArray[np.int32]:
        """An Enum column as places in `names(column)`, with -1 for null."""
        return self.answers[column].to_physical().cast(pl.Int32).fill_null(-1).to_numpy()

    def learner_hashes(self, seed: int) -> NDArray[np.uint64]:
        """A hash for each of `names("learner")` that is the same on every shard and machine."""
        digests = b"".join(
            blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()
            for name in self.names("learner")
        )
        return np.frombuffer(digests, dtype="<u8").copy()

    def summary(self) -> dict[str, Any]:
        """The `log` part of every command's JSON."""
        answers = self.answers
        return {
            "rows": answers.height,
            "learners": answers["learner"].n_unique(),
            "items": answers["item"].n_unique(),
            "topics": answers["topic"].n_unique(),
            "accuracy": answers["correct"].mean(),
            "median_response_time": (
                answers["response_time"].median() if self.has("response_time") else None
            ),
            "dropped": dict(self.dropped),
        }
