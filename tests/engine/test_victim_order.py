"""Preemption keeps its order of victims between searches. It must find what a plain search of each node finds."""

from collections import Counter
from random import Random

import msgspec
import numpy as np
import pytest

from moorage.assemble import build_engine
from moorage.cluster.pod_table import NOT_STARTED
from moorage.engine import cycle
from moorage.framework.config import default_configuration
from moorage.framework.filtering import diagnose, passing, views
from moorage.objects.kinds import KINDS
from moorage.objects.node import HOSTNAME, ZONE
from moorage.objects.podgroup import GROUP_LABEL
from moorage.objects.policy import PodDisruptionBudget
from moorage.plugins.victim_order import VictimOrders
from moorage.testing import node, pod

NAMES = [f"p{number}" for number in range(40)]


def decoded(manifest):
    return msgspec.convert(manifest, KINDS[manifest["kind"]])


def some_pod(cluster, rng, name, priority, cpu, gang=""):
    selector = {"labelSelector": {"matchLabels": {"app": rng.choice("abc")}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOSTNAME}]}
    spread = selector | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rule = rng.choice([{"affinity": {"podAntiAffinity": apart}}, {"topologySpreadConstraints": [spread]}, *[{}] * 4])
    labels, memory = {"app": rng.choice("abc")}, f"{rng.randint(1, 4)}Gi"
    labels |= {GROUP_LABEL: gang} if gang else {}
    return started(cluster, rng, pod(name, cpu=f"{cpu}m", memory=memory, labels=labels, priority=priority, **rule))


def started(cluster, rng, manifest):
    status = rng.choice([{}, *({"startTime": f"2026-01-0{day}T00:00:00Z"} for day in (1, 2, 3))])
    return cluster.shapes.parse(decoded(manifest | {"kind": "Pod", "status": status}))


def change(cluster, rng):
    name, host, draw = rng.choice(NAMES), rng.choice(sorted(cluster.nodes.row_of)), rng.random()
    placed = cluster.pods.placed.get(f"default/{name}")
    if draw < 0.6:
        new = some_pod(cluster, rng, name, rng.randrange(4), rng.choice([300, 600, 1200]))
        (cluster.place if draw < 0.55 else cluster.nominate)(new, host)
    elif draw < 0.7 and placed:
        cluster.refresh(started(cluster, rng, msgspec.to_builtins(placed.pod.object)))
    elif draw < 0.75:
        cluster.remove_pod(f"default/{name}")
    elif draw < 0.78:
        cluster.set_node(decoded(node(f"n{rng.randrange(9)}", labels={ZONE: rng.choice("xy")})))
    elif draw < 0.8:
        cluster.drop(PodDisruptionBudget, f"default/b{rng.randrange(3)}")
    else:
        disrupted = dict.fromkeys(rng.sample(NAMES, rng.choice([0, 0, 5])), "")
        budget = {
            "kind": "PodDisruptionBudget",
            "metadata": {"name": f"b{rng.randrange(3)}", "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": rng.choice("abc")}}},
            "status": {"disruptionsAllowed": rng.randrange(3), "disruptedPods": disrupted},
        }
        cluster.put(decoded(budget))


def start_of(placement):
    time = placement.pod.object.status.start_time
    return time.timestamp() if time else NOT_STARTED


def importance(placement):
    return -placement.pod.priority, start_of(placement), placement.slot


def plain_search(profile, preemptor, row):
    """The node's cost and victims, or None."""
    cluster = profile.cluster

    def fits(removed):
        slots = np.array([placement.slot for placement in removed], np.int64)
        return all(passing(profile, preemptor, view)[0] for view in views(profile, preemptor, np.array([row]), slots))

    here = (placement for placement in cluster.pods.placed.values() if placement.row == row)
    victims = sorted((placement for placement in here if placement.pod.priority < preemptor.priority), key=importance)
    if not victims or not fits(victims):
        return None
    spent, violating = Counter(), set()
    for placement in victims:
        for budget in cluster.objects.selecting(PodDisruptionBudget, placement.pod.shape):
            if placement.pod.name not in budget.status.disrupted_pods:
                spent[budget.key] += 1
                if spent[budget.key] > budget.status.disruptions_allowed:
                    violating.add(placement)
    for placement in sorted(victims, key=lambda placement: placement not in violating):
        if fits(fewer := [other for other in victims if other is not placement]):
            victims = fewer
    weight = sum(victim.pod.priority + 2**31 for victim in victims)
    cost = (len(violating.intersection(victims)), victims[0].pod.priority, weight, len(victims), -start_of(victims[0]))
    return cost, row, [victim.pod.key for victim in victims]


def five_nodes():
    engine = build_engine(default_configuration())
    cluster, (profile,) = engine.cluster, engine.profiles.values()
    for number in range(5):
        cluster.set_node(decoded(node(f"n{number}", labels={ZONE: "xy"[number % 2]})))
    return cluster, profile


@pytest.mark.parametrize("seed", range(6))
def test_candidates_are_those_of_a_plain_search_whatever_changes_in_between(seed):
    rng, (cluster, profile) = Random(seed), five_nodes()
    compared = 0
    for step in range(60):
        with cluster.trial() as trial:
            for _ in range(rng.randrange(4) if step else 80):
                change(cluster, rng)
            preemptor = some_pod(cluster, rng, "new", rng.choice([2, 3, 9, 9]), rng.randint(1000, 3500))
            diagnosis = diagnose(profile, preemptor)
            plain = (plain_search(profile, preemptor, row) for row in np.flatnonzero(diagnosis.resolvable))
            expected = [(cluster.nodes.names[row], keys, cost[0]) for cost, row, keys in sorted(filter(None, plain))]
            found = cycle.candidates(cycle.post_filter(profile, preemptor, diagnosis), 100)
            assert [(c.node, [v.key for v in c.victims], c.budget_violations) for c in found] == expected
            compared += len(expected)
            if not step or rng.random() < 0.7:
                trial.commit()
    assert compared > 30


@pytest.mark.parametrize("seed", range(3))
def test_with_gangs_the_kept_order_gives_what_a_fresh_one_does(seed):
    rng, (cluster, profile) = Random(seed), five_nodes()
    plugin, members_taken = profile.plugins["DefaultPreemption"], 0
    kept = plugin._orders
    for step in range(60):
        for _ in range(rng.randrange(2) if step else 50):
            change(cluster, rng)
        member = some_pod(cluster, rng, rng.choice(NAMES[:6]), rng.randrange(4), 600, gang="g")
        cluster.place(member, f"n{rng.randrange(5)}")
        terms = {"metadata": {"name": "g", "namespace": "default"}, "spec": {"minMember": rng.randint(1, 6)}}
        cluster.put(decoded(terms | {"kind": "PodGroup"}))
        preemptor, found = some_pod(cluster, rng, "new", rng.choice([3, 9]), rng.randint(1000, 3500)), []
        for orders in (kept, VictimOrders(cluster)):
            plugin._orders = orders
            found.append(cycle.candidates(cycle.post_filter(profile, preemptor, diagnose(profile, preemptor)), 100))
        assert found[0] == found[1]
        members_taken += any(victim.shape.group for candidate in found[0] for victim in candidate.victims)
    assert members_taken > 5
