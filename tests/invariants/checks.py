"""The invariants, as checks of a world."""

import gc
from collections import Counter
from contextlib import contextmanager
from random import Random
from types import FunctionType, ModuleType

import numpy as np

from moorage import Nodes
from moorage.cluster.shape import PodInfo
from moorage.engine import cycle
from moorage.engine.inputs import Applied, Listed
from moorage.engine.lifecycle import ASSUMED, PARKED, QueuedPod
from moorage.framework.filtering import diagnose, feasible
from moorage.framework.scoring import weighted_scores
from moorage.objects.kinds import KINDS
from moorage.objects.node import HOSTNAME, ZONE
from moorage.objects.pod import Pod
from moorage.plugins.devices.ledger import Ledger
from moorage.testing import node
from tests.invariants.devices import SLOTS
from tests.invariants.features import NODES
from tests.invariants.gangs import could_start
from tests.invariants.server import decoded, key_of
from tests.invariants.world import World


class StrandedError(AssertionError):
    """A pod waits for an event although it need not."""


@contextmanager
def narrated(features):
    """A world whose story is told with any failure."""
    world = World(features)
    try:
        yield world
    except Exception as error:
        error.add_note("\n".join(" ".join(map(str, line)) for line in world.story))
        raise


def seeds(seed, steps=40):
    """One for each step, so that a failing history can be cut down a step at a time."""
    r = Random(seed)
    return [r.getrandbits(32) for _ in range(steps)]


def play(features, seeds, *checks):
    with narrated(features) as world:
        world.populate(seeds[0])
        for seed in seeds[1:]:
            world.step(seed)
            for check in checks:
                check(world)
        world.rest()
        for check in checks:
            check(world)
    return world


def no_rule_is_broken(world):
    assert not world.faults, world.faults
    allocations = (claim.get("status", {}).get("allocation") for claim in world.server.stored["ResourceClaim"].values())
    results = [result for found in allocations if found for result in found["devices"]["results"]]
    given = Counter()
    for r in results:
        given[r["pool"], r["device"]] += int(r.get("consumedCapacity", {}).get("slots", SLOTS)) / SLOTS
    partitioned = {(pool, device == "whole") for pool, device in given if device in ("whole", "left", "right")}
    assert len(partitioned) == len(dict(partitioned)), f"a device is allocated whole and in parts: {given}"
    assert max(given.values(), default=1) <= 1, f"a device is allocated twice: {given}"


def nobody_is_stranded(world):
    """Whenever the engine is idle no parked pod fits; and once the server is too, none could preempt."""
    if not world.engine.idle:
        return
    for entry in world.engine._queue.entries.values():
        pod, profile = entry.pod, entry.profile
        if entry.state == "gated" and not any(plugin.pre_enqueue(pod) for plugin in profile.pre_enqueue):
            raise StrandedError(f"{pod.key} is gated by nothing")
        if entry.state != "unschedulable" or pod.object.terminating:
            continue
        if world.doorman in entry.rejectors and ("doorman" in pod.annotations or len(entry.rejectors) == 1):
            continue
        parked = f"{pod.key}, parked by {[plugin.name for plugin in entry.rejectors]},"
        if (starts := could_start(world.engine, entry)) is not None:
            if starts:
                raise StrandedError(f"{parked} could start with its gang")
            continue
        diagnosis = diagnose(profile, pod)
        if diagnosis.feasible.any():
            raise StrandedError(f"{parked} fits")
        if world.at_rest and (best := cycle.post_filter(profile, pod, diagnosis).best):
            raise StrandedError(f"{parked} could preempt {best}")


def each_pod_has_one_state(world):
    engine, table = world.engine, world.engine.cluster.pods
    assert {key: placement.node for key, placement in table.placed.items()} == {
        key_of(manifest): where for manifest, where in world.placed()
    }
    if world.at_rest:  # `validate` has checked the rest, after each input and step
        assert {pending.state for pending in engine.pending_pods()} <= {"backoff", "waiting", "binding", *PARKED}


def nominations_are_as_stored(world):
    """At rest memory agrees with the server, or a restart and other schedulers would see another cluster."""
    if world.at_rest and "failing writes" not in world.names:
        for key, pod in world.engine.known(Pod).items():
            if key not in world.engine.cluster.pods.placed and not pod.terminating:
                assert world.engine.cluster.nominated_node(key) == pod.status.nominated_node_name, key


def nothing_is_left(world):
    """Deletes everything, then searches all that the engine can reach for a pod."""
    for stored in list(world.server.stored.values()):
        for manifest in list(stored.values()):
            world.delete(manifest)
    world.rest()
    engine, nodes = world.engine, world.engine.cluster.nodes
    assert engine.next_deadline is None
    assert not any((engine._tasks, engine._queue.parking, engine.cluster.tallies, nodes.row_of, nodes.labels))
    assert not any(column.any() for column in (*nodes.requested.values(), *nodes.allocatable.values()))
    seen, frontier = {id(world)}, [engine]
    while frontier:
        holder = frontier.pop()
        for held in gc.get_referents(holder):
            assert not isinstance(held, PodInfo | QueuedPod), f"{holder!r:.300} still holds a pod"
            if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType):
                seen.add(id(held))
                frontier.append(held)


