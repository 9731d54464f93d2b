"""What a change would do: once, or for the loss of each zone or node in turn."""

from contextlib import nullcontext

from msgspec import structs

from moorage.errors import InputError, did_you_mean
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.selector_text import is_zone_label
from moorage.planning.explain.recorded import warn_of_disagreement
from moorage.planning.explain.results import PodExplanation
from moorage.planning.node_usage import NodeAmounts, node_usage
from moorage.planning.outcome import summarise, top_owners, workload
from moorage.planning.results import Loss, Losses, Outcome, Unjudged
from moorage.planning.simulate_results import Simulation
from moorage.planning.timing import doubt_timing
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.changes import Changes, carry_out
from moorage.simulation.owners import Ref, controller_of
from moorage.simulation.scheduler import Progress

MAX_EXPLAINED = 30


def simulate(simulated: SimulatedCluster, changes: Changes, *, explain_all: bool = False) -> Simulation:
    """`explain_all` is for the pods that were pending before the change, too."""
    before = NodeAmounts.of(simulated)
    if not changes:
        doubt_timing(simulated)
    effects = carry_out(simulated, changes)
    warn_of_disagreement(simulated, changed=bool(changes))
    outcome = summarise(simulated, effects, top_owners(simulated))
    explained = _explained(simulated, outcome, old_too=explain_all)
    nodes = node_usage(before, NodeAmounts.of(simulated), effects)
    return Simulation(**structs.asdict(structs.replace(outcome, nodes=nodes)), explained=explained)


def _explained(simulated: SimulatedCluster, outcome: Outcome, *, old_too: bool) -> list[PodExplanation]:
    """One pending pod for each owner and message, those that the change left pending first."""
    samples: dict[tuple[str, str, bool], str] = {}
    for pod in sorted(outcome.pending, key=lambda pod: pod.already_pending):
        if pod.node is None and (old_too or not pod.already_pending):
            samples.setdefault((pod.owner, pod.message, pod.already_pending), pod.pod)
    if not samples:
        return []
    from moorage.planning.explain.command import explain_pods  # most changes fit, and are spared the imports

    with simulated.trial():
        return explain_pods(simulated, [simulated.pods[key] for key in samples.values()][:MAX_EXPLAINED])


def lose_each(simulated: SimulatedCluster, changes: Changes, label: str, progress: Progress | None) -> Losses:
    """Each loss is a trial on the cluster as it was loaded, so its answer is the one that `--lose` gives.

    The cluster is left as after the last.
    """
    nodes = simulated.objects(Node)
    label = _label_key({key for node in nodes.values() for key in node.metadata.labels}, label)
    domains: dict[str, list[str]] = {}
    for name, node in sorted(nodes.items()):
        if label in node.metadata.labels:
            domains.setdefault(node.metadata.labels[label], []).append(name)

    # Only the owners whose pods differ from the start, or change in the trial, need be looked at.
    simulated.controllers.skip_settled()
    always = {ref for ref in top_owners(simulated) if workload(simulated, ref).changed}
    reached: set[Ref] = set()
    simulated.store.watch(Pod, lambda old, new: reached.add(controller_of(new or old) or Ref.of(new or old)))

    simulated.engine.cluster.shapes.kept = []
    losses: list[Loss] = []
    warnings: dict[str, None] = {}
    assumed: dict[str, None] = {}
    unjudged: dict[Unjudged, None] = {}
    for value, names in sorted(domains.items()):
        if progress:
            progress("Trying losses", len(losses), len(domains))
        reached.clear()
        with simulated.trial() if len(losses) + 1 < len(domains) else nullcontext():  # the last need not be undone
            effects = carry_out(
                simulated,
                structs.replace(
                    changes, lose=(*changes.lose, *([f"{label}={value}"] if is_zone_label(label) else names))
                ),
            )
            result = summarise(simulated, effects, always.union(map(simulated.owners.top, reached)))
        warnings |= dict.fromkeys(result.warnings)
        assumed |= dict.fromkeys(result.assumed)
        unjudged |= dict.fromkeys(result.unjudged)
        losses.append(
            Loss(
                value,
                names,
                result.verdict,
                result.summary,
                result.ok,
                pending=[pod for pod in result.pending if not pod.already_pending],
                lost=[pod for pod in result.evicted if pod.lost],
                workloads=[listed for listed in result.workloads if listed.changed],
                launched=result.launched,
                cost=result.cost,
            )
        )
    ok = all(loss.ok for loss in losses)
    version = simulated.engine.cluster.kubernetes.version
    return Losses(
        label, ok, losses, list(warnings), kubernetes_version=version, assumed=list(assumed), unjudged=list(unjudged)
    )


def _label_key(keys: set[str], text: str) -> str:
    """`zone` will do for `topology.kubernetes.io/zone`, and `node` for the hostname."""
    short = "hostname" if text == "node" else text
    for candidate in (text, f"topology.kubernetes.io/{short}", f"kubernetes.io/{short}"):
        if candidate in keys:
            return candidate
    raise InputError(f"--lose-each: no node has the label {text!r}{did_you_mean(text, keys, 0.3)}")
