"""One document to one object, with errors that name the field and the value."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.errors import InputError
from moorage.files.cluster_autoscaler import flag_annotations
from moorage.files.templates import revision_annotations, with_failed_checks, workload_annotations
from moorage.files.yaml import MAX_DEPTH
from moorage.objects.meta import KubeObject, from_document
from moorage.objects.workloads import ControllerRevision, Deployment, Workload

_STRING_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels")
_TYPE_NAMES = {"dict": "object", "list": "array", "NoneType": "null"}


def decode(kind: type[KubeObject], document: dict[str, Any], *, with_edits: bool = True) -> KubeObject:
    """`document` has been through `without_nulls`."""
    try:
        if kind is ControllerRevision:
            return _revision(document)
        decoded = from_document(kind, document)
    except msgspec.ValidationError as error:
        raise InputError(describe(str(error), document)) from None
    if isinstance(decoded, Workload):
        annotations = decoded.metadata.annotations | workload_annotations(document, decoded, with_edits=with_edits)
        if isinstance(decoded, Deployment):
            annotations |= flag_annotations(document, decoded)
        checked = with_failed_checks(document, decoded)
        return replace(checked, metadata=replace(decoded.metadata, annotations=annotations))
    return decoded


def is_foreign_revision(found: KubeObject) -> bool:
    """Other controllers keep data of any shape in theirs, which is left unread."""
    if type(found) is not ControllerRevision:
        return False
    owner = found.metadata.controller
    return owner is None or owner.api_version != "apps/v1"


def _revision(document: dict[str, Any]) -> ControllerRevision:
    bare = msgspec.convert(document | {"data": {}}, ControllerRevision)
    if is_foreign_revision(bare):
        return bare
    decoded = msgspec.convert(document, ControllerRevision)
    annotations = decoded.metadata.annotations | revision_annotations(document, decoded)
    return replace(decoded, metadata=replace(decoded.metadata, annotations=annotations))


def without_nulls(value: Any, field: str = "", depth: int = 0) -> Any:
    """A copy in which a null is an absent field, as it is for the API server; a null label is an empty one."""
    if depth > MAX_DEPTH:
        raise InputError(f"{field}: nesting is deeper than the limit of {MAX_DEPTH} levels")
    if type(value) is list:
        return [without_nulls(item, field, depth + 1) for item in value if item is not None]
    if type(value) is float and value.is_integer() and abs(value) < 2**53:  # kubectl sends 80.0 as 80
        return int(value)
    if type(value) is not dict:
        return value
    if field in _STRING_MAPS:
        return {key: "" if text is None else text for key, text in value.items()}
    return {
        key: item if type(item) is str else without_nulls(item, key, depth + 1)
        for key, item in value.items()
        if item is not None
    }


@contextmanager
def naming_errors(file: str) -> Iterator[None]:
    """Whatever is wrong with the file's content becomes an InputError that names it."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{file}: nesting is deeper than the limit of {MAX_DEPTH} levels") from None
    except (InputError, msgspec.DecodeError) as error:
        raise InputError(f"{file}: {error}") from None


def describe(error: str, document: dict[str, Any]) -> str:
    """Rewrites msgspec's "Expected `int`, got `str` - at `$.spec.replicas`"."""
    problem, _, location = error.partition(" - at `$")
    path = location.removesuffix("`").removeprefix(".")
    if re.match(r"\w+\.", problem):  # a quantity, which names its own entry and value
        return f"{path}.{problem}" if path else problem
    got = re.search(r"got `(\w+)`", problem)
    value: Any = document
    for field, index, entry in re.findall(r"(\w+)|\[(\d+)\]|(\[\.\.\.\])", path):
        if entry and isinstance(value, dict):  # msgspec does not say which entry of a map
            field = next((key for key, item in value.items() if got and _type_name(item) == got[1]), "...")
            path = path.replace(entry, f".{field}", 1)
        if isinstance(value, list):
            value = value[int(index)] if index else None
        elif isinstance(value, dict):
            value = value.get(field)
    problem = problem[0].lower() + problem[1:].replace("`", "")
    if value is not None and not isinstance(value, dict | list) and "enum" not in problem:
        problem += f" ({msgspec.json.encode(value).decode():.80})"
        if problem.startswith("expected str,"):
            problem += "; put it in quotes"
    return f"{path}: {problem}" if path else problem


def _type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value).__name__, type(value).__name__)
