"""The paper's learner model.

A learner is right with chance theta ~ Beta(alpha, beta), and takes an Exponential(lambda) time
with lambda ~ Gamma(n, gamma). An answer scores correct x max(0, 1 - seconds / time limit).

The functions take plain numbers and use `math` alone, so that a live rule runs them without
NumPy and the array code compiles the very same lines.
"""

import math
from typing import NamedTuple


class Belief(NamedTuple):
    """The paper's state: as if `alpha` right and `beta` wrong, and `gamma` seconds in `n` times."""

    alpha: float
    beta: float
    n: float
    gamma: float

    def after(self, correct: bool, seconds: float) -> "Belief":
        alpha, beta, n, gamma = self
        return Belief(alpha + correct, beta + (not correct), n + 1, gamma + seconds)

    @property
    def chance_right(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    def chance_slower(self, seconds: float) -> float:
        """The chance that the next answer takes longer than this: a Lomax(n, gamma) tail."""
        return math.exp(-self.n * math.log1p(seconds / self.gamma))

    def expected_score(self, time_limit: float) -> float:
        return self.chance_right * speed_credit(self.n, time_limit / self.gamma)


def answer_score(correct: bool, seconds: float, time_limit: float) -> float:
    """The paper's speed-accuracy reward."""
    return correct * max(0.0, 1 - seconds / time_limit)


def _tail_area(n: float, upto: float) -> float:
    """The integral of (1 + v)^-n from 0, written so that n near 1 loses no digits."""
    log = math.log1p(upto)
    return log if n == 1 else math.expm1((1 - n) * log) / (1 - n)


def speed_credit(n: float, room: float) -> float:
    """The expected score of the next answer if it is right. `room` is time limit / gamma."""
    return max(0.0, 1 - _tail_area(n, room) / room) if room > 0 else 0.0


def speed_credit_slope(n: float, room: float, credit: float) -> float:
    """The derivative of `speed_credit`, whose value is `credit`, by log(gamma)."""
    return math.expm1(-n * math.log1p(room)) + credit


def _credit_variance(n: float, room: float, credit: float) -> float:
    """How far a learner's true speed credit may lie from the expected one."""
    if room < 1e-4:
        # The closed form cancels to noise here, and the credit is nearly linear in lambda.
        return speed_credit_slope(n, room, credit) ** 2 / n
    near = (1 + room) * _tail_area(n, room) - _tail_area(n - 1, room)
    far = (1 + 2 * room) * _tail_area(n, 2 * room) - _tail_area(n - 1, 2 * room)
    return max(0.0, (far - 2 * near) / room / room - (1 - credit) ** 2)


def chance_of_mastery(alpha: float, beta: float, n: float, room: float, threshold: float) -> float:
    """The chance that the learner's true mean score reaches the threshold.

    It is read from the beta distribution with that score's exact mean and variance, which is
    right to about 0.03. It is reported with a decision, and takes no part in making it.
    """
    right = alpha / (alpha + beta)
    credit = speed_credit(n, room)
    mean = right * credit
    right_variance = right * (1 - right) / (alpha + beta + 1)
    variance = right_variance * credit * credit
    variance += (right_variance + right * right) * _credit_variance(n, room, credit)
    if variance < 1e-30 or not 1e-12 < mean < 1:
        return 1.0 if mean >= threshold else 0.0
    weight = max(1e-9, mean * (1 - mean) / variance - 1)
    return _beta_tail(mean * weight, (1 - mean) * weight, threshold)


def _beta_tail(a: float, b: float, x: float) -> float:
    """The chance that a Beta(a, b) variable exceeds x, to within 0.004."""
    if min(a, b) >= 2:
        # Paulson's cube-root normal approximation.
        root = (x * b / ((1 - x) * a)) ** (1 / 3)
        above = (1 - 1 / (9 * b)) * root - 1 + 1 / (9 * a)
        return 0.5 * math.erfc(above / math.sqrt(2 / (9 * a) + 2 * root * root / (9 * b)))
    mirrored = x > (a + 1) / (a + b + 2)
    if mirrored:
        a, b, x = b, a, 1 - x
    # The continued fraction of DLMF 8.17.22, which needs few terms with one small shape.
    fraction = 1.0
    for m in range(4, 0, -1):
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * fraction)
        fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m) * fraction)
    fraction = 1 - (a + b) * x / ((a + 1) * fraction)
    scale = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    scale += a * math.log(x) + b * math.log1p(-x) if 0 < x < 1 else -math.inf
    below = min(1.0, math.exp(min(0.0, scale)) / fraction)
    return below if mirrored else 1 - below
