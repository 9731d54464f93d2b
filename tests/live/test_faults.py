"""Crashes and broken networks. Each cluster fits its pods exactly, so a cache that is off by one fails the test."""

import contextlib
import time

import pytest

from harness import ApiError, until
from harness.exact_fit import ExactFit
from harness.manifests import node, pod
from harness.relay import Relay


def paced(kubeconfig):
    """A rate limit, so that a fault is sure to strike with bindings queued and in flight."""
    return {"clientConnection": {"kubeconfig": str(kubeconfig), "qps": 100, "burst": 20}}


def relayed(plane):
    relay = plane.extras.enter_context(Relay(plane.port))
    return relay, plane.write_kubeconfig(port=relay.port)


def caught_at_work(plane, kubeconfig, *flags):
    cluster = ExactFit(plane.api)
    plane.api.create_all(cluster.pods[:160])
    scheduler = plane.moorage(*flags, config=paced(kubeconfig))
    until(lambda: plane.api.items("Pod", fieldSelector="spec.nodeName!=", limit=1), "the first binding", pause=0.01)
    return cluster, scheduler


def test_a_killed_scheduler_is_replaced(plane, api):
    cluster, scheduler = caught_at_work(plane, plane.kubeconfig)
    scheduler.stop()
    assert cluster.pending()
    api.create_all(cluster.pods[160:])
    plane.moorage()
    cluster.assert_full()


def test_the_api_server_dies_with_bindings_in_flight(fresh_plane):
    cluster, _ = caught_at_work(fresh_plane, fresh_plane.kubeconfig)
    fresh_plane.restart_apiserver()
    fresh_plane.api.create_all(cluster.pods[160:])
    cluster.assert_full()


@pytest.mark.parametrize("requests_arrive", [False, True], ids=["requests lost", "only replies lost"])
def test_connections_go_silent(plane, api, requests_arrive):
    relay, kubeconfig = relayed(plane)
    cluster, scheduler = caught_at_work(plane, kubeconfig, "--kube-api-timeout=2s")
    relay.silence(requests_arrive=requests_arrive)
    api.create_all(cluster.pods[160:])
    cluster.assert_full()
    assert "did not answer in time" in scheduler.log() or "Cannot read" in scheduler.log()
    assert "Binding default/" not in scheduler.log()  # no binding of unknown fate was called a failure


def test_a_relist_notices_deleted_and_replaced_pods(fresh_plane):
    plane, api = fresh_plane, fresh_plane.api
    relay, kubeconfig = relayed(plane)
    cluster = ExactFit(api, nodes=4)
    api.create_all(cluster.pods)
    scheduler = plane.moorage(kubeconfig=kubeconfig)
    until(lambda: not cluster.pending(), "a full cluster")
    gone, replaced = cluster.pods[:30], cluster.pods[30:40]
    api.create_all({**p, "metadata": {**p["metadata"], "name": f"heir-{i}"}} for i, p in enumerate(gone))
    cluster.await_refusals()

    relay.cut()
    for old in gone + replaced:
        api.delete("Pod", old["metadata"]["name"])
    api.create_all(replaced)
    plane.restart_apiserver()
    relay.mend()
    cluster.assert_full()
    assert "Listing pods again" in scheduler.log()


def test_denied_bindings_give_their_room_back(plane, api):
    cluster = ExactFit(api, nodes=4)
    api.create_all(cluster.pods)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "shut"}],
    }
    binding = {"policyName": "shut", "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        api.create({"kind": kind, "metadata": {"name": "shut"}, "spec": spec})

    def in_force():
        attempt = {"metadata": {"name": "p-0"}, "target": {"name": "node-0"}}
        with contextlib.suppress(ApiError):
            return not api.call("POST", f"{api.path('Pod', 'p-0')}/binding?dryRun=All", attempt)
        return True

    until(in_force, "the policy")
    try:
        scheduler = plane.moorage()
        assert "shut" in until(lambda: api.refusal("p-0"), "the refusal")
        assert api.get("Pod", "p-0")["status"]["conditions"][0]["reason"] == "SchedulerError"
        until(lambda: scheduler.log().count("Binding default/p-0 ") >= 2, "a second try")
        assert not cluster.bound()
        assert scheduler.log().count("Binding default/p-0 ") <= 4  # it backs off
    finally:
        api.delete("ValidatingAdmissionPolicyBinding", "shut")
    cluster.assert_full()


def test_pods_of_over_a_mebibyte_in_the_list_and_on_the_watch(plane, api):
    cluster = ExactFit(api, nodes=2)
    for large in (cluster.pods[0], cluster.pods[20]):
        # The server escapes each `<` as six bytes of JSON, so these arrive as 6 MB.
        large["spec"]["containers"][0]["env"] = [{"name": f"V{i}", "value": "<" * 10_000} for i in range(100)]
    api.create_all(cluster.pods[:20])
    plane.moorage()
    until(lambda: api.node_of("p-0"), "the listed pod")
    api.create_all(cluster.pods[20:])
    cluster.assert_full()


def test_parked_pods_neither_delay_fresh_ones_nor_miss_their_nodes(plane, api):
    cluster = ExactFit(api, nodes=2)
    api.create_all(pod(f"parked-{i}", cpu="50") for i in range(300))
    plane.moorage()
    cluster.await_refusals()
    versions = {p["metadata"]["name"]: p["metadata"]["resourceVersion"] for p in cluster.pending()}
    for i, fresh in enumerate(cluster.pods[:20]):
        beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": time.strftime("%FT%TZ", time.gmtime(i))}
        status = {"allocatable": {"memory": f"{20_000 + i}Mi"}, "conditions": [beat]}
        api.patch("Node", f"node-{i % 2}", {"status": status}, subresource="status")
        name = api.create(fresh)["metadata"]["name"]
        until(lambda name=name: api.node_of(name), "the fresh pod", pause=0.01)
    assert {p["metadata"]["name"]: p["metadata"]["resourceVersion"] for p in cluster.pending()} == versions

    api.create_all(node(f"big-{i}", cpu="5000", pods=100) for i in range(3))
    until(lambda: not cluster.pending(), "the parked pods")
