"""The JSON of one item straight to a struct. Large dumps are nearly all pods and nodes, which need no document."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import force_setattr

from moorage.files.decoding import is_foreign_revision
from moorage.files.documents import decode_head, kind_words
from moorage.files.settled import SPARED_KINDS
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kinds import kind_of
from moorage.objects.meta import KubeObject, json_decoder
from moorage.objects.pod import Pod
from moorage.objects.workloads import ControllerRevision, Workload

_WITH_TEMPLATES = Workload | ControllerRevision

_OF_METADATA = ("namespace", "owner_references", "labels", "annotations")
_OF_SPEC = ("containers", "init_containers", "tolerations", "affinity", "topology_spread_constraints")
_OF_STATUS = ("container_statuses", "init_container_statuses", "conditions")


class ItemDecoder:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._last_pod = inventory, Pod()

    def decode(self, item: Raw | bytes | memoryview, implied_kind: str) -> KubeObject | None:
        """None if anything is unusual."""
        try:
            decoder = _decoder(kind_words(item), implied_kind, self._inventory.unfinished is None)
            if decoder is None:
                return None
            found = decoder(item)
        except msgspec.MsgspecError:
            return None
        if type(found) is Pod and (owners := found.metadata.owner_references):
            if owners == self._last_pod.metadata.owner_references:
                _share_parts(found, self._last_pod)
            self._last_pod = found
        if type(found) in SPARED_KINDS and (not is_stored(found) or is_foreign_revision(found)):
            return None
        return found if found.metadata.name else None


def needs_document(kind: type[KubeObject], *, whole: bool) -> bool:
    """Whether notes are to be taken of fields that are not decoded."""
    return issubclass(kind, _WITH_TEMPLATES) and (whole or kind not in SPARED_KINDS)


@lru_cache(256)
def _decoder(words: bytes, implied_kind: str, whole: bool) -> Callable[[Any], KubeObject] | None:
    head = decode_head(words + b"}")
    kind = kind_of(head.kind or implied_kind, head.api_version)
    if kind is None or head.api_version not in (kind.api.version, "") or needs_document(kind, whole=whole):
        return None
    return json_decoder(kind, head.api_version)


def _share_parts(new: Pod, sibling: Pod) -> None:
    """That saves memory, and makes them quick to compare. Nothing else has seen `new` yet, so it may be changed."""
    for own, other, fields in (
        (new.metadata, sibling.metadata, _OF_METADATA),
        (new.spec, sibling.spec, _OF_SPEC),
        (new.status, sibling.status, _OF_STATUS),
    ):
        for field in fields:
            if (part := getattr(other, field)) and getattr(own, field) == part:
                force_setattr(own, field, part)
