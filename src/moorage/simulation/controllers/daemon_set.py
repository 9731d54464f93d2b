"""DaemonSet: a pod for each eligible node, and rollouts."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.nodes import Nodes
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.workloads import REVISION_HASH, DaemonSet, resolve
from moorage.simulation.controllers.base import Watches
from moorage.simulation.controllers.revisions import RevisionedController
from moorage.simulation.daemon_pods import daemon_pod, eligibility, target_node
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index, Store


class _Coverage(msgspec.Struct):
    """Of one DaemonSet."""

    pods: dict[str, dict[str, Pod]] = msgspec.field(default_factory=dict)
    """By node and key, those that have not finished."""
    shared: set[str] = msgspec.field(default_factory=set)
    """The nodes with more than one."""
    eligible: set[str] | None = None
    """None when the DaemonSet has changed since it was worked out."""
    changed_nodes: set[str] = msgspec.field(default_factory=set)
    """Those for which it must be worked out again."""
    vacant: set[str] = msgspec.field(default_factory=set)
    """The eligible nodes without a pod."""


class _Coverages(Index):
    kinds = (Pod, Node, DaemonSet)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.of: defaultdict[Ref, _Coverage] = defaultdict(_Coverage)

    def add_all(self, kind: type[KubeObject], objects: Iterable[Any]) -> None:
        super().add_all(kind, self.store.index(Owners).pods_of_kind("DaemonSet") if kind is Pod else ())

    def changed(self, old: Pod | Node | DaemonSet | None, new: Pod | Node | DaemonSet | None) -> None:
        if isinstance(found := new or old, Pod):
            if isinstance(old, Pod) and old.of_daemon_set:
                self._count(old, present=False)
            if new and found.of_daemon_set:
                self._count(found, present=True)
        elif isinstance(found, Node):
            for coverage in self.of.values():
                coverage.changed_nodes.add(found.name)
        elif isinstance(found, DaemonSet):
            self.of[Ref.of(found)].eligible = None

    def _count(self, pod: Pod, *, present: bool) -> None:
        ref = controller_of(pod)
        if ref is None or ref.kind != "DaemonSet" or pod.finished:
            return
        coverage, node = self.of[ref], target_node(pod)
        pods = coverage.pods.setdefault(node, {})
        if present:
            pods[pod.key] = pod
            coverage.vacant.discard(node)
        else:
            del pods[pod.key]
        (coverage.shared.add if len(pods) > 1 else coverage.shared.discard)(node)
        if not pods:
            del coverage.pods[node]
            if node in (coverage.eligible or ()):
                coverage.vacant.add(node)


class DaemonSetController(RevisionedController[DaemonSet]):
    kinds = (DaemonSet,)

    def watches(self) -> Watches:
        return {**super().watches(), Node: self._node_changed}

    def reconcile(self, ref: Ref) -> None:
        workload, coverage = self.workload(ref), self.store.index(_Coverages).of[ref]
        self.note_rollout(ref)
        eligible = self._survey(workload, coverage)
        strategy = workload.spec.update_strategy
        surge = resolve(strategy.rolling_update.max_surge or 0, len(eligible), round_up=True)
        self._prune(workload, coverage, surge=bool(surge))
        # Only with a surge does a new pod not wait for the old one to end.
        self._create(ref, sorted(coverage.vacant | (self._emptying(ref, coverage) & eligible if surge else set())))
        if not (outdated := self.outdated_pods(ref)):
            return
        if surge:
            self._roll_with_surge(ref, coverage, eligible, outdated, surge)
        else:
            limit = resolve(strategy.rolling_update.max_unavailable or 1, len(eligible), round_up=True) or 1
            room = limit - len(self.owners.pods(ref).unready) - len(self._emptying(ref, coverage))
            for pod in self._next_to_replace(ref, outdated, room):
                self.api.delete_pod(pod)

    def outdated_pods(self, ref: Ref) -> list[str]:
        return [] if self.workload(ref).spec.update_strategy.type == "OnDelete" else self.pods_of_earlier_templates(ref)

    def has_pods_to_replace(self, ref: Ref) -> bool:
        """Only the nodes that should have a pod count."""
        nodes = Nodes(self.context.columns)
        eligible = self._names(nodes, eligibility(self.workload(ref), nodes)[0])
        outdated = map(self.store.all(Pod).__getitem__, self.outdated_pods(ref))
        return any(target_node(pod) in eligible for pod in (*outdated, *self.stranded_pods(ref)))

    def successor(self, ref: Ref, pod: Pod) -> Pod:
        workload = self.workload(ref)
        return daemon_pod(workload, pod.name, target_node(pod), self.hashes(workload)[0])

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for workload in self.store.all(DaemonSet).values():
            self.enqueue(Ref.of(workload))

    def _survey(self, workload: DaemonSet, coverage: _Coverage) -> set[str]:
        """Finds the nodes that should have a pod, and deletes the pods that should not be where they are."""
        columns = self.context.columns
        if coverage.eligible is None:
            nodes, coverage.eligible, coverage.vacant = Nodes(columns), set(), set()
        elif changed := coverage.changed_nodes:
            row_of = columns.nodes.row_of
            nodes = Nodes(columns, np.array([row_of[name] for name in changed if name in row_of], np.int64))
            coverage.eligible -= changed
            coverage.vacant -= changed
        else:
            return coverage.eligible
        coverage.changed_nodes.clear()
        should_run, may_stay = eligibility(workload, nodes)
        for node in sorted(self._names(nodes, nodes.exists & ~may_stay) & coverage.pods.keys()):
            for pod in self.store.oldest_first(coverage.pods[node].values()):
                if pod.active:
                    self.api.delete_pod(pod)
                    # The pod would be back, and unnoticed.
                    self.store.journal.on_rollback(partial(coverage.changed_nodes.add, node))
        eligible = self._names(nodes, should_run)
        coverage.eligible |= eligible
        coverage.vacant |= eligible.difference(coverage.pods)
        return coverage.eligible

    def _names(self, nodes: Nodes, mask: Mask) -> set[str]:
        return set(map(self.context.columns.nodes.names.__getitem__, nodes.rows[mask].tolist()))

    def _prune(self, workload: DaemonSet, coverage: _Coverage, *, surge: bool) -> None:
        """A node keeps one pod; in a surge, also a Ready old one until the new one is Ready."""
        current = self.hashes(workload)
        for node in sorted(coverage.shared):
            pods = sorted(self.store.oldest_first(_active(coverage, node)), key=_seniority)
            kept = pods[:1]
            if surge:
                new = [pod for pod in pods if pod.metadata.labels.get(REVISION_HASH, "") in current]
                old = [pod for pod in pods if pod not in new]
                if new and old:
                    kept = [new[0], old[0]] if old[0].ready and not new[0].ready else [new[0]]
            for pod in pods:
                if pod not in kept:
                    self.api.delete_pod(pod)

    def _emptying(self, ref: Ref, coverage: _Coverage) -> set[str]:
        """The nodes whose pods are all terminating."""
        nodes = map(target_node, self.owners.pods(ref).terminating.values())
        return {node for node in nodes if not _active(coverage, node)}

    def _create(self, ref: Ref, nodes: Iterable[str]) -> None:
        workload = self.workload(ref)
        revision = self.hashes(workload)[0]
        for node in nodes:
            self.api.create_pod(daemon_pod(workload, self.next_name(ref), node, revision))

    def _roll_with_surge(
        self, ref: Ref, coverage: _Coverage, eligible: set[str], outdated: list[str], max_surge: int
    ) -> None:
        pods = self.owners.pods(ref)
        surging = {node for node in coverage.shared if len(_active(coverage, node)) > 1}
        busy = {key for node in surging for key in coverage.pods[node]}
        closed = {key for node in coverage.pods.keys() - eligible for key in coverage.pods[node]} - busy
        # Where no new pod may start, a Ready old one goes if enough others are Ready.
        spare = max(pods.ready - len(eligible), 0)
        doomed = [pods.active[key] for key in sorted(closed.intersection(outdated) - pods.unready.keys())[:spare]]
        waiting = [key for key in outdated if key not in busy and key not in closed]
        for pod in doomed:
            self.api.delete_pod(pod)
        self._create(ref, map(target_node, self._next_to_replace(ref, waiting, max_surge - len(surging))))

    def _next_to_replace(self, ref: Ref, outdated: list[str], room: int) -> list[Pod]:
        """Those that are not Ready, since they cost no availability, and as many others as there is room for."""
        pods = self.owners.pods(ref)
        broken = sorted(pods.unready.keys() & outdated) if pods.unready else []
        healthy = [key for key in heapq.nsmallest(room + len(broken), outdated) if key not in pods.unready]
        return [pods.active[key] for key in (*broken, *healthy[: max(room, 0)])]


def _active(coverage: _Coverage, node: str) -> list[Pod]:
    return [pod for pod in coverage.pods[node].values() if pod.active]


def _seniority(pod: Pod) -> tuple[bool, float]:
    """Bound pods come first, and then the oldest."""
    created = pod.metadata.creation_timestamp
    return not pod.spec.node_name, created.timestamp() if created else math.inf
