"""Which devices are tainted, by their drivers or by DeviceTaintRules."""

from collections.abc import Sequence

import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.cluster import Cluster, Listener
from moorage.objects.devices import DeviceClass, DeviceTaintRule, DeviceTaintSelector, ResourceSlice
from moorage.objects.meta import KubeObject
from moorage.objects.taints import Taint, Toleration, filed
from moorage.plugins.devices.device_table import YES, DeviceTable


class DeviceTaints(Listener):
    kinds = (DeviceTaintRule, DeviceClass, ResourceSlice)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._table = cluster.listener(DeviceTable)
        self._by_rules: list[tuple[set[Taint], Ints]] | None = None

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self._by_rules = None

    def barring(self, tolerations: Sequence[Toleration]) -> Mask | None:
        """By slot, whether a taint is not tolerated. None if no device has any."""
        if self._by_rules is None:
            self._by_rules = self._ruled() if self.cluster.kubernetes.device_taint_rules else []
        table = self._table
        if len(table.taints) == 1 and not self._by_rules:
            return None
        own = filed(tuple(tolerations))
        barred: Mask = np.array([not all(map(own.tolerate, taints)) for taints in table.taints])[table.column("taints")]
        for taints, slots in self._by_rules:
            if not all(map(own.tolerate, taints)):
                barred[slots] = True
        return barred

    def _ruled(self) -> list[tuple[set[Taint], Ints]]:
        by_selector: dict[DeviceTaintSelector, set[Taint]] = {}
        for rule in self.cluster.all(DeviceTaintRule).values():
            if taint := rule.spec.taint.repelling:
                # The API's documentation says that a rule without a selector taints nothing, but it taints all.
                by_selector.setdefault(rule.spec.device_selector or DeviceTaintSelector(), set()).add(taint)
        spent: dict[str, int] = {}
        return [(taints, np.flatnonzero(self._selected(selector, spent))) for selector, taints in by_selector.items()]

    def _selected(self, selector: DeviceTaintSelector, spent: dict[str, int]) -> Mask:
        table, selectors = self._table, selector.selectors
        selected = table.live.copy()
        for column, name in ("driver", selector.driver), ("pool", selector.pool), ("name", selector.device):
            if name is not None:
                selected &= table.column(column) == hash(name)
        if selector.device_class_name is not None:
            if (device_class := self.cluster.get(DeviceClass, selector.device_class_name)) is None:
                return np.zeros_like(selected)
            selectors = (*device_class.spec.selectors, *selectors)
        if selectors:
            selected &= table.select((given.cel.expression for given in selectors if given.cel), spent) == YES
        return selected
