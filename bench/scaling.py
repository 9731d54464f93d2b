"""How the engine's cost grows. Each case runs in a process of its own: `python -m bench.scaling CASE SIZE`."""

import gc
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench import workloads
from harness import manifests
from harness.client import Json
from moorage import api
from moorage.assemble import build_engine
from moorage.framework.config import API_VERSION, KIND, default_configuration, parse_configuration
from moorage.objects.kinds import KINDS
from moorage.objects.meta import KubeObject
from moorage.objects.podgroup import GROUP_LABEL
from moorage.plugins.elastic_quota import ElasticQuota
from moorage.simulation.driver import OfflineDriver

Figures = dict[str, float]


def measure(case: str, size: int) -> Figures:
    argv = [sys.executable, "-m", "bench.scaling", case, str(size)]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)


def decode(document: Json) -> KubeObject:
    return msgspec.convert(document, KINDS[document["kind"]])


def loaded(documents: Iterable[Json]) -> OfflineDriver:
    driver = OfflineDriver(build_engine(default_configuration()))
    for document in documents:
        driver.store.put(decode(document))
    driver.settle()
    gc.collect()
    gc.freeze()  # as both the live and the offline commands do
    return driver


def resident_mib() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cpu_to_schedule(driver: OfflineDriver, objects: list[KubeObject]) -> float:
    started = time.process_time()
    for item in objects:
        driver.store.put(item)
    driver.settle()
    seconds = time.process_time() - started
    if left := len(driver.engine.pending_pods()):
        raise SystemExit(f"{left} pods stayed pending")
    return seconds


def schedule(workload: workloads.Workload) -> Figures:
    before = resident_mib()
    driver = loaded(workload.existing)
    seconds = cpu_to_schedule(driver, [decode(pod) for pod in workload.pending])
    return {"us_per_pod": seconds * 1e6 / len(workload.pending), "mib": resident_mib() - before}


def parked(size: int, waiting: int) -> Figures:
    """Fresh pods arrive one by one, and a node reports its status before each."""
    nodes = workloads.nodes(size)
    stuck = [workloads.pod(f"stuck-{i}", cpu=f"{5000 + i}m") for i in range(waiting)]
    driver = loaded(nodes + stuck)
    for node in nodes:
        node["metadata"]["resourceVersion"] = "2"
        node["status"]["conditions"].append({"type": "MemoryPressure", "status": "False"})
        node["status"]["images"] = [{"names": ["other:1"], "sizeBytes": 1 << 20}]
    arrivals = [(decode(node), decode(workloads.pod(f"new-{i}"))) for i, node in enumerate(nodes)]
    started = time.process_time()
    for node, pod in arrivals:
        driver.store.put(node)
        driver.store.put(pod)
        driver.settle()
    seconds = time.process_time() - started
    if len(driver.engine.pending_pods()) != waiting:
        raise SystemExit("some fresh pods stayed pending")
    return {"us_per_pod": seconds * 1e6 / size}


def churn(size: int) -> Figures:
    """Jobs of ten pods, each with its own labels and selector, come and go: 200 pods per node in all."""
    driver, figures, total = loaded(workloads.nodes(size)), {}, 200 * size
    running: list[list[KubeObject]] = []
    for job in range(total // 10):
        own = {"job": f"j{job}"}
        first = decode(workloads.pod("", own, f"{100 + job % 400}m", **workloads.preferred("podAntiAffinity", own)))
        running.append([replace(first, metadata=replace(first.metadata, name=f"j{job}-{i}")) for i in range(10)])
        cpu_to_schedule(driver, running[-1])
        for pod in running.pop(0) if len(running) > 100 else ():
            driver.store.delete(pod)
        if job == total // 100:
            figures["mib_at_a_tenth"] = resident_mib()
    return figures | {"mib_at_the_end": resident_mib()}


def gang(size: int, *, together: bool) -> Figures:
    """A fifth as many pods as nodes, as one gang or singly."""
    labels = {GROUP_LABEL: "job"} if together else {}
    group = {"kind": "PodGroup", "metadata": {"name": "job", "namespace": "default"}, "spec": {"minMember": size // 5}}
    members = [workloads.pod(f"job-{i}", labels, "1") for i in range(size // 5)]
    return schedule(workloads.Workload([*workloads.nodes(size), group], members))


def with_room(workload: workloads.Workload) -> workloads.Workload:
    """The same pods on larger nodes, so that nobody is preempted."""
    for node in (document for document in workload.existing if document["kind"] == "Node"):
        node["status"]["allocatable"] |= {"cpu": "8", "memory": "64Gi"}
    return workload


def fragmented(size: int, *, from_empty: bool) -> Figures:
    """Loads the cluster and plans room for its gang; or loads it with every pod pending, and schedules them."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"kind": "List", "items": workloads.fragmented(size, bound=not from_empty)}, file)
        file.flush()
        started = time.process_time()
        placed = (api.simulate if from_empty else api.reschedule)(file.name).placed
        seconds = time.process_time() - started
    if len(placed) < size // 5:
        raise SystemExit(f"only {len(placed)} pods were placed")
    return {"seconds": seconds}


def teams(size: int, *, quotas: bool) -> Figures:
    """A hundred teams submit twice as many pods as there are nodes, and half of them fit."""
    plugins = {"multiPoint": {"enabled": [{"name": "ElasticQuota"}], "disabled": [{"name": "PrioritySort"}]}}
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [{"plugins": plugins} if quotas else {}]}
    driver = OfflineDriver(build_engine(parse_configuration(document)))
    for i in range(size):
        driver.store.put(decode(manifests.node(workloads.node_name(i), "4", "16Gi")))
    for i in range(100 if quotas else 0):
        spec = {"min": {"cpu": 4 * size // 100}, "max": {"cpu": 12 * size // 100}}
        driver.store.put(msgspec.convert({"metadata": {"name": "q", "namespace": f"t{i}"}, "spec": spec}, ElasticQuota))
    pods = [decode(workloads.pod(f"p{i}", cpu="4")) for i in range(2 * size)]
    owners = (i % 100 if i < size // 2 else i % 75 for i in range(len(pods)))  # a quarter lend to the rest
    pods = [replace(p, metadata=replace(p.metadata, namespace=f"t{i}")) for p, i in zip(pods, owners, strict=True)]
    gc.collect()
    gc.freeze()
    started = time.process_time()
    for pod in pods:
        driver.store.put(pod)
    driver.settle()
    seconds = time.process_time() - started
    if len(driver.engine.pending_pods()) != size:
        raise SystemExit("the cluster is not full")
    return {"us_per_pod": seconds * 1e6 / len(pods)}


CASES = {
    "quotas": lambda size: teams(size, quotas=True),
    "no-quotas": lambda size: teams(size, quotas=False),
    "preempt": lambda size: schedule(workloads.budgeted(size, alike=False)),
    "with-room": lambda size: schedule(with_room(workloads.budgeted(size, alike=False))),
    "mixed": lambda size: schedule(workloads.mixed(size)),
    "crowded": lambda size: schedule(workloads.mixed(size, apps=size, running=30 * size, always_select=True)),
    "none-parked": lambda size: parked(size, 0),
    "parked": lambda size: parked(size, 2 * size),
    "churn": churn,
    "gang": lambda size: gang(size, together=True),
    "singles": lambda size: gang(size, together=False),
    "make-room": lambda size: fragmented(size, from_empty=False),
    "from-empty": lambda size: fragmented(size, from_empty=True),
}

if __name__ == "__main__":
    print(json.dumps(CASES[sys.argv[1]](int(sys.argv[2]))))
