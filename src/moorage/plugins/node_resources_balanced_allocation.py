"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

from collections.abc import Hashable

import numpy as np

from moorage.cluster.arrays import Floats, Mask
from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.extended_resources import ExtendedResources
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import DEVICE_CLAIMS, PodInfo
from moorage.framework.plugin import Args, Score
from moorage.framework.results import MAX_SCORE, Scores
from moorage.objects.requests import Amounts
from moorage.plugins.devices.scoring import NodesWithDevices
from moorage.plugins.resource_scoring import HALF, HUNDRED, ONE, ResourceSpec, scored_resources, used

_NO_CHANGE = MAX_SCORE // 2


class BalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceSpec, ...] = ()


class NodeResourcesBalancedAllocation(Score):
    args: BalancedAllocationArgs
    reads = {NodeChange.ALLOCATABLE, PodChange.ADDED, PodChange.REMOVED, PodChange.REQUESTS}
    node_local = scores_by_requests = scores_in_range = True

    def key(self, pod: PodInfo) -> Hashable | None:
        return None if pod.features & DEVICE_CLAIMS and self._scored_as_devices(pod) else pod.shape.requests_key

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        requests = pod.shape.requests
        names = [resource.name for resource in scored_resources(self.args.resources, requests)]
        release = self.cluster.kubernetes
        if release.balance_skips_best_effort and requests.keys().isdisjoint(names):
            return None
        if pod.features & DEVICE_CLAIMS and (as_devices := self._scored_as_devices(pod)):
            nodes = NodesWithDevices(nodes, as_devices)
        balance = _balance(nodes, names, requests)
        if release.balance_scores_change:
            balance = _NO_CHANGE + np.floor((_NO_CHANGE + balance - _balance(nodes, names, {})) * HALF)
        return balance

    def _scored_as_devices(self, pod: PodInfo) -> list[str]:
        return self.cluster.listener(ExtendedResources).scored(pod, (given.name for given in self.args.resources))


def _balance(nodes: Nodes, names: list[str], requests: Amounts) -> Floats:
    fractions, present = [], []
    for name in names:
        capacity, has = nodes.capacity(name)
        fraction = used(nodes.requested(name), requests.get(name, 0), capacity)
        fraction /= capacity
        fractions.append(fraction)
        present.append(has)
    if not names:
        return np.full(len(nodes), HUNDRED)
    if len(names) == 2 and present[0] is None and present[1] is None:
        deviation: Floats = np.abs(fractions[0] - fractions[1]) * HALF
    else:
        deviation = _deviation(
            np.array(fractions), np.array([nodes.full(True) if has is None else has for has in present])
        )
    scores: Floats = (ONE - deviation) * HUNDRED
    return np.floor(scores, scores)


def _deviation(fractions: Floats, counted: Mask) -> Floats:
    """By node (a column each), the standard deviation over the resources that it has."""
    fractions, count = fractions * counted, np.maximum(counted.sum(axis=0), 1)
    general = np.sqrt((((fractions - fractions.sum(axis=0) / count) * counted) ** 2).sum(axis=0) / count)
    # For two, upstream takes half their difference, which rounds differently.
    pair = (fractions.max(axis=0) - np.where(counted, fractions, 1).min(axis=0)) * 0.5
    deviation: Floats = np.where(count == 2, pair, general)
    return deviation
