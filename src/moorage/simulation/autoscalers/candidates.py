"""Nodes that could be launched, as the rows of a table of their own, so that plugins can judge them all at once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from moorage.assemble import StockFilters
from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.cluster import Cluster
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.filtering import rejections
from moorage.framework.plugin import Filter
from moorage.objects.affinity import NodeAffinity
from moorage.objects.meta import ObjectMeta
from moorage.objects.node import HOSTNAME, ZONE, Node
from moorage.objects.pod import Pod, PodStatus
from moorage.objects.quantity import PODS
from moorage.objects.taints import Effect
from moorage.objects.workloads import DaemonSet
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.autoscalers.base import Context
from moorage.simulation.daemon_pods import daemon_pod, eligibility
from moorage.simulation.history import Launch


def passing(filters: Iterable[Filter], pod: PodInfo, nodes: Nodes) -> Mask:
    mask = nodes.full(True)
    for plugin in filters:
        for rejection in rejections(plugin, pod, nodes):
            mask &= ~rejection.nodes
    return mask


def named(node: Node, name: str) -> Node:
    return replace(node, metadata=replace(node.metadata, name=name, labels=node.metadata.labels | {HOSTNAME: name}))


def renamed(launch: Launch, name: str) -> Launch:
    return replace(launch, node=named(launch.node, name), pods=tuple(_moved(pod, name) for pod in launch.pods))


def _moved(pod: Pod, node: str) -> Pod:
    old, name = pod.metadata, f"{pod.name.removesuffix(f'-{pod.spec.node_name}')}-{node}"
    owners = tuple(replace(o, name=node, uid="") if o.kind == "Node" else o for o in old.owner_references)
    metadata = ObjectMeta(name, old.namespace, labels=old.labels, annotations=old.annotations, owner_references=owners)
    affinity = replace(pod.spec.affinity, node_affinity=NodeAffinity())
    return Pod(metadata, replace(pod.spec, node_name=node, affinity=affinity), PodStatus("Running"))


class Candidates:
    def __init__(self, nodes: Sequence[Node]) -> None:
        """Their names must differ. Row numbers are positions in `nodes`."""
        self.nodes, cluster = nodes, Cluster()
        for node in nodes:
            cluster.set_node(node)
        self.view = Nodes(cluster)
        self._filters = StockFilters(cluster).of_nodes
        self._admitted: dict[Hashable, Mask] = {}

    def admitting(self, pod: PodInfo, also: Sequence[Effect] = ()) -> Mask:
        """The rows whose labels and taints allow the pod. `also` are further effects that count as repelling."""
        key = pod.shape.node_affinity_key, pod.spec.tolerations, tuple(also)
        if key not in self._admitted:
            mask = passing(self._filters, pod, self.view)
            for tainted in self.view.untolerated(pod.spec.tolerations, also):
                mask &= ~tainted
            self._admitted[key] = mask
        return self._admitted[key]


class Room:
    """What candidates have left once today's DaemonSets run on them."""

    def __init__(self, candidates: Candidates, context: Context, static_pods: Iterable[Pod] = ()) -> None:
        """`static_pods` run on every candidate too."""
        self._view, parse = candidates.view, context.engine.cluster.shapes.parse
        self.daemons: list[tuple[PodInfo, Mask]] = [(parse(pod), self._view.full(True)) for pod in static_pods]
        """Each DaemonSet's pod, with the rows that would get one."""
        for workload in context.store.oldest_first(context.store.all(DaemonSet).values()):
            if (rows := eligibility(workload, self._view)[0]).any():
                with suppress(RefusedError):
                    pod = context.admission.pod(daemon_pod(workload, f"{workload.name}-to-come", ""))
                    self.daemons.append((parse(pod), rows))
        self._free: dict[str, Ints] = {}
        lost = tuple(context.history.lost_zones)
        self.reachable: Mask = ~np.isin(self._view.label(ZONE), lost) if lost else self._view.full(True)
        """The rows that are in no lost zone."""
        self.starting: Mask = self.free(PODS) >= 0
        """The rows that can hold their DaemonSet pods."""
        for resource in {resource for pod, _ in self.daemons for resource in pod.requests}:
            self.starting &= self.free(resource) >= 0

    def free(self, resource: str) -> Ints:
        if resource not in self._free:
            taken = (rows * (1 if resource == PODS else pod.requests.get(resource, 0)) for pod, rows in self.daemons)
            self._free[resource] = self._view.allocatable(resource) - sum(taken, np.int64(0))
        return self._free[resource]

    def holding(self, rows: Ints, needs: Mapping[str, int]) -> Ints:
        """Those of the rows that have room for all this."""
        for resource, amount in needs.items():
            rows = rows[self.free(resource)[rows] >= amount]
        return rows
