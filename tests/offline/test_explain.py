import json
import re
from pathlib import Path

import msgspec
import pytest

from moorage import InputError, api
from moorage.planning.explain import command
from moorage.planning.explain.results import Blocker, Preemption
from moorage.plugins.node_resources_fit import NodeResourcesFit
from tests.offline.builders import HOSTNAME, SAMPLES, manifest, node, pod, running, stored, workload

EXAMPLES = Path(__file__).parents[2] / "examples"
DROPPED_PHRASES = re.compile(r"(no new claims to deallocate|still not schedulable), | not found$")
TAINT = {"key": "dedicated", "effect": "NoSchedule"}


@pytest.fixture
def explain(write):
    return lambda *objects, **options: api.explain(write(list(objects)), **options)


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster.json"])
def test_messages_are_those_of_the_real_cluster(name):
    recorded = json.loads((SAMPLES / "pending-messages.json").read_text())
    answers = api.explain(SAMPLES / name).pods
    assert {a.owner: [a.message] for a in answers} == {
        owner: [DROPPED_PHRASES.sub("", message) for message in messages] for owner, messages in recorded.items()
    }
    assert all(answer.fixes for answer in answers)


def test_trials_leave_no_trace():
    model = api.load(SAMPLES / "cluster.json")
    bound = [key for key, each in model.pods.items() if each.spec.node_name]
    first = command.explain(model, bound), command.explain(model, [])
    assert (command.explain(model, bound), command.explain(model, [])) == first
    assert [api.explain(SAMPLES / "cluster.json", pods=a.pod).pods[0] for a in first[1].pods] == first[1].pods


def test_every_blocker_is_given_even_after_a_prefilter_refuses(explain):
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    asking = pod("p", cpu="3", nodeSelector={"pool": "x"}, volumes=volumes)
    (answer,) = explain(node("a", taints=[TAINT]), pod("x", cpu="2500m", nodeName="a"), asking).pods
    assert answer.message == '0/1 nodes are available: persistentvolumeclaim "data" not found.'
    assert [(blocker.reason, blocker.detail) for blocker in answer.rejected["a"]] == [
        ('persistentvolumeclaim "data" not found', ""),
        ("node(s) had untolerated taint(s)", "dedicated:NoSchedule"),
        ("node(s) didn't match Pod's node affinity/selector", "needs pool=x, has no such label"),
        ("Insufficient cpu", "needs 3, has 1500m free"),
    ]


def test_a_nominated_pod_is_named_as_the_cause(explain):
    nominee = stored(pod("nominee", cpu="3", priority=5)) | {"status": {"nominatedNodeName": "a"}}
    waiting, late = explain(node("a"), nominee, pod("p", cpu="2")).pods
    assert (waiting.state, waiting.node) == ("fits", "a")
    assert "nominated for a" in waiting.notes[0]
    detail = "needs 2, has 1 free, counting nominated pods"
    assert late.rejected == {"a": [Blocker("NodeResourcesFit", "Insufficient cpu", detail)]}


def test_alike_nodes_are_grouped_with_the_closest_first(explain):
    general = [node(f"g{i}", labels={"pool": "general"}) for i in range(40)]
    fillers = [pod(f"x{i}", cpu=f"{3000 - i}m", nodeName=f"g{i}") for i in range(40)]
    tainted = [node(f"{key}{i}", taints=[TAINT | {"key": key}]) for key in "st" for i in range(3)]
    (answer,) = explain(*general, *fillers, *tainted, pod("p", cpu="2")).pods
    assert [(len(g.nodes), g.nodes[0], g.label, g.blockers[0].detail, g.uniform) for g in answer.groups] == [
        (40, "g39", "pool=general", "needs 2, has 1039m free", False),
        (3, "s0", "", "s:NoSchedule", True),
        (3, "t0", "", "t:NoSchedule", True),
    ]


def test_a_selector_on_host_names_does_not_give_each_node_a_group(explain):
    (answer,) = explain(*(node(f"n{i}") for i in range(30)), pod("p", nodeSelector={HOSTNAME: "other"})).pods
    assert len(answer.groups) == 1


def test_each_pod_is_judged_alone(explain):
    result = explain(node("a"), workload("Deployment", "web", {"cpu": "3"}, replicas=3))
    assert [(answer.state, answer.node) for answer in result.pods] == [("fits", "a")] * 3
    assert len({answer.pod for answer in result.pods}) == 3
    assert (result.summary, result.ok) == ("3 pods: 3 fit", True)


