"""Policies against today's tutor, on the learners that the search did not use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tutorlens.courses import search
from tutorlens.courses.forecast import WORLDS, Finding, Outcomes, Trial, findings_of
from tutorlens.courses.mastering import RuleStops
from tutorlens.courses.result import Mastery
from tutorlens.courses.rollout import Rollout
from tutorlens.courses.search import Ground, Tuning
from tutorlens.mastery.rule import Rule
from tutorlens.model.sequences import Floats
from tutorlens.policies import spaced
from tutorlens.policies.choosing import Policy, policy_of
from tutorlens.workers.tasks import Workers, on_each

_WORK_OF_A_FORECAST, _WORK_OF_A_BASELINE, _WORK_WITH_A_RULE = 6e7, 5e6, 4e6
_COURSES_UNDER_A_RULE = 5
"""Under a rule, learners go on for up to this many times the log's mean practice."""

Baseline = Callable[[int, int], Policy]
"""From the number of learners and of items."""
_BASELINES: dict[str, Baseline] = {
    **{
        name: lambda *_, name=name: policy_of(name)
        for name in ("uniform", "least-practised", "target:0.75")
    },
    "leitner": lambda *_: spaced.leitner(),
    "fsrs": spaced.fsrs,
}


@dataclass(frozen=True)
class Roll:
    today: Outcomes
    outcomes: Outcomes
    visits: Floats
    findings: list[Finding]

    @property
    def known(self) -> Finding:
        return self.findings[0]


@dataclass(frozen=True, eq=False)
class Judge:
    grounds: Sequence[Ground]
    blank: Tuning
    doubt: str | None
    workers: Workers
    seed: int

    def schedule(self, tuning: Tuning, name: str) -> Roll:
        trials, todays = self._many
        runs = self._roll(trials, lambda trial: _as_policy(tuning, trial))
        today, outcomes = Outcomes.joined(todays), self._outcomes(trials, runs)
        findings = findings_of(name, today, outcomes, ("known", "correct"), self.doubt)
        return Roll(today, outcomes, np.sum([run.visits for run in runs], axis=0), findings)

    def baselines(self, *, timed: bool) -> list[Finding]:
        """They are slower to roll, so they get fewer learners. All share one figure for today."""
        trials = self._trials(self.grounds, _WORK_OF_A_BASELINE, 640)
        today, findings = Outcomes.joined(on_each(self.workers, self._today, trials)), []
        for name, make in _BASELINES.items():
            if timed or name != "fsrs":
                runs = self._roll(trials, lambda trial, make=make: make(*trial.shape))  # type: ignore[misc]
                outcomes = self._outcomes(trials, runs)
                findings += findings_of(name, today, outcomes, ("known", "correct"), self.doubt)
        usual = Outcomes.joined(self._many[1])
        deployed = {
            (one.topic, one.reward): one.deployed
            for one in findings_of("", usual, usual, ("known", "correct"), None)
        }
        return [
            replace(
                one, deployed=(level := deployed[one.topic, one.reward]), value=level + one.lift
            )
            for one in findings
        ]

    def with_rule(
        self, tuning: Tuning, rule: Rule, minutes: float | None
    ) -> tuple[list[Finding], list[Mastery]]:
        rng, grounds = np.random.default_rng(self.seed), []
        for ground in self.grounds:
            logged = ground.logged.sittings
            longer = logged.lasting(_COURSES_UNDER_A_RULE * logged.totals.mean(), 500, rng)
            grounds.append(ground if minutes else replace(ground, sittings=longer))
        trials = self._trials(grounds, _COURSES_UNDER_A_RULE * _WORK_WITH_A_RULE, 640)
        timed, outcomes, mastery = grounds[0].stage.believed.timed, [], []
        for name, own in (("today", self._imitation), ("recommended", tuning)):
            rules = {
                one: RuleStops(rule, one.ground.stage.course.topic, one.shape[0]) for one in trials
            }
            runs = self._roll(trials, lambda trial, own=own: _as_policy(own, trial), rules)  # type: ignore[misc]
            outcomes.append(one := self._outcomes(trials, runs))
            passed = np.concatenate([stops.mastered for stops in rules.values()])
            means = (float(x.mean()) for x in (one.questions, passed, one.known[:, -1]))
            mastery.append(Mastery(name, float(one.minutes.mean()) if timed else None, *means))
        rewards = ("minutes",) if timed else ()
        return findings_of("recommended", outcomes[0], outcomes[1], rewards, self.doubt), mastery

    @cached_property
    def _many(self) -> tuple[list[Trial], list[Outcomes]]:
        trials = self._trials(self.grounds, _WORK_OF_A_FORECAST, 8000)
        return trials, on_each(self.workers, self._today, trials)

    @cached_property
    def _imitation(self) -> Tuning:
        return replace(search.nearest_to_logged(self.grounds, self.blank), explore=0.0)

    def _trials(self, grounds: Sequence[Ground], work: float, most: int) -> list[Trial]:
        rng, counts = (
            np.random.default_rng(self.seed),
            search.learners_for(grounds, work, 2 * WORLDS, most),
        )
        return [
            Trial.of(ground, count, self.blank.vouched, rng)
            for ground, count in zip(grounds, counts, strict=True)
        ]

    def _today(self, trial: Trial) -> Outcomes:
        """What the tutor chose, in the same worlds; with other time or items, its likeness."""
        ground, rng = trial.ground, np.random.default_rng(self.seed)
        stage, sittings = ground.stage, ground.sittings.take(trial.learners)
        if ground.sittings is not ground.logged.sittings or stage.course.changed:
            return trial.outcomes(
                stage.run(self._imitation.schedule(stage), sittings, trial.world, rng)
            )
        schedule = self.blank.schedule(stage)
        # Real learners' luck is bound up with how long they stay, so its effect is measured apart.
        effect = trial.luck_effect(stage.run(schedule, sittings, trial.world, rng))
        logged = stage.run(schedule, ground.logged.take(trial.learners), trial.world, rng)
        return trial.outcomes(logged, effect)

    def _roll(
        self,
        trials: Sequence[Trial],
        policy: Callable[[Trial], Policy],
        stops: Mapping[Trial, RuleStops] | None = None,
    ) -> list[Rollout]:
        def roll(trial: Trial) -> Rollout:
            sittings, rng = (
                trial.ground.sittings.take(trial.learners),
                np.random.default_rng(self.seed),
            )
            own = stops[trial] if stops else None
            return trial.ground.stage.roll_out(policy(trial), sittings, trial.world, rng, own)

        return on_each(self.workers, roll, trials)

    @staticmethod
    def _outcomes(trials: Sequence[Trial], runs: Sequence[Rollout]) -> Outcomes:
        return Outcomes.joined([one.outcomes(run) for one, run in zip(trials, runs, strict=True)])


def _as_policy(tuning: Tuning, trial: Trial) -> Policy:
    return Policy("schedule", "Following a schedule", tuning.schedule(trial.ground.stage))
