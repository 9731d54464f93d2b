"""The volumes of a pod's spec, and the claims that they name."""

from moorage.objects.meta import Api, KubeObject, ObjectMeta, Struct
from moorage.objects.quantity import ResourceList, check_quantities
from moorage.objects.selectors import LabelSelector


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


class Volume(Struct, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None
    host_path: HostPathSource | None = None
