"""Short ways to write the nodes and pods of a live test."""

from typing import Any

from harness.client import Json

HOSTNAME = "kubernetes.io/hostname"


def node(
    name: str, cpu: str = "4", memory: str = "16Gi", pods: int = 110, labels: Json | None = None, **spec: Any
) -> Json:
    room = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": spec,
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod(
    name: str,
    cpu: str = "100m",
    memory: str = "1Mi",
    labels: Json | None = None,
    namespace: str = "default",
    **spec: Any,
) -> Json:
    """Further keywords are fields of the spec, as Kubernetes spells them. With no grace period, deletion is instant."""
    container = {"name": "main", "image": "pause:3", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def role(name: str, user: str, rules: list[Json]) -> list[Json]:
    """A ClusterRole and its binding to that user."""
    binding = {"subjects": [{"kind": "User", "name": user}], "roleRef": {"kind": "ClusterRole", "name": name}}
    return [
        {"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {"kind": "ClusterRoleBinding", "metadata": {"name": name}, **binding},
    ]


def priority_class(name: str, value: int) -> Json:
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
