"""The changes that `simulate` and `capacity` can make."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from moorage.errors import InputError
from moorage.objects.autoscaling import HorizontalPodAutoscaler, VerticalPodAutoscaler
from moorage.objects.inventory import is_stored
from moorage.objects.node import ZONE, Node
from moorage.objects.pod import Pod
from moorage.objects.workloads import Deployment, Job, Rollout, check_count
from moorage.simulation import nodes
from moorage.simulation.admission.webhooks.vertical_autoscaler import would_grow
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.horizontal_autoscaler import Bound, HorizontalAutoscalerController
from moorage.simulation.kubectl.adding import add_copies
from moorage.simulation.kubectl.drain import Blocked, DrainFlags, drain
from moorage.simulation.kubectl.hooks import between_hooks
from moorage.simulation.kubectl.node_names import node_named, select_nodes, zone_selector
from moorage.simulation.kubectl.owner_names import find_owner
from moorage.simulation.kubectl.roll import Rolled, roll
from moorage.simulation.owners import Ref


class Changes(msgspec.Struct, frozen=True):
    """Each is named after its flag."""

    scale: Mapping[str, int] = {}
    drain: Sequence[str] = ()
    uncordon: Sequence[str] = ()
    delete_emptydir_data: bool = False
    force: bool = False
    lose: Sequence[str] = ()
    remove: Sequence[str] = ()
    add_nodes: Mapping[str, int] = {}
    hpa: Bound | None = None
    roll: Sequence[str] = ()
    surge: int = 1

    def __bool__(self) -> bool:
        return any((self.scale, self.drain, self.uncordon, self.lose, self.remove, self.add_nodes, self.hpa, self.roll))


class Effects(msgspec.Struct, eq=False):
    """The nodes that each change came to, and the pods that a drain could not evict, with the reason."""

    added: set[str] = set()
    uncordoned: set[str] = set()
    drained: set[str] = set()
    lost: set[str] = set()
    removed: set[str] = set()
    blocked: Blocked = []
    roll: Rolled | None = None


def carry_out(simulated: SimulatedCluster, changes: Changes) -> Effects:
    """Makes every change before any pod is placed, so that none lands on a node that is about to go; then settles."""
    store, present = simulated.store, simulated.objects(Node)
    removed = {name for text in changes.remove for name in select_nodes(present, "--remove", text)}
    lost = {name for text in changes.lose for name in select_nodes(present, "--lose", text)} - removed
    uncordoned = {node_named(present, "--uncordon", text).name for text in changes.uncordon}
    drained = {node_named(present, "--drain", text).name for text in changes.drain}
    if both := drained & uncordoned:
        raise InputError(f"--drain and --uncordon both name {', '.join(sorted(both))}")
    drained -= removed | lost
    rolled = {name for text in changes.roll for name in select_nodes(present, "--roll", text)} - removed
    scaled = [(find_owner(simulated, text), text, replicas) for text, replicas in changes.scale.items()]

    for text, copies in changes.add_nodes.items():
        add_copies(simulated, node_named(present, "--add-nodes", text), copies)
    for name in sorted(drained | uncordoned):
        store.put(nodes.cordoned(present[name], name in drained))
    for name in sorted(lost):
        store.put(nodes.unreachable(present[name]))
    for text in changes.lose:
        if selector := zone_selector(present, text):
            zones = [present[name].metadata.labels.get(ZONE, "") for name in select_nodes(present, "--lose", text)]
            for zone in (*zones, *simulated.autoscalers.empty_zones(selector)):
                simulated.history.lost_zones[zone] = None
    for name in sorted(removed):
        store.delete(present[name])
    if changes.hpa:
        _hold_autoscalers(simulated, changes.hpa)
    simulated.settle_nodes()
    for target, text, replicas in scaled:
        check_count(f"--scale {text}", replicas)
        scale(simulated, target, replicas)
        _warn_of_autoscaler(simulated, target, replicas)

    simulated.start_daemons()
    with between_hooks(simulated):
        simulated.scheduler.start()
        simulated.controllers.resync()
        simulated.settle()
    _note_growing_pods(simulated)
    flags = DrainFlags(changes.delete_emptydir_data, changes.force)
    blocked = drain(simulated, drained, flags)
    outcome = roll(simulated, sorted(rolled), changes.surge, flags) if changes.roll else None
    if outcome:
        removed |= set(outcome.replaced)
        blocked = [entry for entry in blocked if entry[0].spec.node_name not in rolled] + outcome.blocked
    simulated.refresh_messages()
    return Effects(set(simulated.history.added_nodes), uncordoned, drained, lost, removed, blocked, outcome)


def _note_growing_pods(simulated: SimulatedCluster) -> None:
    """Once the release has settled, as the pods that it replaces have their new size by then."""
    for key in simulated.release.vertical_autoscalers:
        autoscaler = simulated.objects(VerticalPodAutoscaler)[key]
        if pod := would_grow(simulated.store, autoscaler):
            reason = f"its minAllowed is above the requests of {pod.key}, and its updater is not modelled"
            simulated.history.unjudged[str(Ref.of(autoscaler))] = reason


def _hold_autoscalers(simulated: SimulatedCluster, bound: Bound) -> None:
    autoscalers, inventory = simulated.controllers[HorizontalAutoscalerController], simulated.inventory
    known = HorizontalPodAutoscaler in inventory.listed or any(
        map(is_stored, simulated.objects(HorizontalPodAutoscaler).values())
    )
    if autoscalers.hold_at(bound):
        simulated.history.assume(f"every autoscaled workload{'' if known else ' of the input'} is at its {bound}imum")
    elif known:
        simulated.history.warn("--hpa changes nothing, as no workload is autoscaled")
    else:
        simulated.history.unjudged["horizontalpodautoscalers"] = "--hpa needs them, and the input has none"


def _warn_of_autoscaler(simulated: SimulatedCluster, target: Ref | Pod, replicas: int) -> None:
    bounds = (
        simulated.controllers[HorizontalAutoscalerController].bounds_of(target) if isinstance(target, Ref) else None
    )
    if bounds and replicas and not bounds[0] <= replicas <= bounds[1]:
        simulated.history.warn(f"--scale: the autoscaler of {target} would keep it at {bounds[0]:,} to {bounds[1]:,}")


def scale(simulated: SimulatedCluster, target: Ref | Pod, replicas: int) -> None:
    if isinstance(target, Pod):
        raise InputError(f"--scale: {target.key} is a pod; name a workload")
    owners = simulated.owners
    workload = owners.workload(target)
    if workload is None and owners.resource(target) is None:
        raise InputError(
            f"--scale: {target} has pods, but is itself not in the input or not of a kind that is modelled"
        )
    if (parent := owners.parent(target)) and isinstance(owners.workload(parent), Deployment | Rollout):
        raise InputError(f"--scale: {target} would be scaled back at once; scale {owners.top(target)}")
    if workload is None and parent:
        raise InputError(f"--scale: {target} is run by {owners.top(target)}; scale that")
    simulated.controllers[HorizontalAutoscalerController].overrule(target)
    if isinstance(workload, Job):
        simulated.store.put(replace(workload, spec=replace(workload.spec, parallelism=replicas)))
    elif (controller := simulated.controllers.of(target)).replicas(target) is not None:
        controller.scale(target, replicas)
    else:
        raise InputError(f"--scale: {target} has no replicas")
    simulated.history.affected[owners.top(target)] = None
