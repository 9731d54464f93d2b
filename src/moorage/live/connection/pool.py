"""Connections to the API server under one set of certificates, with a deadline on every wait.

aiohttp's connector opens and keeps the connections, and its protocol parses the replies. Its session is passed by:
the objects that it builds for each request cost more than all the rest of a binding.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import NamedTuple, TypeVar

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from moorage.live.connection.credentials import Credentials
from moorage.live.pulse import Deadlines

JSON = "application/json"
USER_AGENT = f"moorage/{version('moorage')}"

_CONNECTING = aiohttp.ClientTimeout(sock_connect=10)
_IDEMPOTENT = ("GET", "PUT", "DELETE")
_TARGET = re.compile(r"/[!-~]*")

T = TypeVar("T")


def describe(error: Exception) -> str:
    """Why a request got no reply."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy {error.request_info.real_url} answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"cannot connect to the proxy {error.host}:{error.port}: {error.strerror}"
    return str(error) or type(error).__name__


class Request(NamedTuple):
    method: str
    target: str
    """The path and the query, both quoted."""
    accept: str = JSON
    body: bytes | None = None
    content_type: str = JSON


class Reply(NamedTuple):
    """Its connection must be released, which `Pool.read` does."""

    status: int
    reason: str
    headers: Mapping[str, str]
    body: aiohttp.StreamReader
    connection: Connection


class Sender:
    """What all requests under one set of credentials have in common."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials, route = credentials, credentials.route
        self.destination = aiohttp.ClientRequest(
            "GET",
            url := URL(route.url, encoded=True),
            loop=asyncio.get_running_loop(),
            server_hostname=credentials.server_name,
            # Compressing costs the API server more than it saves.
            skip_auto_headers=["Accept", "Accept-Encoding"],
            **route.options((("User-Agent", USER_AGENT), *credentials.headers)),
        )
        self._root = route.url if route.proxy and not route.secure else url.raw_path.rstrip("/")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in self.destination.headers.items())

    def encode(self, request: Request) -> bytes:
        method, target, accept, body, content_type = request
        if not _TARGET.fullmatch(target):
            raise aiohttp.InvalidURL(repr(target), "it is not quoted")
        head = f"{method} {self._root}{target} HTTP/1.1\r\n{self._headers}Accept: {accept}\r\n"
        if body is None:
            return f"{head}\r\n".encode()
        return f"{head}Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class Pool:
    """Its methods raise aiohttp.ClientError or OSError, which is a TimeoutError when patience runs out."""

    def __init__(self, credentials: Credentials, patience: float) -> None:
        self._deadlines = Deadlines(patience)
        self._connector = aiohttp.TCPConnector(ssl=credentials.tls, limit=0, keepalive_timeout=60)
        self._sender = Sender(credentials)

    async def send(self, credentials: Credentials, request: Request, fence: Callable[[], None]) -> Reply:
        """A write asks `fence` at the last moment: opening a connection can take longer than the lease has left."""
        if credentials is not self._sender.credentials:
            self._sender = Sender(credentials)
        sender = self._sender
        try:
            return await self._in_time(self._exchange(sender, request, fence))
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            if request.method not in _IDEMPOTENT or isinstance(error, aiohttp.ClientConnectorError):
                raise
        # The server may have closed an idle connection just as it was taken.
        return await self._in_time(self._exchange(sender, request, fence))

    async def read(self, reply: Reply) -> bytes:
        try:
            return reply.body.read_nowait() if reply.body.is_eof() else await self._in_time(reply.body.read())
        finally:
            reply.connection.release()

    async def read_some(self, reply: Reply) -> bytes:
        """All that has arrived, and nothing only at the end."""
        return await self._in_time(reply.body.readany())

    async def close(self) -> None:
        self._deadlines.expire()
        await self._connector.close()

    async def _exchange(self, sender: Sender, request: Request, fence: Callable[[], None]) -> Reply:
        data = sender.encode(request)
        try:
            connection = await self._connector.connect(sender.destination, [], _CONNECTING)
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        try:
            if request.body is not None:
                fence()
            protocol = connection.protocol
            if protocol is None or protocol.transport is None:
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True, read_bufsize=1 << 18)
            protocol.transport.write(data)
            while True:
                head, body = await protocol.read()
                if head.code >= 200:
                    return Reply(head.code, head.reason, head.headers, body, connection)
        except BaseException:
            connection.close()
            raise

    async def _in_time(self, work: Awaitable[T]) -> T:
        try:
            return await self._deadlines.limit(work)
        except HttpProcessingError as error:
            raise ConnectionError(f"the reply is not HTTP: {error.message}") from error
        # aiohttp's answers to a read from a connection that has just been closed
        except (RuntimeError, aiohttp.EofStream) as error:
            raise ConnectionError(str(error)) from error
