"""Reads the answer off a model that has settled."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from moorage.cluster.nodes import Nodes
from moorage.objects.node import ZONE, Node
from moorage.objects.pod import Pod
from moorage.objects.quantity import CPU, MEMORY, PODS, is_extended
from moorage.planning.controllers.deployment import DeploymentController
from moorage.planning.model.changes import Effects
from moorage.planning.model.model import PREEMPTED, Model
from moorage.planning.results import NodeUsage, Pending, Simulation, Usage, Verdict, Workload

_ALWAYS_SHOWN = (CPU, MEMORY, PODS)


class Census(NamedTuple):
    """The nodes at one moment, with allocatable and requested amounts by resource and row."""

    nodes: dict[str, Node]
    rows: dict[str, int]
    allocatable: dict[str, list[int]]
    requested: dict[str, list[int]]

    @classmethod
    def of(cls, model: Model) -> "Census":
        cluster = model.engine.cluster
        view, resources = Nodes(cluster), (*_ALWAYS_SHOWN, *sorted(filter(is_extended, cluster.nodes.allocatable)))
        return cls(
            dict(model.objects(Node)),
            dict(cluster.nodes.row_of),
            {resource: view.allocatable(resource).tolist() for resource in resources},
            {resource: view.requested(resource).tolist() for resource in resources},
        )


def pending_pods(model: Model) -> list[Pending]:
    if not model.state.pending:
        return []
    return [
        Pending(key, model.owner(pod), model.why_pending(pod), _was_pending(model, key))
        for key, pod in model.pods.items()
        if not pod.spec.node_name and not pod.finished and not pod.terminating
    ]


def _was_pending(model: Model, key: str) -> bool:
    return key in model.original and not model.original[key].spec.node_name and key not in model.state.deleted


def summarise(model: Model, effects: Effects, before: Census | None) -> Simulation:
    """Without `before`, the nodes are left out."""
    pending, rejected, workloads = pending_pods(model), model.rejected(), _workloads(model)
    preempted = [pod for pod in model.evicted if pod.reason.startswith(PREEMPTED)]
    displaced = Counter(pod.owner for pod in preempted)
    waiting = Counter(pod.owner for pod in pending if not pod.already_pending)
    lost = [pod for pod in model.evicted if pod.lost]
    refused = [refusal for refusal in rejected if not refusal.already_rejected]
    stuck = [w for w in workloads if w.rollout == "stuck" and w.owner in model.touched]

    verdict: Verdict
    if refused:
        verdict = "rejected"
    elif stuck:
        verdict = "rollout stuck"
    elif waiting - displaced or effects.blocked or any(not pod.reason.startswith(PREEMPTED) for pod in lost):
        verdict = "does not fit"
    else:
        verdict = "fits by evicting" if preempted else "fits"
    figures = {
        "placed": len(model.placed),
        "preempted": len(preempted),
        "evicted": len(model.evicted) - len(preempted),
        "left pending": waiting.total(),
        "lost": len(lost),
        "blocking a drain": len(effects.blocked),
        "pending as before": len(pending) - waiting.total(),
    }
    parts = [
        *([f"{plural(len(refused), 'workload')} rejected"] if refused else []),
        *([f"{plural(len(stuck), 'rollout')} stuck"] if stuck else []),
        *(f"{plural(number, 'pod')} {what}" for what, number in figures.items() if number),
    ]
    return Simulation(
        verdict=verdict,
        summary=", ".join(parts) or "nothing changes",
        ok=not (refused or stuck or waiting or lost or effects.blocked),
        placed=model.placed,
        pending=pending,
        evicted=model.evicted,
        blocked=effects.blocked,
        rejected=rejected,
        workloads=workloads,
        nodes=node_usage(before, Census.of(model), effects) if before else [],
        warnings=model.warnings,
    )


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _counts(model: Model, pods: Iterable[Pod]) -> dict[str, list[int]]:
    """Bound and pending pods by owner."""
    counts: dict[str, list[int]] = {}
    for pod in pods:
        entry = counts.setdefault(model.owner(pod), [0, 0])
        if not pod.finished and not pod.terminating:
            entry[not pod.spec.node_name] += 1
    return counts


def _workloads(model: Model) -> list[Workload]:
    before, after = _counts(model, model.original.values()), _counts(model, model.pods.values())
    tops = {c.owner: c for c in model.controllers.by_name.values() if c.parent is None}
    moved = {pod.owner for pod in model.placed} | {pod.owner for pod in model.evicted}
    none, workloads = [0, 0], []
    for owner in sorted(before.keys() | after.keys() | tops.keys()):
        now, then = after.get(owner, none), before.get(owner, none)
        rollout: Literal["complete", "stuck", "paused"] | None = None
        updated = None
        if (controller := tops.get(owner)) and controller.rolling:
            outdated = controller.outdated_pods
            updated = now[0] - sum(bool(model.pods[key].spec.node_name) for key in outdated)
            if isinstance(controller, DeploymentController) and controller.workload.spec.paused:
                rollout = "paused"
            else:
                rollout = "stuck" if outdated or (now[1] and not updated) else "complete"
        changed = now != then or rollout is not None or owner in moved
        workloads.append(Workload(owner, now[0], now[1], then[0], then[1], changed, rollout, updated))
    return workloads


def node_usage(before: Census, after: Census, effects: Effects) -> list[NodeUsage]:
    usages = []
    for name, node in sorted((before.nodes | after.nodes).items()):
        row = after.rows[name] if name in after.nodes else None
        earlier = before.rows[name] if name in before.nodes else None
        known = before if row is None else after
        resources = {
            resource: Usage(
                allocatable,
                0 if row is None else after.requested[resource][row],
                0 if earlier is None or resource not in before.requested else before.requested[resource][earlier],
            )
            for resource, column in known.allocatable.items()
            if (allocatable := column[known.rows[name]]) or resource in _ALWAYS_SHOWN
        }
        state = "removed" if row is None else _state(node)
        usages.append(NodeUsage(name, node.metadata.labels.get(ZONE, ""), state, effects.nodes.get(name), resources))
    return usages


def _state(node: Node) -> Literal["ready", "cordoned", "not ready", "removed"]:
    for condition in node.status.conditions:
        if condition.type == "Ready" and condition.status != "True":
            return "not ready"
    return "cordoned" if node.spec.unschedulable else "ready"
