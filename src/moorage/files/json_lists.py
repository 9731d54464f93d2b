"""A file that is one JSON list, read an item at a time, so that it is never whole in memory and is parsed only once.

The tools that write such lists begin every item on a new line and in the same words, so a search finds where to cut.
That is a guess until each piece has been parsed. If they all are JSON values, the file is the list of them.
"""

import io
import re
from collections.abc import Iterator
from typing import IO

from moorage.files.documents import Head, json_list
from moorage.files.quirks import has_quoted_nulls, is_masked, is_plain

BLOCK = 1 << 18
"""Small enough to stay in the processor's cache."""
MAX_LIST_BYTES = 16 << 30

_MAX_PIECE = 64 << 20
_OPENING = re.compile(rb'"items": ?\[(\r?\n\s*)\{\s*"\w+"')


class UnusualError(Exception):
    """The file has to be read whole, which also finds the words for whatever is wrong with it."""


def open_list(stream: IO[bytes]) -> tuple[Head, Iterator[bytes]]:
    """The list without its items, and the pieces that should be those. Both raise UnusualError."""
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
    return head, _pieces(stream, opening.start(1), start + closing, first[opening.start(1) : opening.end()])


def _pieces(stream: IO[bytes], start: int, end: int, beginning: bytes) -> Iterator[bytes]:
    """`beginning` is how an item begins, from the end of the line before it."""
    between, wanted = b"," + beginning, BLOCK
    while start <= end:
        stream.seek(start)
        block, pieces, position = stream.read(min(wanted, end - start)), [], 0
        while (cut := block.find(between, position)) >= 0:
            pieces.append(block[position:cut])
            position = cut + 1
        if len(block) < wanted:
            pieces.append(block[position:])
            position = wanted
        if wanted > _MAX_PIECE or is_masked(block) or not (block.isascii() or _is_utf8(block[:position])):
            raise UnusualError
        yield from pieces
        start, wanted = start + position, BLOCK if pieces else 2 * wanted


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
