"""The one mutator of the cluster's tables. Every change can be undone, which is what makes trials possible."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import ClassVar, TypeVar

from moorage.cluster.changes import NodeChange
from moorage.cluster.journal import Journal, Trial
from moorage.cluster.node_table import NodeTable
from moorage.cluster.object_table import ObjectTable
from moorage.cluster.pod_table import Placement, PodTable
from moorage.cluster.shape import PodInfo, Shapes
from moorage.cluster.tallies import Tallies
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.meta import HOLD_UNTIL, KubeObject
from moorage.objects.node import Node

T = TypeVar("T", bound=KubeObject)
L = TypeVar("L", bound="Listener")


class Listener:
    """An index that follows the cluster. A rollback calls it with the opposite change, so trials need no more."""

    kinds: ClassVar[tuple[type[KubeObject], ...]] = (KubeObject,)
    """Those that `object_changed` is told of."""

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster

    def pod_placed(self, placement: Placement) -> None:
        """A pod was bound or assumed."""

    def pod_removed(self, placement: Placement) -> None:
        """A bound or assumed pod left its node."""

    def nomination_changed(self, placement: Placement, sign: int) -> None:
        """A pod was nominated (1), or no longer is (-1)."""

    def pod_started(self) -> None:
        """A placed pod's start time changed."""

    def victim_changed(self, placement: Placement) -> None:
        """A placed pod joined `Cluster.victims`, or left them."""

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """An object other than a pod or a node came, changed or went."""


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods = PodTable()
        self.tallies = Tallies()
        self.objects = ObjectTable()
        self.kubernetes = KubernetesRelease()
        self.shapes = Shapes(self.kubernetes)
        self.unavailable: dict[type[KubeObject], str] = {}
        """Kinds that cannot be read, and why."""
        self.absent: set[type[KubeObject]] = set()
        """Those of them that the API server does not have at all."""
        self.victims: set[str] = set()
        """Pods that preemption is deleting, although the API server may not say so for a while."""
        self._listeners: dict[type, Listener] = {}
        self.journal = Journal()

    def follow(self, release: KubernetesRelease) -> None:
        """Call it while the cluster is still empty."""
        self.kubernetes, self.shapes = release, Shapes(release)

    def listener(self, kind: type[L]) -> L:
        """The cluster's one index of this class. Ask for it first while the cluster is still empty."""
        if kind not in self._listeners:
            self._listeners[kind] = kind(self)
        found = self._listeners[kind]
        assert isinstance(found, kind)
        return found

    def _interested_in(self, kind: type[KubeObject]) -> list[Listener]:
        return [listener for listener in self._listeners.values() if issubclass(kind, listener.kinds)]

    # Trials

    def trial(self) -> AbstractContextManager[Trial]:
        """Changes made inside are undone at the end, unless committed. Trials nest."""
        return self.journal.trial()

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Lets a plugin's own reservations be undone with the open trial, if there is one."""
        self.journal.on_rollback(undo)

    # Nodes

    def set_node(self, node: Node) -> set[NodeChange]:
        return self._set_node(node.name, node)

    def set_nodes(self, nodes: Collection[Node]) -> None:
        """As `set_node` for each. Not inside a trial."""
        if not self.nodes.size:
            self.nodes.fill(nodes)
            return
        for node in nodes:
            self.set_node(node)

    def remove_node(self, name: str) -> set[NodeChange]:
        """Its pods stay, unseen, until they are removed or the node comes back."""
        return self._set_node(name, None)

    def _set_node(self, name: str, node: Node | None) -> set[NodeChange]:
        if trial := self.journal.current:
            trial.undo.append(partial(self._set_node, name, self.nodes.get(name)))
        row = self.nodes.claim(name)
        changes = self.nodes.set(row, node)
        if row not in self.pods.on_row:
            self.nodes.release(row)
        return changes

    # Pods

    def place(self, pod: PodInfo, node: str) -> None:
        """Counts a pod on a node, in place of any earlier placement or nomination under its key."""
        old = self.pods.placed.get(pod.key)
        if old and old.node == node and old.pod.shape.load == pod.shape.load:  # as when it begins to terminate
            self._unlist(old)
            self._list(pod, node, old.row)
            self.nodes.note_pods_changed(old.row)
            self.on_rollback(partial(self.place, old.pod, node))
            return
        if old or pod.key in self.pods.nominated:
            self.remove_pod(pod.key)
        row = self.nodes.claim(node)
        self.nodes.load(row, pod.shape, 1)
        self._list(pod, node, row)
        if trial := self.journal.current:
            trial.undo.append(partial(self.remove_pod, pod.key))

    def _list(self, pod: PodInfo, node: str, row: int) -> None:
        placement = self.pods.add(pod, node, row, nominated=False)
        self.tallies.record(pod.shape, row, 1)
        for listener in self._listeners.values():
            listener.pod_placed(placement)

    def _unlist(self, placement: Placement) -> None:
        self.pods.remove(placement)
        self.tallies.record(placement.pod.shape, placement.row, -1)
        for listener in self._listeners.values():
            listener.pod_removed(placement)

    def place_all(self, pods: Sequence[PodInfo]) -> None:
        """As `place` for each, on the node that it names. Not inside a trial, nor for pods that are here already."""
        rows = [self.nodes.claim(pod.spec.node_name) for pod in pods]
        placements = self.pods.add_bound(pods, rows)
        shapes = [pod.shape for pod in pods]
        self.nodes.load_all(rows, shapes)
        for shape, row in zip(shapes, rows, strict=True):
            self.tallies.record(shape, row, 1)
        for listener in self._listeners.values():
            for placement in placements if type(listener).pod_placed is not Listener.pod_placed else ():
                listener.pod_placed(placement)

    def refresh(self, pod: PodInfo) -> None:
        """Stores a placed pod's newer object, which differs in nothing that is counted or cached."""
        old = self.pods.placed[pod.key]
        self.pods.replace(old, pod)
        if old.pod.object.status.start_time != pod.object.status.start_time:
            for listener in self._listeners.values():
                listener.pod_started()
        if trial := self.journal.current:
            trial.undo.append(partial(self.refresh, old.pod))

    def nominate(self, pod: PodInfo, node: str) -> None:
        """Holds room on a node against pods of no higher priority."""
        self.remove_pod(pod.key)
        placement = self.pods.add(pod, node, self.nodes.claim(node), nominated=True)
        self.tallies.record(pod.shape, None, 1)
        for listener in self._listeners.values():
            listener.nomination_changed(placement, 1)
        self.on_rollback(partial(self.remove_pod, pod.key))

    def remove_pod(self, key: str) -> Placement | None:
        """Forgets a pod's placement or nomination, and returns it."""
        placed = self.pods.placed.get(key)
        placement = placed or self.pods.nominated.get(key)
        if placement is None:
            return None
        pod, node, row = placement.pod, placement.node, placement.row
        if placed:
            self.nodes.load(row, pod.shape, -1)
            self._unlist(placement)
        else:
            self.pods.remove(placement)
            self.tallies.record(pod.shape, None, -1)
            for listener in self._listeners.values():
                listener.nomination_changed(placement, -1)
        if row not in self.pods.on_row:
            self.nodes.release(row)
        if trial := self.journal.current:
            trial.undo.append(partial(self.place if placed else self.nominate, pod, node))
        return placement

    def set_victim(self, key: str, chosen: bool) -> None:
        if chosen != (key in self.victims):
            self.victims ^= {key}
            if placement := self.pods.placed.get(key):
                for listener in self._listeners.values():
                    listener.victim_changed(placement)
            self.on_rollback(partial(self.set_victim, key, not chosen))

    def pods_on(self, node: str) -> list[PodInfo]:
        """The bound and assumed pods of one node."""
        residents = self.pods.on_row.get(self.nodes.row_of.get(node, -1), {})
        return [placement.pod for key, placement in residents.items() if key not in self.pods.nominated]

    def awaits_victims(self, pod: PodInfo, node: str, *, of_any_priority: bool = False) -> bool:
        """Whether pods that it may have preempted are still leaving the node, or the rescheduler is clearing it."""
        if HOLD_UNTIL in pod.annotations:
            return True
        leaving = (other for other in self.pods_on(node) if of_any_priority or other.priority < pod.priority)
        return any(other.object.preempted for other in leaving)

    def nominated_node(self, key: str) -> str:
        nomination = self.pods.nominated.get(key)
        return nomination.node if nomination else ""

    # Other objects

    def get(self, kind: type[T], key: str) -> T | None:
        return self.objects.all(kind).get(key)

    def all(self, kind: type[T]) -> Mapping[str, T]:
        return self.objects.all(kind)

    def put(self, new: KubeObject) -> KubeObject | None:
        """Stores an object, and returns the one it replaces."""
        return self._set(type(new), new.key, new)

    def put_all(self, kind: type[KubeObject], objects: Iterable[KubeObject]) -> None:
        """As `put` for each. Not inside a trial."""
        listeners = self._interested_in(kind)
        for new in objects:
            old = self.objects.set(kind, new.key, new)
            for listener in listeners:
                listener.object_changed(old, new)

    def drop(self, kind: type[KubeObject], key: str) -> KubeObject | None:
        return self._set(kind, key, None)

    def set_availability(self, kind: type[KubeObject], problem: str | None, *, absent: bool) -> None:
        """With no `problem`, the kind can be read."""
        self.journal.pop(self.unavailable, kind)
        self.journal.discard(self.absent, kind)
        if problem is not None:
            self.journal.put(self.unavailable, kind, problem)
            if absent:
                self.journal.add(self.absent, kind)

    def _set(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> KubeObject | None:
        old = self.objects.set(kind, key, new)
        if old is not None or new is not None:
            for listener in self._interested_in(kind):
                listener.object_changed(old, new)
            self.on_rollback(partial(self._set, kind, key, old))
        return old
