import shlex
from collections.abc import Iterator

from tutorlens.report.blocks import Block, Heading, Table
from tutorlens.report.views import simulation
from tutorlens.simulation.simulator import TrueValues


def blocks(result: TrueValues) -> Iterator[Block]:
    yield from simulation.blocks(result.simulation)
    findings = result.findings
    if len(result.simulation.topics) == 1:
        findings = findings.drop_nulls("topic")
    if len(findings):
        figures = {"deployed": ".4f", "value": ".4f", "lift": "+.4f", "rows": ","}
        if findings["standard_error"].sum():
            figures["standard_error"] = ".4f"
        yield Heading("True values")
        yield Table(
            ["topic", "policy", "reward", *(name.replace("_", " ") for name in figures)],
            [
                [row["topic"] or "all", row["policy"], row["reward"]]
                + [
                    "-" if row[key] is None else format(row[key], how)
                    for key, how in figures.items()
                ]
                for row in findings.iter_rows(named=True)
            ],
            labels=3,
        )
        span = "the next item" if result.horizon == 1 else f"up to {result.horizon} items"
        yield f"A value is the mean reward had the policy chosen {span} from each logged row."
    if result.prerequisites_file:
        yield f"The curriculum's prerequisites are in {result.prerequisites_file}."
    if result.log_file:
        yield f"Wrote {result.log_file} and {result.truth_file}. To score a policy's choices:"
        yield f"tutorlens simulate --truth {shlex.quote(str(result.truth_file))} --score CHOICES"
