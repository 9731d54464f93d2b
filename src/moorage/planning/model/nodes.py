"""Nodes that are copied, cordoned, lost or removed, and what the node lifecycle controllers do about it."""

from collections.abc import Collection
from datetime import UTC, datetime

from msgspec.structs import replace

from moorage.objects.meta import ObjectMeta
from moorage.objects.node import HOSTNAME, Node, NodeCondition, NodeSpec
from moorage.objects.pod import Pod
from moorage.objects.taints import Taint
from moorage.planning.admission.defaults import UNREACHABLE
from moorage.planning.controllers.daemon_set import target_node
from moorage.planning.model.model import Model

CORDONED = Taint("node.kubernetes.io/unschedulable", "NoSchedule")

_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)
_SOME_TIME = datetime.fromtimestamp(0, UTC)


def copy_of(node: Node, name: str) -> Node:
    """A fresh, healthy node of the same make: not cordoned, and with no images pulled."""
    labels = node.metadata.labels | ({HOSTNAME: name} if HOSTNAME in node.metadata.labels else {})
    taints = tuple(taint for taint in node.spec.taints if not taint.key.startswith(_PASSING_TAINTS))
    status = replace(node.status, conditions=(NodeCondition("Ready", "True"),), images=())
    return Node(ObjectMeta(name, labels=labels, annotations=node.metadata.annotations), NodeSpec(taints=taints), status)


def cordoned(node: Node, unschedulable: bool) -> Node:
    others = tuple(taint for taint in node.spec.taints if taint != CORDONED)
    return replace(node, spec=NodeSpec(unschedulable, (*others, CORDONED) if unschedulable else others))


def pods_on(model: Model, nodes: Collection[str]) -> list[Pod]:
    return [pod for pod in model.pods.values() if pod.spec.node_name in nodes] if nodes else []


def lose(model: Model, names: Collection[str]) -> None:
    """The nodes stop reporting, for longer than any toleration's seconds."""
    for name in sorted(names):
        node = model.objects(Node)[name]
        taints = dict.fromkeys((*node.spec.taints, Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")))
        status = replace(node.status, conditions=(NodeCondition("Ready", "Unknown"),))
        model.state.put(Node(node.metadata, replace(node.spec, taints=tuple(taints)), status))
    for pod in pods_on(model, names):
        model.state.unready.add(pod.key)
        if not pod.finished and not pod.terminating and _expelling_taint(pod, model.objects(Node)[pod.spec.node_name]):
            model.record_eviction(pod, f"node {pod.spec.node_name} is unreachable", lingers=True)
            model.state.put_pod(replace(pod, metadata=replace(pod.metadata, deletion_timestamp=_SOME_TIME)))
        else:
            model.state.note_pod(pod.key, pod)


def remove(model: Model, names: Collection[str]) -> None:
    for pod in list(model.pods.values()) if names else ():
        if pod.spec.node_name in names:
            model.evict(pod, f"node {pod.spec.node_name} was removed")
        elif (owner := pod.metadata.controller) and owner.kind == "DaemonSet" and target_node(pod) in names:
            model.state.delete_pod(pod.key)
    for name in sorted(names):
        model.state.drop(model.objects(Node)[name])


def enforce_taints(model: Model, names: Collection[str]) -> None:
    """For nodes that a manifest gave a NoExecute taint."""
    for pod in pods_on(model, names):
        if not pod.terminating and (taint := _expelling_taint(pod, model.objects(Node)[pod.spec.node_name])):
            model.evict(pod, f"taint {taint}")


def _expelling_taint(pod: Pod, node: Node) -> Taint | None:
    for taint in node.spec.taints:
        if taint.effect == "NoExecute":
            toleration = next((own for own in pod.spec.tolerations if own.tolerates(taint)), None)
            if toleration is None or toleration.toleration_seconds is not None:
                return taint
    return None
