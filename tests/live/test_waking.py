"""Pods that wait for a node, an approval or a victim, and are woken by real watch events."""

from pathlib import Path

import pytest
import yaml

from harness import until
from harness.manifests import node, pod, priority_class

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"
APPROVAL = "example.com/approval"
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


def set_ready(api, name, status):
    api.patch("Node", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, subresource="status")


def refused(api, name, reason):
    until(lambda: reason in (api.refusal(name) or ""), f"{name} to be refused with {reason!r}")


def nomination(api, name):
    return api.get("Pod", name)["status"].get("nominatedNodeName")


def asking(name, **fields):
    manifest = pod(name, **fields)
    manifest["metadata"]["annotations"] = {APPROVAL: "requested"}
    return manifest


def answer(api, name, value):
    api.patch("Pod", name, {"metadata": {"annotations": {APPROVAL: value}}})


@pytest.fixture
def with_examples(plane, monkeypatch):
    """Starts the scheduler with the examples' own profile."""
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))

    def start(timeout):
        (profile,) = yaml.safe_load((EXAMPLES / "config.yaml").read_text())["profiles"]
        profile["pluginConfig"][-1]["args"]["timeoutSeconds"] = timeout
        return plane.moorage(config={"profiles": [profile | {"schedulerName": "default-scheduler"}]})

    return start


def test_a_node_that_joins_not_ready_takes_the_pod_when_it_is_ready(plane, api):
    api.create_all([node("small", cpu="1"), pod("p", cpu="2")])
    scheduler = plane.moorage("-v", "3")
    refused(api, "p", "Insufficient cpu")
    joining = node("new", taints=[NOT_READY])
    joining["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    api.create(joining)
    api.patch("Node", "new", {"spec": {"taints": None}})
    api.create(pod("probe", cpu="2"))
    refused(api, "probe", "1 node(s) were not ready")
    assert api.refusal("p").startswith("0/1 nodes")  # it has not been woken
    set_ready(api, "new", "True")
    until(lambda: api.node_of("p") == api.node_of("probe") == "new", "both bindings")
    move = ("default/p", "UpdateNodeCondition", "NodeResourcesFit")
    assert any(all(part in line for part in move) for line in scheduler.log().splitlines())


def test_a_pod_holds_its_node_until_it_is_approved_or_denied(api, with_examples):
    api.create(node("n", cpu="2"))
    api.create_all([asking("granted", cpu="1"), asking("denied", cpu="1")])
    with_examples(timeout=600)
    api.create(pod("weightless", cpu="0"))
    until(lambda: api.node_of("weightless"))
    api.create(pod("next", cpu="1"))
    refused(api, "next", "Insufficient cpu")
    answer(api, "granted", "granted")
    assert until(lambda: api.node_of("granted")) == "n"
    assert not api.node_of("next")
    answer(api, "denied", "denied")
    assert until(lambda: api.node_of("next")) == "n"
    assert not api.node_of("denied")


def test_a_wait_times_out_and_a_late_approval_still_counts(api, with_examples):
    api.create_all([node("n"), asking("p")])
    with_examples(timeout=1)
    refused(api, "p", "rejected due to timeout after waiting 1s at plugin approval:Approval")
    answer(api, "p", "granted")
    assert until(lambda: api.node_of("p")) == "n"


def test_a_victim_waiting_at_permit_is_rejected_not_deleted(api, with_examples):
    api.create_all([node("n", cpu="1"), priority_class("high", 10), asking("waiter", cpu="1")])
    with_examples(timeout=600)
    api.create(pod("weightless", cpu="0"))
    until(lambda: api.node_of("weightless"))
    api.create(pod("urgent", cpu="1", priorityClassName="high"))
    assert until(lambda: api.node_of("urgent")) == "n"
    refused(api, "waiter", "Insufficient cpu")
    assert "deletionTimestamp" not in api.get("Pod", "waiter")["metadata"]


def test_a_nomination_holds_room_until_it_goes_stale(plane, api):
    api.create_all([node("n", cpu="3", labels={"disk": "ssd"}), priority_class("high", 10)])
    api.create(pod("victim", cpu="2", nodeName="n", terminationGracePeriodSeconds=300))
    plane.moorage()
    api.create(pod("urgent", cpu="3", priorityClassName="high", nodeSelector={"disk": "ssd"}))
    assert until(lambda: nomination(api, "urgent")) == "n"
    api.create(pod("small", cpu="1"))
    refused(api, "small", "Insufficient cpu")
    api.patch("Node", "n", {"metadata": {"labels": {"disk": None}}})
    assert until(lambda: api.node_of("small")) == "n"
    until(lambda: not nomination(api, "urgent"), "the nomination to be cleared")


def test_preemption_spares_a_budget_unless_a_daemon_pod_needs_that_node(plane, api):
    api.create_all([node("a", cpu="1"), node("b", cpu="1"), priority_class("low", 1), priority_class("high", 10)])
    api.create(pod("guarded", cpu="1", labels={"app": "db"}, nodeName="a"))
    api.create(pod("dearer", cpu="1", nodeName="b", priorityClassName="low"))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    api.create({"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": budget})
    plane.moorage()
    api.create(pod("urgent", cpu="1", priorityClassName="high"))
    assert until(lambda: api.node_of("urgent")) == "b"

    api.create_all([node("c", cpu="1"), pod("cheap", cpu="1", nodeName="c")])
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    api.create(pod("daemon", cpu="1", priorityClassName="high", affinity=pinned))
    assert until(lambda: api.node_of("daemon")) == "a"
    assert {p["metadata"]["name"] for p in api.items("Pod")} == {"urgent", "daemon", "cheap"}
