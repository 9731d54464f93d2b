"""Runs a profile's filters: quickly, for which nodes fit; and again, only when asked, for why the rest do not."""

from collections.abc import Iterator

import msgspec
import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.delta import NO_SLOTS, Delta
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.cache import PluginCall
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Filter
from moorage.framework.profile import Profile
from moorage.framework.reasons import Code, because
from moorage.framework.results import Diagnosis, PluginError, Rejection, Unschedulable
from moorage.framework.runs import Run
from moorage.framework.victims import nominated_against
from moorage.framework.wording import as_worded_in


class PreFiltered(msgspec.Struct):
    plugins: list[str]
    """Those that refused the pod or narrowed its nodes."""
    refusal: Unschedulable | None = None
    names: set[str] | None = None


def pre_filter(profile: Profile, pod: PodInfo) -> PreFiltered:
    result = PreFiltered([])
    for plugin in profile.concerned[pod.features].pre_filter:
        try:
            answer = plugin.pre_filter(pod)
            if answer is None:
                continue
            if not isinstance(answer, Unschedulable):
                result.names = set(answer) if result.names is None else result.names & answer
        except BaseException as error:
            raise PluginError(plugin.name, "PreFilter", error) from error
        result.plugins.append(plugin.name)
        if isinstance(answer, Unschedulable):
            result.refusal = answer
        elif not result.names:
            code = Code.NONE_NAMED_BY_ALL if len(result.plugins) > 1 else Code.NONE_NAMED
            result.refusal = Unschedulable(because(code, *sorted(result.plugins)))
        if result.refusal and not result.refusal.resolvable:
            break
    return result


def feasible(profile: Profile, pod: PodInfo, preferred: int | None = None) -> Mask:
    """By row, the nodes that can take the pod. If the row `preferred` is one, the others may be left out."""
    return _feasible(profile, pod, pre_filter(profile, pod), preferred, None)


def feasible_in_run(profile: Profile, pod: PodInfo, preferred: int | None = None) -> tuple[Mask, Run | None]:
    """As `feasible`, with the pod's run if it has one. The mask is then `run.fits` itself unless that is narrowed."""
    narrowed = pre_filter(profile, pod)  # first, since a run asks filters, which may rest on what their PreFilter found
    run = None if narrowed.refusal else profile.concerned[pod.features].runs.of(pod)
    return _feasible(profile, pod, narrowed, preferred, run), run


def _feasible(profile: Profile, pod: PodInfo, narrowed: PreFiltered, preferred: int | None, run: Run | None) -> Mask:
    cluster, nodes = profile.cluster, Nodes(profile.cluster)
    if narrowed.refusal:
        return nodes.full(False)
    if run is not None:
        fits = run.fits
    else:
        fits = nodes.exists if cluster.nodes.count < cluster.nodes.size else nodes.full(True)
    if narrowed.names is not None:
        fits = fits & nodes.named(*narrowed.names)
    fits = _filtered(profile, pod, nodes, fits, run.filters if run else None)
    if preferred is not None and fits[preferred] and not _is_contested(profile, pod, preferred):
        alone = nodes.full(False)
        alone[preferred] = True
        return alone
    if cluster.pods.nominated and (delta := nominees_against(profile, pod)):
        contested = nodes.full(False)
        contested[delta.rows] = True
        if len(rows := (contested & fits).nonzero()[0]):
            fits = fits.copy()
            fits[rows] = still_passing(profile, pod, Nodes(cluster, rows, delta))
    return fits


def nominees_against(profile: Profile, pod: PodInfo) -> Delta | None:
    return nominated_delta(profile, pod) if profile.choose_victims else profile.cache.nominated_against(pod)


def _is_contested(profile: Profile, pod: PodInfo, row: int) -> bool:
    pods = profile.cluster.pods
    return any(key in pods.nominated and key != pod.key for key in pods.on_row.get(row, ()))


def passing(profile: Profile, pod: PodInfo, nodes: Nodes) -> Mask:
    """The nodes of the view that pass the filters. Unlike `feasible`, it skips PreFilter and nominated pods."""
    return _filtered(profile, pod, nodes, nodes.full(True))


def still_passing(profile: Profile, pod: PodInfo, nodes: Nodes) -> Mask:
    """As `passing`, for nodes that have passed with another delta. Filters that read no pods are not asked again."""
    calls = [call for call in profile.concerned[pod.features].filter_calls if not call.ignores_pods]
    return _filtered(profile, pod, nodes, nodes.full(True), calls)


