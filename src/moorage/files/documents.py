"""Text to documents: one JSON list that is left undecoded, JSON values, or YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from moorage.errors import InputError
from moorage.files.yaml import load_documents
from moorage.files.yaml_blocks import block_documents

_SPACE = re.compile(r"\s*")
_START = re.compile(rb'\r?\n? *+\{\r?\n? *+"apiVersion": ?"[-./\w]+",\r?\n? *+"kind": ?"\w+"')


class Head(msgspec.Struct, rename="camel", gc=False):
    """Enough of a JSON object to choose its decoder."""

    kind: str = ""
    api_version: str = ""
    metadata: Raw = Raw()
    items: list[Raw] | None = None


decode_head = msgspec.json.Decoder(Head).decode


def kind_words(item: Raw | bytes | memoryview) -> bytes:
    """Its apiVersion and kind, as the start of an object. Most tools write them first, which spares a pass.

    Of a repeated key the last holds, so this is a guess for a manifest. An API server repeats none.
    """
    if start := _START.match(item):
        return start[0]
    head = decode_head(item)
    return msgspec.json.encode({"apiVersion": head.api_version, "kind": head.kind})[:-1]


def json_list(text: str | bytes | bytearray) -> Head | None:
    """The head of the text, if that is one JSON list of objects."""
    try:
        head = decode_head(text)
    except msgspec.MsgspecError:
        return None
    return head if head.kind.endswith("List") else None


def documents_in(text: str) -> list[Any]:
    """YAML documents, or JSON values one after another, as jq and repeated kubectl calls write them.

    The items of a list may be left as JSON.
    """
    if not re.match(r'[\s\[]*\{\s*"', text):
        return block_documents(text) or load_documents(text)
    try:
        return list(_json_values(text))
    except ValueError as error:
        try:
            return load_documents(text)
        except InputError:
            raise InputError(f"not valid JSON: {error}") from None


def _json_values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        _, position = decoder.raw_decode(text, space.end())  # finds the end, and names the line of an error
        yield msgspec.json.decode(text[space.end() : position])  # refuses NaN and half a surrogate pair
