"""ImageLocality: prefers nodes that already hold the pod's images, the more so the more widely they are held."""

from collections.abc import Hashable
from operator import attrgetter

import numpy as np

from moorage.cluster.changes import NodeChange
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.plugin import Handle, Score
from moorage.framework.results import MAX_SCORE, Scores

_LEAST_BYTES, _MOST_BYTES_PER_CONTAINER = 23 << 20, 1000 << 20
_image_of = attrgetter("image")


class ImageLocality(Score):
    reads = {NodeChange.IMAGES, NodeChange.REMOVED}
    scores_in_range = True

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._latest: tuple[Hashable, Scores] = (None, 0)
        """A question and its answer by row, since replicas come one after another."""

    def key(self, pod: PodInfo) -> Hashable:
        return self._images(pod)

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores:
        table = self.cluster.nodes
        if not table.images:
            return 0
        images = self._images(pod)
        if self._latest[0] != (question := (images, table.node_log.position, table.size)):
            self._latest = (question, self._by_row(*images))
        scores = self._latest[1]
        return scores if isinstance(scores, int) else scores[nodes.index]

    def _by_row(self, run: tuple[str, ...], mounted: tuple[str, ...]) -> Scores:
        table, nodes = self.cluster.nodes, Nodes(self.cluster)
        most = _MOST_BYTES_PER_CONTAINER * (
            len(run) + len(mounted) * self.cluster.kubernetes.image_volumes_raise_ceiling
        )
        worths = []
        for name in run + mounted:
            image = table.images[_tagged(name)]
            if image.rows:
                size = int(next(iter(image.code_of)))  # as the first node reported it
                worths.append((image, min(int(size * (len(image.rows) / table.count)), most)))
        if sum(worth for _, worth in worths) <= _LEAST_BYTES:  # as for most images, which few nodes hold
            return 0
        held = sum((nodes.codes(image) > 0) * worth for image, worth in worths)
        scores: Scores = (
            MAX_SCORE * (np.minimum(np.maximum(held, _LEAST_BYTES), most) - _LEAST_BYTES) // (most - _LEAST_BYTES)
        )
        return scores

    def _images(self, pod: PodInfo) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those of its containers and of its volumes."""
        spec = pod.spec
        run = tuple(map(_image_of, spec.init_containers + spec.containers))
        if not (spec.volumes and self.cluster.kubernetes.scores_image_volumes):
            return run, ()
        return run, tuple(volume.image.reference for volume in spec.volumes if volume.image)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
