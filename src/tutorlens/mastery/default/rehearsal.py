"""Learners whose true level is known, made from a fitted population and a log's own runs.

Each takes after one run of the log: its skills are drawn from what that run's answers say of them,
and it meets the same items. Where the run ended early, the model carries it on to the cap.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from tutorlens.mastery.default.population import Population
from tutorlens.mastery.default.skills import SKILLS, SPACING, moves
from tutorlens.mastery.default.stored import Standard
from tutorlens.mastery.default.timing import practice_curves
from tutorlens.mastery.sheet import Flags, Floats, Ints, Sheet, sigmoid

_WORLDS = 24
"""Draws of the items' true parameters, which the fit knows only roughly."""
_LEVEL_SKILLS = np.linspace(-8, 8, 81)
_LEVEL_SPEEDS = np.linspace(-3, 3, 61)


@dataclass(frozen=True, eq=False)
class Rehearsal:
    standard: Standard
    sheet: Sheet
    real: Sheet
    """The logged answers that each takes after; none for those moved close to the standard."""
    source: Ints  # (learners,) the run that each takes after
    level: Floats  # (cap, learners) true accuracy or score over the topic's items, at each answer
    skill: Floats  # (cap, learners)
    speed: Floats  # (learners,)
    borderline: float
    """The skill at which a learner of usual speed is exactly at the standard."""
    item_guess: Floats  # (items,)

    def classes(self) -> tuple[Flags, Flags]:
        """Who is below the margin and who is above it, at each answer."""
        gap = self.level - self.standard.level
        return gap < -self.standard.margin, gap > self.standard.margin


def rehearse(
    population: Population,
    sheet: Sheet,
    standard: Standard,
    *,
    cap: int,
    learners: int,
    random: np.random.Generator,
    real_share: float = 0.0,
    borderline_share: float = 0.0,
) -> Rehearsal:
    """`real_share` of them give their run's own answers for as long as those last.

    `borderline_share` of them are moved close to the standard, where errors are likeliest. That
    keeps the rates safe where the log has few learners on one side of it.
    """
    fitted, timing = population.parameters, population.timing
    source = np.resize(random.permutation(sheet.runs), learners)
    path = _skill_paths(population, sheet, source, cap, random)
    skill = SKILLS[path] + SPACING * (random.random(learners) - 0.5)
    speed = np.zeros(learners)
    if timing:
        mean, variance = timing.likely_speeds(sheet)
        speed = random.normal(mean[source], np.sqrt(variance[source]))
    curves = practice_curves(np.arange(cap))
    skill += (curves @ fitted["practice"])[:, None]
    asked = _questions(sheet, source, cap, random)
    item = asked.item

    # Real answers were weighed with the fitted items, so their levels must be as well.
    doubt = random.standard_normal((3, _WORLDS, len(sheet.item_names))) * (real_share < 1)
    doubt[:, 1::2] = -doubt[:, ::2]
    ease = fitted["ease"] + population.errors["ease"] * doubt[0]
    slope = np.exp(fitted["log_slope"] + population.errors["log_slope"] * doubt[1])
    world = random.integers(_WORLDS, size=learners)
    floor, repeat = float(fitted["floor"][0]), float(fitted["repeat"][0])
    saving = timing.repeat_saving if timing else 0.0
    item_guess = _item_guesses(sheet, floor)
    levels = _Levels(population, standard, ease, slope, item_guess)

    hurry = speed - (curves @ timing.trend)[:, None] if timing else np.zeros((cap, learners))
    met = np.cumsum(~asked.repeated, axis=0) / len(sheet.item_names)
    early = min(cap, 8) - 1
    moved = np.arange(round(learners * borderline_share))
    edge = levels.borderline(hurry[early, moved]) - repeat * met[early, moved]
    skill[:, moved] += edge + 0.7 * random.standard_normal(len(moved)) - skill[early, moved]
    level = levels.at(world, skill, hurry)
    if repeat:
        level += met * (levels.at(world, skill + repeat, hurry + saving) - level)

    guess = asked.guess(floor)
    knows = sigmoid(slope[world, item] * (skill + repeat * asked.repeated) + ease[world, item])
    correct = random.random(item.shape) < guess + (1 - guess) * knows
    seconds = np.full(item.shape, np.nan)
    if timing:
        noise = timing.shapes[correct.view(np.int8), random.integers(64, size=item.shape)]
        log_time = (timing.log_time + timing.log_time_error * doubt[2])[world, item]
        log_time += timing.delay[item] * ~correct + timing.noise[item] * noise
        log_time -= saving * asked.repeated
        log_time += (curves @ timing.trend)[:, None] - timing.loading[item] * speed
        seconds = np.where(random.random(item.shape) < timing.missing, np.nan, np.exp(log_time))
    real = sheet.select(source, cap)
    logged = slice(len(real.item))
    kept = real.answered & (np.arange(learners) >= learners * (1 - real_share))
    correct[logged] = np.where(kept, real.correct, correct[logged])
    seconds[logged] = np.where(kept, real.seconds, seconds[logged])

    usual_edge = levels.borderline(np.median(hurry[early], keepdims=True))[0]
    return Rehearsal(
        standard,
        replace(asked, correct=correct, seconds=seconds),
        replace(real, lengths=real.lengths * (np.arange(learners) >= len(moved))),
        source,
        level,
        skill,
        speed,
        float(usual_edge - repeat * met[early].mean()),
        item_guess,
    )


