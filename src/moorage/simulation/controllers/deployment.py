"""Deployment: scaling and rollouts, by way of ReplicaSets."""

import math
import re
from collections.abc import Sequence

from msgspec.structs import replace

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.selectors import LabelSelector
from moorage.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_DIGEST,
    Deployment,
    ReplicaSet,
    ReplicaSetSpec,
    reference_to,
    resolve,
    template_digest,
    template_hash,
    wanted,
)
from moorage.simulation.controllers.rollouts import RolloutController
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index

DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"


class _Revisions(Index):
    """Each Deployment's ReplicaSets, sorted when they are asked for. Every change to one of its pods asks."""

    kinds = (Deployment, ReplicaSet)

    def build(self) -> None:
        self._known: dict[Ref | None, tuple[ReplicaSet | None, list[ReplicaSet]]] = {}

    def of(self, ref: Ref) -> tuple[ReplicaSet | None, list[ReplicaSet]]:
        """That of the present template, and the others, oldest first."""
        if (known := self._known.get(ref)) is None:
            owned = [found for found in self.store.index(Owners).children(ref) if isinstance(found, ReplicaSet)]
            owned.sort(key=_created)
            digest = template_digest(self.store.all(Deployment)[ref.key])
            new = max((found for found in owned if template_digest(found) == digest), key=_size, default=None)
            known = self._known[ref] = new, [found for found in owned if found is not new]
        return known

    def changed(self, old: Deployment | ReplicaSet | None, new: Deployment | ReplicaSet | None) -> None:
        for found in filter(None, (old, new)):
            self._known.pop(Ref.of(found) if isinstance(found, Deployment) else controller_of(found), None)


class DeploymentController(RolloutController[Deployment]):
    """Each reconciliation takes one step, and asks for another if it has resized a ReplicaSet."""

    kinds = (Deployment,)

    def reconcile(self, ref: Ref) -> None:
        deployment = self.workload(ref)
        new, old = self._replica_sets(ref)
        self.note_rollout(ref)
        active = [replica_set for replica_set in (*old, new) if replica_set and _size(replica_set)]
        scaled = any(_noted(found, DESIRED_REPLICAS) not in (None, _size(deployment)) for found in active)
        if scaled or deployment.spec.paused:
            self._scale(deployment, new, active or [found for found in (*old, new) if found][-1:])
        elif deployment.spec.strategy.type == "Recreate":
            self._recreate(deployment, new, old)
        else:
            self._roll(deployment, new, old)

    def outdated_pods(self, ref: Ref) -> list[str]:
        return [key for old in self._replica_sets(ref)[1] for key in self.owners.pods(Ref.of(old)).active]

    def is_outdated(self, ref: Ref, pod: Pod) -> bool:
        return any(controller_of(pod) == Ref.of(old) for old in self._replica_sets(ref)[1])

    def _replica_sets(self, ref: Ref) -> tuple[ReplicaSet | None, list[ReplicaSet]]:
        return self.store.index(_Revisions).of(ref)

    def _scale(self, deployment: Deployment, new: ReplicaSet | None, active: Sequence[ReplicaSet]) -> None:
        """Follows a change of `replicas` without advancing a rollout."""
        replicas = _size(deployment)
        if len(active) == 1:
            sizes = [replicas]
        elif new and _size(new) == _noted(new, DESIRED_REPLICAS) == self._available(new) == replicas:
            sizes = [replicas if found is new else 0 for found in active]
        else:
            sizes = _in_proportion(deployment, active)
        for replica_set, size in zip(active, sizes, strict=True):
            self._resize(deployment, replica_set, size)

    def _recreate(self, deployment: Deployment, new: ReplicaSet | None, old: Sequence[ReplicaSet]) -> None:
        for replica_set in filter(_size, old):
            self._resize(deployment, replica_set, 0)
        old_pods = (self.owners.pods(Ref.of(replica_set)) for replica_set in old)
        if not any(pods.active or pods.terminating for pods in old_pods):
            self._resize(deployment, new or new_replica_set(deployment), _size(deployment))

    def _roll(self, deployment: Deployment, new: ReplicaSet | None, old: Sequence[ReplicaSet]) -> None:
        replicas, (surge, unavailable) = _size(deployment), _bounds(deployment)
        total = sum(map(_size, old)) + (_size(new) if new else 0)
        size = min(replicas, (_size(new) if new else 0) + max(replicas + surge - total, 0))
        if new is None or size != _size(new):
            self._resize(deployment, new or new_replica_set(deployment), size)
            return
        if total == size:  # no old pods are left
            return
        must_stay = replicas - unavailable
        spare = total - must_stay - (_size(new) - self._available(new))
        if spare <= 0:
            return
        sizes = [_size(replica_set) for replica_set in old]
        for position, replica_set in enumerate(old):  # unready pods first, as losing them costs no availability
            cut = min(spare, sizes[position] - self._available(replica_set))
            sizes[position] -= cut
            spare -= cut
        spare = max(sum(map(self._available, (*old, new))) - must_stay, 0)
        for replica_set, size in zip(old, sizes, strict=True):
            cut = min(spare, size)
            spare -= cut
            if size - cut != _size(replica_set):
                self._resize(deployment, replica_set, size - cut)

    def _available(self, replica_set: ReplicaSet) -> int:
        """Pods beyond its size are about to be deleted."""
        return min(self.owners.pods(Ref.of(replica_set)).ready, _size(replica_set))

    def _resize(self, deployment: Deployment, replica_set: ReplicaSet, size: int) -> None:
        resized = sized_for(deployment, replica_set, size)
        if resized != self.store.get(ReplicaSet, resized.key):
            self.store.put(resized)
            self.enqueue(Ref.of(deployment))


