import pytest

from tests.offline.builders import HOSTNAME, budget, counts, manifest, node, pod, running, stored, workload

NODES = [node("a1"), node("b1", zone="b"), node("c1", zone="c")]
HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def rollout(result):
    (changed,) = (w for w in result.workloads if w.rollout)
    return changed.rollout, changed.bound, changed.pending, changed.updated


def rolling(**rules):
    return {"type": "RollingUpdate", "rollingUpdate": rules}


@pytest.mark.parametrize(
    ("template", "strategy", "expected"),
    [
        ({}, None, ("complete", 3, 0, 3)),
        ({"container": HOST_PORT}, None, ("stuck", 3, 1, 0)),
        ({"container": HOST_PORT}, rolling(maxSurge=0, maxUnavailable=1), ("complete", 3, 0, 3)),
        ({"container": HOST_PORT}, {"type": "Recreate"}, ("complete", 3, 0, 3)),
        ({"cpu": "5"}, rolling(maxSurge="34%", maxUnavailable="34%"), ("stuck", 2, 3, 0)),
        ({"cpu": "5"}, {"type": "Recreate"}, ("stuck", 0, 3, 0)),
    ],
)
def test_deployment_rollout(simulate, template, strategy, expected):
    old = workload("Deployment", "web", {"container": HOST_PORT}, replicas=3)
    new = workload("Deployment", "web", {"image": "app:2", **template}, replicas=3, strategy=strategy)
    result = simulate(NODES + running(old, "a1", "b1", "c1"), [new])
    assert rollout(result) == expected
    assert result.verdict == ("fits" if expected[0] == "complete" else "rollout stuck")
    assert result.evicted == []


def test_a_change_in_a_field_that_scheduling_ignores_still_rolls_out(simulate):
    old = workload("Deployment", "web", replicas=1)
    new = workload("Deployment", "web", {"container": {"env": [{"name": "A", "value": "1"}]}}, replicas=1)
    assert rollout(simulate(NODES + running(old, "a1"), [new])) == ("complete", 1, 0, 1)


def test_the_same_template_after_defaults_does_nothing(simulate):
    probe = {"httpGet": {"port": 80}}
    defaulted = {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    container = {"readinessProbe": defaulted, "imagePullPolicy": "IfNotPresent"}
    old = workload(
        "Deployment", "web", {"cpu": "500m", "dnsPolicy": "ClusterFirst", "container": container}, replicas=2
    )
    new = workload("Deployment", "web", {"cpu": 0.5, "container": {"readinessProbe": probe}})
    result = simulate(NODES + running(old, "a1", "b1"), [new])
    assert (result.placed, counts(result)) == ([], {"web": (2, 0)})


def test_omitted_replicas_reset_when_the_last_manifest_gave_them(simulate):
    old = workload("Deployment", "web", replicas=2)
    old["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": '{"spec": {"replicas": 2}}'}
    assert counts(simulate(NODES + running(old, "a1", "b1"), [workload("Deployment", "web")])) == {"web": (1, 0)}


def test_a_paused_deployment_scales_but_does_not_roll(simulate):
    new = workload("Deployment", "web", {"image": "app:2"}, replicas=2, paused=True)
    result = simulate(NODES + running(workload("Deployment", "web"), "a1"), [new])
    assert rollout(result) == ("paused", 2, 0, 0)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_manifest_rolls_out_over_pods_whose_workload_was_not_dumped(simulate, kind):
    pods = running(workload(kind, "web"), "a1")[1:]
    assert simulate([NODES[0], *pods], [workload(kind, "web")]).placed == []
    assert rollout(simulate([NODES[0], *pods], [workload(kind, "web", {"cpu": "2"})])) == ("complete", 1, 0, 1)


def test_scaling_down_removes_pending_then_crowded_pods(simulate):
    cluster = NODES + running(workload("ReplicaSet", "web", replicas=4), "b1", "a1", "a1", "")
    result = simulate(cluster, scale={"rs/web": 2})
    assert result.placed == []
    assert {n.name: n.resources["pods"].requested for n in result.nodes} == {"a1": 1, "b1": 1, "c1": 0}


@pytest.mark.parametrize(("policy", "expected"), [("OrderedReady", (3, 1)), ("Parallel", (3, 3))])
def test_stateful_set_order(simulate, policy, expected):
    result = simulate(NODES, [workload("StatefulSet", "db", {"cpu": "3"}, replicas=6, podManagementPolicy=policy)])
    assert counts(result) == {"db": expected}
    assert [p.pod for p in result.placed] == ["default/db-0", "default/db-1", "default/db-2"]


@pytest.mark.parametrize(
    ("template", "strategy", "replaced", "verdict"),
    [
        ({"cpu": "2"}, None, [2, 1, 0], "fits"),
        ({"cpu": "2"}, rolling(partition=1), [2, 1], "fits"),
        ({"cpu": "2"}, {"type": "OnDelete"}, [], "fits"),
        ({"cpu": "5"}, None, [], "rollout stuck"),
    ],
)
def test_stateful_set_rollout(simulate, template, strategy, replaced, verdict):
    cluster = NODES + running(workload("StatefulSet", "db", replicas=3), "a1", "b1", "c1")
    result = simulate(cluster, [workload("StatefulSet", "db", template, replicas=3, updateStrategy=strategy)])
    assert ([p.pod for p in result.placed], result.verdict) == ([f"default/db-{i}" for i in replaced], verdict)
    assert counts(result) == {"db": (3, 0) if verdict == "fits" else (2, 1)}


def test_daemon_set_nodes(simulate):
    nodes = [
        node("plain"),
        node("cordoned", unschedulable=True),
        node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        node("elsewhere", zone="b"),
    ]
    result = simulate(nodes, [workload("DaemonSet", "agent", {"nodeSelector": {"topology.kubernetes.io/zone": "a"}})])
    assert {p.node for p in result.placed} == {"plain", "cordoned"}
    assert result.pending == []


@pytest.mark.parametrize(
    ("template", "strategy", "expected"),
    [
        ({"container": HOST_PORT}, None, ("complete", 3, 0, 3)),
        ({"cpu": "5"}, rolling(maxUnavailable=2), ("stuck", 1, 2, 0)),
        ({}, rolling(maxSurge=1, maxUnavailable=0), ("complete", 3, 0, 3)),
        ({"container": HOST_PORT}, rolling(maxSurge=1, maxUnavailable=0), ("stuck", 3, 1, 0)),
    ],
)
def test_daemon_set_rollout(simulate, template, strategy, expected):
    cluster = NODES + running(workload("DaemonSet", "agent", {"container": HOST_PORT}), "a1", "b1", "c1")
    new = workload("DaemonSet", "agent", {"image": "app:2", **template}, updateStrategy=strategy)
    assert rollout(simulate(cluster, [new])) == expected


def test_new_nodes_start_their_daemons_before_waiting_pods(simulate):
    cluster = [node("a1"), *running(workload("DaemonSet", "agent"), "a1"), stored(pod("big", cpu="4"))]
    assert counts(simulate(cluster, add_nodes={"a1": 1})) == {"agent": (2, 0), "big": (0, 1)}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({}, 1), ({"parallelism": 5, "completions": 3}, 3), ({"parallelism": 2}, 2), ({"suspend": True}, 0)],
)
def test_job_parallelism(simulate, spec, expected):
    assert counts(simulate(NODES, [workload("Job", "work", **spec)])) == {"work": (expected, 0)}


