"""Disruption budgets: their status, and what the Eviction API makes of it."""

from msgspec.structs import replace

from moorage.cluster.selector_index import SelectorIndex
from moorage.cluster.shape import NAMESPACE, in_namespaces
from moorage.objects.pod import Pod
from moorage.objects.policy import PodDisruptionBudget, PodDisruptionBudgetStatus
from moorage.objects.selectors import compile_selector
from moorage.objects.workloads import resolve
from moorage.planning.controllers.manager import Manager
from moorage.planning.inventory import is_stored
from moorage.planning.state import State


class Budgets:
    """A status that the input gives holds until one of the budget's pods changes."""

    def __init__(self, state: State, manager: Manager) -> None:
        self._state = state
        self._manager = manager
        self._index: SelectorIndex[str] = SelectorIndex()
        self._members: dict[str, set[str]] = {}
        self._stale: set[str] = set()

    def start(self) -> None:
        """Call once the input's budgets and pods are stored."""
        budgets = self._state.all(PodDisruptionBudget)
        if not budgets:
            return
        for key, budget in budgets.items():
            self._members[key] = set()
            self._index.add(key, compile_selector(budget.spec.selector).narrowed([in_namespaces(budget.namespace)]))
        for key, pod in self._state.pods.items():
            self._observe(key, None, pod)
        blank = PodDisruptionBudgetStatus()
        self._stale = {key for key, budget in budgets.items() if budget.status == blank and not is_stored(budget)}
        self._state.watchers.append(self._observe)

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        self.refresh()
        return [self._state.all(PodDisruptionBudget)[key] for key in sorted(self._selecting(pod))]

    def refusal(self, pod: Pod) -> str | None:
        """Why the pod may not be evicted now."""
        budgets = self.covering(pod)
        if not budgets or not pod.spec.node_name or pod.finished or pod.terminating or pod.status.phase == "Pending":
            return None
        if len(budgets) > 1:
            return f"more than one disruption budget: {', '.join(budget.key for budget in budgets)}"
        (budget,) = budgets
        status = budget.status
        if not self._state.is_ready(pod.key) and (
            budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            or status.current_healthy >= status.desired_healthy > 0
        ):
            return None
        return None if status.disruptions_allowed > 0 else f"disruption budget {budget.key}"

    def refresh(self) -> None:
        for key in sorted(self._stale):
            budget = self._state.all(PodDisruptionBudget)[key]
            if (status := self._status(budget)) != budget.status:
                self._state.put(replace(budget, status=status))
        self._stale.clear()

    def _selecting(self, pod: Pod) -> list[str]:
        return self._index.matching({**pod.metadata.labels, NAMESPACE: pod.metadata.namespace})

    def _observe(self, key: str, old: Pod | None, new: Pod | None) -> None:
        for budget in self._selecting(old) if old else ():
            self._members[budget].discard(key)
            self._stale.add(budget)
        for budget in self._selecting(new) if new else ():
            self._members[budget].add(key)
            self._stale.add(budget)

    def _status(self, budget: PodDisruptionBudget) -> PodDisruptionBudgetStatus:
        members, spec = self._members[budget.key], budget.spec
        healthy = sum(map(self._state.is_ready, members))
        if isinstance(spec.min_available, int):
            expected, desired = len(members), spec.min_available
        elif spec.max_unavailable is not None:
            expected = self._scale(members)
            desired = max(expected - resolve(spec.max_unavailable, expected, round_up=True), 0)
        elif spec.min_available is not None:
            expected = self._scale(members)
            desired = resolve(spec.min_available, expected, round_up=True)
        else:
            expected = desired = 0
        return PodDisruptionBudgetStatus(max(healthy - desired, 0) if expected else 0, healthy, desired, expected)

    def _scale(self, members: set[str]) -> int:
        """The replicas that the pods' controllers want; 0, which allows nothing, if one of them has no such count."""
        controllers = {self._manager.of(self._state.pods[key]) for key in members}
        scaled = {
            c.parent if c.parent and c.parent.kind == "Deployment" and c.parent.scale else c for c in controllers if c
        }
        scales = [controller.scale for controller in scaled]
        return 0 if None in scales else sum(filter(None, scales))
