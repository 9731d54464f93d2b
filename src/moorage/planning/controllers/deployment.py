"""Deployment: scaling and rollouts, by way of ReplicaSets."""

from msgspec.structs import replace

from moorage.objects.meta import ObjectMeta
from moorage.objects.selectors import LabelSelector
from moorage.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_DIGEST,
    Deployment,
    ReplicaSet,
    ReplicaSetSpec,
    resolve,
)
from moorage.planning.controllers.base import Context, Controller, revision, wanted
from moorage.planning.controllers.replica_set import ReplicaSetController
from moorage.planning.inventory import is_stored


class DeploymentController(Controller[Deployment]):
    children: list[ReplicaSetController]

    def __init__(self, context: Context, workload: Deployment) -> None:
        super().__init__(context, workload)
        self._scaled_to = self.scale
        self._described = None if is_stored(workload) else revision(workload)

    @property
    def scale(self) -> int:
        return wanted(self.workload.spec.replicas)

    @property
    def current(self) -> ReplicaSetController | None:
        """The ReplicaSet of the present template."""
        present = revision(self.workload)
        if same := [child for child in self.children if revision(child.workload) == present]:
            return max(same, key=lambda child: child.replicas)
        if present == self._described and self.children and not is_stored(self.children[-1].workload):
            return self.children[-1]  # both were written by hand to describe a cluster, not to change it
        return None

    @property
    def outdated_pods(self) -> list[str]:
        current = self.current
        return [key for child in self.children if child is not current for key in child.active]

    def reconcile(self) -> None:
        if self._scaled_to != self.scale:
            self._scale_in_proportion()
        self.rolling |= bool(self.outdated_pods)
        step = self._recreate if self.workload.spec.strategy.type == "Recreate" else self._roll
        while True:
            for child in self.children:
                child.reconcile()
            sizes = [child.replicas for child in self.children]
            if not self.workload.spec.paused:
                step()
            if sizes == [child.replicas for child in self.children]:
                return

    def _bounds(self) -> tuple[int, int]:
        """maxSurge and maxUnavailable, in pods."""
        if self.workload.spec.strategy.type == "Recreate":
            return 0, 0
        rules = self.workload.spec.strategy.rolling_update
        surge = resolve("25%" if rules.max_surge is None else rules.max_surge, self.scale, round_up=True)
        down = resolve("25%" if rules.max_unavailable is None else rules.max_unavailable, self.scale, round_up=False)
        return surge, min(down if surge or down else 1, self.scale)

    def _scale_in_proportion(self) -> None:
        self._scaled_to = self.scale
        used = sorted((child for child in self.children if child.replicas), key=lambda child: -child.replicas)
        if len(used) == 1:
            used[0].resize(self.scale)
        elif used:
            allowed = self.scale + self._bounds()[0] if self.scale else 0
            total = sum(child.replicas for child in used)
            for child in used[1:]:
                child.resize(round(child.replicas * allowed / total))
            used[0].resize(max(allowed - sum(child.replicas for child in used[1:]), 0))
        elif self.workload.spec.paused and self.children:
            (self.current or self.children[-1]).resize(self.scale)

    def _recreate(self) -> None:
        current = self.current
        old = [child for child in self.children if child is not current]
        for child in old:
            child.resize(0)
        if not any(child.active or child.terminating for child in old):
            (current or self.add_replica_set()).resize(self.scale)

    def _roll(self) -> None:
        new = self.current or self.add_replica_set()
        old = [child for child in self.children if child is not new and child.replicas]
        surge, unavailable = self._bounds()
        total = sum(child.replicas for child in self.children)
        size = min(self.scale, new.replicas + max(self.scale + surge - total, 0))
        if size != new.replicas:
            new.resize(size)
            return
        must_stay = self.scale - unavailable
        spare = total - must_stay - (new.replicas - new.available)
        if spare <= 0:
            return
        for child in old:  # unready pods first, as losing them costs no availability
            cut = min(spare, max(child.replicas - child.available, 0))
            child.resize(child.replicas - cut)
            spare -= cut
        spare = max(sum(child.available for child in self.children) - must_stay, 0)
        for child in old:
            cut = min(spare, child.replicas)
            child.resize(child.replicas - cut)
            spare -= cut

    def add_replica_set(self, template_hash: str = "") -> ReplicaSetController:
        """An empty one. The hash is given for one that pods in the input refer to, but that is itself missing."""
        deployment, digest = self.workload, revision(self.workload)
        label = {POD_TEMPLATE_HASH: template_hash or digest[:5] + digest[-5:]}
        selector, template = deployment.spec.selector or LabelSelector(), deployment.spec.template
        metadata = ObjectMeta(
            f"{deployment.name}-{label[POD_TEMPLATE_HASH]}",
            deployment.namespace,
            annotations={TEMPLATE_DIGEST: digest},
            owner_references=(self.reference,),
        )
        spec = ReplicaSetSpec(
            replace(selector, match_labels=selector.match_labels | label),
            replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | label)),
            replicas=0,
        )
        child = self.context.adopt(ReplicaSet(metadata, spec))
        assert isinstance(child, ReplicaSetController)
        return child
