"""What a user chooses for the paper's rule, and the range of each choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from tutorlens.errors import InputError
from tutorlens.mastery.paper.model import Belief

# Within these, every product and ratio that the solver forms is a finite float.
SMALLEST, LARGEST = 1e-50, 1e50
LARGEST_DISCOUNT = 0.99
MOST_EPISODES = 10_000_000

# Defaults. The paper gives the discount and the episodes, and the prior is one of its 567.
PRIOR, TIME_LIMIT, THRESHOLD, DISCOUNT = (1.0, 1.0, 1.0, 5.0), 20.0, 0.5, 0.5
LEVEL_OFF, LEVEL_OFF_ANSWERS = 0.01, 3
EPISODES = 100_000


@dataclass(frozen=True)
class Problem:
    """The constants of the Bellman equation: the paper's d, xi and eta."""

    time_limit: float
    threshold: float
    discount: float

    @property
    def cap(self) -> float:
        """The value of stopping."""
        return self.threshold / (1 - self.discount)


def checked_prior(prior: Sequence[float] | str) -> Belief:
    try:
        belief = Belief(*map(float, prior.split(",") if isinstance(prior, str) else prior))
    except (TypeError, ValueError):
        raise InputError(
            f"--prior: found {prior!r}. Give four numbers above 0, as alpha,beta,n,gamma: 1,1,1,5."
        ) from None
    for name, number in belief._asdict().items():
        if not SMALLEST <= number <= LARGEST:
            raise InputError(
                f"--prior: {name} is {number:g}. Each of alpha,beta,n,gamma must be positive "
                f"(above 0: from {SMALLEST:g} to {LARGEST:g})."
            )
    return belief


def checked_problem(time_limit: float, threshold: float, discount: float) -> Problem:
    if not (isinstance(time_limit, Real) and SMALLEST <= time_limit <= LARGEST):
        raise InputError(
            f"--time-limit: found {time_limit!r}. Give a positive number of seconds "
            f"(above 0: from {SMALLEST:g} to {LARGEST:g})."
        )
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(
            f"--threshold: found {threshold!r}. Give a mean score above 0 and below 1: only a "
            "right answer in no time scores 1, so no learner could reach 1 or more."
        )
    if not (isinstance(discount, Real) and 0 < discount <= LARGEST_DISCOUNT):
        raise InputError(
            f"--discount: found {discount!r}. Give a number above 0 and at most "
            f"{LARGEST_DISCOUNT}: at 1 the sum of scores has no end."
        )
    return Problem(float(time_limit), float(threshold), float(discount))


def checked_count(option: str, count: int, least: int, most: int) -> int:
    if not (isinstance(count, Integral) and least <= count <= most):
        raise InputError(
            f"{option}: found {count!r}. Give a whole number from {least} to {most:,}."
        )
    return int(count)


def checked_share(option: str, share: float) -> float:
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise InputError(f"{option}: found {share!r}. Give a number from 0 to 1.")
    return float(share)
