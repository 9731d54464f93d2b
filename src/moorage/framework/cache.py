"""Node-local answers, kept per plugin and key, and brought up to date from the logs of changed rows."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from moorage.cluster.changes import PodChange
from moorage.cluster.cluster import Cluster
from moorage.cluster.delta import Delta
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.plugin import Plugin

_ENTRY_BYTES = 1024  # what an entry is charged beyond its array, so that small ones are bounded too
_BYTES_PER_NODE = 3200  # room for 400 arrays of scores
_LEAST_BYTES = 4 << 20


class PluginCall:
    """A plugin's filter or score, as a function of a pod and some nodes: an array, or one value for them all."""

    __slots__ = ("ask", "cached", "ignores_pods", "latest", "plugin", "reads_pods")

    def __init__(self, plugin: Plugin, ask: Callable[[PodInfo, Nodes], Any]) -> None:
        self.plugin = plugin
        self.ask = ask
        reads = plugin.reads
        # Only nodes and their pods are in the logs, so a plugin that reads other kinds is asked afresh.
        self.cached = plugin.node_local and reads is not None and not any(isinstance(c, type) for c in reads)
        self.reads_pods = reads is None or any(isinstance(change, PodChange) for change in reads)
        self.ignores_pods = self.cached and not self.reads_pods
        """Its answer for a key holds until a node changes, wherever pods are placed."""
        self.latest: tuple[tuple[Hashable, int] | None, Any] = (None, None)
        """A key and a position in the nodes' log, with the answer then, if that held for all nodes and any pods."""


class _CachedAnswer:
    __slots__ = ("answer", "bytes", "node_position", "pod_position", "size")

    def __init__(self, answer: Any, size: int, node_position: int, pod_position: int) -> None:
        self.answer = answer
        self.bytes = _ENTRY_BYTES + getattr(answer, "nbytes", 0)
        self.size = size
        self.node_position = node_position
        self.pod_position = pod_position


_ASKED_ONCE = _CachedAnswer(None, -1, -1, -1)


class AnswerCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._entries: OrderedDict[Hashable, _CachedAnswer] = OrderedDict()
        self._bytes = 0
        self._changed: tuple[tuple[int, ...], Nodes | None] = ((), None)
        self._nominated: tuple[tuple[object, ...], Delta | None] = ((), None)

    def answer(self, call: PluginCall, pod: PodInfo, nodes: Nodes) -> Any:
        """What `call.ask` says of the nodes. The caller must not change it."""
        if not call.cached or (nodes.delta is not None and call.reads_pods):
            return call.ask(pod, nodes)
        key = call.plugin.key(pod)
        if key is None:
            return call.ask(pod, nodes)
        table = self._table
        if not call.reads_pods and call.latest[0] == (key, table.node_log.position):
            return call.latest[1]
        name = (call, key)
        entry = self._entries.get(name)
        if entry is None:  # many keys never come again, and their arrays would push out those that do
            self._store(name, _ASKED_ONCE)
            return call.ask(pod, nodes)
        current = entry.node_position == table.node_log.position and (
            not call.reads_pods or entry.pod_position == table.pod_log.position
        )
        if entry.size == table.size and (current or self._refresh(entry, call, pod)):
            self._entries.move_to_end(name)
        else:
            entry = self._redo(name, call, pod)
        answer = entry.answer
        if isinstance(answer, np.ndarray):
            return answer[nodes.index]
        call.latest = ((key, table.node_log.position), answer)
        return answer

    def nominated_against(self, pod: PodInfo) -> Delta | None:
        """The nominated pods that `pod` must leave room for, if any. One pod after another mostly has the same."""
        pods = self._cluster.pods
        question = (pods.nominations_changed, self._table.size, pod.priority, pod.key in pods.nominated and pod.key)
        if self._nominated[0] != question:
            slots = pods.nominated_against(pod)
            self._nominated = (question, Delta(self._cluster, slots) if len(slots) else None)
        return self._nominated[1]

    def _redo(self, name: Hashable, call: PluginCall, pod: PodInfo) -> _CachedAnswer:
        table, answer = self._table, call.ask(pod, Nodes(self._cluster))
        if isinstance(answer, np.ndarray):
            refuses_none = answer.dtype == np.bool_ and not call.reads_pods and not answer.any()
            # A copy, since refreshing writes into it and the plugin may have handed out a column.
            answer = False if refuses_none else answer.copy()
        entry = _CachedAnswer(answer, table.size, table.node_log.position, table.pod_log.position)
        self._bytes -= self._entries.pop(name).bytes
        self._store(name, entry)
        return entry

    def _store(self, name: Hashable, entry: _CachedAnswer) -> None:
        self._entries[name] = entry
        self._bytes += entry.bytes
        while self._bytes > _LEAST_BYTES and self._bytes > _BYTES_PER_NODE * self._table.size:
            self._bytes -= self._entries.popitem(last=False)[1].bytes

    def _refresh(self, entry: _CachedAnswer, call: PluginCall, pod: PodInfo) -> bool:
        """Redoes the changed rows. False when the whole answer is better redone."""
        table, answer = self._table, entry.answer
        now = (table.node_log.position, table.pod_log.position)
        nodes = self._changed_since((entry.node_position, entry.pod_position if call.reads_pods else now[1]), now)
        if nodes is None:
            return False
        fresh = call.ask(pod, nodes)
        if not isinstance(answer, np.ndarray):  # one value for all nodes, which holds if the changed ones share it
            if fresh is not answer and (answer is not False or np.any(fresh)):
                return False
        elif fresh is None or getattr(fresh, "dtype", answer.dtype) != answer.dtype:
            return False
        else:
            answer[nodes.index] = fresh
        entry.node_position, entry.pod_position = now
        return True

    def _changed_since(self, then: tuple[int, int], now: tuple[int, int]) -> Nodes | None:
        """The changed rows, if they are known and few. One pod's calls mostly share them."""
        if self._changed[0] != then + now:
            table, nodes = self._table, None
            by_node, by_pod = table.node_log.since(then[0]), table.pod_log.since(then[1])
            if by_node is not None and by_pod is not None and len(rows := by_node + by_pod) <= table.size // 4 + 2:
                nodes = Nodes(self._cluster, rows[0] if len(rows) == 1 else np.frombuffer(rows, np.int64))
            self._changed = (then + now, nodes)
        return self._changed[1]
