"""Runs of like pods, for which the plugins that judge each node alone need not be asked pod by pod.

To judge all nodes costs little more than to judge one. So those plugins are asked how the nodes stand now and with one
more such pod, and each placement copies one node's total. All other plugins are asked about each pod as usual.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from moorage.cluster.arrays import Floats, Ints
from moorage.cluster.cluster import Cluster
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.cache import AnswerCache, PluginCall
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Filter, PreScore, Score
from moorage.objects.quantity import MAX_AMOUNT
from moorage.objects.requests import Amounts

WORTHWHILE = 6
"""So many like pods in a row start a run, and so many more repay the start."""
_MOST_PATIENCE = 1024
_REFUSED = -1


class Scorer(NamedTuple):
    plugin: Score
    weight: int
    call: PluginCall

    @property
    def by_requests(self) -> bool:
        """Whether a node's weighted score follows from its requests, whichever other nodes are feasible."""
        plugin = self.plugin
        unscaled = plugin.scores_in_range and type(plugin).normalize is Score.normalize
        return self.call.cached and plugin.scores_by_requests and unscaled and not isinstance(plugin, PreScore)


class _WithOneMore(Nodes):
    def __init__(self, cluster: Cluster, rows: Ints | int | None, load: Amounts) -> None:
        super().__init__(cluster, rows)
        self._load = load

    def requested(self, resource: str) -> Ints:
        return np.minimum(super().requested(resource) + min(self._load.get(resource, 0), MAX_AMOUNT), MAX_AMOUNT)

    def all_have_free(self, resource: str, amount: int) -> bool:
        return super().all_have_free(resource, amount + self._load.get(resource, 0))


