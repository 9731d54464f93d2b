"""Runs a profile's scorers over the feasible nodes."""

import numpy as np

from moorage.cluster.arrays import Floats, Ints, Numbers
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.profile import Profile
from moorage.framework.results import MAX_SCORE, PluginError, SchedulingError, Scores
from moorage.framework.runs import Run, Scorer

_WORTH_ALL_NODES = 3
"""Where more than one node in so many is feasible, to score all is quicker than to pick those out of each column."""


def weighted_scores(profile: Profile, pod: PodInfo, nodes: Nodes) -> list[tuple[str, Scores]]:
    """Each scorer that has an opinion, with its normalised scores times its weight. They are whole numbers."""
    return _weighted(profile, pod, nodes, _pre_scored(profile, pod, nodes, profile.concerned[pod.features].scorers))


def _pre_scored(profile: Profile, pod: PodInfo, nodes: Nodes, scorers: list[Scorer]) -> list[Scorer]:
    """Runs PreScore, which is due once for a pod and on its feasible nodes. Returns the scorers that it lets score."""
    skipped = set()
    for gate in profile.pre_score:
        try:
            if not gate.pre_score(pod, nodes):
                skipped.add(gate.name)
        except BaseException as error:
            raise PluginError(gate.name, "PreScore", error) from error
    return [scorer for scorer in scorers if scorer.plugin.name not in skipped] if skipped else scorers


def _weighted(profile: Profile, pod: PodInfo, nodes: Nodes, scorers: list[Scorer]) -> list[tuple[str, Scores]]:
    answer, found = profile.cache.answer, []
    for plugin, weight, call in scorers:
        try:
            raw = answer(call, pod, nodes) if call.cached else call.ask(pod, nodes)
            if raw is None:
                continue
            scores = plugin.normalize(raw)
            if not plugin.scores_in_range:
                scores = _in_range(scores, len(nodes))
        except BaseException as error:
            raise PluginError(plugin.name, "Score", error) from error
        found.append((plugin.name, scores if weight == 1 else scores * weight))
    return found


def best_rows(profile: Profile, pod: PodInfo, nodes: Nodes, bonus: Ints | None, run: Run | None) -> Ints | list[int]:
    """The rows of the feasible `nodes` with the highest total, in order. `bonus` is added to the totals, by row."""
    concerned, size, count = profile.concerned[pod.features], profile.cluster.nodes.size, len(nodes)
    by_row: Numbers | None
    if run:
        by_row, scorers = run.totals, run.scorers
    elif count < size < _WORTH_ALL_NODES * count:
        by_row = _totals(profile, pod, Nodes(profile.cluster), concerned.scorers_by_requests)
        scorers = concerned.other_scorers
    else:
        by_row, scorers = None, concerned.scorers
    totals = _totals(profile, pod, nodes, _pre_scored(profile, pod, nodes, scorers))
    if run and totals is None and bonus is None and nodes is run.feasible():
        return run.best()
    for more in (by_row, bonus):
        if more is not None:
            totals = more[nodes.index] if totals is None else totals + more[nodes.index]
    if totals is None:
        return nodes.rows
    best: Ints = (totals == totals.item(totals.argmax())).nonzero()[0]
    return best if count == size else nodes.rows[best]


def _totals(profile: Profile, pod: PodInfo, nodes: Nodes, scorers: list[Scorer]) -> Numbers | None:
    """Less what is the same on every node; None if all is. The caller must not change them."""
    totals = None
    for _, scores in _weighted(profile, pod, nodes, scorers):
        if not isinstance(scores, int):
            totals = scores if totals is None else totals + scores
    return totals


def scaled(scores: Scores, *, reverse: bool = False) -> Scores:
    """The usual normalisation: each score as a percentage of the highest."""
    top = scores if isinstance(scores, int) else int(scores.max())
    percent = MAX_SCORE * scores // top if top else 0
    return MAX_SCORE - percent if reverse else percent


def _in_range(scores: Scores, length: int) -> Floats:
    scores = np.broadcast_to(scores, length)
    if not (scores.min() >= 0 and scores.max() <= MAX_SCORE):
        raise SchedulingError(f"scores run from {scores.min():g} to {scores.max():g}, outside 0 to {MAX_SCORE}")
    whole: Floats = np.floor(scores.astype(np.float64))
    return whole