def screened(profile: Profile, pod: PodInfo, nodes: Nodes) -> Mask:
    """The nodes that the pod could use if other pods were no object: taints, selectors and the like allow it."""
    calls = [call for plugin, call in zip(profile.filter, profile.filter_calls, strict=True) if plugin.screens_events]
    return _filtered(profile, pod, nodes, nodes.full(True), calls)


def _filtered(profile: Profile, pod: PodInfo, nodes: Nodes, fits: Mask, only: list[PluginCall] | None = None) -> Mask:
    answer = profile.cache.answer
    profile.progress += 1
    for call in profile.concerned[pod.features].filter_calls if only is None else only:
        try:
            mask = answer(call, pod, nodes) if call.cached else call.ask(pod, nodes)
        except BaseException as error:
            raise_if_interrupt(error)
            if not fits.any():  # as upstream, where a filter sees only the nodes that those before it passed
                break
            raise PluginError(call.plugin.name, "Filter", error) from error
        if mask is not False:
            fits = fits & ~mask
    return fits


def nominated_delta(profile: Profile, pod: PodInfo, removed: Ints = NO_SLOTS, rows: Ints | None = None) -> Delta | None:
    """The nominated pods that `pod` must leave room for, if there are any on those rows."""
    cluster = profile.cluster
    added = nominated_against(profile, pod) if cluster.pods.nominated else NO_SLOTS
    if rows is not None and len(added):
        wanted = np.zeros(cluster.nodes.size, np.bool_)
        wanted[rows] = True
        added = added[wanted[cluster.pods.column("row")[added]]]
    return Delta(cluster, added, removed) if len(added) else None


def views(profile: Profile, pod: PodInfo, rows: Ints | None = None, removed: Ints = NO_SLOTS) -> Iterator[Nodes]:
    """The views in which a node must pass: with its nominated pods, and without, as they may never arrive."""
    if delta := nominated_delta(profile, pod, removed, rows):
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
        if profile.cluster.kubernetes.reports_unnamed_nodes:
            outside = because(Code.NOT_NAMED, *sorted(narrowed.plugins))
            diagnosis.causes[outside] = diagnosis.node_count - int(diagnosis.feasible.sum())
    for view in views(profile, pod):
        record_refusals(profile, pod, view, diagnosis)
    return diagnosis


def record_refusals(profile: Profile, pod: PodInfo, nodes: Nodes, diagnosis: Diagnosis) -> None:
    """Takes the nodes that fail out of `diagnosis.feasible`, each with the reasons of its first failing filter."""
    left = diagnosis.feasible
    remaining, concerned = np.count_nonzero(left), profile.concerned[pod.features]
    for plugin, call in zip(concerned.filter, concerned.filter_calls, strict=True):
        if not remaining:
            return
        if call.ignores_pods and _refuses_none(profile, call, pod, nodes):
            continue
        if not (found := rejections(plugin, pod, nodes)):
            continue
        reached, incurable = left.copy(), nodes.full(False)
        for rejection in found:
            hit = rejection.nodes & (reached if plugin.reports_all else left)
            if hit.any():
                for reason, count in plugin.counted(pod, nodes, rejection.cause, hit):
                    diagnosis.causes[as_worded_in(profile.cluster.kubernetes, reason).given_by(plugin.name)] += count
                diagnosis.rejectors.add(plugin.name)
                incurable |= hit & np.logical_not(rejection.resolvable)
                left &= ~hit
                diagnosis.resolvable |= hit
                diagnosis.resolvable &= ~incurable
        remaining = np.count_nonzero(left)


def rejections(plugin: Filter, pod: PodInfo, nodes: Nodes) -> list[Rejection]:
    try:
        found = list(plugin.filter(pod, nodes))
        for rejection in found:
            Rejection.checked(rejection, len(nodes))
            resolvable = rejection.resolvable
            if not isinstance(resolvable, bool) and getattr(resolvable, "shape", None) != rejection.nodes.shape:
                rejection.resolvable = np.broadcast_to(resolvable, len(nodes))
    except BaseException as error:
        raise PluginError(plugin.name, "Filter", error) from error
    return found


def _refuses_none(profile: Profile, call: PluginCall, pod: PodInfo, nodes: Nodes) -> bool:
    try:
        return profile.cache.answer(call, pod, nodes) is False
    except BaseException as error:
        raise PluginError(call.plugin.name, "Filter", error) from error
