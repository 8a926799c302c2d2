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
from tutorlens.simulation.choices import BUILT_IN, Source, listed_policy, named_policy, read_choices
from tutorlens.simulation.export import (
    Tables,
    checksum,
    log_rows,
    prerequisite_table,
    prerequisites_path,
    read_recipe,
    save,
)
from tutorlens.simulation.learners import ECHO_GONE
from tutorlens.simulation.live import Cohort
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import REWARDS, USUAL, items_known
from tutorlens.simulation.rollouts import Candidate, Chooser, follower
from tutorlens.simulation.settings import (
    MOST_TOPICS,
    Settings,
    require_one_of,
    require_within,
    run_topics,
)
from tutorlens.simulation.state import Records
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

        return read_log(self.frame, keep=self.settings.rating_columns)

    @cached_property
    def prerequisites(self) -> pl.DataFrame | None:
        """A curriculum's `item, prerequisite`, by concept where concepts are logged."""
        if not self.settings.traits.prerequisites:
            return None
        return prerequisite_table(self.topics, concepts=self.settings.concepts)

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write the log as CSV, gzipped CSV or Parquet. Gives the truth file put beside it."""
        settings, digest = asdict(self.settings), checksum(self.topics)
        return save(Path(path), self.frame, self.prerequisites, settings, digest)

    def levels(self, *, where: pl.Expr | None = None) -> pl.DataFrame:
        """The learner's true level `before` and `after` each `row`, or those that `where` picks.

        A level is the chance of a right open answer, over all the topic's items, after a rest of
        half an hour.
        """
        known = self._known(self._picked(where), ECHO_GONE)
        return known.with_columns(pl.col("before", "after") / pl.col("items")).drop("items")

    def known(self, *, delay: float = 86400) -> pl.DataFrame:
        """For each learner and topic, the items `known`, `delay` seconds after their last row."""
        require_within("--delay", delay, 0, 10**10, whole=False)
        last_rows = self._picked(pl.struct("learner", "topic").is_last_distinct())
        return self._known(last_rows, delay).select("learner", "topic", "items", known="after")

    def _known(self, picked: Records, delay: float) -> pl.DataFrame:
        known, sizes = np.empty((len(picked), 2)), np.empty(len(picked), np.int64)
        for topic, rows in zip(self.topics, log_rows(self.topics), strict=True):
            known[rows[picked[rows]]] = items_known(topic, picked[rows], float(delay))
            sizes[rows] = len(topic.items)
        table = self.frame.select("learner", "topic").with_row_index("row")
        return table.with_columns(items=sizes, before=known[:, 0], after=known[:, 1]).filter(picked)

    def cohort(self, learners: int, *, topic: str | None = None, seed: int = 0) -> Cohort:
        """New learners of the same kind, to be taught a topic's items (the first topic's) live."""
        topics = {each.name: each for each in self.topics}
        name = self.topics[0].name if topic is None else topic
        require_one_of("topic", name, topics)
        return Cohort(self.settings, topics[name], learners, seed)

    def _picked(self, where: pl.Expr | None) -> Records:
        picked = np.ones(self.settings.rows, bool)
        if where is not None:
            picked &= self.frame.select(where.fill_null(False)).to_series().to_numpy()
        return picked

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
            policies: Names that `audit` takes. Those that go by predicted success get the true
                chance. `uniform` and `least-practised`, unless policies are given another way.
            choices: A frame or file of `row, policy, item, probability`, and perhaps `direction`
                and `options`. Each policy is valued at the rows that it lists.
            weights: Item weights, by policy name.
            choosers: Functions that choose along made-up histories, by policy name.
            rewards: Names in `replay.REWARDS`.
            horizon: How many answers the policy is followed for, from each logged row.
            time_limit: Seconds, for `score`.
            delay: Seconds, for `gain`.
            replays: How many rows of each topic to play on from, where there is no closed form.
            where: A condition on `frame` that picks the rows to average over.
        """
        rewards = list(dict.fromkeys([rewards] if isinstance(rewards, str) else rewards))
        for reward in rewards:
            require_one_of("reward", reward, REWARDS)
        require_within("--horizon", horizon, 1, 100, whole=True)
        require_within("--replays", replays, 2, 1_000_000, whole=True)
        require_within("--time-limit", time_limit, 0.001, 10**6, whole=False)
        require_within("--delay", delay, 1, 10**10, whole=False)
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
        by_topic = {name: named_policy(name, own, self.topics) for name, own in named.items()}
        listed = {}
        if choices is not None:
            table = read_choices(choices, self.topics, self.settings.rows)
            listed = {part["policy"][0]: part for part in table.partition_by("policy")}
        for name, uses in Counter([*by_topic, *listed, *choosers]).items():
            if uses > 1:
                raise InputError(f"Two policies are called {name!r}. Rename one or leave it out.")
        picked, jobs = self._picked(where), []
        for place, rows in enumerate(log_rows(self.topics)):
            counted = picked[rows] & ~self.topics[place].answers["study"]
            own: dict[str, Candidate] = {name: each[place] for name, each in by_topic.items()}
            for name, part in listed.items():
                own[name] = listed_policy(part, place, rows, counted)
            for name, choose in choosers.items():
                own[name] = follower(
                    name, choose, self.frame, self._tables, self.topics, place, rows
                )
            jobs.append(Job(self.topics[place], rows, counted, own))
        return jobs

    def to_polars(self) -> pl.DataFrame:
        return self.frame

    def to_dict(self) -> dict[str, Any]:
        # The summary needs no particular order, which saves sorting a large log.
        return {"settings": asdict(self.settings), "log": AnswerLog(self.frame).summary()}


