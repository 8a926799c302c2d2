"""Named settings for `tutorlens.simulate`: `python -m benchmarks.families`.

The tutors and forms of memory of `SECOND`, except the random one and the power law, are not in
`DEVELOPMENT`. Both have guided the audit's design. Run `UNTOUCHED` only to report it, apart.

    simulation = simulate_family("leitner", learning=False, seed=3)
"""

from typing import Any

from tutorlens.simulation.simulator import Simulation, simulate

OVER_WEEKS = {"items": 100, "median_answers": 100, "break_days": 2.0}
NEW_MATERIAL = {"difficulty": 2.0}

DEVELOPMENT: dict[str, dict[str, Any]] = {
    "random": {"tutor": "random", "learners": "gradual"},
    "elo-softmax": {"tutor": "softmax", "learners": "hard-teaches-more"},
    "elo-top-item": {"tutor": "argmax", "learners": "all-or-nothing"},
    "geography": {"tutor": "geography", "learners": "gradual"},
    "leitner": {"tutor": "leitner", "learners": "decaying-traces"},
    "retry": {"tutor": "retry", "learners": "echo"},
    "study-first": {"tutor": "study-first", "learners": "decaying-traces", **NEW_MATERIAL},
    "curriculum": {"tutor": "curriculum", "learners": "clusters", "concepts": True},
    "placement": {"tutor": "placement", "learners": "gradual"},
    "leitner-dropout": {"tutor": "leitner", "learners": "gradual", "dropout": 0.05},
    "small-topics": {"tutor": "random", "learners": "gradual", "topics": 30, "items": 10},
    "large-bank": {"tutor": "softmax", "learners": "gradual", "items": 500},
}

SECOND: dict[str, dict[str, Any]] = {
    "sm-2": {"tutor": "sm-2", "learners": "growing-stability", **OVER_WEEKS, **NEW_MATERIAL},
    "weakest": {"tutor": "weakest", "learners": "interference", "concepts": True},
    "adaptive-test": {"tutor": "adaptive-test", "learners": "erratic", "items": 100},
    "tracks": {"tutor": "tracks", "learners": "growing-stability"},
    "fixed-order": {"tutor": "fixed-order", "learners": "gradual", "items": 20},
    "blocked": {"tutor": "blocked", "learners": "interference", "concepts": True},
    "streak": {"tutor": "random", "learners": "erratic", "streak": 3},
    "weakest-dropout": {"tutor": "weakest", "learners": "growing-stability", "dropout": 0.05},
    "small-topics-streak": {
        "tutor": "tracks",
        "learners": "gradual",
        "topics": 30,
        "items": 10,
        "streak": 5,
    },
    "large-bank-test": {"tutor": "adaptive-test", "learners": "gradual", "items": 500},
}

UNTOUCHED: dict[str, dict[str, Any]] = {
    "small-decks": {"tutor": "leitner", "learners": "growing-stability", "topics": 20, "items": 15},
    "large-bank-placement": {"tutor": "placement", "learners": "erratic", "items": 300},
    "retry-concepts": {"tutor": "retry", "learners": "interference", "concepts": True},
    "changed-tutor": {
        "tutor": "blocked",
        "later_tutor": "weakest",
        "learners": "hard-teaches-more",
        "dropout": 0.03,
    },
}

GROUPS = {"development": DEVELOPMENT, "second": SECOND, "untouched": UNTOUCHED}
FAMILIES = DEVELOPMENT | SECOND | UNTOUCHED


def simulate_family(name: str, *, learning: bool = True, **changes: Any) -> Simulation:
    """`changes` are further settings, such as `seed` and `rows`.

    Without learning, those who had an echo keep one, since it is what is mistaken for learning.
    """
    settings = FAMILIES[name]
    if not learning:
        still = "fading-boost" if settings["learners"] == "echo" else "no-learning"
        settings = settings | {"learners": still}
    return simulate(**settings | changes)


def main() -> None:
    print("| Family | Group | Right | Uniform's lift | Without learning | Gain | Uniform's lift |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for group, name in ((group, name) for group, own in GROUPS.items() for name in own):
        (right, gain), (still, _) = (
            simulate_family(name, learning=learning)
            .truth(policies=["uniform"], rewards=["correct", "gain"])
            .tail(2)
            .to_dicts()
            for learning in (True, False)
        )
        print(
            f"| {name} | {group} "
            f"| {right['deployed']:.3f} | {right['lift']:+.3f} | {still['lift']:+.3f} "
            f"| {gain['deployed']:.3f} | {gain['lift']:+.3f} |"
        )


if __name__ == "__main__":
    main()
