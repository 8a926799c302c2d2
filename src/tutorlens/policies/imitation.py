"""The logged tutor, learned from general features of each (row, item) pair.

A network scores each pair, and a softmax over the eligible items gives the tutor's probability.
The audit takes its propensities from this.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import log, log1p

import numpy as np

from tutorlens.compiled import kernel
from tutorlens.model import equations as eq
from tutorlens.model.batch import Learners, Replay
from tutorlens.model.compiling import model_kernel
from tutorlens.model.kernels import Batch
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.network import Network, Singles, softmax, train_network
from tutorlens.stats.sampling import at_most

# Who a learner is so far. Each item has an audience: the mean of these over those who got it.
_LEARNER = ("skill", "ease_given", "accuracy", "items_met", "rating", "signal", "plain_skill")
_ROW = ("constant", *_LEARNER, "position", "last", "streak", "rested")
_ITEM = (
    "success",
    "log_odds",
    "ease",
    "item_rating",
    "plain_log_odds",
    "plain_chance",
    "usual_next",
    "seen",
    "right",
    "wrong",
)
_HISTORY = ("share_right", "outcome", "run", "box", "gap", "lag", "just_asked", "one_back")
_STANDING = ("never_right", "only_studied", "next_new")
_CONCEPT = ("same_concept", "concept_shown", "concept_right", "concept_lag")
FEATURES = (*_ROW, *_ITEM, *_HISTORY, *_STANDING, *_CONCEPT, *(f"unlike_{x}" for x in _LEARNER))
"""Any context that the caller gives follows these."""
SUCCESS, SEEN, JUST_ASKED, _USUAL_NEXT, _NEXT_NEW, _RIGHT, _SAME_CONCEPT, _UNLIKE, _ITEMS_MET = map(
    FEATURES.index,
    (
        "success",
        "seen",
        "just_asked",
        "usual_next",
        "next_new",
        "right",
        "same_concept",
        "unlike_skill",
        "items_met",
    ),
)
_AUDIENCE = len(_LEARNER)
CONTEXT = len(FEATURES) - 3
"""Add this to a context's column for its feature. It begins with the last of `_LEARNER`."""
# The columns of `ChoiceModel.items` that follow the audience.
_RATING, _PLAIN_EASE, _MET_BEFORE, _SUCCESSOR, _BIAS = range(_AUDIENCE, _AUDIENCE + 5)

_MOST_CHOICES, _MOST_PAIRS = 40_000, 6_000_000
_RIVALS = 11
_BATCH, _MOST_STEPS = 128, 500
# An item's own habits count as much as the log's once it has been chosen this often.
_ITEM_PRIOR_CHOICES = 20.0
_USUAL_SUCCESSOR_SHARE = 0.25


@dataclass(frozen=True)
class ChoiceModel:
    scorer: Network
    items: Floats  # (the catalogue's items, any) what the tutor is seen to do with each

    def describe(
        self, learners: Learners, success: Floats, columns: Codes, context: Floats
    ) -> Singles:
        """`FEATURES` for some `columns` of learners whose candidates are all of a topic's items."""
        return _described(learners, success, columns, context, self.items)[0]

    def scores(self, features: Singles, items: Codes) -> Floats:
        return self.scorer(features)[..., 0] + self.items[:, _BIAS][items]

    def probabilities(
        self, learners: Learners, success: Floats, eligible: Mask, context: Floats
    ) -> Floats:
        every = np.tile(np.arange(success.shape[1], dtype=np.int32), (len(success), 1))
        return self.among(
            self.describe(learners, success, every, context), learners.items, eligible
        )

    def among(self, features: Singles, items: Codes, eligible: Mask) -> Floats:
        return softmax(np.where(eligible, self.scores(features, items), -np.inf))


def choice_states(
    replay: Replay, topic: str, eligibility: Eligibility, rows: Places
) -> Iterable[tuple[slice, Learners, Mask, Codes]]:
    """Before some of a topic's rows: the learners with all its items, those that are eligible,
    and which of them was logged."""
    span = replay.model.catalogue.spans[topic]
    for some, learners in replay.states(rows, np.array(span), compact=True):
        logged = replay.sequences.item[rows[some]] - span.start
        eligible = eligibility.allows(learners, eligibility.pool[logged])
        # Only a stray repeat after the pool has run out leaves nothing to choose from.
        eligible[np.arange(len(logged)), logged] |= ~eligible.any(axis=1)
        yield some, learners, eligible, logged


