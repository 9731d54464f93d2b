"""Places a gang whole in one trial, or says how far it got. Attempts, `explain` and the rescheduler all use it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

import msgspec
import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.delta import Delta
from moorage.cluster.extended_resources import comes_as_devices
from moorage.cluster.gangs import Gangs
from moorage.cluster.nodes import Nodes
from moorage.cluster.pod_table import Placement
from moorage.cluster.shape import PodInfo
from moorage.engine import cycle
from moorage.engine.gangs.domains import Domain, ranked_domains
from moorage.engine.gangs.member import Member, size
from moorage.engine.gangs.shortlist import Shortlist
from moorage.framework.filtering import diagnose, screened
from moorage.framework.reasons import Code, because
from moorage.framework.results import Diagnosis
from moorage.framework.victims import takeable
from moorage.objects.podgroup import GangTerms, role_of
from moorage.objects.quantity import format_amount

BASE_STEPS = 20_000
"""What the search for any gang may take. Trying a member is one step: counting, unlike a clock, repeats its answers."""
STEPS_PER_MEMBER = 4
PREEMPTION_STEPS = 10
"""What a search for one member's victims counts for. A gang that may preempt gets two for each member."""
BASE_SEARCH, SEARCH_PER_MEMBER = 500_000, 250_000
"""The steps that plugins' own searches, as for devices, may take in all: enough to try each member once."""


class Arrangement(msgspec.Struct):
    nodes: dict[str, str] = msgspec.field(default_factory=dict)
    """By pod."""
    victims: list[PodInfo] = msgspec.field(default_factory=list)
    problem: str = ""
    """Why the gang cannot start; empty if it can."""
    diagnosis: Diagnosis | None = None
    """Of the next member, if too few fit. `problem` is then `summary` and this message."""
    summary: str = ""
    cut_short: bool = False
    """The search ran out of steps, so the gang may fit all the same."""


def arrange(group: GangTerms, members: Sequence[Member], random: Random, *, preempt: bool = False) -> Arrangement:
    """Leaves the members placed and their victims removed if the gang can start. Otherwise it changes nothing."""
    cluster, best = members[0].profile.cluster, None
    search, orders = _NodeSearch(group, members, random, preempt), list(_orders(group, members))
    try:
        for domain in _domains(group, members, preempt):
            for order in orders:
                with cluster.trial() as trial:
                    tried = search.fill(order, domain)
                    if not tried.problem:
                        trial.commit()
                        return tried
                if best is None or len(tried.nodes) > len(best.nodes):
                    best = tried
    except _OutOfStepsError:
        problem = f"the search for {'victims' if preempt else 'nodes'} stopped at its limit of {search.limit} steps"
        return Arrangement(problem=f"pod group {group.title} cannot start: {problem}", cut_short=True)
    assert best is not None
    return best


class _OutOfStepsError(Exception):
    pass


