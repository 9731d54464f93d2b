"""The topology spread constraints that apply to a pod: its own, or the defaults for its Services and controller."""

from collections.abc import Sequence
from operator import itemgetter
from weakref import WeakKeyDictionary

import msgspec

from moorage.cluster.cluster import Cluster
from moorage.cluster.shape import TERMINATING, PodInfo, Shape, in_namespaces
from moorage.objects.affinity import TopologySpreadConstraint
from moorage.objects.selectors import NOTHING, Requirement, Selector, compile_selector
from moorage.objects.workloads import ReplicaSet, ReplicationController, Service, StatefulSet

SELECTING_KINDS = (Service, ReplicaSet, StatefulSet, ReplicationController)


class Constraint(msgspec.Struct, frozen=True):
    spec: TopologySpreadConstraint
    matches: Selector
    """The pods that it is about."""
    counted: Selector
    """Those of them that count: not the terminating, and none at all if the selector is empty."""
    matches_self: bool


class Constraints(msgspec.Struct, frozen=True):
    hard: list[Constraint]
    soft: list[Constraint]


_UNCONSTRAINED = Constraints([], [])
_selecting = itemgetter(*SELECTING_KINDS)


class ConstraintFinder:
    def __init__(self, cluster: Cluster, defaults: Sequence[TopologySpreadConstraint]) -> None:
        self._cluster = cluster
        self._defaults = defaults
        self._found: WeakKeyDictionary[Shape, tuple[int, Constraints]] = WeakKeyDictionary()

    def __call__(self, pod: PodInfo) -> Constraints:
        version = 0
        if not pod.spec.topology_spread_constraints:
            version = sum(_selecting(self._cluster.objects.versions))
            if not version:  # there has never been anything to take a default selector from
                return _UNCONSTRAINED
        found = self._found.get(pod.shape)
        if found is None or found[0] != version:
            found = self._found[pod.shape] = (version, self._find(pod))
        return found[1]

    def _find(self, pod: PodInfo) -> Constraints:
        if own := pod.spec.topology_spread_constraints:
            pairs = [(spec, _own_selector(spec, pod)) for spec in own]
        else:
            selector = self._default_selector(pod)
            pairs = [(spec, selector) for spec in self._defaults if selector.requirements]
        found = Constraints([], [])
        for spec, selector in pairs:
            matches = selector.narrowed([in_namespaces(pod.namespace)])
            counted = matches.narrowed([Requirement(TERMINATING, "DoesNotExist")]) if selector.requirements else NOTHING
            constraint = Constraint(spec, matches, counted, selector.matches(pod.labels))
            (found.hard if spec.when_unsatisfiable == "DoNotSchedule" else found.soft).append(constraint)
        return found

    def _default_selector(self, pod: PodInfo) -> Selector:
        labels: dict[str, str] = {}
        for service in self._cluster.objects.selecting(Service, pod.shape):
            labels |= service.spec.selector
        owner = pod.object.metadata.controller
        if owner is None:
            return Selector.of(labels)
        key = f"{pod.namespace}/{owner.name}"
        workload: ReplicaSet | StatefulSet | None = None
        match owner.api_version, owner.kind:
            case "v1", "ReplicationController" if controller := self._cluster.get(ReplicationController, key):
                labels |= controller.spec.selector
            case "apps/v1", "ReplicaSet":
                workload = self._cluster.get(ReplicaSet, key)
            case "apps/v1", "StatefulSet":
                workload = self._cluster.get(StatefulSet, key)
        if workload is None or workload.spec.selector is None:
            return Selector.of(labels)
        return Selector.of(labels).narrowed(compile_selector(workload.spec.selector).requirements)


def _own_selector(spec: TopologySpreadConstraint, pod: PodInfo) -> Selector:
    same = Selector.of({key: pod.labels[key] for key in spec.match_label_keys if key in pod.labels})
    return compile_selector(spec.label_selector).narrowed(same.requirements)
