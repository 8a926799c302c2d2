"""Simulated learners whose true level is known, drawn from the shared model and a population.

Each takes after one run of the log: the same items at the same times, and skills drawn from what
its answers say. Where the run ended early, another run's questions carry it on to the cap.
"""

# ruff: noqa: NPY002 (in Numba these draws have a state for each thread, which kernels seed)

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, isnan, sqrt
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from tutorlens.compiled import kernel
from tutorlens.mastery.answer_times import AnswerTimes
from tutorlens.mastery.population import (
    Population,
    Responses,
    blank_records,
    fresh_chances,
    knowing_skill,
    phases_of,
)
from tutorlens.mastery.runs import joined, lags_of, some_runs
from tutorlens.mastery.standard import Standard
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.design import FEW_REPEATS
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences

WORLDS = 8
"""Populations that a topic's simulated learners are shared among."""
STUDY_ROWS = 2
"""The most study rows that a run keeps, for each question."""
_WHOLE_POOL, _PANEL = 64, 24
"""Level is taken over every item of a pool up to this size, and else over a panel of this many."""
_FRESH_SECONDS = 120.0
"""An item's own traces are read this much later, since the briefest can stand in for an echo."""
_FEWEST_OF_A_POOL = 30
_UNSEEN_GROWTH = 0.012
"""The doubt, in log-odds a question, over how learners grow once their run has ended. Those who
stay in a cut log are the slow ones. It is about a quarter of a usual rate of learning."""
# Real answers show what the model misses, but a rule would overfit those of a few learners.
_MOST_REAL, _REAL_FROM = 0.6, 1500


@dataclass(frozen=True, eq=False)
class Simulated:
    runs: Sequences
    level: Floats  # (runs, cap) just before each question
    world: Places  # (runs,)

    @classmethod
    def of_all(cls, parts: Sequence[Self]) -> Self:
        arrays = (
            np.concatenate(one) for one in zip(*((p.level, p.world) for p in parts), strict=True)
        )
        return cls(joined([part.runs for part in parts]), *arrays) if parts[1:] else parts[0]

    def some(self, kept: Mask) -> Self:
        return type(self)(some_runs(self.runs, kept), self.level[kept], self.world[kept])


