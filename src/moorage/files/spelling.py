"""Misspelt fields in a pod's spec. Decoding skips what it does not know, which would silently drop a constraint."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from moorage.errors import did_you_mean

Fields = dict[str, "Fields | list[Fields] | None"]
"""Each field's own fields; in a list if it is a list; None if they are not checked."""


def _fields(unchecked: str, **checked: Fields | list[Fields]) -> Fields:
    return {**dict.fromkeys(unchecked.split()), **checked}


_EXPRESSIONS = [_fields("key operator values")]
_LABEL_SELECTOR = _fields("matchLabels", matchExpressions=_EXPRESSIONS)
_NODE_TERM = _fields("", matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
_POD_TERM = _fields(
    "namespaces topologyKey matchLabelKeys mismatchLabelKeys",
    labelSelector=_LABEL_SELECTOR,
    namespaceSelector=_LABEL_SELECTOR,
)
_POD_AFFINITY = _fields(
    "",
    requiredDuringSchedulingIgnoredDuringExecution=[_POD_TERM],
    preferredDuringSchedulingIgnoredDuringExecution=[_fields("weight", podAffinityTerm=_POD_TERM)],
)
_NODE_AFFINITY = _fields(
    "",
    requiredDuringSchedulingIgnoredDuringExecution=_fields("", nodeSelectorTerms=[_NODE_TERM]),
    preferredDuringSchedulingIgnoredDuringExecution=[_fields("weight", preference=_NODE_TERM)],
)
_RESOURCES = _fields("requests limits claims")
_CONTAINER = _fields(
    """name image command args workingDir envFrom env resizePolicy restartPolicy restartPolicyRules volumeMounts
    volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy
    imagePullPolicy securityContext stdin stdinOnce tty""",
    resources=_RESOURCES,
    ports=[_fields("name hostPort containerPort protocol hostIP")],
)
_VOLUME = _fields(
    """name awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi downwardAPI emptyDir ephemeral fc
    flexVolume flocker gcePersistentDisk gitRepo glusterfs hostPath image iscsi nfs persistentVolumeClaim
    photonPersistentDisk portworxVolume projected quobyte rbd scaleIO secret storageos vsphereVolume"""
)
_SPREAD = _fields(
    "maxSkew topologyKey whenUnsatisfiable minDomains nodeAffinityPolicy nodeTaintsPolicy matchLabelKeys",
    labelSelector=_LABEL_SELECTOR,
)
POD_SPEC = _fields(
    """activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
    hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride imagePullSecrets nodeName nodeSelector
    os overhead preemptionPolicy priority priorityClassName readinessGates restartPolicy runtimeClassName
    schedulerName schedulingGates schedulingGroup securityContext serviceAccount serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain terminationGracePeriodSeconds workloadRef""",
    affinity=_fields("", nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    containers=[_CONTAINER],
    initContainers=[_CONTAINER],
    resources=_RESOURCES,
    resourceClaims=[_fields("name resourceClaimName resourceClaimTemplateName")],
    tolerations=[_fields("key operator value effect tolerationSeconds")],
    topologySpreadConstraints=[_SPREAD],
    volumes=[_VOLUME],
)
_SHARED_WITH_POD_SPEC = ("activeDeadlineSeconds",)


def misspellings(document: dict[str, Any]) -> Iterator[str]:
    """For a pod or a workload that is known to decode."""
    spec, path = document.get("spec", {}), "spec"
    for step in ("jobTemplate", "template"):
        if isinstance(spec.get(step), dict):
            for field in spec:
                if field in POD_SPEC and field not in _SHARED_WITH_POD_SPEC:
                    yield f"{path}.{field} is ignored; it belongs in the pod template's spec"
                elif field != "replicas" and (guess := did_you_mean(field, ["replicas"], cutoff=0.8)):
                    yield f"unknown field {path}.{field} is ignored{guess}"
            spec, path = spec[step].get("spec", {}), f"{path}.{step}.spec"
    yield from _unknown(spec, POD_SPEC, path)


def _unknown(value: Any, known: Fields | list[Fields] | None, path: str) -> Iterator[str]:
    if isinstance(known, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown(item, known[0], f"{path}[{index}]")
    elif isinstance(known, dict) and isinstance(value, dict):
        for field, item in value.items():
            if field in known:
                yield from _unknown(item, known[field], f"{path}.{field}")
            elif field in POD_SPEC:
                yield f"{path}.{field} is ignored; it belongs in the pod's spec"
            else:
                yield f"unknown field {path}.{field} is ignored{did_you_mean(field, known)}"


def is_well_spelt(pod_spec: msgspec.Raw) -> bool:
    """The same check on JSON, without building the document."""
    try:
        _strict_decoder().decode(pod_spec)
    except msgspec.ValidationError:
        return False
    return True


@cache
def _strict_decoder() -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_strict_type(POD_SPEC))


def _strict_type(known: Fields | list[Fields] | None) -> Any:
    if known is None:
        return msgspec.Raw
    if isinstance(known, list):
        return list[_strict_type(known[0])]  # type: ignore[misc]
    fields = [(name, _strict_type(inner), None) for name, inner in known.items()]
    return msgspec.defstruct("Known", fields, forbid_unknown_fields=True, gc=False)
