"""The difference between a pod and the template that it was made from, and the same change made to another pod."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from moorage.objects.pod import Container, Pod, PodSpec, ResourceRequirements
from moorage.objects.quantity import Quantity, nanos
from moorage.objects.selectors import Expression, NodeSelector, NodeSelectorTerm
from moorage.objects.taints import NODE_STATE
from moorage.objects.workloads import POD_GENERATION, POD_TEMPLATE_HASH, REVISION_HASH, PodTemplate
from moorage.simulation.admission.defaults import with_resource_defaults

Field = Literal["container", "toleration", "selector", "affinity", "spread", "label", "volume", "setting", "default"]
Key = tuple[Field, Hashable]
Additions = Mapping[Key, Any]
"""A container's value is an `Injected`. A `default` is a request or limit for any container that gives none."""

_SETTINGS = ("scheduler_name", "priority_class_name", "runtime_class_name")
_SIDES = ("requests", "limits")
_UNSET = PodSpec()
_CONTROLLER_LABELS = (
    *(POD_TEMPLATE_HASH, REVISION_HASH, POD_GENERATION, "job-name", "controller-uid"),
    *("statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/", "topology.kubernetes.io/"),
)
_VPA_ANNOTATION = "vpaUpdates"


class Injected(msgspec.Struct, frozen=True):
    container: Container
    place: Literal["containers", "first init", "last init"]


class Resize(msgspec.Struct, frozen=True):
    """A request or limit of one of the template's own containers."""

    container: str
    side: str
    resource: str
    before: Quantity | None
    after: Quantity
    regardless: bool
    """A vertical autoscaler set it, and would whatever the template asked for."""


class Mutation(msgspec.Struct, frozen=True):
    additions: Additions = {}
    resizes: tuple[Resize, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.additions or self.resizes)


def difference(template: PodTemplate, pod: Pod) -> Mutation:
    """Without what controllers and the API server's defaults add."""
    before, resizes = with_resource_defaults(template.spec), tuple(_resizes(template.spec, pod))
    additions = dict(_additions(before, pod.spec))
    for key, value in pod.metadata.labels.items():
        if key not in template.metadata.labels and not key.startswith(_CONTROLLER_LABELS):
            additions["label", key] = value
    for resize in resizes:
        if resize.before is None and not resize.regardless:
            additions["default", (resize.side, resize.resource)] = resize.after
    return Mutation(additions, resizes)


def without_defaults(mutation: Mutation) -> Mutation:
    additions = {key: value for key, value in mutation.additions.items() if key[0] != "default"}
    return Mutation(additions, tuple(r for r in mutation.resizes if r.regardless or r.before is not None))


def without_shrinking(mutation: Mutation) -> Mutation:
    kept = (r for r in mutation.resizes if r.regardless or r.before is None or nanos(r.after) > nanos(r.before))
    return Mutation(mutation.additions, tuple(kept))


def containers_of(spec: PodSpec) -> dict[str, Container]:
    return {container.name: container for container in spec.init_containers + spec.containers}


def _additions(before: PodSpec, after: PodSpec) -> Iterator[tuple[Key, Any]]:
    own, past_own = containers_of(before), False
    for container in after.init_containers:
        past_own |= container.name in own
        if container.name not in own:
            yield ("container", container.name), Injected(container, "last init" if past_own else "first init")
    for container in after.containers:
        if container.name not in own:
            yield ("container", container.name), Injected(container, "containers")
    for toleration in after.tolerations:
        if toleration not in before.tolerations and not toleration.key.startswith(NODE_STATE):
            yield ("toleration", toleration), toleration
    for key in sorted(after.node_selector.keys() - before.node_selector.keys()):
        yield ("selector", key), after.node_selector[key]
    for expression in _required(after):
        if expression not in _required(before):
            yield ("affinity", expression), expression
    spread_by = {constraint.topology_key for constraint in before.topology_spread_constraints}
    for constraint in after.topology_spread_constraints:
        if constraint.topology_key not in spread_by:
            yield ("spread", constraint.topology_key), constraint
    names = {volume.name for volume in before.volumes}
    for volume in after.volumes:
        if volume.name not in names and (volume.empty_dir or volume.host_path or volume.ephemeral):
            yield ("volume", volume.name), volume
    for setting in _SETTINGS:
        if getattr(before, setting) == getattr(_UNSET, setting) != getattr(after, setting):
            yield ("setting", setting), getattr(after, setting)


def _required(spec: PodSpec) -> list[Expression]:
    """What every term of the required node affinity asks for."""
    first, *others = (spec.affinity.node_affinity.required or NodeSelector()).node_selector_terms or [None]
    asked = first.match_expressions if first else ()
    return [expression for expression in asked if all(t and expression in t.match_expressions for t in others)]


def _resizes(template: PodSpec, pod: Pod) -> Iterator[Resize]:
    running, autoscaled = containers_of(pod.spec), _VPA_ANNOTATION in pod.metadata.annotations
    for name, container in containers_of(with_resource_defaults(template)).items():
        for side in _SIDES if name in running else ():
            asked = getattr(container.resources, side)
            for resource, after in getattr(running[name].resources, side).items():
                before = asked.get(resource)
                if before is None or _thousandths(after) != _thousandths(before):
                    yield Resize(name, side, resource, before, after, autoscaled)


