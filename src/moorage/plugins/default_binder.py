"""DefaultBinder: binds through the API server."""

from moorage.cluster.shape import PodInfo
from moorage.framework.actions import BindPod, Steps
from moorage.framework.plugin import Bind


class DefaultBinder(Bind):
    def bind(self, pod: PodInfo, node: str) -> Steps:
        yield BindPod(pod.object, node)
