"""Pods that wait for the cluster to change, in groups that their rejectors cannot tell apart."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from moorage.cluster.changes import NodeChange
from moorage.cluster.nodes import Nodes
from moorage.engine.entry import Entry
from moorage.framework.events import Change, ClusterEvent
from moorage.framework.filtering import rejections
from moorage.framework.plugin import Filter, Plugin
from moorage.framework.results import PluginError

_ARRIVAL = frozenset({NodeChange.ADDED})
_SCREENED = frozenset({NodeChange.LABELS, NodeChange.TAINTS, NodeChange.CONDITIONS, NodeChange.ANNOTATIONS})


def woken_by(entry: Entry, event: ClusterEvent, withheld: set[str]) -> str | None:
    """The rejector that wants the pod tried again after the event, if any.

    A node that the pod plainly cannot use wakes nobody, and is noted in `withheld`. When it becomes usable it is
    announced as a new node, so that neither a missing declaration nor a hint comparing old with new can lose it.
    """
    screened = _screens(entry) and any(isinstance(change, NodeChange) for change in event.changes)
    if screened and event.new is None:
        withheld.discard(event.node)
    elif screened and event.node in withheld:
        event = ClusterEvent(_ARRIVAL, None, event.new, event.node)
    interested = [plugin for plugin in entry.rejectors if _reads(plugin, event)]
    if screened and interested and event.new is not None:
        if not _usable(entry, event.node):
            withheld.add(event.node)
            return None
        withheld.discard(event.node)
    for plugin in interested:
        try:
            if plugin.hint(entry.pod, event):
                return plugin.name
        except Exception:  # a broken hint must not strand the pod
            return plugin.name
    return None


def _reads(plugin: Plugin, event: ClusterEvent) -> bool:
    return plugin.reads is None or NodeChange.ADDED in event.changes or not plugin.reads.isdisjoint(event.changes)


def _screens(entry: Entry) -> bool:
    """To any other rejector even an unusable node matters: it changes spread domains, for one."""
    return all(plugin.node_local for plugin in entry.rejectors)


def _screening(entry: Entry) -> list[Filter]:
    return [plugin for plugin in entry.profile.filter if plugin.screens_events]


def _usable(entry: Entry, name: str) -> bool:
    cluster = entry.profile.cluster
    if cluster.nodes.get(name) is None:
        return False
    node = Nodes(cluster, cluster.nodes.row_of[name])
    try:
        return not any(r.nodes[0] for plugin in _screening(entry) for r in rejections(plugin, entry.pod, node))
    except PluginError:
        return True


@dataclass(slots=True, eq=False)
class _Group:
    key: Hashable
    listens: frozenset[Change | None]
    """None stands for every change."""
    entries: dict[Entry, None] = field(default_factory=dict)
    withheld: set[str] = field(default_factory=set)


class Parking:
    """An event costs one round of hints per listening group, however many pods the groups hold."""

    def __init__(self) -> None:
        self.group_of: dict[Entry, _Group] = {}
        self._groups: dict[Hashable, _Group] = {}
        self._listening: dict[Change | None, dict[_Group, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._groups or self._listening)

    def add(self, entry: Entry, withheld: set[str]) -> None:
        key = _group_key(entry)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _Group(key, _listens(entry))
            for change in group.listens:
                self._listening.setdefault(change, {})[group] = None
        group.entries[entry] = None
        group.withheld |= withheld
        self.group_of[entry] = group

    def discard(self, entry: Entry) -> None:
        group = self.group_of.pop(entry, None)
        if group is None:
            return
        del group.entries[entry]
        if not group.entries:
            del self._groups[group.key]
            for change in group.listens:
                del self._listening[change][group]
                if not self._listening[change]:
                    del self._listening[change]

    def woken(self, event: ClusterEvent) -> Iterator[tuple[Entry, str]]:
        """Each pod that the event wakes, with the plugin that says so. The caller moves them."""
        groups: dict[_Group, None] = {}
        for change in (None, *sorted(event.changes, key=str)):
            groups |= self._listening.get(change, {})
        for group in groups:
            if group.entries and (hint := woken_by(next(iter(group.entries)), event, group.withheld)):
                yield from ((entry, hint) for entry in list(group.entries))


def _group_key(entry: Entry) -> Hashable:
    try:
        keys = tuple(plugin.key(entry.pod) for plugin in (*entry.rejectors, *_screening(entry)))
        hash(keys)
    except Exception:  # the next attempt reports it
        return entry
    return entry if None in keys else (tuple(entry.rejectors), entry.pod.priority, keys)


def _listens(entry: Entry) -> frozenset[Change | None]:
    if any(plugin.reads is None for plugin in entry.rejectors):
        return frozenset({None})
    declared = frozenset(change for plugin in entry.rejectors for change in plugin.reads or ())
    return declared | _ARRIVAL | ({*_SCREENED, NodeChange.REMOVED} if _screens(entry) else set())
