"""What admission did to the pods of a dump. It is read from the input, which no simulated change alters."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from moorage.objects.admission import LIMIT_RANGER, LimitRange, PriorityClass, RuntimeClass
from moorage.objects.autoscaling import VerticalPodAutoscaler
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.meta import NAME_LABEL, KubeObject, Namespace, ObjectMeta
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.webhooks import MutatingWebhookConfiguration
from moorage.objects.workloads import (
    POD_GENERATION,
    POD_TEMPLATE_HASH,
    REVISION_HASH,
    TEMPLATE_GENERATION,
    DaemonSet,
    Deployment,
    Job,
    PodTemplate,
    StatefulSet,
    Workload,
    is_workload,
    template_from,
    template_of,
)
from moorage.simulation.admission.node_selector import default_node_selector
from moorage.simulation.admission.providers import UNKNOWN, provider_of
from moorage.simulation.admission.webhooks.exposure import Exposure, Webhooks
from moorage.simulation.admission.webhooks.injectors import KNOWN_SIDECARS
from moorage.simulation.admission.webhooks.mutation import (
    Key,
    Mutation,
    containers_of,
    difference,
    without_defaults,
    without_shrinking,
)
from moorage.simulation.owners import WORKLOAD_KINDS, Ref, by_controller, controller_of

T = TypeVar("T", bound=KubeObject)


class Observation(msgspec.Struct, frozen=True):
    """Of one owner, by its newest pod, since that met today's webhooks if any did."""

    pod: Pod
    template: PodTemplate
    mutation: Mutation
    exposure: Exposure
    whole: bool
    """False if the template is not in the dump. Then only known sidecars show, and what is absent proves nothing."""
    unanimous: bool
    """The owner's other pods have the same containers."""


