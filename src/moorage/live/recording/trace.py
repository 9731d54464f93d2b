"""Turns what the informers see into the lines of a trace."""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from moorage.engine.inputs import Applied, Availability, Deleted, Listed
from moorage.files.traces.json_lines import VERSION
from moorage.live.recording.forms import CLAIMS, KINDS, WRITTEN_ONCE, form_of, form_of_pod
from moorage.objects.kinds import name_of
from moorage.objects.meta import KubeObject
from moorage.objects.pod import MIRROR, Pod
from moorage.objects.workloads import Job

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Written:
    uid: str
    has_run: float | None
    """For a pod that keeps its node."""
    digest: int | None = None


class Trace:
    """Times never fall from one line to the next, and each line is written whole, at once."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.lines = 0
        self.known: defaultdict[type[KubeObject], dict[str, KubeObject]] = defaultdict(dict)
        self._write = write
        self._written: dict[tuple[type[KubeObject], str], _Written] = {}
        self._began: float | None = None
        self._latest = 0.0

    def begin(self) -> None:
        """Writes the cluster as it stands, at time 0."""
        self._line({"moorage_trace": VERSION})
        for kind in KINDS:
            for found in sorted(self.known[kind].values(), key=_running_then_oldest):
                self._apply(found, 0.0, keeps_node=True)
        self._began = time.monotonic()

    def take(self, event: Applied | Deleted, *, late: bool) -> None:
        """A change is `late` if a list found it, after a watch had lost it."""
        found, known = event.object, self.known[type(event.object)]
        if isinstance(event, Deleted):
            known.pop(found.key, None)
        else:
            known[found.key] = found
        if self._began is None or _is_pods_own_claim(found):
            return
        now, written = time.monotonic() - self._began, self._written.get((type(found), found.key))
        if written and (isinstance(event, Deleted) or written.uid != found.metadata.uid):
            del self._written[type(found), found.key]
            owner = "/".join(filter(None, (found.namespace, name_of(type(found)), found.name)))
            self._line({"at": self._at(now - (_age(found) if isinstance(event, Applied) else 0)), "delete": owner})
            written = None
        if isinstance(event, Applied):
            at = now - _age(found) if late and not written else now
            self._apply(found, at, keeps_node=not late or MIRROR in found.metadata.annotations)

    def _apply(self, found: KubeObject, at: float, *, keeps_node: bool) -> None:
        name = type(found), found.key
        if isinstance(found, Job) or (isinstance(found, WRITTEN_ONCE) and name in self._written):
            return
        if name not in self._written:
            self._written[name] = _Written(found.metadata.uid, _has_run(found) if keeps_node else None)
        written = self._written[name]
        form = form_of_pod(found, self.known[Job], written.has_run) if isinstance(found, Pod) else form_of(found)
        if (digest := hash(msgspec.json.encode(form))) != written.digest:
            written.digest = digest
            self._line({"at": self._at(at), "apply": form})

    def _at(self, seconds: float) -> float:
        self._latest = max(self._latest, round(seconds, 6))
        return self._latest

    def _line(self, content: dict[str, Any]) -> None:
        self._write(msgspec.json.encode(content) + b"\n")
        self.lines += 1


class KindFollower:
    """What one informer feeds. It holds back a list's changes, to write them in order of creation."""

    activity = "Recording"

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._listed: list[Applied | Deleted] | None = None

    def known(self, kind: type[KubeObject]) -> Mapping[str, KubeObject]:
        return self._trace.known[kind]

    def feed(self, event: Applied | Listed | Deleted | Availability) -> None:
        if isinstance(event, Availability):
            return
        if isinstance(event, Listed):
            for listed in event.objects:
                self.feed(Applied(listed))
        elif self._listed is None:
            self._trace.take(event, late=False)
        else:
            self._listed.append(event)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if self._listed is not None:  # a later page
            yield
            return
        events = self._listed = []
        try:
            yield
        finally:
            self._listed = None
            if events and self._trace.lines and isinstance(events[0].object, Pod):
                log.warning(
                    "The watch of pods was lost: ends are recorded late, and pods that came and went not at all"
                )
            for event in sorted(events, key=lambda event: (isinstance(event, Deleted), _created(event.object))):
                self._trace.take(event, late=True)


def _is_pods_own_claim(found: KubeObject) -> bool:
    """A replay makes and deletes these with their pods."""
    owner = found.metadata.controller
    return isinstance(found, CLAIMS) and owner is not None and owner.kind == "Pod"


def _created(found: KubeObject) -> float:
    created = found.metadata.creation_timestamp
    return created.timestamp() if created else time.time()


def _age(found: KubeObject) -> float:
    return max(time.time() - _created(found), 0)


def _running_then_oldest(found: KubeObject) -> tuple[bool, float]:
    return _has_run(found) is None, _created(found)


def _has_run(found: KubeObject) -> float | None:
    if not isinstance(found, Pod) or not found.spec.node_name:
        return None
    return max(time.time() - found.status.start_time.timestamp(), 0) if found.status.start_time else 0
