"""Simulated answers as the table that a tutor would export."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from tutorlens.simulation.practice import Topic
from tutorlens.simulation.settings import CONCEPT_SIZE, Settings
from tutorlens.simulation.state import Records
from tutorlens.simulation.tutors import ARM_TARGETS, DIRECTIONS

FIRST_DAY = int(datetime(2025, 1, 6, tzinfo=UTC).timestamp())


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def item_names(topic: Topic) -> list[str]:
    return _numbered(f"{topic.name.replace('topic', 't')}-q", len(topic.items))


def log_rows(topics: tuple[Topic, ...]) -> list[Records]:
    """For each topic, the places of its answers in the log, which is in time order."""
    times = np.concatenate([topic.answers["time"] for topic in topics])
    places = np.empty(len(times), np.int64)
    places[np.argsort(times, kind="stable")] = np.arange(len(times))
    return np.split(places, np.cumsum([len(topic.answers) for topic in topics])[:-1])


class Tables:
    """Makes tables of one simulation's answers, with the same names in each."""

    def __init__(self, settings: Settings, topics: tuple[Topic, ...]) -> None:
        self.settings = settings
        people = 1 + max(int(topic.learner_ids.max()) for topic in topics)
        names = {
            "learner": _numbered("u", people),
            "topic": [topic.name for topic in topics],
            "item": [name for topic in topics for name in item_names(topic)],
            "concept": [name for topic in topics for name in self._concepts(topic)],
            "direction": list(DIRECTIONS),
            "arm": [f"target-{target:.2f}" for target in ARM_TARGETS],
        }
        self.names = {key: pl.Series(key, value, pl.Enum(value)) for key, value in names.items()}

    @staticmethod
    def _concepts(topic: Topic) -> list[str]:
        count = -(-len(topic.items) // CONCEPT_SIZE)
        return _numbered(f"{topic.name.replace('topic', 't')}-c", count)

    def _named(self, column: str, codes: Records, first: str | None = None) -> pl.Series:
        names = self.names[column]
        return names.gather(codes + (names.index_of(first) if first else 0))

    def of(self, topic: Topic, answers: Records) -> pl.DataFrame:
        settings, learner, item = self.settings, answers["learner"], answers["item"]
        milliseconds = np.rint(1000 * answers["time"]).astype(np.int64) + 1000 * FIRST_DAY
        columns = [
            self._named("learner", topic.learner_ids[learner]),
            self._named("topic", np.zeros(len(answers), np.int32), topic.name),
            self._named("item", item, item_names(topic)[0]),
            pl.Series("correct", answers["correct"].copy()),
            pl.Series("time", milliseconds).cast(pl.Datetime("ms")),
            pl.Series("response_time", answers["milliseconds"] / 1000),
        ]
        if "geography" in settings.tutors:
            arms = np.searchsorted(ARM_TARGETS, topic.learners["arm_target"])
            columns += [
                pl.Series("options", answers["options"].astype(np.int16)),
                self._named("direction", answers["direction"].astype(np.int32)),
                self._named("arm", arms[learner]),
                pl.Series("probe", answers["probe"].copy()),
            ]
        if settings.concepts:
            columns.append(self._named("concept", item // CONCEPT_SIZE, self._concepts(topic)[0]))
        asked_for = ["propensity"] * settings.propensity
        asked_for += ["learner_rating", "item_rating"] * settings.ratings
        columns += [pl.Series(name, answers[name].copy()) for name in asked_for]
        return pl.DataFrame(columns)
