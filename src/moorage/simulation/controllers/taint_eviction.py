"""The taint eviction controller: a new NoExecute taint expels the pods that do not tolerate it, or not for ever."""

import math
from functools import lru_cache, partial
from operator import itemgetter

from moorage.cluster.journal import JournaledDict
from moorage.objects.node import Node
from moorage.objects.taints import Taint, Toleration
from moorage.simulation.admission.defaults import UNREACHABLE
from moorage.simulation.controllers.base import Context, Controller, Watches
from moorage.simulation.owners import Ref
from moorage.simulation.pods import pods_on


class TaintEvictionController(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tainted_at: JournaledDict[str, float] = JournaledDict(self.store.journal)

    def watches(self) -> Watches:
        return {Node: self._node_changed}

    def reconcile(self, ref: Ref) -> None:
        node, clock, soonest = self.store.get(Node, ref.name), self.context.clock, math.inf
        if node is None or not (taints := _expelling(node)):
            return
        for pod in pods_on(self.store, node.name):
            seconds, taint = _least_tolerated(pod.spec.tolerations, taints)
            deadline = self._tainted_at[node.name] + seconds
            if pod.active and deadline <= clock.now:
                unreachable = taint.key == UNREACHABLE
                self.api.disrupt(pod, f"node {node.name} is unreachable" if unreachable else f"taint {taint}")
            elif pod.active:
                soonest = min(soonest, deadline)
        if soonest < math.inf:
            clock.after(soonest - clock.now, partial(self.enqueue, ref), awaited=True)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and not set(_expelling(new)) <= set(old.spec.taints):
            self._tainted_at[new.name] = self.context.clock.now
            self.enqueue(Ref.of(new))


def _expelling(node: Node) -> tuple[Taint, ...]:
    return tuple(taint for taint in node.spec.taints if taint.effect == "NoExecute")


@lru_cache(maxsize=256)
def _least_tolerated(tolerations: tuple[Toleration, ...], taints: tuple[Taint, ...]) -> tuple[float, Taint]:
    return min(((_tolerated_for(tolerations, taint), taint) for taint in taints), key=itemgetter(0))


def _tolerated_for(tolerations: tuple[Toleration, ...], taint: Taint) -> float:
    """In seconds. Beyond a century, which is how some write "for ever", the clock would lose its precision."""
    toleration = next((own for own in tolerations if own.tolerates(taint)), None)
    if toleration is None:
        return 0
    return math.inf if toleration.toleration_seconds is None else max(min(toleration.toleration_seconds, 2**32), 0)
