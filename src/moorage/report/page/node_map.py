"""The utilisation map: a tile for each node, by zone."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moorage.planning.outcome import plural
from moorage.planning.results import NodeUsage, Usage
from moorage.report import utilisation
from moorage.report.document import Span
from moorage.report.wording import quantity

LEVELS = (0, 25, 50, 75, 90)
"""The percentages at which a tile's shade deepens."""


class Bar(NamedTuple):
    resource: str
    kept: int
    """The percentage that is requested both before and after. `added` or `freed` continues the bar."""
    added: int
    freed: int
    share: str
    amounts: str


class Tile(NamedTuple):
    name: str
    level: int
    status: Span
    changed: bool
    usable: bool
    marks: Sequence[str]
    bars: list[Bar]


class Zone(NamedTuple):
    name: str
    totals: str
    tiles: list[Tile]


def node_map(nodes: Sequence[NodeUsage], marks: Mapping[str, Sequence[str]]) -> list[Zone]:
    names, zones = utilisation.resource_names(nodes), []
    for zone, members in utilisation.by_zone(nodes).items():
        shares = (f"{resource} {utilisation.total_share(members, resource)}" for resource in ("cpu", "memory"))
        tiles = [_tile(node, names, marks.get(node.name, ())) for node in members]
        zones.append(Zone(zone, ", ".join([plural(len(members), "node"), *shares]), tiles))
    return zones


def _tile(node: NodeUsage, names: Mapping[str, str], marks: Sequence[str]) -> Tile:
    return Tile(
        node.name,
        level=bisect_right(LEVELS, 100 * utilisation.fullness(node)),
        status=utilisation.status(node),
        changed=utilisation.changed(node) or bool(marks),
        usable=node.state == "ready",
        marks=marks,
        bars=[_bar(names[resource], resource, usage) for resource, usage in node.resources.items()],
    )


def _bar(name: str, resource: str, usage: Usage) -> Bar:
    before, after = (
        min(round(100 * value / max(usage.allocatable, 1)), 100) for value in (usage.requested_before, usage.requested)
    )
    amounts = f"{quantity(resource, usage.requested)} of {quantity(resource, usage.allocatable)}"
    kept = min(before, after)
    return Bar(name, kept, after - kept, before - kept, utilisation.share(usage), amounts)
