"""Names and figures of an audit as people say them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tutorlens.auditing.result import AuditResult, Finding, Record
from tutorlens.auditing.sentences import figure, in_unit
from tutorlens.report.blocks import Table
from tutorlens.report.wording import number, topic_title

LIFT = ("lift", "lift_low", "lift_high")
DIFFERENCE = ("difference", "difference_low", "difference_high")
_UNITS = {
    "points": "points",
    "percent": "% change",
    "items": "items a question",
    "items a minute": "items a minute",
    "plain": "",
}
_POLICIES = {
    "uniform": "Random order",
    "least-practised": "Least practised first",
    "easiest": "Easiest first",
    "hardest": "Hardest first",
}
_MODEL_COLUMNS = {
    "choice_model": {
        "log_loss": ("Log-loss", ".3f"),
        "chance_log_loss": ("Log-loss of chance", ".3f"),
        "top1": ("Top-1", ".3f"),
        "ece": ("Calibration error", ".4f"),
        "mean_propensity": ("Mean propensity", ".4f"),
        "min_propensity": ("Least", ".4f"),
    },
    "reward_models": {
        "train_rows": ("Rows fitted", ","),
        "test_rows": ("Held out", ","),
        "auc": ("AUC", ".3f"),
        "log_loss": ("Log-loss", ".3f"),
        "rmse": ("RMSE", ".3f"),
        "r2": ("R²", ".3f"),
    },
}


def pooled(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record["topic"] is None]


def with_topic_titles(result: AuditResult) -> AuditResult:
    """For display only."""
    if not result.log.get("topic_names"):
        return result
    tables: dict[str, Any] = {
        name: tuple(_retitled(result, one) for one in table)
        for name, table in vars(result).items()
        if isinstance(table, tuple) and table and isinstance(table[0], Mapping)
    }
    return replace(result, **tables)


def _retitled(result: AuditResult, record: Record) -> Record:
    title = topic_title(result.log, record["topic"])
    return (
        replace(record, topic=title) if isinstance(record, Finding) else {**record, "topic": title}
    )


def policy_title(policy: str) -> str:
    kind, _, detail = policy.partition(":")
    if kind == "target":
        return f"Aim for {100 * float(detail):g}% right"
    return _POLICIES.get(policy, "".join(filter(str.isprintable, policy)))


def reward_title(result: AuditResult, reward: str) -> str:
    label = result.rewards[reward]["label"]
    return label if label == reward else label.removeprefix("the ").capitalize()


def unit_of(result: AuditResult, reward: str) -> str:
    return _UNITS[result.rewards[reward]["unit"]]


def lift_numbers(result: AuditResult, record: Record, keys: Sequence[str] = LIFT) -> list[float]:
    return [in_unit(record[key], result.rewards[record["reward"]]["unit"]) for key in keys]


def lift_figures(result: AuditResult, record: Record, keys: Sequence[str] = LIFT) -> list[str]:
    unit = result.rewards[record["reward"]]["unit"]
    return [figure(one, unit, "+") for one in lift_numbers(result, record, keys)]


def lift_text(result: AuditResult, record: Record, keys: Sequence[str] = LIFT) -> str:
    if any(record[key] is None for key in keys):
        return "-"
    return "{} ({} to {})".format(*lift_figures(result, record, keys))


def model_table(topics: Sequence[Record], model: str, sizes: Sequence[str] = ()) -> Table:
    known = {key for topic in topics for key in topic[model]}
    columns = {key: column for key, column in _MODEL_COLUMNS[model].items() if key in known}
    rows = [
        [
            topic["topic"],
            *(f"{topic[key]:,}" for key in sizes),
            *(number(topic[model].get(key), style) for key, (_, style) in columns.items()),
        ]
        for topic in topics
    ]
    return Table(["Topic", *map(str.title, sizes), *(title for title, _ in columns.values())], rows)
