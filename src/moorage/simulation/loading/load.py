"""From an inventory to a simulated cluster."""

import math
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from msgspec.structs import replace

from moorage.assemble import build_engine
from moorage.engine.inputs import Availability, Tick
from moorage.framework.config import KubeSchedulerConfiguration
from moorage.objects.admission import PriorityClass, RuntimeClass
from moorage.objects.devices import ResourceClaim
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kubernetes_release import DETECT, KubernetesRelease, ReleaseChoice
from moorage.objects.meta import NAME_LABEL, KubeObject, Namespace, ObjectMeta
from moorage.objects.node import KUBELET_MAX_PODS, Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GROUP_KINDS, NativePodGroup
from moorage.objects.policy import PodDisruptionBudget, PodDisruptionBudgetStatus
from moorage.objects.quantity import PODS
from moorage.objects.storage import PersistentVolume, StorageClass
from moorage.objects.volumes import PersistentVolumeClaim, PhaseStatus
from moorage.objects.workloads import Workload
from moorage.simulation.admission.defaults import with_resource_defaults
from moorage.simulation.admission.device_gates import GATED_KINDS, without_gated_fields
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.admission.webhooks.dry_run import Server
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.disruption import DisruptionController
from moorage.simulation.controllers.manager import WORKLOAD_CONTROLLERS
from moorage.simulation.controllers.persistent_volume import PersistentVolumeController
from moorage.simulation.loading.applying import applied_over
from moorage.simulation.loading.contents import Contents
from moorage.simulation.loading.custom_resources import CustomResources
from moorage.simulation.loading.helm import dropped_objects
from moorage.simulation.loading.hooks import Hooks
from moorage.simulation.loading.inference import missing_classes, missing_groups
from moorage.simulation.loading.merging import merged
from moorage.simulation.loading.revisions import missing_revisions
from moorage.simulation.loading.rollouts import missing_rollout_replica_sets
from moorage.simulation.loading.stages import FirstStage, first_stage, run_first_stage
from moorage.simulation.owners import Ref
from moorage.simulation.release import not_yet

_WORKLOADS = tuple(kind for controller in WORKLOAD_CONTROLLERS for kind in controller.kinds)


def load(
    inventory: Inventory,
    configuration: KubeSchedulerConfiguration,
    *,
    choice: ReleaseChoice = DETECT,
    seed: int = 0,
    preemption: bool = True,
    more_changes: bool = False,
    server: Server | None = None,
    force_conflicts: bool = False,
    max_parked: float = 300.0,
) -> SimulatedCluster:
    """The manifests are applied, but no workload has answered yet, and the scheduler has not started.

    `more_changes` says that the caller will change the cluster too, so that a lone file describes the cluster.
    `server` is asked what new pods would become.
    """
    hooks = Hooks(inventory.sources)
    contents = Contents(hooks.sources, more_changes)
    release, about_release = choice.resolve(inventory.detected_minor(), has_devices=inventory.has_devices())
    engine = build_engine(configuration, release=release, seed=seed, preemption=preemption, max_parked=max_parked)
    engine.handle(Tick(0.0, inventory.read_at))
    for kind, problem in inventory.unreadable.items():
        if not contents.of(kind):  # else a file supplies it
            engine.handle(Availability(kind, problem))
    for kind in inventory.absent:
        if not contents.of(kind):
            engine.handle(Availability(kind, "the cluster has no such API", absent=True))
    simulated = SimulatedCluster(engine, inventory, contents.original_pods)
    for warning in (*inventory.warnings, *about_release, *engine.warnings):
        simulated.history.warn(warning)
    for name, reason in (inventory.unjudged | contents.unjudged | _too_new(inventory, release)).items():
        simulated.history.unjudged[name] = reason
    if server:
        simulated.api.admission.ask(server)
    simulated.release.forces_conflicts = force_conflicts
    _restore(simulated, contents)
    simulated.autoscalers.start()
    _restore_losses(simulated)
    custom = CustomResources(simulated, inventory)
    custom.restore()
    if inventory.queues:
        from moorage.simulation.kueue.stored import install

        simulated.kueue = install(simulated.store, simulated.controllers, inventory.queues)
    simulated.controllers.start()
    _apply(simulated, contents, first_stage(simulated, hooks.sources, contents.reapplied))
    custom.apply()
    hooks.register(simulated)
    simulated.release.vertical_autoscalers = contents.vertical_autoscalers
    simulated.release.dropped = dropped_objects(inventory, simulated.history)
    for names, reason in inventory.refused.items():
        simulated.history.refused[Ref(*names)] = reason
    simulated.history.refused.update(contents.refused)
    return simulated


