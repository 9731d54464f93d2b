"""A document as GitHub's Markdown, for a pull request or a job's summary: the verdict first, the details folded."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from msgspec.structs import replace

from moorage.errors import printable
from moorage.report.document import (
    Block,
    Cards,
    Code,
    Document,
    FactGroups,
    Item,
    Items,
    Paragraph,
    Section,
    Table,
    Text,
    section,
    spans,
)
from moorage.report.utilisation import utilisation

LIMIT = 60_000
"""In bytes. GitHub takes 65,536 characters in a comment, and a workflow may want to add some of its own."""
_LONGEST_TEXT = 2_000
_SIGNS = {"good": "✅", "warn": "⚠️", "bad": "❌"}
_MARKUP = re.compile(r"[\\`*_\[\]|~$!#=+{}]|^-|(?<=\d)[.)](?=\s|$)")
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=[/\w])|(?<=www)\.|(?<=GH)-", re.IGNORECASE)
_WORD_JOINER = "&#8288;"


def write_markdown(document: Document, stream: TextIO) -> None:
    """Lists are cut ever shorter until the whole is under the limit."""
    for most in (50, 20, 10, 5, 2, 1, 0):
        text = "\n\n".join(_Layout(most).document(document)) + "\n"
        if len(text.encode()) <= LIMIT:
            break
    stream.write(text)


class _Layout:
    def __init__(self, most: int) -> None:
        self._most = most

    def document(self, document: Document) -> Iterator[str]:
        headline = spans(document.headline or document.verdict)
        sign = next((f"{_SIGNS[span.tone]} " for span in headline if span.tone in _SIGNS), "")
        yield f"### {sign}moorage {document.command}: {_plain(headline)}"
        if document.grounds:
            yield _text(document.grounds)
        warnings = section("Warnings", Items([Item(warning) for warning in document.warnings]))
        nodes = [] if document.page_only_nodes else utilisation(document.nodes)
        yield from self._blocks([*document.blocks, *warnings, *nodes], depth=0)
        yield f"<sub>{_html(document.footer)}</sub>"

    def _blocks(self, blocks: Iterable[Block], depth: int) -> Iterator[str]:
        for block in blocks:
            match block:
                case Paragraph():
                    yield _text(block.text)
                case Code():
                    yield _fenced(block.text)
                case Section():
                    yield from self._section(block, depth)
                case Cards():
                    yield from self._blocks(block.cards[: self._shown(block.limit)], min(depth, 1) - 1)
                    yield from self._rest(block.cards, block.limit)
                case Table():
                    yield from self._table(block)
                    yield from self._rest(block.rows, block.limit)
                case Items():
                    yield "\n".join(self._items(block))
                    yield from self._rest(block.items, block.limit)
                case FactGroups():
                    groups = block.items[: self._shown(block.limit)]
                    rows: list[list[Text]] = [
                        [group.head, label, text] for group in groups for label, text in group.facts
                    ]
                    yield from self._table(Table(["where", "what", "detail"], rows))
                    yield from self._rest(block.items, block.limit)

    def _section(self, block: Section, depth: int) -> Iterator[str]:
        """The outermost sections and the cards are folded."""
        if depth > 0:
            yield f"**{_plain(block.title)}**"
        else:
            yield f"<details><summary>{_html(block.title)}</summary>"
        yield from self._blocks(block.blocks, 1)
        if depth <= 0:
            yield "</details>"

    def _items(self, block: Items) -> Iterator[str]:
        bullet = "1. " if block.numbered else "- "
        for item in block.items[: self._shown(block.limit)]:
            yield bullet + "<br>".join(map(_text, (item.head, *item.lines[: self._most])))
            for line in _fenced("\n".join(item.code)).split("\n") if item.code else ():
                yield " " * len(bullet) + line

    def _table(self, table: Table) -> Iterator[str]:
        if rows := table.rows[: self._shown(table.limit)]:
            used = replace(table, rows=rows).used_columns
            lines = [
                [_text(table.columns[index]) for index in used],
                ["---:" if table.columns[index] in table.numeric else "---" for index in used],
                *([_text(row[index]) for index in used] for row in rows),
            ]
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _shown(self, limit: int) -> int:
        return min(limit, self._most)

    def _rest(self, entries: Sequence[object], limit: int) -> Iterator[str]:
        if (left_out := len(entries) - self._shown(limit)) > 0:
            yield f"and {left_out:,} more; `-o json` has all"


def _text(text: Text) -> str:
    parts = [(_escaped(span.text), span.tone) for span in spans(text)]
    return "".join(f"<b>{part}</b>" if part and tone in ("strong", "bad") else part for part, tone in parts).strip()


def _plain(text: Text) -> str:
    return _escaped("".join(span.text for span in spans(text)).strip())


def _html(text: Text) -> str:
    """For inside a tag on a line of its own, where Markdown's escapes would show."""
    return _unlinked("".join(span.text for span in spans(text)))


def _escaped(text: str) -> str:
    """Entities mean the same to every flavour, in a table too, where a backslash before a bar would not."""
    return _unlinked(text, _MARKUP)


def _unlinked(text: str, markup: re.Pattern[str] | None = None) -> str:
    """GitHub makes mentions, references, links and emoji of plain text, unless an invisible joiner divides them."""
    text = printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")
    marked = {match.start() for match in markup.finditer(text)} if markup else set()
    joined = {match.start() for match in _LINKED.finditer(text)}
    return "".join(
        (f"&#{ord(c)};" if at in marked else html.escape(c, quote=False)) + (_WORD_JOINER if at in joined else "")
        for at, c in enumerate(text)
    )


def _fenced(code: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return "\n".join([fence, *map(printable, code.split("\n")), fence])
