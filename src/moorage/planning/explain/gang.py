"""A gang that has yet to start, and how far the scheduler would get with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING

import msgspec

from moorage.cluster.gangs import Gangs, too_few
from moorage.cluster.shape import PodInfo
from moorage.engine.cycle import reserve
from moorage.engine.engine import Engine
from moorage.engine.gangs.member import Member
from moorage.framework.results import PluginError
from moorage.objects.podgroup import GangTerms

if TYPE_CHECKING:
    from moorage.engine.gangs.placement import Arrangement


class WaitingGang(msgspec.Struct, frozen=True):
    engine: Engine
    group: GangTerms
    members: list[Member]
    """The pending members that the scheduler would try."""

    @classmethod
    def of(cls, engine: Engine, key: str) -> "WaitingGang | None":
        """None if there is no such group, or it has its minimum: its pods are then scheduled one by one."""
        group = engine.cluster.listener(Gangs).terms.get(key)
        if group is None or group.unsupported or engine.cluster.listener(Gangs).shortfall(group) <= 0:
            return None
        return cls(engine, group, members_of(engine, key))

    @property
    def started(self) -> int:
        """The members that count towards the minimum already."""
        return self.group.minimum - self.engine.cluster.listener(Gangs).shortfall(self.group)

    @property
    def incomplete(self) -> str:
        return too_few(self.engine.cluster.listener(Gangs), self.group, self.members)

    def attempt(self, *, preempt: bool = False) -> "Arrangement":
        """Where the members would go, found in a trial that is rolled back."""
        from moorage.engine.gangs.placement import Arrangement, arrange  # most clusters have no gangs

        if problem := self.incomplete:
            return Arrangement(problem=problem)
        with self.engine.cluster.trial():
            try:
                return arrange(self.group, self.members, copy(self.engine.random), preempt=preempt)
            except PluginError as error:
                return Arrangement(problem=str(error))

    @contextmanager
    def placed(self, arrangement: "Arrangement") -> Iterator[list[PodInfo]]:
        """A trial in which the members that fit have their nodes. Yields the members that have none."""
        cluster, members = self.engine.cluster, {member.pod.key: member for member in self.members}
        with cluster.trial():
            for victim in arrangement.victims:
                cluster.remove_pod(victim.key)
            for key, node in arrangement.nodes.items():
                reserve(members[key].profile, members[key].pod, node)
            yield [member.pod for key, member in members.items() if key not in arrangement.nodes]


def members_of(engine: Engine, key: str) -> list[Member]:
    entries = engine.pending_pods(key)
    return [Member(e.profile, e.pod) for e in entries if e.state != "gated" and not e.pod.object.terminating]


def gang_key(engine: Engine, pod_key: str) -> str:
    """The group that a pending pod names, if its profile schedules gangs."""
    pending = engine.pending(pod_key)
    return pending.group if pending and not engine.cluster.listener(Gangs).is_void(pending.group) else ""
