"""DefaultPreemption: finds the node where evicting the least important pods makes room, trying all nodes at once."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from moorage.cluster.arrays import Ints, Mask, Numbers
from moorage.cluster.changes import PodChange
from moorage.cluster.delta import NO_SLOTS, Combined, Delta
from moorage.cluster.gangs import Gangs
from moorage.cluster.lineup import Lineup, Removal
from moorage.cluster.nodes import Nodes
from moorage.cluster.pod_table import NOT_STARTED
from moorage.cluster.shape import PodInfo
from moorage.framework.events import ClusterEvent
from moorage.framework.filtering import nominees_against, record_refusals
from moorage.framework.plugin import Args, Handle, PostFilter
from moorage.framework.profile import Profile
from moorage.framework.reasons import Code, because
from moorage.framework.results import Candidate, Diagnosis, PostFilterResult
from moorage.framework.victims import takeable
from moorage.objects.policy import PodDisruptionBudget
from moorage.plugins.gang_victims import GangVictims
from moorage.plugins.victim_order import VictimOrders, by_importance
from moorage.plugins.victims import reprieve

_POSITIVE = 2**31
"""Added to priorities before they are summed, so that more victims never look cheaper."""


class DefaultPreemptionArgs(Args, frozen=True):
    """Accepted for compatibility: every node is examined."""

    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100


class DefaultPreemption(PostFilter):
    """It is itself a rejector of a pod that waits for its victims to leave, or from which a gang shields some."""

    args: DefaultPreemptionArgs
    profile: Profile
    watches = {PodDisruptionBudget}
    preempts = True

    def __init__(self, args: DefaultPreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._gangs = handle.cluster.listener(Gangs)
        self._orders = VictimOrders(handle.cluster)

    def key(self, pod: PodInfo) -> Hashable:
        """Not the node itself: an event is put separately to the pods that are nominated for its node."""
        return bool(self.cluster.nominated_node(pod.key))

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        nominated = self.cluster.nominated_node(pod.key)
        return not nominated or (event.node == nominated and PodChange.TERMINATING not in event.changes)

    def post_filter(self, pod: PodInfo, diagnosis: Diagnosis) -> PostFilterResult:
        if pod.spec.preemption_policy == "Never":
            return PostFilterResult("preemption: not eligible due to preemptionPolicy=Never.")
        if self._awaits_victims(pod, diagnosis):
            message = "preemption: not eligible due to a terminating pod on the nominated node."
            return PostFilterResult(message, rejectors={self.name})
        allowed = takeable(self.profile, pod) if diagnosis.resolvable.any() else NO_SLOTS
        return self._search(pod, diagnosis, allowed) if len(allowed) else _in_vain(_dry_run(diagnosis, 0))

    def _search(self, pod: PodInfo, diagnosis: Diagnosis, allowed: Ints) -> PostFilterResult:
        """Only a node where removing all would help is worth lining up, so the `others` are removed as they come."""
        cluster, row_of = self.cluster, self.cluster.pods.column("row")
        order, others = self._orders.nearest(allowed)
        others = others[diagnosis.resolvable[row_of[others]]]
        gangs, shielded = None, False
        if self._gangs.key_of and self._gangs.numbers()[others].any():  # their nodes are never kept lined up
            gangs = GangVictims(cluster, pod, allowed if self.profile.choose_victims else None)
            unshielded = gangs.takeable(others)
            others, shielded = unshielded, len(unshielded) < len(others)
        hopeful = diagnosis.resolvable & (order.lineup.lengths > 0)
        hopeful[row_of[others]] = True
        rows = np.flatnonzero(hopeful)
        dry_run = _dry_run(diagnosis, len(rows))
        emptied = Combined(Delta(cluster, removed=others), Removal(order.lineup))
        if nominees := nominees_against(self.profile, pod):
            record_refusals(self.profile, pod, Nodes(cluster, rows, Combined(nominees, emptied)), dry_run)
        record_refusals(self.profile, pod, Nodes(cluster, rows, emptied), dry_run)
        hopeful[rows] = dry_run.feasible
        if len(others := others[hopeful[row_of[others]]]):
            order.add(others, gangs)
        if hopeful.any() and (victims := reprieve(self.profile, pod, order.lineup, hopeful)).any():
            return PostFilterResult(candidates=self._ranked(order.lineup, victims, gangs), rejectors={self.name})
        if shielded:
            dry_run.rejectors.add(self.name)
        return _in_vain(dry_run)

    def _awaits_victims(self, pod: PodInfo, diagnosis: Diagnosis) -> bool:
        nomination = self.cluster.pods.nominated.get(pod.key)
        if nomination is None or not diagnosis.resolvable[nomination.row]:
            return False
        return self.cluster.awaits_victims(pod, nomination.node, of_any_priority=bool(self.profile.choose_victims))

    def _ranked(self, lineup: Lineup, victims: Mask, gangs: GangVictims | None) -> Iterator[Candidate]:
        """`victims` is by turn and row."""
        cluster, pods = self.cluster, self.cluster.pods
        slots, priorities = lineup.slots.copy(), (lineup.column("priority") + _POSITIVE) * victims
        violations, counts = (victims & lineup.marked).sum(0), victims.sum(0)
        rows, highest, weights = np.flatnonzero(counts), priorities.max(0), priorities.sum(0)
        earliest = np.where(victims & (priorities == highest), lineup.column("start"), NOT_STARTED).min(0)
        if gangs:
            every = by_importance(cluster, slots[victims])
            weights = weights + gangs.further_victims(every, pods.column("priority") + _POSITIVE, len(counts))
            counts = counts + gangs.further_victims(every, pods.column("placed"), len(counts))
        for row in _least_first(rows, (violations, highest, weights, counts, -earliest)):
            own = by_importance(cluster, slots[victims[:, row], row])
            chosen = [pods.at(slot).pod for slot in (gangs.completed(own) if gangs else own)]
            yield Candidate(cluster.nodes.names[row], chosen, int(violations[row]))


def _dry_run(diagnosis: Diagnosis, with_victims: int) -> Diagnosis:
    """For the nodes with would-be victims, none of which is refused yet. The other nodes have their reasons."""
    dry_run = Diagnosis(diagnosis.node_count, np.ones(with_victims, np.bool_), np.zeros(with_victims, np.bool_))
    curable = int(diagnosis.resolvable.sum())
    dry_run.causes[because(Code.PREEMPTION_NOT_HELPFUL)] = diagnosis.node_count - curable
    dry_run.causes[because(Code.NO_VICTIMS)] = curable - with_victims
    return dry_run


def _in_vain(dry_run: Diagnosis) -> PostFilterResult:
    return PostFilterResult(f"preemption: {dry_run.message}", clear_nomination=True, rejectors=dry_run.rejectors)


def _least_first(rows: Ints, criteria: Sequence[Numbers]) -> Iterator[int]:
    """The rows in order of the criteria. Mostly only the first is wanted, and that takes no sorting."""
    best = rows
    for criterion in criteria:
        values = criterion[best]
        best = best[values == values.min()]
    yield best[0]
    yield from rows[np.lexsort([criterion[rows] for criterion in reversed(criteria)])][1:]
