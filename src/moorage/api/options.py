"""The keywords of the functions, and the settings that they stand for."""

from collections.abc import Iterable, Mapping
from io import IOBase
from operator import index
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from moorage.errors import InputError
from moorage.files import read_configuration
from moorage.framework.config import KubeSchedulerConfiguration, default_configuration
from moorage.objects.kubernetes_release import ReleaseChoice, parse_choice
from moorage.objects.pod import DEFAULT_SCHEDULER
from moorage.planning.reschedule.policy import Policy
from moorage.simulation.kubectl.changes import Changes
from moorage.simulation.scheduler import Progress

if TYPE_CHECKING:
    from moorage.live.connection.credentials import CredentialSource

Path = str | PathLike[str]
Files = Path | Iterable[Path] | None


class Connecting(TypedDict, total=False):
    """Which live cluster, and as whom."""

    kubeconfig: str | None
    context: str | None
    as_user: str | None
    as_uid: str | None
    as_groups: str | Iterable[str] | None


class Listing(Connecting, total=False):
    """The same, and which custom resources to read."""

    operators: Files
    ignore: str | Iterable[str] | None


class Reading(Listing, total=False):
    """Where the cluster comes from, and how it is scheduled."""

    kustomize: Files
    live: bool
    server_dry_run: bool
    catalogue: Path | None
    node_groups: Mapping[str, tuple[int, int]] | None
    autoscaler: bool
    namespace: str | None
    config: Path | None
    kubernetes_version: str | None
    feature_gates: str | Mapping[str, bool] | None
    seed: int
    strict: bool
    progress: Progress | None
    _listings: list[Any] | None
    """Not public. The listing of the cluster, which only the page needs, is added to it."""


class Changing(Reading, total=False):
    """The same, and what to change."""

    scale: Mapping[str, int]
    drain: str | Iterable[str]
    uncordon: str | Iterable[str]
    delete_emptydir_data: bool
    force: bool
    force_conflicts: bool
    lose: str | Iterable[str]
    remove: str | Iterable[str]
    add_nodes: Mapping[str, int]
    hpa: Literal["min", "max"] | None
    roll: str | Iterable[str]
    surge: int | None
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


def paths_in(files: Files) -> list[Path]:
    """An empty list, as a glob that matches nothing gives, must not pass for the live cluster."""
    if files is None:
        return []
    single = isinstance(files, str | bytes | Mapping | IOBase) or not isinstance(files, Iterable)
    paths: list[Any] = [files] if single else list(cast(Iterable[Path], files))
    for path in paths:
        if not isinstance(path, str | PathLike):
            raise TypeError(f"files must be paths, not {type(path).__name__}")
    if not paths:
        raise InputError("the list of files is empty; pass None to read only the cluster")
    return paths


def names_in(keyword: str, given: str | Iterable[str] | None) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if given is not None and not all(isinstance(name, str) for name in names):
        raise TypeError(f"{keyword} must be a name or a list of names")
    return tuple(name for name in names if name is not None)


def _counts(keyword: str, given: Mapping[str, int] | None) -> dict[str, int]:
    try:
        return {str(name): index(count) for name, count in (given or {}).items()}
    except (AttributeError, TypeError):
        raise TypeError(f"{keyword} must map names to whole numbers") from None


def node_groups_in(options: Reading) -> dict[str, tuple[int, int]]:
    try:
        given = (options.get("node_groups") or {}).items()
        groups = {str(selector): (index(least), index(most)) for selector, (least, most) in given}
    except (AttributeError, TypeError, ValueError):
        raise TypeError("node_groups must map selectors to pairs of whole numbers, (MIN, MAX)") from None
    for selector, (least, most) in groups.items():
        if not 0 <= least <= most:
            raise InputError(
                f"--node-group {selector:.200}: MIN must be from 0 to MAX, but they are {least} and {most}"
            )
    return groups


def changes_in(options: Changing) -> Changes:
    check_keywords(options, Changing)
    roll, surge = names_in("roll", options.get("roll")), options.get("surge")
    if surge is not None and (index(surge) < 0 or not roll):
        raise InputError("--surge is a count of 0 or more, and needs --roll")
    if options.get("hpa") not in (None, "min", "max"):
        raise InputError(f"--hpa is min or max, not {options.get('hpa')!r:.80}")
    return Changes(
        scale=_counts("scale", options.get("scale")),
        drain=names_in("drain", options.get("drain")),
        uncordon=names_in("uncordon", options.get("uncordon")),
        delete_emptydir_data=options.get("delete_emptydir_data", False),
        force=options.get("force", False),
        lose=names_in("lose", options.get("lose")),
        remove=names_in("remove", options.get("remove")),
        add_nodes=_counts("add_nodes", options.get("add_nodes")),
        hpa=options.get("hpa"),
        roll=roll,
        surge=1 if surge is None else index(surge),
    )


def credentials_in(options: Connecting) -> "CredentialSource":
    from moorage.live.connection.credentials import CredentialSource
    from moorage.live.settings import Impersonation

    groups = names_in("as_groups", options.get("as_groups"))
    impersonation = Impersonation(options.get("as_user"), options.get("as_uid"), groups)
    return CredentialSource(options.get("kubeconfig"), options.get("context"), impersonation=impersonation)


def policy_in(options: Moving, now: float | None) -> Policy:
    given: dict[str, Any] = {key: value for key, value in options.items() if key in Policy.__struct_fields__}
    return Policy(**given, now=now)


def configuration_in(options: Reading) -> KubeSchedulerConfiguration:
    config = options.get("config")
    return default_configuration(DEFAULT_SCHEDULER, "moorage") if config is None else read_configuration(config)


def release_in(options: Reading) -> ReleaseChoice:
    if not isinstance(version := options.get("kubernetes_version"), str | None):
        raise TypeError('kubernetes_version must be text, such as "1.30"')
    return parse_choice(version, options.get("feature_gates"))
