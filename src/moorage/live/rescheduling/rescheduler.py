"""Carries out a plan: one move at a time, each after the rest of its step has been proved again on the live cluster."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from msgspec import structs
from msgspec.structs import replace

from moorage.errors import ClusterUnreachableError, MoorageError
from moorage.live.connection.client import ApiClient, ApiError
from moorage.live.connection.credentials import CredentialSource
from moorage.live.connection.login import Login
from moorage.live.connection.reader import ClusterContents, list_cluster, run_to_end
from moorage.live.rescheduling.moving import Mover
from moorage.objects.kinds import KINDS
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.planning.reschedule.draft import Objection, PlanStep
from moorage.planning.reschedule.planner import plan, recheck
from moorage.planning.reschedule.policy import Policy
from moorage.planning.reschedule.results import Move, Outcome, Plan
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.owners import controller_of


@dataclass(frozen=True)
class Rescheduling:
    policy: Policy
    simulated_from: Callable[[ClusterContents], SimulatedCluster]
    move_timeout: float = 300
    cooldown: float = 600
    cordon: bool = False
    plugin_kinds: tuple[type[KubeObject], ...] = ()


class _StopError(MoorageError):
    """Going on would be guesswork."""


class Rescheduler:
    """For one plan. `on_move` hears of each move once its outcome is known."""

    def __init__(self, client: ApiClient, settings: Rescheduling, on_move: Callable[[Move], None]) -> None:
        self._client, self._settings, self._on_move = client, settings, on_move
        self._mover = Mover(client, settings.move_timeout)
        self._policy = settings.policy
        self._moves: list[Move] = []
        self._emptied: set[str] = set()
        self._helped: set[str] = set()
        self._successors: dict[str, str] = {}
        """By the name that the plan knows a pod by, the name of its replacement."""

    async def run(self) -> Plan:
        simulated = await self._read()
        try:
            cooling = await self._mover.moved_lately(self._settings.cooldown)
        except ApiError as error:
            raise ClusterUnreachableError(f"cannot list events, which keep the cooldown: {error}") from error
        self._policy = structs.replace(self._policy, cooling=cooling, now=time.time())
        result, steps = await _plan(simulated, self._policy)
        del simulated  # each move reads its own
        self._moves = [structs.replace(move, outcome="not tried") for move in result.moves]
        stopped, position = None, 0
        try:
            for step in steps:
                await self._take(step, position)
                position += sum(map(len, step.batches))
        except (ApiError, MoorageError) as error:
            stopped = str(error)
        finally:
            await self._mover.release()
            await self._mover.uncordon(keep=self._emptied)
        return structs.replace(
            result,
            moves=self._moves,
            placed=[pod for pod in result.placed if not stopped or pod.pod in self._helped],
            emptied=[node for node in result.emptied if node in self._emptied],
            stopped=stopped,
            complete=result.complete and not stopped,
        )

    async def _read(self) -> SimulatedCluster:
        contents = await list_cluster(self._client, [*KINDS.values(), *self._settings.plugin_kinds])
        return await asyncio.to_thread(self._settings.simulated_from, contents)

    async def _take(self, step: PlanStep, position: int) -> None:
        """`position` is that of the step's first move in the plan."""
        await self._mover.release(keep=step.closed)
        await self._mover.uncordon(keep=self._emptied.union(step.closed))
        for number, batch in enumerate(step.batches):
            simulated = await self._read()
            rest = [[self._successors.get(key, key) for key in keys] for keys in step.batches[number:]]
            proved = await asyncio.to_thread(recheck, simulated, self._policy, replace(step, batches=rest))
            if isinstance(proved, Objection):
                raise _StopError(f"the plan no longer holds: {proved}")
            if due := {index: proved[key] for index, key in enumerate(rest[0], position) if key in proved}:
                await self._prepare(simulated, step)
                await self._move(simulated, due, step.closed)
            position += len(batch)
        if step.holds:
            await self._mover.release(keep=step.holds)  # opens the nodes
        if not await self._mover.wait_for(partial(self._mover.none_pending, step.holds)):
            raise _StopError(f"{next(iter(step.holds))} is still pending after the moves for it")
        self._helped.update(step.holds)
        if step.empties:
            self._emptied.add(step.empties)

    async def _prepare(self, simulated: SimulatedCluster, step: PlanStep) -> None:
        nodes, pods = simulated.objects(Node), simulated.pods
        closed = [nodes[name] for name in sorted(step.closed) if name in nodes]
        if self._settings.cordon and step.empties:
            await self._mover.cordon(closed)
        pending = [
            (pods[key], node) for key, node in step.holds.items() if key in pods and not pods[key].spec.node_name
        ]
        await self._mover.hold(pending, closed)

    async def _move(self, simulated: SimulatedCluster, due: Mapping[int, Move], closed: Collection[str]) -> None:
        """Several only for a gang that goes whole."""
        for index, move in due.items():
            pod = simulated.pods[move.pod]
            try:
                await self._mover.evict(pod)
            except ApiError as error:
                await self._stop(
                    index, pod, "postponed" if error.code == 429 else "failed", f"was not evicted: {error}"
                )
            self._moves[index] = structs.replace(self._moves[index], outcome="deviated")  # until shown otherwise
            await self._mover.record_move(pod, move.owner, f"Evicted from {move.source}: {move.reason}")
        for index, move in due.items():
            pod = simulated.pods[move.pod]
            if not await self._mover.wait_for(partial(self._mover.is_gone, pod)):
                await self._stop(index, pod, "deviated", f"is still terminating after {self._mover.timeout:g} s")
            # A critical pod does not wait for its victims, which give way whatever becomes of them.
            to = move.to if move.goal == "critical" else await self._followed(simulated, index, pod, closed)
            self._settle(index, "done", to)

    async def _followed(self, simulated: SimulatedCluster, index: int, old: Pod, closed: Collection[str]) -> str:
        """Waits for the pod's replacement to be Ready, and returns its node."""
        controller = controller_of(old)
        assert controller is not None
        earlier = {pod.metadata.uid for pod in simulated.owners.pods(controller).active.values()}
        new = await self._mover.wait_for(partial(self._mover.replacement, old, earlier))
        if new is None:
            await self._stop(index, old, "deviated", f"has no Ready replacement after {self._mover.timeout:g} s")
        node = new.spec.node_name
        self._moves[index] = structs.replace(self._moves[index], to=node)
        self._emptied.discard(node)
        if node == old.spec.node_name:
            await self._stop(index, old, "deviated", f"came back to {node}")
        if node in closed:
            await self._stop(index, old, "deviated", f"went to {node}, which was being cleared")
        self._successors[self._moves[index].pod] = new.key
        return node

    async def _stop(self, index: int, pod: Pod, outcome: Outcome, reason: str) -> NoReturn:
        self._settle(index, outcome, self._moves[index].to)
        await self._mover.record_stop(pod, f"The plan stopped: the pod {reason}")
        raise _StopError(f"{pod.key} {reason}")

    def _settle(self, index: int, outcome: Outcome, to: str | None) -> None:
        self._moves[index] = structs.replace(self._moves[index], outcome=outcome, to=to)
        self._on_move(self._moves[index])


async def _plan(simulated: SimulatedCluster, policy: Policy) -> tuple[Plan, list[PlanStep]]:
    """A thread cannot be cancelled, and the process would wait for it; so it gives up at its next report."""
    abandoned = threading.Event()

    def carry_on(activity: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise _StopError("the plan was abandoned")

    simulated.scheduler.progress = carry_on
    try:
        return await asyncio.to_thread(plan, simulated, policy)
    finally:
        abandoned.set()


def apply_once(source: CredentialSource, settings: Rescheduling, on_move: Callable[[Move], None]) -> Plan:
    async def apply() -> Plan:
        async with ApiClient(await Login.open(source)) as client:
            return await Rescheduler(client, settings, on_move).run()

    return run_to_end(apply())
