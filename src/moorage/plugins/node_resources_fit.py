"""NodeResourcesFit: a node must have room for the pod's requests, and is scored by how full it would be."""

from collections.abc import Hashable, Iterator
from functools import partial

from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.extended_resources import ExtendedResources
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import DEVICE_CLAIMS, PodInfo
from moorage.framework.events import ClusterEvent
from moorage.framework.plugin import Args, Filter, Handle, Score
from moorage.framework.reasons import Code, Reason
from moorage.framework.results import Rejection, Scores
from moorage.objects.quantity import PODS, in_one_unit, is_extended
from moorage.objects.requests import Amounts
from moorage.plugins.devices.scoring import NodesWithDevices
from moorage.plugins.resource_scoring import AllocationScorer, ScoringStrategy

_NO_POD_SLOT = Reason(Code.TOO_MANY_PODS, resource=PODS, amount=1)
_INSUFFICIENT = Code.INSUFFICIENT_RESOURCE  # looking up an enum's member is slow


class NodeResourcesFitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy()


class NodeResourcesFit(Filter, Score):
    args: NodeResourcesFitArgs
    reads = {NodeChange.ADDED, NodeChange.ALLOCATABLE, PodChange.REMOVED, PodChange.REQUESTS}
    node_local = reports_all = filters_by_requests = scores_by_requests = scores_in_range = True
    kubelet_check = "resources"

    def __init__(self, args: NodeResourcesFitArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._ignored = handle.extender_resources or args.ignored_resources  # as upstream, they are not merged
        self._scorer = AllocationScorer(args.scoring_strategy)
        self._devices = self.cluster.listener(ExtendedResources)

    def key(self, pod: PodInfo) -> Hashable | None:
        if pod.features & DEVICE_CLAIMS and (as_devices := self._devices.unchecked(pod)):
            # The cache does not hear of devices being taken.
            return None if self._scored_as_devices(pod) else (pod.shape.requests_key, as_devices)
        return pod.shape.requests_key

    def filter(self, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        for resource, amount in self._needs(pod).items():
            if nodes.all_have_free(resource, amount):
                continue
            allocatable = nodes.allocatable(resource)
            reason = _NO_POD_SLOT if resource == PODS else Reason(_INSUFFICIENT, (), resource, amount)
            refused = allocatable - nodes.requested(resource) < amount
            if pod.features & DEVICE_CLAIMS and resource in self._devices.unchecked(pod):
                refused &= allocatable > 0
            resolvable = (
                resource == PODS or not self.cluster.kubernetes.oversized_is_unresolvable or allocatable >= amount
            )
            yield Rejection(reason, refused, resolvable, partial(_shortfall, nodes, resource, amount))

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores:
        if pod.features & DEVICE_CLAIMS and (as_devices := self._scored_as_devices(pod)):
            nodes = NodesWithDevices(nodes, as_devices)
        return self._scorer(pod.shape.scored_requests, nodes)

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        """Whether the pod would fit on that node, were it to preempt all that it may and leave nominees their room."""
        pods, row = self.cluster.pods, self.cluster.nodes.row_of.get(event.node)
        if row is None:
            return False
        table = self.cluster.nodes
        lacking = {resource: amount - table.free(row, resource) for resource, amount in self._needs(pod).items()}
        for resource in self._devices.unchecked(pod) if pod.features & DEVICE_CLAIMS else ():
            if not Nodes(self.cluster, row).allocatable(resource)[0]:
                lacking.pop(resource, None)
        if pods.nominated or min(pods.priorities, default=pod.priority) < pod.priority:
            for key, other in pods.on_row.get(row, {}).items():
                lower = other.pod.priority < pod.priority
                sign = int(not lower and key != pod.key) if key in pods.nominated else -int(lower)
                for resource in lacking:
                    lacking[resource] += sign * (1 if resource == PODS else other.pod.requests.get(resource, 0))
        return max(lacking.values()) <= 0

    def room_for(self, pod: PodInfo) -> Amounts:
        """What any node must have free, whatever its devices."""
        as_devices = self._devices.unchecked(pod)
        return {resource: amount for resource, amount in self._needs(pod).items() if resource not in as_devices}

    def _scored_as_devices(self, pod: PodInfo) -> list[str]:
        return self._devices.scored(pod, (given.name for given in self.args.scoring_strategy.resources))

    def _needs(self, pod: PodInfo) -> Amounts:
        needs = {PODS: 1, **pod.shape.requests}
        names, groups = self._ignored, self.args.ignored_resource_groups
        if not names and not groups:
            return needs
        return {r: n for r, n in needs.items() if not (is_extended(r) and (r in names or r.split("/")[0] in groups))}


def _shortfall(nodes: Nodes, resource: str, amount: int, position: int) -> str:
    allocatable, requested = int(nodes.allocatable(resource)[position]), int(nodes.requested(resource)[position])
    if resource == PODS:
        return f"runs {requested} of at most {allocatable} pods"
    if amount > allocatable:
        needs, has = in_one_unit(resource, amount, allocatable)
        return f"needs {needs}, has {f'only {has} in all' if allocatable else 'none'}"
    return "needs {}, has {} free".format(*in_one_unit(resource, amount, max(allocatable - requested, 0)))
