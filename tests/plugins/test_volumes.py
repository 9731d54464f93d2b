"""Stories of claims and volumes. No controller runs, so each test binds claims itself."""

import pytest

from moorage.engine.inputs import Availability
from moorage.objects.storage import CSIStorageCapacity, PersistentVolume, StorageClass
from moorage.objects.volumes import SELECTED_NODE, PersistentVolumeClaim
from moorage.testing import Scheduler, node, pod

DRIVER = "disk.example.com"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
NO_VOLUME = "didn't find available persistent volumes to bind"


def manifest(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def storage_class(provisioner="kubernetes.io/no-provisioner"):
    return manifest("StorageClass", "late", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def claim(name, size="1Gi", mode="ReadWriteOnce"):
    spec = {"storageClassName": "late", "accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return manifest("PersistentVolumeClaim", name, spec=spec)


def volume(name, size="1Gi"):
    spec = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    return manifest("PersistentVolume", name, spec=spec, status={"phase": "Available"})


def bound(name, mode="ReadWriteOnce"):
    used = claim(name, mode=mode)
    used["metadata"]["annotations"], used["spec"]["volumeName"] = BOUND, name
    return used, volume(name)


def user(name, *claims, **spec):
    return pod(name, volumes=[{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims], **spec)


def capacity(on, **sizes):
    where = {"matchLabels": {"kubernetes.io/hostname": on}}
    return manifest("CSIStorageCapacity", on, storageClassName="late", nodeTopology=where, **sizes)


def complete(scheduler, name, volume_name):
    patch = {"metadata": {"annotations": BOUND}, "spec": {"volumeName": volume_name}}
    scheduler.patch("PersistentVolumeClaim", name, patch)


def owner_of(scheduler, name):
    return scheduler.get("PersistentVolume", name)["spec"].get("claimRef", {}).get("name")


def selected_node(scheduler, name):
    return scheduler.get("PersistentVolumeClaim", name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


@pytest.fixture
def s():
    scheduler = Scheduler()
    scheduler.apply(node("n"))
    return scheduler


def test_a_pod_takes_the_smallest_volume_and_is_bound_after_its_claim(s):
    s.apply(storage_class(), volume("tiny", "1Mi"), volume("snug", "2Gi"), volume("vast", "9Gi"), claim("c"))
    s.apply(user("p", "c"))
    assert [owner_of(s, name) for name in ("tiny", "snug", "vast")] == [None, "c", None]
    assert s.node_of("p") is None
    complete(s, "c", "snug")
    assert s.node_of("p") == "n"


def test_two_pods_never_get_one_volume_and_a_withdrawn_promise_frees_it(s):
    s.hold("Patch")
    s.apply(storage_class(), volume("only"), claim("a"), claim("b"), user("first", "a"), user("second", "b"))
    assert NO_VOLUME in s.why_pending("second")
    s.delete("Pod", "first")
    s.fail("Patch", code=409)
    s.release()
    assert owner_of(s, "only") == "b"


def test_two_claims_of_one_pod_need_two_volumes(s):
    s.apply(storage_class(), volume("v1"), claim("a"), claim("b"), user("p", "a", "b"))
    assert NO_VOLUME in s.why_pending("p")
    s.apply(volume("v2"))
    assert {owner_of(s, "v1"), owner_of(s, "v2")} == {"a", "b"}


def test_pods_that_share_a_claim_write_it_once_and_follow_it(s):
    s.apply(node("m"), storage_class(DRIVER), claim("c"))
    s.hold("Patch")
    s.apply(user("first", "c"), user("second", "c"))
    s.release()
    s.apply(volume("made"))
    complete(s, "c", "made")
    assert s.node_of("first") == s.node_of("second") == selected_node(s, "c")
    assert len(s.writes("Patch")) == 1


def test_a_pod_may_share_a_claim_whose_first_user_is_still_being_bound(s):
    s.hold("BindPod")
    s.apply(storage_class(), volume("v1"), claim("a"), claim("b"), user("first", "a"))
    complete(s, "a", "v1")
    s.apply(volume("v2"), user("second", "a", "b"))
    s.release()
    complete(s, "b", "v2")
    assert (s.node_of("second"), s.errors) == ("n", [])


def test_provisioning_that_fails_or_takes_too_long_is_tried_again(s):
    s.apply(storage_class(DRIVER), claim("c"), user("p", "c"))
    s.patch("PersistentVolumeClaim", "c", {"metadata": {"resourceVersion": "2", "annotations": {SELECTED_NODE: None}}})
    assert 'provisioning failed for PVC "c"' in s.why_pending("p")
    s.advance(1)
    assert selected_node(s, "c") == "n"
    s.advance(600)
    assert s.why_pending("p") == 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'


def test_an_ephemeral_volume_waits_for_a_claim_that_its_pod_owns(s):
    s.apply(storage_class(DRIVER), pod("p", volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {}}}]))
    assert 'ephemeral volume controller to create the persistentvolumeclaim "p-tmp"' in s.why_pending("p")
    s.apply(claim("p-tmp"))
    assert "pod is not owner" in s.why_pending("p")
    owner = {"kind": "Pod", "name": "p", "uid": s.get("Pod", "p")["metadata"]["uid"], "controller": True}
    s.patch("PersistentVolumeClaim", "p-tmp", {"metadata": {"ownerReferences": [owner]}})
    assert selected_node(s, "p-tmp") == "n"


def test_a_volume_is_provisioned_only_where_capacity_is_reported(s):
    s.apply(node("m"), storage_class(DRIVER), manifest("CSIDriver", DRIVER, spec={"storageCapacity": True}))
    s.apply(capacity("n", capacity="100Gi", maximumVolumeSize="4Gi"), claim("c", "5Gi"), user("p", "c"))
    assert "2 node(s) did not have enough free storage" in s.why_pending("p")
    s.apply(capacity("m", capacity="5Gi"))
    assert selected_node(s, "c") == "m"


def test_a_volume_counts_against_the_limit_until_it_is_detached(s):
    limit = manifest("CSINode", "n", spec={"drivers": [{"name": DRIVER, "allocatable": {"count": 1}}]})
    attached = {"attacher": DRIVER, "nodeName": "n", "source": {"persistentVolumeName": "old"}}
    s.apply(limit, *bound("old"), *bound("new"), manifest("VolumeAttachment", "old", spec=attached))
    s.apply(user("leaver", "old", nodeName="n"), user("sharer", "old"), user("p", "new"))
    assert s.node_of("sharer") == "n"
    s.delete("Pod", "leaver", "sharer")
    assert "exceed max volume count" in s.why_pending("p")
    s.delete("VolumeAttachment", "old")
    assert s.node_of("p") == "n"


def test_a_read_write_once_pod_claim_has_one_user_who_can_be_preempted(s):
    s.apply(node("m"), *bound("c", "ReadWriteOncePod"), user("first", "c"), user("second", "c"))
    assert "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod" in s.why_pending("second")
    s.apply(user("urgent", "c", priority=10))
    assert (s.get("Pod", "first"), s.node_of("second")) == (None, None)
    assert s.node_of("urgent")


@pytest.mark.parametrize("kind", [PersistentVolumeClaim, PersistentVolume, StorageClass])
def test_a_pod_that_needs_an_unreadable_kind_says_so_and_wakes_when_it_can_be_read(s, kind):
    s.engine.handle(Availability(kind, "forbidden"))
    s.apply(storage_class(DRIVER), claim("c"), user("p", "c"), pod("plain"))
    assert f"{kind.api.plural} cannot be read: forbidden" in s.why_pending("p")
    assert s.node_of("plain") == "n"
    s.engine.handle(Availability(kind, None))
    s.advance(0)
    assert selected_node(s, "c") == "n"


def test_a_bound_claim_needs_no_storage_class(s):
    s.engine.handle(Availability(StorageClass, "forbidden"))
    s.apply(*bound("c"), user("p", "c"))
    assert s.node_of("p") == "n"


def test_capacity_that_cannot_be_read_is_not_checked(s):
    s.engine.handle(Availability(CSIStorageCapacity, "no such API", True))
    s.apply(storage_class(DRIVER), manifest("CSIDriver", DRIVER, spec={"storageCapacity": True}))
    s.apply(claim("c"), user("p", "c"))
    assert selected_node(s, "c") == "n"
