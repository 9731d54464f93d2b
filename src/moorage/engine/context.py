"""What the engine's parts share, and the changes that concern both the cluster and the queue."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from moorage.cluster.changes import PodChange
from moorage.cluster.cluster import Cluster
from moorage.cluster.shape import PodInfo
from moorage.engine.extenders import Extenders
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.observer import Observer
from moorage.engine.queue import SchedulingQueue
from moorage.engine.refusals import LastRefusal
from moorage.engine.status import StatusWriter
from moorage.engine.tasks import Tasks
from moorage.framework.events import Change, ClusterEvent
from moorage.framework.plugin import ChooseVictims, Handle, Plugin
from moorage.framework.results import PluginError
from moorage.framework.victims import VictimWatch
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node

ADDED, REMOVED = frozenset({PodChange.ADDED}), frozenset({PodChange.REMOVED})


class Anything(Plugin):
    """Stands for a rejector that declares nothing, such as an extender: every event wakes its pods."""


@dataclass(eq=False, repr=False)
class EngineContext:
    """The engine's parts, as each sees the others."""

    handle: Handle
    queue: SchedulingQueue
    tasks: Tasks
    status: StatusWriter
    extenders: Extenders
    observer: Observer
    post_filters: bool = True
    """Whether PostFilter plugins are asked about a pod that fits nowhere."""
    cluster: Cluster = field(init=False)
    last_refusal: LastRefusal = field(init=False)
    _watches: dict[ChooseVictims, list[VictimWatch]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.cluster = self.handle.cluster
        self.last_refusal = LastRefusal(self.handle.clock)

    # Changes to the cluster, which may wake pods

    def announce(self, changes: Set[Change], old: object, new: object, node: str = "") -> None:
        if changes and self.queue.listening:
            self.queue.notify(ClusterEvent(changes, old, new, node))

    def store(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> None:
        """Adds, changes or removes any object but a pod."""
        cluster = self.cluster
        if kind is Node:
            node = cluster.nodes.get(key)
            changes = cluster.set_node(new) if isinstance(new, Node) else cluster.remove_node(key)
            self.announce(changes, node, new, key)
            changed = bool(changes)
        else:
            old = cluster.drop(kind, key) if new is None else cluster.put(new)
            if changed := old != new:
                self.announce({kind}, old, new)
        if changed:
            self.tasks.recheck()

    def place(self, pod: PodInfo, node: str) -> None:
        """Counts a bound pod, or a newer version of one."""
        was = self.cluster.pods.placed.get(pod.key)
        if was is None or was.node != node or was.pod.priority != pod.priority:  # its group may give it another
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
        """Sets a pending pod's nomination in memory; an empty `node` clears it."""
        was = self.cluster.pods.nominated.get(pod.key)
        if was is not None and (was.node != node or was.pod.shape is not pod.shape):
            self.forget(pod.key)
        if node:
            self.cluster.nominate(pod, node)

    def take_nomination(self, key: str) -> None:
        """Clears the nomination of a pod that is not being tried, in the API server too. Ours are tried again."""
        pod, entry = self.cluster.pods.nominated[key].pod, self.queue.entries.get(key)
        self.forget(key)
        self.status.clear_nomination(pod.object, entry)
        if entry is not None:
            self.queue.update(entry, entry.pod, changed=True)

    # How a failed attempt ends

    def requeue(self, entry: QueuedPod, rejectors: Iterable[str]) -> None:
        """Parks the pod under these plugins. With none, as in a cluster without nodes, any event may help."""
        plugins, names = entry.profile.plugins, sorted(set(rejectors) or {Anything.name})
        listening = [plugins.get(name) or Anything(None, self.handle) for name in names]
        if (chooser := entry.profile.choose_victims) and entry.diagnosis is not None:
            listening.append(self._victim_watch(chooser, entry.pod))
        self.queue.refused(entry, listening)

    def _victim_watch(self, chooser: ChooseVictims, pod: PodInfo) -> VictimWatch:
        """Most parked pods have nobody to preempt, and must not be asked about each pod that is placed."""
        if chooser not in self._watches:
            self._watches[chooser] = [VictimWatch(chooser, arrivals=arrivals) for arrivals in (False, True)]
        quiet, alert = self._watches[chooser]
        try:
            return alert if quiet.has_prospects(pod) else quiet
        except PluginError:  # its attempt has reported it
            return quiet

    def fail(self, entry: QueuedPod, error: Exception, nominated: str = "") -> None:
        self.observer.failed(entry.pod.key, error)
        self.nominate(entry.pod, nominated)
        self.status.report(entry, "SchedulerError", str(error))
        self.queue.errored(entry)


def _differences(old: PodInfo, new: PodInfo) -> set[Change]:
    differs = {
        PodChange.LABELS: old.labels != new.labels,
        PodChange.ANNOTATIONS: old.annotations != new.annotations,
        PodChange.REQUESTS: old.requests != new.requests,
        PodChange.TERMINATING: old.object.terminating != new.object.terminating,
    }
    return {change for change, differ in differs.items() if differ}
