"""Short ways to write the volumes and devices of a live test, and a stand-in for a CSI provisioner."""

from harness.client import Client, Json, until
from harness.manifests import HOSTNAME

DISKS, GPUS = "disk.example.com", "gpu.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DEVICE_CLASS = {"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}}

_LATE = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}


def storage_class(provisioner: str = DISKS) -> Json:
    mode = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return {"kind": "StorageClass", "metadata": {"name": "late"}, **mode}


def volume(name: str, size: str = "1Gi", node: str = "") -> Json:
    spec = {**_LATE, "capacity": {"storage": size}, "csi": {"driver": DISKS, "volumeHandle": name}}
    if node:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def claim(name: str, size: str = "1Gi") -> Json:
    spec = {**_LATE, "resources": {"requests": {"storage": size}}}
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def mounts(*claims: str) -> list[Json]:
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def selected_node(api: Client, name: str) -> str | None:
    return api.get("PersistentVolumeClaim", name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(api: Client, name: str) -> None:
    """Waits for the scheduler to select a node for the claim, and makes its volume there."""
    node = until(lambda: selected_node(api, name), f"a node for claim {name}")
    wanted = api.get("PersistentVolumeClaim", name)
    made = volume(f"pvc-{name}", wanted["spec"]["resources"]["requests"]["storage"], node)
    made["spec"]["claimRef"] = {key: wanted["metadata"][key] for key in ("namespace", "name", "uid")}
    api.create(made)


def gpus(node: str, count: int, memory: str = "80Gi") -> Json:
    devices = [{"name": f"gpu-{i}", "capacity": {"memory": {"value": memory}}} for i in range(count)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": GPUS, "nodeName": node, "pool": pool, "devices": devices}
    return {"kind": "ResourceSlice", "metadata": {"name": node}, "spec": spec}


def resource_claim(name: str) -> Json:
    """For one device of more than 40Gi."""
    large = {"cel": {"expression": f"device.capacity['{GPUS}'].memory.isGreaterThan(quantity('40Gi'))"}}
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": [large]}}
    return {"kind": "ResourceClaim", "metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}
