"""The pods that must stay where they are, whatever else a plan does. Each reason reads on from the pod's name."""

from msgspec.structs import replace

from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import VOLUMES, PodInfo
from moorage.engine.extenders import manages
from moorage.objects.admission import ResourceQuota
from moorage.objects.node import HOSTNAME
from moorage.objects.pod import MIRROR, Pod, PodSpec
from moorage.objects.podgroup import group_kind, group_title
from moorage.objects.storage import PersistentVolume
from moorage.objects.workloads import Job, ReplicaSet
from moorage.planning.reschedule.policy import NeedsFlag, Policy
from moorage.plugins.volumes.claims import claims_of
from moorage.simulation.admission.chain import SYSTEM_PRIORITIES
from moorage.simulation.attachments import sharers
from moorage.simulation.autoscalers.karpenter.disruption import protection
from moorage.simulation.budgets import budgets_covering
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.job import JobController
from moorage.simulation.owners import Ref, controller_of
from moorage.simulation.store import namespace_of

CRITICAL_POD = "scheduler.alpha.kubernetes.io/critical-pod"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"

_KNOWN_CONTROLLERS = {
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicationController": "v1",
    "Job": "batch/v1",
}


def is_critical(pod: PodInfo) -> bool:
    annotated = pod.namespace == "kube-system" and CRITICAL_POD in pod.annotations
    return annotated or pod.priority >= SYSTEM_PRIORITIES["system-cluster-critical"]


def is_resident(pod: PodInfo) -> bool:
    """Whether the pod belongs to its node, and goes when the node does."""
    owner = pod.object.metadata.controller
    return MIRROR in pod.annotations or (owner is not None and owner.kind in ("DaemonSet", "Node"))


