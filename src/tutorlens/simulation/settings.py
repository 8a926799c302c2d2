"""What a simulation is made from, and the people and items drawn for it."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass
from numbers import Integral, Real

import numpy as np

from tutorlens.errors import InputError
from tutorlens.progress import Progress
from tutorlens.simulation import state
from tutorlens.simulation.people import DAY, KINDS
from tutorlens.simulation.practice import Topic, practise
from tutorlens.simulation.state import Records
from tutorlens.simulation.tutors import ARM_TARGETS, TUTORS

CALENDAR = 90 * DAY
CONCEPT_SIZE = 5
MEDIAN_ANSWERS = 30
RETURNING_SHARE = 0.3
MOST_ROWS, MOST_ITEMS, MOST_TOPICS = 100_000_000, 10_000, 1_000


def require_one_of(name: str, found: object, known: Collection[str]) -> None:
    if not isinstance(found, str) or found not in known:
        raise InputError(f"Unknown {name} {found!r}. Use one of: {', '.join(known)}.")


def require_within(name: str, found: object, low: float, high: float, *, whole: bool) -> None:
    kinds = Integral if whole else Real
    if not isinstance(found, kinds) or not low <= found <= high:  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} is {found!r}. Give {kind} from {low:,} to {high:,}.")


@dataclass(frozen=True)
class Settings:
    """The options of `simulate`. The same settings always give the same log."""

    tutor: str
    learners: str
    rows: int
    items: tuple[int, ...]
    seed: int
    target: float
    temperature: float
    repeats: bool
    later_tutor: str | None
    change_at: float
    propensity: bool
    ratings: bool
    concepts: bool

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(value, np.generic):  # such as a seed from `np.arange`, which JSON refuses
                object.__setattr__(self, name, value.item())
        for tutor in self.tutors:
            require_one_of("tutor", tutor, TUTORS)
        require_one_of("kind of learner", self.learners, KINDS)
        require_within("topics", len(self.items), 1, MOST_TOPICS, whole=True)
        for count in self.items:
            require_within("items", count, 2, MOST_ITEMS, whole=True)
        require_within("rows", self.rows, len(self.items), MOST_ROWS, whole=True)
        require_within("seed", self.seed, 0, 2**63 - 1, whole=True)
        require_within("target", self.target, 0.01, 0.99, whole=False)
        require_within("temperature", self.temperature, 0.01, 1000, whole=False)
        require_within("change_at", self.change_at, 0, 1, whole=False)

    @property
    def tutors(self) -> tuple[str, str]:
        """The tutor before and after the change, if any."""
        return self.tutor, self.later_tutor or self.tutor


def world_of(settings: Settings) -> Records:
    values = asdict(settings) | asdict(KINDS[settings.learners])
    values["tutor"], values["later_tutor"] = (TUTORS.index(name) for name in settings.tutors)
    values["change_time"] = settings.change_at * CALENDAR
    return np.array([tuple(values[name] for name in state.WORLD.names or ())], state.WORLD)


def _draw_items(count: int, settings: Settings, chance: np.random.Generator) -> Records:
    items = np.zeros(count, state.ITEM)
    items["difficulty"] = chance.normal(-0.3, 1.2, count)
    spread = KINDS[settings.learners].discrimination_spread
    items["discrimination"] = chance.lognormal(0.0, spread, count)
    items["slowness"] = 0.08 * items["difficulty"] + chance.normal(0.0, 0.2, count)
    items["concept_start"] = np.arange(count) // CONCEPT_SIZE * CONCEPT_SIZE
    items["concept_stop"] = np.minimum(items["concept_start"] + CONCEPT_SIZE, count)
    return items


def _draw_lengths(rows: int, longest: int, chance: np.random.Generator) -> Records:
    """Log-normal numbers of answers that sum to `rows`."""
    lengths = np.empty(0, np.int64)
    while lengths.sum() < rows:
        more = chance.lognormal(math.log(MEDIAN_ANSWERS), 1.0, rows // MEDIAN_ANSWERS + 1)
        lengths = np.append(lengths, np.clip(more.round(), 1, longest).astype(np.int64))
    lengths = lengths[: np.searchsorted(lengths.cumsum(), rows) + 1]
    lengths[-1] -= lengths.sum() - rows
    return lengths


def _draw_people(count: int, chance: np.random.Generator) -> Records:
    """What people carry from topic to topic."""
    people = np.zeros(count, state.LEARNER)
    people["skill"] = chance.normal(0.0, 0.9, count)
    people["slowness"] = chance.normal(0.0, 0.3, count) - 0.05 * people["skill"]
    people["aptitude"] = chance.lognormal(0.15 * people["skill"], 0.3)
    people["retention"] = chance.lognormal(math.log(0.5 * DAY), 0.5, count)
    people["quit_chance"] = np.minimum(chance.lognormal(math.log(0.05), 0.4, count), 0.5)
    people["arm_target"] = chance.choice(ARM_TARGETS, count)
    people["clock"] = chance.uniform(0.0, CALENDAR, count)
    people["unseen_item"] = -1
    return people


def run_topics(settings: Settings, progress: Progress) -> tuple[Topic, ...]:
    """Simulate each topic. Some of its learners come on from an earlier one that they finished."""
    chance, world = np.random.default_rng(settings.seed), world_of(settings)
    people, topics = _draw_people(0, chance), []
    for place, size in enumerate(settings.items):
        progress("Simulating answers", place / len(settings.items))
        items = _draw_items(size, settings, chance)
        rows = (settings.rows + place) // len(settings.items)
        lengths = _draw_lengths(rows, 2000 if settings.repeats else size, chance)
        count = len(lengths)
        in_time = np.flatnonzero(people["clock"] < CALENDAR)
        returning = chance.permutation(in_time)[: int(RETURNING_SHARE * count)]
        ids = np.append(returning, np.arange(len(people), len(people) + count - len(returning)))
        people = np.concatenate([people, _draw_people(count - len(returning), chance)])
        learners = people[ids]
        learners["length"], learners["clock"] = lengths, learners["clock"].round(3)
        learners["key"] = chance.integers(2**64, size=count, dtype=np.uint64)
        learners["skill"] += chance.normal(0.0, 0.4, count)
        learners["mood"] = chance.normal(0.0, world["moodiness"][0], count)
        name = f"topic{place + 1:0{len(str(len(settings.items)))}}"
        topic, finished = practise(name, world, items, learners, ids)
        people["clock"][ids] = finished + 3600.0 + chance.exponential(2 * DAY, count)
        topics.append(topic)
    return tuple(topics)
