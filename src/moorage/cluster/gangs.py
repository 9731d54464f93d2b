"""Each gang's terms and placed members, and how far it is from its minimum."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import msgspec

from moorage.cluster.arrays import Columns, Ints
from moorage.cluster.cluster import Cluster, Listener
from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import GroupPriority, PodInfo
from moorage.objects.admission import PriorityClass
from moorage.objects.meta import KubeObject
from moorage.objects.podgroup import AnyPodGroup, GangTerms, group_kind, role_of
from moorage.objects.quantity import PODS, amount
from moorage.objects.requests import Amounts


class HasPod(Protocol):
    @property
    def pod(self) -> PodInfo: ...


class _Placed(msgspec.Struct):
    number: int
    nodes: dict[str, str] = msgspec.field(default_factory=dict)
    """By pod."""
    requests: Counter[str] = msgspec.field(default_factory=Counter)
    roles: Counter[str] = msgspec.field(default_factory=Counter)


_NONE_PLACED = _Placed(0)


class Gangs(Listener):
    """A member that is terminating, or has been chosen as a victim, no longer counts."""

    kinds = (AnyPodGroup, PriorityClass)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.terms: dict[str, GangTerms] = {}
        """By key, of the PodGroups of all APIs."""
        self.key_of: dict[int, str] = {}
        """By a gang's number, the key of its PodGroup."""
        self.starting: set[str] = set()
        """Gangs whose members are assumed and have yet to be released together."""
        self.promised: set[str] = set()
        """Gangs that started a moment ago, and whose later members are still to use up their minResources."""
        self._placed: dict[str, _Placed] = {}
        self._columns = Columns()
        self._numbers = itertools.count(1)

    def __bool__(self) -> bool:
        return bool(self._placed or self.starting)

    def group(self, pod: PodInfo) -> GangTerms | None:
        return self.terms.get(pod.shape.group)

    def is_void(self, key: str) -> bool:
        """The cluster has no API for such a group, so its members are ordinary pods."""
        return key not in self.terms and group_kind(key) in self.cluster.absent

    def members(self, key: str) -> dict[str, str]:
        """By pod, the nodes of the bound and assumed members."""
        return self._placed.get(key, _NONE_PLACED).nodes

    def numbers(self) -> Ints:
        """By slot of the pod table, the number of the pod's gang; 0 for none."""
        self._columns.reserve(len(self.cluster.pods.slots))
        return self._columns["gang"][: len(self.cluster.pods.slots)]

    def domain(self, group: GangTerms) -> str | None:
        """The value of its topology label where its placed members are."""
        key, hosts = group.topology_key, map(self.cluster.nodes.get, _in_order(self.members(group.key).values()))
        return next((host.metadata.labels[key] for host in hosts if host and key in host.metadata.labels), None)

    # Counting towards the minimum

    def shortfall(self, group: GangTerms, *without: Collection[HasPod]) -> int:
        """The members that the gang lacks, or would without these placed ones; below 0, those beyond its minimum."""
        lacking = group.minimum - len(self.members(group.key)) + sum(map(len, without)) - self.succeeded(group)
        for_roles = self._lacking_for_roles(group, *without) if group.role_minimums else 0
        return max(lacking, for_roles) if for_roles > 0 else lacking

    def lacking_roles(self, group: GangTerms) -> Counter[str]:
        """By role. Which roles the members that have succeeded had is not known, so they may have had these."""
        if not group.role_minimums or self._lacking_for_roles(group) <= 0:
            return Counter()
        return Counter(group.role_minimums) - self._placed.get(group.key, _NONE_PLACED).roles

    def needs(self, group: GangTerms, pod: PodInfo) -> bool:
        """Whether placing this member would bring the gang nearer to its minimum."""
        roles = self.lacking_roles(group)
        return role_of(pod.object) in roles or self.shortfall(group) > roles.total()

    def _lacking_for_roles(self, group: GangTerms, *without: Collection[HasPod]) -> int:
        gone = Counter(role_of(each.pod.object) for each in itertools.chain(*without))
        staying = self._placed.get(group.key, _NONE_PLACED).roles - gone
        return (Counter(group.role_minimums) - staying).total() - self.succeeded(group)

    def succeeded(self, group: GangTerms) -> int:
        """They count only while another member still runs: a later run of the job starts afresh."""
        return group.succeeded if group.key in self._placed else 0

    def unmet(self, group: GangTerms) -> Amounts:
        """What minResources asks for beyond the placed members' requests."""
        used = self._placed.get(group.key, _NONE_PLACED).requests
        asked = {name: amount(name, quantity) for name, quantity in group.min_resources.items()}
        return {name: value - used[name] for name, value in asked.items() if value > used[name]}

    # Losing members

    def spare(self, group: GangTerms) -> int:
        """How many members, other than the indispensable ones, may be preempted while the rest run on."""
        if group.disruption != "to the minimum":
            return len(self.members(group.key)) if group.disruption == "singly" else 0
        roles = self._placed.get(group.key, _NONE_PLACED).roles
        surpluses = (roles[role] - least for role, least in group.role_minimums.items() if roles[role] > least)
        return min([max(-self.shortfall(group), 0), *surpluses])

    def is_indispensable(self, group: GangTerms, pod: PodInfo) -> bool:
        """Its role has no member to spare."""
        role = role_of(pod.object)
        return 0 < self._placed.get(group.key, _NONE_PLACED).roles[role] <= group.role_minimums.get(role, 0)

    def stranded_by(self, leaving: Sequence[PodInfo]) -> set[str]:
        """The members that would be left in broken gangs, were these pods to go."""
        by_gang: dict[str, list[PodInfo]] = {}
        for pod in leaving:
            if pod.shape.group in self.terms and pod.key in self.members(pod.shape.group):
                by_gang.setdefault(pod.shape.group, []).append(pod)
        left = set[str]()
        for key, pods in by_gang.items():
            group = self.terms[key]
            if len(pods) > self.spare(group) or any(self.is_indispensable(group, pod) for pod in pods):
                left |= self.members(key).keys() - {pod.key for pod in pods}
        return left

    # Following the cluster

    def groups_of(self, changed: KubeObject) -> list[str]:
        """The keys of the groups whose priority this object may decide."""
        if isinstance(changed, PriorityClass):
            return [key for key, group in self.terms.items() if group.priority_class == changed.name]
        return [changed.gang_key] if isinstance(changed, AnyPodGroup) else []

    def object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(new, AnyPodGroup):
            self.terms[new.gang_key] = new.terms
        elif isinstance(old, AnyPodGroup):
            del self.terms[old.gang_key]
        priorities, changed = self.cluster.shapes.group_priorities, new or old
        for key in self.groups_of(changed) if changed else ():
            if key in self.terms and (priority := self._priority(self.terms[key])):
                priorities[key] = priority
            else:
                priorities.pop(key, None)

    def _priority(self, group: GangTerms) -> GroupPriority | None:
        if group.priority is not None:
            return GroupPriority(group.priority, group.never_preempts)
        found = self.cluster.get(PriorityClass, group.priority_class)
        return GroupPriority(found.value, found.preemption_policy == "Never") if found else None

    def victim_changed(self, placement: Placement) -> None:
        self.pod_removed(placement)
        self.pod_placed(placement)

    def pod_placed(self, placement: Placement) -> None:
        pod = placement.pod
        key = pod.shape.group
        if not key or pod.object.terminating or pod.key in self.cluster.victims:
            return
        if key not in self._placed:
            self._placed[key] = _Placed(next(self._numbers))
            self.key_of[self._placed[key].number] = key
        placed = self._placed[key]
        placed.nodes[pod.key] = placement.node
        placed.requests.update({PODS: 1, **pod.requests})
        placed.roles[role_of(pod.object)] += 1
        self.numbers()[placement.slot] = placed.number

    def pod_removed(self, placement: Placement) -> None:
        pod = placement.pod
        placed = self._placed.get(pod.shape.group)
        if placed is None or placed.nodes.pop(pod.key, None) is None:
            return
        placed.requests.subtract({PODS: 1, **pod.requests})
        placed.roles[role_of(pod.object)] -= 1
        self.numbers()[placement.slot] = 0
        if not placed.nodes:
            del self._placed[self.key_of.pop(placed.number)]


def _in_order(names: Collection[str]) -> Iterator[str]:
    """So that members which others bound astride two domains always give the same one. The first mostly suffices."""
    if names:
        yield min(names)
        yield from sorted(names)


def too_few(gangs: Gangs, group: GangTerms, pending: Collection[HasPod]) -> str:
    """Why the gang must wait for more members, if it must."""
    if (lacking := gangs.shortfall(group) - len(pending)) > 0:
        return f"pod group {group.title} has {group.minimum - lacking} of its minimum of {group.minimum} members"
    if roles := gangs.lacking_roles(group):
        roles -= Counter(role_of(each.pod.object) for each in pending)
    if roles.total() <= gangs.succeeded(group):
        return ""
    role, least = min(roles), group.role_minimums[min(roles)]
    return f"pod group {group.title} has {least - roles[role]} of its minimum of {least} members in the role {role}"
