"""The volumes of a pod's spec, and the claims that they name."""

from operator import attrgetter

from msgspec import field

from moorage.objects.meta import Api, KubeObject, ObjectMeta, Struct
from moorage.objects.quantity import ResourceList, amount, check_quantities
from moorage.objects.selectors import LabelSelector

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"


class VolumeResources(Struct, frozen=True):
    requests: ResourceList = {}

    def __post_init__(self) -> None:
        check_quantities("requests", self.requests)


class PersistentVolumeClaimSpec(Struct, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class PhaseStatus(Struct, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    api = Api("v1", "persistentvolumeclaims")
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    status: PhaseStatus = PhaseStatus()

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(BETA_STORAGE_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return amount("storage", self.spec.resources.requests.get("storage", 0))


class ClaimTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class ClaimSource(Struct, frozen=True):
    claim_name: str
    read_only: bool = False


class EphemeralSource(Struct, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class EmptyDirSource(Struct, frozen=True):
    medium: str = ""


class HostPathSource(Struct, frozen=True):
    path: str = ""


class ImageSource(Struct, frozen=True):
    reference: str = ""


class DiskSource(Struct, frozen=True):
    """The fields that identify a disk, of all the in-tree kinds together."""

    pd_name: str = ""
    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class MigratedSources(Struct, frozen=True, kw_only=True):
    """The in-tree disks that a CSI driver now attaches. A pod's volume and a PersistentVolume may both name one."""

    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None


class Volume(MigratedSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None
    host_path: HostPathSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None
    image: ImageSource | None = None


def has_storage(volumes: tuple[Volume, ...]) -> bool:
    """Whether one is a claim or a disk, as opposed to a token, a ConfigMap or a folder on the node."""
    return any(map(any, map(_storage_sources, volumes)))


_storage_sources = attrgetter(
    "persistent_volume_claim", "ephemeral", "iscsi", "rbd", *MigratedSources.__struct_fields__
)
