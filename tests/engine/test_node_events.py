"""Nodes that join unusable, break and recover; and the filter that cannot be turned off."""

import pytest

from moorage import Filter, InputError, NodeChange, Permit, Rejection, Reserve, Unschedulable
from moorage.objects.node import ZONE
from moorage.testing import Scheduler, node, pod

NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
UNUSABLE = {
    "tainted": {"taints": [NOT_READY]},
    "cordoned": {"unschedulable": True},
    "not ready": {"conditions": {"Ready": "False"}},
    "unselected": {"labels": {"pool": "other"}},
}


def pooled(name, **fields):
    return node(name, **({"labels": {"pool": "ours"}} | fields))


class AvoidsOld(Filter):
    reads = {NodeChange.ADDED}
    node_local = True

    def filter(self, pod, nodes):
        yield Rejection("node(s) were old", nodes.named("old"))


class ComparesOldWithNew(AvoidsOld):
    reads = {NodeChange.ADDED, NodeChange.ANNOTATIONS}

    def hint(self, pod, event):
        return event.old is None or event.old.metadata.annotations != event.new.metadata.annotations


class NeverExpectsNewNodes(AvoidsOld):
    reads = {NodeChange.ANNOTATIONS}

    def hint(self, pod, event):
        return NodeChange.ANNOTATIONS in event.changes


class DeclaresNothing(AvoidsOld):
    reads, node_local = None, False

    def hint(self, pod, event):
        return False


class PermitsOnlyNew(Permit):
    reads = {NodeChange.ADDED}

    def permit(self, pod, node):
        return Unschedulable("old") if node == "old" else None


class ReservesOnlyNew(Reserve):
    reads = {NodeChange.ADDED}
    reserve = PermitsOnlyNew.permit

    def unreserve(self, pod, node):
        pass


@pytest.mark.parametrize("fault", UNUSABLE)
@pytest.mark.parametrize("joins_first", [False, True], ids=["pod first", "node first"])
@pytest.mark.parametrize(
    "plugin", [AvoidsOld, ComparesOldWithNew, NeverExpectsNewNodes, DeclaresNothing, PermitsOnlyNew, ReservesOnlyNew]
)
def test_a_node_that_joins_unusable_takes_the_pod_once_it_is_usable(plugin, joins_first, fault):
    s = Scheduler(plugin)
    s.apply(pooled("old", taints=[{"key": "aging", "effect": "PreferNoSchedule"}]))
    arrivals = [pod("p", nodeSelector={"pool": "ours"}), pooled("new", **UNUSABLE[fault])]
    for manifest in reversed(arrivals) if joins_first else arrivals:
        s.apply(manifest)
    assert s.node_of("p") is None
    s.apply(pooled("new"))
    assert (s.node_of("p"), s.errors) == ("new", [])


@pytest.mark.parametrize("fault", UNUSABLE)
def test_a_node_that_the_pod_cannot_use_does_not_wake_it(fault):
    s = Scheduler()
    s.apply(pooled("small", cpu="1"), pod("p", cpu="2", nodeSelector={"pool": "ours"}))
    s.apply(pooled("new", **UNUSABLE[fault]))
    s.apply(pooled("new", cpu="8", **UNUSABLE[fault]))
    assert s.attempts("p") == 1


def test_a_node_that_recovers_in_steps_wakes_the_pod_at_the_last():
    s = Scheduler()
    s.apply(node("small", cpu="1"), pod("p", cpu="2"))
    s.apply(node("new", taints=[NOT_READY], conditions={"Ready": "False"}))
    s.apply(node("new", taints=[NOT_READY]))
    assert s.attempts("p") == 1
    s.apply(node("new"))
    assert s.node_of("p") == "new"


def test_an_unusable_node_still_counts_as_a_spread_domain():
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2}
    web = {"labels": {"app": "web"}}
    s = Scheduler()
    s.apply(node("a", labels={ZONE: "a"}), pod("web-a", nodeName="a", **web), pod("web-b", nodeName="b", **web))
    s.apply(pod("p", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "web"}}}], **web))
    assert s.node_of("p") is None
    s.apply(node("b", labels={ZONE: "b"}, unschedulable=True))
    assert s.node_of("p") == "a"