def answers(engine, pods=None):
    """By node name, the columns, and each pod's feasible nodes and scores as the engine's caches give them."""
    cluster, profile = engine.cluster, engine.profiles["default-scheduler"]
    names = sorted(node.name for node in cluster.nodes.objects if node)
    nodes = Nodes(cluster, np.array([cluster.nodes.row_of[name] for name in names], np.int64))
    found = {"names": names, "cordoned": nodes.unschedulable.tolist()}
    for resource in ("cpu", "memory", "pods"):
        columns = (nodes.allocatable(resource), nodes.requested(resource), nodes.non_zero_requested(resource))
        found[resource] = [column.tolist() for column in columns]
    for key in (ZONE, HOSTNAME):
        found[key] = nodes.label(key).tolist()
    for key, pod in (pods or engine.known(Pod)).items():
        if names and key not in cluster.pods.placed:
            info = cluster.shapes.parse(pod)
            fits = feasible(profile, info)[nodes.index]
            assert fits.tolist() == diagnose(profile, info).feasible[nodes.index].tolist(), key
            scores = weighted_scores(profile, info, Nodes(cluster, nodes.rows[fits])) if fits.any() else ()
            found[key] = fits.tolist(), {name: np.broadcast_to(s, fits.sum()).tolist() for name, s in scores}
    return found


def caches_are_fresh(world):
    """Compares with an engine that has only ever seen the present."""
    engine, fresh = world.engine, world.new_engine()
    claiming = any(pod.spec.volumes or pod.spec.resource_claims for pod in engine.known(Pod).values())
    if (claiming or "shared devices" in world.names) and (
        any(pending.state in ASSUMED for pending in engine.pending_pods()) or not world.at_rest
    ):
        return  # volumes and devices promised to a pod that is being bound are known to this engine alone
    if engine.cluster.listener(Ledger).abandoned():
        return  # and so are the devices of a write that timed out
    for kind, manifests in world.server.told.items():
        for manifest in manifests.values() if kind != "Pod" else ():
            (fresh.cluster.set_node if kind == "Node" else fresh.cluster.put)(decoded(manifest))
    for manifest, where in world.placed():
        fresh.cluster.place(fresh.cluster.shapes.parse(decoded(manifest)), where)
    for key, nomination in engine.cluster.pods.nominated.items():
        fresh.cluster.nominate(fresh.cluster.shapes.parse(decoded(world.server.told["Pod"][key])), nomination.node)
    assert answers(engine) == answers(fresh, engine.known(Pod))


def lists_equal_single_objects(world):
    """Of two new engines that are told the present, in the two ways."""
    listed, single, told = world.new_engine(), world.new_engine(), world.server.told
    for kind in sorted(told, key="Pod".__eq__):
        objects = [decoded(manifest) for manifest in told[kind].values()]
        for own in dict.fromkeys(map(type, objects)):
            listed.handle(Listed(own, [found for found in objects if type(found) is own]))
        for found in sorted(objects, key=lambda found: kind == "Pod" and not found.spec.node_name):
            single.handle(Applied(found))
    listed.validate()
    assert answers(listed) == answers(single)
    assert listed.take_changed_groups() == single.take_changed_groups()
    for _ in range(3):
        assert repr(listed.step()) == repr(single.step())


def trials_leave_no_trace(world):
    engine, r = world.engine, Random(len(world.story))

    def state():
        pods = engine.cluster.pods
        placements = [{key: (p.pod, p.node) for key, p in table.items()} for table in (pods.placed, pods.nominated)]
        objects = {kind: dict(engine.cluster.all(kind)) for kind in KINDS.values()}
        queue = engine.pending_pods()
        return answers(engine), placements, objects, queue, dict(world.doorman.holds), engine.idle

    before = state()
    _meddle(world, r, commit=False, depth=1)
    assert state() == before


def _meddle(world, r, *, commit, depth):
    cluster = world.engine.cluster
    with cluster.trial() as trial:
        for _ in range(4):
            name, pods = r.choice(NODES), [cluster.shapes.parse(pod) for pod in world.engine.known(Pod).values()]
            pod = r.choice(pods) if pods else None
            match r.randrange(7):
                case 0:
                    cluster.set_node(decoded(node(name, labels={ZONE: r.choice(["east", "north"])})))
                case 1:
                    cluster.remove_node(name)
                case 2 if depth:
                    _meddle(world, r, commit=r.random() < 0.5, depth=depth - 1)
                case 3 if pod:
                    cluster.remove_pod(pod.key)
                case 4 if pod:
                    cluster.nominate(pod, name)
                case _ if pod and pod.uid not in world.doorman.holds and not pod.spec.node_name:
                    cycle.try_place(world.profile, pod, r)
        answers(world.engine)  # so that the caches have seen the changed cluster
        if commit:
            trial.commit()
