"""Writes a command's result as JSON or YAML. Each format imports only what it needs."""

from typing import TextIO

import msgspec

__all__ = ["write"]


def write(result: msgspec.Struct, format: str, stream: TextIO) -> None:
    if format == "json":
        stream.write(msgspec.json.format(msgspec.json.encode(result), indent=2).decode() + "\n")
    else:
        from moorage.objects.yaml import dump_document

        stream.write(dump_document(msgspec.json.decode(msgspec.json.encode(result))))
