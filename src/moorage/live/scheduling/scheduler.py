"""The life of `moorage run`: serve, fill the cache, take the lease, schedule, and hand over.

The engine, the watches and the writes share the main thread. The lease and the endpoints have one each, so that no
decision can hold them up.
"""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from moorage.assemble import build_engine
from moorage.errors import MoorageError
from moorage.framework.config import KubeSchedulerConfiguration
from moorage.live.connection.client import ApiClient, ApiError
from moorage.live.connection.credentials import CredentialSource
from moorage.live.connection.discovery import served_api, server_minor
from moorage.live.connection.login import Login
from moorage.live.connection.pacing import Backoff
from moorage.live.connection.pool import USER_AGENT
from moorage.live.loop import run_loop, side_loop
from moorage.live.pulse import Pulse
from moorage.live.scheduling.driver import Driver
from moorage.live.scheduling.informer import Informer
from moorage.live.scheduling.lease import Elector, LeaseLostError
from moorage.live.scheduling.ungrouped import UngroupedMembers
from moorage.live.scheduling.watchdog import Watchdog
from moorage.live.serving.metrics import Metrics
from moorage.live.serving.plugin_gauges import PluginGauges
from moorage.live.settings import Settings, Terms
from moorage.live.writing.extenders import ExtenderClient
from moorage.live.writing.gang_status import keep_status
from moorage.live.writing.writer import Writer
from moorage.objects.admission import PriorityClass
from moorage.objects.devices import DeviceTaintRule, ResourceClaim
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import VolcanoPodGroup
from moorage.objects.storage import VolumeAttachment

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
"""Within a pod's default grace period."""
SWITCH_SECONDS = 0.001
"""How long a thread waits for the interpreter, which it does after each system call while another computes."""


@dataclass(frozen=True, slots=True)
class Leader:
    """What a background task may use. Writes through `client` and `writer` stop with the lease."""

    driver: Driver
    client: ApiClient
    writer: Writer
    metrics: Metrics


LeaderTask = Callable[[Leader], Coroutine[Any, Any, None]]
"""Started once this replica leads with a full cache, and cancelled when it stops scheduling."""