class _NodeSearch:
    """Every domain and order that is tried draws on one allowance of steps."""

    def __init__(self, group: GangTerms, members: Sequence[Member], random: Random, preempt: bool) -> None:
        self._group, self._random, self._preempt = group, random, preempt
        self._gangs = members[0].profile.cluster.listener(Gangs)
        self._has_begun, self._most_placed = bool(self._gangs.members(group.key)), -1
        numbers: dict[object, int] = {}
        self._kinds = {member.pod.key: numbers.setdefault(member.likeness, len(numbers)) for member in members}
        self._evicted: list[Placement] = []
        self.limit = self._steps = BASE_STEPS + len(members) * (STEPS_PER_MEMBER + 2 * PREEMPTION_STEPS * preempt)
        self._profiles = list({member.profile.name: member.profile for member in members}.values())
        self._most_searched = self._searched() + BASE_SEARCH + len(members) * SEARCH_PER_MEMBER

    def fill(self, order: list[Member], within: Domain | None) -> Arrangement:
        group, result, domain = self._group, Arrangement(), within.nodes if within else None
        left = self._place_all(order, domain, result)
        if self._preempt:
            self._evicted = []
            self._displace_enough(left, domain, result)
        if self._gangs.shortfall(group) > 0:
            result.problem = f"pod group {group.title} cannot start"
            if len(result.nodes) > self._most_placed:  # else an earlier failure is the one that is reported
                self._describe(result, [member for member in left if member.pod.key not in result.nodes], within)
        elif result.victims and not self._may_take_all([m for m in order if m.pod.key in result.nodes]):
            result.problem = f"pod group {group.title} cannot start: as a whole it may not preempt its members' victims"
        elif shortage := _shortage(self._gangs, group, order[0], domain, self._preempt):
            result.problem = f"pod group {group.title} cannot start: its members fit, but minResources {shortage}"
        self._most_placed = max(self._most_placed, len(result.nodes))
        return result

    def _may_take_all(self, placed: list[Member]) -> bool:
        """The first members may be within a quota that the whole gang is not. So ask again, with the rest counted."""
        profile, pod, _ = max(placed, key=lambda member: member.pod.priority)
        if profile.choose_victims is None:
            return True
        cluster = profile.cluster
        with cluster.trial():
            cluster.remove_pod(pod.key)
            for victim in self._evicted:
                cluster.place(victim.pod, victim.node)
            slots = [cluster.pods.placed[victim.pod.key].slot for victim in self._evicted]
            return bool(np.isin(slots, takeable(profile, pod)).all())

    def _describe(self, failed: Arrangement, left: list[Member], domain: Domain | None) -> None:
        gangs, group, where = self._gangs, self._group, ""
        if domain:
            label, lacks = f"{group.topology_key}={domain.value}", _lacks(gangs, group, left, domain.nodes)
            where = f"in {label}, where it has members, " if self._has_begun else ""
            where = where or f"no single {group.topology_key} holds it; in the nearest, {label}, "
            where += f"which lacks {lacks}, " if lacks else ""
        fitting = f"{group.minimum - gangs.shortfall(group)} of its minimum of {group.minimum} members fit"
        failed.summary = f"{failed.problem}: {where}{fitting}"
        stuck = next(member for member in left if gangs.needs(group, member.pod))
        failed.diagnosis = _why_not(stuck, domain.nodes if domain else None)
        failed.problem = f"{failed.summary}, and the next does not: {failed.diagnosis.message}"

    def _place_all(self, left: list[Member], domain: Mask | None, result: Arrangement) -> list[Member]:
        """Returns those that fit nowhere."""
        while True:  # a member may fit only once another is placed, as by affinity to it
            count, refused = len(left), set[int]()
            for member in left:
                if self._kinds[member.pod.key] in refused:
                    continue
                if self._steps <= 0 and result.nodes and self._gangs.shortfall(self._group) <= 0:
                    return left  # the gang can start, and the rest will have their own turns
                if node := self._place(member, domain):
                    result.nodes[member.pod.key] = node
                else:
                    refused.add(self._kinds[member.pod.key])
            left = [member for member in left if member.pod.key not in result.nodes]
            if not left or len(left) == count:
                return left

    def _displace_enough(self, left: list[Member], domain: Mask | None, result: Arrangement) -> None:
        refused, shortlist = set[int](), Shortlist()
        for member in left:
            lacking, kind = self._gangs.shortfall(self._group), self._kinds[member.pod.key]
            wanted = kind not in refused and self._gangs.needs(self._group, member.pod)
            if wanted and not self._displace(member, domain, shortlist, lacking, result):
                refused.add(kind)

    def _displace(
        self, member: Member, domain: Mask | None, shortlist: Shortlist, lacking: int, result: Arrangement
    ) -> bool:
        profile, pod, _ = member
        node = self._place(member, domain)  # earlier victims may have left room for it too
        if node is None:
            self._spend(PREEMPTION_STEPS)
            diagnosis = diagnose(profile, pod)
            if (among := _among(member, domain)) is not None:
                diagnosis.resolvable &= among
            if (best := shortlist.best(profile, pod, diagnosis, lacking)) is None:
                return False
            with profile.cluster.trial() as trial:
                evicted = [profile.cluster.remove_pod(victim.key) for victim in best.victims]
                # Victims that free quota open other nodes too, but a nominee awaits only those on its own.
                within = Nodes(profile.cluster).named(best.node) if profile.choose_victims else domain
                if (node := self._place(member, within)) is None:
                    return False
                trial.commit()
            result.victims += best.victims
            self._evicted += filter(None, evicted)
        result.nodes[pod.key] = node
        return True

    def _place(self, member: Member, domain: Mask | None) -> str | None:
        self._spend(1)
        node = cycle.try_place(member.profile, member.pod, self._random, _among(member, domain))
        if self._searched() > self._most_searched:
            self._steps = 0
        return node

    def _searched(self) -> int:
        return sum(profile.searched for profile in self._profiles)

    def _spend(self, steps: int) -> None:
        if self._steps < steps:
            raise _OutOfStepsError
        self._steps -= steps


def _among(member: Member, domain: Mask | None) -> Mask | None:
    if member.allowed is None or domain is None:
        return domain if member.allowed is None else member.allowed
    return member.allowed & domain


