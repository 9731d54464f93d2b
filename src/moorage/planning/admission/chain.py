"""The admission plugins that are on by default, in the API server's order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from moorage.errors import did_you_mean
from moorage.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import DEFAULT_SCHEDULER, Pod, PodSpec
from moorage.objects.quantity import nanos
from moorage.objects.storage import StorageClass
from moorage.objects.volumes import BETA_STORAGE_CLASS, PersistentVolumeClaim
from moorage.planning.admission import defaults, limit_range
from moorage.planning.admission.quota import Quotas
from moorage.planning.admission.refusal import RefusedError
from moorage.planning.admission.validation import validate_pod

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


@dataclass
class Policies:
    priority_classes: Mapping[str, PriorityClass]
    runtime_classes: Mapping[str, RuntimeClass]
    limit_ranges: Iterable[LimitRange]
    quotas: Iterable[ResourceQuota]
    storage_classes: Iterable[StorageClass]


class Admission:
    """Its methods return the object as it would be stored, or raise RefusedError. They change nothing."""

    def __init__(self, policies: Policies) -> None:
        self.quotas = Quotas(policies.quotas)
        self._runtime_classes = policies.runtime_classes
        self._priority_classes = {
            name: PriorityClass(metadata=ObjectMeta(name), value=value) for name, value in SYSTEM_PRIORITIES.items()
        } | dict(policies.priority_classes)
        self._default_priority = min(
            (found for found in self._priority_classes.values() if found.global_default),
            key=lambda found: found.value,
            default=PriorityClass(),
        )
        self._ranges: dict[str, list[LimitRange]] = {}
        for found in policies.limit_ranges:
            self._ranges.setdefault(found.namespace, []).append(found)
        marked = [c for c in policies.storage_classes if "true" in map(c.metadata.annotations.get, _DEFAULT_CLASS)]
        self._default_storage = min(marked, key=_newest_first).name if marked else None

    def pod(self, pod: Pod, replacing: Pod | None = None) -> Pod:
        meta = pod.metadata
        spec = defaults.with_resource_defaults(pod.spec)
        if ranges := self._ranges.get(meta.namespace):
            spec = limit_range.with_range_defaults(spec, ranges)
        if spec.runtime_class_name:
            spec = self._with_runtime_class(spec)
        if pod.spec.overhead:
            self._check_overhead(pod.spec)
        priority = self._priority_class(spec)
        validate_pod(spec, meta.labels)
        if ranges:
            limit_range.check_pod(spec, ranges)
        spec = replace(
            spec,
            priority=priority.value if spec.priority is None else spec.priority,
            priority_class_name=spec.priority_class_name or priority.metadata.name,
            preemption_policy=spec.preemption_policy or priority.preemption_policy,
            scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
            tolerations=defaults.default_tolerations(spec.tolerations),
            affinity=defaults.merge_label_keys(spec.affinity, meta.labels),
        )
        pod = replace(pod, spec=spec)
        if self.quotas.by_namespace:
            self.quotas.check(pod, replacing)
        return pod

    def claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        if claim.spec.storage_class_name is None and BETA_STORAGE_CLASS not in claim.metadata.annotations:
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=self._default_storage))
        limit_range.check_claim(claim, self._ranges.get(claim.namespace, ()))
        self.quotas.check(claim)
        return claim

    def _priority_class(self, spec: PodSpec) -> PriorityClass:
        """A pod that states its priority keeps it: that is how a dump without the classes describes it."""
        name = spec.priority_class_name
        if not name:
            return self._default_priority
        if name in self._priority_classes or spec.priority is not None:
            return self._priority_classes.get(name, self._default_priority)
        raise RefusedError(f"no PriorityClass named {name}{did_you_mean(name, self._priority_classes, 0.75)}")

    def _check_overhead(self, spec: PodSpec) -> None:
        """A spec with a priority or a node describes a pod that was admitted once, and keeps its overhead."""
        if spec.priority is not None or spec.node_name:
            return
        fixed = self._runtime_classes.get(spec.runtime_class_name, RuntimeClass()).overhead.pod_fixed
        if not fixed:
            raise RefusedError("spec.overhead may not be set without a RuntimeClass that has an overhead")
        if fixed.keys() != spec.overhead.keys() or any(nanos(q) != nanos(spec.overhead[r]) for r, q in fixed.items()):
            raise RefusedError(f"spec.overhead differs from that of RuntimeClass {spec.runtime_class_name}")

    def _with_runtime_class(self, spec: PodSpec) -> PodSpec:
        name = spec.runtime_class_name
        runtime = self._runtime_classes.get(name)
        if runtime is None:
            raise RefusedError(f"no RuntimeClass named {name}{did_you_mean(name, self._runtime_classes, 0.75)}")
        rules = runtime.scheduling
        for key, value in rules.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                raise RefusedError(f"RuntimeClass {name} selects {key}={value}, and the pod {spec.node_selector[key]}")
        return replace(
            spec,
            overhead=runtime.overhead.pod_fixed or spec.overhead,
            node_selector=spec.node_selector | rules.node_selector,
            tolerations=tuple(dict.fromkeys(spec.tolerations + rules.tolerations)),
        )


def _newest_first(storage_class: StorageClass) -> tuple[float, str]:
    created = storage_class.metadata.creation_timestamp
    return -created.timestamp() if created else float("-inf"), storage_class.name
