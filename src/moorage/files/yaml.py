"""YAML as kubectl reads it.

Documents are built from libyaml's events, without recursion. That is three times as fast as PyYAML's constructor, and
lets nesting and alias expansion be refused before they cost anything.
"""

import re
from functools import lru_cache
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from moorage.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 5_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("true yes y on", True), ("false no n off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}|0|[1-9][0-9]{0,18})")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_STRING_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:binary", "tag:yaml.org,2002:timestamp")
_NO_KEY, _MERGE = object(), object()


@lru_cache(maxsize=1 << 12)
def _plain(text: str) -> Any:
    """An unquoted scalar. Unlike in YAML 1.1, dates, `=` and `22:22` stay strings, and `129e6` is a number."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or len(text) > 80:
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _FLOAT.fullmatch(digits):
        number = float(digits)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


def load_documents(text: str) -> list[Any]:
    """The documents that are not empty. Raises InputError, naming the line."""
    parser = yaml.CBaseLoader(text)
    try:
        return [document for document in _build(parser.get_event) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark is not None
        line = text.split("\n", mark.line + 1)[mark.line : mark.line + 1]
        found = f" in {line[0][max(mark.column - 60, 0) : mark.column + 40].rstrip()!r}" if any(line) else ""
        opened = error.context_mark
        context = f" ({error.context} from line {opened.line + 1})" if opened and opened.line != mark.line else ""
        raise InputError(f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}{found}{context}") from None
    except yaml.reader.ReaderError as error:
        number = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"line {number}: {error.reason}") from None


def _build(next_event: Any) -> list[Any]:
    documents: list[Any] = []
    container: Any = documents
    key: Any = _NO_KEY
    enclosing: list[tuple[Any, Any, str | None, int]] = []
    anchors: dict[str, tuple[Any, int]] = {}  # with the number of values that each stands for
    values = aliased = 0

    def refuse(problem: str) -> yaml.MarkedYAMLError:
        path = ".".join([step for step in [*(outer[1] for outer in enclosing), key] if isinstance(step, str)][:8])
        return yaml.MarkedYAMLError(problem=f"{path}: {problem}" if path else problem, problem_mark=event.start_mark)

    while (event := next_event()) is not None:
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            values += 1
            if event.anchor:
                anchors[event.anchor] = (value if event.style else _plain(value), 1)
            if key is _NO_KEY and type(container) is dict:
                key = _MERGE if value == "<<" and not event.style else value
                continue
            if not event.style and event.tag not in _STRING_TAGS:
                value = _plain(value)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            if len(enclosing) == MAX_DEPTH:
                raise refuse(f"nesting is deeper than the limit of {MAX_DEPTH} levels")
            enclosing.append((container, key, event.anchor, values))
            container, key = {} if kind is MappingStartEvent else [], _NO_KEY
            values += 1
            continue
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            value = container
            container, key, anchor, before = enclosing.pop()
            if anchor:
                anchors[anchor] = (value, values - before)
        elif kind is AliasEvent:
            if event.anchor not in anchors:
                raise refuse(f"the alias *{event.anchor} follows no complete anchor of that name")
            value, size = anchors[event.anchor]
            values += size
            aliased += size
            if aliased > MAX_ALIASED_VALUES:
                raise refuse(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")
        else:
            continue

        if type(container) is list:
            container.append(value)
        elif key is _NO_KEY:
            if isinstance(value, dict | list):
                raise refuse("a key must be a string; render templates such as {{ ... }} first")
            key = str(value)
        elif key is _MERGE:
            for defaults in value if isinstance(value, list) else [value]:
                if not isinstance(defaults, dict):
                    raise refuse("<< takes a mapping or a list of mappings")
                container |= defaults | container
            key = _NO_KEY
        else:
            if key in container and key in ("metadata", "items") and len(enclosing) == 1:
                raise refuse("given twice; put a line with --- between objects")
            container[key] = value
            key = _NO_KEY
    return documents


class _Dumper(yaml.CSafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quotes strings such as `y` and `12e4`, which kubectl would read as something else."""
        return self.represent_scalar(_STRING_TAGS[1], text, None if isinstance(_plain(text), str) else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_document(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
