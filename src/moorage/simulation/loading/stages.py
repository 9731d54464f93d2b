"""Manifests are applied all at once, but for what must run first: hooks, and the first of two hand-written versions."""

from collections.abc import Sequence

import msgspec

from moorage.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from moorage.objects.hooks import is_hook
from moorage.objects.inventory import is_stored
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.volumes import PersistentVolumeClaim
from moorage.objects.workloads import Workload
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.owners import Ref
from moorage.simulation.pods import pending_pods
from moorage.simulation.release import Update

Sources = Sequence[Sequence[KubeObject]]

_NEEDED_BY_PODS = (LimitRange, PersistentVolumeClaim, PriorityClass, ResourceQuota, RuntimeClass)


class FirstStage(msgspec.Struct, frozen=True):
    rewritten: set[Ref]
    """The workloads that have two hand-written versions, and no pods in the input."""
    members: set[Ref]
    """Those, and the objects of the files before the first second version."""
    later: list[Update]


def first_stage(simulated: SimulatedCluster, sources: Sources, reapplied: Sequence[Workload]) -> FirstStage | None:
    """Ask once the cluster's own objects are in the store, and before any manifest is."""
    candidates = {
        ref
        for ref in map(Ref.of, reapplied)
        if simulated.owners.workload(ref) is None and not simulated.owners.all_pods(ref)
    }
    seen: set[Ref] = set()
    second_versions: dict[Ref, int] = {}
    for position, source in enumerate(sources if candidates else ()):
        for ref in candidates.intersection(Ref.of(found) for found in source) & seen:
            second_versions.setdefault(ref, position)
        seen.update(map(Ref.of, source))
    if not second_versions:
        return None
    start = min(second_versions.values())
    members = {Ref.of(found) for source in sources[:start] for found in source}
    return FirstStage(set(second_versions), members | second_versions.keys(), updates_from(sources, start))


def run_first_stage(simulated: SimulatedCluster, rewritten: set[Ref]) -> None:
    """Places the pods of what has been applied so far. Those of the rewritten workloads count as the cluster's own."""
    simulated.controllers.reconcile()
    while True:
        simulated.scheduler.show(pod.key for pod in pending_pods(simulated.store))
        simulated.scheduler.settle()
        if simulated.controllers.idle:
            break
        simulated.controllers.reconcile()
    history = simulated.history
    running = {
        pod.key: pod for ref in sorted(rewritten) for pod in simulated.owners.all_pods(ref) if pod.spec.node_name
    }
    history.original = {**history.original, **running}
    history.bound[:] = [pod for pod in history.bound if pod.key not in running]
    for ref in sorted(rewritten):
        history.assume(f"{ref} is written twice, so its first version runs before the next is applied")


def updates_beside_hooks(sources: Sources) -> list[Update]:
    """Over a dump, every manifest is the release's. A cluster that is written by hand ends where the hooks begin."""
    nodes = [(position, found) for position, source in enumerate(sources) for found in source if type(found) is Node]
    if nodes and is_stored(nodes[0][1]):
        return updates_from(sources, nodes[0][0] + 1)
    hooks = (position for position, source in enumerate(sources) if any(map(is_hook, source)))
    return updates_from(sources, next((at for at in hooks if not nodes or at > nodes[0][0]), len(sources)))


def updates_from(sources: Sources, start: int) -> list[Update]:
    """What the manifests in the files from that position on do to the objects that pods need."""
    earlier: dict[Ref, KubeObject] = {}
    updates: dict[Ref, Update] = {}
    for position, source in enumerate(sources):
        for found in source:
            if isinstance(found, _NEEDED_BY_PODS):
                ref = Ref.of(found)
                if position < start or is_stored(found) or is_hook(found):
                    earlier[ref] = found
                elif not (isinstance(found, PersistentVolumeClaim) and ref in earlier):  # that can only grow
                    updates[ref] = Update(type(found), found.key, earlier.get(ref))
    return list(updates.values())
