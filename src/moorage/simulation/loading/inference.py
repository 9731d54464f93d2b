"""What a dump's pods reveal about the objects that the dump leaves out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from moorage.objects.admission import Overhead, PriorityClass, RuntimeClass
from moorage.objects.inventory import is_stored
from moorage.objects.meta import ObjectMeta, Struct
from moorage.objects.pod import Pod, PodSpec
from moorage.objects.podgroup import (
    STAND_IN,
    AnyPodGroup,
    NativePodGroup,
    NativeSpec,
    SchedulingPolicy,
    group_key,
    group_kind,
    group_title,
)
from moorage.objects.quantity import nanos
from moorage.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_DIGEST,
    DaemonSet,
    Deployment,
    ReplicaSet,
    StatefulSet,
    template_digest,
    template_from,
    wanted,
)
from moorage.simulation.controllers.deployment import DESIRED_REPLICAS, new_replica_set, sized_for
from moorage.simulation.owners import by_controller, controller_of


def missing_classes(
    priority_classes: Mapping[str, PriorityClass], runtime_classes: Mapping[str, RuntimeClass], pods: Iterable[Pod]
) -> list[PriorityClass | RuntimeClass]:
    """Only for a kind of which the dump has nothing: otherwise a missing class really has been deleted."""
    priorities: dict[str, PriorityClass] = {}
    runtimes: dict[str, RuntimeClass] = {}
    lacks_priorities = not any(map(is_stored, priority_classes.values()))
    lacks_runtimes = not any(map(is_stored, runtime_classes.values()))
    for pod in pods if lacks_priorities or lacks_runtimes else ():
        spec = pod.spec
        name = spec.priority_class_name
        if lacks_priorities and name and name not in priority_classes and spec.priority is not None:
            policy = spec.preemption_policy or "PreemptLowerPriority"
            priorities.setdefault(name, PriorityClass(ObjectMeta(name), spec.priority, preemption_policy=policy))
        name = spec.runtime_class_name
        if lacks_runtimes and name and name not in runtime_classes and is_stored(pod):
            runtimes.setdefault(name, RuntimeClass(ObjectMeta(name), Overhead(spec.overhead)))
    return [*priorities.values(), *runtimes.values()]


def missing_groups(
    groups: Mapping[type[AnyPodGroup], Mapping[str, AnyPodGroup]], pods: Iterable[Pod]
) -> list[AnyPodGroup]:
    """Stand-ins that ask for nothing, for the running pods of these kinds, which the dump did not list.

    Without one, a pod's replacement would stay pending for want of a group that the cluster has.
    """
    made: dict[str, AnyPodGroup] = {}
    for pod in pods if groups else ():
        if (key := group_key(pod)) and key not in made and pod.spec.node_name and pod.active and is_stored(pod):
            kind, title = group_kind(key), group_title(key)
            if kind in groups and title not in groups[kind]:
                metadata = ObjectMeta(title.partition("/")[2], pod.namespace, annotations={STAND_IN: "true"})
                basic = NativeSpec(SchedulingPolicy(basic=Struct()))
                made[key] = NativePodGroup(metadata, basic) if kind is NativePodGroup else kind(metadata)
    return list(made.values())


def missing_replica_sets(
    deployments: Mapping[str, Deployment], replica_sets: Mapping[str, ReplicaSet], pods: Iterable[Pod]
) -> list[ReplicaSet]:
    """`kubectl get deployments,pods` lacks the link between the two. The pods are taken to be up to date."""
    sizes: Counter[tuple[str, str]] = Counter()
    for owner, siblings in by_controller(pods if deployments else ()):
        if owner is None or owner.kind != "ReplicaSet" or (key := owner.key) in replica_sets:
            continue
        for pod in siblings:
            suffix = pod.metadata.labels.get(POD_TEMPLATE_HASH, "")
            if suffix and key.endswith(f"-{suffix}") and (deployment := key.removesuffix(f"-{suffix}")) in deployments:
                sizes[deployment, suffix] += pod.active
    return [
        sized_for(deployments[key], new_replica_set(deployments[key], suffix), size)
        for (key, suffix), size in sizes.items()
    ]


def completed_replica_sets(
    deployments: Mapping[str, Deployment], replica_sets: Mapping[str, ReplicaSet]
) -> dict[str, ReplicaSet]:
    """Those that lack what their Deployment would have noted on them, as hand-written ones do."""
    owned: dict[str, list[ReplicaSet]] = {}
    for replica_set in replica_sets.values():
        if (owner := controller_of(replica_set)) and owner.kind == "Deployment" and owner.key in deployments:
            owned.setdefault(owner.key, []).append(replica_set)
    completed = {}
    for key, siblings in owned.items():
        deployment, last = deployments[key], siblings[-1]
        digest = template_digest(deployment)
        if not (is_stored(deployment) or is_stored(last) or digest in map(template_digest, siblings)):
            # Both were written by hand to describe a cluster, not to change it.
            metadata = replace(last.metadata, annotations=last.metadata.annotations | {TEMPLATE_DIGEST: digest})
            completed[last.key] = siblings[-1] = replace(last, metadata=metadata)
        for replica_set in siblings:
            if DESIRED_REPLICAS not in replica_set.metadata.annotations:
                completed[replica_set.key] = sized_for(deployment, replica_set, wanted(replica_set.spec.replicas))
    return completed


def pods_by_missing_owner(pods: Iterable[Pod], replica_sets: Mapping[str, object]) -> dict[tuple[str, str], list[Pod]]:
    """Stored pods by their owner's kind and key. A ReplicaSet's name gives away its Deployment's."""
    owned: dict[tuple[str, str], list[Pod]] = {}
    for pod in pods:
        if (owner := pod.metadata.controller) and is_stored(pod) and pod.active:
            kind, key = owner.kind, f"{pod.namespace}/{owner.name}"
            if kind == "ReplicaSet" and key not in replica_sets:
                kind, key = "Deployment", key.removesuffix(f"-{pod.metadata.labels.get(POD_TEMPLATE_HASH)}")
            owned.setdefault((kind, key), []).append(pod)
    return owned


def earlier_version(manifest: Deployment | StatefulSet | DaemonSet, pods: list[Pod]) -> Any:
    """The workload that a manifest is applied over, as far as its pods show: their number, images and requests."""
    earlier: Any = manifest
    if not isinstance(manifest, DaemonSet):
        earlier = replace(earlier, spec=replace(earlier.spec, replicas=len(pods)))
    template, running = manifest.spec.template.spec, pods[0].spec
    images = {container.image for container in running.containers}
    if asks_the_same(running, template) and all(container.image in images for container in template.containers):
        return earlier
    metadata = replace(earlier.metadata, annotations={TEMPLATE_DIGEST: "earlier"})
    return replace(earlier, metadata=metadata, spec=replace(earlier.spec, template=template_from(pods[0])))


def asks_the_same(running: PodSpec, typed: PodSpec) -> bool:
    """Whether a stored pod could have come from this spec, going by its requests. Admission may have added more."""
    held = {container.name: container.resources.requests for container in running.containers}
    return all(
        container.name in held
        and all(
            nanos(held[container.name].get(name, 0)) == nanos(q) for name, q in container.resources.requests.items()
        )
        for container in typed.containers
    )
