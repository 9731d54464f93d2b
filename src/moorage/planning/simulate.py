"""What a change would do: once, or for the loss of each zone or node in turn."""

from collections.abc import Callable
from dataclasses import replace

from moorage.errors import InputError, did_you_mean
from moorage.objects.node import Node
from moorage.planning.model.changes import Changes, carry_out
from moorage.planning.model.model import Model, Progress
from moorage.planning.outcome import Census, summarise
from moorage.planning.results import Loss, Losses, Simulation

MAX_EXPLAINED = 30


def simulate(model: Model, changes: Changes) -> Simulation:
    before = Census.of(model)
    return summarise(model, carry_out(model, changes), before)


def worth_explaining(outcome: Simulation) -> list[str]:
    """One pending pod for each owner and message, those that the change left pending first."""
    samples: dict[tuple[str, str, bool], str] = {}
    for pod in sorted(outcome.pending, key=lambda pod: pod.already_pending):
        samples.setdefault((pod.owner, pod.message, pod.already_pending), pod.pod)
    return list(samples.values())[:MAX_EXPLAINED]


def lose_each(fresh_model: Callable[[], Model], changes: Changes, label: str, progress: Progress | None) -> Losses:
    """Every loss starts from a fresh model, so each answer is the one that `--lose` gives."""
    model = fresh_model()
    nodes = model.objects(Node)
    label = _label_key({key for node in nodes.values() for key in node.metadata.labels}, label)
    domains: dict[str, list[str]] = {}
    for name, node in sorted(nodes.items()):
        if label in node.metadata.labels:
            domains.setdefault(node.metadata.labels[label], []).append(name)

    losses: list[Loss] = []
    warnings: dict[str, None] = {}
    for value, names in sorted(domains.items()):
        if progress:
            progress("Trying losses", len(losses), len(domains))
        model = fresh_model() if losses else model
        result = summarise(model, carry_out(model, replace(changes, lose=(*changes.lose, *names))), before=None)
        warnings |= dict.fromkeys(result.warnings)
        losses.append(
            Loss(
                value,
                names,
                result.verdict,
                result.summary,
                result.ok,
                pending=[pod for pod in result.pending if not pod.already_pending],
                lost=[pod for pod in result.evicted if pod.lost],
                workloads=[workload for workload in result.workloads if workload.changed],
            )
        )
    return Losses(label, all(loss.ok for loss in losses), losses, list(warnings))


def _label_key(keys: set[str], text: str) -> str:
    """`zone` will do for `topology.kubernetes.io/zone`, and `node` for the hostname."""
    short = "hostname" if text == "node" else text
    for candidate in (text, f"topology.kubernetes.io/{short}", f"kubernetes.io/{short}"):
        if candidate in keys:
            return candidate
    raise InputError(f"--lose-each: no node has the label {text!r}{did_you_mean(text, keys, 0.3)}")
