"""A cluster that its pods fill exactly, in whatever order they are placed, so that any miscount shows.

A scheduler that counts too much leaves a pod pending. One that counts too little overfills a node, breaks an
anti-affinity or admits one pod too many.
"""

import random
from collections import Counter

from harness.client import Client, Json, until
from harness.manifests import HOSTNAME, node, pod

GROUPS = 5


def loner(name: str, group: str) -> Json:
    """Takes no CPU, and shares no node with another of its group."""
    term = {"labelSelector": {"matchLabels": {"group": group}}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return pod(name, cpu="0", labels={"group": group}, affinity=affinity)


class ExactFit:
    """Creates the nodes. `pods` are for the test to create: twenty a node on average."""

    def __init__(self, api: Client, nodes: int = 10) -> None:
        self._api = api
        self._slots = {f"node-{i}": 20 if i % 2 else 10 for i in range(nodes)}
        api.create_all(node(name, cpu=f"{slots * 100}m") for name, slots in self._slots.items())
        groups = [""] * sum(self._slots.values()) + [f"g{i}" for i in range(GROUPS)] * nodes
        random.Random(0).shuffle(groups)
        self.pods = [loner(f"p-{i}", group) if group else pod(f"p-{i}", cpu="100m") for i, group in enumerate(groups)]

    def pending(self) -> list[Json]:
        return self._api.items("Pod", fieldSelector="spec.nodeName=")

    def bound(self) -> list[Json]:
        return self._api.items("Pod", fieldSelector="spec.nodeName!=")

    def await_refusals(self) -> None:
        def refused(pod: Json) -> bool:
            return any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", []))

        until(lambda: all(map(refused, self.pending())), "every pending pod to be refused", pause=0.2)

    def assert_full(self) -> None:
        """Every pod gets bound, one more of each sort is refused, and each node holds exactly its share."""
        until(lambda: not self._api.items("Pod", fieldSelector="spec.nodeName=", limit=1), "every binding", 120)
        self._api.create_all([pod("one-too-many", cpu="100m"), loner("one-loner-too-many", "g0")])
        self.await_refusals()
        self.assert_shares()

    def assert_shares(self) -> None:
        held = Counter((p["spec"]["nodeName"], p["metadata"].get("labels", {}).get("group", "")) for p in self.bound())
        shares = {(name, ""): slots for name, slots in self._slots.items()}
        shares |= {(name, f"g{i}"): 1 for name in self._slots for i in range(GROUPS)}
        assert dict(held) == shares, f"wrong counts: {sorted(held.items() ^ shares.items())}"
