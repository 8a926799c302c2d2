"""Where one learner stands in one topic."""

import json
from dataclasses import dataclass
from typing import Any, Literal

Decision = Literal["continue", "mastered", "not_yet"]
DECISIONS: tuple[Decision, ...] = ("continue", "mastered", "not_yet")
CONTINUE, MASTERED, NOT_YET = range(3)


@dataclass(frozen=True, slots=True)
class State:
    """What `Rule.start` and `Rule.step` give. `Rule.read_state` reads it back from JSON."""

    kind: str
    topic: str
    questions: int
    decision: Decision
    probability: float
    """The probability of mastery."""
    reason: str
    evidence: tuple[float, ...]
    """The answers so far, summed up in the way of this kind of rule. Always finite."""
    fit: str | None = None
    """A digest of the rule that made it. States stored by release 0.1 have none."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "topic": self.topic,
            "questions": self.questions,
            "decision": self.decision,
            "probability": self.probability,
            "reason": self.reason,
            "evidence": list(self.evidence),
            "fit": self.fit,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)