def _thousandths(quantity: Quantity) -> int:
    """The API server rounds up to these."""
    return -(-nanos(quantity) // 10**6)


def mutated(pod: Pod, mutation: Mutation) -> Pod:
    """Whatever the pod has already, it keeps."""
    by_field: defaultdict[Field, dict[Any, Any]] = defaultdict(dict)
    for (field, name), value in mutation.additions.items():
        by_field[field][name] = value
    spec = pod.spec
    present, volumes = containers_of(spec), {volume.name for volume in spec.volumes}
    spread_by = {constraint.topology_key for constraint in spec.topology_spread_constraints}

    def injected(place: str) -> tuple[Container, ...]:
        new = by_field["container"].items()
        return tuple(found.container for name, found in new if found.place == place and name not in present)

    def resized(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(_resized(container, mutation.resizes, by_field["default"]) for container in containers)

    spec = replace(
        spec,
        containers=resized(spec.containers) + injected("containers"),
        init_containers=injected("first init") + resized(spec.init_containers) + injected("last init"),
        tolerations=tuple(dict.fromkeys((*spec.tolerations, *by_field["toleration"]))),
        node_selector=by_field["selector"] | spec.node_selector,
        volumes=(*spec.volumes, *(volume for name, volume in by_field["volume"].items() if name not in volumes)),
        topology_spread_constraints=(
            *spec.topology_spread_constraints,
            *(constraint for key, constraint in by_field["spread"].items() if key not in spread_by),
        ),
        **{name: value for name, value in by_field["setting"].items() if getattr(spec, name) == getattr(_UNSET, name)},
    )
    if by_field["affinity"]:
        spec = _requiring(spec, tuple(by_field["affinity"]))
    return Pod(replace(pod.metadata, labels=by_field["label"] | pod.metadata.labels), spec, pod.status)


def _resized(
    container: Container, resizes: tuple[Resize, ...], defaults: Mapping[tuple[str, str], Quantity]
) -> Container:
    sides = {side: dict(getattr(container.resources, side)) for side in _SIDES}
    for resize in resizes:
        if resize.container == container.name:
            asked = sides[resize.side].get(resize.resource)
            if asked is None or resize.regardless or (resize.before and nanos(asked) == nanos(resize.before)):
                sides[resize.side][resize.resource] = resize.after
            elif resize.before is not None:  # the template has changed, and what becomes of the new value is unknown
                sides[resize.side][resize.resource] = max(asked, resize.after, key=nanos)
    for (side, resource), quantity in defaults.items():
        sides[side].setdefault(resource, quantity)
    if (sides["requests"], sides["limits"]) == (container.resources.requests, container.resources.limits):
        return container
    return replace(container, resources=with_room_for_requests(sides["requests"], sides["limits"]))


def with_room_for_requests(requests: dict[str, Quantity], limits: dict[str, Quantity]) -> ResourceRequirements:
    """Raises the limits that are below their requests."""
    return ResourceRequirements(requests, {r: max(limit, requests.get(r, 0), key=nanos) for r, limit in limits.items()})


def _requiring(spec: PodSpec, expressions: tuple[Expression, ...]) -> PodSpec:
    affinity = spec.affinity.node_affinity
    terms = affinity.required.node_selector_terms if affinity.required else (NodeSelectorTerm(),)
    narrowed = (replace(t, match_expressions=tuple(dict.fromkeys(t.match_expressions + expressions))) for t in terms)
    affinity = replace(affinity, required=NodeSelector(tuple(narrowed)))
    return replace(spec, affinity=replace(spec.affinity, node_affinity=affinity))


def describe(mutation: Mutation) -> str:
    """Such as `istio-proxy, the node selector pool=web`. Labels and volumes are named only when there is no more."""
    main: list[str] = []
    minor: list[str] = []
    for (field, name), value in mutation.additions.items():
        if field != "default":  # it shows among the resizes
            (minor if field in ("label", "volume") else main).append(describe_addition((field, name), value))
    for resize in mutation.resizes:
        if resize.side == "requests":
            main.append(f"a {resize.resource} request of {resize.after} for {resize.container}")
        else:
            minor.append(f"a {resize.resource} limit of {resize.after} for {resize.container}")
    return ", ".join(main or minor)


def describe_addition(key: Key, value: Any) -> str:
    name: Any = key[1]
    match key[0]:
        case "container":
            return str(name)
        case "toleration":
            return f"a toleration of {value.key or 'every taint'}"
        case "selector":
            return f"the node selector {name}={value}"
        case "affinity":
            return f"the node affinity {value.compile()}"
        case "spread":
            return f"a spread by {name}"
        case "label":
            return f"the label {name}={value}"
        case "volume":
            return f"the volume {name}"
        case "setting":
            return f"the {name.removesuffix('_name').replace('_', ' ')} {value}"
    return f"a default {name[1]} {name[0].removesuffix('s')} of {value}"
