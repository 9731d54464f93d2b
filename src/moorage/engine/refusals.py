"""Replicas that fit nowhere come one after another with nothing changed in between, so they share one diagnosis."""

from collections import Counter

from moorage.cluster.clock import Clock
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.parking import likeness
from moorage.framework.filtering import diagnose, pre_filter
from moorage.framework.results import Diagnosis


class LastRefusal:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._known: tuple[object, object, Diagnosis] | None = None

    def repeated(self, entry: QueuedPod) -> Diagnosis | None:
        """Why the pod fits nowhere, if the filters cannot tell it from the last that did, nor the cluster from then."""
        if self._known and self._known[0] == self._moment(entry) and self._known[1] == _kind(entry):
            pre_filter(entry.profile, entry.pod)  # preemption asks the filters, which may rest on what this finds
            return _copied(self._known[2])
        self._known = None
        return None

    def diagnose(self, entry: QueuedPod) -> Diagnosis:
        """For a pod that fits nowhere."""
        diagnosis = diagnose(entry.profile, entry.pod)
        if (kind := _kind(entry)) is not None:
            self._known = (self._moment(entry), kind, _copied(diagnosis))
        return diagnosis

    def _moment(self, entry: QueuedPod) -> object:
        cluster = entry.profile.cluster
        logs = cluster.nodes.node_log.position, cluster.nodes.pod_log.position, cluster.nodes.size
        return logs, sum(cluster.objects.versions.values()), self._clock.now


def _kind(entry: QueuedPod) -> object:
    """None where more may matter than the moment tells, such as reserved devices or the room held for a job."""
    profile, cluster = entry.profile, entry.profile.cluster
    if entry.pod.features or profile.backfilling or cluster.pods.nominated or cluster.unavailable:
        return None
    plugins = (*profile.concerned[0].pre_filter, *profile.concerned[0].filter)
    if any(plugin.reads is None for plugin in plugins) or (kind := likeness(entry, plugins)) is entry:
        return None
    return kind


def _copied(given: Diagnosis) -> Diagnosis:
    masks = given.feasible.copy(), given.resolvable.copy()
    return Diagnosis(given.node_count, *masks, Counter(given.causes), set(given.rejectors), given.refusal)
