"""Remedies for affinity and anti-affinity between pods."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from moorage.cluster.cluster import Cluster
from moorage.framework.reasons import Code
from moorage.objects.affinity import PodAffinity, PodAffinityTerm, WeightedPodAffinityTerm
from moorage.objects.node import HOSTNAME, Node
from moorage.objects.pod import Pod
from moorage.objects.selectors import compile_selector
from moorage.planning.explain.fixes.nodes import new_domain
from moorage.planning.explain.fixes.steps import (
    LARGE,
    MODERATE,
    TYPO,
    FixStep,
    StuckPod,
    in_cluster,
    misspelling_of,
    with_spec,
)
from moorage.planning.obstacles import listed
from moorage.planning.outcome import plural
from moorage.simulation.store import Index

Rules = Literal["pod_affinity", "pod_anti_affinity"]


def own_rules(stuck: StuckPod) -> Iterator[FixStep]:
    apart, pod, owner = stuck.reason.code is Code.POD_ANTI_AFFINITY, stuck.pod.object, stuck.simulated.owner
    field: Rules = "pod_anti_affinity" if apart else "pod_affinity"
    name, terms = "anti-affinity" if apart else "affinity", getattr(pod.spec.affinity, field).required
    broken = (term for term in stuck.rules(terms) if stuck.also_blocks(_with_only(field, term, pod)))
    for term in [*islice(broken, 1)] or stuck.rules(terms):
        key, about = term.topology_key, f"the pod {name} on {_selected(term)}"
        kind = about
        if sum(other.label_selector == term.label_selector for other in terms) > 1:
            about += f" by {key}"
        # Anti-affinity works both ways, so the replicas that run would still keep the pod away.
        replicas = (
            [p for p in _repelling(stuck) if owner(p) == owner(pod) and term in _anti_affinity(p)] if apart else []
        )
        also = f", also in the {plural(len(replicas), 'running replica')}" if replicas else ""
        edit = partial(_in_all, stuck.cluster, replicas, field, term)
        if not apart and (typo := _corrected(stuck, term)):
            yield FixStep(f"change {typo[0]} in {about}", kind, TYPO, partial(edit, typo[1]))
        if apart and key != HOSTNAME and HOSTNAME in stuck.node.metadata.labels:
            text = f"change topologyKey from {key} to {HOSTNAME} in {about}{also}"
            yield FixStep(text, f"narrow {kind}", MODERATE, partial(edit, replace(term, topology_key=HOSTNAME)))
            yield from new_domain(stuck, key)
        yield FixStep(f"make {about} preferred{also}", kind, MODERATE + TYPO if apart else LARGE, partial(edit, None))


def others_rules(stuck: StuckPod) -> Iterator[FixStep]:
    """The rule is in the neighbours' spec, so it is they that must be replaced."""
    cluster, holders = stuck.cluster, _repelling(stuck)
    here = stuck.node.metadata.labels

    def near(pod: Pod) -> bool:
        there = (cluster.nodes.get(cluster.pods.placed[pod.key].node) or Node()).metadata.labels
        return any(
            t.topology_key in here and here[t.topology_key] == there.get(t.topology_key) for t in _anti_affinity(pod)
        )

    def relax() -> None:
        for pod in holders:
            if stuck.simulated.owner(pod) in owners:
                _edit_in_place(cluster, pod, _without_required_anti_affinity)

    if owners := sorted({stuck.simulated.owner(pod) for pod in holders if near(pod)}):
        text = f"make the pod anti-affinity of {listed(owners)} preferred"
        yield FixStep(text, "others' anti-affinity", LARGE + TYPO, in_cluster(relax))


def _repelling(stuck: StuckPod) -> list[Pod]:
    """The placed pods whose required anti-affinity may be about this pod."""
    cluster = stuck.cluster
    terms = {
        term
        for term in cluster.tallies.terms_about(stuck.pod.shape)
        if term.kind == "anti-affinity"
        and (term.namespace_selector is not None or stuck.pod.namespace in term.namespaces)
    }
    rows = sorted({row for term in terms for row in cluster.tallies.terms[term].rows})
    there = (other for row in rows for other in cluster.pods_on(cluster.nodes.names[row]))
    return [other.object for other in there if not terms.isdisjoint(other.shape.terms)]


def _anti_affinity(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    return pod.spec.affinity.pod_anti_affinity.required


def _in_all(
    cluster: Cluster, others: list[Pod], field: Rules, old: PodAffinityTerm, new: PodAffinityTerm | None, pod: Pod
) -> Pod:
    """Changes a term in the pod, and in other pods where they stand."""
    edit = partial(_with_term, field, old, new)
    for other in others:
        _edit_in_place(cluster, other, edit)
    return edit(pod)


def _edit_in_place(cluster: Cluster, pod: Pod, edit: Callable[[Pod], Pod]) -> None:
    if placed := cluster.pods.placed.get(pod.key):
        cluster.place(cluster.shapes.parse(edit(placed.pod.object)), placed.node)


def _without_required_anti_affinity(pod: Pod) -> Pod:
    rules = pod.spec.affinity.pod_anti_affinity
    preferred = rules.preferred + tuple(WeightedPodAffinityTerm(100, term) for term in rules.required)
    return with_spec(pod, affinity=replace(pod.spec.affinity, pod_anti_affinity=PodAffinity((), preferred)))


class _LabelValues(Index):
    """Those that pods have, found when a label is first asked about."""

    kinds = (Pod,)

    def build(self) -> None:
        self._by_key: dict[str, list[str]] = {}

    def of(self, key: str) -> list[str]:
        if key not in self._by_key:
            self._by_key[key] = sorted({pod.metadata.labels.get(key, "") for pod in self.store.all(Pod).values()})
        return self._by_key[key]

    def changed(self, old: Pod | None, new: Pod | None) -> None:
        self._by_key.clear()


def _corrected(stuck: StuckPod, term: PodAffinityTerm) -> tuple[str, PodAffinityTerm] | None:
    if meant := misspelling_of(term.topology_key, stuck.cluster.nodes.labels):
        return f"topologyKey from {term.topology_key} to {meant}", replace(term, topology_key=meant)
    selector = term.label_selector
    cost = len(stuck.simulated.pods) // 50  # to look up a label is that much quicker than to compare spellings
    for key, value in stuck.effort.each(selector.match_labels.items() if selector else (), 1 + cost):
        if selector and (meant := misspelling_of(value, stuck.simulated.store.index(_LabelValues).of(key))):
            corrected = replace(selector, match_labels=selector.match_labels | {key: meant})
            return f"{value} to {meant}", replace(term, label_selector=corrected)
    return None


def _selected(term: PodAffinityTerm) -> str:
    return str(compile_selector(term.label_selector)) or "all pods" if term.label_selector else "no pod"


def _with_only(field: Rules, term: PodAffinityTerm, pod: Pod) -> Pod:
    return with_spec(pod, affinity=replace(pod.spec.affinity, **{field: PodAffinity((term,))}))


def _with_term(field: Rules, old: PodAffinityTerm, new: PodAffinityTerm | None, pod: Pod) -> Pod:
    """Without a new term, the old one becomes a preference."""
    rules: PodAffinity = getattr(pod.spec.affinity, field)
    required = tuple(kept for term in rules.required if (kept := new if term == old else term))
    preferred = rules.preferred if new else (*rules.preferred, WeightedPodAffinityTerm(100, old))
    return with_spec(pod, affinity=replace(pod.spec.affinity, **{field: PodAffinity(required, preferred)}))
