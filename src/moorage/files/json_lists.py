"""A file that is one JSON list, read an item at a time, so that it is never whole in memory and is parsed only once.

The tools that write such lists begin every item on a new line and in the same words, so a search finds where to cut.
That is a guess until each piece has been parsed. If they all are JSON values, the file is the list of them.
"""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

from moorage.files.documents import json_list
from moorage.files.quirks import has_quoted_nulls, is_masked, is_plain

T = TypeVar("T")

BLOCK = 1 << 18
"""Small enough to stay in the processor's cache."""
MAX_LIST_BYTES = 16 << 30

_MAX_PIECE = 64 << 20
_OPENING = re.compile(rb'"items": ?\[(\r?\n\s*)\{\s*"\w+"')


class UnusualError(Exception):
    """The file has to be read whole, which also finds the words for whatever is wrong with it."""


class JsonList:
    def __init__(self, stream: IO[bytes]) -> None:
        """Raises UnusualError."""
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        first = stream.read(BLOCK)
        opening = _OPENING.search(first)
        if opening is None or size > MAX_LIST_BYTES or has_quoted_nulls(first.decode(errors="replace")):
            raise UnusualError
        start = stream.seek(max(size - BLOCK, opening.end()))
        last = stream.read(BLOCK)
        closing = last.rfind(b"]")
        hollow = first[: opening.end(1)] + b"{}" + last[closing:]
        head = json_list(hollow) if closing >= 0 and is_plain(hollow) else None
        if head is None or list(map(bytes, head.items or ())) != [b"{}"]:
            raise UnusualError
        self.head = head
        self._stream, self._start, self._end = stream, opening.start(1), start + closing
        self._between = b"," + first[opening.start(1) : opening.end()]

    def items(self, decode: Callable[[memoryview], T]) -> Iterator[T]:
        """Raises UnusualError, or the DecodeError that `decode` must raise for what is not one JSON value."""
        for block, end in self._blocks():
            view, start = memoryview(block), 0
            while start <= end:
                cut = block.find(self._between, start)
                cut = end if cut < 0 else cut
                yield decode(view[start:cut])
                start = cut + 1

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        """Each begins with an item, and comes with the end of its last whole one."""
        start, wanted = self._start, BLOCK
        while True:
            self._stream.seek(start)
            block = self._stream.read(min(wanted, self._end - start))
            end = len(block) if len(block) < wanted else block.rfind(self._between)
            if wanted > _MAX_PIECE or is_masked(block) or not (end < 0 or block.isascii() or _is_utf8(block[:end])):
                raise UnusualError
            if end >= 0:
                yield block, end
            if end == len(block):
                return
            start, wanted = start + end + 1, BLOCK if end >= 0 else 2 * wanted


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
