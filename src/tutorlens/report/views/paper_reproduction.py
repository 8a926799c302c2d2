"""The paper's three experiments, with its figures beside ours."""

from collections.abc import Iterator

from tutorlens.mastery.paper.reproducing import PUBLISHED, Reproduction
from tutorlens.mastery.paper.settings import EPISODES
from tutorlens.report.blocks import Block, Heading, Table

_SHOWN_ANSWERS = (0, 5, 10, 20)
_METHODS = {"discretised": "Rounded times alone", "td": "TD(0)", "polynomial": "Polynomial"}
_STATES = {"priors": "567 priors", "explored": "all explored"}


def blocks(result: Reproduction) -> Iterator[Block]:
    problem = result.problem
    yield (
        f"The paper states neither its time limit nor its threshold. This run uses "
        f"{problem.time_limit:g} seconds and {problem.threshold:g}, with the paper's discount of "
        f"{problem.discount:g}."
    )
    if result.episodes != EPISODES:
        yield (
            f"It ran {result.episodes:,} episodes from each prior, not the paper's {EPISODES:,}, "
            "so experiments 2 and 3 do not compare with the paper's."
        )

    yield Heading("1. Does the expected score find the learner's true one?")
    yield "Mean absolute error of the expected score, by the number of answers:"
    rows: dict[tuple[str, ...], list[str]] = {}
    for one in result.convergence:
        if one.answers in _SHOWN_ANSWERS:
            learner = f"{one.chance_right:.0%} right in {one.mean_seconds:g} s"
            key = learner, f"{one.prior_chance:g}", f"{one.truth:.3f}"
            rows.setdefault(key, []).append(f"{one.error:.3f}")
    yield Table(
        ["Learner", "Prior", "True score", *map(str, _SHOWN_ANSWERS)],
        [[*key, *errors] for key, errors in rows.items()],
    )

    yield Heading("2 and 3. TD(0), and a degree-5 polynomial through its values")
    table = [
        ["States explored", f"{PUBLISHED['explored']:.0%}", f"{result.ours['explored']:.0%}"],
        ["Median last TD change", "near 0", f"{result.median_td_error:.4f}"],
    ]
    for name, fit in (("training", result.training), ("test", result.test)):
        table.append([f"R², {name}", f"{PUBLISHED['r2']}", f"{fit.r2:.3f}"])
        table.append([f"MSE, {name}", f"{PUBLISHED['mse']}", f"{fit.mse:.4f}"])
    table.append(["R², five-fold", "", f"{result.cross_validation.r2:.3f}"])
    yield Table(["", "Paper", "Ours"], table)
    yield (
        f"{result.steps:,} steps reached {result.explored_states:,} of "
        f"{result.reachable_states:,} states."
    )

    yield Heading("How far each step is from the exact value")
    yield Table(
        ["Method", "States", "Bias", "RMSE", "Worst"],
        [
            [
                _METHODS[gap.method],
                _STATES[gap.states],
                f"{gap.bias:+.4f}",
                f"{gap.rmse:.4f}",
                f"{gap.worst:.4f}",
            ]
            for gap in result.against_exact
        ],
        labels=2,
    )
    yield f"Values run from 0 to {problem.cap:g}. Each method includes the errors above it."
