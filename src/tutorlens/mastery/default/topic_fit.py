"""One topic's rule, and what to expect of it.

The band is solved on rehearsed learners. The whole fit is then repeated without each third of the
real learners and replayed on their real answers. Where they fare worse than the rehearsal said,
the band aims that much lower.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutorlens.mastery.cut_logs import LONG_RUN, find_cut
from tutorlens.mastery.default.band import ALWAYS, Band, Chain, Tally
from tutorlens.mastery.default.batch import log_odds_of
from tutorlens.mastery.default.estimating import fit_population
from tutorlens.mastery.default.population import Population
from tutorlens.mastery.default.rehearsal import Rehearsal, rehearse
from tutorlens.mastery.default.stored import Asked, Estimate, Expected, Standard, Topic
from tutorlens.mastery.default.weighing import rounded, weigh
from tutorlens.mastery.rates import Z, aim_within, share_interval
from tutorlens.mastery.settings import FEWEST_FOR_MASTERY
from tutorlens.mastery.sheet import Flags, Floats, Sheet

_FOLDS, _SMALL_CLASS = 3, 30
_FEWEST_RAN_ON, _ADVISED_RAN_ON = 100, 200
_BORROWED_LEARNERS = 30
"""What the other topics are worth to one that leans on them."""
_BARELY_THERE, _PLAINLY_THERE = 0.002, 0.05
"""The share of learners that a fit needs on each side of the margin, and that a pilot does."""
_PILOT_ANSWERS, _PILOT_LEARNERS = 10_000, 1000
_SWINGING = 0.2
"""A chance of wandering each way, per answer, that uneven learning alone seldom gives."""


class UnsupportedError(Exception):
    """The log cannot support a rule for this topic. The message says why, and what would."""


@dataclass(frozen=True)
class _Job:
    standard: Standard
    asked: Asked
    cap: int
    learners: float
    """How many full-length runs the log is worth."""
    random: np.random.Generator

    def rehearse(self, population: Population, sheet: Sheet, size: int) -> Rehearsal:
        if self.standard.time_limit is not None and population.timing is None:
            raise UnsupportedError("it has too few response times for a score. Use --accuracy")
        return rehearse(
            population,
            sheet,
            self.standard,
            cap=self.cap,
            learners=size,
            random=self.random,
            borderline_share=min(0.01 + 6 / self.learners, 0.2),
        )

    def train(self, population: Population, sheet: Sheet, size: int) -> tuple[Topic, Chain]:
        rehearsal = self.rehearse(population, sheet, size)
        topic = weigh(population, rehearsal, rehearsal.level >= self.standard.level, sheet.runs)
        log_odds = log_odds_of(topic, rehearsal.sheet)
        return topic, Chain(log_odds, *rehearsal.classes(), practice=self.asked.practice)

    @property
    def allowed(self) -> Floats:
        return np.array([self.asked.false_pass, self.asked.false_hold])

    def excess(self, real: Tally, rehearsed: Tally) -> Floats:
        """How much worse real answers fared than rehearsed ones, as far as that is not chance."""
        gap, between = real.errors - rehearsed.errors, (real.errors + rehearsed.errors) / 2
        sizes = self.learners * np.array([real.below.mean(), real.above.mean()])
        noise = between * (1 - between) / (sizes + 1e-9)
        return gap.clip(0) * gap**2 / (gap**2 + noise + 1e-9) * sizes / (sizes + 5)

    def solve(self, chain: Chain, excess: Floats) -> Band:
        """Aim below the rates asked by their uncertainty, and by the held-out `excess`."""
        early = min(self.cap, 10) - 1
        sizes = self.learners * np.array([chain.below[early].mean(), chain.above[early].mean()])
        room = np.maximum(self.allowed - excess, self.allowed / 4)
        aim = np.array([aim_within(rate, size) for rate, size in zip(room, sizes, strict=True)])
        aim = np.maximum(aim, room * 0.4)
        band = chain.shortest(aim)
        errors = chain.tally(band).errors
        if (errors > aim).any() and (errors > room).any():
            # The two aims are uneven, and must not tip one rate over while the other has room.
            band = chain.shortest(room * min(1, (aim / room).max()))
            if (chain.tally(band).errors > room).any():
                band = chain.shortest(room)
        return band


class TopicFit:
    """A topic's runs, and its population, which serves every standard."""

    def __init__(
        self, sheet: Sheet, asked: Asked, others: Callable[[], Population] | None, learners: int
    ) -> None:
        """`others` is asked for only once the runs have been found to be enough."""
        self.sheet, self.asked = sheet, asked
        self.cap, self.notes = _supported_cap(sheet, asked.max_questions, learners, bool(others))
        self.others = others() if others else None
        self.rehearsed = int(np.clip(30 * sheet.runs, 6000, 24_000) * min(1, 60 / self.cap))

    @cached_property
    def population(self) -> Population:
        return fit_population(self.sheet, others=self.others)

    @cached_property
    def _pilot(self) -> tuple[Population, Sheet]:
        runs = int(np.searchsorted(np.cumsum(self.sheet.lengths), _PILOT_ANSWERS))
        if 2 * max(runs, _SMALL_CLASS) > self.sheet.runs:
            return self.population, self.sheet
        some = self.sheet.select(np.arange(max(runs, _SMALL_CLASS)))
        return fit_population(some, others=self.others), some

    def job(self, standard: Standard, random: np.random.Generator) -> _Job:
        worth = (np.minimum(self.sheet.lengths / min(self.cap, LONG_RUN), 1) ** 1.5).sum()
        borrowed = _BORROWED_LEARNERS * (self.others is not None)
        return _Job(standard, self.asked, self.cap, worth + borrowed, random)

    def require_support(self, standard: Standard, random: np.random.Generator) -> None:
        """Refuse as `fit_topic` would. A pilot on some runs settles all but a close case."""
        with suppress(UnsupportedError):
            pilot = self.job(standard, deepcopy(random)).rehearse(*self._pilot, _PILOT_LEARNERS)
            return _require_both_sides(standard, *pilot.classes(), least=_PLAINLY_THERE)
        full = self.job(standard, random).rehearse(self.population, self.sheet, self.rehearsed)
        return _require_both_sides(standard, *full.classes())


