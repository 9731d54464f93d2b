"""Follows each pod through the API server's eyes: pending, bound, finished, gone, or replaced by a namesake."""

from collections.abc import Callable, Collection, Mapping

from moorage.cluster.gangs import Gangs
from moorage.cluster.shape import PodInfo
from moorage.engine.attempts import Attempts
from moorage.engine.context import EngineContext
from moorage.engine.lifecycle import QueuedPod
from moorage.framework.profile import Profile
from moorage.objects.pod import Pod
from moorage.objects.podgroup import group_key


class PodTracker:
    def __init__(
        self,
        context: EngineContext,
        attempts: Attempts,
        profiles: Mapping[str, Profile],
        on_change: Callable[[Pod], None],
    ) -> None:
        """`on_change` is told of each new version of a pod, and of the old one when it changes groups or goes."""
        self.known: dict[str, Pod] = {}
        """Every unfinished pod, whoever schedules it, as last seen."""
        self._context, self._attempts, self._profiles, self._on_change = context, attempts, profiles, on_change
        self._queue, self._journal = context.queue, context.cluster.journal

    def apply(self, pod: Pod) -> None:
        key = pod.key
        old = self.known.get(key)
        self._on_change(pod)
        if old is not None and old.metadata is not pod.metadata and group_key(old) != group_key(pod):
            self._on_change(old)
        finished = pod.finished
        if old is not None and (finished or _replaces(pod, old)):
            self.delete(old)
        if finished:
            return
        self._journal.put(self.known, key, pod)
        entry = self._queue.entries.get(key)
        cluster = self._context.cluster
        earlier = entry or cluster.pods.placed.get(key)
        info = cluster.shapes.parse(pod, earlier.pod if earlier else None)
        if pod.spec.node_name:
            self._bound(info, entry)
        elif entry is not None:
            group, was_terminating = entry.group, entry.pod.object.terminating
            self._updated(entry, info)
            if group != entry.group or pod.terminating != was_terminating:
                self._attempts.member_left(group)
        else:
            # Other schedulers' pods come no further than this: only their nominations concern us.
            self._context.nominate(info, "" if pod.terminating else pod.status.nominated_node_name)
            if profile := self._profiles.get(pod.spec.scheduler_name):
                self._queue.enqueue(self._queue.register(info, profile), "UnscheduledPodAdd")

    def add_bound(self, pods: Collection[Pod]) -> None:
        """As `apply` for each, outside trials and while no pod is known."""
        cluster = self._context.cluster
        running = [pod for pod in pods if not pod.finished]
        parsed = list(cluster.shapes.parse_all(running))
        self.known.update(zip([info.key for info in parsed], running, strict=True))
        cluster.place_all(parsed)
        for pod in pods if cluster.listener(Gangs).terms else ():
            self._on_change(pod)

    def delete(self, pod: Pod) -> None:
        known = self.known.get(pod.key)
        if known is None or known.metadata.uid != pod.metadata.uid:
            return
        self._journal.pop(self.known, pod.key)
        self._on_change(known)
        if entry := self._queue.entries.get(pod.key):
            self._attempts.abandon(entry)
        self._context.forget(pod.key)
        self._context.cluster.set_victim(pod.key, False)

    def validate(self) -> None:
        """Raises AssertionError unless the queue and the cluster hold just the pods that they should."""
        table, entries = self._context.cluster.pods, self._queue.entries
        assert not table.placed.keys() & table.nominated.keys()
        assert table.placed.keys() | table.nominated.keys() | entries.keys() <= self.known.keys()
        for key, pod in self.known.items():
            if node := pod.spec.node_name:
                assert table.placed[key].node == node and (key not in entries or entries[key].state == "seen"), key
            else:
                assert (key in entries) == (pod.spec.scheduler_name in self._profiles), key

    def _bound(self, pod: PodInfo, entry: QueuedPod | None) -> None:
        if entry is not None:
            ours = entry.binding is not None and entry.binding.node == pod.spec.node_name
            if ours and entry.state == "binding":
                self._queue.move(entry, "seen")
            elif ours and entry.state == "accepted":
                self._queue.remove(entry)
            elif entry.state != "seen":
                self._attempts.abandon(entry)
        self._context.place(pod, pod.spec.node_name)

    def _updated(self, entry: QueuedPod, pod: PodInfo) -> None:
        context, old, new = self._context, entry.pod.object, pod.object
        stored = new.status.nominated_node_name
        renominated = stored != old.status.nominated_node_name and not context.status.is_own_nomination(entry, stored)
        if binding := entry.binding:
            self._queue.update(entry, pod, changed=_matters(old, new))
            context.place(pod, binding.node)
            binding.pod_changed()
            return
        node = stored if renominated else context.cluster.nominated_node(pod.key)
        context.nominate(pod, "" if new.terminating else node)
        self._queue.update(entry, pod, changed=renominated or _matters(old, new))


def _replaces(new: Pod, old: Pod) -> bool:
    """Whether `new` is another pod of that name. Files need not give UIDs, but no pod changes its node or scheduler."""
    return (
        new.metadata.uid != old.metadata.uid
        or new.spec.scheduler_name != old.spec.scheduler_name
        or old.spec.node_name not in ("", new.spec.node_name)
    )


def _matters(old: Pod, new: Pod) -> bool:
    """Whether anything has changed but the status that the scheduler itself writes."""
    before, after = old.metadata, new.metadata
    return (
        old.spec != new.spec
        or (before.labels, before.annotations) != (after.labels, after.annotations)
        or before.owner_references != after.owner_references
        or old.status.resource_claim_statuses != new.status.resource_claim_statuses
    )
