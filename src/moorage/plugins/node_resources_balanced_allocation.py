"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

from collections.abc import Hashable

import numpy as np

from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.plugin import Args, Score
from moorage.framework.results import MAX_SCORE, Scores
from moorage.plugins.resource_scoring import ResourceSpec, scored_resources


class BalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceSpec, ...] = ()


class NodeResourcesBalancedAllocation(Score):
    args: BalancedAllocationArgs
    reads = {NodeChange.ALLOCATABLE, PodChange.ADDED, PodChange.REMOVED, PodChange.REQUESTS}
    node_local = True

    def key(self, pod: PodInfo) -> Hashable:
        return pod.shape.requests_key

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        requests = pod.requests
        names = [resource.name for resource in scored_resources(self.args.resources, requests)]
        if requests.keys().isdisjoint(names):
            return None
        fractions, present = [], []
        for name in names:
            capacity = nodes.allocatable(name)
            used = np.minimum(nodes.requested(name) + requests.get(name, 0), capacity)
            fractions.append(used / np.maximum(capacity, 1))
            present.append(capacity > 0)
        if len(names) == 2:
            deviation = np.abs(fractions[0] - fractions[1]) * 0.5 * (present[0] & present[1])
        else:
            shares, counted = np.array(fractions), np.array(present)
            count = np.maximum(counted.sum(axis=0), 1)
            general = np.sqrt((((shares - shares.sum(axis=0) / count) * counted) ** 2).sum(axis=0) / count)
            # Where a node has just two of them, upstream takes the shortcut above, which rounds differently.
            pair = (shares.max(axis=0) - np.where(counted, shares, 1).min(axis=0)) * 0.5
            deviation = np.where(count == 2, pair, general)
        scores: Scores = ((1.0 - deviation) * MAX_SCORE).astype(np.int64)
        return scores
