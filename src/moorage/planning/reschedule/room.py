"""The first two goals: room for critical pods at any price, and for the rest by moves alone."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.gangs import Gangs, too_few
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import Member, size
from moorage.objects.podgroup import GangTerms
from moorage.planning.reschedule.draft import Depth, Draft, PlanStep
from moorage.planning.reschedule.movability import is_critical
from moorage.planning.reschedule.results import Goal
from moorage.planning.reschedule.search import RoomSearch

MOST_DOMAINS = 10
_STUCK_AFTER = 120
"""A pod that has overstayed its grace period by this many seconds is not counted on to go."""


def make_room(draft: Draft) -> dict[str, str]:
    """Returns, by pod, why each of the rest stays pending."""
    unhelped = dict[str, str]()
    soon, unplaceable = _placed_once_others_have_gone(draft), set[int]()
    for alike in _gangs_and_like_pods(draft):
        pods = [pod for pod in alike if draft.scheduler.pending(pod.key) is pod]
        reasons = {pod.key: reason for pod in pods if (reason := _left_alone(draft, pod, soon))}
        unhelped |= reasons
        group = draft.gang(pods[0]) if pods else None
        if group and not group.unsupported and draft.cluster.listener(Gangs).shortfall(group) > 0:
            reason = next(iter(reasons.values()), None) or _for_gang(draft, group, pods, unplaceable)
            unhelped |= {pod.key: reason for pod in pods if reason}
        else:
            unhelped |= _for_pods(draft, [pod for pod in pods if pod.key not in reasons], unplaceable)
    return unhelped


def _gangs_and_like_pods(draft: Draft) -> list[list[PodInfo]]:
    """The pending pods: critical ones first, and otherwise in the queue's order."""
    found: dict[object, list[PodInfo]] = {}
    for pod in draft.scheduler.in_order():
        found.setdefault(group.key if (group := draft.gang(pod)) else draft.likeness(pod), []).append(pod)
    return sorted(found.values(), key=lambda pods: not is_critical(pods[0]))


def _placed_once_others_have_gone(draft: Draft) -> set[str]:
    cluster, now = draft.cluster, draft.policy.now
    deadlines = {pod.key: pod.metadata.deletion_timestamp for pod in draft.terminating}
    leaving = [key for key, due in deadlines.items() if not (now and due and now > due.timestamp() + _STUCK_AFTER)]
    if not leaving:
        return set()
    with cluster.trial():
        for key in leaving:
            draft.scheduler.remove(key)
        return {pod.key for pod, _ in draft.scheduler.run()}


def _left_alone(draft: Draft, pod: PodInfo, soon: set[str]) -> str | None:
    """Why the pod is the scheduler's business for now."""
    policy = draft.policy
    if draft.movability.extended(pod):
        return "an extender manages it, and extenders are not asked about plans"
    if pod.key in soon:
        return "it fits once the pods that are terminating have gone"
    if policy.now is None or draft.disruption.evictions[pod.key]:
        return None
    if node := draft.cluster.nominated_node(pod.key):
        return f"it is already nominated for {node}"
    condition = pod.object.condition("PodScheduled")
    since = condition.last_transition_time if condition and condition.reason == "Unschedulable" else None
    if since is None or policy.now - since.timestamp() < policy.min_pending:
        draft.disruption.held_back = True
        return f"it has not been Unschedulable for {policy.min_pending:g} s yet"
    return None


def _for_pods(draft: Draft, pods: Sequence[PodInfo], unplaceable: set[int]) -> dict[str, str]:
    searches: dict[object, RoomSearch] = {}
    failed: dict[object, str] = {}
    unhelped = {}
    for pod in pods:
        likeness = draft.likeness(pod)
        if pod.key in draft.cluster.pods.placed:  # an earlier step made room for more than one
            continue
        if reason := failed.get(likeness) or _for_one(draft, pod, searches, unplaceable):
            unhelped[pod.key] = failed[likeness] = reason
    return unhelped


