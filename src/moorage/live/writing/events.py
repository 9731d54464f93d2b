"""Write events.k8s.io events. A repeated warning becomes a series rather than a flood."""

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from moorage.framework.actions import RecordEvent
from moorage.live.connection.client import MERGE_PATCH, ApiClient, ApiError, FencedError, path_of
from moorage.live.connection.pacing import Backoff
from moorage.live.writing.lanes import Job, Lane
from moorage.objects.meta import Api, KubeObject

log = logging.getLogger(__name__)

EVENTS = Api("events.k8s.io/v1", "events")
MAX_NOTE_BYTES = 1024
MAX_BACKLOG = 50_000
MAX_SERIES = 16_384
SERIES_UPDATE_SECONDS = 300
TRIES = 6
LINGER_SECONDS = 0.2
"""On etcd before 3.4.31, a watch with no resourceVersion cannot start while the newest write is of another kind.
A client that creates a pod and then watches for it would lose the race against an event that was written at once."""
_HOST = socket.gethostname()


@dataclass(slots=True)
class Series:
    name: str
    count: int
    written: float


def micro_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def shorten(note: str) -> str:
    data = note.encode()
    return note if len(data) <= MAX_NOTE_BYTES else data[: MAX_NOTE_BYTES - 4].decode(errors="ignore") + " ..."


def _reference(obj: KubeObject) -> dict[str, str]:
    meta = obj.metadata
    return {
        "apiVersion": obj.api.version,
        "kind": type(obj).__name__,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
        "resourceVersion": meta.resource_version,
    }


def event_name(event: RecordEvent, nanoseconds: int) -> str:
    return f"{event.regarding.name[:236].rstrip('.-')}.{nanoseconds:x}"


def event_body(event: RecordEvent, name: str, when: str) -> dict[str, Any]:
    body = {
        "metadata": {"name": name},
        "eventTime": when,
        "reportingController": event.controller,
        "reportingInstance": f"{event.controller}-{_HOST}"[:128],
        "type": event.type,
        "reason": event.reason,
        "action": event.action,
        "note": shorten(event.note),
        "regarding": _reference(event.regarding),
    }
    return body | {"related": _reference(event.related)} if event.related else body


class EventRecorder:
    def __init__(self, client: ApiClient, lane: Lane) -> None:
        self._client, self._lane = client, lane
        self._series: OrderedDict[tuple[str, str, str], Series] = OrderedDict()
        self._last_stamp = 0
        self._complained = -float("inf")

    def record(self, event: RecordEvent) -> None:
        if len(self._lane.waiting) >= MAX_BACKLOG:
            self._complain("too many are waiting to be written")
            return
        now, key = time.time(), (event.regarding.metadata.uid, event.reason, event.note)
        if series := self._series.get(key):
            self._series.move_to_end(key)
            series.count += 1
            if series.count == 2 or now - series.written > SERIES_UPDATE_SECONDS:
                series.written = now
                self._queue(event, series.name, now, series.count)
            return
        self._last_stamp = max(self._last_stamp + 1, time.time_ns())
        name = event_name(event, self._last_stamp)
        if event.type == "Warning":
            self._series[key] = Series(name, 1, now)
            if len(self._series) > MAX_SERIES:
                self._series.popitem(last=False)
        self._queue(event, name, now, 1)

    def _queue(self, event: RecordEvent, name: str, when: float, count: int) -> None:
        """Events are recorded in runs, in which encoding one takes a fraction of what it does between two requests."""
        body = event_body(event, name, micro_time(when))
        patch = {"series": {"count": count, "lastObservedTime": body["eventTime"]}} if count > 1 else {}
        collection = path_of(EVENTS, event.regarding.namespace or "default")
        encoded = msgspec.Raw(msgspec.json.encode(body | patch))
        self._lane.add(partial(self._write, when, partial(self._send, collection, name, encoded, patch)))

    async def _write(self, when: float, send: Job) -> None:
        if (early := when + LINGER_SECONDS - time.time()) > 0:
            await asyncio.sleep(min(early, LINGER_SECONDS))
        backoff = Backoff(first=0.5)
        while True:
            try:
                await send()
                return
            except ApiError as error:
                if error.code == 409 or isinstance(error, FencedError):  # 409: an earlier try did arrive
                    return
                if 0 < error.code < 500 or backoff.failures == TRIES:
                    self._complain(str(error))
                    return
            await backoff.wait()

    async def _send(self, collection: str, name: str, body: msgspec.Raw, patch: dict[str, Any]) -> None:
        if patch:
            try:
                await self._client.request("PATCH", f"{collection}/{name}", patch, MERGE_PATCH)
                return
            except ApiError as error:
                if error.code != 404:  # events expire
                    raise
        await self._client.request("POST", f"{collection}?fieldValidation=Ignore", body)

    def _complain(self, why: str) -> None:
        if time.monotonic() - self._complained > 60:
            self._complained = time.monotonic()
            log.warning("Dropping events: %s", why)
