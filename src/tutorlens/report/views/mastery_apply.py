from collections.abc import Iterator

import polars as pl

from tutorlens.mastery.applying import ApplyResult
from tutorlens.report.blocks import Block, Heading, Table
from tutorlens.report.wording import topic_title

_SHOWN = 10


def blocks(result: ApplyResult) -> Iterator[Block]:
    titles = {one: topic_title(result.log, one) for one in result.decisions["topic"].unique()}
    decisions = result.decisions.with_columns(pl.col("topic").cast(pl.String).replace(titles))
    yield Heading("Mastery decisions")
    counts = (
        decisions.group_by("topic")
        .agg(
            pl.len(),
            *(
                (pl.col("decision") == one).sum().alias(one)
                for one in ("mastered", "not_yet", "continue")
            ),
            pl.col("questions").mean(),
        )
        .sort("topic")
    )
    yield Table(
        ["Topic", "Learners", "Mastered", "Not yet", "Continue", "Mean questions"],
        [
            [topic, *(f"{count:,}" for count in tallies), f"{questions:.1f}"]
            for topic, *tallies, questions in counts.iter_rows()
        ],
    )
    yield Table(
        ["Learner", "Topic", "Decision", "Questions", "Probability"],
        [
            [*names, str(questions), f"{probability:.3f}"]
            for *names, questions, probability in decisions.head(_SHOWN).iter_rows()
        ],
        labels=3,
    )
    if decisions.height > _SHOWN:
        yield f"The first {_SHOWN} of {decisions.height:,}. -o FILE or --json gives them all."
    if counts["continue"].sum():
        yield "Continue means that the learner's answers ended before the rule could decide."
    if result.unused:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in result.unused.items())
        yield f"Rows not used - {reasons}."
    yield from result.notes
