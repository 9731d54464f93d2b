"""Lets the pods of one owner, which follow each other in a dump, share their equal parts.

That saves much of their memory, and whoever compares two such parts finds at once that they are the same.
"""

from msgspec.structs import force_setattr

from moorage.objects.pod import Pod

_OF_METADATA = ("namespace", "owner_references", "labels", "annotations")
_OF_SPEC = ("containers", "init_containers", "tolerations", "affinity", "topology_spread_constraints")
_OF_STATUS = ("container_statuses", "init_container_statuses", "conditions")


def share_parts(new: Pod, sibling: Pod) -> None:
    """`new` has just been decoded, so nothing else has seen it."""
    if new.metadata.owner_references != sibling.metadata.owner_references:
        return
    for own, other, fields in (
        (new.metadata, sibling.metadata, _OF_METADATA),
        (new.spec, sibling.spec, _OF_SPEC),
        (new.status, sibling.status, _OF_STATUS),
    ):
        for field in fields:
            if (part := getattr(other, field)) and getattr(own, field) == part:
                force_setattr(own, field, part)
