"""The learner model over arrays: a whole log replayed, or many learners stepped at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtri

from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model import kernels
from tutorlens.model.catalogue import Catalogue
from tutorlens.model.learner_model import Form, LearnerModel
from tutorlens.model.sequences import Codes, Floats, Places, Sequences, catalogue_of
from tutorlens.stats.network import Network, Singles

_PAIRS_OF_A_BATCH = 48_000
_ROWS_OF_A_WALK = 100_000


@dataclass(frozen=True, eq=False)
class BatchModel:
    """One form of a `LearnerModel`, as arrays."""

    name: str
    share: float
    catalogue: Catalogue
    timed: bool
    weights: Floats  # `equations.WEIGHTS`
    traits: Floats  # (nodes, `equations.TRAITS`)
    directions: Mapping[str, float]
    errors: Mapping[str, Floats]
    correction: Network | None = None
    covariates: Floats = field(default_factory=lambda: np.empty(0))
    """What each of `Sequences.covariates` adds to the prior mean of skill. Never stored."""

    @classmethod
    def forms_of(cls, model: LearnerModel) -> list[Self]:
        """The form that predicts comes first."""
        return [
            cls(
                form.name,
                form.share,
                model.catalogue,
                model.timed,
                np.array(form.weight_list),
                np.column_stack([form.traits[name] for name in eq.TRAITS]),
                form.directions,
                {name: np.array(values) for name, values in form.errors.items()},
                model.correction.network if model.correction and not place else None,
            )
            for place, form in enumerate(model.forms)
        ]

    def stored(self) -> Form:
        return Form(
            name=self.name,
            share=round(self.share, 4),
            weights=dict(zip(eq.WEIGHTS, self.weights.round(7).tolist(), strict=True)),
            directions={name: round(value, 5) for name, value in self.directions.items()},
            traits=dict(zip(eq.TRAITS, self.traits.T.round(4).tolist(), strict=True)),
            errors={name: values.round(6).tolist() for name, values in self.errors.items()},
        )

    @cached_property
    def item_traits(self) -> Floats:
        return np.ascontiguousarray(self.traits[self.catalogue.first_item_node :])

    @property
    def paths(self) -> Codes:
        return self.catalogue.path_array

    @property
    def arrays(self) -> kernels.Model:
        return self.paths, self.item_traits, self.weights

    def covering(self, log: AnswerLog) -> Self:
        """With the log's new items and topics, each given the traits of its nearest known group."""
        known = self.catalogue
        entries = catalogue_of(log, lone_concepts=True).entries()
        # Whether a new concept is shared would depend on how the log was cut, so it is left out.
        new = [
            (topic, item, concept if (topic, concept) in known.concept_nodes else None)
            for topic, item, concept in entries
            if (topic, item) not in known.places
        ]
        if not new:
            return self
        wider = Catalogue.of([*known.entries(), *new])
        nodes = [
            0,
            *map(known.nearest_node, wider.topics),
            *(known.concept_nodes[concept] for concept in wider.concept_nodes),
            *(known.nearest_node(*entry) for entry in wider.entries()),
        ]
        return replace(self, catalogue=wider, traits=self.traits[nodes])

    def perturbed(self, rng: np.random.Generator, *, items: bool = True) -> Self:
        """A draw from the uncertainty in the shared weights and, with `items`, in their ease."""
        weights, traits = self.weights.copy(), self.traits.copy()
        normal = rng.standard_normal(len(next(iter(self.errors.values()), ())))
        for name, loadings in self.errors.items():
            if name in eq.TRAITS[eq.AUDIENCE]:
                traits[:, eq.EASE] += loadings @ normal * traits[:, eq.TRAITS.index(name)]
            elif name in eq.TRAITS:
                traits[:, eq.TRAITS.index(name)] += loadings @ normal
            else:
                weights[eq.WEIGHTS.index(name)] += loadings @ normal
        weights[: eq.KEPT_EVIDENCE] = np.maximum(weights[: eq.KEPT_EVIDENCE], 0)
        weights[eq.KEPT_EVIDENCE : eq.SLIP + 1] = weights[eq.KEPT_EVIDENCE : eq.SLIP + 1].clip(0, 1)
        if items:
            traits[:, eq.EASE] += rng.normal(0, np.sqrt(traits[:, eq.EASE_VARIANCE]))
            traits[:, eq.EASE_VARIANCE] = 0
        return replace(self, weights=weights, traits=traits, correction=None)

    def start(self, learners: int, items: ArrayLike, now: ArrayLike = 0.0) -> Learners:
        """New learners, each with the same candidate `items`: places in the catalogue."""
        items = np.asarray(items, np.int32)
        nodes, slots = np.unique(np.append([0, -1], self.paths[items]), return_inverse=True)
        # The root must be slot 0 and the blank slot 1, which sorting has swapped.
        slots = np.where(slots < 2, 1 - slots, slots)[2:].reshape(-1, 4).astype(np.int32)
        return Learners(
            self,
            np.zeros((learners, len(nodes), eq.FIELDS)),
            np.tile(slots, (learners, 1, 1)),
            np.tile(items, (learners, 1)),
            _filled(now, learners),
        )

    def replay(self, sequences: Sequences, ease_shift: Floats | float = 0.0) -> Replay:
        """`sequences` must have this model's catalogue."""
        if sequences.timed and not self.timed:
            sequences = sequences.by_position()
        turns = np.array([*(self.directions.get(name, 0.0) for name in sequences.directions), 0.0])
        return Replay(self, sequences, turns[sequences.direction] + ease_shift)

    def corrected(self, chances: Floats, cues: Singles) -> Floats:
        if self.correction is None:
            return chances
        return expit(np.log(chances / (1 - chances)) + self.correction(cues)[..., 0])


