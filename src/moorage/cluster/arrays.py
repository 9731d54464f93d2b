"""Array types, and named columns that grow together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Numbers = NDArray[Any]
Index = slice | Ints


class Columns(dict[str, Ints]):
    """Zero-filled columns of one length, each made when it is first asked for."""

    def __init__(self) -> None:
        self.zeros: Ints = _read_only_zeros(16)

    def __missing__(self, name: str) -> Ints:
        column = self[name] = self.zeros.copy()
        return column

    def reserve(self, size: int) -> None:
        if size > len(self.zeros):
            self.zeros = _read_only_zeros(2 * size)
            for name, column in self.items():
                self[name] = grown(column, 2 * size)


def grown(column: Numbers, size: int) -> Numbers:
    bigger = np.zeros(size, column.dtype)
    bigger[: len(column)] = column
    return bigger


def scattered(values: dict[int, int], size: int, dtype: type = np.int64) -> Numbers:
    """The dense form of a sparse column."""
    dense: Numbers = np.zeros(size, dtype)
    dense[np.fromiter(values, np.int64, len(values))] = np.fromiter(values.values(), dtype, len(values))
    return dense


def _read_only_zeros(size: int) -> Ints:
    zeros = np.zeros(size, np.int64)
    zeros.flags.writeable = False
    return zeros
