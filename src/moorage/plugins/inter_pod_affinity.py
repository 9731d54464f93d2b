"""InterPodAffinity: places pods near, or away from, other pods."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from moorage.cluster.arrays import extremes
from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import AffinityTerm, PodInfo, Shape, in_namespaces
from moorage.cluster.tally import Tally
from moorage.framework.events import ClusterEvent
from moorage.framework.plugin import Args, Filter, Handle, RepairRule, Score
from moorage.framework.reasons import Code, Reason, because
from moorage.framework.results import MAX_SCORE, Rejection, Scores
from moorage.objects.affinity import PodAffinity
from moorage.objects.meta import Namespace
from moorage.objects.node import HOSTNAME
from moorage.objects.selectors import Selector


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _OwnTerms(msgspec.Struct, frozen=True):
    """A pod's terms, each with the selector of the pods that it is about."""

    affinity: list[AffinityTerm]
    partners: Selector
    """Only a pod that matches all the affinity terms satisfies any."""
    anti_affinity: list[tuple[AffinityTerm, Selector]]
    preferences: list[tuple[AffinityTerm, Selector]]


_NO_TERMS = _OwnTerms([], Selector(), [], [])


class InterPodAffinity(Filter, Score):
    args: InterPodAffinityArgs
    reads = {NodeChange.REMOVED, NodeChange.LABELS, PodChange.ADDED, PodChange.REMOVED, PodChange.LABELS, Namespace}
    scores_in_range = True
    repair_rule = RepairRule("anti-affinity", order=3)

    def __init__(self, args: InterPodAffinityArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._resolved: WeakKeyDictionary[Shape, tuple[int, _OwnTerms]] = WeakKeyDictionary()

    def key(self, pod: PodInfo) -> Hashable:
        return pod.shape

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        others = [other.shape for other in (event.old, event.new) if isinstance(other, PodInfo)]
        if not others:
            return True
        own = self._own_terms(pod)
        if own.affinity and any(own.partners.matches(other.tags) for other in others):
            return True
        if event.old is None:
            return False
        gone = event.old.shape
        return any(selector.matches(gone.tags) for _, selector in own.anti_affinity) or any(
            term.kind == "anti-affinity" and term.selector.matches(pod.labels) for term in gone.terms
        )

    def awaited_pods(self, pod: PodInfo) -> list[Selector] | None:
        """Namespaces may change their labels while the pod waits."""
        own = self._own_terms(pod)
        if any(term.namespace_selector for term in own.affinity):
            return None
        return [own.partners] if own.affinity else []

    def filter(self, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        if not self._is_concerned(pod):
            return
        own, tallies = self._own_terms(pod), self.cluster.tallies
        if self.cluster.unavailable and (problem := self._lacks_namespaces(pod)):
            yield Rejection(because(Code.KIND_UNREADABLE, Namespace.api.plural, problem), nodes.full(True))
            return
        repelling = [(term, tally) for term, tally in self._terms_about(pod) if term.kind == "anti-affinity"]
        if not (own.affinity or own.anti_affinity or any(self._total(tally, t.topology_key) for t, tally in repelling)):
            return  # as upstream, which then overlooks the anti-affinity of nominated pods too
        if own.affinity:
            yield self._without_partner(pod, own, nodes)
        mine = [(term, tallies.matching(selector)) for term, selector in own.anti_affinity]
        for code, terms in ((Code.POD_ANTI_AFFINITY, mine), (Code.EXISTING_PODS_ANTI_AFFINITY, repelling)):
            if terms:
                crowded = nodes.full(False)
                for term, tally in terms:
                    if tally.rows or nodes.delta:
                        crowded |= nodes.count_in_domain(tally, term.topology_key) > 0.0
                yield Rejection(Reason(code), crowded, True, partial(self._neighbours, terms, nodes))

    def as_running(self, pod: PodInfo) -> PodInfo:
        """A pod is not moved because the pods that it wanted to be near have left."""
        if not pod.spec.affinity.pod_affinity.required:
            return pod
        spec = replace(pod.spec, affinity=replace(pod.spec.affinity, pod_affinity=PodAffinity()))
        return self.cluster.shapes.parse(replace(pod.object, spec=spec))

    def _lacks_namespaces(self, pod: PodInfo) -> str | None:
        """Why, if a hard rule of the pod's or about it selects namespaces by labels that are unknown."""
        problem = self.cluster.unavailable.get(Namespace)
        if problem is None or self.cluster.all(Namespace):
            return None
        terms = [term for term in pod.shape.terms if term.kind != "preference"]
        terms += [term for term in self.cluster.tallies.terms_about(pod.shape) if term.kind == "anti-affinity"]
        return problem if any(t.namespace_selector and t.namespace_selector.requirements for t in terms) else None

    def _without_partner(self, pod: PodInfo, own: _OwnTerms, nodes: Nodes) -> Rejection:
        partners = self.cluster.tallies.matching(own.partners)
        keys = sorted({term.topology_key for term in own.affinity})
        satisfied = nodes.full(True)
        for key in keys:
            satisfied &= nodes.count_in_domain(partners, key) > 0
        if own.partners.matches(pod.shape.tags) and (nodes.delta or not satisfied.any()):
            # The first of a group that wants to be together may go anywhere that has the keys.
            first = nodes.full(True)
            for key in keys:
                change = nodes.delta.count(partners)[nodes.index] if nodes.delta else 0
                first &= nodes.has_label(key) & (self._total(partners, key) + change == 0)
            satisfied |= first
        wanted = " and ".join(sorted({str(term.selector) or "any labels" for term in own.affinity}))
        detail = f"no pod with {wanted} shares its {' and '.join(keys)}"
        return Rejection(because(Code.POD_AFFINITY), ~satisfied, detail=lambda _: detail)

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        if not self._is_concerned(pod):
            return None
        own, tallies = self._own_terms(pod), self.cluster.tallies
        if self.args.ignore_preferred_terms_of_existing_pods and not own.preferences:
            return None
        pulls = [(term.topology_key, term.weight, tallies.matching(selector)) for term, selector in own.preferences]
        for term, tally in self._terms_about(pod):
            weight = self.args.hard_pod_affinity_weight if term.kind == "affinity" else term.weight
            pulls.append((term.topology_key, weight, tally))
        raw = None
        for key, weight, tally in pulls:
            if weight and tally.rows:
                pull = nodes.count_in_domain(tally, key) * float(weight)
                raw = pull if raw is None else np.add(raw, pull, pull)
        return raw

    def normalize(self, scores: Scores) -> Scores:
        assert not isinstance(scores, int)
        low, high = extremes(scores)
        return np.floor(float(MAX_SCORE) * ((scores - low) / (high - low))) if high > low else 0

    def _is_concerned(self, pod: PodInfo) -> bool:
        tallies = self.cluster.tallies
        return bool(pod.shape.terms or (tallies.terms and tallies.terms_about(pod.shape)))

    def _own_terms(self, pod: PodInfo) -> _OwnTerms:
        if not pod.shape.terms:
            return _NO_TERMS
        version, found = self.cluster.objects.versions[Namespace], self._resolved.get(pod.shape)
        if found is None or found[0] != version:
            pairs = [(term, self._pods_of(term)) for term in pod.shape.terms]
            affinity = [pair for pair in pairs if pair[0].kind == "affinity"]
            own = _OwnTerms(
                [term for term, _ in affinity],
                Selector().narrowed(rule for _, selector in affinity for rule in selector.requirements),
                [pair for pair in pairs if pair[0].kind == "anti-affinity"],
                [pair for pair in pairs if pair[0].kind == "preference"],
            )
            found = self._resolved[pod.shape] = (version, own)
        return found[1]

    def _pods_of(self, term: AffinityTerm) -> Selector:
        names = set(term.namespaces)
        if (others := term.namespace_selector) is not None:
            if others.matches({}):  # as upstream, even when only NotIn and DoesNotExist make it so
                return term.selector
            names.update(name for name in self.cluster.all(Namespace) if others.matches(self._labels_of(name)))
        return term.selector.narrowed([in_namespaces(*names)])

    def _terms_about(self, pod: PodInfo) -> list[tuple[AffinityTerm, Tally]]:
        """The terms of other pods that select this one, and where those pods are."""
        tallies = self.cluster.tallies
        return [
            (term, tallies.terms[term])
            for term in tallies.terms_about(pod.shape)
            if term.namespace_selector is None
            or pod.namespace in term.namespaces
            or term.namespace_selector.matches(self._labels_of(pod.namespace))
        ]

    def _labels_of(self, name: str) -> dict[str, str]:
        namespace = self.cluster.get(Namespace, name)
        return namespace.metadata.labels if namespace else {}

    def _total(self, tally: Tally, key: str) -> float:
        """The tallied pods on nodes that have the key."""
        table = self.cluster.nodes
        return float(tally.by_domain(table.labels[key], table.size)[1:].sum()) if tally.rows else 0.0

    def _neighbours(self, terms: list[tuple[AffinityTerm, Tally]], nodes: Nodes, position: int) -> str:
        table, row = self.cluster.nodes, int(nodes.rows[position])
        parts = []
        for term, tally in terms:
            topology = table.labels[term.topology_key]
            codes = topology.codes(table.size)[: table.size]
            holders = np.flatnonzero((codes == codes[row]) & (tally.by_row(table.size)[: table.size] > 0))
            if codes[row] and len(holders):
                other = min(
                    p.key for p in self.cluster.pods_on(table.names[holders[0]]) if p.shape.number in tally.shapes
                )
                where = (
                    "on this node"
                    if term.topology_key == HOSTNAME
                    else f"in {term.topology_key}={topology.values[codes[row]]}"
                )
                parts.append(f"{other} runs {where}")
        return ", ".join(dict.fromkeys(parts))
