"""Puts the answer together. The simulated cluster is left as the cheapest layout has it."""

from msgspec.structs import replace

from moorage.errors import InputError
from moorage.framework.results import PluginError
from moorage.objects.node import Node
from moorage.planning.caveats import caveats
from moorage.planning.cost.bill import bill
from moorage.planning.cost.fleet import Fleet
from moorage.planning.cost.planner import Planner
from moorage.planning.cost.results import Cheapest, Costs, Kept, Relocation
from moorage.planning.launches import launched
from moorage.planning.node_usage import NodeAmounts, node_usage
from moorage.planning.outcome import plural
from moorage.planning.reschedule.policy import Policy
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.changes import Changes, Effects, carry_out
from moorage.simulation.nodes import drivers_of
from moorage.simulation.pods import pending_pods


def cost(simulated: SimulatedCluster, changes: Changes, policy: Policy, seed: int) -> Costs:
    """Pending pods are placed first, on new nodes if need be, so both layouts run the same pods."""
    carry_out(simulated, changes)
    progress, simulated.scheduler.progress = simulated.progress or (lambda *_: None), None
    fleet, already, pods = Fleet(simulated), launched(simulated), dict(simulated.pods)
    today, amounts = bill(simulated, fleet), NodeAmounts.of(simulated)
    remarks = {name: fleet.remark(node) for name, node in simulated.objects(Node).items()}
    simulated.autoscalers.disable()
    try:
        with simulated.scheduler.paused():
            planner = Planner(simulated, replace(policy, launching=bool(fleet.supplies)), fleet, progress)
            planner.economise(seed)
            kept = planner.remove_the_rest()
    except PluginError as error:
        raise InputError(f"no layout can be proved: {error}") from error
    steps, present = planner.proof.steps, simulated.objects(Node)
    new, removed = launched(simulated)[len(already) :], [step.node for step in steps if step.action == "remove"]
    for name in removed:  # only now, as a new node may be a copy of one that has gone
        for published in drivers_of(simulated.store, name):
            simulated.store.delete(published)
    simulated.settle()
    moves = [
        Relocation(step.pod, simulated.owner(pods[step.pod]), step.source, step.node) for step in steps if step.pod
    ]
    after, market = bill(simulated, fleet), simulated.autoscalers.market
    _note_assumptions(simulated, fleet, len(already), moved=bool(moves))
    if spared := [name for name in removed if remarks.get(name)]:
        simulated.history.assume(
            f"you drain {plural(len(spared), 'node')} that the autoscaler would leave alone; "
            f"for {spared[0]}, {remarks[spared[0]]}"
        )
    effects = Effects(added={node.name for node in new}, removed=set(removed))
    return Costs(
        hourly=today.hourly,
        idle=round(sum(node.idle for node in today.nodes), 6),
        estimated=today.estimated or after.estimated or not market.has_catalogue,
        priced=market.has_catalogue,
        pools=today.pools,
        namespaces=today.namespaces,
        nodes=today.nodes,
        launched=already,
        can_launch=bool(fleet.supplies),
        cheapest=Cheapest(after.hourly, after.nodes, after.pools, steps, new, moves, removed),
        bound=planner.bound,
        kept=[Kept(node.name, kept[node.name]) for node in today.nodes if node.name in present],
        usage=node_usage(amounts, NodeAmounts.of(simulated), effects),
        **caveats(simulated),
    )


def _note_assumptions(simulated: SimulatedCluster, fleet: Fleet, launches: int, *, moved: bool) -> None:
    history = simulated.history
    if launches:
        history.assume(f"the bill includes {plural(launches, 'node')} that will be launched for pending pods")
    if pending := pending_pods(simulated.store):
        history.warn(f"neither layout has a node for {plural(len(pending), 'pending pod')}; see `moorage explain`")
    if not simulated.autoscalers.market.has_catalogue:
        history.assume("prices are estimated from each node's size, in units of one CPU; --catalogue gives real ones")
    if not fleet.supplies:
        history.assume("no autoscaler launches nodes, so the cheapest layout only removes some")
    if moved:
        history.assume("pods move one at a time, and each replacement is ready before the next eviction")
        history.assume("each replacement is steered to its node, where its hard rules hold; preferences give way")
