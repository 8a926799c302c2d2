"""Fitting the paper's three models to one topic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tutorlens.auditing.paper.behaviour import fit_behaviour
from tutorlens.auditing.paper.boosting import LEAF_ROWS, fit_trees, load_lightgbm
from tutorlens.auditing.paper.forest import Forest, read_forest
from tutorlens.auditing.paper.models import PaperModels, logged_reward
from tutorlens.auditing.paper.states import (
    Floats,
    History,
    Places,
    history_of,
    item_places,
    marked_direction,
    missing_features,
)
from tutorlens.auditing.paper.targets import POLICIES
from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.shards import keep_rows
from tutorlens.model.sequences import Sequences
from tutorlens.policies.eligibility import studied_first
from tutorlens.workers.threads import local_workers

_OBJECTIVES = {"correct": "binary", "log_time": "regression"}
REWARDS = tuple(_OBJECTIVES)
_LEAST_TRAIN_ROWS = 2 * LEAF_ROWS  # what one split needs
_LEAST_LEARNERS = 10  # on each side of the split: fewer give intervals that are far too narrow
_UNSTUDIED = (
    "The tutor asks an item only after it has been studied, and the paper's policies also ask the "
    "others, of which the log says nothing. Use the default method."
)


@dataclass(frozen=True, kw_only=True)
class PaperMethod:
    seed: int = 0
    holdout: float = 0.2  # each learner's chance of being held out
    policies: Sequence[str] = tuple(POLICIES)
    rewards: Sequence[str] = REWARDS

    def __post_init__(self) -> None:
        if not 0 < self.holdout < 1:
            raise InputError(f"The holdout is {self.holdout}. Give a share such as 0.2.")
        for kind, asked, known in (
            ("policy", self.policies, tuple(POLICIES)),
            ("reward", self.rewards, REWARDS),
        ):
            if unknown := [name for name in asked if name not in known]:
                raise InputError(
                    f"The paper's method has no {kind} {unknown[0]!r}. "
                    f"Choose among {', '.join(known)}, or use the default method."
                )

    def prepare(self, log: AnswerLog) -> History:
        """What `fit` and `score` need of a log of whole learners, for all its topics."""
        # Here, and not in `fit`, since a fault of the machine is no reason to skip a topic.
        load_lightgbm()
        return history_of(log, seed=self.seed, holdout=self.holdout)

    prepare_to_fit = prepare

    def fit(
        self, log: AnswerLog, prepared: History, topic: str, items: Sequence[str]
    ) -> PaperModels:
        """Fit the behaviour policy to all practice rows, and reward models to those not held out.

        Raises `InputError`, with the reason, where the topic cannot support them.
        """
        rows = prepared.practice.get(topic, np.empty(0, dtype=np.intp))
        train = ~prepared.held_out[rows]
        observed = {
            name: np.where(train, logged_reward(log, rows, name), np.nan)
            for name in ("correct", *self.rewards)
        }
        _refuse_too_little(prepared, rows, observed["correct"][train], len(items))
        unfitted = {
            name: f"it has {count:,} training answers with a response time, and the paper's "
            f"trees need {_LEAST_TRAIN_ROWS}"
            for name, values in observed.items()
            if (count := np.isfinite(values).sum()) < _LEAST_TRAIN_ROWS
        }
        rewards = tuple(name for name in self.rewards if name not in unfitted)
        if unfitted and not rewards:
            raise InputError(*unfitted.values())

        direction = marked_direction(log, rows)
        states = prepared.states(log, rows, direction)
        item = item_places(log, rows, items)

        def fit_forest(name: str) -> Forest:
            text = fit_trees(states, item, observed[name], _OBJECTIVES[name])
            forest = read_forest(text, len(items))
            forest.raw_scores(states.features[:1])  # compiles while the slower fit still runs
            return forest

        with local_workers() as workers:
            fits = {
                name: workers.submit(fit_forest, name) for name in sorted({"correct", *rewards})
            }
            behaviour = fit_behaviour(states, item, len(items))
            choice_model = behaviour.checks(states, item)
            forests = {name: fit.result() for name, fit in fits.items()}
        if not forests["correct"].tells_items_apart and set(self.policies) != {"uniform"}:
            raise InputError(
                f"its {train.sum():,} training answers are too few for the trees to tell any of "
                f"its {len(items):,} items from another"
            )
        return PaperModels(
            topic=topic,
            items=tuple(items),
            policies=tuple(self.policies),
            rewards=rewards,
            direction=direction,
            behaviour=behaviour,
            forests=forests,
            train_rows=int(train.sum()),
            facts={
                "choice_model": choice_model,
                "missing_features": missing_features(log),
                "marked_direction": direction,
                "skipped_rewards": unfitted,
                "doubts": dict.fromkeys(rewards, _UNSTUDIED) if _studies(log, topic) else {},
            },
        )


def _studies(log: AnswerLog, topic: str) -> bool:
    if not log.answers["correct"].has_nulls():
        return False
    line = Sequences.of(keep_rows(log, (log.answers["topic"] == topic).to_numpy()))
    return bool(studied_first(line, len(line.paths)).any())


def _refuse_too_little(history: History, rows: Places, train_right: Floats, items: int) -> None:
    if items < 2:
        raise InputError("it has one item, so there was no choice to make")
    _, first_rows = np.unique(history.learner[rows], return_index=True)
    learners, held_out = len(first_rows), int(history.held_out[rows[first_rows]].sum())
    if min(held_out, learners - held_out) < _LEAST_LEARNERS:
        raise InputError(
            f"it has {learners - held_out:,} training and {held_out:,} held-out learners, and "
            f"the paper's method needs {_LEAST_LEARNERS} of each"
        )
    if len(train_right) < _LEAST_TRAIN_ROWS:
        raise InputError(
            f"it has {len(train_right):,} training answers, and the paper's trees need "
            f"{_LEAST_TRAIN_ROWS}"
        )
    if train_right.min() == train_right.max():
        raise InputError(
            f"every training answer is {'right' if train_right[0] else 'wrong'}, "
            "so nothing says which items are easier"
        )
