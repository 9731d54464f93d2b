"""Node-local answers, kept per plugin and key, and brought up to date from the logs of changed rows."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from moorage.cluster.changes import PodChange
from moorage.cluster.cluster import Cluster
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.plugin import Plugin

P = TypeVar("P", bound=Plugin)

_ENTRY_BYTES = 2048  # what an entry is charged beyond its array, so that small ones are bounded too
_BYTES_PER_NODE = 3200  # room for 400 arrays of scores
_LEAST_BYTES = 4 << 20


class _Entry:
    __slots__ = ("answer", "bytes", "node_position", "pod_position", "size")

    def __init__(self, answer: Any, size: int, node_position: int, pod_position: int) -> None:
        self.answer = answer
        self.bytes = _ENTRY_BYTES + getattr(answer, "nbytes", 0)
        self.size = size
        self.node_position = node_position
        self.pod_position = pod_position


class AnswerCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._bytes = 0

    def answer(self, ask: Callable[[P, PodInfo, Nodes], Any], plugin: P, pod: PodInfo, key: Hashable) -> Any:
        """What `ask` says of all rows: an array that the caller must not change, or one value for all."""
        table, name = self._table, (ask, plugin, key)
        entry = self._entries.get(name)
        if entry is not None:
            self._entries.move_to_end(name)
            pods_moved = entry.pod_position != table.pod_log.position and _reads_pods(type(plugin))
            current = not pods_moved and entry.node_position == table.node_log.position
            if entry.size == table.size and (current or self._refresh(entry, ask, plugin, pod, pods_moved)):
                return entry.answer
            self._bytes -= self._entries.pop(name).bytes
        answer = ask(plugin, pod, Nodes(self._cluster))
        if isinstance(answer, np.ndarray) and answer.base is not None:
            answer = answer.copy()  # it may be a view of a column, and refreshing writes into it
        entry = self._entries[name] = _Entry(answer, table.size, table.node_log.position, table.pod_log.position)
        self._bytes += entry.bytes
        while self._bytes > max(_LEAST_BYTES, _BYTES_PER_NODE * table.size):
            self._bytes -= self._entries.popitem(last=False)[1].bytes
        return answer

    def _refresh(
        self, entry: _Entry, ask: Callable[[P, PodInfo, Nodes], Any], plugin: P, pod: PodInfo, pods_moved: bool
    ) -> bool:
        """Redoes the changed rows. False when the whole answer is better redone."""
        table = self._table
        nodes_changed = table.node_log.since(entry.node_position)
        pods_changed = table.pod_log.since(entry.pod_position) if pods_moved else []
        if nodes_changed is None or pods_changed is None or not isinstance(entry.answer, np.ndarray):
            return False
        rows = nodes_changed + pods_changed
        if len(rows) > max(table.size // 4, 2):
            return False
        nodes = Nodes(self._cluster, rows[0] if len(rows) == 1 else np.array(rows))
        fresh = ask(plugin, pod, nodes)
        if fresh is None and entry.answer.dtype != np.bool_:
            return False
        entry.answer[nodes.index] = False if fresh is None else fresh
        entry.node_position, entry.pod_position = table.node_log.position, table.pod_log.position
        return True


@cache
def cacheable(kind: type[Plugin]) -> bool:
    """Only nodes and their pods are in the logs, so a plugin that reads other kinds is asked afresh."""
    return kind.node_local and kind.reads is not None and not any(isinstance(change, type) for change in kind.reads)


@cache
def _reads_pods(kind: type[Plugin]) -> bool:
    return any(isinstance(change, PodChange) for change in kind.reads or ())
