"""Where an unbound claim could get a volume: from those that exist, or from its class's provisioner."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial

import msgspec
import numpy as np
from msgspec.structs import replace

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.coverage import Coverage
from moorage.cluster.nodes import Nodes
from moorage.objects.meta import KubeObject
from moorage.objects.quantity import amount
from moorage.objects.selectors import Expression, LabelSelector, NodeSelector, NodeSelectorTerm
from moorage.objects.storage import CSIDriver, CSIStorageCapacity, PersistentVolume, StorageClass
from moorage.objects.volumes import PersistentVolumeClaim

AlikeVolumes = Coverage[str]
"""A group of free volumes, by name, that differ in nothing that a claim asks about."""


class AssumedVolume(msgspec.Struct):
    """What Reserve chose for a claim, until the API server shows it."""

    node: str
    volume: str | None
    """None when one is to be provisioned."""
    pods: frozenset[str]
    writer: str = ""
    """The pod that tells the API server. Others that share the claim only wait."""


class VolumeSupply(Listener):
    """The free volumes and reported capacities of each class, less what Reserve has assumed."""

    kinds = (PersistentVolume, CSIStorageCapacity)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.assumed: dict[str, AssumedVolume] = {}
        """By claim key."""
        self._assumed_volumes: set[str] = set()
        self._groups: dict[str, dict[Hashable, AlikeVolumes]] = {}
        self._by_claim_ref: dict[str, set[str]] = {}
        self._capacities: dict[str, dict[str, CSIStorageCapacity]] = {}
        self._roomy = lru_cache(maxsize=32)(self._find_roomy)
        self._by_utilization = lru_cache(maxsize=32)(self._group_by_utilization)

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, PersistentVolume):
            self._unindex(old)
        if isinstance(new, PersistentVolume):
            self._index(new)
        if isinstance(old, CSIStorageCapacity):
            del self._capacities[old.storage_class_name][old.key]
        if isinstance(new, CSIStorageCapacity):
            self._capacities.setdefault(new.storage_class_name, {})[new.key] = new

    def assume(self, claim: str, pod: str, node: str, volume: str | None) -> None:
        old = self.assumed.get(claim)
        self._set_assumed(
            claim, replace(old, pods=old.pods | {pod}) if old else AssumedVolume(node, volume, frozenset({pod}))
        )

    def forget(self, claim: str, pod: str) -> None:
        if old := self.assumed.get(claim):
            self._set_assumed(claim, replace(old, pods=left) if (left := old.pods - {pod}) else None)

    def _set_assumed(self, claim: str, new: AssumedVolume | None) -> None:
        old = self.assumed.pop(claim, None)
        if new:
            self.assumed[claim] = new
        if new and not old:
            self._set_aside(new.volume, aside=True)
        elif old and not new:
            self._set_aside(old.volume, aside=False)
        self.cluster.on_rollback(partial(self._set_assumed, claim, old))

    def match(
        self, claims: Sequence[PersistentVolumeClaim], nodes: Nodes
    ) -> dict[str, list[tuple[AlikeVolumes, Mask]]]:
        """On each node the claims, smallest first, each take the smallest suitable volume that is left.

        By claim key: the groups that it takes from, each with the nodes where it does.
        """
        keys = {key for claim in claims if (s := claim.spec.selector) for key in _label_keys(s)}
        groups = {name: self._sorted_groups(name, sorted(keys)) for name in {claim.class_name for claim in claims}}
        left: dict[AlikeVolumes, Ints] = {}
        taken = {}
        for claim in sorted(claims, key=lambda claim: claim.size):
            wanting, choices = nodes.full(True), []
            own = self._own_volume(claim)
            suitable = [group for volume, group in groups[claim.class_name] if volume.suits(claim)]
            for group in [_group_of([own])] if own else suitable:
                if group not in left:
                    left[group] = group.count(nodes)
                takes = wanting & (left[group] > 0)
                left[group] -= takes
                wanting &= ~takes
                choices.append((group, takes))
            taken[claim.key] = choices
        return taken

    def has_room(self, claim: PersistentVolumeClaim, storage_class: StorageClass, nodes: Nodes) -> Mask:
        """Where the provisioner has reported room for the claim, if it reports at all and we may read that."""
        if not self._tracked(storage_class) or not claim.size:
            return nodes.full(True)
        version = self.cluster.objects.versions[CSIStorageCapacity]
        return self._roomy(storage_class.name, claim.size, version).count(nodes) > 0

    def utilization(self, class_name: str, size: int, total: int, nodes: Nodes) -> tuple[Ints, Mask]:
        """`total` as a percentage of the largest capacity that has room for a volume of `size`, and where any has."""
        percent, reported = np.zeros(len(nodes), np.int64), nodes.full(False)
        if self._tracked(self.cluster.all(StorageClass)[class_name]):
            version = self.cluster.objects.versions[CSIStorageCapacity]
            for used, reports in self._by_utilization(class_name, size, total, version):
                reached = reports.count(nodes) > 0
                percent[reached] = used
                reported |= reached
        return percent, reported

    def _tracked(self, storage_class: StorageClass) -> bool:
        driver = self.cluster.get(CSIDriver, storage_class.provisioner)
        return bool(driver and driver.spec.storage_capacity and CSIStorageCapacity not in self.cluster.unavailable)

    def _group_by_utilization(
        self, class_name: str, size: int, total: int, version: int
    ) -> list[tuple[int, Coverage[str]]]:
        """The fullest first."""
        groups: defaultdict[int, Coverage[str]] = defaultdict(Coverage)
        for key, selector in self._roomy(class_name, size, version).items.items():
            capacity = amount("storage", self._capacities[class_name][key].capacity or 0)
            groups[100 * total // max(capacity, total)].add(key, selector)
        return sorted(groups.items(), reverse=True)

    def _find_roomy(self, class_name: str, size: int, _version: int) -> Coverage[str]:
        return Coverage(
            (key, _as_node_selector(report.node_topology))
            for key, report in self._capacities.get(class_name, {}).items()
            if report.node_topology is not None and report.largest_volume >= size
        )

    def _own_volume(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The volume that Reserve or a claimRef has set aside for the claim, which then takes no other."""
        volumes, choice = self.cluster.all(PersistentVolume), self.assumed.get(claim.key)
        if choice and choice.volume and choice.volume in volumes:
            return volumes[choice.volume]
        named = (volumes[name] for name in sorted(self._by_claim_ref.get(claim.key, ())))
        return next((volume for volume in named if volume.names(claim) and volume.holds(claim)), None)

    def _sorted_groups(self, class_name: str, label_keys: list[str]) -> list[tuple[PersistentVolume, AlikeVolumes]]:
        """The groups, smallest first, each with one of its volumes, split by the labels that claims ask for."""
        volumes, groups = self.cluster.all(PersistentVolume), list(self._groups.get(class_name, {}).values())
        if label_keys:
            alike: dict[Hashable, list[PersistentVolume]] = {}
            for volume in (volumes[name] for group in groups for name in group.items):
                alike.setdefault((_traits(volume), *map(volume.metadata.labels.get, label_keys)), []).append(volume)
            groups = [_group_of(group) for group in alike.values()]
        sampled = [(volumes[next(iter(group.items))], group) for group in groups]
        return sorted(sampled, key=lambda pair: _traits(pair[0]))

    def _set_aside(self, name: str | None, *, aside: bool) -> None:
        if name is None:
            return
        volume = self.cluster.get(PersistentVolume, name)
        if volume:
            self._unindex(volume)
        (self._assumed_volumes.add if aside else self._assumed_volumes.discard)(name)
        if volume:
            self._index(volume)

    def _index(self, volume: PersistentVolume) -> None:
        if named := volume.spec.claim_ref:
            self._by_claim_ref.setdefault(f"{named.namespace}/{named.name}", set()).add(volume.name)
        elif volume.available and volume.name not in self._assumed_volumes:
            group = self._groups.setdefault(volume.class_name, {}).setdefault(_traits(volume), Coverage())
            group.add(volume.name, volume.spec.node_affinity.required)

    def _unindex(self, volume: PersistentVolume) -> None:
        if named := volume.spec.claim_ref:
            key = f"{named.namespace}/{named.name}"
            self._by_claim_ref[key].remove(volume.name)
            if not self._by_claim_ref[key]:
                del self._by_claim_ref[key]
        elif volume.available and volume.name not in self._assumed_volumes:
            groups = self._groups[volume.class_name]
            groups[_traits(volume)].remove(volume.name)
            if not groups[_traits(volume)].items:
                del groups[_traits(volume)]


def _traits(volume: PersistentVolume) -> tuple[int, tuple[str, ...], str, str]:
    return volume.size, volume.spec.access_modes, volume.spec.volume_mode, volume.spec.volume_attributes_class_name


def _group_of(volumes: list[PersistentVolume]) -> AlikeVolumes:
    return Coverage((volume.name, volume.spec.node_affinity.required) for volume in volumes)


def _label_keys(selector: LabelSelector) -> list[str]:
    return [*selector.match_labels, *(expression.key for expression in selector.match_expressions)]


def _as_node_selector(selector: LabelSelector) -> NodeSelector | None:
    equal = (Expression(key, "In", (value,)) for key, value in selector.match_labels.items())
    rules = (*equal, *selector.match_expressions)
    return NodeSelector((NodeSelectorTerm(rules),)) if rules else None
