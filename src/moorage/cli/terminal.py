"""Results go to standard output; warnings, errors and progress to standard error."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from moorage.errors import printable

QUIET_SECONDS = 1.0
"""Shorter runs show no bar, and do not pay for importing Rich."""


def say(level: str, message: str) -> None:
    print(f"{level}: {printable(message)}", file=sys.stderr)


def show(result: Any, output: str, *background: Any) -> None:
    from moorage.report import write

    for warning in result.warnings:
        say("warning", warning)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a table is for the terminal; the other formats are always UTF-8
        sys.stdout.reconfigure(encoding=None if output == "table" else "utf-8", errors="backslashreplace")
    write(result, str(output), sys.stdout, *background)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A function to call with the activity, how much is done and the total; None when nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    bar = None

    def report(activity: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - started < QUIET_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task(activity)
        bar.update(bar.task_ids[0], description=activity, completed=done, total=total)

    with ExitStack() as stack:
        yield report
