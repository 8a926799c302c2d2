"""How large a sample a two-sided t-test of two equal groups needs."""

import math

from scipy import optimize, special


def group_size(
    standardised: float, power: float, *, alpha: float = 0.05, evenness: float = 1.0
) -> int:
    """Units in each group, to find a difference of so many standard deviations of a unit.

    `evenness` is the share of the degrees of freedom that units of unequal size leave.
    """

    def shortfall(size: float) -> float:
        freedom = max(2 * (size - 1) * evenness, 1)
        critical = special.stdtrit(freedom, 1 - alpha / 2)
        shift = min(abs(standardised) * math.sqrt(size / 2), critical + 6)
        return float(special.nctdtr(freedom, shift, critical)) - (1 - power)

    if shortfall(2) <= 0:
        return 2
    normal = 2 * ((special.ndtri(1 - alpha / 2) + special.ndtri(power)) / standardised) ** 2
    return math.ceil(optimize.brentq(shortfall, 2, 2 * normal + 30 / evenness))
