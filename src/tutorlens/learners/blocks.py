"""Matrix products whose rounding does not depend on where a row lies in its batch."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
_ROWS = 768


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
