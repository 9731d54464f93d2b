"""The built-in kinds and their fields, as the API server declares them. `make api-schema` writes schema.json.

A type there is a scalar's name, `any`, the name of another entry, `[]T` for a list of T, or `{}T` for a map of T.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from pathlib import Path
from types import GenericAlias
from typing import Any, Literal

import msgspec
from msgspec import Raw

from moorage.errors import did_you_mean
from moorage.files.field_history import ADDED_IN

_POD_SPEC = "core.v1.PodSpec"
_TOO_NEW = "too new"
_SCALARS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "quantity": (str, int, float),
    "integer or string": (int, str),
}
_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", list: "list", dict: "map"}

_NOT_MODELLED = {
    _POD_SPEC: ("workloadRef", "evictionResponders"),
    "core.v1.VolumeMount": ("bindMountOptions",),
    "resource.v1.Device": ("nodeAllocatableResources",),
    "resource.v1.DeviceAttribute": ("bools", "ints", "strings", "versions"),
    "resource.v1.DeviceCounterConsumption": ("compatibilityGroups",),
    "resource.v1.DeviceSubRequest": ("derivedAttributes",),
    "resource.v1.ExactDeviceRequest": ("derivedAttributes",),
    "resource.v1.ResourceSliceSpec": ("skipNodeOperations",),
}
"""Fields of later releases than the schema's, which a cluster may well accept, to an effect that is not modelled."""

_MODELLED = {
    "core.v1.NodeStatus": {"declaredFeatures": "[]string"},
    "core.v1.PodStatus": {"allocatedResources": "{}quantity", "resources": "core.v1.ResourceRequirements"},
    "storage.v1.CSIDriverSpec": {"preventPodSchedulingIfMissing": "boolean"},
    _POD_SPEC: {"schedulingGroup": "SchedulingGroup"},
    "SchedulingGroup": {"podGroupName": "string"},
    "batch.v1.JobSpec": {"scheduling": "JobScheduling"},
    "JobScheduling": {"schedulingPolicy": "GroupPolicy", "schedulingConstraints": "GroupConstraints"}
    | {"disruptionMode": "any", "resourceClaims": "[]any"},
    "GroupPolicy": {"basic": "any", "gang": "GangPolicy"},
    "GangPolicy": {"minCount": "integer"},
    "GroupConstraints": {"topology": "[]GroupTopology"},
    "GroupTopology": {"key": "string"},
}
"""Likewise of later releases, and modelled."""

_WORTH_COMPILING = 32
_slow_checks: defaultdict[str, int] = defaultdict(int)
_fields_met: defaultdict[str, set[str]] = defaultdict(set)
"""By type. Manifests use few of the fields, and to compile all would take longer than to check thousands."""
_compiling: set[str] = set()


class BuiltInKind(msgspec.Struct):
    namespaced: bool
    versions: dict[str, str]
    """The kind's type in each apiVersion."""

    @property
    def preferred_version(self) -> str:
        return max(self.versions, key=lambda version: ("alpha" not in version, "beta" not in version, version))


class Schema(msgspec.Struct):
    release: str
    kinds: dict[str, BuiltInKind]
    types: dict[str, dict[str, str]]


@cache
def schema() -> Schema:
    loaded = msgspec.json.decode(Path(__file__).with_name("schema.json").read_bytes(), type=Schema)
    for name, fields in _NOT_MODELLED.items():
        loaded.types[name] = dict.fromkeys(fields, _TOO_NEW) | loaded.types[name]
    for name, typed in _MODELLED.items():
        loaded.types[name] = typed | loaded.types.get(name, {})
    for name, dated in ADDED_IN.items():  # the rest have no bearing on scheduling
        loaded.types[name] = dict.fromkeys(dated, "any") | loaded.types[name]
    return loaded


@cache
def _compiled(name: str) -> Any:
    """A type that takes nothing that `FieldCheck.check` would remark on, nor any field that it has yet to meet."""
    if name in _SCALARS:
        return reduce(or_, _SCALARS[name])
    if name.startswith(("[]", "{}")):
        return GenericAlias(*((list, _compiled(name[2:])) if name[0] == "[" else (dict, (str, _compiled(name[2:])))))
    if name == "any":
        return Any
    if name in _compiling:  # a type that holds itself, as a schema does, is left to the slow check
        return None
    _compiling.add(name)
    plain = _fields_met[name].difference(ADDED_IN.get(name, ()))
    names = [field for field, kind in schema().types[name].items() if kind != _TOO_NEW and field in plain]
    fields = [(f"field{number}", _compiled(schema().types[name][field]), None) for number, field in enumerate(names)]
    _compiling.remove(name)
    rename = {own: field for (own, _, _), field in zip(fields, names, strict=True)}
    return msgspec.defstruct("Fields", fields, rename=rename, forbid_unknown_fields=True, gc=False)


