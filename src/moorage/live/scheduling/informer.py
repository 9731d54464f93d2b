"""Keep the engine's picture of one kind current: list, then watch, and list again when history is lost."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Literal, Protocol

import msgspec

from moorage.engine.inputs import Applied, Availability, Deleted, Listed
from moorage.live.connection.client import PAGE_SIZE, ApiClient, ApiError, Status, path_of
from moorage.live.connection.discovery import served_api
from moorage.live.connection.pacing import Backoff
from moorage.live.connection.reader import ESSENTIAL
from moorage.objects.meta import KubeObject, Struct, json_decoder
from moorage.objects.pod import Pod

log = logging.getLogger(__name__)

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
FED_AT_ONCE = 20_000
"""An engine that knows of no pod takes a list faster than its objects one by one, but nothing else runs meanwhile."""

Unavailable = Literal["", "absent", "just installed", "unreadable"]


class Notice(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class Identity(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class MetadataOnly(Struct, frozen=True):
    """The part of an object that can always be decoded."""

    metadata: Identity


_notices = msgspec.json.Decoder(Notice)


class Follower(Protocol):
    """The driver of the engine, or whatever else is kept current."""

    activity: str
    """As the log names it."""

    def known(self, kind: type[KubeObject]) -> Mapping[str, KubeObject]: ...

    def feed(self, event: Applied | Listed | Deleted | Availability) -> None: ...

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Entered while a list is read and fed."""


