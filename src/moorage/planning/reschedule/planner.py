"""Pursues the goals in turn, until none of them finds another move."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import structs
from msgspec.structs import replace

from moorage.errors import InputError
from moorage.framework.results import PluginError
from moorage.framework.wording import worded
from moorage.objects.pod import Pod
from moorage.planning.caveats import caveats
from moorage.planning.node_usage import NodeAmounts, node_usage
from moorage.planning.obstacles import why_untried
from moorage.planning.reschedule.consolidate import consolidate, tenants
from moorage.planning.reschedule.draft import Draft, Objection, PlanStep
from moorage.planning.reschedule.policy import Policy
from moorage.planning.reschedule.repair import breach, repair
from moorage.planning.reschedule.results import Move, Plan, Unhelped
from moorage.planning.reschedule.room import make_room
from moorage.simulation.cluster import SimulatedCluster


@contextmanager
def drafting(simulated: SimulatedCluster, policy: Policy) -> Iterator[Draft]:
    """An empty plan, with the pending pods. The simulated cluster is left as it was."""
    in_arrival_order = {pending.pod.key: pending.pod.object for pending in simulated.engine.pending_pods()}
    try:
        with simulated.engine.cluster.trial():
            yield Draft(
                simulated, policy, {**in_arrival_order, **simulated.engine.known(Pod)}.values(), simulated.progress
            )
    except PluginError as error:
        raise InputError(f"no plan can be proved: {error}") from error


def plan(simulated: SimulatedCluster, policy: Policy) -> tuple[Plan, list[PlanStep]]:
    """The plan as it is shown, and as it is carried out."""
    goals: list[Callable[[Draft], dict[str, str]]] = [make_room]
    goals += [repair] * policy.repair + [consolidate] * policy.consolidate
    before = NodeAmounts.of(simulated)
    with drafting(simulated, policy) as draft:
        moves = -1
        while moves < len(draft.moves):  # moves for one goal may open the way for another
            moves, draft.disruption.held_back = len(draft.moves), False
            reasons = [goal(draft) for goal in goals]
        cleared = {step.empties for step in draft.steps if step.empties}
        result = Plan(
            moves=list(draft.moves),
            placed=list(draft.placed),
            emptied=sorted(node for node in cleared if not tenants(draft, node)),
            unhelped=_unhelped(draft, reasons),
            nodes=node_usage(before, NodeAmounts.of(simulated)),
            warnings=[],
            complete=not draft.disruption.held_back,
        )
        steps = list(draft.steps)
    with simulated.trial():  # the search made replacements for many more pods than the plan moves
        for move in result.moves:
            if pod := simulated.pods.get(move.pod):
                simulated.replacement(pod)
        return structs.replace(result, **caveats(simulated)), steps


def recheck(simulated: SimulatedCluster, policy: Policy, step: PlanStep) -> dict[str, Move] | Objection:
    """By pod, the step's moves on a cluster that has moved on, less those that are no longer needed."""
    with drafting(simulated, structs.replace(policy, max_moves=None)) as draft:
        placed = draft.cluster.pods.placed
        running = {
            key for batch in step.batches for key in batch if key in placed and not placed[key].pod.object.terminating
        }
        if step.holds and not any(draft.scheduler.pending(key) for key in step.holds):
            running = set()
        elif step.goal == "repair":
            running = {key for key in running if breach(draft, key)}
        elif step.empties and (new := {p.key for p in tenants(draft, step.empties) if p.spec.node_name} - running):
            return Objection(min(new), f"has arrived on {step.empties}")
        batches = [[key for key in batch if key in running] for batch in step.batches if not running.isdisjoint(batch)]
        return (draft.take(replace(step, batches=batches)) if batches else None) or {m.pod: m for m in draft.moves}


def _unhelped(draft: Draft, by_goal: list[dict[str, str]]) -> list[Unhelped]:
    simulated = draft.simulated
    reasons = {key: worded(held) for key, pod in draft.pending.items() if (held := why_untried(simulated.engine, pod))}
    for found in by_goal:
        reasons |= {key: reason for key, reason in found.items() if key not in reasons}
    return [Unhelped(key, simulated.owner(simulated.pods[key]), reason) for key, reason in reasons.items()]
