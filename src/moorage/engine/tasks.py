"""Runs the generators in which attempts are written, pausing them for actions, conditions and signals."""

import contextlib
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from moorage.engine.inputs import Done
from moorage.framework.actions import Action, Until
from moorage.framework.plugin import Handle

T = TypeVar("T")


class Signal:
    """Yielded to pause until someone calls `Tasks.fire` with it."""

    task: "Task | None" = None


Work = Generator[Action | Until | Signal, Any, T]


@dataclass(slots=True, eq=False)
class Task:
    work: Work[None]
    pause: Action | Until | Signal | None = None
    timer: "Timer | None" = None


@dataclass(slots=True, eq=False)
class Timer:
    callback: Callable[[], None] | None

    def cancel(self) -> None:
        self.callback = None


class Tasks:
    def __init__(self, handle: Handle) -> None:
        self.outbox: list[Action] = []
        self._handle = handle
        self._awaited: dict[Action, Task | Callable[[Done], None]] = {}
        self._watching: dict[Task, Until] = {}
        self._ready: deque[tuple[Task, Any, Exception | None]] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._serial = itertools.count()

    def __bool__(self) -> bool:
        """Whether anything is under way."""
        return bool(self._awaited or self._watching or self._ready or self.next_deadline is not None)

    @property
    def runnable(self) -> bool:
        return bool(self._ready or self.outbox)

    @property
    def next_deadline(self) -> float | None:
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def start(self, work: Work[None]) -> Task:
        """The work goes ahead of all other, so that no decision sees a placement that has yet to be announced."""
        task = Task(work)
        self._ready.appendleft((task, None, None))
        return task

    def cancel(self, task: Task) -> None:
        self._unpause(task)
        with contextlib.suppress(Exception):  # from a plugin's clean-up, for a pod that no longer matters
            task.work.close()

    def send(self, action: Action, then: Callable[[Done], None] | None = None) -> None:
        """An action that no task waits for."""
        self.outbox.append(action)
        if then is not None:
            self._awaited[action] = then

    def after(self, seconds: float, callback: Callable[[], None]) -> Timer:
        timer = Timer(callback)
        deadline = self._handle.now + (seconds if seconds > 0 else 0)  # NaN would block every timer behind it
        heapq.heappush(self._timers, (deadline, next(self._serial), timer))
        return timer

    def fire(self, signal: Signal) -> None:
        if signal.task is not None and signal.task.pause is signal:
            self._resume(signal.task)

    def done(self, outcome: Done) -> None:
        waiter = self._awaited.pop(outcome.action, None)
        if isinstance(waiter, Task):
            self._resume(waiter, outcome.result, outcome.error)
        elif waiter is not None:
            waiter(outcome)

    def tick(self) -> None:
        while (deadline := self.next_deadline) is not None and deadline <= self._handle.now:
            callback = heapq.heappop(self._timers)[2].callback
            assert callback is not None
            callback()

    def recheck(self) -> None:
        """Something changed that a condition may be waiting for."""
        for task, until in list(self._watching.items()):
            self._check(task, until)

    def run(self) -> None:
        while self._ready:
            task, result, error = self._ready.popleft()
            if task.work.gi_frame is None:  # type: ignore[attr-defined]
                continue  # cancelled since
            try:
                task.pause = pause = task.work.throw(error) if error else task.work.send(result)
            except StopIteration:
                continue
            if isinstance(pause, Action):
                self._awaited[pause] = task
                self.outbox.append(pause)
            elif isinstance(pause, Signal):
                pause.task = task
            elif isinstance(pause, Until) and isinstance(pause.timeout, int | float):
                self._watch(task, pause)
            else:
                self._resume(task, error=TypeError(f"yielded {pause!r}, which is neither an action nor a timed Until"))

    def _watch(self, task: Task, until: Until) -> None:
        self._watching[task] = until
        task.timer = self.after(until.timeout, lambda: self._resume(task, error=TimeoutError()))
        self._check(task, until)

    def _check(self, task: Task, until: Until) -> None:
        try:
            if until.condition():
                self._resume(task)
        except Exception as error:
            self._resume(task, error=error)

    def _resume(self, task: Task, result: Any = None, error: Exception | None = None) -> None:
        self._unpause(task)
        self._ready.append((task, result, error))

    def _unpause(self, task: Task) -> None:
        if isinstance(task.pause, Action):
            self._awaited.pop(task.pause, None)
        elif task.timer is not None:
            self._watching.pop(task, None)
            task.timer.cancel()
        task.pause = task.timer = None
