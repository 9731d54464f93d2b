"""A plan in the making. Every goal only proposes steps; this is where each is proved, and kept or undone."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from types import MappingProxyType
from typing import TypeVar

import msgspec

from moorage.cluster.gangs import Gangs
from moorage.cluster.nodes import Nodes
from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import Member
from moorage.engine.holds import closed
from moorage.framework.profile import Profile
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GangTerms
from moorage.planning.reschedule.devices import released_claims
from moorage.planning.reschedule.disruption import Disruption
from moorage.planning.reschedule.movability import Movability
from moorage.planning.reschedule.policy import NeedsFlag, Policy
from moorage.planning.reschedule.results import Goal, Move
from moorage.planning.results import Placed
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.scheduler import Progress

T = TypeVar("T")


class NoPlace(Enum):
    """The one objection that a search learns from: it may hold for every pod of the same shape."""

    FITS_NOWHERE = "fits on no other node"

    def __str__(self) -> str:
        return self.value


class Depth(Enum):
    """How much of a step is played. Only the full depth goes into a plan; the others choose the moves for a gang."""

    FULL = auto()
    ONE_MEMBER = auto()
    """A member is placed without regard to its gang's minimum."""
    EVICTIONS_ONLY = auto()
    """The same, and replacements are not placed at all."""


class PlanStep(msgspec.Struct, frozen=True):
    """Moves that serve one purpose. A replacement goes by the name of the pod that it replaces."""

    goal: Goal
    reason: str
    batches: Sequence[Sequence[str]]
    """The pods to evict: each alone, except for a gang that goes whole."""
    holds: Mapping[str, str] = MappingProxyType({})
    """By pending pod, the node where room is held for it."""
    closed: Collection[str] = ()
    """The nodes that take no pods until the last batch has moved."""
    empties: str = ""
    """The node that it is to leave empty."""


class Objection(msgspec.Struct, frozen=True):
    pod: str
    """Empty if no one pod is to blame."""
    reason: str | NeedsFlag | NoPlace

    def __str__(self) -> str:
        return f"{self.pod} {self.reason}".lstrip()

    @property
    def about_it(self) -> str:
        """The wording for a sentence that has named the pod already."""
        return f"it {self.reason}" if self.pod else str(self.reason)


