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
