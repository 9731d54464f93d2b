"""The extension points. A plugin subclasses one or more, and is called once per pod, never once per node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, final

import msgspec
import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.clock import Clock
from moorage.cluster.cluster import Cluster
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import NAMESPACE, PodInfo
from moorage.framework.actions import Steps
from moorage.framework.events import Change, ClusterEvent
from moorage.framework.reasons import Reason
from moorage.framework.results import (
    Diagnosis,
    Gauge,
    PostFilterResult,
    Rejection,
    SchedulingError,
    Scores,
    Suggestion,
    Unschedulable,
    Victims,
    Wait,
)
from moorage.framework.waiting import WaitingPod
from moorage.objects.meta import KubeObject, Struct
from moorage.objects.requests import Amounts
from moorage.objects.selectors import Selector

if TYPE_CHECKING:
    from moorage.cluster.usage import Usage, Usages

K = TypeVar("K", bound=KubeObject)
T = TypeVar("T")

_PROMISES = {
    "scores_in_range": ("score", "normalize"),
    "scores_by_requests": ("score",),
    "filters_by_requests": ("filter",),
    "explained_by_filters": ("reserve", "permit", "pre_bind"),
    "awaited_pods": ("hint", "key"),
    "journaled": ("reserve", "unreserve"),
    "only_for": ("pre_filter", "filter", "score", "normalize", "reserve", "permit", "pre_bind", "post_bind"),
}
"""Declarations that vouch for methods. A subclass that overrides one of those must make the promise anew."""


class Args(Struct, frozen=True):
    """The base of a plugin's arguments. Fields are snake_case here and camelCase in the configuration."""


@dataclass
class Handle:
    """What all of an engine's plugins share."""

    cluster: Cluster
    random: Random
    clock: Clock
    waiting: dict[str, WaitingPod] = field(default_factory=dict)
    """The pods waiting at Permit, by `namespace/name`."""
    extender_resources: tuple[str, ...] = ()
    """Those that extenders manage and that the scheduler is told to ignore."""
    _derived: dict[object, tuple[int, Any]] = field(default_factory=dict)

    @property
    def now(self) -> float:
        """Seconds, on a clock that runs backwards only when a trial is rolled back."""
        return self.clock.now

    def usage(self, *names: str, label: str = "") -> "Usage":
        """Of the pods in these namespaces; or, with `label`, of those that have it with one of these values."""
        return self.usages.of(label or NAMESPACE, names)

    def allocatable(self, resource: str) -> int:
        """Of all nodes together."""
        return int(Nodes(self.cluster).allocatable(resource).sum(dtype=np.float64))

    def objects(self, kind: type[K]) -> Mapping[str, K]:
        """By key, those of a kind in the plugin's `reads`. Raises SchedulingError while they may not be listed."""
        if kind in self.cluster.unavailable and kind not in self.cluster.absent:
            raise SchedulingError(f"cannot read {kind.api.plural}: {self.cluster.unavailable[kind]}")
        return self.cluster.all(kind)

    def derived(self, kind: type[K], build: Callable[[Mapping[str, K]], T]) -> T:
        """What `build` makes of `objects(kind)`. It is called again only when they have changed."""
        objects, version = self.objects(kind), self.cluster.objects.versions[kind]
        known = self._derived.get((kind, build))
        if known is None or known[0] != version:
            if len(self._derived) > 256:  # as when `build` is a new lambda each time
                self._derived.clear()
            known = self._derived[kind, build] = version, build(objects)
        value: T = known[1]
        return value

    @cached_property
    def usages(self) -> "Usages":
        from moorage.cluster.usage import Usages  # few configurations need it

        return self.cluster.listener(Usages)


