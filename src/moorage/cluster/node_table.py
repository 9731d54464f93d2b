"""A row for each node, with its capacity, load and attributes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from moorage.cluster.arrays import Columns, Floats, Mask
from moorage.cluster.attributes import Attribute, Attributes
from moorage.cluster.changes import NodeChange, RowLog
from moorage.cluster.shape import Shape
from moorage.objects.node import Node, NodeCondition, NodeSpec
from moorage.objects.quantity import MAX_AMOUNT, PODS, Quantity, amount
from moorage.objects.taints import Effect, Taint

_BLANK = Node()
_Reader = Callable[[Any], Mapping[Any, str]]


class NodeTable:
    """Rows never move. A row outlives its node while pods still name it, and is then used again."""

    def __init__(self) -> None:
        self.size = 0
        self.count = 0
        """Rows that have a node."""
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.objects: list[Node | None] = []
        self.flags = Columns()
        self.allocatable = Columns()
        self.requested = Columns()
        self.labels: Attributes[str] = Attributes()
        self.annotations: Attributes[str] = Attributes()
        self.conditions: Attributes[str] = Attributes()
        self._images: Attributes[str] | None = None
        self.declared_features: Attributes[str] = Attributes()
        self.taints: Attributes[tuple[str, Effect]] = Attributes()
        self.taint_lists = Attribute()
        """Equal codes for nodes with the same taints in the same order."""
        self.node_log = RowLog()
        self.pod_log = RowLog()
        self.latest_load: tuple[int, dict[str, int] | None] = (0, None)
        """The last row in `pod_log`, and what was added there. None unless a pod came."""
        self._loads: list[dict[str, int]] = []  # exact, where the columns saturate
        self._free: list[int] = []
        self._capacities: dict[str, tuple[Floats, Mask | None]] = {}
        self._least_free: dict[str, int] = {}
        self._readers: list[tuple[NodeChange, Attributes[Any], Callable[[Node], Any], _Reader]] = [
            (NodeChange.LABELS, self.labels, attrgetter("metadata.labels"), dict),
            (NodeChange.ANNOTATIONS, self.annotations, attrgetter("metadata.annotations"), dict),
            (NodeChange.TAINTS, self.taints, attrgetter("spec.taints"), _taint_values),
            (NodeChange.CONDITIONS, self.conditions, attrgetter("status.conditions"), _statuses),
            (NodeChange.DECLARED_FEATURES, self.declared_features, attrgetter("status.declared_features"), _present),
        ]

    @property
    def images(self) -> Attributes[str]:
        """They outnumber all other attributes, so they are indexed only once someone asks."""
        if self._images is None:
            self._images = Attributes()
            self._images.fill((row, _image_sizes(node)) for row, node in enumerate(self.objects) if node)
        return self._images

    def get(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.objects[row]

    def capacity(self, resource: str) -> tuple[Floats, Mask | None]:
        """Allocatable as a divisor: 1 on the rows that have none, and if there are such rows, a mask of the others."""
        if resource not in self._capacities:
            allocatable = self.allocatable.get(resource, self.allocatable.zeros)[: self.size]
            present = allocatable > 0
            self._capacities[resource] = (np.maximum(allocatable, 1.0), None if present.all() else present)
        return self._capacities[resource]

    def free(self, row: int, resource: str) -> int:
        """What one node has left of a resource, without the cost of a view."""
        return int(self.allocatable.get(resource, self.allocatable.zeros)[row]) - self._loads[row].get(resource, 0)

    def least_free(self, resource: str) -> int:
        """If positive, an amount that every row has left. Pods that leave do not raise it, so all may have more."""
        least = self._least_free.get(resource)
        if least is None:
            columns = (table.get(resource, table.zeros)[: self.size] for table in (self.allocatable, self.requested))
            least = self._least_free[resource] = int(np.subtract(*columns).min(initial=MAX_AMOUNT))
        return least

    def claim(self, name: str) -> int:
        """The name's row, which is made if it has none."""
        row = self.row_of.get(name)
        if row is None:
            row = self.row_of[name] = self._free.pop() if self._free else self._append()
            self.names[row] = name
        return row

    def release(self, row: int) -> None:
        """Call when no pod names the row."""
        if self.objects[row] is None:
            del self.row_of[self.names[row]]
            self.names[row] = ""
            self._free.append(row)

    def set(self, row: int, node: Node | None) -> set[NodeChange]:
        """Stores or clears a row's node, and says what differs."""
        was = self.objects[row]
        old, new = was or _BLANK, node or _BLANK
        self.objects[row] = node
        changes = set()
        for change, attributes, field, read in self._readers:
            before, after = field(old), field(new)
            if before != after and (before := read(before)) != (after := read(after)):
                attributes.replace(row, before, after)
                changes.add(change)
        if old.status.images != new.status.images and (before := _image_sizes(old)) != (after := _image_sizes(new)):
            changes.add(NodeChange.IMAGES)
            if self._images is not None:
                self._images.replace(row, before, after)
        self._set_spec(row, old.spec, new.spec)
        if old.spec.unschedulable != new.spec.unschedulable:
            changes.add(NodeChange.TAINTS)
        if (had := old.allocatable) != (has := new.allocatable):
            for name in had:
                self.allocatable[name][row] = 0
            for name, quantity in has.items():
                self.allocatable[name][row] = _allocatable(name, quantity)
            self._capacities.clear()
            self._least_free.clear()
            changes.add(NodeChange.ALLOCATABLE)
        if (was is None) != (node is None):
            self.flags["exists"][row] = node is not None
            self.count += 1 if node else -1
            changes = {NodeChange.ADDED if node else NodeChange.REMOVED}
        if changes:
            self.node_log.append(row)
        return changes

    def fill(self, nodes: Collection[Node]) -> None:
        """As `claim` and `set` for each, a column at a time. The table must have no rows."""
        self.size = self.count = size = len(nodes)
        self.objects += nodes
        self.names += [node.metadata.name for node in nodes]
        self.row_of.update(zip(self.names, range(size), strict=True))
        self._loads += [{} for _ in nodes]
        self._resized()
        self.flags["exists"][:size] = 1
        for _, attributes, field, read in self._readers:
            attributes.fill((row, read(value)) for row, value in enumerate(map(field, nodes)) if value)
        for row, node in enumerate(nodes):
            self._set_spec(row, _BLANK.spec, node.spec)
        rooms = [node.allocatable for node in nodes]
        for name in dict.fromkeys(chain.from_iterable(rooms)):
            quantities = [room.get(name, 0) for room in rooms]
            amounts = {quantity: _allocatable(name, quantity) for quantity in set(quantities)}
            self.allocatable[name][:size] = [amounts[quantity] for quantity in quantities]
        self.node_log.extend(range(size))

    def hold_only(self, node: Node) -> None:
        """For a table of one node. Replacing it costs only the differences."""
        row = 0 if self.size else self._append()
        self.names[row], self.row_of = node.name, {node.name: row}
        self.set(row, node)

    def load(self, row: int, shape: Shape, sign: int) -> None:
        """Adds a pod's requests to a row, or takes them away."""
        totals, requested = self._loads[row], self.requested
        for name, value in shape.load.items():
            total = totals[name] = totals.get(name, 0) + sign * value
            requested[name][row] = total if total < MAX_AMOUNT else MAX_AMOUNT
        if sign > 0:
            for name, least in self._least_free.items():
                if least > 0 and (free := self.allocatable[name].item(row) - totals.get(name, 0)) < least:
                    self._least_free[name] = free
        elif not totals[PODS]:
            totals.clear()
        self.pod_log.append(row)
        self.latest_load = (row, shape.load if sign > 0 else None)

    def note_pods_changed(self, row: int) -> None:
        """In something other than their load."""
        self.pod_log.append(row)
        self.latest_load = (row, None)

    def load_all(self, rows: Sequence[int], shapes: Iterable[Shape]) -> None:
        """As `load` for each pod, but it writes each column once."""
        for row, shape in zip(rows, shapes, strict=True):
            totals = self._loads[row]
            for name, value in shape.load.items():
                totals[name] = totals.get(name, 0) + value
        for name in dict.fromkeys(chain.from_iterable(self._loads)):
            column = [totals.get(name, 0) for totals in self._loads]
            self.requested[name][: self.size] = [total if total < MAX_AMOUNT else MAX_AMOUNT for total in column]
        self._least_free.clear()
        self.pod_log.extend(rows)
        self.latest_load = (0, None)

    def _set_spec(self, row: int, old: NodeSpec, new: NodeSpec) -> None:
        if old.taints != new.taints:
            self.taint_lists.set(row, " ".join(map(str, new.taints)) or None)
        if old.unschedulable != new.unschedulable:
            self.flags["unschedulable"][row] = new.unschedulable

    def _append(self) -> int:
        self.names.append("")
        self.objects.append(None)
        self._loads.append({})
        self.size += 1
        self._resized()
        return self.size - 1

    def _resized(self) -> None:
        self._capacities.clear()
        self._least_free.clear()
        if self.size > len(self.flags.zeros):
            for columns in (self.flags, self.allocatable, self.requested):
                columns.reserve(self.size)


def _allocatable(resource: str, quantity: Quantity) -> int:
    """It saturates one lower than a request, so that a saturated request fits nowhere."""
    return min(amount(resource, quantity), MAX_AMOUNT - 1)


def _taint_values(taints: Iterable[Taint]) -> dict[tuple[str, Effect], str]:
    return {(taint.key, taint.effect): taint.value for taint in taints}


def _statuses(conditions: Iterable[NodeCondition]) -> dict[str, str]:
    return {condition.type: condition.status for condition in conditions}


def _present(names: Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(names, "")


def _image_sizes(node: Node) -> dict[str, str]:
    return {name: str(image.size_bytes) for image in node.status.images for name in image.names or ()}
