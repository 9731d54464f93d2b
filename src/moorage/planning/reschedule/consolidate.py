"""The fourth goal: empties nodes. They are closed meanwhile, as the scheduler would otherwise fill them first."""

from collections.abc import Sequence, Set
from contextlib import ExitStack

import numpy as np

from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import size
from moorage.objects.karpenter import DO_NOT_DISRUPT
from moorage.objects.node import Node
from moorage.objects.quantity import CPU, MEMORY
from moorage.planning.reschedule.draft import Draft, Objection, PlanStep
from moorage.planning.reschedule.movability import is_resident

KEEP_NODE = (DO_NOT_DISRUPT, "cluster-autoscaler.kubernetes.io/scale-down-disabled")


def tenants(draft: Draft, node: str) -> list[PodInfo]:
    """The pods that keep a node in use."""
    return list(filter(_is_tenant, draft.cluster.pods_on(node)))


def _is_tenant(pod: PodInfo) -> bool:
    return not (pod.object.terminating or is_resident(pod))


def consolidate(draft: Draft) -> dict[str, str]:
    """Returns, by pod, why it keeps its node in use.

    Emptying nodes one by one sends pods to the next node to be emptied. So a rehearsal picks the nodes, which are then
    closed together.
    """
    candidates = _least_used_first(draft)
    with draft.cluster.trial():
        chosen = _empty_together(draft, _within_reach(draft, candidates), candidates)
        more, unhelped = _empty_in_turn(draft, candidates)
    if chosen or more:
        _empty_together(draft, chosen + more, candidates)
        _, unhelped = _empty_in_turn(draft, candidates)
    return unhelped


def _least_used_first(draft: Draft) -> list[str]:
    nodes = Nodes(draft.cluster)
    use = np.max([nodes.requested(name) / nodes.capacity(name)[0] for name in (CPU, MEMORY)], axis=0)
    wanted = nodes.exists & ~np.any([nodes.annotation(key) == "true" for key in KEEP_NODE], axis=0)
    return [draft.cluster.nodes.names[row] for row in np.argsort(use, kind="stable") if wanted[row]]


def _within_reach(draft: Draft, candidates: Sequence[str]) -> list[str]:
    """As many of the nodes as the others would have room for, if pods could be poured."""
    nodes, row_of = Nodes(draft.cluster), draft.cluster.nodes.row_of
    free = np.maximum([nodes.free(name) for name in (CPU, MEMORY)], 0.0) * nodes.exists
    spare = free.sum(axis=1) - free[:, [row_of[node] for node in _vacant(draft, candidates)]].sum(axis=1)
    chosen = []
    for node in candidates:
        pods = tenants(draft, node)
        lost = free[:, row_of[node]] + [sum(pod.requests.get(name, 0) for pod in pods) for name in (CPU, MEMORY)]
        if pods and (lost <= spare).all() and not _immovable(draft, pods):
            spare -= lost
            chosen.append(node)
    return chosen


def _empty_together(draft: Draft, nodes: Sequence[str], candidates: Sequence[str]) -> list[str]:
    """Returns those that it empties. One that fails is opened again, and has room for the pods of the rest."""
    closed = frozenset((*nodes, *_vacant(draft, candidates)))
    # The largest pods go while there are still gaps of their size.
    order = sorted(nodes, key=lambda node: max(map(size, tenants(draft, node)), default=()), reverse=True)
    with ExitStack() as stack:
        stack.enter_context(draft.closing(closed.difference(nodes)))
        gates = {node: stack.enter_context(ExitStack()) for node in nodes}
        for node, gate in gates.items():
            gate.enter_context(draft.closing([node]))
        for done, node in enumerate(order):
            draft.report("Emptying nodes", done, len(order))
            if _empty(draft, node, closed):
                closed -= {node}
                gates[node].close()
    return [node for node in nodes if node in closed]


def _empty_in_turn(draft: Draft, candidates: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Returns the nodes that it empties, and by pod, why it keeps one of the others in use."""
    emptied, unhelped, closed = [], {}, set(_vacant(draft, candidates))
    with ExitStack() as stack:
        stack.enter_context(draft.closing(closed))
        for done, node in enumerate(candidates):
            draft.report("Trying the other nodes", done, len(candidates))
            if node in closed:
                continue
            if objection := _empty(draft, node, closed):
                unhelped[objection.pod or tenants(draft, node)[0].key] = f"keeps {node} in use: {objection.about_it}"
            else:
                stack.enter_context(draft.closing([node]))
                closed.add(node)
                emptied.append(node)
    return emptied, unhelped


def _vacant(draft: Draft, nodes: Sequence[str]) -> list[str]:
    return [node for node in nodes if not any(map(_is_tenant, draft.cluster.pods_on(node)))]


def _immovable(draft: Draft, pods: Sequence[PodInfo]) -> Objection | None:
    return next(filter(None, (draft.objection(pod.key, "consolidate") for pod in pods)), None)


def _empty(draft: Draft, node: str, closed: Set[str]) -> Objection | None:
    pods = sorted(tenants(draft, node), key=lambda pod: (size(pod), pod.key), reverse=True)
    if objection := _immovable(draft, pods):
        return objection
    closed = closed if node in closed else closed | {node}
    step = PlanStep("consolidate", f"empties {node}", [[pod.key] for pod in pods], closed=closed, empties=node)
    with draft.cluster.trial() as trial:
        if objection := draft.take(step):
            return objection
        with draft.cluster.trial():
            draft.scheduler.store(draft.simulated.objects(Node)[node])
            draft.scheduler.run()
            takers = tenants(draft, node)
        if takers:
            return Objection("", f"the pending pod {takers[0].key} would take the node")
        trial.commit()
    return None
