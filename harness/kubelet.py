"""A stand-in for every node's kubelet."""

import contextlib
import threading
import time
from typing import Self

from harness.client import ApiError, Client, Json


class Kubelets:
    """Marks bound pods Running and Ready, and finishes their deletion. It polls, so it suits hundreds of pods."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.paused = False
        """While it is set, new pods stay Pending and deleted pods stay Terminating."""

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(0.1):
            with contextlib.suppress(ApiError):  # the pod changed meanwhile, or the server is restarting
                for pod in self._api.items("Pod", fieldSelector="spec.nodeName!="):
                    if not self.paused:
                        self._sync(pod)

    def _sync(self, pod: Json) -> None:
        meta = pod["metadata"]
        address = self._api.path("Pod", meta["name"], meta["namespace"])
        if meta.get("deletionTimestamp"):
            self._api.raw("DELETE", address, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
        elif pod["status"]["phase"] == "Pending":
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            conditions = [
                {"type": kind, "status": "True", "lastTransitionTime": now}
                for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
            ]
            status = {"phase": "Running", "startTime": now, "conditions": conditions}
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
            self._api.raw("PATCH", f"{address}/status", patch)
