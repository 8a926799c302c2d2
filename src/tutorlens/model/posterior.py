"""One form of memory's parameters: their priors, the log-posterior, and its curvature."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from tutorlens.model import equations as eq
from tutorlens.model import likelihood
from tutorlens.model.design import Design
from tutorlens.model.equations import DISCRIMINATION, EASE, GUESS, PACE
from tutorlens.model.likelihood import LATENT
from tutorlens.model.sequences import Floats, Mask, Sequences
from tutorlens.model.tree import Tree
from tutorlens.workers.tasks import Workers, on_each

# Priors are wide enough to hold what is fitted on every real log in the benchmarks. Each is the
# mean and standard deviation of a log variance, or of the log-odds of a share.
_LATENT_PRIORS = [(-0.7, 1.2), *[(-1.2, 1.2)] * 3, *[(-5.0, 2.0)] * 4, (-4.5, 1.0)]
_ROOT_PRIORS = [(0.0, 3.0), (-3.5, 0.4)]  # the usual ease, and the log-odds of a blind guess
_COEFFICIENT_SD = {
    "topic": 0.25,
    "concept": 0.4,
    "item": 0.5,
    "echo": 3.0,
    "options": 0.3,
    "direction": 0.5,
    "audience": 3.0,
    "rarity": 1.0,
    "sided_rarity": 1.0,
    "covariate": 3.0,
}
# Plain recall starts from a small chance, so the same learning needs more log-odds.
RECALL_SCALE = 2.0
# For each trait, the spread among topics, concepts and items before the log has spoken.
PRIOR_SPREADS = np.array([[0.7, 0.5, 0.8], [0.12] * 3, [0.3, 0.3, 0.5], [0.25, 0.2, 0.2]])
# Wider ones would let all items' discrimination or pace drift against the scale that they share,
# or let guessing stand in for ease, which puts a floor under the items that are seldom asked.
_WIDEST_SPREADS = (np.inf, 0.3, 0.7, 0.6)
# Any narrower, and an item's own answers could not overrule what its audience suggests.
_LEAST_ITEM_SPREAD = 0.4
# A spread's logarithm has a standard normal prior about that of `PRIOR_SPREADS`.
_LOG_RATIOS = np.linspace(-3, 1.5, 31)
# With fewer answers, a node's own discrimination, guess or pace would not leave its group's.
_FEWEST_FOR_OWN_TRAITS = 60
_ROWS_OF_A_PART, _MOST_PARTS = 20_000, 4


@dataclass(frozen=True)
class Parameters:
    shared: Floats  # the latent weights, a coefficient for each feature, then `_ROOT_PRIORS`
    effects: Floats  # (nodes, 4) each node's traits less its parent's
    spreads: Floats  # (4, 3) the prior standard deviation of each trait's effects at each level


@dataclass(frozen=True)
class Slopes:
    """The log-likelihood and its derivatives."""

    value: float
    by_learner: Floats  # (learners, shared parameters)
    by_item: Floats  # (items, 4)


@dataclass(frozen=True)
class Curvature:
    """The posterior's, with the ease of items moving against each coefficient as the data allow."""

    shared: Floats  # (shared, shared)
    effects: Floats  # (nodes, 4) from the data alone
    coupling: Floats  # (nodes, features) the fall in ease that offsets a unit of each coefficient
    prior: Floats  # the priors' part of `shared`