FAULTS = [
    ({"Ready": "False"}, "not-ready", "node(s) were not ready"),
    ({"Ready": "Unknown"}, "unreachable", "node(s) were not ready"),
    ({"NetworkUnavailable": "True"}, "network-unavailable", "node(s) had unavailable network"),
    ({"OutOfDisk": "True"}, "out-of-disk", "node(s) were out of disk space"),
]


@pytest.mark.parametrize(("conditions", "taint", "reason"), FAULTS)
def test_a_broken_node_takes_only_pods_that_tolerate_it_until_it_recovers(conditions, taint, reason):
    toleration = {"key": f"node.kubernetes.io/{taint}", "operator": "Exists"}
    s = Scheduler()
    s.apply(node("n", conditions=conditions), pod("network", tolerations=[toleration | {"effect": "NoSchedule"}]))
    s.apply(pod("a"), pod("b"), pod("c"), pod("defaulted", tolerations=[toleration | {"effect": "NoExecute"}]))
    assert s.node_of("network") == "n"
    assert s.why_pending("defaulted").startswith(f"0/1 nodes are available: 1 {reason}.")
    s.apply(node("n"))
    assert [s.node_of(name) for name in ("a", "b", "c", "defaulted")] == ["n"] * 4


def test_a_node_without_conditions_passes():
    bare = node("n")
    del bare["status"]["conditions"]
    s = Scheduler()
    s.apply(bare, pod("p"))
    assert s.node_of("p") == "n"


def test_a_broken_node_that_is_already_tainted_gets_kube_schedulers_message():
    s = Scheduler()
    s.apply(node("n", taints=[NOT_READY], conditions={"Ready": "False"}), pod("p"))
    assert s.why_pending("p").startswith("0/1 nodes are available: 1 node(s) had untolerated taint(s).")


def with_plugins(*classes, **points):
    return Scheduler(*classes, config={"profiles": [{"plugins": points}]})


def named(*names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize(
    "points",
    [
        {},
        {"filter": {"disabled": named("*")}},
        {"filter": {"enabled": named("CheckNodeCondition", "NodePorts")}},
        {"multiPoint": {"disabled": named("*"), "enabled": named("PrioritySort", "DefaultBinder")}},
    ],
)
def test_the_mandatory_filter_runs_once_and_last_in_any_profile(points):
    names = [plugin.name for plugin in with_plugins(**points).engine.profiles["default-scheduler"].filter]
    assert names.index("CheckNodeCondition") == len(names) - 1


@pytest.mark.parametrize("point", ["filter", "multiPoint"])
def test_disabling_a_mandatory_filter_by_name_is_an_error(point):
    with pytest.raises(InputError, match="CheckNodeCondition is a mandatory filter and cannot be disabled"):
        with_plugins(**{point: {"disabled": named("CheckNodeCondition")}})


def test_a_users_mandatory_filter_joins_every_profile():
    class Compliance(AvoidsOld):
        mandatory = True

    profiles = [{"schedulerName": "a"}, {"schedulerName": "b", "plugins": {"filter": {"disabled": named("*")}}}]
    s = Scheduler(Compliance, config={"profiles": profiles})
    s.apply(node("old"), pod("a", schedulerName="a"), pod("b", schedulerName="b"))
    assert all("were old" in s.why_pending(name) for name in "ab")


@pytest.mark.parametrize("name", ["NodeResourcesFit", "NodePorts", "NodeAffinity"])
def test_disabling_a_filter_that_kubelets_enforce_warns(name):
    (warning,) = with_plugins(filter={"disabled": named(name)}).engine.warnings
    assert f"disables the {name} filter" in warning
    assert not with_plugins(filter={"disabled": named("TaintToleration")}).engine.warnings
