"""The defaults of a pod that bear on scheduling."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from moorage.objects.affinity import Affinity, PodAffinity, PodAffinityTerm
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.pod import Container, Pod, PodSpec, ResourceRequirements
from moorage.objects.quantity import CPU, MEMORY, format_amount
from moorage.objects.requests import pod_requests
from moorage.objects.selectors import Expression, Operator
from moorage.objects.taints import Toleration

NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"

_FIVE_MINUTES = tuple(Toleration(key, "Exists", "", "NoExecute", 300) for key in (NOT_READY, UNREACHABLE))
_NO_AFFINITY = PodSpec().affinity


def with_resource_defaults(spec: PodSpec) -> PodSpec:
    """Limits stand in for missing requests, and on the host's network every port is a host port."""
    for container in spec.containers + spec.init_containers:
        if spec.host_network or not container.resources.limits.keys() <= container.resources.requests.keys():
            spec = replace(
                spec,
                containers=tuple(_container(c, spec.host_network) for c in spec.containers),
                init_containers=tuple(_container(c, spec.host_network) for c in spec.init_containers),
            )
            break
    if spec.resources and spec.resources.limits:
        summed = pod_requests(Pod(spec=replace(spec, overhead={})), pod_level=False)
        implied = {name: format_amount(name, summed[name]) for name in (CPU, MEMORY) if name in summed}
        limits = spec.resources.limits
        spec = replace(spec, resources=ResourceRequirements(limits | implied | spec.resources.requests, limits))
    return spec


def _container(container: Container, host_network: bool) -> Container:
    resources = container.resources
    if not resources.limits.keys() <= resources.requests.keys():
        container = replace(container, resources=replace(resources, requests=resources.limits | resources.requests))
    if host_network:
        ports = tuple(replace(port, host_port=port.host_port or port.container_port) for port in container.ports)
        container = replace(container, ports=ports)
    return container


def default_tolerations(own: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """A pod that does not say otherwise stays on a failed node for five minutes."""
    if not own:
        return _FIVE_MINUTES
    keys = {toleration.key for toleration in own if toleration.effect in ("", "NoExecute")}
    return own + tuple(default for default in _FIVE_MINUTES if keys.isdisjoint(("", default.key)))


def merge_label_keys(affinity: Affinity, labels: Mapping[str, str]) -> Affinity:
    """Turns matchLabelKeys and mismatchLabelKeys into requirements on the pod's own values."""
    if affinity is _NO_AFFINITY:
        return affinity
    for rules in (affinity.pod_affinity, affinity.pod_anti_affinity):
        for term in (*rules.required, *[preference.pod_affinity_term for preference in rules.preferred]):
            if term.match_label_keys or term.mismatch_label_keys:
                return _with_terms(affinity, partial(_merged_term, labels=labels))
    return affinity


def without_gated_fields(spec: PodSpec, release: KubernetesRelease) -> tuple[PodSpec, list[str]]:
    """With what was dropped, which the API server does before it validates."""
    dropped = []
    if spec.resources and not release.pod_level_resources:
        spec = replace(spec, resources=None)
        dropped.append("pod-level resources")
    if not release.affinity_label_keys and (plain := _without_label_keys(spec.affinity)) != spec.affinity:
        spec = replace(spec, affinity=plain)
        dropped.append("matchLabelKeys and mismatchLabelKeys in pod affinity")
    return spec, dropped


def _without_label_keys(affinity: Affinity) -> Affinity:
    return _with_terms(affinity, lambda term: replace(term, match_label_keys=(), mismatch_label_keys=()))


def _with_terms(affinity: Affinity, changed: Callable[[PodAffinityTerm], PodAffinityTerm]) -> Affinity:
    attracting, repelling = (
        PodAffinity(
            tuple(map(changed, rules.required)),
            tuple(replace(each, pod_affinity_term=changed(each.pod_affinity_term)) for each in rules.preferred),
        )
        for rules in (affinity.pod_affinity, affinity.pod_anti_affinity)
    )
    return replace(affinity, pod_affinity=attracting, pod_anti_affinity=repelling)


def _merged_term(term: PodAffinityTerm, labels: Mapping[str, str]) -> PodAffinityTerm:
    if term.label_selector is None:
        return term
    keys: dict[Operator, tuple[str, ...]] = {"In": term.match_label_keys, "NotIn": term.mismatch_label_keys}
    added = [Expression(key, operator, (labels[key],)) for operator in keys for key in keys[operator] if key in labels]
    expressions = tuple(dict.fromkeys((*term.label_selector.match_expressions, *added)))
    return replace(term, label_selector=replace(term.label_selector, match_expressions=expressions))
