"""Pods that wait for the cluster to change, in buckets that their rejectors cannot tell apart."""

from collections.abc import Hashable, Iterator, Sequence, Set
from functools import cache, partial
from typing import TypeVar

import msgspec

from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.journal import Journal
from moorage.cluster.selector_index import SelectorIndex
from moorage.cluster.shape import PodInfo
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.waking import WakeCheck, screening_filters
from moorage.framework.events import Change
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Plugin, PreFilter
from moorage.objects.selectors import Selector

K = TypeVar("K")
V = TypeVar("V")


class _Bucket(msgspec.Struct, eq=False):
    key: Hashable
    screen: Hashable
    """Equal for buckets that can use the same nodes, as far as the screening filters can tell."""
    listens: frozenset[Change | None]
    """None stands for every change."""
    only_node: str
    """If not empty, what happens on other nodes cannot help these pods, as with a DaemonSet's."""
    awaited: list[Selector]
    """These stand in for `PodChange.ADDED`, if only the arrival of certain pods can help."""
    entries: dict[QueuedPod, str] = msgspec.field(default_factory=dict)
    """Each with its nominated node, if it has one."""
    by_nomination: dict[str, dict[QueuedPod, None]] = msgspec.field(default_factory=dict)

    @property
    def subjects(self) -> list[tuple[Change | None, str]]:
        return [(change, "" if isinstance(change, type) else self.only_node) for change in self.listens]

    @property
    def sample(self) -> QueuedPod:
        return next(iter(self.entries))

    def woken(self, check: WakeCheck) -> list[tuple[QueuedPod, str]]:
        """An event means more to the pods that are nominated for its node, so they are asked apart from the rest."""
        node, woken = check.event.node, []
        nominees = self.by_nomination.get(node) if node else None
        if nominees and (waker := check.waker(next(iter(nominees)))):
            woken += [(entry, waker) for entry in nominees]
        for others in self.by_nomination.values():
            if others is not nominees:
                if waker := check.waker(next(iter(others))):
                    woken += [(entry, waker) for entry in self.entries if not nominees or entry not in nominees]
                break
        return woken