def fit_choice_model(
    replay: Replay,
    eligibilities: dict[str, Eligibility],
    rng: np.random.Generator,
    *,
    context: Callable[[Places], Floats] | None = None,
    item_ratings: Floats | None = None,
) -> tuple[ChoiceModel, Places, Singles]:
    """One model for all the topics given, so that small ones borrow from the rest.

    It learns to tell each chosen item from a few weighted rivals, so training costs the same
    however many items there are. `context` gives columns for some rows, as `CONTEXT` has them, and
    `item_ratings` has each item's logged and plain rating. Also gives the rows that it used, and
    the description of their logged items.
    """
    sequences = replay.sequences
    items = np.zeros((len(sequences.paths), _BIAS + 1))
    items[:, [_RATING, _PLAIN_EASE]] = 0 if item_ratings is None else item_ratings
    items[:, _SUCCESSOR] = -1
    parts: list[tuple[Floats, ...]] = []
    for topic, rows in _training_rows(sequences, list(eligibilities), rng).items():
        for some, learners, eligible, logged in choice_states(
            replay, topic, eligibilities[topic], rows
        ):
            columns, weights = with_rivals(
                learners, eligible, logged, rng.random(len(logged)), _RIVALS
            )
            among = np.zeros(eligible.shape)
            np.put_along_axis(among, columns, learners.among(columns).predict(), axis=1)
            given = context(rows[some]) if context else np.zeros((len(logged), 3))
            design, previous = _described(learners, among, columns, given, items)
            parts.append((rows[some], design, learners.among(columns).items, weights, previous))
    order = np.argsort(np.concatenate([part[0] for part in parts]))
    joined: list[Floats] = [np.concatenate(one)[order] for one in zip(*parts, strict=True)]
    rows, design, candidates, weights, previous = joined
    # Rows come learner by learner, so the last of them belong to others than the first.
    trained = len(rows) - min(len(rows) // 5, 4000)
    _learn_habits(items, design[:trained, 0], candidates[:trained, 0], previous[:trained])
    met = np.expm1(design[..., _ITEMS_MET]) - items[:, _MET_BEFORE][candidates]
    design[..., _NEXT_NEW] = (1 - design[..., SEEN]) / (1 + met**2)
    design[..., _USUAL_NEXT] = np.append(items[:, _SUCCESSOR], -1)[previous][:, None] == candidates
    design[..., _UNLIKE : _UNLIKE + _AUDIENCE] -= items[:, :_AUDIENCE][candidates]

    def loss_slope(scores: Singles, batch: Places) -> Singles:
        slope = softmax(scores[..., 0] + weights[batch])
        slope[:, 0] -= 1
        return slope

    scorer = train_network(
        design[:trained],
        loss_slope,
        used=np.ptp(design[:: max(len(rows) // 4000, 1), :2], axis=(0, 1)) > 0,
        hidden=32,
        batch=_BATCH,
        steps=min(_MOST_STEPS, 40 + 4 * trained // _BATCH),
        rate=0.03,
        decay=0.05,
        rng=rng,
    )
    scores = scorer(design)[..., 0]
    items[:, _BIAS] = _favourites(
        scores[:trained] + weights[:trained], candidates[:trained], len(items)
    )
    # Keep only as much as other learners bear out, or a random tutor would seem to have habits.
    bias, shares = items[:, _BIAS][candidates[trained:]], np.array([0, 0.25, 0.5, 0.75, 1])
    fits = [
        [
            np.log(softmax(a * scores[trained:] + b * bias + weights[trained:])[:, 0] + 1e-9).sum()
            for b in shares
        ]
        for a in shares
    ]
    of_scorer, of_bias = shares[list(np.unravel_index(np.argmax(fits), (len(shares),) * 2))]
    items[:, _BIAS] *= of_bias
    model = ChoiceModel(replace(scorer, outer=scorer.outer * np.float32(of_scorer)), items)
    return model, rows, design[:, 0]


def with_rivals(
    learners: Learners, eligible: Mask, logged: Codes, uniform: Floats, rivals: int
) -> tuple[Codes, Singles]:
    """The logged item and some others, with the log of how many eligible items each stands for.

    Items met are few and often favoured, so they are sampled apart from new ones.
    """
    columns = np.tile(logged[:, None], (1, 1 + rivals)).astype(np.int32)
    weights = np.full(columns.shape, -np.inf, np.float32)
    _sample_rivals(learners.field(eq.ITEM, eq.SHOWN) > 0, eligible, uniform, columns, weights)
    return columns, weights


def _training_rows(
    sequences: Sequences, topics: list[str], rng: np.random.Generator
) -> dict[str, Places]:
    chosen = sequences.practice & ~sequences.probe
    chosen = chosen if chosen.any() else sequences.practice
    rows = {topic: (own := sequences.topic_rows[topic])[chosen[own]] for topic in topics}
    pairs = sum(len(own) * len(sequences.catalogue.spans[topic]) for topic, own in rows.items())
    share = min(_MOST_CHOICES / sum(map(len, rows.values())), _MOST_PAIRS / pairs)
    return {topic: at_most(own, round(share * len(own)), rng) for topic, own in rows.items()}


def _learn_habits(items: Floats, chosen: Singles, item: Codes, previous: Codes) -> None:
    """Fill in each item's audience, how many items come before it, and what usually follows it."""
    count, own = len(items), chosen[:, 1 : 1 + _AUDIENCE]
    choices = np.bincount(item, minlength=count) + _ITEM_PRIOR_CHOICES
    for column, values in enumerate(own.T):
        items[:, column] = (
            values.mean() + np.bincount(item, values - values.mean(), count) / choices
        )
    new = chosen[:, SEEN] == 0
    firsts = np.bincount(item[new], minlength=count)
    met = np.bincount(item[new], np.expm1(chosen[new, _ITEMS_MET]), count) / np.maximum(firsts, 1)
    items[:, _MET_BEFORE] = np.where(firsts >= 5, met, -1000)
    earlier = previous[previous >= 0].astype(np.int64)
    pairs, counts = np.unique(earlier * count + item[previous >= 0], return_counts=True)
    share = counts / np.bincount(earlier, minlength=count)[pairs // count]
    order = np.argsort(counts, kind="stable")
    usual = pairs[order][((share > _USUAL_SUCCESSOR_SHARE) & (counts >= 5))[order]]
    items[usual // count, _SUCCESSOR] = usual % count


def _favourites(scores: Singles, candidates: Codes, items: int) -> Floats:
    """What the scorer cannot see, such as a teacher's favourite items, shows in their counts."""
    bias = np.zeros(items)
    counts = np.bincount(candidates[:, 0], minlength=items) + _ITEM_PRIOR_CHOICES
    for _ in range(3):
        expected = np.bincount(
            candidates.ravel(), softmax(scores + bias[candidates]).ravel(), items
        )
        bias += np.log(counts / (expected + _ITEM_PRIOR_CHOICES * np.exp(bias)))
    return bias


def _described(
    learners: Learners, success: Floats, columns: Codes, context: Floats, items: Floats
) -> tuple[Singles, Codes]:
    """Also each learner's previous item in the topic, or -1."""
    design = np.zeros((*columns.shape, CONTEXT + context.shape[1]), np.float32)
    previous = np.full(len(columns), -1, np.int32)
    model, columns = learners.model, np.ascontiguousarray(columns, np.int32)
    given = np.ascontiguousarray(success, float), columns, np.ascontiguousarray(context, float)
    tables = model.item_traits, model.weights, items
    _describe(learners.arrays, learners.now, *given, *tables, design, previous)
    return design, previous


@model_kernel
def _describe(
    batch: Batch,
    now: Floats,
    success: Floats,
    columns: Codes,
    context: Floats,
    traits: Floats,
    weights: Floats,
    habits: Floats,
    design: Singles,
    previous: Codes,
) -> None:
    records, slots, items = batch
    for row in range(len(now)):
        own, first = records[row], design[row, 0]
        learner, topic = own[0], own[slots[row, 0, eq.TOPIC]]
        met = given = all_ease = 0.0
        for at in range(items.shape[1]):
            item, ease = own[slots[row, at, eq.ITEM]], traits[items[row, at], eq.EASE]
            all_ease += ease
            if item[eq.SHOWN]:
                met, given = met + 1, given + item[eq.SHOWN] * ease
                if item[eq.STEP] == topic[eq.STEP]:
                    previous[row] = items[row, at]
        usual_ease = all_ease / items.shape[1]
        first[0] = 1
        first[1] = eq.skill((learner, topic, topic, topic), weights, eq.TOPIC)[0]
        first[2] = (given - topic[eq.SHOWN] * usual_ease) / (topic[eq.SHOWN] + 1)
        first[3] = log((topic[eq.RIGHT] + 1) / (topic[eq.WRONG] + 1))
        first[4], first[5], first[6] = log1p(met), context[row, 0], context[row, 1]
        first[7] = context[row, 2]
        first[8], first[9], first[10] = (
            log1p(topic[eq.SHOWN]),
            topic[eq.LAST],
            log1p(topic[eq.STREAK]),
        )
        first[11] = eq.since(topic, now[row]) > eq.SITTING_BREAK
        for column in range(columns.shape[1]):
            at, out = columns[row, column], design[row, column]
            item, concept = own[slots[row, at, eq.ITEM]], own[slots[row, at, eq.CONCEPT]]
            habit, chance = habits[items[row, at]], success[row, at]
            for feature in range(SUCCESS):
                out[feature] = first[feature]
            for feature in range(_AUDIENCE):
                out[_UNLIKE + feature] = first[1 + feature] - habit[feature]
            for feature in range(3, context.shape[1]):
                out[CONTEXT + feature] = context[row, feature]
            out[SUCCESS], out[SUCCESS + 1] = chance, log(chance / (1 - chance))
            out[SUCCESS + 2] = traits[items[row, at], eq.EASE] - usual_ease
            plain = context[row, 2] + habit[_PLAIN_EASE]
            out[SUCCESS + 3], out[SUCCESS + 4] = habit[_RATING], plain
            out[SUCCESS + 5] = eq.sigmoid(plain)
            if previous[row] >= 0:
                out[_USUAL_NEXT] = habits[previous[row], _SUCCESSOR] == items[row, at]
            if item[eq.SHOWN]:
                right, wrong, lag = item[eq.RIGHT], item[eq.WRONG], topic[eq.STEP] - item[eq.STEP]
                history = (
                    log1p(right),
                    log1p(wrong),
                    2 * (right - wrong) / (right + wrong + 2),
                    item[eq.LAST],
                    log1p(item[eq.STREAK]),
                    min(item[eq.STREAK], 5.0),
                    log1p(eq.since(item, now[row])) / 2,
                    log1p(lag),
                    1.0 * (lag == 0),
                    1.0 * (lag == 1),
                    1.0 * (right == 0),
                    1.0 * (right + wrong == 0),
                )
                out[SEEN] = 1
                for feature in range(len(history)):
                    out[_RIGHT + feature] = history[feature]
            else:
                out[_NEXT_NEW] = 1 / (1 + (met - habit[_MET_BEFORE]) ** 2)
            if concept[eq.SHOWN]:
                lag = topic[eq.STEP] - concept[eq.STEP]
                out[_SAME_CONCEPT], out[_SAME_CONCEPT + 1] = lag == 0, log1p(concept[eq.SHOWN])
                out[_SAME_CONCEPT + 2] = log((concept[eq.RIGHT] + 1) / (concept[eq.WRONG] + 1))
                out[_SAME_CONCEPT + 3] = log1p(lag)


@kernel
def _sample_rivals(
    seen: Mask, eligible: Mask, uniform: Floats, columns: Codes, weights: Singles
) -> None:
    """A systematic sample within the items met, and within the others."""
    room = columns.shape[1] - 1
    for row in range(len(seen)):
        logged, met, new = columns[row, 0], 0, 0
        for item in range(seen.shape[1]):
            counts = eligible[row, item] and item != logged
            met += counts and seen[row, item]
            new += counts and not seen[row, item]
        of_met = min(met, max(room // 2, room - new))
        weights[row, 0], filled = 0, 1
        for stratum, size, wanted in ((True, met, of_met), (False, new, min(new, room - of_met))):
            passed = taken = 0
            for item in range(seen.shape[1]):
                if (
                    taken < wanted
                    and eligible[row, item]
                    and item != logged
                    and seen[row, item] == stratum
                ):
                    passed += 1
                    if passed * wanted > (taken + uniform[row]) * size:
                        columns[row, filled], weights[row, filled] = item, log(size / wanted)
                        taken, filled = taken + 1, filled + 1
