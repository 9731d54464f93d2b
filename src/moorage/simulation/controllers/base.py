"""What a controller is, and what those that make pods have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar, cast

import msgspec
from msgspec.structs import replace

from moorage.cluster.clock import Clock
from moorage.cluster.cluster import Cluster
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.objects.workloads import Workload, wanted
from moorage.simulation.api_server import ApiServer
from moorage.simulation.history import History
from moorage.simulation.owners import Owners, Ref
from moorage.simulation.store import Store, Watcher

W = TypeVar("W", bound=Workload)

Watches = Mapping[type[KubeObject], Watcher]


class Context(msgspec.Struct, frozen=True):
    store: Store
    api: ApiServer
    history: History
    clock: Clock
    columns: Cluster
    """The store's nodes as the scheduler holds them, to judge all at once. Only for reading."""
    enqueue: Callable[["Controller", Ref], None]
    controller_of: Callable[[Ref], "PodOwnerController"]


class Controller(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context
        self.store, self.api, self.history = context.store, context.api, context.history

    @abstractmethod
    def watches(self) -> Watches:
        """For each kind, the function that is told of its changes and calls `enqueue`."""

    @abstractmethod
    def reconcile(self, ref: Ref) -> None:
        """Does all that can be done for one object without waiting.

        After a RefusedError the object is listed as rejected, and is tried again when some quota may have been freed.
        """

    def start(self) -> None:  # noqa: B027
        """May enqueue some of what was in the store before it began to watch."""

    def enqueue(self, ref: Ref) -> None:
        self.context.enqueue(self, ref)


class PodOwnerController(Controller):
    """A controller that makes pods. An owner is also reconciled whenever one of its pods changes or goes."""

    @cached_property
    def owners(self) -> Owners:
        return self.store.index(Owners)

    def successor(self, ref: Ref, pod: Pod) -> Pod | None:
        """The pod, before admission, that it would create if this one were evicted."""
        return None

    def replicas(self, ref: Ref) -> int | None:
        """As the scale subresource gives them; None for an owner that has none."""
        return None

    def scale(self, ref: Ref, replicas: int) -> None:
        """Only for an owner that has `replicas`."""
        raise NotImplementedError

    def replaces(self, ref: Ref, evicted: Pod) -> bool:
        """Whether it makes up for a pod that has been evicted, given that pod's last version."""
        return True

    def outdated_pods(self, ref: Ref) -> list[str]:
        """The keys of the pods that a rollout has yet to replace."""
        return []

    def pods_of_earlier_templates(self, ref: Ref) -> list[str]:
        """The outdated pods, and those that the strategy holds back on purpose."""
        return self.outdated_pods(ref)

    def has_pods_to_replace(self, ref: Ref) -> bool:
        """Whether `kubectl rollout status` would wait for an old pod to go."""
        return bool(self.outdated_pods(ref))


class WorkloadController(PodOwnerController, Generic[W]):
    kinds: ClassVar[tuple[type[Workload], ...]]

    def watches(self) -> Watches:
        return dict.fromkeys(self.kinds, self._workload_changed)

    def workload(self, ref: Ref) -> W:
        return cast(W, self.owners.workload(ref))

    def applied(self, ref: Ref, old: W | None, new: W) -> None:
        """Told of a new or changed workload, before it is reconciled."""

    def deleted(self, ref: Ref) -> None:
        """Drops what it knows of a workload, which a namesake must not inherit."""

    def replicas(self, ref: Ref) -> int | None:
        spec: Any = self.workload(ref).spec
        return wanted(spec.replicas) if hasattr(spec, "replicas") else None

    def scale(self, ref: Ref, replicas: int) -> None:
        workload: Any = self.workload(ref)
        self.store.put(replace(workload, spec=replace(workload.spec, replicas=replicas)))

    def next_name(self, ref: Ref) -> str:
        return self.api.generate_name(ref.namespace, ref.name)

    def _workload_changed(self, old: W | None, new: W | None) -> None:
        if new is not None:
            self.applied(ref := Ref.of(new), old, new)
            self.enqueue(ref)
        elif old is not None:
            self.deleted(Ref.of(old))
