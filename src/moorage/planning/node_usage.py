"""What each node has and what is requested of it, before and after a change."""

from typing import Literal

import msgspec

from moorage.cluster.nodes import Nodes
from moorage.objects.node import ZONE, Node
from moorage.objects.quantity import CPU, MEMORY, PODS, is_extended
from moorage.planning.results import NodeChange, NodeUsage, Usage
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.changes import Effects

_ALWAYS_SHOWN = (CPU, MEMORY, PODS)


class NodeAmounts(msgspec.Struct, frozen=True):
    """The nodes at one moment, with allocatable and requested amounts by resource and row."""

    nodes: dict[str, Node]
    rows: dict[str, int]
    allocatable: dict[str, list[int]]
    requested: dict[str, list[int]]

    @classmethod
    def of(cls, simulated: SimulatedCluster) -> "NodeAmounts":
        cluster = simulated.engine.cluster
        view, resources = Nodes(cluster), (*_ALWAYS_SHOWN, *sorted(filter(is_extended, cluster.nodes.allocatable)))
        return cls(
            dict(simulated.objects(Node)),
            dict(cluster.nodes.row_of),
            {resource: view.allocatable(resource).tolist() for resource in resources},
            {resource: view.requested(resource).tolist() for resource in resources},
        )


def node_usage(before: NodeAmounts, after: NodeAmounts, effects: Effects | None = None) -> list[NodeUsage]:
    usages, changes = [], _changes(effects or Effects())
    for name, node in sorted((before.nodes | after.nodes).items()):
        row = after.rows[name] if name in after.nodes else None
        earlier = before.rows[name] if name in before.nodes else None
        known = before if row is None else after
        resources = {
            resource: Usage(
                allocatable,
                0 if row is None else after.requested[resource][row],
                0 if earlier is None or resource not in before.requested else before.requested[resource][earlier],
            )
            for resource, column in known.allocatable.items()
            if (allocatable := column[known.rows[name]]) or resource in _ALWAYS_SHOWN
        }
        state = "removed" if row is None else _state(node)
        usages.append(NodeUsage(name, node.metadata.labels.get(ZONE, ""), state, changes.get(name), resources))
    return usages


def _changes(effects: Effects) -> dict[str, NodeChange]:
    groups: dict[NodeChange, set[str]] = {
        "added": effects.added,
        "uncordoned": effects.uncordoned,
        "drained": effects.drained,
        "drain blocked": {pod.spec.node_name for pod, _ in effects.blocked},
        "lost": effects.lost,
        "removed": effects.removed,
    }
    return {name: change for change, names in groups.items() for name in names}


def _state(node: Node) -> Literal["ready", "cordoned", "not ready", "removed"]:
    for condition in node.status.conditions:
        if condition.type == "Ready" and condition.status != "True":
            return "not ready"
    return "cordoned" if node.spec.unschedulable else "ready"
