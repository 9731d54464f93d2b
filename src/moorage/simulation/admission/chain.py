"""The admission plugins and webhooks, in the API server's order."""

from functools import cached_property

from msgspec.structs import replace

from moorage.errors import did_you_mean
from moorage.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from moorage.objects.devices import ResourceClaim
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.meta import Namespace, ObjectMeta, newest_first
from moorage.objects.node import Node
from moorage.objects.pod import DEFAULT_SCHEDULER, Pod, PodSpec
from moorage.objects.pod_security import ENFORCE
from moorage.objects.podgroup import group_key
from moorage.objects.quantity import nanos
from moorage.objects.storage import StorageClass
from moorage.objects.volumes import BETA_STORAGE_CLASS, PersistentVolumeClaim
from moorage.objects.workloads import Workload, template_of
from moorage.simulation.admission import defaults, limit_range, pod_security, quota
from moorage.simulation.admission.groups import note_group
from moorage.simulation.admission.node_selector import default_node_selector, with_node_selector
from moorage.simulation.admission.providers import Provider, provider_of
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.admission.validation import validate_pod
from moorage.simulation.admission.webhooks.dry_run import Server, ServerDryRun
from moorage.simulation.admission.webhooks.evidence import Evidence
from moorage.simulation.admission.webhooks.mutator import Mutator
from moorage.simulation.admission.workload_validation import validate_workload
from moorage.simulation.history import History
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index, Store, namespace_of

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

_ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


class _Classes(Index):
    kinds = (PriorityClass, StorageClass)

    def build(self) -> None:
        self.priorities = {
            name: PriorityClass(metadata=ObjectMeta(name), value=value) for name, value in SYSTEM_PRIORITIES.items()
        } | dict(self.store.all(PriorityClass))
        self.default_priority = min(
            (found for found in self.priorities.values() if found.global_default),
            key=lambda found: (found.value, found.name),
            default=PriorityClass(),
        )
        storage = self.store.all(StorageClass).values()
        marked = [found for found in storage if "true" in map(found.metadata.annotations.get, _DEFAULT_CLASS)]
        self.default_storage = min(marked, key=newest_first).name if marked else None

    def changed(self, old: object, new: object) -> None:
        self.build()