def _for_one(
    draft: Draft,
    pod: PodInfo,
    searches: dict[object, RoomSearch],
    unplaceable: set[int],
    among: Mask | None = None,
    depth: Depth = Depth.FULL,
) -> str | None:
    """Takes a step that places the pod, or says why there is none."""
    draft.report("Making room", len(draft.placed), len(draft.pending))
    if is_critical(pod):
        # Among the cheapest clearings, one whose victims all fit elsewhere is best.
        search = RoomSearch(draft, pod, "critical", unplaceable, among, fit=False)
        cheapest = search.peek()
        if cheapest and RoomSearch(draft, pod, "critical", unplaceable, among).clear_for(pod, depth, cheapest.cost):
            return None
    elif (likeness := draft.likeness(pod)) in searches:
        search = searches[likeness]
    else:
        search = searches[likeness] = RoomSearch(draft, pod, "make room", unplaceable, among)
    return None if search.clear_for(pod, depth) else search.why_not


def _for_gang(draft: Draft, group: GangTerms, pods: list[PodInfo], unplaceable: set[int]) -> str | None:
    """Finds moves member by member, then proves the moves with room held for all at once."""
    members = [Member(draft.profile(pod), pod) for pod in pods]
    if reason := too_few(draft.cluster.listener(Gangs), group, members):
        return reason
    reasons = []
    depths = (Depth.EVICTIONS_ONLY, Depth.ONE_MEMBER)  # the first is quick, and mostly enough
    goal: Goal = "critical" if all(map(is_critical, pods)) else "make room"
    for domain, depth in product(_domains(draft, group, members), depths):
        with draft.cluster.trial():
            first = len(draft.steps)
            problem = _place_one_by_one(draft, group, pods, set(unplaceable), domain, depth)
            batches = [batch for step in draft.steps[first:] for batch in step.batches]
            closed = {node for step in draft.steps[first:] for node in step.closed}
            holds = {pod.key: placed.node for pod in pods if (placed := draft.cluster.pods.placed.get(pod.key))}
        if not problem:
            step = PlanStep(goal, f"makes room for pod group {group.title}", batches, holds, closed)
            objection = draft.take(step) if batches else "its members fit, but its minResources do not"
            if objection is None:
                return None
            problem = str(objection)
        reasons.append(problem)
    return f"pod group {group.title} cannot start: {reasons[1]}"


def _place_one_by_one(
    draft: Draft, group: GangTerms, pods: list[PodInfo], unplaceable: set[int], domain: Mask | None, depth: Depth
) -> str:
    gangs = draft.cluster.listener(Gangs)
    searches: dict[object, RoomSearch] = {}
    failed: dict[object, str] = {}
    for pod in sorted(pods, key=size, reverse=True):
        likeness = draft.likeness(pod)
        if not gangs.needs(group, pod) or likeness in failed or draft.scheduler.place(pod.key, domain):
            continue
        if reason := _for_one(draft, pod, searches, unplaceable, domain, depth):
            failed[likeness] = reason
    if (lacking := gangs.shortfall(group)) <= 0:
        return ""
    found = f"room can be made for {group.minimum - lacking} of its minimum of {group.minimum} members"
    return f"{found}, and for the next {next(iter(failed.values()))}"


def _domains(draft: Draft, group: GangTerms, members: list[Member]) -> Iterator[Mask | None]:
    """For a gang that must stay in one rack or zone, those that moves could clear, and the nearest to it first."""
    if not group.topology_key or draft.cluster.listener(Gangs).domain(group) is not None:
        yield None
        return
    from moorage.engine.gangs.domains import ranked_domains  # few clusters need it

    table, pods = draft.cluster.pods, [member.pod for member in members]
    slots, urgent = table.placed_below(max(pod.priority for pod in pods) + 1), any(map(is_critical, pods))
    _, first, shapes = np.unique(table.column("shape")[slots], return_index=True, return_inverse=True)
    samples = (table.at(slot).pod for slot in slots[first].tolist())
    movable = np.array([not draft.movability.bars_shape(pod, urgent) for pod in samples], np.bool_)
    for domain in islice(ranked_domains(group, members, [slots[movable[shapes]]]), MOST_DOMAINS):
        yield domain.nodes if domain else None
