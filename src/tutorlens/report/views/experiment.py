"""What `experiment analyse` and `experiment plan` show, and the audit's table of arms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tutorlens.experiment.deciding import figure, weeks_text
from tutorlens.experiment.outcomes import LEARNING
from tutorlens.experiment.planning import ExperimentPlan
from tutorlens.experiment.result import Effect, ExperimentResult
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.report.blocks import (
    Advice,
    Block,
    Charts,
    Heading,
    Page,
    Range,
    RangeChart,
    Section,
    Table,
    shared_axis,
)
from tutorlens.report.wording import clipped, counted, joined, number

REPORT = "experiment"
_MOST_ARMS_SHOWN, _MOST_ROWS = 8, 14
_SHORT = {"reached_test": "Tested %", "practice_accuracy": "Practice %"}
_ONE_LOOK = (
    "Intervals are for one look, at a size fixed beforehand. Stopping at the first good look finds "
    "false effects far more often than one time in twenty."
)
_NOT_LEARNING = "Practice accuracy is no measure of learning: easier questions raise it."


def blocks(result: ExperimentResult) -> Iterator[Block]:
    yield Heading(result.decision.headline)
    yield " ".join(result.decision.sentences)
    if len(result.effects) <= _MOST_ROWS:
        yield _effect_table(result, result.effects)
    else:
        yield _grid(result)
        yield f"Each arm less {result.control}, with a 95% interval. * marks higher or lower."
    if result.factors:
        yield _factor_sentence(result)
    if said := [*_failed(result), *_bounds(result, only_if_uneven=True)]:
        yield " ".join(said)
    yield " ".join([_sizes(result), *result.notes])
    if result.outcome is None:
        yield from (note for note in result.reading_notes if "--test" in note)
    else:
        yield " ".join([*_caveats(result), _ONE_LOOK])


def page(
    result: ExperimentResult, log: AnswerLog | None = None, described: Description | None = None
) -> Page:
    sure = [_sizes(result), *_failed(result), *_bounds(result), *result.notes]
    advice = Advice(
        result.decision.headline, result.decision.sentences, sure, [_ONE_LOOK, *_caveats(result)]
    )
    charts = [chart for name in result.outcomes if (chart := _chart(result, name))]
    parts: list[Block] = [Charts(charts), _effect_table(result, result.effects)]
    if result.factors:
        parts.append(_factor_sentence(result))
    checks = [["Yes" if one.passed else "No", one.sentence] for one in result.checks]
    sizes = [[one["arm"], f"{one['learners']:,}", f"{one['units']:,}"] for one in result.arms]
    fairness = [Table(["Passed", "Check"], checks, 2), Table(["Arm", "Learners", "Units"], sizes)]
    return Page(
        "Experiment",
        [
            advice,
            Section("Effects", f"Each arm against {result.control}", parts),
            Section("Checks", "Was the test fair?", fairness),
        ],
        settings=result.settings,
        reading_notes=result.reading_notes,
    )


def _title(result: ExperimentResult, name: str) -> str:
    outcome = result.outcomes[name]
    if outcome["unit"] == "plain":
        return name
    return outcome["label"].removeprefix("the ").capitalize() + " %" * (outcome["unit"] == "points")


def _written(value: float | None, unit: str, sign: str = "+") -> str:
    return "-" if value is None else figure(value, unit, sign)


def _with_interval(unit: str, value: float | None, low: float | None, high: float | None) -> str:
    ends = "" if low is None else f" ({_written(low, unit)} to {_written(high, unit)})"
    return _written(value, unit) + ends


def _effect_table(result: ExperimentResult, effects: Sequence[Effect]) -> Table:
    several, rows = len(result.arms) > 2, []
    for one in effects:
        unit = result.outcomes[one.outcome]["unit"]
        rows.append(
            [
                _title(result, one.outcome),
                *[one.arm] * several,
                _written(one.control_value, unit, ""),
                _written(one.value, unit, ""),
                _with_interval(unit, one.difference, one.low, one.high),
                one.verdict,
            ]
        )
    arm = "Mean" if several else effects[0].arm
    columns = ["Outcome", *["Arm"] * several, result.control, arm, "Difference (95%)", "Verdict"]
    return Table(columns, rows, labels=1 + several)


def _grid(result: ExperimentResult) -> Table:
    """A row for each arm: the first outcome in full, and the others' differences."""
    first, *others = result.outcomes
    others = [
        name for name in others if any(e.difference for e in result.effects if e.outcome == name)
    ]
    units = {name: result.outcomes[name]["unit"] for name in (first, *others)}
    effects = {(one.arm, one.outcome): one for one in result.effects}
    leading = [one for one in result.effects if one.outcome == first]
    leading.sort(key=lambda one: -(one.difference or 0))
    means = [
        _written(effects[leading[0].arm, name].control_value, units[name], "") for name in units
    ]
    rows = [[result.control, *means]]
    for one in leading[:_MOST_ARMS_SHOWN]:
        cells = [_with_interval(units[first], one.difference, one.low, one.high)]
        cells += [_written(effects[one.arm, name].difference, units[name]) for name in others]
        marks = ["*" * (effects[one.arm, name].verdict in ("higher", "lower")) for name in units]
        rows.append([one.arm, *(mark + cell for mark, cell in zip(marks, cells, strict=True))])
    if (rest := len(leading) - _MOST_ARMS_SHOWN) > 0:
        rows.append([f"{rest} more", *[""] * len(units)])
    return Table(["Arm", *(_SHORT.get(name) or _title(result, name) for name in units)], rows)