def simulate(
    responses: Responses,
    population: Population,
    likelihoods: Floats,
    times: AnswerTimes | None,
    standard: Standard,
    *,
    items: Codes,
    cap: int,
    learners: int,
    level_sd: float,
    rng: np.random.Generator,
) -> Simulated:
    """`items` are all of the topic's, and `level_sd` the doubt in log-odds over their mean ease."""
    model, real = responses.model, responses.runs
    if times is not None:
        likelihoods = likelihoods.copy()
        likelihoods[real.starts[:-1]] *= times.likelihoods(population.grid)
    worlds, count = population.plausible(WORLDS, rng), len(real.starts) - 1
    normals = ndtri((np.arange(WORLDS) + 0.5) / WORLDS)
    shifts, growths = (rng.permutation(normals / normals.std()) for _ in range(2))
    parts = []
    for members, pool in _pools(real, items):
        each = max(learners * len(members) // count // WORLDS, 2)
        like = np.resize(rng.permutation(members), each * WORLDS)
        like, world = rng.permutation(like), np.repeat(np.arange(WORLDS), each)
        runs, source = _schedule(real, members, like, pool, cap, rng)
        phases, skill = phases_of(runs), np.empty(len(runs))
        unseen: Places = np.cumsum(runs.answered & (source < 0))
        unseen = unseen - unseen[runs.learner_start]
        for place, one in enumerate(worlds):
            starts = runs.starts[place * each : (place + 1) * each + 1]
            span = slice(starts[0], starts[-1])
            own = starts - starts[0], phases[span], source[span]
            skill[span] = one.paths(responses, likelihoods, *own, rng)
            skill[span] += growths[place] * _UNSEEN_GROWTH * unseen[span]
        keeps = rng.random(len(like)) < min(count / _REAL_FROM, _MOST_REAL)
        kept = np.repeat(keeps, np.diff(runs.starts)) & (source >= 0)
        panel = _panel(model, pool)
        level = _answer_all(responses, runs, source, kept, skill, panel, len(pool), cap, rng)
        # What the panel misses of the whole pool, where that matters most.
        edge = np.array([knowing_skill(model, panel, standard.accuracy or 0.7)])
        whole, part = (
            fresh_chances(model, model.item_traits[one], edge)[0] for one in (pool, panel)
        )
        doubt = level * (1 - level)
        level += doubt * ((whole.mean() - part.mean()) / (part.mean() * (1 - part.mean()) + 1e-3))
        level += doubt * level_sd * shifts[world, None]
        if times is not None:
            drawn, slowness = times.draw(runs, like, skill, rng)
            runs = replace(runs, log_seconds=np.where(kept, real.log_seconds[source], drawn))
            if standard.time_limit is not None:
                worth = times.worth(slowness[runs.answered], panel, part, standard.time_limit)
                level *= worth.reshape(level.shape)
        parts.append(Simulated(runs, level, world))
    return Simulated.of_all(parts)


def learning_gains(
    models: Sequence[BatchModel], real: Sequences, cap: int, seed: int, learners: int = 150
) -> Floats:
    """For each model, what its lasting learning adds to the mean level within the cap."""
    rng, pool, members = (
        np.random.default_rng(seed),
        np.unique(real.item),
        np.arange(len(real.starts) - 1),
    )
    runs, source = _schedule(real, members, rng.choice(members, learners), pool, cap, rng)
    spread = sqrt(models[0].weights[eq.VARIANCE :][:2].sum())
    skill = np.repeat(rng.normal(0, spread, learners), np.diff(runs.starts))
    responses, panel, gains = Responses.of(models[0], real), _panel(models[0], pool), []
    for model in models:
        fresh = np.full_like(source, -1), np.zeros(len(source), bool), skill, panel, len(pool), cap
        level = _answer_all(
            replace(responses, model=model), runs, *fresh, np.random.default_rng(seed)
        )
        gains.append(np.mean(level[:, -1] - level[:, 0]))
    return np.array(gains)


def _pools(real: Sequences, items: Codes) -> list[tuple[Places, Codes]]:
    """Runs and their items. Groups of learners who share no item each have a level of their own."""
    count, (used, item) = len(real.starts) - 1, np.unique(real.item, return_inverse=True)
    run = np.repeat(np.arange(count), np.diff(real.starts))
    links = sparse.coo_array((np.ones(len(run)), (run, count + item)), (count + len(used),) * 2)
    groups, group = sparse.csgraph.connected_components(links, directed=False)
    if groups == 1 or np.bincount(group[:count]).min() < _FEWEST_OF_A_POOL:
        return [(np.arange(count), items)]
    return [
        (np.flatnonzero(group[:count] == one), used[group[count:] == one]) for one in range(groups)
    ]


def _panel(model: BatchModel, pool: Codes) -> Codes:
    if len(pool) <= _WHOLE_POOL:
        return pool
    order = np.lexsort((model.item_traits[pool, eq.EASE], model.paths[pool, eq.CONCEPT]))
    concepts = len(np.unique(model.paths[pool, eq.CONCEPT]))
    size = int(np.clip(2 * concepts, _PANEL, _WHOLE_POOL))
    return pool[order[((np.arange(size) + 0.5) * len(pool) / size).astype(int)]]


def _schedule(
    real: Sequences, members: Places, like: Places, pool: Codes, cap: int, rng: np.random.Generator
) -> tuple[Sequences, Places]:
    """Runs of `cap` questions, and for each row the row of its own real run, or -1."""
    sizes, gaps = np.diff(real.starts), np.diff(real.time, prepend=0.0)
    later = np.delete(gaps, real.starts[:-1])
    gaps[real.starts[:-1]] = np.median(later) if len(later) else eq.UNTIMED_SECONDS
    donors = members[np.argsort(-sizes[members], kind="stable")]
    longer = np.searchsorted(-sizes[donors], -np.arange((STUDY_ROWS + 1) * cap + 1))
    rows = real.item, real.answered, gaps, lags_of(real)
    met = np.full(len(real.paths), -1)
    run, copied, item, time, own = _carry_on(
        real.starts, rows, like, donors, longer, pool, cap, met, rng.integers(2**31)
    )
    runs = replace(real.take(copied), learner=run, item=item, time=time + 1)
    return replace(runs, log_seconds=np.full(len(runs), np.nan)), np.where(own, copied, -1)


@kernel
def _carry_on(
    starts: Places,
    rows: Any,
    like: Places,
    donors: Places,
    longer: Places,
    pool: Codes,
    cap: int,
    met: Places,
    seed: int,
) -> Any:
    np.random.seed(seed)
    items, answered, gaps, lags = rows
    room = len(like) * cap * (1 if answered.all() else STUDY_ROWS + 1)
    runs, item = np.empty(room, np.int32), np.empty(room, np.int32)
    copied, time, own = np.empty(room, np.int64), np.empty(room), np.empty(room, np.bool_)
    at = 0
    for run in range(len(like)):
        row, end, first = starts[like[run]], starts[like[run] + 1], at
        questions, now, is_own = 0, 0.0, True
        while questions < cap:
            if row == end:
                reach = longer[at - first]
                donor = donors[np.random.randint(reach if reach else len(donors))]
                row, end = starts[donor] + (at - first if reach else 0), starts[donor + 1]
                is_own = False
            if answered[row] or at - first - questions < STUDY_ROWS * cap:
                # A donor's repeat is a repeat here too, and its new item is new if any is left.
                chosen = item[at - lags[row]] if 0 < lags[row] <= at - first else items[row]
                for _ in range(0 if is_own or lags[row] else 12):
                    if met[chosen] != run:
                        break
                    chosen = pool[np.random.randint(len(pool))]
                now += gaps[row]
                item[at] = items[row] if is_own else chosen
                runs[at], copied[at], time[at], own[at], met[item[at]] = run, row, now, is_own, run
                at, questions = at + 1, questions + answered[row]
            row += 1
    return runs[:at], copied[:at], item[:at], time[:at], own[:at]


def _answer_all(
    responses: Responses,
    runs: Sequences,
    source: Places,
    kept: Mask,
    skill: Floats,
    panel: Codes,
    pool: int,
    cap: int,
    rng: np.random.Generator,
) -> Floats:
    """Draw anew the answers of `runs` that are not `kept`, in place, and give the levels."""
    model, lags = responses.model, lags_of(responses.runs)
    # If items come back only at once, the log cannot say what is left of them later.
    lasting = bool(np.mean(lags > 3) >= FEW_REPEATS / 2)
    level, records = np.empty((len(runs.starts) - 1, cap), np.float32), blank_records(model)
    rows = runs.item, runs.time, runs.lucky, runs.correct, source, kept, skill
    scratch = records, np.zeros((len(records), 2)), np.empty((len(panel), 4))
    terms = len(panel) == pool, lasting, rng.integers(2**31)
    _answer(runs.starts, model.arrays, rows, responses.messages, panel, terms, scratch, level)
    return level


@model_helper
def _offset(
    offsets: Floats, node: int, run: int, above: float, prior: float, message: tuple[float, float]
) -> float:
    """A learner's own offset at a node, drawn when first needed. `above` is the parent's skill."""
    if offsets[node, 1] != run + 1 or node < 0:
        mean, variance = eq.descend(above, 0.0, prior, *message)
        offsets[node, 0] = mean - above + (sqrt(variance) * np.random.randn() if prior else 0.0)
        offsets[node, 1] = run + 1
    return offsets[node, 0]


@model_kernel
def _answer(
    starts: Places,
    model: Any,
    rows: Any,
    messages: Floats,
    panel: Codes,
    terms: Any,
    scratch: Any,
    level: Floats,
) -> None:
    paths, all_traits, weights = model
    item, time, lucky, correct, source, kept, skill = rows
    whole_pool, lasting, seed = terms
    records, offsets, fixed = scratch
    by_concept, by_item = weights[eq.VARIANCE + eq.CONCEPT], weights[eq.VARIANCE + eq.ITEM]
    recall, stretched, slip = weights[eq.RECALL], weights[eq.STRETCHED], weights[eq.SLIP]
    np.random.seed(seed)
    for run in range(len(starts) - 1):
        begin, end, usual, real = starts[run], starts[run + 1], 0.0, 0
        for row in range(begin, end):
            if source[row] >= 0:
                usual, real = usual + skill[row], real + 1
        for row in range(begin, begin + real):
            nodes, told = paths[item[row]], messages[source[row]]
            above = usual / real
            above += _offset(offsets, nodes[2], run, above, by_concept, (told[0], told[1]))
            _offset(offsets, nodes[3], run, above, by_item, (told[2], told[3]))
        for place in range(len(panel)):
            nodes, traits = paths[panel[place]], all_traits[panel[place]]
            slope = traits[eq.DISCRIMINATION]
            own = _offset(offsets, nodes[2], run, 0.0, by_concept, (0.0, 0.0))
            # A panel's own offsets would add noise that the whole pool averages away.
            if whole_pool:
                own += _offset(offsets, nodes[3], run, 0.0, by_item, (0.0, 0.0))
            variance = traits[eq.EASE_VARIANCE] + (0.0 if whole_pool else slope**2 * by_item)
            fixed[place, 0] = 1 / sqrt(1 + eq.FLATTENING * variance)
            fixed[place, 1] = slope * own + traits[eq.EASE] + weights[eq.OPTIONS] * traits[eq.LUCKY]
            fixed[place, 2] = 1 / (1 + exp(-traits[eq.GUESS]))

        question = 0
        for row in range(begin, end):
            nodes, traits, now = paths[item[row]], all_traits[item[row]], time[row]
            path = records[0], records[nodes[1]], records[nodes[2]], records[nodes[3]]
            if not isnan(correct[row]):
                of_topic, total = eq.retained(path[eq.TOPIC], now, 0.0), 0.0
                for place in range(len(panel)):
                    one, learned = all_traits[panel[place]], of_topic
                    for depth in range(eq.CONCEPT, eq.ITEM + lasting):
                        record = records[paths[panel[place], depth]]
                        if record[eq.SHOWN]:
                            learned += eq.retained(record, now + _FRESH_SECONDS, stretched)
                    learned *= one[eq.PACE]
                    logit = one[eq.DISCRIMINATION] * skill[row] + fixed[place, 1]
                    knows = 1 / (1 + exp(-fixed[place, 0] * (logit + (1 - recall) * learned)))
                    recalls = 1 / (1 + exp(-one[eq.GUESS] - learned)) if recall else fixed[place, 2]
                    total += eq.right_chance(knows, recalls, slip, one[eq.LUCKY])
                level[run, question], question = total / len(panel), question + 1
                if not kept[row]:
                    own = skill[row] + _offset(offsets, nodes[2], run, 0.0, by_concept, (0.0, 0.0))
                    own += _offset(offsets, nodes[3], run, 0.0, by_item, (0.0, 0.0))
                    logit, recalled = eq.offsets(path, traits, weights, now)
                    logit += traits[eq.DISCRIMINATION] * own + weights[eq.OPTIONS] * lucky[row]
                    knows = eq.sigmoid(logit / sqrt(1 + eq.FLATTENING * traits[eq.EASE_VARIANCE]))
                    chance = eq.right_chance(knows, eq.sigmoid(recalled), slip, lucky[row])
                    correct[row] = np.random.random() < chance
            step = records[0, eq.SHOWN] + 1
            for depth in range(eq.ITEM + 1):
                if nodes[depth] >= 0:
                    eq.remember(records[nodes[depth]], correct[row], now, step)
                    if depth:
                        eq.lay_traces(records[nodes[depth]], weights, depth)
        for row in range(begin, end):
            for node in paths[item[row]]:
                for field in range(eq.FIELDS if records[node, eq.SHOWN] else 0):
                    records[node, field] = 0.0
