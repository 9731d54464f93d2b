"""`python -m harness.rerecord OLD.jsonl.gz NEW.jsonl.gz`: asks the real kube-scheduler a recording's questions again.

Use it after moving to another Kubernetes release, or after adding a cluster or a probe's manifest by hand.
Each probe meets its cluster alone. An extender that refuses nothing reveals the feasible nodes, the scheduler's
log the scores, and the pod's status the message and the nomination.
"""

import argparse
import contextlib
import gzip
import itertools
import json
import re
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness.client import ApiError, Client, Json, until
from harness.plane import ControlPlane

_SCORE = re.compile(
    r'"(?:Plugin scored node|Calculated node\'s final score) for pod".* pod="(?P<pod>\S+)"'
    r'(?: plugin="(?P<plugin>\w+)")? node="(?P<node>\S+)" score=(?P<score>\d+)'
)
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_CHANGED_BY_SCHEDULING = ("Pod", "ResourceClaim", "PersistentVolume", "PersistentVolumeClaim")
_SETTLE_SECONDS = 0.3  # for the scheduler's watches to catch up, which nothing reports


@contextlib.contextmanager
def witness(feasible: dict[str, list[str]]) -> Iterator[Json]:
    """An extender that notes, by pod UID, the nodes that it is first asked about."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            feasible.setdefault(question["Pod"]["metadata"]["uid"], sorted(question["NodeNames"]))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps({"NodeNames": question["NodeNames"]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter", "nodeCacheCapable": True}
        server.shutdown()


def key(obj: Json) -> str:
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def address(api: Client, obj: Json) -> str:
    return api.path(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))


def unmerged(part: Json) -> Json:
    """A JSON object hook: takes out of a selector what the server added for matchLabelKeys, which it refuses twice."""
    keys = [*part.get("matchLabelKeys", ()), *part.get("mismatchLabelKeys", ())]
    if keys and (selector := part.get("labelSelector")):
        selector["matchExpressions"] = [e for e in selector.get("matchExpressions", ()) if e["key"] not in keys]
    return part


def install(api: Client, obj: Json) -> Json:
    """Creates a recorded object, terminating if it was, and returns it as stored."""
    meta = {name: value for name, value in obj["metadata"].items() if name not in _SET_BY_SERVER}
    if obj["kind"] == "Namespace" and meta["name"] in {n["metadata"]["name"] for n in api.items("Namespace")}:
        return api.call("PATCH", address(api, obj), {"metadata": meta})
    manifest = json.loads(json.dumps(obj | {"metadata": meta}), object_hook=unmerged)
    until(lambda: api.create(manifest), f"admission of {key(obj)}")
    if "deletionTimestamp" in obj["metadata"]:
        api.call("DELETE", address(api, obj))
    return api.call("GET", address(api, obj))


def uninstall(api: Client, obj: Json) -> None:
    with contextlib.suppress(ApiError):
        api.call("PATCH", address(api, obj), {"metadata": {"finalizers": None}})
        api.call("DELETE", f"{address(api, obj)}?gracePeriodSeconds=0")


def ask(api: Client, manifest: Json, objects: list[Json], feasible: dict[str, list[str]]) -> Json:
    versions = {(kind, key(o)): o["metadata"] for kind in _CHANGED_BY_SCHEDULING for o in api.items(kind)}
    stored = api.create(manifest)
    uid = stored["metadata"]["uid"]

    def status() -> Json:
        return api.call("GET", address(api, stored))["status"]

    until(lambda: uid in feasible or status().get("conditions"), f"a decision on {key(stored)}")
    time.sleep(_SETTLE_SECONDS)
    probe, outcome = {"manifest": manifest, "pod": stored, "feasible": feasible.get(uid, [])}, status()
    uninstall(api, stored)
    now = {(kind, key(o)): o["metadata"] for kind in _CHANGED_BY_SCHEDULING for o in api.items(kind)}
    touched = [o for o in objects if versions.get((o["kind"], key(o))) != now.get((o["kind"], key(o)))]
    victims = [o for o in touched if o["kind"] == "Pod" and o["spec"].get("nodeName")]
    if not probe["feasible"]:
        probe["message"] = outcome["conditions"][0]["message"]
        if node := outcome.get("nominatedNodeName"):
            probe["preemption"] = {"node": node, "victims": sorted(map(key, victims))}
    for obj in victims + [o for o in touched if o["kind"] != "Pod"]:
        uninstall(api, obj)
        install(api, obj)
    time.sleep(_SETTLE_SECONDS + bool(manifest["spec"].get("volumes")))  # a wait for volumes polls each second
    return probe


def record(plane: ControlPlane, case: Json) -> Json:
    api, feasible = plane.api, {}
    objects = [install(api, obj) for obj in case["objects"]]
    with witness(feasible) as extender:
        config = (case["config"] or {}) | {"extenders": [extender]}
        scheduler = plane.kube_scheduler("--vmodule=schedule_one=10", config=config)
        time.sleep(5 * _SETTLE_SECONDS)
        probes = {key(p["pod"]): ask(api, p["manifest"], objects, feasible) for p in case["probes"]}
        scheduler.stop()
    for line in _SCORE.finditer(scheduler.log()):
        probe, node, score = probes[line["pod"]], line["node"], int(line["score"])
        if line["plugin"]:
            probe.setdefault("scores", {}).setdefault(node, {}).setdefault(line["plugin"], score)
        else:
            probe.setdefault("totals", {}).setdefault(node, score)
    plane.reset()
    for obj in (*objects, *(probe["pod"] for probe in probes.values())):
        obj["metadata"].pop("managedFields", None)
    return case | {"objects": objects, "probes": list(probes.values())}


def main() -> None:
    parser = argparse.ArgumentParser("python -m harness.rerecord", description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--clusters", type=int, help="only the first so many")
    options = parser.parse_args()
    with gzip.open(options.old) as lines:
        cases = [json.loads(line) for line in itertools.islice(lines, options.clusters)]
    with ControlPlane() as plane:
        recorded = [record(plane, case) for case in cases]
    with gzip.open(options.new, "wt") as file:
        file.writelines(json.dumps(case, separators=(",", ":")) + "\n" for case in recorded)
    for old, new in zip(cases, recorded, strict=True):
        for before, after in zip(old["probes"], new["probes"], strict=True):
            if fields := [name for name in sorted({*before, *after} - {"pod"}) if before.get(name) != after.get(name)]:
                print(f"{old['name']} {key(before['pod'])}: {', '.join(fields)} changed")


if __name__ == "__main__":
    main()
