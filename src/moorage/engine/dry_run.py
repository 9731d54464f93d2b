"""Who would start, and where? The engine's own queue and attempts, over a set of pods and short of binding them."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from moorage.cluster.arrays import Mask
from moorage.cluster.clock import Clock
from moorage.cluster.gangs import Gangs
from moorage.cluster.shape import PodInfo
from moorage.engine import cycle
from moorage.engine.attempts import Attempts
from moorage.engine.binding import Binding
from moorage.engine.context import ADDED, EngineContext
from moorage.engine.extenders import Extenders
from moorage.engine.gangs.kind import GangKind
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.observer import Observer, Result
from moorage.engine.parking import likeness
from moorage.engine.queue import SchedulingQueue
from moorage.engine.status import StatusWriter
from moorage.engine.tasks import Tasks, Work
from moorage.framework.plugin import Handle
from moorage.framework.profile import Profile
from moorage.objects.meta import KubeObject

_ADDED = "UnscheduledPodAdd"


class SameDraw(Random):
    """Breaks every tie alike, so that an outcome does not depend on what was decided before."""

    def __init__(self, draw: float) -> None:
        super().__init__(0)
        self._draw = draw

    def random(self) -> float:
        return self._draw

    def __copy__(self) -> "SameDraw":
        return self


class DryRun:
    """A pod that starts is assumed and reserved, and stays so. Nobody preempts, and nothing is written.

    No attempt ever pauses, so the cluster's plain trials undo all of it. A plugin's error is raised, not retried.
    The first `run` decides just as the engine would. Each later one is as if long after: every backoff is over, the
    pods stand in order of arrival again, and ties go alike. So it has the same outcome on a cluster loaded afresh.
    """

    def __init__(self, handle: Handle, profiles: Mapping[str, Profile], backoff: tuple[float, float]) -> None:
        self._cluster = cluster = handle.cluster
        self._profiles, self._journal, self._clock = profiles, cluster.journal, Clock(cluster.journal, handle.now)
        self._ties = SameDraw(copy(handle.random).random())
        handle = replace(handle, random=copy(handle.random), clock=self._clock, waiting={})
        self._started: list[tuple[QueuedPod, str]] = []
        self._queue = _ForgetfulQueue(handle, profiles.values(), Observer(), backoff, math.inf)
        self._tasks = tasks = Tasks(self._clock, cluster.journal)
        extenders = Extenders((), cluster, cluster.listener(Gangs).stranded_by)
        self._context = _DryContext(
            handle, self._queue, tasks, _Unwritten(cluster, tasks), extenders, Observer(), post_filters=False
        )
        self._attempts = Attempts(self._context, [GangKind(self._context)], partial(_Assumption, self._started))
        self._behind: dict[QueuedPod, QueuedPod] = {}
        """Of like pods that arrive in a row only the first is enqueued: while it is refused, the rest would be too."""

    # Queries

    def pending(self, key: str) -> PodInfo | None:
        entry = self._queue.entries.get(key)
        return entry.pod if entry else None

    def in_order(self) -> list[PodInfo]:
        """The pending pods, less those that a gate holds, as they would be taken if all were woken now."""
        entries = sorted(self._queue.entries.values(), key=lambda entry: (self._queue.sort_key(entry), entry.arrival))
        return [entry.pod for entry in entries if not _gated(entry)]

    # Changes

    def add(self, pods: Iterable[PodInfo]) -> None:
        """Takes in pending pods, given in order of arrival. Other schedulers' are passed over."""
        last, last_kind = None, None
        for pod in pods:
            if (profile := self._profiles.get(pod.spec.scheduler_name)) is None:
                continue
            entry = self._queue.register(pod, profile)
            if last is not None and not _gated(last):
                last_kind, kind = last_kind or self._kind(last), self._kind(entry)
                if kind == last_kind:
                    self._behind[last], last = entry, entry
                    self._journal.on_rollback(self._behind.popitem)
                    continue
            self._queue.enqueue(entry, _ADDED)
            last, last_kind = entry, None

    def store(self, new: KubeObject) -> None:
        """Adds or changes any object but a pod."""
        self._context.store(type(new), new.key, new)

    def remove(self, key: str) -> None:
        """Takes a placed pod off its node."""
        self._context.forget(key)

    def nominate(self, nodes: Mapping[str, str]) -> None:
        """Holds room for pending pods, and gives them a turn. One member's turn serves its whole group."""
        entries = [self._queue.entries[key] for key in nodes]
        for entry in entries:
            self._context.nominate(entry.pod, nodes[entry.pod.key])
        self._queue.activate({entry.group or entry: entry for entry in entries}.values())

    def run(self, skip: str = "") -> list[tuple[PodInfo, str]]:
        """Schedules until nothing more can start, and returns what did. The group `skip` keeps its turn for later."""
        queue, clock, started, skipped = self._queue, self._clock, [], []
        while True:
            if (head := queue.first()) is None:
                if (deadline := clock.next_awaited) is None:
                    break
                clock.set(deadline)
                queue.tick()
                clock.fire_due()
            elif skip and head.group == skip:
                queue.take(head)
                skipped.append(head)
            else:
                self._attempts.start(head)
                self._tasks.run()
                for entry, node in self._started:
                    started.append((entry.pod, node))
                    self._move_up(entry)
                self._started.clear()
        queue.forget_failures()
        for entry in skipped:
            queue.enqueue(entry, _ADDED)
        if self._context.handle.random is not self._ties:
            self._journal.save(self._context.handle)
            self._context.handle.random = self._ties
        return started

    def place(self, key: str, among: Mask | None) -> str | None:
        """Starts one pod out of turn, even a member without its group, on one of the nodes in `among` (by row)."""
        entry = self._queue.entries[key]
        if node := cycle.try_place(entry.profile, entry.pod, self._ties, among):
            self._queue.remove(entry)
            self._context.announce(ADDED, None, entry.pod, node)
            self._move_up(entry)
        return node

    def _kind(self, entry: QueuedPod) -> object:
        """Equal for pods that would stand side by side in the queue, and be refused alike."""
        profile = entry.profile
        if entry.group or entry.pod.key in self._cluster.pods.nominated:
            return entry
        plugins = (profile.queue_sort, *profile.pre_enqueue, *profile.pre_filter, *profile.filter, *profile.reserve)
        return entry.pod.priority, likeness(entry, plugins)

    def _move_up(self, started: QueuedPod) -> None:
        """The next like pod takes the place of one that has started, backoff included."""
        entry = self._behind.get(started)
        while entry is not None and entry.state == "gone":
            entry = self._behind.get(entry)
        if entry is not None and entry.state == "new":
            self._journal.save(entry)
            entry.since, entry.order, entry.refusals = started.since, started.order, started.refusals
            self._queue.enqueue(entry, _ADDED)


