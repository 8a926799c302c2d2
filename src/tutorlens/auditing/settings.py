"""What an audit was asked, checked against what the log holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tutorlens.auditing.census import Census
from tutorlens.errors import InputError
from tutorlens.log.cells import among
from tutorlens.policies.choosing import DEFAULT_POLICIES, Policy, policy_of
from tutorlens.policies.order import Prerequisites, read_prerequisites
from tutorlens.policies.rewards import REWARDS, Reward, reward_of

FORMAT_COLUMNS = ("direction", "options")
MOST_HORIZON = 20
MOST_POLICIES = 50
CALENDAR_SPLITS = ("period", "day", "week", "month")
SWEEP = tuple(f"target:{percent / 100:g}" for percent in range(50, 100, 5))
_PAPER_POLICIES = ("uniform", "easiest", "hardest")
_PAPER_REWARDS = ("correct", "log_time")

Wish = str | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `audit`, which describes them."""

    method: str
    policies: Sequence[Wish]
    rewards: Sequence[str]
    top: int | None
    topics: Sequence[str]
    repeats: str
    same_within: float | None
    time_limit: float | None
    delay: float
    horizon: int
    action: Sequence[str]
    sweep: str | None
    by: str | None
    covariates: Sequence[str]
    prerequisites: str | None
    holdout: float
    resample: str
    seed: int

    def __post_init__(self) -> None:
        for option, value, allowed in (
            ("method", self.method, ("default", "paper")),
            ("repeats", self.repeats, ("auto", "yes", "no")),
            ("resample", self.resample, ("learners", "rows")),
            ("sweep", self.sweep or "target", ("target",)),
            *(("action", part, ("item", *FORMAT_COLUMNS)) for part in self.action),
        ):
            if value not in allowed:
                raise InputError(f"--{option} is {value!r}. Choose among {', '.join(allowed)}.")
        for option, number in (
            ("top", self.top),
            ("same-within", self.same_within),
            ("time-limit", self.time_limit),
            ("delay", self.delay),
        ):
            if number is not None and not 0 < number < math.inf:
                raise InputError(f"--{option} is {number}. Give a number above 0.")
        if not 1 <= self.horizon <= MOST_HORIZON:
            raise InputError(f"--horizon is {self.horizon}. Give 1 to {MOST_HORIZON}.")
        if "item" not in self.action:
            raise InputError("--action must include item, as in item,direction,options.")
        if len(self.policies) > MOST_POLICIES:
            raise InputError(
                f"There are {len(self.policies)} policies; the limit is {MOST_POLICIES}."
            )
        if self.by in ("correct", "response_time", *self.rewards):
            raise InputError(
                f"--by {self.by} would split rows by their outcome, which no choice can then "
                "change. Split by something that was settled before the question."
            )
        if self.method == "paper" and any(map(callable, self.policies)):
            raise InputError(
                "The paper's method takes no function as a policy, whatever its name. Use the "
                "default method."
            )
        other = "default" if self.method == "paper" else "paper"
        for option, given, method in (
            ("horizon", self.horizon > 1, "default"),
            ("action", bool(self.chosen_formats), "default"),
            ("sweep", bool(self.sweep), "default"),
            ("repeats", self.repeats != "auto", "default"),
            ("covariate", bool(self.covariates), "default"),
            ("prerequisites", bool(self.prerequisites), "default"),
            ("resample", self.resample != "learners", "paper"),
            ("holdout", self.holdout != 0.2, "paper"),
        ):
            if given and method == other:
                raise InputError(f"--{option} works only with --method {method}.")

    @property
    def chosen_formats(self) -> tuple[str, ...]:
        return tuple(column for column in FORMAT_COLUMNS if column in self.action)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    census: Census
    topics: tuple[str, ...]  # those asked for, the largest first
    policies: tuple[Policy, ...]  # those asked for, then any more that the sweep needs
    asked: tuple[str, ...]  # the policies that get findings
    rewards: tuple[Reward, ...]
    notes: tuple[str, ...]
    swept: tuple[str, ...]  # the target policies of the sweep
    prerequisites: Prerequisites | None
    split_by_previous: bool = False  # `by` may follow from a row's choice, so take the row before


def seconds_in(delay: float | str) -> float:
    text = str(delay).strip()
    unit = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}.get(text[-1:])
    try:
        return float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        raise InputError(f"--delay is {delay!r}. Give seconds, or 30m, 12h, 7d or 2w.") from None


