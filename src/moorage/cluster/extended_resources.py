"""The extended resources that a DeviceClass supplies, on nodes where no device plugin does."""

from collections.abc import Iterable

from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.shape import DEVICE_CLAIMS, PodInfo
from moorage.objects.devices import DeviceClass, ResourceClaim, ResourceSlice
from moorage.objects.meta import KubeObject, newest_first
from moorage.objects.quantity import OF_DEVICE_CLASS, is_extended, may_be_devices


class ExtendedResources(Listener):
    kinds = (DeviceClass,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._classes: dict[str, DeviceClass] | None = None

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self._classes = None

    @property
    def classes(self) -> dict[str, DeviceClass]:
        """By resource. Of two classes that name one, the newer has it."""
        if self._classes is None:
            found = sorted(self.cluster.all(DeviceClass).values(), key=newest_first, reverse=True)
            self._classes = {c.spec.extended_resource_name: c for c in found if c.spec.extended_resource_name}
            every = self.cluster.kubernetes.implicit_extended_resources
            self._classes |= {OF_DEVICE_CLASS + c.name: c for c in found if every or not c.spec.extended_resource_name}
        return self._classes

    def unchecked(self, pod: PodInfo) -> tuple[str, ...]:
        """Those of the pod's resources that NodeResourcesFit lets a node lack."""
        if not (pod.shape.features & DEVICE_CLAIMS and self.classes):
            return ()
        if self.cluster.unavailable.keys() & {ResourceClaim, ResourceSlice}:
            return ()
        names = sorted(name for name, count in pod.requests.items() if count and may_be_devices(name))
        if self.cluster.kubernetes.implicit_extended_resources or any(map(is_extended, names)):
            return tuple(name for name in names if name in self.classes)
        return tuple(names)  # upstream then looks at no class

    def of(self, pod: PodInfo) -> tuple[str, ...]:
        """Those that it gets as devices on such a node."""
        resources = self.unchecked(pod)
        return (
            resources if self.cluster.kubernetes.implicit_extended_resources else tuple(filter(is_extended, resources))
        )

    def scored(self, pod: PodInfo, resources: Iterable[str]) -> list[str]:
        """Those that a resource scorer counts."""
        own = self.of(pod) if self.cluster.kubernetes.scores_extended_devices else ()
        return [resource for resource in resources if resource in own]


def comes_as_devices(cluster: Cluster, resource: str) -> bool:
    """If so, the nodes' allocatable amounts say too little of how much there is."""
    return cluster.kubernetes.device_extended_resources and resource in cluster.listener(ExtendedResources).classes


def claims_devices(cluster: Cluster, pod: PodInfo) -> bool:
    """Whether the pod has claims, or on some nodes would be given one."""
    return bool(pod.spec.resource_claims or cluster.listener(ExtendedResources).of(pod))