class LiveScheduler:
    def __init__(
        self, configuration: KubeSchedulerConfiguration, settings: Settings, leader_tasks: Sequence[LeaderTask] = ()
    ) -> None:
        self.configuration, self.settings, self._leader_tasks = configuration, settings, leader_tasks
        election = configuration.leader_election
        self._terms = Terms.of(election) if election.leader_elect else None
        self.metrics = Metrics([profile.scheduler_name for profile in configuration.profiles])
        engine = build_engine(
            configuration,
            seed=settings.seed,
            now=time.monotonic(),
            live=True,
            observer=self.metrics,
            max_parked=settings.max_parked,
        )
        self.metrics.watch_queue(engine.queue_counts)
        self.driver = Driver(engine)
        self.driver.on_slice = self.metrics.decided
        self._pulse = Pulse()
        self.watchdog = Watchdog(self._progress, settings.hang_timeout)
        self.ready = self.leading = False
        self._elector: Elector | None = None
        self._watches: list[asyncio.Task[None]] = []
        self._running: set[asyncio.Task[None]] = set()

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set. Raises LeaseLostError, or another MoorageError when it cannot start."""
        names = ", ".join(profile.scheduler_name for profile in self.configuration.profiles)
        log.info("Starting %s as %s", USER_AGENT, names)
        for warning in self.driver.engine.warnings:
            log.warning("%s", warning)
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._connect(stack)
                async with asyncio.TaskGroup() as self._tasks:
                    await self._until(stop)
        except* MoorageError as group:
            first: BaseException = group
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            raise first from None

    async def _connect(self, stack: contextlib.AsyncExitStack) -> None:
        settings, connection = self.settings, self.configuration.client_connection
        source = CredentialSource(connection.kubeconfig, settings.context, settings.master, settings.impersonation)
        login = await Login.open(source)

        @contextlib.asynccontextmanager
        async def client(timeout: float, qps: float = 0, burst: int = 0) -> AsyncIterator[ApiClient]:
            async with ApiClient(login, timeout=timeout, qps=qps, burst=burst) as opened:
                opened.on_reply = self.metrics.replied
                yield opened

        # As in kube-scheduler, events have a rate limit of their own. The lease has none.
        limits = (settings.api_timeout, connection.qps, connection.burst or 100)
        self._client = await stack.enter_async_context(client(*limits))
        self._event_client = await stack.enter_async_context(client(*limits))
        self._lease_loop = await stack.enter_async_context(side_loop("lease"))
        if self._terms:
            own = await self._lease_loop.enter(client(self._terms.renew_deadline))
            elector = self._elector = Elector(own, self._terms, fit=lambda: not self.watchdog.hung)
            self._client.fence = self._event_client.fence = elector.fence
            self.metrics.watch_lease(self._terms.name, lambda: elector.leading)
        self._extenders = await stack.enter_async_context(ExtenderClient(self.configuration.extenders, self._client))
        kinds = sorted(self.driver.engine.kinds, key=lambda kind: kind.__name__)
        self._informers = {kind: Informer(kind, self._client, self.driver) for kind in kinds}
        self._informers[Pod].after = self._informers[Node]  # the engine takes nodes in bulk until it knows of a pod
        if (volcano := self._informers.get(VolcanoPodGroup)) and PriorityClass not in kinds:
            # Only Volcano's groups name a class without giving its value, and the stock role may not read classes.
            self._informers[PriorityClass] = Informer(PriorityClass, self._client, self.driver, only_with=volcano)
        if settings.serving.port:
            from moorage.live.serving.endpoints import serve_endpoints

            serving = await stack.enter_async_context(side_loop("endpoints"))
            await serving.enter(serve_endpoints(self, login))

    @property
    def hung(self) -> bool:
        return self.watchdog.hung

    def pods(self) -> list[Pod]:
        """For another thread. A standby has none to report."""
        return self.driver.engine.copy_pods() if self.leading else []

    def _progress(self) -> int:
        return self._pulse.beats + sum(profile.progress for profile in self.driver.engine.profiles.values())

    async def _until(self, stop: asyncio.Event) -> None:
        self._spawn(self._pulse.beat())
        self._spawn(self._lease_loop.run(self.watchdog.watch()))
        writer = Writer(
            self._spawn,
            self._client,
            self._event_client,
            self._extenders,
            self.driver.feed,
            UngroupedMembers(self.driver.engine, self._client, self._informers).check,
            share=lambda: self._elector.share_for_writes if self._elector else 1,
        )
        self.metrics.watch_writes(writer.lanes)
        leading = self._spawn(self._lead(writer))
        await stop.wait()
        log.info("Shutting down")
        self.ready = False
        leading.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.driver.finish(writer), DRAIN_SECONDS)
        in_doubt = writer.lanes["urgent"].running
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)
        if in_doubt:
            log.warning("Exiting with %d writes unanswered; any lease is left to expire", in_doubt)
        elif self._elector:
            await self._lease_loop.run(self._elector.release())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._tasks.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _lead(self, writer: Writer) -> None:
        elector, delayed = self._elector, self.configuration.delay_cache_until_active
        await self._follow_release()
        if not (elector and delayed):
            await self._fill_cache()
        self.ready = True
        if elector:
            acquired = asyncio.Event()
            announce = partial(asyncio.get_running_loop().call_soon_threadsafe, acquired.set)
            self._spawn(self._lease_loop.run(self._keep_lease(elector, announce)))
            await acquired.wait()
            if delayed or elector.had_predecessor:  # our watches may not have delivered its last bindings yet
                await self._fill_cache()
        self.leading = True
        leader = Leader(self.driver, self._client, writer, self.metrics)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_status(self.driver.engine, self._client))
            plugins = (p for profile in self.driver.engine.profiles.values() for p in profile.plugins.values())
            tasks.create_task(PluginGauges(plugins).keep(self.metrics.registry))
            for task in self._leader_tasks:
                tasks.create_task(task(leader))
            await self.driver.run(writer)

    async def _follow_release(self) -> None:
        choice, detected, backoff = self.settings.release, None, Backoff()
        while choice.minor is None:
            try:
                detected = await server_minor(self._client)
                break
            except ApiError as error:
                level = logging.DEBUG if backoff.failures % 10 else logging.WARNING
                log.log(level, "Cannot read the server's version, retrying: %s", error)
                await backoff.wait()
        has_devices = await served_api(self._client, ResourceClaim.api) is not None
        release, warnings = choice.resolve(detected, has_devices=has_devices, mended=True)
        self.driver.engine.cluster.follow(release)
        if not release.counts_volume_attachments:  # nor may that release's stock role read them
            self._informers.pop(VolumeAttachment, None)
        if not release.device_taint_rules:
            self._informers.pop(DeviceTaintRule, None)
        log.info("Following Kubernetes %s", release.version)
        for warning in warnings:
            log.warning("%s", warning)

    async def _keep_lease(self, elector: Elector, announce: Callable[[], object]) -> None:
        """Runs in the lease's thread. If the main one is too busy to exit, the process ends before another can lead."""
        assert self._terms
        await elector.acquire()
        announce()
        try:
            await elector.hold()
        except LeaseLostError as error:
            margin = self._terms.duration - self._terms.renew_deadline
            asyncio.get_running_loop().call_later(0.8 * margin, _abort, error)
            raise

    async def _fill_cache(self) -> None:
        """List every kind, afresh if that was done before."""
        began = time.monotonic()
        while self._watches:
            self._watches.pop().cancel()
        for informer in self._informers.values():
            informer.tap = self._extenders.tap(informer.kind)
            informer.synced.clear()
            self._watches.append(self._spawn(informer.run()))
        for informer in self._informers.values():
            await informer.synced.wait()
        log.info("Read the cluster in %.1f s", time.monotonic() - began)


def _abort(error: LeaseLostError) -> None:
    log.error("Leader election lost: %s", error)
    os._exit(1)


def run_scheduler(
    configuration: KubeSchedulerConfiguration, settings: Settings, leader_tasks: Sequence[LeaderTask] = ()
) -> None:
    """Schedule until SIGTERM or SIGINT. It takes over the process: signals and the garbage collector."""
    sys.setrecursionlimit(12_000)  # the API server accepts JSON nested 10,000 deep, and skipping it recurses
    scheduler = LiveScheduler(configuration, settings, leader_tasks)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)  # the cache is large and long-lived, and nearly nothing forms cycles

    async def main() -> None:
        loop, stop, signals = asyncio.get_running_loop(), asyncio.Event(), (signal.SIGTERM, signal.SIGINT)

        def on_signal(*_: object) -> None:
            for number in signals:  # a second signal ends the process at once
                signal.signal(number, signal.SIG_DFL)
            if not loop.is_closed():
                loop.call_soon_threadsafe(stop.set)

        for number in signals:  # not the loop's handlers, which would wait for a plugin that hangs
            signal.signal(number, on_signal)
        await scheduler.run(stop)

    run_loop(main())