def make_plan(settings: Settings, census: Census) -> Plan:
    usual = _PAPER_POLICIES if settings.method == "paper" else DEFAULT_POLICIES
    policies: dict[str, Policy] = {}
    for wish in dict.fromkeys(settings.policies or usual):
        policy = policy_of(wish)
        if policies.setdefault(policy.name, policy) is not policy:
            raise InputError(f"Two policies are named {policy.name!r}. Give each its own name.")
        policy.require_known_items(census.item_names)
    asked = tuple(policies)
    if settings.sweep:
        for wish in settings.policies:
            if callable(wish) and (name := policy_of(wish).name) in SWEEP:
                raise InputError(f"The sweep has a policy named {name!r}. Rename your function.")
    _require_columns(census, "--action", settings.chosen_formats)
    if settings.by is not None and settings.by not in census.columns:
        by_calendar = settings.by in CALENDAR_SPLITS
        _require_columns(census, f"--by {settings.by}", ["time" if by_calendar else settings.by])
    wished = _asked_rewards(settings, census)
    rewards, notes = (wished, ()) if wished else _usual_rewards(settings, census)
    for name in settings.covariates:
        _require_columns(census, f"--covariate {name}", [name])
        if name in ("learner", "item", "correct", "response_time", "time", *settings.rewards):
            raise InputError(f"--covariate {name} is no trait of a learner. Give another column.")
    teaches = not settings.policies and any(reward.observe is None for reward in rewards)
    swept = SWEEP if settings.sweep else SWEEP[::2] * teaches
    policies |= {name: policy_of(name) for name in swept}
    prerequisites = read_prerequisites(settings.prerequisites) if settings.prerequisites else None
    if prerequisites:
        prerequisites.require_known(census.items.select("topic", "item", "concept"))
    return Plan(
        settings,
        census,
        _asked_topics(settings, census),
        tuple(policies.values()),
        asked,
        rewards,
        notes,
        swept,
        prerequisites,
    )


def _asked_topics(settings: Settings, census: Census) -> tuple[str, ...]:
    """Names match as they do when a log is read."""
    known = pl.Series(list(census.by_topic))
    for name in settings.topics:
        if not among(known, [name]).any():
            some = ", ".join(map(repr, known[:10]))
            raise InputError(f"--topic {name} matches no topic. The largest are {some}.")
    return tuple(known.filter(among(known, settings.topics)) if settings.topics else known)


def _asked_rewards(settings: Settings, census: Census) -> tuple[Reward, ...]:
    rewards = [reward_of(name, census.numeric_columns) for name in dict.fromkeys(settings.rewards)]
    for reward in rewards:
        _require_columns(census, f"The reward {reward.name}", reward.needs)
        if reward.name == "score" and settings.time_limit is None:
            raise InputError("The reward score needs --time-limit, the seconds at which it is 0.")
        if reward.delayed and settings.horizon > 1:
            raise InputError(
                f"The reward {reward.name} looks past one answer by itself, so it takes no "
                "--horizon. Audit it in a run of its own."
            )
    return tuple(rewards)


def _usual_rewards(
    settings: Settings, census: Census
) -> tuple[tuple[Reward, ...], tuple[str, ...]]:
    wanted = [
        reward
        for reward in REWARDS.values()
        if (settings.method == "default" or reward.name in _PAPER_REWARDS)
        and not (reward.delayed and settings.horizon > 1)
        and (reward.name != "score" or settings.time_limit is not None)
    ]
    lacking: dict[str, list[str]] = {}
    for reward in wanted:
        for column in set(reward.needs) - census.columns:
            # Gain by the minute goes without saying where gain is named.
            lacking.setdefault(column, []).extend(
                [reward.name] * (reward.name != "gain_per_minute")
            )
    notes = tuple(
        f"The log has no {column} column, so it leaves out {' and '.join(names)}."
        for column, names in lacking.items()
    )
    return tuple(reward for reward in wanted if census.columns >= set(reward.needs)), notes


def _require_columns(census: Census, what: str, columns: Sequence[str]) -> None:
    for column in columns:
        if column not in census.columns:
            raise InputError(
                f"{what} needs the column {column!r}, which the log lacks. If it has another name "
                f"there, add --column {column}=NAME."
            )
