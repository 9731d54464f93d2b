"""What was read from files or a cluster, before anything is made of it."""

from collections import UserDict
from typing import Any, NamedTuple

import msgspec

from moorage.objects.catalogue import InstanceType
from moorage.objects.custom import CustomResource, CustomResourceDefinition
from moorage.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from moorage.objects.kubernetes_release import minor_of
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node

HELD_BY_KUEUE = "Kueue decides when it starts"
"""How the reason begins for which a manifest is unjudged in an input without Kueue's queues."""


class OtherDocument(NamedTuple):
    """An object of a kind that has no struct, such as an operator's."""

    file: str
    source: int
    """Its file's position in `Inventory.sources`."""
    content: dict[str, Any]


class Documents(UserDict[str, Any]):
    """One may be put in as JSON. Few are ever asked for."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        document: dict[str, Any] | bytes = self.data[key]
        return msgspec.json.decode(document) if isinstance(document, bytes) else document


Unfinished = tuple[KubeObject, Any, str]
"""An object, its JSON or its document, and the name of its file."""


class Inventory(msgspec.Struct, eq=False):
    """All of a command's input."""

    sources: list[list[KubeObject]] = []
    """The objects of each file, in the order given. A live cluster comes first. Namespaces are filled in."""
    unfinished: list[Unfinished] | None = None
    """If this is a list, the readers leave stored workloads of some kinds in it for `finish_workloads`."""
    plugin_kinds: dict[tuple[str, str], type[KubeObject]] = {}
    """By API group and name, the kinds that plugins bring. They are read as the built-in ones are."""
    other_documents: list[OtherDocument] = []
    pod_manifests: Documents = msgspec.field(default_factory=Documents)
    """By key, the pods that are yet to be applied, with the fields that are not decoded."""
    custom: list[CustomResource | CustomResourceDefinition] = []
    """What the table of operators has made of those documents, in their order."""
    queues: list[KubeObject] = []
    """Kueue's objects, in their order. Empty unless one is a ClusterQueue."""
    listed: set[type[KubeObject]] = set()
    """Kinds that are known to have been asked for, so that having none of one means that the cluster has none."""
    unreadable: dict[type[KubeObject], str] = {}
    """Kinds that the API server refused to list, and why."""
    absent: set[type[KubeObject]] = set()
    """Kinds for which the API server has no API."""
    served: set[tuple[str, str]] = set()
    """By apiVersion and kind, what the API server has in groups with a dot; empty if that is not known.

    An empty kind stands for all those of an API that did not answer.
    """
    manifest_kinds: dict[tuple[str, str], list[str]] = {}
    """By apiVersion and kind, the manifests in such groups that are to be applied."""
    after_hooks: dict[tuple[str, str, str], bool] = {}
    """By namespace, kind and name, whether a ServiceAccount, ConfigMap or Secret of the release is no hook itself."""
    chart_templates: dict[int, set[str]] = {}
    """By the position of a source that `helm template` wrote, the templates that it names in its comments."""
    gaps: dict[str, str] = {}
    """By file, the rest of a sentence that says what it lacks, such as "is empty"."""
    refused: dict[tuple[str, str, str], str] = {}
    """By namespace, kind and name, why `kubectl apply` would refuse a manifest. It is in no source."""
    catalogue: list[InstanceType] | None = None
    node_groups: dict[str, tuple[int, int]] = {}
    """By selector, the least and most nodes of a group that cluster-autoscaler manages."""
    lost_zones: set[str] = set()
    """Those of a cluster that was saved after their loss."""
    server_minor: int | None = None
    """Of the API server's version, if it was asked or a snapshot gives it."""
    namespace: str = "default"
    """Of objects and names that give none."""
    read_at: float = 0.0
    """In Unix time. The rescheduler's holds that had lapsed by then count for nothing."""
    warnings: list[str] = []
    unjudged: dict[str, str] = {}
    """By object or file, why its effect on pods is unknown."""

    def detected_minor(self) -> int | None:
        """No kubelet is newer than its API server."""
        if self.server_minor is not None:
            return self.server_minor
        nodes = (found for source in self.sources for found in source if type(found) is Node)
        versions = {node.status.node_info.kubelet_version for node in nodes}
        return max(filter(None, map(minor_of, versions)), default=None)

    def has_devices(self) -> bool:
        """Whether the cluster, as opposed to what is applied over it, shows the device API."""
        kinds, cluster = {DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate}, self.cluster_source()
        sources = self.sources if cluster is None else self.sources[: cluster + 1]
        return any(not kinds.isdisjoint(map(type, source)) for source in sources)

    def cluster_source(self) -> int | None:
        """The position of the file that describes the cluster, if others are applied over it."""
        earlier = enumerate(self.sources[:-1])
        return next((i for i, source in earlier if any(type(found) is Node for found in source)), None)


def is_stored(found: KubeObject) -> bool:
    """Whether the object came from an API server, as opposed to a manifest that is yet to be applied."""
    return bool(found.metadata.uid or found.metadata.creation_timestamp)
