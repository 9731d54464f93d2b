"""Drives an engine with no cluster behind it: each action takes effect at once, and time is virtual."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from moorage.engine.engine import Engine
from moorage.engine.inputs import Applied, Deleted, Done, Tick
from moorage.framework.actions import Action, ActionError, BindPod, DeleteVictim, MarkUnscheduled, Patch
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod

T = TypeVar("T", bound=KubeObject)


class OfflineDriver:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def apply(self, new: KubeObject) -> None:
        self.engine.handle(Applied(new))

    def delete(self, old: KubeObject) -> None:
        self.engine.handle(Deleted(old))

    def settle(self) -> None:
        """Schedules until nothing more can happen without time passing."""
        engine = self.engine
        while not engine.idle:
            for action in engine.step():
                try:
                    outcome = Done(action, result=self.perform(action))
                except ActionError as error:
                    outcome = Done(action, error)
                engine.handle(outcome)

    def advance(self, seconds: float) -> None:
        """Lets time pass, settling at each deadline on the way."""
        engine, end = self.engine, self.engine.state.handle.now + seconds
        self.settle()
        while (deadline := engine.next_deadline) is not None and deadline <= end:
            engine.handle(Tick(max(deadline, engine.state.handle.now)))
            self.settle()
        engine.handle(Tick(end))
        self.settle()

    def why_pending(self, key: str) -> str:
        if entry := self.engine.queue.entries.get(key):
            return entry.message
        scheduler = self.engine.pods.known[key].spec.scheduler_name
        return f"pod is for the scheduler {scheduler!r}, which this configuration has no profile for"

    def perform(self, action: Action) -> Any:
        """Does what the API server would, and returns its answer."""
        match action:
            case BindPod(pod, node):
                pod = self._current(pod)
                status = replace(pod.status, nominated_node_name="") if pod.status.nominated_node_name else pod.status
                bound = replace(pod, spec=replace(pod.spec, node_name=node), status=status)
                self.apply(bound)
                self.on_bound(bound, node)
            case MarkUnscheduled(pod, _, message):
                self.on_unscheduled(pod, message)
            case DeleteVictim(victim, preemptor):
                current = self.engine.pods.known.get(victim.key)
                if current is not None and current.metadata.uid == victim.metadata.uid:
                    self.delete(current)
                    self.on_preempted(current, preemptor)
            case Patch(target, patch):
                patched = msgspec.convert(_merged(msgspec.to_builtins(self._current(target)), patch), type(target))
                self.apply(patched)
                self.on_patched(patched)
                return patched
        return None

    def on_bound(self, pod: Pod, node: str) -> None:
        """A pod was bound."""

    def on_unscheduled(self, pod: Pod, message: str) -> None:
        """A pod failed for a new reason."""

    def on_preempted(self, victim: Pod, preemptor: Pod) -> None:
        """A victim was deleted."""

    def on_patched(self, patched: KubeObject) -> None:
        """A plugin changed an object, such as a claim."""

    def _current(self, stale: T) -> T:
        current = self.engine.known(type(stale)).get(stale.key)
        if not isinstance(current, type(stale)) or current.metadata.uid != stale.metadata.uid:
            raise ActionError(f"{stale.api.plural} {stale.name!r} not found", 404)
        return current


def _merged(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    kept = {name: value for name, value in base.items() if name not in patch}
    return kept | {name: _merged(base.get(name), value) for name, value in patch.items() if value is not None}
