"""An invented cluster as `kubectl get -A` shows it, with all that the API server and the kubelets add to objects.

A node has about 30 pods and is 60% requested. They belong to three DaemonSets, to Deployments that keep two old
ReplicaSets each, and to StatefulSets with zonal volumes. Every hard rule holds.
"""

import json
import random
from collections.abc import Iterator
from itertools import count

from bench.workloads import HOST, ZONE, node_name, preferred, required, spread
from harness import manifests
from harness.client import Json

PODS_ON_A_NODE, ZONES = 30, ("north", "south", "west")
NODE_MILLICORES, BIG_MILLICORES = 15_890, 2000

_FULL = 0.85 * NODE_MILLICORES
_CREATED = "2026-03-02T08:30:00Z"
_DRIVER = "block.csi.example.org"
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {
        "downwardAPI": {
            "items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]
        }
    },
]
_ADMITTED = {
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "serviceAccountName": "default",
    "tolerations": [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    ],
}
_RUNNING = [
    {"type": name, "status": "True", "lastProbeTime": None, "lastTransitionTime": _CREATED}
    for name in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
]


def _template(app: str, millicores: int, mebibytes: int, tag: str = "v3", **spec: object) -> Json:
    probe = {"httpGet": {"path": "/ready", "port": 9000, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    probe |= {"failureThreshold": 3, "successThreshold": 1}
    requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
    container = {
        "name": "server",
        "image": f"images.example.org/{app}:{tag}",
        "imagePullPolicy": "IfNotPresent",
        "env": [{"name": f"OPTION_{i}", "value": f"option-{i}-of-{app}"} for i in range(6)],
        "ports": [{"name": "http", "containerPort": 9000, "protocol": "TCP"}],
        "resources": {"requests": requests, "limits": {"memory": f"{2 * mebibytes}Mi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    defaults = {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler"}
    labels = {"app": app, "app.kubernetes.io/instance": app, "app.kubernetes.io/managed-by": "Helm"}
    return {
        "metadata": {"labels": labels, "annotations": {"prometheus.io/port": "9000"}},
        "spec": {"containers": [container], "securityContext": {}, "terminationGracePeriodSeconds": 30}
        | defaults
        | spec,
    }


def _labelled(template: Json, labels: Json) -> Json:
    return template | {"metadata": template["metadata"] | {"labels": template["metadata"]["labels"] | labels}}


def _only(field: str, key: str, value: str) -> Json:
    return {"nodeSelectorTerms": [{field: [{"key": key, "operator": "In", "values": [value]}]}]}


class FatCluster:
    """Its objects are made as they are asked for, so that a dump of gigabytes needs no memory."""

    def __init__(self, size: int) -> None:
        self.size, self.pods = size, 0
        self._random, self._versions = random.Random(1), count(1)
        self._requested = [0] * size

    def objects(self) -> Iterator[Json]:
        teams = [f"team{i}" for i in range(self.size // 10 + 1)]
        for name in ("default", "kube-system", *teams):
            yield self._stored("v1", "Namespace", "", name, status={"phase": "Active"})
        yield self._stored("scheduling.k8s.io/v1", "PriorityClass", "", "system-node-critical", value=2_000_001_000)
        storage = "storage.k8s.io/v1"
        yield self._stored(storage, "CSIDriver", "", _DRIVER, spec={"attachRequired": True})
        yield self._stored(
            storage, "StorageClass", "", "block", provisioner=_DRIVER, volumeBindingMode="WaitForFirstConsumer"
        )
        for number in range(self.size):
            yield from self._node(number)
        for name in ("network", "storage", "logs"):
            yield from self._daemon_set(name)
        yield from self._deployment(
            "default", "front", min(self.size, 500), 250, spread({"app": "front"}, "DoNotSchedule", 1)
        )
        for number in count(1):
            if self.pods >= PODS_ON_A_NODE * self.size:
                return
            namespace, name = teams[number % len(teams)], f"service{number}"
            if not number % 10:
                yield from self._stateful_set(namespace, name)
                continue
            own, choose = {"app": name}, self._random.choice
            apart = required("podAntiAffinity", own, HOST), preferred("podAntiAffinity", own)
            rule = choose([*2 * [{}, spread(own, "DoNotSchedule", 1)], *apart])
            replicas = min(choose([1, 2, 2, 3, 3, 3, 4, 6, 6, 10, 20, 40]), self.size // 2)
            yield from self._deployment(namespace, name, replicas, choose([50, 100, 100, 250, 500, 1000]), rule)

    def stuck_pods(self, pods: int) -> Iterator[Json]:
        """No two are alike, and each stays pending for one of five reasons."""
        for number in range(pods):
            name, millicores = f"stuck{number}", 100 + number
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": f"missing{number}"}}
            templates = (
                _template(name, NODE_MILLICORES - millicores, 256),
                _template(name, millicores, 100_000),
                _template(name, millicores, 256, nodeSelector={"example.org/pool": "shard"}),
                _template(name, millicores, 256, **required("podAffinity", {"app": f"missing{number}"}, ZONE)),
                _template(name, millicores, 256, volumes=[claim]),
            )
            yield self._pod("default", name, templates[number % len(templates)])

    def overflow(self) -> Json:
        """A new Deployment that needs about a tenth more nodes. Ask once the objects are made."""
        replicas = sum((NODE_MILLICORES - requested) // BIG_MILLICORES for requested in self._requested)
        replicas += NODE_MILLICORES // BIG_MILLICORES * (self.size // 10 + 1)
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "overflow"}}}
        spec["template"] = _template("overflow", BIG_MILLICORES, 1024)
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "overflow"}, "spec": spec}

    def _hex(self, digits: int) -> str:
        return f"{self._random.getrandbits(4 * digits):0{digits}x}"

    def _stored(
        self, version: str, kind: str, namespace: str, name: str, owner: Json | None = None, **fields: object
    ) -> Json:
        found: Json = {"apiVersion": version, "kind": kind, "metadata": {}, **fields}
        metadata = {"name": name, "uid": "-".join(map(self._hex, (8, 4, 4, 4, 12))), "creationTimestamp": _CREATED}
        found["metadata"] = found["metadata"] | metadata | {"resourceVersion": str(next(self._versions))}
        if namespace:
            found["metadata"]["namespace"] = namespace
        if owner:
            reference = {key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
            found["metadata"]["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
        return found

    def _node(self, number: int) -> Iterator[Json]:
        name = node_name(number)
        labels = {ZONE: ZONES[number % 3], "topology.kubernetes.io/region": "home", "example.org/pool": "shared"}
        labels |= {
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "m16",
        }
        node = manifests.node(name, f"{NODE_MILLICORES}m", "60Gi", labels=labels, providerID=f"invented://{name}")
        times = {"lastHeartbeatTime": _CREATED, "lastTransitionTime": _CREATED}
        states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
        images = [f"images.example.org/service{i}" for i in self._random.sample(range(3 * self.size + 25), 25)]
        status = node["status"] | {
            "addresses": [{"type": "InternalIP", "address": _address(number)}],
            "conditions": [
                {"type": kind, "status": state, "reason": "KubeletSaysSo", "message": f"{kind} is {state}", **times}
                for kind, state in states.items()
            ],
            "images": [
                {"names": [f"{image}@sha256:{'5' * 64}", f"{image}:v3"], "sizeBytes": 60_000_000} for image in images
            ],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "machineID": self._hex(32)},
        }
        yield self._stored("v1", "Node", "", name, metadata=node["metadata"], spec=node["spec"], status=status)
        driver = {"name": _DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 25}}
        yield self._stored("storage.k8s.io/v1", "CSINode", "", name, spec={"drivers": [driver]})

    def _pod(self, namespace: str, name: str, template: Json, owner: Json | None = None, **spec: object) -> Json:
        token = f"kube-api-access-{self._hex(5)}"
        mount = {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
        whole = _ADMITTED | template["spec"] | spec
        whole["containers"] = [container | {"volumeMounts": [mount]} for container in whole["containers"]]
        projected = {"name": token, "projected": {"defaultMode": 420, "sources": _TOKEN_SOURCES}}
        whole["volumes"] = [*whole.get("volumes", ()), projected]
        status = {"phase": "Pending", "qosClass": "Burstable"}
        return self._stored(
            "v1", "Pod", namespace, name, owner, metadata=template["metadata"], spec=whole, status=status
        )

    def _running(self, name: str, template: Json, owner: Json, node: int, **spec: object) -> Json:
        pod = self._pod(owner["metadata"]["namespace"], name, template, owner, nodeName=node_name(node), **spec)
        (container,) = pod["spec"]["containers"]
        self.pods += 1
        self._requested[node] += int(container["resources"]["requests"]["cpu"].removesuffix("m"))
        state = {key: container[key] for key in ("name", "image", "resources", "volumeMounts")} | {
            "allocatedResources": container["resources"]["requests"],
            "containerID": f"containerd://{self._hex(64)}",
            "imageID": f"{container['image']}@sha256:{'5' * 64}",
            "lastState": {},
            "state": {"running": {"startedAt": _CREATED}},
            "ready": True,
            "started": True,
            "restartCount": 0,
        }
        address = _address(self.size + self.pods)
        pod["status"] |= {
            "phase": "Running",
            "startTime": _CREATED,
            "conditions": _RUNNING,
            "containerStatuses": [state],
        }
        pod["status"] |= {"hostIP": _address(node), "podIP": address, "podIPs": [{"ip": address}]}
        return pod

    def _nodes_for(self, replicas: int, millicores: int) -> list[int]:
        """A node with room for each replica, zone by zone. No two share one while there are nodes to spare."""
        chosen: list[int] = []
        first = self._random.randrange(3)
        for replica in range(replicas):
            zone = range((first + replica) % 3, self.size, 3)
            drawn = self._random.sample(zone, min(len(zone), replicas // 3 + 8))
            chosen.append(min(drawn, key=lambda node: (node in chosen, self._requested[node] + millicores > _FULL)))
        return chosen

    def _workload(self, kind: str, namespace: str, name: str, status: Json, **spec: object) -> Json:
        spec["selector"] = {"matchLabels": {"app": name}}
        manifest = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}}
        applied = json.dumps(manifest | {"spec": spec}, separators=(",", ":"), sort_keys=True) + "\n"
        metadata = {"generation": 1, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}}
        status = status | {"observedGeneration": 1}
        return self._stored("apps/v1", kind, namespace, name, metadata=metadata, spec=spec, status=status)

    def _service_and_budget(self, namespace: str, name: str, replicas: int) -> Iterator[Json]:
        spec = {"type": "ClusterIP", "selector": {"app": name}, "ports": [{"port": 80, "targetPort": 9000}]}
        yield self._stored("v1", "Service", namespace, name, spec=spec, status={"loadBalancer": {}})
        if replicas > 1 and self._random.random() < 0.6:
            spare = (replicas + 3) // 4
            spec = {"maxUnavailable": "25%", "selector": {"matchLabels": {"app": name}}}
            status = {"expectedPods": replicas, "currentHealthy": replicas, "desiredHealthy": replicas - spare}
            status["disruptionsAllowed"] = spare
            yield self._stored("policy/v1", "PodDisruptionBudget", namespace, name, spec=spec, status=status)

    def _daemon_set(self, name: str) -> Iterator[Json]:
        template = _template(
            name, 100, 128, priorityClassName="system-node-critical", tolerations=[{"operator": "Exists"}]
        )
        status = dict.fromkeys(("currentNumberScheduled", "updatedNumberScheduled", "numberReady"), self.size)
        yield (owner := self._workload("DaemonSet", "kube-system", name, status, template=template))
        template = _labelled(template, {"controller-revision-hash": self._hex(10), "pod-template-generation": "1"})
        for node in range(self.size):
            pinned = _only("matchFields", "metadata.name", node_name(node))
            affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": pinned}}
            yield self._running(f"{name}-{node:05x}", template, owner, node, affinity=affinity, priority=2_000_001_000)

    def _deployment(self, namespace: str, name: str, replicas: int, millicores: int, rule: Json) -> Iterator[Json]:
        own = {"app": name}
        templates = [_template(name, millicores, 2 * millicores, tag, **rule) for tag in ("v1", "v2", "v3")]
        counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), replicas)
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
        spec = {"replicas": replicas, "strategy": strategy, "template": templates[-1]}
        yield (deployment := self._workload("Deployment", namespace, name, counts, **spec))
        for revision, template in enumerate(templates, 1):
            hashed, current = {"pod-template-hash": self._hex(10)}, revision == len(templates)
            template = _labelled(template, hashed)
            spec = {"replicas": replicas if current else 0, "selector": {"matchLabels": own | hashed}}
            metadata = template["metadata"] | {"annotations": {"deployment.kubernetes.io/revision": str(revision)}}
            fields = {"metadata": metadata, "spec": spec | {"template": template}, "status": counts if current else {}}
            prefix = f"{name}-{hashed['pod-template-hash']}"
            yield (owner := self._stored("apps/v1", "ReplicaSet", namespace, prefix, deployment, **fields))
        for replica, node in enumerate(self._nodes_for(replicas, millicores)):
            yield self._running(f"{prefix}-{replica:05x}", template, owner, node)
        yield from self._service_and_budget(namespace, name, replicas)

    def _stateful_set(self, namespace: str, name: str) -> Iterator[Json]:
        template = _template(name, 500, 2048, **required("podAntiAffinity", {"app": name}, HOST))
        revision, size = f"{name}-{self._hex(10)}", {"storage": "50Gi"}
        disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "block", "volumeMode": "Filesystem"}
        wanted = disk | {"resources": {"requests": size}}
        status = {"replicas": 3, "readyReplicas": 3, "currentRevision": revision, "updateRevision": revision}
        spec = {"replicas": 3, "serviceName": name, "template": template}
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": wanted}]
        yield (owner := self._workload("StatefulSet", namespace, name, status, **spec))
        for ordinal, node in enumerate(self._nodes_for(3, 500)):
            pod, volume = f"{name}-{ordinal}", f"pvc-{self._hex(32)}"
            fields: Json = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}
            fields |= {"spec": wanted | {"volumeName": volume}, "status": {"phase": "Bound", "capacity": size}}
            yield (claim := self._stored("v1", "PersistentVolumeClaim", namespace, f"data-{pod}", **fields))
            spec = disk | {"capacity": size, "csi": {"driver": _DRIVER, "volumeHandle": volume}}
            spec["claimRef"] = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
            spec["nodeAffinity"] = {"required": _only("matchExpressions", ZONE, ZONES[node % 3])}
            yield self._stored("v1", "PersistentVolume", "", volume, spec=spec, status={"phase": "Bound"})
            labels = {"controller-revision-hash": revision, "statefulset.kubernetes.io/pod-name": pod}
            volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{pod}"}}]
            yield self._running(pod, _labelled(template, labels), owner, node, volumes=volumes)
        yield from self._service_and_budget(namespace, name, 3)


def _address(number: int) -> str:
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