def _too_new(inventory: Inventory, release: KubernetesRelease) -> dict[str, str]:
    """Manifests that a real cluster cannot take in their version. A live cluster or a snapshot says that itself."""
    cluster = inventory.cluster_source()
    served = {
        ResourceClaim.api.version: release.serves_devices_as_v1,
        NativePodGroup.api.version: release.serves_groups_as_beta,
    }
    lacking = {
        name: f"Kubernetes {release.version} has no {version}, so it is refused in this version"
        for (version, _), names in inventory.manifest_kinds.items()
        if not served.get(version, True)
        for name in names
    }
    if lacking and not inventory.served and cluster is not None and any(map(is_stored, inventory.sources[cluster])):
        return lacking
    return {}


def _restore(simulated: SimulatedCluster, contents: Contents) -> None:
    """Stores what is there already, and whatever needs neither admission nor a controller."""
    store, release = simulated.store, simulated.engine.cluster.kubernetes
    _restore_namespaces(simulated, contents)
    nodes, pods = contents.of(Node), contents.of(Pod).values()
    store.restore(with_room_for_pods(simulated, node) for node in nodes.values())
    for name, node in nodes.items():
        if name not in contents.original_nodes and not is_stored(node):
            simulated.history.added_nodes[name] = None
    store.restore(missing_classes(contents.of(PriorityClass), contents.of(RuntimeClass), pods))
    unlisted = {
        kind: contents.of(kind)
        for kind in GROUP_KINDS
        if kind not in simulated.inventory.listed and not any(map(is_stored, contents.of(kind).values()))
    }
    store.restore(missing_groups(unlisted, pods))
    for kind, objects in list(contents.by_kind.items()):
        if kind not in (Namespace, Node, Pod, *_WORKLOADS):
            store.restore(
                without_gated_fields(found, release, simulated.history) if kind in GATED_KINDS else with_phase(found)
                for found in filter(_is_in_cluster, objects.values())
            )
    for kind in _WORKLOADS:
        store.restore(filter(is_stored, contents.by_kind[kind].values()))
    store.restore((*contents.implied_replica_sets, *missing_rollout_replica_sets(contents)))
    store.restore(missing_revisions(contents))
    store.restore(_pods_in_cluster(simulated, pods))
    simulated.scheduler.list_restored()


def _pods_in_cluster(simulated: SimulatedCluster, pods: Iterable[Pod]) -> Iterator[Pod]:
    """Each is admitted once those before it are stored, as quotas count them."""
    for pod in pods:
        if is_stored(pod):
            yield pod
        elif pod.spec.node_name:
            yield as_once_admitted(simulated, pod)


def _restore_losses(simulated: SimulatedCluster) -> None:
    for zone in sorted(simulated.inventory.lost_zones):
        simulated.history.lost_zones[zone] = None
        if simulated.autoscalers.present:
            simulated.history.assume(f"zone {zone} is still lost, as when the cluster was saved, and gets no node")


def _apply(simulated: SimulatedCluster, contents: Contents, first: FirstStage | None) -> None:
    """Applies the manifests, with the controllers watching."""
    _create_claims(simulated, contents)
    _create_device_claims(simulated, contents)
    new = [found for kind in _WORKLOADS for found in contents.by_kind[kind].values() if not is_stored(found)]
    new += [pod for pod in contents.of(Pod).values() if not (pod.spec.node_name or is_stored(pod))]
    if first:
        with not_yet(simulated.store, first.later):
            _create(simulated, [found for found in new if Ref.of(found) in first.members])
            run_first_stage(simulated, first.rewritten)
    rest = [found for found in new if not first or Ref.of(found) not in first.members]
    rest += contents.reapplied
    if contents.order:
        rest.sort(key=lambda found: contents.order.get(Ref.of(found), math.inf))
    _create(simulated, rest)
    for budget in contents.of(PodDisruptionBudget).values():
        if not is_stored(budget) and replace(budget.status, conditions=()) == PodDisruptionBudgetStatus():
            simulated.controllers[DisruptionController].enqueue(Ref.of(budget))
    for node in contents.changed_nodes.values():
        simulated.store.put(with_room_for_pods(simulated, node))
    simulated.controllers.reconcile(workloads=False)


