"""From files and a live cluster to a simulated cluster."""

import gc
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from moorage.api.operators import Operators, add_custom_resources
from moorage.api.options import (
    Changing,
    Connecting,
    Files,
    Reading,
    configuration_in,
    credentials_in,
    node_groups_in,
    paths_in,
    release_in,
)
from moorage.assemble import plugin_kinds
from moorage.errors import InputError
from moorage.files.manifests import Source, read_files
from moorage.files.settled import drop_old_replica_sets, finish_workloads
from moorage.files.text import display_name
from moorage.framework.config import KubeSchedulerConfiguration
from moorage.objects.cluster_autoscaler import POOL_LABELS
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.kinds import KINDS
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.simulation.admission.webhooks.dry_run import Server
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.changes import Changes
from moorage.simulation.kubectl.hooks import with_waiting_hooks
from moorage.simulation.kubectl.owner_names import names_replica_set
from moorage.simulation.loading.completeness import Question, find_gaps
from moorage.simulation.loading.load import load

if TYPE_CHECKING:
    from moorage.live.connection.reader import ClusterContents
    from moorage.planning.listing import Destinations


def load_simulated(
    files: Files,
    options: Changing,
    changes: Changes,
    *,
    more_changes: bool = False,
    evicting: bool = False,
    adding_nodes: bool = False,
    or_one_namespace: bool = False,
    whole: bool = True,
    named: Iterable[str] = (),
) -> SimulatedCluster:
    """Unless it is `whole`, the cluster cannot be saved, nor have more manifests applied. It loads much sooner.

    `named` are the owners that the question will ask for, beside those in the changes.
    """
    configuration, choice, server = configuration_in(options), release_in(options), _server(files, options)
    whole = whole or bool(server) or any(map(names_replica_set, (*named, *changes.scale)))
    with rare_collection():
        inventory = read(files, options, configuration, or_one_namespace=or_one_namespace, whole=whole)
        inventory.node_groups = node_groups_in(options)
        if (catalogue := options.get("catalogue")) is not None:
            from moorage.files.catalogue import read_catalogue

            inventory.catalogue = read_catalogue(catalogue)
        question = Question(
            evicts=evicting or bool(changes.drain or changes.roll),
            loses_nodes=more_changes or bool(changes.lose or changes.remove),
            adds_nodes=adding_nodes or bool(changes.add_nodes or changes.roll),
        )
        note_gaps(inventory, question, strict=options.get("strict", False))
        if not whole:
            drop_old_replica_sets(inventory)
        simulated = load(
            inventory,
            configuration,
            choice=choice,
            seed=options.get("seed", 0),
            preemption=options.get("preemption", True),
            more_changes=more_changes or bool(changes),
            server=server,
            force_conflicts=options.get("force_conflicts", False),
        )
        if not gc.get_freeze_count():  # this files it all as old at once, or the next collection would search it
            gc.freeze()
            gc.unfreeze()
    simulated.scheduler.progress = options.get("progress")
    if not options.get("autoscaler", True):
        simulated.autoscalers.disable()
    simulated.strict = options.get("strict", False)
    return simulated


def _server(files: Files, options: Reading) -> Server | None:
    if not options.get("server_dry_run"):
        return None
    if not options.get("live") and (files is not None or options.get("kustomize")):
        raise InputError("--server-dry-run needs --live")
    from moorage.live.connection.dry_run import LiveServer

    return LiveServer(credentials_in(options))


