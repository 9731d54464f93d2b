"""Gangs in a history, and invariant 5. They are kept out of the general draw of features.

A gang is placed greedily, so whether it could start has one answer only while its members are alike.
"""

from collections import Counter
from random import Random

import msgspec

from moorage.cluster.gangs import Gangs, too_few
from moorage.engine.gangs.member import Member
from moorage.engine.gangs.placement import arrange
from moorage.framework.actions import BindPod, DeleteVictim
from moorage.objects.node import ZONE
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GROUP_LABEL, SAME_TOPOLOGY, VOLCANO_GROUP, VOLCANO_ROLE, group_key
from tests.invariants.features import Feature, container, label, manifest, resize, room, terminate, zone


def join(r):
    gang = r.choice(["g", "g", "g", "h", "h", None])
    return label(GROUP_LABEL, gang) | {"container": container(1), "spec": {"priority": {"h": 2, "g": 1}.get(gang, 0)}}


def relabel(world, r):
    if (pod := world.pick("Pod", r)) and pod["spec"].get("nodeName"):
        world.patch(pod, label(GROUP_LABEL, r.choice(["g", "h", None])))


def groups(spec=lambda r: {}, annotations=None, kind="PodGroup"):
    def maker(name):
        def make(r):
            group = manifest(kind, name, spec={"minMember": r.randint(1, 3), **spec(r)})
            group["metadata"]["annotations"] = annotations or {}
            return group

        return make

    return [maker("g"), maker("h")]


def join_by_annotation(r):
    gang = r.choice(["g", "g", "g", "h", "h", None])
    metadata = {"annotations": {VOLCANO_GROUP: gang, VOLCANO_ROLE: r.choice(["chief", "worker"])}}
    return {"metadata": metadata, "container": container(1), "spec": {"priority": {"h": 2, "g": 1}.get(gang, 0)}}


def reannotate(world, r):
    if (pod := world.pick("Pod", r)) and pod["spec"].get("nodeName"):
        world.patch(pod, {"metadata": {"annotations": {VOLCANO_GROUP: r.choice(["g", "h", None])}}})


def join_natively(r):
    gang = r.choice("gggh")
    return {
        "container": container(1),
        "spec": {"priority": "gh".index(gang), "schedulingGroup": {"podGroupName": gang}},
    }


def native_terms(r):
    return {"schedulingPolicy": {"gang": {"minCount": r.randint(1, 3)}}, "disruptionMode": {"all": {}}}


def min_resources(r):
    return {"minMember": 1, "minResources": {"cpu": str(r.randint(2, 5))}}


def driver_or_bystander(r):
    """Drivers ask for cpu and their groups for memory, so what they wait for may be on a node that they cannot use."""
    if r.random() < 0.4:
        return label(GROUP_LABEL, r.choice("gh")) | {"container": container(2)}
    return {"container": memory_user(r)}


def memory_user(r):
    return container(resources={"requests": {"cpu": "0", "memory": f"{r.randint(0, 2)}Gi"}})


def resize_bystander(world, r):
    if (pod := world.pick("Pod", r)) and GROUP_LABEL not in pod["metadata"]["labels"]:
        world.patch(pod, {"spec": {"containers": [memory_user(r)]}})


def memory_room(r):
    return {"status": {"allocatable": {"cpu": r.choice("18"), "memory": f"{r.randint(2, 5)}Gi"}}}


def min_memory(r):
    return {"minMember": 1, "minResources": {"memory": f"{r.randint(3, 6)}Gi"}}


GANG_FEATURES = {
    "gangs": Feature(new_pod=[join], node=[room], objects=groups()),
    "gangs in one zone": Feature(new_pod=[join], node=[room, zone], objects=groups(annotations={SAME_TOPOLOGY: ZONE})),
    "gangs with minResources": Feature(new_pod=[join], node=[room], objects=groups(min_resources), moves=[resize]),
    "drivers": Feature(
        new_pod=[driver_or_bystander], node=[memory_room], objects=groups(min_memory), moves=[resize_bystander] * 3
    ),
    "gangs with roles": Feature(
        new_pod=[join_by_annotation],
        node=[room],
        objects=groups(lambda r: {"minTaskMember": {"chief": r.randint(0, 1)}}, kind="VolcanoPodGroup"),
        moves=[reannotate],
    ),
    "native gangs": Feature(new_pod=[join_natively], node=[room], objects=groups(native_terms, kind="NativePodGroup")),
    "members leaving": Feature(moves=[relabel, terminate]),
}


def could_start(engine, entry):
    """None for a pod that is scheduled on its own."""
    group = engine._gangs.tracker.unstarted(entry.group)
    if group is None:
        return None
    entries = [e for e in engine.pending_pods(entry.group) if e.state != "gated" and not e.pod.object.terminating]
    at_rest = all(e.state == "unschedulable" and "doorman" not in e.pod.annotations for e in entries)
    if not at_rest or too_few(engine.cluster.listener(Gangs), group, entries):
        return False
    with engine.cluster.trial():
        return not arrange(group, [Member(e.profile, e.pod) for e in entries], Random(0)).problem


def _holders(world):
    """By gang, the members that hold a node, by the world's own records."""
    living = (m for m, _ in world.placed() if "deletionTimestamp" not in m["metadata"])
    return Counter(group_key(msgspec.convert(m, Pod)) for m in living)


def judge_release(world, actions):
    """Told of each step's actions."""
    holders, waiting = _holders(world), world.waiting.values()
    holders.subtract(group_key(w.pod.object) for w in waiting if not w.settled and not w.pod.object.terminating)
    # Members that joined a gang which had its minimum, and that only another plugin still holds back.
    world.stragglers |= {w.pod.uid for w in waiting if not w.settled and "Coscheduling" not in w.pending}
    for action in actions:
        pod = getattr(action, "pod", None)
        group = pod and world.engine.cluster.listener(Gangs).terms.get(group_key(pod))
        starting = group and isinstance(action, BindPod) and pod.metadata.uid not in world.stragglers
        if starting and holders[group.key] < group.minimum:
            world.faults.append(f"{pod.key} is released with {holders[group.key]} of {group.minimum} members")
        if group and isinstance(action, DeleteVictim):
            left = world.engine.cluster.listener(Gangs).members(group.key).keys() - world.waiting.keys()
            if not pod.terminating and 0 < len(left) < group.minimum and not waiting:
                world.faults.append(f"preempting {pod.key} leaves {len(left)} of {group.minimum} members")


def waiting_gangs_hold_nothing(world):
    if not world.at_rest:
        return
    engine, cluster = world.engine, world.engine.cluster
    for key in {pending.group for pending in engine.pending_pods()} - {""}:
        entries = engine.pending_pods(key)
        parked = [e for e in entries if e.state == "unschedulable" and engine._gangs.tracker.unstarted(key)]
        assert not any(e.pod.key in cluster.pods.placed for e in parked), key
        nominees = [(e.pod, node) for e in parked if (node := cluster.nominated_node(e.pod.key))]
        if nominees and all(e.state in ("unschedulable", "gated") for e in entries):
            assert any(cluster.awaits_victims(*nominee) for nominee in nominees), f"{key} keeps idle nominations"
