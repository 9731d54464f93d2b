"""Key-value facts about nodes (labels, taints, conditions, images) as one column of small codes per key."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from moorage.cluster.arrays import Floats, Ints, grown, scattered

K = TypeVar("K", bound=Hashable)


class Attribute:
    """One key. Code 0 means that a node lacks it; for a topology key, each other code is a domain."""

    def __init__(self) -> None:
        self.values: list[str | None] = [None]
        self.code_of: dict[str, int] = {}
        self.rows: dict[int, int] = {}
        self.version = 0
        """Rises whenever a row's code may have changed."""
        self._uses = [0]
        self._free: list[int] = []
        self._dense: Ints | None = None
        self._numbers: Floats | None = None
        self._domains: Ints | None = None

    @classmethod
    def of(cls, values: Mapping[int, str]) -> "Attribute":
        """From the values by row, with the codes that `set` would give."""
        made, uses = cls(), dict.fromkeys(values.values(), 0)
        for value in values.values():
            uses[value] += 1
        made.values += uses
        made._uses += uses.values()
        made.code_of = dict(zip(uses, count(1)))
        made.rows = dict(zip(values, map(made.code_of.__getitem__, values.values()), strict=True))
        return made

    def codes(self, size: int) -> Ints:
        """By row. Dense only once someone asks: most keys are never selected on."""
        if self._dense is None:
            self._dense = scattered(self.rows, size)
        elif len(self._dense) < size:
            self._dense = grown(self._dense, size)
        return self._dense

    @property
    def domains(self) -> Ints:
        """The codes in use."""
        if self._domains is None:
            self._domains = np.fromiter(self.code_of.values(), np.int64)
        return self._domains

    @property
    def numbers(self) -> Floats:
        """By code, the value as a number, or NaN."""
        if self._numbers is None:
            self._numbers = np.array([_number(value) for value in self.values])
        return self._numbers

    def set(self, row: int, value: str | None) -> None:
        self.version += 1
        if old := self.rows.pop(row, 0):
            self._uses[old] -= 1
            if not self._uses[old]:
                del self.code_of[self.values[old] or ""]
                self._name(old, None)
                self._free.append(old)
        code = 0
        if value is not None:
            code = self.rows[row] = self.code_of.get(value) or self._new_code(value)
            self._uses[code] += 1
        if self._dense is not None:
            self.codes(2 * row + 1 if row >= len(self._dense) else 0)[row] = code

    def _new_code(self, value: str) -> int:
        if not self._free:
            self._free.append(len(self.values))
            self.values.append(None)
            self._uses.append(0)
        code = self.code_of[value] = self._free.pop()
        self._name(code, value)
        return code

    def _name(self, code: int, value: str | None) -> None:
        self.values[code] = value
        self._numbers = self._domains = None


class Attributes(dict[K, Attribute], Generic[K]):
    """The keys that some node has. Any other key reads as absent from all nodes."""

    def __init__(self) -> None:
        self._absent = Attribute()

    def __missing__(self, key: K) -> Attribute:
        return self._absent

    def fill(self, rows: Iterable[tuple[int, Mapping[K, str]]]) -> None:
        """As `replace` for each row, while there are no keys."""
        by_key: defaultdict[K, dict[int, str]] = defaultdict(dict)
        for row, values in rows:
            for key, value in values.items():
                by_key[key][row] = value
        self.update((key, Attribute.of(values)) for key, values in by_key.items())

    def replace(self, row: int, old: Mapping[K, str], new: Mapping[K, str]) -> None:
        for key, value in new.items():
            if old.get(key) != value:
                if key not in self:
                    self[key] = Attribute()
                self[key].set(row, value)
        for key in old:
            if key not in new:
                self[key].set(row, None)
                if not self[key].rows:
                    del self[key]


def _number(value: str | None) -> float:
    try:
        number = float(value or "")
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan
