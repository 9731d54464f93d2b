"""Notes on running pods the Pod Security checks that they fail, which shows that no webhook sets those fields."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from moorage.objects.inventory import is_stored
from moorage.objects.meta import KubeObject, Namespace
from moorage.objects.pod import Pod
from moorage.objects.pod_security import ENFORCE, FAILED_CHECKS, failed_checks


class _Container(msgspec.Struct, rename="camel"):
    security_context: Any = None


class _Spec(msgspec.Struct, rename="camel"):
    security_context: Any = None
    os: Any = None
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class _Pod(msgspec.Struct):
    spec: _Spec | None = None


class SecurityNotes:
    """It takes a second reading of a pod, so only where that matters: in a restricted namespace that came before it."""

    def __init__(self) -> None:
        self.restricted: set[str] = set()

    def note(self, namespace: Namespace) -> None:
        if namespace.metadata.labels.get(ENFORCE) == "restricted":
            self.restricted.add(namespace.name)

    def added_to(self, found: KubeObject, written: Raw | bytes | dict[str, Any]) -> KubeObject:
        if type(found) is Namespace:
            self.note(found)
        if not (type(found) is Pod and found.metadata.namespace in self.restricted and is_stored(found)):
            return found
        pod = msgspec.convert(written, _Pod) if isinstance(written, dict) else msgspec.json.decode(written, type=_Pod)
        if not (failed := _failed(msgspec.json.encode(pod))):
            return found
        annotations = {FAILED_CHECKS: failed} | found.metadata.annotations
        return replace(found, metadata=replace(found.metadata, annotations=annotations))


@lru_cache(1024)
def _failed(pod: bytes) -> str:
    return ",".join(failed_checks(msgspec.json.decode(pod)))