def _why_not(member: Member, domain: Mask | None) -> Diagnosis:
    diagnosis = diagnose(member.profile, member.pod)
    if domain is not None:
        diagnosis.causes[because(Code.DOMAIN_TOO_SMALL)] = int((diagnosis.feasible & ~domain).sum())
        diagnosis.feasible &= domain
    diagnosis.causes[because(Code.REFUSED_AFTER_FILTERS)] = int(diagnosis.feasible.sum())
    return diagnosis


def _orders(group: GangTerms, members: Sequence[Member]) -> Iterator[list[Member]]:
    """Large members first, as small ones would break up their room. Failing that, small ones may make up the number."""
    descending = sorted(members, key=lambda member: size(member.pod), reverse=True)
    yield _roles_first(group, descending)
    if len({member.pod.shape for member in members}) > 1:
        yield _roles_first(group, descending[::-1])


def _roles_first(group: GangTerms, members: list[Member]) -> list[Member]:
    """So that one role's surplus does not take the room of another's minimum."""
    if not group.role_minimums:
        return members
    lacking = members[0].profile.cluster.listener(Gangs).lacking_roles(group)

    def is_surplus(member: Member) -> bool:
        lacking[role := role_of(member.pod.object)] -= 1
        return lacking[role] < 0

    return sorted(members, key=is_surplus)


def _domains(group: GangTerms, members: Sequence[Member], preempt: bool) -> Iterator[Domain | None]:
    """Those worth trying, in order. None stands for all nodes."""
    cluster, key = members[0].profile.cluster, group.topology_key
    if not key:
        yield None
    elif (value := cluster.listener(Gangs).domain(group)) is not None:
        yield Domain(value, Nodes(cluster).has_label(key, value))
    else:
        yield from ranked_domains(group, members, _victims_by_reach(members) if preempt else ())


def _victims_by_reach(members: Sequence[Member]) -> list[Ints]:
    """The slots of the pods that the gang may preempt, up to each of a few priorities."""
    table = members[0].profile.cluster.pods
    priorities = [member.pod.priority for member in members if member.pod.spec.preemption_policy != "Never"]
    if priorities and members[0].profile.choose_victims:
        return [takeable(members[0].profile, max((member.pod for member in members), key=lambda pod: pod.priority))]
    lower = sorted(priority for priority in table.priorities if priority < max(priorities, default=priority))
    chosen = {lower[round(share * (len(lower) - 1))] for share in (0, 1 / 3, 2 / 3, 1)} if lower else ()
    return [table.placed_below(priority + 1) for priority in sorted(chosen)]


def _reach(member: Member, preempt: bool) -> Nodes:
    """All nodes, less the pods that this one may preempt."""
    cluster, pod = member.profile.cluster, member.pod
    lower = takeable(member.profile, pod) if preempt and pod.spec.preemption_policy != "Never" else ()
    return Nodes(cluster, delta=Delta(cluster, removed=np.asarray(lower)) if len(lower) else None)


def _lacks(gangs: Gangs, group: GangTerms, left: list[Member], domain: Mask) -> str:
    """What the domain would need for the smallest of the members that would complete the gang."""
    asked, nodes = Counter[str](), Nodes(gangs.cluster)
    wanted = _roles_first(group, sorted(left, key=lambda member: size(member.pod)))[: gangs.shortfall(group)]
    for member in wanted:
        asked.update(member.pod.requests)
    usable = domain & nodes.exists & screened(wanted[0].profile, wanted[0].pod, nodes)
    short = {
        name: value - _free(nodes, name, usable)
        for name, value in sorted(asked.items())
        if not comes_as_devices(gangs.cluster, name)
    }
    return " and ".join(f"{format_amount(name, value)} {name}" for name, value in short.items() if value > 0)


def _free(nodes: Nodes, resource: str, among: Mask) -> int:
    return int(np.maximum(nodes.free(resource)[among], 0).sum(dtype=np.float64))


def _shortage(gangs: Gangs, group: GangTerms, member: Member, domain: Mask | None, preempt: bool) -> str:
    """Members that do not exist yet, such as Spark's executors, have no spec: only the sum can be checked."""
    if not (unmet := gangs.unmet(group)):
        return ""
    cluster = gangs.cluster
    nodes = _reach(member, preempt)
    usable = nodes.exists & ~nodes.unschedulable & ~nodes.condition("Ready", "False", "Unknown")
    if domain is not None:
        usable &= domain
    others = [gangs.unmet(other) for key in gangs.promised - {group.key} if (other := gangs.terms.get(key))]
    for name, value in sorted(unmet.items()):
        free = _free(nodes, name, usable) - sum(promise.get(name, 0) for promise in others)
        if free < value and not comes_as_devices(cluster, name):
            return f"needs {format_amount(name, value)} more {name}, and {format_amount(name, max(free, 0))} is free"
    return ""
