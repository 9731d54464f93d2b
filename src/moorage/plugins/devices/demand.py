"""What a pod's unallocated claims ask for, with their classes looked up."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from moorage.framework.reasons import Code, because
from moorage.framework.results import SchedulingError
from moorage.framework.wording import worded
from moorage.objects.devices import DeviceClass, DeviceToleration, ExactDeviceRequest, ResourceClaim
from moorage.objects.kubernetes_release import KubernetesRelease
from moorage.objects.quantity import ResourceList

_MOST_ALTERNATIVES = 8


class UnusableClaimError(SchedulingError):
    """The pod cannot run anywhere, for this reason."""

    def __init__(self, code: Code, *names: str) -> None:
        self.reason = because(code, *names)
        super().__init__(worded(self.reason))


class Option(msgspec.Struct, frozen=True, eq=False):
    """One way to meet a request: its `exactly`, or one of its `firstAvailable`."""

    index: int
    claim: ResourceClaim
    name: str
    """`request` or `request/subrequest`."""
    device_class: DeviceClass
    expressions: tuple[str, ...]
    count: int | None
    """None for all that match."""
    admin: bool
    constraints: tuple[int, ...]
    tolerations: tuple[DeviceToleration, ...]
    capacity: ResourceList
    score: int

    @property
    def request(self) -> str:
        return self.name.partition("/")[0]

    def __str__(self) -> str:
        return f"claim {self.claim.key}, request {self.name}"


class Constraint(msgspec.Struct, frozen=True):
    attribute: str
    distinct: bool
    """Otherwise it must match."""


class Demand:
    """The requests and constraints of all of a pod's unallocated claims."""

    def __init__(
        self, claims: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass], release: KubernetesRelease
    ) -> None:
        """Raises UnusableClaimError."""
        self.claims, self.release = claims, release
        self.options: list[Option] = []
        self.requests: list[list[Option]] = []
        self.constraints: list[Constraint] = []
        for claim in claims:
            self._add_claim(claim, classes)

    def _add_claim(self, claim: ResourceClaim, classes: Mapping[str, DeviceClass]) -> None:
        wanted, first = claim.spec.devices, len(self.constraints)
        for constraint in wanted.constraints:
            if not (attribute := constraint.match_attribute or constraint.distinct_attribute):
                raise _unsupported(claim, "a constraint other than matchAttribute and distinctAttribute")
            if not constraint.match_attribute:
                self._require_sharing(claim, "distinctAttribute")
            self.constraints.append(Constraint(attribute, not constraint.match_attribute))
        for request in wanted.requests:
            ways = [request.exactly] if request.exactly else request.first_available
            if not ways:
                raise _unsupported(claim, "a request with neither exactly nor firstAvailable")
            self.requests.append([])
            for rank, way in enumerate(ways):
                name = request.name if request.exactly else f"{request.name}/{way.name}"
                if way.device_class_name not in classes:
                    raise UnusableClaimError(Code.DEVICE_CLASS_NOT_FOUND, name, way.device_class_name)
                if way.capacity:
                    self._require_sharing(claim, "capacity requests")
                device_class = classes[way.device_class_name]
                option = Option(
                    index=len(self.options),
                    claim=claim,
                    name=name,
                    device_class=device_class,
                    expressions=_expressions(claim, device_class, way),
                    count=_count(claim, way),
                    admin=way.admin_access,
                    constraints=tuple(i for i, c in enumerate(wanted.constraints, first) if covers(c.requests, name)),
                    tolerations=way.tolerations if self.release.device_taints else (),
                    capacity=way.capacity.requests if way.capacity else {},
                    score=0 if request.exactly else _MOST_ALTERNATIVES - rank,
                )
                if rank == 1 and not (option.count or self.options[-1].count or self.release.all_as_any_alternative):
                    # kube-scheduler takes the first alternative's cached matches for the second's.
                    option = replace(option, expressions=self.options[-1].expressions)
                self.options.append(option)
                self.requests[-1].append(option)

    def _require_sharing(self, claim: ResourceClaim, feature: str) -> None:
        if not self.release.consumable_capacity:
            raise UnusableClaimError(Code.DEVICE_SHARING_OFF, claim.key, feature)


def score_of(claim: ResourceClaim) -> int:
    """What an allocated claim's choices among `firstAvailable` are worth."""
    taken = {result.request for result in claim.status.allocation.devices.results} if claim.status.allocation else ()
    return sum(
        _MOST_ALTERNATIVES - rank
        for request in claim.spec.devices.requests
        for rank, way in enumerate(request.first_available)
        if f"{request.name}/{way.name}" in taken
    )


def covers(requests: Sequence[str], option: str) -> bool:
    return not requests or option in requests or option.partition("/")[0] in requests


def _expressions(claim: ResourceClaim, device_class: DeviceClass, way: ExactDeviceRequest) -> tuple[str, ...]:
    selectors = (*device_class.spec.selectors, *way.selectors)
    expressions = tuple(selector.cel.expression for selector in selectors if selector.cel)
    if len(expressions) < len(selectors):
        raise _unsupported(claim, "a selector other than cel")
    return expressions


def _count(claim: ResourceClaim, way: ExactDeviceRequest) -> int | None:
    if way.allocation_mode not in ("", "ExactCount", "All"):
        raise _unsupported(claim, f"the allocationMode {way.allocation_mode}")
    return None if way.allocation_mode == "All" else way.count or 1


def _unsupported(claim: ResourceClaim, feature: str) -> UnusableClaimError:
    return UnusableClaimError(Code.DEVICE_CLAIM_UNSUPPORTED, claim.key, feature)
