"""The view of nodes and the testing kit, used as docs/plugins.md describes them."""

import pytest

from moorage import Filter, InputError, PodChange, Rejection
from moorage.testing import Scheduler, node, pod

DB = {"app": "db"}


class OneDatabase(Filter):
    reads = {PodChange.ADDED, PodChange.REMOVED, PodChange.LABELS}

    def filter(self, pod, nodes):
        yield Rejection("node(s) had a database", nodes.count_pods(DB, pod.namespace) > 0, resolvable=True)


def test_pods_are_counted_by_label_and_namespace_as_they_change():
    s = Scheduler(OneDatabase)
    s.apply(node("n"), pod("db", labels=DB, nodeName="n"), pod("p"), pod("p", namespace="other"))
    assert (s.node_of("p"), s.node_of("other/p")) == (None, "n")
    s.patch("Pod", "db", {"metadata": {"labels": {"app": "cache"}}})
    assert s.node_of("p") == "n"


def test_preemption_leaves_would_be_victims_out_of_the_count():
    s = Scheduler(OneDatabase)
    s.apply(node("n"), pod("db", labels=DB, nodeName="n"), pod("bystander", nodeName="n"), pod("p", priority=9))
    assert ([write.pod.name for write in s.writes("DeleteVictim")], s.node_of("p")) == (["db"], "n")


@pytest.mark.parametrize(
    ("mistake", "error", "said"),
    [
        (lambda: Scheduler("mine:Plugin"), TypeError, "is not a subclass"),
        (lambda: Scheduler().apply([node("n")]), TypeError, "unpack a list"),
        (lambda: Scheduler().advance(-1), ValueError, "backwards"),
        (lambda: Scheduler().delete("pod", "p"), InputError, "did you mean 'Pod'"),
    ],
)
def test_misuse_of_the_kit_is_named(mistake, error, said):
    with pytest.raises(error, match=said):
        mistake()
