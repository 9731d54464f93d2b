"""What a workload without pods of its own can expect, going by comparable workloads."""

import re
from collections.abc import Iterable, Sequence, Set
from typing import Any

import msgspec

from moorage.objects.meta import ObjectMeta
from moorage.objects.quantity import CPU, MEMORY, nanos
from moorage.simulation.admission.webhooks.evidence import Observation
from moorage.simulation.admission.webhooks.mutation import Injected, Key, containers_of

Tag = tuple[str, str]

_SWITCH_VALUES = ("true", "false", "enabled", "disabled", "on", "off", "yes", "no")
_SWITCH_KEY = re.compile("inject|sidecar")


class Split(msgspec.Struct, frozen=True):
    """An addition that only some of the peers have."""

    value: Any
    have: int
    opt_ins: Set[Tag]
    """The labels and annotations that all who have it share, and none of the others has."""
    opt_outs: Set[Tag]
    """The same for those who lack it."""
    side_by_side: bool
    """Some namespace has both kinds, so it is not the namespace that decides."""

    def applies_to(self, pod: ObjectMeta) -> bool | None:
        """None if nothing tells the two sides apart, or tells which this pod is on."""
        tags = _tags(pod)
        opts_in, opts_out = bool(self.opt_ins & tags), bool(self.opt_outs & tags)
        if opts_in != opts_out:
            return opts_in
        return None if bool(self.opt_ins) == bool(self.opt_outs) else bool(self.opt_outs)


class Peers:
    def __init__(self, observations: Sequence[Observation]) -> None:
        self.count = len(observations)
        self.common: dict[Key, Any] = {}
        self.splits: dict[Key, Split] = {}
        holders: dict[Key, list[Observation]] = {}
        for observation in observations:
            for key in observation.mutation.additions:
                holders.setdefault(key, []).append(observation)
        for key, have in holders.items():
            values = [observation.mutation.additions[key] for observation in have]
            value = largest(values) if key[0] == "container" else values[0]
            alike = key[0] == "container" or all(other == value for other in values)
            if key[0] == "spread" or (key[0] == "label" and (len(have) < 2 or not alike)):
                continue  # such as name their own workload
            lack = [observation for observation in observations if _does_without(observation, key)]
            if alike and not lack:
                self.common[key] = value
            elif key[0] != "label":
                marks = (_distinctive(have, lack), _distinctive(lack, have)) if alike else (set(), set())
                mixed = {seen.pod.namespace for seen in have} & {seen.pod.namespace for seen in lack}
                self.splits[key] = Split(value, len(have), *marks, side_by_side=bool(mixed))


def largest(sidecars: Iterable[Injected]) -> Injected:
    return max(sidecars, key=lambda found: [nanos(found.container.resources.requests.get(r, 0)) for r in (CPU, MEMORY)])


def _does_without(observation: Observation, key: Key) -> bool:
    """Whether it shows that not everyone gets this. One whose template has it already does not."""
    if key in observation.mutation.additions or not observation.whole:
        return False
    spec, name = observation.template.spec, key[1]
    match key:
        case "container", _:
            return name not in containers_of(spec)
        case "toleration", _:
            return name not in spec.tolerations
        case "selector", _:
            return name not in spec.node_selector
        case "default", (str(side), resource):
            return any(resource not in getattr(container.resources, side) for container in spec.containers)
    return True


def _tags(metadata: ObjectMeta) -> set[Tag]:
    return {*metadata.labels.items(), *metadata.annotations.items()}


def _distinctive(side: Sequence[Observation], others: Sequence[Observation]) -> set[Tag]:
    shared = set.intersection(*(_tags(observation.template.metadata) for observation in side))
    shared = shared.difference(*(_tags(observation.template.metadata) for observation in others))
    return _switches_among(shared)


def switches(metadata: ObjectMeta) -> set[Tag]:
    return _switches_among(_tags(metadata))


def _switches_among(tags: Set[Tag]) -> set[Tag]:
    """Nearly every workload has some label that its neighbour lacks, so only what looks like a switch counts."""
    return {(key, value) for key, value in tags if value.lower() in _SWITCH_VALUES or _SWITCH_KEY.search(key)}
