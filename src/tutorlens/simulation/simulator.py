"""A log whose true policy values are known."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.simulation.choices import (
    BUILT_IN,
    Source,
    listed_policy,
    read_choices,
    weighted_policy,
)
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.rewards import REWARDS
from tutorlens.simulation.settings import (
    MOST_TOPICS,
    Settings,
    require_one_of,
    require_within,
    run_topics,
)
from tutorlens.simulation.tables import Tables, log_rows
from tutorlens.simulation.truth import Job, true_values


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """A simulated log, with the hidden state that gives any policy's true value."""

    settings: Settings
    topics: tuple[Topic, ...]
    view = "simulation"

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.settings, self.topics)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The log as the tutor would export it, in time order."""
        parts = [self._tables.of(topic, topic.answers) for topic in self.topics]
        if len(parts) == 1:
            return parts[0]
        return pl.concat(parts)[np.argsort(np.concatenate(log_rows(self.topics)), kind="stable")]

    @cached_property
    def log(self) -> AnswerLog:
        from tutorlens.log.reading import read_log

        return read_log(self.frame, keep=["learner_rating", "item_rating"] * self.settings.ratings)

    def truth(
        self,
        *,
        policies: Sequence[str] | None = None,
        choices: Source | None = None,
        weights: Mapping[str, Mapping[str, float]] | None = None,
        rewards: Sequence[str] = ("correct", "log_time"),
        time_limit: float = 20,
        delay: float = 86400,
        where: pl.Expr | None = None,
        progress: Progress = silent,
    ) -> pl.DataFrame:
        """The true `deployed`, `value` and `lift` for each topic, policy and reward."""
        for reward in rewards:
            require_one_of("reward", reward, REWARDS)
        if policies is None:
            policies = () if weights or choices is not None else BUILT_IN
        named = dict.fromkeys(policies) | dict(weights or {})
        weighted = {name: weighted_policy(name, own, self.topics) for name, own in named.items()}
        listed = {}
        if choices is not None:
            table = read_choices(choices, self.topics, self.settings.rows)
            listed = {part["policy"][0]: part for part in table.partition_by("policy")}
        counted = np.ones(self.settings.rows, bool)
        if where is not None:
            counted = self.frame.select(where.fill_null(False)).to_series().to_numpy()
        jobs = []
        for place, rows in enumerate(log_rows(self.topics)):
            own: dict[str, Any] = {name: each[place] for name, each in weighted.items()}
            for name, part in listed.items():
                own[name] = listed_policy(part, place, rows, counted[rows])
            jobs.append(Job(self.topics[place], counted[rows], own))
        terms = float(time_limit) * ("score" in rewards), float(delay) * ("gain" in rewards)
        return true_values(jobs, rewards, terms, progress)

    def to_polars(self) -> pl.DataFrame:
        return self.frame

    def to_dict(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "log": self.log.summary()}


def simulate(
    *,
    tutor: str = "softmax",
    learners: str = "gradual",
    rows: int = 30_000,
    items: int | Sequence[int] = 40,
    topics: int | None = None,
    seed: int = 0,
    target: float = 0.75,
    temperature: float = 2.0,
    repeats: bool = True,
    later_tutor: str | None = None,
    change_at: float = 0.5,
    propensity: bool = False,
    ratings: bool = False,
    concepts: bool = False,
    progress: Progress = silent,
) -> Simulation:
    """Simulate people practising with a tutor.

    Args:
        tutor: `random`, `softmax`, `argmax` or `geography`.
        learners: The kind of learner, a name in `people.KINDS`.
        rows: Answers in all, shared evenly among the topics.
        items: Items in each topic, or one count for each.
        topics: One by default, or as many as `items` lists.
        target: The success rate that the softmax and argmax tutors aim for.
        temperature: How loosely the softmax tutor follows its score.
        repeats: Whether a learner can be asked an item again.
        later_tutor: A tutor that takes over, once `change_at` of the calendar has passed.
        propensity: Log the probability of each choice.
        ratings: Log the tutor's `learner_rating` and `item_rating`, as it saw them when choosing.
        concepts: Log each item's `concept`.
    """
    if topics is not None:
        require_within("topics", topics, 1, MOST_TOPICS, whole=True)
    sizes = tuple(np.atleast_1d(items).tolist())
    if len(sizes) == 1:
        sizes *= topics or 1
    if topics not in (None, len(sizes)):
        raise InputError(
            f"There are {topics} topics and {len(sizes)} item counts. Give one, or one for each."
        )
    settings = Settings(
        tutor=tutor,
        learners=learners,
        rows=rows,
        items=sizes,
        seed=seed,
        target=target,
        temperature=temperature,
        repeats=repeats,
        later_tutor=later_tutor,
        change_at=change_at,
        propensity=propensity,
        ratings=ratings,
        concepts=concepts,
    )
    return Simulation(settings, run_topics(settings, progress))
