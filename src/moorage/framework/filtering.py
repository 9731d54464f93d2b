"""Runs a profile's filters: quickly, for which nodes fit; and again, only when asked, for why the rest do not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.delta import NO_SLOTS, Delta
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.cache import cacheable
from moorage.framework.plugin import Filter
from moorage.framework.profile import Profile
from moorage.framework.results import Diagnosis, PluginError, Rejection, Unschedulable


@dataclass(slots=True)
class PreFiltered:
    plugins: list[str]
    """Those that refused the pod or narrowed its nodes."""
    refusal: Unschedulable | None = None
    names: set[str] | None = None

    @property
    def outside_reason(self) -> str:
        return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(self.plugins))}]"


def pre_filter(profile: Profile, pod: PodInfo) -> PreFiltered:
    result = PreFiltered([])
    for plugin in profile.pre_filter:
        try:
            answer = plugin.pre_filter(pod)
            if answer is None:
                continue
            if not isinstance(answer, Unschedulable):
                result.names = set(answer) if result.names is None else result.names & answer
        except Exception as error:
            raise PluginError(plugin.name, "PreFilter", error) from error
        result.plugins.append(plugin.name)
        if isinstance(answer, Unschedulable):
            result.refusal = answer
        elif not result.names:
            several = len(result.plugins) > 1
            reason = (
                f"{result.outside_reason} simultaneously" if several else f"node(s) didn't satisfy plugin {plugin.name}"
            )
            result.refusal = Unschedulable(reason)
        if result.refusal and not result.refusal.resolvable:
            break
    return result


def feasible(profile: Profile, pod: PodInfo) -> Mask:
    """By row, the nodes that can take the pod."""
    cluster, nodes = profile.cluster, Nodes(profile.cluster)
    narrowed = pre_filter(profile, pod)
    if narrowed.refusal:
        return nodes.full(False)
    refused = ~nodes.exists if cluster.nodes.count < len(nodes) else nodes.full(False)
    if narrowed.names is not None:
        refused |= ~nodes.named(*narrowed.names)
    for plugin in profile.filter:
        try:
            key = plugin.key(pod) if cacheable(type(plugin)) else None
            mask = _refused(plugin, pod, nodes) if key is None else profile.cache.answer(_refused, plugin, pod, key)
            if mask is not None:
                refused |= mask
        except Exception as error:
            if refused.all():  # as upstream, where a filter sees only the nodes that those before it passed
                break
            raise PluginError(plugin.name, "Filter", error) from error
    if cluster.pods.nominated and (delta := nominated_delta(profile, pod)):
        rows = np.unique(delta.rows)
        rows = rows[~refused[rows]]
        refused[rows] = ~passing(profile, pod, Nodes(cluster, rows, delta))
    return ~refused


def passing(profile: Profile, pod: PodInfo, nodes: Nodes) -> Mask:
    """One pass of the filters over any view, uncached."""
    left = nodes.full(True)
    for plugin in profile.filter:
        if not left.any():
            break
        for rejection in rejections(plugin, pod, nodes):
            left &= ~rejection.nodes
    return left


def nominated_delta(profile: Profile, pod: PodInfo, removed: Ints = NO_SLOTS) -> Delta | None:
    """The nominated pods that `pod` must leave room for, if there are any."""
    pods = profile.cluster.pods
    added = pods.nominated_against(pod) if pods.nominated else NO_SLOTS
    return Delta(profile.cluster, added, removed) if len(added) else None


def views(profile: Profile, pod: PodInfo, rows: Ints | None = None, removed: Ints = NO_SLOTS) -> Iterator[Nodes]:
    """A node must pass with its nominated pods, and also without: they may never arrive."""
    if delta := nominated_delta(profile, pod, removed):
        yield Nodes(profile.cluster, rows, delta)
    yield Nodes(profile.cluster, rows, Delta(profile.cluster, removed=removed) if len(removed) else None)


def diagnose(profile: Profile, pod: PodInfo) -> Diagnosis:
    nodes = Nodes(profile.cluster)
    narrowed = pre_filter(profile, pod)
    diagnosis = Diagnosis(profile.cluster.nodes.count, nodes.exists, nodes.full(False), rejectors=set(narrowed.plugins))
    if narrowed.refusal:
        diagnosis.refusal = narrowed.refusal
        diagnosis.feasible, diagnosis.resolvable = nodes.full(False), nodes.exists & narrowed.refusal.resolvable
        return diagnosis
    if narrowed.names is not None:
        diagnosis.feasible &= nodes.named(*narrowed.names)
        diagnosis.reasons[narrowed.outside_reason] = diagnosis.node_count - int(diagnosis.feasible.sum())
    for view in views(profile, pod):
        attribute(profile, pod, view, diagnosis)
    return diagnosis


def attribute(profile: Profile, pod: PodInfo, nodes: Nodes, diagnosis: Diagnosis) -> None:
    """Takes the nodes that fail out of `diagnosis.feasible`, each with the reasons of its first failing filter."""
    left = diagnosis.feasible
    for plugin in profile.filter:
        if not left.any():
            return
        reached, incurable = left.copy(), nodes.full(False)
        for rejection in rejections(plugin, pod, nodes):
            hit = rejection.nodes & (reached if plugin.reports_all else left)
            if count := np.count_nonzero(hit):
                diagnosis.reasons[rejection.reason] += int(count)
                diagnosis.rejectors.add(plugin.name)
                incurable |= hit & np.logical_not(rejection.resolvable)
                left &= ~hit
                diagnosis.resolvable |= hit
                diagnosis.resolvable &= ~incurable


def rejections(plugin: Filter, pod: PodInfo, nodes: Nodes) -> list[Rejection]:
    try:
        return [_checked(rejection, nodes) for rejection in plugin.filter(pod, nodes)]
    except Exception as error:
        raise PluginError(plugin.name, "Filter", error) from error


def _refused(plugin: Filter, pod: PodInfo, nodes: Nodes) -> Mask | None:
    refused = None
    for rejection in plugin.filter(pod, nodes):
        mask = _checked(rejection, nodes).nodes
        refused = mask.copy() if refused is None else refused | mask
    return refused


def _checked(rejection: Rejection, nodes: Nodes) -> Rejection:
    mask = rejection.nodes
    if getattr(mask, "dtype", None) != np.bool_ or mask.shape != (len(nodes),):
        raise TypeError("a Rejection needs a boolean array with one entry per node")
    return rejection
