"""What a fix is made of, and what a remedy is given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from moorage.cluster.cluster import Cluster
from moorage.cluster.shape import PodInfo
from moorage.errors import nearest
from moorage.framework.reasons import Reason
from moorage.objects.meta import KubeObject
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.planning.explain.fixes.effort import Effort
from moorage.planning.obstacles import listed, obstacles
from moorage.simulation.cluster import SimulatedCluster

T = TypeVar("T")

# What a step costs: how much it asks of people, and how far it strays from what the pod's author wanted.
TYPO, SMALL, MODERATE, LARGE, DRASTIC = 0.5, 1.0, 2.0, 3.0, 5.0


class FixStep(msgspec.Struct, frozen=True):
    """One change to the pod or the cluster. A fix is one or more of them."""

    text: str
    kind: str
    """Steps of one kind are the same idea on another node or with another number. Only the cheapest is offered."""
    cost: float
    apply: Callable[[Pod], Pod]
    """Runs in a trial: returns the pod as changed, and may change the cluster. It must not rely on other steps."""
    adds_copy_of: Node | None = None
    lowers: str = ""
    """The resource whose request it lowers. A gang works out its own amount, as it does its own number of nodes."""
    command: str = ""
    """That makes a change to the cluster. One to the pod is worked out from `apply`."""

    @property
    def changes_pod(self) -> bool:
        return not isinstance(self.apply, _InCluster)


class StuckPod(msgspec.Struct, frozen=True):
    """A pod, as the steps so far have left it, and the first reason for which one node still refuses it."""

    simulated: SimulatedCluster
    pod: PodInfo
    node: Node
    reason: Reason
    effort: Effort
    """A remedy that goes through a list of the pod's takes the items from `effort.each`, or from `rules`."""
    size: int
    """The entries that the filters go through to judge the pod."""

    @property
    def cluster(self) -> Cluster:
        return self.simulated.engine.cluster

    @property
    def node_is_new(self) -> bool:
        """Whether an earlier step added the node."""
        return self.node.name not in self.simulated.objects(Node)

    def rules(self, rules: Iterable[T]) -> Iterator[T]:
        """As many of the pod's rules as the effort allows, when each costs a run of the filters."""
        return self.effort.each(rules, self.size)

    def also_blocks(self, variant: Pod) -> bool:
        """Whether a variant of the pod would meet this obstacle too."""
        profile = self.simulated.engine.profiles[variant.spec.scheduler_name]
        row = np.array([self.cluster.nodes.row_of[self.node.name]])
        found = obstacles(profile, self.cluster.shapes.parse(variant), row)
        return any(obstacle.reason == self.reason for obstacle in found)


Remedy = Callable[[StuckPod], Iterable[FixStep]]
"""Proposes alternative steps. It may guess: the filters have the last word."""


def with_spec(pod: Pod, **fields: Any) -> Pod:
    return replace(pod, spec=replace(pod.spec, **fields))


class _InCluster:
    def __init__(self, change: Callable[[], object]) -> None:
        self._change = change

    def __call__(self, pod: Pod) -> Pod:
        self._change()
        return pod


def in_cluster(change: Callable[[], object]) -> Callable[[Pod], Pod]:
    """The `apply` of a step that leaves the pod alone."""
    return _InCluster(change)


def stop(stuck: StuckPod, others: Sequence[PodInfo], purpose: str, cost: float) -> FixStep:
    """A step that deletes pods which hold something that only one pod can have."""
    keys = sorted(other.key for other in others)
    remove = in_cluster(lambda: [stuck.cluster.remove_pod(key) for key in keys])
    return FixStep(f"stop {listed(keys)} {purpose}", "stop", cost, remove)


def misspelling_of(word: str, valid: Iterable[str]) -> str | None:
    """The valid word that this one is a typo for. `zone-3` is no typo for `zone-2`, nor `zone-c` for `zone-b`."""
    return _misspelling_of(word, tuple(valid))


@lru_cache(maxsize=64)  # trial after trial asks the same
def _misspelling_of(word: str, names: tuple[str, ...]) -> str | None:
    if word in names:
        return None
    # A long prefix in common would make any two label keys look alike.
    prefix, slash, last = word.rpartition("/")
    siblings = {name.rpartition("/")[2]: name for name in names if name.rpartition("/")[0] == prefix}
    if guess := nearest(last, (name for name in siblings if not _in_series(last, name)), 0.75):
        return siblings[guess]
    namesakes = [name for name in names if "/" in name and name.rpartition("/")[2] == last]
    return nearest(word, namesakes, 0.6 if slash else 0)


def _in_series(a: str, b: str) -> bool:
    def stem(word: str) -> str:
        lettered = len(word) > 1 and not word[-2].isalpha()
        return "".join(filterfalse(str.isdigit, word[:-1] if lettered else word))

    return a.lower() != b.lower() and stem(a) == stem(b)


def names_in(cluster: Cluster, kind: type[KubeObject], namespace: str) -> list[str]:
    return [found.name for found in cluster.all(kind).values() if found.namespace == namespace]
