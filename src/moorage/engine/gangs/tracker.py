"""What outlasts a gang's attempts: whether one is under way, and its timers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moorage.cluster.clock import Timer
from moorage.cluster.gangs import Gangs, too_few
from moorage.engine.binding import Binding
from moorage.engine.context import EngineContext
from moorage.engine.lifecycle import QueuedPod
from moorage.framework.plugin import Permit
from moorage.objects.podgroup import GangTerms

RECOUNT_SECONDS = 1.0
"""Members arrive in bursts, so the earlier ones' messages are not rewritten for each."""
REWRITES_PER_SECOND = 50
"""A large gang is recounted less often, or the writes would grow with the square of its size."""
PROMISE_SECONDS = 60


class GangTracker:
    def __init__(self, context: EngineContext) -> None:
        self._context, self._cluster, self._queue = context, context.cluster, context.queue
        self._journal = context.cluster.journal
        self.placed = context.cluster.listener(Gangs)
        self._deferred: dict[str, dict[QueuedPod, None]] = {}
        """For each gang whose attempt is paused or waits at Permit, the members whose turn came meanwhile."""
        self._timers: dict[tuple[str, str], Timer] = {}

    def unstarted(self, key: str) -> GangTerms | None:
        """The group, unless the gang already has its minimum: then members are scheduled one by one."""
        group = self.placed.terms.get(key)
        if group is None or key in self._deferred:
            return group
        unpermitted = [binding.entry for binding in self.unpermitted(key)]
        return group if not group.unsupported and self.placed.shortfall(group, unpermitted) > 0 else None

    def unpermitted(self, key: str) -> list[Binding]:
        """Members that joined singly while the gang had its minimum, and that a Permit plugin may yet turn away."""
        waiting = self._context.handle.waiting
        members = sorted(waiting.keys() & self.placed.members(key).keys())
        bindings = (self._queue.entries[member].binding for member in members if not waiting[member].settled)
        return [binding for binding in bindings if isinstance(binding, Binding)]

    def candidates(self, key: str, head: QueuedPod | None = None) -> list[QueuedPod]:
        """The members that may be placed now, in order of arrival."""
        entries = self._queue.members(key)
        return [e for e in entries if (e is head or self._available(e)) and not e.pod.object.terminating]

    def retry(self, key: str, event: str) -> None:
        """Gives the gang another attempt. After a member has gone, the rest may hold nominations in vain."""
        entries = self._queue.members(key)
        if sibling := next((e for e in entries if e.state != "gated" and not e.pod.object.terminating), None):
            self._queue.activate([sibling], event)

    def group_deleted(self, key: str) -> None:
        for purpose in ("recount", "promise"):
            if timer := self._journal.pop(self._timers, (purpose, key)):
                timer.cancel()
        if key in self.placed.promised:
            self._end_promise(key)

    # One attempt at a time

    def defer(self, entry: QueuedPod) -> bool:
        """Whether another member's attempt is under way. If so, this one gets a new turn when that ends."""
        if entry.group in self._deferred:
            self._journal.put(self._deferred[entry.group], entry, None)
        return entry.group in self._deferred

    def begin(self, key: str) -> None:
        self._journal.put(self._deferred, key, {})

    @contextmanager
    def under_way(self, key: str) -> Iterator[None]:
        self.begin(key)
        try:
            yield
        finally:
            self._end(key)

    def permit_ended(self, group: GangTerms, surplus: list[QueuedPod], started: bool) -> None:
        """What minResources asks for beyond the members so far is promised to a gang that starts, for a while."""
        if started and group.key in self.placed.terms and self.placed.unmet(group):
            self._journal.add(self.placed.promised, group.key)
            self._after(group.timeout or PROMISE_SECONDS, "promise", group.key, self._end_promise)
        self._end(group.key)
        self._queue.activate(surplus if started else ())

    def _end(self, key: str) -> None:
        self._queue.activate(self._journal.pop(self._deferred, key) or ())

    # Timers

    def recount_soon(self, key: str) -> None:
        if ("recount", key) not in self._timers:
            seconds = max(RECOUNT_SECONDS, len(self._queue.members(key)) / REWRITES_PER_SECOND)
            self._after(seconds, "recount", key, self._recount)

    def _recount(self, key: str) -> None:
        group, entries = self.placed.terms.get(key), self.candidates(key)
        if group and key not in self._deferred and (message := too_few(self.placed, group, entries)):
            for entry in entries:
                if entry.state == "unschedulable" and entry.message != message:
                    self._context.status.report(entry, "Unschedulable", message)

    def _end_promise(self, key: str) -> None:
        self._journal.discard(self.placed.promised, key)
        for other in sorted(self._queue.groups):
            if (group := self.placed.terms.get(other)) and group.min_resources:
                self.retry(other, "PodGroupPromiseLapsed")

    def _after(self, seconds: float, purpose: str, key: str, then: Callable[[str], None]) -> None:
        def fire() -> None:
            self._journal.pop(self._timers, (purpose, key))
            then(key)

        if earlier := self._timers.get((purpose, key)):
            earlier.cancel()
        self._journal.put(self._timers, (purpose, key), self._context.handle.clock.after(seconds, fire, awaited=True))

    def _available(self, entry: QueuedPod) -> bool:
        """A member that failed on its own account is not tried out of turn, or its siblings could spin with it."""
        if entry.state == "backoff":
            return not entry.errors or entry.pod.key in self._cluster.pods.nominated
        if entry.state == "unschedulable":
            first, *others = entry.rejectors or (None,)
            return bool(others) or not isinstance(first, Permit) or first is entry.profile.grouping
        return entry.state == "active"
