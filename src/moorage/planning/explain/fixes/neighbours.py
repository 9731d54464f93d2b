"""Remedies for topology spread, and for affinity and anti-affinity between pods."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np
from msgspec.structs import replace

from moorage.cluster.nodes import Nodes
from moorage.framework.filtering import feasible
from moorage.framework.results import PluginError
from moorage.objects.affinity import PodAffinity, PodAffinityTerm, TopologySpreadConstraint, WeightedPodAffinityTerm
from moorage.objects.node import HOSTNAME
from moorage.objects.pod import Pod
from moorage.objects.selectors import compile_selector
from moorage.planning.explain.fixes.steps import (
    LARGE,
    MODERATE,
    SLIP,
    SMALL,
    Step,
    Stuck,
    in_cluster,
    misspelling_of,
    with_spec,
)
from moorage.planning.explain.obstacles import listed, obstacles

Rules = Literal["pod_affinity", "pod_anti_affinity"]

_LARGEST_SKEW = 64


def spread(stuck: Stuck) -> Iterator[Step]:
    pod = stuck.pod.object
    hard = [rule for rule in pod.spec.topology_spread_constraints if rule.when_unsatisfiable == "DoNotSchedule"]
    broken = [rule for rule in hard if _objects(stuck, with_spec(pod, topology_spread_constraints=(rule,)))]
    for rule in broken[:1] or hard:  # together, rules count fewer nodes than each does alone
        yield from _relaxed(stuck, rule)


def _relaxed(stuck: Stuck, rule: TopologySpreadConstraint) -> Iterator[Step]:
    key = rule.topology_key

    def step(text: str, cost: float, **fields: object) -> Step:
        return Step(text, f"spread {key}", cost, partial(_with_rule, rule, replace(rule, **fields)))

    def suffices(**fields: object) -> bool:
        relaxed = replace(rule, **fields)
        alone = with_spec(stuck.pod.object, topology_spread_constraints=(relaxed,))
        return not _objects(stuck, alone) or _fits(stuck, _with_rule(rule, relaxed, stuck.pod.object))

    if meant := misspelling_of(key, stuck.cluster.nodes.labels):
        yield step(f"change the spread's topologyKey from {key} to {meant}", SLIP, topology_key=meant)
        return
    if rule.node_taints_policy == "Ignore" and suffices(node_taints_policy="Honor"):
        yield step(f"set nodeTaintsPolicy: Honor in the spread over {key}", SMALL, node_taints_policy="Honor")
    if rule.min_domains > 1 and suffices(min_domains=1):
        yield step(f"remove minDomains from the spread over {key}", MODERATE, min_domains=1)
    skews = range(rule.max_skew + 1, rule.max_skew + _LARGEST_SKEW)
    for skew in skews[bisect_left(skews, True, key=lambda skew: suffices(max_skew=skew)) :][:1]:
        text = f"raise maxSkew from {rule.max_skew} to {skew} in the spread over {key}"
        yield step(text, MODERATE + skew / (2 * skews.stop), max_skew=skew)
    text = f"set whenUnsatisfiable: ScheduleAnyway in the spread over {key}"
    yield step(text, LARGE, when_unsatisfiable="ScheduleAnyway")


def own_rules(stuck: Stuck) -> Iterator[Step]:
    if "existing pods" in stuck.reason:
        return
    apart, pod = "anti-affinity" in stuck.reason, stuck.pod.object
    field: Rules = "pod_anti_affinity" if apart else "pod_affinity"
    name, terms = "anti-affinity" if apart else "affinity", getattr(pod.spec.affinity, field).required
    broken = [term for term in terms if _objects(stuck, _with_only(field, term, pod), "InterPodAffinity", stuck.reason)]
    for term in broken[:1] or terms:
        key, about = term.topology_key, f"the pod {name} on {_selected(term)}"
        edit, kind = partial(_with_term, field, term), f"{name} {term}"
        if not apart and (slip := _corrected(stuck, term)):
            yield Step(f"change {slip[0]} in {about}", kind, SLIP, partial(edit, slip[1]))
        if apart and key != HOSTNAME and HOSTNAME in stuck.node.metadata.labels:
            text = f"change topologyKey from {key} to {HOSTNAME} in {about}"
            yield Step(text, f"narrow {term}", MODERATE + SLIP, partial(edit, replace(term, topology_key=HOSTNAME)))
        yield Step(f"make {about} preferred", kind, MODERATE if apart else LARGE, partial(edit, None))


def others_rules(stuck: Stuck) -> Iterator[Step]:
    """The rule is in the neighbours' spec, so it is they that must be replaced."""
    cluster = stuck.cluster
    if "existing pods" not in stuck.reason:
        return
    nodes, row = Nodes(cluster), cluster.nodes.row_of[stuck.node.name]
    holders = {}
    for term in cluster.census.term_index.matching(stuck.pod.shape.tags):
        domains = nodes.domain(term.topology_key)
        if term.kind == "anti-affinity" and domains[row]:
            near = np.flatnonzero((domains == domains[row]) & (nodes.count(cluster.census.terms[term]) > 0))
            pods = (pod for at in near.tolist() for pod in cluster.pods_on(cluster.nodes.names[at]))
            in_reach = term.namespace_selector is not None or stuck.pod.namespace in term.namespaces
            holders |= {pod.key: pod.object for pod in pods if in_reach and term in pod.shape.terms}

    def relax() -> None:
        for pod in holders.values():
            node = cluster.pods.placed[pod.key].node if pod.key in cluster.pods.placed else None
            for term in pod.spec.affinity.pod_anti_affinity.required:
                pod = _with_term("pod_anti_affinity", term, None, pod)
            if node:
                cluster.place(cluster.shapes.parse(pod), node)

    if owners := sorted({stuck.model.owner(pod) for pod in holders.values()}):
        text = f"replace the pods of {listed(owners)} with ones whose anti-affinity is preferred"
        yield Step(text, "others' anti-affinity", LARGE + SLIP, in_cluster(relax))


