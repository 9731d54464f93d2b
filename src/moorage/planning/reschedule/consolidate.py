"""The fourth goal: empties nodes. They are closed meanwhile, as the scheduler would otherwise fill them first."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack

import numpy as np

from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine.gang_placement import size
from moorage.objects.node import Node
from moorage.objects.quantity import CPU, MEMORY
from moorage.planning.reschedule.draft import Draft, Objection, Step
from moorage.planning.reschedule.movability import DO_NOT_DISRUPT, is_resident

_KEEP_NODE = (DO_NOT_DISRUPT, "cluster-autoscaler.kubernetes.io/scale-down-disabled")
_ROUNDS = 4


def tenants(draft: Draft, node: str) -> list[PodInfo]:
    """The pods that keep a node in use."""
    return [pod for pod in draft.cluster.pods_on(node) if not is_resident(pod) and not pod.object.terminating]


def consolidate(draft: Draft) -> dict[str, str]:
    """Returns, by pod, why it keeps its node in use.

    Emptying nodes one by one sends pods to the next node to be emptied. So that only picks the nodes, which are then
    closed together, and each pod moves once.
    """
    candidates = _least_used_first(draft)
    empty = [node for node in candidates if not tenants(draft, node)]
    chosen: list[str] = []
    unhelped: dict[str, str] = {}
    for _ in range(_ROUNDS):
        with draft.cluster.trial():
            _empty_together(draft, chosen, empty)
            unhelped = {}
            more = _empty_in_turn(draft, candidates, [*empty, *chosen], unhelped)
        if not more:
            break
        larger = _emptied_together(draft, chosen + more, empty)
        if len(larger) <= len(chosen):
            chosen = chosen or more[:1]
            break
        chosen = larger
    _empty_together(draft, chosen, empty)
    return unhelped


def _least_used_first(draft: Draft) -> list[str]:
    nodes = Nodes(draft.cluster)
    use = np.max([nodes.requested(name) / nodes.capacity(name)[0] for name in (CPU, MEMORY)], axis=0)
    wanted = nodes.exists & ~np.any([nodes.annotation(key) == "true" for key in _KEEP_NODE], axis=0)
    return [draft.cluster.nodes.names[row] for row in np.argsort(use, kind="stable") if wanted[row]]


def _empty_in_turn(draft: Draft, nodes: Sequence[str], closed: Collection[str], unhelped: dict[str, str]) -> list[str]:
    emptied = []
    with ExitStack() as stack:
        stack.enter_context(draft.closing(closed))
        for node in nodes:
            if not tenants(draft, node):
                continue
            if objection := _empty(draft, node, [node]):
                unhelped[objection.pod or tenants(draft, node)[0].key] = f"keeps {node} in use: {objection.about_it}"
            else:
                stack.enter_context(draft.closing([node]))
                emptied.append(node)
    return emptied


def _emptied_together(draft: Draft, nodes: list[str], empty: list[str]) -> list[str]:
    """The nodes that are left after those that fail have been opened again, which changes where pods go."""
    while True:
        with draft.cluster.trial():
            failed = _empty_together(draft, nodes, empty)
        if not failed:
            return nodes
        reopened = set(failed[len(failed) // 2 :])  # their room may be enough for the other half
        nodes = [node for node in nodes if node not in reopened]


def _empty_together(draft: Draft, nodes: Sequence[str], empty: Sequence[str]) -> list[str]:
    """Returns the nodes that could not be emptied."""
    closed = frozenset((*nodes, *empty))
    with draft.closing(closed if nodes else ()):
        return [node for node in nodes if _empty(draft, node, closed)]


def _empty(draft: Draft, node: str, closed: Collection[str]) -> Objection | None:
    pods = sorted(tenants(draft, node), key=lambda pod: (size(pod), pod.key), reverse=True)
    for pod in pods:
        if objection := draft.objection(pod.key, "consolidate"):
            return objection
    original = draft.model.objects(Node)[node]
    with draft.cluster.trial() as trial:
        if objection := draft.take(Step("consolidate", f"empties {node}", [[pod.key] for pod in pods], closed=closed)):
            return objection
        with draft.cluster.trial():
            draft.cluster.set_node(original)
            takers = [pod for pod, taken in draft.waiting.schedule([draft.cluster.nodes.row_of[node]]) if taken == node]
        if takers:
            return Objection("", f"the pending pod {takers[0].key} would take the node")
        trial.commit()
    return None
