"""Instance types: what a cloud offers, where, and at what price."""

from collections.abc import Mapping, Sequence

import msgspec

from moorage.objects.quantity import ResourceList


class InstanceType(msgspec.Struct, frozen=True):
    """One name may come several times, with other zones or another capacity type."""

    name: str
    price: float
    """For an hour."""
    zones: Sequence[str]
    """If empty, every zone of the cluster."""
    allocatable: ResourceList
    labels: Mapping[str, str]
    capacity: ResourceList = {}
    """Where it is known."""
