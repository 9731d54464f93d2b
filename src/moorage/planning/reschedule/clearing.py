"""For a pending pod, the pods that would have to leave each node. As in preemption, all nodes are judged at once."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from moorage.cluster.arrays import Floats, Ints
from moorage.cluster.gangs import Gangs
from moorage.cluster.lineup import Lineup
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.filtering import passing, views
from moorage.framework.profile import Profile
from moorage.plugins.gang_victims import GangVictims
from moorage.plugins.victims import group_starts, rank_in_group, reprieve


class Clearing(msgspec.Struct, frozen=True):
    node: str
    victims: list[PodInfo]
    """The largest first, since it has the fewest places to go. For a critical pod, a broken gang's others follow."""
    cost: tuple[float, ...]
    closes: bool = False
    """The node must take no pods meanwhile, as a nomination would not hold what they leave."""


def clearings(profile: Profile, pod: PodInfo, slots: Ints, moved: Iterable[str], *, urgent: bool) -> Iterator[Clearing]:
    """Cheapest first, with victims among `slots`. It may be read on after the cluster has changed.

    An `urgent` pod's victims may stay pending, so their priority counts before their number.
    """
    cluster, table = profile.cluster, profile.cluster.pods
    slots = on_curable_nodes(profile, pod, slots)
    if not len(slots):
        return
    rows, priorities, sizes = table.column("row"), table.column("priority"), _sizes(profile, pod, slots)
    gangs = GangVictims(cluster, pod) if cluster.listener(Gangs).key_of else None
    order = (sizes, -priorities) if urgent else (-priorities, sizes)
    slots = slots[np.lexsort((*(key[slots] for key in order), rows[slots]))]
    if gangs:
        slots = slots[np.lexsort((~gangs.breaking(slots), rows[slots]))]
    victims = _unreprieved(profile, pod, slots)
    if not len(victims):
        return

    starts = group_starts(rows[victims])
    ends, nodes = np.append(starts[1:], len(victims)), rows[victims[starts]]
    counts = ends - starts
    if gangs and urgent:
        counts = counts + gangs.further_victims(victims, table.column("placed"), cluster.nodes.size)[nodes].astype(
            np.int64
        )
    highest = np.maximum.reduceat(priorities[victims], starts)
    if urgent:
        costs = (highest, counts, np.add.reduceat(priorities[victims], starts))
    else:  # with one node there is no choice, and a DaemonSet has a pod like that for every node
        again = np.add.reduceat(table.among(moved if len(nodes) > 1 else ())[victims], starts)
        costs = (again, counts, highest)
    placements, names = list(table.slots), list(cluster.nodes.names)
    for best in np.lexsort((np.add.reduceat(sizes[victims], starts), *costs[::-1])):
        chosen = victims[starts[best] : ends[best]]
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")]
        leaving = (placements[slot] for slot in (gangs.completed(chosen) if gangs and urgent else chosen))
        yield Clearing(names[nodes[best]], [p.pod for p in leaving if p], tuple(float(cost[best]) for cost in costs))


def on_curable_nodes(profile: Profile, pod: PodInfo, slots: Ints) -> Ints:
    """The slots on nodes that would take the pod if all of them left."""
    if not len(slots):
        return slots
    column = profile.cluster.pods.column("row")
    cured = np.bincount(column[slots]) > 0
    rows = np.flatnonzero(cured)
    for nodes in views(profile, pod, rows, slots):
        cured[rows] &= passing(profile, pod, nodes)
    return slots[cured[column[slots]]]


def _unreprieved(profile: Profile, pod: PodInfo, slots: Ints) -> Ints:
    """Those that must leave, of slots that are sorted by node and then by who is put back first."""
    lineup, rows = Lineup(profile.cluster), profile.cluster.pods.column("row")[slots]
    lineup.add(slots, turns := rank_in_group(rows))
    return slots[reprieve(profile, pod, lineup, lineup.lengths > 0)[turns, rows]]


def _sizes(profile: Profile, pod: PodInfo, slots: Ints) -> Floats:
    """By slot, for these, the shares of what its node lacks for the pod that its leaving would free."""
    table, nodes = profile.cluster.pods, Nodes(profile.cluster)
    sizes = np.zeros(len(table.slots))
    for resource, amount in pod.requests.items():
        lacking = (amount - nodes.free(resource))[table.column("row")[slots]]
        sizes[slots] += table.request(resource)[slots] / np.maximum(lacking, 1) * (lacking > 0)
    return sizes
