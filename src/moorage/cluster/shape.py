"""Shapes: what the built-in plugins read of a pod, parsed once for all the pods that are alike in it."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from moorage.objects.affinity import PodAffinityTerm
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.pod import Pod, PodSpec
from moorage.objects.podgroup import VOLCANO_GROUP, group_key
from moorage.objects.quantity import CPU, MEMORY, PODS, may_be_devices
from moorage.objects.requests import (
    NON_ZERO,
    Amounts,
    non_zero_with_sidecars_apart,
    placed_non_zero_requests,
    pod_requests,
    resize_infeasible,
    resize_statuses,
)
from moorage.objects.selectors import Requirement, Selector, compile_selector
from moorage.objects.volumes import has_storage

# Tags are a pod's labels plus these, so that one selector can ask about all of them. No label starts with "/".
NAMESPACE, TERMINATING = "/namespace", "/terminating"
ANY_IP = "0.0.0.0"
NON_ZERO_CPU, NON_ZERO_MEMORY = "/non-zero-cpu", "/non-zero-memory"

VOLUMES, DEVICE_CLAIMS, HOST_PORTS, POD_GROUP, NODE_NAME = (1 << bit for bit in range(5))
NODE_FEATURES = 1 << 8
"""The bits of `PodInfo.features`: what few pods have, and some plugins exist only for."""

_encode = msgspec.msgpack.Encoder().encode
_spec_fields = attrgetter(
    *("containers", "init_containers", "resources", "overhead", "priority", "node_selector"),
    *("affinity", "tolerations", "topology_spread_constraints", "host_network", "host_users", "scheduling_group"),
)
_demand_fields, _ports_of = attrgetter("containers", "init_containers", "resources", "overhead"), attrgetter("ports")
_metadata_fields = attrgetter("namespace", "annotations", "owner_references", "deletion_timestamp")
_status_fields = attrgetter("container_statuses", "init_container_statuses", "resources", "allocated_resources")


def in_namespaces(*names: str) -> Requirement:
    return Requirement(NAMESPACE, "In", frozenset(names))


class HostPort(NamedTuple):
    protocol: str
    port: int
    ip: str


_NO_PORTS: frozenset[HostPort] = frozenset()
_NO_AFFINITY = PodSpec().affinity


class AffinityTerm(msgspec.Struct, frozen=True, cache_hash=True):
    kind: Literal["affinity", "anti-affinity", "preference"]
    weight: int
    """Of a preference: negative for anti-affinity."""
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None


class _Demand:
    """What a pod's containers take of a node. The pods of a DaemonSet have a shape each, and one of these."""

    __slots__ = ("host_ports", "key", "load", "requests", "scored_requests")

    def __init__(self, pod: Pod, release: KubernetesRelease) -> None:
        spec = pod.spec
        self.requests = self.scored_requests = non_zero = pod_requests(pod, release=release)
        """`scored_requests` is what the pod adds to a node while it is being scored itself."""
        containers = spec.containers + spec.init_containers
        if spec.resources or any(not NON_ZERO.keys() <= c.resources.requests.keys() for c in containers):
            # Upstream leaves the pod-level requests out of these.
            self.scored_requests = pod_requests(pod, absent=NON_ZERO, pod_level=False, release=release)
            non_zero = placed_non_zero_requests(pod, self.requests, release) if spec.resources else self.scored_requests
        if spec.init_containers and not release.scores_running_sidecars:
            non_zero = non_zero_with_sidecars_apart(pod)
        self.load = {
            **self.requests,
            PODS: 1,
            NON_ZERO_CPU: non_zero.get(CPU, 0),
            NON_ZERO_MEMORY: non_zero.get(MEMORY, 0),
        }
        """What it adds to each of its node's `requested` columns."""
        self.key = _encode((self.requests, self.scored_requests))
        self.host_ports = frozenset(_host_ports(spec, release)) if any(map(_ports_of, containers)) else _NO_PORTS


class Shape:
    """Hashable by identity, so a shape is itself a cheap cache key."""

    def __init__(self, number: int, pod: Pod, demand: _Demand, release: KubernetesRelease) -> None:
        self.number = number
        self._pod = pod
        meta, spec = pod.metadata, pod.spec
        self.tags = {**meta.labels, NAMESPACE: meta.namespace, **({TERMINATING: ""} if pod.terminating else {})}
        self.requests, self.scored_requests, self.load = demand.requests, demand.scored_requests, demand.load
        self.requests_key, self.host_ports = demand.key, demand.host_ports
        self.node_affinity_key = _encode((spec.node_selector, spec.affinity.node_affinity))
        self.terms = () if spec.affinity is _NO_AFFINITY else tuple(_affinity_terms(spec, meta.namespace))
        self.group = group_key(pod)
        self.features = (HOST_PORTS if self.host_ports else 0) | (POD_GROUP if self.group else 0)
        self.node_features = tuple(_node_features(spec)) if release.declared_features else ()
        """Those that its node must declare."""
        if self.node_features:
            self.features |= NODE_FEATURES
        if release.device_extended_resources and any(map(may_be_devices, self.requests)):
            self.features |= DEVICE_CLAIMS

    @cached_property
    def node_selector(self) -> Selector:
        return Selector.of(self._pod.spec.node_selector)


