"""The API server's rules for the parts of a pod's spec that scheduling does not read."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from moorage.files.names import DNS_LABEL, PORT_NAME, NameRule
from moorage.files.values import Json, entries, wrong_choices
from moorage.objects.meta import Struct

_PATH_TO_POD_SPEC = {
    **dict.fromkeys(
        ("Deployment", "DaemonSet", "ReplicaSet", "ReplicationController", "StatefulSet", "Job"),
        ("spec", "template", "spec"),
    ),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    "Pod": ("spec",),
}
_POD_CHOICES = {"dnsPolicy": ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")}
_CONTAINER_CHOICES = {
    "imagePullPolicy": ("Always", "IfNotPresent", "Never"),
    "terminationMessagePolicy": ("File", "FallbackToLogsOnError"),
}
_PROBES, _HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe"), ("exec", "httpGet", "tcpSocket", "grpc")


class _Container(Struct, frozen=True):
    """This and `_Spec` have just the fields that are checked."""

    name: Any = None
    image: Any = UNSET
    ports: Any = None
    env: Any = None
    volume_mounts: Any = None
    image_pull_policy: Any = None
    termination_message_policy: Any = None
    liveness_probe: Any = None
    readiness_probe: Any = None
    startup_probe: Any = None


class _Spec(Struct, frozen=True):
    init_containers: list[_Container | None] | None = None
    containers: list[_Container | None] | None = None
    volumes: Any = None
    dns_policy: Any = None


class _Pod(Struct, frozen=True):
    spec: _Spec = _Spec()


_decode_pod, _encode = msgspec.json.Decoder(_Pod).decode, msgspec.json.Encoder().encode


def pod_spec_problems(kind: str, document: Json) -> tuple[str, ...]:
    """For a document whose fields have the right types. What a sketch may leave out is not asked for."""
    if kind not in _PATH_TO_POD_SPEC:
        return ()
    spec = document
    for field in _PATH_TO_POD_SPEC[kind]:
        spec = spec.get(field) or {}
    claims = (document.get("spec") or {}).get("volumeClaimTemplates")
    return _remembered(_encode((claims, msgspec.convert(spec, _Spec))))


def pod_problems(text: Raw | bytes) -> tuple[str, ...]:
    """As `pod_spec_problems`, for a pod's JSON."""
    return _remembered(_encode((None, _decode_pod(text).spec)))


@lru_cache(maxsize=256)
def _remembered(text: bytes) -> tuple[str, ...]:
    """Replicas differ in none of these parts."""
    claims, spec = msgspec.json.decode(text)
    return tuple(_spec(spec, list(filter(None, claims or ()))))


def _spec(spec: Json, claims: list[Json]) -> Iterator[str]:
    containers, volumes = entries(spec, "initContainers") + entries(spec, "containers"), entries(spec, "volumes")
    yield from _names("container", containers, DNS_LABEL)
    yield from _names("volume", volumes, DNS_LABEL)
    mountable = {named.get("name") for named in (*volumes, *(claim.get("metadata") or {} for claim in claims))}
    for container in containers:
        name = container.get("name")
        yield from _names("port", entries(container, "ports"), PORT_NAME)
        if "image" in container and not container["image"]:  # as a template leaves it when a value is missing
            yield f"container {name!r:.80} has an empty image"
        for mount in entries(container, "volumeMounts"):
            if mount and mount.get("name") not in mountable:
                yield f"container {name!r:.80} mounts {mount.get('name')!r:.80}, which is not one of the volumes"
        yield from (f"container {name!r:.80}: {problem}" for problem in _container(container))
    yield from wrong_choices("", spec, _POD_CHOICES)
    for volume in volumes:
        if len(sources := [field for field, value in volume.items() if field != "name" and value is not None]) > 1:
            yield f"volume {volume.get('name')!r:.80} has more than one source: {', '.join(sources)}"


def _names(what: str, named: list[Json], rule: NameRule) -> Iterator[str]:
    for name, count in Counter(entry["name"] for entry in named if entry.get("name")).items():
        yield from rule.problems(f"{what} name", name)
        if count > 1:
            yield f"the {what} name {name!r:.80} is used {count} times"


def _container(container: Json) -> Iterator[str]:
    yield from wrong_choices("", container, _CONTAINER_CHOICES)
    for variable in entries(container, "env"):
        if not variable.get("name"):
            yield "an entry of env has no name"
        elif variable.get("value") and variable.get("valueFrom") is not None:
            yield f"env {variable['name']!r:.80} has both value and valueFrom"
    for field in _PROBES:
        if (probe := container.get(field)) is not None:
            if sum(probe.get(handler) is not None for handler in _HANDLERS) != 1:
                yield f"{field} needs exactly one of {', '.join(_HANDLERS)}"
            if field != "readinessProbe" and (probe.get("successThreshold") or 1) != 1:
                yield f"{field}.successThreshold must be 1"
    if mounts := entries(container, "volumeMounts"):
        paths = Counter(mount.get("mountPath") for mount in mounts)
        yield from (f"{path!r:.80} is mounted {count} times" for path, count in paths.items() if path and count > 1)
