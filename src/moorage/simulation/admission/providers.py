"""Managed clusters, whose API servers have admission settings that no dump shows."""

from collections.abc import Iterable

import msgspec

from moorage.objects.node import Node


class Provider(msgspec.Struct, frozen=True):
    name: str
    node_labels: tuple[str, ...]
    """Any of these gives it away."""
    tolerates_extended_resources: bool = False
    """It runs the ExtendedResourceToleration plugin."""
    limits_critical_pods: bool = False
    """A pod of a system priority class needs a quota that covers it."""


PROVIDERS = (
    Provider("GKE", ("cloud.google.com/gke-nodepool",), tolerates_extended_resources=True, limits_critical_pods=True),
    Provider(
        "EKS", ("eks.amazonaws.com/nodegroup", "eks.amazonaws.com/compute-type"), tolerates_extended_resources=True
    ),
    Provider("AKS", ("kubernetes.azure.com/cluster",), tolerates_extended_resources=True),
)
UNKNOWN = Provider("", ())


def provider_of(nodes: Iterable[Node]) -> Provider:
    labels = {key for node in nodes for key in node.metadata.labels}
    return next((provider for provider in PROVIDERS if not labels.isdisjoint(provider.node_labels)), UNKNOWN)