class Parking:
    """An event costs one round of hints per listening bucket, however many pods the buckets hold."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.bucket_of: dict[QueuedPod, _Bucket] = {}
        self._buckets: dict[Hashable, _Bucket] = {}
        self._listening: dict[tuple[Change | None, str], dict[_Bucket, None]] = {}
        """By change, and by the only node that matters, if one does."""
        self._by_screen: dict[str, dict[Hashable, dict[_Bucket, None]]] = {}
        """By the only node that matters, and then by `_Bucket.screen`."""
        self._awaiting: SelectorIndex[tuple[_Bucket, Selector]] = SelectorIndex()

    def __bool__(self) -> bool:
        return bool(self._buckets or self._listening or self._by_screen or self._awaiting)

    def add(self, entry: QueuedPod) -> None:
        screen = likeness(entry, screening_filters(entry))
        key = (screen, likeness(entry, entry.rejectors), entry.pod.priority, entry.state)
        bucket = self._buckets.get(key) or _new_bucket(key, screen, entry)
        self._join(bucket, entry, entry.profile.cluster.nominated_node(entry.pod.key))

    def _join(self, bucket: _Bucket, entry: QueuedPod, node: str) -> None:
        self._journal.on_rollback(partial(self.discard, entry))
        if not bucket.entries:
            self._buckets[bucket.key] = bucket
            self._by_screen.setdefault(bucket.only_node, {}).setdefault(bucket.screen, {})[bucket] = None
            for subject in bucket.subjects:
                self._listening.setdefault(subject, {})[bucket] = None
            for selector in bucket.awaited:
                self._awaiting.add((bucket, selector), selector)
        bucket.entries[entry] = node
        bucket.by_nomination.setdefault(node, {})[entry] = None
        self.bucket_of[entry] = bucket

    def discard(self, entry: QueuedPod) -> None:
        bucket = self.bucket_of.pop(entry, None)
        if bucket is None:
            return
        self._journal.on_rollback(partial(self._join, bucket, entry, bucket.entries[entry]))
        unlist(bucket.by_nomination, bucket.entries.pop(entry), entry)
        if not bucket.entries:
            del self._buckets[bucket.key]
            unlist(self._by_screen[bucket.only_node], bucket.screen, bucket)
            if not self._by_screen[bucket.only_node]:
                del self._by_screen[bucket.only_node]
            for subject in bucket.subjects:
                unlist(self._listening, subject, bucket)
            for selector in bucket.awaited:
                self._awaiting.discard((bucket, selector))

    def woken(self, check: WakeCheck) -> Iterator[tuple[QueuedPod, str]]:
        """Each pod that the event wakes, with the plugin that says so. The caller moves them."""
        buckets: dict[_Bucket, None] = {}
        changes = _in_order(frozenset(check.event.changes))
        for node in ("", check.event.node) if check.event.node in self._by_screen else ("",):
            for change in changes:
                if listening := self._listening.get((change, node)):
                    buckets |= listening
            for alike in self._by_screen.get(node, {}).values() if check.updates_node else ():
                if check.opens_node(next(iter(alike)).sample):
                    buckets |= alike
        if PodChange.ADDED in changes and isinstance(placed := check.event.new, PodInfo):
            for bucket, _ in self._awaiting.matching(placed.shape.tags):
                buckets[bucket] = None
        for bucket in buckets:
            yield from bucket.woken(check)


@cache
def _in_order(changes: frozenset[Change]) -> tuple[Change | None, ...]:
    """The same order in every process. None stands for every change."""
    return None, *sorted(changes, key=str)


def likeness(entry: QueuedPod, plugins: Sequence[Plugin]) -> Hashable:
    """Equal for pods that none of the plugins can tell apart."""
    try:
        keys = tuple(plugin.key(entry.pod) for plugin in plugins)
        hash(keys)
    except BaseException as error:  # the pod is then simply like no other
        raise_if_interrupt(error)
        return entry
    return entry if None in keys else (tuple(plugins), keys)


def _new_bucket(key: Hashable, screen: Hashable, entry: QueuedPod) -> _Bucket:
    listens, awaited = _listens(entry), _awaited(entry)
    if awaited is not None:
        listens -= {PodChange.ADDED}
    return _Bucket(key, screen, listens, _only_node(entry), awaited or [])


def _awaited(entry: QueuedPod) -> list[Selector] | None:
    """None if the arrival of any pod may help."""
    awaited: list[Selector] = []
    for plugin in entry.rejectors:
        if plugin.reads is None or PodChange.ADDED in plugin.reads:
            if not plugin.awaited_pods or (selectors := plugin.awaited_pods(entry.pod)) is None:
                return None
            awaited += selectors
    return awaited


def _listens(entry: QueuedPod) -> frozenset[Change | None]:
    if any(plugin.reads is None for plugin in entry.rejectors):
        return frozenset({None})
    declared = frozenset(change for plugin in entry.rejectors for change in plugin.reads or ())
    return declared if entry.state == "gated" else declared | {NodeChange.ADDED}


def _only_node(entry: QueuedPod) -> str:
    if entry.state == "gated" or not all(plugin.node_local and plugin.reads is not None for plugin in entry.rejectors):
        return ""
    for plugin in screening_filters(entry):
        try:
            names = (
                plugin.pre_filter(entry.pod) if plugin in entry.rejectors and isinstance(plugin, PreFilter) else None
            )
        except BaseException as error:  # its next attempt will report it
            raise_if_interrupt(error)
            continue
        if isinstance(names, Set) and len(names) == 1:
            return min(names)
    return ""


def unlist(index: dict[K, dict[V, None]], key: K, member: V) -> None:
    del index[key][member]
    if not index[key]:
        del index[key]