class Evidence:
    """Nothing is worked out until it is asked for, as most questions make pods for few owners or none."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._observations: dict[Ref, Observation | None] = {}

    def stored(self, kind: type[T]) -> Mapping[str, T]:
        return self._stored[kind]

    def covers(self, kind: type[KubeObject]) -> bool:
        """Whether the dump would show an object of this kind if the cluster had one."""
        return kind in self._inventory.listed or bool(self.stored(kind))

    def namespace(self, name: str) -> ObjectMeta:
        found = self.stored(Namespace).get(name)
        return found.metadata if found else ObjectMeta(name, labels={NAME_LABEL: name})

    def of(self, owner: Ref) -> Observation | None:
        """The pods of a ReplicaSet or a Job count for what controls that."""
        if owner not in self._observations:
            self._observations[owner] = self._observe(self._pods.get(owner, ()))
        return self._observations[owner]

    def in_namespace(self, namespace: str) -> list[Observation]:
        return list(filter(None, map(self.of, self._owners.get(namespace, ()))))

    @cached_property
    def is_blank(self) -> bool:
        """It has nothing to learn from: no owner with pods, no vertical autoscaler, no provider that is known."""
        autoscaled = any(VerticalPodAutoscaler in map(type, source) for source in self._inventory.sources)
        return not (self._pods or autoscaled) and provider_of(self.stored(Node).values()) is UNKNOWN

    @cached_property
    def everywhere(self) -> list[Observation]:
        return list(filter(None, map(self.of, self._pods)))

    @cached_property
    def _stored(self) -> defaultdict[type, dict[str, Any]]:
        stored: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        for source in self._inventory.sources:
            for found in filter(is_stored, source):
                stored[type(found)][found.key] = found
            if any(type(found) is Pod and found.spec.node_name for found in source):
                for found in source:  # a hand-written cluster
                    if found.spec.node_name if type(found) is Pod else is_workload(found):
                        stored[type(found)].setdefault(found.key, found)
        return stored

    @cached_property
    def _webhooks(self) -> Webhooks:
        return Webhooks(self.stored(MutatingWebhookConfiguration).values())

    @cached_property
    def _pods(self) -> dict[Ref, list[Pod]]:
        controlled: dict[Ref, list[Pod]] = {}
        for controller, pods in by_controller(self.stored(Pod).values()):
            if controller:
                controlled.setdefault(controller, []).extend(pods)
        by_owner: dict[Ref, list[Pod]] = {}
        for controller, pods in controlled.items():
            by_owner.setdefault(self._owner(controller, pods[0]), []).extend(pods)
        return by_owner

    @cached_property
    def _owners(self) -> dict[str, list[Ref]]:
        owners: dict[str, list[Ref]] = {}
        for owner in self._pods:
            owners.setdefault(owner.namespace, []).append(owner)
        return owners

    def _workload(self, ref: Ref) -> Workload | None:
        return self.stored(WORKLOAD_KINDS[ref.kind]).get(ref.key) if ref.kind in WORKLOAD_KINDS else None

    def _owner(self, controller: Ref, pod: Pod) -> Ref:
        if workload := self._workload(controller):
            return (controller_of(workload) if controller.kind in ("ReplicaSet", "Job") else None) or controller
        suffix = f"-{pod.metadata.labels.get(POD_TEMPLATE_HASH)}"
        if controller.kind == "ReplicaSet" and controller.name.endswith(suffix):
            return Ref(controller.namespace, "Deployment", controller.name.removesuffix(suffix))
        return controller

    def _observe(self, pods: Iterable[Pod]) -> Observation | None:
        newest_first = sorted(pods, key=_recency, reverse=True)
        if not newest_first:
            return None
        pod, template = next(((p, t) for p in newest_first if (t := self._template(p))), (newest_first[0], None))
        whole, template = template is not None, template or _without_sidecars(pod)
        revision, names = _revision(pod), containers_of(pod.spec).keys()
        siblings = [other for other in newest_first if _revision(other) == revision]
        mutation, namespace = difference(template, pod), self.namespace(pod.namespace)
        if not is_stored(pod):  # whoever wrote it may have taken less care with the rest
            mutation = Mutation({key: value for key, value in mutation.additions.items() if key[0] == "container"})
        if pod.metadata.generation > 1 or not ((maker := self._maker(pod)) and _is_current(pod, maker)):
            mutation = without_shrinking(mutation)  # the pod or the template may have been edited since
        if LIMIT_RANGER in pod.metadata.annotations and self.covers(LimitRange):
            mutation = without_defaults(mutation)
        additions = {
            key: value
            for key, value in mutation.additions.items()
            if not self._is_built_in(key, value, pod, namespace)
            # A label that only some pods have was put on later, as on a database's primary.
            if key[0] != "label" or all(other.metadata.labels.get(str(key[1])) == value for other in siblings)
        }
        return Observation(
            pod,
            template,
            replace(mutation, additions=additions),
            self._webhooks.exposure(namespace, template.metadata, template.spec, pod.metadata.creation_timestamp),
            whole,
            unanimous=all(containers_of(other.spec).keys() == names for other in siblings),
        )

    def _template(self, pod: Pod) -> PodTemplate | None:
        """The one that the pod was made from, if the dump has it."""
        if (workload := self._maker(pod)) is None:
            return None
        template = template_of(workload)
        running, typed = containers_of(pod.spec), containers_of(template.spec)
        if _is_current(pod, workload) is False or not typed or not typed.keys() <= running.keys():
            return None
        # Without the ReplicaSet in between, only the images tell whether the pod is of this version.
        if isinstance(workload, Deployment) and any(running[name].image != c.image for name, c in typed.items()):
            return None
        return template

    def _maker(self, pod: Pod) -> Workload | None:
        controller = controller_of(pod)
        return controller and (self._workload(controller) or self._workload(self._owner(controller, pod)))

    def _is_built_in(self, key: Key, value: Any, pod: Pod, namespace: ObjectMeta) -> bool:
        """Whether a step that is modelled added it, and would add what today's objects ask for."""
        runtime = self.stored(RuntimeClass).get(pod.spec.runtime_class_name, RuntimeClass()).scheduling
        match key:
            case "selector", name:
                return name in runtime.node_selector or name in default_node_selector(namespace)
            case "toleration", _:
                return value in runtime.tolerations
            case "setting", "priority_class_name":
                found = self.stored(PriorityClass).get(value)
                return found.global_default if found else self.covers(PriorityClass)
        return False


def _is_current(pod: Pod, workload: Workload) -> bool | None:
    """Whether the workload's template is still the one that the pod was made from; None if nothing tells."""
    if isinstance(workload, StatefulSet):
        own, current = pod.metadata.labels.get(REVISION_HASH), workload.status.update_revision or None
    elif isinstance(workload, DaemonSet):
        own, current = pod.metadata.labels.get(POD_GENERATION), workload.metadata.annotations.get(TEMPLATE_GENERATION)
    else:
        never_edited = workload.metadata.generation == 1 or workload.metadata.controller is not None
        return True if never_edited or isinstance(workload, Job | Deployment) else None
    return own == current if own and current else None


def _recency(pod: Pod) -> tuple[float, int]:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else 0, len(pod.spec.containers) + len(pod.spec.init_containers)


def _revision(pod: Pod) -> tuple[str | None, str | None]:
    return pod.metadata.labels.get(POD_TEMPLATE_HASH), pod.metadata.labels.get(REVISION_HASH)


def _without_sidecars(pod: Pod) -> PodTemplate:
    template = template_from(pod)
    containers, init_containers = (
        tuple(container for container in group if container.name not in KNOWN_SIDECARS)
        for group in (pod.spec.containers, pod.spec.init_containers)
    )
    spec = replace(template.spec, containers=containers or pod.spec.containers, init_containers=init_containers)
    return replace(template, spec=spec)
