"""The user's options for a standard and its error rates, checked and named as they typed them."""

import math

from tutorlens.errors import InputError
from tutorlens.mastery.default.stored import LONGEST_CAP, Standard

USUAL_ACCURACY, USUAL_MARGIN = 0.8, 0.05
USUAL_RATE, USUAL_CAP = 0.1, 40
FEWEST_FOR_MASTERY = 50


def check_between(option: str, value: float, low: float, high: float) -> None:
    if not low < value < high:
        limit = f"above {low:g}" + (f" and below {high:g}" if high < math.inf else "")
        raise InputError(f"{option} is {value:g}. Give a number {limit}.")


def check_cap(max_questions: int) -> None:
    if max_questions not in range(1, LONGEST_CAP + 1):
        raise InputError(
            f"--max-questions is {max_questions}. Give a whole number from 1 to {LONGEST_CAP}."
        )


def standard_of(
    accuracy: float | None, score: float | None, time_limit: float | None, margin: float
) -> Standard:
    if accuracy is not None and (score is not None or time_limit is not None):
        raise InputError("Mastery has one meaning. Give --accuracy, or --time-limit with --score.")
    if (score is None) != (time_limit is None):
        raise InputError("--score and --time-limit go together: --time-limit 20 --score 0.5.")
    if time_limit is not None:
        check_between("--time-limit", time_limit, 0, math.inf)
    level = score if score is not None else USUAL_ACCURACY if accuracy is None else accuracy
    check_between("--accuracy" if score is None else "--score", level, 0, 1)
    room = min(level, 1 - level)
    if not 0 <= margin < room - 1e-9:
        raise InputError(
            f"--margin is {margin:g}, and the standard is {level:g}. Give a margin from 0 to "
            f"below {room:.3g}, so that a learner can lie beyond it on either side."
        )
    if score is None:
        return Standard(accuracy=level, margin=margin)
    return Standard(score=score, time_limit=time_limit, margin=margin)


def require_times(standard: Standard, timed: bool) -> None:
    if standard.time_limit is not None and not timed:
        raise InputError(
            f"Mastery here means {standard}, and the log has no response_time column. "
            "Name it with --column response_time=NAME, or judge mastery by --accuracy."
        )
