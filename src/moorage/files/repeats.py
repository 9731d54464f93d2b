"""Manifests of pods and nodes that repeat a sound one in all but their names, labels, annotations and node.

Generated clusters have thousands. Their spec and status are decoded and checked once, and then shared.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from moorage.files.names import problems_of_names
from moorage.objects.meta import KubeObject, ObjectMeta
from moorage.objects.node import Node
from moorage.objects.pod import Pod

_MOST_KNOWN = 4096


class _Metadata(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: str
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Manifest(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    api_version: Literal["v1"]
    kind: Literal["Pod", "Node"]
    metadata: _Metadata
    spec: dict[str, Raw] = {}
    status: Raw = Raw(b"{}")


_decode, _encode = msgspec.json.Decoder(_Manifest).decode, msgspec.json.Encoder().encode
_decode_name = msgspec.json.Decoder(str).decode


class Repeats:
    def __init__(self) -> None:
        self._known: dict[bytes, Any] = {}
        """By the text of what they have in common, the first of each sort."""
        self._asked = b""

    def find(self, text: Raw | bytes) -> KubeObject | None:
        """The object, if the text is a sound repeat. If it is not, and proves sound, call `remember`."""
        self._asked = b""
        try:
            manifest = _decode(text)
            node = manifest.spec.pop("nodeName", None) if manifest.kind == "Pod" else None
            node_name = "" if node is None else _decode_name(node)
        except msgspec.MsgspecError:
            return None
        self._asked = _encode((manifest.kind, manifest.spec, manifest.status))
        first, given = self._known.get(self._asked), manifest.metadata
        if first is None or not given.name or problems_of_names(manifest.kind, given.name, given.namespace):
            return None
        metadata = ObjectMeta(given.name, given.namespace, labels=given.labels, annotations=given.annotations)
        if type(first) is Node:
            return Node(metadata, first.spec, first.status)
        return Pod(metadata, replace(first.spec, node_name=node_name) if node_name else first.spec, first.status)

    def remember(self, found: KubeObject) -> None:
        """What was read from the text that `find` was last given."""
        if self._asked and len(self._known) < _MOST_KNOWN:
            unbound = replace(found, spec=replace(found.spec, node_name="")) if type(found) is Pod else found
            self._known[self._asked] = unbound
