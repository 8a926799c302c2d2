"""Numba's `njit`, set up so that kernels can call the model's plain Python functions."""

import inspect

from numba.extending import register_jitable

from tutorlens.compiled import kernel as cached_kernel
from tutorlens.mastery.paper import deciding, model

for _module in (model, deciding):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            register_jitable(error_model="numpy")(_function)

kernel = cached_kernel(error_model="numpy")
kernel_part = register_jitable(error_model="numpy")