class Run:
    """How the nodes stand for one kind of pod. It lasts while nothing happens to them but that such pods arrive."""

    def __init__(
        self,
        cluster: Cluster,
        cache: AnswerCache,
        pod: PodInfo,
        filters: Sequence[PluginCall],
        scorers: Sequence[Scorer],
    ) -> None:
        self._cluster, self._table, self._pod, self._load = cluster, cluster.nodes, pod, pod.shape.load
        self._positions = (cluster.nodes.node_log.position, cluster.nodes.pod_log.position)
        self.filters: list[PluginCall] = []
        self.scorers: list[Scorer] = []
        """These two are still to be asked about each pod."""
        self._own_filters: list[PluginCall] = []
        self._own_scorers: list[Scorer] = []
        nodes, fixed = Nodes(cluster), []
        self._allowed = nodes.exists
        for call in filters:
            if call.ignores_pods:
                self._allowed &= np.logical_not(cache.answer(call, pod, nodes))
                fixed.append(call)
            else:
                by_requests = call.cached and isinstance(call.plugin, Filter) and call.plugin.filters_by_requests
                (self._own_filters if by_requests else self.filters).append(call)
        for scorer in scorers:
            plugin, _, call = scorer
            trusted = call.ignores_pods and plugin.scores_in_range and not isinstance(plugin, PreScore)
            if trusted and not isinstance(cache.answer(call, pod, nodes), np.ndarray):  # the same on every node
                fixed.append(call)
            else:
                (self._own_scorers if scorer.by_requests else self.scorers).append(scorer)
        spared = (*fixed, *self._own_filters, *(scorer.call for scorer in self._own_scorers))
        self._key_makers = [plugin.key for plugin in dict.fromkeys(call.plugin for call in spared)]
        self._keys = [key(pod) for key in self._key_makers]
        self.totals = self._judged(nodes)
        """By row, the weighted scores of the scorers that are spared."""
        self.fits = self.totals != _REFUSED
        """By row, whether the filters that are spared pass. Both arrays change as the run goes on."""
        self._feasible: Nodes | None = None
        self.length = 0
        self._ahead = self._judged(_WithOneMore(cluster, None, self._load))
        self._used: set[int] = set()
        """The rows that have got their one more pod, so that `_ahead` is of no use for them."""
        self._best: list[int] = []

    def takes(self, pod: PodInfo) -> bool:
        """Whether the pod is of the run's kind and the run still holds. If so, the run is brought up to date."""
        table, (nodes_at, pods_at) = self._table, self._positions
        if table.node_log.position != nodes_at or table.size != len(self.totals) or pod.shape.load != self._load:
            return False
        if [key(pod) for key in self._key_makers] != self._keys or None in self._keys:
            return False
        if table.pod_log.position == pods_at:
            return True
        row, load = table.latest_load
        if table.pod_log.position != pods_at + 1 or load != self._load or row in self._used:
            return False
        self._positions = (nodes_at, pods_at + 1)
        self._add_pod(row)
        return True

    def feasible(self) -> Nodes:
        if self._feasible is None:
            self._feasible = Nodes.where(self._cluster, self.fits)
        return self._feasible

    def best(self) -> list[int]:
        """The rows with the highest total, in order."""
        if not self._best:
            self._best = (self.totals == self.totals.max()).nonzero()[0].tolist()
        return self._best

    def expect_pod(self, row: int) -> None:
        """Call it with the row that is chosen, before the pod is placed there."""
        if row in self._used:
            rows = row if len(self._used) == 1 else np.fromiter(self._used, np.int64)
            nodes = _WithOneMore(self._cluster, rows, self._load)
            self._ahead[nodes.index] = self._judged(nodes)
            self._used.clear()

    def _add_pod(self, row: int) -> None:
        self.length += 1
        self._used.add(row)
        was, total = self.totals.item(row), self._ahead.item(row)
        if total == was:
            return
        self.totals[row] = total
        if _REFUSED in (was, total):
            self.fits[row], self._feasible = total != _REFUSED, None
        best = self._best
        position = bisect_left(best, row)
        if best[position : position + 1] != [row]:
            best.clear()
        elif total > was:
            best[:] = [row]
        else:
            del best[position]

    def _judged(self, nodes: Nodes) -> Floats:
        totals, refused = np.zeros(len(nodes)), ~self._allowed[nodes.index]
        for call in self._own_filters:
            refused |= call.ask(self._pod, nodes)
        for _, weight, call in self._own_scorers:
            if (scores := call.ask(self._pod, nodes)) is not None:
                totals += scores * weight
        totals[refused] = _REFUSED
        return totals


class Runs:
    """Notices when like pods come in a row, and keeps their run."""

    def __init__(
        self, cluster: Cluster, cache: AnswerCache, filters: Sequence[PluginCall], scorers: Sequence[Scorer]
    ) -> None:
        self._cluster, self._cache, self._filters, self._scorers = cluster, cache, filters, scorers
        self._run: Run | None = None
        self._latest: tuple[Hashable, int] = (None, 0)
        """The last pod's requests, and where the log of pods stands if it alone has been placed since."""
        self._streak, self._patience = 0, WORTHWHILE

    def of(self, pod: PodInfo) -> Run | None:
        try:
            return self._run if self._run and self._run.takes(pod) else self._start(pod)
        except BaseException as error:  # the plugin will fail again on the usual path, which knows how to say so
            raise_if_interrupt(error)
            self._run = None
            return None

    def _start(self, pod: PodInfo) -> Run | None:
        if self._run:  # where runs are short, one is started ever more rarely
            repaid = self._run.length >= WORTHWHILE
            self._run, self._patience = None, WORTHWHILE if repaid else min(2 * self._patience, _MOST_PATIENCE)
        requests, position = pod.shape.requests_key, self._cluster.nodes.pod_log.position
        self._streak = self._streak + 1 if self._latest == (requests, position) else 0
        self._latest = (requests, position + 1)
        if self._streak < self._patience:
            return None
        self._streak, self._run = 0, Run(self._cluster, self._cache, pod, self._filters, self._scorers)
        return self._run
