"""The paper's value and rule, in words and as a small table."""

from collections.abc import Iterator

from tutorlens.mastery.paper.solving import Solution
from tutorlens.report.blocks import Block, Heading, Table

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 6


def blocks(solution: Solution) -> Iterator[Block]:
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
