"""How many more nodes like a given one the pending pods need."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from moorage.cluster.gangs import Gangs
from moorage.errors import InputError
from moorage.framework.results import Diagnosis
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GangTerms, group_key
from moorage.objects.quantity import PODS, amount
from moorage.objects.requests import pod_requests
from moorage.objects.workloads import (
    StatefulSet,
    wanted,
)
from moorage.planning.capacity.limiting import limiting
from moorage.planning.outcome import pending, summarise
from moorage.planning.results import NodeCapacity, Pending
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.daemon_pods import daemon_pods
from moorage.simulation.kubectl.adding import MAX_ADDED_NODES
from moorage.simulation.kubectl.changes import Changes, carry_out
from moorage.simulation.kubectl.node_names import node_named
from moorage.simulation.nodes import copy_of
from moorage.simulation.scheduler import Progress


class _Attempt(NamedTuple):
    waiting: list[Pending]
    already_pending: list[Pending]
    idle_nodes: int
    idle_enough: int
    """With this many idle, more would not help. A gang, or a spread with minDomains, uses none until it has several."""
    shortfall: int
    """The waiting pods, with those that ordered StatefulSets have yet to create."""
    diagnoses: dict[str, Diagnosis | None]
    """By waiting pod."""
    assumed: list[str]


def nodes_needed(simulated: SimulatedCluster, changes: Changes, like: str, progress: Progress | None) -> NodeCapacity:
    """Each attempt is a trial, and is what `--add-nodes` would answer."""
    node = node_named(simulated.objects(Node), "--nodes-like", like)
    overhead: Counter[str] = Counter()
    for pod in daemon_pods(simulated.engine.cluster, simulated.api.admission, copy_of(node, f"{node.name}-new")):
        overhead.update(pod_requests(pod) | {PODS: 1})
    allocatable = {name: amount(name, quantity) for name, quantity in node.allocatable.items()}
    room = Counter(allocatable) - overhead
    simulated.controllers.skip_settled()
    autoscaled = None
    if simulated.autoscalers.active:  # the question is about copies that someone adds, so this is told beside it
        with simulated.trial():
            autoscaled = summarise(simulated, carry_out(simulated, changes))
        simulated.autoscalers.disable()
    with simulated.trial():
        effects = carry_out(simulated, changes)
        unaided = summarise(simulated, effects)
        # The question is about the pods that the change brings or moves; if there are none, about all that are pending.
        everyone = not (simulated.history.affected or any(not pod.already_pending for pod in unaided.pending))
        attempts = {0: _assess(simulated, everyone, set(), room)}
        guess = _guess([simulated.pods[pod.pod] for pod in attempts[0].waiting], room)

    def attempt(count: int) -> _Attempt:
        if count not in attempts:
            if progress:
                progress(f"Trying {count:,} nodes", len(attempts), len(attempts) + 2)
            more = {node.name: changes.add_nodes.get(node.name, 0) + count}
            with simulated.trial():
                added = carry_out(simulated, replace(changes, add_nodes={**changes.add_nodes, **more})).added
                attempts[count] = _assess(simulated, everyone, added - effects.added, room)
        return attempts[count]

    latest = attempt(_plenty(attempt, guess))
    best = min(tried.shortfall for tried in attempts.values())
    enough = min(count for count, tried in attempts.items() if tried.shortfall == best)
    too_few = max((count for count in attempts if count < enough), default=-1)
    middle = enough - 1  # the estimates are mostly exact, and this proves it
    while enough - too_few > 1:
        too_few, enough = (too_few, middle) if attempt(middle).shortfall <= best else (middle, enough)
        middle = (enough + too_few) // 2

    left = latest.waiting if best else []  # with nodes to spare, the messages say what is wrong with such a node
    at_first = {pod.owner: attempts[0].diagnoses[pod.pod] for pod in attempts[0].waiting}
    short = latest if left else attempts[max(too_few, 0)]
    limits = Counter(
        limiting(diagnosis, at_first.get(pod.owner)) if (diagnosis := short.diagnoses[pod.pod]) else pod.message
        for pod in short.waiting
    )
    return NodeCapacity(
        nodes_needed=None if left else enough,
        pending=left,
        like=node.name,
        nodes_useful=enough,
        waiting=len(attempts[0].waiting),
        limited_by=limits.most_common(1)[0][0] if limits else "",
        allocatable=allocatable,
        daemon_overhead=dict(overhead),
        already_pending=attempts[enough].already_pending,
        ok=(autoscaled or unaided).ok,
        verdict=autoscaled.verdict if autoscaled else None,
        launched=(autoscaled or unaided).launched,
        cost=(autoscaled or unaided).cost,
        assumed=list(dict.fromkeys(attempts[enough].assumed + (autoscaled.assumed if autoscaled else []))),
        kubernetes_version=unaided.kubernetes_version,
        unjudged=(autoscaled or unaided).unjudged,
        warnings=unaided.warnings
        + [f"{r.owner} is rejected, whatever the nodes: {r.reason}" for r in unaided.rejected],
    )


def _guess(pods: list[Pod], room: Mapping[str, int]) -> int:
    """The nodes that the pods would fill if only requests counted. It just spares attempts."""
    shares: defaultdict[str, float] = defaultdict(float)
    for pod in pods:
        requests = pod_requests(pod) | {PODS: 1}
        if all(request <= room[name] for name, request in requests.items()):
            for name, request in requests.items():
                shares[name] += 1 / (room[name] // request) if request else 0
    return max(math.ceil(round(max(shares.values(), default=0), 6)), 1)


def _plenty(attempt: Callable[[int], _Attempt], guess: int) -> int:
    """A count with which no pod waits, or with which more nodes would only stay idle."""
    count, step, least = 0, guess, 1
    while (tried := attempt(count)).waiting and tried.idle_nodes < tried.idle_enough:
        if count >= MAX_ADDED_NODES:
            raise InputError(f"--nodes-like: {count:,} nodes are too few, and that is the limit")
        if tried.idle_nodes and tried.idle_enough > MAX_ADDED_NODES:
            raise InputError(
                f"--nodes-like: a gang's minResources or a spread's minDomains asks for {tried.idle_enough:,} nodes, "
                f"and the limit is {MAX_ADDED_NODES:,}"
            )
        step = min(step, MAX_ADDED_NODES - count)
        count += step
        # The next step goes on at the rate of this one, if it helped at all.
        gain = tried.shortfall - attempt(count).shortfall
        step = max(math.ceil(attempt(count).shortfall * step / gain), least) if gain > 0 else count
        least *= 2
    return count


def _most_nodes(group: GangTerms, members: int, room: Counter[str]) -> int:
    """The empty nodes that the gang could need at once."""
    asked = group.min_resources.items()
    return max(
        [
            min(group.minimum, members),
            *(-(-amount(name, quantity) // room[name]) for name, quantity in asked if room[name]),
        ]
    )


def _assess(simulated: SimulatedCluster, everyone: bool, added: set[str], room: Counter[str]) -> _Attempt:
    left, owners = pending(simulated), simulated.owners
    waiting = [pod for pod in left if everyone or not pod.already_pending]
    pods = [simulated.pods[pod.pod] for pod in waiting]
    used = {pod.spec.node_name for pod in simulated.history.bound if owners.owner(pod).kind != "DaemonSet"}
    spreads = (constraint for pod in pods for constraint in pod.spec.topology_spread_constraints)
    groups, members = simulated.engine.cluster.listener(Gangs).terms, Counter(map(group_key, pods))
    gangs = (_most_nodes(groups[key], count, room) for key, count in members.items() if key in groups)
    families = (member for top in set(map(owners.owner, pods)) for member in owners.family(top))
    sets = ((ref, found) for ref in families if isinstance(found := owners.workload(ref), StatefulSet))
    still_to_come = (wanted(found.spec.replicas) - len(owners.pods(ref).active) for ref, found in sets)
    return _Attempt(
        waiting,
        [] if everyone else [pod for pod in left if pod.already_pending],
        idle_nodes=len(added - used),
        idle_enough=max([1, *(constraint.min_domains for constraint in spreads), *gangs]),
        shortfall=len(waiting) + sum(max(unborn, 0) for unborn in still_to_come),
        diagnoses={pod.pod: simulated.engine.diagnosis(pod.pod) for pod in waiting},
        assumed=simulated.history.assumed,
    )
