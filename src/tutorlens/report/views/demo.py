"""The demo: each estimate beside its truth."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.report.audit.advice import advise
from tutorlens.report.audit.wording import lift_figures, lift_text, reward_title, unit_of
from tutorlens.report.blocks import Block, Command, Heading, Table
from tutorlens.report.views.mastery_compare import headline
from tutorlens.report.wording import log_size

if TYPE_CHECKING:
    from tutorlens.demonstration import Demo

_TRUTH = ("true_lift",)


def blocks(demo: "Demo") -> Iterator[Block]:
    yield (
        f"Simulated a tutor and its learners: {log_size(demo.audit.log)}. The audit saw only the "
        "log. The simulator knows what each other way of choosing would really have done."
    )
    yield Heading("Is the tutor choosing good questions?")
    yield from _beside_truth(demo.audit, demo.of_method("default"))
    yield f"{advise(demo.audit).headline}."
    yield Heading("The paper's method, on the same log")
    yield from _beside_truth(demo.paper_audit, demo.of_method("paper"))
    yield (
        "It cannot see a tutor that reacts to a learner's history with an item. Its easiest and "
        "hardest items are its own model's, so their truths differ from those above."
    )
    yield Heading("When has a learner answered enough?")
    yield f"Mastery here means {demo.comparison.standard}. {headline(demo.comparison)}"
    if demo.files:
        yield "Open the reports in a browser. The last file is the fitted mastery rule."
        yield Command("\n".join(map(str, demo.files)))
    yield "Then try your own log:"
    yield Command("tutorlens audit YOUR-LOG.csv -o report")


def _beside_truth(result: AuditResult, records: Sequence[Record]) -> Iterator[Table]:
    for reward in dict.fromkeys(one["reward"] for one in records):
        rows = [
            [
                one["policy"],
                one["verdict"],
                lift_text(result, one),
                *lift_figures(result, one, _TRUTH),
                "yes" if one["covered"] else "NO",
            ]
            for one in records
            if one["reward"] == reward
        ]
        unit = unit_of(result, reward).removesuffix(" a question")
        columns = ["Verdict", f"Lift (range), {unit}", "Truth", "In range"]
        yield Table([reward_title(result, reward), *columns], rows, labels=2)
