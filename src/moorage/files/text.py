"""Paths to text."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from os import PathLike, fspath
from pathlib import Path

from moorage.errors import InputError

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILE_BYTES = 2 << 30


def expand(paths: Iterable[str | PathLike[str]]) -> Iterator[str]:
    """A folder stands for the manifests in and below it, in name order. Hidden files and folders are left out."""
    for given in [fspath(path) for path in paths]:
        folder = Path(given)
        if given in (STDIN, "") or not folder.is_dir():
            yield given
            continue
        found = [
            path
            for path in sorted(folder.rglob("*"))
            if path.suffix.lower() in SUFFIXES
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ]
        if not found:
            raise InputError(f"{given}: the folder holds no {', '.join(SUFFIXES)} file")
        yield from map(str, found)


def display_name(path: str | PathLike[str]) -> str:
    return "standard input" if path == STDIN else fspath(path)


def read_text(path: str | PathLike[str]) -> str:
    name = display_name(path)
    too_large = InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
    if path == STDIN and sys.stdin is None:
        raise InputError("standard input is closed")
    if not name:
        raise InputError("a file name is empty")
    try:
        if path != STDIN and Path(path).stat().st_size > MAX_FILE_BYTES:
            raise too_large
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as stream:
            data = bytearray()
            while chunk := stream.read(1 << 24):  # a pipe has no size to check first
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise too_large
        # Files that were joined with cat keep their own byte-order marks.
        return data.decode(json.detect_encoding(data)).replace("\n\N{BYTE ORDER MARK}", "\n")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line} is not {error.encoding.upper()} text; save the file as UTF-8") from None
