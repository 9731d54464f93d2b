"""Work that is skipped for speed changes no placement, and nothing that a user's plugin sees."""

import os
from random import Random

import msgspec
import pytest

from moorage import Filter, NodeChange, PodChange, PreFilter, PreScore, Score
from moorage.cluster import tally
from moorage.cluster.node_table import NodeTable
from moorage.framework import runs, scoring
from moorage.framework.results import Rejection
from moorage.framework.runs import Run, Runs
from moorage.objects.node import HOSTNAME, ZONE
from moorage.objects.pod import Pod
from moorage.plugins.node_ports import NodePorts
from moorage.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from moorage.testing import Scheduler, node, pod

CURVE = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 1}]}
STRATEGIES = [
    {"type": "LeastAllocated"},
    {"type": "MostAllocated"},
    {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": CURVE},
]
OWN = {"labelSelector": {"matchLabels": {"app": "a"}}}
IN_A_ZONE = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
RULES = [
    *[{}] * 4,
    {"nodeSelector": {ZONE: "b"}},
    {"tolerations": [{"operator": "Exists"}]},
    {"priority": 5},
    {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_A_ZONE}]}}},
    {"affinity": {"podAntiAffinity": {REQUIRED: [OWN | {"topologyKey": HOSTNAME}]}}},
    {"affinity": {"podAffinity": {PREFERRED: [{"weight": 3, "podAffinityTerm": OWN | {"topologyKey": ZONE}}]}}},
    *(
        {"topologySpreadConstraints": [OWN | {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": when}]}
        for when in ("DoNotSchedule", "ScheduleAnyway")
    ),
]
SIZES = [{"cpu": "300m", "memory": "1Gi"}, {"cpu": "900m", "memory": "200Mi"}, {"cpu": "10m", "memory": "10Mi"}]


class Home(Filter):
    """Cached, by a key that is no part of a pod's shape."""

    reads, node_local = {NodeChange.LABELS}, True

    def key(self, pod):
        return pod.annotations.get("avoid")

    def filter(self, pod, nodes):
        yield Rejection("avoided", nodes.has_label(ZONE, pod.annotations.get("avoid", "none")))


class Odd(Score):
    """Cached, and follows the pods."""

    reads, node_local = {PodChange.ADDED, PodChange.REMOVED}, True

    def key(self, pod):
        return ()

    def score(self, pod, nodes):
        return nodes.requested("pods") % 2 * 2.5


def history(seed, strategy):
    """Runs of like pods, cut short by all that can happen. Returns where each pod went, and what a plugin was asked."""
    draw, places, asked = Random(seed), {}, []

    class Witness(Score):
        def score(self, pod, nodes):
            asked.append((pod.name, nodes.rows.tolist()))

    plugins = [[], [Home, Witness], [Odd]][seed % 3]
    scheduler = Scheduler(*plugins, args={"NodeResourcesFit": {"scoringStrategy": strategy}}, seed=seed)

    def some_node(number):
        labels = {ZONE: draw.choice("abc")} if draw.random() < 0.9 else {}
        made = node(f"n{number}", cpu=draw.choice("4568"), memory=draw.choice(["8Gi", "12Gi"]), labels=labels)
        if seed % 2 and draw.random() < 0.15:
            made["spec"] = {"taints": [{"key": "k", "effect": draw.choice(["NoSchedule", "PreferNoSchedule"])}]}
        return made

    scheduler.apply(*map(some_node, range(24)))
    size, rule, annotations = SIZES[0], {}, {}
    for number in range(200):
        chance, somewhere = draw.randrange(200), f"n{draw.randrange(27)}"
        if chance < 3:
            size = draw.choice(SIZES)
        elif chance < 9:
            rule = draw.choice(RULES)
        elif chance < 11:
            annotations = {"avoid": draw.choice("abcd")}
        elif chance < 13:
            scheduler.apply(some_node(draw.randrange(26)))
        elif chance < 14 and scheduler.get("Node", somewhere):
            scheduler.delete("Node", somewhere)
        elif chance < 18:
            scheduler.apply(pod(f"bound{number}", nodeName=somewhere, **size, **draw.choice(RULES)))
        elif chance < 20:
            nominee = pod(f"nominee{number}", cpu="2", schedulerName="another")
            scheduler.apply(nominee | {"status": {"nominatedNodeName": somewhere}})
        elif chance < 22 and scheduler.get("Pod", f"p{number - 1}"):
            scheduler.delete("Pod", f"p{number - 1}")
        made = pod(f"p{number}", labels={"app": "a", "index": str(number * (seed // 2 % 2))}, **size, **rule)
        made["metadata"]["annotations"] = annotations
        if chance in (22, 23):
            with scheduler.engine.trial():
                scheduler.apply(pod(f"tried{number}", **size))
        scheduler.apply(made)
        places[number] = scheduler.node_of(f"p{number}")
    assert not scheduler.errors
    return places, asked


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy["type"])
def test_runs_of_like_pods_are_placed_as_if_each_were_judged_afresh(monkeypatch, strategy):
    seeds = [4 * STRATEGIES.index(strategy) + number for number in range(int(os.environ.get("HISTORIES", 4)))]
    monkeypatch.setattr(runs, "WORTHWHILE", 0)  # so that a run starts with every pod that ends one
    takes, taken = Run.takes, []
    monkeypatch.setattr(Run, "takes", lambda *given: taken.append(takes(*given)) or taken[-1])
    quick = [history(seed, strategy) for seed in seeds]
    assert sum(taken) > 100 * len(seeds)

    monkeypatch.setattr(Runs, "of", lambda *_: None)
    monkeypatch.setattr(NodeTable, "least_free", lambda *_: 0)
    monkeypatch.setattr(scoring, "_WORTH_ALL_NODES", 0)
    monkeypatch.setattr(tally, "_MOST_DOMAINS", 0)
    assert [history(seed, strategy) for seed in seeds] == quick


@pytest.mark.parametrize("cpu", ["1", "2"])
@pytest.mark.parametrize("onto", ["n0", "n1", "n2"])
def test_a_run_follows_or_ends_when_someone_else_binds_a_pod(monkeypatch, cpu, onto):
    monkeypatch.setattr(runs, "WORTHWHILE", 0)
    scheduler = Scheduler()
    scheduler.apply(*(node(f"n{number}", cpu="8") for number in range(3)), pod("a", cpu="1"), pod("b", cpu="1"))
    profile = scheduler.engine.profiles["default-scheduler"]
    like = profile.cluster.shapes.parse(msgspec.convert(pod("c", cpu="1"), Pod))
    concerned = profile.concerned[like.features]
    assert concerned.runs.of(like).length == 2

    scheduler.apply(pod("theirs", cpu=cpu, nodeName=onto))
    afresh = Run(profile.cluster, profile.cache, like, concerned.filter_calls, concerned.scorers)
    assert concerned.runs.of(like).totals.tolist() == afresh.totals.tolist()


def test_a_scorer_that_overrides_a_built_in_is_asked_only_about_real_pods():
    class Counting(NodeResourcesBalancedAllocation):
        def score(self, pod, nodes):
            real = [len(self.cluster.pods_on(nodes.node(position).name)) for position in range(len(nodes))]
            assert nodes.requested("pods").tolist() == real
            return super().score(pod, nodes)

    scheduler = Scheduler(Counting)
    scheduler.apply(*(node(f"n{number}") for number in range(30)), *(pod(f"p{number}") for number in range(30)))
    assert (scheduler.errors, len(scheduler.engine.cluster.pods.placed)) == ([], 30)


def test_a_filter_that_overrides_a_built_in_sees_the_pods_that_the_built_in_is_spared():
    class NoPods(NodePorts):
        def filter(self, pod, nodes):
            yield Rejection("closed", nodes.full(True))

    scheduler = Scheduler(NoPods)
    scheduler.apply(node("n"), pod("without-ports"))
    assert "1 closed" in scheduler.why_pending("without-ports")


def test_pre_score_is_asked_once_and_sees_only_the_feasible_nodes():
    seen = []

    class Gate(PreScore):
        def pre_score(self, pod, nodes):
            seen.append(nodes.label(ZONE).tolist())
            return True

    scheduler = Scheduler(Gate)
    scheduler.apply(*(node(f"n{number}", labels={ZONE: zone}) for number, zone in enumerate("aab")))
    scheduler.apply(pod("p", nodeSelector={ZONE: "a"}))
    assert seen == [["a", "a"]]


class Prepared(PreFilter, Filter):
    """It keeps what PreFilter found for its Filter, as plugins in Go do."""

    reads, node_local = {NodeChange.LABELS}, True

    def pre_filter(self, pod):
        self.zone = pod.annotations["zone"]

    def filter(self, pod, nodes):
        yield Rejection("elsewhere", ~nodes.has_label(ZONE, self.zone))


def test_a_run_does_not_ask_a_filter_before_its_pre_filter():
    scheduler, zones = Scheduler(Prepared), "ab" * 10
    scheduler.apply(*(node(zone, labels={ZONE: zone}) for zone in "ab"))
    for number, zone in enumerate(zones):
        made = pod(f"p{number}", cpu="10m")
        made["metadata"]["annotations"] = {"zone": zone}
        scheduler.apply(made)
    assert "".join(scheduler.node_of(f"p{number}") for number in range(len(zones))) == zones


def test_a_pod_that_shares_a_diagnosis_goes_through_pre_filter_before_preemption_filters():
    prepared = set()

    class ByPod(PreFilter, Filter):
        reads = {PodChange.REMOVED}

        def key(self, pod):
            return ()

        def pre_filter(self, pod):
            prepared.add(pod.key)

        def filter(self, pod, nodes):
            assert pod.key in prepared
            yield Rejection("closed", nodes.full(True), resolvable=True)

    scheduler = Scheduler(ByPod)
    scheduler.apply(node("n"), pod("low", nodeName="n"), pod("a", priority=1), pod("b", priority=1))
    assert scheduler.why_pending("b") == scheduler.why_pending("a")
