"""PersistentVolume and the kinds of storage.k8s.io."""

from moorage.objects.meta import Api, KubeObject, Struct
from moorage.objects.quantity import ResourceList, check_quantities
from moorage.objects.selectors import NodeSelector
from moorage.objects.volumes import HostPathSource, PhaseStatus


class VolumeNodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Struct, frozen=True):
    capacity: ResourceList = {}
    storage_class_name: str = ""
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    local: HostPathSource | None = None
    host_path: HostPathSource | None = None

    def __post_init__(self) -> None:
        check_quantities("capacity", self.capacity)


class PersistentVolume(KubeObject, frozen=True):
    api = Api("v1", "persistentvolumes", namespaced=False)
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: PhaseStatus = PhaseStatus()


class StorageClass(KubeObject, frozen=True):
    api = Api("storage.k8s.io/v1", "storageclasses", namespaced=False)
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
