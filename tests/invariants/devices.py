"""What can happen to resource claims and the devices that they ask for."""

from moorage.objects.node import ZONE

DRIVER = "gpu.example.com"


def use(r):
    names = r.sample("abc", r.choice([0, 1, 1, 1, 2]))
    return {"spec": {"resourceClaims": [{"name": name, "resourceClaimName": name} for name in names]}}


def claims():
    def make(r, name):
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": r.choice([1, 1, 2])}}
        metadata = {"name": name, "namespace": "default"}
        return {"kind": "ResourceClaim", "metadata": metadata, "spec": {"devices": {"requests": [request]}}}

    return [lambda r, name=name: make(r, name) for name in "abc"]


def slices():
    def make(r, name):
        zonal = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [r.choice(["east", "west"])]}]}
        where = r.choice([{"nodeName": f"n{r.randint(1, 3)}"}, {"nodeSelector": {"nodeSelectorTerms": [zonal]}}])
        devices = [{"name": f"gpu-{i}"} for i in range(r.randint(1, 2))]
        spec = {"driver": DRIVER, "pool": {"name": name}, "devices": devices, **where}
        return {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}

    return [lambda r, name=name: make(r, name) for name in "xy"]


def device_class(r):
    return {"kind": "DeviceClass", "metadata": {"name": "gpu"}}


def release_claims(world, r):
    """The claim controller catches up with the pods that are gone."""
    alive = {pod["metadata"]["uid"] for pod in world.server.stored["Pod"].values()}
    for claim in list(world.server.stored["ResourceClaim"].values()):
        users = claim.get("status", {}).get("reservedFor", [])
        if (left := [user for user in users if user["uid"] in alive]) != users:
            world.patch(claim, {"status": {"reservedFor": left} if left else None})
