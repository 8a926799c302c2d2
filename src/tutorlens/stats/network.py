"""A network with one hidden layer, for the bends and interactions that a regression misses.

It stands where trees would, because it scores a (row, item) pair with two matrix products and
does not go flat outside the data. Training is Adam with weight decay and a falling rate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Places = NDArray[np.int64]
_ROWS = 768

Slope = Callable[[Singles, Places], Singles]
"""From a batch's outputs and its rows to the slope of each row's loss in those outputs."""


@dataclass(frozen=True)
class Network:
    inner: Singles  # (features, hidden) the first feature is constant, and carries the bias
    outer: Singles  # (hidden, outputs)

    def __call__(self, design: Singles) -> Singles:
        return in_blocks(self.outputs, design)

    def outputs(self, rows: Singles | list[float]) -> Singles:
        return np.maximum(np.asarray(rows) @ self.inner, 0) @ self.outer


def train_network(
    design: Singles,
    slope: Slope,
    *,
    used: NDArray[np.bool_],
    hidden: int,
    outputs: int = 1,
    batch: int,
    steps: int,
    rate: float,
    decay: float,
    rng: np.random.Generator,
) -> Network:
    """Train on the `used` features of `design` (rows, ..., features). It starts at output 0."""
    width = design.shape[-1]
    sample = design[:: max(1, len(design) // 1000)].reshape(-1, width)
    # Standardising is a fixed linear map, applied to the weights and so never to the data. The
    # floor keeps a rare feature from being blown up.
    scale = used / np.maximum(sample.std(axis=0), 0.25)
    standardise = np.diag(scale).astype(np.float32)
    standardise[0] = -sample.mean(axis=0) * scale
    standardise[0, 0] = 1

    weights = np.zeros((width + outputs) * hidden, np.float32)
    gradient, momentum, energy = np.zeros((3, len(weights)), np.float32)
    inner, outer = weights[: width * hidden].reshape(width, -1), weights[width * hidden :]
    outer = outer.reshape(hidden, outputs)
    inner[:] = rng.standard_normal(inner.shape) * 0.7 / np.sqrt(used.sum())
    inner[0] = rng.uniform(-0.5, 1.0, hidden)

    batch = min(batch, len(design))
    passes = -(-steps * batch // len(design))
    order = np.concatenate([rng.permutation(len(design)) for _ in range(passes)])
    for step in range(1, steps + 1):
        rows = order[(step - 1) * batch : step * batch]
        inputs = design.take(rows, axis=0).reshape(-1, width)
        active = inputs @ (standardise @ inner)
        np.maximum(active, 0, out=active)
        predicted = (active @ outer).reshape(batch, *design.shape[1:-1], outputs)
        error = slope(predicted, rows).reshape(-1, outputs)
        back = np.dot(error, outer.T)
        back *= active > 0
        gradient[: width * hidden] = (standardise.T @ (inputs.T @ back)).ravel()
        gradient[width * hidden :] = (active.T @ error).ravel()
        momentum += 0.1 * (gradient - momentum)
        energy += 0.01 * (gradient * gradient - energy)
        pace = rate * min(1.0, 1.5 * (1 - step / (steps + 1)))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights *= 1 - pace * decay
        weights -= pace * unbiased * momentum / (np.sqrt(energy) + 1e-4)
    return Network(standardise @ inner, outer.copy())


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Along the last axis. A logit of minus infinity gets nothing."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def in_blocks(product: Callable[[Singles], Singles], design: Singles) -> Singles:
    """Apply `product` to the rows of `design` (..., features), always the same number at once.

    BLAS adds up a batch's last few rows in another order, which would make a result depend on how
    the log was cut. Small blocks also spare the cost of fresh memory for what `product` makes.
    """
    inputs = design.reshape(-1, design.shape[-1])
    whole = len(inputs) - len(inputs) % _ROWS
    rest = np.zeros((_ROWS, inputs.shape[1]), np.float32)
    rest[: len(inputs) - whole] = inputs[whole:]
    parts = [product(inputs[begin : begin + _ROWS]) for begin in range(0, whole, _ROWS)]
    outputs = np.concatenate([*parts, product(rest)[: len(inputs) - whole]])
    return outputs.reshape(*design.shape[:-1], *outputs.shape[1:])
