"""Picks promising nodes and removes their obstacles one at a time, cheapest first, until the pod fits somewhere."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import count

import msgspec
import numpy as np

from moorage.cluster.shape import PodInfo
from moorage.engine.cycle import best_node, try_reserve
from moorage.framework.filtering import feasible
from moorage.framework.reasons import Code
from moorage.framework.results import PluginError
from moorage.objects.pod import Pod
from moorage.objects.size import entries_in
from moorage.planning.explain.fixes import targets
from moorage.planning.explain.fixes.effort import Effort
from moorage.planning.explain.fixes.remedies import remedies_for
from moorage.planning.explain.fixes.steps import MODERATE, FixStep, StuckPod
from moorage.planning.explain.fixes.targets import PartialFix, PodObstacles
from moorage.planning.obstacles import obstacles, why_untried
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.cluster import SimulatedCluster

STARTING_POINTS: Sequence[Callable[[PodObstacles], Iterable[PartialFix]]] = (targets.closest_nodes, targets.new_nodes)
"""Where the search starts."""

MOST_FIXES, MOST_STEPS = 4, 6
_MOST_EXTRA_COST = 3.0
"""A fix that costs this much more than the best is not worth reading."""


class ProvedFix(msgspec.Struct, frozen=True):
    steps: tuple[FixStep, ...]
    nodes: int
    node: str


def find_steps(simulated: SimulatedCluster, pod: PodInfo, effort: Effort) -> list[tuple[FixStep, ...]]:
    """For a caller that will try them in its own way."""
    return [proof.steps for proof in search(simulated, pod, effort)]


def search(simulated: SimulatedCluster, pod: PodInfo, effort: Effort) -> list[ProvedFix]:
    order = count()
    blocked = PodObstacles.of(simulated, pod)
    starts = (start for source in STARTING_POINTS for start in source(blocked))
    queue = [(_cost(start.steps) + start.cost_to_come, next(order), start) for start in starts]
    heapq.heapify(queue)
    proofs: list[ProvedFix] = []
    size, too_long = _size(simulated, pod), False
    while queue and len(proofs) < 2 * MOST_FIXES:
        estimate, _, (node, steps, _) = heapq.heappop(queue)
        if proofs and estimate > min(_cost(proof.steps) for proof in proofs) + _MOST_EXTRA_COST:
            break
        if any(_includes(steps, proof.steps) for proof in proofs):
            continue
        if not effort.trial(size):
            break
        with simulated.engine.cluster.trial():
            changed = applied(simulated, pod.object, steps)
            proof = _proof(simulated, changed, steps) if changed and steps else None
            too_long |= len(steps) == MOST_STEPS
            if changed and not proof and len(steps) < MOST_STEPS:
                for step, others in _next_steps(simulated, changed, node, None if steps else blocked, effort, size):
                    if all(step.text != taken.text for taken in steps):
                        longer = PartialFix(node, (*steps, step))
                        heapq.heappush(queue, (_cost(longer.steps) + MODERATE * others, next(order), longer))
        if proof:
            proofs.append(_trimmed(simulated, pod.object, proof))
    effort.cut_short |= too_long and not proofs
    return _best(proofs)


def _size(simulated: SimulatedCluster, pod: PodInfo) -> int:
    """What the filters go through for each trial: the pod, the kinds of taint, and others' rules about the pod."""
    cluster = simulated.engine.cluster
    about_it = len(cluster.tallies.terms_about(pod.shape))
    return entries_in(pod.object) + sum(len(taint.code_of) for taint in cluster.nodes.taints.values()) + about_it


def applied(simulated: SimulatedCluster, original: Pod, steps: Sequence[FixStep]) -> PodInfo | None:
    """Takes the steps in the open trial. None if they make a pod that admission would refuse."""
    pod = original
    for step in steps:
        pod = step.apply(pod)
    if pod is not original:
        if admitted := _admitted(simulated, pod, original):
            pod = admitted
        elif _admitted(simulated, original, original):
            return None
    return simulated.engine.cluster.shapes.parse(pod)


def _admitted(simulated: SimulatedCluster, pod: Pod, original: Pod) -> Pod | None:
    try:
        return simulated.api.admission.known_pod(pod, replacing=original)
    except RefusedError:
        return None


def _proof(simulated: SimulatedCluster, pod: PodInfo, steps: tuple[FixStep, ...]) -> ProvedFix | None:
    """The pod must pass PreEnqueue, every filter and Reserve, with no preemption."""
    if why_untried(simulated.engine, pod):
        return None
    profile = simulated.engine.profiles[pod.spec.scheduler_name]
    try:
        fits = feasible(profile, pod)
        fitting = int(np.count_nonzero(fits))
        node = best_node(profile, pod, fits, copy(simulated.engine.random)) if fitting else None
        return ProvedFix(steps, fitting, node) if node and try_reserve(profile, pod, node) else None
    except PluginError:
        return None


def _next_steps(
    simulated: SimulatedCluster, pod: PodInfo, name: str, unchanged: PodObstacles | None, effort: Effort, size: int
) -> list[tuple[FixStep, int]]:
    """The steps that may remove the node's first obstacle, each with the number of other plugins that still object."""
    engine = simulated.engine
    node, row = engine.cluster.nodes.get(name), engine.cluster.nodes.row_of[name]
    assert node is not None
    if held := why_untried(engine, pod):
        found = [held]
    elif unchanged:
        found = [obstacle.reason for obstacle in unchanged.obstacles if obstacle.rejection.nodes[row]]
    else:
        profile = engine.profiles[pod.spec.scheduler_name]
        found = [obstacle.reason for obstacle in obstacles(profile, pod, np.array([row]))]
    if not found:
        return []
    stuck = StuckPod(simulated, pod, node, found[0], effort, size)
    # A cordon is two obstacles, the flag and the taint, which go together.
    cordoned = {Code.CORDONED, Code.UNTOLERATED_TAINT} <= {reason.code for reason in found}
    others = max(len({reason.plugin for reason in found}) - 1 - cordoned, 0)
    return [(step, others) for remedy in remedies_for(found[0].code) for step in remedy(stuck)]


def _trimmed(simulated: SimulatedCluster, pod: Pod, proof: ProvedFix) -> ProvedFix:
    """Drops needless steps: a later one may have made another node fit, which the earlier ones were not for."""
    for step in proof.steps[:-1]:
        fewer = tuple(other for other in proof.steps if other is not step)
        with simulated.engine.cluster.trial():
            changed = applied(simulated, pod, fewer)
            proof = (_proof(simulated, changed, fewer) if changed else None) or proof
    return proof


def _best(proofs: list[ProvedFix]) -> list[ProvedFix]:
    kept: list[ProvedFix] = []
    for proof in sorted(proofs, key=lambda proof: (_cost(proof.steps), -proof.nodes)):
        if not any(_includes(proof.steps, better.steps) for better in kept):
            kept.append(proof)
    return [proof for proof in kept if _cost(proof.steps) <= _cost(kept[0].steps) + _MOST_EXTRA_COST][:MOST_FIXES]


def _cost(steps: Sequence[FixStep]) -> float:
    return sum(step.cost for step in steps)


def _includes(steps: Sequence[FixStep], others: Sequence[FixStep]) -> bool:
    return {step.kind for step in steps} >= {step.kind for step in others}
