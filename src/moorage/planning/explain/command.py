"""Chooses the pods to explain, and puts their explanations together."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from moorage.errors import InputError, nearest
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Filter, PostFilter, PreEnqueue, PreFilter, PreScore, Reserve, Score
from moorage.objects.pod import Pod
from moorage.planning import outcome
from moorage.planning.caveats import caveats, too_unsure
from moorage.planning.explain.gang import WaitingGang, gang_key
from moorage.planning.explain.judging import judge, judge_without_fixes
from moorage.planning.explain.launching import with_launches
from moorage.planning.explain.recorded import with_recorded
from moorage.planning.explain.results import Explanation, HeldWorkload, PodExplanation
from moorage.planning.explain.starting import respecting, with_start_times
from moorage.planning.explain.workloads import without_pods
from moorage.planning.node_usage import NodeAmounts, node_usage
from moorage.planning.obstacles import listed
from moorage.planning.outcome import plural
from moorage.planning.results import Rejected
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.kubectl.owner_names import find_owner, refused_owner
from moorage.simulation.owners import Ref, controller_of

_WELL = ("fits", "fits by evicting", "fits by adding nodes", "running", "finished")
_ASKED = (PreEnqueue, PreFilter, Filter, PostFilter, PreScore, Score, Reserve)
"""The extension points that have a say in an explanation."""


def explain(simulated: SimulatedCluster, names: Sequence[str]) -> Explanation:
    """Without names, every pending pod."""
    pods, owners = _named(simulated, names) if names else (_pending(simulated), None)
    answers, (rejected, held) = explain_pods(simulated, pods), without_pods(simulated, owners)
    answers = with_start_times(simulated, answers)
    stuck = [a for a in answers if a.state not in _WELL and (names or not simulated.history.is_original(a.pod))]
    stuck = [a for a in stuck if a.state != "cannot judge" or a.recorded]  # the rest is for --strict
    refused = [refusal for refusal in rejected if names or not refusal.already_rejected]
    unsure = simulated.history.unjudged
    queued = [e for e in held if e.queued and not e.queued.already_queued and e.queued.owner not in unsure]
    amounts = NodeAmounts.of(simulated)
    unstarted = _unstarted(simulated, pods if names else simulated.pods.values())
    return Explanation(
        summary=_summary(answers, rejected, held, unstarted),
        ok=not (
            stuck or refused or queued or (names and any(entry.missing for entry in held)) or too_unsure(simulated)
        ),
        pods=answers,
        rejected=rejected,
        nodes=node_usage(amounts, amounts),
        held=held,
        **caveats(simulated),
    )


def explain_pods(simulated: SimulatedCluster, pods: Sequence[Pod]) -> list[PodExplanation]:
    answers, ahead, behind = [], _Judge(simulated), _Judge(simulated)
    reservation, held_back = simulated.engine.held_back()
    bound = cache(lambda owner: outcome.workload(simulated, owner).bound)
    for done, pod in enumerate(pods):
        if simulated.progress:
            simulated.progress("Explaining", done, len(pods))
        owner = simulated.owners.owner(pod)
        if pod.key in held_back:
            with respecting(simulated, reservation):
                answer = behind.answer(pod)
        else:
            answer = ahead.answer(pod)
        answer = replace(answer, pod=pod.key, owner=str(owner), bound_replicas=bound(owner))
        if simulated.kueue and answer.state == "does not fit":
            from moorage.planning.explain.queues import admitted_in_vain

            causes = admitted_in_vain(simulated, simulated.kueue, controller_of(pod))
            answer = replace(answer, causes=causes + answer.causes)
        answers.append(with_recorded(simulated, pod, answer))
    return answers


class _Judge:
    """Judges each gang, and each set of alike pods, once."""

    def __init__(self, simulated: SimulatedCluster) -> None:
        self._simulated = simulated
        self._alike: dict[Hashable, PodExplanation] = {}
        self._with_fixes = partial(judge, searches=Counter())
        self._gangs: dict[str, dict[str, PodExplanation]] = {}

    def answer(self, pod: Pod) -> PodExplanation:
        engine = self._simulated.engine
        if not (key := gang_key(engine, pod.key)):
            return self._alone(pod)
        if key not in self._gangs:
            from moorage.planning.explain.gang_judging import judge_gang

            members = judge_gang(self._simulated, key, partial(self._alone, fixes=False))
            self._gangs[key] = with_launches(self._simulated, members)
        if pod.key in self._gangs[key]:
            return self._gangs[key][pod.key]
        answer = self._alone(pod)
        if answer.state == "gated" and WaitingGang.of(engine, key):
            note = f"A fix is for this pod alone; it also needs the rest of pod group {key}."
            return replace(answer, notes=[*answer.notes, note])
        return answer

    def _alone(self, pod: Pod, *, fixes: bool = True) -> PodExplanation:
        likeness = (fixes, _likeness(self._simulated, pod))
        if likeness not in self._alike:
            how = self._with_fixes if fixes else judge_without_fixes
            self._alike[likeness] = how(self._simulated, pod)
        return self._alike[likeness]


def _pending(simulated: SimulatedCluster) -> list[Pod]:
    return sorted(filter(_waits, simulated.pods.values()), key=lambda pod: pod.key)


def _waits(pod: Pod) -> bool:
    return not (pod.spec.node_name or pod.finished or pod.terminating)


def _unstarted(simulated: SimulatedCluster, pods: Iterable[Pod]) -> int:
    """Counts and warns of those that kubectl shows as Pending too, though the scheduler is done with them."""
    bound = (pod for pod in pods if pod.status.phase == "Pending" and pod.spec.node_name and not pod.terminating)
    if keys := sorted(pod.key for pod in bound if pod is simulated.history.original.get(pod.key)):
        simulated.history.warn(
            f"bound to a node but not started: {listed(keys)}. The cause is on the node, such as an image, a mount or"
            " an init container; `kubectl describe pod` shows it"
        )
    return len(keys)


def _named(simulated: SimulatedCluster, names: Sequence[str]) -> tuple[list[Pod], list[Ref]]:
    """A name is a pod's, or a workload's: that stands for its pending pods, or for all of them if none is pending."""
    pods: dict[str, Pod] = {}
    owners: dict[Ref, None] = {}
    for name in names:
        key = name if "/" in name else f"{simulated.namespace}/{name}"
        namespace, _, rest = key.partition("/")
        if key in simulated.pods:
            pods[key] = simulated.pods[key]
        elif (bare := Ref(namespace, "Pod", rest)) in simulated.history.refused:
            owners[bare] = None
        elif key.count("/") == 1 and not _may_be_owner(simulated, name):
            raise InputError(f"there is no pod {key}{_suggestion(simulated, key)}")
        elif refusal := refused_owner(simulated, name):
            owners[refusal] = None
        elif isinstance(target := find_owner(simulated, name), Pod):
            pods[target.key] = target
        else:
            owners[top := simulated.owners.top(target)] = None
            own = dict(sorted((pod.key, pod) for pod in simulated.owners.all_pods(top)))
            pods |= {k: pod for k, pod in own.items() if _waits(pod)} or own
    return list(pods.values()), list(owners)


def _may_be_owner(simulated: SimulatedCluster, name: str) -> bool:
    """`a/b` is a pod in a namespace, unless there is such a workload as `deploy/web`."""
    try:
        return "/" in name and bool(refused_owner(simulated, name) or find_owner(simulated, name))
    except InputError:
        return False


def _suggestion(simulated: SimulatedCluster, key: str) -> str:
    name = key.partition("/")[2]
    owners = {top.name: str(top) for top in map(simulated.owners.top, simulated.owners.controllers())}
    if name in owners:
        return f"; did you mean {owners[name]!r}?"
    # Someone who leaves out the namespace or a generated suffix most likely means a pod that is pending.
    ranked = sorted((not _waits(p), p.name != name, k) for k, p in simulated.pods.items() if p.name.startswith(name))
    if ranked and name:
        return f"; did you mean {ranked[0][2]!r}?"
    # By name alone, since a namespace in common would make any two look alike.
    known = {pod.name: pod.key for pod in simulated.pods.values() if abs(len(pod.name) - len(name)) < 4} | owners
    return f"; did you mean {known[guess]!r}?" if (guess := nearest(name, known, 0.75)) else ""


def _likeness(simulated: SimulatedCluster, pod: Pod) -> Hashable:
    """Equal for replicas that no plugin can tell apart, which are then judged once."""
    engine = simulated.engine
    profile = engine.profiles.get(pod.spec.scheduler_name)
    if profile is None or not _waits(pod) or pod.status.nominated_node_name:
        return pod.key
    info, keys = engine.cluster.shapes.parse(pod), []
    for plugin in (plugin for plugin in profile.plugins.values() if isinstance(plugin, _ASKED)):
        try:
            keys.append(plugin.key(info))
            hash(keys[-1])
        except BaseException as error:
            raise_if_interrupt(error)
            return pod.key
        if keys[-1] is None:
            return pod.key
    rest = msgspec.msgpack.encode((replace(pod.spec, volumes=()), pod.metadata.annotations))
    return info.shape, rest, *keys


def _summary(answers: list[PodExplanation], rejected: list[Rejected], held: list[HeldWorkload], unstarted: int) -> str:
    states = Counter(answer.state for answer in answers)
    plurals = {"fits": "fit", "fits by evicting": "fit by evicting", "does not fit": "do not fit"}
    plurals |= {"waits for its gang": "wait for their gang", "fits by adding nodes": "fit by adding nodes"}
    words = {"other scheduler": "for another scheduler", "cannot judge": "cannot be judged"}
    counted = [f"{n:,} {(plurals if n > 1 else {}).get(s) or words.get(s, s)}" for s, n in states.most_common()]
    pods = f"{plural(len(answers), 'pod')}: {', '.join(counted)}" if answers else "no pod is pending"
    counts = (
        (len(rejected), "workload", "rejected"),
        (sum(entry.missing > 0 for entry in held), "workload", "short of pods"),
        (unstarted, "pod", "bound but not started"),
    )
    others = [f"{plural(number, noun)} {what}" for number, noun, what in counts if number]
    return "; ".join([pods, *others] if answers or not others else others)
