"""Finds the kinds that the input lacks although its pods depend on them, and says which conclusions that affects."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.objects.devices import DeviceTaintRule
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kinds import KINDS
from moorage.objects.kubernetes_release import DETECT
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GROUP_KINDS, group_key, group_kind, group_title
from moorage.objects.workloads import StatefulSet, Workload, template_of
from moorage.simulation.admission.chain import SYSTEM_PRIORITIES

_NO_OWNER = "their pods are replaced by copies, and a manifest applied over one does not roll out as it would"
_NO_GROUP = "the pods of running gangs are placed singly, and other gangs' stay pending for want of their group"
CONSEQUENCES = {
    "Node": "no pod can be placed (add --live to apply the files over your cluster)",
    "Pod": "every node looks empty",
    "PersistentVolumeClaim": "pods with volumes stay pending for want of their claim, wherever they could really go",
    "PersistentVolume": "pods with bound claims cannot be placed, as their volumes' zones are unknown",
    "StorageClass": "new claims are never provisioned, so their pods stay pending",
    "CSINode": "nodes' limits on attached volumes are not checked",
    "ResourceClaim": "pods that claim devices stay pending",
    "ResourceClaimTemplate": "new pods that claim devices stay pending",
    "DeviceClass": "pods that claim devices stay pending",
    "ResourceSlice": "no node has any device to allocate",
    **{kind.__name__: _NO_GROUP for kind in GROUP_KINDS},
    "PriorityClass": "priorities are copied from listed pods; a workload that names another class is shown as rejected",
    "RuntimeClass": "new pods miss their class's node selector and tolerations, or are shown as rejected",
    "LimitRange": "new pods get no default requests and meet no minimum or maximum",
    "ResourceQuota": "no new pod is refused for exceeding a quota",
    "PodDisruptionBudget": "drains, preemption and moves are not held back by any budget",
    "Namespace": "pod affinity's namespace selectors see only namespaces' names",
    "DaemonSet": "added nodes get no DaemonSet pods, and look roomier than they would be",
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "Job"), _NO_OWNER),
}
_NEW_CLAIMS = "a StatefulSet's pods get new claims, and may be placed where their real volumes are not"
_LEAVE_NO_TRACE = ("PodDisruptionBudget", "LimitRange", "ResourceQuota")


class Question(msgspec.Struct, frozen=True):
    """What will be done to the cluster, which decides the kinds that the answer depends on."""

    evicts: bool = False
    loses_nodes: bool = False
    adds_nodes: bool = False


class Gaps(NamedTuple):
    warnings: list[str]
    """After those about missing kinds comes one that says how to dump everything."""
    unjudged: dict[str, str]
    """The gaps that could make "fits" false."""


def find_gaps(inventory: Inventory, question: Question) -> Gaps:
    by_kind: defaultdict[str, list[Any]] = defaultdict(list)
    for own_type, run in groupby(chain(*inventory.sources), type):
        by_kind[own_type.__name__] += run
    dumped = {kind for kind, objects in by_kind.items() if any(map(is_stored, objects))}
    covered = (dumped or {kind for kind in by_kind if by_kind[kind]}) | {kind.__name__ for kind in inventory.listed}

    named: defaultdict[str, set[str]] = defaultdict(set)
    for kind, key in _references(by_kind):
        if kind not in covered:
            named[kind].add(key)
    lacking = {
        kind
        for kind, keys in named.items()
        if not by_kind[kind] or keys - {"", *(found.key for found in by_kind[kind])}
    }
    partial = bool(dumped) and "PriorityClass" not in covered  # every cluster has two, so this dump left kinds out
    no_pods = "Node" in dumped and "Pod" not in covered and not any(pod.spec.node_name for pod in by_kind["Pod"])
    if no_pods and (partial or any(is_stored(found) and found.spec.replicas for found in by_kind["ReplicaSet"])):
        lacking.add("Pod")
    is_real = any(
        node.metadata.creation_timestamp for node in by_kind["Node"]
    )  # a sketch has all that its author meant
    if partial and (lacking or (question.evicts and is_real)):
        lacking |= set(_LEAVE_NO_TRACE) - covered

    forbidden = {kind.__name__ for kind in inventory.unreadable}
    missing = {
        kind: f"{'may not list' if kind in forbidden else 'the input has no'} {KINDS[kind].api.plural} ({kind})"
        for kind in CONSEQUENCES
        if kind in KINDS and (kind in lacking or (kind in forbidden and kind in _LEAVE_NO_TRACE))
    }
    warnings = [f"{name} {gap}" for name, gap in inventory.gaps.items()]
    warnings += [f"{lack}: {CONSEQUENCES[kind]}" for kind, lack in missing.items()]
    if missing and not forbidden:
        release, _ = DETECT.resolve(inventory.detected_minor())
        devices = release.serves_devices_as_v1 or any(
            _is_of_devices(KINDS[kind]) for kind in {*missing, *dumped} & KINDS.keys()
        )
        dump = f"`moorage snapshot > cluster.json` or `{dump_command(devices=devices)} > cluster.json`"
        warnings.append(f"to dump everything, run {dump}")
    unjudged = {name: f"it {gap}" for name, gap in inventory.gaps.items()}
    if is_real:
        for kind, consequence in _decisive(question, by_kind):
            if kind in missing:
                unjudged[KINDS[kind].api.plural] = f"{missing[kind]}: {consequence}"
        if partial and not inventory.gaps and (namespace := _only_namespace(by_kind)):
            unjudged["pods"] = (
                f"all pods in the dump are of namespace {namespace}, so the nodes look emptier than they are"
            )
            warnings.insert(0, f"{unjudged['pods']}; dump it with --all-namespaces")
    return Gaps(warnings, unjudged)


def _only_namespace(by_kind: dict[str, list[Any]]) -> str | None:
    """Nodes that have pulled images have real kubelets, and those always run some system's pods too."""
    namespaces = {pod.namespace for pod in by_kind["Pod"] if is_stored(pod)}
    if len(namespaces) == 1 and namespaces != {"kube-system"} and any(node.status.images for node in by_kind["Node"]):
        return str(namespaces.pop())
    return None


