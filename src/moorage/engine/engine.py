"""The engine's face to its drivers: inputs, steps, read-only queries and trials."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from moorage.cluster.gangs import Gangs
from moorage.cluster.journal import Trial
from moorage.cluster.shape import PodInfo
from moorage.engine.attempts import Attempts
from moorage.engine.context import EngineContext
from moorage.engine.dry_run import DryRun
from moorage.engine.extenders import Extenders
from moorage.engine.gangs.changes import ChangedGroups
from moorage.engine.gangs.kind import GangKind
from moorage.engine.holds import Holds
from moorage.engine.inputs import Applied, Availability, Deleted, Done, Input, Listed, Tick
from moorage.engine.lifecycle import QueuedPod, State
from moorage.engine.observer import Observer
from moorage.engine.pods import PodTracker
from moorage.engine.queue import SchedulingQueue
from moorage.engine.status import StatusWriter
from moorage.engine.tasks import Tasks
from moorage.framework.actions import Action
from moorage.framework.config import Extender, KubeSchedulerConfiguration
from moorage.framework.plugin import Handle
from moorage.framework.profile import Profile
from moorage.framework.results import Diagnosis
from moorage.objects.meta import HOLD_UNTIL, KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import AnyPodGroup

if TYPE_CHECKING:
    from moorage.cluster.outlook import Reservation
    from moorage.engine.backfill.line import Line

T = TypeVar("T", bound=KubeObject)


class PendingPod(msgspec.Struct, frozen=True):
    """How a pod stands that is ours to schedule and has not been seen to be bound."""

    pod: PodInfo
    profile: Profile
    state: State
    group: str
    """The key of the group that it names, if its profile groups pods."""
    attempts: int


class Engine:
    """`handle` takes in what happened. `step` decides for the next group, and returns what should be done."""

    def __init__(
        self,
        configuration: KubeSchedulerConfiguration,
        profiles: Sequence[Profile],
        handle: Handle,
        *,
        extenders: Sequence[Extender],
        observer: Observer,
        max_parked: float,
    ) -> None:
        self.configuration = configuration
        self.profiles = {profile.name: profile for profile in profiles}
        self.warnings = [warning for profile in profiles for warning in profile.warnings]
        self.cluster = cluster = handle.cluster
        self.random = handle.random
        self.clock = handle.clock
        self._backoff = (configuration.pod_initial_backoff_seconds, configuration.pod_max_backoff_seconds)
        self._queue = SchedulingQueue(handle, profiles, observer, self._backoff, max_parked)
        self._tasks = Tasks(self.clock, cluster.journal)
        asked = Extenders(extenders, cluster, cluster.listener(Gangs).stranded_by)
        self._context = EngineContext(
            handle, self._queue, self._tasks, StatusWriter(cluster, self._tasks), asked, observer
        )
        self._gangs, self._changed_groups = GangKind(self._context), ChangedGroups(self._context, self.profiles)
        self._attempts = Attempts(self._context, [self._gangs])
        self._pods = PodTracker(self._context, self._attempts, self.profiles, self._changed_groups.pod_changed)
        self._holds = Holds(self._context, lambda released: self.handle(Applied(released)))
        self._line: Line | None = None
        if backfilling := next((profile.backfilling for profile in profiles if profile.backfilling), None):
            from moorage.engine.backfill import line  # few configurations need it

            self._line = line.Line(self._context, self._gangs.tracker, backfilling)
            self._attempts.on_refusal = self._line.hold

    # Queries

    @property
    def kinds(self) -> set[type[KubeObject]]:
        """The kinds that the engine should be told about."""
        plugins = [plugin for profile in self.profiles.values() for plugin in profile.plugins.values()]
        read = [change for plugin in plugins for change in (*(plugin.reads or ()), *plugin.watches)]
        return {Pod, Node, *(kind for kind in read if isinstance(kind, type))}

    @property
    def idle(self) -> bool:
        """Nothing will happen until the next input."""
        return not self._tasks.runnable and not (self._line or self._queue).ready

    @property
    def next_deadline(self) -> float | None:
        """When a `Tick` is next needed."""
        deadlines = (self._queue.next_deadline, self.clock.next_deadline)
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def known(self, kind: type[T]) -> Mapping[str, T]:
        """By key, the objects of a kind as they were last given, less finished pods. A rollback may reorder them."""
        assert issubclass(kind, KubeObject), f"{kind} is not a kind of object"
        if kind is Node:
            return cast("Mapping[str, T]", {node.name: node for node in self.cluster.nodes.objects if node})
        return cast("Mapping[str, T]", self._pods.known) if kind is Pod else self.cluster.all(kind)

    def copy_pods(self) -> list[Pod]:
        """As `known(Pod)`, for another thread: copying a dict is atomic."""
        return list(self._pods.known.copy().values())

    def pending(self, key: str) -> PendingPod | None:
        entry = self._queue.entries.get(key)
        return _view(entry) if entry else None

    def pending_pods(self, group: str | None = None) -> list[PendingPod]:
        """The pending pods in order of arrival: all of them, or those that name one group."""
        entries = self._queue.entries.values() if group is None else self._queue.members(group)
        return [_view(entry) for entry in sorted(entries, key=lambda entry: entry.arrival)]

    def why_pending(self, key: str) -> str:
        """The message of a pending pod's last attempt, or of the gate that holds it. Empty before its first."""
        if entry := self._queue.entries.get(key):
            return entry.message
        scheduler = self._pods.known[key].spec.scheduler_name
        return f"pod is for the scheduler {scheduler!r}, which this configuration has no profile for"

    def diagnosis(self, key: str) -> Diagnosis | None:
        """Why the pod's last attempt found no node for it, or for a member of its gang. Its masks are empty."""
        entry = self._queue.entries.get(key)
        return entry.diagnosis if entry else None

    def expected_start(self) -> tuple[str, float] | None:
        """With Backfill, the key of the gang that holds the reservation, and when it should start by the wall clock."""
        return self._line.expected_start() if self._line else None

    def held_back(self) -> "tuple[Reservation | None, set[str]]":
        """With Backfill, the first reservation and the pending pods that must respect it. It may take long."""
        return self._line.held_back() if self._line else (None, set())

    def queue_counts(self) -> dict[str, int]:
        """How many pods are active, in backoff, unschedulable and gated."""
        return self._queue.counts()

    def validate(self) -> None:
        """Raises AssertionError if the engine's tables contradict each other. For tests: it looks at every pod."""
        self._queue.validate()
        self._pods.validate()
        waiting = {key for key, entry in self._queue.entries.items() if entry.state == "waiting"}
        assert self._context.handle.waiting.keys() == waiting

    # Inputs and steps

    def handle(self, event: Input) -> None:
        if isinstance(event, Applied):  # several times as fast as `match`, and every pod comes through four times
            new = event.object
            if self._holds.timers or HOLD_UNTIL in new.metadata.annotations:
                new = self._holds.seen(new)
            if isinstance(new, Pod):
                self._pods.apply(new)
            else:
                self._store(type(new), new.key, new)
        elif isinstance(event, Done):
            self._tasks.done(event)
        elif isinstance(event, Deleted):
            self._delete(event.object)
        elif isinstance(event, Tick):
            self._tick(event)
        elif isinstance(event, Listed):
            self._list(event.kind, event.objects)
        else:
            self._set_availability(event)

    def step(self) -> list[Action]:
        self._tasks.run()
        if head := self._line.turn() if self._line else self._queue.first():
            self._attempts.start(head)
        return self.resume()

    def resume(self) -> list[Action]:
        """As `step`, but only carries on with attempts that have begun."""
        tasks = self._tasks
        tasks.run()
        if self._line:
            self._line.rest()
        actions, tasks.outbox = tasks.outbox, []
        return actions

    def retry(self, keys: Iterable[str]) -> None:
        """Has these pods tried again, whatever their backoff. Those that are not in the queue are passed over."""
        self._queue.activate([entry for key in keys if (entry := self._queue.entries.get(key))])

    def take_changed_groups(self) -> set[str]:
        """The keys of our PodGroups whose status may have gone out of date since the last call."""
        return self._changed_groups.take()

    # What if

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Whatever is handled and decided inside is undone at the end, unless it is committed. Trials nest.

        Attempts that had begun before stay frozen: their pods keep what they hold, or lose it if they are deleted,
        but go no further until the trial has been committed. Actions that were yet to be fetched wait likewise.
        """
        with self.cluster.trial() as trial, self._tasks.apart(trial):
            self.cluster.on_rollback(partial(self.random.setstate, self.random.getstate()))
            yield trial

    def dry_run(self) -> DryRun:
        """A dry run that has no pods yet. Use it inside a trial, and give the engine itself no input meanwhile."""
        return DryRun(self._context.handle, self.profiles, self._backoff)

    def _list(self, kind: type[KubeObject], objects: Collection[Any]) -> None:
        """Where nobody could hear of them, and nothing could be undone, they go straight into the tables."""
        cluster, unheard = self.cluster, not (self._pods.known or self._queue.listening or self.cluster.journal.current)
        first, later = objects, []
        if kind is Pod:
            first = [pod for pod in objects if pod.spec.node_name]
            later = [pod for pod in objects if not pod.spec.node_name]
        held = self._holds.timers or any(HOLD_UNTIL in found.metadata.annotations for found in first)
        if held or not unheard or issubclass(kind, AnyPodGroup):
            later[:0] = first
        elif kind is Pod:
            self._pods.add_bound(first)
        elif kind is Node:
            cluster.set_nodes(first)
        else:
            cluster.put_all(kind, first)
        for found in later:
            self.handle(Applied(found))

    def _delete(self, old: KubeObject) -> None:
        if self._holds.timers:
            self._holds.forget(old)
        if isinstance(old, Pod):
            self._pods.delete(old)
        else:
            self._store(type(old), old.key, None)

    def _tick(self, tick: Tick) -> None:
        if tick.wall is not None:
            self.clock.set_epoch(tick.wall - tick.now)
        self.clock.set(tick.now)
        self._queue.tick()
        self.clock.fire_due()

    def _store(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> None:
        changed, priorities = new or self.cluster.get(kind, key), self.cluster.shapes.group_priorities
        gangs = self._gangs.tracker.placed
        before = {group: priorities.get(group) for group in gangs.groups_of(changed)} if changed else {}
        self._context.store(kind, key, new)
        for group, priority in before.items():
            if priorities.get(group) != priority:
                for member in sorted({*gangs.members(group), *(e.pod.key for e in self._queue.members(group))}):
                    self._pods.apply(self._pods.known[member])
        if isinstance(changed, AnyPodGroup):
            self._changed_groups.group_changed(changed.gang_key)
            if new is None:
                self._gangs.tracker.group_deleted(changed.gang_key)

    def _set_availability(self, event: Availability) -> None:
        cluster, kind = self.cluster, event.kind
        if (cluster.unavailable.get(kind), kind in cluster.absent) != (event.problem, event.absent):
            cluster.set_availability(kind, event.problem, absent=event.absent)
            self._queue.activate(list(self._queue.parking.bucket_of), f"{kind.__name__}Availability")


def _view(entry: QueuedPod) -> PendingPod:
    return PendingPod(entry.pod, entry.profile, entry.state, entry.group, entry.attempts)
