"""The paper's rule as a file, and as something that decides."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from tutorlens.mastery.paper.deciding import Evidence, Terms, add_answer, judge, probability, tally
from tutorlens.mastery.paper.settings import LARGEST, LARGEST_DISCOUNT, SMALLEST
from tutorlens.mastery.rule import CONTINUE, DECISIONS, MASTERED, Answer, Rule, State, digest
from tutorlens.stored import Share, Stored

if TYPE_CHECKING:
    from tutorlens.mastery.runs import Outcomes
    from tutorlens.model.sequences import Sequences

Positive = Annotated[float, Field(ge=SMALLEST, le=LARGEST)]

NEEDS_TIMES = (
    "The log has no response_time column, and the paper's rule scores speed. Name a column of "
    "positive times with --column response_time=YOURS (and --response-unit s or ms), or use "
    "`tutorlens mastery fit`, which works without times."
)


class Prior(Stored):
    alpha: Positive
    beta: Positive
    n: Positive
    gamma: Positive


class PaperRule(Rule):
    """The same rule serves every topic, and ignores which item was asked."""

    kind: Literal["paper"] = "paper"
    solver: Literal["exact", "td"]
    prior: Prior
    time_limit: Positive
    threshold: Annotated[float, Field(gt=0, lt=1)]
    discount: Annotated[float, Field(gt=0, le=LARGEST_DISCOUNT)]
    level_off: Share
    level_off_answers: Annotated[int, Field(ge=1, le=10**6)]
    stop_below: tuple[tuple[Annotated[float, Field(ge=0)], ...], ...] = Field(repr=False)
    """After k answers with c right, stop if the total time is below `stop_below[k][c]` seconds."""

    @field_validator("stop_below")
    @classmethod
    def _is_a_triangle(cls, rows: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
        if not rows or any(len(row) != answers + 1 for answers, row in enumerate(rows)):
            raise ValueError("row k must have k + 1 times, from row 0")
        return rows

    @cached_property
    def _terms(self) -> Terms:
        return Terms(
            **self.prior.model_dump(),
            time_limit=self.time_limit,
            threshold=self.threshold,
            level_off=self.level_off,
            level_off_answers=float(self.level_off_answers),
        )

    @cached_property
    def _table(self) -> list[float]:
        return [seconds for row in self.stop_below for seconds in row]

    @cached_property
    def _digest(self) -> str:
        return digest(self)

    def _fit(self, topic: str) -> str:
        return self._digest

    def _could_make(self, state: State) -> bool:
        again = self._state(state.topic, state.questions, state.evidence)  # type: ignore[arg-type]
        return math.isclose(again.probability, state.probability, abs_tol=1e-6)

    def _start(self, topic: str | None, earlier: State | None) -> State:
        answers, right, seconds = earlier.evidence[:3] if earlier else (0.0, 0.0, 0.0)
        evidence = tally(self._terms, answers, right, seconds)
        return self._state("all" if topic is None else str(topic), 0, evidence)

    def _steps(self, state: State, answers: Iterable[Answer]) -> State:
        for _, correct, seconds, _, _ in answers:
            state = state if correct is None else self._step(state, correct, seconds)
            if state.decision != "continue":
                break
        return state

    def _step(self, state: State, correct: bool, seconds: float | None) -> State:
        evidence = add_answer(
            self._terms,
            state.evidence,  # type: ignore[arg-type]
            correct,
            math.nan if seconds is None else float(seconds),
        )
        return self._state(state.topic, state.questions + 1, evidence)

    def _state(self, topic: str, questions: int, evidence: Evidence) -> State:
        decision = judge(self._terms, self._table, evidence)
        if decision == CONTINUE:
            why = "is not yet enough to stop, and is still moving"
        elif decision == MASTERED:
            why = "is enough to stop"
        else:
            why = "has levelled off below the threshold"
        return State(
            "paper",
            topic,
            questions,
            DECISIONS[decision],
            probability(self._terms, evidence),
            f"An expected score of {evidence[3]:.3f} {why}.",
            evidence,
            self._digest,
        )

    def _accepts(self, state: State) -> bool:
        if len(state.evidence) != 5:
            return False
        answers, right, seconds, score, steady = state.evidence
        counts = all(count % 1 == 0 and 0 <= count <= answers <= 1e9 for count in (right, steady))
        return counts and answers % 1 == 0 and seconds >= 0 and 0 <= score <= 1

    def decide_runs(self, runs: Sequences) -> Outcomes:
        from tutorlens.mastery.runs import seconds_of

        runs = runs.take(runs.answered)
        return self.decide_answers(runs.starts, runs.correct == 1, seconds_of(runs))

    def decide_answers(self, starts: Any, correct: Any, seconds: Any) -> Outcomes:
        """The same from flat arrays, in which run r begins at `starts[r]`."""
        from tutorlens.mastery.paper.whole_runs import decide_all

        return decide_all(self._terms, self._table, starts, correct, seconds)
