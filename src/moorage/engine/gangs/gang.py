"""One attempt to start a gang, made for all by whichever member the queue gives a turn."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from moorage.cluster.gangs import too_few
from moorage.cluster.nodes import Nodes
from moorage.engine.binding import Binding
from moorage.engine.context import Anything, EngineContext
from moorage.engine.gangs.member import Member
from moorage.engine.gangs.permit import GangPermit
from moorage.engine.gangs.placement import Arrangement, arrange
from moorage.engine.gangs.tracker import GangTracker
from moorage.engine.groups import Assumed, Group, Refused, grouping_plugin
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.preemption import preemptor_of
from moorage.engine.tasks import Work
from moorage.framework.filtering import screened
from moorage.framework.victims import takeable
from moorage.objects.meta import HOLD_UNTIL
from moorage.objects.podgroup import GangTerms

MOST_LISTENERS = 16
"""How many kinds of member are asked about each event. With more, as in an indexed Job, any event wakes the gang."""


class Gang(Group):
    def __init__(self, context: EngineContext, tracker: GangTracker, head: QueuedPod, group: GangTerms) -> None:
        self.head, self._context, self._tracker, self._group = head, context, tracker, group
        self._surplus: list[QueuedPod] = []
        """The members beyond the minimum that found no node."""

    def admit(self) -> Refused | None:
        head, key = self.head, self._group.key
        if self._tracker.defer(head):
            head.message = head.message or f"waiting for pod group {self._group.title} to start"
            return Refused({head: {grouping_plugin(head)}})
        return self._incomplete(self._context.queue.groups[key])  # spares a walk over them at each arrival

    def members(self) -> list[QueuedPod]:
        return [self.head, *self._tracker.candidates(self._group.key)]

    def paused(self) -> AbstractContextManager[None]:
        return self._tracker.under_way(self._group.key)

    def place(self) -> Work[list[Assumed] | Refused]:
        head, group, cluster = self.head, self._group, self._context.cluster
        with self.paused():
            accepted = yield from self._ask_extenders()
        if head.pod.object.terminating or self._tracker.unstarted(head.group) != group:  # it changed during the calls
            return Refused({head: {grouping_plugin(head)}}, try_again=True)
        entries = [e for e in self._tracker.candidates(group.key, head) if e in accepted or not self._extended(e)]
        if refused := self._incomplete(entries):
            return refused
        named = Nodes(cluster).named
        members = [Member(e.profile, e.pod, named(*accepted[e]) if e in accepted else None) for e in entries]
        held = {e: cluster.pods.nominated.get(e.pod.key) for e in entries}
        arrangement = self._arrange(entries, members)
        if arrangement.problem or arrangement.victims:
            return self._refuse(entries, arrangement)
        self._surplus = [e for e in entries if e.pod.key not in arrangement.nodes]
        return [Assumed(e, node, held[e]) for e in entries if (node := arrangement.nodes.get(e.pod.key))]

    def permit(self, bindings: list[Binding]) -> None:
        tracker, group = self._tracker, self._group
        tracker.begin(group.key)
        permit = GangPermit(tracker.placed, group, partial(tracker.permit_ended, group, self._surplus))
        permit.hold(bindings, tracker.unpermitted(group.key))

    def _incomplete(self, pending: Collection[QueuedPod]) -> Refused | None:
        """A gang that waits for more members gives up its nominations."""
        context, head, key = self._context, self.head, self._group.key
        if not (message := too_few(self._tracker.placed, self._group, pending)):
            return None
        context.nominate(head.pod, "")
        for nominee in sorted(context.cluster.pods.nominated):
            if (other := context.queue.entries.get(nominee)) and other.group == key:
                context.take_nomination(nominee)
        self._tracker.recount_soon(key)
        return Refused({head: {grouping_plugin(head)}}, message)

    def _ask_extenders(self) -> Work[dict[QueuedPod, list[str]]]:
        """The trial cannot pause, so they are asked before it, about every node that each member might use."""
        cluster, accepted = self._context.cluster, {}
        for member in filter(self._extended, self._tracker.candidates(self._group.key, self.head)):
            nodes = Nodes(cluster)
            rows = np.flatnonzero(nodes.exists & screened(member.profile, member.pod, nodes))
            names = [cluster.nodes.names[row] for row in rows]
            accepted[member] = yield from self._context.extenders.filter(member.pod, names, {})
        return accepted

    def _extended(self, entry: QueuedPod) -> bool:
        return bool(self._context.extenders.interested(entry.pod))

    def _arrange(self, entries: list[QueuedPod], members: list[Member]) -> Arrangement:
        """The members stay placed only if the gang can start as things are."""
        context, cluster = self._context, self._context.cluster
        random, nominees = context.handle.random, [e for e in entries if e.pod.key in cluster.pods.nominated]
        arrangement = arrange(self._group, members, random)
        if not arrangement.problem or any(map(self._awaits_victims, nominees)):
            return arrangement
        if nominees:
            for nominee in nominees:
                context.nominate(nominee.pod, "")
            return self._arrange(entries, members)
        preemptors = (e for e in _one_of_each_kind(entries) if e.profile.post_filter) if context.post_filters else ()
        if not any(len(takeable(e.profile, e.pod)) for e in preemptors):
            return arrangement
        with cluster.trial() as trial:
            forced = arrange(self._group, members, random, preempt=True)
            if not forced.problem and not forced.victims:
                trial.commit()
        return arrangement if forced.problem and not forced.cut_short else forced

    def _awaits_victims(self, entry: QueuedPod) -> bool:
        cluster = self._context.cluster
        nomination = cluster.pods.nominated[entry.pod.key]
        node = Nodes(cluster, nomination.row)
        leaving = cluster.awaits_victims(entry.pod, nomination.node, of_any_priority=bool(entry.profile.choose_victims))
        return leaving and bool(node.exists[0] and screened(entry.profile, entry.pod, node)[0])

    def _refuse(self, entries: list[QueuedPod], arrangement: Arrangement) -> Refused:
        """The whole gang is parked, after preempting if it has victims."""
        victims, message, nominations = arrangement.victims, arrangement.problem, {}
        if victims:
            self._context.observer.preemption(len(victims))
            nominations = {e: node for e in entries if (node := arrangement.nodes.get(e.pod.key))}
        nominees = {e for e in entries if e in nominations or e.pod.key in self._context.cluster.pods.nominated}
        if nominees:
            message = f"pod group {self._group.title} is waiting for the pods that it preempted to terminate"
            if any(HOLD_UNTIL in member.pod.annotations for member in entries):
                message = f"pod group {self._group.title} is waiting for the rescheduler to make room"
        kinds = _one_of_each_kind(entries)
        listeners = {self.head, *(kinds if len(kinds) <= MOST_LISTENERS else ())}
        rejectors = {e: self._rejectors(e, listens=e in listeners, nominated=e in nominees) for e in entries}
        if len(kinds) > MOST_LISTENERS:
            rejectors[self.head].add(Anything.name)
        return Refused(rejectors, message, arrangement.diagnosis, nominations, victims)

    def _rejectors(self, entry: QueuedPod, *, listens: bool, nominated: bool) -> set[str]:
        """Waking one member retries them all, so one of each kind listens, to every filter: any may shift the rest."""
        profile, names = entry.profile, {grouping_plugin(entry)}
        if listens:
            names |= {plugin.name for plugin in (*profile.pre_filter, *profile.filter, *profile.reserve)}
            names |= {Anything.name} if self._extended(entry) else set()
        return names | {preemptor_of(profile)} if nominated else names


def _one_of_each_kind(entries: list[QueuedPod]) -> list[QueuedPod]:
    return list({Member(entry.profile, entry.pod).likeness: entry for entry in entries}.values())
