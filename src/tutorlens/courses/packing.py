"""A tuned schedule as a policy file."""

from collections.abc import Sequence
from itertools import groupby

from tutorlens.courses.course import Course
from tutorlens.courses.search import Tuning
from tutorlens.model.catalogue import Catalogue
from tutorlens.model.learner_model import LearnerModel
from tutorlens.policies.schedule import SITUATIONS, SLOPES
from tutorlens.policies.selector import Forecast, ItemPolicy, Prerequisite, Selector, TopicPolicy


def as_file(
    tuning: Tuning,
    courses: Sequence[Course],
    model: LearnerModel,
    forecast: Forecast,
    description: tuple[str, ...],
) -> Selector:
    """Of the model it keeps only what predicts."""
    form = model.forms[0].model_copy(update={"errors": {}, "share": 1.0})
    return Selector(
        description=description,
        forecast=forecast,
        explore=tuning.explore,
        table=dict(zip(SITUATIONS, tuning.table.tolist(), strict=True)),
        slopes=dict(zip(SLOPES, tuning.slopes.tolist(), strict=True)),
        topics={
            topic: _topic(topic, list(pools), tuning, model.catalogue)
            for topic, pools in groupby(courses, lambda course: course.topic)
        },
        model=model.model_copy(update={"forms": (form,), "correction": None}),
    )


def _topic(topic: str, pools: list[Course], tuning: Tuning, catalogue: Catalogue) -> TopicPolicy:
    listed, first = catalogue.topics[topic], catalogue.spans[topic].start
    items = {
        name: ItemPolicy(concept=concept, pool=None)
        for name, concept in zip(listed.items, listed.concepts, strict=True)
    }
    prerequisites = []
    for pool, course in enumerate(pools):
        names = [listed.items[place - first] for place in course.items]
        for at, name in enumerate(names):
            items[name] = ItemPolicy(
                appeal=tuning.appeal[course.items[at]].tolist(),
                concept=items[name].concept,
                pool=None if course.retired[at] else pool,
                studied_first=bool(course.studied_first[at]),
                earliest=int(course.earliest[at]),
            )
        prerequisites += [
            Prerequisite(
                items=tuple(names[at] for at in gate.items),
                needed=tuple(names[at] for at in gate.needed),
                least=gate.least.tolist(),
            )
            for gate in course.gates
        ]
    return TopicPolicy(repeats=pools[0].repeats, items=items, prerequisites=tuple(prerequisites))
