"""The clusters to schedule, after the cases of Kubernetes' scheduler_perf."""

import random
from collections.abc import Callable
from typing import NamedTuple

from harness import manifests
from harness.client import Json

ZONE, HOST = "topology.kubernetes.io/zone", manifests.HOSTNAME
APP = {"app": "a"}


class Workload(NamedTuple):
    existing: list[Json]
    pending: list[Json]


def node_name(number: int) -> str:
    return f"node-{number:05}"


def nodes(count: int, zones: int = 3) -> list[Json]:
    return [manifests.node(node_name(i), "4", "32Gi", labels={ZONE: f"z{i % zones}"}) for i in range(count)]


def pod(name: str, labels: Json | None = None, cpu: str = "100m", memory: str = "500Mi", **spec: object) -> Json:
    return manifests.pod(name, cpu, memory, labels, **spec)


def _term(labels: Json, key: str) -> Json:
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key}


def spread(labels: Json, when: str, skew: int) -> Json:
    return {"topologySpreadConstraints": [_term(labels, ZONE) | {"maxSkew": skew, "whenUnsatisfiable": when}]}


def required(kind: str, labels: Json, key: str) -> Json:
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [_term(labels, key)]}}}


def preferred(kind: str, labels: Json) -> Json:
    terms = [{"weight": 1, "podAffinityTerm": _term(labels, HOST)}]
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def alike(
    size: int, running: int, pending: int, labels: Json | None = None, rule: Json | None = None, zones: int = 3
) -> Workload:
    old = [pod(f"old-{i}", labels, nodeName=node_name(i % size), **(rule or {})) for i in range(running)]
    return Workload(nodes(size, zones) + old, [pod(f"new-{i}", labels, **(rule or {})) for i in range(pending)])


def unique(size: int) -> Workload:
    """No two pods share requests or labels."""
    draw = random.Random(1).randint
    pods = [pod(f"new-{i}", {"job": f"j{i}"}, f"{draw(10, 900)}m", f"{draw(64, 4000)}Mi") for i in range(size)]
    return Workload(nodes(size), pods)


def mixed(size: int, apps: int | None = None, running: int | None = None, *, always_select: bool = False) -> Workload:
    """Many applications, each with its own requests and one of five kinds of rule, arriving shuffled."""
    rng, templates = random.Random(1), []
    running = size if running is None else running
    shrink = max(running // size, 1)  # so that a crowded cluster is no fuller
    for number in range(apps or size // 10):
        own = {"app": f"a{number}"}
        rules = [
            {},
            spread(own, "DoNotSchedule", 1),
            spread(own, "ScheduleAnyway", 1),
            required("podAntiAffinity", own, HOST),
            preferred("podAntiAffinity", own),
        ]
        rule = rng.choice(rules[always_select:])
        cpu, memory = rng.randint(1, 8) * 50 // shrink, rng.randint(1, 8) * 128 // shrink
        templates.append({"labels": own, "cpu": f"{cpu}m", "memory": f"{memory}Mi", **rule})
    old = [
        pod(f"old-{i}", nodeName=node_name((i * 7 + i // size) % size), **templates[i % len(templates)])
        for i in range(running)
    ]
    arrivals = [templates[i % len(templates)] for i in range(size)]
    rng.shuffle(arrivals)
    return Workload(nodes(size) + old, [pod(f"new-{i}", **template) for i, template in enumerate(arrivals)])


def preemption(size: int) -> Workload:
    """A tenth as many full nodes, on each of which one pod must evict three."""
    count = size // 10
    old = [pod(f"old-{i}", cpu="900m", nodeName=node_name(i % count)) for i in range(4 * count)]
    new = [pod(f"new-{i}", cpu="3", priorityClassName="high") for i in range(count)]
    return Workload([manifests.priority_class("high", 10), *nodes(count), *old], new)


def budgeted(size: int, *, alike: bool) -> Workload:
    """Full nodes of ten pods each, which vary in priority, size and age and have 200 budgets; and 200 preemptors."""
    rng, objects = random.Random(1), nodes(size)
    for app in range(200):
        objects.append({
            "kind": "PodDisruptionBudget", "metadata": {"name": f"a{app}", "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": f"a{app}"}}}, "status": {"disruptionsAllowed": app % 4},
        })  # fmt: skip
    millicores = [100, 200, 200, 300, 400, 400, 500, 500, 600, 800]
    for number in range(size):
        for i, cpu in enumerate(millicores):
            app = 20 * i + rng.randrange(20)
            old = pod(f"old-{number}-{i}", {"app": f"a{app}"}, f"{cpu}m", f"{1 + app % 3}Gi", priority=app % 5 * 100)
            old["spec"]["nodeName"] = node_name(number)
            started = f"2026-01-{rng.randint(1, 28):02}T{rng.randrange(24):02}:{rng.randrange(60):02}:00Z"
            objects.append(old | {"status": {"phase": "Running", "startTime": started}})
    if alike:
        return Workload(objects, [pod(f"new-{i}", cpu="1", priority=1000) for i in range(200)])
    draw = rng.randint
    asks = [(f"{draw(900, 3000)}m", f"{draw(500, 16000)}Mi", draw(1000, 2000)) for _ in range(200)]
    new = [pod(f"new-{i}", {"job": f"j{i}"}, cpu, memory, priority=rank) for i, (cpu, memory, rank) in enumerate(asks)]
    return Workload(objects, new)


def fragmented(size: int, *, bound: bool) -> list[Json]:
    """Each node is a quarter full, with two replicas, and a gang wants a fifth of the nodes whole."""
    objects, apps = nodes(size), size // 10
    for number in range(apps):
        name, replica = f"a{number}", pod("", {"app": f"a{number}"}, "500m")
        template = {"metadata": {"labels": {"app": name}}, "spec": replica["spec"]}
        spec = {"replicas": 20, "selector": {"matchLabels": {"app": name}}, "template": template}
        objects.append({"kind": "ReplicaSet", "metadata": {"name": name, "uid": name}, "spec": spec})
    for i in range(20 * apps):
        name = f"a{i % apps}"
        objects.append(pod(f"old-{i}", {"app": name}, "500m", nodeName=node_name(i // 2) if bound else ""))
        objects[-1]["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": name, "controller": True}]
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "job"}}
    members = [pod(f"job-{i}", {"scheduling.x-k8s.io/pod-group": "job"}, "4") for i in range(size // 5)]
    return [group | {"spec": {"minMember": size // 5}}, *members, *objects]


WORKLOADS: dict[str, Callable[[int], Workload]] = {
    "basic": lambda n: alike(n, n // 5, n),
    "spread": lambda n: alike(n, n, n, APP, spread(APP, "DoNotSchedule", 5)),
    "anti-affinity": lambda n: alike(n, n // 5, n * 2 // 5, APP, required("podAntiAffinity", APP, HOST)),
    "affinity": lambda n: alike(n, n, n, APP, required("podAffinity", APP, ZONE), zones=1),
    "preferred-affinity": lambda n: alike(n, n, n, APP, preferred("podAffinity", APP)),
    "unique": unique,
    "mixed": mixed,
    "preemption": preemption,
}