def _chart(result: ExperimentResult, name: str) -> RangeChart | None:
    unit, rows = result.outcomes[name]["unit"], []
    for one in (one for one in result.effects if one.outcome == name):
        numbers = [end for end in (one.difference, one.low, one.high) if end is not None]
        if len(numbers) == 3:
            scaled = [end * (100 if unit == "points" else 1) for end in numbers]
            rows.append(Range(one.arm, scaled, [figure(end, unit) for end in numbers], one.verdict))
    title = _title(result, name).removesuffix(" %")
    title += " (no measure of learning)" * (name == "practice_accuracy")
    against = f"{'Difference' if unit == 'plain' else unit.capitalize()} against {result.control}"
    better = "lower" if result.outcomes[name]["lower_is_better"] else "higher"
    return RangeChart(title, against, rows, shared_axis([rows]), better=better) if rows else None


def _sizes(result: ExperimentResult) -> str:
    sizes = joined([f"{one['learners']:,} in {one['arm']}" for one in result.arms])
    return f"Learners, as assigned: {sizes}."


def _failed(result: ExperimentResult) -> list[str]:
    said = result.decision.sentences
    return [one.sentence for one in result.checks if not one.passed and one.sentence not in said]


def _bounds(result: ExperimentResult, *, only_if_uneven: bool = False) -> Iterator[str]:
    check = next((one for one in result.checks if one.check == "dropout"), None)
    if not check or not check.learners or (only_if_uneven and check.passed):
        return
    unit = result.outcomes[str(result.outcome)]["unit"]
    bounds = [
        f"{_written(one.dropout_low, unit)} to {_written(one.dropout_high, unit)} for {one.arm}"
        for one in result.effects
        if one.dropout_low is not None
    ]
    if bounds:
        yield f"Allowing for who may have dropped out, the bounds are {joined(bounds)}."


def _caveats(result: ExperimentResult) -> Iterator[str]:
    if "practice_accuracy" in result.outcomes:
        yield _NOT_LEARNING
    if len(result.arms) > 2:
        yield "Verdicts are corrected for the number of arms, and intervals are not."


def _factor_sentence(result: ExperimentResult) -> str:
    unit = result.outcomes[str(result.outcome)]["unit"]
    parts = [
        f"{one.factor} {_with_interval(unit, one.difference, one.low, one.high)}, "
        f"corrected p {one.p_corrected:.2g}"
        for one in result.factors
    ]
    return f"The arms cross two changes. Each over both levels of the other: {'; '.join(parts)}."


def plan(result: ExperimentPlan) -> Iterator[Block]:
    by_class = result.unit != "learner"
    headline = f"Assign {result.learners_per_arm:,} learners an arm"
    headline += f" ({result.units_per_arm:,} by {result.unit})" * by_class
    yield Heading(headline + (f": about {weeks_text(result.weeks)}" if result.weeks else ""))
    facts = [f"a standard deviation of {100 * result.deviation:.1f} points"]
    if result.intraclass_correlation is not None:
        facts.append(f"a correlation of {result.intraclass_correlation:.2f} within a {result.unit}")
    if result.dropout:
        facts.append(f"{result.dropout:.0%} never tested")
    if result.learners_a_week:
        facts.append(f"{result.learners_a_week:,.1f} new learners a week")
    yield (
        f"With arms {joined(result.arms)}, that finds {100 * abs(result.effect):.3g} points on the "
        f"{result.outcome} {result.power:.0%} of the time, by a two-sided test at 5%. It rests on "
        f"{joined(facts)}."
    )
    timed = result.weeks is not None
    rows = [
        [one.option.capitalize(), f"{one.learners_per_arm:,}", *[number(one.weeks, ",.1f")] * timed]
        for one in result.options
    ]
    if len(rows) > 1:
        yield Table(["Design", "Learners an arm", *["Weeks"] * timed], rows)
    if result.notes:
        yield " ".join(result.notes)
    yield f"Log: {'; '.join(result.to_log)}. Read the result once, at the planned size."


def arm_blocks(records: Sequence[Mapping[str, Any]], *, brief: bool = False) -> Iterator[Block]:
    """The audit's `arms`: the test or the probes first, and then practice accuracy."""
    pooled = {(one["reward"], one["arm"]): one for one in records if one["topic"] is None}
    titles = {"test": "Test", "probes": "Probes", "correct": "Practice accuracy"}
    shown = [name for name in titles if any(reward == name for reward, _ in pooled)]
    if not shown:
        return
    arms = {arm: one for (reward, arm), one in pooled.items() if reward in shown}
    rows = []
    for arm in sorted(arms)[: 5 if brief else _MOST_ARMS_SHOWN]:
        cells = [_arm_cell(pooled.get((name, arm))) for name in shown]
        rows.append([clipped(arm, 16) if brief else arm, f"{arms[arm]['learners']:,}", *cells])
    yield Table(["Arm", "Learners", *(f"{titles[name]} % (95%)" for name in shown)], rows)
    said = [f"Each later arm is against the first, by {next(iter(arms.values()))['unit']}."]
    if len(arms) > len(rows):
        said.append(f"{counted(len(arms) - len(rows), 'more arm')} in the JSON.")
    if shown[0] not in LEARNING:
        said.append("With no test or probes, this cannot tell which arm learned more.")
    said += [_NOT_LEARNING] * ("correct" in shown and not brief)
    if switched := sum(one["in_two_arms"] for one in arms.values()):
        said.append(f"In two arms, and kept in the first: {counted(switched, 'learner')}.")
    yield " ".join([*said, "`tutorlens experiment analyse` checks the test and says what to ship."])


def _arm_cell(record: Mapping[str, Any] | None) -> str:
    if record is None:
        return "-"
    if record["arm"] == record["against"]:
        return figure(record["value"], "points", "")
    ends = (record[f"difference{end}"] for end in ("", "_low", "_high"))
    return _with_interval("points", *ends)
