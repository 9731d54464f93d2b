"""The sizes that an Argo Rollout's new and stable ReplicaSets go through during an update."""

from collections.abc import Iterator

import msgspec

from moorage.objects.rollout_strategy import Canary, CanaryScale, RolloutStrategy
from moorage.objects.workloads import resolve


class Stage(msgspec.Struct, frozen=True):
    """The next one begins when both ReplicaSets have these sizes, and the new one's pods are Ready."""

    step: int
    new: int
    stable: int


def stages(strategy: RolloutStrategy, replicas: int) -> list[Stage]:
    """The last has only new pods."""
    if strategy.blue_green:
        preview = strategy.blue_green.preview_replica_count
        sizes = [(replicas if preview is None else preview, replicas), (replicas, replicas), (replicas, 0)]
        return [Stage(0, new, stable) for new, stable in sizes]
    canary = strategy.canary or Canary()
    if canary.traffic_routing:
        return list(_routed(canary, replicas, canary.traffic_routing.max_traffic_weight))
    surge = bounds(canary, replicas)[0]
    weights = [(step, each.set_weight) for step, each in enumerate(canary.steps) if each.set_weight is not None]
    return [
        *(Stage(step, *_nearest_split(replicas, min(weight, 100), surge)) for step, weight in weights),
        Stage(len(canary.steps), replicas, 0),
    ]


def bounds(canary: Canary, replicas: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable, in pods. They hold only without traffic routing."""
    surge = pods(canary.max_surge, replicas, round_up=True)
    down = pods(canary.max_unavailable, replicas, round_up=False)
    return surge, min(down if surge or down else 1, replicas)


def pods(value: int | str, replicas: int, *, round_up: bool) -> int:
    """A plain number may be in quotes."""
    return resolve(int(value) if str(value).isdecimal() else value, replicas, round_up=round_up)


def _routed(canary: Canary, replicas: int, whole: int) -> Iterator[Stage]:
    """The stable ReplicaSet shrinks, if at all, only once traffic has moved to new pods that are Ready."""

    def share(weight: int) -> int:
        count = -(-replicas * min(max(weight, 0), whole) // whole)
        return max(count, canary.min_pods_per_replica_set) if count else 0

    weight, scale, stable = 0, CanaryScale(), replicas
    for position, step in enumerate(canary.steps):
        weight = weight if step.set_weight is None else step.set_weight
        if step.set_canary_scale:
            scale = CanaryScale() if step.set_canary_scale.match_traffic_weight else step.set_canary_scale
        new = share(weight if scale.weight is None else scale.weight) if scale.replicas is None else scale.replicas
        yield Stage(position, new, stable)
        if canary.dynamic_stable_scale:
            yield Stage(position, new, stable := share(whole - weight))
    yield Stage(len(canary.steps), replicas, stable)
    yield Stage(len(canary.steps), replicas, 0)


def _nearest_split(replicas: int, weight: int, surge: int) -> tuple[int, int]:
    """Without a router the pods' numbers make the weight. One pod more may come nearer, and neither side is empty."""
    from fractions import Fraction  # slow to import, and few clusters have Rollouts

    if weight in (0, 100) or not replicas:
        return (replicas, 0) if weight else (0, replicas)
    low, high = replicas * weight // 100, -(-replicas * weight // 100)
    splits = [(new, total) for total in range(replicas, replicas + min(surge, 1) + 1) for new in (high, low)]
    shared = [(new, total) for new, total in splits if 0 < new < total]
    new, total = min(shared or splits, key=lambda split: abs(Fraction(100 * split[0], split[1]) - weight))
    return new, total - new
