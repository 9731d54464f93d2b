"""The functions that `import moorage` offers. Each takes the flags of the command of the same name as keywords."""

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

from moorage.api.costs import cost as cost
from moorage.api.options import (
    Changing,
    Files,
    Listing,
    Moving,
    Path,
    Reading,
    changes_in,
    check_keywords,
    configuration_in,
    credentials_in,
    names_in,
    policy_in,
    release_in,
)
from moorage.api.reading import (
    add_cluster,
    as_it_stands,
    list_for_page,
    load_simulated,
    note_gaps,
    rare_collection,
    read,
)
from moorage.api.replays import replay as replay
from moorage.api.saving import save_to
from moorage.assemble import plugin_kinds
from moorage.errors import InputError
from moorage.framework.config import KubeSchedulerConfiguration
from moorage.objects.inventory import Inventory
from moorage.planning.explain.results import Explanation
from moorage.planning.reschedule.results import Move, Plan
from moorage.planning.results import Losses, NodeCapacity, ReplicaCapacity
from moorage.planning.simulate_results import Simulation
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.changes import Changes
from moorage.simulation.loading.completeness import Question
from moorage.simulation.loading.load import load as load_inventory

if TYPE_CHECKING:
    from moorage.live.connection.reader import ClusterContents
    from moorage.live.rescheduling.rescheduler import Rescheduling


def simulate(files: Files = None, *, save: Path | None = None, **options: Unpack[Changing]) -> Simulation:
    """Makes the changes, schedules every pending pod and returns the outcome. Raises MoorageError on bad input."""
    from moorage.planning import simulate as simulation

    changes = changes_in(options)
    with rare_collection():
        simulated = load_simulated(files, options, changes, whole=save is not None)
        outcome = simulation.simulate(simulated, changes, explain_all=options.get("_listings") is not None)
        save_to(save, simulated)
        list_for_page(simulated, options)
        return outcome


def lose_each(files: Files = None, *, label: str, **options: Unpack[Changing]) -> Losses:
    """For each value of the node label in turn, what would follow if those nodes became unreachable."""
    from moorage.planning import simulate as simulation

    changes = changes_in(options)
    simulated = load_simulated(files, {**options, "progress": None}, changes, more_changes=True, whole=False)
    with rare_collection(simulated):
        list_for_page(simulated, options)
        return simulation.lose_each(simulated, changes, label, options.get("progress"))


def explain(
    files: Files = None, *, pods: str | Iterable[str] = (), preemption: bool = True, **options: Unpack[Reading]
) -> Explanation:
    """Judges each of the pods or workloads named, or else every pending pod, alone against the cluster as it stands."""
    from moorage.planning.explain import command

    check_keywords(options, Reading)
    with rare_collection():
        reading = cast(Changing, {**options, "preemption": preemption})
        named = names_in("pods", pods)
        loaded = load_simulated(files, reading, Changes(), or_one_namespace=True, whole=False, named=named)
        simulated = as_it_stands(loaded)
        list_for_page(simulated, options)
        return command.explain(simulated, named)


def capacity(
    files: Files = None, *, of: str | None = None, nodes_like: str | None = None, **options: Unpack[Changing]
) -> ReplicaCapacity | NodeCapacity:
    """How many more replicas `of` an owner fit, or how many `nodes_like` one the pending pods need."""
    from moorage.planning.capacity.nodes import nodes_needed
    from moorage.planning.capacity.replicas import more_replicas

    changes = changes_in(options)
    options.setdefault("preemption", False)
    if of and not nodes_like:
        simulated = load_simulated(files, options, changes, whole=False, named=[of])
        with rare_collection(simulated):
            list_for_page(simulated, options)
            return more_replicas(simulated, changes, of)
    if nodes_like and not of:
        simulated = load_simulated(files, {**options, "progress": None}, changes, adding_nodes=True, whole=False)
        with rare_collection(simulated):
            list_for_page(simulated, options)
            return nodes_needed(simulated, changes, nodes_like, options.get("progress"))
    raise InputError("give either --of OWNER or --nodes-like NODE")


def reschedule(
    files: Files = None,
    *,
    apply: bool = False,
    save: Path | None = None,
    on_move: Callable[[Move], None] = lambda move: None,
    **options: Unpack[Moving],
) -> Plan:
    """Plans moves. With `apply` it makes them on the live cluster, and tells `on_move` the outcome of each."""
    from moorage.planning.reschedule.planner import plan
    from moorage.planning.reschedule.playing import play

    check_keywords(options, Moving)
    if apply:
        from moorage.live.rescheduling.rescheduler import apply_once

        if files is not None or options.get("kustomize"):
            raise InputError("--apply works on the live cluster as it is, so it cannot be combined with -f or -k")
        if options.get("server_dry_run"):
            raise InputError("--server-dry-run is for a plan that is not applied; --apply checks each real replacement")
        if save is not None:
            raise InputError("--save is for a plan that is not applied; after --apply, run `moorage snapshot`")
        settings = applying(configuration_in(options), options.get("seed", 0), options, options.get("strict", False))
        return apply_once(credentials_in(options), settings, on_move)
    loaded = load_simulated(files, cast(Changing, options), Changes(), evicting=True, whole=save is not None)
    with rare_collection(loaded):
        simulated = as_it_stands(loaded)
        live = options.get("live") or not (files or options.get("kustomize"))
        result = plan(simulated, policy_in(options, time.time() if live else None))[0]
        list_for_page(simulated, options, {p.pod: p.node for p in result.placed} | {m.pod: m.to for m in result.moves})
        if save is not None:
            play(simulated, result)
            save_to(save, simulated)
        return result


def snapshot(
    *, format: Literal["json", "yaml"] = "json", config: Path | None = None, **options: Unpack[Listing]
) -> tuple[bytes, list[str]]:
    """What the other functions read from a live cluster, as one List; and warnings about what could not be read."""
    from moorage.files.snapshot import as_json, as_yaml

    check_keywords(options, Listing)
    inventory = read(None, cast(Reading, {**options, "config": config}))
    warnings = [f"left out {kind.api.plural}: {reason}" for kind, reason in inventory.unreadable.items()]
    return (as_yaml if format == "yaml" else as_json)(inventory), warnings + inventory.warnings


def load(files: Files = None, *, preemption: bool = True, **options: Unpack[Reading]) -> SimulatedCluster:
    """The cluster as it stands, with the pods that applied workloads would create.

    Nothing is scheduled yet, except the DaemonSet pods of nodes that the files add.
    """
    check_keywords(options, Reading)
    with rare_collection():
        return as_it_stands(load_simulated(files, cast(Changing, {**options, "preemption": preemption}), Changes()))


def applying(
    configuration: KubeSchedulerConfiguration, seed: int, options: Moving, strict: bool = False
) -> "Rescheduling":
    """The settings with which plans are carried out."""
    from moorage.live.rescheduling.rescheduler import Rescheduling

    choice, kinds = release_in(options), plugin_kinds(configuration)

    def simulated_from(cluster: "ClusterContents") -> SimulatedCluster:
        inventory = add_cluster(Inventory(read_at=time.time(), plugin_kinds=kinds), cluster)
        note_gaps(inventory, Question(evicts=True), strict=strict)
        return as_it_stands(load_inventory(inventory, configuration, choice=choice, seed=seed))

    timing: dict[str, Any] = {key: value for key, value in options.items() if key in Rescheduling.__annotations__}
    return Rescheduling(policy_in(options, None), simulated_from, plugin_kinds=tuple(kinds.values()), **timing)
