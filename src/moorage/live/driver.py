"""Run the engine on the event loop."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Protocol

from moorage.engine.engine import Engine
from moorage.engine.inputs import Input, Tick
from moorage.framework.actions import Action

SLICE_SECONDS = 0.03
"""The longest that watches and writes wait while a backlog is decided. Shorter slices cost more CPU per pod."""


class Performer(Protocol):
    @property
    def congested(self) -> bool: ...

    @property
    def busy(self) -> bool: ...

    def submit(self, action: Action) -> None: ...


class Driver:
    """Everything that the engine hears goes through `feed`. Only the leader calls `run`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._news = asyncio.Event()
        self._pauses = 0
        self._told_time = 0.0

    def feed(self, news: Input) -> None:
        if (now := time.monotonic()) - self._told_time > 0.01:  # backoff counts from when the engine hears of a failure
            self._tick(now)
        self.engine.handle(news)
        self._news.set()

    def _tick(self, now: float) -> None:
        self._told_time = now
        self.engine.handle(Tick(now, time.time()))

    def wake(self) -> None:
        """Call it after changing the engine other than through `feed`."""
        self._news.set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Decide nothing meanwhile. The engine still hears news."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._news.set()

    async def run(self, performer: Performer) -> None:
        """Step in short slices, so that watches, writes and the lease stay served."""
        engine = self.engine
        while True:
            self._tick(now := time.monotonic())
            # Deciding far ahead of the writes would make an urgent pod wait behind all of them.
            while not (engine.idle or self._pauses or performer.congested):
                for action in engine.step():
                    performer.submit(action)
                if time.monotonic() - now > SLICE_SECONDS:
                    await asyncio.sleep(0)
                    break
            else:
                await self._rest(None if self._pauses or performer.congested else engine.next_deadline)

    async def finish(self, performer: Performer) -> None:
        """After `run` is cancelled: take no more pods, but see through what has been decided."""
        while True:
            for action in self.engine.resume():
                performer.submit(action)
            if not performer.busy:
                return
            await asyncio.sleep(0.01)

    async def _rest(self, deadline: float | None) -> None:
        self._news.clear()
        if deadline is None:
            await self._news.wait()
            return
        alarm = asyncio.get_running_loop().call_later(max(0.001, deadline - time.monotonic()), self._news.set)
        try:
            await self._news.wait()
        finally:
            alarm.cancel()
