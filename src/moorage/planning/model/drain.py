"""`kubectl drain --ignore-daemonsets`, on nodes that are already cordoned."""

from collections.abc import Collection

from moorage.objects.pod import Pod
from moorage.planning.model.model import MIRROR, Model
from moorage.planning.model.nodes import pods_on
from moorage.planning.results import Blocked


def drain(model: Model, names: Collection[str], *, delete_emptydir_data: bool, force: bool) -> list[Blocked]:
    """Evicts as budgets allow, and tries again whenever replacements are running. Returns the pods that never go."""

    def blocked(pod: Pod, reason: str) -> Blocked:
        return Blocked(pod.key, model.owner(pod), pod.spec.node_name, reason)

    present = pods_on(model, names)
    for pod in present:
        if pod.terminating and not pod.finished:
            model.warn(f"{pod.key} is already terminating; a real drain of {pod.spec.node_name} waits until it is gone")
    leaving = [pod for pod in present if not _stays(pod)]
    objections = [blocked(pod, why) for pod in leaving if (why := _objection(pod, delete_emptydir_data, force))]
    refused_nodes = {objection.node for objection in objections}  # kubectl then evicts nothing from the node
    waiting = [pod for pod in leaving if pod.spec.node_name not in refused_nodes]
    while True:
        held_back = []
        for pod in waiting:
            if model.pods.get(pod.key) is not pod:  # preempted or rolled away in the meantime
                continue
            if reason := model.budgets.refusal(pod):
                held_back.append((pod, reason))
            else:
                model.evict(pod, f"drain of {pod.spec.node_name}")
        if len(held_back) == len(waiting):
            return objections + [blocked(pod, reason) for pod, reason in held_back]
        waiting = [pod for pod, _ in held_back]
        model.settle()


def _stays(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return pod.terminating or MIRROR in pod.metadata.annotations or (owner is not None and owner.kind == "DaemonSet")


def _objection(pod: Pod, delete_emptydir_data: bool, force: bool) -> str | None:
    if pod.finished:
        return None
    objections = []
    if not delete_emptydir_data and any(volume.empty_dir is not None for volume in pod.spec.volumes):
        objections.append("has emptyDir data (use --delete-emptydir-data)")
    if not force and pod.metadata.controller is None:
        objections.append("has no controller (use --force)")
    return " and ".join(objections) or None
