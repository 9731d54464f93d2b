"""Which devices are held: by claims as watched, by our writes that the watch has yet to show, and by Reserve."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec

from moorage.cluster.cluster import Cluster, Listener
from moorage.objects.devices import AllocationResult, DeviceId, Hold, ResourceClaim, ResourceClaimConsumerReference
from moorage.objects.meta import KubeObject
from moorage.plugins.devices.device_table import DeviceTable

Consumer = ResourceClaimConsumerReference

UNCONFIRMED_SECONDS = 120.0
"""Twice as long as an API server works on a request."""


class Reservation(msgspec.Struct):
    """The pods between Reserve and the end of PreBind that use one claim."""

    planned: AllocationResult | None = None
    """What Reserve chose, until the claim is seen to be allocated."""
    pods: set[Consumer] = msgspec.field(default_factory=set)
    writing: dict[Consumer, None] = msgspec.field(default_factory=dict)
    """Those that have reached PreBind."""


class _UnconfirmedWrite(msgspec.Struct):
    """Allocations that were sent, on condition that the claim was as in `base`, and may yet be stored."""

    base: ResourceClaim
    devices: frozenset[Hold]
    expires: float


class Ledger(Listener):
    """Claims are known by key and UID, so a new claim inherits nothing from a deleted one of the same name."""

    kinds = (ResourceClaim,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.freed_by: dict[str, KubeObject] = {}
        """By key, the last version of a claim whose arrival freed devices."""
        self.written_for: dict[str, frozenset[Consumer]] = {}
        """By claim, the pods that we have reserved it for, or tried to."""
        self._devices = cluster.listener(DeviceTable)
        self._uses: dict[str, dict[str, Reservation]] = {}
        self._replies: dict[str, ResourceClaim] = {}
        self._unconfirmed: dict[str, _UnconfirmedWrite] = {}
        self._held: dict[str, frozenset[Hold]] = {}

    def claim(self, key: str) -> ResourceClaim | None:
        """The newest version that is known."""
        return self._replies.get(key) or self.cluster.get(ResourceClaim, key)

    def use(self, claim: ResourceClaim) -> Reservation | None:
        return self._uses.get(claim.key, {}).get(claim.metadata.uid)

    def allocation(self, claim: ResourceClaim) -> AllocationResult | None:
        """The claim's allocation as stored, or else as Reserve has planned it."""
        use = self.use(claim)
        return claim.status.allocation or (use.planned if use else None)

    def own_unconfirmed(self, claims: Iterable[ResourceClaim]) -> Counter[DeviceId]:
        """Whole devices that these claims may take again: of two writes on one condition, only one can be stored."""
        writes = filter(None, (self._unconfirmed.get(claim.key) for claim in claims))
        return Counter(hold.device for write in writes for hold in write.devices if not hold.share)

    def abandoned(self) -> list[ResourceClaim]:
        """The claims whose allocation is unconfirmed, and that no pod is about to write again."""
        return [write.base for write in self._unconfirmed.values() if self.use(write.base) is None]

    def reserve(self, claim: ResourceClaim, pod: Consumer, planned: AllocationResult | None) -> None:
        self._save(claim.key)
        use = self._uses.setdefault(claim.key, {}).setdefault(claim.metadata.uid, Reservation())
        use.pods.add(pod)
        use.planned = planned or use.planned
        self._recount(claim.key)

    def release(self, claim: ResourceClaim, pod: Consumer) -> None:
        if use := self.use(claim):
            self._save(claim.key)
            use.pods.discard(pod)
            use.writing.pop(pod, None)
            if not use.pods:
                del self._uses[claim.key][claim.metadata.uid]
                if not self._uses[claim.key]:
                    del self._uses[claim.key]
                self._recount(claim.key)

    def note_write(self, key: str, pod: Consumer) -> None:
        self._save(key)
        self.written_for[key] = self.written_for.get(key, frozenset()) | {pod}

    def stored(self, reply: ResourceClaim) -> None:
        """Takes note of the API server's answer to a write, which may come before the watch shows it."""
        known = self.claim(reply.key)
        if known is not None and known.metadata.uid == reply.metadata.uid and _is_newer(reply, known):
            self._save(reply.key)
            self._replies[reply.key] = reply
            self._recount(reply.key)

    def note_unconfirmed(self, base: ResourceClaim, allocation: AllocationResult, now: float) -> None:
        """Nobody knows whether this allocation was stored, so its devices stay held until the claim shows."""
        if self.claim(base.key) != base:
            return
        self._save(base.key)
        earlier = self._unconfirmed.get(base.key)
        devices = allocation.occupied | (earlier.devices if earlier else frozenset())
        self._unconfirmed[base.key] = _UnconfirmedWrite(base, devices, now + UNCONFIRMED_SECONDS)
        self._recount(base.key)

    def expire(self, now: float) -> None:
        for key in [key for key, write in self._unconfirmed.items() if write.expires <= now]:
            self._save(key)
            del self._unconfirmed[key]
            self._recount(key)

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed = new or old
        if not isinstance(changed, ResourceClaim):
            return
        key, reply = changed.key, self._replies.get(changed.key)
        self._save(key)
        if reply and (new is None or new.metadata.uid != reply.metadata.uid or not _is_newer(reply, changed)):
            del self._replies[key]
        if isinstance(old, ResourceClaim) and key in self.written_for:
            self.written_for[key] -= set(old.status.reserved_for) - set(changed.status.reserved_for)
        freed = self._recount(key)
        if new is None:
            self.freed_by.pop(key, None)
            self.written_for.pop(key, None)
        elif freed:
            self.freed_by[key] = new

    def _save(self, key: str) -> None:
        """Call it before changing what is known of a claim, which a rollback then puts back whole."""
        if self.cluster.journal.current is None:
            return
        tables: list[dict[str, Any]] = [self._uses, self._replies, self._unconfirmed, self.freed_by, self.written_for]
        saved = [table.get(key) for table in tables]
        saved[0] = {uid: Reservation(u.planned, set(u.pods), dict(u.writing)) for uid, u in (saved[0] or {}).items()}
        self.cluster.on_rollback(
            partial(self._restore, key, list(zip(tables, saved, strict=True)), self._held.get(key))
        )

    def _restore(self, key: str, saved: list[tuple[dict[str, Any], Any]], held: frozenset[Hold] | None) -> None:
        for table, value in saved:
            table.pop(key, None)
            if value:
                table[key] = value
        self._hold(key, held or frozenset())

    def _recount(self, key: str) -> bool:
        """Says whether any device was freed."""
        claim, write = self.claim(key), self._unconfirmed.get(key)
        if write and claim != write.base:  # the write's condition can no longer hold
            del self._unconfirmed[key]
            write = None
        held = write.devices if write else frozenset()
        if claim and claim.status.allocation:
            held |= claim.status.allocation.occupied
            if current := self.use(claim):
                current.planned = None
        for use in self._uses.get(key, {}).values():
            if use.planned:
                held |= use.planned.occupied
        return self._hold(key, held)

    def _hold(self, key: str, held: frozenset[Hold]) -> bool:
        before = self._held.pop(key, frozenset())
        if held:
            self._held[key] = held
        self._devices.hold(held - before, 1)
        self._devices.hold(before - held, -1)
        return bool(before - held)


def _is_newer(a: ResourceClaim, b: ResourceClaim) -> bool:
    """Files need not have versions, and an offline write is seen before it is answered."""
    first, second = a.metadata.resource_version, b.metadata.resource_version
    return first.isdecimal() and second.isdecimal() and int(first) > int(second)
