"""Which pods of a StatefulSet or DaemonSet have an earlier template."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.workloads import (
    REVISION_HASH,
    ControllerRevision,
    DaemonSet,
    StatefulSet,
    template_digest,
    template_hash,
)
from moorage.simulation.controllers.rollouts import RolloutController
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index, Store

W = TypeVar("W", StatefulSet, DaemonSet)

UNKNOWN_TEMPLATE = "unknown"
"""The digest of a revision of which the input has only pods."""


class _PodsByRevision(Index):
    kinds = (Pod,)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.keys: defaultdict[Ref | None, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        """Of active pods, by controller and revision."""

    def add_all(self, kind: type[KubeObject], objects: Iterable[Any]) -> None:
        super().add_all(kind, self.store.index(Owners).pods_of_kind("StatefulSet", "DaemonSet"))

    def changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (keys := self._group(old)) is not None:
            keys.remove(old.key)
        if new and (keys := self._group(new)) is not None:
            keys.add(new.key)

    def _group(self, pod: Pod) -> set[str] | None:
        owner = pod.metadata.controller
        if owner is None or owner.kind not in ("StatefulSet", "DaemonSet") or not pod.active:
            return None
        return self.keys[controller_of(pod)][pod.metadata.labels.get(REVISION_HASH, "")]


class RevisionedController(RolloutController[W]):
    def applied(self, ref: Ref, old: W | None, new: W) -> None:
        changed = old is not None and template_digest(old) != template_digest(new)
        if changed and UNKNOWN_TEMPLATE in map(template_digest, self.revisions(ref)):
            self.history.assume(
                f"{ref} does not go back to the template of its older pods; the input lacks its ControllerRevisions"
            )

    def pods_of_earlier_templates(self, ref: Ref) -> list[str]:
        current = self.hashes(self.workload(ref))
        keys: list[str] = []
        for name, group in self.store.index(_PodsByRevision).keys[ref].items():
            if name not in current:
                keys += group
        return keys

    def is_outdated(self, ref: Ref, pod: Pod) -> bool:
        workload = self.workload(ref)
        current = pod.metadata.labels.get(REVISION_HASH, "") in self.hashes(workload)
        return not current and workload.spec.update_strategy.type != "OnDelete"

    def stranded_pods(self, ref: Ref) -> list[Pod]:
        """The outdated ones that were deleted, but whose node cannot confirm that they have stopped."""
        return [
            pod
            for pod in self.owners.pods(ref).terminating.values()
            if self.is_outdated(ref, pod) and (node := self.store.get(Node, pod.spec.node_name)) and node.unreachable
        ]

    def revisions(self, ref: Ref) -> Collection[ControllerRevision]:
        return self.store.where(ControllerRevision, revision_owner, ref).values()

    def hashes(self, workload: W) -> list[str]:
        """The labels that mark a pod as having this template. New pods get the first.

        Revisions that differ only by `kubectl rollout restart` have one digest, and the latest of them counts.
        """
        digest = template_digest(workload)
        alike: list[ControllerRevision] = [
            found for found in self.revisions(Ref.of(workload)) if template_digest(found) == digest
        ]
        latest: int = max((found.revision for found in alike), default=0)
        own = (
            f"{workload.name}-{template_hash(workload)}"
            if isinstance(workload, StatefulSet)
            else template_hash(workload)
        )
        names = [*sorted(found.hash for found in alike if found.revision == latest), own]
        return sorted(names, key=lambda name: not name)


def revision_owner(revision: ControllerRevision) -> Ref | None:
    owner = revision.metadata.controller
    return None if owner is None else Ref(revision.namespace, owner.kind, owner.name)
