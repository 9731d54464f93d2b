"""StatefulSet: pods in order, each with its own claims."""

from msgspec.structs import replace

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.volumes import ClaimSource, PersistentVolumeClaim, Volume
from moorage.objects.workloads import REVISION_HASH, StatefulSet
from moorage.planning.controllers.base import Context, Controller, revision, wanted


class StatefulSetController(Controller[StatefulSet]):
    def __init__(self, context: Context, workload: StatefulSet) -> None:
        super().__init__(context, workload)
        self._below_partition = workload
        self._outdated: set[str] = set()
        self._complete_below = 0  # every ordinal below this has a pod, so a long set is not walked again and again

    @property
    def scale(self) -> int:
        return wanted(self.workload.spec.replicas)

    @property
    def outdated_pods(self) -> list[str]:
        """Without those that a partition or OnDelete holds back on purpose."""
        if self.workload.spec.update_strategy.type == "OnDelete":
            return []
        return [key for key in self._outdated if self._ordinal(key) >= self._partition]

    @property
    def _partition(self) -> int:
        return self.workload.spec.ordinals.start + self.workload.spec.update_strategy.rolling_update.partition

    def observe(self, key: str, old: Pod | None, new: Pod | None) -> None:
        super().observe(key, old, new)
        latest = self.workload.status.update_revision
        if key not in self.active:
            self._outdated.discard(key)
            self._complete_below = min(self._complete_below, self._ordinal(key))
        elif old is None and new and latest and new.metadata.labels.get(REVISION_HASH, latest) != latest:
            self._outdated.add(key)

    def update(self, workload: StatefulSet) -> None:
        if revision(workload) != revision(self.workload):
            self._outdated = set(self.active)
        self._complete_below = 0
        super().update(workload)

    def reconcile(self) -> None:
        self.refusal = ""
        self.rolling |= bool(self.outdated_pods)
        spec = self.workload.spec
        ordinals = range(spec.ordinals.start, spec.ordinals.start + self.scale)
        ordered = spec.pod_management_policy == "OrderedReady"
        if not self._fill(ordinals, ordered):
            return
        for key in sorted((k for k in self.active if self._ordinal(k) not in ordinals), key=self._ordinal)[::-1]:
            self.state.delete_pod(key)
        if outdated := self.outdated_pods:
            newest = max(outdated, key=self._ordinal)
            higher = (self._key(ordinal) for ordinal in range(self._ordinal(newest) + 1, ordinals.stop))
            if all(key in self.active and key not in self.unready for key in higher):
                self.state.delete_pod(newest)

    def _fill(self, ordinals: range, ordered: bool) -> bool:
        """Creates the missing pods. False if the controller must wait for one."""
        first = max(self._complete_below, ordinals.start)
        if ordered and any(ordinals.start <= self._ordinal(key) < first for key in self.unready):
            return False
        for ordinal in range(first, ordinals.stop):
            key = self._key(ordinal)
            if key in self.state.pods and self.state.pods[key].finished:
                self.state.delete_pod(key)
            if key not in self.state.pods and not self.create(self._pod(ordinal)):
                return False
            if key in self.active and ordinal == first:
                self._complete_below = first = ordinal + 1
            if ordered and (key not in self.active or key in self.unready):
                return False
        return True

    def successor(self, pod: Pod) -> Pod:
        return self._pod(self._ordinal(pod.key))

    def awaited_by(self, key: str) -> list[str]:
        """The pods that must be Ready before this one is created."""
        ordered = self.workload.spec.pod_management_policy == "OrderedReady"
        return [self._key(n) for n in range(self.workload.spec.ordinals.start, self._ordinal(key)) if ordered]

    def claims(self, pod: Pod) -> list[PersistentVolumeClaim]:
        """Those that the pod needs, whether or not they exist."""
        return [
            PersistentVolumeClaim(
                ObjectMeta(f"{t.metadata.name}-{pod.name}", pod.namespace, annotations=t.metadata.annotations), t.spec
            )
            for t in self.workload.spec.volume_claim_templates
        ]

    def _pod(self, ordinal: int) -> Pod:
        source = self._below_partition if ordinal < self._partition else self.workload
        name, template = f"{source.name}-{ordinal}", source.spec.template
        claimed = [claim.metadata.name for claim in source.spec.volume_claim_templates]
        volumes = (
            *(Volume(volume, ClaimSource(f"{volume}-{name}")) for volume in claimed),
            *(volume for volume in template.spec.volumes if volume.name not in claimed),
        )
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            REVISION_HASH: source.status.update_revision or f"{source.name}-{revision(source)[:10]}",
        }
        return self.new_pod(template, replace(template.spec, volumes=volumes), name, labels)

    def _key(self, ordinal: int) -> str:
        return f"{self.workload.key}-{ordinal}"

    @staticmethod
    def _ordinal(key: str) -> int:
        suffix = key.rpartition("-")[2]
        return int(suffix) if suffix.isdecimal() else -1
