"""A scorer: prefers the nodes that report the lowest inlet temperature."""

from moorage import Nodes, Pod, Score, Scores


class CoolestNode(Score):
    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        return 100 - nodes.number("example.com/inlet-celsius", default=100).clip(0, 100)