class Admission:
    """Its methods return the object as it would be stored, or raise RefusedError. They write nothing to the store."""

    def __init__(self, store: Store, history: History, inventory: Inventory, release: KubernetesRelease) -> None:
        self._release = release
        evidence, self._inventory = Evidence(inventory), inventory
        self._mutator = Mutator(store, history, evidence)
        self._store, self._history, self._evidence = store, history, evidence
        self._runtime_classes, self._ranges = store.all(RuntimeClass), store.all(LimitRange)
        self._finished: dict[Ref | int, tuple[tuple[object, ...], PodSpec]] = {}
        """For the pods of each origin, the latest arguments of `_finish` and its answer."""

    def ask(self, server: Server) -> None:
        """From now on, new pods are shown to a live API server."""
        self._mutator.dry_run = ServerDryRun(server, self._store, self._inventory, self._evidence)

    def pod(self, pod: Pod, replacing: Pod | None = None) -> Pod:
        """A new one. `replacing` is a pod that no longer counts towards quotas."""
        namespace = self._store.get(Namespace, pod.metadata.namespace)
        scope = namespace.metadata if namespace else ObjectMeta(pod.metadata.namespace)
        self._check_priority(pod)
        defaulted = self._with_resources(self._without_gated_fields(pod))
        if scope.annotations:
            defaulted = self._with_node_selector(defaulted, scope)
        mutated, admitted = self._mutator.mutate(defaulted, scope)
        if ENFORCE in scope.labels and not admitted:
            doubt = pod_security.check(
                pod, mutated, scope, self._evidence, self._inventory.pod_manifests, self._release
            )
            if doubt:
                self._history.unjudged[str(self._store.index(Owners).owner(pod))] = doubt
        new = self._completed(mutated if mutated is defaulted else self._with_resources(mutated), replacing)
        if group_key(new):
            note_group(new, self._store, self._history, self._release, self._priority_class)
        return new

    def known_pod(self, pod: Pod, replacing: Pod | None = None) -> Pod:
        """One that has been through the webhooks once, and is only given defaults and checked."""
        return self._completed(self._with_resources(pod), replacing)

    def _completed(self, pod: Pod, replacing: Pod | None) -> Pod:
        meta, spec, ranges = pod.metadata, pod.spec, self._limit_ranges(pod.metadata.namespace)
        if spec.runtime_class_name:
            spec = self._with_runtime_class(spec)
        if pod.spec.overhead:
            self._check_overhead(pod.spec)
        question = spec, meta.labels, ranges, self._priority_class(spec)
        origin = controller_of(pod) or id(spec.containers)  # repeated manifests share them
        known = self._finished.get(origin)
        if known is None or known[0] != question:
            if len(self._finished) > len(self._store.all(Pod)):  # controllers come and go
                self._finished.clear()
            known = self._finished[origin] = question, self._finish(*question)
        pod = Pod(meta, known[1], pod.status)
        quota.check(self._store, self._release, pod, replacing)
        return pod

    def _finish(
        self, spec: PodSpec, labels: dict[str, str], ranges: list[LimitRange], priority: PriorityClass
    ) -> PodSpec:
        """The checks and defaults that rest on nothing else, so that they are done once for a template."""
        validate_pod(spec, labels, self._release)
        if ranges:
            limit_range.check_pod(spec, ranges)
        return replace(
            spec,
            priority=priority.value if spec.priority is None else spec.priority,
            priority_class_name=spec.priority_class_name or priority.metadata.name,
            preemption_policy=spec.preemption_policy or priority.preemption_policy,
            scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
            tolerations=defaults.default_tolerations(spec.tolerations),
            affinity=defaults.merge_label_keys(spec.affinity, labels),
        )

    def claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        if claim.spec.storage_class_name is None and BETA_STORAGE_CLASS not in claim.metadata.annotations:
            default = self._store.index(_Classes).default_storage
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=default))
        limit_range.check_claim(claim, self._limit_ranges(claim.namespace))
        quota.check(self._store, self._release, claim)
        return claim

    def device_claim(self, claim: ResourceClaim) -> ResourceClaim:
        self._check_admin_access(claim)
        quota.check(self._store, self._release, claim)
        return claim

    def workload(self, workload: Workload, old: Workload | None) -> Workload:
        """`old` is the one that it is applied over."""
        validate_workload(workload, old if old and is_stored(old) else None, self._release)
        template = template_of(workload)
        if template.spec.containers:  # without any, it only stands for the owner of listed pods
            spec, _ = defaults.without_gated_fields(template.spec, self._release)
            validate_pod(defaults.with_resource_defaults(spec), template.metadata.labels, self._release)
        if old is None:
            quota.check_count(self._store, workload)
        return workload

    def _without_gated_fields(self, pod: Pod) -> Pod:
        release = self._release
        spec, dropped = defaults.without_gated_fields(pod.spec, release)
        for what in dropped:
            owner = self._store.index(Owners).owner(pod)
            self._history.assume(f"{owner} loses its {what}, whose feature gate is off in {release.version}")
        return replace(pod, spec=spec) if dropped else pod

    def _with_resources(self, pod: Pod) -> Pod:
        spec = defaults.with_resource_defaults(pod.spec)
        if ranges := self._limit_ranges(pod.metadata.namespace):
            spec = limit_range.with_range_defaults(spec, ranges)
        return pod if spec is pod.spec else replace(pod, spec=spec)

    def _with_node_selector(self, pod: Pod, namespace: ObjectMeta) -> Pod:
        """The plugin is off by default, and then the annotation is ignored."""
        if not (selector := default_node_selector(namespace)):
            return pod
        wanted, examples = selector.items(), self._evidence.in_namespace(namespace.name)
        terms = ",".join(map("=".join, wanted))
        unchanged = default_node_selector(self._evidence.namespace(namespace.name)) == selector
        if examples and unchanged and not any(seen.pod.spec.node_selector.items() >= wanted for seen in examples):
            self._history.assume(f"{namespace.name}'s node selector {terms} has no effect, as its running pods lack it")
            return pod
        self._history.assume(f"new pods in {namespace.name} get its node selector {terms}")
        return replace(pod, spec=with_node_selector(pod.spec, namespace.name, selector))

    def _check_admin_access(self, claim: ResourceClaim) -> None:
        """A namespace that is not in a dump may have any labels."""
        namespace = self._store.get(Namespace, claim.namespace)
        if not (self._release.guards_admin_access and namespace and is_stored(namespace)):
            return
        wanted = any(request.exactly and request.exactly.admin_access for request in claim.spec.devices.requests)
        if wanted and namespace.metadata.labels.get(_ADMIN_ACCESS) != "true":
            raise RefusedError(f"adminAccess needs the label {_ADMIN_ACCESS}=true on the namespace {claim.namespace}")

    def _check_priority(self, pod: Pod) -> None:
        spec = pod.spec
        if spec.preemption_policy and spec.priority is None:
            policy = self._priority_class(spec).preemption_policy
            if spec.preemption_policy != policy:
                raise RefusedError(
                    f"preemptionPolicy is {spec.preemption_policy}, but its PriorityClass gives {policy}"
                )
        if spec.priority_class_name in SYSTEM_PRIORITIES and self._limits_critical_pods(pod.metadata.namespace):
            quota.check_covered(self._store, pod, self._provider.name)

    @cached_property
    def _provider(self) -> Provider:
        return provider_of(self._store.all(Node).values())

    def _limits_critical_pods(self, namespace: str) -> bool:
        """Where such pods run already, the quota is there, whether or not the dump has it."""
        if namespace == "kube-system" or not self._provider.limits_critical_pods:
            return False
        classes = (seen.pod.spec.priority_class_name for seen in self._evidence.in_namespace(namespace))
        return self._evidence.covers(ResourceQuota) or SYSTEM_PRIORITIES.keys().isdisjoint(classes)

    def _limit_ranges(self, namespace: str) -> list[LimitRange]:
        found = self._ranges and self._store.where(LimitRange, namespace_of, namespace)
        return self._store.oldest_first(found.values()) if found else []

    def _priority_class(self, spec: PodSpec) -> PriorityClass:
        """A pod that states its priority keeps it: that is how a dump without the classes describes it."""
        name, classes = spec.priority_class_name, self._store.index(_Classes)
        if not name:
            return classes.default_priority
        if name in classes.priorities or spec.priority is not None:
            return classes.priorities.get(name, classes.default_priority)
        raise RefusedError(f"no PriorityClass named {name}{did_you_mean(name, classes.priorities, 0.75)}")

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
