"""A slot for each placed or nominated pod, with the columns that preemption sorts and sums."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from moorage.cluster.arrays import Columns, Ints, Mask
from moorage.cluster.shape import PodInfo

NOT_STARTED = 2**62
"""The start time of a pod that has none: later than any other."""


class Placement(msgspec.Struct, frozen=True):
    pod: PodInfo
    node: str
    row: int
    slot: int


class PodTable:
    def __init__(self) -> None:
        self.placed: dict[str, Placement] = {}
        """Bound and assumed pods, by key."""
        self.nominated: dict[str, Placement] = {}
        self.nominations_changed = 0
        """Rises whenever a nomination comes or goes."""
        self.on_row: dict[int, dict[str, Placement]] = {}
        """Both kinds."""
        self.priorities: dict[int, int] = {}
        """How many placed pods have each priority."""
        self.slots: list[Placement | None] = []
        self.columns = Columns()
        self.requests = Columns()
        self._free: list[int] = []
        self._unwritten: set[int] = set()

    def add(self, pod: PodInfo, node: str, row: int, *, nominated: bool) -> Placement:
        if not self._free:
            self._free.append(len(self.slots))
            self.slots.append(None)
        slot = self._free.pop()
        placement = self.slots[slot] = Placement(pod, node, row, slot)
        self.on_row.setdefault(row, {})[pod.key] = placement
        (self.nominated if nominated else self.placed)[pod.key] = placement
        if nominated:
            self.nominations_changed += 1
        else:
            self.priorities[pod.priority] = self.priorities.get(pod.priority, 0) + 1
        self._unwritten.add(slot)
        return placement

    def add_bound(self, pods: Sequence[PodInfo], rows: Iterable[int]) -> list[Placement]:
        """As `add` for each, in new slots."""
        slots = range(len(self.slots), len(self.slots) + len(pods))
        placements = list(map(Placement, pods, [pod.spec.node_name for pod in pods], rows, slots))
        self.slots += placements
        self._unwritten.update(slots)
        for placement in placements:
            pod = placement.pod
            self.placed[pod.key] = self.on_row.setdefault(placement.row, {})[pod.key] = placement
            self.priorities[pod.priority] = self.priorities.get(pod.priority, 0) + 1
        return placements

    def replace(self, old: Placement, pod: PodInfo) -> None:
        new = Placement(pod, old.node, old.row, old.slot)
        self.placed[pod.key] = self.on_row[old.row][pod.key] = self.slots[old.slot] = new
        self._unwritten.add(old.slot)

    def remove(self, placement: Placement) -> None:
        pod, row, slot = placement.pod, placement.row, placement.slot
        if self.nominated.pop(pod.key, None) is not None:
            self.nominations_changed += 1
        else:
            del self.placed[pod.key]
            self.priorities[pod.priority] -= 1
            if not self.priorities[pod.priority]:
                del self.priorities[pod.priority]
        del self.on_row[row][pod.key]
        if not self.on_row[row]:
            del self.on_row[row]
        self.slots[slot] = None
        self._free.append(slot)
        self._unwritten.add(slot)

    def at(self, slot: int) -> Placement:
        placement = self.slots[slot]
        assert placement is not None
        return placement

    def column(self, name: str) -> Ints:
        """By slot: `row`, `priority`, `start` (seconds), `shape` (its number), `placed` or `nominated` (0 or 1)."""
        self._write()
        return self.columns[name][: len(self.slots)]

    def request(self, resource: str) -> Ints:
        self._write()
        return self.requests.get(resource, self.requests.zeros)[: len(self.slots)]

    def among(self, keys: Iterable[str]) -> Mask:
        """By slot, whether one of these pods is placed there."""
        mask = np.zeros(len(self.slots), np.bool_)
        mask[[self.placed[key].slot for key in keys if key in self.placed]] = True
        return mask

    def placed_below(self, priority: int) -> Ints:
        """The slots of placed pods of lower priority."""
        if all(present >= priority for present in self.priorities):
            return np.empty(0, np.int64)
        return np.flatnonzero((self.column("priority") < priority) & (self.column("placed") > 0))

    def nominated_against(self, pod: PodInfo) -> Ints:
        """The slots of the other nominated pods that `pod` must leave room for."""
        slots = np.flatnonzero(self.column("nominated") > 0)
        slots = slots[self.column("priority")[slots] >= pod.priority]
        own = self.nominated.get(pod.key)
        return slots if own is None else slots[slots != own.slot]

    def _write(self) -> None:
        """Columns are filled in only when read, so that a cluster that never preempts never pays for them."""
        if not self._unwritten:
            return
        columns = self.columns
        columns.reserve(len(self.slots))
        self.requests.reserve(len(self.slots))
        stale = np.fromiter(self._unwritten, np.int64)
        for column in (*columns.values(), *self.requests.values()):
            column[stale] = 0
        taken = list(filter(None, map(self.slots.__getitem__, self._unwritten)))
        self._unwritten.clear()
        if not taken:
            return
        pods = [placement.pod for placement in taken]
        slots, shapes = np.array([placement.slot for placement in taken]), [pod.shape for pod in pods]
        columns["nominated"][slots] = nominated = [pod.key in self.nominated for pod in pods]
        columns["placed"][slots] = np.logical_not(nominated)
        columns["row"][slots] = [placement.row for placement in taken]
        columns["priority"][slots] = [pod.priority for pod in pods]
        columns["shape"][slots] = [shape.number for shape in shapes]
        starts = (pod.object.status.start_time for pod in pods)
        columns["start"][slots] = [int(start.timestamp()) if start else NOT_STARTED for start in starts]
        for name in {name for shape in set(shapes) for name in shape.requests}:
            self.requests[name][slots] = [shape.requests.get(name, 0) for shape in shapes]
