"""Fixes for a gang. One counts only if the whole minimum then starts."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from moorage.cluster.gangs import Gangs
from moorage.cluster.shape import PodInfo
from moorage.engine.gangs.member import Member
from moorage.engine.gangs.placement import Arrangement
from moorage.objects.node import Node
from moorage.objects.podgroup import AnyPodGroup, GangTerms, group_kind, group_title
from moorage.planning.explain.fixes.effort import Effort
from moorage.planning.explain.fixes.replicas import instructions
from moorage.planning.explain.fixes.resources import lower_amounts, lower_to
from moorage.planning.explain.fixes.search import MOST_FIXES, MOST_STEPS, applied, find_steps
from moorage.planning.explain.fixes.steps import FixStep, misspelling_of, names_in
from moorage.planning.explain.fixes.targets import add_copy, unused_names
from moorage.planning.explain.gang import WaitingGang, members_of
from moorage.planning.explain.results import Fix
from moorage.planning.obstacles import listed
from moorage.planning.outcome import plural
from moorage.simulation.cluster import SimulatedCluster


def fixes_for_gang(simulated: SimulatedCluster, gang: WaitingGang, tried: Arrangement, effort: Effort) -> list[Fix]:
    """What would place the next member is tried for all that are like it."""
    with gang.placed(tried) as left:
        ideas = find_steps(simulated, left[0], effort) if left and not gang.incomplete else []
    fixes = [fix for steps in ideas if (fix := _scaled_up(simulated, gang, left[0], steps))]
    looser = list(_looser_terms(gang, tried))
    return [*fixes[: MOST_FIXES - max(len(looser), 1)], *looser]


def fixes_for_missing_group(simulated: SimulatedCluster, key: str, members: list[Member]) -> list[Fix]:
    engine, kind, title, fixes = simulated.engine, group_kind(key), group_title(key), []
    if kind in engine.cluster.unavailable:  # it may well exist
        return []
    namespace, _, name = title.partition("/")
    meant = misspelling_of(name, names_in(engine.cluster, kind, namespace))
    if meant and (other := engine.cluster.get(kind, f"{namespace}/{meant}")):
        joined = [*members_of(engine, other.gang_key), *(_joined(member, other) for member in members)]
        text = f"change {kind.joined_by} from {name} to {meant}"
        fixes.append(_proved(WaitingGang(engine, other.terms, joined), text))
    text = f"create the PodGroup {title} with {kind.minimum_field} {len(members)}"
    fixes.append(_proved(WaitingGang(engine, GangTerms(key, len(members)), members), text))
    return [fix for fix in fixes if fix]


def _proved(gang: WaitingGang, *steps: str) -> Fix | None:
    cluster = gang.engine.cluster
    with cluster.trial():
        cluster.journal.put(cluster.listener(Gangs).terms, gang.group.key, gang.group)
        outcome = gang.attempt()
    nodes = list(dict.fromkeys(outcome.nodes.values()))
    return (
        Fix(listed(list(steps), MOST_STEPS), len(nodes), nodes[0], list(steps))
        if nodes and not outcome.problem
        else None
    )


def _scaled_up(simulated: SimulatedCluster, gang: WaitingGang, stuck: PodInfo, steps: Sequence[FixStep]) -> Fix | None:
    """A number that suits one member, of nodes or in a request, is worked out again for the gang."""
    if len(steps) == 1 and (like := steps[0].adds_copy_of):
        return _first(range(1, len(gang.members) + 1), lambda count: _with_nodes(simulated, gang, like, count))
    if len(steps) == 1 and steps[0].lowers:
        return _lowered(simulated, gang, stuck, steps[0].lowers)
    return _for_all(simulated, gang, stuck, steps)


def _first(numbers: range, attempt: Callable[[int], Fix | None]) -> Fix | None:
    """By bisection: a number further on is taken to help at least as much."""
    if not numbers or attempt(numbers[-1]) is None:
        return None
    return attempt(numbers[bisect_left(numbers[:-1], True, key=lambda number: attempt(number) is not None)])


def _lowered(simulated: SimulatedCluster, gang: WaitingGang, stuck: PodInfo, resource: str) -> Fix | None:
    amounts = lower_amounts(stuck, resource)
    return _first(amounts, lambda room: _for_all(simulated, gang, stuck, [lower_to(stuck, resource, room)]))


def _for_all(simulated: SimulatedCluster, gang: WaitingGang, stuck: PodInfo, steps: Sequence[FixStep]) -> Fix | None:
    owner, members = simulated.owner(stuck.object), []
    alike = {m.pod.key for m in gang.members if m.pod.shape is stuck.shape or simulated.owner(m.pod.object) == owner}
    with gang.engine.cluster.trial():
        edits = [step for step in steps if step.apply(stuck.object) is not stuck.object]
        for member in gang.members:
            changed = applied(simulated, member.pod.object, edits) if member.pod.key in alike else member.pod
            if changed is None:
                return None
            members.append(Member(member.profile, changed))
        scope = f" in {len(alike):,} members" if len(alike) > 1 else ""
        fix = _proved(replace(gang, members=members), *(step.text + scope * (step in edits) for step in steps))
    if fix is None:
        return None
    commands, patch = instructions(simulated, stuck.object, steps)
    return replace(fix, commands=commands, patch=patch)


def _with_nodes(simulated: SimulatedCluster, gang: WaitingGang, like: Node, count: int) -> Fix | None:
    with gang.engine.cluster.trial():
        for name in unused_names(simulated, like, count):
            add_copy(simulated, like, name)
        return _proved(gang, f"add {plural(count, 'node') if count > 1 else 'a node'} like {like.name}")


def _looser_terms(gang: WaitingGang, tried: Arrangement) -> Iterator[Fix]:
    group, members = gang.group, len(gang.members) if gang.incomplete else len(tried.nodes)
    if group.topology_key:
        text = f"let {group.title} span more than one {group.topology_key}"
        if fix := _proved(replace(gang, group=replace(group, topology_key="")), text):
            yield fix
    if (count := gang.started + members) < group.minimum:
        text = f"lower {group_kind(group.key).minimum_field} of {group.title} from {group.minimum} to {count}"
        smaller = replace(group, minimum=count)
    else:
        text, smaller = f"remove minResources from {group.title}", replace(group, min_resources={})
    if members and (fix := _proved(replace(gang, group=smaller), text)):
        yield fix


def _joined(member: Member, group: AnyPodGroup) -> Member:
    return Member(member.profile, member.profile.cluster.shapes.parse(group.joined(member.pod.object, group.name)))