class Posterior:
    def __init__(
        self, sequences: Sequences, design: Design, *, recall: bool, workers: Workers
    ) -> None:
        self.sequences, self.design, self.recall, self.workers = sequences, design, recall, workers
        self.features = slice(LATENT, LATENT + len(design.names))
        sd = np.array([_COEFFICIENT_SD[name.partition(".")[0]] for name in design.names])
        sd[: design.edges[0]] *= RECALL_SCALE if recall else 1
        self.prior_mean, self.prior_sd = np.array(
            [*_LATENT_PRIORS, *((0.0, one) for one in sd), *_ROOT_PRIORS]
        ).T
        self.tree = Tree(sequences.paths)
        self.has_concepts = bool((sequences.paths[:, eq.CONCEPT] >= 0).any())
        self.chances = np.full(len(sequences), np.nan)
        self.row_slopes = np.zeros((len(sequences), 5))
        self._sums = np.zeros((len(sequences), 4))
        # The cut does not depend on the machine, so neither does the order of any sum.
        parts = min(max(len(sequences) // _ROWS_OF_A_PART, 1), _MOST_PARTS)
        cuts = np.searchsorted(sequences.starts, np.linspace(0, len(sequences), parts + 1))
        self._parts = list(pairwise(np.unique(cuts).tolist()))
        self._sizes = int(design.slot.max()) + 1, int(np.diff(sequences.starts).max())

    @cached_property
    def free(self) -> Mask:
        """(nodes, 4) the effects that are fitted."""
        rows = self.sequences
        answers = self.tree.totals(np.bincount(rows.item, rows.answered, len(rows.paths)))
        free = answers[:, None] >= [1, *[_FEWEST_FOR_OWN_TRAITS] * 3]
        free[0] = False
        # A lone topic is the root.
        free[1] &= len(rows.catalogue.topics) > 1
        return free

    def start(self) -> Parameters:
        shared = self.prior_mean.copy()
        shared[eq.KEPT_EVIDENCE : eq.SLIP] = -4.0
        # An echo has no gradient until it lifts the chance of recall off the floor.
        shared[self.features][slice(*self.design.edges[:2])] = 0.7
        accuracy = np.clip(np.nanmean(self.sequences.correct), 0.02, 0.98)
        shared[-2] = 1.2 * np.log(accuracy / (1 - accuracy))
        return Parameters(shared, np.zeros((len(self.tree.level), 4)), PRIOR_SPREADS)

    def latent(self, shared: Floats) -> tuple[Floats, Floats]:
        """The latent weights on their own scale, and their derivatives in the fitted numbers."""
        raw = np.clip(shared[:LATENT], -20, 4)
        variances, shares = np.exp(raw[:4]), expit(raw[4:])
        variances[eq.CONCEPT] *= self.has_concepts
        sign = np.array([-1, -1, -1, -1, 1])
        values = np.r_[variances, (sign < 0) + sign * shares]
        return values, np.r_[variances, sign * shares * (1 - shares)]

    def node_traits(self, parameters: Parameters) -> Floats:
        """(nodes, 4) as `equations.TRAITS` has them."""
        effects = parameters.effects.copy()
        effects[0, [EASE, GUESS]] = parameters.shared[-2:]
        traits = np.clip(self.tree.inherited(effects), [-30, -3, -30, -3], [30, 3, 30, 3])
        traits[:, [DISCRIMINATION, PACE]] = np.exp(traits[:, [DISCRIMINATION, PACE]])
        return traits

    def slopes(self, parameters: Parameters, signs: Floats | None = None) -> Slopes:
        """This also sets `chances` and `row_slopes`."""
        rows, design = self.sequences, self.design
        traits = self.node_traits(parameters)[self.tree.items]
        latent, latent_slope = self.latent(parameters.shared)
        coefficients = parameters.shared[self.features].astype(np.float32)
        by_learner = np.zeros((len(rows.starts) - 1, len(parameters.shared)))

        def one_part(part: tuple[int, int]) -> tuple[float, Floats]:
            starts, own = rows.starts[part[0] : part[1] + 1], by_learner[part[0] : part[1]]
            span, by_item = slice(starts[0], starts[-1]), np.zeros(traits.shape)
            likelihood.combine(design.features[span], design.edges, coefficients, self._sums[span])
            slots, longest = self._sizes
            state, adjoint = np.empty((2, slots, 2))
            value = likelihood.sweep(
                starts,
                (design.slot, rows.item, rows.correct, rows.lucky, rows.closes),
                self._sums,
                traits,
                latent,
                self.recall,
                np.empty(0) if signs is None else signs,
                (state, adjoint, np.empty((longest, likelihood.TAPE_WIDTH))),
                self.chances,
                self.row_slopes,
                own,
            )
            features = design.features, design.edges
            likelihood.gather(
                starts, rows.item, *features, traits, self.recall, self.row_slopes, own, by_item
            )
            return value, by_item

        if len(self._parts) == 1:
            results = [one_part(self._parts[0])]
        else:
            results = on_each(self.workers, one_part, self._parts)
        by_learner[:, :LATENT] *= latent_slope
        values, by_items = zip(*results, strict=True)
        return Slopes(sum(values), by_learner, np.sum(by_items, axis=0))

    def effect_precision(self, parameters: Parameters) -> Floats:
        return (parameters.spreads**-2).T[self.tree.level - 1]

    def log_density(self, parameters: Parameters) -> tuple[float, Floats, Floats]:
        """The log-posterior, and its gradient in the shared parameters and in the effects."""
        slopes = self.slopes(parameters)
        standard = (parameters.shared - self.prior_mean) / self.prior_sd
        pull = parameters.effects * self.effect_precision(parameters)
        return (
            slopes.value - (standard @ standard + np.vdot(pull, parameters.effects)) / 2,
            slopes.by_learner.sum(axis=0) - standard / self.prior_sd,
            self.tree.totals(slopes.by_item) - pull,
        )

    def curvature(self, parameters: Parameters, scores: int, rng: np.random.Generator) -> Curvature:
        """The Fisher information, from at least `scores` learners' derivatives under noise."""
        rows = self.sequences
        passes = min(-(-scores // (len(rows.starts) - 1)), 16)
        precision = self.effect_precision(parameters)
        effects, shared = np.zeros(parameters.effects.shape), np.zeros((len(self.prior_sd),) * 2)
        for done in range(passes):
            slopes = self.slopes(parameters, rng.integers(0, 2, len(rows)) * 2.0 - 1)
            if not done:
                coupling = self._coupling(parameters, precision[:, EASE])
            by_learner = self.decoupled(slopes, coupling)
            shared += by_learner.T @ by_learner / passes
            likelihood.add_squares(
                rows.starts, rows.item, rows.paths, self.row_slopes, np.zeros_like(effects), effects
            )
        prior = np.diag(self.prior_sd**-2)
        prior[self.features, self.features] += coupling.T @ (coupling * precision[:, EASE, None])
        return Curvature(shared + prior, effects / passes, coupling, prior)

    def decoupled(self, slopes: Slopes, coupling: Floats) -> Floats:
        """The latest `slopes` by learner, with ease moving against each coefficient."""
        rows = self.sequences
        shape = len(rows.starts) - 1, len(rows.paths)
        by_ease = sparse.csr_array((self.row_slopes[:, EASE], rows.item, rows.starts), shape)
        by_learner = slopes.by_learner.copy()
        by_learner[:, self.features] -= by_ease @ self.tree.inherited(coupling)[self.tree.items]
        return by_learner

    def _coupling(self, parameters: Parameters, precision: Floats) -> Floats:
        """Regress each feature's effect on that of ease, shrunk as ease is."""
        rows, design, tree = self.sequences, self.design, self.tree
        by_ease = self.row_slopes[:, EASE]
        traits = self.node_traits(parameters)[tree.items]
        moments = np.zeros((len(traits), LATENT + len(design.names)))
        columns = rows.item, design.features, design.edges, traits, self.recall
        likelihood.gather_by_item(*columns, self.row_slopes, moments)
        information = np.bincount(rows.item, by_ease**2, len(traits))
        coupling = tree.shrunk(information, moments[:, LATENT:], 1 / precision)
        # The root's ease is among the shared parameters, whose curvature is kept in full.
        coupling[~self.free[:, EASE]] = 0
        return coupling

    def with_spreads_refitted(self, parameters: Parameters, curvature: Curvature) -> Parameters:
        """Empirical Bayes: each spread's posterior, taking the effects' errors to be Gaussian."""
        tree, variance = self.tree, 1 / self.effect_precision(parameters)
        # The data fix only each item's total ease, so share that out as the prior would.
        seen = 1e6 * self.free[tree.items, EASE]
        total = tree.inherited(parameters.effects[:, :1])[tree.items]
        effects, shared = parameters.effects.copy(), parameters.shared.copy()
        effects[:, :1] = tree.shrunk(
            seen, seen[:, None] * total, variance[:, EASE] * self.free[:, 0]
        )
        shared[-2] += effects[0, EASE]
        effects[0] = 0
        information = self.effect_information(parameters, curvature) * self.free
        spreads = PRIOR_SPREADS.copy()
        for trait, level in np.ndindex(spreads.shape):
            own = (tree.level == level + 1) & (information[:, trait] > 0)
            noise = 1 / information[own, trait]
            unshrunk = effects[own, trait] * (1 + noise / variance[own, trait])
            tried = np.minimum(spreads[trait, level] * np.exp(_LOG_RATIOS), _WIDEST_SPREADS[trait])
            total = tried[:, None] ** 2 + noise
            fit = -(np.log(total) + unshrunk**2 / total).sum(axis=1) / 2 - _LOG_RATIOS**2 / 2
            if own.any():
                spreads[trait, level] = np.sqrt(softmax(fit) @ tried**2)
        spreads[EASE, -1] = max(spreads[EASE, -1], _LEAST_ITEM_SPREAD)
        return replace(parameters, shared=shared, effects=effects, spreads=spreads)

    def effect_information(self, parameters: Parameters, curvature: Curvature) -> Floats:
        """(nodes, 4) what is left for each node once its children's effects have taken theirs."""
        variance = self.free / self.effect_precision(parameters)
        left = curvature.effects.copy()
        for level in (eq.CONCEPT, eq.TOPIC):
            passed = self.tree.to_parent @ (left / (1 + left * variance))
            own = self.tree.level == level
            left[own] = np.minimum(left[own], passed[own])
        return left
