"""PodTopologySpread: keeps the counts of matching pods in each zone, rack or node close to each other."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from moorage.cluster.arrays import Floats, Ints, Mask, extremes
from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.events import ClusterEvent
from moorage.framework.plugin import Args, Filter, Handle, RepairRule, Score
from moorage.framework.reasons import Code, because
from moorage.framework.results import MAX_SCORE, Rejection, Scores
from moorage.objects.affinity import TopologySpreadConstraint
from moorage.objects.node import HOSTNAME, ZONE
from moorage.objects.selectors import Selector
from moorage.plugins.spread_constraints import SELECTING_KINDS, Constraint, ConstraintFinder

_SKEWED, _UNLABELLED = because(Code.SPREAD_SKEW), because(Code.SPREAD_LABEL_MISSING)
_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    TopologySpreadConstraint(5, ZONE, "ScheduleAnyway"),
)


class PodTopologySpreadArgs(Args, frozen=True):
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.defaulting_type == "System" and self.default_constraints:
            raise ValueError("defaultConstraints need defaultingType: List")
        for constraint in self.default_constraints:
            if constraint.label_selector is not None or constraint.max_skew < 1:
                raise ValueError("a default constraint needs a positive maxSkew and no labelSelector")


class PodTopologySpread(Filter, Score):
    args: PodTopologySpreadArgs
    reads = {
        *(NodeChange.REMOVED, NodeChange.LABELS, NodeChange.TAINTS),
        *(PodChange.ADDED, PodChange.REMOVED, PodChange.LABELS, PodChange.TERMINATING),
        *SELECTING_KINDS,
    }
    scores_in_range = True
    repair_rule = RepairRule("topology spread", order=4)

    def __init__(self, args: PodTopologySpreadArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        defaults = _SYSTEM_DEFAULTS if args.defaulting_type == "System" else args.default_constraints
        self._constraints = ConstraintFinder(self.cluster, defaults)

    def key(self, pod: PodInfo) -> Hashable:
        return pod.shape

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        if not event.node:  # a Service or a controller, which only the default constraints read
            return not pod.spec.topology_spread_constraints
        others = [other for other in (event.old, event.new) if isinstance(other, PodInfo)]
        return not others or any(c.matches.matches(o.shape.tags) for c in self._constraints(pod).hard for o in others)

    def awaited_pods(self, pod: PodInfo) -> list[Selector] | None:
        """The default constraints' selectors may change while the pod waits."""
        return [c.matches for c in self._constraints(pod).hard] if pod.spec.topology_spread_constraints else None

    def filter(self, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        constraints = self._constraints(pod).hard
        for constraint, eligible in self._eligible(pod, constraints, constraints) if constraints else ():
            yield from self._enforce(constraint, eligible, nodes)

    def _enforce(self, constraint: Constraint, eligible: Mask | None, nodes: Nodes) -> Iterator[Rejection]:
        spec, tallies, size = constraint.spec, self.cluster.tallies, self.cluster.nodes.size
        topology = self.cluster.nodes.labels[spec.topology_key]
        codes = nodes.codes(topology)
        by_domain = tallies.matching(constraint.counted).by_domain(topology, size, eligible)
        domains = topology.domains if eligible is None else _distinct(topology.codes(size)[:size][eligible])
        counts, levels = by_domain[codes], by_domain[domains]
        enough = len(domains) >= max(spec.min_domains, 1)
        least: Floats | float = levels.item(levels.argmin()) if enough else 0.0
        if nodes.delta is not None:
            # As upstream, a pod added or removed here counts even if it is terminating or the selector is empty.
            change = nodes.delta.count(tallies.matching(constraint.matches))
            change = (change if eligible is None else change * eligible)[nodes.index]
            if enough:
                second = np.partition(levels, 1)[1] if len(levels) > 1 else np.inf
                elsewhere = np.where(counts == least, second, least)
                least = np.where(change != 0, np.minimum(elsewhere, counts + change), least)
            counts = counts + change

        def detail(position: int) -> str:
            here, fewest = int(counts[position]), int(np.broadcast_to(least, len(nodes))[position])
            floor = f"the emptiest has {fewest}" if enough else f"there are fewer than {spec.min_domains} domains"
            where = (
                "this node"
                if spec.topology_key == HOSTNAME
                else f"{spec.topology_key}={topology.values[codes[position]]}"
            )
            return f"{where} has {here} matching pod(s), {floor}, and maxSkew is {spec.max_skew}"

        skewed = counts > least + (spec.max_skew - constraint.matches_self)
        if len(topology.rows) < size:
            missing = codes == 0
            yield Rejection(_UNLABELLED, missing, detail=lambda _: f"no {spec.topology_key} label")
            skewed &= ~missing
        yield Rejection(_SKEWED, skewed, True, detail)

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        constraints = self._constraints(pod).soft
        if not constraints:
            return None
        table = self.cluster.nodes
        lenient = not pod.spec.topology_spread_constraints and self.args.defaulting_type == "System"
        required = () if lenient else constraints
        scored = self._with_keys(required, nodes)
        raw: Floats | None = None
        for constraint, eligible in self._eligible(pod, constraints, required):
            key, tally = constraint.spec.topology_key, self.cluster.tallies.matching(constraint.counted)
            topology, base = table.labels[key], float(constraint.spec.max_skew - 1)
            if key == HOSTNAME:
                term = nodes.count(tally) * math.log(2 + (len(nodes) if scored is None else np.count_nonzero(scored)))
                if base:
                    term += base
                if len(topology.rows) < table.count:
                    term *= nodes.has_label(key)
            else:
                by_domain = tally.by_domain(topology, table.size, eligible) * math.log(
                    2 + nodes.domain_count(key, scored)
                )
                by_domain += base
                by_domain[0] = 0
                term = by_domain[nodes.codes(topology)]
            raw = term if raw is None else np.add(raw, term, term)
        assert raw is not None
        raw += 0.5
        np.floor(raw, raw)
        ranked = raw if scored is None else raw[scored]
        if not len(ranked):
            return 0
        low, high = extremes(ranked)
        if not high:
            return MAX_SCORE if scored is None else MAX_SCORE * scored
        np.subtract(high + low, raw, raw)  # in place, as five more arrays would not stay in the processor's cache
        raw *= float(MAX_SCORE)
        raw /= high
        np.floor(raw, raw)
        return raw if scored is None else raw * scored

    def _eligible(
        self, pod: PodInfo, constraints: Sequence[Constraint], required: Sequence[Constraint]
    ) -> Iterator[tuple[Constraint, Mask | None]]:
        """Each constraint with, by row, the nodes whose pods count. None stands for all that have its own key."""
        nodes = Nodes(self.cluster)
        keyed = self._with_keys(required, nodes) if len(required) > 1 else None
        wanted = nodes.wanted_by(pod)
        minds_taints = any(constraint.spec.node_taints_policy == "Honor" for constraint in constraints)
        tolerable = ~nodes.repelling(pod.spec.tolerations) if minds_taints else None
        for constraint in constraints:
            spec, eligible = constraint.spec, None
            for mask in (
                keyed,
                wanted if spec.node_affinity_policy == "Honor" else None,
                tolerable if spec.node_taints_policy == "Honor" else None,
            ):
                if mask is not None:
                    eligible = mask & (nodes.has_label(spec.topology_key) if eligible is None else eligible)
            yield constraint, eligible

    def _with_keys(self, constraints: Sequence[Constraint], nodes: Nodes) -> Mask | None:
        """The nodes that have every constraint's key; None when all do."""
        table, mask = self.cluster.nodes, None
        for constraint in constraints:
            key = constraint.spec.topology_key
            if len(table.labels[key].rows) < table.count:
                mask = nodes.has_label(key) if mask is None else mask & nodes.has_label(key)
        return mask


def _distinct(codes: Ints) -> Ints:
    return np.flatnonzero(np.bincount(codes))
