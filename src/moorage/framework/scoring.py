"""Runs a profile's scorers over the feasible nodes."""

from collections.abc import Iterator

import numpy as np

from moorage.cluster.arrays import Ints
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.cache import cacheable
from moorage.framework.plugin import Score
from moorage.framework.profile import Profile
from moorage.framework.results import MAX_SCORE, PluginError, SchedulingError, Scores

_BUILT_IN = "moorage.plugins."


def weighted_scores(profile: Profile, pod: PodInfo, nodes: Nodes) -> Iterator[tuple[str, Ints | int]]:
    """Each scorer that has an opinion, with its normalised scores times its weight."""
    skipped = set()
    for gate in profile.pre_score:
        try:
            if not gate.pre_score(pod, nodes):
                skipped.add(gate.name)
        except Exception as error:
            raise PluginError(gate.name, "PreScore", error) from error
    for plugin, weight in profile.score:
        if plugin.name in skipped:
            continue
        try:
            scores = _normalized(profile, plugin, pod, nodes)
        except Exception as error:
            raise PluginError(plugin.name, "Score", error) from error
        if scores is not None:
            yield plugin.name, scores if weight == 1 else scores * weight


def total_scores(profile: Profile, pod: PodInfo, nodes: Nodes) -> Ints:
    totals, everywhere = np.zeros(len(nodes), np.int64), 0
    for _, scores in weighted_scores(profile, pod, nodes):
        if isinstance(scores, int):
            everywhere += scores
        else:
            totals += scores
    totals += everywhere
    return totals


def scaled(scores: Scores, *, reverse: bool = False) -> Scores:
    """The usual normalisation: each score as a percentage of the highest."""
    top = scores if isinstance(scores, int) else int(scores.max())
    percent = MAX_SCORE * scores // top if top else 0
    return MAX_SCORE - percent if reverse else percent


def _normalized(profile: Profile, plugin: Score, pod: PodInfo, nodes: Nodes) -> Ints | int | None:
    key = plugin.key(pod) if cacheable(type(plugin)) else None
    if key is None:
        raw = plugin.score(pod, nodes)
    else:
        raw = profile.cache.answer(_raw, plugin, pod, key)
        raw = raw[nodes.index] if isinstance(raw, np.ndarray) else raw
    if raw is None:
        return None
    scores = plugin.normalize(raw)
    if not plugin.__module__.startswith(_BUILT_IN):  # two passes over all nodes, which tested plugins are spared
        scores = np.broadcast_to(scores, len(nodes))
        if not (scores.min() >= 0 and scores.max() <= MAX_SCORE):
            raise SchedulingError(f"scores run from {scores.min():g} to {scores.max():g}, outside 0 to {MAX_SCORE}")
    return scores if isinstance(scores, int) else scores.astype(np.int64, copy=False)


def _raw(plugin: Score, pod: PodInfo, nodes: Nodes) -> Scores | None:
    return plugin.score(pod, nodes)
