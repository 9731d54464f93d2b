"""Searches and proves in turn, and then asks of each node that is left why it cannot go."""

from functools import partial

from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import size
from moorage.objects.node import Node
from moorage.objects.quantity import CPU, MEMORY, format_amount
from moorage.planning.cost.bound import lower_bound
from moorage.planning.cost.fleet import Fleet
from moorage.planning.cost.options import NodeOptions
from moorage.planning.cost.ordering import Ordering, Removal, Stage, Transfer
from moorage.planning.cost.packing import Packing
from moorage.planning.cost.proof import Proof
from moorage.planning.cost.relations import is_solitary
from moorage.planning.cost.search import Search
from moorage.planning.cost.tenants import Tenants
from moorage.planning.reschedule.movability import is_resident
from moorage.planning.reschedule.policy import Policy
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.scheduler import Progress

STEPS_FOR_A_POD, MOST_STEPS = 3000, 250_000
"""The effort of the first search. Later ones get a quarter of it."""
_MOST_ROUNDS = 8


class Planner:
    """Use it while the scheduler is paused."""

    def __init__(self, simulated: SimulatedCluster, policy: Policy, fleet: Fleet, progress: Progress) -> None:
        self._simulated, self._fleet, self._progress = simulated, fleet, progress
        self._tenants = Tenants(simulated, policy, fleet)
        self._options = NodeOptions(simulated, fleet, self._tenants)
        self.bound = lower_bound(self._options, self._tenants.replicas, fleet.limits)
        self.proof = Proof(simulated, policy, fleet, progress)

    def economise(self, seed: int) -> None:
        """When the scheduler refuses part of a layout, the next search leaves the pods concerned where they are."""
        tenants, proof, cautious = self._tenants, self.proof, False
        pods = sum(len(keys) for group in tenants.replicas for keys in group.on.values())
        stuck: set[str] = set()
        for number in range(_MOST_ROUNDS if self._options.existing else 0):
            current = {
                key for g in tenants.replicas for on in g.on.values() for key in on if proof.first_name(key) in stuck
            }
            packing = Packing(self._simulated.engine.cluster, self._fleet, tenants, self._options, current)
            steps = min(STEPS_FOR_A_POD * pods, MOST_STEPS) // (4 if number else 1)
            search = Search(packing, seed + number, cautious=cautious)
            ordering = Ordering(search.run(steps, self.bound, partial(self._progress, "Searching")))
            outcomes = proof.take(ordering.stages, "Proving the steps")
            blamed = {setback.pod for setback in outcomes if setback and setback.pod} - stuck
            finished = not (None in outcomes or blamed) if cautious else ordering.complete and not any(outcomes)
            if finished:
                return
            stuck |= blamed
            cautious = cautious or not blamed or number > 0
            tenants.refresh()
            self._options = NodeOptions(self._simulated, self._fleet, tenants)

    def remove_the_rest(self) -> dict[str, str]:
        """Lets the scheduler try to empty each node, which covers what the search leaves out.

        Returns, by node, why it stays.
        """
        while True:
            kept, names = dict(self._tenants.fixed), []
            for name, node in sorted(self._simulated.objects(Node).items()):
                if why := kept.get(name) or self._fleet.keeps(node):
                    kept[name] = why
                elif limit := self._fleet.passed_by(node, self._fleet.pool_of(node), -1):
                    kept[name] = str(limit)
                elif why := self._lack_of_room(name):
                    kept[name] = why + self._lack_of_headroom(name)
                else:
                    names.append(name)
            stages: list[Stage] = [[*(Transfer(p.key, None) for p in self._pods_on(n)), Removal(n)] for n in names]
            outcomes = self.proof.take(stages, "Trying the other nodes")
            if all(outcomes):  # otherwise the reasons are about a layout that is no more
                tried = zip(names, outcomes, strict=True)
                return kept | {n: self._worded(n, *why) + self._lack_of_headroom(n) for n, why in tried if why}

    def _lack_of_room(self, node: str) -> str:
        """Spares a trial that would move most of the node's pods before it fails."""
        pods, nodes = self._pods_on(node), Nodes(self._simulated.engine.cluster)
        for resource in (CPU, MEMORY) if len(pods) > 1 else ():
            needed = sum(pod.requests.get(resource, 0) for pod in pods)
            free = int(nodes.free(resource)[nodes.exists & ~nodes.named(node)].clip(0).sum(dtype=float))
            if needed > free:
                asked, left = (format_amount(resource, amount) for amount in (needed, free))
                return f"its {len(pods)} pods request {asked} of {resource}, and all other nodes have {left} free"
        return ""

    def _lack_of_headroom(self, name: str) -> str:
        """New nodes must start before the old one goes, so a limit may be what keeps it."""
        node = self._simulated.objects(Node)[name]
        limit = self._fleet.passed_by(node, self._fleet.pool_of(node), 1) if self._fleet.supplies else None
        return f"; no second node of its size may start, as {limit}" if limit else ""

    def _pods_on(self, node: str) -> list[PodInfo]:
        """Those that are hardest to place come first."""
        pods = (p for p in self._simulated.engine.cluster.pods_on(node) if not (is_resident(p) or p.object.terminating))
        return sorted(pods, key=lambda pod: (is_solitary(pod), size(pod), pod.key), reverse=True)

    def _worded(self, node: str, pod: str, reason: str) -> str:
        pods = self._pods_on(node)
        if [self.proof.first_name(only.key) for only in pods] == [pod]:
            cpu, memory = (format_amount(name, pods[0].requests.get(name, 0)) for name in (CPU, MEMORY))
            return f"its only pod, {pod} (cpu {cpu}, memory {memory}), {reason}"
        return f"{pod} {reason}".lstrip()
