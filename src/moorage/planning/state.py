"""The objects of an offline cluster: what its API server would hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar, cast

from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.planning.offline import OfflineDriver

T = TypeVar("T", bound=KubeObject)

PodWatcher = Callable[[str, Pod | None, Pod | None], None]
"""Called with a pod's key, what it was and what it is."""


class State:
    """Every change goes to the scheduler, and every change of a pod to the watchers as well."""

    def __init__(self, driver: OfflineDriver) -> None:
        self.driver = driver
        self.pods: dict[str, Pod] = {}
        self.unready: set[str] = set()
        """Bound pods that are not Ready. A pod that the simulation binds is Ready at once."""
        self.pending = 0
        """How many pods have no node."""
        self.deleted: set[str] = set()
        """The keys of pods that have been deleted, some of which may be in use again."""
        self.watchers: list[PodWatcher] = []
        self.held: dict[str, Pod] | None = {}
        """Pending pods that the scheduler has not been shown yet, while the cluster is being set up."""
        self._objects: defaultdict[type, dict[str, KubeObject]] = defaultdict(dict)

    def all(self, kind: type[T]) -> Mapping[str, T]:
        return cast("Mapping[str, T]", self.pods if kind is Pod else self._objects[kind])

    def put(self, new: KubeObject) -> None:
        """For anything but a pod."""
        self.note(new)
        self.driver.apply(new)

    def note(self, new: KubeObject) -> None:
        """Records what the scheduler already knows, or need not know."""
        self._objects[type(new)][new.key] = new

    def drop(self, old: KubeObject) -> None:
        del self._objects[type(old)][old.key]
        self.driver.delete(old)

    def put_pod(self, pod: Pod) -> None:
        key = pod.key
        self.note_pod(key, pod)
        if self.held is not None and not pod.spec.node_name:
            self.held[key] = pod
        else:
            self.driver.apply(pod)

    def delete_pod(self, key: str) -> None:
        pod = self.pods[key]
        self.note_pod(key, None)
        if self.held is None or self.held.pop(key, None) is None:
            self.driver.delete(pod)

    def note_pod(self, key: str, pod: Pod | None) -> None:
        """Records a change that the scheduler made itself."""
        old = self.pods.get(key)
        self.pending += (pod is not None and not pod.spec.node_name) - (old is not None and not old.spec.node_name)
        if pod is None:
            del self.pods[key]
            self.unready.discard(key)
            self.deleted.add(key)
        else:
            self.pods[key] = pod
        for watcher in self.watchers:
            watcher(key, old, pod)

    def is_ready(self, key: str) -> bool:
        pod = self.pods[key]
        return bool(pod.spec.node_name) and key not in self.unready and not pod.terminating and not pod.finished

    def release(self, keys: Iterable[str] | None = None) -> None:
        """Shows the scheduler some of the held pods; or all of them, and from then on each new pod at once."""
        held = self.held or {}
        for key in list(held if keys is None else keys):
            self.driver.apply(held.pop(key))
        if keys is None:
            self.held = None