def _corrected(stuck: Stuck, term: PodAffinityTerm) -> tuple[str, PodAffinityTerm] | None:
    if meant := misspelling_of(term.topology_key, stuck.cluster.nodes.labels):
        return f"topologyKey from {term.topology_key} to {meant}", replace(term, topology_key=meant)
    selector = term.label_selector
    for key, value in selector.match_labels.items() if selector else ():
        values = {pod.metadata.labels.get(key, "") for pod in stuck.model.pods.values()}
        if selector and (meant := misspelling_of(value, sorted(values))):
            corrected = replace(selector, match_labels=selector.match_labels | {key: meant})
            return f"{value} to {meant}", replace(term, label_selector=corrected)
    return None


def _selected(term: PodAffinityTerm) -> str:
    return str(compile_selector(term.label_selector)) or "all pods" if term.label_selector else "no pod"


def _objects(stuck: Stuck, pod: Pod, plugin: str = "PodTopologySpread", reason: str = "") -> bool:
    """Whether the plugin would refuse the node for this variant of the pod."""
    profile = stuck.model.engine.profiles[pod.spec.scheduler_name]
    row = np.array([stuck.cluster.nodes.row_of[stuck.node.name]])
    found = obstacles(profile, stuck.cluster.shapes.parse(pod), row)
    return any(obstacle.plugin == plugin and reason in obstacle.rejection.reason for obstacle in found)


def _fits(stuck: Stuck, pod: Pod) -> bool:
    try:
        profile = stuck.model.engine.profiles[pod.spec.scheduler_name]
        return bool(feasible(profile, stuck.cluster.shapes.parse(pod)).any())
    except PluginError:
        return False


def _with_rule(old: TopologySpreadConstraint, new: TopologySpreadConstraint, pod: Pod) -> Pod:
    rules = tuple(new if rule == old else rule for rule in pod.spec.topology_spread_constraints)
    return with_spec(pod, topology_spread_constraints=rules)


def _with_only(field: Rules, term: PodAffinityTerm, pod: Pod) -> Pod:
    return with_spec(pod, affinity=replace(pod.spec.affinity, **{field: PodAffinity((term,))}))


def _with_term(field: Rules, old: PodAffinityTerm, new: PodAffinityTerm | None, pod: Pod) -> Pod:
    """Without a new term, the old one becomes a preference."""
    rules: PodAffinity = getattr(pod.spec.affinity, field)
    required = tuple(kept for term in rules.required if (kept := new if term == old else term))
    preferred = rules.preferred if new else (*rules.preferred, WeightedPodAffinityTerm(100, old))
    return with_spec(pod, affinity=replace(pod.spec.affinity, **{field: PodAffinity(required, preferred)}))
