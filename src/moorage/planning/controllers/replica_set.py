"""ReplicaSet and ReplicationController."""

import heapq
import re
from collections import Counter

from moorage.objects.pod import Pod
from moorage.objects.workloads import ReplicaSet, ReplicationController
from moorage.planning.controllers.base import Context, Controller, wanted

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class ReplicaSetController(Controller[ReplicaSet | ReplicationController]):
    def __init__(self, context: Context, workload: ReplicaSet | ReplicationController) -> None:
        super().__init__(context, workload)
        self.replicas = wanted(workload.spec.replicas)
        self._may_shrink = False  # pods that the input lists beyond the count are taken as they are

    @property
    def scale(self) -> int:
        return self.replicas

    @property
    def available(self) -> int:
        return len(self.active) - len(self.unready)

    def update(self, workload: ReplicaSet | ReplicationController) -> None:
        super().update(workload)
        self.resize(wanted(workload.spec.replicas))

    def resize(self, replicas: int) -> None:
        self.replicas, self._may_shrink = replicas, True

    def reconcile(self) -> None:
        self.refusal = ""
        for _ in range(self.replicas - len(self.active)):
            if not self.create(self.new_pod(self.workload.spec.template)):
                break
        if self._may_shrink and len(self.active) > self.replicas:
            for key in self._least_missed(len(self.active) - self.replicas):
                self.state.delete_pod(key)

    def successor(self, pod: Pod) -> Pod:
        return self.new_pod(self.workload.spec.template)

    def _least_missed(self, count: int) -> list[str]:
        """Pending pods, then unready ones, the cheapest to delete, those that share a node, and the newest."""
        related = self.parent.children if self.parent else [self]
        crowding = Counter(pod.spec.node_name for sibling in related for pod in sibling.active.values())

        def rank(key: str) -> tuple[bool, bool, int, int, float]:
            pod = self.active[key]
            node, created = pod.spec.node_name, pod.metadata.creation_timestamp
            cost = pod.metadata.annotations.get(_DELETION_COST)
            return (
                bool(node),
                key not in self.unready,
                int(cost) if cost and re.fullmatch(r"-?[0-9]{1,10}", cost) else 0,
                -crowding[node],
                -created.timestamp() if created else float("-inf"),
            )

        return heapq.nsmallest(count, reversed(self.active), key=rank)
