"""`kubectl drain --ignore-daemonsets`, on nodes that are already cordoned."""

from collections.abc import Collection

import msgspec

from moorage.objects.node import Node
from moorage.objects.pod import MIRROR, Pod
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.pods import pods_on

_RETURNS = 8
"""How often a pod that comes back is evicted again. It may only have won a tie."""

Blocked = list[tuple[Pod, str]]


class DrainFlags(msgspec.Struct, frozen=True):
    delete_emptydir_data: bool
    force: bool


def drain(simulated: SimulatedCluster, names: Collection[str], flags: DrainFlags) -> Blocked:
    """Returns the pods that keep the nodes from being empty, each with the reason."""
    present = pods_on(simulated.store, *names)
    for pod in present:
        if pod.terminating and not pod.finished and not _on_unreachable_node(simulated, pod):
            warning = f"{pod.key} is already terminating; a real drain of {pod.spec.node_name} waits until it is gone"
            simulated.history.warn(warning)
    leaving = [pod for pod in present if not (_stays(pod) or pod.terminating)]
    blocked = [(pod, why) for pod in leaving if (why := _objection(pod, flags))]
    refused_nodes = {pod.spec.node_name for pod, _ in blocked}  # kubectl then evicts nothing from the node
    names = [name for name in names if name not in refused_nodes]
    blocked += _evict(simulated, [pod for pod in leaving if pod.spec.node_name not in refused_nodes])

    def left() -> list[Pod]:
        known = {pod.key for pod, _ in blocked}
        return [pod for pod in pods_on(simulated.store, *names) if not (_stays(pod) or pod.key in known)]

    if returned := [pod for pod in left() if pod.active]:
        with simulated.trial() as trial:
            for _ in range(_RETURNS):
                _evict(simulated, [pod for pod in left() if pod.active])
            if sum(pod.active for pod in left()) < len(returned):
                trial.commit()
    for pod in left():
        if pod.active:
            blocked.append((pod, "tolerates the cordon or names the node, and so keeps coming back to it"))
        elif not pod.finished and _on_unreachable_node(simulated, pod):
            blocked.append((pod, "never finishes terminating, as its node is unreachable"))
    return blocked


def _evict(simulated: SimulatedCluster, waiting: list[Pod]) -> Blocked:
    """As budgets allow, trying again whenever replacements are running. Returns the pods that never go."""
    while True:
        held_back, gone = [], False
        for stale in waiting:
            pod = simulated.pods.get(stale.key)
            if pod is None or pod.terminating or pod.spec is not stale.spec:  # preempted or rolled away meanwhile
                continue
            if reason := simulated.api.evict(pod, f"drain of {pod.spec.node_name}"):
                held_back.append((pod, reason))
            else:
                gone = True
        if not gone:
            return held_back
        waiting = [pod for pod, _ in held_back]
        simulated.settle()


def _stays(pod: Pod) -> bool:
    return MIRROR in pod.metadata.annotations or pod.of_daemon_set


def _on_unreachable_node(simulated: SimulatedCluster, pod: Pod) -> bool:
    return simulated.objects(Node)[pod.spec.node_name].unreachable


def _objection(pod: Pod, flags: DrainFlags) -> str | None:
    if pod.finished:
        return None
    objections = []
    if not flags.delete_emptydir_data and any(volume.empty_dir is not None for volume in pod.spec.volumes):
        objections.append("has emptyDir data (use --delete-emptydir-data)")
    if not flags.force and pod.metadata.controller is None:
        objections.append("has no controller (use --force)")
    return " and ".join(objections) or None