def _create(simulated: SimulatedCluster, manifests: list[Workload | Pod]) -> None:
    for manifest in manifests:
        if not isinstance(manifest, Pod):
            apply_workload(simulated, manifest)
            continue
        try:
            simulated.api.create_pod(manifest)
        except RefusedError as refusal:
            simulated.history.refused[simulated.owners.owner(manifest)] = str(refusal)


def _is_in_cluster(found: KubeObject) -> bool:
    """As opposed to a claim that has yet to be admitted."""
    if type(found) is ResourceClaim:
        return found.status.allocation is not None or is_stored(found)
    return type(found) is not PersistentVolumeClaim or bool(found.status.phase) or is_stored(found)


def _restore_namespaces(simulated: SimulatedCluster, contents: Contents) -> None:
    namespaces = contents.of(Namespace)
    used = {found.metadata.namespace for kind in (Pod, *_WORKLOADS) for found in contents.by_kind[kind].values()}
    missing = sorted(used - namespaces.keys())
    if missing and any(map(is_stored, namespaces.values())):
        simulated.history.warn(f"taken to be created first, as the cluster has no such namespace: {', '.join(missing)}")
    for namespace in (*namespaces.values(), *(Namespace(ObjectMeta(name)) for name in missing)):
        labels = namespace.metadata.labels | {NAME_LABEL: namespace.name}
        simulated.store.restore([Namespace(replace(namespace.metadata, labels=labels))])


def with_room_for_pods(simulated: SimulatedCluster, node: Node) -> Node:
    if PODS in node.allocatable or is_stored(node):
        return node
    simulated.history.warn(
        f"a node that gives no capacity for pods is taken to hold {KUBELET_MAX_PODS}, as kubelets do"
    )
    return replace(node, status=replace(node.status, allocatable=node.allocatable | {PODS: KUBELET_MAX_PODS}))


def with_phase(found: KubeObject) -> KubeObject:
    if isinstance(found, PersistentVolume) and not found.spec.claim_ref and not found.status.phase:
        return replace(found, status=PhaseStatus("Available"))
    return found


def as_once_admitted(simulated: SimulatedCluster, pod: Pod) -> Pod:
    """A hand-written pod that is said to be running."""
    try:
        return simulated.api.admission.known_pod(pod)
    except RefusedError:
        return replace(pod, spec=with_resource_defaults(pod.spec))


def _create_claims(simulated: SimulatedCluster, contents: Contents) -> None:
    binder, claims = simulated.controllers[PersistentVolumeController], contents.of(PersistentVolumeClaim).values()
    in_cluster = list(filter(_is_in_cluster, claims))
    for claim in in_cluster:
        if claim.spec.volume_name and claim.status.phase == "Bound" and not is_stored(claim):
            binder.enqueue(Ref.of(claim))
    for claim in sorted(claims, key=lambda claim: not claim.spec.volume_name):  # or another might take its volume
        try:
            simulated.api.create_claim(claim)
        except RefusedError as refusal:
            simulated.history.refused[Ref.of(claim)] = str(refusal)
    if not all(map(is_stored, (*contents.of(PersistentVolume).values(), *contents.of(StorageClass).values()))):
        for claim in in_cluster:  # a manifest may bring what it was waiting for
            if not claim.spec.volume_name:
                binder.enqueue(Ref.of(claim))


def _create_device_claims(simulated: SimulatedCluster, contents: Contents) -> None:
    release = simulated.engine.cluster.kubernetes
    for claim in filterfalse(_is_in_cluster, contents.of(ResourceClaim).values()):
        try:
            simulated.api.create_device_claim(without_gated_fields(claim, release, simulated.history))
        except RefusedError as refusal:
            simulated.history.refused[Ref.of(claim)] = str(refusal)


def apply_workload(simulated: SimulatedCluster, workload: Workload) -> None:
    ref = Ref.of(workload)
    old = simulated.owners.workload(ref)
    if not is_stored(workload):
        try:
            workload = (
                merged(old, workload, simulated.history, force=simulated.release.forces_conflicts) if old else workload
            )
            simulated.api.admission.workload(workload, old)
        except RefusedError as refusal:
            simulated.history.refused[ref] = str(refusal)
            return
        simulated.history.refused.pop(ref, None)
    simulated.store.put(applied_over(old, workload) if old else workload)
    simulated.history.affected[simulated.owners.top(ref)] = None
