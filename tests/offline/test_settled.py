"""Workloads that nothing touches are read more briefly, unless the cluster is saved. No answer may show it."""

import copy
import json

import pytest

from bench.fat_cluster import FatCluster
from moorage import api
from moorage.api.reading import load_simulated
from moorage.errors import InputError
from moorage.files.limits import MAX_ENTRIES
from moorage.objects.workloads import TEMPLATE_DIGEST, Deployment, ReplicaSet, template_digest
from moorage.simulation.kubectl.changes import Changes
from tests.offline.builders import SAMPLES

DUMP = json.loads((SAMPLES / "cluster.json").read_text())["items"]


def named(items, kind, name):
    return next(item for item in items if (item["kind"], item["metadata"]["name"]) == (kind, name))


def edited(change):
    items = copy.deepcopy(DUMP)
    change(named(items, "Deployment", "checkout")["spec"]["template"], items)
    return items


def restrict(_, items):
    named(items, "Namespace", "shop")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted"


EDITS = {
    "none": lambda template, _: None,
    "unread field": lambda template, _: template["spec"]["containers"][0].update(args=["--new"]),
    "annotation": lambda template, _: template["metadata"].update(annotations={"checksum": "1"}),
    "default left out": lambda template, _: template["spec"].pop("dnsPolicy"),
    "pod security": restrict,
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_answer_is_that_of_the_whole_cluster(write, tmp_path, edit):
    paths, changes = write(edited(EDITS[edit])), {"drain": ["gen-a1"], "scale": {"shop/Deployment/checkout": 5}}
    brief = api.simulate(paths, delete_emptydir_data=True, force=True, **changes)
    assert brief == api.simulate(paths, delete_emptydir_data=True, force=True, save=tmp_path / "saved.json", **changes)
    rolls = any(workload.rollout for workload in brief.workloads if workload.owner == "shop/Deployment/checkout")
    assert rolls == (edit in ("unread field", "annotation"))


@pytest.mark.parametrize("name", ["cluster.json", "cluster.yaml"])
def test_only_untouched_deployments_are_spared(write, name):
    manifest = named(copy.deepcopy(DUMP), "Deployment", "checkout")
    manifest["metadata"] = {"name": "checkout", "namespace": "shop"}
    inventory = api.read([SAMPLES / name, *write([manifest])], {}, whole=False)
    digests = {found.key: template_digest(found) for found in inventory.sources[0] if type(found) is Deployment}
    assert digests["shop/storefront"] == "now"
    assert digests["shop/checkout"] == template_digest(inventory.sources[1][0])


def revision_of(items, name):
    return next(i for i in items if i["kind"] == "ControllerRevision" and i["metadata"]["name"].startswith(name))


def another_revision(items, name, *, later, args=None, api_version="apps/v1"):
    other = copy.deepcopy(revision_of(items, name))
    other["revision"] += 1 if later else -1
    other["metadata"] |= {"name": f"{name}-other", "uid": "other", "labels": {"controller-revision-hash": "other"}}
    other["metadata"]["ownerReferences"][0]["apiVersion"] = api_version
    if args:
        other["data"]["spec"]["template"]["spec"]["containers"][0]["args"] = args
    items.append(other)


def change_template(items, kind, name):
    named(items, kind, name)["spec"]["template"]["spec"]["containers"][0]["args"] = ["--new"]


def stale_copy(items, _, name):
    revision = revision_of(items, name)
    items.append(copy.deepcopy(revision))
    another_revision(items, name, later=True, args=["--bad"])
    revision["revision"] += 2


HISTORIES = {  # each with whether the workload is spared
    "one revision": (lambda items, kind, name: None, True),
    "an earlier one": (lambda items, _, name: another_revision(items, name, later=False, args=["--old"]), True),
    "an earlier one, alike": (lambda items, _, name: another_revision(items, name, later=False), True),
    "just restarted": (lambda items, _, name: another_revision(items, name, later=True), True),
    "just undone": (lambda items, _, name: another_revision(items, name, later=True, args=["--bad"]), False),
    "also from before an undo": (stale_copy, False),
    "just changed": (change_template, False),
    "a namesake's": (lambda items, _, name: another_revision(items, name, later=True, api_version="x.io/v1"), False),
}


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize(("kind", "name"), [("DaemonSet", "logship"), ("StatefulSet", "ledger-db")])
def test_revisions_give_the_answer_of_the_whole_cluster(tmp_path, kind, name, history):
    items, (change, is_spared) = copy.deepcopy(DUMP), HISTORIES[history]
    change(items, kind, name)
    (path := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}, indent=4))
    (found,) = (f for f in api.read([path], {}, whole=False).sources[0] if (type(f).__name__, f.name) == (kind, name))
    assert (template_digest(found) == "now") == is_spared
    changes = {"drain": ["gen-a1"], "add_nodes": {"gen-b1": 1}, "delete_emptydir_data": True, "force": True}
    assert api.simulate(path, **changes) == api.simulate(path, save=tmp_path / "saved.json", **changes)


def test_a_replica_set_given_twice_gives_the_answer_of_the_whole_cluster(write, tmp_path):
    stale = copy.deepcopy(named(DUMP, "ReplicaSet", "checkout-5cf5cc9d5"))
    stale["spec"]["replicas"] = 0
    paths = write([*DUMP, stale])
    assert api.simulate(paths) == api.simulate(paths, save=tmp_path / "saved.json")


