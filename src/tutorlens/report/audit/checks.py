"""What the findings rest on, with the audit paper's tables B-1 and B-2."""

from collections.abc import Iterator, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.report import plots
from tutorlens.report.audit.advice import skipped_sentences
from tutorlens.report.audit.wording import model_table, policy_title, pooled, reward_title
from tutorlens.report.blocks import (
    Block,
    Bullets,
    Charts,
    Folded,
    Heading,
    Plot,
    Section,
    Table,
    long_table,
)
from tutorlens.report.plots import MOST_PLOTTED
from tutorlens.report.wording import interval_text, number

MOST_ROWS = 100
"""Topics in a table. The CSV files have them all."""


def checks(result: AuditResult) -> Section:
    topics = result.topics[:MOST_ROWS]
    parts: list[Block] = [Bullets.unnamed(result.notes)]
    if result.skipped:
        parts += [Heading("Not audited"), *skipped_sentences(result)]
    parts += [
        *_support(result),
        Heading("How well the tutor's choices are predicted (the paper's Table B-1)"),
        "A model of the tutor gives each choice a chance, its propensity. Top-1 is how often the "
        "model's first guess was the item asked. Lower log-loss and calibration error are better.",
        long_table(model_table(topics, "choice_model", ("rows", "items"))),
        Heading("How well answers are predicted (the paper's Table B-2)"),
    ]
    if result.settings["method"] == "paper":
        parts += [
            "On held-out learners. AUC and log-loss are for accuracy, RMSE and R² for log time.",
            long_table(model_table(topics, "reward_models")),
        ]
    else:
        parts += [
            "On learners that the model has not seen. Asked about the tutor's own choices, it "
            "should give about the accuracy that was logged.",
            long_table(_outcome_table(topics)),
            *_by_delay(topics),
            *_arms(topics),
            *_returns(result, topics),
        ]
    return Section("Checks", "What the findings rest on", parts)


def _support(result: AuditResult) -> Iterator[Block]:
    findings = pooled(result.findings)
    rows = [
        [
            policy_title(one["policy"]),
            f"{one['unsupported_share']:.0%}",
            number(one["model_error"]),
            number(one["mean_weight"], ".2f"),
            number(one["ess_learners"], ",.0f"),
            _influence(one["hidden_influence"]),
        ]
        for one in findings
        if one["reward"] == findings[0]["reward"]
    ]
    if rows:
        yield Heading("How much the log says about each policy")
        yield (
            "Unsupported is the share of a policy's choices that the tutor almost never makes. "
            "Only a model speaks for those, so the range widens by that share times the model "
            "error allowed. The mean weight is near 1 where the tutor is well modelled and covers "
            "the policy. The last column says how strongly something unlogged, such as a teacher, "
            "would have to sway the choice of questions to overturn the verdict."
        )
        columns = ["Unsupported", "Model error allowed", "Mean weight", "Effective learners"]
        outcome = reward_title(result, findings[0]["reward"])
        yield Table([outcome, *columns, "Overturned by"], rows)


def _influence(odds: float | None) -> str:
    if odds is None:
        return "-"
    return "a slight sway" if odds < 1.25 else "a clear sway" if odds < 2 else "only a strong sway"


def _outcome_table(topics: Sequence[Record]) -> Table:
    rows = []
    for topic in topics:
        model, own = topic["outcome_model"], topic["deployed_recovered"].get("correct", {})
        figures = (model["log_loss"], model["ece"], own.get("modelled"), own.get("logged"))
        rows.append([topic["topic"], *map(number, figures)])
    return Table(["Topic", "Log-loss", "Calibration error", "Accuracy, modelled", "Logged"], rows)


def _by_delay(topics: Sequence[Record]) -> Iterator[Block]:
    delays = {topic["topic"]: topic["outcome_model"]["by_delay"] for topic in topics}
    delays = {topic: own for topic, own in delays.items() if len(own) > 1}
    if not delays:
        return
    x = plots.axis("x", "Share right", ".0%", scale={"zero": False, "padding": 10})
    charts = []
    for topic, own in list(delays.items())[:MOST_PLOTTED]:
        points = [
            {"series": series.title(), "x": one[series], "y": one["delay"]}
            for one in own
            for series in ("actual", "predicted")
        ]
        charts.append(Plot(topic, plots.pairs(points, x)))
    rows = [
        [
            topic,
            one["delay"],
            f"{one['answers']:,}",
            number(one["predicted"]),
            number(one["actual"]),
        ]
        for topic, own in delays.items()
        for one in own
    ]
    yield Heading("Does the model of memory hold after a delay?")
    yield (
        "Predicted and actual accuracy, by the time since the item was last seen. Lasting learning "
        "can be trusted only as far as the two agree at long delays."
    )
    yield Charts(charts, small=True)
    columns = ["Topic", "Since last seen", "Answers", "Predicted", "Actual"]
    yield Folded("Every topic, with the number of answers", [Table(columns, rows, labels=2)])


def _arms(topics: Sequence[Record]) -> Iterator[Block]:
    rows = [
        [
            topic["topic"],
            arm["arm"],
            number(arm["actual"]),
            interval_text(arm["estimate"], arm["low"], arm["high"]),
        ]
        for topic in topics
        for arm in topic.get("arms_from_the_others", ())
    ]
    if rows:
        yield Heading("Each arm, estimated from the others")
        yield "A test of the method: an arm's accuracy is estimated without its own answers."
        yield long_table(Table(["Topic", "Arm", "Actual", "Estimated"], rows, labels=2))


def _returns(result: AuditResult, topics: Sequence[Record]) -> Iterator[Block]:
    returning = {topic["topic"]: topic["returns"] for topic in topics if topic.get("returns")}
    rows = [
        [
            one["topic"],
            policy_title(one["policy"]),
            number(one["return_rate"], ".0%"),
            number(returns["rate"], ".0%"),
            number(returns["answers_until_return"].get(one["policy"]), ".0f"),
            number(returns["usual_answers"], ".0f"),
        ]
        for one in result.findings
        if one["reward"] == "next_correct" and (returns := returning.get(one["topic"]))
    ]
    if rows:
        yield Heading("Which items come back, and when")
        yield "Accuracy when the item returns counts only the items that do."
        columns = ["Topic", "Policy", "Return", "Today", "Answers until then", "Today"]
        yield long_table(Table(columns, rows, labels=2))
