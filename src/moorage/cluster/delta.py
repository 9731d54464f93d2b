"""Many separate changes at once: each node judged as if only its own pods had been added or removed."""

from functools import cached_property

import numpy as np

from moorage.cluster.arrays import Floats, Ints, Mask, Numbers, read_only
from moorage.cluster.cluster import Cluster
from moorage.cluster.tally import Tally
from moorage.objects.quantity import MAX_AMOUNT, PODS

NO_SLOTS: Ints = np.empty(0, np.int64)


def counted(tally: Tally, shapes: Ints) -> Mask:
    """Whether the tally counts a pod with each of these shape numbers."""
    return np.isin(shapes, np.fromiter(tally.shapes, np.int64, len(tally.shapes)))


class Delta:
    """Nominated pods added and placed pods removed, given by their slots in the pod table."""

    def __init__(self, cluster: Cluster, added: Ints = NO_SLOTS, removed: Ints = NO_SLOTS) -> None:
        self._cluster = cluster
        self.slots = np.concatenate((added, removed))
        self.signs = np.concatenate((np.ones(len(added)), -np.ones(len(removed))))
        self.rows = cluster.pods.column("row")[self.slots]
        self._adds = len(added) > 0
        self._requested: dict[str, Ints] = {}

    def total(self, values: Numbers | int) -> Floats:
        """By row, the net change in something of which each pod in `slots` has `values`."""
        return np.bincount(self.rows, self.signs * values, self._cluster.nodes.size).astype(np.float64, copy=False)

    def requested(self, resource: str) -> Ints:
        if resource not in self._requested:
            each = 1 if resource == PODS else self._cluster.pods.request(resource)[self.slots]
            bounded = np.minimum(np.maximum(self.total(each), -MAX_AMOUNT), MAX_AMOUNT)
            self._requested[resource] = read_only(bounded.astype(np.int64))
        return self._requested[resource]

    def most_added(self, resource: str) -> int:
        """No node's requests rise by more."""
        if not self._adds:
            return 0
        by_row = self.requested(resource)
        return max(int(by_row.item(by_row.argmax())), 0)

    def count(self, tally: Tally) -> Floats:
        """By row, the net change in the pods that a tally counts."""
        return self.total(counted(tally, self._shapes))

    @cached_property
    def _shapes(self) -> Ints:
        return self._cluster.pods.column("shape")[self.slots]


class Combined(Delta):
    """Two deltas as they now stand, without summing either again."""

    def __init__(self, first: Delta, second: Delta) -> None:
        self._cluster, self._first, self._second = first._cluster, first, second

    def __getattr__(self, name: str) -> Numbers:
        """`slots`, `signs` and `rows`, which few filters read."""
        return np.concatenate((getattr(self._first, name), getattr(self._second, name)))

    def requested(self, resource: str) -> Ints:
        return self._first.requested(resource) + self._second.requested(resource)

    def most_added(self, resource: str) -> int:
        return self._first.most_added(resource) + self._second.most_added(resource)

    def count(self, tally: Tally) -> Floats:
        return self._first.count(tally) + self._second.count(tally)
