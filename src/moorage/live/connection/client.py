"""HTTP to the API server: deadlines, credentials that rotate, 429s, paged lists and watch streams."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import lru_cache
from typing import Any, Self
from urllib.parse import quote, urlencode

import aiohttp
import msgspec

from moorage.framework.actions import ActionError
from moorage.live.connection.credentials import Credentials
from moorage.live.connection.login import Login
from moorage.live.connection.pacing import Throttle
from moorage.live.connection.pool import JSON, Pool, Reply, Request, describe
from moorage.objects.meta import Api, KubeObject

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PAGE_SIZE = 500
THROTTLED_TRIES = 10


class ApiError(ActionError):
    """`code` is 0 when no reply came, in which case a write may or may not have happened."""


class FencedError(ApiError):
    """A write was withheld because the lease may have lapsed."""


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Resource(msgspec.Struct):
    name: str


class Discovery(msgspec.Struct):
    resources: list[Resource] | None


def root_of(api: Api) -> str:
    return f"/apis/{api.version}" if "/" in api.version else f"/api/{api.version}"


def path_of(api: Api, namespace: str = "", name: str = "") -> str:
    """The address of an object or, without a name, of a collection."""
    collection = _collection(api, namespace)
    return f"{collection}/{quote(name, safe='')}" if name else collection


@lru_cache(maxsize=1024)
def _collection(api: Api, namespace: str) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if api.namespaced and namespace else ""
    return f"{root_of(api)}{scope}/{api.plural}"


def address(obj: KubeObject) -> str:
    """For a kind with one version. `ApiClient.address` is for any."""
    return path_of(obj.api, obj.namespace, obj.name)


class ApiClient:
    """One pool of connections with one rate limit. Use it in `async with`."""

    def __init__(self, login: Login, *, timeout: float = 30, qps: float = 0, burst: int = 0) -> None:
        self.login = login
        self.timeout = timeout
        """Seconds that the server is given for a request or a watch. We wait a little longer for its reply."""
        self.fence: Callable[[], None] = lambda: None
        """Raises FencedError when nothing may be written."""
        self.on_reply: Callable[[str, int], None] = lambda method, code: None
        self.served: dict[Api, Api] = {}
        """A kind's `api` in the version that `discovery.served_api` last found."""
        self._patience = timeout + min(5, timeout / 2)
        self._time_limit = f"timeout={math.ceil(timeout * 1000)}ms"
        self._throttle = Throttle(qps, burst) if qps > 0 else None
        self._credentials = login.credentials
        self._pool = Pool(self._credentials, self._patience)
        self._retired: dict[Pool, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool, closer in list(self._retired.items()):
            closer.cancel()
            await pool.close()
        await self._pool.close()

    def address(self, obj: KubeObject) -> str:
        return path_of(self.served.get(obj.api, obj.api), obj.namespace, obj.name)

    def _replace_pool(self, grace: float) -> None:
        async def close(pool: Pool) -> None:
            await asyncio.sleep(grace)
            await pool.close()
            del self._retired[pool]

        self._retired[self._pool] = asyncio.create_task(close(self._pool))
        self._pool = Pool(self._credentials, self._patience)

    def _pool_for(self, credentials: Credentials) -> Pool:
        earlier, self._credentials = self._credentials, credentials
        if credentials is not earlier and credentials.certificates != earlier.certificates:
            self._replace_pool(grace=2 * self._patience)
        return self._pool

    def _no_reply(self, pool: Pool, error: Exception) -> ApiError:
        if not isinstance(error, TimeoutError):
            return ApiError(f"{self._credentials.server}: {describe(error)}")
        # Whatever silenced one connection has probably silenced its neighbours. But a server that is slow to take a
        # new one would only be slower if all of them were opened again.
        if pool is self._pool and not isinstance(error, aiohttp.ConnectionTimeoutError):
            self._replace_pool(grace=0)
        return ApiError(f"{self._credentials.server} did not answer in time")

    async def _open(self, request: Request) -> tuple[Pool, Reply]:
        """Send until the reply is a success. A 401 or 429 means that nothing happened, so those are safe to repeat."""
        tries, reloaded = 0, False
        while True:
            if self._throttle:
                await self._throttle.wait()
            credentials = await self.login.current()
            if request.body is not None:
                self.fence()
            pool = self._pool_for(credentials)
            try:
                reply = await pool.send(credentials, request, self.fence)
                self.on_reply(request.method, reply.status)
                if reply.status < 300:
                    return pool, reply
                text = await pool.read(reply)
            except (aiohttp.ClientError, OSError) as error:
                self.on_reply(request.method, 0)
                raise self._no_reply(pool, error) from error
            tries += 1
            evicts = request.target.partition("?")[0].endswith("/eviction")
            if reply.status == 401 and not reloaded:
                reloaded = True
                await self.login.replace(credentials)
            elif reply.status == 429 and tries < THROTTLED_TRIES and not evicts:
                wait = reply.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(wait), 60) if wait.isdecimal() else 1)
            else:
                raise ApiError(_message(text) or f"HTTP {reply.status} {reply.reason}", reply.status)

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = JSON, *, accept: str = JSON
    ) -> bytes:
        """Returns the reply's body or raises ApiError. A request with a body is a write, and must pass the fence.

        An eviction's 429 is raised at once, because there it means that a disruption budget says no.
        """
        data = None if body is None else msgspec.json.encode(body)
        target = f"{path}{'&' if '?' in path else '?'}{self._time_limit}"
        pool, reply = await self._open(Request(method, target, accept, data, content_type))
        try:
            return await pool.read(reply)
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(pool, error) from error

    async def pages(self, path: str, **query: str) -> AsyncIterator[Page]:
        """A consistent list. A 410 part-way means that it took too long and must be started again."""
        query["limit"] = str(PAGE_SIZE)
        while True:
            try:
                page = msgspec.json.decode(await self.request("GET", f"{path}?{urlencode(query)}"), type=Page)
            except msgspec.DecodeError as error:
                raise ApiError(f"{self._credentials.server}{path} is not a Kubernetes list: {error}") from error
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def lacks(self, api: Api, refusal: ApiError) -> bool:
        """Whether a list failed because there is no such resource. A role that omits it gets a 403 either way."""
        if refusal.code != 403:
            return refusal.code == 404
        return await self.denies_having(api)

    async def denies_having(self, api: Api) -> bool:
        """False too if the server does not say."""
        try:
            served = msgspec.json.decode(await self.request("GET", root_of(api)), type=Discovery)
        except (ApiError, msgspec.DecodeError) as error:
            return isinstance(error, ApiError) and error.code == 404
        return Resource(api.plural) not in (served.resources or ())

    async def watch(self, path: str, **query: str) -> AsyncGenerator[list[bytes]]:
        """Lines of a watch, as many at a time as have arrived. The server ends it, so that silence is a fault."""
        query |= {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(math.ceil(self.timeout))}
        pool, reply = await self._open(Request("GET", f"{path}?{urlencode(query)}"))
        unfinished: list[bytes] = []  # aiohttp's own line reader refuses long lines
        try:
            while chunk := await pool.read_some(reply):
                unfinished.append(chunk)
                if b"\n" in chunk:
                    *lines, rest = b"".join(unfinished).split(b"\n")
                    unfinished = [rest] if rest else []
                    yield lines
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(pool, error) from error
        finally:
            reply.connection.release()


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=Status).message
    except msgspec.DecodeError:
        return ""
