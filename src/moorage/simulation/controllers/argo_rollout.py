"""Argo Rollouts: canary and blue-green updates, by way of ReplicaSets.

An update is played to its end, as if every pause were ended and every analysis passed. A Rollout that the change does
not reach stays where it is, since it may be waiting for a person.
"""

import msgspec
from msgspec.structs import replace

from moorage.cluster.journal import JournaledDict
from moorage.objects.affinity import PodAffinityTerm
from moorage.objects.meta import ObjectMeta
from moorage.objects.node import HOSTNAME
from moorage.objects.rollout_strategy import Canary, RolloutStatus
from moorage.objects.selectors import LabelSelector
from moorage.objects.workloads import (
    ROLLOUT_HASH,
    TEMPLATE_DIGEST,
    Deployment,
    PodTemplate,
    ReplicaSet,
    ReplicaSetSpec,
    Rollout,
    reference_to,
    template_digest,
    template_hash,
    wanted,
)
from moorage.simulation.controllers.argo_stages import Stage, bounds, pods, stages
from moorage.simulation.controllers.base import Context, Watches, WorkloadController
from moorage.simulation.controllers.operators.templates import could_make
from moorage.simulation.owners import Ref

Source = Rollout | Deployment | ReplicaSet
"""What holds the pod template."""


class _Update(msgspec.Struct, frozen=True):
    digest: str
    new: str
    """The name of the ReplicaSet that has the template."""
    stable: str
    stage: int


