"""One step of backward induction, on curves over x = log(gamma / time limit).

The expected score r is a martingale, so V = (r - w) / (1 - eta), where the *saving* w solves

    w = max(r - xi, u),   u = eta E[w after the next answer].

For each count of right answers, w is r - xi up to a boundary in x (stop), and u beyond it. Only
u is stored: a cubic between knots that are placed wherever the tolerance needs them, until it has
fallen to zero. The next answer adds an Exponential(n) step to x, and both parts of w integrate
against that step in closed form, so the cubics are the only error, whatever the prior's scale.

A row of `knots` is (x, u, slope of u, expected slope of u after a step). Curve c is the rows from
`starts[c]` up to `starts[c + 1]`, and its first x is the boundary.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.paper.compiled import kernel, kernel_part
from tutorlens.mastery.paper.model import speed_credit, speed_credit_slope

Floats = NDArray[np.float64]
Places = NDArray[np.int64]


class Stage(NamedTuple):
    """The states after `answers` answers. `alpha`, `beta` and `n` are the prior's."""

    alpha: float
    beta: float
    n: float
    answers: float
    threshold: float
    discount: float


@kernel_part
def _stopping(stage: Stage, x: float) -> tuple[float, float]:
    """The speed credit at x, and its slope."""
    n, room = stage.n + stage.answers, math.exp(-x)
    credit = speed_credit(n, room)
    return credit, speed_credit_slope(n, room, credit)


@kernel_part
def _after_step(knots: Floats, piece: int, n: float, x: float) -> tuple[float, float]:
    """E[u(x + step)] and its slope, for an x within the piece that starts at this knot."""
    start, width = knots[piece, 0], knots[piece + 1, 0] - knots[piece, 0]
    left, right = knots[piece, 2], knots[piece + 1, 2]
    chord = (knots[piece + 1, 1] - knots[piece, 1]) / width
    square, cube = (3 * chord - 2 * left - right) / width, (left + right - 2 * chord) / width**2
    into, rest = x - start, knots[piece + 1, 0] - x
    # The step's first three moments over the rest of the piece.
    z = n * rest
    beyond = math.exp(-z)
    if z < 0.02:
        second = rest * rest * z * (1 / 3 - z * (1 / 4 - z * (1 / 10 - z * (1 / 36 - z / 168))))
        first = (n * second + rest * z * beyond) / 2
        within = n * first + z * beyond
    else:
        within = 1 - beyond
        first = (within - z * beyond) / n
        second = (2 * first - rest * z * beyond) / n
    slope = (left + into * (2 * square + 3 * cube * into)) * within
    slope += (2 * square + 6 * cube * into) * first + 3 * cube * second
    slope += beyond * knots[piece + 1, 3]
    return knots[piece, 1] + into * (left + into * (square + into * cube)) + slope / n, slope


@kernel_part
def _waiting(
    stage: Stage, knots: Floats, starts: Places, gaps: Floats, right: int, x: float
) -> tuple[float, float]:
    """u at x and its slope, from the next stage's curves."""
    n, count = stage.n + stage.answers, stage.alpha + stage.beta + stage.answers
    value = slope = credit = credit_slope = 0.0
    if x < max(knots[starts[right], 0], knots[starts[right + 1], 0]):
        credit, credit_slope = _stopping(stage, x)
    for curve in range(right, right + 2):
        weight = stage.alpha + right if curve > right else stage.beta + (stage.answers - right)
        low, high = starts[curve], starts[curve + 1] - 1
        if x < knots[low, 0]:
            chance = (stage.alpha + curve) / (count + 1)
            crossing = gaps[curve] * math.exp(n * (x - knots[low, 0]))
            value += weight * (chance * credit - stage.threshold + crossing)
            slope += weight * (chance * credit_slope + n * crossing)
        elif x < knots[high, 0]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if x < knots[middle, 0] else (middle, high)
            later, later_slope = _after_step(knots, low, n, x)
            value += weight * later
            slope += weight * later_slope
    return stage.discount * value / count, stage.discount * slope / count


