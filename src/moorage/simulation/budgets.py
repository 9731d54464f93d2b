"""Which disruption budgets cover a pod, and what the Eviction API makes of their status."""

from collections.abc import Sequence

from moorage.cluster.object_table import pods_selected_by
from moorage.cluster.selector_index import SelectorIndex
from moorage.cluster.shape import NAMESPACE
from moorage.objects.pod import Pod
from moorage.objects.policy import PodDisruptionBudget
from moorage.simulation.store import Index, Store


class BudgetSelectors(Index):
    kinds = (PodDisruptionBudget,)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._selectors: SelectorIndex[str] = SelectorIndex()
        self._found: dict[tuple[str, int], tuple[list[str], object]] = {}
        """By namespace and the identity of the labels, which replicas share. They are kept, so that it stays theirs."""

    def matching(self, pod: Pod) -> list[str]:
        """The budgets' keys, in order."""
        labels, namespace = pod.metadata.labels, pod.metadata.namespace
        if (found := self._found.get((namespace, id(labels)))) is None:
            if len(self._found) > len(self.store.all(Pod)):
                self._found.clear()
            keys = sorted(self._selectors.matching({**labels, NAMESPACE: namespace}))
            found = self._found[namespace, id(labels)] = keys, labels
        return found[0]

    def changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if selects_the_same(old, new):
            return
        self._found.clear()
        if old:
            self._selectors.discard(old.key)
        if new:
            self._selectors.add(new.key, pods_selected_by(new))


def selects_the_same(old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> bool:
    return old is not None and new is not None and old.spec.selector == new.spec.selector


def budgets_covering(store: Store, pod: Pod) -> list[PodDisruptionBudget]:
    budgets = store.all(PodDisruptionBudget)
    return [budgets[key] for key in store.index(BudgetSelectors).matching(pod)] if budgets else []


def eviction_refusal(budgets: Sequence[PodDisruptionBudget], pod: Pod) -> str | None:
    """Why a pod that these budgets cover may not be evicted now."""
    if len(budgets) > 1 and _is_running(pod):
        return f"more than one disruption budget: {', '.join(budget.key for budget in budgets)}"
    if budgets and counts_as_disruption(budgets[0], pod) and budgets[0].status.disruptions_allowed <= 0:
        failure = budgets[0].status.failure
        return f"disruption budget {budgets[0].key}" + (
            f", which cannot be computed: {failure.message}" if failure else ""
        )
    return None


def counts_as_disruption(budget: PodDisruptionBudget, pod: Pod) -> bool:
    """A pod that is not Ready goes for free if the budget says so, or is met without it."""
    status, always = budget.status, budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return _is_running(pod) and (pod.ready or not (always or status.current_healthy >= status.desired_healthy > 0))


def _is_running(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and pod.active and pod.status.phase != "Pending"
