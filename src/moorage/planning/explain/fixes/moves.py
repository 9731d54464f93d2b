"""The fix that the rescheduler would make: moving other pods, all of which fit elsewhere."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from moorage.cluster.nodes import Nodes
from moorage.framework.reasons import Code
from moorage.framework.results import PluginError
from moorage.objects.pod import Pod
from moorage.planning.explain.results import Fix
from moorage.planning.obstacles import listed, obstacles
from moorage.planning.reschedule.draft import Draft
from moorage.planning.reschedule.policy import NeedsFlag, Policy
from moorage.planning.reschedule.room import make_room
from moorage.simulation.cluster import SimulatedCluster

_LENIENT = Policy(move_jobs=True, move_unknown_controllers=True, move_only_replicas=True, delete_emptydir_data=True)


def fixes_by_moving(simulated: SimulatedCluster, pods: Sequence[Pod]) -> tuple[list[Fix], list[str]]:
    """For one pod, or for the members of a gang. Without a fix, the notes say what stands in the way of moves."""
    try:
        if len(pods) == 1 and _is_hopeless(simulated, pods[0]):
            return [], []
        lenient, reason = _planned(simulated, pods, _LENIENT)
        if lenient:
            return _planned(simulated, pods, Policy())[0] or lenient, []
    except PluginError:
        return [], []
    return [], [f"Moving other pods does not help: {reason}."] if reason else []


def _is_hopeless(simulated: SimulatedCluster, pod: Pod) -> bool:
    """No node would take it even when empty, or all together lack the room. Devices are found out only by trial."""
    engine = simulated.engine
    if (profile := engine.profiles.get(pod.spec.scheduler_name)) is None or pod.spec.resource_claims:
        return profile is None
    nodes = Nodes(engine.cluster)
    curable = nodes.exists
    for _, rejection in obstacles(profile, engine.cluster.shapes.parse(pod)):
        curable &= ~rejection.nodes | rejection.resolvable
        if (reason := rejection.cause).code is Code.INSUFFICIENT_RESOURCE:
            free = np.maximum(nodes.free(reason.resource)[nodes.exists], 0)
            curable &= free.sum(dtype=float) >= reason.amount or ~rejection.nodes
    return not curable.any()


def _planned(simulated: SimulatedCluster, pods: Sequence[Pod], policy: Policy) -> tuple[list[Fix], str]:
    with simulated.engine.cluster.trial():
        draft = Draft(simulated, policy, pods)
        draft.hurried = True  # it is one search of many
        reasons = make_room(draft)
        moves, nodes = list(draft.moves), [placed.node for placed in draft.placed]
    if not nodes or not all(move.to for move in moves):
        return [], next(iter(reasons.values()), "")
    cautious, steps = Draft(simulated, Policy(), ()), []
    for move in moves:
        objection = cautious.objection(move.pod, "make room")
        if objection and isinstance(objection.reason, NeedsFlag):  # the flag is one of `reschedule`, not `explain`
            objection = replace(objection, reason=objection.reason.reason)
        caveat = f", though {objection.about_it}" if objection else ""
        steps.append(f"move {move.pod} from {move.source} to {move.to}{caveat}")
    return [Fix(listed(steps, 4), len(set(nodes)), nodes[0], steps)], ""
