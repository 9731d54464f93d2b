"""A simulated cluster as the dump that an API server would give, so that it can be the start of the next question."""

from typing import Any

from msgspec.structs import replace

from moorage.objects.custom import CustomResource, CustomResourceDefinition
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kinds import KINDS
from moorage.objects.kubernetes_release import DETECT, minor_of
from moorage.objects.meta import Condition, KubeObject
from moorage.objects.ownership import MANIFEST_SPEC
from moorage.objects.pod import Pod
from moorage.objects.podgroup import AnyPodGroup
from moorage.objects.workloads import Job
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.controllers.job import JobController
from moorage.simulation.owners import Ref


def as_dump(simulated: SimulatedCluster) -> Inventory:
    store, original = simulated.store, simulated.inventory
    newer = {(type(found), found.key): found for found in simulated.autoscalers.at_rest()}
    queues: list[KubeObject] = []
    if simulated.kueue:
        from moorage.simulation.kueue.stored import at_rest

        queues = [_as_stored(simulated, found) for found in at_rest(simulated.kueue)]
    objects = [
        _as_stored(simulated, newer.get((kind, found.key), found) if newer else found)
        for kind in sorted(set(store.kinds()) - set(map(type, queues)), key=lambda kind: kind.__name__)
        for found in store.oldest_first(store.all(kind).values())
        if not (isinstance(found, AnyPodGroup) and found.stands_in)
    ]
    custom = [found for found in objects if isinstance(found, CustomResource | CustomResourceDefinition)]
    objects = [found for found in objects if not isinstance(found, CustomResource | CustomResourceDefinition)]
    # A cluster that was written by hand has just what it names. A dump's gaps stay gaps.
    by_hand = not any(is_stored(found) for source in original.sources for found in source)
    listed = {*KINDS.values(), *original.plugin_kinds.values()} if by_hand else original.listed
    version = simulated.engine.cluster.kubernetes.version
    if DETECT.resolve(original.detected_minor())[0].version != version:  # the user named it
        original = replace(original, server_minor=minor_of(version))
    unjudged, lost = dict(simulated.history.unjudged), set(simulated.history.lost_zones)
    return replace(
        original, sources=[objects], custom=custom, queues=queues, listed=listed, unjudged=unjudged, lost_zones=lost
    )


def _as_stored(simulated: SimulatedCluster, found: Any) -> KubeObject:
    if isinstance(found, Pod) and not found.status.phase:
        found = replace(found, status=replace(found.status, phase="Running" if found.ready else "Pending"))
    elif isinstance(found, Job):
        found = _with_failures(simulated.controllers[JobController], found)
    metadata = found.metadata
    annotations = {key: text for key, text in metadata.annotations.items() if key != MANIFEST_SPEC}
    uid = metadata.uid or f"simulated-{Ref.of(found)}"
    stored: KubeObject = replace(found, metadata=replace(metadata, uid=uid, annotations=annotations))
    return stored


def _with_failures(controller: JobController, job: Job) -> Job:
    failures, status = controller.failures(Ref.of(job)), job.status
    status = replace(status, failed=max(failures.pods - len(status.uncounted_terminated_pods.failed), status.failed))
    if failures.end(job.spec) and not any(condition.type == "Failed" for condition in status.conditions):
        status = replace(status, conditions=(*status.conditions, Condition("Failed", "True")))
    return replace(job, status=status)
