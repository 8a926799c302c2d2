"""Learners and tutors with known truth."""

from tutorlens.exports import lazy_exports

_MODULES = {"Simulation": ".simulator", "load_simulation": ".simulator", "simulate": ".simulator"}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
