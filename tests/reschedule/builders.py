"""Small clusters for the rescheduler. Every node has 4 cpus unless it says otherwise."""

from tests.offline.builders import manifest, pod, running, stored, workload

CRITICAL = 2_000_000_000
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
GROUP = "scheduling.x-k8s.io/pod-group"


def app(name, *nodes, kind="ReplicaSet", annotations=None, labels=None, **template):
    """A workload with a pod on each of the nodes. A pod with the node "" is pending."""
    owner = workload(kind, name, template, **{"parallelism" if kind == "Job" else "replicas": len(nodes)})
    owner["spec"]["template"]["metadata"]["labels"] = {"app": name, **(labels or {})}
    objects = running(owner, *nodes)
    for each in objects[1:]:
        each["metadata"]["annotations"] = annotations
    return objects


def pending(name="big", **spec):
    return stored(pod(name, **spec))


def on_node(name):
    """What the DaemonSet controller adds to a pod's spec."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def gang(name, *nodes, minimum=None, annotations=None, **template):
    group = manifest("PodGroup", name, annotations=annotations, spec={"minMember": minimum or len(nodes)})
    group["apiVersion"] = "scheduling.x-k8s.io/v1alpha1"
    return [stored(group), *app(name, *nodes, labels={GROUP: name}, **template)]


def moved(plan):
    return [(move.pod.partition("/")[2], move.source, move.to) for move in plan.moves]


def placed(plan):
    return {pod.pod.partition("/")[2]: pod.node for pod in plan.placed}


def why_not(plan, name="big"):
    return next(pod.reason for pod in plan.unhelped if pod.pod.endswith(f"/{name}"))
