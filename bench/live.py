"""Races a scheduler through a real API server, from its launch to its last binding and event."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bench.workloads import Workload
from harness import Client, ControlPlane, Process

_QUIET_SECONDS = 2.0
_BOUND = re.compile(rb'\{"type":"ADDED".*?"name":"([^"]+)"')

CONTENDERS: dict[str, Callable[[ControlPlane], Process]] = {
    "kube-scheduler": ControlPlane.kube_scheduler,
    "moorage": ControlPlane.moorage,
    "ceiling": lambda plane: plane.start("ceiling", [sys.executable, "-m", "bench.ceiling", str(plane.kubeconfig)]),
}


def race(workload: Workload, contender: str) -> dict[str, float]:
    with ControlPlane() as plane:
        api, count = plane.api, len(workload.pending)
        api.create_all(workload.existing)
        api.create_all(workload.pending)
        version = api.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
        started = time.monotonic()
        process = CONTENDERS[contender](plane)
        # A contender that dies takes the API server with it, which ends the watch below.
        threading.Thread(target=lambda: (process.wait(), plane.apiserver.kill()), daemon=True).start()
        if waiting := wait_until_bound(api, {pod["metadata"]["name"] for pod in workload.pending}, version):
            raise SystemExit(f"{contender} bound {count - waiting} of {count} pods:\n{process.log()[-2000:]}")
        seconds = _last_event(api) - started
        if (events := len(api.items("Event", fieldSelector="reason=Scheduled"))) < count and contender == "moorage":
            raise SystemExit(f"{contender} wrote only {events} of {count} Scheduled events")
        return {
            "pods_per_s": count / seconds,
            "cpu_ms_per_pod": _cpu_seconds(process) * 1000 / count,
            "peak_mib": _peak_mib(process),
        }


def wait_until_bound(api: Client, names: set[str], version: str, patience: int = 600) -> int:
    """Returns how many of the pods still have no node."""
    waiting, deadline = {name.encode() for name in names}, time.monotonic() + patience
    while time.monotonic() < deadline:
        lines = api.watch("Pod", resourceVersion=version, fieldSelector="spec.nodeName!=", timeoutSeconds=patience)
        try:
            # Lines are matched, not parsed: this process shares its cores with what it measures.
            for line in lines:
                if match := _BOUND.match(line):
                    waiting.discard(match[1])
                if not waiting:
                    return 0
        except OSError:  # the API server is gone
            break
        version = "0"  # the server ends a watch that falls behind; this one starts with every bound pod
    return len(waiting)


def _last_event(api: Client) -> float:
    seen, grew = -1, time.monotonic()
    while time.monotonic() - grew < _QUIET_SECONDS:
        count = api.call("GET", "/api/v1/events?limit=1")["metadata"].get("remainingItemCount", 0)
        if count > seen:
            seen, grew = count, time.monotonic()
        time.sleep(0.2)
    return grew


def _cpu_seconds(process: Process) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_mib(process: Process) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024
