"""What the engine's parts share, and the changes to it that must also wake pods."""

from collections.abc import Set
from dataclasses import dataclass, field

from moorage.cluster.changes import PodChange
from moorage.cluster.cluster import Cluster
from moorage.cluster.shape import PodInfo
from moorage.engine.extenders import Extenders
from moorage.engine.observer import Observer
from moorage.engine.queue import SchedulingQueue
from moorage.engine.tasks import Tasks
from moorage.framework.events import Change, ClusterEvent
from moorage.framework.plugin import Handle

ADDED, REMOVED = frozenset({PodChange.ADDED}), frozenset({PodChange.REMOVED})


@dataclass
class EngineState:
    handle: Handle
    queue: SchedulingQueue
    tasks: Tasks
    extenders: Extenders
    observer: Observer
    cluster: Cluster = field(init=False)

    def __post_init__(self) -> None:
        self.cluster = self.handle.cluster

    def announce(self, changes: Set[Change], old: object, new: object, node: str = "") -> None:
        if changes and self.queue.listening:
            self.queue.notify(ClusterEvent(changes, old, new, node))

    def place(self, pod: PodInfo, node: str) -> None:
        """Counts a bound pod, or a newer version of one."""
        was = self.cluster.pods.placed.get(pod.key)
        if was is None or was.node != node:
            self.forget(pod.key)
            self.cluster.place(pod, node)
            self.announce(ADDED, None, pod, node)
        elif was.pod.shape is pod.shape and was.pod.annotations == pod.annotations:
            self.cluster.refresh(pod)
        else:
            self.cluster.place(pod, node)
            self.announce(_differences(was.pod, pod), was.pod, pod, node)

    def forget(self, key: str) -> None:
        """Frees the room of a placed or nominated pod."""
        if gone := self.cluster.remove_pod(key):
            self.announce(REMOVED, gone.pod, None, gone.node)

    def nominate(self, pod: PodInfo, node: str) -> None:
        """Sets a pending pod's nomination; an empty `node` clears it."""
        was = self.cluster.pods.nominated.get(pod.key)
        if was is not None and (was.node != node or was.pod.shape is not pod.shape):
            self.forget(pod.key)
        if node:
            self.cluster.nominate(pod, node)


def _differences(old: PodInfo, new: PodInfo) -> set[Change]:
    differs = {
        PodChange.LABELS: old.labels != new.labels,
        PodChange.ANNOTATIONS: old.annotations != new.annotations,
        PodChange.REQUESTS: old.requests != new.requests,
        PodChange.TERMINATING: old.object.terminating != new.object.terminating,
    }
    return {change for change, differ in differs.items() if differ}
