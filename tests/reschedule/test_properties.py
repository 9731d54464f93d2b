"""Plans for random clusters, carried out on the simulator: its controllers, budgets and scheduling queue.

Hard rules are judged by the oracle, which shares no code with the scheduler.
"""

import json
import os
from collections import Counter
from random import Random

import msgspec
import pytest
from msgspec import structs

from moorage import api
from moorage.engine.dry_run import SameDraw
from moorage.engine.holds import closed
from moorage.engine.inputs import Tick
from moorage.objects.meta import HOLD_UNTIL
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import PodGroup
from moorage.objects.policy import PodDisruptionBudget
from moorage.planning.reschedule.planner import plan
from moorage.planning.reschedule.policy import Policy
from tests.invariants import oracle
from tests.offline.builders import HOSTNAME, ZONE, budget, node, pod_spec
from tests.reschedule.builders import CRITICAL, GROUP, REQUIRED, app, gang

SEEDS = range(int(os.environ.get("HISTORIES", "150")))


def random_cluster(random):
    room = {f"n{i}": random.choice([4, 4, 6, 8]) for i in range(random.randint(2, 7))}
    objects = []
    for name, cpu in room.items():
        taints = [{"key": "special", "effect": "NoSchedule"}] * (random.random() < 0.1)
        objects.append(node(name, str(cpu), random.choice("abc"), {"pool": random.choice("xy")}, taints=taints))
    for number in range(random.randint(2, 9)):
        name, template = f"app{number}", random_template(random, f"app{number}")
        waits = number >= 2 and random.random() < 0.35
        cpu = random.choice([2, 3, 4, 5] if waits else [1, 1, 2, 3])
        hosts = []
        for _ in range(random.randint(1, 4 - 2 * waits)):  # rules aside, so that there is something to repair
            host = "" if waits else random.choice([name for name in room if room[name] >= cpu] or [""])
            room[host] = room.get(host, 0) - cpu
            hosts.append(host)
        template["priority"] = random.choice([0, 0, 0, 5] + [CRITICAL] * waits)
        if random.random() < 0.15:
            objects += gang(name, *hosts, minimum=random.randint(1, len(hosts)), cpu=str(cpu), **template)
        else:
            objects += app(name, *hosts, kind=random.choice(["ReplicaSet", "Deployment"]), cpu=str(cpu), **template)
            owner = objects[-len(hosts) - 1]
            if owner["kind"] == "ReplicaSet" and random.random() < 0.3:  # its template may have shrunk
                owner["spec"]["template"]["spec"] |= pod_spec("1")
        if random.random() < 0.2:
            objects.append(budget(name, maxUnavailable=random.randint(0, 2)))
    return objects


def random_template(random, name):
    own = {"matchLabels": {"app": name}}
    other = {"matchLabels": {"app": random.choice([name, name, "app0"])}}
    key = random.choice([HOSTNAME, ZONE])
    spread = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}
    features = {
        "nodeSelector": {"pool": random.choice("xy")},
        "tolerations": [{"key": "special", "operator": "Exists"}],
        "topologySpreadConstraints": [spread],
        "affinity": {"podAntiAffinity": {REQUIRED: [{"labelSelector": other, "topologyKey": key}]}},
        "container": {"ports": [{"containerPort": 80, "hostPort": 80}]},
    }
    return {feature: value for feature, value in features.items() if random.random() < 0.13}


