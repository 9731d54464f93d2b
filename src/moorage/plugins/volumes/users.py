"""Which placed pods use each claim and each inline disk."""

from collections.abc import Hashable, Iterator

import numpy as np

from moorage.cluster.arrays import Floats, Ints
from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.nodes import Nodes
from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import VOLUMES, PodInfo
from moorage.plugins.volumes.claims import claim_keys

Disk = tuple[str, ...]


def exclusive_disks(pod: PodInfo) -> Iterator[tuple[Disk, bool]]:
    """The inline disks that pods on one node can share only to read, and whether this pod only reads."""
    for volume in pod.spec.volumes:
        if disk := volume.gce_persistent_disk:
            yield ("GCE", disk.pd_name), disk.read_only
        elif disk := volume.aws_elastic_block_store:
            yield ("EBS", disk.volume_id), False
        elif disk := volume.iscsi:
            yield ("iSCSI", disk.iqn), disk.read_only
        elif disk := volume.rbd:
            yield from ((("RBD", monitor, disk.pool, disk.image), disk.read_only) for monitor in disk.monitors)


def uses(pod: PodInfo) -> set[Hashable]:
    return {*claim_keys(pod), *exclusive_disks(pod)}


class VolumeUsers(Listener):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.of: dict[Hashable, dict[str, Placement]] = {}
        """By claim key, or by what `exclusive_disks` yields; then by pod."""

    def pod_placed(self, placement: Placement) -> None:
        for used in uses(placement.pod) if placement.pod.features & VOLUMES else ():
            self.of.setdefault(used, {})[placement.pod.key] = placement

    def pod_removed(self, placement: Placement) -> None:
        for used in uses(placement.pod) if placement.pod.features & VOLUMES else ():
            del self.of[used][placement.pod.key]
            if not self.of[used]:
                del self.of[used]

    def count(self, used: Hashable, nodes: Nodes) -> Ints:
        """The users on each node, before any delta."""
        rows = np.array([placement.row for placement in self.of.get(used, {}).values()], np.int64)
        return np.bincount(rows, minlength=self.cluster.nodes.size)[nodes.index]

    def change(self, used: Hashable, nodes: Nodes) -> Floats | int:
        """What the view's delta adds to `count`."""
        if nodes.delta is None:
            return 0
        slots = [placement.slot for placement in self.of.get(used, {}).values()]
        slots += [held.slot for held in self.cluster.pods.nominated.values() if used in uses(held.pod)]
        return nodes.delta.total(np.isin(nodes.delta.slots, slots))[nodes.index]
