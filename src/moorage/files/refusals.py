"""What `kubectl apply` would refuse in a manifest before any admission: its apiVersion, kind, name and fields.

A file that describes a cluster is not applied by anyone, so the same faults there are only warnings.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from moorage.files.api_versions import version_problem
from moorage.files.names import name_problems, problems_of_names
from moorage.files.pod_specs import pod_problems, pod_spec_problems
from moorage.files.schema import FieldCheck, is_plainly_of_kind, schema
from moorage.files.values import value_problems
from moorage.objects.hooks import hook_of, is_hook
from moorage.objects.meta import KubeObject, ObjectMeta
from moorage.objects.node import Node
from moorage.objects.pod import Pod

MAX_PROBLEMS = 5
"""Reported for one object."""


_NEED_A_SELECTOR = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


class Review(msgspec.Struct, frozen=True):
    """What is wrong with one manifest."""

    kind: str
    namespace: str
    name: str
    mistakes: Sequence[str]
    too_new: Sequence[str]
    """Its fields that only later releases have, and that are not modelled."""
    newest: tuple[int, str] | None
    """As `FieldCheck.newest`."""
    lacks_version: bool
    lacks_selector: bool
    describes_cluster: bool
    """It is a node, or a pod on one."""
    objects: Sequence[KubeObject] = ()
    """What was read from it."""

    @property
    def is_applied(self) -> bool:
        """Helm creates its tests and its hooks for a deletion or a rollback only when asked for those."""
        hooks = [
            hook_of(found, upgrade=upgrade) for found in self.objects if is_hook(found) for upgrade in (False, True)
        ]
        return not self.describes_cluster and (not hooks or any(hook.runs for hook in hooks))

    @property
    def problems(self) -> list[str]:
        omissions = {"apiVersion": self.lacks_version, "spec.selector": self.lacks_selector}
        return [*self.mistakes, *(f"{field} is missing" for field, lacking in omissions.items() if lacking)]

    def is_refused(self, *, beside_nodes: bool, only_file: bool, in_shorthand: bool) -> bool:
        """`in_shorthand` says that the cluster is a sketch, so that the manifests may be too."""
        if not (self.is_applied and self.problems):
            return False
        if beside_nodes:  # a lone file is the cluster and the change in one
            return only_file and bool(self.mistakes) and not self.lacks_version
        return not (self.lacks_version and in_shorthand)


def is_from_server(document: dict[str, Any]) -> bool:
    metadata = document.get("metadata")
    return isinstance(metadata, dict) and bool(metadata.get("uid") or metadata.get("creationTimestamp"))


def is_idle_hook(content: dict[str, Any]) -> bool:
    """Whether it is a manifest that neither an install nor an upgrade applies, such as a chart's test."""
    metadata = content.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) and not metadata.get("uid") else None
    if not isinstance(annotations, dict):
        return False
    found = KubeObject(ObjectMeta(annotations={key: str(text) for key, text in annotations.items()}))
    return is_hook(found) and not any(hook_of(found, upgrade=upgrade).runs for upgrade in (False, True))


def is_plainly_sound(found: KubeObject, text: Raw | bytes) -> bool:
    """For long lists of pods and nodes: a quick test that `review` would find nothing, which needs no document."""
    kind, metadata = type(found), found.metadata
    return (
        (kind is Pod or kind is Node)
        and is_plainly_of_kind(text, kind.__name__)
        and not problems_of_names(kind.__name__, metadata.name, metadata.namespace)
        and not (kind is Pod and pod_problems(text))
    )


def review(kind: str, document: dict[str, Any], namespace: str, *, from_chart: bool = False) -> Review | None:
    """Nothing for a sound manifest or an object from an API server."""
    if is_from_server(document):
        return None
    metadata, spec = _map(document.get("metadata")), _map(document.get("spec"))
    known, version = schema().kinds.get(kind), str(document.get("apiVersion") or "").removeprefix("/")
    if known and not version and "kind" not in document:  # an item of a typed list
        version = known.preferred_version
    name = metadata.get("name") or metadata.get("generateName")
    fields, lacks_selector = FieldCheck(enough=MAX_PROBLEMS, nulls_count=from_chart), False
    mistakes = [problem] if (problem := version_problem(kind, version)) else []
    if known and (own_type := known.versions.get(version or known.preferred_version)):
        fields.check_whole(document, own_type)
        mistakes = fields.problems or _broken_rules(kind, document, namespaced=known.namespaced)
        mistakes += ["metadata.name is missing"] if version and not name else []
        lacks_selector = kind in _NEED_A_SELECTOR and spec.get("selector") is None
    if version and not (mistakes or lacks_selector or fields.too_new or fields.newest):
        return None
    return Review(
        kind[:80],
        "" if known and not known.namespaced else str(metadata.get("namespace") or namespace)[:80],
        str(name or "")[:253],
        mistakes,
        fields.too_new,
        fields.newest,
        lacks_version=not version,
        lacks_selector=lacks_selector,
        describes_cluster=kind == "Node" or (kind == "Pod" and bool(spec.get("nodeName"))),
    )


def _broken_rules(kind: str, document: dict[str, Any], *, namespaced: bool) -> list[str]:
    names = name_problems(kind, document, namespaced=namespaced)
    return [*names, *pod_spec_problems(kind, document), *value_problems(kind, document)][:MAX_PROBLEMS]


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
