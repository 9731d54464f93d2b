"""Short ways to write nodes and pods. Each returns a plain manifest, which a test may go on to edit."""

from collections.abc import Mapping
from typing import Any

from moorage.errors import did_you_mean
from moorage.objects.meta import Struct
from moorage.objects.node import HOSTNAME, NodeSpec
from moorage.objects.pod import PodSpec

Manifest = dict[str, Any]
Strings = Mapping[str, str] | None


def node(
    name: str,
    *,
    cpu: str = "4",
    memory: str = "16Gi",
    allocatable: Strings = None,
    labels: Strings = None,
    annotations: Strings = None,
    conditions: Strings = None,
    **spec: Any,
) -> Manifest:
    """A ready node with room for 110 pods. `conditions` maps types to statuses; other keywords are spec fields."""
    statuses = {"Ready": "True", **(conditions or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {HOSTNAME: name, **(labels or {})},
            "annotations": {**(annotations or {})},
        },
        "spec": _checked(spec, NodeSpec),
        "status": {
            "allocatable": {"cpu": cpu, "memory": memory, "pods": "110", **(allocatable or {})},
            "conditions": [{"type": kind, "status": status} for kind, status in statuses.items()],
        },
    }


def pod(
    name: str,
    *,
    cpu: str = "100m",
    memory: str = "64Mi",
    requests: Strings = None,
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    """A pod with one container. Other keywords are spec fields as Kubernetes spells them, such as `nodeName`."""
    resources = {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {**(labels or {})},
            "annotations": {**(annotations or {})},
        },
        "spec": {"containers": [{"name": "main", "image": "app", "resources": resources}], **_checked(spec, PodSpec)},
    }


def _checked(spec: Manifest, kind: type[Struct]) -> Manifest:
    """A misspelt field would be skipped, and the test would pass for the wrong reason."""
    known = kind.__struct_encode_fields__
    for field in spec:
        if field not in known:
            raise TypeError(f"the scheduler reads no spec field {field!r}{did_you_mean(field, known)}")
    return spec
