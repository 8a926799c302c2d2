"""What a log says of its learners, for `fit` and `compare` alike: one model, one purpose, and
each topic's simulated learners."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar
from zlib import crc32

import numpy as np

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.answer_times import AnswerTimes
from tutorlens.mastery.baselines import Named, find_cut
from tutorlens.mastery.evidence import PAUSE_SECONDS
from tutorlens.mastery.forecast import Judge
from tutorlens.mastery.population import Population, Responses
from tutorlens.mastery.posterior_predictive import STUDY_ROWS, learning_gains, simulate
from tutorlens.mastery.runs import (
    by_run,
    each_topic,
    lags_of,
    lengths_of,
    practice_runs,
    sampled_runs,
    seconds_of,
)
from tutorlens.mastery.standard import Standard
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, plausible_models
from tutorlens.model.modelling import model_for
from tutorlens.model.sequences import Codes, Floats, Sequences
from tutorlens.model.timing import has_response_times
from tutorlens.progress import Progress
from tutorlens.workers.threads import local_workers

Found = TypeVar("Found")

_MOST_RUNS, _LONGEST_RUN, _MOST_ROWS = 4000, 60, 200_000
_SIMULATED_IN_ALL, _FEWEST_SIMULATED, _MOST_SIMULATED = 100_000, 800, 12_000
_DRAWS, _REACH = 16, 2.13
"""Draws of the model for the range of its learning, and Student's t for that many."""
_CLEARLY_BETTER = 4.0
"""In log-likelihood: the lead that sets aside the model's own curve of learning."""
_PLAIN_RISE = 1.64
"""In standard errors: the one-sided 5% point."""
_FULL_RUN = 10
"""A run with fewer answers counts for part of a learner in a range."""
_TOPIC_MEMORY = slice(eq.MEMORY, eq.MEMORY + len(eq.STRENGTHS) * len(eq.FADES))


def require_times(standard: Standard, runs: Sequences) -> None:
    if standard.time_limit is not None and not has_response_times(runs):
        raise InputError(
            f"Mastery here means {standard}, and the log has too few response times. "
            "Name them with --column response_time=NAME, or judge mastery by --accuracy."
        )