class ArgoRolloutController(WorkloadController[Rollout]):
    kinds = (Rollout,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._earlier: JournaledDict[Ref, str | None] = JournaledDict(self.store.journal)
        """For each Rollout that the change has reached, the digest that its template had, if that is known."""
        self._updates: JournaledDict[Ref, _Update] = JournaledDict(self.store.journal)

    def watches(self) -> Watches:
        return {**super().watches(), Deployment: self._deployment_changed}

    def applied(self, ref: Ref, old: Rollout | None, new: Rollout) -> None:
        if old is None or _what_counts(old) != _what_counts(new) or not self.owners.children(ref):
            source = old and self._source(old)
            self._earlier.setdefault(ref, template_digest(source) if source else None)

    def reconcile(self, ref: Ref) -> None:
        rollout = self.workload(ref)
        if ref not in self._earlier or not (update := self._update(ref, rollout)):
            return
        replica_sets = {found.name: found for found in self._replica_sets(ref)}
        new, stable = replica_sets.pop(update.new), replica_sets.pop(update.stable, None)
        if rollout.spec.paused and stable:
            if not _size(new):
                self._resize(ref, stable, _size(rollout))
            return
        for abandoned in replica_sets.values():
            self._resize(ref, abandoned, 0)
        if stable is None:
            self._resize(ref, new, _size(rollout))
            self._take_over_from_source(rollout, new)
            return
        planned = stages(rollout.spec.strategy, _size(rollout))
        if not self._approach(ref, new, stable, planned[min(update.stage, len(planned) - 1)]):
            return
        done = update.stage + 1 >= len(planned)
        self._record(ref, replace(update, stable="" if done else update.stable, stage=update.stage + 1))

    def outdated_pods(self, ref: Ref) -> list[str]:
        update = self._updates.get(ref)
        old = [found for found in self._replica_sets(ref) if update and found.name != update.new]
        return [key for found in old for key in self.owners.pods(Ref.of(found)).active]

    def _update(self, ref: Ref, rollout: Rollout) -> _Update | None:
        """The one that is under way, which a new template begins."""
        source, replica_sets, update = self._source(rollout), self._replica_sets(ref), self._updates.get(ref)
        digest = template_digest(source) if source else ""
        if update and update.digest == digest:
            return update
        status, by_hash = rollout.status, {_hash(found): found for found in replica_sets}
        largest = max(reversed(replica_sets), key=_size, default=None)
        stable = by_hash.get(status.stable_rs, largest)
        if update:
            stable = self.store.get(ReplicaSet, f"{ref.namespace}/{update.stable or update.new}")
        new, step = None, 0
        if source is None or (not update and self._is_unchanged(ref, source, largest)):
            new = stable if status.abort else by_hash.get(status.current_pod_hash, largest)
            step = status.current_step_index
        if source is None and (new is None or self._earlier[ref] is None):
            self.history.unjudged[str(ref)] = "the workload that has its pod template is not in the input"
        if new is None:
            if source is None:
                return None
            stable = stable if stable and _size(stable) else None
            new = _new_replica_set(rollout, source, stable)
            if new.key not in self.store.all(ReplicaSet):
                self.store.put(new)
        rolling = stable is not None and stable.name != new.name
        if rolling:
            self._note_update(ref, rollout)
        first = sum(stage.step < step for stage in stages(rollout.spec.strategy, _size(rollout))[:-1])
        self._record(ref, _Update(digest, new.name, stable.name if stable and rolling else "", first))
        return self._updates[ref]

    def _record(self, ref: Ref, update: _Update) -> None:
        """In the status too, from which a saved cluster goes on."""
        self._updates[ref], rollout = update, self.workload(ref)
        hashes = {found.name: _hash(found) for found in self._replica_sets(ref)}
        planned = stages(rollout.spec.strategy, _size(rollout))
        step = planned[min(update.stage, len(planned) - 1)].step
        status = RolloutStatus(hashes[update.new], hashes[update.stable or update.new], step)
        self.store.put(replace(rollout, status=status))

    def _is_unchanged(self, ref: Ref, source: Source, running: ReplicaSet | None) -> bool:
        if (earlier := self._earlier[ref]) is not None or running is None:
            return earlier == template_digest(source)
        self.history.assume(f"{ref} is not in the dump, so it is compared with its pods by size, image and placement")
        return could_make(source.spec.template, running.spec.template)

    def _note_update(self, ref: Ref, rollout: Rollout) -> None:
        self.history.rollouts[ref] = self.history.affected[ref] = None
        self.history.assume(f"{ref} is promoted through all its steps, and its analyses pass and need no room")
        if any(step.experiment is not None for step in (rollout.spec.strategy.canary or Canary()).steps):
            self.history.unjudged[str(ref)] = "the pods of its experiment step are not modelled"

    def _approach(self, ref: Ref, new: ReplicaSet, stable: ReplicaSet, stage: Stage) -> bool:
        """Takes a step towards the stage's sizes. Returns whether it has been reached."""
        rollout, sizes, goal = self.workload(ref), [_size(stable), _size(new)], [stage.stable, stage.new]
        strategy, replicas = rollout.spec.strategy, _size(rollout)
        canary, ready = strategy.canary or Canary(), min(self.owners.pods(Ref.of(new)).ready, _size(new))
        if sizes == goal:
            spare = pods(strategy.blue_green.max_unavailable, replicas, round_up=False) if strategy.blue_green else 0
            return ready >= stage.new - spare
        if not (strategy.blue_green or canary.traffic_routing):
            surge, unavailable = bounds(canary, replicas)
            # The side that is to shrink counts as Ready, so that pods which never start cannot hold it up.
            staying = sizes[0] + ready if goal[1] >= sizes[1] else sizes[1] + self.owners.pods(Ref.of(stable)).ready
            room, spare = replicas + surge - sum(sizes), staying - (replicas - unavailable)
            for side, size in enumerate(sizes):
                change = min(max(goal[side] - size, -max(spare, 0)), max(room, 0))
                goal[side], room, spare = size + change, room - max(change, 0), spare + min(change, 0)
        self._resize(ref, stable, goal[0])
        self._resize(ref, new, goal[1])
        return False

    def _take_over_from_source(self, rollout: Rollout, new: ReplicaSet) -> None:
        """A Deployment that lends its template may be told to give way."""
        source, reference = self._source(rollout), rollout.spec.workload_ref
        if not (
            isinstance(source, Deployment) and reference and reference.scale_down in ("onsuccess", "progressively")
        ):
            return
        missing = max(_size(rollout) - self.owners.pods(Ref.of(new)).ready, 0)
        if (reference.scale_down == "progressively" or not missing) and missing < _size(source):
            self.store.put(replace(source, spec=replace(source.spec, replicas=missing)))

    def _resize(self, ref: Ref, replica_set: ReplicaSet, size: int) -> None:
        if size != _size(replica_set):
            self.store.put(replace(replica_set, spec=replace(replica_set.spec, replicas=size)))
            self.enqueue(ref)

    def _replica_sets(self, ref: Ref) -> list[ReplicaSet]:
        return [found for found in self.owners.children(ref) if isinstance(found, ReplicaSet)]

    def _source(self, rollout: Rollout) -> Source | None:
        ref = _lender(rollout)
        found = self.owners.workload(ref) if ref else rollout
        return found if isinstance(found, Source) else None

    def _deployment_changed(self, old: Deployment | None, new: Deployment | None) -> None:
        if new is None or (old and template_digest(old) == template_digest(new)):
            return
        for ref in map(Ref.of, self.store.where(Rollout, _lender, Ref.of(new)).values()):
            self._earlier.setdefault(ref, template_digest(old) if old else None)
            self.history.affected[ref] = None
            self.enqueue(ref)


def _new_replica_set(rollout: Rollout, source: Source, stable: ReplicaSet | None) -> ReplicaSet:
    # A Deployment of the same name and template must not come to the same ReplicaSet.
    label, template = {ROLLOUT_HASH: f"r{template_hash(source)}"}, source.spec.template
    selector, strategy = rollout.spec.selector or source.spec.selector or LabelSelector(), rollout.spec.strategy
    spec = template.spec
    if stable and (strategy.blue_green or strategy.canary or Canary()).anti_affinity.required is not None:
        term, rules = PodAffinityTerm(HOSTNAME, LabelSelector({ROLLOUT_HASH: _hash(stable)})), spec.affinity
        apart = replace(rules.pod_anti_affinity, required=(*rules.pod_anti_affinity.required, term))
        spec = replace(spec, affinity=replace(rules, pod_anti_affinity=apart))
    metadata = ObjectMeta(
        f"{rollout.name}-{label[ROLLOUT_HASH]}",
        rollout.namespace,
        annotations={TEMPLATE_DIGEST: template_digest(source)},
        owner_references=(reference_to(rollout),),
    )
    template = PodTemplate(replace(template.metadata, labels=template.metadata.labels | label), spec)
    selector = replace(selector, match_labels=selector.match_labels | label)
    return ReplicaSet(metadata, ReplicaSetSpec(selector, template, replicas=0))


def _what_counts(rollout: Rollout) -> object:
    return template_digest(rollout), _size(rollout), rollout.spec.paused, rollout.spec.workload_ref


def _lender(rollout: Rollout) -> Ref | None:
    reference = rollout.spec.workload_ref
    return None if reference is None else Ref(rollout.namespace, reference.kind, reference.name)


def _hash(replica_set: ReplicaSet) -> str:
    return replica_set.spec.template.metadata.labels.get(ROLLOUT_HASH) or replica_set.name.rpartition("-")[2]


def _size(workload: Source) -> int:
    return wanted(workload.spec.replicas)