def _decisive(question: Question, by_kind: dict[str, list[Any]]) -> Iterator[tuple[str, str]]:
    """The kinds without which the answer is too hopeful. Without most others, pods stay pending."""
    kinds = {"Pod": True, "PodDisruptionBudget": question.evicts, "DaemonSet": question.adds_nodes}
    yield from ((kind, CONSEQUENCES[kind]) for kind, matters in kinds.items() if matters)
    applied = any(not is_stored(found) and found.spec.volume_claim_templates for found in by_kind["StatefulSet"])
    if question.evicts or question.loses_nodes or applied:
        yield "PersistentVolumeClaim", _NEW_CLAIMS


def dump_command(*, devices: bool = True) -> str:
    """Without the kinds that a cluster may lack, which would make kubectl fail."""
    kinds = [kind for kind in KINDS.values() if not kind.api.custom and kind is not DeviceTaintRule]
    built_in = [kind.api.plural for kind in kinds if devices or not _is_of_devices(kind)]
    return f"kubectl get {','.join(sorted(built_in))} -A -o json --show-managed-fields"


def _is_of_devices(kind: type[KubeObject]) -> bool:
    return kind.api.version.startswith("resource.k8s.io/")


def _references(by_kind: dict[str, list[Any]]) -> Iterator[tuple[str, str]]:
    """Kinds with the key that is named; with an empty key where any object of the kind would do."""
    yield "Node", ""
    for pod in by_kind["Pod"]:
        yield from _of_pod(pod)
    for workload in (
        found for objects in by_kind.values() if objects and isinstance(objects[0], Workload) for found in objects
    ):
        template = template_of(workload)
        labels, annotations = template.metadata.labels, workload.metadata.annotations | template.metadata.annotations
        yield from _of_pod(Pod(replace(workload.metadata, labels=labels, annotations=annotations), template.spec))
        for claim in workload.spec.volume_claim_templates if isinstance(workload, StatefulSet) else ():
            if claim.spec.storage_class_name != "":
                yield "StorageClass", claim.spec.storage_class_name or ""
    for claim in by_kind["PersistentVolumeClaim"]:
        if claim.spec.volume_name:
            yield "PersistentVolume", claim.spec.volume_name
        elif claim.class_name and not by_kind["PersistentVolume"]:
            yield "StorageClass", claim.class_name
    if any(is_stored(volume) and volume.spec.csi for volume in by_kind["PersistentVolume"]):
        yield "CSINode", ""


def _of_pod(pod: Pod) -> Iterator[tuple[str, str]]:
    meta, spec = pod.metadata, pod.spec
    if spec.priority_class_name and spec.priority_class_name not in SYSTEM_PRIORITIES:
        yield "PriorityClass", spec.priority_class_name
    if spec.runtime_class_name:
        yield "RuntimeClass", spec.runtime_class_name
    for volume in spec.volumes:
        if volume.persistent_volume_claim:
            yield "PersistentVolumeClaim", f"{meta.namespace}/{volume.persistent_volume_claim.claim_name}"
        elif volume.ephemeral:
            yield "StorageClass", volume.ephemeral.volume_claim_template.spec.storage_class_name or ""
    for claim in spec.resource_claims:
        kind = "ResourceClaim" if claim.resource_claim_name else "ResourceClaimTemplate"
        yield kind, f"{meta.namespace}/{claim.resource_claim_name or claim.resource_claim_template_name}"
        yield from (("DeviceClass", ""), ("ResourceSlice", ""))
    if group := group_key(pod):
        yield group_kind(group).__name__, group_title(group)
    if not meta.uid:
        return
    if (owner := meta.controller) and owner.api_version in ("apps/v1", "batch/v1"):
        yield owner.kind, f"{meta.namespace}/{owner.name}"
    if "kubernetes.io/limit-ranger" in meta.annotations:
        yield "LimitRange", ""
    for term in spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required:
        if (selector := term.namespace_selector) and (selector.match_labels or selector.match_expressions):
            yield "Namespace", ""
