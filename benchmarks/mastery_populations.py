"""Simulated learners whose true level is known at every answer. Nothing here comes from the
model that `mastery.fit` uses, and most of these populations lie outside it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, ndtr


@dataclass(frozen=True)
class World:
    learners: int = 1000
    answers: int = 40
    items: int = 60
    skill: str = "normal"  # or skewed, humped
    mean: float = 1.6
    spread: float = 1.1
    difficulty_spread: float = 0.9
    discrimination_spread: float = 0.0
    options: int = 0
    options_logged: bool = True
    slip: float = 0.0
    learning: str = "none"  # or steady, levelling, sudden, tiring, by item
    quirk: float = 0.0  # spread of a learner's own ease with each item
    speed_with_skill: float = 0.4
    times: str = "log-normal"  # or exponential, none
    rushers: float = 0.0
    order: str = "shuffled"  # or random, fixed, adaptive, missed, retries, studied, blocks
    cut_at_streak: int = 0
    ran_on: int = 0
    score: float | None = None
    practice: bool = False
    concept_spread: float = 0.0  # of a learner's own ease with each of five concepts
    sitting: int = 0  # questions between breaks of days or weeks, over which gains fade


TIME_LIMIT = 30.0
WORLDS = {
    "plain": World(),
    "200 learners": World(learners=200),
    "60 learners": World(learners=60),
    "too alike to meet the rates": World(spread=0.45, times="none"),
    "speed tells most": World(speed_with_skill=0.85),
    "tiring": World(mean=2.0, learning="tiring"),
    "missed items come back": World(mean=0.9, items=20, learning="by item", order="missed"),
    "no response times": World(times="none"),
    "steady learning, own rates": World(mean=0.9, learning="steady"),
    "learning that levels off": World(mean=0.6, learning="levelling"),
    "sudden learning": World(learning="sudden", difficulty_spread=0.3, speed_with_skill=0),
    "learning item by item, 12 items": World(
        mean=0.7, items=12, learning="by item", order="random", quirk=0.6
    ),
    "two humps, speed unrelated": World(skill="humped", speed_with_skill=0),
    "skewed, slow is skilled": World(skill="skewed", speed_with_skill=-0.5),
    "guessing, slips, uneven items": World(
        mean=1.5, options=4, options_logged=False, slip=0.04, discrimination_spread=0.45
    ),
    "three options, fast guessers": World(mean=1.3, options=3, rushers=0.12),
    "600 items": World(items=600, discrimination_spread=0.3),
    "few masters": World(mean=0.2),
    "tutor aims at 75%": World(order="adaptive", items=120, difficulty_spread=1.2),
    "12 answers each": World(learners=2000, answers=12),
    "fixed order": World(order="fixed", items=40),
    "score, exponential times": World(score=0.45, times="exponential"),
    "score, with learning": World(mean=0.9, score=0.45, learning="steady"),
    "practice, with learning": World(mean=0.7, learning="steady", practice=True),
    "three in a row": World(learners=3000, cut_at_streak=3),
    "three in a row, 200 run on": World(learners=3000, cut_at_streak=3, ran_on=200),
    "the same, with learning": World(
        learners=3000, mean=0.9, learning="steady", cut_at_streak=3, ran_on=200
    ),
    "retries": World(order="retries"),
    "study cards": World(mean=0.9, items=15, learning="by item", order="studied"),
    "blocks": World(order="blocks", concept_spread=1.2),
    "fixed order with learning": World(mean=0.6, order="fixed", items=40, learning="steady"),
    "weeks of forgetting": World(mean=0.9, learning="levelling", sitting=8),
    "practice, retries": World(mean=0.7, learning="steady", order="retries", practice=True),
    "practice, weeks": World(mean=0.9, learning="levelling", sitting=8, practice=True),
}
CUT_WORLDS = {
    f"{name}, {streak} in a row": World(learners=2000, cut_at_streak=streak, **traits)
    for streak in (3, 5)
    for name, traits in {
        "plain test": {},
        "two humps, test": {"skill": "humped"},
        "skewed, practice": {"skill": "skewed", "practice": True},
        "steady learning, practice": {"mean": 0.7, "learning": "steady", "practice": True},
        "levelling, practice": {"mean": 0.4, "learning": "levelling", "practice": True},
    }.items()
}


def draw_skills(world, count, random):
    draws = {
        "normal": lambda: random.standard_normal(count),
        "skewed": lambda: (2 - random.gamma(2, size=count)) / 2**0.5,
        "humped": lambda: random.choice([-0.95, 0.95], count) + random.normal(0, 0.3, count),
    }
    return draws[world.skill]()


def draw_gains(world, count, answers, skill, random):
    """What practice has added to each learner's skill before each answer."""
    position = np.arange(answers)
    if world.learning == "steady":
        return random.gamma(2, 0.025, (count, 1)) * position
    if world.learning == "tiring":
        return -random.gamma(1, 0.02, (count, 1)) * position
    if world.learning == "levelling":
        pace = random.uniform(3, 15, (count, 1))
        return random.gamma(4, 0.4, (count, 1)) * (1 - np.exp(-position / pace))
    if world.learning == "sudden":
        learnt_at = random.geometric(0.08, count) * (random.random(count) > 0.3)
        return np.where(position >= learnt_at[:, None], 2.4, -0.8) - skill[:, None]
    return np.zeros((count, answers))


