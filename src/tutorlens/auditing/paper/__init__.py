"""The off-policy audit of Hameed et al. (2026), as published: `--method paper`."""

from tutorlens.exports import lazy_exports

_MODULES = {
    "POLICIES": ".targets",
    "PaperMethod": ".method",
    "PaperModels": ".models",
    "REWARDS": ".method",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
