"""The API server's validation, as far as it concerns the fields that scheduling reads."""

from moorage.errors import did_you_mean
from moorage.objects.affinity import Affinity
from moorage.objects.pod import PodSpec, ResourceRequirements
from moorage.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, is_extended, nanos
from moorage.objects.selectors import Selector, compile_selector
from moorage.objects.taints import Toleration
from moorage.objects.workloads import (
    TEMPLATE_DIGEST,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicationController,
    StatefulSet,
    Workload,
)
from moorage.planning.admission.refusal import RefusedError

_STANDARD = frozenset((CPU, MEMORY, EPHEMERAL_STORAGE))
_NO_AFFINITY = PodSpec().affinity


def validate_pod(spec: PodSpec) -> None:
    if not spec.containers:
        raise RefusedError("spec.containers: a pod needs at least one container")
    for container in spec.containers + spec.init_containers:
        resources = container.resources
        if resources.limits or not _STANDARD.issuperset(resources.requests):
            _validate_resources(f"container {container.name}", resources)
    if spec.resources:
        _validate_resources("spec.resources", spec.resources)
    for toleration in spec.tolerations:
        _validate_toleration(toleration)
    for constraint in spec.topology_spread_constraints:
        if constraint.max_skew < 1 or constraint.min_domains < 1:
            raise RefusedError(f"spread over {constraint.topology_key}: maxSkew and minDomains must be at least 1")
    if spec.affinity is not _NO_AFFINITY:
        _validate_affinity(spec.affinity)


def _validate_resources(where: str, resources: ResourceRequirements) -> None:
    for name, request in resources.requests.items():
        limit = resources.limits.get(name)
        if is_extended(name) or name.startswith("hugepages-"):
            if limit is None or nanos(limit) != nanos(request):
                raise RefusedError(f"{where}: {name} cannot be overcommitted, so it needs a limit equal to its request")
            if nanos(request) % nanos(1):
                raise RefusedError(f"{where}: {name} must be a whole number, not {request}")
        elif name not in _STANDARD and "/" not in name:
            raise RefusedError(f"{where}: {name!r} is not a resource of containers{did_you_mean(name, _STANDARD)}")
        elif limit is not None and nanos(request) > nanos(limit):
            raise RefusedError(f"{where}: the {name} request of {request} is above its limit of {limit}")


def _validate_toleration(toleration: Toleration) -> None:
    if toleration.operator not in ("", "Equal", "Exists"):
        raise RefusedError(f"toleration {toleration.key}: operator {toleration.operator!r} must be Equal or Exists")
    if toleration.operator == "Exists" and toleration.value:
        raise RefusedError(f"toleration {toleration.key}: value must be empty when operator is Exists")
    if toleration.operator != "Exists" and not toleration.key:
        raise RefusedError("toleration: operator must be Exists when key is empty")


def _validate_affinity(affinity: Affinity) -> None:
    if required := affinity.node_affinity.required:
        if not required.node_selector_terms:
            raise RefusedError("nodeAffinity: nodeSelectorTerms must have at least one term")
        for expression in (e for term in required.node_selector_terms for e in term.match_expressions):
            if bool(expression.values) == (expression.operator in ("Exists", "DoesNotExist")):
                need = "takes no values" if expression.values else "needs values"
                raise RefusedError(f"nodeAffinity on {expression.key}: operator {expression.operator} {need}")
    for rules in (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity):
        for preference in rules.preferred:
            if not 1 <= preference.weight <= 100:
                raise RefusedError(f"affinity: weight {preference.weight} must be between 1 and 100")


def validate_workload(new: Workload, old: Workload | None) -> None:
    """`old` is the stored object that `new` is applied over."""
    if isinstance(new, CronJob):
        return
    selector = _selector(new)
    if selector and not isinstance(new, Job) and not selector.matches(new.spec.template.metadata.labels):
        raise RefusedError(f"spec.selector ({selector}) does not match the template's labels")
    if isinstance(new, Deployment | DaemonSet):
        strategy = new.spec.strategy if isinstance(new, Deployment) else new.spec.update_strategy
        surge, unavailable = strategy.rolling_update.max_surge, strategy.rolling_update.max_unavailable
        if unavailable in (0, "0%") and (surge in (0, "0%") or (surge is None and isinstance(new, DaemonSet))):
            raise RefusedError("maxUnavailable may not be 0 when maxSurge is 0")
    if old is None or isinstance(old, CronJob | ReplicationController):
        return
    if isinstance(new, Job):
        if new.metadata.annotations.get(TEMPLATE_DIGEST) != old.metadata.annotations.get(TEMPLATE_DIGEST):
            raise RefusedError("a Job's spec.template is immutable; delete the Job or give the new one another name")
    elif selector and selector != _selector(old):
        raise RefusedError("spec.selector is immutable")
    if isinstance(new, StatefulSet) and isinstance(old, StatefulSet) and _fixed_parts(new) != _fixed_parts(old):
        raise RefusedError("a StatefulSet's volumeClaimTemplates and podManagementPolicy are immutable")


def _selector(workload: Workload) -> Selector | None:
    if isinstance(workload, CronJob) or not (selector := workload.spec.selector):
        return None
    return Selector.of(selector) if isinstance(selector, dict) else compile_selector(selector)


def _fixed_parts(stateful_set: StatefulSet) -> object:
    return stateful_set.spec.pod_management_policy, [
        (
            c.metadata.name,
            c.spec.storage_class_name,
            c.spec.access_modes,
            *map(nanos, c.spec.resources.requests.values()),
        )
        for c in stateful_set.spec.volume_claim_templates
    ]
