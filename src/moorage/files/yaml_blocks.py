"""YAML in kubectl's block layout to JSON, reading each distinct line once.

A dump repeats the same lines thousands of times. What a line adds to the JSON depends only on the collections that are
open before it, so it is worked out once and then looked up. Only indentation and single words are read here. Any other
value is given to libyaml, and so is a whole item, or the whole text, that is laid out in another way.

No library takes its place: rapidyaml, yaml-rs, ryaml and py-yaml12 all read some scalars otherwise than kubectl does,
and the fastest of them is slower on a dump.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import msgspec
from msgspec import Raw

from moorage.files.yaml import MAX_DEPTH, load_part
from moorage.objects.yaml_scalars import plain_scalar

_REMEMBERED_LINES = 4096
_CHARACTERS_PER_PART = 200
"""With more calls of libyaml than that, one call for the whole text is faster."""

_WORD = r"[\w./$][!#-\[\]-~]{0,500}"
"""Needs neither quotes in YAML nor escapes in JSON."""
_JSON = r'"[ !#-\[\]-~]*"|\{}|\[]'
_LINE = re.compile(rf"( *)(- )?(?:({_WORD}):(?: |\Z))?(?:({_JSON})\Z|({_WORD})(?<!:)\Z|(.+))?", re.ASCII | re.DOTALL)
_AT_MARGIN = re.compile(r"\n(?=[^ \n#])")
_BETWEEN_DOCUMENTS = re.compile(r"(?:---|#[ -~]*)?(?:\n#[ -~]*|\n)*+")
_OTHER_BREAKS = "\r\x85\u2028\u2029\ufeff"


class _State(msgspec.Struct, frozen=True):
    opened: tuple[tuple[int, str], ...] = ()
    """The indentation and the closing bracket of each collection, outermost first."""
    lacks_value: bool = True
    """The last line was only a key."""
    type_fields: int = 0
    """How often the item has given its apiVersion or kind. The last holds, but the reader of JSON takes the first."""


class _UnusualError(Exception):
    """More of the text has to be read at once."""


def block_documents(text: str) -> list[dict[str, Any]] | None:
    """What `load_documents` gives, but with a list's `items` left as JSON. None for other layouts, and for errors."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    try:
        return _documents(text) if text.endswith("\n") and not text.startswith(" ") else None
    except _UnusualError:
        return None


def _documents(text: str) -> list[dict[str, Any]]:
    reader = _Reader(len(text))
    documents: list[dict[str, Any]] = [{}]
    open_key = None  # the last one, if items may follow it
    for piece in _at_margin(text):
        document = documents[-1]
        if open_key and piece.startswith("- "):
            item = Raw(reader.as_json(piece)[1:-1])
            document[open_key] = items = document[open_key] or []
            items.append(item if open_key == "items" else msgspec.json.decode(item))
        elif _BETWEEN_DOCUMENTS.fullmatch(piece):
            documents.append({})
            open_key = None
        else:
            entry = msgspec.json.decode(reader.as_json(piece))
            if type(entry) is not dict or (key := next(iter(entry))) in document:
                raise _UnusualError
            document |= entry
            open_key = key if piece == f"{key}:" else None
    return list(filter(None, documents))


def _at_margin(text: str) -> Iterator[str]:
    """Each unindented line with those that belong to it, one at a time, as the text may be huge."""
    start = 0
    for cut in _AT_MARGIN.finditer(text):
        yield text[start : cut.start()]
        start = cut.end()
    yield text[start:-1]


