"""Small manifests for the offline tests."""

from pathlib import Path

SAMPLES = Path(__file__).parent.parent / "data" / "samples"
ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


def manifest(kind, name, labels=None, annotations=None, **body):
    return {"kind": kind, "metadata": {"name": name, "labels": labels, "annotations": annotations}, **body}


def node(name, cpu="4", zone="a", labels=None, **spec):
    status = {"capacity": {"cpu": cpu, "memory": "16Gi", "pods": "110"}}
    return manifest("Node", name, {HOSTNAME: name, ZONE: zone, **(labels or {})}, spec=spec, status=status)


def pod_spec(cpu="1", image="app:1", container=None, **spec):
    resources = {"requests": {"cpu": cpu}}
    return {"containers": [{"name": "c", "image": image, "resources": resources, **(container or {})}], **spec}


def pod(name, labels=None, **spec):
    return manifest("Pod", name, labels, spec=pod_spec(**spec))


def workload(kind, name, template=None, **spec):
    labels = {"app": name}
    restart = {"restartPolicy": "Never"} if kind == "Job" else {}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**restart | (template or {}))}
    return manifest(kind, name, spec={"selector": {"matchLabels": labels}, "template": template, **spec})


def stored(document):
    """As if read from an API server."""
    return {**document, "metadata": {**document["metadata"], "uid": f"uid-{document['metadata']['name']}"}}


def running(owner, *nodes):
    """A stored workload with one of its pods on each of the nodes."""
    name, kind, template = owner["metadata"]["name"], owner["kind"], owner["spec"]["template"]
    labels, reference = template["metadata"]["labels"], {"kind": kind, "name": name, "controller": True}
    if kind == "Deployment":
        labels, reference = (
            labels | {"pod-template-hash": "old"},
            reference | {"kind": "ReplicaSet", "name": f"{name}-old"},
        )
    pods = [
        manifest("Pod", f"{name}-{i}", labels, spec=template["spec"] | {"nodeName": n}) for i, n in enumerate(nodes)
    ]
    for each in pods:
        each["metadata"]["ownerReferences"] = [reference]
    return [stored(document) for document in (owner, *pods)]


def budget(app, **spec):
    return manifest("PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}, **spec})


def counts(result):
    """Bound and pending pods by workload name."""
    return {w.owner.rpartition("/")[2]: (w.bound, w.pending) for w in result.workloads}