def _require_both_sides(
    standard: Standard, below: Flags, above: Flags, least: float = _BARELY_THERE
) -> None:
    for side, members in (("below", below), ("above", above)):
        if members.mean(axis=1).max() < least:
            raise UnsupportedError(
                f"no learner is more than the margin {side} {standard}. Give another standard"
            )


def fit_topic(fit: TopicFit, standard: Standard, random: np.random.Generator) -> Topic:
    sheet, population, others, asked = fit.sheet, fit.population, fit.others, fit.asked
    job, cap, notes = fit.job(standard, random), fit.cap, list(fit.notes)
    topic, chain = job.train(population, sheet, fit.rehearsed)
    _require_both_sides(standard, chain.below, chain.above)
    real = rehearse(
        population,
        sheet,
        standard,
        cap=cap,
        learners=max(fit.rehearsed // 3, sheet.runs),
        random=random,
        real_share=1,
    )
    held_out, rehearsed = _cross_check(job, population, sheet, real, others)
    # The rule that ships is not one of the three that were held out, so it is replayed too.
    band = job.solve(chain, np.zeros(2))
    replayed = Tally.of(band, log_odds_of(topic, real.sheet), *real.classes())
    excess = np.maximum(job.excess(held_out, rehearsed), job.excess(replayed, chain.tally(band)))
    band = job.solve(chain, excess)
    longer = held_out.questions.mean() - rehearsed.questions.mean()
    expected = _expected(job, chain.tally(band), excess, longer)
    sides = (("below", "false passes", held_out.below), ("above", "false holds", held_out.above))
    notes += [
        f"Fewer than {_SMALL_CLASS} learners are {side} the margin when the rule stops, so its "
        f"{rate} rest largely on the model."
        for side, rate, members in sides
        if members.mean() * sheet.runs < _SMALL_CLASS
    ]
    if population.fixed_order:
        assumed = (
            "Later items went clearly better, which is taken for learning."
            if population.shares_a_gain
            else "None is assumed; if there is one, false passes will be higher than stated."
        )
        notes.append(
            "Every learner met the items in the same order, so a gain that all of them share "
            f"cannot be told from easier items. {assumed} Shuffling the order would settle it."
        )
    if population.parameters["moves"][0] > _SWINGING:
        notes.append(
            "Learners' accuracy swings within a run, as when questions come in blocks on one "
            "concept. The rates are for their level in the current block, and over the whole topic "
            "may be twice as high. Mix the blocks, or make each a topic."
        )
    at_first, at_last = chain.above[[0, -1]].mean(axis=1)
    if at_last > at_first + 0.2 and not asked.practice:
        notes.append(
            f"Learners improve as they go: {at_first:.0%} are above the margin at the first "
            f"question and {at_last:.0%} by question {cap}. This rule judges where they are now, "
            "and stops many who would get there. To let them carry on, use --practice."
        )
    if others is not None:
        notes.append("The topic is small, so it leans on the log's other topics.")
    changes = {"expected": expected, "notes": tuple(notes)}
    return with_band(topic, band).model_copy(update=changes)


def with_band(topic: Topic, band: Band) -> Topic:
    questions = [
        question.model_copy(
            update={
                "pass_at": float(upper) if upper < ALWAYS or number == len(band.pass_at) else None,
                "hold_below": float(lower) if lower > -ALWAYS else None,
            }
        )
        for number, (question, upper, lower) in enumerate(
            zip(topic.questions, band.pass_at, band.hold_below, strict=True), start=1
        )
    ]
    return topic.model_copy(update={"questions": tuple(questions)})


def _supported_cap(
    sheet: Sheet, cap: int, logged_learners: int, borrows: bool
) -> tuple[int, list[str]]:
    fewest = 2 * _FOLDS if borrows else FEWEST_FOR_MASTERY
    if sheet.runs < fewest:
        raise UnsupportedError(
            f"it has {sheet.runs} learner(s). A rule needs at least {fewest}, and is shortest "
            "with several hundred"
        )
    if (answers := sheet.correct[sheet.answered]).all() or not answers.any():
        raise UnsupportedError(
            f"every answer is {'right' if answers[0] else 'wrong'}, so nothing tells learners "
            "apart. Check which column was read as correct"
        )
    advised = -(-_ADVISED_RAN_ON * logged_learners // sheet.runs)
    advice = f"{advised} learners, chosen at random, run to the cap of {cap} questions"
    notes = []
    if cut := find_cut(sheet, cap):
        if cut.ran_on < _FEWEST_RAN_ON:
            raise UnsupportedError(
                f"its runs were cut short by a mastery rule (most end on {cut.streak} right in a "
                "row), so the log does not show how good the learners who passed were. "
                f"Let {advice} whatever they answer, and fit again"
            )
        notes.append(
            f"Most runs were cut short by a mastery rule. The rates rest mainly on the "
            f"{cut.ran_on} learners who ran on."
        )
    reach = int(np.sort(sheet.lengths)[-min(30, sheet.runs // 2)])
    if reach < min(cap, 5):
        raise UnsupportedError(
            f"hardly any learner gave more than {reach} answer(s), too few to tell skill from "
            f"luck. Let {advice}, and fit again"
        )
    items = len(sheet.item_names)
    if reach <= items < min(cap, 2 * reach) and not sheet.has_repeats:
        notes.append(
            f"The topic has {items} items, and the log does not show what asking one again would "
            f"tell, so the rule stops by question {items}. A longer rule needs more items."
        )
        return items, notes
    if 2 * reach < cap:
        notes.append(
            f"Few learners gave more than {reach} answers, so the rule stops by question "
            f"{2 * reach}. For a longer rule, let {advice}."
        )
    return min(cap, 2 * reach), notes


def _cross_check(
    job: _Job, population: Population, sheet: Sheet, real: Rehearsal, others: Population | None
) -> tuple[Tally, Tally]:
    """How real learners fared under rules fitted without them, and what those rules foretold."""
    below, above = real.classes()
    held_out, rehearsed = [], []
    for fold in range(_FOLDS):
        training = sheet.select(np.arange(sheet.runs) % _FOLDS != fold)
        refit = fit_population(training, others=others, near=population)
        topic, chain = job.train(refit, training, real.sheet.runs)
        band = job.solve(chain, np.zeros(2))
        rehearsed.append(chain.tally(band))
        new = real.source % _FOLDS == fold
        log_odds = log_odds_of(topic, real.sheet.select(new))
        held_out.append(Tally.of(band, log_odds, below[:, new], above[:, new]))
    return _joined(held_out), _joined(rehearsed)


def _joined(tallies: list[Tally]) -> Tally:
    return Tally(*map(np.concatenate, zip(*(vars(one).values() for one in tallies), strict=True)))


def _expected(job: _Job, tally: Tally, excess: Floats, longer: float) -> Expected:
    def estimate(value: float, low: float, high: float) -> Estimate:
        return Estimate(value=rounded(value), low=rounded(low), high=rounded(high))

    def share(value: float, among: float) -> Estimate:
        value = min(value, 1.0)
        return estimate(value, *share_interval(value, among * job.learners))

    errors = tally.errors + excess
    passed, below = tally.passed.mean(), tally.below.mean()
    questions = np.clip(tally.questions.mean() + longer, 1, job.cap)
    spread = Z * tally.questions.std() / job.learners**0.5
    return Expected(
        met=bool((errors <= job.allowed).all()),
        questions=estimate(questions, max(questions - spread, 1), min(questions + spread, job.cap)),
        false_pass=share(errors[0], below),
        false_hold=share(errors[1], tally.above.mean()),
        passed=share(passed, 1),
        passed_below_margin=share(errors[0] * below / max(passed, 1e-9), passed),
    )
