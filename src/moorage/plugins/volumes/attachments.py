"""The distinct volumes that each CSI driver has to attach to each node, and how many it can."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import msgspec

from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.coverage import ByName
from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import VOLUMES, PodInfo
from moorage.objects.meta import KubeObject
from moorage.objects.storage import CSINode, PersistentVolume, StorageClass, VolumeAttachment
from moorage.objects.volumes import MigratedSources, PersistentVolumeClaim
from moorage.plugins.volumes.claims import claim_keys

# In-tree disks, by their field and their provisioner, with the drivers that took them over.
_MIGRATED = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
_DRIVER_OF = {provisioner: driver for _, provisioner, driver in _MIGRATED}

Lookup = tuple[type[KubeObject], str]


class Attachable(msgspec.Struct, frozen=True):
    driver: str
    handle: str


class _Holder(msgspec.Struct, frozen=True):
    """A pod or a VolumeAttachment, with what it keeps on a node and the objects that were read to find that out."""

    subject: PodInfo | VolumeAttachment
    node: str
    volumes: set[Attachable]
    lookups: set[Lookup]


class Attachments(Listener):
    kinds = (CSINode, VolumeAttachment, PersistentVolumeClaim, PersistentVolume, StorageClass)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.limits: defaultdict[str, ByName] = defaultdict(ByName)
        """By driver, one more than the limit, so that 0 means none."""
        self.installed: defaultdict[str, ByName] = defaultdict(ByName)
        self.counts: defaultdict[str, ByName] = defaultdict(ByName)
        self.by_pods: dict[Attachable, Counter[str]] = {}
        self.by_attachments: dict[str, Counter[Attachable]] = {}
        self._holders: dict[Hashable, _Holder] = {}
        self._readers: dict[Lookup, set[Hashable]] = {}

    def volumes_of(self, pod: PodInfo, lookups: set[Lookup] | None = None) -> set[Attachable]:
        """An unbound claim counts once against its class's provisioner."""
        lookups = set() if lookups is None else lookups
        found = {_migrated(volume) for volume in pod.spec.volumes}
        for key in claim_keys(pod):
            lookups.add((PersistentVolumeClaim, key))
            if (claim := self.cluster.get(PersistentVolumeClaim, key)) is None:
                continue
            lookups.add((PersistentVolume, claim.spec.volume_name))
            if volume := self.cluster.get(PersistentVolume, claim.spec.volume_name):
                found.add(_attachable(volume))
                continue
            lookups.add((StorageClass, claim.class_name))
            if storage_class := self.cluster.get(StorageClass, claim.class_name):
                found.add(Attachable(_DRIVER_OF.get(storage_class.provisioner, storage_class.provisioner), f"/{key}"))
        return {volume for volume in found if volume}

    def pod_placed(self, placement: Placement) -> None:
        if placement.pod.features & VOLUMES:
            self._hold(placement.pod.key, placement.pod, placement.node)

    def pod_removed(self, placement: Placement) -> None:
        self._let_go(placement.pod.key)

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        for sign, version in ((-1, old), (1, new)):
            if isinstance(version, CSINode):
                for driver in version.spec.drivers or ():
                    self.installed[driver.name].add(version.name, sign)
                    if driver.allocatable.count is not None:
                        self.limits[driver.name].add(version.name, sign * (driver.allocatable.count + 1))
        if isinstance(old, VolumeAttachment):
            self._let_go((VolumeAttachment, old.key))
        if isinstance(new, VolumeAttachment) and self.cluster.kubernetes.counts_volume_attachments:
            self._hold((VolumeAttachment, new.key), new, new.spec.node_name)
        changed = new or old
        for name in list(self._readers.get((type(changed), changed.key), ())) if changed else ():
            holder = self._holders[name]
            self._let_go(name)
            self._hold(name, holder.subject, holder.node)

    def _hold(self, name: Hashable, subject: PodInfo | VolumeAttachment, node: str) -> None:
        lookups: set[Lookup] = set()
        if isinstance(subject, PodInfo):
            volumes = self.volumes_of(subject, lookups)
        else:
            lookups.add((PersistentVolume, subject.spec.source.persistent_volume_name))
            volume = self.cluster.get(PersistentVolume, subject.spec.source.persistent_volume_name)
            csi = volume.spec.csi if volume else None
            volumes = {Attachable(subject.spec.attacher, csi.volume_handle)} if csi else set()
        if volumes or lookups:
            holder = self._holders[name] = _Holder(subject, node, volumes, lookups)
            for lookup in lookups:
                self._readers.setdefault(lookup, set()).add(name)
            self._count(holder, 1)

    def _let_go(self, name: Hashable) -> None:
        if holder := self._holders.pop(name, None):
            for lookup in holder.lookups:
                self._readers[lookup].remove(name)
                if not self._readers[lookup]:
                    del self._readers[lookup]
            self._count(holder, -1)

    def _count(self, holder: _Holder, sign: int) -> None:
        node = holder.node
        for volume in holder.volumes:
            pods = self.by_pods.setdefault(volume, Counter())
            attachments = self.by_attachments.setdefault(node, Counter())
            before = pods[node] + attachments[volume]
            if isinstance(holder.subject, PodInfo):
                pods[node] += sign
                if not pods[node]:
                    del pods[node]
            else:
                attachments[volume] += sign
                if not attachments[volume]:
                    del attachments[volume]
            self.counts[volume.driver].add(node, bool(before + sign) - bool(before))
            if not pods:
                del self.by_pods[volume]
            if not attachments:
                del self.by_attachments[node]


def _attachable(volume: PersistentVolume) -> Attachable | None:
    csi = volume.spec.csi
    return Attachable(csi.driver, csi.volume_handle) if csi else _migrated(volume.spec)


def _migrated(sources: MigratedSources) -> Attachable | None:
    for field, _, driver in _MIGRATED:
        if disk := getattr(sources, field):
            return Attachable(driver, disk.volume_id or disk.pd_name or disk.disk_uri)
    return None
