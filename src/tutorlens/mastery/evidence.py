"""How a rule of format 2 reads answers and decides, in plain Python. The meaning is fixed for ever.

A live step runs these functions as they are, and `stopping_boundary` compiles them.
docs/mastery-rules.md has the formulas.
"""

from math import exp, isnan, log, log1p
from typing import Any

from tutorlens.mastery.rule import CONTINUE, MASTERED, NOT_YET

Numbers = Any  # a list, tuple or array

# A visit's sums. A time of 0 is unknown.
QUESTIONS, ROWS, COUNTED, DIFFERENT, RIGHT, SHOWN_AT, HEAD_START = range(7)
EVER, LATELY, JUST_NOW, SPEED, RUST = range(7, 12)
SUMS, FEATURES = 12, 5
# The record of an item or concept that was met. Its first field is the caller's.
TRIES, ROW, AT, RECORD = 1, 2, 3, 4
# A line of the rule's table, after the baseline and a weight for each feature.
PASS_AT, HOLD_BELOW = FEATURES + 1, FEATURES + 2
COUNTS, ECHO, TOO_FAST, STUDIED = range(4)

# The shared model's echo of a question is a twenty-fifth of its size by then.
ECHO_SECONDS = 600.0
BREAK_SECONDS = 1800.0
# A tenth of an item's usual time, up to 10 s, is the usual mark of a rapid guess (Wise and Ma,
# 2012). Nobody reads and chooses in under three quarters of a second, unless that is usual.
RAPID_SHARE, LONGEST_RAPID, READING_SECONDS = 0.1, 10.0, 0.75
# A time beyond both this many seconds and this many usual times is a break, not slow work.
PAUSE_SECONDS, PAUSE_FACTOR = 600.0, 10.0
USUAL_CREDIT = 0.36
"""The mean of `credit` over normal speeds, which a right answer gets when its time is missing."""


def probability_of(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds if log_odds > -80 else 80))


def credit(speed: float) -> float:
    """It rises from -1 to 2 standard deviations, and has gone by 4, which is haste."""
    return max(min((speed + 1) / 3, 1.0, 4 - speed), 0.0)


def absorb(
    sums: Numbers,
    met: Numbers,
    concept: Numbers,
    item: Numbers,
    reading: Numbers,
    correct: float,
    seconds: float,
    lucky: float,
    now: float,
) -> int:
    """Change the sums and the item's and concept's records by one row, and say how it counted.

    `correct` is NaN for a study card, and `seconds` and `lucky` are NaN where unknown.
    """
    log_odds, discrimination, guess, usual_lucky, typical, speed_weight, _ = item
    echo_rows, studied_first, overlap, concept_overlap = reading[:4]
    repeat_gain, repeat_saving, time_spread, time_limit = reading[4:]
    if now and sums[SHOWN_AT] and now - sums[SHOWN_AT] > BREAK_SECONDS:
        sums[RUST] -= log1p((now - sums[SHOWN_AT]) / 3600)
        sums[LATELY] *= 0.7
        sums[JUST_NOW] *= 0.3
    sums[ROWS] += 1
    if met[ROW]:
        cold = now != 0 and met[AT] != 0 and now - met[AT] > ECHO_SECONDS
        echoed = sums[ROWS] - met[ROW] <= echo_rows and not cold
    else:
        echoed = studied_first > 0
    met[ROW], met[AT], sums[SHOWN_AT] = sums[ROWS], now, now or sums[SHOWN_AT]
    if isnan(correct):
        return STUDIED
    sums[QUESTIONS] += 1
    if echoed:
        return ECHO
    rapid = max(min(RAPID_SHARE * typical, LONGEST_RAPID), min(READING_SECONDS, typical / 2))
    # A wrong answer counts however fast, or haste would be a way to skip what is not known.
    if correct and seconds < rapid:
        return TOO_FAST

    again = met[TRIES] > 0
    knows = probability_of(log_odds + repeat_gain * again)
    floor = 1 - (1 - guess) * (1 - (usual_lucky if isnan(lucky) else lucky))
    expected = floor + (1 - floor) * knows
    right, earned = correct, USUAL_CREDIT
    if correct and seconds <= max(PAUSE_SECONDS, PAUSE_FACTOR * typical):
        earned = credit((log(typical / seconds) - repeat_saving * again) / time_spread)
        if time_limit:
            slow = min(typical * exp(abs(time_spread)), time_limit / 2)
            right = max(min((time_limit - seconds) / (time_limit - slow), 1.0), 0.0)
    weight = 1 / (1 + overlap * met[TRIES] + concept_overlap * concept[TRIES])
    accuracy = weight * discrimination * knows / expected * (right - expected)
    sums[EVER] += accuracy
    sums[LATELY] = 0.9 * sums[LATELY] + accuracy
    sums[JUST_NOW] = 0.7 * sums[JUST_NOW] + accuracy
    sums[SPEED] = 0.97 * sums[SPEED] + speed_weight * (correct * earned - expected * USUAL_CREDIT)
    sums[RUST] *= 0.85
    sums[HEAD_START] *= 0.9
    sums[COUNTED] += 1
    sums[DIFFERENT] += not again
    sums[RIGHT] += correct
    met[TRIES] += 1
    concept[TRIES] += 1
    return COUNTS


def weigh(sums: Numbers, line: Numbers, fewest_items: float, scored: bool) -> tuple[float, bool]:
    """The log-odds of mastery, and whether the floors allow a pass."""
    by_speed = line[4] * sums[SPEED]
    by_accuracy = line[1] * sums[EVER] + line[2] * sums[LATELY] + line[3] * sums[JUST_NOW]
    log_odds = line[0] + by_accuracy + by_speed + line[5] * sums[RUST] + sums[HEAD_START]
    # Speed is half of a score's meaning. For accuracy it can only hasten a pass that is earned.
    likely = log_odds >= 0 and (scored or log_odds >= by_speed)
    return log_odds, likely and sums[DIFFERENT] >= fewest_items and sums[RIGHT] > 0


def judge(sums: Numbers, counted: int, line: Numbers, limits: Numbers) -> tuple[int, float]:
    """The decision and the log-odds after a question. `line` is that of `sums[COUNTED]`."""
    cap, last_pass_at, earliest_hold, fewest_items, scored = limits
    log_odds, earned = weigh(sums, line, fewest_items, scored > 0)
    if sums[QUESTIONS] >= cap:
        return (MASTERED if earned and log_odds >= last_pass_at else NOT_YET), log_odds
    if counted == COUNTS and earned and log_odds >= line[PASS_AT]:
        return MASTERED, log_odds
    if counted == COUNTS and sums[QUESTIONS] >= earliest_hold and log_odds < line[HOLD_BELOW]:
        return NOT_YET, log_odds
    return CONTINUE, log_odds