def test_an_eviction_can_fail_a_job(simulate):
    cluster = NODES + running(workload("Job", "work", parallelism=2, backoffLimit=0), "a1", "b1")
    result = simulate(cluster, drain="a1")
    assert (counts(result), [e.lost for e in result.evicted], result.ok) == ({"work": (0, 0)}, [True], False)


def test_a_cron_job_runs_once_when_it_is_new(simulate):
    cron_job = manifest("CronJob", "nightly", spec={"jobTemplate": workload("Job", "nightly", parallelism=2)})
    assert [p.owner for p in simulate(NODES, [cron_job]).placed] == ["default/CronJob/nightly"] * 2
    assert simulate([*NODES, stored(cron_job)], [cron_job]).placed == []


def test_an_unknown_controller_replaces_an_evicted_pod_with_a_copy(simulate):
    result = simulate(NODES[:2] + running(workload("Rollout", "web"), "a1")[1:], drain="a1")
    assert [(p.owner, p.node) for p in result.placed] == [("default/Rollout/web", "b1")]


def test_preempted_pods_are_replaced(simulate):
    cluster = [node("a1"), node("b1", cpu="2"), *running(workload("Deployment", "low", {"cpu": "2"}), "a1")]
    release = [manifest("PriorityClass", "gold", value=10), pod("vip", cpu="3", priorityClassName="gold")]
    result = simulate(cluster, release)
    assert (result.verdict, result.ok, counts(result)) == ("fits by evicting", True, {"low": (1, 0), "vip": (1, 0)})
    assert [(e.pod, e.reason) for e in result.evicted] == [("default/low-0", "preempted by default/vip")]
    assert simulate(cluster, release, preemption=False).verdict == "does not fit"


@pytest.mark.parametrize(
    ("rule", "room", "evicted"),
    [
        ({"maxUnavailable": 1}, "4", 3),
        ({"maxUnavailable": 1}, "1", 2),
        ({"minAvailable": "50%"}, "0", 1),
        ({"minAvailable": 3}, "4", 0),
    ],
)
def test_a_drain_waits_for_replacements_and_stops_at_the_budget(simulate, rule, room, evicted):
    web = running(workload("Deployment", "web", replicas=3), "a1", "a1", "a1")
    result = simulate([node("a1"), node("b1", cpu=room), budget("web", **rule), *web], drain="a1")
    assert len(result.evicted) == evicted
    assert [b.reason for b in result.blocked] == ["disruption budget default/web"] * (3 - evicted)


def test_a_drain_evicts_nothing_from_a_node_that_kubectl_would_refuse(simulate):
    scratch = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
    cluster = [*NODES, pod("bare", nodeName="a1"), *running(workload("Deployment", "web", scratch), "a1")]
    refused = simulate(cluster, drain="a1", force=True)
    assert (refused.evicted, [b.pod for b in refused.blocked]) == ([], ["default/web-0"])
    forced = simulate(cluster, drain="a1", force=True, delete_emptydir_data=True)
    assert {e.pod: e.lost for e in forced.evicted} == {"default/bare": True, "default/web-0": False}
    assert not forced.ok


def test_stateful_pods_move_from_a_removed_node_but_not_from_a_lost_one(simulate):
    cluster = NODES + running(workload("StatefulSet", "db"), "a1")
    assert counts(simulate(cluster, remove="a1")) == {"db": (1, 0)}
    lost = simulate(cluster, lose=f"{HOSTNAME} in (a1, b1)")
    assert (counts(lost), lost.verdict, lost.evicted[0].lost) == ({"db": (0, 0)}, "does not fit", True)


def test_a_no_execute_taint_in_a_manifest_evicts(simulate):
    tainted = manifest("Node", "a1", spec={"taints": [{"key": "maintenance", "effect": "NoExecute"}]})
    result = simulate(NODES[:2] + running(workload("Deployment", "web"), "a1"), [tainted])
    assert ([e.reason for e in result.evicted], [p.node for p in result.placed]) == (
        ["taint maintenance:NoExecute"],
        ["b1"],
    )
