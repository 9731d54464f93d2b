"""Undoes what the tools that collect dumps do to the objects: logs between them, redaction, and nulls made words."""

import re
from collections import Counter
from typing import Any

import msgspec

from moorage.errors import InputError
from moorage.files.text import as_text

REDACTED = "(redacted)"
SOME_NAMESPACES = "holds the pods of only some namespaces, so the nodes look emptier than they are"

_LOG_START = "==== START logs for container "
_LOG_HEADING = re.compile(rf"(?<![^\r\n]){_LOG_START}(\S+ of pod \S+) ====")
_LAST_LINE = "Cluster info dumped to standard output"
_MASK = re.compile(r"\*\*\*HIDDEN\*\*\*")
_TOKEN = re.compile(r"\*\*\*(TOKEN_\w+)\*\*\*")
_QUOTED_NULL = re.compile(r"""(creationTimestamp|lastProbeTime)"?: ["']null["']""")
_SAMPLE = 1 << 18
_STRING_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels", "selector")


def dump_text(data: bytes | bytearray) -> str:
    """Without the logs that `kubectl cluster-info dump` puts between its lists, and with masks that YAML can read."""
    try:
        text = as_text(data)
    except InputError:
        if _LOG_START.encode() not in data:
            raise
        text = as_text(data, "replace")  # a log may hold any bytes
    if _LOG_START in text:
        text = _without_logs(text)
    if text[-100:].rstrip().endswith(_LAST_LINE):
        text = text.rpartition(_LAST_LINE)[0]
    if "*" in text and "***" in text:  # it would begin an alias; one character is found much faster
        text = _TOKEN.sub(r"\1", _MASK.sub(REDACTED, text))
    return text


def is_plain(data: bytes | bytearray) -> bool:
    """Whether JSON can be read from the bytes as they are."""
    return data.isascii() and not is_masked(data) and not has_quoted_nulls(data[:_SAMPLE].decode())


def is_masked(data: bytes | bytearray) -> bool:
    return b"*" in data and b"***" in data


def _without_logs(text: str) -> str:
    """Their lines stay, empty, so that an error names the right one."""
    kept, position = [], 0
    while start := _LOG_HEADING.search(text, position):
        ending = f"==== END logs for container {start[1]} ===="
        end = text.find(ending, start.end())
        if end < 0:
            raise InputError(f"the logs for container {start[1]:.320} have no end; is the file cut short?")
        kept += [text[position : start.start()], "\n" * text.count("\n", start.start(), end)]
        position = end + len(ending)
    return "".join([*kept, text[position:]])


def is_of_some_namespaces(lists: Counter[str]) -> bool:
    """`cluster-info dump` writes these lists for each namespace that it takes: by default two, of at least four."""
    return bool(lists["NodeList"]) and 0 < lists["EventList"] == lists["ReplicationControllerList"] < 4


def has_quoted_nulls(text: str) -> bool:
    """Nearly every pod or workload would show it, so a large dump is not searched to its end."""
    start = text[:_SAMPLE]
    return ('"null' in start or "'null" in start) and bool(_QUOTED_NULL.search(start))


def with_nulls_restored(value: Any, field: str = "") -> Any:
    """Rancher's support-bundle-kit writes "null" for both null and the empty string."""
    if type(value) is msgspec.Raw:
        value = msgspec.json.decode(value)
    if type(value) is list:
        return [with_nulls_restored(item, "[]") for item in value]
    if type(value) is dict:
        return {
            key: with_nulls_restored(item, "[]" if field in _STRING_MAPS and item == "null" else key)
            for key, item in value.items()
        }
    if value != "null" or field in ("name", "namespace"):
        return value
    # Elsewhere an empty string means the same as none.
    return "" if field in ("[]", "storageClassName") else None