class Rehearsal:
    """Does to a model what `--apply` does to a cluster."""

    def __init__(self, model):
        self.model, self.successors = model, {}
        # Ties go as in the plan. Nothing else is steered.
        model.engine.random = model.engine.profiles["default-scheduler"].queue_sort.handle.random = SameDraw(
            Random(0).random()
        )
        model.settle()
        model.store.watch(Pod, self.check_binding)

    def check_binding(self, old, new):
        if new and new.spec.node_name and not (old and old.spec.node_name):
            nodes = {name: plain(found) for name, found in self.model.objects(Node).items()}
            others = [(plain(pod), pod.spec.node_name) for pod in self.model.pods.values() if pod.key != new.key]
            assert oracle.broken_rules(plain(new), nodes[new.spec.node_name], nodes, others, {}) == []

    def carry_out(self, steps, moves):
        model, moves = self.model, iter(moves)
        for step in steps:
            opened = [model.objects(Node)[name] for name in step.closed]
            for found in opened:
                model.store.put(closed(found))
            for key, name in step.holds.items():
                self.hold(self.successors.get(key, key), name)
            helped = [model.pods[self.successors.get(key, key)].spec.priority or 0 for key in step.holds]
            for batch in step.batches:
                self.move([next(moves) for _ in batch], min(max(helped, default=CRITICAL), CRITICAL - 1))
            assert all(model.pods[self.successors.get(key, key)].spec.node_name for key in step.holds)
            for found in opened:
                model.store.put(found)

    def hold(self, key, name):
        pod = self.model.pods[key]
        metadata = structs.replace(pod.metadata, annotations={HOLD_UNTIL: "2999-01-01T00:00:00Z"})
        status = structs.replace(pod.status, nominated_node_name=name)
        self.model.store.put(structs.replace(pod, metadata=metadata, status=status))

    def move(self, batch, highest_priority):
        model = self.model
        victims = [model.pods[self.successors.get(move.pod, move.pod)] for move in batch]
        for move, victim in zip(batch, victims, strict=True):
            assert victim.spec.node_name == move.source
            assert move.to != move.source or len(batch) > 1
            assert (victim.spec.priority or 0) <= highest_priority
            assert model.api.evict(victim, "moved") is None
        for name in {victim.metadata.labels.get(GROUP) for victim in victims} - {None}:
            assert not 0 < gang_sizes(model)[name] < model.objects(PodGroup)[f"default/{name}"].terms.minimum
        before = set(model.pods)
        model.controllers.reconcile()
        new = [key for key in model.pods if key not in before]
        self.let_backoffs_end()
        for move, key in zip(batch, new, strict=True):
            self.successors[move.pod] = key
        assert Counter(model.pods[key].spec.node_name or None for key in new) == Counter(move.to for move in batch)

    def let_backoffs_end(self):
        engine = self.model.engine
        engine.handle(Tick(engine.clock.now + 11))
        self.model.settle()


def plain(found):
    manifest = {"spec": {}} | msgspec.to_builtins(found)
    if isinstance(found, Node):
        manifest["status"] = {"allocatable": found.allocatable, "conditions": []}
    return json.loads(json.dumps(manifest))


def gang_sizes(model):
    return Counter(pod.metadata.labels.get(GROUP) for pod in model.pods.values() if pod.spec.node_name)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_does_what_it_says(write, seed):
    random = Random(seed)
    objects = random_cluster(random)
    policy = Policy(repair=random.random() < 0.5, consolidate=random.random() < 0.4, move_only_replicas=seed % 3 > 0)
    policy = structs.replace(policy, max_moves=random.choice([None, None, None, 2]))
    model = api.load(write(objects), preemption=False)
    rehearsal = Rehearsal(model)
    allowed = {found.name: found.status.disruptions_allowed for found in model.objects(PodDisruptionBudget).values()}
    running_gangs = gang_sizes(model)

    result, steps = plan(model, policy)
    assert plan(model, policy)[0].moves == result.moves, "planning left a trace"
    rehearsal.carry_out(steps, result.moves)
    model.settle()

    assert len(result.moves) <= (policy.max_moves or 99)
    assert all(move.to or move.goal == "critical" for move in result.moves)
    spent = Counter(move.owner.rpartition("/")[2] for move in result.moves)
    assert all(spent[name] <= number for name, number in allowed.items())
    for group in (found for found in objects if found["kind"] == "PodGroup"):
        name, minimum = group["metadata"]["name"], group["spec"]["minMember"]
        assert running_gangs[name] < minimum or not 0 < gang_sizes(model)[name] < minimum
    assert not [pod for pod in model.pods.values() if pod.spec.node_name in result.emptied]
    if result.complete:
        assert plan(model, policy)[0].moves == []


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_a_file_with_the_moves_written_into_it_needs_no_more(write, seed):
    objects = [found for found in random_cluster(Random(seed)) if found["kind"] != "PodDisruptionBudget"]
    pods = {f"default/{found['metadata']['name']}": found for found in objects if found["kind"] == "Pod"}
    for key, name in ((each.pod, each.node) for each in api.simulate(write(objects), preemption=False).placed):
        pods[key]["spec"]["nodeName"] = name
    templates = {o["metadata"]["name"]: o["spec"]["template"]["spec"] for o in objects if "template" in o["spec"]}
    flags = {"repair": True, "consolidate": seed % 2 == 0, "move_only_replicas": True}
    first = api.reschedule(write(objects), **flags)
    for key, name in [*((each.pod, each.node) for each in first.placed), *((m.pod, m.to) for m in first.moves)]:
        pods[key]["spec"]["nodeName"] = name or ""
    for move in first.moves:
        pods[move.pod]["spec"]["containers"] = templates[move.owner.rpartition("/")[2]]["containers"]
    assert not first.complete or not api.reschedule(write(objects), **flags).moves


def test_the_random_clusters_call_for_every_kind_of_move(write):
    goals, complete = Counter(), 0
    for seed in range(60):
        result = api.reschedule(write(random_cluster(Random(seed))), repair=True, consolidate=True)
        goals.update({move.goal for move in result.moves})
        complete += result.complete and bool(result.moves)
    assert len(goals) == 4 and complete >= 10
