"""Judges one pod, alone, against the cluster as it stands."""

from collections import Counter
from collections.abc import Hashable
from copy import copy
from typing import Any

import numpy as np
from msgspec.structs import replace

from moorage.cluster.arrays import Mask
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine.cycle import best_node, post_filter
from moorage.framework.filtering import diagnose, feasible
from moorage.framework.profile import Profile
from moorage.framework.reasons import Code, Reason
from moorage.framework.results import PluginError
from moorage.framework.scoring import weighted_scores
from moorage.framework.wording import worded
from moorage.objects.pod import Pod
from moorage.objects.workloads import KUEUE
from moorage.planning.explain.causes import find_causes
from moorage.planning.explain.fixes.effort import Effort
from moorage.planning.explain.fixes.moves import fixes_by_moving
from moorage.planning.explain.fixes.owners import Finding, owner_fixes
from moorage.planning.explain.fixes.replicas import MOST_UNLIKE, find_fixes
from moorage.planning.explain.grouping import describe
from moorage.planning.explain.launching import with_launch
from moorage.planning.explain.results import PodExplanation, Preemption
from moorage.planning.explain.written import controllers_gates, kueue_queue, pending_replicas
from moorage.planning.obstacles import listed, obstacles, of_interest, why_untried
from moorage.planning.outcome import plural
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.owners import Ref, controller_of

GATED = "Scheduling is blocked due to non-empty scheduling gates"
"""The API server's words: the scheduler writes nothing about a gated pod."""
NO_FIX = "None of the changes that were tried would place it."
CUT_SHORT = "The search for fixes stopped at its limit, so there may be fixes that it did not reach."
NOT_SEARCHED = "Fixes were sought for other pods of its owner that are stuck like it. Name this one for its own."
_UNREADABLE = (Code.KIND_UNREADABLE, Code.DEVICE_KIND_UNREADABLE, Code.GROUP_UNREADABLE)


def judge(simulated: SimulatedCluster, pod: Pod, searches: Counter[Hashable]) -> PodExplanation:
    """`searches` counts those for fixes so far, by controller and kinds of blocker."""
    answer = with_launch(simulated, pod, judge_without_fixes(simulated, pod))
    if answer.state in ("fits", "running", "finished", "cannot judge"):
        return answer
    if gates := controllers_gates(simulated, pod):
        return replace(answer, causes=[_held_by_controller(simulated, pod, gates)])
    codes = frozenset(blocker.code for group in answer.groups for blocker in group.blockers)
    searches[kind := (controller_of(pod) or pod.key, answer.state, codes)] += 1
    if searches[kind] > MOST_UNLIKE:
        return replace(answer, notes=[*answer.notes, NOT_SEARCHED])
    found = owner_fixes(simulated, pod) if answer.state in ("does not fit", "fits by adding nodes") else Finding()
    effort, fixes, notes = Effort(), list(found.fixes), []
    if not found.settles_it:
        moves, why_not = fixes_by_moving(simulated, [pod])
        waiting = len(pending_replicas(simulated, pod))
        fixes += [*(replace(fix, pending_replicas=waiting) for fix in moves), *find_fixes(simulated, pod, effort)]
        notes += why_not if answer.state == "does not fit" else []
    if not (fixes or answer.preemption or answer.state == "fits by adding nodes"):
        notes.append(NO_FIX)
    if fixes and "pods" in simulated.history.unjudged:
        notes.append("A fix removes the blockers that can be seen. Whether the node then has room is unknown.")
    notes += effort.errors
    if effort.cut_short:
        notes.append(CUT_SHORT)
    causes = found.causes if found.settles_it else found.causes + answer.causes
    return replace(answer, causes=causes, fixes=fixes, notes=answer.notes + notes)


def _held_by_controller(simulated: SimulatedCluster, pod: Pod, gates: list[str]) -> str:
    if any(gate.startswith(f"{KUEUE}/") for gate in gates):
        queue = kueue_queue(simulated, controller_of(pod) or Ref.of(pod))
        source = f" from the LocalQueue {queue}" if queue else ""
        return f"Kueue holds the pod until it admits its workload{source}. That Workload object says what it waits for."
    return f"A controller has set {listed(gates)}, and will lift it when the pod may start. Look at that controller."


