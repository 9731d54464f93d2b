"""What a dump's pods reveal about the objects that the dump leaves out."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from moorage.objects.admission import Overhead, PriorityClass, RuntimeClass
from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod, PodSpec
from moorage.objects.quantity import nanos
from moorage.objects.workloads import POD_TEMPLATE_HASH, TEMPLATE_DIGEST, DaemonSet, Deployment, StatefulSet
from moorage.planning.controllers.stand_in import template_from
from moorage.planning.inventory import is_stored


def infer_classes(
    priority_classes: Mapping[str, PriorityClass], runtime_classes: Mapping[str, RuntimeClass], pods: Mapping[str, Pod]
) -> tuple[dict[str, PriorityClass], dict[str, RuntimeClass]]:
    """Only for a kind of which the dump has nothing: otherwise a missing class really has been deleted."""
    priorities, runtimes = dict(priority_classes), dict(runtime_classes)
    lacks_priorities = not any(map(is_stored, priorities.values()))
    lacks_runtimes = not any(map(is_stored, runtimes.values()))
    for pod in pods.values():
        spec = pod.spec
        if (
            lacks_priorities
            and (name := spec.priority_class_name)
            and name not in priorities
            and spec.priority is not None
        ):
            policy = spec.preemption_policy or "PreemptLowerPriority"
            priorities[name] = PriorityClass(ObjectMeta(name), spec.priority, preemption_policy=policy)
        if lacks_runtimes and (name := spec.runtime_class_name) and name not in runtimes and is_stored(pod):
            runtimes[name] = RuntimeClass(ObjectMeta(name), Overhead(spec.overhead))
    return priorities, runtimes


def pods_by_missing_owner(pods: Iterable[Pod], replica_sets: Mapping[str, object]) -> dict[tuple[str, str], list[Pod]]:
    """Stored pods by their owner's kind and key. A ReplicaSet's name gives away its Deployment's."""
    owned: dict[tuple[str, str], list[Pod]] = {}
    for pod in pods:
        if (owner := pod.metadata.controller) and is_stored(pod) and not pod.finished and not pod.terminating:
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
