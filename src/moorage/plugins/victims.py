"""Array arithmetic on would-be victims, which are given as slots of the pod table, sorted by node."""

import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.cluster import Cluster
from moorage.cluster.shape import PodInfo
from moorage.framework.filtering import passing, views
from moorage.framework.profile import Profile
from moorage.objects.policy import PodDisruptionBudget


def group_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def rank_in_group(keys: Ints) -> Ints:
    """Each entry's position within its run of equal keys."""
    starts = group_starts(keys)
    return np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))


def reprieve(profile: Profile, pod: PodInfo, slots: Ints, turn: Ints) -> Mask:
    """With all `slots` removed, puts back those that the pod can live with, and returns the rest.

    `turn` gives each its round, of which no two on a node may have the same.
    """
    rows, removed = profile.cluster.pods.column("row")[slots], np.ones(len(slots), np.bool_)
    for round_ in range(int(turn.max()) + 1):
        tried = np.flatnonzero(turn == round_)
        removed[tried] = False
        for nodes in views(profile, pod, rows[tried], slots[removed]):
            removed[tried] |= ~passing(profile, pod, nodes)
    return removed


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
