"""The scheduler of a simulated cluster: the offline driver, with what it does written into the history."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from moorage.cluster.journal import JournaledDict
from moorage.engine.engine import Engine
from moorage.engine.inputs import Listed
from moorage.framework.actions import Action, ActionError, Create, DeleteVictim, MarkUnscheduled, Patch
from moorage.objects.devices import ResourceClaim
from moorage.objects.inventory import Inventory
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.api_server import ApiServer, as_disruption_target
from moorage.simulation.driver import OfflineDriver
from moorage.simulation.history import History
from moorage.simulation.pods import unbound_pods

Progress = Callable[[str, int, int], None]
"""Told the activity, how much is done and the total."""


class SimulatedScheduler(OfflineDriver):
    """It is shown no pending pod until it is started, so that a cluster can be set up before anything is placed."""

    def __init__(self, engine: Engine, history: History, inventory: Inventory, after_write: Callable[[], None]) -> None:
        """`after_write` lets controllers answer a patch or a preemption before the next decision."""
        super().__init__(engine)
        self.api = ApiServer(self.store, history, inventory, engine.cluster.kubernetes)
        self.progress: Progress | None = None
        self._history, self._after_write, self._journal = history, after_write, self.store.journal
        self._started = False
        self._unseen: JournaledDict[str, None] = JournaledDict(self._journal)
        self._refused_at: JournaledDict[str, int] = JournaledDict(self._journal)
        """By pod, how many pods had been bound or deleted when it was last given a message."""

    def list_restored(self) -> None:
        """Tells the engine what the store has been given by `restore`, as a scheduler's first lists do."""
        for kind in self.store.kinds():
            if kind is not Pod:
                self.engine.handle(Listed(kind, self.store.all(kind).values()))
        pods = self.store.all(Pod)
        self.engine.handle(Listed(Pod, [pod for pod in pods.values() if pod.spec.node_name]))
        self._unseen.update(dict.fromkeys(unbound_pods(self.store)))

    def start(self) -> None:
        if not self._started:
            self._set_started(True)
            self.show(list(self._unseen))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Takes the pending pods out of its sight again. Call it when it has settled."""
        for pod in self.store.oldest_first(unbound_pods(self.store).values()):
            super().forward(pod, None)
            self._unseen[pod.key] = None
        self._set_started(False)
        yield
        self.start()

    def show(self, keys: Iterable[str]) -> None:
        """Lets it see these pending pods ahead of its start."""
        for key in keys:
            if key in self._unseen:
                del self._unseen[key]
                super().forward(None, self.store.all(Pod)[key])

    def retry_outdated(self) -> None:
        """Tries again the pods that were refused before others moved, so that their messages describe the present."""
        self.engine.retry([key for key, then in self._refused_at.items() if then < self._moves])

    def forward(self, old: KubeObject | None, new: KubeObject | None) -> None:
        pod = new or old
        if new is None and self._refused_at and isinstance(old, Pod):
            self._refused_at.pop(old.key, None)
        if self._started or not isinstance(pod, Pod) or pod.spec.node_name:
            super().forward(old, new)
        elif old is None:
            self._unseen[pod.key] = None
        elif pod.key not in self._unseen:
            super().forward(old, new)
        elif new is None:
            del self._unseen[pod.key]

    def perform(self, action: Action) -> Any:
        if isinstance(action, Create) and isinstance(action.target, ResourceClaim):
            try:
                self.api.admission.device_claim(action.target)
            except RefusedError as refusal:
                raise ActionError(str(refusal), 403) from None
        result = super().perform(action)
        if isinstance(action, MarkUnscheduled):
            self._refused_at[action.pod.key] = self._moves
            self._report_progress(len(self._refused_at))
        elif isinstance(action, (DeleteVictim, Patch)):
            self._after_write()
        return result

    def bind(self, pod: Pod, node: str) -> Pod:
        bound = super().bind(pod, node)
        self._history.record_binding(bound)
        if self._refused_at:
            self._refused_at.pop(pod.key, None)
        self._report_progress(len(self._history.bound))
        return bound

    def preempt(self, victim: Pod, preemptor: Pod) -> None:
        if not victim.terminating:
            self.api.disrupt(victim, f"preempted by {preemptor.key}", preempted=True)
            return
        # Deleting it again does not make it go any sooner.
        warning = f"{victim.key} is already terminating, and a pod that preempts it stays pending until it is gone"
        self._history.warn(warning)
        if not victim.preempted:
            self.store.put(as_disruption_target(victim, preempted=True))

    @property
    def _moves(self) -> int:
        return len(self._history.bound) + len(self._history.deleted)

    def _set_started(self, started: bool) -> None:
        self._journal.on_rollback(lambda: self._set_started(not started))
        self._started = started

    def _report_progress(self, tick: int) -> None:
        if self.progress and not tick % 128:
            bound = len(self._history.bound)
            self.progress("Scheduling", bound + len(self._refused_at), bound + len(unbound_pods(self.store)))
