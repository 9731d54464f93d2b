"""The scheduling cycle without its side effects. Live attempts, trials and `explain` all decide through it."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

import msgspec

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.actions import Action
from moorage.framework.filtering import feasible_in_run
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Reserve
from moorage.framework.profile import Profile
from moorage.framework.results import Candidate, Diagnosis, PluginError, Unschedulable
from moorage.framework.runs import Run
from moorage.framework.scoring import best_rows


class Failure(msgspec.Struct):
    """No node fits, and what the PostFilter plugins propose."""

    diagnosis: Diagnosis
    rejectors: set[str]
    notes: list[str] = msgspec.field(default_factory=list)
    best: Candidate | None = None
    runners_up: Iterator[Candidate] = iter(())  # empty, so safe to share
    """Lazy: read them before the cluster changes."""
    clear_nomination: bool = False
    actions: list[Action] = msgspec.field(default_factory=list)
    reports_victims: bool = False

    @property
    def message(self) -> str:
        notes, best = self.notes, self.best
        if best and self.reports_victims and not notes:
            found = f"found a potential placement for pod on node {best.node}, preempting {len(best.victims)} victims"
            notes = [f"preemption: {found}"]
        return f"{self.diagnosis.message} {', '.join(notes)}" if notes else self.diagnosis.message


def choose_node(profile: Profile, pod: PodInfo, random: Random, among: Mask | None = None) -> str | None:
    """The best node for the pod, of those in `among` (by row) if that is given."""
    held = profile.cluster.pods.nominated.get(pod.key)
    fits, run = feasible_in_run(profile, pod, held.row if held and (among is None or among[held.row]) else None)
    return best_node(profile, pod, fits if among is None else fits & among, random, run=run)


def best_node(
    profile: Profile, pod: PodInfo, fits: Mask, random: Random, bonus: Ints | None = None, run: Run | None = None
) -> str | None:
    """A nominated node that fits wins unscored. `bonus` is added to the totals, by row."""
    cluster = profile.cluster
    nomination = cluster.pods.nominated.get(pod.key)
    if nomination is not None and fits[nomination.row]:
        return nomination.node
    nodes = run.feasible() if run and fits is run.fits else Nodes.where(cluster, fits)
    count = len(nodes)
    if not count:
        return None
    if count == 1:
        row = int(nodes.rows[0])
    else:
        best = best_rows(profile, pod, nodes, bonus, run)
        row = int(best[int(random.random() * len(best))])
    if run:
        run.expect_pod(row)
    return cluster.nodes.names[row]


def post_filter(profile: Profile, pod: PodInfo, diagnosis: Diagnosis) -> Failure:
    failure = Failure(diagnosis, set(diagnosis.rejectors))
    for plugin in profile.post_filter if diagnosis.node_count else ():
        try:
            result = plugin.post_filter(pod, diagnosis)
            if result is None:
                continue
            failure.rejectors |= result.rejectors
            failure.actions += result.actions
            found = iter(result.candidates)
            failure.best, failure.runners_up = next(found, None), _attributed(found, plugin.name)
        except BaseException as error:
            failure.notes = [str(PluginError(plugin.name, "PostFilter", error))]
            failure.rejectors.add(plugin.name)
            break
        failure.clear_nomination = result.clear_nomination
        failure.reports_victims = plugin.preempts and profile.cluster.kubernetes.reports_victims
        if failure.best or result.final:
            failure.notes = [result.message] if result.message else []
            break
        if result.message:
            failure.notes.append(result.message)
    return failure


def _attributed(found: Iterator[Candidate], plugin: str) -> Iterator[Candidate]:
    try:
        yield from found
    except BaseException as error:
        raise PluginError(plugin, "PostFilter", error) from error


def candidates(failure: Failure, limit: int) -> list[Candidate]:
    return [failure.best, *itertools.islice(failure.runners_up, limit - 1)] if failure.best else []


def reserve(profile: Profile, pod: PodInfo, node: str) -> tuple[str, Unschedulable] | None:
    """Assumes the pod on the node and runs Reserve. The caller undoes both after a refusal or an error."""
    profile.cluster.place(pod, node)
    plugins = profile.concerned[pod.features].reserve
    if profile.cluster.journal.current:
        _undo_with("unreserve", profile.reserve, pod, node)
    for plugin in plugins:
        try:
            if (refusal := plugin.reserve(pod, node)) is not None:
                if not isinstance(refusal, Unschedulable):
                    raise TypeError(f"expected None or Unschedulable, not {refusal!r}")
                return plugin.name, refusal
        except BaseException as error:
            raise PluginError(plugin.name, "Reserve", error) from error
    return None


def unreserve(profile: Profile, pod: PodInfo, node: str) -> list[PluginError]:
    """Runs every Unreserve, in reverse, whatever any of them raises."""
    errors = []
    _undo_with("reserve", profile.reserve[::-1], pod, node)
    for plugin in reversed(profile.reserve):
        try:
            plugin.unreserve(pod, node)
        except BaseException as error:
            errors.append(PluginError(plugin.name, "Unreserve", error))
    return errors


def _undo_with(opposite: str, plugins: Sequence[Reserve], pod: PodInfo, node: str) -> None:
    """A rollback undoes Reserve with Unreserve, and the other way round."""

    def undo(plugin: Reserve) -> None:
        try:
            getattr(plugin, opposite)(pod, node)
        except BaseException as error:  # the rest of the rollback must still happen
            raise_if_interrupt(error)

    for plugin in plugins:
        if not plugin.journaled:
            plugin.cluster.on_rollback(partial(undo, plugin))


def try_place(profile: Profile, pod: PodInfo, random: Random, among: Mask | None = None) -> str | None:
    """For use in a trial: puts the pod on its best node, with its volumes and devices, or changes nothing."""
    node = choose_node(profile, pod, random, among)
    return node if node and try_reserve(profile, pod, node) else None


def try_reserve(profile: Profile, pod: PodInfo, node: str) -> bool:
    """As `try_place`, once the node is chosen."""
    with profile.cluster.trial() as trial:
        if reserve(profile, pod, node):
            return False
        trial.commit()
    return True
