"""Intervals for shares and means."""

import math

Z = 1.96


def share_interval(share: float, among: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `among` learners."""
    spread = Z * math.sqrt(among * share * (1 - share) + Z**2 / 4)
    centre, total = among * share + Z**2 / 2, among + Z**2
    return max(0.0, (centre - spread) / total), min(1.0, (centre + spread) / total)


def aim_within(asked: float, among: float) -> float:
    """The rate that lies one standard error below `asked`, when measured on `among` learners."""
    spread = math.sqrt(among * asked * (1 - asked) + 0.25)
    return (among * asked + 0.5 - spread) / (among + 1)


def error_interval(
    false_pass: float, below: int, false_hold: float, above: int
) -> tuple[float, float]:
    """The 95% interval of the mean of the two rates, from Wilson's for each (Newcombe, 1998)."""
    error = (false_pass + false_hold) / 2
    ends = zip(share_interval(false_pass, below), share_interval(false_hold, above), strict=True)
    down, up = (math.hypot(passed - false_pass, held - false_hold) / 2 for passed, held in ends)
    return error - down, error + up
