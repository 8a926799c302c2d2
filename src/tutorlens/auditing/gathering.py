"""Each topic's sums turned into records as they arrive, and then the pooled answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from tutorlens.auditing.estimators import estimates
from tutorlens.auditing.findings import Record, findings_of
from tutorlens.auditing.horizon import horizon_table
from tutorlens.auditing.result import AuditResult, SplitFinding, SweepFinding
from tutorlens.auditing.sentences import assumption, caveats, disagreements, topic_remarks
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.tally import Tally
from tutorlens.experiment.arms import ArmSums, arm_records
from tutorlens.log.answer_log import Origin

_DOUBTFUL_SHARE = 0.25
"""A pooled finding has no verdict where topics that can have none hold this share of its rows."""

_TABLES = ("topics", "skipped", "findings", "estimates", "splits", "sweep", "arms", "horizons")


class Gathering:
    def __init__(self, plan: Plan, *, choices: bool) -> None:
        self._plan = plan
        self._tables: dict[str, list[Any]] = {name: [] for name in _TABLES}
        self._pooled = Tally()
        self._doubtful_rows = Counter[str]()
        self._doubts: dict[str, str] = {}
        self._choices = choices

    def skip(self, topic: str, reason: str) -> None:
        self._tables["skipped"].append(self._size(topic) | {"reason": reason})

    def add(self, topic: str, facts: Mapping[str, Any] | str, tally: Tally) -> None:
        """`facts` are the topic's checks, or the reason why it could not be fitted."""
        if isinstance(facts, str):
            self.skip(topic, facts)
            return
        self._tables["topics"].append(self._size(topic) | dict(facts))
        doubts = facts.get("doubts", {})
        for reward, reason in doubts.items():
            self._doubtful_rows[reward] += self._size(topic)["rows"]
            self._doubts.setdefault(reward, reason)
        self._record(topic, tally, doubts)
        self._pooled += tally.for_pooling()

    def compare_arms(self, shards: Sequence[ArmSums]) -> None:
        """After the last topic."""
        self._tables["arms"] = arm_records(shards, [one["topic"] for one in self._tables["topics"]])

    def result(
        self, log: Mapping[str, Any], reading_notes: Sequence[str], origin: Origin
    ) -> AuditResult:
        plan, topics = self._plan, self._tables["topics"]
        notes = list(plan.notes)
        if topics:
            rows = sum(topic["rows"] for topic in topics)
            doubts = {
                reward: reason
                if len(topics) == 1
                else f"Much of the log cannot support it. In one topic: {reason}"
                for reward, reason in self._doubts.items()
                if self._doubtful_rows[reward] > _DOUBTFUL_SHARE * rows
            }
            self._record(None, self._pooled, doubts)
            notes = [*caveats(plan), *topic_remarks(topics), *notes]
        pooled = [finding for finding in self._tables["findings"] if finding["topic"] is None]
        settings = asdict(
            replace(plan.settings, policies=plan.asked, rewards=[one.name for one in plan.rewards])
        )
        return AuditResult(
            log=log,
            settings=settings,
            rewards={one.name: {"label": one.label, "unit": one.unit} for one in plan.rewards},
            disagreements=tuple(disagreements(pooled, plan)),
            assumption=assumption(plan, topics),
            notes=tuple(notes),
            reading_notes=tuple(reading_notes),
            origin=origin,
            choices=self._choice_table() if self._choices else None,
            **{name: tuple(records) for name, records in self._tables.items()},
        )

    def _size(self, topic: str) -> Record:
        census = self._plan.census
        practice = census.by_topic[topic]["practice"]
        return {
            "topic": topic,
            "rows": int(practice.sum()),
            "items": int((practice > 0).sum()),
            "learners": census.learners.get(topic, 0),
        }

    def _record(self, topic: str | None, tally: Tally, doubts: Mapping[str, str]) -> None:
        plan = self._plan
        names = [policy.name for policy in plan.policies]
        findings = list(findings_of(topic, tally, plan, doubts))
        horizons = horizon_table(tally.horizons, tally.path_weights, names)
        records: dict[str, list[Any]] = {
            "findings": findings,
            "estimates": [{"topic": topic} | one for one in estimates(tally.estimators, names)],
            "splits": [
                SplitFinding(by=str(plan.settings.by), group=split, **finding)
                for split in sorted(split for split in tally.learners if split is not None)
                for finding in findings_of(topic, tally, plan, doubts, split)
            ],
            "horizons": [{"topic": topic} | one for one in horizons],
        }
        records = {
            name: [one for one in table if one["policy"] in plan.asked]
            for name, table in records.items()
        }
        records["sweep"] = [
            SweepFinding(target=float(policy.removeprefix("target:")), **finding)
            for policy in plan.swept
            for finding in findings
            if finding.policy == policy
        ]
        for name, table in records.items():
            self._tables[name] += table

    def _choice_table(self) -> pl.DataFrame:
        if not self._pooled.choices:
            return pl.DataFrame(
                schema={"row": pl.Int64, "policy": str, "item": str, "probability": float}
            )
        return pl.concat(self._pooled.choices).sort("row", maintain_order=True)
