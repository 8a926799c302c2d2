from collections.abc import Iterator

from tutorlens.report.blocks import Block, Heading
from tutorlens.simulation.simulator import Simulation


def blocks(result: Simulation) -> Iterator[Block]:
    settings, log = result.settings, result.to_dict()["log"]
    tutor = f"the {settings.tutor} tutor"
    if settings.later_tutor:
        tutor += f", then the {settings.later_tutor} tutor"
    yield Heading("Simulated log")
    yield (
        f"{log['rows']:,} answers by {log['learners']:,} learners ({settings.learners}) to "
        f"{log['items']:,} items in {log['topics']} topic{'s' * (log['topics'] > 1)}, chosen by "
        f"{tutor}. {log['accuracy']:.1%} are right, and the median takes "
        f"{log['median_response_time']:.1f} s. The seed is {settings.seed}."
    )
