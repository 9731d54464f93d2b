"""Tells the cluster in an inventory from what is applied over it."""

from collections import defaultdict
from typing import Any, TypeVar

from moorage.objects.autoscaling import VerticalPodAutoscaler
from moorage.objects.hooks import is_hook
from moorage.objects.inventory import is_stored
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.storage import StorageClass
from moorage.objects.workloads import DaemonSet, Deployment, ReplicaSet, StatefulSet, Workload, is_workload
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.admission.updates import validate_update
from moorage.simulation.loading.applying import applied_over
from moorage.simulation.loading.inference import (
    completed_replica_sets,
    earlier_version,
    missing_replica_sets,
    pods_by_missing_owner,
)
from moorage.simulation.owners import Ref

T = TypeVar("T", bound=KubeObject)


class Contents:
    """The inventory with each object once. Workloads and nodes applied over earlier ones are kept apart, for later."""

    def __init__(self, sources: list[list[KubeObject]], more_changes: bool) -> None:
        self.by_kind: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        self.reapplied: list[Workload] = []
        self.changed_nodes: dict[str, Node] = {}
        self.original_pods: dict[str, Pod] = {}
        self.original_nodes: set[str] = set()
        self.refused: dict[Ref, str] = {}
        self.unjudged: dict[str, str] = {}
        self.vertical_autoscalers: list[str] = []
        """The keys of those that manifests add or change."""
        self.order: dict[Ref, int] = {}
        """Of the workloads' manifests, which is the one in which they are applied."""
        for source in sources:
            first_with_nodes = not self.by_kind[Node]
            for new in source:
                self._add(new)
            if first_with_nodes and self.by_kind[Node]:
                self.original_nodes = set(self.by_kind[Node])
                if more_changes or source is not sources[-1]:
                    self.original_pods = self.by_kind[Pod] | self.original_pods
        self._recall_workloads()
        deployments, replica_sets = self.of(Deployment), self.of(ReplicaSet)
        replica_sets |= completed_replica_sets(deployments, replica_sets)
        self.implied_replica_sets = missing_replica_sets(deployments, replica_sets, self.of(Pod).values())

    def of(self, kind: type[T]) -> dict[str, T]:
        return self.by_kind[kind]

    def _add(self, new: KubeObject) -> None:
        known, key = self.by_kind[type(new)], new.key
        old = known.get(key)
        if type(new) is Pod:
            if old is None and (new.spec.node_name or new.status.phase or is_stored(new)):
                self.original_pods[key] = new
        elif is_workload(new) and not is_stored(new):
            self.order.setdefault(Ref.of(new), len(self.order))
        elif type(new) is VerticalPodAutoscaler and not is_stored(new) and (old is None or old.spec != new.spec):
            self.vertical_autoscalers.append(key)
        if old is None:
            known[key] = new
        elif isinstance(new, Workload):
            self.reapplied.append(new)
        elif isinstance(new, Node):
            self.changed_nodes[key] = applied_over(self.changed_nodes.get(key, old), new)
        elif self._may_update(old, new):
            known[key] = applied_over(old, new)

    def _may_update(self, old: KubeObject, new: KubeObject) -> bool:
        if is_stored(old) and not (is_stored(new) or is_hook(new)):  # a hook is deleted first
            try:
                if doubt := validate_update(old, new, self.of(StorageClass)):
                    self.unjudged[str(Ref.of(new))] = doubt
            except RefusedError as refusal:
                self.refused[Ref.of(new)] = str(refusal)
                return False
        return True

    def _recall_workloads(self) -> None:
        """A manifest may be for a workload of which the dump has only the pods."""
        manifests = [
            w for kind in (Deployment, StatefulSet, DaemonSet) for w in self.by_kind[kind].values() if not is_stored(w)
        ]
        owned = pods_by_missing_owner(self.of(Pod).values(), self.of(ReplicaSet)) if manifests else {}
        for manifest in manifests:
            if pods := owned.get((type(manifest).__name__, manifest.key)):
                self.by_kind[type(manifest)][manifest.key] = earlier_version(manifest, pods)
                self.reapplied.insert(0, manifest)
