"""The claim that the scheduler makes for a pod whose extended resources come from a DeviceClass."""

from collections.abc import Iterator, Sequence
from zlib import crc32

import msgspec

from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.extended_resources import ExtendedResources
from moorage.cluster.shape import PodInfo
from moorage.objects.devices import (
    EXTENDED_RESOURCE_CLAIM,
    DeviceClaim,
    DeviceRequest,
    ExactDeviceRequest,
    ResourceClaim,
    ResourceClaimSpec,
)
from moorage.objects.meta import KubeObject, ObjectMeta, OwnerReference, Struct
from moorage.objects.quantity import amount


class RequestMapping(Struct, frozen=True):
    """Tells the kubelet which of the claim's requests serves a container."""

    container_name: str
    resource_name: str
    request_name: str


class ExtendedClaim(msgspec.Struct, frozen=True):
    claim: ResourceClaim
    """As stored, if an earlier attempt got that far; else it has no UID."""
    mappings: list[RequestMapping]


class ExtendedClaims(Listener):
    kinds = (ResourceClaim,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._resources = cluster.listener(ExtendedResources)
        self._made: dict[tuple[str, str], set[str]] = {}
        """The keys of the claims that were made for each pod, by its key and UID."""

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, ResourceClaim) and (pod := made_for(old)):
            self._made[pod].remove(old.key)
            if not self._made[pod]:
                del self._made[pod]
        if isinstance(new, ResourceClaim) and (pod := made_for(new)):
            self._made.setdefault(pod, set()).add(new.key)

    def made(self, pod: PodInfo) -> list[str]:
        """The keys of the claims that earlier attempts have left."""
        if not self._made:
            return []
        named = pod.object.status.extended_resource_claim_status  # a saved cluster's pods get new UIDs
        keys = {f"{pod.namespace}/{named.resource_claim_name}"} if named else set()
        return sorted(keys.union(self._made.get((pod.key, pod.uid), ())))

    def claim(self, pod: PodInfo, resources: Sequence[str], earlier: Sequence[ResourceClaim]) -> ExtendedClaim:
        """The claim for these of the pod's resources: one of the `earlier` ones, if that asks for the same."""
        requests, mappings = [], []
        for resource in resources:
            counts, served = _requests(pod, resource, reuse=self.cluster.kubernetes.init_containers_reuse_devices)
            requests += [(name, self._resources.classes[resource].name, count) for name, count in counts.items()]
            mappings += [RequestMapping(container, resource, name) for container, name in served]
        requests.sort()
        for claim in earlier:
            if sorted(_asked(claim)) == requests:
                return ExtendedClaim(claim, mappings)
        # The name repeats, so that a creation of unknown fate cannot leave a second claim.
        suffix = f"-extended-resources-{crc32(repr((pod.name, pod.uid, requests)).encode()):08x}"
        metadata = ObjectMeta(
            pod.name[: 63 - len(suffix)].rstrip(".-") + suffix,
            pod.namespace,
            annotations={EXTENDED_RESOURCE_CLAIM: "true"},
            owner_references=(OwnerReference("v1", "Pod", pod.name, pod.uid, controller=True),),
        )
        wanted = tuple(DeviceRequest(name, ExactDeviceRequest(of, count=count)) for name, of, count in requests)
        return ExtendedClaim(ResourceClaim(metadata, ResourceClaimSpec(DeviceClaim(wanted))), mappings)


def made_for(claim: ResourceClaim) -> tuple[str, str] | None:
    """The key and UID of the pod whose extended resources the claim stands for."""
    owner = claim.metadata.controller if claim.metadata.annotations.get(EXTENDED_RESOURCE_CLAIM) == "true" else None
    return (f"{claim.namespace}/{owner.name}", owner.uid) if owner else None


def _requests(pod: PodInfo, resource: str, *, reuse: bool) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """How many devices each request is for, and which requests serve each container.

    With `reuse`, an init container borrows from the containers that start after it, and they all share what they lack.
    """
    lasting: dict[int, tuple[str, int]] = {}
    passing: list[tuple[int, str, int]] = []
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    for index, container in enumerate(containers):
        asked = container.resources.requests
        if count := amount(resource, asked.get(resource, 0)):
            name = f"container-{index}-request-{sorted(asked).index(resource)}"
            if reuse and index < len(pod.spec.init_containers) and not container.is_sidecar:
                passing.append((index, name, count))
            else:
                lasting[index] = name, count
    counts, served = dict(lasting.values()), [(containers[index].name, name) for index, (name, _) in lasting.items()]
    lacking: list[tuple[str, str, int]] = []
    for index, name, count in passing:
        for lent, size in (request for later, request in lasting.items() if later > index):
            served.append((containers[index].name, lent))
            if (count := count - size) <= 0:
                break
        else:
            lacking.append((containers[index].name, name, count))
    if lacking:
        _, name, most = max(lacking, key=lambda entry: entry[2])
        counts[name] = most
        served += [(container_name, name) for container_name, _, _ in lacking]
    return counts, served


def _asked(claim: ResourceClaim) -> Iterator[tuple[str, str, int]]:
    return ((r.name, r.exactly.device_class_name, r.exactly.count) for r in claim.spec.devices.requests if r.exactly)
