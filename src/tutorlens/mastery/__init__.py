"""When a learner has answered enough: models, solvers, rules and their comparison."""

from tutorlens.exports import lazy_exports

_MODULES = {
    "Rule": ".rule",
    "State": ".state",
    "apply": ".applying",
    "calibrate": ".paper.calibrating",
    "compare": ".comparison.comparing",
    "fit": ".default.fitting",
    "load_rule": ".rule_file",
    "reproduce": ".paper.reproducing",
    "solve": ".paper.solving",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
