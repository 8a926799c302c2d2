"""The paper's rule over many learners at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.paper.compiled import kernel
from tutorlens.mastery.paper.deciding import Terms, add_answer, judge, probability, tally
from tutorlens.mastery.rule import CONTINUE
from tutorlens.mastery.runs import Outcomes


def decide_all(
    terms: Terms,
    stop_below: Sequence[float],
    starts: NDArray[np.int64],
    correct: NDArray[np.bool_],
    seconds: NDArray[np.float64],
) -> Outcomes:
    runs = len(starts) - 1
    outcomes = Outcomes(np.empty(runs, np.int8), np.empty(runs, np.int32), np.empty(runs))
    # Numba compiles afresh for read-only arrays, which is what Polars gives.
    answers = (np.require(column, requirements=("C", "W")) for column in (starts, correct, seconds))
    _decide(terms, np.array(stop_below), *answers, *vars(outcomes).values())
    return outcomes


@kernel
def _decide(
    terms: Terms,
    stop_below: Any,
    starts: NDArray[np.int64],
    correct: NDArray[np.bool_],
    seconds: NDArray[np.float64],
    decisions: NDArray[np.int8],
    questions: NDArray[np.int32],
    probabilities: NDArray[np.float64],
) -> None:
    fresh = tally(terms, 0.0, 0.0, 0.0)
    for run in range(len(decisions)):
        evidence, place = fresh, starts[run]
        decision = judge(terms, stop_below, evidence)
        while decision == CONTINUE and place < starts[run + 1]:
            evidence = add_answer(terms, evidence, correct[place], seconds[place])
            decision = judge(terms, stop_below, evidence)
            place += 1
        decisions[run] = decision
        questions[run] = place - starts[run]
        probabilities[run] = probability(terms, evidence)
