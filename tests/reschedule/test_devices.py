"""Room for pods that claim devices. Each node has four."""

import copy

from moorage import api
from moorage.objects.meta import HOLD_UNTIL
from moorage.planning.reschedule import planner
from moorage.planning.reschedule.policy import Policy
from tests.offline.builders import manifest, node, stored
from tests.reschedule.builders import CRITICAL, GROUP, REQUIRED, app, gang, moved, on_node, pending, placed, why_not


def wanting(count):
    return {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count}}]}}


def cluster(**users):
    """By node, how many of its devices are each in use by a replica."""
    objects = [manifest("DeviceClass", "gpu", spec={})]
    objects.append(stored(manifest("ResourceClaimTemplate", "one", spec={"spec": wanting(1)})))
    for name in users:
        pool, devices = {"name": name, "resourceSliceCount": 1}, [{"name": f"gpu{i}"} for i in range(4)]
        spec = {"driver": "gpu", "nodeName": name, "pool": pool, "devices": devices}
        objects += [node(name, "16"), manifest("ResourceSlice", name, spec=spec)]
    seats = [(name, f"gpu{i}") for name, count in users.items() for i in range(count)]
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    owner, *pods = copy.deepcopy(app("web", *(name for name, _ in seats), resourceClaims=claims))
    for each, (name, device) in zip(pods, seats, strict=True):
        user = {key: each["metadata"][key] for key in ("name", "uid")}
        results = [{"request": "gpu", "driver": "gpu", "pool": name, "device": device}]
        reach = on_node(name)["affinity"]["nodeAffinity"][REQUIRED]
        status = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
        status["reservedFor"] = [{"resource": "pods", **user}]
        claim = stored(manifest("ResourceClaim", f"{user['name']}-gpu", spec=wanting(1), status=status))
        claim["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "controller": True, **user}]
        each["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": claim["metadata"]["name"]}]}
        objects += [each, claim]
    return [*objects, owner]


def claimant(count, name="big", **spec):
    claim = stored(manifest("ResourceClaim", f"{name}-gpus", spec=wanting(count)))
    return [pending(name, resourceClaims=[{"name": "gpu", "resourceClaimName": f"{name}-gpus"}], **spec), claim]


def test_devices_are_freed_with_the_fewest_moves(reschedule):
    plan = reschedule(cluster(n1=2, n2=3, n3=3), app("plain", "n1"), claimant(4))
    assert sorted(moved(plan)) in ([("web-0", "n1", a), ("web-1", "n1", b)] for a, b in (("n2", "n3"), ("n3", "n2")))
    assert placed(plan) == {"big": "n1"}
    assert len(reschedule(cluster(n1=2, n2=3, n3=3), claimant(3)).moves) == 1


def test_only_a_critical_pod_takes_devices_from_pods_that_fit_nowhere(reschedule):
    assert "fits on no other node" in why_not(reschedule(cluster(n1=4, n2=4), claimant(1)))
    assert "no move would help" in why_not(reschedule(cluster(n1=1, n2=1), claimant(5)))
    plan = reschedule(cluster(n1=4, n2=4), claimant(2, priority=CRITICAL))
    assert [move.to for move in plan.moves] == [None, None] and placed(plan)


def test_devices_are_freed_for_a_gang(reschedule):
    members = [claimant(4, name) for name in ("a", "b")]
    for member, _ in members:
        member["metadata"]["labels"] = {GROUP: "job"}
    plan = reschedule(cluster(n1=1, n2=1, n3=2), gang("job", minimum=2)[0], *members)
    assert [to for _, _, to in moved(plan)] == ["n3", "n3"]
    assert sorted(placed(plan).values()) == ["n1", "n2"]


def test_a_step_still_holds_once_its_node_is_held(write):
    objects = [*cluster(n1=2, n2=3, n3=3), *claimant(4)]
    _, (step,) = planner.plan(api.load(write(objects)), Policy())
    assert list(step.closed) == ["n1"]
    held = next(found for found in objects if found["kind"] == "Node")
    held["metadata"]["annotations"] = {HOLD_UNTIL: "2999-01-01T00:00:00Z"}
    assert set(planner.recheck(api.load(write(objects)), Policy(), step)) == {"default/web-0", "default/web-1"}
