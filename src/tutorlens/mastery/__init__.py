"""When a learner has answered enough: models, solvers, rules and their comparison."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens.mastery.applying import apply as apply
    from tutorlens.mastery.comparing import compare as compare
    from tutorlens.mastery.fitting import fit as fit
    from tutorlens.mastery.paper.calibrating import calibrate as calibrate
    from tutorlens.mastery.paper.reproducing import reproduce as reproduce
    from tutorlens.mastery.paper.solving import solve as solve
    from tutorlens.mastery.rule import Rule as Rule
    from tutorlens.mastery.rule import State as State
    from tutorlens.mastery.rule import load_rule as load_rule
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Rule": ".rule",
            "State": ".rule",
            "apply": ".applying",
            "calibrate": ".paper.calibrating",
            "compare": ".comparing",
            "fit": ".fitting",
            "load_rule": ".rule",
            "reproduce": ".paper.reproducing",
            "solve": ".paper.solving",
        },
    )