def judge_without_fixes(simulated: SimulatedCluster, pod: Pod) -> PodExplanation:
    blank = _blank(simulated, pod)
    if pod.finished:
        return replace(blank, summary=f"has {pod.status.phase.lower()}, and needs no node")
    if pod.spec.node_name:
        return _running(simulated, pod, blank)
    if pod.terminating:
        return replace(blank, summary="is being deleted, and will not be scheduled")
    info = simulated.engine.cluster.shapes.parse(pod)
    held = why_untried(simulated.engine, info)
    answer = _untried(held, blank) if held else judge_pending(simulated, info)
    if answer.node and (unasked := _unasked(simulated.engine.profiles[pod.spec.scheduler_name])):
        note = f"{listed(unasked)} may still hold or refuse it once it has a node; `moorage simulate` finds out."
        answer = replace(answer, notes=[*answer.notes, note])
    return answer


def filter_and_score(simulated: SimulatedCluster, pod: PodInfo) -> PodExplanation:
    """An explanation with only what the filters and scorers say."""
    return _with_nodes_judged(
        simulated, simulated.engine.profiles[pod.spec.scheduler_name], pod, _blank(simulated, pod.object)
    )


def _unasked(profile: Profile) -> list[str]:
    """The plugins whose say comes after the choice of a node, where judging stops."""
    later = (*profile.reserve, *profile.permit, *profile.pre_bind)
    return list(dict.fromkeys(plugin.name for plugin in later if not plugin.explained_by_filters))


def _blank(simulated: SimulatedCluster, pod: Pod) -> PodExplanation:
    return PodExplanation(pod.key, simulated.owner(pod), "finished", "", None, [], {}, {}, {}, [], None, None, [], [])


def _untried(reason: Reason, blank: PodExplanation) -> PodExplanation:
    summary = worded(reason)
    if reason.code is Code.NO_PROFILE:
        return replace(blank, state="other scheduler", summary=summary, message="")
    return replace(blank, state="gated", summary=summary, message=GATED if reason.code is Code.GATED else summary)


def judge_pending(simulated: SimulatedCluster, pod: PodInfo) -> PodExplanation:
    """For a pod that the scheduler would try: whether it fits, or would preempt. It looks for no fixes."""
    profile, answer = simulated.engine.profiles[pod.spec.scheduler_name], filter_and_score(simulated, pod)
    if nominated := profile.cluster.nominated_node(pod.key):
        note = f"It is nominated for {nominated}, which it takes without scoring as soon as that node fits."
        answer = replace(answer, notes=[*answer.notes, note])
    if answer.node:
        summary = f"would be bound to {answer.node}; {_share(len(answer.feasible), profile)}"
        if unknown := simulated.history.unjudged.get("pods"):
            summary = f"it passes what can be checked on {plural(len(answer.feasible), 'node')}, but {unknown}"
            return replace(answer, state="cannot judge", summary=summary)
        return replace(answer, state="fits", summary=summary)
    if answer.message:
        return replace(answer, state="does not fit", summary="a plugin fails each attempt to schedule it")
    if _only_unreadable(answer):
        return replace(answer, state="cannot judge", summary="what it depends on cannot be read")
    failure = post_filter(profile, pod, diagnose(profile, pod))
    answer = replace(answer, message=failure.message)
    if best := failure.best:
        victims = [victim.key for victim in best.victims]
        summary = f"would be bound to {best.node} after preempting {listed(victims) or 'no pod'}"
        preemption = Preemption(best.node, victims)
        return replace(answer, state="fits by evicting", summary=summary, node=best.node, preemption=preemption)
    return replace(answer, state="does not fit", summary=_share(0, profile))


def _only_unreadable(answer: PodExplanation) -> bool:
    """Whether some node is refused only for want of objects that the user may not read."""
    return any(all(blocker.code in _UNREADABLE for blocker in group.blockers) for group in answer.groups)


