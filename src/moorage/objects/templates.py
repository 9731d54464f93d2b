"""Whether two pod templates are the same once the API server has filled in its defaults."""

import json
from typing import Any

from moorage.objects.pod_security import FAILED_CHECKS
from moorage.objects.quantity import nanos
from moorage.objects.workloads import POD_TEMPLATE_HASH

_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "stdin": False,
    "stdinOnce": False,
    "tty": False,
}
_MODE = {"defaultMode": 0o644}
_DEFAULTS: dict[str, dict[str, Any]] = {  # by the name of the enclosing field
    "spec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "volumeMode": "Filesystem",
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), False),
    },
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "ports": {"protocol": "TCP", "hostPort": 0},
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE | {"initialDelaySeconds": 0}),
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": 0},
    **dict.fromkeys(("configMap", "secret", "downwardAPI", "projected"), _MODE),
    "serviceAccountToken": {"expirationSeconds": 3600},
    **dict.fromkeys(("volumeMounts", "persistentVolumeClaim", "nfs"), {"readOnly": False}),  # noqa: RUF024
}
_EMPTY: tuple[object, ...] = ("", [], {})
_QUANTITY_MAPS = ("requests", "limits", "overhead")
_QUANTITY_FIELDS = ("sizeLimit", "divisor")
_STRING_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels")
_ADDED_LATER = {  # by controllers, by `kubectl rollout restart` and by us; applying a manifest leaves them alone
    FAILED_CHECKS,
    POD_TEMPLATE_HASH,
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "kubectl.kubernetes.io/restartedAt",
}


def digest(template: dict[str, Any]) -> str:
    """Snapshots hold it, so it must never change for a given template."""
    return hashed(essence(template))


def hashed(value: Any) -> str:
    import hashlib  # it loads OpenSSL, which a dump without manifests is mostly spared

    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def essence(value: Any, field: str = "") -> Any:
    """The value without anything that is empty or a default, and with each quantity in one spelling."""
    if isinstance(value, list):
        return [essence(item, field) for item in value]
    if not isinstance(value, dict):
        return _quantity(value) if field in _QUANTITY_FIELDS else value
    if field in _STRING_MAPS:
        return {key: text for key, text in value.items() if key not in _ADDED_LATER}
    if field in _QUANTITY_MAPS:
        return {key: _quantity(quantity) for key, quantity in value.items()}
    defaults = _DEFAULTS.get(field, {})
    if isinstance(value.get("image"), str):
        defaults = defaults | {"imagePullPolicy": _pull_policy(value["image"])}
    if "serviceAccount" in value:  # a deprecated alias, which the API server keeps equal
        value = {**value, "serviceAccountName": value.get("serviceAccountName") or value["serviceAccount"]}
        del value["serviceAccount"]
    kept = {}
    for key, item in value.items():
        if type(item) is not str or key in _QUANTITY_FIELDS:
            item = essence(item, key)
        if item not in _EMPTY and item != defaults.get(key):
            kept[key] = item
    return kept


def _quantity(value: Any) -> Any:
    try:
        return -(-nanos(value) // 10**6)  # the API server rounds up to thousandths
    except (TypeError, ValueError):
        return value


def _pull_policy(image: str) -> str:
    name, pinned, _ = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or pinned) else "IfNotPresent"
