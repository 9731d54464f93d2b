"""The undo log behind trials: changes that are made to see what follows, and then taken back."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")


class Trial(msgspec.Struct, eq=False):
    undo: list[Callable[[], object]] = msgspec.field(default_factory=list)
    committed: bool = False
    saved: set[object] = msgspec.field(default_factory=set)
    """What `undo` already restores whole, so that further changes to it need not be logged."""

    def commit(self) -> None:
        self.committed = True


class Journal:
    """Whatever changes during a trial logs the opposite change here, so a rollback costs what the trial did."""

    def __init__(self) -> None:
        self.current: Trial | None = None
        """The innermost open trial. None outside trials, and while one is being rolled back."""

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Changes made inside are undone at the end, unless committed. Trials nest."""
        outer = self.current
        self.current = trial = Trial()
        try:
            yield trial
        finally:
            self.current = None
            if not trial.committed:
                for step in reversed(trial.undo):
                    step()
            elif outer is not None:
                outer.undo += trial.undo
            self.current = outer
            trial.undo.clear()  # some steps refer to the trial, so it would all stay until a collection

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Does nothing outside a trial."""
        if self.current is not None:
            self.current.undo.append(undo)

    def save(self, owner: object) -> None:
        """Call it before assigning to the object's attributes. What they refer to is not copied."""
        if self.current is not None:
            self.current.undo.append(partial(vars(owner).update, vars(owner).copy()))

    def put(self, table: dict[K, V], key: K, value: V) -> None:
        """As `table[key] = value`. With `pop`, it suits large tables, but a rollback does not restore their order."""
        if self.current is not None:
            self.current.undo.append(
                partial(table.__setitem__, key, table[key]) if key in table else partial(table.pop, key)
            )
        table[key] = value

    def pop(self, table: dict[K, V], key: K) -> V | None:
        if self.current is not None and key in table:
            self.current.undo.append(partial(table.__setitem__, key, table[key]))
        return table.pop(key, None)

    def add(self, members: set[K], key: K) -> None:
        if self.current is not None and key not in members:
            self.current.undo.append(partial(members.discard, key))
        members.add(key)

    def discard(self, members: set[K], key: K) -> None:
        if self.current is not None and key in members:
            self.current.undo.append(partial(members.add, key))
        members.discard(key)


class JournaledDict(MutableMapping[K, V]):
    """A dict that a rollback restores, order included. Its values must be immutable.

    A trial's first change copies it, so it suits what stays small beside the cluster.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._items: dict[K, V] = {}
        self._copied_for: Trial | None = None

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __setitem__(self, key: K, value: V) -> None:
        if self._journal.current is not self._copied_for:
            self._copy()
        self._items[key] = value

    def __delitem__(self, key: K) -> None:
        if self._journal.current is not self._copied_for:
            self._copy()
        del self._items[key]

    def clear(self) -> None:
        if self._items:
            self._journal.on_rollback(partial(self._restore, self._items, self._copied_for))
            self._items, self._copied_for = {}, self._journal.current

    def _copy(self) -> None:
        if self._journal.current is not None:
            self._journal.on_rollback(partial(self._restore, self._items, self._copied_for))
            self._items = dict(self._items)
        self._copied_for = self._journal.current

    def _restore(self, items: dict[K, V], copied_for: Trial | None) -> None:
        self._items, self._copied_for = items, copied_for
