"""The objects other than nodes and pods, by kind and key, for plugins to look up."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from moorage.cluster.selector_index import SelectorIndex
from moorage.cluster.shape import Shape, in_namespaces
from moorage.objects.meta import KubeObject
from moorage.objects.policy import PodDisruptionBudget
from moorage.objects.selectors import NOTHING, Selector, compile_selector
from moorage.objects.workloads import Service

T = TypeVar("T", bound=KubeObject)


class ObjectTable:
    def __init__(self) -> None:
        self.versions: defaultdict[type, int] = defaultdict(int)
        """By kind, a number that rises with every change, rollbacks included."""
        self._objects: defaultdict[type, dict[str, KubeObject]] = defaultdict(dict)
        self._selecting: dict[type, SelectorIndex[str]] = {}
        """By kind, once it has been asked about."""

    def all(self, kind: type[T]) -> Mapping[str, T]:
        return cast("Mapping[str, T]", self._objects[kind])

    def selecting(self, kind: type[T], shape: Shape) -> list[T]:
        """The Services or PodDisruptionBudgets that select such a pod."""
        if kind not in self._selecting:
            self._selecting[kind] = SelectorIndex()
            for key, found in self._objects[kind].items():
                self._index(key, found)
        return [self.all(kind)[key] for key in sorted(self._selecting[kind].matching(shape.tags))]

    def set(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> KubeObject | None:
        """Stores or removes an object, and returns the one it replaces."""
        objects = self._objects[kind]
        old = objects.get(key)
        if new is None:
            objects.pop(key, None)
        else:
            objects[key] = new
        self.versions[kind] += 1
        if kind in self._selecting and not (old and new and _selects(old) == _selects(new)):
            self._selecting[kind].discard(key)
            self._index(key, new)
        return old

    def _index(self, key: str, new: KubeObject | None) -> None:
        if isinstance(new, Service | PodDisruptionBudget):
            self._selecting[type(new)].add(key, pods_selected_by(new))


def _selects(selecting: Any) -> object:
    return selecting.spec.selector


def pods_selected_by(selecting: Service | PodDisruptionBudget) -> Selector:
    """To be matched with a shape's tags, which include the namespace."""
    if isinstance(selecting, Service):
        labels = Selector.of(selecting.spec.selector) if selecting.spec.selector else NOTHING
    else:
        labels = compile_selector(selecting.spec.selector)
    return labels.narrowed([in_namespaces(selecting.namespace)])
