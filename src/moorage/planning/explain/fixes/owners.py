"""Fixes that lie with a pod's workload: a stale pod, a rollout that waits for itself, a DaemonSet without priority."""

from contextlib import suppress
from copy import copy

import msgspec
import numpy as np
from msgspec.structs import replace

from moorage.engine.cycle import best_node, post_filter
from moorage.framework.filtering import diagnose, feasible
from moorage.framework.reasons import Code
from moorage.framework.results import Candidate, PluginError
from moorage.objects.admission import PriorityClass
from moorage.objects.pod import Pod
from moorage.objects.workloads import DaemonSet, Deployment, RollingUpdate, StatefulSet, Strategy
from moorage.planning.explain.fixes.commands import for_owner, for_spec, kubectl
from moorage.planning.explain.fixes.replicas import MOST_UNLIKE
from moorage.planning.explain.fixes.steps import with_spec
from moorage.planning.explain.results import Fix
from moorage.planning.explain.written import is_outdated, pending_replicas
from moorage.planning.obstacles import listed, why_untried
from moorage.simulation.admission.chain import SYSTEM_PRIORITIES
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.stateful_set import below_partition
from moorage.simulation.owners import Ref, controller_of

_MOST_CLASSES = 4
_ONE_AT_A_TIME = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
_STRATEGIES = (
    ("set maxSurge: 0 and maxUnavailable: 1", Strategy(rolling_update=RollingUpdate(0, 1)), _ONE_AT_A_TIME),
    ("use the strategy Recreate", Strategy("Recreate"), {"type": "Recreate", "rollingUpdate": None}),
)


class Finding(msgspec.Struct, frozen=True):
    causes: list[str] = []
    fixes: list[Fix] = []
    settles_it: bool = False
    """Changes to the pod's spec would only mislead."""


def owner_fixes(simulated: SimulatedCluster, pod: Pod) -> Finding:
    """For a pod that the scheduler tries, and that no node takes."""
    workload = simulated.owners.workload(simulated.owners.owner(pod))
    own = simulated.owners.workload(ref) if (ref := controller_of(pod)) else None
    with suppress(PluginError), simulated.trial():
        if isinstance(own, StatefulSet | DaemonSet) and is_outdated(simulated, pod):
            return _stale(simulated, pod, own)
        if isinstance(own, DaemonSet):
            return _priority(simulated, pod)
        if isinstance(workload, Deployment) and not is_outdated(simulated, pod):
            return _own_old_replicas(simulated, pod, workload)
    return Finding()


def _stale(simulated: SimulatedCluster, pod: Pod, workload: StatefulSet | DaemonSet) -> Finding:
    if isinstance(workload, StatefulSet) and below_partition(workload, pod.key):
        return Finding([f"The partition of {Ref.of(workload)} keeps it at an earlier template, even if it is deleted."])
    cause = f"It was made from an earlier template of {Ref.of(workload)}, which has not replaced it."
    new = simulated.replacement(pod)
    if not (new and (fit := _fit(simulated, new))):
        return Finding([f"{cause} A pod of the present template would not fit either."])
    text = f"delete {pod.key}: the template is already fixed"
    return Finding([cause], [Fix(text, *fit, [text], commands=[kubectl("delete", Ref.of(pod))])], settles_it=True)


def _own_old_replicas(simulated: SimulatedCluster, pod: Pod, deployment: Deployment) -> Finding:
    ref, cluster = Ref.of(deployment), simulated.engine.cluster
    controller = simulated.controllers.of(ref)
    old = sorted(key for key in controller.outdated_pods(ref) if key in cluster.pods.placed)
    with cluster.trial():
        for key in old:
            cluster.remove_pod(key)
        if not (old and _fit(simulated, pod)):
            return Finding()
    cause = f"Its own old replicas hold what it needs: {listed(old)}."
    if _rolled_out(simulated, deployment):
        return Finding([f"{cause} The rollout is still to remove them."])
    fixes, waiting = [], len(pending_replicas(simulated, pod))
    for what, strategy, patch in _STRATEGIES:
        if nodes := _rolled_out(simulated, replace(deployment, spec=replace(deployment.spec, strategy=strategy))):
            text = f"{what} in {ref}, so that old replicas stop first"
            commands, manifest = for_owner(simulated, ref, {"spec": {"strategy": patch}})
            fixes.append(Fix(text, len(nodes), nodes[0], [text], commands, manifest, waiting, waiting))
    return Finding([f"{cause} The rollout keeps them until a new one is Ready, and so waits for ever."], fixes)


def _rolled_out(simulated: SimulatedCluster, deployment: Deployment) -> list[str]:
    """The nodes of its pods, if its rollout would finish."""
    ref = Ref.of(deployment)
    with simulated.trial():
        simulated.store.put(deployment)
        simulated.settle()
        nodes = {pod.spec.node_name for pod in simulated.owners.all_pods(ref) if pod.active}
        return [] if "" in nodes or simulated.controllers.of(ref).outdated_pods(ref) else sorted(nodes)


def _priority(simulated: SimulatedCluster, pod: Pod) -> Finding:
    """Other pods can go elsewhere, and a DaemonSet's cannot."""
    classes = simulated.objects(PriorityClass).values()
    values = SYSTEM_PRIORITIES | {found.name: found.value for found in classes if found.preemption_policy != "Never"}
    higher = sorted((value, name) for name, value in values.items() if value > (pod.spec.priority or 0))
    engine, replicas = simulated.engine, pending_replicas(simulated, pod)
    profile = engine.profiles[pod.spec.scheduler_name]

    def preemption(replica: Pod, value: int) -> Candidate | None:
        info = engine.cluster.shapes.parse(with_spec(replica, priority=value, preemption_policy=None))
        diagnosis = diagnose(profile, info)
        if any(reason.code is Code.HOST_PORT_IN_USE for reason in diagnosis.causes):
            return None  # its holder is as tied to the node
        return post_filter(profile, info, diagnosis).best

    for value, name in dict.fromkeys([*higher[:_MOST_CLASSES], *higher[-1:]]):
        if best := preemption(pod, value):
            helped = 1 + sum(preemption(other, value) is not None for other in replicas[1:MOST_UNLIKE])
            text = f"set priorityClassName: {name}, so that it preempts {listed([v.key for v in best.victims])}"
            commands, patch = for_spec(simulated, pod, replace(pod.spec, priority_class_name=name))
            cause = f"It can run on no other node, and its priority of {pod.spec.priority or 0:,} preempts too little."
            return Finding([cause], [Fix(text, 1, best.node, [text], commands, patch, helped, len(replicas))])
    return Finding()


def _fit(simulated: SimulatedCluster, pod: Pod) -> tuple[int, str] | None:
    """How many nodes take the pod, and the best of them."""
    engine = simulated.engine
    info = engine.cluster.shapes.parse(pod)
    if why_untried(engine, info):
        return None
    fits = feasible(profile := engine.profiles[pod.spec.scheduler_name], info)
    node = best_node(profile, info, fits, copy(engine.random))
    return (int(np.count_nonzero(fits)), node) if node else None