def test_replicas_with_claims_of_their_own_are_not_taken_for_each_other(explain):
    template = {"metadata": {"name": "data"}, "spec": {"storageClassName": "gold"}}
    db = workload("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=[template])
    details = [answer.rejected["a"][0].detail for answer in explain(node("a"), db).pods]
    assert details == [f"default/data-db-{i} (class gold) has no volume" for i in range(2)]


def test_a_node_that_the_files_add_runs_its_daemons_first(write):
    cluster = [node("a"), *running(workload("DaemonSet", "agent", {"cpu": "2"}), "a"), pod("p", cpu="3")]
    (answer,) = api.explain(write(cluster, [node("b")])).pods
    assert answer.rejected["b"][0].detail == "needs 3, has 2 free"


def test_a_plugin_that_raises_is_reported(explain, monkeypatch):
    monkeypatch.setattr(NodeResourcesFit, "filter", lambda *_: 1 / 0)
    (answer,) = explain(node("a"), pod("p")).pods
    assert answer.message == 'running "NodeResourcesFit" filter plugin: ZeroDivisionError: division by zero'
    assert (answer.state, answer.rejected["a"][0].reason, answer.fixes) == ("does not fit", answer.message, [])


def test_preemption(explain):
    objects = node("a"), pod("low", cpu="3", nodeName="a"), pod("p", cpu="2", priority=10)
    (answer,) = explain(*objects).pods
    assert (answer.state, answer.preemption) == ("fits by evicting", Preemption("a", ["default/low"]))
    assert answer.fixes
    (answer,) = explain(*objects, preemption=False).pods
    assert (answer.state, answer.message) == ("does not fit", "0/1 nodes are available: 1 Insufficient cpu.")


def test_a_running_pod_is_judged_as_if_it_were_not_there(explain):
    objects = node("a"), node("b", cpu="8"), node("c", cpu="1"), pod("p", cpu="4", nodeName="a")
    (answer,) = explain(*objects, pods="p").pods
    assert (answer.state, answer.node, answer.feasible, [*answer.rejected]) == ("running", "a", ["b", "a"], ["c"])
    assert answer.summary == "runs on a, which now ranks 2nd of the 2 nodes that would take it"
    assert answer.totals == {name: sum(scores.values()) for name, scores in answer.scores.items()}


@pytest.mark.parametrize(
    ("subject", "state", "summary"),
    [
        (pod("p", nodeName="cordoned"), "running", "runs on cordoned, which would now refuse it"),
        (pod("p", nodeName="gone"), "running", "runs on gone, which is not in the cluster"),
        (pod("p", nodeName="a", schedulerName="volcano"), "running", "runs on a, which now ranks 1st"),
        (pod("p", nodeName="a") | {"status": {"phase": "Succeeded"}}, "finished", "has succeeded"),
        (pod("p", schedulerName="volcano"), "other scheduler", "is for the scheduler 'volcano'"),
        (pod("p", schedulingGates=[{"name": "quota"}]), "gated", "waiting for scheduling gates: [quota]"),
    ],
)
def test_states(explain, subject, state, summary):
    (answer,) = explain(node("a"), node("cordoned", unschedulable=True), subject, pods="p").pods
    assert answer.state == state
    assert answer.summary.startswith(summary)


def test_without_nodes(explain):
    (answer,) = explain(pod("p")).pods
    assert (answer.message, answer.fixes) == ("no nodes available to schedule pods", [])


def test_ties_follow_the_seed(explain):
    objects = *(node(f"n{i}") for i in range(20)), pod("p")
    chosen = [explain(*objects, seed=seed).pods[0] for seed in (0, 0, 1, 2, 3)]
    assert chosen[0].node == chosen[1].node
    assert len({answer.node for answer in chosen}) > 1
    assert all(answer.feasible[0] == answer.node for answer in chosen)


def test_names(explain):
    objects = node("a"), *running(workload("Deployment", "web", replicas=2), "a", "a"), pod("mailer")

    def named(*names):
        return [answer.pod for answer in explain(*objects, pods=names).pods]

    assert named() == named("mailer", "default/mailer") == named("pod/mailer") == ["default/mailer"]
    assert named("deploy/web") == named("default/Deployment/web") == ["default/web-0", "default/web-1"]
    for name, meant in {"maler": "default/mailer", "ops/mailer": "default/mailer", "web": "Deployment/web"}.items():
        with pytest.raises(InputError, match=f"there is no pod .*; did you mean '.*{meant}'"):
            named(name)
    with pytest.raises(InputError, match=r"there is no pod default/unheard-of$"):
        named("unheard-of")


@pytest.mark.parametrize("name", [(), "deploy/web", "p"])
def test_what_admission_refuses_is_reported(explain, name):
    gold = {"priorityClassName": "gold"}
    result = explain(node("a"), workload("Deployment", "web", gold), pod("p", **gold), pods=name)
    assert not result.pods
    assert not result.ok
    assert [refusal.reason for refusal in result.rejected] == ["no PriorityClass named gold"] * (1 if name else 2)


def test_check_counts_the_pods_that_are_named_or_new(moorage):
    cluster, change = ("-f", EXAMPLES / "cluster.yaml"), ("-f", EXAMPLES / "web-v2.yaml")
    assert moorage("explain", *cluster, "--check")[0] == 0
    assert moorage("explain", *cluster, "--check", "web-v1-a")[0] == 0
    assert moorage("explain", *cluster, "--check", "mailer")[0] == 1
    assert moorage("explain", *cluster, *change, "--check")[0] == 1
    assert moorage("explain", *cluster, *change)[0] == 0
    assert moorage("simulate", *cluster, "--check")[0] == 0
    assert moorage("simulate", *cluster, *change, "--check")[0] == 1


def test_the_command(moorage, write):
    status, output, _ = moorage("explain", "-f", SAMPLES / "cluster.json", "-n", "data", "archive-0", "-o", "json")
    expected = api.explain(SAMPLES / "cluster.json", pods="data/archive-0")
    assert (status, json.loads(output)) == (0, msgspec.to_builtins(expected))
    assert "from genral to general" in moorage("explain", "-f", EXAMPLES / "cluster.yaml")[1]
    status, _, errors = moorage("explain", "-f", SAMPLES / "cluster-all.yaml", "--strict")
    assert (status, "incomplete" in errors) == (2, True)
    assert moorage("explain", "-f", *write([node("a"), manifest("Namespace", "x")]), "nobody")[0] == 2
