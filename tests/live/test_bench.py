"""The benchmark's finish line."""

from bench.live import wait_until_bound
from harness.manifests import pod


def test_bindings_are_counted_across_a_watch_that_the_server_ends(api, monkeypatch):
    api.create_all([pod("bound", nodeName="n"), pod("bystander", nodeName="n"), pod("pending")])
    version, watch = api.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"], api.watch
    monkeypatch.setattr(
        api, "watch", lambda *args, **query: () if query["resourceVersion"] == version else watch(*args, **query)
    )

    assert wait_until_bound(api, {"bound"}, version) == 0
    assert wait_until_bound(api, {"bound", "pending"}, version, patience=1) == 1
