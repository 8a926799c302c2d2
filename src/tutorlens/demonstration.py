"""A review of a simulated tutor, where the forecast can be held against the truth."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tutorlens.auditing.result import AuditResult
from tutorlens.auditing.settings import seconds_in
from tutorlens.courses.result import Recommendation
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.standard import USUAL_ACCURACY
from tutorlens.model.sequences import Floats, Places
from tutorlens.policies.selector import Selector
from tutorlens.progress import Progress, silent
from tutorlens.report.audit.lifts import truths
from tutorlens.report.folder import require_folder
from tutorlens.report.views.demo import forecast_section
from tutorlens.results import Record, Result, plain
from tutorlens.reviewing.pipeline import USUAL_DELAY, review_of, written
from tutorlens.reviewing.result import Review
from tutorlens.reviewing.running import run_parts
from tutorlens.simulation.learners import SHORTEST_BREAK
from tutorlens.simulation.live import Cohort
from tutorlens.simulation.simulator import Simulation, simulate

_ROWS, _ITEMS, _TAUGHT = 30_000, 30, 200
_Sitting = tuple[Places, Floats, Floats]
"""Who sits down, and when each starts and ends."""


@dataclass(frozen=True)
class Taught(Record):
    """The recommended policy's forecast of one `reward`, and what happened live."""

    reward: str
    deployed: float
    value: float
    lift: float
    lift_low: float
    lift_high: float
    verdict: str
    true_deployed: float
    true_value: float
    true_lift: float
    covered: bool
    learners: int


@dataclass(frozen=True, repr=False, eq=False)
class Demo(Result):
    review: Review
    taught: tuple[Taught, ...]
    truths: tuple[dict[str, Any], ...]
    """The audit's findings, with the `true_lift` and whether their range `covered` it."""

    view = "demo"

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.review.files.values())

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(plain(self.taught))

    def to_dict(self) -> dict[str, Any]:
        return self.review.to_dict() | plain({"taught": self.taught, "truths": self.truths})


def demo(
    folder: str | os.PathLike[str] | None = "tutorlens-demo",
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Demo:
    """Review a simulated tutor, then teach new learners with the policy that it recommends.

    The review goes in `folder`, unless it is None.
    """
    if folder is not None:
        require_folder(folder)
    progress("Simulating a tutor", 0)
    simulation = simulate(rows=_ROWS, items=_ITEMS, difficulty=2, median_answers=60, seed=seed)
    delay = seconds_in(USUAL_DELAY)
    run = run_parts(
        simulation.log,
        accuracy=USUAL_ACCURACY,
        delay=delay,
        seed=seed,
        progress=progress,
        choices=True,
    )
    audit, recommendation = run.parts.audit, run.parts.recommend
    assert audit and recommendation, run.refusals
    progress("Teaching new learners with the policy", 0.85)
    taught = tuple(_taught(simulation, recommendation, delay, seed))
    scored = tuple(_scored(simulation, audit))
    run = replace(run, parts=replace(run.parts, audit=replace(audit, choices=None)))
    if folder is None:
        return Demo(review_of(run), taught, scored)
    progress("Writing the reports", 0.95)
    first = {"index": [forecast_section(taught)], "audit": [truths({"default": audit}, scored)]}
    return Demo(written(run, folder, about=", on simulated data", first=first), taught, scored)


def _scored(simulation: Simulation, result: AuditResult) -> Iterator[dict[str, Any]]:
    truth = simulation.truth(choices=result.choices, rewards=["correct", "gain"])
    lifts = truth.filter(pl.col("topic").is_null()).select("policy", "reward", "lift")
    found = {(one.policy, one.reward): one for one in result.findings if one.topic is None}
    for policy, reward, lift in lifts.iter_rows():
        if one := found.get((policy, reward)):
            covered = one.lift_low <= lift <= one.lift_high
            yield {"method": "default", **one, "true_lift": lift, "covered": covered}


def _taught(
    simulation: Simulation, result: Recommendation, delay: float, seed: int
) -> Iterator[Taught]:
    """The same new people are taught twice."""
    learners = min(_TAUGHT, result.log["learners"])
    cohorts = [simulation.cohort(learners, seed=seed) for _ in range(2)]
    _teach_by(result.policy, cohorts[1], _teach_as_logged(simulation.log, cohorts[0]))
    outcomes = [
        {"known": float(one.known(delay).mean()), "correct": one.frame["correct"].to_numpy().mean()}
        for one in cohorts
    ]
    for reward in ("known", "correct"):
        said, (today, then) = (
            result.finding(reward=reward),
            (float(one[reward]) for one in outcomes),
        )
        yield Taught(
            **{name: said[name] for name in Taught.__dataclass_fields__ if name in said},
            true_deployed=today,
            true_value=then,
            true_lift=then - today,
            covered=said.lift_low <= then - today <= said.lift_high,
            learners=learners,
        )


def _teach_as_logged(log: AnswerLog, cohort: Cohort) -> list[_Sitting]:
    """Today's tutor gives each learner the questions and breaks of one in the log, by number."""
    rows = log.answers.with_columns(who=pl.col("learner").to_physical())
    pause = (pl.col("time").diff() - pl.col("response_time").shift()).over("who").fill_null(0)
    rows = rows.filter(pl.col("who") < len(cohort)).with_columns(pause=pause)
    sitting = (pl.col("pause") >= SHORTEST_BREAK).cum_sum().over("who")
    logged = rows.group_by("who", sitting=sitting).agg(pl.col("pause").first(), pl.len())
    sittings = []
    for own in logged.sort("sitting", "who").partition_by("sitting"):
        who, pauses, questions = (own[name].to_numpy() for name in ("who", "pause", "len"))
        start = cohort.clock[who] + pauses
        for asked in range(questions.max()):
            cohort.ask(learners=who[questions > asked], time=start[questions > asked])
        # A question that begins before the end is finished, so the end comes half of one early.
        end = start + (cohort.clock[who] - start) * (1 - 0.5 / questions)
        sittings.append((who, start, end))
    return sittings


def _teach_by(policy: Selector, cohort: Cohort, sittings: list[_Sitting]) -> None:
    """Through `choose` and `step`, as a tutor would run it."""
    states = [policy.start()] * len(cohort)
    for who, start, end in sittings:
        while (going := (now := np.maximum(start, cohort.clock[who])) < end).any():
            learners, times = who[going].tolist(), now[going].tolist()
            items = [
                policy.choose(states[one], time=time, seed=one).item
                for one, time in zip(learners, times, strict=True)
            ]
            got = cohort.ask(items, learners=learners, time=times)
            answers = zip(items, got.correct.tolist(), got.seconds.tolist(), strict=True)
            for one, answer, time in zip(learners, answers, times, strict=True):
                states[one] = policy.step(states[one], *answer, time=time)
