"""The mastery paper's rule, its calibration, and its experiments beside ours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from tutorlens.mastery.paper.settings import EPISODES
from tutorlens.report import plots
from tutorlens.report.blocks import Block, Heading, Table

if TYPE_CHECKING:
    from tutorlens.mastery.paper.calibrating import Calibration
    from tutorlens.mastery.paper.reproducing import Reproduction
    from tutorlens.mastery.paper.solving import Solution

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 6
_SHOWN_ANSWERS = (0, 5, 10, 20)
_METHODS = {"discretised": "Rounded times alone", "td": "TD(0)", "polynomial": "Polynomial"}
_STATES = {"priors": "567 priors", "explored": "all explored"}


def solution_blocks(solution: Solution) -> Iterator[Block]:
    prior, problem = solution.prior, solution.problem
    yield Heading("The paper's mastery rule")
    yield (
        f"A right answer scores 1 less the share of {problem.time_limit:g} seconds that it took; "
        f"a wrong or later one scores 0. The prior {','.join(f'{part:g}' for part in prior)} "
        f"expects a score of {prior.expected_score(problem.time_limit):.3f}."
    )
    value = f"Value at the prior: {solution.value:.6f}"
    if solution.solver == "td":
        value += f" by TD(0) and the polynomial, against an exact {solution.exact_value:.6f}"
    if not solution.stopping:
        yield f"{value}, with discount {problem.discount:g} and stopping switched off."
        return
    yield (
        f"{value}. Stopping is worth {problem.cap:.6g} (threshold {problem.threshold:g}, discount "
        f"{problem.discount:g}) and asking {solution.continuing:.6f}; the rule takes the smaller."
    )
    if solution.rule.stop_below[0][0] > 0:
        yield (
            "This prior already clears the threshold, so the rule passes every learner before the "
            "first question. Give a less hopeful --prior, or a higher threshold."
        )
        return
    yield from _table(solution)
    yield _levelling_off(solution)
    yield _errors(solution)


def _table(solution: Solution) -> Iterator[Block]:
    table, threshold = solution.rule.stop_below, solution.problem.threshold
    past = f"Past {len(table) - 1} answers, an expected score of {threshold:g} is mastery."
    passing = [answers for answers, row in enumerate(table) if any(row)][:_SHOWN_ROWS]
    if not passing:
        yield (
            f"No learner can pass within {len(table) - 1} answers, however right and quick. "
            f"Lower --threshold, or give a longer --time-limit or a weaker --prior. {past}"
        )
        return
    yield "Mastered: after this many answers, stop if their total time in seconds is below"
    cells = [[_seconds(limit) for limit in table[answers][::-1]] for answers in passing]
    width = min(_SHOWN_COLUMNS, max(len(row) - row.count("-") for row in cells) + 1)
    yield Table(
        ["Answers", "All right", *(f"{wrong} wrong" for wrong in range(1, width))],
        [
            [str(answers), *(row + [""] * width)[:width]]
            for answers, row in zip(passing, cells, strict=True)
        ],
    )
    yield f"A dash means that no time is quick enough. -o and --json give every row. {past}"


def _seconds(limit: float) -> str:
    if not limit:
        return "-"
    return f"{limit:,.1f}" if 1 <= limit < 1e7 else f"{limit:.2g}"


def _levelling_off(solution: Solution) -> str:
    if not solution.level_off:
        return "The levelling-off test is off, so the rule never says not_yet."
    return (
        f"Levelled off: once {solution.level_off_answers} answers in a row each move the expected "
        f"score by less than {solution.level_off:g}, the rule says mastered if that score is at "
        f"least {solution.problem.threshold:g}, and otherwise not_yet."
    )


def _errors(solution: Solution) -> str:
    rates = solution.own_model
    parts = [
        f"{verb} {rate:.0%} of {whom}"
        for verb, rate, whom in (
            ("passes", rates.false_pass, "non-masters"),
            ("fails to pass", rates.false_hold, "masters"),
        )
        if rate is not None
    ]
    undecided = ""
    if rates.undecided >= 0.005:
        undecided = f" ({rates.undecided:.0%} are undecided at {rates.most_questions})"
    return (
        f"On learners drawn from its own prior it {' and '.join(parts)}, in "
        f"{rates.questions:.1f} questions on average{undecided}. For a real course use "
        "`tutorlens mastery fit`, whose error rates you choose."
    )


def calibration_blocks(calibration: Calibration) -> Iterator[Block]:
    yield Heading("Threshold from known masters")
    topics = calibration.log["topics"]
    who = "learners" if topics == 1 else f"learner-topic pairs, pooled over {topics:,} topics,"
    yield (
        f"All {calibration.masters:,} {who} were taken to be masters. After a median of "
        f"{calibration.median_answers:g} answers their median expected score is "
        f"{calibration.median_score:.3f}, and {calibration.reached_by:.0%} of them reach "
        f"{calibration.threshold:.3f}, which is the threshold. The rule below passes "
        f"{calibration.passed:.0%} of them."
    )
    yield from solution_blocks(calibration.solution)


def reproduction_blocks(result: Reproduction) -> Iterator[Block]:
    from tutorlens.mastery.paper.reproducing import PUBLISHED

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


def figures(result: Reproduction) -> dict[str, plots.Spec]:
    """The paper's two figures, by the name of their file."""
    return {"figure-1-convergence": _convergence(result), "figure-2-td-errors": _td_errors(result)}


def _convergence(result: Reproduction) -> plots.Spec:
    rows = [
        asdict(one) | {"learner": f"{one.chance_right:.0%} right, {one.mean_seconds:g} s an answer"}
        for one in result.convergence
    ]
    x = plots.axis("answers", "Answers")
    y = plots.axis("mean", "Expected score", scale={"domain": [0, 1]})
    colour = {"field": "prior_chance", "type": "nominal", "title": "Prior chance right"}
    band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour}
    layers = [
        plots.layer("area", band, opacity=0.18),
        plots.layer("line", {"x": x, "y": y, "color": colour}),
        plots.layer(
            "line",
            {"x": x, "y": y | {"field": "truth"}},
            color="black",
            strokeDash=[4, 4],
            strokeWidth=1,
        ),
    ]
    return {
        "title": {
            "text": "Figure 1. The expected score approaches the learner's true score (dashed)",
            "subtitle": "Mean and 10th to 90th percentile over simulated sequences of answers",
        },
        "data": {"values": rows},
        "facet": {"field": "learner", "type": "nominal", "title": None, "sort": None},
        "columns": 2,
        "spec": {"layer": layers, "width": 280, "height": 170},
    }


def _td_errors(result: Reproduction) -> plots.Spec:
    states, episodes = result.explored_states, result.episodes
    rows = [{"x": x, "end": end, "y": count / states} for x, end, count in result.td_errors]
    bars = {
        "x": plots.axis("x", "Absolute change in value", ".2f", bin="binned"),
        "x2": {"field": "end"},
        "y": plots.axis("y", "Share of states", "%"),
    }
    return plots.layer("bar", bars) | {
        "title": {
            "text": "Figure 2. Size of the last TD(0) update of each explored state",
            "subtitle": f"{states:,} states, {episodes:,} episodes from each prior",
        },
        "data": {"values": rows},
        "width": 560,
        "height": 260,
    }
