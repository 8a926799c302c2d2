"""A log whose true policy values are known."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.progress import Progress, silent
from tutorlens.results import Result
from tutorlens.simulation.branches import Policy
from tutorlens.simulation.choices import (
    BUILT_IN,
    Source,
    listed_policy,
    read_choices,
    weighted_policy,
)
from tutorlens.simulation.histories import Chooser, follower
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.rewards import REWARDS, USUAL
from tutorlens.simulation.saving import checksum, read_recipe, save
from tutorlens.simulation.settings import (
    MOST_TOPICS,
    Settings,
    require_one_of,
    require_within,
    run_topics,
)
from tutorlens.simulation.tables import Tables, log_rows
from tutorlens.simulation.truth import Job, Request, true_values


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

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write the log as CSV, gzipped CSV or Parquet. Gives the truth file put beside it."""
        return save(Path(path), self.frame, asdict(self.settings), checksum(self.topics))

    def truth(
        self,
        *,
        policies: Sequence[str] | None = None,
        choices: Source | None = None,
        weights: Mapping[str, Mapping[str, float]] | None = None,
        choosers: Mapping[str, Chooser] | None = None,
        rewards: Sequence[str] = USUAL,
        horizon: int = 1,
        time_limit: float = 20,
        delay: float = 86400,
        replays: int = 10_000,
        where: pl.Expr | None = None,
        progress: Progress = silent,
    ) -> pl.DataFrame:
        """The true `deployed`, `value` and `lift` for each topic (null pools them), policy and
        reward, with the lift's `standard_error` (0 where it is exact) and the `rows` it covers.

        Args:
            policies: `uniform`, `least-practised` or `weights:FILE`. The first two by default,
                unless policies are given another way.
            choices: A frame or file of `row, policy, item, probability`, and perhaps `direction`
                and `options`. Each policy is valued at the rows that it lists.
            weights: Item weights, by policy name.
            choosers: Functions that choose along made-up histories, by policy name.
            rewards: Names in `rewards.REWARDS`.
            horizon: How many answers the policy is followed for, from each logged row.
            time_limit: Seconds, for `score`.
            delay: Seconds, for `gain`.
            replays: How many rows of each topic to play on from, where there is no closed form.
            where: A condition on `frame` that picks the rows to average over.
        """
        rewards = list(dict.fromkeys([rewards] if isinstance(rewards, str) else rewards))
        for reward in rewards:
            require_one_of("reward", reward, REWARDS)
        require_within("horizon", horizon, 1, 100, whole=True)
        require_within("replays", replays, 2, 1_000_000, whole=True)
        require_within("time_limit", time_limit, 0.001, 10**6, whole=False)
        require_within("delay", delay, 1, 10**10, whole=False)
        if horizon > 1 and choices is not None:
            raise InputError(
                f"A table of choices holds one decision a row, and the horizon is {horizon}. "
                "Use horizon 1, or in Python give the policy as one of `choosers`."
            )
        if policies is None:
            policies = () if weights or choosers or choices is not None else BUILT_IN
        named = dict.fromkeys([policies] if isinstance(policies, str) else policies)
        jobs = self._jobs(named | dict(weights or {}), choices, choosers or {}, where)
        terms = float(time_limit) * ("score" in rewards), float(delay) * ("gain" in rewards)
        return true_values(jobs, Request(rewards, terms, horizon, replays), progress)

    def _jobs(
        self,
        named: Mapping[str, Mapping[str, float] | None],
        choices: Source | None,
        choosers: Mapping[str, Chooser],
        where: pl.Expr | None,
    ) -> list[Job]:
        weighted = {name: weighted_policy(name, own, self.topics) for name, own in named.items()}
        listed = {}
        if choices is not None:
            table = read_choices(choices, self.topics, self.settings.rows)
            listed = {part["policy"][0]: part for part in table.partition_by("policy")}
        for name, uses in Counter([*weighted, *listed, *choosers]).items():
            if uses > 1:
                raise InputError(f"Two policies are called {name!r}. Rename one or leave it out.")
        counted = np.ones(self.settings.rows, bool)
        if where is not None:
            counted &= self.frame.select(where.fill_null(False)).to_series().to_numpy()
        jobs = []
        for place, rows in enumerate(log_rows(self.topics)):
            own: dict[str, Policy] = {name: each[place] for name, each in weighted.items()}
            for name, part in listed.items():
                own[name] = listed_policy(part, place, rows, counted[rows])
            for name, choose in choosers.items():
                own[name] = follower(
                    name, choose, self.frame, self._tables, self.topics, place, rows
                )
            jobs.append(Job(self.topics[place], counted[rows], own))
        return jobs

    def to_polars(self) -> pl.DataFrame:
        return self.frame

    def to_dict(self) -> dict[str, Any]:
        # The summary needs no particular order, which saves sorting a large log.
        return {"settings": asdict(self.settings), "log": AnswerLog(self.frame).summary()}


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


def load_simulation(path: str | os.PathLike[str], *, progress: Progress = silent) -> Simulation:
    """Make a simulation again from the truth file that `Simulation.write` put beside its log."""
    settings, digest = read_recipe(Path(path))
    try:
        simulation = simulate(**settings, progress=progress)
    except (TypeError, InputError) as error:
        raise InputError(f"{path} has settings that cannot be used: {error}") from error
    if checksum(simulation.topics) != digest:
        raise InputError(
            f"{path} no longer gives the log that it was written with: it was edited, or made by "
            "another version of tutorlens or NumPy. Simulate the log again."
        )
    return simulation
