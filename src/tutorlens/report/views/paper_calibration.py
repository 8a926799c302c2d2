"""Where the threshold came from, and then the rule."""

from collections.abc import Iterator

from tutorlens.mastery.paper.calibrating import Calibration
from tutorlens.report.blocks import Block, Heading
from tutorlens.report.views import paper_solution


def blocks(calibration: Calibration) -> Iterator[Block]:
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
    yield from paper_solution.blocks(calibration.solution)
