import msgspec
import pytest

from moorage.objects.pod import Pod
from moorage.objects.requests import NON_ZERO, pod_limits, pod_requests


def container(cpu=None, name="main", sidecar=False):
    resources = {"requests": {} if cpu is None else {"cpu": cpu}}
    return {"name": name, "resources": resources, **({"restartPolicy": "Always"} if sidecar else {})}


def pod(status=None, **spec):
    return msgspec.convert({"spec": spec, "status": status or {}}, Pod)


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("1"), container("2")]}, 3000),
        ({"containers": [container("500u"), container("500u")]}, 1),
        ({"containers": [container("1")], "initContainers": [container("3"), container("2")]}, 3000),
        ({"containers": [container("1")], "initContainers": [container("1", sidecar=True), container("3")]}, 4000),
        ({"containers": [container("1")], "initContainers": [container("3"), container("1", sidecar=True)]}, 3000),
        ({"containers": [container("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [container("1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}}, 3000),
    ],
)
def test_requests_are_summed_as_the_kubelet_does(spec, millicores):
    assert pod_requests(pod(**spec)) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("wanted", "reason", "millicores"), [("1", "Deferred", 2000), ("3", "Deferred", 3000), ("3", "Infeasible", 2000)]
)
def test_a_resized_pod_holds_the_larger_of_what_it_has_and_may_get(wanted, reason, millicores):
    status = {
        "containerStatuses": [container("2")],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    assert pod_requests(pod(status, containers=[container(wanted)])) == {"cpu": millicores}


def test_only_an_absent_request_is_scored_as_a_little():
    requests = pod_requests(pod(containers=[container(), container("0")]), absent=NON_ZERO)
    assert requests == {"cpu": 100, "memory": 400 << 20}


def test_overhead_raises_only_the_limits_that_are_set():
    limited = pod(containers=[{"resources": {"limits": {"cpu": "1"}}}], overhead={"cpu": "1", "memory": "1Mi"})
    assert pod_limits(limited) == {"cpu": 2000}


@pytest.mark.parametrize(
    "spec",
    [
        {"containers": [container(2**64)]},
        {"containers": [{"ports": [{"hostPort": 2**64}]}]},
        {"tolerations": [{"tolerationSeconds": 2**64}]},
        {"topologySpreadConstraints": [{"maxSkew": 2**64, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule"}]},
    ],
)
def test_an_integer_too_large_for_the_api_is_refused(spec):
    with pytest.raises(msgspec.ValidationError, match=r"Expected `int` <=? "):
        pod(**spec)
