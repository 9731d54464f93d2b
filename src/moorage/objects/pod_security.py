"""The Pod Security Standards. They read fields that are not decoded, so they run on a template as written."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

ENFORCE = "pod-security.kubernetes.io/enforce"
FAILED_CHECKS = "moorage.io/pod-security"
"""An annotation of a template or pod: the checks that it fails, with commas between. Snapshots keep it."""

Level = Literal["baseline", "restricted"]
Json = dict[str, Any]

_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SYSCTLS = (
    "kernel.shm_rmid_forced",
    *(f"net.ipv4.{name}" for name in ("ping_group_range", "ip_unprivileged_port_start")),
    *(f"net.ipv4.ip_local_{name}" for name in ("port_range", "reserved_ports")),
    *(f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")),
    *(f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")),
)
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_VOLUME_FIELDS = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
}
_PROFILES = ("RuntimeDefault", "Localhost")
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"


def _at(value: Any, *path: str) -> Any:
    for field in path:
        if not isinstance(value, dict):
            return None
        value = value.get(field)
    return value


def _items(value: Any, *path: str) -> list[Any]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


class _Pod:
    def __init__(self, template: Json) -> None:
        self.spec, self.annotations = _at(template, "spec"), _at(template, "metadata", "annotations") or {}
        self.containers = _items(self.spec, "containers") + _items(self.spec, "initContainers")
        self.context = _at(self.spec, "securityContext")
        self.contexts = [_at(container, "securityContext") for container in self.containers]
        self.linux = _at(self.spec, "os", "name") != "windows"

    def in_containers(self, *path: str) -> list[Any]:
        return [_at(context, *path) for context in self.contexts]

    def stated(self, *path: str) -> list[Any]:
        """By the pod or by any container."""
        return [value for value in (_at(self.context, *path), *self.in_containers(*path)) if value is not None]

    def covers(self, *path: str) -> bool:
        """Whether each container has a value, its own or the pod's."""
        return _at(self.context, *path) is not None or None not in self.in_containers(*path)

    def added_capabilities(self) -> list[Any]:
        return [name for context in self.contexts for name in _items(context, "capabilities", "add")]

    def handlers(self) -> Iterator[Any]:
        for container in self.containers:
            yield from (_at(container, f"{kind}Probe") for kind in ("liveness", "readiness", "startup"))
            yield from (_at(container, "lifecycle", hook) for hook in ("postStart", "preStop"))


def _unconfined_by_app_armor(pod: _Pod) -> bool:
    annotated = (profile for key, profile in pod.annotations.items() if key.startswith(_APP_ARMOR))
    return any(kind not in _PROFILES for kind in pod.stated("appArmorProfile", "type")) or any(
        profile not in ("", "runtime/default") and not profile.startswith("localhost/") for profile in annotated
    )


class Check(msgspec.Struct, frozen=True):
    level: Level
    since: int
    """The minor version of the standard that brought it."""
    problem: str
    fails: Callable[[_Pod], object]
    curable: bool = False
    """It asks for a field to be set, which a mutating webhook may do."""


CHECKS = {
    "hostNamespaces": Check(
        "baseline",
        0,
        "hostNetwork, hostPID or hostIPC is set",
        lambda pod: any(_at(pod.spec, field) for field in ("hostNetwork", "hostPID", "hostIPC")),
    ),
    "privileged": Check("baseline", 0, "a container is privileged", lambda pod: any(pod.in_containers("privileged"))),
    "hostProcess": Check(
        "baseline", 0, "hostProcess is set", lambda pod: any(pod.stated("windowsOptions", "hostProcess"))
    ),
    "capabilities": Check(
        "baseline",
        0,
        "a container adds a capability beyond the default set",
        lambda pod: any(name not in _CAPABILITIES for name in pod.added_capabilities()),
    ),
    "hostPath": Check(
        "baseline",
        0,
        "it has a hostPath volume",
        lambda pod: any(_at(volume, "hostPath") is not None for volume in _items(pod.spec, "volumes")),
    ),
    "hostPort": Check(
        "baseline",
        0,
        "a container has a hostPort",
        lambda pod: any(_at(port, "hostPort") for container in pod.containers for port in _items(container, "ports")),
    ),
    "probeHost": Check(
        "baseline",
        34,
        "a probe or lifecycle hook names a host",
        lambda pod: any(_at(handler, kind, "host") for handler in pod.handlers() for kind in ("httpGet", "tcpSocket")),
    ),
    "appArmor": Check("baseline", 0, "its AppArmor profile is not a confined one", _unconfined_by_app_armor),
    "seLinux": Check(
        "baseline",
        0,
        "it sets an SELinux user, role or uncommon type",
        lambda pod: any(
            _at(options, "user") or _at(options, "role") or _at(options, "type") not in _SELINUX_TYPES
            for options in pod.stated("seLinuxOptions")
        ),
    ),
    "procMount": Check(
        "baseline",
        0,
        "procMount is not Default",
        lambda pod: any(mount not in (None, "Default") for mount in pod.in_containers("procMount")),
    ),
    "unconfined": Check(
        "baseline",
        0,
        "its seccomp profile is Unconfined",
        lambda pod: any(kind not in _PROFILES for kind in pod.stated("seccompProfile", "type")),
    ),
    "sysctls": Check(
        "baseline",
        0,
        "it sets an unsafe sysctl",
        lambda pod: any(_at(sysctl, "name") not in _SYSCTLS for sysctl in _items(pod.context, "sysctls")),
    ),
    "volumeTypes": Check(
        "restricted",
        0,
        "it has a volume of a restricted type",
        lambda pod: any(
            isinstance(volume, dict) and volume.keys() - _VOLUME_FIELDS for volume in _items(pod.spec, "volumes")
        ),
    ),
    "privilegeEscalation": Check(
        "restricted",
        8,
        "every container must set allowPrivilegeEscalation: false",
        lambda pod: pod.linux and any(value is not False for value in pod.in_containers("allowPrivilegeEscalation")),
        curable=True,
    ),
    "runAsNonRoot": Check(
        "restricted",
        0,
        "the pod or every container must set runAsNonRoot: true",
        lambda pod: not (pod.covers("runAsNonRoot") and all(pod.stated("runAsNonRoot"))),
        curable=True,
    ),
    "runAsUser": Check("restricted", 23, "runAsUser is 0", lambda pod: 0 in pod.stated("runAsUser")),
    "seccomp": Check(
        "restricted",
        19,
        "the pod or every container must set a seccompProfile of RuntimeDefault or Localhost",
        lambda pod: pod.linux and not pod.covers("seccompProfile", "type"),
        curable=True,
    ),
    "dropAll": Check(
        "restricted",
        22,
        "every container must drop ALL capabilities",
        lambda pod: pod.linux and any("ALL" not in _items(own, "capabilities", "drop") for own in pod.contexts),
        curable=True,
    ),
    "addNone": Check(
        "restricted",
        22,
        "a container adds a capability other than NET_BIND_SERVICE",
        lambda pod: pod.linux and any(name != "NET_BIND_SERVICE" for name in pod.added_capabilities()),
    ),
}


def failed_checks(template: Json, *, whole: bool = True) -> list[str]:
    """Of a pod or a template. One that is not `whole` has lost fields, so only what is there counts against it."""
    pod = _Pod(template)
    return [name for name, check in CHECKS.items() if (whole or not check.curable) and check.fails(pod)]