@dataclass(frozen=True, repr=False, eq=False)
class TrueValues(Result):
    simulation: Simulation
    findings: pl.DataFrame
    """From `Simulation.truth`."""
    horizon: int
    truth_file: Path
    log_file: Path | None
    """Where the log has just been written, if it has."""
    view = "true_values"

    @property
    def prerequisites_file(self) -> Path | None:
        if self.log_file and self.simulation.prerequisites is not None:
            return prerequisites_path(self.log_file)
        return None

    def to_polars(self) -> pl.DataFrame:
        return self.findings

    def to_dict(self) -> dict[str, Any]:
        return self.simulation.to_dict() | {
            "log_file": self.log_file and str(self.log_file),
            "truth_file": str(self.truth_file),
            "prerequisites_file": self.prerequisites_file and str(self.prerequisites_file),
            "horizon": self.horizon,
            "findings": self.findings.to_dicts(),
        }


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
    streak: int = 0,
    dropout: float = 0.0,
    median_answers: int = 30,
    break_days: float = 0.7,
    difficulty: float = 0.0,
    progress: Progress = silent,
) -> Simulation:
    """Simulate people practising with a tutor.

    Args:
        tutor: A name in `tutors.TUTORS`.
        learners: The kind of learner, a name in `learners.KINDS`.
        rows: Answers in all, shared evenly among the topics.
        items: Items in each topic, or one count for each.
        topics: One by default, or as many as `items` lists.
        target: The success rate that the softmax and argmax tutors aim for.
        temperature: How loosely a tutor that draws by its score follows it.
        repeats: Whether a learner can be asked an item again.
        later_tutor: A tutor that takes over, once `change_at` of the calendar has passed.
        propensity: Log the probability of each choice.
        ratings: Log the tutor's `learner_rating` and `item_rating`, as it saw them when choosing.
        concepts: Log each item's `concept`.
        streak: End a learner's topic after this many right in a row. 0 never does.
        dropout: The chance that a learner leaves the topic for good after each miss.
        median_answers: How many answers the median learner means to give in a topic.
        break_days: The median of the long breaks between sittings.
        difficulty: Log-odds added to every item's difficulty. At 3, the material is nearly all new.
    """
    if topics is not None:
        require_within("--topics", topics, 1, MOST_TOPICS, whole=True)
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
        streak=streak,
        dropout=dropout,
        median_answers=median_answers,
        break_days=break_days,
        difficulty=difficulty,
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
