"""Array arithmetic on would-be victims, which are given as slots of the pod table, sorted by node."""

import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.cluster import Cluster
from moorage.objects.policy import PodDisruptionBudget


def group_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def rank_in_group(keys: Ints) -> Ints:
    """Each entry's position within its run of equal keys."""
    starts = group_starts(keys)
    return np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))


def over_budget(cluster: Cluster, slots: Ints) -> Mask:
    """The pods that would exceed a disruption budget, were each node's pods evicted in the order given."""
    violating = np.zeros(len(slots), np.bool_)
    if not cluster.all(PodDisruptionBudget):
        return violating
    rows, shapes = cluster.pods.column("row")[slots], cluster.pods.column("shape")[slots]
    by_shape = np.argsort(shapes, kind="stable")
    covered: dict[str, list[Ints]] = {}
    for positions in np.split(by_shape, group_starts(shapes[by_shape])[1:]):
        for budget in cluster.store.selecting(PodDisruptionBudget, cluster.census.shape(int(shapes[positions[0]]))):
            covered.setdefault(budget.key, []).append(positions)
    for key, groups in covered.items():
        budget, positions = cluster.all(PodDisruptionBudget)[key], np.sort(np.concatenate(groups))
        already = (cluster.pods.placed.get(f"{budget.namespace}/{name}") for name in budget.status.disrupted_pods)
        if spent := [placement.slot for placement in already if placement]:
            positions = positions[~np.isin(slots[positions], spent)]
        violating[positions] |= rank_in_group(rows[positions]) >= budget.status.disruptions_allowed
    return violating