def _running(simulated: SimulatedCluster, pod: Pod, blank: PodExplanation) -> PodExplanation:
    engine, node, notes = simulated.engine, pod.spec.node_name, []
    profile = engine.profiles.get(pod.spec.scheduler_name)
    if profile is None:
        profile = next(iter(engine.profiles.values()))
        notes.append(f"Its scheduler is {pod.spec.scheduler_name!r}; this is how {profile.name} would judge it.")
    if pod.terminating:
        notes.append("It is being deleted.")
    # Resizing aside, this is the pod that its controller would make again.
    status = replace(pod.status, container_statuses=(), init_container_statuses=())
    unbound = Pod(replace(pod.metadata, deletion_timestamp=None), replace(pod.spec, node_name=""), status)
    with engine.cluster.trial():
        engine.cluster.remove_pod(pod.key)
        info = engine.cluster.shapes.parse(unbound)
        answer = _with_nodes_judged(simulated, profile, info, blank)
        message = answer.message or (None if answer.feasible else diagnose(profile, info).message)
    if node in answer.totals:
        rank = 1 + sum(total > answer.totals[node] for total in answer.totals.values())
        standing = f"now ranks {_ordinal(rank)} of the {plural(len(answer.feasible), 'node')} that would take it"
    elif node in answer.feasible:
        standing = "would still take it"
    else:
        standing = "would now refuse it" if engine.cluster.nodes.get(node) else "is not in the cluster"
    summary = f"runs on {node}, which {standing}"
    return replace(answer, state="running", summary=summary, node=node, message=message, notes=answer.notes + notes)


def _with_nodes_judged(
    simulated: SimulatedCluster, profile: Profile, pod: PodInfo, blank: PodExplanation
) -> PodExplanation:
    """Fills in what the filters and scorers say. A message here is a plugin's error."""
    cluster, fields = profile.cluster, dict[str, Any]()
    fits = Nodes(cluster).full(False)
    try:
        fits = feasible(profile, pod)
        fields["feasible"] = sorted(cluster.nodes.names[row] for row in np.flatnonzero(fits).tolist())
        # A copy, so that a pod's answer does not depend on which pods were explained before it.
        fields["node"] = best_node(profile, pod, fits, copy(simulated.engine.random))
        if fields["node"]:
            fields |= _ranking(profile, pod, fits, fields["node"])
    except PluginError as error:
        # The scheduler does not score a lone or a nominated node, so it would not meet the error.
        fields |= {"notes": [f"There are no scores: {error}."]} if fields.get("node") else {"message": str(error)}
    refused = of_interest(Nodes(cluster), pod.object) & ~fits
    if refused.any():
        found = obstacles(profile, pod)
        fields["rejected"], fields["groups"] = describe(cluster, pod, found, refused)
        fields["causes"] = [] if fits.any() else find_causes(simulated, pod, found)
    return replace(blank, **fields)


def _ranking(profile: Profile, pod: PodInfo, fits: Mask, chosen: str) -> dict[str, Any]:
    rows = np.flatnonzero(fits)
    names = [profile.cluster.nodes.names[row] for row in rows.tolist()]
    by_plugin = {
        plugin: np.broadcast_to(scores, len(rows)).astype(np.int64).tolist()
        for plugin, scores in weighted_scores(profile, pod, Nodes(profile.cluster, rows))
    }
    scores = {name: {plugin: column[i] for plugin, column in by_plugin.items()} for i, name in enumerate(names)}
    totals = {name: sum(own.values()) for name, own in scores.items()}
    names.sort(key=lambda name: (-totals[name], name != chosen, name))
    return {"feasible": names, "scores": {n: scores[n] for n in names}, "totals": {n: totals[n] for n in names}}


def _ordinal(number: int) -> str:
    return f"{number:,}" + (
        "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    )


def _share(fitting: int, profile: Profile) -> str:
    count = profile.cluster.nodes.count
    return f"{fitting:,} of {plural(count, 'node')} {'fits' if 1 in (fitting, count) else 'fit'}"
