from collections import Counter
from random import Random

import pytest

from moorage import api
from moorage.planning.reschedule import planner
from moorage.planning.reschedule.policy import Policy
from tests.offline.builders import HOSTNAME, ZONE, node
from tests.reschedule.builders import REQUIRED, app, moved, pending, why_not

WEB = {"matchLabels": {"app": "web"}}
APART = {"affinity": {"podAntiAffinity": {REQUIRED: [{"labelSelector": WEB, "topologyKey": HOSTNAME}]}}}
SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}


def tainted(key):
    return node("n1", taints=[{"key": key, "effect": "NoSchedule"}])


@pytest.mark.parametrize(
    ("rule", "first", "web"),
    [
        ("a taint", tainted("gpu"), app("web", "n1")),
        ("node affinity", node("n1"), app("web", "n1", nodeSelector={ZONE: "b"})),
        ("anti-affinity", node("n1"), app("web", "n1", "n1", **APART)),
        ("topology spread", node("n1"), app("web", "n1", "n1", topologySpreadConstraints=[SPREAD])),
    ],
)
def test_each_rule_is_repaired_on_request(reschedule, rule, first, web):
    assert not reschedule(first, node("n2", zone="b"), web).moves
    (move,) = reschedule(first, node("n2", zone="b"), web, repair=True).moves
    assert move.to == "n2" and move.reason.startswith(f"breaks {rule}: ")
    stuck = reschedule(first, node("n2", zone="b", cpu="0"), web, repair=True)
    assert not stuck.moves and "fits on no other node" in why_not(stuck, "web-0")


def test_a_cordon_and_a_lost_partner_are_not_repaired(reschedule):
    near = {"podAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}]}}
    cluster = tainted("node.kubernetes.io/unschedulable"), node("n2"), app("web", "n1", affinity=near), app("db", "n2")
    plan = reschedule(*cluster, repair=True)
    assert not plan.moves and not plan.unhelped


def test_spread_is_repaired_from_the_most_crowded_zone(reschedule):
    nodes = [node(zone, zone=zone, cpu="9") for zone in "abc"]
    plan = reschedule(nodes, app("web", *"aaabbbbb", topologySpreadConstraints=[SPREAD]), repair=True)
    assert [(source, to) for _, source, to in moved(plan)] == [("b", "c")] * 2


def test_consolidation_moves_each_pod_once_and_never_to_a_node_that_is_or_will_be_empty(reschedule):
    names = [f"n{i}" for i in range(8)]
    agents = app("agent", *names, "idle", kind="DaemonSet", cpu="0")
    plan = reschedule([node(name) for name in (*names, "idle")], app("web", *names), agents, consolidate=True)
    assert len(plan.emptied) == len(plan.moves) == 6
    assert sorted(source for _, source, _ in moved(plan)) == plan.emptied
    assert Counter(to for _, _, to in moved(plan)) == dict.fromkeys(set(names) - set(plan.emptied), 3)


def test_a_node_is_emptied_whole_or_left_alone(reschedule):
    cluster = node("n1"), node("n2"), app("web", "n1", "n2"), app("job", "n1", "n2", kind="Job")
    plan = reschedule(*cluster, consolidate=True)
    assert not plan.moves
    assert why_not(plan, "job-0") == "keeps n1 in use: it belongs to a Job (use --move-jobs)"


def test_a_node_that_is_marked_to_stay_is_not_emptied(reschedule):
    kept = node("n1")
    kept["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    assert reschedule(kept, node("n2"), app("web", "n1", "n2", "n2"), consolidate=True).emptied == ["n2"]


def test_a_node_that_a_pending_pod_would_take_is_not_emptied(reschedule):
    plan = reschedule(node("n1"), node("n2"), app("web", "n1", "n2", priority=1), pending(cpu="4"), consolidate=True)
    assert not plan.moves


def test_pods_of_mixed_sizes_are_packed_tightly_and_move_once(reschedule):
    random, hosts = Random(1), {cpu: [] for cpu in (1, 2, 3, 4)}
    for number in range(100):
        for cpu in random.choices(list(hosts), k=random.randint(2, 4)):
            hosts[cpu].append(f"n{number}")
    apps = [app(f"app{cpu}", *nodes, cpu=str(cpu)) for cpu, nodes in hosts.items()]
    plan = reschedule([node(f"n{number}", "16") for number in range(100)], *apps, consolidate=True)
    assert len(plan.emptied) == 100 - -(-sum(cpu * len(nodes) for cpu, nodes in hosts.items()) // 16)
    assert len({move.pod for move in plan.moves}) == len(plan.moves)


def test_a_pod_that_tolerates_a_cordon_is_not_sent_to_a_vacant_node(reschedule):
    web = app("web", "n1", "n2", tolerations=[{"operator": "Exists"}])
    plan = reschedule(node("n1"), node("n2"), node("vacant", "64"), web, consolidate=True)
    assert not plan.moves
    assert "would go to vacant" in why_not(plan, "web-0")


def test_a_node_that_has_gained_a_pod_is_not_emptied_of_the_others(write):
    cluster, policy = [node("n1"), node("n2"), *app("web", "n1", "n2", "n2")], Policy(consolidate=True)
    _, (step,) = planner.plan(api.load(write(cluster)), policy)
    later = api.load(write([*cluster, *app("new", "n1")]))
    assert str(planner.recheck(later, policy, step)) == "default/new-0 has arrived on n1"


def test_each_goal_reports_its_progress(reschedule):
    seen = set()
    cluster = tainted("gpu"), node("n2"), node("n3"), app("web", "n1", "n2", "n3"), pending(cpu="5")
    reschedule(*cluster, repair=True, consolidate=True, progress=lambda activity, done, total: seen.add(activity))
    assert {"Making room", "Repairing", "Emptying nodes"} <= seen
