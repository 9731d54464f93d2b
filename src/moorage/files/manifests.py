"""Files, as kubectl, helm, kustomize and people write them, to an inventory of objects."""

from collections.abc import Iterable
from itertools import chain
from os import PathLike, fspath
from pathlib import Path

from msgspec.structs import replace

from moorage.files.bundles import note_redacted_names, read_bundle
from moorage.files.inputs import Bundle, File, expand, rendered
from moorage.files.limits import ReplicaTotal
from moorage.files.schema import schema
from moorage.files.source import Source
from moorage.files.text import display_name
from moorage.objects.inventory import Inventory
from moorage.objects.kubernetes_release import DETECT, ReleaseChoice
from moorage.objects.node import Node

__all__ = ["Source", "read_files"]


def read_files(
    paths: Iterable[str | PathLike[str]],
    inventory: Inventory,
    kustomizations: Iterable[str | PathLike[str]] = (),
    choice: ReleaseChoice = DETECT,
) -> None:
    """Adds one source for each file, bundle and kustomization. Raises InputError, naming the file."""
    total = ReplicaTotal(found for source in inventory.sources for found in source)
    given: Iterable[tuple[str, list[File | Bundle]]] = chain(
        ((display_name(path), expand(fspath(path))) for path in paths),
        ((fspath(folder), [rendered(Path(folder))]) for folder in kustomizations),
    )
    sources = []
    for name, parts in given:
        empty = True
        for part in parts:
            source = Source(inventory, part.name, in_bundle=isinstance(part, Bundle))
            if isinstance(part, Bundle):
                read_bundle(part, source)
            else:
                source.read(part)
            note_redacted_names(source)
            total.add(source.name, source.objects)
            sources.append(source)
            empty &= source.is_empty
        if empty:
            inventory.gaps[name] = "is empty" if len(parts) == 1 and parts[0].name == name else "holds no object"
    total.check()
    _check_against_release(inventory, sources, choice)
    _refuse_or_warn(inventory, sources)


def _check_against_release(inventory: Inventory, sources: list[Source], choice: ReleaseChoice) -> None:
    """A server refuses a field that it lacks. But it may be newer than its kubelets."""
    release, _ = choice.resolve(inventory.detected_minor())
    for source in sources:
        for position, found in enumerate(source.reviews):
            if found.newest and found.is_applied and release.predates(found.newest[0]):
                problem = f"{found.newest[1]} came with Kubernetes 1.{found.newest[0]}"
                if found.newest[1].endswith("spec.resources"):  # admission drops it, so the answer is of use
                    doubt = f"{release.version} refuses it from kubectl and Helm, and drops it from a lenient client"
                    inventory.unjudged[f"{found.namespace}/{found.kind}/{found.name}"] = f"{problem}; {doubt}"
                elif choice.minor or inventory.server_minor:
                    mistake = f"{problem}, and is unknown to {release.version}"
                    source.reviews[position] = replace(found, mistakes=[*found.mistakes, mistake])
                else:
                    doubt = f"an API server of {release.version} refuses it; give --kubernetes-version to be sure"
                    source.warn(f"{found.kind} {found.name!r:.80}: {problem}, and {doubt}")


def _refuse_or_warn(inventory: Inventory, sources: list[Source]) -> None:
    """Which it is depends on where the nodes are, so it waits until all files are read."""
    cluster = next((objects for objects in inventory.sources if any(type(found) is Node for found in objects)), None)
    in_shorthand = cluster is None or any(source.objects is cluster and source.is_in_shorthand() for source in sources)
    for source in sources:
        dropped: set[int] = set()
        for found in source.reviews:
            if found.is_refused(
                beside_nodes=source.objects is cluster, only_file=len(inventory.sources) == 1, in_shorthand=in_shorthand
            ):
                problems = "; ".join(found.problems)
                inventory.refused[found.namespace, found.kind, found.name] = f"{problems} (in {source.name})"
                dropped.update(map(id, found.objects))
                continue
            if found.too_new and found.is_applied:
                reason = f"{found.too_new[0]} came after Kubernetes {schema().release}, and is not modelled"
                inventory.unjudged[f"{found.namespace}/{found.kind}/{found.name}"] = reason
            if found.mistakes or found.lacks_selector:
                problems = "; ".join(replace(found, lacks_version=False).problems)
                source.warn(f"{found.kind} {found.name!r:.80} could not be applied as it is: {problems}")
        if dropped:
            source.objects[:] = [found for found in source.objects if id(found) not in dropped]