def new_replica_set(deployment: Deployment, suffix: str = "") -> ReplicaSet:
    """An empty one of the present template. `suffix` is its pod-template-hash, where pods already show that."""
    label = {POD_TEMPLATE_HASH: suffix or template_hash(deployment)}
    selector, template = deployment.spec.selector or LabelSelector(), deployment.spec.template
    metadata = ObjectMeta(
        f"{deployment.name}-{label[POD_TEMPLATE_HASH]}",
        deployment.namespace,
        annotations={TEMPLATE_DIGEST: template_digest(deployment)},
        owner_references=(reference_to(deployment),),
    )
    spec = ReplicaSetSpec(
        replace(selector, match_labels=selector.match_labels | label),
        replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | label)),
        replicas=0,
    )
    return ReplicaSet(metadata, spec)


def sized_for(deployment: Deployment, replica_set: ReplicaSet, size: int) -> ReplicaSet:
    """With the Deployment's own size noted on it, which is how a later change of that size is told from a rollout."""
    replicas = _size(deployment)
    notes = {DESIRED_REPLICAS: str(replicas), MAX_REPLICAS: str(replicas + _bounds(deployment)[0])}
    metadata = replace(replica_set.metadata, annotations=replica_set.metadata.annotations | notes)
    return ReplicaSet(metadata, replace(replica_set.spec, replicas=size))


def _in_proportion(deployment: Deployment, active: Sequence[ReplicaSet]) -> list[int]:
    """New sizes for ReplicaSets that are given oldest first. The largest takes what rounding leaves over."""
    sizes, replicas = [_size(replica_set) for replica_set in active], _size(deployment)
    total, allowed = sum(sizes), replicas + _bounds(deployment)[0] if replicas else 0
    left, growing = allowed - total, allowed > total
    order = sorted(range(len(active)), key=lambda position: (-sizes[position], -position if growing else position))
    for position in order:
        if left:
            before = _noted(active[position], MAX_REPLICAS) or total
            share = math.floor(sizes[position] * allowed / before + 0.5) - sizes[position]
            change = min(share, left) if growing else max(share, left)
            sizes[position] += change
            left -= change
    if order:
        sizes[order[0]] = max(sizes[order[0]] + left, 0)
    return sizes


def _bounds(deployment: Deployment) -> tuple[int, int]:
    """maxSurge and maxUnavailable, in pods."""
    if deployment.spec.strategy.type == "Recreate":
        return 0, 0
    rules, replicas = deployment.spec.strategy.rolling_update, _size(deployment)
    surge = resolve("25%" if rules.max_surge is None else rules.max_surge, replicas, round_up=True)
    down = resolve("25%" if rules.max_unavailable is None else rules.max_unavailable, replicas, round_up=False)
    return surge, min(down if surge or down else 1, replicas)


def _size(workload: Deployment | ReplicaSet) -> int:
    return wanted(workload.spec.replicas)


def _noted(replica_set: ReplicaSet, annotation: str) -> int | None:
    text = replica_set.metadata.annotations.get(annotation, "")
    return int(text) if re.fullmatch("[0-9]{1,10}", text) else None


def _created(replica_set: ReplicaSet) -> float:
    created = replica_set.metadata.creation_timestamp
    return created.timestamp() if created else math.inf