@dataclass(frozen=True, eq=False)
class Study:
    log: AnswerLog
    standard: Standard
    cap: int
    seed: int
    forms: list[BatchModel]
    model: BatchModel  # the one whose learners are simulated
    topics: Mapping[str, Sequences]  # a sample of each one's runs
    items: Mapping[str, Codes]
    learners: Mapping[str, int]
    whole: Sequences  # a sample of all runs
    pooled: tuple[Population, Population, Responses]  # the prior, and the fit to `whole`
    cut: bool
    cut_by: Named | None

    @classmethod
    def of(
        cls,
        log: AnswerLog,
        standard: Standard,
        cap: int,
        model: object | None,
        seed: int,
        progress: Progress,
    ) -> Self:
        require_times(standard, practice_runs(log))
        forms, sequences = model_for(
            log, model, seed=seed, progress=lambda stage, share: progress(stage, share / 2)
        )
        runs = by_run(sequences if forms[0].timed else sequences.by_position())
        hashes = log.learner_hashes(seed)[log.codes("learner")]
        every = dict(each_topic(runs))

        def sample(some: Sequences) -> Sequences:
            some = sampled_runs(some, hashes, _MOST_RUNS)
            studied = np.arange(len(some)) - some.learner_start - some.position
            kept = some.answered | (studied < STUDY_ROWS * cap)
            return some.take(kept & (some.position < max(cap, _LONGEST_RUN)))

        whole = sample(runs)
        long = sampled_runs(runs, hashes, max(_MOST_ROWS * len(runs.starts) // len(runs), 30))
        # Only where memory adds to the log-odds of knowing can a curve of learning pass for ease.
        additive = [one for one in forms if not one.weights[eq.RECALL]] or forms
        pooled = _pooled(additive[0] if _fixed_order(whole) else forms[0], whole, long)
        return cls(
            log,
            standard,
            cap,
            seed,
            forms,
            pooled[2].model,
            {name: sample(own) for name, own in every.items()},
            {name: np.unique(own.item[own.answered]) for name, own in every.items()},
            {name: len(own.starts) - 1 for name, own in every.items()},
            whole,
            pooled,
            *find_cut(whole),
        )

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.log.notes)
        if not has_response_times(self.whole):
            notes.append("The log has no response times, so the rule ignores speed.")
        if np.mean(lengths_of(self.whole) >= self.cap / 2) < 0.25:
            notes.append(
                "Most runs end early, so the model carries them on, and the ranges are wide. To "
                "narrow them, let some learners, chosen at random, run on to the cap."
            )
        if _fixed_order(self.whole):
            notes.append(
                "Learners meet the items in nearly one order, so learning is hard to tell from "
                "easier items. The ranges allow for that."
            )
        return tuple(notes)

    def purpose(self, practice: bool | None) -> tuple[bool, str]:
        """Whether the rule is for practice, and why."""
        if practice is not None:
            return practice, "that was asked for"
        if self.cut:
            return True, f"{self.cut_by.name if self.cut_by else 'a rule'} cut this log short"
        largest = sorted(self.topics, key=lambda name: -self.learners[name])[:4]
        models = plausible_models(self.forms, _DRAWS, self.seed)
        gains = np.average(
            [
                learning_gains(models, self.topics[one], self._cap(one), self.seed)
                for one in largest
            ],
            axis=0,
            weights=[self.learners[one] for one in largest],
        )
        low = gains.mean() - _REACH * gains.std(ddof=1)
        if low > self.standard.margin:
            return True, f"learning raises the level by at least {low:.2f} within the cap"
        return False, "the log shows no clear learning beyond the margin"

    def each(self, task: Callable[[str], Found], progress: Progress) -> list[Found]:
        found = []
        with local_workers() as workers:
            for pending in [workers.submit(task, name) for name in self.topics]:
                found.append(pending.result())
                progress("Simulating learners", 0.5 + len(found) / len(self.topics) / 2)
        return found

    def judge(self, name: str, practice: bool) -> tuple[Judge, Responses]:
        """The same learners for the same log and seed, whichever command asks."""
        runs, cap, (prior, population, responses) = self.topics[name], self._cap(name), self.pooled
        if len(self.topics) > 1:
            responses = Responses.of(self.model, runs)
        likelihoods = responses.likelihoods(prior.grid)
        if len(self.topics) > 1:
            population = prior.around(population).fitted(responses, likelihoods)
        skill = population.smooth(responses, likelihoods)[2]
        share = self.learners[name] / sum(self.learners.values())
        items, traits = self.items[name], self.model.item_traits
        # In one order, early items are a small sample of the pool, and their ease passes for skill.
        # That counts in full where a cut hides the later items too.
        doubt = traits[items, eq.EASE].std() * max(2 / cap - 1 / len(items), 0.5 / cap) ** 0.5
        doubt *= 1.0 if self.cut else 0.5
        times = AnswerTimes.of(runs, traits, prior.grid, skill)
        if times is None and self.standard.time_limit is not None:
            times = AnswerTimes.of_model(self.model, len(skill))
        simulated = simulate(
            responses,
            population,
            likelihoods,
            times,
            self.standard,
            items=items,
            cap=cap,
            learners=int(np.clip(share * _SIMULATED_IN_ALL, _FEWEST_SIMULATED, _MOST_SIMULATED)),
            level_sd=doubt * _fixed_order(runs),
            rng=np.random.default_rng([self.seed, crc32(name.encode()), 1]),
        )
        learners = self.learners[name]
        worth = np.minimum(lengths_of(runs) / _FULL_RUN, 1).sum() / learners
        judge = Judge(simulated, self.standard, practice, learners, worth, self._seconds(runs))
        return judge, responses

    def _cap(self, name: str) -> int:
        """A tutor that never repeats an item can ask no more than it has."""
        runs, items = self.topics[name], len(self.items[name])
        ran_out = (lengths_of(runs) == items).sum() >= 5 and np.mean(lags_of(runs) > 0) < 0.002
        return min(items, self.cap) if ran_out else self.cap

    def _seconds(self, runs: Sequences) -> float | None:
        """What a question takes in all: by the clock, or else by its response time."""
        if runs.timed:
            gaps = np.diff(runs.time)[np.diff(runs.learner) == 0]
            gaps = gaps[(gaps > 0) & (gaps < PAUSE_SECONDS)]
            if len(gaps):
                return float(gaps.mean() / runs.answered.mean())
        seconds = seconds_of(runs)[runs.answered & np.isfinite(runs.log_seconds)]
        return float(np.minimum(seconds, PAUSE_SECONDS).mean()) if len(seconds) else None


def _pooled(
    model: BatchModel, runs: Sequences, long: Sequences
) -> tuple[Population, Population, Responses]:
    """Learning across a topic is the model's smooth curve, or else the population's jumps alone.

    `long` has whole runs, and so the items that come only late.
    """

    def fitted(responses: Responses) -> tuple[Population, Population, Responses]:
        prior = Population.prior(responses)
        return prior, prior.fitted(responses, responses.likelihoods(prior.grid)), responses

    if _fixed_order(runs):
        model = _without_curve(Responses.of(model, long), runs.paths[:, eq.ITEM])
        return fitted(Responses.of(_without_rise(model, long), runs))
    smooth = fitted(Responses.of(model, runs))
    sudden = fitted(Responses.of(_without_curve(smooth[2], runs.paths[:, eq.TOPIC]), runs))
    return sudden if sudden[1].log_evidence > smooth[1].log_evidence + _CLEARLY_BETTER else smooth


def _without_curve(responses: Responses, group: Codes) -> BatchModel:
    """The model with practice on a topic counted as ease, by its mean in each item's `group`."""
    model, own = responses.model, group[responses.runs.item]
    totals, counts = (
        np.bincount(own, one, group.max() + 1) for one in (responses.topic_trace, None)
    )
    later = responses.topic_trace[responses.runs.position >= responses.runs.position.max() // 2]
    means: Floats = np.where(counts > 0, totals / np.maximum(counts, 1), later.mean())
    weights, traits = model.weights.copy(), model.traits.copy()
    weights[_TOPIC_MEMORY] = 0
    trait = eq.GUESS if weights[eq.RECALL] else eq.EASE
    traits[model.catalogue.first_item_node :, trait] += means[group]
    return replace(model, weights=weights, traits=traits)


def _without_rise(model: BatchModel, runs: Sequences) -> BatchModel:
    """In one order, learning and easier items fit equally well. Where later items go plainly
    better, their rise is taken out of their ease, and is left to the population's jumps."""
    first = runs.first_attempt
    counts = np.bincount(runs.item[first], minlength=len(runs.paths))
    items = np.flatnonzero(counts >= max(0.1 * np.quantile(counts[counts > 0], 0.9), 1))
    # Between a straight line and a curve that levels off.
    place = np.bincount(runs.item[first], runs.position[first] ** 0.75, len(counts))
    place = np.where(counts > 0, place / np.maximum(counts, 1), runs.position.max() ** 0.75)
    ease, topic = model.item_traits[items, eq.EASE], runs.paths[items, eq.TOPIC]
    sizes = np.maximum(np.bincount(topic), 1)
    across, up = (one - (np.bincount(topic, one) / sizes)[topic] for one in (place[items], ease))
    rise = across @ up / (across @ across + 1e-9)
    error = np.sqrt(np.var(up - rise * across) / (across @ across + 1e-9))
    if len(items) < 5 or rise < _PLAIN_RISE * error:
        return model
    traits = model.traits.copy()
    traits[model.catalogue.first_item_node :, eq.EASE] -= rise * place
    return replace(model, traits=traits)


def _fixed_order(runs: Sequences) -> bool:
    """Whether an item mostly settles where in a run it is met."""
    position, item = np.log1p(runs.position[runs.first_attempt]), runs.item[runs.first_attempt]
    counts = np.bincount(item)
    left = position - (np.bincount(item, position) / np.maximum(counts, 1))[item]
    freedom = len(item) - np.count_nonzero(counts)
    return bool(freedom > 20 and (left**2).sum() / freedom < 0.25 * position.var())
