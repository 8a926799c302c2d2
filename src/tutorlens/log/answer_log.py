"""The checked log that everything else works from."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b, sha256
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.log.pooling import ALL_HERE, Whole, union

ROLES = ("practice", "study", "test")


@dataclass(frozen=True)
class Origin:
    """Where a log came from, and how it was read."""

    layout: str = "tutorlens"
    layout_title: str = "one answer a row"
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, to the input's."""
    files: tuple[Path, ...] = ()
    arguments: tuple[str, ...] = ()
    """The words of a command line that reads the same log. Empty for a dataframe."""

    def pasteable(self) -> str:
        return shlex.join(self.arguments) or "LOG"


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
    - `answer` (Enum): what the learner chose or typed; may be null.
    - `learner_rating`, `item_rating` (Float64): the tutor's own ratings; either may be null.
    - `copy` (Boolean): true on the second and later rows of one answer that counts in several
      topics.

    `extra` has the same rows, and the input's further columns that `read_log(keep=...)` asked
    for, under their own names: Float64 where every value is a number, and text otherwise.
    """

    answers: pl.DataFrame
    extra: pl.DataFrame = field(default_factory=pl.DataFrame)
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)
    topic_names: Mapping[str, str] = field(default_factory=dict)
    """For display, where the log names its topics' ids."""

    def __repr__(self) -> str:
        counts = self.summary()
        sizes = ", ".join(
            f"{counts[name]:,} {name}" for name in ("rows", "learners", "items", "topics")
        )
        return (
            f"<AnswerLog: {sizes}, {sum(self.dropped.values()):,} dropped. "
            "See .answers and .notes, or tutorlens.check(log).>"
        )

    def checksum(self) -> str:
        """SHA-256 of the files, one after another. Of the answers, if there is no file to read."""
        digest = sha256()
        if self.origin.files and all(path.is_file() for path in self.origin.files):
            for path in self.origin.files:
                with path.open("rb") as file:
                    while block := file.read(2**22):
                        digest.update(block)
        else:
            for some in self.answers.iter_slices(500_000):
                digest.update(some.write_csv().encode())
        return digest.hexdigest()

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

    def summary(self, whole: Whole = ALL_HERE) -> dict[str, Any]:
        """The `log` part of every command's JSON.

        `rows` counts the input's rows that are used, so with `dropped` it makes up the input.
        Accuracy and response time count each answer once, and leave out study rows.
        """
        answers = self.answers
        counted = pl.col("correct").is_not_null()
        counted = counted & ~pl.col("copy") if self.has("copy") else counted
        median = None
        if self.has("response_time"):
            median = whole.median(answers.select(pl.col("response_time").filter(counted))[:, 0])
        counts = answers.select(
            rows=pl.col("row").n_unique() if self.has("copy") else pl.len(),
            learners=pl.col("learner").n_unique(),
            right=pl.col("correct").filter(counted).sum(),
            asked=counted.sum(),
        )
        rows, learners, right, asked = whole.pooled(np.array(counts.row(0))).tolist()
        items, topics = (
            len(whole.pooled(answers[name].unique().to_list(), union)) for name in ("item", "topic")
        )
        return {
            "rows": rows,
            "learners": learners,
            "items": items,
            "topics": topics,
            "accuracy": right / asked if asked else None,
            "median_response_time": median,
            "dropped": dict(self.dropped),
            **({"topic_names": dict(self.topic_names)} if self.topic_names else {}),
        }
