"""The order in which each node's would-be victims are reprieved. It is kept, and redone for the nodes that change."""

from itertools import zip_longest

import numpy as np

from moorage.cluster.arrays import Ints, Mask, grown
from moorage.cluster.cluster import Cluster
from moorage.cluster.delta import NO_SLOTS
from moorage.cluster.gangs import Gangs
from moorage.cluster.lineup import Lineup
from moorage.cluster.object_table import pods_selected_by
from moorage.objects.policy import PodDisruptionBudget
from moorage.plugins.gang_victims import GangVictims
from moorage.plugins.victims import rank_in_group

_READ = ("row", "priority", "start", "shape")
_MOST_KEPT = 3


def by_importance(cluster: Cluster, slots: Ints) -> Ints:
    """Node by node, the higher priority first and then the older."""
    column, slots = cluster.pods.column, np.sort(slots)
    return slots[np.lexsort((column("start")[slots], -column("priority")[slots], column("row")[slots]))]


class VictimOrder:
    """It finds what has changed by comparing its inputs with copies of them, so trials need not undo it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.lineup = Lineup(cluster)
        """Those that exceed a budget or break a gang come first. They are marked if they exceed a budget."""
        self._allowed: Mask = np.zeros(0, np.bool_)
        self._lined_up: Mask = np.zeros(0, np.bool_)
        self._columns: dict[str, Ints] = {name: np.zeros(0, np.int64) for name in _READ}
        self._budgets: dict[str, PodDisruptionBudget] = {}
        self._budgets_version = 0
        self._covered_by: dict[int, list[str]] = {}
        """By the number of a shape, the keys of its budgets."""
        self._disrupted: list[str] = []
        self._unsteady: Ints = NO_SLOTS
        """Rows whose order rests on more than is compared: what a gang can spare, or the names of their pods."""

    def distance(self, allowed: Mask) -> int:
        """The slots in which these would-be victims differ from its last."""
        return int(np.count_nonzero(grown(self._allowed, len(allowed)) != allowed))

    def missing(self, allowed: Mask) -> Ints:
        """Drops the nodes whose order may have changed, and returns the `allowed` victims that are not lined up."""
        pods, gangs = self._cluster.pods, self._cluster.listener(Gangs)
        self.lineup.follow_nodes()
        stale = self._rebudgeted()
        stale[self._changed_rows(allowed)] = stale[self._unsteady] = True
        unsteady = pods.among(self._disrupted)
        self._unsteady = pods.column("row")[unsteady | (gangs.numbers() > 0) if gangs.key_of else unsteady]
        stale[self._unsteady] = True
        self._lined_up[self.lineup.drop(stale)] = False
        return np.flatnonzero(self._allowed & ~self._lined_up)

    def add(self, slots: Ints, gangs: GangVictims | None) -> None:
        """Give all the would-be victims of some nodes."""
        slots = by_importance(self._cluster, slots)
        rows, violating = self._cluster.pods.column("row")[slots], self._over_budget(slots)
        order = np.lexsort((*((~gangs.breaking(slots),) if gangs else ()), ~violating, rows))
        self.lineup.add(slots[order], rank_in_group(rows), violating[order])
        self._lined_up[slots] = True

    def _over_budget(self, slots: Ints) -> Mask:
        """The pods that would exceed a disruption budget, were each node's pods evicted in the order given."""
        pods, violating = self._cluster.pods, np.zeros(len(slots), np.bool_)
        if not self._budgets:
            return violating
        shapes, of_slot = np.unique(pods.column("shape")[slots], return_inverse=True)
        numbers: dict[str, int] = {}
        covering = [[numbers.setdefault(key, len(numbers)) for key in self._covering(n)] for n in shapes.tolist()]
        budgets = [self._budgets[key] for key in numbers]
        # One entry for each pair of a pod and a budget that covers it.
        table = np.array([*zip_longest(*covering, fillvalue=-1)], np.int64).reshape(-1, len(shapes)).T[of_slot]
        positions, owners = (table >= 0).nonzero()[0], table[table >= 0]
        for number, budget in enumerate(budgets):
            if names := budget.status.disrupted_pods:  # it has counted their evictions already
                counted = pods.among(f"{budget.namespace}/{name}" for name in names)[slots[positions]]
                kept = ~counted | (owners != number)
                positions, owners = positions[kept], owners[kept]
        order = np.argsort(owners, kind="stable")
        positions, owners = positions[order], owners[order]
        allowed = np.array([budget.status.disruptions_allowed for budget in budgets], np.int64)
        ranks = rank_in_group(owners * self._cluster.nodes.size + pods.column("row")[slots[positions]])
        violating[positions[ranks >= allowed[owners]]] = True
        return violating

    def _covering(self, shape: int) -> list[str]:
        if shape not in self._covered_by:
            if len(self._covered_by) > len(self._allowed):  # shapes come and go
                self._covered_by.clear()
            budgets = self._cluster.objects.selecting(PodDisruptionBudget, self._cluster.tallies.shape(shape))
            self._covered_by[shape] = [budget.key for budget in budgets]
        return self._covered_by[shape]

    def _changed_rows(self, allowed: Mask) -> Ints:
        pods, size = self._cluster.pods, len(self._cluster.pods.slots)
        if size > len(self._allowed):
            self._allowed, self._lined_up = grown(self._allowed, size), grown(self._lined_up, size)
            self._columns = {name: grown(copy, size) for name, copy in self._columns.items()}
        differs = allowed != self._allowed
        for name, copy in self._columns.items():
            differs |= pods.column(name) != copy
        changed = np.flatnonzero(differs)
        left = self._columns["row"][changed[self._allowed[changed]]]
        for name, copy in self._columns.items():
            copy[changed] = pods.column(name)[changed]
        self._allowed = allowed
        return np.concatenate((left, self._columns["row"][changed[allowed[changed]]]))

    def _rebudgeted(self) -> Mask:
        """The rows where a budget that has changed could be exceeded, before or after."""
        cluster, size = self._cluster, self._cluster.nodes.size
        rows = np.zeros(size, np.bool_)
        if (version := cluster.objects.versions[PodDisruptionBudget]) == self._budgets_version:
            return rows
        before, now = self._budgets, dict(cluster.all(PodDisruptionBudget))
        self._budgets, self._budgets_version = now, version
        self._disrupted = [f"{b.namespace}/{name}" for b in now.values() for name in b.status.disrupted_pods]
        if _selectors(before) != _selectors(now):
            self._covered_by.clear()
        for one, other in ((before, now), (now, before)) if self.lineup.lengths.any() else ():
            for budget in (budget for key, budget in one.items() if other.get(key) is not budget):
                covered = cluster.tallies.matching(pods_selected_by(budget)).by_row(size)[:size]
                rows |= covered > max(budget.status.disruptions_allowed, 0)
        return rows


def _selectors(budgets: dict[str, PodDisruptionBudget]) -> dict[str, object]:
    return {key: budget.spec.selector for key, budget in budgets.items()}


class VictimOrders:
    """Preemptors of different priorities have different victims, and may take turns, so a few orders are kept."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._kept: list[VictimOrder] = []

    def nearest(self, allowed: Ints) -> tuple[VictimOrder, Ints]:
        """An order for these would-be victims, and those of them that it has yet to line up."""
        mask = np.zeros(len(self._cluster.pods.slots), np.bool_)
        mask[allowed] = True
        order = min(self._kept, key=lambda kept: kept.distance(mask), default=None)
        if order is None or (len(self._kept) < _MOST_KEPT and 4 * order.distance(mask) > self._cluster.nodes.size):
            self._kept.append(order := VictimOrder(self._cluster))
        return order, order.missing(mask)
