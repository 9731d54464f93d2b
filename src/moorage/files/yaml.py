"""YAML as kubectl reads it.

Documents are built from libyaml's events, without recursion. That is three times as fast as PyYAML's constructor, and
lets nesting and alias expansion be refused before they cost anything.
"""

import re
from typing import Any

from moorage.errors import InputError
from moorage.objects.yaml_scalars import plain_scalar

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 5_000_000
_CHARACTERS_PER_VALUE = 32
"""A long text counts as several values, or its aliases could stand for terabytes."""

_STRING_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:binary", "tag:yaml.org,2002:timestamp")
_NO_KEY, _MERGE = object(), object()


def load_documents(text: str, *, keep_empty: bool = False) -> list[Any]:
    """Raises InputError, naming the line."""
    import yaml  # slow to import, and JSON needs none of it

    parser = yaml.CBaseLoader(text)
    try:
        return [document for document in _build(parser.get_event) if keep_empty or document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark is not None
        line = text.split("\n", mark.line + 1)[mark.line : mark.line + 1]
        found = f" in {line[0][max(mark.column - 60, 0) : mark.column + 40].rstrip()!r}" if any(line) else ""
        opened = error.context_mark
        context = f" ({error.context} from line {opened.line + 1})" if opened and opened.line != mark.line else ""
        if line and re.match(" *\t", line[0]):
            context += "; indent with spaces, not tabs"
        if (pasted := text.find("\N{NO-BREAK SPACE}")) >= 0:
            number = text.count("\n", 0, pasted) + 1
            context += f"; line {number} has a no-break space"
        raise InputError(f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}{found}{context}") from None
    except yaml.reader.ReaderError as error:
        number = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"line {number}: {error.reason}") from None


def load_part(text: str, depth: int) -> list[Any]:
    """Some lines of a file, which lie within `depth` levels. Empty on any error, and where there is an alias."""
    import yaml

    try:
        return _build(yaml.CBaseLoader(text).get_event, MAX_DEPTH - depth, 0)
    except yaml.YAMLError:
        return []


def _build(next_event: Any, max_depth: int = MAX_DEPTH, max_aliased: int = MAX_ALIASED_VALUES) -> list[Any]:
    import yaml
    from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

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
            size = 1 + len(value) // _CHARACTERS_PER_VALUE
            values += size
            if event.anchor:
                anchors[event.anchor] = (value if event.style else plain_scalar(value), size)
            if key is _NO_KEY and type(container) is dict:
                key = _MERGE if value == "<<" and not event.style else value
                continue
            if not event.style and event.tag not in _STRING_TAGS:
                value = plain_scalar(value)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            if len(enclosing) >= max_depth:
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
            if aliased > max_aliased:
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
