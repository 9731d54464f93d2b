"""A filter with typed args: a node that is labelled with a team takes pods from that team's namespace only."""

from collections.abc import Hashable, Iterator

from moorage import Args, Filter, NodeChange, Nodes, Pod, Rejection


class TeamNodesArgs(Args, frozen=True):
    label: str = "example.com/team"
    exempt_namespaces: tuple[str, ...] = ("kube-system",)


class TeamNodes(Filter):
    args: TeamNodesArgs

    # These three are optional. Together they let answers be cached, and refused pods sleep until a label changes.
    reads = {NodeChange.LABELS}
    node_local = True

    def key(self, pod: Pod) -> Hashable:
        return pod.namespace

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if pod.namespace not in self.args.exempt_namespaces:
            taken = nodes.has_label(self.args.label) & ~nodes.has_label(self.args.label, pod.namespace)
            yield Rejection("node(s) belonged to another team", taken)