class PodInfo:
    """A pod as plugins see it."""

    __slots__ = ("features", "key", "object", "priority", "shape", "spec")

    def __init__(self, pod: Pod, shape: Shape) -> None:
        self.object = pod
        self.shape = shape
        self.key = pod.key
        self.spec = spec = pod.spec
        self.priority = spec.priority or 0
        self.features = (
            shape.features
            | (VOLUMES if spec.volumes and has_storage(spec.volumes) else 0)
            | (DEVICE_CLAIMS if spec.resource_claims else 0)
            | (NODE_NAME if spec.node_name else 0)
        )

    @property
    def name(self) -> str:
        return self.object.metadata.name

    @property
    def namespace(self) -> str:
        return self.object.metadata.namespace

    @property
    def uid(self) -> str:
        return self.object.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        return self.object.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.object.metadata.annotations

    @property
    def requests(self) -> Amounts:
        """By resource: millicores of cpu, whole units of the rest."""
        return self.shape.requests

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"


class GroupPriority(msgspec.Struct, frozen=True):
    value: int
    never_preempts: bool

    def given_to(self, pod: Pod) -> Pod:
        policy = "Never" if self.never_preempts else pod.spec.preemption_policy
        return replace(pod, spec=replace(pod.spec, priority=self.value, preemption_policy=policy))


class Shapes:
    """Interns shapes. One lives for as long as something refers to it."""

    def __init__(self, release: KubernetesRelease) -> None:
        self._release = release
        self._known: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
        self._numbers = itertools.count(1)
        self._latest: tuple[object, _Demand] | None = None
        self.group_priorities: dict[str, GroupPriority] = {}
        """By the key of a group that has one. It stands in for its members' own."""
        self.kept: list[Shape] | None = None
        """Set it to keep new shapes alive, for trials that would otherwise each make the same ones again."""

    def parse(self, pod: Pod, earlier: PodInfo | None = None) -> PodInfo:
        """`earlier` is another version of the pod. If it has only been bound or got conditions, that saves work."""
        if self.group_priorities and (priority := self.group_priorities.get(group_key(pod))):
            pod = priority.given_to(pod)
        meta, spec, status = pod.metadata, pod.spec, pod.status
        if earlier and earlier.object.metadata is meta and _are_twins(pod, earlier.object):
            return PodInfo(pod, earlier.shape)
        owner = meta.controller if meta.owner_references else None
        resized: object
        resized = resize_statuses(pod) if status.container_statuses or status.init_container_statuses else None
        if status.resources:
            resized = (resized, status.resources, status.allocated_resources)
        resized = resized and (resized, resize_infeasible(pod))
        key = _encode((
            meta.namespace, meta.labels, pod.terminating, owner and (owner.api_version, owner.kind, owner.name),
            _spec_fields(spec), resized, meta.annotations.get(VOLCANO_GROUP),
        ))  # fmt: skip
        shape = self._known.get(key)
        if shape is None:
            shape = self._known[key] = Shape(next(self._numbers), pod, self._demand(pod, resized), self._release)
            if self.kept is not None:
                self.kept.append(shape)
        return PodInfo(pod, shape)

    def parse_all(self, pods: Iterable[Pod]) -> Iterator[PodInfo]:
        """As `parse` for each. In a list the replicas of one owner follow each other, and are mostly alike."""
        last = None
        for pod in pods:
            if last and not self.group_priorities and _are_twins(pod, last.object):
                yield PodInfo(pod, last.shape)
            else:
                yield (last := self.parse(pod))

    def __len__(self) -> int:
        return len(self._known)

    def _demand(self, pod: Pod, resized: object) -> _Demand:
        grounds = _demand_fields(pod.spec), resized
        if self._latest is None or self._latest[0] != grounds:
            self._latest = grounds, _Demand(pod, self._release)
        return self._latest[1]


def _are_twins(pod: Pod, other: Pod) -> bool:
    """A quick test that they have one shape, for pods that share their parts."""
    meta, spec, status = other.metadata, other.spec, other.status
    return (
        pod.metadata.labels is meta.labels
        and (pod.spec is spec or _spec_fields(pod.spec) == _spec_fields(spec))
        and (pod.metadata is meta or _metadata_fields(pod.metadata) == _metadata_fields(meta))
        and (pod.status is status or _status_fields(pod.status) == _status_fields(status))
        and (pod.status.conditions is status.conditions or resize_infeasible(pod) == resize_infeasible(other))
    )


def _host_ports(spec: PodSpec, release: KubernetesRelease) -> Iterator[HostPort]:
    sidecars = (c for c in spec.init_containers if c.is_sidecar and release.sidecar_host_ports)
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            if port.host_port > 0:
                yield HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ANY_IP)


def _node_features(spec: PodSpec) -> Iterator[str]:
    rules = (rule for container in spec.containers + spec.init_containers for rule in container.restart_policy_rules)
    if any(rule.action == "RestartAllContainers" for rule in rules):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"


def _affinity_terms(spec: PodSpec, namespace: str) -> Iterator[AffinityTerm]:
    def compiled(
        kind: Literal["affinity", "anti-affinity", "preference"], weight: int, term: PodAffinityTerm
    ) -> AffinityTerm:
        others = None if term.namespace_selector is None else compile_selector(term.namespace_selector)
        names = term.namespaces or ((namespace,) if others is None else ())
        selector = compile_selector(term.label_selector)
        return AffinityTerm(kind, weight, term.topology_key, selector, frozenset(names), others)

    for sign, rules in ((1, spec.affinity.pod_affinity), (-1, spec.affinity.pod_anti_affinity)):
        for term in rules.required:
            yield compiled("affinity" if sign > 0 else "anti-affinity", 0, term)
        for preference in rules.preferred:
            yield compiled("preference", sign * preference.weight, preference.pod_affinity_term)