class Movability:
    """`urgent` says that a critical pod needs the room."""

    def __init__(self, simulated: SimulatedCluster, policy: Policy) -> None:
        self._simulated, self._policy, self._cluster = simulated, policy, simulated.engine.cluster
        self._by_shape: dict[tuple[object, bool], str | NeedsFlag | None] = {}
        self._by_replica_set: dict[tuple[Ref, bool], str | None] = {}
        self._movable: set[tuple[PodInfo, bool]] = set()
        self._replacements: dict[str, PodInfo | None] = {}

    def bars_shape(self, pod: PodInfo, urgent: bool) -> str | NeedsFlag | None:
        """The reasons that hold for all pods of its shape."""
        if (pod.shape, urgent) not in self._by_shape:
            self._by_shape[pod.shape, urgent] = self._bars_shape(pod, urgent)
        return self._by_shape[pod.shape, urgent]

    def bars(self, pod: PodInfo, urgent: bool) -> str | NeedsFlag | None:
        if (pod, urgent) in self._movable:
            return None
        reason = self.bars_shape(pod, urgent) or self.bars_pod(pod, urgent) or self._bars_replacement(pod, urgent)
        if not (reason or pod.features & VOLUMES):  # what its claims are tied to may change
            self._movable.add((pod, urgent))
        return reason

    def extended(self, pod: PodInfo) -> bool:
        extenders = self._simulated.engine.configuration.extenders
        return bool(extenders) and any(manages(extender, pod) for extender in extenders)

    def replacement(self, pod: PodInfo) -> PodInfo | None:
        """What its controller would create, under the pod's own name, so that claims made for the pod stand in."""
        if pod.key not in self._replacements:
            old, new = pod.object, self._simulated.replacement(pod.object)
            if new is not None:
                metadata = replace(new.metadata, name=old.name, uid=old.metadata.uid)
                status = replace(new.status, resource_claim_statuses=old.status.resource_claim_statuses)
                new = Pod(metadata, new.spec, status)
            self._replacements[pod.key] = self._cluster.shapes.parse(new) if new else None
        return self._replacements[pod.key]

    def _bars_shape(self, pod: PodInfo, urgent: bool) -> str | NeedsFlag | None:
        owner, policy = pod.object.metadata.controller, self._policy
        if pod.object.terminating:
            return "is terminating"
        if owner is None:
            return "has no controller to replace it"
        if owner.kind in ("DaemonSet", "Node"):
            return "belongs to a DaemonSet" if owner.kind == "DaemonSet" else "is a mirror pod"
        if len(budgets := budgets_covering(self._simulated.store, pod.object)) > 1:
            return f"is under several disruption budgets: {', '.join(budget.key for budget in budgets)}"
        if self.extended(pod):
            return "is managed by an extender"
        key = pod.shape.group
        if key and (group := self._cluster.get(group_kind(key), group_title(key))) and group.stands_in:
            return f"belongs to the gang {group.key}, whose PodGroup is not in the input"
        if urgent:
            return None
        known = owner.kind in _KNOWN_CONTROLLERS and owner.api_version in ("", _KNOWN_CONTROLLERS[owner.kind])
        if not known and not policy.move_unknown_controllers:
            return NeedsFlag(f"has an unknown controller, a {owner.kind}", "--move-unknown-controllers")
        if known and owner.kind == "Job" and not policy.move_jobs:
            return NeedsFlag("belongs to a Job", "--move-jobs")
        if known and owner.kind == "Job" and not self._job_of(pod):
            return "belongs to a Job that is not in the input, and that an eviction might fail"
        return None

    def bars_pod(self, pod: PodInfo, urgent: bool) -> str | NeedsFlag | None:
        """The reasons that lie in its own annotations and volumes."""
        annotations, volumes = pod.annotations, pod.spec.volumes
        if MIRROR in annotations:
            return "is a mirror pod"
        if is_critical(pod):
            return "is critical"
        if annotations.get(SAFE_TO_EVICT) == "false":
            return f'is annotated {SAFE_TO_EVICT}: "false"'
        if reason := protection(pod.object, self._simulated.inventory.read_at):
            return reason
        if not volumes:
            return None
        if annotations.get(SAFE_TO_EVICT) != "true" and any(volume.host_path for volume in volumes):
            return "is tied to its node by a hostPath volume"
        for claim in claims_of(self._cluster, pod):
            if (volume := self._cluster.get(PersistentVolume, claim.spec.volume_name)) and self._is_local(volume):
                return f"is tied to its node by the volume {volume.name}"
        for claim_key, others in sharers(self._simulated.store, pod.object):
            if others:
                return f"shares the ReadWriteOnce claim {claim_key} with {others[0].key}"
        scratch = any(volume.empty_dir is not None or volume.ephemeral for volume in volumes)
        if scratch and not urgent and not self._policy.delete_emptydir_data:
            return NeedsFlag("has emptyDir or ephemeral data", "--delete-emptydir-data")
        return None

    def _bars_replacement(self, pod: PodInfo, urgent: bool) -> str | None:
        """A ReplicaSet's replacements differ only in name, unless a quota counts what they replace."""
        ref = controller_of(pod.object)
        if not (ref and isinstance(self._simulated.owners.workload(ref), ReplicaSet)) or self._has_quota(ref.namespace):
            return self._judge_replacement(pod, urgent)
        if (ref, urgent) not in self._by_replica_set:
            self._by_replica_set[ref, urgent] = self._judge_replacement(pod, urgent)
        return self._by_replica_set[ref, urgent]

    def _has_quota(self, namespace: str) -> bool:
        return bool(self._simulated.store.where(ResourceQuota, namespace_of, namespace))

    def _judge_replacement(self, pod: PodInfo, urgent: bool) -> str | None:
        new = self.replacement(pod)
        if new is None:
            job = self._job_of(pod)
            harm = self._simulated.controllers[JobController].harm_of_evicting(job, pod.object) if job else ""
            return None if urgent else harm or "would not be replaced"
        if _pinned(new.spec):
            return "has a template that pins a node"
        if new.spec.scheduler_name not in self._simulated.engine.profiles:
            return f"is for the scheduler {new.spec.scheduler_name!r}, which this configuration has no profile for"
        return "is managed by an extender" if self.extended(new) else None

    def _job_of(self, pod: PodInfo) -> Ref | None:
        """The pod's Job, if the input has it."""
        ref = controller_of(pod.object)
        return ref if ref and isinstance(self._simulated.owners.workload(ref), Job) else None

    def _is_local(self, volume: PersistentVolume) -> bool:
        if volume.spec.local or volume.spec.host_path:
            return True
        reach, nodes = volume.spec.node_affinity.required, Nodes(self._cluster)
        keys = [rule.key for term in reach.node_selector_terms for rule in term.match_expressions] if reach else []
        if self._policy.launching and keys and all(key.endswith(("/zone", "/region")) for key in keys):
            return False
        return reach is not None and int((nodes.exists & nodes.matching(reach)).sum()) <= 1


def _pinned(spec: PodSpec) -> bool:
    required = spec.affinity.node_affinity.required
    if spec.node_name or HOSTNAME in spec.node_selector:
        return True
    if required is None:
        return False
    named = [
        {
            value
            for rule in (*term.match_expressions, *term.match_fields)
            if rule.key in (HOSTNAME, "metadata.name") and rule.operator == "In"
            for value in rule.values
        }
        for term in required.node_selector_terms
    ]
    return all(named) and len(set().union(*named)) == 1
