"""The paper's six state features (its section 3.3), with history taken from earlier rows only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.log.answer_log import AnswerLog
from tutorlens.stats.sampling import fractions

FEATURES = (
    "accuracy",
    "topic_accuracy",
    "log_topic_answers",
    "log_answers",
    "open_question",
    "direction",
)
_COLUMN_OF_FEATURE = {"open_question": "options", "direction": "direction"}
_ACCURACY_BEFORE_ANY_ANSWER = 0.5
_HOLDOUT_SALT = 8020
_CELLS_AT_ONCE = 1 << 16  # states x items: small enough to stay in the processor's cache

Floats = NDArray[np.float64]
Places = NDArray[np.intp]


@dataclass(frozen=True)
class States:
    """The distinct states of some rows. Many rows share one, and models need only see it once."""

    features: Floats  # (states, features)
    of_row: Places  # (rows,)

    def chunks(self, items: int) -> Iterator[tuple[Floats, Places, Places]]:
        """Some states' features, the rows in those states, and each row's state among them."""
        size = max(64, _CELLS_AT_ONCE // items)
        order = np.argsort(self.of_row)
        firsts = np.arange(0, len(self.features) + size, size)
        bounds = np.searchsorted(self.of_row[order], firsts)
        for first, start, end in zip(firsts, bounds, bounds[1:], strict=False):
            rows = order[start:end]
            yield self.features[first : first + size], rows, self.of_row[rows] - first


@dataclass(frozen=True)
class History:
    """What the paper's method needs of a log. Arrays have one entry for each of its rows."""

    answers: NDArray[np.int32]  # earlier answers of this learner, in any topic
    right: NDArray[np.int32]
    topic_answers: NDArray[np.int32]
    topic_right: NDArray[np.int32]
    learner: NDArray[np.uint64]
    held_out: NDArray[np.bool_]
    practice: dict[str, Places]  # each topic's practice rows

    def states(self, log: AnswerLog, rows: Places, direction: str | None) -> States:
        """The states at `rows`. The sixth feature says whether a row has this `direction`."""
        is_open = is_direction = np.zeros(len(rows), dtype=bool)
        if log.has("options"):
            is_open = (log.answers["options"].gather(rows) == 0).to_numpy()
        if log.has("direction") and direction in log.names("direction"):
            is_direction = log.answers["direction"].gather(rows).eq_missing(direction).to_numpy()
        counts = (self.answers, self.topic_answers, self.right, self.topic_right)
        columns = [is_open, is_direction, *(count[rows] for count in counts)]
        example, of_row = _distinct(columns)
        is_open, is_direction, answers, topic_answers, right, topic_right = (
            column[example] for column in columns
        )
        features = [
            _accuracy(right, answers),
            _accuracy(topic_right, topic_answers),
            np.log1p(topic_answers),
            np.log1p(answers),
            is_open,
            is_direction,
        ]
        return States(np.stack(features, axis=1), of_row)


def history_of(log: AnswerLog, *, seed: int, holdout: float) -> History:
    """Count each row's earlier answers. Study rows are not answers; test rows are."""
    learner, topic = log.codes("learner"), log.codes("topic")
    answered = log.answers["correct"].is_not_null().to_numpy()
    correct = log.answers["correct"].fill_null(False).to_numpy()
    learner_starts = _starts(learner)

    # An answer that counts in several topics is one answer overall, and not its own history.
    original = np.ones(len(learner), dtype=bool)
    if log.has("copy"):
        original = ~log.answers["copy"].to_numpy() | learner_starts
    latest = np.cumsum(original) - 1
    answers, right = (
        _earlier(flags[original], learner_starts[original])[latest] for flags in (answered, correct)
    )

    topics = log.names("topic")
    by_topic = np.argsort(topic.astype(np.min_scalar_type(len(topics))), kind="stable")
    visit_starts = _starts(learner[by_topic]) | _starts(topic[by_topic])
    topic_answers, topic_right = np.empty_like(answers), np.empty_like(right)
    topic_answers[by_topic] = _earlier(answered[by_topic], visit_starts)
    topic_right[by_topic] = _earlier(correct[by_topic], visit_starts)

    practice = by_topic[(log.answers["role"] == "practice").to_numpy()[by_topic]]
    bounds = np.searchsorted(topic[practice], np.arange(1, len(topics)))
    hashes = log.learner_hashes(seed)
    return History(
        answers=answers,
        right=right,
        topic_answers=topic_answers,
        topic_right=topic_right,
        learner=hashes[learner],
        held_out=(fractions(hashes, _HOLDOUT_SALT) < holdout)[learner],
        practice=dict(zip(topics, np.split(practice, bounds), strict=False)),
    )


def missing_features(log: AnswerLog) -> list[str]:
    return [feature for feature, column in _COLUMN_OF_FEATURE.items() if not log.has(column)]


def marked_direction(log: AnswerLog, rows: Places) -> str | None:
    """The direction that the sixth feature marks: the paper's `t2d`, or else the commonest."""
    if not log.has("direction"):
        return None
    counts = dict(log.answers["direction"].gather(rows).drop_nulls().value_counts().iter_rows())
    return "t2d" if "t2d" in counts else max(sorted(counts), key=counts.__getitem__, default=None)


def item_places(log: AnswerLog, rows: Places, items: Sequence[str]) -> Places:
    """Each row's item as a place in `items`. Names decide, since codes differ between shards."""
    names = log.answers["item"].gather(rows).cast(pl.String)
    return names.cast(pl.Enum(items)).to_physical().to_numpy().astype(np.intp)


def _starts(codes: NDArray[np.int32]) -> NDArray[np.bool_]:
    return np.diff(codes, prepend=np.int32(-1)) != 0


def _earlier(flags: NDArray[np.bool_], starts: NDArray[np.bool_]) -> NDArray[np.int32]:
    """How many flags are set before each row, since the latest start."""
    before = np.cumsum(flags, dtype=np.int32) - flags
    return before - np.maximum.accumulate(before * starts)


def _accuracy(right: NDArray, answers: NDArray) -> Floats:
    return np.where(answers > 0, right / np.maximum(answers, 1), _ACCURACY_BEFORE_ANY_ANSWER)


def _distinct(columns: Sequence[NDArray]) -> tuple[Places, Places]:
    """One row for each distinct mix of whole numbers, in sorted order, and each row's mix."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if (int(key.max(initial=0)) + 1) * size >= 2**63:
            key = np.unique(key, return_inverse=True)[1]
        key = key * size + column
    keys, of_row = np.unique(key, return_inverse=True)
    example = np.empty(len(keys), dtype=np.intp)
    example[of_row] = np.arange(len(key))
    return example, of_row