class Plugin(ABC):
    name: str
    """The class's name, unless it or the configuration says otherwise."""

    args: Any = None
    """Annotate this with an `Args` subclass to be given the plugin's `pluginConfig`."""

    reads: ClassVar[Set[Change] | None] = None
    """The changes that can alter the plugin's answer: they wake the pods it refused, and make its cache stale.

    New nodes and a waiting pod's own updates always count. None means anything: slow, but never wrong.
    """

    watches: ClassVar[Set[type[KubeObject]]] = frozenset()
    """Kinds that the plugin looks up although their changes need wake nobody."""

    node_local: ClassVar[bool] = False
    """A node's answer depends on that node and its pods alone. With `reads` and `key`, answers are cached."""

    explained_by_filters: ClassVar[bool] = False
    """Its Reserve, Permit and PreBind let through what the filters passed, so `explain` adds no caveat."""

    only_for: ClassVar[int] = 0
    """Bits of `PodInfo.features`. From PreFilter to PostBind it does nothing for a pod with none, so may be skipped."""

    accepted_at: ClassVar[Set[str]] = frozenset()
    """Points at which a configuration may enable it to no effect, as its namesake in Go needs them."""

    config_warnings: Sequence[str] = ()
    """What its `args` ask for in vain."""

    awaited_pods: Callable[[PodInfo], Sequence[Selector] | None] | None = None
    """Gives selectors of which a pod's tags must match one for `hint` to care that it was placed; None for any pod."""

    profile: Any
    """The `Profile` that it belongs to, set once that is built. A plugin that uses it annotates it, as with `args`."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        for promise, methods in _PROMISES.items():
            if getattr(cls, promise, False):
                promiser = next(base for base in cls.__mro__ if promise in vars(base))
                if any(getattr(cls, method, None) is not getattr(promiser, method, None) for method in methods):
                    setattr(cls, promise, False)

    def __init__(self, args: Any, handle: Handle) -> None:
        """Raise ValueError to refuse the arguments."""
        self.args = args
        self.handle = handle
        self.cluster = handle.cluster

    def key(self, pod: PodInfo) -> Hashable | None:
        """Equal for pods that the plugin cannot tell apart, which then share answers and hints. None: no two are."""
        return None

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        """Whether an event among those in `reads` may help a pod that this plugin refused."""
        return True

    def suggest(self, pod: PodInfo) -> Iterable[Suggestion]:
        """For `explain`, changes that may let in a pod that this plugin has refused."""
        return ()

    def gauges(self) -> Iterable[Gauge]:
        """For the metrics of `moorage run`."""
        return ()


class PreEnqueue(Plugin):
    @abstractmethod
    def pre_enqueue(self, pod: PodInfo) -> Unschedulable | None:
        """A refused pod is gated: it is not tried, and nothing is written about it."""


class QueueSort(Plugin):
    keys_move: ClassVar[bool] = False
    """A waiting pod's key may change, as with fair share. It is asked for again, once for each `key`."""

    @abstractmethod
    def sort_key(self, pod: PodInfo) -> Any:
        """Lower keys go first; equal keys in order of arrival."""


class PreFilter(Plugin):
    @abstractmethod
    def pre_filter(self, pod: PodInfo) -> Unschedulable | Set[str] | None:
        """Refuses the pod, or names the only nodes worth filtering."""


class RepairRule(msgspec.Struct, frozen=True):
    """What a filter enforces, for the rescheduler to move the running pods that break it."""

    name: str
    """It reads on from "breaks"."""
    order: int
    """Lower goes first, since moves for one rule may mend a later one on the way."""


class Filter(Plugin):
    mandatory: ClassVar[bool] = False
    """Once registered, it runs last in every profile and cannot be disabled."""

    reports_all: ClassVar[bool] = False
    """The failure message counts all of a node's rejections, not only the first."""

    screens_events: ClassVar[bool] = False
    """Cheap, node-local and blind to other pods: a node that it refuses is not worth waking a pod for."""

    filters_by_requests: ClassVar[bool] = False
    """It learns of the pods on a node from `nodes.requested` alone, so it can be asked about pods yet to come."""

    kubelet_check: ClassVar[str] = ""
    """The check that kubelets repeat when they admit a pod. A profile with no filter for it gets a warning."""

    repair_rule: ClassVar[RepairRule | None] = None

    @abstractmethod
    def filter(self, pod: PodInfo, nodes: Nodes) -> Iterable[Rejection]:
        """Yields a rejection for each reason to refuse some of the nodes."""

    def counted(self, pod: PodInfo, nodes: Nodes, reason: Reason, refused: Mask) -> Iterable[tuple[Reason, int]]:
        """What the failure message says of the nodes that one rejection has refused, if not just its reason."""
        return [(reason, int(np.count_nonzero(refused)))]

    def as_running(self, pod: PodInfo) -> PodInfo:
        """For `repair_rule`: the pod without the demands that no longer count once it runs."""
        return pod

    @final
    def refused(self, pod: PodInfo, nodes: Nodes) -> Mask | Literal[False]:
        """All of `filter`'s rejections in one mask, or False if it has none."""
        refused = None
        for rejection in self.filter(pod, nodes):
            mask = Rejection.checked(rejection, len(nodes))
            refused = mask if refused is None else refused | mask
        return False if refused is None else refused


