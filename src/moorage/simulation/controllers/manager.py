"""Starts the controllers, and runs those that have work, as kube-controller-manager does."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from random import Random
from typing import Any, TypeVar

from moorage.cluster.clock import Clock
from moorage.cluster.cluster import Cluster
from moorage.cluster.journal import JournaledDict
from moorage.objects.devices import ResourceClaim
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.objects.volumes import PersistentVolumeClaim
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.api_server import ApiServer
from moorage.simulation.controllers.argo_rollout import ArgoRolloutController
from moorage.simulation.controllers.base import Context, Controller, PodOwnerController, WorkloadController
from moorage.simulation.controllers.cron_job import CronJobController
from moorage.simulation.controllers.daemon_set import DaemonSetController
from moorage.simulation.controllers.deployment import DeploymentController
from moorage.simulation.controllers.device_driver import DeviceDriver
from moorage.simulation.controllers.device_taint_eviction import DeviceTaintEvictionController
from moorage.simulation.controllers.disruption import DisruptionController
from moorage.simulation.controllers.ephemeral_volume import EphemeralVolumeController
from moorage.simulation.controllers.horizontal_autoscaler import HorizontalAutoscalerController
from moorage.simulation.controllers.job import JobController
from moorage.simulation.controllers.kubelet import Kubelet
from moorage.simulation.controllers.node_lifecycle import NodeLifecycleController
from moorage.simulation.controllers.operators.controller import OperatorController
from moorage.simulation.controllers.operators.switchover import SwitchoverController
from moorage.simulation.controllers.persistent_volume import PersistentVolumeController
from moorage.simulation.controllers.pod_gc import PodGarbageCollector
from moorage.simulation.controllers.replica_set import ReplicaSetController
from moorage.simulation.controllers.resource_claim import ResourceClaimController
from moorage.simulation.controllers.stand_in import StandInController
from moorage.simulation.controllers.stateful_set import StatefulSetController
from moorage.simulation.controllers.taint_eviction import TaintEvictionController
from moorage.simulation.controllers.termination import TerminationController
from moorage.simulation.history import History
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Store

C = TypeVar("C", bound=Controller)

WORKLOAD_CONTROLLERS: tuple[type[WorkloadController[Any]], ...] = (
    DeploymentController,
    ArgoRolloutController,
    CronJobController,
    ReplicaSetController,
    StatefulSetController,
    DaemonSetController,
    JobController,
)
"""Owners come before the kinds that they own."""

CONTROLLERS: tuple[type[Controller], ...] = (
    *WORKLOAD_CONTROLLERS,
    StandInController,
    OperatorController,
    SwitchoverController,
    HorizontalAutoscalerController,
    Kubelet,
    TerminationController,
    NodeLifecycleController,
    TaintEvictionController,
    PodGarbageCollector,
    DisruptionController,
    PersistentVolumeController,
    EphemeralVolumeController,
    ResourceClaimController,
    DeviceDriver,
    DeviceTaintEvictionController,
)

Request = tuple[Controller, Ref]


class Manager:
    """The controllers that make pods run last, so that they see what all the others have made of a change."""

    def __init__(self, store: Store, api: ApiServer, history: History, clock: Clock, columns: Cluster) -> None:
        self._context = context = Context(store, api, history, clock, columns, self._enqueue, self.of)
        self._store, self._api = store, api
        self._controllers = {kind: kind(context) for kind in CONTROLLERS}
        self._by_kind = {kind: self[controller] for controller in WORKLOAD_CONTROLLERS for kind in controller.kinds}
        self._workloads: JournaledDict[Request, None] = JournaledDict(store.journal)
        self._others: JournaledDict[Request, None] = JournaledDict(store.journal)
        takes_turns = (PodOwnerController, TerminationController)
        self._queues = {
            controller: self._workloads if isinstance(controller, takes_turns) else self._others
            for controller in self._controllers.values()
        }
        self._unvisited: JournaledDict[Request, None] = JournaledDict(store.journal)
        self._refusals: JournaledDict[Request, str] = JournaledDict(store.journal)
        self._chance: Random | None = None
        self._arrivals: list[Request] = []
        self._slow_to_end = False
        """Deleted pods outlast whatever can happen meanwhile, as with a long grace period."""

    def __getitem__(self, kind: type[C]) -> C:
        controller = self._controllers[kind]
        assert isinstance(controller, kind)
        return controller

    def add(self, kind: type[C]) -> C:
        """Before `start`: one that few clusters have, and that makes no pods."""
        controller = self._controllers[kind] = kind(self._context)
        self._queues[controller] = self._others
        return controller

    def of(self, ref: Ref) -> PodOwnerController:
        """The controller that acts for an owner."""
        if (workload := self._store.index(Owners).workload(ref)) is not None:
            return self._by_kind[type(workload)]
        return self[StandInController if self[StandInController].acts_for(ref) else OperatorController]

    @property
    def idle(self) -> bool:
        return not (self._workloads or self._others)

    def refusals(self) -> Iterator[tuple[Ref, str]]:
        """The owners for which the API server refuses something that a controller wants, and why."""
        for (_, ref), reason in self._refusals.items():
            if ref.kind != "Pod":
                yield ref, reason
            elif pod := self._store.get(Pod, ref.key):
                yield controller_of(pod) or ref, reason

    def start(self) -> None:
        """What is in the store by now is left alone until it changes, or until `resync`."""
        for controller in self._controllers.values():
            for kind, watcher in controller.watches().items():
                self._store.watch(kind, watcher)
            controller.start()
        self._store.watch(Pod, self._pod_changed)
        self._store.watch(PersistentVolumeClaim, self._retry_refused)
        self._store.watch(ResourceClaim, self._retry_refused)
        for kind, controller in self._by_kind.items():
            for workload in self._store.all(kind).values():
                self._unvisited[controller, Ref.of(workload)] = None

    def reconcile(self, *, workloads: bool = True) -> None:
        """Work that a reconciliation causes goes first, so a Deployment gets its pods before the next one is read."""
        waiting: list[Request] = []
        while True:
            while self._others:
                for request in _drain(self._others):
                    self._run(request)
            if workloads and self._chance:
                self._run_some(self._chance)
            elif workloads and self._workloads:
                waiting += reversed(_drain(self._workloads))
            if not waiting:
                return
            self._run(waiting.pop())

    def resync(self) -> None:
        """Reconciles the workloads that were there at the start, since a dump may catch one in mid-change."""
        self.reconcile()
        for request in _drain(self._unvisited):
            self._run(request)
            self.reconcile()

    def reconcile_now(self, controller: Controller, ref: Ref) -> None:
        """Ahead of the other workloads."""
        self._run((controller, ref))
        self.reconcile(workloads=False)

    @contextmanager
    def by_chance(self, chance: Random | None) -> Iterator[None]:
        """Inside, workloads, the scheduler and the ends of deleted pods take turns at random, and so fall ties.

        Workloads that are queued by now get their first turns kind after kind, as Helm and kubectl send them.
        """
        self._arrivals = list(self._workloads)
        if chance:
            self._slow_to_end = chance.random() < 0.5
            self._workloads.update(dict.fromkeys(_drain(self._unvisited)))
        self._chance = self[ReplicaSetController].chance = chance
        self._api.graceful = chance is not None
        try:
            yield
        finally:
            self._chance = self[ReplicaSetController].chance = None
            self._api.graceful = False

    def skip_settled(self) -> None:
        """Spares each of many trials the `resync` of workloads for which it does nothing."""
        for request in list(self._unvisited):
            with self._store.journal.trial() as trial:
                self._run(request)
                settled = not trial.undo
            if settled:
                del self._unvisited[request]

    def _enqueue(self, controller: Controller, ref: Ref) -> None:
        self._queues[controller][controller, ref] = None

    def _run_some(self, chance: Random) -> None:
        ending = self[TerminationController]
        held = ending if self._slow_to_end and any(request[0] is not ending for request in self._workloads) else None
        while chance.random() < 0.7:
            later = set(dropwhile(lambda request: request[0] is self._arrivals[0][0], self._arrivals))
            due = [request for request in self._workloads if request not in later and request[0] is not held]
            if not due:
                return
            request = chance.choice(due)
            self._arrivals = [other for other in self._arrivals if other != request]
            del self._workloads[request]
            self._run(request)
            self.reconcile(workloads=False)

    def _run(self, request: Request) -> None:
        controller, ref = request
        if request in self._refusals:
            del self._refusals[request]
        if isinstance(controller, WorkloadController) and controller.owners.workload(ref) is None:  # it was deleted
            return
        try:
            controller.reconcile(ref)
        except RefusedError as refusal:
            self._refusals[request] = str(refusal)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None:  # whoever created it has counted it
            return
        ref = controller_of(old)
        while ref is not None:
            self._enqueue(self.of(ref), ref)
            ref = self._store.index(Owners).parent(ref)
        if new is None:
            self._retry_refused(old, new)

    def _retry_refused(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if old is not None and new is None:
            for controller, ref in self._refusals:
                if ref.namespace == old.namespace:
                    self._enqueue(controller, ref)


def _drain(queue: JournaledDict[Request, None]) -> list[Request]:
    requests = list(queue)
    queue.clear()
    return requests
