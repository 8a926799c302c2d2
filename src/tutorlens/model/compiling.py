"""The model's equations, made callable from compiled code."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any
from zlib import crc32

from numba.extending import register_jitable

from tutorlens.compiled import kernel
from tutorlens.model import equations

# Without `nnan`, because NaN marks a study row or a missing time. Without reference counting,
# because these loops allocate nothing and take a view of a record for each (row, item) pair.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "arcp", "afn", "nsz"}, "_nrt": False}

_EDITION = crc32(inspect.getsource(equations).encode())


def _kernel(**options: Any) -> Callable[[Any], Any]:
    def compile_(function: Any) -> Any:
        # Numba's cache watches only a kernel's own file, and is named after the kernel.
        function.__qualname__ += f"_{_EDITION:x}"
        return kernel(function, **options)

    return compile_


model_kernel = _kernel(**_OPTIONS)
"""For a loop that calls the equations, and is given every array that it writes."""
summing_kernel = _kernel(**_OPTIONS | {"fastmath": True})
"""The same for a loop over finite numbers whose sums may be taken in any order."""
_HELPER_OPTIONS = _OPTIONS | {"forceinline": True, "no_cfunc_wrapper": True}
model_helper = register_jitable(**_HELPER_OPTIONS)
summing_helper = register_jitable(**_HELPER_OPTIONS | {"fastmath": True})

for _equation in vars(equations).values():
    if isinstance(_equation, FunctionType) and _equation.__module__ == equations.__name__:
        model_helper(_equation)