class _Reader:
    """What the pieces of one text share."""

    def __init__(self, size: int) -> None:
        self.place = cache(partial(_Place, self))
        self._parts_left = 1000 + size // _CHARACTERS_PER_PART

    def as_json(self, piece: str) -> str:
        """A mapping or a sequence with one member."""
        place, parts, unread = self.place(_State()), [], piece.split("\n")
        unread.reverse()
        try:
            while unread:
                line = unread.pop()
                part, place = place.known.get(line) or place.read(line, unread)
                parts.append(part)
        except _UnusualError:
            return self.parsed(piece + "\n", 0)
        parts.append(place.ending)
        return "".join(parts)

    def parsed(self, text: str, column: int) -> str:
        """A mapping or a sequence with one member, by libyaml."""
        start = text[column : column + 2]
        is_key = start[:1].isalnum() or start.startswith(tuple("\"'./_$"))  # not <<, an anchor or a flow mapping
        if not (is_key or start == "- ") or any(character in text for character in _OTHER_BREAKS):
            raise _UnusualError
        self._parts_left -= 1
        if self._parts_left < 0:
            raise _UnusualError
        parsed = load_part(text, depth=column + 2)
        if len(parsed) != 1 or type(parsed[0]) is not (dict if is_key else list) or len(parsed[0]) != 1:
            raise _UnusualError
        return _json(parsed[0])


class _Place:
    """A place between two lines."""

    def __init__(self, reader: _Reader, state: _State) -> None:
        self._reader, self._state = reader, state
        self._moves: dict[tuple[int, bool, bool, bool, bool], tuple[str, _Place]] = {}
        self.known: dict[str, tuple[str, _Place]] = {}
        """What `read` has answered."""
        self.ending = "null" * state.lacks_value + "".join(bracket for _, bracket in reversed(state.opened))

    def read(self, line: str, unread: list[str]) -> tuple[str, "_Place"]:
        """The line's JSON, and the place after it. If its value goes on, those lines are popped from `unread`."""
        found = _LINE.match(line)
        assert found
        indentation, dash, key, value, word, other = found.groups("")
        column = len(indentation) + len(dash) * bool(key)
        if other or not (key or (dash and (value or word))):
            line = _continued(line, unread, column)
            if line in self.known:
                return self.known[line]
            member = self._reader.parsed(" " * column + line[column:], column)[1:-1]
        else:
            value = _json(plain_scalar(word)) if word else value
            member = f'"{key}":{value}' if key else value
        names_type = column == 2 and member.startswith(('"apiVersion":', '"kind":'))
        form = len(indentation), bool(dash), bool(dash and key), bool(key) and not (value or other), names_type
        if form not in self._moves:
            self._moves[form] = self._move(*form)
        punctuation, place = self._moves[form]
        if len(self.known) > _REMEMBERED_LINES:
            self.known.clear()
        answer = self.known[line] = punctuation + member, place
        return answer

    def _move(
        self, indent: int, is_item: bool, begins_mapping: bool, lacks_value: bool, names_type: bool
    ) -> tuple[str, "_Place"]:
        """The punctuation before a line of this form, and the place after it."""
        opened, own = list(self._state.opened), (indent, "]" if is_item else "}")
        # A sequence need not be indented under its key.
        if self._state.lacks_value and (not opened or indent + is_item > opened[-1][0]):
            punctuation = "[" if is_item else "{"
            opened.append(own)
        elif own in opened:
            punctuation = "null" * self._state.lacks_value
            while opened[-1] != own:
                punctuation += opened.pop()[1]
            punctuation += ","
        else:
            raise _UnusualError
        if begins_mapping:
            punctuation += "{"
            opened.append((indent + 2, "}"))
        after = _State(tuple(opened), lacks_value, self._state.type_fields + names_type)
        if len(opened) >= MAX_DEPTH or after.type_fields > 2:
            raise _UnusualError
        return punctuation, self._reader.place(after)


def _continued(line: str, unread: list[str], column: int) -> str:
    """With the deeper and the blank lines after it. It ends in a line break, so that no bare line is taken for it."""
    lines = [line]
    while unread and not unread[-1][: column + 1].strip(" "):
        lines.append(unread.pop())
    return "\n".join(lines) + "\n"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
