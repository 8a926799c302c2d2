"""Least squares, with intervals that hold for unequal variances and for a few clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

Floats = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]

_TINY = 1e-10


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    freedom: float  # degrees of freedom of its t distribution

    def reach(self, level: float = 0.95) -> float:
        return self.error * float(special.stdtrit(self.freedom, (1 + level) / 2))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return self.value - self.reach(level), self.value + self.reach(level)

    @property
    def p_value(self) -> float:
        if not self.error:
            return float(not self.value)
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error))


class Regression:
    """An outcome on one mean for each group, and on covariates whose slopes all groups share.

    Errors are the bias-reduced sandwich of Bell and McCaffrey (2002): CR2, or HC2 without
    clusters. Its degrees of freedom are found within each group and joined by Satterthwaite's
    rule, so that with no covariates or clusters a difference is exactly Welch's test.

    `groups` are codes from 0, none of them unused. `weights` count the rows behind each outcome.
    """

    def __init__(
        self,
        outcome: Floats,
        groups: Codes,
        *,
        covariates: Floats | None = None,
        clusters: Codes | None = None,
        weights: Floats | None = None,
    ) -> None:
        design = np.eye(groups.max() + 1)[groups]
        if covariates is not None:
            design = np.column_stack([design, _independent(covariates, design)])
        root = np.ones(len(outcome)) if weights is None else np.sqrt(weights)
        self._basis, self._triangle = np.linalg.qr(design * root[:, None])
        self._projected = self._basis.T @ (outcome * root)
        self._rounding = _TINY * np.abs(outcome).max()
        self._residuals = outcome * root - self._basis @ self._projected
        self._leverage = (self._basis**2).sum(axis=1)
        self._groups, self._clustered = groups, clusters is not None
        if clusters is not None:
            self._sum_clusters(np.unique(clusters, return_inverse=True)[1])

    def _sum_clusters(self, cluster: Codes) -> None:
        rows, basis = len(cluster), self._basis
        total = sparse.csr_array((np.ones(rows), (cluster, np.arange(rows))))
        self._scores = total @ (basis * self._residuals[:, None])
        self._hats = np.stack([total @ (basis * one[:, None]) for one in basis.T], axis=1)
        values, vectors = np.linalg.eigh(self._hats)
        self._corrections = (vectors * _inflation(values)[:, None]) @ vectors.swapaxes(1, 2)
        self._groups = (total @ np.eye(self._groups.max() + 1)[self._groups]).argmax(axis=1)

    @property
    def left_out_error(self) -> float:
        """The mean squared error of predicting each outcome from all the others."""
        return float(np.mean((self._residuals / np.maximum(1 - self._leverage, _TINY)) ** 2))

    def contrast(self, weights: Floats) -> Estimate:
        """A weighted sum of the groups' means, at the covariates' overall mean."""
        padded = np.pad(weights, (0, len(self._triangle) - len(weights)))
        direction = np.linalg.solve(self._triangle.T, padded)
        if self._clustered:
            corrected = self._corrections @ direction
            scores = (corrected * self._scores).sum(axis=1)
            fitted = np.einsum("gij,gj->gi", self._hats, corrected)
            sizes = (corrected * fitted).sum(axis=1)
        else:
            influence = self._basis @ direction * _inflation(self._leverage)
            scores, sizes = influence * self._residuals, influence**2
            fitted = self._basis * influence[:, None]
        value, variance = float(direction @ self._projected), float(scores @ scores)
        if variance <= self._rounding**2:
            return Estimate(value if abs(value) > self._rounding else 0.0, 0.0, 1.0)
        spread = 0.0
        for group in np.unique(self._groups):
            own = self._groups == group
            share = scores[own] @ scores[own] / variance
            if share > _TINY:
                spread += share**2 / _freedom(sizes[own], fitted[own])
        return Estimate(value, variance**0.5, float(1 / spread))


def _inflation(leverage: Floats) -> Floats:
    """Residuals are too small by this factor. One that is fitted exactly says nothing."""
    return np.where(leverage < 1 - _TINY, np.maximum(1 - leverage, _TINY) ** -0.5, 0.0)


def _freedom(sizes: Floats, fitted: Floats) -> float:
    """tr(M)² / tr(M²) for M = diag(sizes) − fitted fitted', without forming M."""
    lengths = (fitted**2).sum(axis=1)
    squares = sizes @ sizes - 2 * sizes @ lengths + ((fitted.T @ fitted) ** 2).sum()
    return max(float((sizes.sum() - lengths.sum()) ** 2 / squares), 1.0)


def _independent(covariates: Floats, design: Floats) -> Floats:
    """Centred combinations of the covariates, less any that the groups or the others repeat."""
    centred = (covariates - covariates.mean(axis=0)) / (np.abs(covariates).max(axis=0) + _TINY)
    within = centred - design @ (design.T @ centred / design.sum(axis=0)[:, None])
    _, sizes, directions = np.linalg.svd(within, full_matrices=False)
    return centred @ directions[sizes > 1e-7 * len(design) ** 0.5].T


def holm(p_values: list[float]) -> list[float]:
    """P-values that bound the chance of any false finding among them (Holm 1979)."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()
