"""The model's equations, made callable from compiled code."""

from types import FunctionType

from numba.extending import register_jitable

from tutorlens.compiled import kernel
from tutorlens.model import equations

# Without `nnan`, because NaN marks a study row or a missing time. Without reference counting,
# because these loops allocate nothing and take a view of a record for each (row, item) pair.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "arcp", "afn", "nsz"}, "_nrt": False}

model_kernel = kernel(**_OPTIONS)
"""For a loop that calls the equations, and is given every array that it writes."""
summing_kernel = kernel(**_OPTIONS | {"fastmath": True})
"""The same for a loop over finite numbers whose sums may be taken in any order."""
model_helper = register_jitable(forceinline=True, **_OPTIONS)
summing_helper = register_jitable(forceinline=True, **_OPTIONS | {"fastmath": True})

for _equation in vars(equations).values():
    if isinstance(_equation, FunctionType) and _equation.__module__ == equations.__name__:
        model_helper(_equation)
