"""Placed pods in tables by turn and row, so that one pod of every node is a slice; and a delta that removes them."""

import numpy as np

from moorage.cluster.arrays import Floats, Ints, Mask, Numbers
from moorage.cluster.cluster import Cluster
from moorage.cluster.delta import Delta, counted
from moorage.cluster.tally import Tally
from moorage.objects.quantity import MAX_AMOUNT, PODS


class Lineup:
    """Each table has 0 beyond the end of a node's line. Drop a node whose pods have changed before reading it."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.lengths: Ints = np.zeros(cluster.nodes.size, np.int64)
        self.slots: Ints = np.zeros((0, cluster.nodes.size), np.int64)
        self.marked: Mask = self.slots > 0
        self._tables: dict[tuple[str, str], Ints] = {}
        """By the method of the pod table that gives the values, and its argument."""
        self._totals: dict[str, Ints] = {}

    @property
    def present(self) -> Mask:
        return np.arange(len(self.slots))[:, None] < self.lengths

    def column(self, name: str) -> Ints:
        """As `PodTable.column`."""
        return self._table("column", name)

    def request(self, resource: str) -> Ints:
        return self.column("placed") if resource == PODS else self._table("request", resource)

    def total(self, resource: str) -> Ints:
        """By row, what the whole line requests."""
        if resource not in self._totals:
            self._totals[resource] = _summed(self.request(resource))
        return self._totals[resource]

    def add(self, slots: Ints, turns: Ints, marked: Mask | bool = False) -> None:
        """For nodes that have no line. Each one's turns count from 0."""
        rows = self.cluster.pods.column("row")[slots]
        self._grow(int(turns.max()) + 1)
        np.add.at(self.lengths, rows, 1)
        self.slots[turns, rows], self.marked[turns, rows] = slots, marked
        for source, table in self._tables.items():
            table[turns, rows] = self._values(*source)[slots]
        rows = rows[turns == 0]
        for resource, total in self._totals.items():
            total[rows] = _summed(self.request(resource)[:, rows])

    def drop(self, rows: Mask) -> Ints:
        """Returns the slots that were there."""
        dropped = np.flatnonzero(rows & (self.lengths > 0))
        slots = self.slots[:, dropped][np.arange(len(self.slots))[:, None] < self.lengths[dropped]]
        for table in (self.lengths, self.slots, self.marked, *self._tables.values(), *self._totals.values()):
            table[..., dropped] = 0
        return slots

    def follow_nodes(self) -> None:
        self._grow(0)

    def _grow(self, turns: int) -> None:
        more = ((0, max(turns - len(self.slots), 0)), (0, self.cluster.nodes.size - len(self.lengths)))
        if more != ((0, 0), (0, 0)):
            self.lengths = np.pad(self.lengths, more[1])
            self.slots, self.marked = np.pad(self.slots, more), np.pad(self.marked, more)
            self._tables.clear()
            self._totals.clear()

    def _table(self, method: str, name: str) -> Ints:
        if (method, name) not in self._tables:
            self._tables[method, name] = self._values(method, name)[self.slots] * self.present
        return self._tables[method, name]

    def _values(self, method: str, name: str) -> Ints:
        return (self.cluster.pods.column if method == "column" else self.cluster.pods.request)(name)


def _summed(requests: Ints) -> Ints:
    total: Ints = np.minimum(requests.sum(0, np.float64), MAX_AMOUNT).astype(np.int64)
    return total


class Removal(Delta):
    """The pods of a line-up removed. They may be put back turn by turn, and the sums follow."""

    def __init__(self, lineup: Lineup) -> None:
        self._cluster, self._lineup, self._adds = lineup.cluster, lineup, False
        self._removed, self._turns = lineup.present, 0
        self._sums: dict[str | Tally, tuple[Numbers, Numbers]] = {}
        """What each pod counts for, and the net change by row."""

    def __getattr__(self, name: str) -> Numbers:
        """`slots`, `signs` and `rows`, which few filters read."""
        return getattr(Delta(self._cluster, removed=self._lineup.slots[self._removed]), name)  # type: ignore[no-any-return]

    def requested(self, resource: str) -> Ints:
        if resource not in self._sums:
            each, tried = self._lineup.request(resource), slice(self._turns)
            self._sums[resource] = (each, _summed(each[tried] * ~self._removed[tried]) - self._lineup.total(resource))
        return self._sums[resource][1]

    def count(self, tally: Tally) -> Floats:
        if tally not in self._sums:
            each = counted(tally, self._lineup.column("shape"))
            self._sums[tally] = (each, -(each & self._removed).sum(0, np.float64))
        return self._sums[tally][1]

    def put_back(self, turn: int) -> None:
        self._removed[turn], self._turns = False, turn + 1
        for each, by_row in self._sums.values():
            by_row += each[turn]

    def remove_again(self, turn: int, rows: Mask) -> None:
        self._removed[turn] = rows
        for each, by_row in self._sums.values():
            by_row -= each[turn] * rows
