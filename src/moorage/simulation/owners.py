"""Who controls what: the chain from a pod up to its top owner, and each owner's pods and workloads."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from moorage.objects.custom import CustomResource
from moorage.objects.meta import KubeObject, OwnerReference
from moorage.objects.pod import Pod
from moorage.objects.workloads import Workload
from moorage.simulation.store import Index, Store

WORKLOAD_KINDS: dict[str, type[Workload]] = {kind.__name__: kind for kind in get_args(Workload)}

_CHILD_KINDS = dict.fromkeys(WORKLOAD_KINDS, "") | {
    "Deployment": "ReplicaSet",
    "Rollout": "ReplicaSet",
    "CronJob": "Job",
}
"""The kind of workload that each controls. Any other that names it as its owner runs by itself, as in a cluster.

So owners form neither cycles nor long chains. A kind that is not modelled, such as an operator's, may control any.
"""
_owned_by = attrgetter("metadata.owner_references", "metadata.namespace")


class Ref(NamedTuple):
    """Names an object, which need not be in the store."""

    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, found: KubeObject) -> "Ref":
        kind = found.kind if type(found) is CustomResource else type(found).__name__
        return cls(found.metadata.namespace, kind, found.metadata.name)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def __str__(self) -> str:
        return "/".join(self).removeprefix("/")


def controller_of(found: KubeObject) -> Ref | None:
    """A mirror pod names its node as its controller, which is not one."""
    metadata = found.metadata
    return (
        _controller(type(found), metadata.namespace, metadata.owner_references) if metadata.owner_references else None
    )


@lru_cache(maxsize=256)  # each write of a pod asks several times
def _controller(kind: type, namespace: str, references: tuple[OwnerReference, ...]) -> Ref | None:
    reference = next((reference for reference in references if reference.controller), None)
    if reference is None or reference.kind == "Node":
        return None
    if kind is not Pod and _CHILD_KINDS.get(reference.kind, kind.__name__) != kind.__name__:
        return None
    return Ref(namespace, reference.kind, reference.name)


def by_controller(pods: Iterable[Pod]) -> Iterator[tuple[Ref | None, list[Pod]]]:
    """In runs, as the pods of one controller follow each other in a dump. A controller may come up again."""
    for _, run in groupby(pods, _owned_by):
        siblings = list(run)
        yield controller_of(siblings[0]), siblings


class OwnedPods:
    """The pods that one object controls, each group by key."""

    __slots__ = ("active", "finished", "pending", "terminating", "unready")

    def __init__(self) -> None:
        self.active: dict[str, Pod] = {}
        """Neither finished nor terminating."""
        self.unready: dict[str, Pod] = {}
        """The active ones that are not Ready."""
        self.pending: dict[str, Pod] = {}
        """The unready ones that have no node."""
        self.terminating: dict[str, Pod] = {}
        self.finished: dict[str, Pod] = {}

    def __iter__(self) -> Iterator[Pod]:
        for group in (self.active, self.terminating, self.finished):
            yield from group.values()

    def __bool__(self) -> bool:
        return bool(self.active or self.terminating or self.finished)

    @property
    def ready(self) -> int:
        return len(self.active) - len(self.unready)

    def replace(self, old: Pod, new: Pod) -> None:
        key = new.key
        for group in self.groups_of(old):
            del group[key]
        for group in self.groups_of(new):
            group[key] = new

    def groups_of(self, pod: Pod) -> tuple[dict[str, Pod], ...]:
        if not pod.active:
            return (self.finished if pod.finished else self.terminating,)
        if not pod.spec.node_name:
            return self.active, self.unready, self.pending
        return (self.active,) if pod.ready else (self.active, self.unready)


_NO_PODS = OwnedPods()


class Owners(Index):
    kinds = (*WORKLOAD_KINDS.values(), Pod, CustomResource)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.bare_pods: dict[str, Pod] = {}
        """Those without a controller."""
        self._pods: dict[Ref, OwnedPods] = {}
        self._workloads: dict[Ref, Workload] = {}
        self._parents: dict[Ref, Ref] = {}
        self._children: dict[Ref, set[Ref]] = {}
        self._resources: dict[Ref, CustomResource] = {}
        self._adopters: dict[Ref, Ref] = {}

    def add_all(self, kind: type[KubeObject], objects: Iterable[Any]) -> None:
        if kind is not Pod:
            super().add_all(kind, objects)
            return
        for controller, pods in by_controller(objects):
            self._add_pods(controller, pods)

    def workload(self, ref: Ref) -> Workload | None:
        """None for an owner that the input lacks, or whose kind is not modelled."""
        return self._workloads.get(ref)

    def resource(self, ref: Ref) -> CustomResource | None:
        """A custom resource of a kind that has a row in the table."""
        return self._resources.get(ref)

    def pods(self, ref: Ref) -> OwnedPods:
        """Those that it controls itself. Ask again after a write."""
        return self._pods.get(ref, _NO_PODS)

    def pods_of_kind(self, *kinds: str) -> list[Pod]:
        """Those that a controller of one of these kinds has."""
        return [pod for ref, pods in self._pods.items() if ref.kind in kinds for pod in pods]

    def parent(self, ref: Ref) -> Ref | None:
        return self._parents.get(ref) or self._adopters.get(ref)

    def children(self, ref: Ref) -> list[Workload]:
        """The workloads that it controls, oldest first."""
        return self.store.oldest_first(self._workloads[child] for child in self._children.get(ref, ()))

    def family(self, ref: Ref) -> list[Ref]:
        """Itself and all the owners below it."""
        below = self._children.get(ref)
        if resource := self._resources.get(ref):
            below = {*(below or ()), *_adopted_by(resource)}
        if not below:
            return [ref]
        return [ref, *(member for child in sorted(below) for member in self.family(child))]

    def all_pods(self, ref: Ref) -> list[Pod]:
        """Those of its whole family, oldest first. A pod without a controller is its own."""
        own = self.bare_pods.get(ref.key) if ref.kind == "Pod" else None
        return (
            [own] if own else self.store.oldest_first(pod for member in self.family(ref) for pod in self.pods(member))
        )

    def top(self, ref: Ref) -> Ref:
        while parent := self._parents.get(ref) or self._adopters.get(ref):
            ref = parent
        return ref

    def owner(self, pod: Pod) -> Ref:
        """Its top controller, or else the pod itself."""
        controller = controller_of(pod)
        return self.top(controller) if controller else Ref.of(pod)

    def controllers(self) -> list[Ref]:
        """Every workload and custom resource, and every missing owner that something names, in order of name."""
        return sorted(self._workloads.keys() | self._resources.keys() | self._pods.keys() | self._children.keys())

    def changed(self, old: Pod | Workload | CustomResource | None, new: Pod | Workload | CustomResource | None) -> None:
        if type(old) is Pod and type(new) is Pod and _owned_by(old) == _owned_by(new) and (ref := controller_of(new)):
            self._pods[ref].replace(old, new)
            return
        if isinstance(old, Pod):
            self._remove_pod(old)
        elif isinstance(old, CustomResource):
            del self._resources[Ref.of(old)]
            for adopted in _adopted_by(old):
                del self._adopters[adopted]
        elif old is not None:
            self._remove_workload(old)
        if isinstance(new, Pod):
            self._add_pods(controller_of(new), (new,))
        elif isinstance(new, CustomResource):
            self._resources[Ref.of(new)] = new
            self._adopters |= dict.fromkeys(_adopted_by(new), Ref.of(new))
        elif new is not None:
            self._add_workload(new)

    def _add_pods(self, controller: Ref | None, pods: Iterable[Pod]) -> None:
        if controller is None:
            for pod in pods:
                self.bare_pods[pod.key] = pod
            return
        if (owned := self._pods.get(controller)) is None:
            owned = self._pods[controller] = OwnedPods()
        for pod in pods:
            for group in owned.groups_of(pod):
                group[pod.key] = pod

    def _remove_pod(self, pod: Pod) -> None:
        key, controller = pod.key, controller_of(pod)
        if controller is None:
            del self.bare_pods[key]
            return
        pods = self._pods[controller]
        for group in pods.groups_of(pod):
            del group[key]
        if not pods:
            del self._pods[controller]

    def _add_workload(self, workload: Workload) -> None:
        ref = Ref.of(workload)
        self._workloads[ref] = workload
        if parent := controller_of(workload):
            self._parents[ref] = parent
            self._children.setdefault(parent, set()).add(ref)

    def _remove_workload(self, workload: Workload) -> None:
        ref = Ref.of(workload)
        del self._workloads[ref]
        if parent := self._parents.pop(ref, None):
            self._children[parent].remove(ref)
            if not self._children[parent]:
                del self._children[parent]


def _adopted_by(resource: CustomResource) -> list[Ref]:
    return [Ref(resource.namespace, kind, name) for kind, name in resource.adopted]
