"""The command line: flags to calls, one module per command. Commands import what they need when they run."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress


def main(arguments: list[str] | None = None) -> None:
    status: list[int] = []
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process(arguments, status)
    from moorage.cli.app import run_command  # only now, or the collector would search Typer's modules as they load

    try:
        run_command(arguments)
    except SystemExit as end:
        if isinstance(end.code, int):
            status.append(end.code)
        raise


def _tune_process(arguments: list[str], status: list[int]) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we do no linear algebra, and its idle threads spin
    if arguments[:1] in (["run"], ["record"]):
        # Until `run` has a handler of its own: an import can swallow a KeyboardInterrupt, and start-up would go on.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        return
    gc.set_threshold(1_000_000)
    atexit.register(_exit_at_once, status)


def _exit_at_once(status: list[int]) -> None:
    """Spares the last collection and taking every module apart. Handlers that libraries register run before it."""
    registry = sys.modules.get("moorage.framework.registry")
    if status and not (registry and registry.Registry.has_imported):  # a user's plugin may have files open
        with suppress(OSError, ValueError, AttributeError):  # a stream that is closed is left to the usual exit
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])
