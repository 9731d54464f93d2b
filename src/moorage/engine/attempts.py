"""The one path of every attempt: take the next group, admit it, place it, and commit it or send it back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from moorage.engine import preemption
from moorage.engine.binding import Binding
from moorage.engine.context import EngineContext
from moorage.engine.groups import Assumed, Group, GroupKind, Refused, grouping_plugin
from moorage.engine.inputs import Done
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.observer import Result
from moorage.engine.single import SinglePod
from moorage.engine.tasks import Work
from moorage.framework.results import PluginError, SchedulingError

_NO_NODES = np.zeros(0, np.bool_)


class Attempts:
    def __init__(
        self, context: EngineContext, kinds: Sequence[GroupKind], binding: Callable[..., Binding] = Binding
    ) -> None:
        """A pod that none of the `kinds` claims is a group of one."""
        self._context, self._kinds, self._binding = context, kinds, binding
        self.on_refusal: Callable[[QueuedPod, Refused], None] | None = None
        """It may change what the members are parked for."""

    def start(self, head: QueuedPod) -> None:
        """Begins the attempt of the group whose turn this pod has."""
        self._context.queue.take(head)
        self._launch(head, self._attempt(head))

    def group_led_by(self, head: QueuedPod) -> Group | None:
        """None for a pod that is scheduled on its own."""
        for kind in self._kinds if head.group else ():
            if group := kind.led_by(head):
                return group
        return None

    def abandon(self, entry: QueuedPod) -> None:
        """The pod is gone, or someone else has bound it."""
        if entry.task is not None:
            self._context.tasks.cancel(entry.task)
        if entry.binding is not None:
            entry.binding.release()
        group = entry.group
        self._context.queue.remove(entry)
        self.member_left(group)

    def member_left(self, group: str) -> None:
        for kind in self._kinds if group else ():
            kind.member_left(group)

    def _launch(self, entry: QueuedPod, work: Work[Result]) -> None:
        entry.task = self._context.tasks.start(self._observed(entry, work))

    def _observed(self, entry: QueuedPod, work: Work[Result]) -> Work[None]:
        observer = self._context.observer
        started = observer.clock()
        result = yield from work
        entry.task = None
        observer.attempted(entry.profile.name, result, observer.clock() - started)

    def _attempt(self, head: QueuedPod) -> Work[Result]:
        context = self._context
        if head.pod.object.terminating:
            head.message = f"skip schedule deleting pod: {head.pod.key}"
            context.status.record_failure(head)
            context.nominate(head.pod, "")
            context.queue.refused(head, ())
            return "unschedulable"
        group = self.group_led_by(head) or SinglePod(context, head, self.group_led_by)
        try:
            outcome = group.admit() or (yield from group.place())
        except (PluginError, SchedulingError) as error:
            for member in self._take(group, group.members()):
                context.fail(member, error)
            return "error"
        if isinstance(outcome, Refused):
            if self.on_refusal:
                self.on_refusal(head, outcome)
            yield from self._send_back(group, outcome)
        elif own := self._commit(group, outcome):
            return (yield from own.run())
        else:  # the group starts without its head, which has its own turn afterwards
            context.requeue(head, {grouping_plugin(head)})
        return "unschedulable"

    def _commit(self, group: Group, placed: list[Assumed]) -> Binding | None:
        """Each member is bound by a task of its own. Returns the head's binding, which goes first."""
        bindings, own = [], None
        for member in placed:
            if member.entry is not group.head:
                self._context.queue.take(member.entry)
            bindings.append(self._binding(self._context, member.entry, member.node, member.nomination))
        group.permit(bindings)
        for binding in reversed(bindings):  # the last to be started runs first
            if binding.entry is group.head:
                own = binding
            else:
                self._launch(binding.entry, binding.run())
        return own

    def _send_back(self, group: Group, refused: Refused) -> Work[None]:
        context, head, diagnosis = self._context, group.head, refused.diagnosis
        for member, node in refused.nominations.items():
            preemption.nominate(context, member.profile, member.pod, node)
        for action in refused.actions:
            context.tasks.send(action, partial(self._post_filter_answered, head))
        diagnosis = diagnosis and replace(diagnosis, feasible=_NO_NODES, resolvable=_NO_NODES)
        for member in self._take(group, list(refused.rejectors)):
            member.diagnosis = diagnosis
            if refused.message and (member is head or member.message != refused.message or refused.victims):
                context.status.report(member, "Unschedulable", refused.message)
            if member is not head:
                context.requeue(member, refused.rejectors[member])
        if refused.victims:
            with group.paused():
                error = yield from preemption.evict(context, head, refused.victims)
            if error is not None:
                context.observer.failed(head.pod.key, error)
                context.queue.errored(head)
                return
        head.try_again |= refused.try_again
        context.requeue(head, refused.rejectors[head])

    def _take(self, group: Group, members: list[QueuedPod]) -> list[QueuedPod]:
        for member in members:
            if member is not group.head:
                self._context.queue.take(member)
        return members

    def _post_filter_answered(self, entry: QueuedPod, outcome: Done) -> None:
        """If the write failed, the event that the pod was parked for will not come."""
        if outcome.error is not None and entry.state == "unschedulable":
            self._context.observer.failed(entry.pod.key, outcome.error)
            self._context.queue.errored(entry)
