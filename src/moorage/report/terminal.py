"""A document as aligned text. Importing Rich would add a third of NumPy's start-up time to every command."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import TextIO
from unicodedata import combining, east_asian_width

from msgspec.structs import replace

from moorage.errors import printable
from moorage.report.document import (
    Block,
    Cards,
    Code,
    Document,
    FactGroups,
    Items,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
)
from moorage.report.document import spans as spans_of
from moorage.report.utilisation import utilisation

_CODES = {"strong": "1", "faint": "2", "good": "1;32", "warn": "1;33", "bad": "1;31"}
_CODE = re.compile("\x1b\\[[0-9;]*m")
_ASCII = str.maketrans({"→": "->"})
_UNLIMITED = 1 << 30
_WIDEST = 120  # longer lines are hard to follow
_NARROWEST_PROSE = 20


def write_text(document: Document, stream: TextIO) -> None:
    """Lines are wrapped for a terminal or $COLUMNS only, so that grep finds whole messages in a pipe."""
    width = int(columns) if (columns := os.environ.get("COLUMNS", "")).isdecimal() else 0
    if not width and stream.isatty():
        width = min(os.get_terminal_size(stream.fileno()).columns, _WIDEST)
    capable = stream.isatty() and os.environ.get("TERM") != "dumb"
    colour = bool(capable or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")
    layout = Layout(width or _UNLIMITED, colour, unicode=(stream.encoding or "utf").lower().startswith("utf"))
    stream.write("".join(f"{line}\n" for line in layout.document(document)))


def _width(text: str) -> int:
    text = _CODE.sub("", text)
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


def _pad(text: str, width: int, *, right: bool = False) -> str:
    padding = " " * (width - _width(text))
    return padding + text if right else text + padding


def _least_width(prose: list[str], comfortable: int) -> int:
    """What a column needs if it may wrap."""
    longest_word = max(_width(word) for text in prose for word in text.split(" "))
    return max(longest_word, min(max(map(_width, prose)), comfortable))


class Layout:
    def __init__(self, width: int, colour: bool, unicode: bool) -> None:
        self._width, self._colour, self._unicode = width, colour, unicode

    def document(self, document: Document) -> Iterator[str]:
        blocks = [*document.blocks, *([] if document.page_only_nodes else utilisation(document.nodes))]
        if document.verdict.text:
            blocks.insert(0, Paragraph([document.verdict, f": {document.grounds}" if document.grounds else ""]))
        yield from self._blocks([*blocks, Paragraph(Span(document.footer, "faint"))], "")

    def _blocks(self, blocks: Sequence[Block], indent: str) -> Iterator[str]:
        for index, block in enumerate(blocks):
            if index:
                yield ""
            match block:
                case Paragraph():
                    yield from self._wrap(self._paint(block.text), indent, indent)
                case Code():
                    yield from self._code(block.text, indent)
                case Section():
                    yield from self._wrap(self._paint(block.title), indent, indent + "    ")
                    yield from self._blocks(block.blocks, indent + "  ")
                case Table():
                    yield from self._table(block, indent)
                    yield from self._rest(len(block.rows) - block.limit, indent)
                case Items():
                    yield from self._items(block, indent)
                    yield from self._rest(len(block.items) - block.limit, indent)
                case FactGroups():
                    yield from self._groups(block, indent)
                    yield from self._rest(len(block.items) - block.limit, indent)
                case Cards():
                    yield from self._blocks(block.cards[: block.limit], indent)
                    if len(block.cards) > block.limit:
                        yield from ("", *self._rest(len(block.cards) - block.limit, indent))

    def _rest(self, left_out: int, indent: str) -> Iterator[str]:
        if left_out > 0:
            yield from self._wrap(self._paint(Span(f"and {left_out:,} more; -o json has all", "faint")), indent, indent)

    def _items(self, block: Items, indent: str) -> Iterator[str]:
        for number, item in enumerate(block.items[: block.limit], 1):
            first = f"{indent}{number}. " if block.numbered else indent
            inner = " " * len(first) if block.numbered else indent + "  "
            yield from self._wrap(self._paint(item.head), first, inner if block.numbered else inner + "  ")
            for line in item.lines:
                yield from self._wrap(self._paint(line), inner, inner + "  ")
            for code in item.code:
                yield from self._code(code, inner)

    def _code(self, code: str, indent: str) -> Iterator[str]:
        return (f"{indent}  {printable(line)}" for line in code.split("\n"))

    def _groups(self, block: FactGroups, indent: str) -> Iterator[str]:
        groups = block.items[: block.limit]
        heads = [self._paint(Span(group.head, "strong")) for group in groups]
        facts = [[(self._paint(Span(label, "warn")), self._paint(text)) for label, text in g.facts] for g in groups]
        head_width = max(map(_width, heads))
        label_width = max(_width(label) for own in facts for label, _ in own)
        prose_width = _least_width([text for own in facts for _, text in own], 2 * _NARROWEST_PROSE)
        beside = len(indent) + head_width + label_width + prose_width + 4 <= self._width
        for head, own in zip(heads, facts, strict=True):
            if not beside:
                yield from self._wrap(head, indent, indent + "    ")
            for index, (label, text) in enumerate(own):
                if beside:
                    lead = f"{indent}{_pad('' if index else head, head_width)}  {_pad(label, label_width)}  "
                    yield from self._wrap(text, lead, " " * _width(lead))
                else:
                    yield from self._wrap(f"{label}: {text}", indent + "  ", indent + "    ")

    def _table(self, table: Table, indent: str) -> Iterator[str]:
        header = [self._paint(Span(column.upper(), "faint")) for column in table.columns]
        rows = [[self._paint(cell) for cell in row] for row in table.rows[: table.limit]]
        used = replace(table, rows=table.rows[: table.limit]).used_columns
        lines = [[row[index] for index in used] for row in (header, *rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        start = len(indent) + sum(widths[:-1]) + 2 * len(widths[:-1])
        if start + _least_width([line[-1] for line in lines], _NARROWEST_PROSE) > self._width:
            yield from self._records(lines[0], lines[1:], indent)
            return
        for line in lines:
            cells = [
                _pad(cell, width, right=table.columns[index] in table.numeric)
                for index, cell, width in zip(used, line, widths, strict=True)
            ]
            lead = indent + "".join(f"{cell}  " for cell in cells[:-1])
            yield from self._wrap(cells[-1].rstrip(), lead, " " * start)

    def _records(self, header: list[str], rows: list[list[str]], indent: str) -> Iterator[str]:
        """A table too wide for the terminal: each row's name, and below it the other cells with their headings."""
        for name, *cells in rows:
            yield indent + name
            fields = [f"{heading} {cell}" for heading, cell in zip(header[1:], cells, strict=True) if cell]
            words = [word for f in fields for word in (f.split(" ") if _width(f) > _NARROWEST_PROSE else [f + " "])]
            yield from self._fill(words, indent + "  ", indent + "  ")

    def _wrap(self, text: str, first: str, rest: str) -> Iterator[str]:
        fits = _width(first + text) <= self._width
        return self._fill([text] if fits else text.split(" "), first, rest)

    def _fill(self, words: list[str], first: str, rest: str) -> Iterator[str]:
        """Never breaks a word, so that names can be copied."""
        line, gap = first, ""
        for word in words:
            if gap and _width(line + gap + word) > self._width:
                yield line.rstrip()
                line, gap = rest, ""
            line, gap = line + gap + word, " "
        yield line.rstrip()

    def _paint(self, text: Text) -> str:
        painted = ""
        for span in spans_of(text):
            shown = printable(span.text if self._unicode else span.text.translate(_ASCII))
            code = self._colour and shown and _CODES.get(span.tone)
            painted += f"\x1b[{code}m{shown}\x1b[0m" if code else shown
        return painted
