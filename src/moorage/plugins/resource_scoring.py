"""What the resource scorers share: which resources count, and the three strategies of NodeResourcesFit.

Integer quotients are taken as floored float quotients, which NumPy computes several times faster.
They are exact while the dividend is below 2**53: for a percentage of memory, on nodes of up to 80 TiB.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from moorage.cluster.arrays import Floats, Ints, Mask
from moorage.cluster.nodes import Nodes
from moorage.framework.plugin import Args
from moorage.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS
from moorage.objects.requests import Amounts


class ResourceSpec(Args, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class RatioShape(Args, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("utilization values must rise")


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceSpec, ...] = ()
    requested_to_capacity_ratio: RatioShape | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("this type needs requestedToCapacityRatio.shape")


_DEFAULT_RESOURCES = (ResourceSpec(CPU), ResourceSpec(MEMORY))

HALF, ONE, HUNDRED = np.array(0.5), np.array(1.0), np.array(100.0)
"""NumPy would convert a Python number at each use, which costs as much as the arithmetic on a few nodes."""


def scored_resources(resources: Sequence[ResourceSpec], requests: Amounts) -> Iterable[ResourceSpec]:
    """Extended resources and hugepages count only for pods that ask for them."""
    if not resources:
        return _DEFAULT_RESOURCES
    always = (CPU, MEMORY, EPHEMERAL_STORAGE)
    return [r for r in resources if r.name != PODS and (r.name in always or r.name in requests)]


def used(requested: Ints, request: int, capacity: Floats) -> Floats:
    """What each node would have in use with the pod, up to its capacity. The caller may change the array."""
    total: Floats = np.add(requested, float(request))
    return np.minimum(total, capacity, out=total)


class AllocationScorer:
    def __init__(self, strategy: ScoringStrategy) -> None:
        self._strategy = strategy
        ratio = strategy.requested_to_capacity_ratio if strategy.type == "RequestedToCapacityRatio" else None
        self._curve = None if ratio is None else curve_of(ratio.shape)

    def __call__(self, requests: Amounts, nodes: Nodes) -> Floats:
        total: Floats | None = None
        weights: Ints | int = 0
        for resource in scored_resources(self._strategy.resources, requests):
            score, counted = self._score(resource.name, requests.get(resource.name, 0), nodes)
            weight = resource.weight or 1
            if weight > 1:
                score *= weight
            if counted is not None:
                score *= counted
            total = score if total is None else np.add(total, score, total)
            weights = weights + (weight if counted is None else counted * weight)
        if total is None:
            return np.zeros(len(nodes))
        total /= float(weights) if isinstance(weights, int) else np.maximum(weights, 1)
        return np.floor(total if self._curve is None else total + HALF, total)

    def _score(self, resource: str, request: int, nodes: Nodes) -> tuple[Floats, Mask | None]:
        """One resource's scores, and the nodes where it counts unless that is all of them."""
        capacity, counted = nodes.capacity(resource)
        share = used(nodes.non_zero_requested(resource), request, capacity)
        if self._strategy.type == "LeastAllocated":
            np.subtract(capacity, share, share)
        share *= HUNDRED
        share /= capacity
        if self._curve is None:
            return np.floor(share, share), counted
        score = self._curve[share.astype(np.int64)]
        return score, score > 0 if counted is None else (score > 0) & counted


@cache
def curve_of(shape: tuple[ShapePoint, ...]) -> Floats:
    """The score for each percentage."""
    return np.array([_on_curve(shape, utilization) for utilization in range(101)], np.float64)


def _on_curve(shape: Sequence[ShapePoint], utilization: int) -> int:
    for left, right in pairwise(shape):
        if left.utilization < utilization <= right.utilization:
            rise = 10 * (right.score - left.score) * (utilization - left.utilization)
            return 10 * left.score + int(rise / (right.utilization - left.utilization))
    return 10 * shape[0 if utilization <= shape[0].utilization else -1].score
