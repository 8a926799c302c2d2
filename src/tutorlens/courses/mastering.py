"""A mastery rule in a rollout, stepped as a course would step it live."""

import numpy as np

from tutorlens.mastery.rule import Rule
from tutorlens.model import equations as eq
from tutorlens.model.batch import Learners
from tutorlens.model.sequences import Mask, Places


class RuleStops:
    """Stops each of some learners once the rule has decided. It serves one rollout."""

    def __init__(self, rule: Rule, topic: str, learners: int) -> None:
        self.rule, self.topic, self.states = rule, topic, [rule.start(topic)] * learners

    def __call__(self, learners: Learners, who: Places) -> Mask:
        if not learners.records[0, 0, eq.SHOWN]:
            return np.zeros(len(who), bool)
        each, last = np.arange(len(who)), learners.field(eq.ITEM, eq.STEP).argmax(axis=1)
        records = learners.records[each, learners.slots[each, last, eq.ITEM]]
        catalogue, places = learners.model.catalogue, learners.items[each, last]
        names, first = catalogue.topics[self.topic].items, catalogue.spans[self.topic].start
        luckies = learners.model.item_traits[places, eq.LUCKY]
        for one, place, record, lucky in zip(who, places, records.tolist(), luckies, strict=True):
            self.states[one] = self.rule.step(
                self.states[one],
                names[place - first],
                record[eq.LAST] > 0 if record[eq.LAST] else None,
                options=round(1 / lucky) if lucky > 0.05 else 0,
                time=max(record[eq.SHOWN_AT], 0) if learners.model.timed else None,
            )
        return np.array([self.states[one].decision != "continue" for one in who])

    @property
    def mastered(self) -> Mask:
        return np.array([state.decision == "mastered" for state in self.states])
