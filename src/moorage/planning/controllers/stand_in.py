"""A stand-in for a controller that pods name but the input lacks, or that is not modelled, such as an operator."""

from msgspec.structs import replace

from moorage.objects.meta import KubeObject, Namespace, ObjectMeta, OwnerReference
from moorage.objects.pod import Pod
from moorage.objects.workloads import PodTemplate
from moorage.planning.controllers.base import Context, Controller


class StandIn(Controller[KubeObject]):
    """It replaces each evicted pod with a copy, which is what nearly every controller does."""

    def __init__(self, context: Context, reference: OwnerReference, namespace: str) -> None:
        super().__init__(context, Namespace(ObjectMeta(reference.name, namespace)))
        self._reference = reference
        self._owed: list[Pod] = []
        self._most = 0

    @property
    def kind(self) -> str:
        return self._reference.kind

    @property
    def reference(self) -> OwnerReference:
        return self._reference

    @property
    def scale(self) -> int | None:
        return None if self.kind in ("DaemonSet", "Job") else self._most

    def observe(self, key: str, old: Pod | None, new: Pod | None) -> None:
        super().observe(key, old, new)
        self._most = max(self._most, len(self.active))

    def disrupted(self, pod: Pod) -> None:
        if successor := self.successor(pod):
            self._owed.append(successor)

    def reconcile(self) -> None:
        self.refusal = ""
        self._owed = [pod for pod in self._owed if pod.key in self.state.pods or not self.create(pod)]

    def successor(self, pod: Pod) -> Pod | None:
        if self.kind == "DaemonSet":
            return None
        return self.new_pod(template_from(pod), name=pod.name if self.kind == "StatefulSet" else "")


def template_from(pod: Pod) -> PodTemplate:
    metadata = ObjectMeta(labels=pod.metadata.labels, annotations=pod.metadata.annotations)
    return PodTemplate(metadata, replace(pod.spec, node_name=""))
