"""The API server's rules for the names of objects."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace


class NameRule(msgspec.Struct, frozen=True, eq=False):
    pattern: re.Pattern[str]
    longest: int
    wording: str

    def problems(self, what: str, name: str) -> list[str]:
        if len(name) <= self.longest and self.pattern.fullmatch(name):
            return []
        return [f"invalid {what} {name!r:.80}: it may have up to {self.longest} {self.wording}"]


_LABEL = "[a-z0-9][-a-z0-9]*+(?<!-)"
DNS_LABEL = NameRule(re.compile(_LABEL), 63, "lower-case letters, digits, and '-' between them")
_SUBDOMAIN = NameRule(
    re.compile(rf"{_LABEL}(?:\.{_LABEL})*"), 253, "lower-case letters, digits, and '-' or '.' between them"
)
PORT_NAME = NameRule(re.compile("(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*"), 15, f"{DNS_LABEL.wording}, with a letter")

NAME_RULES = {
    **dict.fromkeys(("ConfigMap", "Secret", "ServiceAccount", "Ingress", "IngressClass", "NetworkPolicy"), _SUBDOMAIN),
    **dict.fromkeys(("Pod", "Deployment", "DaemonSet", "ReplicaSet", "ReplicationController", "Node"), _SUBDOMAIN),
    **dict.fromkeys(("HorizontalPodAutoscaler", "LimitRange", "ResourceQuota", "PriorityClass"), _SUBDOMAIN),
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim", "StorageClass", "RuntimeClass"), _SUBDOMAIN),
    **dict.fromkeys(("DeviceClass", "ResourceClaim", "ResourceClaimTemplate"), _SUBDOMAIN),
    "CronJob": replace(_SUBDOMAIN, longest=52),
    "Job": replace(_SUBDOMAIN, longest=63),  # it becomes a label of the pods
    "Namespace": DNS_LABEL,
    "StatefulSet": DNS_LABEL,
    "Service": NameRule(re.compile(f"(?=[a-z]){_LABEL}"), 63, f"{DNS_LABEL.wording}, starting with a letter"),
}


def name_problems(kind: str, document: dict[str, Any], *, namespaced: bool) -> list[str]:
    """For a document whose fields have the right types. What a sketch may leave out is not asked for."""
    metadata = document.get("metadata") or {}
    return problems_of_names(kind, metadata.get("name"), metadata.get("namespace") if namespaced else None)


def problems_of_names(kind: str, name: str | None, namespace: str | None) -> list[str]:
    problems = NAME_RULES[kind].problems("name", name) if name and kind in NAME_RULES else []
    return problems + _namespace_problems(namespace) if namespace else problems


@lru_cache(256)
def _namespace_problems(namespace: str) -> list[str]:
    return DNS_LABEL.problems("namespace", namespace)
