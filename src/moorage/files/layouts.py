"""The layouts of support bundles: which of their files hold the cluster's objects, and of which kind."""

import re
from collections.abc import Sequence
from functools import cache

import msgspec

from moorage.objects.kinds import KINDS

_END = r"\.(?:json|ya?ml)(?:\.gz)?"


class Layout(msgspec.Struct, frozen=True):
    """Patterns for paths from the bundle's root."""

    markers: tuple[str, ...]
    """Files that only such a bundle has all of."""
    objects: tuple[str, ...]
    """The files with objects. The group `resource` names their kind."""
    namespace: str | None = None
    """A file that shows that a namespace was collected, where its Namespace object does not."""
    lists_all_namespaces: bool = False
    quoted_nulls: bool = False


_TROUBLESHOOT = (
    rf"custom-resources/.+{_END}",
    rf"(?!pods/logs/)(?P<resource>[^/.]+?)(?P<errors>-errors)?(?:/[^/]+)?{_END}",
)
LAYOUTS = (
    # troubleshoot.sh
    Layout(
        (r"cluster-resources/(?:nodes|namespaces)(?:-errors)?\.json",),
        tuple(f"cluster-resources/{pattern}" for pattern in _TROUBLESHOOT),
    ),
    # its cluster-resources folder alone
    Layout((r"(?:custom-resource-definitions(?:-errors)?|auth-cani-list/[^/]+)\.json", f"nodes{_END}"), _TROUBLESHOOT),
    # OpenShift's must-gather, and oc adm inspect
    Layout(
        (r"cluster-scoped-resources/core/nodes(?:/[^/]+)?\.yaml|namespaces/[^/]+/core/(?:pods|events)\.yaml",),
        (
            rf"namespaces/[^/]+/(?P<resource>pods)/[^/]+/[^/]+{_END}",
            rf"(?:cluster-scoped-resources|namespaces/[^/]+)/[^/]+/(?P<resource>[^/]+?)(?:/[^/]+)?{_END}",
            rf"(?P<resource>namespaces)/[^/]+/[^/]+{_END}",
        ),
        r"namespaces/([^/]+)/.+",
    ),
    # Rancher's support-bundle-kit, as in Harvester and Longhorn
    Layout(
        (r"yamls/cluster/(?:v1|kubernetes)/nodes\.yaml",),
        (rf"yamls/(?:.+/)?(?P<resource>[^/]+?){_END}",),
        r"yamls/namespaced/([^/]+)/.+",
        lists_all_namespaces=True,
        quoted_nulls=True,
    ),
    # kubectl cluster-info dump --output-directory
    Layout(
        (f"[^/]+/replication-controllers{_END}", f"nodes{_END}"),
        (
            rf"(?P<resource>nodes){_END}",
            rf"[^/]+/(?P<resource>pods|replicasets|deployments|daemonsets|services|replication-controllers|events){_END}",
        ),
        rf"([^/]+)/pods{_END}",
    ),
)

_ALIASES = {"pvs": "PersistentVolume", "pvcs": "PersistentVolumeClaim", "resourcequota": "ResourceQuota"}
_IRRELEVANT = frozenset(
    """events secrets configmaps imagepullsecrets endpoints endpointslices leases authcanilist roles rolebindings
    clusterroles clusterrolebindings groups resources""".split()  # noqa: SIM905
)
"""They are most of a bundle's YAML, and parsing them would only take time."""


class Place(msgspec.Struct, frozen=True):
    """What a path says about a file of objects."""

    kind: str
    """Empty unless it is one that scheduling reads."""
    holds_errors: bool
    relevant: bool


class Root(msgspec.Struct, frozen=True):
    """A bundle's folder."""

    prefix: str
    layout: Layout

    def place(self, path: str) -> Place | None:
        for pattern in self.layout.objects if path.startswith(self.prefix) else ():
            if found := re.fullmatch(pattern, path[len(self.prefix) :]):
                parts = found.groupdict()
                resource = parts.get("resource", "").replace("-", "")
                return Place(_kinds().get(resource, ""), bool(parts.get("errors")), resource not in _IRRELEVANT)
        return None

    def namespace(self, path: str) -> str | None:
        found = self.layout.namespace and re.fullmatch(re.escape(self.prefix) + self.layout.namespace, path)
        return found[1] if found else None


def find_roots(paths: Sequence[str]) -> list[Root]:
    """A must-gather has one for each image that it ran."""
    for layout in LAYOUTS:
        if prefixes := set.intersection(*(_folders_with(marker, paths) for marker in layout.markers)):
            return [Root(prefix, layout) for prefix in sorted(prefixes, reverse=True)]
    return []


def _folders_with(marker: str, paths: Sequence[str]) -> set[str]:
    return {found[1] or "" for found in map(re.compile(f"(.*/)?(?:{marker})").fullmatch, paths) if found}


@cache
def _kinds() -> dict[str, str]:
    return {kind.api.plural: name for name, kind in KINDS.items()} | _ALIASES
