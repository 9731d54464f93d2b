"""SupportedFields: a pod that relies on a newer Kubernetes' scheduling stays pending rather than be misplaced."""

from moorage.cluster.shape import PodInfo
from moorage.framework.plugin import PreFilter
from moorage.framework.results import Unschedulable


class SupportedFields(PreFilter):
    reads = frozenset()

    def pre_filter(self, pod: PodInfo) -> Unschedulable | None:
        spec = pod.spec
        if spec.workload_ref is not None:
            return _unsupported("spec.workloadRef")
        if spec.scheduling_group is not None:
            return _unsupported("spec.schedulingGroup")
        for toleration in spec.tolerations:
            if toleration.operator not in ("", "Equal", "Exists"):
                return _unsupported(f"the toleration operator {toleration.operator}")
        return None


def _unsupported(feature: str) -> Unschedulable:
    return Unschedulable(f"pod uses {feature}, which is not part of Kubernetes 1.34 scheduling")