class Backfilling(Filter):
    """Makes the engine keep the waiting jobs in a line. It refuses the pods that would delay the first."""

    shortest_first: bool
    strict: bool
    """Nobody passes the first job."""

    @abstractmethod
    def needs(self, pod: PodInfo) -> Amounts:
        """What a node must have free for the pod."""


class PostFilter(Plugin):
    preempts: ClassVar[bool] = False
    """It proposes victims, so it is left out when preemption is turned off."""

    @abstractmethod
    def post_filter(self, pod: PodInfo, diagnosis: Diagnosis) -> PostFilterResult | None:
        """Called when no node fits. It must change nothing itself."""


class ChooseVictims(PostFilter):
    """Says whom a pod may preempt. DefaultPreemption picks among them."""

    @abstractmethod
    def victims(self, pod: PodInfo) -> Iterable[Victims] | None:
        """None stands for the usual: all pods of lower priority."""

    def post_filter(self, pod: PodInfo, diagnosis: Diagnosis) -> PostFilterResult | None:
        return None


class PreScore(Plugin):
    @abstractmethod
    def pre_score(self, pod: PodInfo, nodes: Nodes) -> bool:
        """Sees the feasible nodes. False skips this plugin's `score`."""


class Score(Plugin):
    scores_by_requests: ClassVar[bool] = False
    """It learns of the pods on a node from `nodes.requested` alone, so it can be asked about pods yet to come."""

    scores_in_range: ClassVar[bool] = False
    """Its normalised scores are sure to be whole numbers in 0..100, which saves three passes over all nodes."""

    @abstractmethod
    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        """Scores the feasible nodes (or, when cached, any nodes). None when the plugin has no opinion."""

    def normalize(self, scores: Scores) -> Scores:
        """Maps the feasible nodes' scores to 0..100. Fractions are then dropped."""
        return scores


class Reserve(Plugin):
    journaled: ClassVar[bool] = False
    """It logs its own changes in the cluster's journal, so a rollback need not call it to undo them."""

    @abstractmethod
    def reserve(self, pod: PodInfo, node: str) -> Unschedulable | None:
        """The pod has been assumed on the node. In a trial that is rolled back, `unreserve` follows."""

    @abstractmethod
    def unreserve(self, pod: PodInfo, node: str) -> None:
        """The pod will not be bound after all. May be called although `reserve` was not."""


class Permit(Plugin):
    @abstractmethod
    def permit(self, pod: PodInfo, node: str) -> Unschedulable | Wait | None:
        """None allows the binding."""

    def waiting_pod_changed(self, waiting: WaitingPod) -> None:
        """A pod that waits for this plugin was updated."""


class Grouping(Permit):
    """Makes the engine place the members of a group together. It holds them at Permit until the engine allows them."""

    @abstractmethod
    def group_of(self, pod: PodInfo) -> str:
        """The key of the group that the pod names; empty if it names none."""


class PreBind(Plugin):
    @abstractmethod
    def pre_bind(self, pod: PodInfo, node: str) -> Steps | None:
        """What must be written before the pod is bound."""


class Bind(Plugin):
    @abstractmethod
    def bind(self, pod: PodInfo, node: str) -> Steps | None:
        """None leaves the pod to the next Bind plugin."""


class PostBind(Plugin):
    @abstractmethod
    def post_bind(self, pod: PodInfo, node: str) -> None:
        """The pod has been bound."""


POINTS: dict[str, type[Plugin]] = {
    "pre_enqueue": PreEnqueue,
    "queue_sort": QueueSort,
    "pre_filter": PreFilter,
    "filter": Filter,
    "post_filter": PostFilter,
    "pre_score": PreScore,
    "score": Score,
    "reserve": Reserve,
    "permit": Permit,
    "pre_bind": PreBind,
    "bind": Bind,
    "post_bind": PostBind,
}


def extends(kind: type[Plugin], point: type[Plugin]) -> bool:
    """As `issubclass`, which for an abstract class would ask each of its subclasses before saying no."""
    return point in kind.__mro__
