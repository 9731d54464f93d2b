"""Every object of a simulated cluster, once. The scheduler and the controllers watch it, and keep no copy by hand."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import count
from typing import Any, ClassVar, Generic, TypeVar

from moorage.cluster.journal import Journal
from moorage.objects.meta import KubeObject

T = TypeVar("T", bound=KubeObject)
IndexT = TypeVar("IndexT", bound="Index")

Watcher = Callable[[Any, Any], None]
"""Told an object's old and new version; None for one that was created or deleted. It must not write to the store."""
WatcherT = TypeVar("WatcherT", bound=Callable[..., None])


def only_deletions(watcher: WatcherT) -> WatcherT:
    """Spares a watcher all changes but those after which the object is terminating or gone."""
    vars(watcher)["only_deletions"] = True
    return watcher


class Index:
    """Something worked out from the objects alone. A rollback reaches it as one change back for each object."""

    kinds: ClassVar[tuple[type[KubeObject], ...]]

    def __init__(self, store: "Store") -> None:
        self.store = store

    def build(self) -> None:
        for kind in self.kinds:
            self.add_all(kind, self.store.all(kind).values())

    def add_all(self, kind: type[KubeObject], objects: Iterable[Any]) -> None:
        for found in objects:
            self.changed(None, found)

    def changed(self, old: Any, new: Any) -> None:
        raise NotImplementedError


class Store:
    """Writes are logged in the journal, so trials cover them. Watchers do not hear of a rollback: each has its own.

    A rollback does not restore the order of `all`, or of an index. Where order matters, use `oldest_first`.
    """

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._objects: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        self._serials: defaultdict[type, dict[str, int]] = defaultdict(dict)
        self._next_serial = count()
        self._watchers: defaultdict[type, list[Watcher]] = defaultdict(list)
        self._watchers_of_living: defaultdict[type, list[Watcher]] = defaultdict(list)
        self._watchers_of_all: list[Watcher] = []
        self._indexes: dict[object, Any] = {}
        self._indexers: defaultdict[type, list[Watcher]] = defaultdict(list)

    # Reading

    def all(self, kind: type[T]) -> Mapping[str, T]:
        """By key. The mapping follows later changes."""
        return self._objects[kind]

    def kinds(self) -> list[type[KubeObject]]:
        return [kind for kind, objects in self._objects.items() if objects]

    def get(self, kind: type[T], key: str) -> T | None:
        return self._objects[kind].get(key)

    def serial(self, found: KubeObject) -> int:
        """Higher for an object that was stored later."""
        return self._serials[type(found)][found.key]

    def oldest_first(self, objects: Iterable[T]) -> list[T]:
        return sorted(objects, key=self.serial)

    def index(self, kind: type[IndexT]) -> IndexT:
        """The store's one index of this class. It costs nothing until it is first asked for."""
        index: IndexT | None = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self)
            index.build()
            for indexed in kind.kinds:
                self._indexers[indexed].append(index.changed)
        return index

    def where(self, kind: type[T], field: Callable[[T], Hashable], value: Hashable) -> Mapping[str, T]:
        """By key, the objects of which `field` gives this value. Pass the same function each time: it is indexed."""
        groups: _Groups[T] | None = self._indexes.get((kind, field))
        if groups is None:
            groups = self._indexes[kind, field] = _Groups(field, self.all(kind))
            self._indexers[kind].append(groups.changed)
        return groups.by_value.get(value, {})

    def watch(self, kind: type[KubeObject] | None, watcher: Watcher) -> None:
        """None stands for every kind."""
        (self._watchers_of_all if kind is None else self._watchers[kind]).append(watcher)
        if kind is not None and not hasattr(watcher, "only_deletions"):
            self._watchers_of_living[kind].append(watcher)

    # Writing

    def put(self, new: KubeObject) -> None:
        kind, key = type(new), new.key
        serial = self._serials[kind].get(key)
        old = self._write(kind, key, new, next(self._next_serial) if serial is None else serial)
        self._notify(kind, old, new)

    def restore(self, objects: Iterable[KubeObject]) -> None:
        """Stores what was there before anything watched, so no watcher hears of it. Not inside a trial."""
        for new in objects:
            kind, key = type(new), new.key
            for indexer in self._indexers[kind]:
                indexer(self._objects[kind].get(key), new)
            self._objects[kind][key] = new
            self._serials[kind].setdefault(key, next(self._next_serial))

    def delete(self, last: KubeObject) -> None:
        """As in a watch of the API server, watchers are given `last` as the object's final version."""
        kind, key = type(last), last.key
        self._write(kind, key, None, self._serials[kind][key])
        self._notify(kind, last, None)

    def _write(self, kind: type, key: str, new: KubeObject | None, serial: int) -> KubeObject | None:
        objects: dict[str, KubeObject] = self._objects[kind]
        old = objects.get(key)
        if new is not None:
            objects[key], self._serials[kind][key] = new, serial
        elif old is not None:
            del objects[key], self._serials[kind][key]
        else:  # a trial both made and deleted it
            return None
        for indexer in self._indexers[kind]:
            indexer(old, new)
        if (trial := self.journal.current) and (kind, key) not in trial.saved:
            trial.saved.add((kind, key))
            trial.undo.append(partial(self._write, kind, key, old, serial))
        return old

    def _notify(self, kind: type, old: KubeObject | None, new: KubeObject | None) -> None:
        for watcher in self._watchers_of_all:
            watcher(old, new)
        living = new is not None and new.metadata.deletion_timestamp is None
        for watcher in (self._watchers_of_living if living else self._watchers)[kind]:
            watcher(old, new)


class _Groups(Generic[T]):
    def __init__(self, field: Callable[[T], Hashable], objects: Mapping[str, T]) -> None:
        self.by_value: defaultdict[Hashable, dict[str, T]] = defaultdict(dict)
        self._field = field
        for key, found in objects.items():
            self.by_value[field(found)][key] = found

    def changed(self, old: T | None, new: T | None) -> None:
        if old is not None:
            del self.by_value[self._field(old)][old.key]
        if new is not None:
            self.by_value[self._field(new)][new.key] = new


def namespace_of(found: KubeObject) -> str:
    """A field for `Store.where`."""
    return found.metadata.namespace