class Draft:
    """Use it inside a trial of the simulated cluster, which it leaves as the plan would."""

    def __init__(
        self, simulated: SimulatedCluster, policy: Policy, pods: Iterable[Pod], progress: Progress | None = None
    ) -> None:
        """Of `pods`, it takes note of those that are pending or terminating."""
        self.simulated, self.policy, self.cluster = simulated, policy, simulated.engine.cluster
        self.movability, self.disruption = Movability(simulated, policy), Disruption(simulated, policy)
        self.scheduler = simulated.engine.dry_run()
        """Every change that may let a pod start goes through it."""
        self.report: Progress = progress or (lambda activity, done, total: None)
        self.hurried = False
        """Every failed trial counts towards a search's limit, even one that rules out all pods of a shape."""
        self.steps: list[PlanStep] = []
        self.moves: list[Move] = []
        self.placed: list[Placed] = []
        self.pending: dict[str, PodInfo] = {}
        """The pods that were pending at the start."""
        self.terminating: list[Pod] = []
        self._closed: set[str] = set()
        for pod in pods:
            if pod.terminating:
                self.terminating.append(pod)
            elif not pod.spec.node_name:
                self.pending[pod.key] = self.cluster.shapes.parse(pod)
        self.scheduler.add(self.pending.values())
        for info, _ in self.scheduler.run():  # these need no help: the scheduler is about to place them
            self.disruption.arrived(info, by_a_move=False)

    def profile(self, pod: PodInfo) -> Profile:
        return self.simulated.engine.profiles[pod.spec.scheduler_name]

    def likeness(self, pod: PodInfo) -> object:
        """Equal for pods that fit the same nodes."""
        return Member(self.profile(pod), pod).likeness

    def gang(self, pod: PodInfo) -> GangTerms | None:
        """The group that a pod is scheduled with."""
        grouping = self.profile(pod).grouping
        return self.cluster.listener(Gangs).terms.get(grouping.group_of(pod)) if grouping else None

    def objection(self, key: str, goal: Goal, together: Collection[str] = ()) -> Objection | None:
        """Why the pod may not be evicted now."""
        placement, urgent = self.cluster.pods.placed.get(key), goal == "critical"
        if placement is None:
            return Objection(key, "is gone")
        reason = self.movability.bars(placement.pod, urgent) or self.disruption.bars(placement.pod, urgent, together)
        return Objection(key, reason) if reason else None

    def too_many(self, moves: int) -> Objection | None:
        limit = self.policy.max_moves
        if limit is None or len(self.moves) + moves <= limit:
            return None
        self.disruption.held_back = True
        return Objection("", f"it would take the plan past --max-moves {limit}")

    def take(self, step: PlanStep, depth: Depth = Depth.FULL, *, must_fit: bool = False) -> Objection | None:
        """Adds the step to the plan, or changes nothing and says why.

        `must_fit` allows not even a critical pod's victims to stay pending.
        """
        if objection := self.too_many(sum(map(len, step.batches))):
            return objection
        with self.cluster.trial() as trial:
            if objection := self._play(step, depth, must_fit or step.goal != "critical"):
                return objection
            self._log(self.steps, step)
            trial.commit()
        return None

    @contextmanager
    def closing(self, names: Collection[str]) -> Iterator[None]:
        """Meanwhile these nodes take no pods."""
        newly = [node for name in sorted(set(names) - self._closed) if (node := self.cluster.nodes.get(name))]
        for node in newly:
            self.scheduler.store(closed(node))
            self._closed.add(node.name)
        try:
            yield
        finally:
            for node in newly:
                self.scheduler.store(node)
                self._closed.remove(node.name)

    def _play(self, step: PlanStep, depth: Depth, must_fit: bool) -> Objection | None:
        placed, scheduler, singly = self.cluster.pods.placed, self.scheduler, depth is not Depth.FULL
        helped = [pod for key in step.holds if (pod := scheduler.pending(key))]
        scheduler.nominate({pod.key: step.holds[pod.key] for pod in helped})
        # A gang cannot start before its room is clear and open, and trying it after each eviction would be quadratic.
        gang = group.key if helped and (group := self.gang(helped[0])) else ""
        with self.closing(step.closed):
            for number, batch in enumerate(step.batches, 1):
                sources = [placed[key] for key in batch if key in placed]
                skip = gang if singly or step.closed or number < len(step.batches) else ""
                if objection := self._evict_all(batch, step.goal, depth):
                    return objection
                if depth is not Depth.EVICTIONS_ONLY and (objection := self._follow(sources, step, must_fit, skip)):
                    return objection
        if helped and step.closed and not singly:
            self._reopen(step.closed)
        for pod in helped:
            if pod.key not in placed and not (
                singly and scheduler.place(pod.key, Nodes(self.cluster).named(step.holds[pod.key]))
            ):
                return Objection("", f"{pod.key} would still not fit")
        return None

    def _reopen(self, names: Collection[str]) -> None:
        """Midway through a step on a live cluster, they were read as closed."""
        for name in sorted(names):
            if node := self.simulated.objects(Node).get(name):
                self.scheduler.store(node)
        self._schedule()

    def _schedule(self, skip: str = "") -> dict[str, str]:
        """Returns the nodes of the pods that it places."""
        arrivals = self.scheduler.run(skip)
        for pod, node in arrivals:
            self.disruption.arrived(pod, by_a_move=True)
            if pod.key in self.pending and not self.disruption.evictions[pod.key]:
                self._log(self.placed, Placed(pod.key, self.simulated.owner(pod.object), node))
        return {pod.key: node for pod, node in arrivals}

    def _evict_all(self, batch: Sequence[str], goal: Goal, depth: Depth) -> Objection | None:
        together = set(batch) if goal == "critical" else ()
        for key in batch:
            if objection := self.objection(key, goal, together):
                return objection
            self._evict(pod := self.cluster.pods.placed[key].pod)
            if depth is not Depth.EVICTIONS_ONLY and (new := self.movability.replacement(pod)):
                self.scheduler.add([new])
        return None

    def _follow(self, sources: Sequence[Placement], step: PlanStep, must_fit: bool, skip: str) -> Objection | None:
        """Lets the scheduler answer these evictions."""
        arrivals = self._schedule(skip)
        for placement in sources:
            pod, source = placement.pod, placement.node
            to = arrivals.get(pod.key)
            if to is None and must_fit:
                return Objection(pod.key, NoPlace.FITS_NOWHERE)
            if to == source and len(sources) == 1:
                return Objection(pod.key, "would come back to its node")
            if to in step.closed:
                return Objection(pod.key, f"tolerates a cordon, and would go to {to}, which is being cleared")
            self._log(self.moves, Move(pod.key, source, to, step.reason, self.simulated.owner(pod.object), step.goal))
        return None

    def _evict(self, pod: PodInfo) -> None:
        self.scheduler.remove(pod.key)
        for claim in released_claims(self.cluster, pod):
            self.scheduler.store(claim)
        self.disruption.evicted(pod)

    def _log(self, records: list[T], record: T) -> None:
        records.append(record)
        self.cluster.on_rollback(records.pop)
