"""The benchmark's finish line."""

import sys

import pytest

from bench.live import CONTENDERS, race, wait_until_bound
from bench.workloads import Workload
from harness.manifests import pod


def test_bindings_are_counted_across_a_watch_that_the_server_ends(api, monkeypatch):
    api.create_all([pod("bound", nodeName="n"), pod("bystander", nodeName="n"), pod("pending")])
    version, watch = api.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"], api.watch
    monkeypatch.setattr(
        api, "watch", lambda *args, **query: () if query["resourceVersion"] == version else watch(*args, **query)
    )

    assert wait_until_bound(api, {"bound"}, version) == 0
    assert wait_until_bound(api, {"bound", "pending"}, version, patience=1) == 1


@pytest.mark.usefixtures("_binaries")
def test_a_contender_that_dies_is_reported_with_its_log(monkeypatch):
    dying = [sys.executable, "-c", "import time; time.sleep(1); raise SystemExit('last words')"]
    monkeypatch.setitem(CONTENDERS, "dying", lambda plane: plane.start("dying", dying))

    with pytest.raises(SystemExit, match="dying bound 0 of 1 pods:\nlast words"):
        race(Workload([], [pod("pending")]), "dying")
