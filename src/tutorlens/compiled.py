"""How every hot loop is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Numba's `njit`, cached and free of the GIL: `@kernel` or `@kernel(fastmath=True)`."""
    if function is None:
        return partial(kernel, **options)
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        # Numba found no folder to write to. Its cache holds pickles, so a shared temporary
        # folder is no place for it, and each process compiles for itself.
        return njit(**options)(function)