def _gated(entry: QueuedPod) -> bool:
    """Whether a PreEnqueue plugin holds the pod or fails on it. Any other error is raised in a dry run."""
    return entry.state == "gated" or entry.errors > 0


class _ForgetfulQueue(SchedulingQueue):
    _forgotten_below = 0

    def forget_failures(self) -> None:
        """The failures so far neither delay a pod that is woken later, nor put it behind later arrivals."""
        self._journal.on_rollback(partial(setattr, self, "_forgotten_below", self._forgotten_below))
        self._forgotten_below = next(self._serial)

    def enqueue(self, entry: QueuedPod, event: str, hint: str = "", *, at_once: bool = False) -> None:
        if entry.refusals and entry.order < self._forgotten_below:
            self._journal.save(entry)
            entry.order, entry.refusals = entry.arrival, 0
        super().enqueue(entry, event, hint, at_once=at_once)


class _DryContext(EngineContext):
    def fail(self, entry: QueuedPod, error: Exception, nominated: str = "") -> None:
        raise error


class _Unwritten(StatusWriter):
    def report(self, *_: object) -> None:
        pass

    def clear_nomination(self, *_: object) -> None:
        pass


class _Assumption(Binding):
    """A binding that ends where Permit would begin."""

    def __init__(self, started: list[tuple[QueuedPod, str]], *binding: Any) -> None:
        super().__init__(*binding)
        self._started = started

    def permit(self) -> None:
        pass

    def run(self) -> Work[Result]:
        self._context.queue.remove(self.entry)
        self._announce()
        self._started.append((self.entry, self.node))
        yield from ()
        return "scheduled"