def read(
    files: Files,
    options: Reading,
    configuration: KubeSchedulerConfiguration | None = None,
    *,
    or_one_namespace: bool = False,
    whole: bool = True,
) -> Inventory:
    """`or_one_namespace` makes do with the user's own, if the pods of the others may not be listed."""
    paths, kustomizations = paths_in(files), paths_in(options.get("kustomize") or None)
    given = [*paths, *kustomizations]
    inventory = Inventory(namespace=options.get("namespace") or "default", read_at=time.time())
    inventory.unfinished = None if whole else []
    if options.get("config") is not None:
        inventory.plugin_kinds = plugin_kinds(configuration or configuration_in(options))
    operators = Operators(options)
    if options.get("live") or not given:
        from moorage.live.connection.reader import read_cluster

        own = (options.get("namespace") or "") if or_one_namespace else None
        kinds = [*KINDS.values(), *inventory.plugin_kinds.values()]
        cluster = read_cluster(credentials_in(options), kinds, operators.kinds_to_list(), or_namespace=own)
        inventory.namespace = options.get("namespace") or cluster.namespace or "default"
        add_custom_resources(add_cluster(inventory, cluster), cluster)
    elif any(options.get(keyword) for keyword in Connecting.__annotations__):
        inventory.warnings.append("only the files are read; add --live to apply them over the cluster")
    read_files(paths, inventory, kustomizations, release_in(options))
    finish_workloads(inventory)
    operators.interpret(inventory)
    if given and not (
        any(inventory.sources) or inventory.listed or inventory.refused or inventory.custom or inventory.queues
    ):
        names = ", ".join(map(display_name, given))
        raise InputError("; ".join([f"{names}: no objects that scheduling reads", *inventory.warnings[:3]]))
    return inventory


def add_cluster(inventory: Inventory, cluster: "ClusterContents") -> Inventory:
    inventory.server_minor = cluster.server_minor
    inventory.listed = {*cluster.items, *cluster.absent}
    inventory.unreadable, inventory.absent = cluster.forbidden, set(cluster.absent)
    if cluster.only_namespace:
        inventory.unjudged["pods"] = (
            f"only the pods of namespace {cluster.only_namespace} may be listed,"
            " so the nodes' free room and host ports, and other pods' affinity, are unknown"
        )
    source = Source(inventory, cluster.server)
    for kind, items in cluster.items.items():
        source.add_json(items, kind.__name__)
    source.add_json(cluster.config_maps, "ConfigMap")
    nodes = (found for found in source.objects if type(found) is Node)
    if cluster.forbidden_config_maps and any(key in node.metadata.labels for node in nodes for key in POOL_LABELS):
        names = ", ".join(cluster.forbidden_config_maps)
        inventory.warnings.append(f"may not get the ConfigMaps {names}: if cluster-autoscaler runs, give --node-group")
    return inventory


def note_gaps(inventory: Inventory, question: Question, *, strict: bool) -> None:
    gaps, unjudged = find_gaps(inventory, question)
    for kind in inventory.plugin_kinds.values():
        if kind in inventory.listed or any(type(found) is kind for source in inventory.sources for found in source):
            continue
        if kind in inventory.unreadable:
            unjudged[kind.api.plural] = "they may not be listed, and a plugin reads them"
        elif any(type(found) is Node and is_stored(found) for source in inventory.sources for found in source):
            gaps.append(f"the input has no {kind.api.plural} ({kind.__name__}), which a plugin reads")
    if gaps and strict:
        raise InputError(f"the input is incomplete (--strict): {'; '.join(gaps)}")
    inventory.warnings += gaps
    inventory.unjudged |= unjudged


def as_it_stands(simulated: SimulatedCluster) -> SimulatedCluster:
    simulated.settle_nodes()
    simulated.start_daemons()
    with with_waiting_hooks(simulated):
        simulated.controllers.reconcile()
    simulated.scheduler.start()
    return simulated


def list_for_page(simulated: SimulatedCluster, options: Reading, destinations: "Destinations | None" = None) -> None:
    if (listings := options.get("_listings")) is not None:
        from moorage.planning.listing import list_cluster

        listings.append(list_cluster(simulated, destinations or {}))


@contextmanager
def rare_collection(tried: SimulatedCluster | None = None) -> Iterator[None]:
    """Loading makes a great many objects and little garbage, which the collector would search again and again.

    So do trials, whose undo log grows with the pods of the cluster that they are `tried` on.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(max(1_000_000, 50 * len(tried.objects(Pod)) if tried else 0))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
