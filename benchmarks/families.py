"""Named settings for `tutorlens.simulate`, in two halves: `python -m benchmarks.families`.

Develop and tune on `DEVELOPMENT` alone. Run `HELD_OUT` only to report it, apart: its tutors,
except the random one, and its forms of memory, except the power law, are not in the other half.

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

HELD_OUT: dict[str, dict[str, Any]] = {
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

FAMILIES = DEVELOPMENT | HELD_OUT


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
    print("| Family | Half | Right | Uniform's lift | Without learning | Gain | Uniform's lift |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in FAMILIES:
        (right, gain), (still, _) = (
            simulate_family(name, learning=learning)
            .truth(policies=["uniform"], rewards=["correct", "gain"])
            .tail(2)
            .to_dicts()
            for learning in (True, False)
        )
        print(
            f"| {name} | {'held out' if name in HELD_OUT else 'development'} "
            f"| {right['deployed']:.3f} | {right['lift']:+.3f} | {still['lift']:+.3f} "
            f"| {gain['deployed']:.3f} | {gain['lift']:+.3f} |"
        )


if __name__ == "__main__":
    main()
