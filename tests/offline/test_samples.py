"""The sample cluster, against what a real control plane did to it."""

import json

import pytest

from moorage import api
from tests.offline.builders import SAMPLES

OUTCOMES = [json.loads(line) for line in (SAMPLES / "outcomes.jsonl").read_text().splitlines()]
MORE_OUTCOMES = [json.loads(line) for line in (SAMPLES / "more-outcomes.jsonl").read_text().splitlines()]
CLUSTER = SAMPLES / "cluster.json"


def release(name):
    return [CLUSTER, SAMPLES / "manifests" / f"{name}.yaml"]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("recorded", OUTCOMES, ids=lambda recorded: recorded["name"])
def test_recorded_outcome(moorage, monkeypatch, recorded, seed):
    monkeypatch.chdir(SAMPLES)
    status, output, errors = moorage(
        "simulate", "-f", CLUSTER, *recorded["args"], "--seed", seed, "--strict", "-o", "json"
    )
    result = json.loads(output)
    ours = {w["owner"]: [w["bound"], w["pending"]] for w in result["workloads"]}
    assert {owner: ours.get(owner, [0, 0]) for owner in recorded["bound_and_pending"]} == recorded["bound_and_pending"]
    assert [r["owner"] for r in result["rejected"]] == recorded["rejected"]
    assert (status, errors) == (0, "")


@pytest.mark.parametrize("recorded", MORE_OUTCOMES, ids=lambda recorded: recorded["name"])
def test_combined_changes(moorage, write, recorded):
    """Each was made once to a restored copy of the cluster, under the real controllers and kube-scheduler of 1.34.3."""
    _, output, _ = moorage(
        "simulate", "-f", CLUSTER, "-f", *write(recorded["manifests"]), *recorded["args"], "-o", "json"
    )
    ours = {w["owner"]: [w["bound"], w["pending"]] for w in json.loads(output)["workloads"]}
    assert {owner: counts for owner, counts in ours.items() if any(counts)} == recorded["bound_and_pending"]


@pytest.mark.parametrize(
    ("name", "verdict", "ok"),
    [
        ("release-loyalty", "fits", True),
        ("daemonset-critical", "fits by evicting", False),
        ("edge-gateway-v2", "rollout stuck", False),
        ("edge-gateway-v2-nosurge", "fits", True),
        ("release-admission", "rejected", False),
        ("release-crunch", "does not fit", False),
    ],
)
def test_verdicts(name, verdict, ok):
    result = api.simulate(release(name))
    assert (result.verdict, result.ok) == (verdict, ok)


def test_applying_the_cluster_s_own_manifests_changes_nothing():
    result = api.simulate([CLUSTER, *sorted((SAMPLES / "manifests").glob("base-*"))])
    assert (result.placed, result.evicted, result.rejected, result.ok) == ([], [], [], True)
    assert not any(workload.changed for workload in result.workloads)


@pytest.mark.parametrize(("name", "fits"), [("catalog", 22), ("storefront", 25)])
def test_capacity_is_what_scaling_really_added(name, fits):
    result = api.capacity(CLUSTER, of=f"deploy/{name}", namespace="shop")
    assert (result.fits, sum(result.by_node.values())) == (fits, fits)
    assert result.message.startswith("0/12 nodes are available")


def test_nodes_needed_counts_daemons():
    search = api.capacity(release("release-search"), nodes_like="gen-a1")
    assert (search.nodes_needed, search.pending, search.daemon_overhead["cpu"]) == (2, [], 220)
    crunch = api.capacity(release("release-crunch"), nodes_like="gen-a1")  # 3800m would fit in an empty node's 3920m
    assert (crunch.nodes_needed, len(crunch.pending), crunch.limited_by) == (None, 2, "Insufficient cpu")


def test_each_loss_is_what_lose_answers():
    losses = api.lose_each(CLUSTER, label="zone").losses
    assert [loss.value for loss in losses] == ["nord-1a", "nord-1b", "nord-1c"]
    alone = api.simulate(CLUSTER, lose="topology.kubernetes.io/zone=nord-1b")
    assert (losses[1].summary, losses[1].workloads) == (alone.summary, [w for w in alone.workloads if w.changed])
    assert {pod.pod for pod in losses[1].lost} == {"data/ledger-db-2", "ops/debug-shell"}


def test_a_partial_dump_says_what_it_lacks(moorage):
    partial = SAMPLES / "cluster-all.yaml"
    status, _, errors = moorage("simulate", "-f", partial, "-o", "json")
    assert status == 0
    for kind in ("persistentvolumeclaims", "poddisruptionbudgets", "priorityclasses", "limitranges"):
        assert f"the input has no {kind}" in errors
    assert "kubectl get " in errors
    assert moorage("simulate", "-f", partial, "--strict")[0] == 2


def test_priorities_are_copied_from_pods_when_their_classes_are_missing():
    result = api.simulate(SAMPLES / "cluster-all.yaml", scale={"shop/Deployment/storefront": 7})
    assert (result.rejected, [pod.owner for pod in result.placed]) == ([], ["shop/Deployment/storefront"])