@cache
def _decoder(kind: str) -> Callable[[Raw | bytes], object]:
    """As `_compiled`, for the JSON of a kind of the core group that gives its apiVersion."""
    types = schema().types[f"core.v1.{kind}"]
    parts = [(part, _compiled(types[part]), None) for part in ("metadata", "spec", "status")]
    fields: list[Any] = [("apiVersion", Literal["v1"]), ("kind", Literal[kind]), *parts]
    return msgspec.json.Decoder(msgspec.defstruct("Whole", fields, forbid_unknown_fields=True, gc=False)).decode


def is_plainly_of_kind(text: Raw | bytes, kind: str) -> bool:
    """False may also mean that too few such manifests have been checked yet."""
    if _slow_checks[f"core.v1.{kind}"] < _WORTH_COMPILING:
        return False
    try:
        _decoder(kind)(text)
    except msgspec.ValidationError:
        return False
    return True


def _is_of_type(document: Any, compiled: Any) -> bool:
    try:
        msgspec.convert(document, compiled)
    except msgspec.ValidationError:
        return False
    return True


class FieldCheck:
    """Finds unknown fields and values of the wrong type. No value is quoted, since it may be a Secret's."""

    def __init__(self, *, enough: int, nulls_count: bool) -> None:
        """kubectl drops a null field before it is checked, and a server-side apply does not."""
        self.problems: list[str] = []
        self.too_new: list[str] = []
        """The paths of fields that a later release added, and that are not modelled."""
        self.newest: tuple[int, str] | None = None
        """Of the fields that not every release has, the latest: the release that brought it, and its path."""
        self._enough, self._nulls_count, self._types = enough, nulls_count, schema().types

    def check_whole(self, document: Any, expected: str) -> None:
        """In a long list of manifests, msgspec clears the sound ones many times faster."""
        if _slow_checks[expected] >= _WORTH_COMPILING and _is_of_type(document, _compiled(expected)):
            return
        self.check(document, expected)
        _slow_checks[expected] += 1
        if _slow_checks[expected] >= _WORTH_COMPILING and _slow_checks[expected].bit_count() == 1:
            _compiled.cache_clear()  # ever more rarely, to take in the fields met since
            _decoder.cache_clear()

    def check(self, value: Any, expected: str, path: str = "") -> None:
        found = type(value)
        if value is None or expected == "any" or len(self.problems) >= self._enough:
            return
        if expected == _TOO_NEW:
            self.too_new.append(path)
        elif allowed := _SCALARS.get(expected):
            if found not in allowed and not (found is float and int in allowed and value.is_integer()):
                advice = "; put it in quotes" if expected == "string" and found not in (list, dict) else ""
                self.problems.append(f"{path}: expected {expected}, got {_NAMES[found]}{advice}")
        elif found is not (wanted := list if expected.startswith("[]") else dict):
            self.problems.append(f"{path}: expected {_NAMES[wanted]}, got {_NAMES[found]}")
        elif found is list:
            for index, item in enumerate(value):
                self.check(item, expected[2:], f"{path}[{index}]")
        else:
            self._check_map(value, expected, f"{path}." if path else "")

    def _check_map(self, value: dict[str, Any], expected: str, prefix: str) -> None:
        fields = self._types.get(expected)
        if fields is not None:
            _fields_met[expected] |= value.keys() & fields.keys()
            for field, minor in ADDED_IN.get(expected, {}).items():
                if value.get(field) is not None and (self.newest is None or minor > self.newest[0]):
                    self.newest = minor, prefix + field
        for field, item in value.items():
            inner = expected[2:] if fields is None else fields.get(field)
            if type(item) is str and inner in ("string", "quantity"):  # nearly all, and spared the call
                continue
            if inner:
                self.check(item, inner, prefix + field[:80])
            elif (item is not None or self._nulls_count) and len(self.problems) < self._enough:
                self.problems.append(f"unknown field {prefix}{field:.80}{_advice(field, fields or {}, prefix)}")


def _advice(field: str, known: dict[str, str], path: str) -> str:
    if field in schema().types[_POD_SPEC] and "containers" not in known:
        if "template" in known or "jobTemplate" in known:
            return "; it belongs in the pod template's spec"
        if "image" in known or (not path and known.get("spec") == _POD_SPEC):
            return "; it belongs in the pod's spec"
    return did_you_mean(field, known)
