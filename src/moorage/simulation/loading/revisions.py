"""The ControllerRevisions that a dump leaves out, as far as the pods of its StatefulSets and DaemonSets reveal them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.workloads import (
    POD_GENERATION,
    REVISION_HASH,
    TEMPLATE_DIGEST,
    TEMPLATE_GENERATION,
    ControllerRevision,
    DaemonSet,
    PodTemplate,
    RevisionData,
    StatefulSet,
    WorkloadSpec,
    reference_to,
    template_digest,
    template_from,
)
from moorage.simulation.controllers.revisions import UNKNOWN_TEMPLATE, revision_owner
from moorage.simulation.loading.contents import Contents
from moorage.simulation.loading.inference import asks_the_same
from moorage.simulation.owners import Ref, by_controller

Groups = Mapping[str, list[Pod]]
"""Pods by the revision that they name."""


def missing_revisions(contents: Contents) -> Iterator[ControllerRevision]:
    workloads: list[StatefulSet | DaemonSet] = [*contents.of(StatefulSet).values(), *contents.of(DaemonSet).values()]
    known: defaultdict[Ref | None, dict[str, int]] = defaultdict(dict)
    for revision in contents.of(ControllerRevision).values():
        known[revision_owner(revision)][revision.hash] = revision.revision
    pods = _by_owner_and_revision(contents.of(Pod).values() if workloads else ())
    for workload in workloads:
        groups, numbers = pods[Ref.of(workload)], known[Ref.of(workload)]
        current, latest = _current(workload, groups), max(numbers.values(), default=0)
        for name in sorted(current - numbers.keys()):
            yield _revision(workload, name, workload.spec.template, template_digest(workload), latest)
        for name in sorted(groups.keys() - current - numbers.keys()):
            yield _revision(workload, name, template_from(groups[name][0]), UNKNOWN_TEMPLATE)


def _by_owner_and_revision(pods: Iterable[Pod]) -> defaultdict[Ref | None, defaultdict[str, list[Pod]]]:
    groups: defaultdict[Ref | None, defaultdict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
    for owner, siblings in by_controller(pods):
        for pod in siblings if owner and owner.kind in ("StatefulSet", "DaemonSet") else ():
            groups[owner][pod.metadata.labels.get(REVISION_HASH, "")].append(pod)
    return groups


def _current(workload: StatefulSet | DaemonSet, groups: Groups) -> set[str]:
    """The revisions that have the workload's template. A pod is taken to have it unless something shows otherwise."""
    if isinstance(workload, StatefulSet):
        return {workload.status.update_revision, ""} if workload.status.update_revision else set(groups)
    generation, status = workload.metadata.annotations.get(TEMPLATE_GENERATION), workload.status
    if generation is None:
        return set(groups)
    if current := {
        name
        for name, pods in groups.items()
        if any(pod.metadata.labels.get(POD_GENERATION, generation) == generation for pod in pods)
    }:
        return current
    # Either a rollout has yet to make its first pod, or it was undone, which counts as a generation too.
    if status.current_number_scheduled and status.updated_number_scheduled in (0, status.current_number_scheduled):
        return set(groups) if status.updated_number_scheduled else set()
    return {name for name, pods in groups.items() if _resembles(pods[0], workload.spec.template)}


def _resembles(pod: Pod, template: PodTemplate) -> bool:
    images = {container.image for container in pod.spec.containers}
    return asks_the_same(pod.spec, template.spec) and all(own.image in images for own in template.spec.containers)


def _revision(
    workload: StatefulSet | DaemonSet, name: str, template: PodTemplate, digest: str, number: int = 0
) -> ControllerRevision:
    metadata = ObjectMeta(
        f"{type(workload).__name__}:{workload.name}:{name}",
        workload.namespace,
        labels={REVISION_HASH: name},
        annotations={TEMPLATE_DIGEST: digest},
        owner_references=(reference_to(workload),),
    )
    return ControllerRevision(metadata, RevisionData(WorkloadSpec(template=template)), number)