@kernel
def integrate(stage: Stage, knots: Floats, starts: Places, gaps: Floats) -> None:
    """Prepare the next stage's curves for `_waiting`.

    Fills the knots' last column, and `gaps`: by how much E[w] at each boundary exceeds what it
    would be if the rule stopped on both sides.
    """
    n = stage.n + stage.answers
    for curve in range(len(gaps)):
        expected = knots[starts[curve + 1] - 1, 3] = 0.0
        for piece in range(starts[curve + 1] - 2, starts[curve] - 1, -1):
            expected, knots[piece, 3] = _after_step(knots, piece, n, knots[piece, 0])
        chance = (stage.alpha + curve) / (stage.alpha + stage.beta + stage.answers + 1)
        credit, _ = _stopping(stage, knots[starts[curve], 0])
        gaps[curve] = expected - (chance * credit - stage.threshold)


@kernel
def trace(
    stage: Stage,
    knots: Floats,
    starts: Places,
    gaps: Floats,
    lowest: float,
    tolerance: float,
    new_knots: Floats,
    new_starts: Places,
) -> bool:
    """Draw this stage's curves for x from `lowest` up. False if `new_knots` is too short."""
    n, used = stage.n + stage.answers, 0
    for right in range(len(new_starts) - 1):
        chance = (stage.alpha + right) / (stage.alpha + stage.beta + stage.answers)
        # The boundary, by Newton's method within a bracket. At `high`, r is below xi.
        low, high = lowest, max(lowest, math.log(n) - math.log(stage.threshold))
        x, value, slope = lowest, 0.0, 0.0
        for attempt in range(200):
            value, slope = _waiting(stage, knots, starts, gaps, right, x)
            credit, credit_slope = _stopping(stage, x)
            lead = chance * credit - stage.threshold - value
            low, high = (x, high) if lead > 0 else (low, x)
            shift = lead / (slope - chance * credit_slope)
            if high - low < 1e-12 or (attempt > 0 and abs(shift) < 1e-12):
                break
            x = knots[starts[right + 1], 0] if attempt == 0 else x + shift
            if attempt > 30 or not low < x < high:
                x = (low + high) / 2

        new_starts[right] = used
        width = 1 / (n + 1)
        while True:
            if used == len(new_knots):
                return False
            new_knots[used, 0], new_knots[used, 1], new_knots[used, 2] = x, value, slope
            used += 1
            if value < tolerance / 4:
                break
            while True:
                width = max(width, 1e-11)
                far, far_slope = _waiting(stage, knots, starts, gaps, right, x + width)
                if far < tolerance / 4:
                    far = far_slope = 0.0
                half, half_slope = _waiting(stage, knots, starts, gaps, right, x + width / 2)
                # The slope is checked too: a kink's error can pass through zero at the middle.
                miss = abs((value + far) / 2 + width * (slope - far_slope) / 8 - half)
                tilt = 1.5 * (far - value) - width * ((slope + far_slope) / 4 + half_slope)
                miss = max(miss, abs(tilt) / 4) / tolerance
                change = 0.85 / math.sqrt(math.sqrt(miss + 0.002))
                if miss <= 1 or width <= 1e-11:
                    break
                width *= max(0.2, change)
            x, value, slope = x + width, far, far_slope
            width *= change
    new_starts[-1] = used
    return True


@kernel
def continuing(
    stage: Stage, knots: Floats, starts: Places, gaps: Floats, xs: Floats, values: Floats
) -> None:
    """Fill `values[c, j]` with the value of asking again after c right, at `xs[j]`."""
    for place in range(len(xs)):
        credit, _ = _stopping(stage, xs[place])
        for right in range(len(values)):
            chance = (stage.alpha + right) / (stage.alpha + stage.beta + stage.answers)
            saving, _ = _waiting(stage, knots, starts, gaps, right, xs[place])
            values[right, place] = (chance * credit - saving) / (1 - stage.discount)
