"""The sidecar injectors whose markers are known. Their containers' sizes always come from the dump."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Container, PodSpec
from moorage.objects.quantity import CPU, MEMORY, Quantity, check_quantities
from moorage.simulation.admission.webhooks.mutation import with_room_for_requests

_ON = ("enabled", "true", "yes", "y", "on", "1", "ingress")
_SIZES = (("requests", CPU), ("requests", MEMORY), ("limits", CPU), ("limits", MEMORY))


class Marker(msgspec.Struct, frozen=True):
    on: Literal["pod", "namespace"]
    among: Literal["labels", "annotations"]
    key: str
    effect: Literal["switch", "off only", "on if present"] = "switch"


class Injector(NamedTuple):
    name: str
    domain: str
    """Its webhooks have this in their names."""
    containers: tuple[str, ...]
    markers: tuple[Marker, ...]
    """The first that has a say decides."""
    size_annotations: tuple[str, ...] = ()
    """For the cpu and memory requests, and then the limits."""
    skips_host_network: bool = False
    template_annotation: str = ""
    """Only for one that completes a sidecar which the pod declares. It picks another template, such as a gateway's."""

    def asked_for(self, namespace: ObjectMeta, pod: ObjectMeta, spec: PodSpec) -> bool | None:
        """None if no marker says, which leaves it to the injector's own configuration."""
        for marker in self.markers:
            value = getattr(pod if marker.on == "pod" else namespace, marker.among).get(marker.key)
            if value is not None:
                wanted = marker.effect == "on if present" or value.lower() in _ON
                if not (wanted and marker.effect == "off only"):
                    return wanted and not (self.skips_host_network and spec.host_network)
        return None

    def sized(self, container: Container, annotations: Mapping[str, str]) -> Container:
        """With the sizes that a pod's annotations ask for."""
        sides = {"requests": dict(container.resources.requests), "limits": dict(container.resources.limits)}
        for annotation, (side, resource) in zip(self.size_annotations, _SIZES, strict=False):
            if _is_quantity(size := annotations.get(annotation, "")):
                sides[side][resource] = size
        return replace(container, resources=with_room_for_requests(sides["requests"], sides["limits"]))


def _is_quantity(text: Quantity) -> bool:
    try:
        check_quantities("", {"": text})
    except ValueError:
        return False
    return True


def _prefixed(prefix: str, *names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names)


_USUAL_SIZES = ("cpu-request", "memory-request", "cpu-limit", "memory-limit")

INJECTORS = (
    Injector(
        "Istio",
        "istio.io",
        ("istio-proxy", "istio-init", "istio-validation"),
        (
            Marker("namespace", "labels", "istio-injection", "off only"),
            Marker("pod", "labels", "sidecar.istio.io/inject"),
            Marker("pod", "annotations", "sidecar.istio.io/inject", "off only"),
            Marker("namespace", "labels", "istio-injection"),
            Marker("namespace", "labels", "istio.io/rev", "on if present"),
            Marker("pod", "labels", "istio.io/rev", "on if present"),
        ),
        _prefixed("sidecar.istio.io/proxy", "CPU", "Memory", "CPULimit", "MemoryLimit"),
        skips_host_network=True,
        template_annotation="inject.istio.io/templates",
    ),
    Injector(
        "Linkerd",
        "linkerd.io",
        ("linkerd-proxy", "linkerd-init", "linkerd-network-validator"),
        (Marker("pod", "annotations", "linkerd.io/inject"), Marker("namespace", "annotations", "linkerd.io/inject")),
        _prefixed("config.linkerd.io/proxy-", *_USUAL_SIZES),
        skips_host_network=True,
    ),
    Injector(
        "Consul",
        "consul.hashicorp.com",
        ("consul-dataplane", "consul-connect-inject-init"),
        (Marker("pod", "annotations", "consul.hashicorp.com/connect-inject"),),
        _prefixed("consul.hashicorp.com/sidecar-proxy-", *_USUAL_SIZES),
    ),
    Injector(
        "Kuma",
        "kuma.io",
        ("kuma-sidecar", "kuma-init", "kuma-validation"),
        (
            Marker("pod", "labels", "kuma.io/sidecar-injection"),
            Marker("namespace", "labels", "kuma.io/sidecar-injection"),
        ),
    ),
    Injector(
        "Dapr",
        "dapr.io",
        ("daprd",),
        (Marker("pod", "annotations", "dapr.io/enabled"),),
        _prefixed("dapr.io/sidecar-", *_USUAL_SIZES),
    ),
    Injector(
        "Vault",
        "vault.hashicorp.com",
        ("vault-agent", "vault-agent-init"),
        (Marker("pod", "annotations", "vault.hashicorp.com/agent-inject"),),
        _prefixed("vault.hashicorp.com/agent-", "requests-cpu", "requests-mem", "limits-cpu", "limits-mem"),
    ),
)

KNOWN_SIDECARS = frozenset(name for injector in INJECTORS for name in injector.containers)
MARKER_KEYS = frozenset(marker.key for injector in INJECTORS for marker in injector.markers)
