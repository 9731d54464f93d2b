"""A clock that stops while a long decision keeps the event loop from listening.

A reply that arrived meanwhile has not been read, and a request may not have been sent. By an ordinary clock their
deadlines would pass, and a healthy server would be taken for dead.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable
from typing import TypeVar

PERIOD_SECONDS = 0.25

T = TypeVar("T")


class _Pulse(threading.local):
    """Each thread has its own event loop, and so its own."""

    last: float | None = None
    lost = 0.0


_pulse = _Pulse()


def attentive_time() -> float:
    """As `time.monotonic`, less the time for which a loop that runs `beat` has been held up."""
    now = time.monotonic()
    if (last := _pulse.last) is not None:
        _pulse.last = now
        _pulse.lost += max(now - last - 2 * PERIOD_SECONDS, 0)
    return now - _pulse.lost


class Pulse:
    def __init__(self) -> None:
        self.beats = 0

    async def beat(self) -> None:
        _pulse.last = time.monotonic()
        try:
            while True:
                await asyncio.sleep(PERIOD_SECONDS)
                attentive_time()
                self.beats += 1
        finally:
            _pulse.last = None


class Deadlines:
    """As `asyncio.timeout`, by `attentive_time`. All are equally long, so one alarm for the oldest serves them all."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._due: dict[asyncio.Timeout, float] = {}
        self._alarm: asyncio.TimerHandle | None = None

    async def limit(self, work: Awaitable[T]) -> T:
        async with asyncio.timeout(None) as timeout:
            self._due[timeout] = attentive_time() + self.seconds
            if self._alarm is None:
                self._alarm = asyncio.get_running_loop().call_later(self.seconds, self._ring)
            try:
                return await work
            finally:
                self._due.pop(timeout, None)

    def expire(self) -> None:
        """Ends every wait now, and later ones as soon as they begin."""
        self.seconds, self._due = 0, dict.fromkeys(self._due, 0)
        if self._alarm:
            self._alarm.cancel()
        self._ring()

    def _ring(self) -> None:
        self._alarm, now = None, attentive_time()
        for timeout, due in list(self._due.items()):
            if due - now > 0.001:
                self._alarm = asyncio.get_running_loop().call_later(due - now, self._ring)
                return
            del self._due[timeout]
            timeout.reschedule(0)