@pytest.mark.parametrize("dump", [json.dumps, "--- !!map\n{}".format], ids=["json", "yaml"])
def test_no_limit_holds_for_the_data_of_another_controllers_revision(tmp_path, dump):
    revision = copy.deepcopy(revision_of(DUMP, "ledger-db"))
    revision["metadata"]["ownerReferences"][0]["apiVersion"] = "x.io/v1"
    revision["data"] = {"spec": {"template": {"spec": {"containers": [{"name": "c"}] * (MAX_ENTRIES + 1)}}}}
    (path := tmp_path / "dump").write_text(dump({"kind": "List", "items": [revision]}))
    assert api.read([path], {}, whole=False).sources == api.read([path], {}).sources


@pytest.mark.parametrize(("kind", "name"), [("Job", "reindex"), ("CronJob", "nightly-export")])
def test_a_job_is_spared_unless_a_manifest_is_applied_over_it(write, kind, name):
    manifest = copy.deepcopy(named(DUMP, kind, name))
    manifest["metadata"] = {"name": name, "namespace": manifest["metadata"]["namespace"]}

    def digests(*more):
        sources = api.read([SAMPLES / "cluster.json", *more], {}, whole=False).sources
        return [template_digest(f) for source in sources for f in source if (type(f).__name__, f.name) == (kind, name)]

    assert digests() == ["now"]
    stored, applied = digests(*write([manifest]))
    assert stored == applied != "now"


@pytest.mark.parametrize(
    ("version", "kind", "is_spared"), [("batch/v1", "CronJob", True), ("jobset.x-k8s.io/v1alpha2", "JobSet", False)]
)
def test_an_operators_job_is_read_whole(write, version, kind, is_spared):
    job = copy.deepcopy(named(DUMP, "Job", "reindex"))
    job["metadata"]["ownerReferences"] = [{"apiVersion": version, "kind": kind, "name": "o", "controller": True}]
    (found,) = api.read(write([job]), {}, whole=False).sources[0]
    assert (found.metadata.annotations[TEMPLATE_DIGEST] == "now") == is_spared


def with_old_replica_sets(write, *more):
    items = list(FatCluster(3).objects())
    old = next(item for item in items if item["kind"] == "ReplicaSet" and not item["spec"]["replicas"])
    return write([*items, *more]), old["metadata"]["name"]


def test_old_replica_sets_are_left_out_unless_one_is_named(write, tmp_path):
    paths, name = with_old_replica_sets(write)
    loaded = load_simulated(paths, {}, Changes(), whole=False)
    assert len(loaded.objects(ReplicaSet)) == len(loaded.objects(Deployment))
    for changes in ({"drain": ["node-00001"]}, {"scale": {"deploy/front": 5}}):
        assert api.simulate(paths, **changes) == api.simulate(paths, save=tmp_path / "saved.json", **changes)
    with pytest.raises(InputError, match="scaled back at once"):
        api.simulate(paths, scale={f"rs/{name}": 1})
    assert api.explain(paths, pods=f"default/ReplicaSet/{name}").pods


def test_old_replica_sets_count_towards_a_quota(write):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few", "uid": "few"}}
    paths, _ = with_old_replica_sets(write, quota | {"spec": {"hard": {"count/replicasets.apps": 3}}})
    loaded = load_simulated(paths, {}, Changes(), whole=False)
    assert sum(found.namespace == "default" for found in loaded.objects(ReplicaSet).values()) == 3


def test_a_namesakes_replica_set_is_not_the_deployments(write):
    items = copy.deepcopy(DUMP)
    other = copy.deepcopy(next(i for i in items if i["kind"] == "ReplicaSet" and "checkout" in i["metadata"]["name"]))
    other["metadata"] |= {
        "name": "argo",
        "ownerReferences": [{"kind": "Rollout", "name": "checkout", "controller": True}],
    }
    other["spec"]["replicas"] = 0
    inventories = [api.read(write([*items, other]), {}, whole=whole) for whole in (False, True)]
    assert len({template_digest(inventory.sources[0][-1]) for inventory in inventories}) == 1


@pytest.mark.parametrize(
    ("version", "kind", "field"),
    [
        ("autoscaling/v2", "HorizontalPodAutoscaler", "scaleTargetRef"),
        ("keda.sh/v1alpha1", "ScaledObject", "scaleTargetRef"),
        ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "targetRef"),
    ],
)
def test_an_autoscaler_finds_an_old_replica_set(write, version, kind, field):
    _, name = with_old_replica_sets(write)
    autoscaler = {"apiVersion": version, "kind": kind, "metadata": {"name": "a", "uid": "a"}}
    paths, _ = with_old_replica_sets(write, autoscaler | {"spec": {field: {"kind": "ReplicaSet", "name": name}}})
    assert f"default/{name}" in load_simulated(paths, {}, Changes(), whole=False).objects(ReplicaSet)


@pytest.mark.parametrize("value", ["1e999", "[" * 150 + "]" * 150], ids=["huge", "deep"])
@pytest.mark.parametrize(("kind", "name"), [("Deployment", "checkout"), ("DaemonSet", "logship")])
def test_a_fault_that_is_found_late_names_its_file(tmp_path, kind, name, value):
    items = copy.deepcopy(DUMP)
    named(items, kind, name)["spec"]["template"]["spec"]["unread"] = "VALUE"
    (path := tmp_path / "odd.json").write_text(json.dumps({"kind": "List", "items": items}).replace('"VALUE"', value))
    with pytest.raises(InputError, match=r"odd\.json: .*(out of range|nesting is deeper)"):
        api.read([path], {}, whole=False)
