"""One topic's fitted models, and the scores that they give held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.auditing.paper.behaviour import BehaviourPolicy
from tutorlens.auditing.paper.forest import Forest
from tutorlens.auditing.paper.reward_checks import reward_check_sums, reward_checks
from tutorlens.auditing.paper.states import Floats, History, Places, item_places
from tutorlens.auditing.paper.targets import POLICIES
from tutorlens.auditing.scores import Outcome, RewardScores, RowScores
from tutorlens.log.answer_log import AnswerLog
from tutorlens.policies.rewards import log_time


def logged_reward(log: AnswerLog, rows: Places, reward: str) -> Floats:
    """`correct`, or `log_time`, which is ln(1 + milliseconds) and NaN where there is no time."""
    if reward == "correct":
        return log.answers["correct"].gather(rows).cast(pl.Float64).to_numpy()
    if not log.has("response_time"):
        return np.full(len(rows), np.nan)
    return log_time(log.answers["response_time"].gather(rows).to_numpy())


@dataclass(frozen=True)
class PaperModels:
    topic: str
    items: tuple[str, ...]
    policies: tuple[str, ...]
    rewards: tuple[str, ...]  # those asked for that could be fitted
    direction: str | None  # the one that the sixth feature marks
    behaviour: BehaviourPolicy
    forests: Mapping[str, Forest]  # by reward; `correct` is always here, since it ranks the items
    train_rows: int
    facts: Mapping[str, Any]  # the part of `describe` that is known once the models are fitted

    def score(
        self, log: AnswerLog, prepared: History, *, choices: list[pl.DataFrame] | None = None
    ) -> RowScores:
        """Score the held-out learners' practice rows, and add the policies' choices to a list."""
        place = prepared.practice.get(self.topic, np.empty(0, dtype=np.intp))
        place = place[prepared.held_out[place]]
        item = item_places(log, place, self.items)
        states = prepared.states(log, place, self.direction)
        weight = np.empty((len(self.policies), len(place)))
        outcomes = {
            name: Outcome(logged_reward(log, place, name), np.empty(len(place)), weight.copy())
            for name in self.forests
        }
        for features, rows, state in states.chunks(len(self.items)):
            logged = (state, item[rows])
            propensity = self.behaviour.probabilities(features)[logged]
            predicted = {name: forest.raw_scores(features) for name, forest in self.forests.items()}
            predicted["correct"] = 1 / (1 + np.exp(-predicted["correct"]))
            for name, outcome in outcomes.items():
                outcome.fitted[rows] = predicted[name][logged]
            for number, policy in enumerate(self.policies):
                chance = POLICIES[policy](predicted["correct"])
                weight[number, rows] = chance[logged] / propensity
                for name, outcome in outcomes.items():
                    mean = np.einsum("si,si->s", chance, predicted[name])
                    outcome.direct[number, rows] = mean[state]
                if choices is not None:
                    input_rows = log.answers["row"].gather(place[rows])
                    choices.append(self._choices(policy, chance, input_rows, state))
        return RowScores(
            place=place,
            learner=prepared.learner[place],
            position=prepared.topic_answers[place],
            weight=weight,
            rewards={name: RewardScores(outcomes[name]) for name in self.rewards},
            diagnostics=reward_check_sums(outcomes),
        )

    def describe(self, diagnostics: Mapping[str, Floats], _plan: object = None) -> dict[str, Any]:
        """This topic's checks, from the sum of every shard's `RowScores.diagnostics`."""
        checks = {**reward_checks(diagnostics), "train_rows": self.train_rows}
        return {**self.facts, "reward_models": checks}

    def _choices(self, policy: str, chance: Floats, rows: pl.Series, state: Places) -> pl.DataFrame:
        chosen_at, item = np.nonzero(chance)
        chosen = pl.DataFrame(
            {
                "state": chosen_at,
                "item": pl.Series(self.items).gather(item),
                "probability": chance[chosen_at, item],
            }
        )
        return (
            pl.DataFrame({"row": rows, "state": state})
            .join(chosen, on="state", maintain_order="left_right")
            .select("row", pl.lit(policy).alias("policy"), "item", "probability")
        )