def _skill_paths(
    population: Population, sheet: Sheet, source: Ints, cap: int, random: np.random.Generator
) -> Ints:
    cells, found = population.posterior(sheet)
    place = np.argsort(cells.order)[source]
    step = moves(*population.parameters["moves"]).astype(np.float32)
    running_sum = np.triu(np.ones(step.shape, np.float32))
    path = np.empty((cap, len(source)), np.int64)
    chances = found.skills[place]
    for position in range(cap):
        if position:
            chances = step.take(path[position - 1], axis=0)
        if 0 < position < len(found.ahead):
            ahead = np.ones((sheet.runs, len(SKILLS)), np.float32)
            ahead[: len(found.ahead[position])] = found.ahead[position]
            chances *= ahead.take(place, axis=0)
        sums = chances @ running_sum
        drawn = random.random(len(source), np.float32) * sums[:, -1]
        path[position] = (sums >= drawn[:, None]).argmax(axis=1)
    return path


def _questions(sheet: Sheet, source: Ints, cap: int, random: np.random.Generator) -> Sheet:
    """Each run's own questions, and after its end those of runs that went on for longer."""
    longest_first = np.argsort(-sheet.lengths, kind="stable")
    still_answering = sheet.answered.sum(axis=1)
    item, options = np.empty((2, cap, len(source)), np.int64)
    followed = source.copy()
    for position in range(cap):
        if position < len(still_answering) and still_answering[position] >= min(20, sheet.runs):
            ended = sheet.lengths[followed] <= position
            followed[ended] = random.choice(longest_first[: still_answering[position]], ended.sum())
            cell = (np.full(len(source), position), followed)
        else:
            own = sheet.lengths[source] > position
            run = np.where(own, source, random.integers(sheet.runs, size=len(source)))
            cell = (np.where(own, position, random.integers(sheet.lengths[run])), run)
        item[position], options[position] = sheet.item[cell], sheet.options[cell]
    lengths, unanswered = np.full(len(source), cap), np.zeros(item.shape, bool)
    return Sheet(sheet.item_names, lengths, item, unanswered, np.zeros(item.shape), options)


def _item_guesses(sheet: Sheet, floor: float) -> Floats:
    item, guess = sheet.item[sheet.answered], sheet.guess(floor)[sheet.answered]
    items = len(sheet.item_names)
    counts = np.bincount(item, minlength=items)
    return np.where(counts, np.bincount(item, guess, items) / np.maximum(counts, 1), guess.mean())


class _Levels:
    """The mean accuracy or score over the topic's items, tabled by world, skill and speed."""

    def __init__(
        self, population: Population, standard: Standard, ease: Floats, slope: Floats, guess: Floats
    ) -> None:
        self.standard = standard
        worth: Any = np.ones((len(guess), 1))
        if standard.time_limit is not None:
            timing = population.timing
            assert timing is not None
            usual = timing.log_time[:, None] - timing.loading[:, None] * _LEVEL_SPEEDS
            times = (np.exp(usual + timing.noise[:, None] * noise) for noise in timing.shapes[1])
            worth = sum((1 - time / standard.time_limit).clip(0) for time in times) / 64
        knows = (
            sigmoid(_LEVEL_SKILLS[:, None] * slopes + eases)
            for slopes, eases in zip(slope, ease, strict=True)
        )
        self.table = np.array([(guess + (1 - guess) * one) @ worth for one in knows]) / len(guess)

    def at(self, world: Ints, skill: Floats, speed: Floats) -> Floats:
        row = _place(skill, _LEVEL_SKILLS) + world * len(_LEVEL_SKILLS)
        stacked = self.table.reshape(-1, self.table.shape[2])
        if self.standard.time_limit is None:
            below, level = row.astype(np.int64), stacked[:, 0]
            return level[below] + (row - below) * np.diff(level)[below]
        return map_coordinates(stacked, [row, _place(speed, _LEVEL_SPEEDS)], order=1)

    def borderline(self, speed: Floats) -> Floats:
        by_speed = [
            np.interp(self.standard.level, level, _LEVEL_SKILLS) for level in self.table.mean(0).T
        ]
        return np.interp(speed, _LEVEL_SPEEDS[: len(by_speed)], by_speed).clip(-6, 6)


def _place(values: Floats, grid: Floats) -> Floats:
    return ((values - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1.001)
