"""The unit that is taken from the queue: one or more pods that are admitted, placed and committed together.

`attempts.py` does that in one way for all. A new kind of group is a `Group`, and a `GroupKind` that recognises it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext

import msgspec

from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import PodInfo
from moorage.engine.binding import Binding
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.tasks import Work
from moorage.framework.actions import Action
from moorage.framework.results import Diagnosis


def grouping_plugin(entry: QueuedPod) -> str:
    """The name of the plugin that holds the pod at Permit for its group, and whose hints wake it for that."""
    return entry.profile.grouping.name if entry.profile.grouping else ""


class Assumed(msgspec.Struct, frozen=True):
    """A member that counts on a node in the cluster, and has passed Reserve there."""

    entry: QueuedPod
    node: str
    nomination: Placement | None
    """The nomination that the pod held until then."""


class Refused(msgspec.Struct):
    """The group does not start now."""

    rejectors: Mapping[QueuedPod, Set[str]]
    """The members that go back, the head among them, each with the plugins whose events may wake it."""
    message: str = ""
    """For the members' status. If it is empty, nothing is written."""
    diagnosis: Diagnosis | None = None
    nominations: Mapping[QueuedPod, str] = msgspec.field(default_factory=dict)
    victims: Sequence[PodInfo] = ()
    actions: Sequence[Action] = ()
    """What PostFilter plugins want written."""
    try_again: bool = False
    """Things changed while the attempt was paused, so the head is not parked."""


class Group(ABC):
    """The pods of one attempt. Only the head has left the queue; the attempt takes the others as they are named."""

    head: QueuedPod
    """The member whose turn it is."""

    def admit(self) -> Refused | None:
        """Refuses a group for which no nodes should even be sought."""
        return None

    @abstractmethod
    def place(self) -> Work[list[Assumed] | Refused]:
        """Assumes the members that start, or none. It may raise PluginError or SchedulingError."""

    def members(self) -> list[QueuedPod]:
        """The pods that back off if the attempt raises."""
        return [self.head]

    def permit(self, bindings: list[Binding]) -> None:
        """Puts the assumed members to Permit."""
        for binding in bindings:
            binding.permit()

    def paused(self) -> AbstractContextManager[None]:
        """Entered while the group waits for its victims' deletions, and other members may get a turn."""
        return nullcontext()


class GroupKind(ABC):
    """What outlasts the attempts of one kind of group."""

    @abstractmethod
    def led_by(self, head: QueuedPod) -> Group | None:
        """The group that this pod's turn is for, if it is one of this kind."""

    @abstractmethod
    def member_left(self, group: str) -> None:
        """A pending pod that named the group no longer counts for it."""