@dataclass(frozen=True, eq=False)
class Replay:
    """What the model believed before each row of a log, from that learner's earlier rows alone."""

    model: BatchModel
    sequences: Sequences
    shift: Floats

    @cached_property
    def chances(self) -> Floats:
        """Of a right answer to each row as it was asked, by the latent model alone."""
        return self.walk()[0]

    def corrected_chances(self) -> Floats:
        if self.model.correction is None:
            return self.chances
        rows = self.sequences
        cuts = np.unique(np.append(rows.learner_start[::_ROWS_OF_A_WALK], len(rows)))
        chances = np.empty(len(rows))
        for span in map(slice, cuts[:-1], cuts[1:]):
            plain, _, cues, _ = Replay(self.model, rows.take(span), self.shift[span]).walk(
                cues=True
            )
            chances[span] = self.model.corrected(plain, cues)
        return chances

    def skills(self) -> Floats:
        """The mean of the learner's skill at each row's item."""
        return self.walk(cues=True)[2][:, eq.CUES.index("skill")].astype(float)

    def walk(
        self, *, learners: bool = False, cues: bool = False, time_terms: bool = False
    ) -> tuple[Floats, Floats, Singles, Singles]:
        """For each row: the chance, and as asked the learner's record, `CUES` and `TIME_TERMS`."""
        rows, model = self.sequences, self.model
        outputs = (
            np.empty(len(rows)),
            np.empty((len(rows) * learners, eq.FIELDS)),
            np.empty((len(rows) * cues, len(eq.CUES)), np.float32),
            np.empty((len(rows) * time_terms, len(eq.TIME_TERMS)), np.float32),
        )
        prior_mean = (rows.covariates[:, : len(model.covariates)] * model.covariates).sum(axis=1)
        kernels.walk(rows.starts, model.arrays, self.columns, prior_mean, self.blanks(), *outputs)
        return outputs

    def states(
        self, rows: Places, candidates: ArrayLike, *, compact: bool = False
    ) -> Iterator[tuple[slice, Learners]]:
        """The learners just before `rows`, a slice of them at a time.

        `rows` ascend, and are all of one topic. So are `candidates`: places in the catalogue,
        either (items,) for all rows or (rows, any). `compact` is quicker for many candidates, but
        its batches can only be read, and not updated.
        """
        if not len(rows):
            return
        sequences, model = self.sequences, self.model
        candidates = np.asarray(candidates, np.int32)
        width = candidates.shape[-1]
        candidates = np.broadcast_to(candidates, (len(rows), width))
        topic_rows = sequences.rows_beside(rows[0])
        concepts = min(width, self._concepts(rows[0]))
        records, cursor = self.blanks(), np.zeros(2, np.int64)
        slot_of_node = np.zeros(len(records), np.int32)
        size = max(_PAIRS_OF_A_BATCH // width, 1)
        for begin in range(0, len(rows), size):
            span = slice(begin, min(begin + size, len(rows)))
            wanted = np.array(rows[span], np.int64)
            batch = Learners(
                model,
                np.empty((len(wanted), 3 + concepts + width, eq.FIELDS)),
                np.empty((len(wanted), width, 4), np.int32),
                candidates[span].copy(),
                sequences.time[wanted],
            )
            kernels.snapshot(
                topic_rows,
                wanted,
                cursor,
                sequences.learner,
                model.arrays,
                self.columns,
                self._learners,
                records,
                slot_of_node,
                compact,
                batch.arrays,
            )
            yield span, batch

    def _concepts(self, row: int) -> int:
        paths = self.model.paths
        topic = paths[self.sequences.item[row], eq.TOPIC]
        first, beyond = np.searchsorted(paths[:, eq.TOPIC], [topic, topic + 1])
        return len(np.unique(paths[first:beyond, eq.CONCEPT]))

    @cached_property
    def _learners(self) -> Floats:
        self.__dict__["chances"], learners, _, _ = self.walk(learners=True)
        return learners

    @cached_property
    def columns(self) -> kernels.Rows:
        rows = self.sequences
        columns = rows.item, rows.time, rows.lucky, self.shift, rows.correct, rows.log_seconds
        return (*columns, rows.closes)

    def blanks(self) -> Floats:
        return np.zeros((len(self.model.traits) + 1, eq.FIELDS))


@dataclass(frozen=True, eq=False)
class Learners:
    """A batch of states, each with some candidate items. Arrays are (learners, candidates).

    `lucky` is one over the number of options. It and every other argument broadcast.
    """

    model: BatchModel
    records: Floats
    slots: Codes
    items: Codes
    now: Floats  # (learners,)

    @property
    def arrays(self) -> kernels.Batch:
        return self.records, self.slots, self.items

    def __len__(self) -> int:
        return len(self.now)

    def take(self, learners: Any) -> Learners:
        parts = (self.records, self.slots, self.items, self.now)
        return Learners(self.model, *(np.ascontiguousarray(one[learners]) for one in parts))

    def among(self, chosen: Codes) -> Learners:
        """The same learners with only the `chosen` (learners, any) of their candidates."""
        each = np.arange(len(self))[:, None]
        return replace(self, slots=self.slots[each, chosen], items=self.items[each, chosen])

    def under(self, model: BatchModel) -> Learners:
        """The same evidence and history, read by another model with the same catalogue."""
        other = replace(self, model=model, records=self.records.copy())
        kernels.lay_traces_again(model.weights, other.arrays)
        return other

    def later(self, seconds: Floats | float) -> Learners:
        return replace(self, now=self.now + seconds)

    def field(self, level: int, name: int) -> Floats:
        """A field of each candidate's record at a level: `field(ITEM, RIGHT)`."""
        values = np.empty(self.items.shape)
        kernels.read_field(self.arrays, level, name, values)
        return values

    def trait(self, name: int) -> Floats:
        return self.model.item_traits[:, name][self.items]

    def skill(self, level: int = eq.TOPIC) -> tuple[Floats, Floats]:
        """The mean and variance of each candidate's skill at a level."""
        each = np.arange(len(self))[:, None]
        path: Any = [
            np.moveaxis(self.records[each, self.slots[..., at], : eq.PRIOR_MEAN + 1], -1, 0)
            for at in range(level + 1)
        ]
        return eq.skill(path, self.model.weights, level)

    def predict(
        self, lucky: ArrayLike = 0.0, shift: ArrayLike = 0.0, *, corrected: bool = False
    ) -> Floats:
        """The chance of a right answer now; by default to an open question."""
        corrected = corrected and self.model.correction is not None
        chances, cues, _ = self.describe(lucky, shift, cues=corrected, times=False)
        return self.model.corrected(chances, cues) if corrected else chances

    def predict_with_times(
        self, lucky: ArrayLike = 0.0, shift: ArrayLike = 0.0
    ) -> tuple[Floats, Floats]:
        """Also the mean log response time, (learners, candidates, 2), if wrong and if right."""
        chances, _, log_seconds = self.describe(lucky, shift, cues=False)
        return chances, log_seconds

    def durations(self, log_seconds: Floats) -> Floats:
        """The mean seconds that a question takes in all, from `predict_with_times`."""
        weights = self.model.weights
        return np.exp(log_seconds + weights[eq.TIME_VARIANCE] / 2) + weights[eq.PAUSE :][:2]

    def gain(
        self,
        delay: Floats | float,
        chosen: Codes | None = None,
        lucky: ArrayLike = 0.0,
        *,
        counted: ArrayLike = 1.0,
        studied: ArrayLike = False,
    ) -> Floats:
        """What asking each `chosen` candidate now adds to the items known `delay` seconds on.

        That is the item itself, and each other candidate of its concept times its `counted`.
        """
        if chosen is None:
            chosen = np.tile(np.arange(self.items.shape[1]), (len(self), 1))
        shape, gains = chosen.shape, np.empty(chosen.shape)
        kernels.gain(
            self.model.arrays,
            self.arrays,
            self.now,
            self.now + delay,
            (
                _filled(chosen, shape, np.int32),
                _filled(lucky, shape),
                _filled(studied, shape, bool),
            ),
            _filled(counted, self.items.shape),
            np.empty((4, eq.FIELDS)),
            gains,
        )
        return gains

    def sample(
        self, chosen: Codes, rng: np.random.Generator, lucky: ArrayLike = 0.0
    ) -> tuple[Floats, Floats, Floats]:
        """For each learner's `chosen` candidate: an answer, its log seconds, and its whole time."""
        weights = self.model.weights
        chance, log_seconds = self.among(chosen[:, None]).predict_with_times(np.c_[lucky])
        right = (rng.random(len(self)) < chance[:, 0]).astype(np.int64)
        drawn = rng.normal(
            log_seconds[np.arange(len(self)), 0, right], weights[eq.TIME_VARIANCE] ** 0.5
        )
        return right.astype(float), drawn, np.exp(drawn) + weights[eq.PAUSE + right]

    def update(
        self,
        chosen: Codes,
        correct: ArrayLike,
        log_seconds: ArrayLike = np.nan,
        lucky: ArrayLike = 0.0,
    ) -> Learners:
        """After each learner's answer to their `chosen` candidate: -1 for none, NaN for study."""
        after, count = replace(self, records=self.records.copy()), len(self)
        answers = (_filled(one, count) for one in (self.now, lucky, correct, log_seconds))
        kernels.update(
            self.model.arrays, after.arrays, (_filled(chosen, count, np.int32), *answers)
        )
        return after

    def describe(
        self, lucky: ArrayLike, shift: ArrayLike, *, cues: bool = True, times: bool = True
    ) -> tuple[Floats, Singles, Floats]:
        """The latent model's chances, `equations.CUES`, and log times if wrong and if right."""
        count, width = shape = self.items.shape
        outputs = (
            np.empty(shape),
            np.empty((count * cues, width, len(eq.CUES)), np.float32),
            np.empty((count * times, width, 2)),
        )
        asked = _filled(lucky, shape), _filled(shift, shape)
        kernels.predict(self.model.arrays, self.arrays, self.now, *asked, *outputs)
        return outputs


def plausible_models(forms: list[BatchModel], count: int, seed: int) -> list[BatchModel]:
    """Draws whose spread is the forms' disagreement together with each one's uncertainty."""
    rng = np.random.default_rng(seed)
    edges = np.cumsum([form.share for form in forms])
    picks = np.searchsorted(edges, (np.arange(count) + 0.5) / count * edges[-1])
    models = [forms[pick].perturbed(rng) for pick in picks]
    # Few answers test what was read from the tutor's choices, so it may be off by two thirds.
    # This does not follow the seed, since the error is the same in any part of the log.
    scales = np.random.default_rng(0).permutation(ndtri((np.arange(count) + 0.5) / count)) / 3
    for model, scale in zip(models, scales, strict=True):
        model.traits[:, eq.EASE] += scale * model.traits[:, eq.EASE_FROM_CHOICES]
    return models


def _filled(values: ArrayLike, shape: Any, dtype: Any = np.float64) -> Any:
    """One layout and type for every call, so that each kernel is compiled once."""
    return np.full(shape, values, dtype)
