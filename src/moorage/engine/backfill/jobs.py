"""The waiting jobs in order. It is all worked out from the queue, so after a rollback it is worked out again."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from moorage.cluster.arrays import Columns, Ints, Mask
from moorage.cluster.gangs import too_few
from moorage.cluster.outlook import UNKNOWN, Outlook
from moorage.engine.backfill.demand import Demand
from moorage.engine.gangs.member import Member
from moorage.engine.gangs.tracker import GangTracker
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.queue import SchedulingQueue
from moorage.objects.podgroup import GangTerms
from moorage.objects.quantity import PODS

MOST_ERRORS = 3
"""A pod whose attempts end in errors more often in a row, as when its binding is forbidden, holds up nobody."""
_UNDER_WAY = {"deciding", "consulting", "preempting"}
_WAITING = {"active", "backoff", "unschedulable", *_UNDER_WAY}
_RANK = attrgetter("rank")
_TICKS = 1_000_000
"""In a second, as the columns hold whole numbers."""


@dataclass(eq=False)
class WaitingJob:
    """A pod on its own, or a gang that has its members and has yet to start."""

    entries: Sequence[QueuedPod]
    demand: Demand
    durations: Sequence[float]
    rank: tuple[int, float, int]
    """Priority, then age, which another leader would find the same; then order of arrival."""
    slot: int = 0
    leader: QueuedPod | None = None
    """The member that would take a turn. None while an attempt is under way, or backs off after an error."""
    awake: bool = False
    """The queue has a turn for it: it is new, or an event has woken it."""
    held: bool = False
    """It waits for room, which only the line looks out for."""


class WaitingJobs:
    def __init__(self, queue: SchedulingQueue, gangs: GangTracker, outlook: Outlook) -> None:
        self._queue, self._gangs, self._outlook = queue, gangs, outlook
        self.in_order: list[WaitingJob] = []
        self.of_pod: dict[str, WaitingJob] = {}
        self.changed: dict[tuple[str, str], None] = {}
        """The groups, and the pods of no group, to look at again: (group, "") or ("", pod)."""
        self._by_source: dict[tuple[str, str], list[WaitingJob]] = {}
        self._slots: list[WaitingJob | None] = []
        self._free: list[int] = []
        self._least, self._columns = Columns(), Columns()

    def note(self, entry: QueuedPod) -> None:
        if entry.profile.backfilling:
            self.changed[(entry.group, "") if entry.group else ("", entry.pod.key)] = None

    def note_all(self) -> None:
        self.changed |= dict.fromkeys(self._by_source)

    def refresh(self) -> Iterator[WaitingJob]:
        """Yields each job that came, changed or went."""
        changed, self.changed = self.changed, {}
        for source in changed:
            earlier = {job.entries[0]: job for job in self._by_source.pop(source, ())}
            jobs = [self._job(entries, group, earlier.get(entries[0])) for entries, group in self._found(*source)]
            kept, known = set(jobs), set(earlier.values())
            for job in earlier.values():
                if job not in kept:
                    self._remove(job)
                    yield job
            for job in jobs:
                if job not in known:
                    self._add(job)
                _read_states(job)
                yield job
            if jobs:
                self._by_source[source] = jobs

    def within(self, most: Mapping[str, int]) -> Mask:
        """By slot, the jobs whose smallest member needs no more than these amounts."""
        mask = self._columns["used"] > 0
        for resource, amount in most.items():
            mask &= self._least[resource] <= max(amount, 0)
        return mask

    def over_within(self, seconds: float) -> Mask:
        """By slot, the jobs of which a member may end so soon."""
        return self._columns["shortest"] <= math.ceil(min(seconds, UNKNOWN - 1) * _TICKS)

    def above(self, priority: int) -> Mask:
        return (self._columns["used"] > 0) & (self._columns["priority"] > priority)

    def ranked(self, mask: Mask, *, shortest_first: bool) -> Ints:
        """These slots, in the order in which their jobs may backfill."""
        slots, columns = mask.nonzero()[0], self._columns
        if len(slots) < 2:
            return slots
        names = ("arrival", "created", "longest") if shortest_first else ("arrival", "created")
        return slots[np.lexsort([*(columns[name][slots] for name in names), -columns["priority"][slots]])]

    def no_easier_than(self, job: WaitingJob, slots: Ints) -> Mask:
        """Which of these jobs ask for the same, and for at least as long."""
        demand, shortest = self._columns["demand"], self._columns["shortest"]
        alike: Mask = (demand[slots] == demand[job.slot]) & (shortest[slots] >= shortest[job.slot])
        return alike

    def at(self, slot: int) -> WaitingJob:
        job = self._slots[slot]
        assert job is not None
        return job

    @property
    def resources(self) -> list[str]:
        """Those of which a job may lack enough. Pod slots are left to the closer test, as they seldom run out."""
        return [resource for resource in self._least if resource != PODS]

    def _found(self, key: str, pod: str) -> Iterator[tuple[list[QueuedPod], GangTerms | None]]:
        if not key:
            if (entry := self._queue.entries.get(pod)) and not entry.group and _waits(entry):
                yield [entry], None
            return
        members, placed = self._queue.members(key), self._gangs.placed
        group = self._gangs.unstarted(key) if members else None
        if group is None:
            yield from (([entry], None) for entry in members if _waits(entry))
        elif len(members) >= placed.shortfall(group) > 0:
            entries = list(filter(_waits, members))
            if not too_few(placed, group, entries):
                yield entries, group

    def _job(self, entries: list[QueuedPod], group: GangTerms | None, earlier: WaitingJob | None) -> WaitingJob:
        durations = [self._outlook.duration(entry.pod) for entry in entries]
        wanted = self._gangs.placed.shortfall(group) if group else 1
        priority = max(entry.pod.priority for entry in entries)
        if earlier and (earlier.entries, earlier.durations, earlier.rank[0]) == (entries, durations, -priority):
            demand = earlier.demand
            alike = all(e.pod.shape is member.pod.shape for e, member in zip(entries, demand.members, strict=True))
            if alike and (demand.group, demand.wanted) == (group, wanted):
                demand.members = [Member(entry.profile, entry.pod) for entry in entries]
                return earlier
        demand = Demand([Member(entry.profile, entry.pod) for entry in entries], group, wanted)
        return WaitingJob(entries, demand, durations, (-priority, min(map(_created, entries)), entries[0].arrival))

    def _add(self, job: WaitingJob) -> None:
        if not self._free:
            self._free.append(len(self._slots))
            self._slots.append(None)
            self._least.reserve(len(self._slots))
            self._columns.reserve(len(self._slots))
        slot = job.slot = self._free.pop()
        self._slots[slot] = job
        for resource in (*self._least, *job.demand.least):
            self._least[resource][slot] = job.demand.least.get(resource, 0)
        columns, (lowness, created, arrival) = self._columns, job.rank
        columns["used"][slot], columns["priority"][slot], columns["arrival"][slot] = 1, -lowness, arrival
        columns["demand"][slot] = hash(job.demand.key)
        for name, seconds in ("created", created), ("shortest", min(job.durations)), ("longest", max(job.durations)):
            columns[name][slot] = int(min(seconds, UNKNOWN) * _TICKS)
        insort(self.in_order, job, key=_RANK)
        self.of_pod.update((entry.pod.key, job) for entry in job.entries)

    def _remove(self, job: WaitingJob) -> None:
        del self.in_order[self.in_order.index(job, bisect_left(self.in_order, job.rank, key=_RANK))]
        self._slots[job.slot], self._columns["used"][job.slot] = None, 0
        self._free.append(job.slot)
        job.leader, job.awake = None, False
        for entry in job.entries:
            if self.of_pod.get(entry.pod.key) is job:
                del self.of_pod[entry.pod.key]


def _waits(entry: QueuedPod) -> bool:
    if entry.state not in _WAITING or entry.errors > MOST_ERRORS or entry.pod.object.terminating:
        return False
    return entry.profile.backfilling is not None


def _read_states(job: WaitingJob) -> None:
    entries = job.entries
    if any(entry.state in _UNDER_WAY or (entry.state == "backoff" and entry.errors) for entry in entries):
        job.leader, job.awake = None, False
        return
    woken = next((entry for entry in entries if entry.state != "unschedulable"), None)
    job.leader, job.awake = woken or entries[0], woken is not None
    job.held = any(entry.profile.backfilling in entry.rejectors for entry in entries)


def _created(entry: QueuedPod) -> float:
    """A pod that a simulation has made is younger than any that a cluster had."""
    created = entry.pod.object.metadata.creation_timestamp
    return created.timestamp() if created else math.inf
