"""The few nodes, present or to be added, from which the search for a pod's fixes starts."""

from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import msgspec
import numpy as np

from moorage.cluster.arrays import Floats, Ints, Mask
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.reasons import Code
from moorage.objects.node import HOSTNAME, Node
from moorage.objects.quantity import CPU, MEMORY
from moorage.planning.explain.fixes.nodes import UNWELL, set_node
from moorage.planning.explain.fixes.steps import LARGE, SMALL, FixStep, in_cluster
from moorage.planning.explain.grouping import shortfall
from moorage.planning.obstacles import Obstacle, obstacles
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.daemon_pods import target_node
from moorage.simulation.nodes import copy_of, drivers_of_copy

_MOST_PRESENT, _MOST_NEW = 16, 6
_LEFT_BEHIND = {Code.CORDONED, *UNWELL}
"""A new node does not inherit these from the node that it copies."""


class PartialFix(NamedTuple):
    """A node to get the pod onto, and the steps chosen so far."""

    node: str
    steps: tuple[FixStep, ...] = ()
    cost_to_come: float = 0
    """A guess at what the steps to come will cost."""


class PodObstacles(msgspec.Struct, frozen=True):
    """What keeps a pod off each node before anything is changed."""

    simulated: SimulatedCluster
    pod: PodInfo
    obstacles: list[Obstacle]
    """As the pod's own profile sees them; if it has none, as the first profile does."""

    @classmethod
    def of(cls, simulated: SimulatedCluster, pod: PodInfo) -> "PodObstacles":
        profiles = simulated.engine.profiles
        return cls(
            simulated, pod, obstacles(profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values())), pod)
        )


def closest_nodes(blocked: PodObstacles) -> Iterator[PartialFix]:
    """Of each sort of node, the one with the most room."""
    cluster, pod = blocked.simulated.engine.cluster, blocked.pod
    if pod.object.of_daemon_set and cluster.nodes.get(own := target_node(pod.object)):
        yield PartialFix(own)
        return
    nodes, masks = Nodes(cluster), [obstacle.rejection.nodes for obstacle in blocked.obstacles]
    for row in _one_of_each(nodes, pod, masks, [], shortfall(cluster, pod))[:_MOST_PRESENT]:
        yield PartialFix(cluster.nodes.names[row])


def new_nodes(blocked: PodObstacles) -> Iterator[PartialFix]:
    """Copies of the nodes that would come closest to fitting if they were empty and healthy."""
    simulated, pod = blocked.simulated, blocked.pod
    if pod.object.of_daemon_set:
        return
    nodes = Nodes(simulated.engine.cluster)
    inherited = (obstacle.rejection for obstacle in blocked.obstacles if obstacle.reason.code not in _LEFT_BEHIND)
    lasting = [rejection.nodes & np.logical_not(rejection.resolvable) for rejection in inherited]
    sizes = [nodes.allocatable(resource) for resource in (CPU, MEMORY)]
    lacking = np.zeros(len(nodes))
    for resource, amount in pod.requests.items():
        lacking += np.maximum(1 - nodes.allocatable(resource) / amount, 0)
    rows = _one_of_each(nodes, pod, lasting, sizes, lacking + nodes.unschedulable)
    # DaemonSet pods may fill a node that is only just large enough, so the largest is tried too.
    left = sum(lasting, np.zeros(len(nodes), np.int64))
    fewest = [row for row in rows if left[row] == left[rows[0]]]
    largest = [max(fewest, key=size.__getitem__) for size in sizes if fewest]
    runners_up = rows[len(fewest) : 2]
    for row in dict.fromkeys([*fewest[:_MOST_NEW], *largest, *runners_up]):
        original = nodes.node(row)
        (name,) = unused_names(simulated, original, 1)
        add = in_cluster(partial(add_copy, simulated, original, name))
        step = FixStep(f"add a node like {original.name}", "add a node", LARGE, add, adds_copy_of=original)
        yield PartialFix(name, (step,), SMALL * int(left[row]))


def _one_of_each(nodes: Nodes, pod: PodInfo, masks: list[Mask], more: list[Ints], distance: Floats) -> list[int]:
    """A row for each sort of node, with the fewest obstacles and the least distance first.

    Nodes are of one sort if they have the same obstacles and taints, and agree in the labels that the pod asks about.
    """
    table, spec = nodes.cluster.nodes, pod.spec
    terms = required.node_selector_terms if (required := spec.affinity.node_affinity.required) else ()
    keys = {*spec.node_selector, *(expression.key for term in terms for expression in term.match_expressions)}
    keys |= {rule.topology_key for rule in spec.topology_spread_constraints} | {t.topology_key for t in pod.shape.terms}
    columns = [*masks, *more, *map(nodes.domain, keys - {HOSTNAME}), *map(nodes.codes, table.taints.values())]
    rows = np.flatnonzero(nodes.exists)
    rows = rows[np.lexsort((distance[rows], sum(masks, np.zeros(len(nodes), np.int64))[rows]))]
    traits = np.array([np.zeros(len(nodes), np.int64), *columns])[:, rows]
    order = np.lexsort(traits)  # stable, so the best of each sort comes first
    first = np.ones(len(rows), np.bool_)
    first[1:] = np.diff(traits[:, order]).any(axis=0)
    chosen: list[int] = rows[np.sort(order[first])].tolist()
    return chosen


def unused_names(simulated: SimulatedCluster, original: Node, copies: int) -> list[str]:
    names = (f"{original.name}-new{number}" for number in count(1))
    return list(islice((name for name in names if name not in simulated.engine.cluster.nodes.row_of), copies))


def add_copy(simulated: SimulatedCluster, original: Node, name: str) -> None:
    """As `--add-nodes` does, but so that a trial can undo it."""
    for published in drivers_of_copy(simulated.store, original.name, name):
        simulated.engine.cluster.put(published)
    set_node(simulated, copy_of(original, name))
