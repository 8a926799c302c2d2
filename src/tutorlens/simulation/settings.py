"""What a simulation is made from, and the people and items drawn for it."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real

import numpy as np

from tutorlens.errors import InputError
from tutorlens.progress import Progress
from tutorlens.simulation import state
from tutorlens.simulation.learners import DAY, FORMS, KINDS
from tutorlens.simulation.practice import Topic, practise
from tutorlens.simulation.state import Records
from tutorlens.simulation.tutors import ARM_TARGETS, CODES, CONCEPT_SIZE, TUTORS, Tutor

CALENDAR = 90 * DAY
MOST_ANSWERS = 2000
STATED_ERROR_SD = 0.5  # of a placement score, and of the difficulty that a tutor is told
RETURNING_SHARE = 0.3
MOST_ROWS, MOST_ITEMS, MOST_TOPICS = 100_000_000, 20_000, 1_000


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
    streak: int
    dropout: float
    median_answers: int
    break_days: float
    difficulty: float

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(value, np.generic):  # such as a seed from `np.arange`, which JSON refuses
                object.__setattr__(self, name, value.item())
        for tutor in self.tutors:
            require_one_of("tutor", tutor, TUTORS)
        require_one_of("kind of learner", self.learners, KINDS)
        require_within("--topics", len(self.items), 1, MOST_TOPICS, whole=True)
        for count in self.items:
            require_within("--items", count, 2, MOST_ITEMS, whole=True)
        require_within("--rows", self.rows, len(self.items), MOST_ROWS, whole=True)
        require_within("--seed", self.seed, 0, 2**63 - 1, whole=True)
        require_within("--target", self.target, 0.01, 0.99, whole=False)
        require_within("--temperature", self.temperature, 0.01, 1000, whole=False)
        require_within("--change-at", self.change_at, 0, 1, whole=False)
        require_within("--streak", self.streak, 0, MOST_ANSWERS, whole=True)
        require_within("--dropout", self.dropout, 0, 1, whole=False)
        require_within("--median-answers", self.median_answers, 1, MOST_ANSWERS, whole=True)
        require_within("--break-days", self.break_days, 0, 30, whole=False)
        require_within("--difficulty", self.difficulty, -5, 5, whole=False)
        if len({TUTORS[name].eligibility for name in self.tutors}) > 1:
            raise InputError(
                f"The {self.later_tutor} tutor cannot take over from the {self.tutor} tutor, since "
                "they make different items eligible. Simulate each by itself."
            )
        if not self.repeats and (self.traits.study or self.traits.prerequisites):
            raise InputError(
                f"The {self.tutor} tutor needs to repeat items. Leave out --no-repeats."
            )

    @property
    def tutors(self) -> tuple[str, str]:
        """The tutor before and after the change, if any."""
        return self.tutor, self.later_tutor or self.tutor

    @property
    def traits(self) -> Tutor:
        return TUTORS[self.tutor]

    @property
    def rating_columns(self) -> list[str]:
        if self.ratings:
            return ["learner_rating", "item_rating"]
        return ["learner_rating"] * ("placement" in self.tutors)


def _world(settings: Settings, size: int) -> Records:
    kind = KINDS[settings.learners]
    values = vars(settings) | vars(kind)
    values["tutor"], values["later_tutor"] = (CODES[name] for name in settings.tutors)
    values |= {
        "form": list(FORMS).index(kind.form),
        "change_time": settings.change_at * CALENDAR,
        "repeats": settings.repeats and settings.traits.repeats,
        "study": settings.traits.study,
        "size": size,
    }
    return np.array([tuple(values[name] for name in state.WORLD.names or ())], state.WORLD)


class Population:
    """Draws items and people. The order of the draws is part of what a seed means."""

    def __init__(self, settings: Settings, seed: int | tuple[int, ...]) -> None:
        self.settings, self.kind = settings, KINDS[settings.learners]
        self.chance = np.random.default_rng(seed)
        (self.errors,) = self.chance.spawn(1)

    def items(self, count: int) -> Records:
        items, chance = np.zeros(count, state.ITEM), self.chance
        items["difficulty"] = chance.normal(self.settings.difficulty - 0.3, 1.2, count)
        items["discrimination"] = chance.lognormal(0.0, self.kind.log_discrimination_sd, count)
        items["slowness"] = 0.08 * items["difficulty"] + chance.normal(0.0, 0.2, count)
        items["stated_difficulty"] = self.errors.normal(items["difficulty"], STATED_ERROR_SD)
        concept, items["prerequisite"] = np.arange(count) // CONCEPT_SIZE, -1
        if self.settings.traits.prerequisites:
            # A tree that grows harder, in which each concept opens two more.
            items = items[np.argsort(items["stated_difficulty"])]
            items["prerequisite"] = np.where(concept, (concept - 1) // 2 * CONCEPT_SIZE, -1)
        items["concept_start"] = concept * CONCEPT_SIZE
        items["concept_stop"] = np.minimum(items["concept_start"] + CONCEPT_SIZE, count)
        return items

    def lengths(self, rows: int, longest: int) -> Records:
        """Log-normal numbers of answers that sum to `rows`."""
        lengths, median = np.empty(0, np.int64), self.settings.median_answers
        while lengths.sum() < rows:
            more = self.chance.lognormal(math.log(median), 1.0, rows // median + 1)
            lengths = np.append(lengths, np.clip(more.round(), 1, longest).astype(np.int64))
        lengths = lengths[: np.searchsorted(lengths.cumsum(), rows) + 1]
        lengths[-1] -= lengths.sum() - rows
        return lengths

    def people(self, count: int) -> Records:
        """What people carry from topic to topic."""
        people, chance = np.zeros(count, state.LEARNER), self.chance
        people["skill"] = chance.normal(0.0, 0.9, count)
        people["slowness"] = chance.normal(0.0, 0.3, count) - 0.05 * people["skill"]
        people["aptitude"] = chance.lognormal(0.15 * people["skill"], 0.3)
        people["retention"] = chance.lognormal(math.log(0.5 * DAY), 0.5, count)
        people["break_chance"] = np.minimum(chance.lognormal(math.log(0.05), 0.4, count), 0.5)
        people["arm_target"] = chance.choice(ARM_TARGETS, count)
        people["clock"] = chance.uniform(0.0, CALENDAR, count)
        people["placement"] = self.errors.normal(people["skill"], STATED_ERROR_SD)
        people["unseen_item"] = -1
        return people

    def in_topic(self, people: Records) -> Records:
        """These people as the learners of one more topic."""
        learners, count = people.copy(), len(people)
        learners["clock"] = learners["clock"].round(3)
        learners["key"] = self.chance.integers(2**64, size=count, dtype=np.uint64)
        learners["skill"] += self.chance.normal(0.0, 0.4, count)
        learners["mood"] = self.chance.normal(0.0, self.kind.mood_sd, count)
        return learners


def run_topics(settings: Settings, progress: Progress) -> tuple[Topic, ...]:
    """Simulate each topic. Some of its learners come on from an earlier one that they finished."""
    population = Population(settings, settings.seed)
    chance, people, topics = population.chance, population.people(0), []
    planned_per_row = 1.0
    for place, size in enumerate(settings.items):
        progress("Simulating answers", place / len(settings.items))
        name = f"topic{place + 1:0{len(str(len(settings.items)))}}"
        world, items = _world(settings, size), population.items(size)
        rows = (settings.rows + place) // len(settings.items)
        in_time = np.flatnonzero(people["clock"] < CALENDAR)
        longest = MOST_ANSWERS if world["repeats"][0] else size
        # Where people leave early, more are drawn, and the log ends when it has its rows.
        while True:
            planned = math.ceil(rows * planned_per_row)
            lengths = population.lengths(planned, longest)
            returning = chance.permutation(in_time)[: int(RETURNING_SHARE * len(lengths))]
            new = population.people(len(lengths) - len(returning))
            ids = np.append(returning, len(people) + np.arange(len(new)))
            learners = population.in_topic(np.concatenate([people[returning], new]))
            learners["length"] = lengths
            topic, finished = practise(name, world, items, learners, ids)
            if len(topic.answers) < planned:
                planned_per_row = 1.05 * planned / len(topic.answers)
            if len(topic.answers) >= rows:
                break
        people = np.concatenate([people, new])
        people["clock"][ids] = finished + 3600.0 + chance.exponential(2 * DAY, len(ids))
        topics.append(replace(topic, answers=topic.answers[:rows]))
    if all(topic.answers["study"].all() for topic in topics):
        raise InputError("Every row is a study row. Raise --rows or --median-answers.")
    return tuple(topics)
