"""A pending member of a gang, as the search for its nodes sees it."""

from typing import NamedTuple

from msgspec.structs import replace

from moorage.cluster.arrays import Mask
from moorage.cluster.shape import VOLUMES, PodInfo
from moorage.framework.profile import Profile
from moorage.objects.quantity import CPU, MEMORY, is_extended


class Member(NamedTuple):
    profile: Profile
    pod: PodInfo
    allowed: Mask | None = None
    """By row, the nodes that extenders accept."""

    @property
    def likeness(self) -> object:
        """Equal for members that fit the same nodes."""
        pod = self.pod
        unique = pod.features & VOLUMES or pod.spec.resource_claims or self.allowed is not None
        if unique:
            return pod.key
        volumes = (replace(volume, name="") for volume in pod.spec.volumes)  # each pod's token has a name of its own
        return (self.profile, pod.shape, *volumes, *sorted(pod.annotations.items()))


def size(pod: PodInfo) -> tuple[int, ...]:
    """For placing the largest pods first."""
    requests = pod.requests
    devices = sum(map(requests.__getitem__, filter(is_extended, requests)))
    return devices, requests.get(CPU, 0), requests.get(MEMORY, 0)
