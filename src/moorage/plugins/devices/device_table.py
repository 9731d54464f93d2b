"""The devices on offer, as columns with a slot for each. A changed pool is indexed again when next asked for."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

import msgspec
import numpy as np

from moorage.cluster.arrays import Columns, Ints, Mask, Numbers
from moorage.cluster.cluster import Cluster, Listener
from moorage.framework.results import SchedulingError
from moorage.objects.devices import Device, DeviceAttribute, DeviceId, Hold, ResourceSlice, ResourceSliceSpec
from moorage.objects.meta import KubeObject
from moorage.objects.quantity import nanos
from moorage.objects.taints import Taint
from moorage.plugins.devices.counters import Bank, Draw
from moorage.plugins.devices.extent import Extent
from moorage.plugins.devices.pools import Offer, Place, Pool
from moorage.plugins.devices.shares import millis

NO, YES, ERROR, _UNKNOWN = range(4)
"""A selector's verdict on a device."""

_MOST_EXPRESSIONS = 512
_BUDGET, _BUDGET_PER_DEVICE = 20_000_000, 2_000
"""For all of a pod's selectors on all devices, in CEL's units of cost: seconds, and a few selectors' worth for each."""

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


class DeviceTable(Listener):
    """Slots are in slice order within a pool. The columns are:

    - `live`; `place`, `taints` and `size`, indexes into the lists of those names; hashes of `driver`, `pool` and `name`
    - `model`, equal for devices that differ only in name; `rank` in the slice
    - of the pool: `incomplete`, `invalid`, and `late` if some device has binding conditions
    - `holds` on the whole device; its `shares`, and if it is `shareable`, what is `left0`, `left1`... of each capacity
    - `bank`, equal for devices that share counters; `starved` if these have too little; a hash of its `draws`
    """

    kinds = (ResourceSlice,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._slices: dict[tuple[str, str], dict[str, ResourceSliceSpec]] = {}
        self._holds: Counter[DeviceId] = Counter()
        self._shares: dict[DeviceId, Counter[Hold]] = {}
        self._clear()

    def _clear(self) -> None:
        self.offers: list[Offer] = []
        self.places: list[Place] = []
        self.shared: list[int] = []
        """The places that are not one node."""
        self.slot_of: dict[DeviceId, int] = {}
        self.live: Mask = np.zeros(0, np.bool_)
        self._live_models: Mask = np.zeros(0, np.bool_)
        self.sharing = False
        """Whether any device has been shareable or held in shares."""
        self.flaws: dict[tuple[str, str], str] = {}
        """What is wrong with each invalid pool."""
        self.taints: dict[tuple[Taint, ...], int] = {(): 0}
        self.sizes: list[Device] = []
        """One device for each set of capacities."""
        self.width = 0
        """The most capacities that a shareable device has."""
        self._size_of: dict[bytes, int] = {}
        self._banks: dict[int, Bank] = {}
        self.draws: dict[int, tuple[Draw, ...]] = {}
        """By slot in a bank, what one more allocation of the device would take from its counters."""
        self._touched: set[int] = set()
        """The slots whose capacities and counters must be worked out again."""
        self._columns = Columns()
        self._stale = set(self._slices)
        self._pool_slots: dict[tuple[str, str], range] = {}
        self._place_of: dict[Place, int] = {}
        self._models: list[tuple[str, Device]] = []
        self._model_of: dict[bytes, int] = {}
        self._extent = Extent()
        """Which no model exceeds."""
        self._verdicts: dict[str, Numbers] = {}
        self._values: dict[str, tuple[Ints, dict[DeviceAttribute | None, int]]] = {}
        self._rows: Ints = np.zeros(0, np.int64)
        self._rows_position = -1

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, ResourceSlice):
            pool = (old.spec.driver, old.spec.pool.name)
            del self._slices[pool][old.name]
            if not self._slices[pool]:
                del self._slices[pool]
            self._stale.add(pool)
        if isinstance(new, ResourceSlice):
            pool = (new.spec.driver, new.spec.pool.name)
            self._slices.setdefault(pool, {})[new.name] = new.spec
            self._stale.add(pool)

    def hold(self, holds: Iterable[Hold], change: int) -> None:
        """A device can be held before it is offered, and after."""
        for hold in holds:
            device = hold.device
            if hold.share and self.cluster.kubernetes.consumable_capacity:
                if not _add(self._shares.setdefault(device, Counter()), hold, change):
                    del self._shares[device]
            else:
                _add(self._holds, device, change)
            if (slot := self.slot_of.get(device)) is not None:
                self._columns["holds"][slot] = self._holds[device]
                if hold.share or slot in self._banks:
                    self._touched.add(slot)

    def refresh(self) -> None:
        """Call before reading anything. Slots stay valid until the next call."""
        if self._stale and len(self.offers) > 2 * len(self.slot_of) + 1024:
            self._clear()
        if self._stale:
            for pool in sorted(self._stale):
                self._index(pool)
            self._stale.clear()
            self.live = self.column("live") > 0
            self._live_models = np.bincount(self.column("model")[self.live], minlength=len(self._models)) > 0
        if self._touched:
            self._recount([slot for slot in self._touched if self._columns["live"][slot]])
            self._touched.clear()

    @property
    def partitioned(self) -> bool:
        return bool(self._banks)

    def column(self, name: str) -> Ints:
        return self._columns[name][: len(self.offers)]

    def rows(self) -> Ints:
        """By slot, the row of the device's node; -1 when that is unknown, or the device is not one node's."""
        table = self.cluster.nodes
        changed = table.node_log.since(self._rows_position) if self._rows_position >= 0 else None
        if changed is None:
            self._rows = np.zeros(0, np.int64)
        elif changed:
            self._rows[np.isin(self._rows, changed)] = -1
            for row in changed:
                if self._place_of.get(table.names[row], len(self._rows)) < len(self._rows) and table.objects[row]:
                    self._rows[self._place_of[table.names[row]]] = row
        if fresh := self.places[len(self._rows) :]:
            rows = [table.row_of[place] if isinstance(place, str) and table.get(place) else -1 for place in fresh]
            self._rows = np.append(self._rows, rows)
        self._rows_position = table.node_log.position
        return self._rows[self.column("place")]

    def select(self, expressions: Iterable[str], spent: dict[str, int]) -> Numbers:
        """By slot, the verdict of the first expression that does not say YES.

        `spent` is the pod's account, by expression. Verdicts that are known already count too, so that answers repeat.
        Raises SchedulingError before an evaluation that could hold up the scheduler.
        """
        verdicts: Numbers = self._live_models.astype(np.int8) * YES
        budget = _BUDGET + _BUDGET_PER_DEVICE * len(self.slot_of)
        for expression in expressions:
            reached = verdicts == YES
            if not (count := int(np.count_nonzero(reached))):
                break
            spent[expression] = max(spent.get(expression, 0), count * _cost(expression, self._extent))
            if sum(spent.values()) > budget:
                raise SchedulingError(
                    f"over {count:,} devices, the pod's selectors exceed the cost limit of {budget:,}"
                )
            verdicts = np.where(reached, self._evaluated(expression, reached), verdicts)
        return verdicts.take(self.column("model")) * self.live.view(np.int8)

    def values(self, attribute: str) -> Ints:
        """By slot, a code that is equal where the fully qualified attribute is, and 0 where it is missing."""
        codes, code_of = self._values.get(attribute) or (np.zeros(0, np.int64), {None: 0})
        if fresh := self._models[len(codes) :]:
            domain, _, name = attribute.partition("/")
            found = (d.attributes.get(attribute, d.attributes.get(name) if by == domain else None) for by, d in fresh)
            codes = np.append(codes, [code_of.setdefault(value, len(code_of)) for value in found])
            _remember(self._values, attribute, (codes, code_of))
        return codes[self.column("model")]

    def _evaluated(self, expression: str, wanted: Mask) -> Numbers:
        known = self._verdicts.get(expression, np.zeros(0, np.int8))
        if len(known) < len(wanted):
            known = np.append(known, np.full(len(wanted) - len(known), _UNKNOWN, np.int8))
        _remember(self._verdicts, expression, known)
        for model in np.flatnonzero(wanted & (known == _UNKNOWN)):
            answer = evaluate(expression, *self._models[model])
            known[model] = ERROR if isinstance(answer, str) else YES if answer else NO
        return known

    def _index(self, key: tuple[str, str]) -> None:
        columns = self._columns
        for slot in self._pool_slots.pop(key, ()):
            columns["live"][slot] = 0
            self.slot_of.pop(self.offers[slot].id, None)
            self._banks.pop(slot, None)
            self.draws.pop(slot, None)
        self.flaws.pop(key, None)
        if key not in self._slices:
            return
        pool = Pool([spec for _, spec in sorted(self._slices[key].items())], self.cluster.kubernetes)
        offers, start = pool.offers, len(self.offers)
        devices = [offer.device for offer in offers]
        slots = self._pool_slots[key] = range(start, start + len(offers))
        self.offers += offers
        self.slot_of.update((offer.id, slot) for slot, offer in zip(slots, offers, strict=True))
        if pool.flaw:
            self.flaws[key] = pool.flaw
        columns.reserve(len(self.offers))
        span = slice(slots.start, slots.stop)
        columns["live"][span] = 1
        columns["driver"][span], columns["pool"][span] = map(hash, key)
        columns["name"][span] = [hash(device.name) for device in devices]
        columns["rank"][span] = [offer.rank for offer in offers]
        columns["incomplete"][span], columns["invalid"][span] = pool.incomplete, bool(pool.flaw)
        columns["late"][span] = any(device.binding_conditions for device in devices)
        columns["holds"][span] = [self._holds[offer.id] for offer in offers]
        columns["model"][span] = [self._model(key[0], device) for device in devices]
        columns["size"][span] = [self._size(device) for device in devices]
        columns["taints"][span] = [self._taints(device) if device.taints else 0 for device in devices]
        columns["place"][span] = [self._place(offer.place) for offer in offers]
        for part in pool.parts:
            if part.counters:
                bank = Bank(part, start)
                self._banks |= dict.fromkeys(bank.amounts, bank)
                columns["bank"][list(bank.amounts)] = start + 1
            start += len(part.offers)
        self._touched.update(
            slot
            for slot, offer in zip(slots, offers, strict=True)
            if offer.device.allow_multiple_allocations or offer.id in self._shares or slot in self._banks
        )

    def _recount(self, slots: list[int]) -> None:
        columns, release = self._columns, self.cluster.kubernetes
        affected: set[int] = set()
        for slot in slots:
            offer = self.offers[slot]
            shares = columns["shares"][slot] = len(self._shares.get(offer.id, ()))
            self.sharing |= shares > 0 or offer.device.allow_multiple_allocations
            if offer.device.allow_multiple_allocations and release.consumable_capacity:
                self._recount_capacities(slot)
            if bank := self._banks.get(slot):
                drawing = offer.id in self._holds or (shares > 0 and release.shares_draw_counters)
                affected.update([slot], bank.set_drawing(slot, drawing))
        for slot in affected:
            draws = self.draws[slot] = () if self._has_drawn(slot) else self._banks[slot].draws(slot)
            columns["draws"][slot] = hash(draws) if draws else 0
            columns["starved"][slot] = bool(draws) and self._banks[slot].starves(slot)

    def _recount_capacities(self, slot: int) -> None:
        identity, device, *_ = self.offers[slot]
        used: Counter[str] = Counter()
        for share in self._shares.get(identity, Counter()).elements():
            used.update(dict(share.consumed))
        self._columns["shareable"][slot] = 1
        self.width = max(self.width, len(device.capacity))
        for index, (name, capacity) in enumerate(sorted(device.capacity.items())):
            self._columns[f"left{index}"][slot] = millis(nanos(capacity.value) - used[name], up=False)

    def _has_drawn(self, slot: int) -> bool:
        """Whether it is shared already. Until its fix, upstream could tell only from the capacity consumed."""
        shares, release = self._shares.get(self.offers[slot].id, ()), self.cluster.kubernetes
        return release.shares_draw_once and any(share.consumed or release.search_returns_counters for share in shares)

    def _size(self, device: Device) -> int:
        likeness = msgspec.json.encode((device.allow_multiple_allocations, device.capacity), order="deterministic")
        if likeness not in self._size_of:
            self._size_of[likeness] = len(self.sizes)
            self.sizes.append(device)
        return self._size_of[likeness]

    def _taints(self, device: Device) -> int:
        return self.taints.setdefault(tuple(filter(None, (t.repelling for t in device.taints))), len(self.taints))

    def _model(self, driver: str, device: Device) -> int:
        likeness = msgspec.json.encode((driver, device.attributes, self._size(device)), order="deterministic")
        if likeness not in self._model_of:
            self._model_of[likeness] = len(self._models)
            self._models.append((driver, device))
            self._extent = self._extent.covering(Extent.of(driver, device))
        return self._model_of[likeness]

    def _place(self, place: Place) -> int:
        if place not in self._place_of:
            self._place_of[place] = len(self.places)
            if not isinstance(place, str):
                self.shared.append(len(self.places))
            self.places.append(place)
        return self._place_of[place]


def evaluate(expression: str, driver: str, device: Device) -> bool | str:
    try:
        from moorage.plugins.devices import cel
    except ImportError as error:  # it has no wheel for some platforms
        return f"CEL selectors need the package cel-expr-python, which is missing or does not load here ({error})"
    return cel.evaluate(expression, driver, device)


def _cost(expression: str, extent: Extent) -> int:
    try:
        from moorage.plugins.devices import cel
    except ImportError:
        return 0
    return cel.cost(expression, extent)


def _add(counts: Counter[H], key: H, change: int) -> bool:
    """Says whether anything is left."""
    counts[key] += change
    if not counts[key]:
        del counts[key]
    return bool(counts)


def _remember(cache: dict[str, T], key: str, value: T) -> None:
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > _MOST_EXPRESSIONS:
        del cache[next(iter(cache))]
