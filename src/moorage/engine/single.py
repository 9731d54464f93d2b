"""A group of one: the pod gets its best node, or what the PostFilter plugins propose."""

from collections.abc import Callable

import numpy as np

from moorage.cluster.nodes import Nodes
from moorage.engine import cycle
from moorage.engine.binding import Binding, refused_on_node
from moorage.engine.context import Anything, EngineContext
from moorage.engine.groups import Assumed, Group, Refused
from moorage.engine.lifecycle import QueuedPod
from moorage.engine.tasks import Work
from moorage.framework.filtering import diagnose, feasible, feasible_in_run
from moorage.framework.results import Diagnosis, PluginError, Unschedulable

_CANDIDATES_FOR_EXTENDERS = 100


class SinglePod(Group):
    def __init__(
        self, context: EngineContext, head: QueuedPod, group_led_by: Callable[[QueuedPod], Group | None]
    ) -> None:
        self.head, self._context, self._group_led_by = head, context, group_led_by
        self._outdated = False
        """The cluster changed in the pod's favour while extenders were asked."""

    def place(self) -> Work[list[Assumed] | Refused]:
        context, entry = self._context, self.head
        if not context.extenders.interested(entry.pod):
            decision = self._decide()
        else:
            context.queue.move(entry, "consulting")
            decision = yield from self._consult()
            context.queue.move(entry, "deciding")
            if self._group_led_by(entry):  # meanwhile others have come to depend on it
                return Refused({entry: set()}, try_again=True)
        return self._reserve(decision) if isinstance(decision, str) else self._refuse(decision)

    def _decide(self) -> str | cycle.Failure:
        observer, profile, pod = self._context.observer, self.head.profile, self.head.pod
        started = observer.clock()
        if diagnosis := self._context.last_refusal.repeated(self.head):
            observer.extension_point("Filter", profile.name, "Success", observer.clock() - started)
            return self._post_filter(diagnosis)
        fits, run = feasible_in_run(profile, pod)
        filtered = observer.clock()
        observer.extension_point("Filter", profile.name, "Success", filtered - started)
        node = cycle.best_node(profile, pod, fits, self._context.handle.random, run=run)
        if node is None:
            return self._post_filter(self._context.last_refusal.diagnose(self.head))
        observer.extension_point("Score", profile.name, "Success", observer.clock() - filtered)
        return node

    def _post_filter(self, diagnosis: Diagnosis) -> cycle.Failure:
        if not self._context.post_filters:
            return cycle.Failure(diagnosis, diagnosis.rejectors)
        observer, profile = self._context.observer, self.head.profile
        started = observer.clock()
        failure = cycle.post_filter(profile, self.head.pod, diagnosis)
        status = "Success" if failure.best else "Unschedulable"
        observer.extension_point("PostFilter", profile.name, status, observer.clock() - started)
        return failure

    def _consult(self) -> Work[str | cycle.Failure]:
        """As `_decide`, with pauses for extenders. The cluster moves on meanwhile, so the filters run again after."""
        entry, profile = self.head, self.head.profile
        cluster, extenders = self._context.cluster, self._context.extenders
        refused: dict[str, Unschedulable] = {}
        names = [cluster.nodes.names[row] for row in np.flatnonzero(feasible(profile, entry.pod))]
        names = yield from extenders.filter(entry.pod, names, refused)
        bonus = yield from extenders.prioritize(entry.pod, names)
        fits = feasible(profile, entry.pod) & Nodes(cluster).named(*names)
        if node := cycle.best_node(profile, entry.pod, fits, self._context.handle.random, bonus):
            return node
        failure = self._post_filter(_with_refusals(diagnose(profile, entry.pod), refused, cluster.nodes.row_of))
        if failure.best is not None:
            kept = yield from extenders.preempt(entry.pod, cycle.candidates(failure, _CANDIDATES_FOR_EXTENDERS))
            failure.best = next((c for c in kept if all(v.key in cluster.pods.placed for v in c.victims)), None)
            if failure.best is None:
                failure.notes = ["preemption: no candidate node for preemption"]
                failure.rejectors.add(Anything.name)
        fits = feasible(profile, entry.pod) & ~Nodes(cluster).named(*refused)
        if fits.any() or entry.pod.object.terminating:  # nobody need be preempted after all
            failure.best, self._outdated = None, True
        return failure

    def _reserve(self, node: str) -> list[Assumed] | Refused:
        context, entry = self._context, self.head
        nomination = context.cluster.pods.nominated.get(entry.pod.key)
        try:
            refusal = cycle.reserve(entry.profile, entry.pod, node)
        except PluginError:
            Binding(context, entry, node, nomination).release()
            raise
        if refusal is None:
            return [Assumed(entry, node, nomination)]
        Binding(context, entry, node, nomination).release()
        return Refused({entry: {refusal[0]}}, refused_on_node(refusal[1].reason))

    def _refuse(self, failure: cycle.Failure) -> Refused:
        entry, best = self.head, failure.best
        if entry.profile.post_filter:
            self._context.observer.preemption(len(best.victims) if best else 0)
        refused = Refused({entry: failure.rejectors}, failure.message, failure.diagnosis)
        refused.actions, refused.try_again = failure.actions, self._outdated
        if best is not None:
            refused.nominations, refused.victims = {entry: best.node}, best.victims
        elif failure.clear_nomination:
            self._context.nominate(entry.pod, "")
        return refused


def _with_refusals(diagnosis: Diagnosis, refused: dict[str, Unschedulable], row_of: dict[str, int]) -> Diagnosis:
    for name, refusal in refused.items():
        if name in row_of and diagnosis.feasible[row_of[name]]:
            diagnosis.causes[refusal.cause] += 1
            diagnosis.resolvable[row_of[name]] = refusal.resolvable
    if diagnosis.feasible.any():
        diagnosis.rejectors.add(Anything.name)
    return diagnosis
