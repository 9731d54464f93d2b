"""What a plan has cost each workload so far, and so whether it can spare another pod."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from typing import TypeVar

from moorage.cluster.extended_resources import claims_devices
from moorage.cluster.gangs import Gangs
from moorage.cluster.shape import PodInfo
from moorage.objects.job_failure import Failures, doubt_about_evicting
from moorage.objects.podgroup import GangTerms
from moorage.objects.workloads import Job, StatefulSet
from moorage.planning.reschedule.policy import NeedsFlag, Policy
from moorage.plugins.volumes.claims import claims_of
from moorage.simulation.budgets import budgets_covering, eviction_refusal
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.job import JobController
from moorage.simulation.controllers.stateful_set import predecessors
from moorage.simulation.owners import Ref, controller_of

K = TypeVar("K")

MOST_MOVES_OF_A_POD = 3
"""Rules that contradict each other could otherwise pass a pod back and forth for ever."""


class Disruption:
    """Every change is undone with the cluster's open trial. Each reason reads on from the pod's name."""

    def __init__(self, simulated: SimulatedCluster, policy: Policy) -> None:
        self._simulated, self._policy, self._cluster = simulated, policy, simulated.engine.cluster
        self._gangs = self._cluster.listener(Gangs)
        self.evictions: Counter[str] = Counter()
        """By pod."""
        self._arrivals: Counter[str] = Counter()
        """By pod, the placements that the plan brings about."""
        self._spent: Counter[str] = Counter()
        """By budget."""
        self._failures: dict[Ref, Failures] = {}
        self._jobs = simulated.controllers[JobController]
        self._replenished: Counter[str] = Counter()
        """By budget, the pods that start."""
        self.held_back = False
        """Something was refused that a later plan may allow."""

    def evicted(self, pod: PodInfo) -> None:
        if (ref := controller_of(pod.object)) and isinstance(job := self._simulated.owners.workload(ref), Job):
            self._cluster.on_rollback(partial(self._failures.update, {ref: self._failures_of(ref)}))
            self._failures[ref] = self._after_evicting(job, pod)
        self._count(self.evictions, pod.key)
        for budget in budgets_covering(self._simulated.store, pod.object):
            self._count(self._spent, budget.key)

    def arrived(self, pod: PodInfo, *, by_a_move: bool) -> None:
        if by_a_move:
            self._count(self._arrivals, pod.key)
        for budget in budgets_covering(self._simulated.store, pod.object):
            self._count(self._replenished, budget.key)

    def bars(self, pod: PodInfo, urgent: bool, together: Collection[str]) -> str | NeedsFlag | None:
        """`together` are the pods that are evicted along with it."""
        if not self._runs(pod):
            return self._for_now("has yet to be scheduled")
        if self.evictions.get(pod.key, 0) >= MOST_MOVES_OF_A_POD:
            return self._for_now("has been moved too often")
        if reason := self._over_budget(pod):
            return reason
        group = self._gangs.group(pod)
        if (
            group
            and self._breaks(group, pod, urgent)
            and any(key not in together for key in self._gangs.members(group.key))
        ):
            return f"is needed by its gang {group.title}"
        return None if urgent else self._needed_by_owner(pod)

    def _breaks(self, group: GangTerms, pod: PodInfo, urgent: bool) -> bool:
        """A gang that lets its members be preempted singly still keeps its minimum through a mere move."""
        if group.disruption == "singly":
            return not urgent and group.minimum > 1 and self._gangs.shortfall(group) >= 0
        return not self._gangs.spare(group) or self._gangs.is_indispensable(group, pod)

    def _runs(self, pod: PodInfo) -> bool:
        """Volumes and devices that are only reserved cannot be given back, short of undoing the placement."""
        if not self._arrivals.get(pod.key):
            return bool(pod.spec.node_name)
        cluster = self._cluster
        return not claims_devices(cluster, pod) and all(claim.bound for claim in claims_of(cluster, pod))

    def _over_budget(self, pod: PodInfo) -> str | None:
        budgets = budgets_covering(self._simulated.store, pod.object)
        for budget in budgets:
            spent = self._spent.get(budget.key, 0)
            free = not spent and not self._ready(pod.key) and not eviction_refusal(budgets, pod.object)
            if spent >= budget.status.disruptions_allowed and not free:
                reason = f"is under the disruption budget {budget.key}, which allows no more"
                return self._for_now(reason) if spent or self._replenished[budget.key] else reason
        return None

    def _needed_by_owner(self, pod: PodInfo) -> str | NeedsFlag | None:
        owners, ref = self._simulated.owners, controller_of(pod.object)
        assert ref is not None
        workload, top = owners.workload(ref), owners.top(ref)
        if self._policy.cooling and str(top) in self._policy.cooling:
            return self._for_now(f"belongs to {top}, which had a pod moved a moment ago")
        if isinstance(workload, Job) and (
            harm := self._after_evicting(workload, pod).harm or doubt_about_evicting(workload.spec, pod.object)
        ):
            return harm
        if isinstance(workload, StatefulSet) and not all(map(self._ready, predecessors(workload, pod.key))):
            return "would not be replaced until the earlier pods of its StatefulSet are ready"
        others = (key for key in self._relatives(ref) if key != pod.key)
        if self._ready(pod.key) and not self._policy.move_only_replicas and not any(map(self._ready, others)):
            return NeedsFlag("is its workload's only ready replica", "--move-only-replicas")
        return None

    def _relatives(self, ref: Ref) -> Iterator[str]:
        """The active pods of its workload. Its own come first, and mostly settle the question."""
        owners = self._simulated.owners
        yield from owners.pods(ref).active
        for relative in owners.family(owners.parent(ref) or ref):
            yield from owners.pods(relative).active

    def _failures_of(self, job: Ref) -> Failures:
        return self._failures.get(job) or self._jobs.failures(job)

    def _after_evicting(self, job: Job, pod: PodInfo) -> Failures:
        original = self._simulated.pods[pod.key]
        return self._failures_of(Ref.of(job)).after_evicting(job.spec, original, self.evictions[pod.key])

    def _ready(self, key: str) -> bool:
        """A pod that is placed in the course of the plan is taken to become Ready."""
        return key in self._cluster.pods.placed and (self._arrivals.get(key, 0) > 0 or not self._is_unready(key))

    def _is_unready(self, key: str) -> bool:
        pod = self._simulated.pods[key]
        return bool(pod.spec.node_name) and not pod.ready

    def _for_now(self, reason: str) -> str:
        self.held_back = True
        return reason

    def _count(self, counter: Counter[K], key: K) -> None:
        self._cluster.on_rollback(partial(counter.__setitem__, key, counter[key]))
        counter[key] += 1
