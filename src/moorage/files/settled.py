"""Spares a dump's workloads the digests and notes that only applying a manifest over them needs.

These take longer than all the rest of reading. For a Deployment that nothing touches it is enough to know that its
ReplicaSets with pods have its template, and the API server writes equal templates in the same words. So it is for a
StatefulSet or DaemonSet and its latest ControllerRevision. A Job or CronJob has nothing to be compared with.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from moorage.files.decoding import decode, naming_errors, without_nulls
from moorage.objects.admission import ResourceQuota
from moorage.objects.autoscaling import HorizontalPodAutoscaler, ScaledObject, VerticalPodAutoscaler
from moorage.objects.cluster_autoscaler import is_autoscaler_image
from moorage.objects.inventory import Inventory, Unfinished, is_stored
from moorage.objects.meta import KubeObject, Namespace
from moorage.objects.pod import Pod
from moorage.objects.pod_security import ENFORCE
from moorage.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_DIGEST,
    ControllerRevision,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Rollout,
    StatefulSet,
    Workload,
    template_digest,
    template_of,
    wanted,
)

SPARED_KINDS = (Deployment, ReplicaSet, StatefulSet, DaemonSet, ControllerRevision, Job, CronJob)

_NOW, _EARLIER = "now", "earlier"
"""They stand in for digests."""


class _Template(msgspec.Struct):
    spec: Raw = Raw()


class _Spec(msgspec.Struct):
    template: _Template = msgspec.field(default_factory=_Template)


class _Workload(msgspec.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Revision(msgspec.Struct):
    data: Raw = Raw(b"{}")


_decode_workload, _decode_revision = msgspec.json.Decoder(_Workload).decode, msgspec.json.Decoder(_Revision).decode


def finish_workloads(inventory: Inventory) -> None:
    """Call it once all the input is read."""
    unfinished, inventory.unfinished = inventory.unfinished, None
    if not unfinished:
        return
    families = _Families(inventory)
    finished = dict(_settled(families, unfinished))
    for found, written, file in unfinished:
        if id(found) not in finished:
            with naming_errors(file):
                document = written if isinstance(written, dict) else msgspec.json.decode(written)
                whole = decode(type(found), without_nulls(document), with_edits=families.is_given_twice(found))
            finished[id(found)] = replace(whole, metadata=replace(whole.metadata, namespace=found.namespace))
    for source in inventory.sources:
        source[:] = map(finished.get, map(id, source), source)


def drop_old_replica_sets(inventory: Inventory) -> None:
    """Those of settled Deployments that have no pods and want none. Only a quota or their own name could find them."""
    needed, counted = set[str](), set[str]()
    for source in inventory.sources:
        for found in source:
            if type(found) is Pod:
                for owner in found.metadata.owner_references:
                    needed.add(owner.name)
            elif type(found) is ReplicaSet and not is_stored(found):
                needed.add(found.name)
            elif type(found) is HorizontalPodAutoscaler or type(found) is ScaledObject:
                needed.add(found.spec.scale_target_ref.name)
            elif type(found) is VerticalPodAutoscaler:
                needed.add(found.spec.target_ref.name)
            elif type(found) is ResourceQuota and "count/replicasets.apps" in found.spec.hard:
                counted.add(found.namespace)
    for source in inventory.sources:
        source[:] = [
            found
            for found in source
            if type(found) is not ReplicaSet
            or found.metadata.annotations.get(TEMPLATE_DIGEST) != _EARLIER
            or found.spec.replicas != 0
            or found.name in needed
            or found.namespace in counted
        ]


class _Families:
    """Each top workload in all its versions, with its ReplicaSets or ControllerRevisions."""

    def __init__(self, inventory: Inventory) -> None:
        self.members: defaultdict[tuple[str, str, str], list[Any]] = defaultdict(list)
        self.guarded: set[str] = set()
        """Namespaces in which more is asked of a template."""
        self._copies: Counter[tuple[type, str]] = Counter()
        for found in (found for source in inventory.sources for found in source if type(found) is not Pod):
            kind, metadata = type(found), found.metadata
            if kind in SPARED_KINDS:
                self._copies[kind, found.key] += 1
            if owner := metadata.controller if kind is ReplicaSet or kind is ControllerRevision else None:
                self.members[metadata.namespace, owner.kind, owner.name].append(found)
            elif kind in SPARED_KINDS:
                self.members[metadata.namespace, kind.__name__, metadata.name].append(found)
            elif kind is Namespace and ENFORCE in metadata.labels:
                self.guarded.add(metadata.name)
            elif type(found) is Rollout and found.spec.workload_ref:  # it compares templates of its own with them
                self.guarded.add(metadata.namespace)

    def is_given_twice(self, found: KubeObject) -> bool:
        """The other copy may be in another family, since a manifest need not name its owner."""
        return self._copies[type(found), found.key] > 1


def _settled(families: _Families, unfinished: list[Unfinished]) -> Iterator[tuple[int, KubeObject]]:
    """By the identity of the object as it was read."""
    written = {id(found): text for found, text, _ in unfinished}
    for (namespace, _, _), family in families.members.items():
        tops = [found for found in family if type(found) is not ReplicaSet and type(found) is not ControllerRevision]
        if len(tops) != 1 or namespace in families.guarded or not all(map(written.__contains__, map(id, family))):
            continue
        if any(map(families.is_given_twice, family)):
            continue
        (top,) = tops
        active = _active(top, [found for found in family if found is not top])
        if active is not None and _is_plain(top) and all(_same_template(top, found, written) for found in active):
            current = set(map(id, (top, *active)))
            for found in family:
                annotations = found.metadata.annotations | {TEMPLATE_DIGEST: _NOW if id(found) in current else _EARLIER}
                yield id(found), replace(found, metadata=replace(found.metadata, annotations=annotations))


def _active(top: Workload, owned: list[Any]) -> list[ReplicaSet | ControllerRevision] | None:
    """Those that have its template when it is at rest. None if what it owns is not what its controller makes."""
    if type(top) is Deployment:
        if not owned or any(type(found) is not ReplicaSet for found in owned):
            return None
        return [found for found in owned if wanted(found.spec.replicas)] or owned[-1:]
    if any(type(found) is ReplicaSet for found in owned):
        return None
    latest = max((found.revision for found in owned), default=0)
    return [found for found in owned if found.revision == latest]


def _is_plain(workload: Workload) -> bool:
    """An operator may give its own a new template, and cluster-autoscaler's has its flags read."""
    owner, images = workload.metadata.controller, (own.image for own in template_of(workload).spec.containers)
    has_operator = owner is not None and (owner.api_version, owner.kind) != (CronJob.api.version, "CronJob")
    return is_stored(workload) and not has_operator and not any(map(is_autoscaler_image, images))


def _same_template(top: Workload, owned: ReplicaSet | ControllerRevision, written: dict[int, Any]) -> bool:
    spec = _pod_spec(written[id(top)])
    if isinstance(owned, ReplicaSet):
        metadata = owned.spec.template.metadata
        labels = {key: value for key, value in metadata.labels.items() if key != POD_TEMPLATE_HASH}
        metadata = replace(metadata, labels=labels)
        same_spec = spec == _pod_spec(written[id(owned)])
    else:  # it has the template one level deeper
        metadata = owned.data.spec.template.metadata
        same_spec = _unindented(spec) == _unindented(_pod_spec(_revision_data(written[id(owned)])))
    same_digest = template_digest(top) == template_digest(owned)  # a snapshot has these
    return same_spec and same_digest and template_of(top).metadata == metadata


def _pod_spec(written: Any) -> object:
    if isinstance(written, dict):
        return written.get("spec", {}).get("template", {}).get("spec")
    return _decode_workload(written).spec.template.spec


def _revision_data(written: Any) -> object:
    return written.get("data", {}) if isinstance(written, dict) else _decode_revision(written).data


def _unindented(spec: object) -> object:
    return msgspec.json.format(spec, indent=-1) if isinstance(spec, Raw) and spec else spec