def simulate(world, *, item_seed, learner_seed, count, answers, logged=False):
    """A log, and each learner's true level at each answer. `logged` applies the tutor's cut."""
    random = np.random.default_rng([item_seed, 1])
    difficulty = random.normal(0, world.difficulty_spread, world.items)
    slope = random.lognormal(0, world.discrimination_spread, world.items)
    log_time = np.log(9) + 0.15 * difficulty + random.normal(0, 0.3, world.items)

    random = np.random.default_rng([learner_seed, 2])
    standing = draw_skills(world, count, random)
    skill = world.mean + world.spread * standing
    link = world.speed_with_skill
    speed = 0.35 * (link * standing + (1 - link**2) ** 0.5 * random.standard_normal(count))
    rushes = random.random(count) < world.rushers
    skill, speed = np.where(rushes, -4, skill), np.where(rushes, 1.5, speed)
    gains = draw_gains(world, count, answers, skill, random)
    own_ease = random.normal(0, world.quirk, (count, world.items)) - difficulty
    guess = 1 / world.options if world.options else 0
    shuffled = np.argsort(random.random((count, world.items)), axis=1)
    concept = np.arange(world.items) * 5 // world.items
    if world.concept_spread:
        own_ease += random.normal(0, world.concept_spread, (count, 5))[:, concept]
    if world.order == "blocks":
        block = (concept + random.integers(5, size=(count, 1))) % 5
        by_block = np.argsort(block + random.random(block.shape), axis=1).reshape(count, 5, -1)
        shuffled = np.tile(by_block[:, :, :8].reshape(count, -1), 2)
    time = np.tile(20.0 * np.arange(1, answers + 1), (count, 1))
    if world.sitting:
        days = np.zeros((count, answers))
        breaks = days[:, world.sitting :: world.sitting]
        breaks[:] = random.lognormal(1.5, 1, breaks.shape)
        time += 86_400 * days.cumsum(axis=1)
        steps, half_life = np.diff(gains, prepend=0), random.lognormal(2.3, 0.4, count)
        for position in range(1, answers):
            kept = gains[:, position - 1] * 0.5 ** (days[:, position] / half_life)
            gains[:, position] = kept + steps[:, position] + 0.02

    everyone, rating = np.arange(count), np.full(count, world.mean)
    asked = np.zeros((count, world.items))
    item, correct = np.empty((count, answers), int), np.empty((count, answers), bool)
    seconds, level = np.empty((2, count, answers))
    for position in range(answers):
        knows = expit(slope * ((skill + gains[:, position])[:, None] + own_ease))
        chance = guess + (1 - guess - world.slip) * knows
        usual = log_time - (speed + 0.15 * gains[:, position])[:, None]
        worth = 1 if world.score is None else _time_worth(world, usual)
        level[:, position] = (chance * worth).mean(axis=1)
        echoed = np.zeros(count, bool)
        if world.order == "adaptive":
            miss = np.abs(expit(rating[:, None] - difficulty) - 0.75)
            chosen = (miss + asked + 0.1 * random.random(asked.shape)).argmin(axis=1)
        elif world.order == "studied" and position % 3 == 0 and position < 3 * world.items:
            chosen, echoed = shuffled[:, position // 3], np.ones(count, bool)
        elif world.order == "studied":
            chosen = shuffled[
                everyone, random.integers(min(position // 3 + 1, world.items), size=count)
            ]
            echoed = chosen == item[:, position - 1]
        elif world.order == "retries" and position:
            echoed = ~correct[:, position - 1]
            chosen = np.where(echoed, item[:, position - 1], shuffled[:, position % world.items])
        elif world.order == "random":
            chosen = random.integers(world.items, size=count)
        elif world.order == "missed":
            chosen = random.integers(world.items, size=count)
            if position >= 3:
                chosen = np.where(correct[:, position - 3], chosen, item[:, position - 3])
        elif world.order == "fixed":
            chosen = np.full(count, position % world.items)
        else:
            chosen = shuffled[:, position % world.items]
        right = random.random(count) < np.maximum(chance[everyone, chosen], 0.92 * echoed)
        if world.times == "exponential":
            noise = random.exponential(size=count)
        else:
            noise = random.lognormal(0.15 * ~right, 0.45)
        item[:, position], correct[:, position] = chosen, right
        seconds[:, position] = np.exp(usual[everyone, chosen]) * noise
        rating += 0.8 / (1 + 0.1 * position) * (right - expit(rating - difficulty[chosen]))
        asked[everyone, chosen] += 1
        if world.learning == "by item":
            own_ease[everyone, chosen] += 1 / asked[everyone, chosen]

    kept = np.ones((count, answers), bool)
    if logged and world.cut_at_streak:
        in_a_row = np.zeros(count)
        for position in range(1, answers):
            in_a_row = (in_a_row + 1) * correct[:, position - 1]
            goes_on = (in_a_row < world.cut_at_streak) | (everyone < world.ran_on)
            kept[:, position] = kept[:, position - 1] & goes_on
    log = pl.DataFrame(
        {
            "learner": np.nonzero(kept)[0],
            "item": item[kept],
            "correct": correct[kept],
            "response_time": seconds[kept],
        }
    ).with_columns(pl.col("learner", "item").cast(pl.String))
    if world.sitting:
        log = log.with_columns(time=1.7e9 + time[kept])
    if world.concept_spread:
        log = log.with_columns(concept=concept[item[kept]])
    if world.order == "studied":
        log = _with_study_cards(log)
    if world.times == "none":
        log = log.drop("response_time")
    if world.options and world.options_logged:
        log = log.with_columns(options=world.options)
    return log, level


def _with_study_cards(log):
    rows = log.with_row_index().with_columns(role=pl.lit("practice"))
    cards = rows.filter(pl.struct("learner", "item").is_first_distinct()).with_columns(
        role=pl.lit("study"), correct=pl.lit(None, pl.Boolean)
    )
    return pl.concat([cards, rows]).sort("index", maintain_order=True).drop("index")


def _time_worth(world, log_time):
    """The mean of max(0, 1 - time / limit) for a right answer, in closed form."""
    ratio = np.exp(log_time) / TIME_LIMIT
    if world.times == "exponential":
        return 1 - ratio * (1 - np.exp(-1 / ratio))
    room = -np.log(ratio) / 0.45
    return ndtr(room) - ratio * np.exp(0.45**2 / 2) * ndtr(room - 0.45)
