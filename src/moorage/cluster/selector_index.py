"""Finds the selectors that match a set of labels without trying them all."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from moorage.objects.selectors import Selector

T = TypeVar("T", bound=Hashable)
Label = tuple[str, str]


class SelectorIndex(Generic[T]):
    """Files each item under labels of which any match must carry one. Those with no `In` rule are always tried."""

    def __init__(self) -> None:
        self._buckets: dict[Label | None, dict[T, Selector]] = {}
        self._anchors: dict[T, list[Label] | list[None]] = {}

    def __len__(self) -> int:
        return len(self._anchors)

    def add(self, item: T, selector: Selector) -> None:
        self.discard(item)
        choices = [[(r.key, value) for value in r.values] for r in selector.requirements if r.operator == "In"]
        anchors: list[Label] | list[None] = min(choices, key=self._crowding) if choices else [None]
        self._anchors[item] = anchors
        for anchor in anchors:
            self._buckets.setdefault(anchor, {})[item] = selector

    def discard(self, item: T) -> None:
        for anchor in self._anchors.pop(item, ()):
            del self._buckets[anchor][item]
            if not self._buckets[anchor]:
                del self._buckets[anchor]

    def matching(self, labels: Mapping[str, str]) -> list[T]:
        buckets = self._buckets
        if not buckets:
            return []
        return [
            item
            for anchor in (None, *labels.items())
            if anchor in buckets
            for item, selector in buckets[anchor].items()
            if selector.matches(labels)
        ]

    def _crowding(self, labels: list[Label]) -> int:
        return sum(len(self._buckets.get(label, ())) for label in labels)
