"""Ranks the racks or blocks for a gang that must stay in one, all at once. It only spares hopeless trials."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from moorage.cluster.arrays import Floats, Ints, Mask
from moorage.cluster.delta import Delta
from moorage.cluster.extended_resources import comes_as_devices
from moorage.cluster.gangs import Gangs
from moorage.cluster.nodes import Nodes
from moorage.engine.gangs.member import Member
from moorage.framework.filtering import feasible, screened
from moorage.objects.podgroup import GangTerms
from moorage.objects.quantity import PODS

MOST_SIZES = 64
"""Members of further sizes are taken to fit anywhere."""
_PLENTY = float(2**31)


class Domain(msgspec.Struct, frozen=True):
    value: str
    nodes: Mask


def ranked_domains(
    group: GangTerms, members: Sequence[Member], removals: Sequence[Ints] = ()
) -> Iterator[Domain | None]:
    """Those that may hold the minimum, or else the nearest; just None if no node has the label.

    The tightest that holds every member comes first, which keeps the others for larger gangs. `removals` are ever
    larger sets of slots that may be emptied. Those that need an earlier one come first, and then those that lack least.
    """
    cluster = members[0].profile.cluster
    nodes, needed = Nodes(cluster), cluster.listener(Gangs).shortfall(group)
    rooms = _Rooms(members, nodes.domain(group.topology_key) * nodes.exists)
    views = [nodes, *(Nodes(cluster, delta=Delta(cluster, removed=slots)) for slots in removals if len(slots))]
    most = rooms.holds(views[-1])[0]
    likely = [rooms.holds(view, likely=True, as_it_is=view is nodes) for view in views]
    (holds, slack), misses = likely[0], np.sum([each < needed for each, _ in likely], axis=0)
    if (most >= needed).any():
        order = np.lexsort((slack, -holds, misses, most < needed))
    else:
        order = np.lexsort((-holds, -likely[-1][0]))
    order = order[np.isin(order, rooms.codes[rooms.codes > 0])]
    if not len(order):
        yield None
    for code in order[: max(np.count_nonzero(most >= needed), 1)]:
        mask: Mask = rooms.codes == code
        node = cluster.nodes.objects[int(mask.argmax())]
        assert node is not None
        yield Domain(node.metadata.labels[group.topology_key], mask)


class _Size(msgspec.Struct, frozen=True):
    members: int
    requests: dict[str, int]
    """Less those that the profile is seen to ignore."""
    usable: Mask
    fits: Mask
    """The nodes that take one now. If none does, it may yet follow a sibling to any that is usable."""
    one_a_node: bool = False

    def room(self, nodes: Nodes, among: Mask) -> Floats:
        room: Floats = np.where(among, _PLENTY, 0.0)
        for name, value in self.requests.items():
            room = np.minimum(room, np.maximum(nodes.free(name), 0) // value)
        return room


class _Rooms:
    """Members are counted by size: those of an indexed Job differ in their labels, and take the same room."""

    def __init__(self, members: Sequence[Member], codes: Ints) -> None:
        self.codes, self._nodes = codes, Nodes(members[0].profile.cluster)
        sizes: dict[object, list[Member]] = {}
        for member in members:
            shape = member.pod.shape
            key = (member.profile, shape.requests_key, shape.node_affinity_key, member.pod.spec.tolerations)
            sizes.setdefault(key, []).append(member)
        commonest = sorted(sizes.values(), key=len, reverse=True)[:MOST_SIZES]
        self._sizes = [self._size(alike) for alike in commonest]
        self._uncounted = len(members) - sum(map(len, commonest))

    def _size(self, alike: list[Member]) -> _Size:
        profile, pod, _ = alike[0]
        nodes, fits, cluster = self._nodes, feasible(profile, pod), profile.cluster
        requests = [(PODS, 1), *(entry for entry in pod.requests.items() if not comes_as_devices(cluster, entry[0]))]
        heeded = {name: value for name, value in requests if value and (nodes.free(name)[fits] >= value).all()}
        usable = (self.codes > 0) & screened(profile, pod, nodes)
        size = _Size(len(alike), heeded, usable, fits if fits.any() else usable)
        roomy = np.flatnonzero(size.room(nodes, fits) > 1)
        if len(alike) == 1 or not len(roomy):
            return size
        with cluster.trial():  # host ports or anti-affinity may keep them apart
            cluster.place(pod, cluster.nodes.names[roomy[0]])
            return replace(size, one_a_node=not feasible(profile, alike[1].pod)[roomy[0]])

    def holds(self, nodes: Nodes, *, likely: bool = False, as_it_is: bool = False) -> tuple[Floats, Floats]:
        """By code, the members that the domain cannot exceed, and how often over it has their scarcest need.

        What is only `likely` may be too low, so it ranks domains and rules out none.
        """
        holds, slack = [], []
        for size in self._sizes:
            room = size.room(nodes, size.fits if as_it_is else size.usable)
            total = np.bincount(self.codes, np.minimum(room, 1) if likely and size.one_a_node else room, 1)
            holds.append(np.minimum(total, size.members))
            slack.append(total / size.members)
        return np.sum(holds, axis=0) + self._uncounted * (np.arange(len(holds[0])) > 0), np.min(slack, axis=0)
