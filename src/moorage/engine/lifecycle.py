"""The life of a pod that is ours to schedule, from its arrival until it is seen to be bound."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec

from moorage.cluster.shape import PodInfo
from moorage.engine.tasks import Task
from moorage.engine.waking import EventChain
from moorage.framework.plugin import Plugin
from moorage.framework.profile import Profile
from moorage.framework.results import Diagnosis

State = Literal[
    "new",  # known, and not yet in any queue
    "active",  # waits for its turn
    "backoff",  # may be worth another attempt, but has only just failed
    "unschedulable",  # parked until an event wakes it
    "gated",  # parked by a PreEnqueue plugin
    "deciding",  # taken from the queue
    "consulting",  # extenders are being asked about it, and no other pod is taken meanwhile
    "preempting",  # its victims' deletions have yet to be answered
    "reserved",  # assumed on a node, which no other pod has been told yet
    "waiting",  # held at Permit
    "binding",  # in PreBind or Bind
    "accepted",  # the API server has bound it, and the watch has yet to show that
    "seen",  # the watch shows it bound, and our own call has yet to return
    "gone",  # bound or deleted
]

_ENQUEUED: set[State] = {"active", "backoff", "gated"}

TRANSITIONS: Mapping[State, Set[State]] = {
    "new": {*_ENQUEUED, "gone"},
    "active": {*_ENQUEUED, "deciding", "gone"},
    "backoff": {*_ENQUEUED, "deciding", "gone"},
    "unschedulable": {*_ENQUEUED, "deciding", "gone"},
    "gated": {*_ENQUEUED, "gone"},
    "deciding": {*_ENQUEUED, "unschedulable", "consulting", "preempting", "reserved", "gone"},
    "consulting": {*_ENQUEUED, "deciding", "gone"},
    "preempting": {*_ENQUEUED, "unschedulable", "gone"},
    "reserved": {*_ENQUEUED, "unschedulable", "waiting", "binding", "gone"},
    "waiting": {*_ENQUEUED, "unschedulable", "binding", "gone"},
    "binding": {*_ENQUEUED, "accepted", "seen", "gone"},
    "accepted": {"gone"},
    "seen": {"gone"},
    "gone": set(),
}
"""By state, those that may follow. `SchedulingQueue.move` is the only way from one to the next."""

QUEUES: tuple[State, ...] = ("active", "backoff", "unschedulable", "gated")
PARKED: frozenset[State] = frozenset({"unschedulable", "gated"})
REFUSABLE: frozenset[State] = frozenset({"deciding", "consulting", "preempting", "reserved", "waiting"})
"""The pod may yet be parked, so the events that it misses meanwhile are kept."""
IN_ATTEMPT = REFUSABLE | {"binding", "seen"}
ASSUMED: frozenset[State] = frozenset({"reserved", "waiting", "binding", "accepted", "seen"})


class NodeHold(Protocol):
    """What others need of a `Binding`."""

    node: str

    def pod_changed(self) -> None: ...

    def release(self) -> None: ...


class SchedulingStatus(msgspec.Struct, frozen=True):
    """The part of a pod's status that the scheduler writes."""

    reason: str
    message: str
    nominated: str


@dataclass(eq=False)
class QueuedPod:
    """All that the engine keeps about one pending pod.

    Call `journal.save` before assigning to it. Only its own attempt need not, as `SchedulingQueue.take` has.
    """

    pod: PodInfo
    profile: Profile
    arrival: int
    """Higher for a pod that arrived later."""
    since: float
    """When it arrived or last failed."""
    order: int
    """Rises with `since`, and has no ties."""
    state: State = "new"
    group: str = ""
    """The key of the group that it names, if its profile groups pods."""

    # Its attempts so far
    attempts: int = 0
    refusals: int = 0
    errors: int = 0
    """How many attempts in a row have ended in an error."""
    rejectors: Sequence[Plugin] = ()
    message: str = ""
    """Why it is still pending."""
    diagnosis: Diagnosis | None = None
    """The same as data, if no node took it. The masks are left out, as they would cost two bytes for each node."""
    flushed: bool = False
    """Only the periodic flush woke it."""

    # While it is active or in backoff
    ticket: int = 0
    """Changes with each move, which marks the pod's earlier places in the heaps as stale."""
    reinsert: Callable[[], None] | None = None
    """Gives it back its place, when the move that took it away is rolled back."""

    # During an attempt
    task: Task | None = None
    missed: EventChain | None = None
    """The events since it was taken."""
    try_again: bool = False
    """It has changed or been activated since, so it must not be parked."""
    binding: NodeHold | None = None

    # What the API server has been told
    sent: SchedulingStatus | None = None
    """The pod's own status may lag behind this."""
    unseen_nominations: tuple[str, ...] = ()
    """Those that were sent and have not yet come back through the watch."""

    def validate(self) -> None:
        key, state, pods = self.pod.key, self.state, self.profile.cluster.pods
        assert (self.reinsert is not None) == (state in ("active", "backoff")), (key, state)
        assert (self.missed is not None) == (state in REFUSABLE), (key, state)
        assert (self.task is not None) == (state in IN_ATTEMPT), (key, state)
        assert (self.binding is not None) == (key in pods.placed) == (state in ASSUMED), (key, state)
        assert self.binding is None or pods.placed[key].node == self.binding.node, (key, state)
        assert state != "gated" or len(self.rejectors) == 1, (key, state)
