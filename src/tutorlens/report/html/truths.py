"""The part of a report that only a simulated log can have."""

from collections.abc import Mapping, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.report.html.lifts import by_reward, lift_range
from tutorlens.report.html.pieces import Charts, RangeChart, Section, shared_axis
from tutorlens.report.wording import lift_numbers, policy_title, reward_title, unit_of

_METHODS = {"default": "", "paper": ", by the paper's method"}


def truths(results: Mapping[str, AuditResult], records: Sequence[Record]) -> Section:
    """`records` are findings with their `method` and `true_lift`; `results` are by method."""
    charts = []
    for method, result in results.items():
        for reward, own in by_reward(result, [one for one in records if one["method"] == method]):
            rows = [
                lift_range(result, one, policy_title(one["policy"]), truth=truth)
                for one in own
                for truth in lift_numbers(result, one, ["true_lift"])
            ]
            title = reward_title(result, reward) + _METHODS[method]
            unit = f"{unit_of(result, reward).capitalize()} against today's tutor"
            charts.append(RangeChart(title, unit, rows, shared_axis([rows])))
    opening = (
        "This log is simulated, so the truth is known: it is the black tick. The dot is the "
        "audit's estimate from the log alone, and the bar is its range."
    )
    return Section("The truth", "Each estimate beside its truth", [opening, Charts(charts)])
