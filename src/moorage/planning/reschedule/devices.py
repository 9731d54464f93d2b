"""Clearings that free devices. A claim outlives its pod, so a delta cannot show these: each node takes a trial."""

from collections.abc import Iterable, Sequence, Set

import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.cluster import Cluster
from moorage.cluster.extended_resources import claims_devices
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import size
from moorage.framework.filtering import passing, screened, views
from moorage.framework.profile import Profile
from moorage.objects.devices import ResourceClaim
from moorage.planning.reschedule.clearing import Clearing
from moorage.simulation.controllers.resource_claim import claims_used, released

MOST_NODES = 20


def released_claims(cluster: Cluster, pod: PodInfo) -> list[ResourceClaim]:
    """The pod's claims once it is gone, without the devices that only it used."""
    claims = (cluster.get(ResourceClaim, key) for key in claims_used(pod.object))
    return [released(claim, pod.object) for claim in claims if claim]


def _vacate(cluster: Cluster, pod: PodInfo) -> None:
    cluster.remove_pod(pod.key)
    for claim in released_claims(cluster, pod):
        cluster.put(claim)


def device_clearings(profile: Profile, pod: PodInfo, among: Mask, staying: Set[str], *, urgent: bool) -> list[Clearing]:
    """Cheapest first, for those of the nodes in `among` where the fewest pods have claims."""
    cluster, table = profile.cluster, profile.cluster.pods
    slots = table.placed_below(pod.priority + 1)
    _, first, shapes = np.unique(table.column("shape")[slots], return_index=True, return_inverse=True)
    claiming = np.array([claims_devices(cluster, table.at(slot).pod) for slot in slots[first]], np.bool_)
    users = slots[claiming[shapes]]
    rows = table.column("row")
    counts = np.bincount(rows[users], minlength=len(among))
    spoiled = np.bincount(rows[users[table.among(staying)[users]]], minlength=len(among))
    order = np.lexsort((counts, spoiled))
    wanted = among & (counts > spoiled) & screened(profile, pod, Nodes(cluster))
    found = []
    for row in order[wanted[order]][:MOST_NODES]:
        node = cluster.nodes.names[row]
        others = [p for p in cluster.pods_on(node) if p.priority <= pod.priority and p.key not in staying]
        if victims := _fewest(profile, pod, row, others):
            priorities = [victim.priority for victim in victims]
            cost = (max(priorities), len(victims), sum(priorities)) if urgent else (0, len(victims), max(priorities))
            found.append(Clearing(node, victims, cost, closes=True))
    return sorted(found, key=lambda clearing: clearing.cost)


def _fewest(profile: Profile, pod: PodInfo, row: int, others: Sequence[PodInfo]) -> list[PodInfo]:
    """Takes pods off the node until the pod fits, then spares those that it can live with. Empty if it never fits."""
    cluster = profile.cluster

    def fits() -> bool:
        return all(passing(profile, pod, nodes).all() for nodes in views(profile, pod, np.array([row])))

    def fits_without(pods: Iterable[PodInfo]) -> bool:
        with cluster.trial():
            for other in pods:
                _vacate(cluster, other)
            return fits()

    victims = []
    with cluster.trial():
        for other in sorted(others, key=lambda p: (not claims_used(p.object), p.priority, p.key)):
            _vacate(cluster, other)
            victims.append(other)
            if fits():
                break
        else:
            return []
    for spared in victims[-2::-1]:
        if fits_without(rest := [victim for victim in victims if victim is not spared]):
            victims = rest
    return sorted(victims, key=size, reverse=True)
