"""What has happened in a simulated cluster since it was loaded. The answers to questions are read from here."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

import msgspec

from moorage.cluster.journal import Journal, JournaledDict
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.simulation.owners import Ref, by_controller

T = TypeVar("T")


class Eviction(msgspec.Struct, frozen=True):
    pod: Pod
    """Its last version, which is terminating if its node cannot confirm that it has stopped."""
    reason: str
    preempted: bool


class Launch(msgspec.Struct, frozen=True):
    node: Node
    pool: str
    """The NodePool or node group."""
    like: str = ""
    """A node whose storage and device drivers it gets, if it is a copy of one."""
    pods: tuple[Pod, ...] = ()
    """Those that it starts with and that no controller makes, such as mirror pods."""


class PodCounts(msgspec.Struct, frozen=True):
    """Active pods, by their controller, or by themselves if they have none."""

    bound: Counter[Ref]
    pending: Counter[Ref]


class History:
    """Trials roll it back."""

    def __init__(self, journal: Journal, original: Mapping[str, Pod]) -> None:
        self.original = original
        """The pods of the cluster before the change."""
        self.bound: list[Pod] = []
        """In the order of decision."""
        self.evictions: list[Eviction] = []
        self.deleted: JournaledDict[str, None] = JournaledDict(journal)
        """The keys of pods that have been deleted, some of which may be in use again."""
        self.affected: JournaledDict[Ref, None] = JournaledDict(journal)
        """The top owners that the change reaches: applied, scaled, or short of a pod because of it."""
        self.rollouts: JournaledDict[Ref, None] = JournaledDict(journal)
        """The workloads that have, or had, pods of an earlier template to replace."""
        self.refused: JournaledDict[Ref, str] = JournaledDict(journal)
        """Why the API server refused an object of the input."""
        self.unattached: JournaledDict[str, str] = JournaledDict(journal)
        """By pod that has a node, which of its volumes it waits for."""
        self.launched: JournaledDict[str, Launch] = JournaledDict(journal)
        """By name, the nodes that autoscalers added."""
        self.lost_zones: JournaledDict[str, None] = JournaledDict(journal)
        """Nothing can be launched there."""
        self.added_nodes: JournaledDict[str, None] = JournaledDict(journal)
        self.unjudged: JournaledDict[str, str] = JournaledDict(journal)
        """By object, why its effect on pods is left out. Anything here turns "fits" into "cannot judge"."""
        self._assumed: JournaledDict[str, None] = JournaledDict(journal)
        self._warnings: JournaledDict[str, None] = JournaledDict(journal)
        self._journal = journal

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    @property
    def assumed(self) -> list[str]:
        return list(self._assumed)

    @cached_property
    def original_counts(self) -> PodCounts:
        counts = PodCounts(Counter(), Counter())
        for controller, pods in by_controller(self.original.values()):
            for pod in pods:
                (counts.bound if pod.spec.node_name else counts.pending)[controller or Ref.of(pod)] += pod.active
        return counts

    def is_original(self, key: str) -> bool:
        """Whether the pod with this key is still the one that was there before the change."""
        return key in self.original and key not in self.deleted

    def warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def assume(self, assumption: str) -> None:
        """Call it when the assumption is acted on, so that an answer lists only those that it rests on."""
        if assumption not in self._assumed:
            self._assumed[assumption] = None

    def forget_pods(self) -> None:
        """For a long run that reads none of this, and whose memory must follow what is alive. Not inside a trial."""
        for records in (self.bound, self.evictions, self.deleted, self.affected, self.rollouts):
            records.clear()

    def record_binding(self, pod: Pod) -> None:
        self._append(self.bound, pod)

    def record_eviction(self, eviction: Eviction) -> None:
        self._append(self.evictions, eviction)

    def _append(self, records: list[T], record: T) -> None:
        records.append(record)
        self._journal.on_rollback(records.pop)
