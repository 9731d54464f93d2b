"""The keywords of the functions, and the settings that they stand for."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, TypedDict

from moorage.files import read_configuration
from moorage.framework.config import KubeSchedulerConfiguration, default_configuration
from moorage.objects.pod import DEFAULT_SCHEDULER
from moorage.planning.model.changes import Changes
from moorage.planning.model.model import Progress
from moorage.planning.reschedule.policy import Policy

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


def check_keywords(options: Mapping[str, object], known: type) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def changes_in(options: Changing) -> Changes:
    def names(given: str | Iterable[str] | None) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given or ())

    check_keywords(options, Changing)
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


def policy_in(options: Moving, now: float | None) -> Policy:
    given: dict[str, Any] = {key: value for key, value in options.items() if key in Policy.__annotations__}
    return Policy(**given, now=now)


def configuration_in(options: Reading) -> KubeSchedulerConfiguration:
    config = options.get("config")
    return read_configuration(config) if config else default_configuration(DEFAULT_SCHEDULER, "moorage")
