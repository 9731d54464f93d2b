"""Counts, for all nodes at once, things that are tied to nodes by a name or a selector."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import repeat
from typing import Generic, TypeVar

import numpy as np

from moorage.cluster.arrays import Ints
from moorage.cluster.nodes import Nodes
from moorage.objects.selectors import NodeSelector

T = TypeVar("T", bound=Hashable)


class ByName:
    """A number for each node name, whether or not such a node exists yet."""

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self._column: tuple[int, Ints] | None = None
        """By row, as of a position in the log of nodes."""
        self._changed: set[str] = set()

    def add(self, name: str, change: int) -> None:
        if value := self.values.get(name, 0) + change:
            self.values[name] = value
        else:
            self.values.pop(name, None)
        if self._column is not None:
            self._changed.add(name)
            if len(self._changed) > len(self._column[1]):
                self._column = None

    def of(self, nodes: Nodes) -> Ints:
        table = nodes.cluster.nodes
        position, column = self._column or (0, None)
        rows = table.node_log.since(position)
        if column is None or len(column) != table.size or rows is None or len(rows) > table.size:
            column = np.fromiter(map(self.values.get, table.names, repeat(0)), np.int64, table.size)
        else:
            for row in (*rows, *(table.row_of[name] for name in self._changed if name in table.row_of)):
                column[row] = self.values.get(table.names[row], 0)
        self._column = (table.node_log.position, column)
        self._changed.clear()
        return column[nodes.index]


class Coverage(Generic[T]):
    """Items that each reach some nodes. Most name values of one label, and are filed by those, so that thousands of
    local volumes cost one lookup and not a selector each."""

    def __init__(self, items: Iterable[tuple[T, NodeSelector | None]] = ()) -> None:
        self.items: dict[T, NodeSelector | None] = {}
        self._pinned: dict[str, dict[str, dict[T, None]]] = {}
        self._others: dict[NodeSelector | None, dict[T, None]] = {}
        for item, selector in items:
            self.add(item, selector)

    def add(self, item: T, selector: NodeSelector | None) -> None:
        """With no selector, the item reaches every node."""
        self.items[item] = selector
        if pin := _pin(selector):
            for value in pin[1]:
                self._pinned.setdefault(pin[0], {}).setdefault(value, {})[item] = None
        else:
            self._others.setdefault(selector, {})[item] = None

    def remove(self, item: T) -> None:
        selector = self.items.pop(item)
        if pin := _pin(selector):
            for value in pin[1]:
                _unfile(self._pinned[pin[0]], value, item)
        else:
            _unfile(self._others, selector, item)

    def count(self, nodes: Nodes) -> Ints:
        counts = np.zeros(len(nodes), np.int64)
        for key, by_value in self._pinned.items():
            label = nodes.cluster.nodes.labels[key]
            if len(nodes) == 1:
                counts += len(by_value.get(label.values[nodes.codes(label)[0]] or "", ())) * nodes.has_label(key)
            elif 8 * len(by_value) < len(label.values):
                by_code = np.zeros(len(label.values), np.int64)
                for value in by_value.keys() & label.code_of.keys():
                    by_code[label.code_of[value]] = len(by_value[value])
                counts += by_code[nodes.codes(label)]
            else:
                filed = map(by_value.get, label.values, repeat(()))  # type: ignore[arg-type]
                counts += np.fromiter(map(len, filed), np.int64, len(label.values))[nodes.codes(label)]  # type: ignore[arg-type]
        for selector, items in self._others.items():
            counts += len(items) * (1 if selector is None else nodes.matching(selector))
        return counts

    def reaching(self, node: Nodes) -> Iterator[T]:
        """The items that reach the one node in this view."""
        labels = node.node(0).metadata.labels
        for key, by_value in self._pinned.items():
            if key in labels:
                yield from by_value.get(labels[key], ())
        for selector, items in self._others.items():
            if selector is None or node.matching(selector)[0]:
                yield from items


def _pin(selector: NodeSelector | None) -> tuple[str, set[str]] | None:
    match selector.node_selector_terms if selector else ():
        case [term] if len(term.match_expressions) == 1 and not term.match_fields:
            (expression,) = term.match_expressions
            if expression.operator == "In" and expression.values:
                return expression.key, set(expression.values)
    return None


K = TypeVar("K")


def _unfile(files: dict[K, dict[T, None]], key: K, item: T) -> None:
    del files[key][item]
    if not files[key]:
        del files[key]
