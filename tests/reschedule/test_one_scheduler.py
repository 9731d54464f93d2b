"""`reschedule` asks the engine who starts, so it agrees with `simulate`."""

import os
from random import Random

import pytest

from moorage import api
from moorage.engine import dry_run
from moorage.engine.dry_run import DryRun
from moorage.engine.gangs.kind import GangKind
from moorage.planning.reschedule.planner import drafting
from moorage.planning.reschedule.policy import Policy
from tests.offline.builders import HOSTNAME, ZONE, node, pod, stored
from tests.reschedule.builders import GROUP, REQUIRED, app, gang

SEEDS = range(int(os.environ.get("HISTORIES", "50")))


def pod_group(name, **spec):
    return gang(name, "")[0] | {"spec": spec}


def random_kind(random, name, groups):
    """The labels and the spec that some of the pods share."""
    labels, key = {"app": name}, random.choice([HOSTNAME, ZONE])
    other = [{"labelSelector": {"matchLabels": {"app": f"app{random.randrange(3)}"}}, "topologyKey": key}]
    spread = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    rule = random.choice(
        [
            {"affinity": {"podAffinity": {REQUIRED: other}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: other}}},
            {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": labels}}]},
            {"nodeSelector": {ZONE: "a"}},
            *[{}] * 3,
        ]
    )
    if random.random() < 0.4:
        labels = labels | {GROUP: random.choice(groups)}
    return {"labels": labels, "cpu": str(random.randint(1, 3)), "priority": random.choice([0, 0, 5, 9]), **rule}


def contended_cluster(random):
    """More is pending than fits, and like pods arrive both in runs and mixed with others. No pod has an owner."""
    objects = [node(f"n{i}", str(random.choice([4, 6, 8])), random.choice("ab")) for i in range(random.randint(1, 4))]
    for name in "gh":
        resources = {"minResources": {"cpu": str(random.randint(3, 8))}} if random.random() < 0.5 else {}
        objects.append(pod_group(name, minMember=random.randint(1, 3), **resources))
    kinds = [random_kind(random, f"app{i}", "gh") for i in range(random.randint(2, 5))]
    arrivals = [kind for kind in random.choices(kinds, k=random.randint(4, 9)) for _ in range(random.randint(1, 3))]
    for number, kind in enumerate(arrivals):
        gates = {"schedulingGates": [{"name": "wait"}]} if random.random() < 0.05 else {}
        objects.append(stored(pod(f"p{number}", **kind, **gates)))
    return objects


def compare(write, seed):
    """Returns what `simulate` gave."""
    files = write(contended_cluster(Random(seed)))
    outcome = api.simulate(files, preemption=False, seed=seed)
    with drafting(api.load(files, seed=seed), Policy()) as draft:
        nodes = {key: placement.node for key, placement in draft.cluster.pods.placed.items()}
    assert nodes == {each.pod: each.node for each in outcome.placed}, f"seed {seed}"
    plan = api.reschedule(files, seed=seed)
    assert {each.pod for each in plan.unhelped} == {each.pod for each in outcome.pending}, f"seed {seed}"
    assert not plan.moves and not plan.placed
    return outcome


def test_the_same_pods_start_and_on_the_same_nodes(write):
    outcomes = [compare(write, seed) for seed in SEEDS]
    assert sum(bool(outcome.placed and outcome.pending) for outcome in outcomes) > len(SEEDS) / 2


def like_pods_together(scheduler, pods, add=DryRun.add):
    pods = list(pods)
    shapes = [each.shape for each in pods]
    add(scheduler, sorted(pods, key=lambda each: shapes.index(each.shape)))


class NoGangs(GangKind):
    def led_by(self, head):
        return None


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        pytest.param(DryRun, "add", like_pods_together, id="order of arrival"),
        pytest.param(DryRun, "_kind", lambda _, entry: entry.pod.priority, id="unlike pods taken for alike"),
        pytest.param(dry_run._ForgetfulQueue, "sort_key", lambda *_: (), id="priorities"),
        pytest.param(dry_run._ForgetfulQueue, "notify", lambda *_: None, id="waking"),
        pytest.param(dry_run, "GangKind", NoGangs, id="gangs"),
    ],
)
def test_a_dry_run_that_decides_otherwise_is_noticed(monkeypatch, write, owner, name, fault):
    def search():
        for seed in range(300):
            compare(write, seed)

    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=r"seed \d"):
        search()


def test_like_pods_do_not_overtake_one_that_arrived_between_them(write):
    objects = [node("n1"), *app("web", "n1", "n1")]
    objects += [stored(pod(name, {"kind": name[0]})) for name in ("a1", "b1", "a2")]
    assert [each.pod for each in api.simulate(write(objects)).pending] == ["default/a2"]
    assert [each.pod for each in api.reschedule(write(objects)).unhelped] == ["default/a2"]


def test_a_gang_needs_no_help_if_it_only_waits_for_another_gangs_claim_on_resources_to_lapse(write):
    objects = [node("n1", "8")]
    for name, cpu in (("a", "6"), ("b", "4")):
        objects += [pod_group(name, minMember=1, minResources={"cpu": cpu}), stored(pod(f"{name}1", {GROUP: name}))]
    assert [each.pod for each in api.simulate(write(objects)).placed] == ["default/a1", "default/b1"]
    assert not api.reschedule(write(objects)).unhelped
