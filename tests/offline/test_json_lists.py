"""The quick ways of reading JSON give what the plain way gives, for sound files and for damaged ones."""

import json
import random

import pytest

from bench.fat_cluster import FatCluster
from harness import manifests
from moorage.cluster.shape import Shapes
from moorage.errors import InputError
from moorage.files import json_lists, source
from moorage.files.inputs import File
from moorage.objects.inventory import Inventory
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.pod_security import ENFORCE, FAILED_CHECKS
from moorage.objects.podgroup import VOLCANO_GROUP

ITEMS = list(FatCluster(3).objects())
LAYOUTS = {
    "kubectl": lambda items: json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4),
    "jq": lambda items: json.dumps({"kind": "List", "items": items}, indent=2, ensure_ascii=False),
    "windows": lambda items: json.dumps({"kind": "List", "items": items}, indent=1).replace("\n", "\r\n"),
    "flat": lambda items: json.dumps({"kind": "List", "items": items}, indent=0),
    "snapshot": lambda items: '{"kind":"List","items":[\n' + ",\n".join(map(json.dumps, items)) + "\n]}\n",
}


def read(path, *, piecemeal):
    inventory = Inventory()
    reader = source.Source(inventory, "f")
    try:
        reader.read(File("f", path.read_bytes, path=path if piecemeal else None))
    except InputError as error:
        return str(error)
    return reader.objects, reader.reviews, inventory.warnings, inventory.listed, dict(inventory.pod_manifests)


@pytest.mark.parametrize("layout", ["kubectl", "jq", "windows", "snapshot"])
def test_a_list_is_never_read_whole(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lists, "BLOCK", 3000)
    guarded = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "uid": "é"}}
    guarded["metadata"]["labels"] = {ENFORCE: "restricted"}
    (path := tmp_path / "f").write_bytes(LAYOUTS[layout]([guarded, *ITEMS]).encode())
    reader = source.Source(Inventory(), "f")

    reader.read(File("f", pytest.fail, path=path))

    assert reader.objects == read(path, piecemeal=False)[0]
    assert any(FAILED_CHECKS in found.metadata.annotations for found in reader.objects if found.api.plural == "pods")


@pytest.mark.parametrize("seed", range(60))
def test_an_unusual_list_reads_as_it_does_whole(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(json_lists, "BLOCK", chance.choice([200, 5000, 1 << 18]))
    odd = [{"kind": "Node", "metadata": {"name": "n"}}, manifests.pod("***HIDDEN***"), None, {"apiVersion": "v1"}]
    items = [ITEMS[0], *chance.sample(ITEMS, 5), *chance.sample(odd, chance.randrange(2))]
    data = chance.choice(list(LAYOUTS.values()))(items).encode()
    at = chance.randrange(len(data))
    changed = [data, data + data, data[:at], *(data[:at] + bad + data[at:] for bad in (b"\xff", b"]", b'"'))]
    (path := tmp_path / "f").write_bytes(changed[seed % len(changed)])

    assert read(path, piecemeal=True) == read(path, piecemeal=False)


def test_siblings_that_share_parts_keep_what_sets_them_apart(tmp_path):
    first = next(item for item in ITEMS if item["kind"] == "Pod" and "front" in item["metadata"]["name"])
    resized = [{"name": "server", "resources": {"requests": {"cpu": "3"}}}]
    differences = [
        {},
        {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
        {"metadata": {"annotations": {VOLCANO_GROUP: "g"}}},
        {"metadata": {"namespace": "other"}},
        {"spec": {"priority": 5}},
        {"status": {"containerStatuses": resized}},
        {"status": {"resources": {"requests": {"cpu": "2"}}}},
        {"status": {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}},
    ]
    changed = [first | {part: first[part] | more for part, more in each.items()} for each in differences]
    (path := tmp_path / "f").write_text(LAYOUTS["kubectl"]([pod for other in changed for pod in (first, other)]))
    pods, shapes = read(path, piecemeal=True)[0], Shapes(KubernetesRelease())

    assert pods == read(path, piecemeal=False)[0]
    assert pods[0].spec.containers is pods[1].spec.containers
    assert [pod.shape for pod in shapes.parse_all(pods)] == [shapes.parse(pod).shape for pod in pods]


def test_a_fault_among_many_sound_manifests_is_found(tmp_path, monkeypatch):
    sound = [make(f"a{i}") for i in range(70) for make in (manifests.node, manifests.pod)]
    sound += [manifests.pod(f"b{i}", labels={"a": str(i)}, nodeName=f"a{i}") for i in range(3)]
    sound += [
        manifests.pod("c0", namespace="b"),
        manifests.pod("c1", "2"),
        manifests.node("c2", unschedulable=True),
    ]
    faulty = [
        *(make(name) for make in (manifests.node, manifests.pod) for name in ("Upper", "a-", "a-.b")),
        *(make("b", misspelt=1) for make in (manifests.node, manifests.pod)),
        manifests.pod("c", namespace="a.b"),
        manifests.pod("d", terminationGracePeriodSeconds="0"),
        manifests.pod("e", containers=[{"name": "main", "image": ""}]),
        manifests.pod("f", containers=[{"name": "Main"}]),
        manifests.pod("g", resources={"requests": {"cpu": 1}}),
        manifests.pod("h") | {"apiVersion": ""},
        manifests.node("h", nodeName="a1"),
        manifests.pod("i") | {"extra": 1},
    ]
    (path := tmp_path / "f").write_text(json.dumps({"kind": "List", "items": sound + faulty}))

    quickly = read(path, piecemeal=False)
    monkeypatch.setattr(source, "is_plainly_sound", lambda *_: False)

    assert quickly == read(path, piecemeal=False)
    assert len(quickly[1]) == len(faulty)


@pytest.mark.parametrize("nested", [False, True])
def test_an_unusual_namespace_restricts_its_pods_too(nested, tmp_path):
    metadata = {"name": "default", "uid": "u", "labels": {ENFORCE: "restricted"}, "annotations": None}
    guarded = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    first = {"apiVersion": "v1", "kind": "List", "items": [guarded]} if nested else guarded
    pod = next(item for item in ITEMS if item["kind"] == "Pod" and item["metadata"]["namespace"] == "default")
    (path := tmp_path / "f").write_text(LAYOUTS["kubectl"]([first, pod]))

    assert FAILED_CHECKS in read(path, piecemeal=True)[0][-1].metadata.annotations


@pytest.mark.parametrize("piecemeal", [False, True])
@pytest.mark.parametrize("before", [0, 70])
def test_the_last_kind_of_a_manifest_holds(before, piecemeal, tmp_path):
    twice = {"apiVersion": "v1", "kind": "Node", "KIND": "Namespace", "metadata": {"name": "a"}}
    text = LAYOUTS["kubectl"]([*(manifests.node(f"n{i}") for i in range(before)), twice])
    (path := tmp_path / "f").write_text(text.replace("KIND", "kind"))

    assert type(read(path, piecemeal=piecemeal)[0][-1]).__name__ == "Namespace"
