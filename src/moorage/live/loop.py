"""The event loop that the scheduler runs on."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    import uvloop  # not on Windows, where the other commands still work

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_report)
        runner.run(main)


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """If a request is cancelled just as the server answers its TLS handshake, uvloop writes to the closed socket."""
    error = context.get("exception")
    if "transport" in context and isinstance(error, RuntimeError) and "the handler is closed" in str(error):
        log.debug("A connection was closed while it was being opened")
    else:
        loop.default_exception_handler(context)
