"""From a chosen node to a bound pod: Reserve, Permit, PreBind, Bind and PostBind, and the way back from each."""

from functools import partial

from moorage.cluster.shape import PodInfo
from moorage.engine import cycle, verdicts
from moorage.engine.entry import Entry
from moorage.engine.observer import Result
from moorage.engine.state import ADDED, REMOVED, EngineState
from moorage.engine.tasks import Signal, Work
from moorage.framework.actions import RecordEvent
from moorage.framework.config import format_duration
from moorage.framework.results import PluginError, SchedulingError, Unschedulable, Wait
from moorage.framework.waiting import WaitingPod

LONGEST_WAIT = 15 * 60.0

Refusal = tuple[str, Unschedulable]


class Binding:
    """One pod's hold on one node."""

    def __init__(self, state: EngineState, entry: Entry, node: str) -> None:
        self._state = state
        self._profile = entry.profile
        self.entry = entry
        self.node = node
        self.confirmed = False
        """The API server has shown the pod on this node, whatever our own call goes on to report."""
        self._announced = False
        self._nomination = state.cluster.pods.nominated.get(entry.pod.key)

    def run(self, *, reserved: bool = False) -> Work[Result]:
        """`reserved` says that a committed trial has already placed the pod."""
        state, entry = self._state, self.entry
        try:
            refusal = (None if reserved else cycle.reserve(self._profile, entry.pod, self.node)) or (
                yield from self._permit()
            )
            if refusal is None:
                state.queue.permitted(entry)
                yield from self._bind(entry.pod)
        except (PluginError, SchedulingError) as error:
            if not self.confirmed:
                self.release()
                verdicts.fail(state, entry, error)
                return "error"
            refusal = None
        if refusal is not None:
            self.release()
            verdicts.refuse(state, entry, f"0/1 nodes are available: 1 {refusal[1].reason}.", {refusal[0]})
            return "unschedulable"
        self._finish()
        return "scheduled"

    def release(self) -> None:
        """Gives the node back. Only those who could have seen it taken are told."""
        state, pod = self._state, self.entry.pod
        for error in cycle.unreserve(self._profile, pod, self.node):
            state.observer.failed(pod.key, error)
        state.tasks.recheck()  # another pod may be waiting on a claim that this one was to write
        gone = state.cluster.remove_pod(pod.key)
        if self._announced and gone is not None:
            state.announce(REMOVED, gone.pod, None, gone.node)
        self._drop_nomination()

    def _announce(self) -> None:
        self._announced = True
        self._drop_nomination()
        self._state.announce(ADDED, None, self.entry.pod, self.node)

    def _drop_nomination(self) -> None:
        held, self._nomination = self._nomination, None
        if held is not None and (held.node != self.node or not self._announced):
            self._state.announce(REMOVED, held.pod, None, held.node)

    def _permit(self) -> Work[Refusal | None]:
        state, pod = self._state, self.entry.pod
        waits: dict[str, float] = {}
        for plugin in self._profile.permit:
            try:
                answer = plugin.permit(pod, self.node)
                if isinstance(answer, Wait):
                    waits[plugin.name] = min(float(answer.seconds), LONGEST_WAIT)
                elif isinstance(answer, Unschedulable):
                    return plugin.name, answer
                elif answer is not None:
                    raise TypeError(f"expected None, Wait or Unschedulable, not {answer!r}")
            except Exception as error:
                raise PluginError(plugin.name, "Permit", error) from error
        self._announce()
        if not waits:
            return None
        settled = Signal()
        waiting = state.handle.waiting[pod.key] = WaitingPod(
            pod, self.node, set(waits), partial(state.tasks.fire, settled)
        )
        timers = [
            state.tasks.after(seconds, partial(_time_out, waiting, name, seconds)) for name, seconds in waits.items()
        ]
        self.entry.message = f"waiting on node {self.node} for {', '.join(waits)} to permit it"
        try:
            yield settled
        finally:
            del state.handle.waiting[pod.key]
            for timer in timers:
                timer.cancel()
        if waiting.rejection is None:
            return None
        plugin_name, reason = waiting.rejection
        return plugin_name, Unschedulable(reason)

    def _bind(self, pod: PodInfo) -> Work[None]:
        observer, profile = self._state.observer, self._profile
        for preparer in profile.pre_bind:
            try:
                yield from preparer.pre_bind(pod, self.node) or ()
            except Exception as error:
                raise PluginError(preparer.name, "PreBind", error) from error
        if (yield from self._state.extenders.bind(pod, self.node)):
            return
        started = observer.clock()
        for binder in profile.bind:
            try:
                if (steps := binder.bind(pod, self.node)) is not None:
                    yield from steps
                    observer.extension_point("Bind", profile.name, "Success", observer.clock() - started)
                    return
            except Exception as error:
                observer.extension_point("Bind", profile.name, "Error", observer.clock() - started)
                raise PluginError(binder.name, "Bind", error) from error
        raise SchedulingError("no Bind plugin took the pod")

    def _finish(self) -> None:
        state, entry, pod = self._state, self.entry, self.entry.pod
        note = f"Successfully assigned {pod.key} to {self.node}"
        state.tasks.send(RecordEvent(pod.object, self._profile.name, "Normal", "Scheduled", "Binding", note))
        state.observer.scheduled(pod.key, self.node, entry.attempts)
        if entry.flushed:
            state.observer.flush_rescued(pod.key)
        for plugin in self._profile.post_bind:
            try:
                plugin.post_bind(pod, self.node)
            except Exception as error:
                state.observer.failed(pod.key, PluginError(plugin.name, "PostBind", error))


def _time_out(waiting: WaitingPod, plugin: str, seconds: float) -> None:
    if plugin in waiting.pending:
        waiting.reject(plugin, f"rejected due to timeout after waiting {format_duration(seconds)} at plugin {plugin}")
