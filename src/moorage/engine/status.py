"""What is written about a pod that is not bound: its PodScheduled condition, its nomination and its events."""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from moorage.cluster.cluster import Cluster
from moorage.engine.inputs import Done
from moorage.engine.lifecycle import QueuedPod, SchedulingStatus
from moorage.engine.tasks import Tasks
from moorage.framework.actions import ClearNomination, MarkUnscheduled, Nominate, RecordEvent, StatusChange
from moorage.objects.pod import Pod

_LONGEST_NOTE = 1024  # bytes; the API server refuses more
_MOST_UNSEEN = 8


class StatusWriter:
    def __init__(self, cluster: Cluster, tasks: Tasks) -> None:
        self._cluster, self._journal, self._tasks = cluster, cluster.journal, tasks

    def report(self, entry: QueuedPod, reason: Literal["Unschedulable", "SchedulerError"], message: str) -> None:
        """Records the event, and the condition and nomination unless they are as last sent."""
        self._journal.save(entry)
        pod, entry.message = entry.pod.object, message
        last, status = _last_sent(entry), SchedulingStatus(reason, message, self._cluster.nominated_node(entry.pod.key))
        if status != last:
            # With no nomination to set or to take back, one that someone else is writing just now must survive.
            known = status.nominated or last.nominated or pod.status.nominated_node_name or entry.unseen_nominations
            self._send(entry, status, MarkUnscheduled(pod, reason, message, status.nominated if known else None))
        self.record_failure(entry)

    def record_failure(self, entry: QueuedPod) -> None:
        pod, note = entry.pod.object, _note(entry.message)
        self._tasks.send(RecordEvent(pod, entry.profile.name, "Warning", "FailedScheduling", "Scheduling", note))

    def expect_on(self, entry: QueuedPod, node: str) -> None:
        """For a binding that takes a while, so that an autoscaler keeps the node and a successor its room."""
        if self._cluster.kubernetes.nominates_slow_bindings and (last := _last_sent(entry)).nominated != node:
            self._journal.save(entry)
            self._send(entry, replace(last, nominated=node), Nominate(entry.pod.object, node))

    def clear_nomination(self, pod: Pod, entry: QueuedPod | None) -> None:
        """Another scheduler's pod has no `entry`."""
        if entry is None:
            self._tasks.send(ClearNomination(pod))
        else:
            self._journal.save(entry)
            self._send(entry, replace(_last_sent(entry), nominated=""), ClearNomination(entry.pod.object))

    def is_own_nomination(self, entry: QueuedPod, node: str) -> bool:
        """Call it when the watch shows another nomination. Our own write may since have been overtaken in memory."""
        self._journal.save(entry)
        if node not in entry.unseen_nominations:
            entry.sent = None
            return False
        entry.unseen_nominations = entry.unseen_nominations[entry.unseen_nominations.index(node) + 1 :]
        return True

    def _send(self, entry: QueuedPod, status: SchedulingStatus, action: StatusChange) -> None:
        if status.nominated != _last_sent(entry).nominated:
            entry.unseen_nominations = (*entry.unseen_nominations, status.nominated)[-_MOST_UNSEEN:]
        entry.sent = status
        self._tasks.send(action, partial(self._answered, entry, status.nominated))

    def _answered(self, entry: QueuedPod, node: str, outcome: Done) -> None:
        if outcome.error is None:
            return
        self._journal.save(entry)
        if entry.sent is not None:  # so that the next failure writes again
            entry.sent = SchedulingStatus("", "", entry.sent.nominated)
        if node in (unseen := entry.unseen_nominations):
            entry.unseen_nominations = unseen[: unseen.index(node)] + unseen[unseen.index(node) + 1 :]


def _last_sent(entry: QueuedPod) -> SchedulingStatus:
    if entry.sent is not None:
        return entry.sent
    pod = entry.pod.object
    condition = pod.condition("PodScheduled")
    reason, message = (condition.reason, condition.message) if condition else ("", "")
    return SchedulingStatus(reason, message, pod.status.nominated_node_name)


def _note(message: str) -> str:
    data = message.encode(errors="replace")
    return message if len(data) <= _LONGEST_NOTE else data[: _LONGEST_NOTE - 4].decode(errors="ignore") + " ..."
