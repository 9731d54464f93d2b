"""DaemonSet: a pod for each eligible node, and rollouts."""

from itertools import islice

from msgspec.structs import replace

from moorage.cluster.nodes import Nodes
from moorage.objects.affinity import NodeAffinity
from moorage.objects.pod import Pod, PodSpec
from moorage.objects.selectors import Expression, NodeSelector, NodeSelectorTerm, Selector
from moorage.objects.taints import Toleration
from moorage.objects.workloads import REVISION_HASH, DaemonSet, resolve
from moorage.planning.admission.defaults import NOT_READY, UNREACHABLE
from moorage.planning.controllers.base import Context, Controller, revision

_TOLERATIONS = (
    *(Toleration(key, "Exists", effect="NoExecute") for key in (NOT_READY, UNREACHABLE)),
    *(
        Toleration(f"node.kubernetes.io/{name}", "Exists", effect="NoSchedule")
        for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_HOST_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule")


def target_node(pod: Pod) -> str:
    """The node that a DaemonSet's pod is on, or is meant for."""
    required = pod.spec.affinity.node_affinity.required
    if pod.spec.node_name or required is None:
        return pod.spec.node_name
    return next((v for term in required.node_selector_terms for f in term.match_fields for v in f.values), "")


class DaemonSetController(Controller[DaemonSet]):
    def __init__(self, context: Context, workload: DaemonSet) -> None:
        super().__init__(context, workload)
        self._eligible: set[str] | None = None
        self._vacant: set[str] = set()
        self._by_node: dict[str, set[str]] = {}
        self._outdated: dict[str, str] = {}  # pod to node
        self._surged: set[str] = set()  # outdated pods that have a successor beside them

    @property
    def outdated_pods(self) -> list[str]:
        return [] if self.workload.spec.update_strategy.type == "OnDelete" else list(self._outdated)

    def observe(self, key: str, old: Pod | None, new: Pod | None) -> None:
        super().observe(key, old, new)
        node = target_node(new or old or Pod())
        present = self._by_node.setdefault(node, set())
        if key in self.active or key in self.terminating:
            present.add(key)
            self._vacant.discard(node)
        else:
            present.discard(key)
            if not present and node in (self._eligible or ()):
                self._vacant.add(node)
        if key not in self.active:
            self._outdated.pop(key, None)
            self._surged.discard(key)

    def update(self, workload: DaemonSet) -> None:
        if revision(workload) != revision(self.workload):
            self._outdated = {key: target_node(pod) for key, pod in self.active.items()}
        self._eligible = None
        super().update(workload)

    def reconcile(self) -> None:
        self.refusal = ""
        if self._eligible is None:  # nodes are all in place before any controller runs
            self._eligible = self._survey()
        for node in sorted(self._vacant):
            if not self.create(self.pod_for(node)):
                break
        if self._outdated and self.workload.spec.update_strategy.type != "OnDelete":
            self.rolling = True
            rules, nodes = self.workload.spec.update_strategy.rolling_update, len(self._eligible)
            if surge := resolve(rules.max_surge or 0, nodes, round_up=True):
                self._roll_with_surge(surge)
            else:
                self._roll(resolve(rules.max_unavailable or 1, nodes, round_up=True) or 1)

    def _survey(self) -> set[str]:
        """Finds the nodes that should have a pod, and deletes the pods that should not be where they are."""
        cluster = self.state.driver.engine.cluster
        should_run, may_stay = self.eligibility(Nodes(cluster))
        rows = cluster.nodes.row_of
        for key, pod in list(self.active.items()):
            if (node := target_node(pod)) in rows and Nodes(cluster, rows[node]).exists[0] and not may_stay[rows[node]]:
                self.state.delete_pod(key)
        eligible = {node for node, row in rows.items() if should_run[row]}
        self._vacant = {node for node in eligible if not self._by_node.get(node)}
        return eligible

    def eligibility(self, nodes: Nodes) -> tuple[list[bool], list[bool]]:
        """For each node, whether it gets a pod, and whether it keeps one that it has."""
        spec = self._spec()
        selected = nodes.exists & nodes.labelled(Selector.of(spec.node_selector))
        if required := spec.affinity.node_affinity.required:
            selected &= nodes.matching(required)
        if spec.node_name:
            selected &= nodes.named(spec.node_name)
        for tainted in nodes.untolerated(spec.tolerations, ["NoExecute"]):
            selected &= ~tainted
        return (selected & ~nodes.repelling(spec.tolerations)).tolist(), selected.tolist()

    def _roll(self, max_unavailable: int) -> None:
        room = max_unavailable - len(self.unready) - len(self._vacant) - len(self.terminating)
        broken = sorted(key for key in self.unready if key in self._outdated)
        healthy = islice((key for key in self._outdated if key not in self.unready), max(room, 0))
        for key in [*broken, *healthy]:
            self.state.delete_pod(key)

    def _roll_with_surge(self, max_surge: int) -> None:
        for key in sorted(self._surged):
            successors = self._by_node[self._outdated[key]] - {key}
            if not successors:
                self._surged.discard(key)
            elif self.unready.isdisjoint(successors):
                self.state.delete_pod(key)
        waiting = (key for key in self._outdated if key not in self._surged and key not in self.unready)
        broken = sorted(key for key in self.unready if key in self._outdated and key not in self._surged)
        for key in [*broken, *islice(waiting, max(max_surge - len(self._surged), 0))]:
            if not self.create(self.pod_for(self._outdated[key])):
                return
            self._surged.add(key)

    def successor(self, pod: Pod) -> Pod:
        return self.pod_for(target_node(pod))

    def pod_for(self, node: str) -> Pod:
        spec = self._spec()
        only = NodeSelector((NodeSelectorTerm(match_fields=(Expression("metadata.name", "In", (node,)),)),))
        affinity = replace(spec.affinity, node_affinity=NodeAffinity(only, spec.affinity.node_affinity.preferred))
        labels = {REVISION_HASH: revision(self.workload)[:10]}
        return self.new_pod(self.workload.spec.template, replace(spec, affinity=affinity), labels=labels)

    def _spec(self) -> PodSpec:
        spec = self.workload.spec.template.spec
        added = (*_TOLERATIONS, _HOST_NETWORK) if spec.host_network else _TOLERATIONS
        own = tuple(t for t in spec.tolerations if replace(t, toleration_seconds=None) not in added)
        return replace(spec, tolerations=own + added)
