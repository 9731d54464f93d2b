"""The functions that `import moorage` offers. Each takes the flags of the command of the same name as keywords."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

from moorage.errors import InputError
from moorage.files import read_configuration
from moorage.files.manifests import Source, read_files
from moorage.files.text import display_name
from moorage.framework.config import KubeSchedulerConfiguration, default_configuration
from moorage.objects.kinds import KINDS
from moorage.objects.pod import DEFAULT_SCHEDULER
from moorage.planning import capacity as sizing
from moorage.planning import simulate as simulation
from moorage.planning.completeness import find_gaps
from moorage.planning.explain.results import Explanation
from moorage.planning.inventory import Inventory
from moorage.planning.model import loading
from moorage.planning.model.changes import Changes, start_daemons
from moorage.planning.model.model import Model, Progress
from moorage.planning.reschedule.policy import Policy
from moorage.planning.reschedule.results import Move, Plan
from moorage.planning.results import Losses, NodeCapacity, ReplicaCapacity, Simulation

if TYPE_CHECKING:
    from moorage.live.reader import ClusterContents
    from moorage.live.rescheduler import Rescheduling

Path = str | PathLike[str]
Files = Path | Iterable[Path] | None


class Reading(TypedDict, total=False):
    """Where the cluster comes from, and how it is scheduled."""

    live: bool
    kubeconfig: str | None
    context: str | None
    namespace: str | None
    config: Path | None
    seed: int
    strict: bool
    progress: Progress | None


class Changing(Reading, total=False):
    """The same, and what to change."""

    scale: Mapping[str, int]
    drain: str | Iterable[str]
    uncordon: str | Iterable[str]
    delete_emptydir_data: bool
    force: bool
    lose: str | Iterable[str]
    remove: str | Iterable[str]
    add_nodes: Mapping[str, int]
    preemption: bool


class Moving(Reading, total=False):
    """Where the cluster comes from, and what may move. Times are in seconds."""

    repair: bool
    consolidate: bool
    max_moves: int | None
    move_jobs: bool
    move_unknown_controllers: bool
    move_only_replicas: bool
    delete_emptydir_data: bool
    min_pending: float
    move_timeout: float
    cooldown: float
    cordon: bool


def simulate(files: Files = None, **options: Unpack[Changing]) -> Simulation:
    """Makes the changes, schedules every pending pod and returns the outcome. Raises MoorageError on bad input."""
    changes = _changes(options)
    with _rare_collection():
        return simulation.simulate(_models(files, options, changes)(), changes)


def simulate_and_explain(files: Files = None, **options: Unpack[Changing]) -> tuple[Simulation, Explanation]:
    """For the page: the outcome, with the blockers and fixes of the pods that it leaves pending."""
    from moorage.planning.explain import command

    changes = _changes(options)
    with _rare_collection():
        model = _models(files, options, changes)()
        outcome = simulation.simulate(model, changes)
        return outcome, command.explain(model, simulation.worth_explaining(outcome))


def lose_each(files: Files = None, *, label: str, **options: Unpack[Changing]) -> Losses:
    """For each value of the node label in turn, what would follow if those nodes became unreachable."""
    changes = _changes(options)
    fresh_model = _models(files, {**options, "progress": None}, changes, more_changes=True)
    return simulation.lose_each(fresh_model, changes, label, options.get("progress"))


def explain(
    files: Files = None, *, pods: str | Iterable[str] = (), preemption: bool = True, **options: Unpack[Reading]
) -> Explanation:
    """Judges each of the pods or workloads named, or else every pending pod, alone against the cluster as it stands."""
    from moorage.planning.explain import command

    model = load(files, preemption=preemption, **options)
    with _rare_collection():
        return command.explain(model, [pods] if isinstance(pods, str) else list(pods))


def capacity(
    files: Files = None, *, of: str | None = None, nodes_like: str | None = None, **options: Unpack[Changing]
) -> ReplicaCapacity | NodeCapacity:
    """How many more replicas `of` an owner fit, or how many `nodes_like` one the pending pods need."""
    changes = _changes(options)
    options.setdefault("preemption", False)
    if of and not nodes_like:
        return sizing.more_replicas(_models(files, options, changes)(), changes, of)
    if nodes_like and not of:
        fresh_model = _models(files, {**options, "progress": None}, changes)
        return sizing.nodes_needed(fresh_model, changes, nodes_like, options.get("progress"))
    raise InputError("give either --of OWNER or --nodes-like NODE")


def reschedule(
    files: Files = None,
    *,
    apply: bool = False,
    on_move: Callable[[Move], None] = lambda move: None,
    **options: Unpack[Moving],
) -> Plan:
    """Plans moves. With `apply` it makes them on the live cluster, and tells `on_move` the outcome of each."""
    from moorage.planning.reschedule.planner import plan

    _check_keywords(options, Moving)
    if apply:
        from moorage.live.credentials import CredentialSource
        from moorage.live.rescheduler import apply_once

        if files:
            raise InputError("--apply works on the live cluster as it is, so it cannot be combined with -f")
        settings = applying(_configuration(options), options.get("seed", 0), options, options.get("strict", False))
        return apply_once(CredentialSource(options.get("kubeconfig"), options.get("context")), settings, on_move)
    with _rare_collection():
        model = _as_it_stands(_models(files, cast(Changing, options), Changes(), evicting=True)())
        return plan(model, _policy(options, time.time() if options.get("live") or not files else None))[0]


def snapshot(
    *, kubeconfig: str | None = None, context: str | None = None, format: Literal["json", "yaml"] = "json"
) -> tuple[bytes, list[str]]:
    """What the other functions read from a live cluster, as one List; and warnings about what could not be read."""
    from moorage.files.snapshot import as_json, as_yaml

    inventory = _read(None, {"kubeconfig": kubeconfig, "context": context})
    warnings = [f"left out {kind.api.plural}: {reason}" for kind, reason in inventory.unreadable.items()]
    return (as_yaml if format == "yaml" else as_json)(inventory), warnings + inventory.warnings


def load(files: Files = None, *, preemption: bool = True, **options: Unpack[Reading]) -> Model:
    """The cluster as it stands, with the pods that applied workloads would create.

    Nothing is scheduled yet, except the DaemonSet pods of nodes that the files add.
    """
    _check_keywords(options, Reading)
    with _rare_collection():
        return _as_it_stands(_models(files, cast(Changing, {**options, "preemption": preemption}), Changes())())


def applying(
    configuration: KubeSchedulerConfiguration, seed: int, options: Moving, strict: bool = False
) -> "Rescheduling":
    """The settings with which plans are carried out."""
    from moorage.live.rescheduler import Rescheduling

    def model_of(cluster: "ClusterContents") -> Model:
        inventory = _add_cluster(Inventory(read_at=time.time()), cluster)
        _note_gaps(inventory, evicting=True, strict=strict)
        return _as_it_stands(loading.load(inventory, configuration, seed=seed))

    timing: dict[str, Any] = {key: value for key, value in options.items() if key in Rescheduling.__annotations__}
    return Rescheduling(_policy(options, None), model_of, **timing)


def _policy(options: Moving, now: float | None) -> Policy:
    given: dict[str, Any] = {key: value for key, value in options.items() if key in Policy.__annotations__}
    return Policy(**given, now=now)


def _as_it_stands(model: Model) -> Model:
    start_daemons(model)
    model.controllers.reconcile()
    model.budgets.refresh()
    model.state.release()
    return model


def _configuration(options: Reading) -> KubeSchedulerConfiguration:
    config = options.get("config")
    return read_configuration(config) if config else default_configuration(DEFAULT_SCHEDULER, "moorage")


def _note_gaps(inventory: Inventory, *, evicting: bool, strict: bool) -> None:
    gaps = find_gaps(inventory, evicting=evicting)
    if gaps and strict:
        raise InputError(f"the input is incomplete (--strict): {'; '.join(gaps)}")
    inventory.warnings += gaps


def _models(
    files: Files, options: Changing, changes: Changes, *, more_changes: bool = False, evicting: bool = False
) -> Callable[[], Model]:
    """Reads once, and returns a function that makes a model of what was read."""
    configuration = _configuration(options)
    with _rare_collection():
        inventory = _read(files, options)
    _note_gaps(inventory, evicting=evicting or bool(changes.drain), strict=options.get("strict", False))

    def fresh_model() -> Model:
        model = loading.load(
            inventory,
            configuration,
            seed=options.get("seed", 0),
            preemption=options.get("preemption", True),
            more_changes=more_changes or bool(changes),
        )
        model.progress = options.get("progress")
        return model

    return fresh_model


def _read(files: Files, options: Reading) -> Inventory:
    paths = [files] if isinstance(files, str | PathLike) else list(files or ())
    inventory = Inventory(namespace=options.get("namespace") or "default", read_at=time.time())
    if options.get("live") or not paths:
        from moorage.live.reader import read_cluster

        cluster = read_cluster(options.get("kubeconfig"), options.get("context"), KINDS.values())
        inventory.namespace = options.get("namespace") or cluster.namespace or "default"
        _add_cluster(inventory, cluster)
    elif options.get("kubeconfig") or options.get("context"):
        inventory.warnings.append("only the files are read; add --live to apply them over the cluster")
    read_files(paths, inventory)
    if paths and not any(inventory.sources) and not inventory.listed:
        names = ", ".join(map(display_name, paths))
        raise InputError("; ".join([f"{names}: no objects that scheduling reads", *inventory.warnings[:3]]))
    return inventory


def _add_cluster(inventory: Inventory, cluster: "ClusterContents") -> Inventory:
    inventory.listed = {*cluster.items, *cluster.absent}
    inventory.unreadable, inventory.absent = cluster.forbidden, set(cluster.absent)
    source = Source(inventory, cluster.server)
    for kind, items in cluster.items.items():
        source.add_json(items, kind.__name__)
    return inventory


def _changes(options: Changing) -> Changes:
    def names(given: str | Iterable[str] | None) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given or ())

    _check_keywords(options, Changing)
    return Changes(
        scale=options.get("scale") or {},
        drain=names(options.get("drain")),
        uncordon=names(options.get("uncordon")),
        delete_emptydir_data=options.get("delete_emptydir_data", False),
        force=options.get("force", False),
        lose=names(options.get("lose")),
        remove=names(options.get("remove")),
        add_nodes=options.get("add_nodes") or {},
    )


def _check_keywords(options: Mapping[str, object], known: type) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


@contextmanager
def _rare_collection() -> Iterator[None]:
    """Loading makes a great many objects and little garbage, which the collector would search again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