class Informer:
    def __init__(
        self, kind: type[KubeObject], client: ApiClient, driver: Follower, *, only_with: "Informer | None" = None
    ) -> None:
        """It reads nothing until `only_with` has been able to."""
        self._only_with = only_with
        self.kind, self._client, self._driver = kind, client, driver
        self.synced = asyncio.Event()
        """Set once the engine has the whole list, or knows that it cannot have it."""
        self._has_listed = asyncio.Event()
        self.tap: Callable[[KubeObject, msgspec.Raw | None], None] | None = None
        """Told each object's whole JSON, and None when it is deleted."""
        self.after: Informer | None = None
        """Its list is fed before this one's, though both are read at once."""
        self.on_installed: Callable[[], None] = lambda: None
        """Told when a resource that the cluster lacked has appeared."""
        self.hurry = asyncio.Event()
        """Set it to cut short the wait before a kind that could not be read is tried again."""
        self._api = kind.api
        """In the version that is watched."""
        self._query = UNFINISHED if kind is Pod else {}
        self._decoder = json_decoder(kind, kind.api.version)
        self._version = ""
        self._unavailable: Unavailable = ""
        self._undecodable: set[str] = set()

    async def run(self) -> None:
        self._version = ""
        if other := self._only_with:
            await other.synced.wait()
            if not other._has_listed.is_set():
                self.synced.set()
                await other._has_listed.wait()
        backoff = Backoff()
        while True:
            began, version = time.monotonic(), self._version
            try:
                if not self._version:
                    if not await self._locate():
                        await self._do_without(None)
                        continue
                    await self._list()
                await self._watch()
            except ApiError as error:
                if time.monotonic() - began > 10:  # it worked for a while, so this is a new outage
                    backoff = Backoff()
                await self._recover(error, backoff)
            else:
                if self._version == version and time.monotonic() - began < 0.5:  # something hangs up on us
                    await backoff.wait()
                else:
                    backoff = Backoff()

    @property
    def _path(self) -> str:
        return path_of(self._api)

    async def _locate(self) -> bool:
        """Asking first spares a forbidden request: a release's stock role omits what the release does not serve."""
        found = self.kind.api if self.kind in ESSENTIAL else await served_api(self._client, self.kind.api)
        if found and found != self._api:
            log.info("Reading %s in %s", found.plural, found.version)
            self._api, self._decoder = found, json_decoder(self.kind, found.version)
        return found is not None

    async def _recover(self, error: ApiError, backoff: Backoff) -> None:
        if self.kind not in ESSENTIAL and (error.code in (403, 404) or self._holds_up_the_start(error, backoff)):
            self._version = ""
            tried, absent = self._api, await self._client.lacks(self._api, error)
            if not (absent and await self._locate() and self._api != tried):  # an upgrade may have moved it
                await self._do_without(None if absent else error)
            return
        # A version that is too new comes back as a 504: etcd was restored, or this server is far behind its peers.
        if error.code == 410 or "Too large resource version" in str(error):
            log.info("Listing %s again: %s", self.kind.api.plural, error)
            self._version = ""
        else:
            loud = self.kind in ESSENTIAL or error.code
            level = logging.WARNING if loud and backoff.failures % 10 == 0 else logging.DEBUG
            log.log(level, "Cannot read %s, retrying: %s", self.kind.api.plural, error)
        await backoff.wait()

    def _holds_up_the_start(self, error: ApiError, backoff: Backoff) -> bool:
        """A custom resource can stay broken on a healthy server, as when its conversion webhook is a pending pod."""
        group = self.kind.api.version.rpartition("/")[0]
        custom = "." in group and not group.endswith(".k8s.io")
        return custom and not self.synced.is_set() and error.code >= 500 and (backoff.failures > 2 or error.code == 504)

    async def _do_without(self, error: ApiError | None) -> None:
        """For a while. Without an error, the server has no such resource."""
        api, absent = self.kind.api, error is None
        if self._unavailable != ("absent" if absent else "unreadable"):
            problem = f"the API server has no {api.plural} in {' or '.join(api.versions)}" if absent else str(error)
            level = logging.INFO if absent else logging.WARNING
            doing = self._driver.activity
            log.log(level, "%s without %s objects until they can be read: %s", doing, self.kind.__name__, problem)
            if absent:
                self._delete(list(self._driver.known(self.kind).values()))
            self._tell("absent" if absent else "unreadable", problem)
        self.synced.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.hurry.wait(), self._client.timeout)
        self.hurry.clear()

    def _tell(self, state: Unavailable, problem: str | None) -> None:
        if self._unavailable == "absent":
            self.on_installed()
        self._unavailable = state
        self._driver.feed(Availability(self.kind, problem, state == "absent"))

    async def _list(self) -> None:
        """Apply what differs from what the engine knows. No pod is decided on half a list."""
        unseen = dict(self._driver.known(self.kind))
        changed: list[KubeObject] = []
        originals: list[msgspec.Raw] = []
        with contextlib.ExitStack() as stack:
            async for page in self._client.pages(self._path, **self._query):
                stack.enter_context(self._driver.paused())
                if self._unavailable == "absent":
                    self._tell("just installed", "the resource has only just been installed")
                for raw in page.items or ():
                    if (obj := self._decode(raw)) is None:
                        unseen.pop(self._key(raw), None)
                        continue
                    old = unseen.pop(obj.key, None)
                    if old is None or old.metadata.resource_version != obj.metadata.resource_version:
                        changed.append(obj)
                        if self.tap:
                            originals.append(raw.copy())
            if self.after:
                await self.after.synced.wait()
            if self.tap:
                for obj, raw in zip(changed, originals, strict=True):
                    self.tap(obj, raw)
            # Once scheduling has begun, each object may be put to every parked pod, and writes are under way.
            size = PAGE_SIZE if self.synced.is_set() else FED_AT_ONCE
            for start in range(0, len(changed), size):
                self._driver.feed(Listed(self.kind, changed[start : start + size]))
                await asyncio.sleep(0)
            self._delete(list(unseen.values()))
        self._version = page.metadata.resource_version
        if self._unavailable:
            # A role may allow list and not watch; the feature would then flap on and off.
            await self._probe_watch()
            log.info("%s objects can be read again", self.kind.__name__)
            self._tell("", None)
        self._has_listed.set()
        self.synced.set()

    async def _probe_watch(self) -> None:
        try:
            await self._client.request("GET", f"{self._path}?watch=1&timeoutSeconds=1&resourceVersion={self._version}")
        except ApiError:
            self._version = ""
            raise

    async def _watch(self) -> None:
        stream = self._client.watch(self._path, resourceVersion=self._version, **self._query)
        async with contextlib.aclosing(stream):
            async for lines in stream:
                try:
                    for line in lines:
                        self._notice(_notices.decode(line))
                except msgspec.DecodeError as error:
                    raise ApiError(f"the watch stream is garbled: {error}", 410) from error
                await asyncio.sleep(0)  # reading buffered data does not yield

    def _notice(self, notice: Notice) -> None:
        raw = notice.object
        if notice.type == "ERROR":
            status = msgspec.json.decode(raw, type=Status)
            raise ApiError(status.message, status.code)
        if notice.type != "BOOKMARK" and (obj := self._decode(raw)) is not None:
            self._version = obj.metadata.resource_version
            if notice.type == "DELETED":
                self._delete([obj])
            else:
                self._apply(obj, raw)
            return
        self._version = msgspec.json.decode(raw, type=MetadataOnly).metadata.resource_version
        if notice.type == "DELETED":
            self._undecodable.discard(key := self._key(raw))
            if old := self._driver.known(self.kind).get(key):
                self._delete([old])

    def _decode(self, raw: msgspec.Raw) -> KubeObject | None:
        try:
            return self._decoder(raw)
        except msgspec.ValidationError as error:
            if (key := self._key(raw)) not in self._undecodable:
                self._undecodable.add(key)
                log.error("Ignoring this version of %s %s, which cannot be decoded: %s", self.kind.__name__, key, error)
            return None

    def _key(self, raw: msgspec.Raw) -> str:
        meta = msgspec.json.decode(raw, type=MetadataOnly).metadata
        return f"{meta.namespace}/{meta.name}" if self.kind.api.namespaced else meta.name

    def _apply(self, obj: KubeObject, raw: msgspec.Raw) -> None:
        if self.tap:
            self.tap(obj, raw)
        self._driver.feed(Applied(obj))

    def _delete(self, objects: list[KubeObject]) -> None:
        for obj in objects:
            if self.tap:
                self.tap(obj, None)
            self._driver.feed(Deleted(obj))
