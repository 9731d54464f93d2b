"""The disruption controller: each budget's status. One that the input gives holds until a pod of the budget changes."""

from collections import Counter, defaultdict
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.objects.custom import CustomResourceDefinition, group_of
from moorage.objects.meta import Condition
from moorage.objects.pod import Pod
from moorage.objects.policy import SYNC_FAILED, PodDisruptionBudget, PodDisruptionBudgetStatus
from moorage.objects.workloads import CronJob, DaemonSet, Deployment, Job, resolve, wanted
from moorage.simulation.budgets import BudgetSelectors, selects_the_same
from moorage.simulation.controllers.base import Controller, Watches
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index, Store

_BUILT_IN = dict.fromkeys(("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"), True)
_BUILT_IN |= dict.fromkeys(("DaemonSet", "Job", "CronJob", "Pod", "ConfigMap"), False)
"""Whether an owner of each kind has a scale subresource."""
_membership = attrgetter("metadata.labels", "metadata.owner_references")


class _NoScaleError(Exception):
    pass


class _Members(msgspec.Struct):
    healthy: int = 0
    by_controller: Counter[Ref | None] = msgspec.field(default_factory=Counter)

    def count(self, pod: Any, sign: int) -> None:
        self.healthy += sign * pod.ready
        self.by_controller[controller_of(pod)] += sign


class _BudgetMembers(Index):
    kinds = (PodDisruptionBudget, Pod)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._selectors = store.index(BudgetSelectors)
        self._members: defaultdict[str, _Members] | None = None

    def build(self) -> None:
        """Pods are counted when a budget is first asked about, and again after a selector has changed."""

    def of(self, key: str) -> _Members:
        if self._members is None:
            self._members = defaultdict(_Members)
            for pod in self.store.all(Pod).values():
                self.changed(None, pod)
        return self._members[key]

    def changed(self, old: Pod | PodDisruptionBudget | None, new: Pod | PodDisruptionBudget | None) -> None:
        if not isinstance(old, Pod) and not isinstance(new, Pod):
            if not selects_the_same(old, new):
                self._members = None
        elif self._members is None:
            return
        elif isinstance(old, Pod) and isinstance(new, Pod) and _membership(old) == _membership(new):
            for key in self._selectors.matching(new):
                self._members[key].healthy += new.ready - old.ready
        else:
            for pod, sign in ((old, -1), (new, 1)):
                for key in self._selectors.matching(pod) if isinstance(pod, Pod) else ():
                    self._members[key].count(pod, sign)


class DisruptionController(Controller):
    def watches(self) -> Watches:
        return {PodDisruptionBudget: self._budget_changed, Pod: self._pod_changed}

    def reconcile(self, ref: Ref) -> None:
        budget = self.store.get(PodDisruptionBudget, ref.key)
        if budget and (status := self._status(budget)) != budget.status:
            self.store.put(replace(budget, status=status))

    def _budget_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if new and (old is None or old.spec != new.spec):
            self.enqueue(Ref.of(new))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        budgets = self.store.all(PodDisruptionBudget)
        if not budgets:
            return
        relabelled = old and new and old.metadata.labels != new.metadata.labels
        for pod in filter(None, (old, new) if relabelled else (new or old,)):
            for key in self.store.index(BudgetSelectors).matching(pod):
                self.enqueue(Ref.of(budgets[key]))

    def _status(self, budget: PodDisruptionBudget) -> PodDisruptionBudgetStatus:
        members, spec = self.store.index(_BudgetMembers).of(budget.key), budget.spec
        try:
            if isinstance(spec.min_available, int):
                expected, desired = members.by_controller.total(), spec.min_available
            elif spec.max_unavailable is not None:
                expected = self._expected(budget, members)
                desired = max(expected - resolve(spec.max_unavailable, expected, round_up=True), 0)
            elif spec.min_available is not None:
                expected = self._expected(budget, members)
                desired = resolve(spec.min_available, expected, round_up=True)
            else:
                expected = desired = 0
        except _NoScaleError as error:
            failure = Condition("DisruptionAllowed", "False", SYNC_FAILED, str(error))
            return PodDisruptionBudgetStatus(0, members.healthy, conditions=(failure,))
        allowed = max(members.healthy - desired, 0) if expected else 0
        return PodDisruptionBudgetStatus(allowed, members.healthy, desired, expected)

    def _expected(self, budget: PodDisruptionBudget, members: _Members) -> int:
        """The replicas that the pods' controllers want."""
        owners, scaled = self.store.index(Owners), set()
        for ref, count in members.by_controller.items():
            if ref and count:
                parent = owners.parent(ref)
                scaled.add(parent if parent and isinstance(owners.workload(parent), Deployment) else ref)
        return sum(self._scale(budget, ref) for ref in sorted(scaled))

    def _scale(self, budget: PodDisruptionBudget, ref: Ref) -> int:
        """Raises _NoScaleError."""
        owners = self.store.index(Owners)
        workload = owners.workload(ref)
        if workload is not None and not isinstance(workload, (DaemonSet, Job, CronJob)):
            return wanted(workload.spec.replicas)
        scalable = workload is None and self._has_scale(ref)
        if scalable is False:
            raise _NoScaleError(f"{ref.kind} {ref.name} has no scale subresource")
        if scalable is None and (failure := budget.status.failure):
            raise _NoScaleError(failure.message)
        if scalable is None and not budget.status.expected_pods:
            self.history.assume(f"{ref.kind} has a scale subresource, without which {budget.key} allows no eviction")
        if (replicas := self.context.controller_of(ref).replicas(ref)) is not None:
            return replicas
        before = self.history.original_counts  # it is taken to want the pods that it had
        return max(before.bound[ref] + before.pending[ref], len(owners.pods(ref).active))

    def _has_scale(self, ref: Ref) -> bool | None:
        """For an owner that is not a workload in the store; None if the input does not tell."""
        pod = next(iter(self.store.index(Owners).pods(ref)))
        group = group_of(pod.metadata.controller.api_version) if pod.metadata.controller else ""
        if "." not in group and ref.kind in _BUILT_IN:
            return _BUILT_IN[ref.kind]
        definitions = self.store.where(CustomResourceDefinition, _group_and_kind, (group, ref.kind))
        return next((definition.scalable for definition in definitions.values()), None)


def _group_and_kind(definition: CustomResourceDefinition) -> tuple[str, str]:
    return definition.spec.group, definition.spec.names.kind
