"""Public names that load on first use, so that importing a package costs almost nothing."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Make a package's `__getattr__` from a map of public name to the module that defines it.

    This also sets its `__all__` and `__dir__`. Editors and type checkers run no code, so the
    package imports the same names under `TYPE_CHECKING`, and a test holds the two lists together.
    """
    namespace = vars(sys.modules[package])
    namespace["__all__"] = list(modules)
    namespace["__dir__"] = lambda: [
        *modules,
        *(name for name in namespace if name.startswith("__")),
    ]

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(modules[name], package)
        value = module if module.__name__ == f"{package}.{name}" else getattr(module, name)
        namespace[name] = value
        return value

    return load
