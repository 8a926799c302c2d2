"""The tree of topics, concepts and items. It needs no array library, so a live model can use it."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, Self

from pydantic import model_validator

from tutorlens.stored import Stored

Entry = tuple[str, str, str | None]
"""A topic, an item and its concept."""


class TopicItems(Stored):
    items: tuple[str, ...]
    concepts: tuple[str | None, ...]
    """One for each item."""

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        if len(self.concepts) != len(self.items) or len(set(self.items)) != len(self.items):
            raise ValueError("there must be one concept for each item, and no item twice")
        return self


class Catalogue(Stored):
    """Nodes are numbered: the root as 0, then topics, concepts and items, each topic by topic."""

    topics: dict[str, TopicItems]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        ordered = sorted(entries, key=lambda entry: entry[:2])
        topics = {}
        for topic, own in groupby(ordered, key=lambda entry: entry[0]):
            _, items, concepts = zip(*own, strict=True)
            topics[topic] = TopicItems.model_construct(items=items, concepts=concepts)
        return cls.model_construct(topics=topics)

    def entries(self) -> Iterator[Entry]:
        for topic, own in self.topics.items():
            for item, concept in zip(own.items, own.concepts, strict=True):
                yield topic, item, concept

    @cached_property
    def topic_nodes(self) -> dict[str, int]:
        return {topic: node for node, topic in enumerate(self.topics, 1)}

    @cached_property
    def concept_nodes(self) -> dict[tuple[str, str], int]:
        found = dict.fromkeys(
            (topic, concept) for topic, _, concept in self.entries() if concept is not None
        )
        return {key: node for node, key in enumerate(found, 1 + len(self.topics))}

    @cached_property
    def first_item_node(self) -> int:
        return 1 + len(self.topics) + len(self.concept_nodes)

    @cached_property
    def spans(self) -> dict[str, range]:
        """Each topic's items, as places among all items."""
        spans, first = {}, 0
        for topic, own in self.topics.items():
            spans[topic] = range(first, first + len(own.items))
            first += len(own.items)
        return spans

    @cached_property
    def places(self) -> dict[tuple[str, str], int]:
        """Each (topic, item)'s place among all items."""
        return {entry[:2]: place for place, entry in enumerate(self.entries())}

    @cached_property
    def paths(self) -> list[tuple[int, int, int, int]]:
        """For each item, its nodes from the root down. The concept's is -1 where it has none."""
        return [
            (0, self.topic_nodes[topic], self.concept_nodes.get((topic, concept or ""), -1), node)
            for node, (topic, _, concept) in enumerate(self.entries(), self.first_item_node)
        ]

    @cached_property
    def path_array(self) -> Any:
        import numpy as np

        return np.array(self.paths, np.int32).reshape(-1, 4)

    @property
    def nodes(self) -> int:
        return self.first_item_node + sum(map(len, self.spans.values()))

    def nearest_node(self, topic: str, item: str | None = None, concept: str | None = None) -> int:
        """The item's own node, or else that of the closest group that is known."""
        own = self.item_node(topic, item or "") or self.concept_nodes.get((topic, concept or ""))
        return own or self.topic_nodes.get(topic, 0)

    def item_node(self, topic: str, item: str) -> int | None:
        """Under a topic that is not known, such as none, an item is known by its name alone."""
        if topic not in self.topics and len(homes := self.topics_of_items.get(item, [])) == 1:
            topic = homes[0]
        place = self.places.get((topic, item))
        return None if place is None else self.first_item_node + place

    @cached_property
    def topics_of_items(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for topic, item, _ in self.entries():
            found.setdefault(item, []).append(topic)
        return found
