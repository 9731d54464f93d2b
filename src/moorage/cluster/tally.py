"""A count of some kind of pod on each node."""

import numpy as np

from moorage.cluster.arrays import Floats, Mask, grown, scattered
from moorage.cluster.attributes import Attribute

_MOST_DOMAINS = 256
"""Counts by domain are kept for a topology of up to so many, such as the zones."""


class Tally:
    """Sparse, with a dense copy only while it covers enough nodes to earn the memory.

    Counts are floats because that is what `bincount` sums in; they are exact.
    """

    __slots__ = ("_dense", "_domains", "rows", "shapes")

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}
        self.shapes: dict[int, int] = {}
        """By shape number, what one such pod counts for. Shapes that are only nominated are here too."""
        self._dense: Floats | None = None
        self._domains: tuple[Attribute, int, Floats] | None = None
        """The last topology asked about, its version then, and the counts."""

    def add(self, row: int, change: int) -> None:
        if count := self.rows.get(row, 0) + change:
            self.rows[row] = count
        else:
            del self.rows[row]
        if self._dense is not None:
            if row < len(self._dense) and len(self.rows) * 128 > len(self._dense):
                self._dense[row] = count
            else:
                self._dense = None
        if self._domains is not None:
            topology, version, counts = self._domains
            if topology.version == version:
                counts[topology.rows.get(row, 0)] += change

    def by_row(self, size: int) -> Floats:
        """Not to be changed by the caller."""
        if self._dense is None:
            dense = scattered(self.rows, size, np.float64)
            if len(self.rows) * 64 > size:
                self._dense = dense
            return dense
        if len(self._dense) < size:
            self._dense = grown(self._dense, size)
        return self._dense

    def by_domain(self, topology: Attribute, size: int, among: Mask | None = None) -> Floats:
        """By the topology's codes, over the rows in `among`. Code 0 sums the rows that lack the key."""
        if among is not None or len(topology.values) > _MOST_DOMAINS:
            return self._summed(topology, size, among)
        if self._domains is None or self._domains[:2] != (topology, topology.version):
            self._domains = (topology, topology.version, self._summed(topology, size, None))
        return self._domains[2].copy()

    def _summed(self, topology: Attribute, size: int, among: Mask | None) -> Floats:
        codes = topology.codes(size)[:size]
        if len(self.rows) * 64 > size:
            counts = self.by_row(size)
            if among is not None:
                counts = counts * among
        else:
            rows = np.fromiter(self.rows, np.int64, len(self.rows))
            codes, counts = codes[rows], np.fromiter(self.rows.values(), np.float64, len(rows))
            if among is not None:
                counts *= among[rows]
        return np.bincount(codes, counts, len(topology.values)).astype(np.float64, copy=False)
