"""The pending pods of a plan, which take whatever room a move frees, in the scheduler's order."""

from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import count
from random import Random

import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.gangs import COSCHEDULING, Gangs
from moorage.cluster.shape import PodInfo
from moorage.engine.cycle import try_place
from moorage.engine.engine import Engine
from moorage.engine.gang_placement import Member, arrange, too_few
from moorage.framework.filtering import diagnose
from moorage.framework.profile import Profile
from moorage.objects.podgroup import PodGroup

Kind = Hashable
"""A gang's key, or the likeness of pods that fit the same nodes."""

_NOWHERE = -1


class SameDraw(Random):
    """Breaks every tie alike, so that a step has the same outcome whenever it is replayed."""

    def __init__(self, draw: float) -> None:
        super().__init__(0)
        self._draw = draw

    def random(self) -> float:
        return self._draw

    def __copy__(self) -> "SameDraw":
        return self


class Waiting:
    """Every change is undone with the cluster's open trial."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._gangs = engine.cluster.listener(Gangs)
        self._serial, self._ties = count(), SameDraw(copy(engine.random).random())
        self._kinds: dict[Kind, dict[int, PodInfo]] = {}
        self._where: dict[str, tuple[Kind, int]] = {}
        self._only_row: dict[Kind, int] = {}
        """For the kinds that at most one node could ever take, such as a DaemonSet's pods."""
        self._by_row: dict[int | None, dict[Kind, None]] = {}
        """The kinds by that row; under None, the rest."""

    def member(self, pod: PodInfo) -> Member:
        return Member(self._engine.profiles[pod.spec.scheduler_name], pod)

    def group(self, pod: PodInfo) -> PodGroup | None:
        return self._gangs.group(pod) if COSCHEDULING in self.member(pod).profile.plugins else None

    def kind(self, pod: PodInfo) -> Kind:
        group = self.group(pod)
        return group.key if group else self.member(pod).likeness

    def add(self, pod: PodInfo) -> None:
        self._insert(self.kind(pod), next(self._serial), pod)

    def find(self, key: str) -> PodInfo | None:
        return self._kinds[where[0]][where[1]] if (where := self._where.get(key)) else None

    def kinds(self) -> list[Kind]:
        return self._in_order(self._kinds)

    def pods(self, kind: Kind) -> list[PodInfo]:
        return [pod for _, pod in sorted(self._kinds.get(kind, {}).items())]

    def survey(self) -> None:
        """Spares `schedule` the kinds that a move cannot concern. No node may be closed."""
        for kind in list(self._by_row.get(None, ())):
            profile, pod, _ = self.member(next(iter(self._kinds[kind].values())))
            if self.group(pod):
                continue
            diagnosis = diagnose(profile, pod)
            rows = np.flatnonzero(diagnosis.feasible | diagnosis.resolvable)
            if len(rows) <= 1 and node_local(profile, diagnosis.rejectors):
                del self._by_row[None][kind]
                self._only_row[kind] = row = int(rows[0]) if len(rows) else _NOWHERE
                self._by_row.setdefault(row, {})[kind] = None

    def schedule(self, rows: Iterable[int] | None = None, skip: Kind = None) -> list[tuple[PodInfo, str]]:
        """Places every pod that fits now that these rows have changed, and returns them with their nodes."""
        concerned = list(self._by_row) if rows is None else [None, *rows]
        placed: list[tuple[PodInfo, str]] = []
        refused = {skip}
        while kinds := [kind for row in concerned for kind in self._by_row.get(row, ()) if kind not in refused]:
            for kind in self._in_order(dict.fromkeys(kinds)):
                if arrivals := list(self._turn(kind)):
                    placed += arrivals
                    refused = {skip}  # one pod may be waiting for another, as by affinity
                else:
                    refused.add(kind)
        return placed

    def place(self, pod: PodInfo, among: Mask | None) -> str | None:
        """Schedules one pod out of turn, even a member without its gang."""
        return self._place(*self._where[pod.key], among)

    def _turn(self, kind: Kind) -> Iterator[tuple[PodInfo, str]]:
        pods, nominated = self._kinds[kind], self._cluster.pods.nominated
        serials = sorted(pods, key=lambda serial: (pods[serial].key not in nominated, serial))
        group = self.group(pods[serials[0]])
        if group and self._gangs.shortfall(group) > 0:
            if too_few(self._gangs, group, len(pods)):
                return
            gang = arrange(group, [self.member(pods[serial]) for serial in serials], self._ties)
            for serial in () if gang.problem else serials:
                if node := gang.nodes.get(pods[serial].key):
                    yield pods[serial], node
                    self._remove(kind, serial)
            return
        for serial in serials:
            pod = pods[serial]
            if found := self._place(kind, serial):
                yield pod, found
            elif not group and pod.key not in nominated:
                return

    def _place(self, kind: Kind, serial: int, among: Mask | None = None) -> str | None:
        profile, pod, _ = self.member(self._kinds[kind][serial])
        if node := try_place(profile, pod, self._ties, among):
            self._remove(kind, serial)
        return node

    def _in_order(self, kinds: Iterable[Kind]) -> list[Kind]:
        def rank(kind: Kind) -> tuple[int, int]:
            oldest = min(self._kinds[kind])
            return -self._kinds[kind][oldest].priority, oldest

        return sorted(kinds, key=rank)

    def _insert(self, kind: Kind, serial: int, pod: PodInfo) -> None:
        self._kinds.setdefault(kind, {})[serial] = pod
        self._where[pod.key] = (kind, serial)
        self._by_row.setdefault(self._only_row.get(kind), {})[kind] = None
        self._cluster.on_rollback(partial(self._remove, kind, serial))

    def _remove(self, kind: Kind, serial: int) -> None:
        pod = self._kinds[kind].pop(serial)
        del self._where[pod.key]
        self._cluster.on_rollback(partial(self._insert, kind, serial, pod))
        if not self._kinds[kind]:
            del self._kinds[kind], self._by_row[self._only_row.get(kind)][kind]


def node_local(profile: Profile, rejectors: Iterable[str]) -> bool:
    """Whether a node that these plugins refused stays refused, whatever happens on other nodes."""
    return all(profile.plugins[name].node_local for name in rejectors)
