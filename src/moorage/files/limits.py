"""The limits on objects. They are checked on reading, while the file that an object came from is still known."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from moorage.errors import InputError
from moorage.objects.devices import ResourceClaim, ResourceClaimTemplate
from moorage.objects.inventory import is_stored
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.policy import PodDisruptionBudget
from moorage.objects.size import collections_in
from moorage.objects.workloads import (
    MAX_REPLICAS,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    Rollout,
    StatefulSet,
    Workload,
    check_count,
    is_workload,
    template_of,
)

MAX_OBJECT_BYTES = 3 << 20
"""The largest request that the API server takes. Only the fields that are read count here."""
MAX_ENTRIES = 5000
MAX_CLAIMS = 500
"""Of one pod. Each is matched against all volumes or devices, and no node attaches that many."""

_CLAIM_LISTS = {"requests": 32, "constraints": 32, "selectors": 32, "firstAvailable": 8}
"""The API server's limits for a claim of devices."""

_SMALL = 3 * MAX_ENTRIES
"""An entry takes three bytes at least, so an object of this size is spared the walk."""

_encode = msgspec.json.Encoder().encode


def check_limits(found: KubeObject, text_size: int | None = None) -> None:
    """Raises InputError, naming the field. `text_size` is that of the JSON that it was decoded from."""
    size = text_size if text_size and text_size <= _SMALL else len(_encode(found))
    if size > MAX_OBJECT_BYTES:
        raise InputError(f"larger than the limit of {MAX_OBJECT_BYTES >> 20} MiB for one object")
    if size > _SMALL:
        _check_lengths(found, {})
    if size > 3 * MAX_CLAIMS and (type(found) is Pod or is_workload(found)):
        _check_claims(found)
    if type(found) is Pod or type(found) is Node:  # nearly all, and `match` is slow
        return
    match found:
        case ResourceClaim() | ResourceClaimTemplate():
            _check_lengths(found, _CLAIM_LISTS)
        case Deployment() | Rollout() | ReplicaSet() | ReplicationController() | StatefulSet():
            check_count("spec.replicas", found.spec.replicas)
        case Job():
            check_count("spec.parallelism", found.spec.parallelism)
        case CronJob():
            check_count("spec.jobTemplate.spec.parallelism", found.spec.job_template.spec.parallelism)
        case PodDisruptionBudget():
            _check_percentage("spec.minAvailable", found.spec.min_available)
            _check_percentage("spec.maxUnavailable", found.spec.max_unavailable)


def is_far_from_limits(pod: Pod, text_size: int) -> bool:
    """A quick test, which nearly all pods pass."""
    size = text_size if text_size <= _SMALL else len(_encode(pod))
    return size <= _SMALL and len(pod.spec.volumes) + len(pod.spec.resource_claims) <= MAX_CLAIMS


class ReplicaTotal:
    """The pods that the files' workloads ask for, beyond those that exist, share the limit of one workload."""

    def __init__(self, cluster: Iterable[KubeObject]) -> None:
        self._pods = sum(type(found) is Pod for found in cluster)
        self._asked: dict[str, tuple[int, str]] = {}

    def add(self, file: str, objects: Iterable[KubeObject]) -> None:
        for found in objects:
            if type(found) is Pod:
                self._pods += 1
            elif is_workload(found):
                self._asked[f"{type(found).__name__} {found.key}"] = _asked(found), file

    def check(self) -> None:
        missing = sum(count for count, _ in self._asked.values()) - self._pods
        if missing > MAX_REPLICAS:
            name, (count, file) = max(self._asked.items(), key=lambda item: item[1][0])
            problem = f"with the other workloads that makes {missing:,} new pods, and the limit is {MAX_REPLICAS:,}"
            raise InputError(f"{file}: {name:.320} asks for {count:,} replicas; {problem}")


def _asked(workload: Workload) -> int:
    """Nothing for one that may have ended or be waiting, or whose Deployment is counted."""
    if isinstance(workload, Job | CronJob):
        job = workload.spec.job_template.spec if isinstance(workload, CronJob) else workload.spec
        at_once = min(job.parallelism or 0, MAX_REPLICAS if job.completions is None else job.completions)
        return 0 if is_stored(workload) or workload.spec.suspend else at_once
    owner = workload.metadata.controller
    return (
        0
        if isinstance(workload, DaemonSet) or (owner and owner.kind in ("Deployment", "Rollout"))
        else workload.spec.replicas or 0
    )


def _check_lengths(found: KubeObject, by_field: Mapping[str, int]) -> None:
    """A list of plain words, such as the names of all nodes, costs little and may be as long as the object allows."""
    for path, entries in collections_in(found):
        limit = by_field.get(path.rpartition(".")[2], MAX_ENTRIES)
        if len(entries) > limit and not (isinstance(entries, tuple) and isinstance(entries[0], str)):
            raise InputError(f"{path}: {len(entries):,} entries are more than the limit of {limit:,}")


def _check_claims(found: Pod | Workload) -> None:
    spec = found.spec if isinstance(found, Pod) else template_of(found).spec
    claims = len(spec.resource_claims) + (len(found.spec.volume_claim_templates) if type(found) is StatefulSet else 0)
    if claims + len(spec.volumes) > MAX_CLAIMS:
        claims += sum(bool(volume.persistent_volume_claim or volume.ephemeral) for volume in spec.volumes)
    if claims > MAX_CLAIMS:
        raise InputError(f"{claims:,} claims of volumes and devices are more than the limit of {MAX_CLAIMS} for a pod")


def _check_percentage(field: str, bound: int | str | None) -> None:
    if isinstance(bound, str) and not re.fullmatch("[0-9]{1,3}%", bound):
        raise InputError(f"{field}: {bound!r:.80} is not a percentage")
