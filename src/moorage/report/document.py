"""What a report says, apart from how it looks. Views write these, and the terminal and the page both show them."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from moorage.planning.results import NodeUsage

Tone = Literal["plain", "strong", "faint", "good", "warn", "bad"]


class Span(msgspec.Struct, frozen=True):
    text: str
    tone: Tone = "plain"


Text = str | Span | Sequence[str | Span]


def spans(text: Text) -> list[Span]:
    parts = [text] if isinstance(text, str | Span) else text
    return [Span(part) if isinstance(part, str) else part for part in parts]


class Paragraph(msgspec.Struct, frozen=True):
    text: Text
    names: Sequence[str] = ()
    """The full list that the text shortens, for the page to unfold."""


class Code(msgspec.Struct, frozen=True):
    """A command or a patch, which is copied whole and so never wrapped."""

    text: str


class Table(msgspec.Struct, frozen=True):
    """The last column may hold prose."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Text]]
    numeric: Sequence[str] = ()
    """The columns to align to the right."""
    limit: int = 40
    """A terminal shows this many rows."""
    names: Sequence[Sequence[str]] = ()
    """For each row, the full list that it shortens, for the page to unfold."""

    @property
    def used_columns(self) -> list[int]:
        """The indexes of the columns that have some text."""
        columns = enumerate(zip(*self.rows, strict=True))
        return [index for index, cells in columns if any(span.text for cell in cells for span in spans(cell))]


class Item(msgspec.Struct, frozen=True):
    head: Text
    lines: Sequence[Text] = ()
    names: Sequence[str] = ()
    """The full list that the head shortens, for the page to unfold and to filter by."""
    code: Sequence[str] = ()
    """Commands or patches, each shown as `Code` is."""


class Items(msgspec.Struct, frozen=True):
    items: Sequence[Item]
    numbered: bool = False
    limit: int = 20


class FactGroup(msgspec.Struct, frozen=True):
    head: str
    facts: Sequence[tuple[str, Sequence[Span]]]
    """Each is a short label and its details."""
    names: Sequence[str] = ()


class FactGroups(msgspec.Struct, frozen=True):
    """Heads with their facts beside them, or below them where there is no room."""

    items: Sequence[FactGroup]
    limit: int = 12


class Section(msgspec.Struct, frozen=True):
    title: Text
    blocks: Sequence["Block"]
    words: Sequence[str] = ()
    """Further words by which the page's filter finds a card."""
    names: Sequence[str] = ()
    """The full list that the title shortens, for the page to unfold."""


class Cards(msgspec.Struct, frozen=True):
    """Sections about one subject each. The page's filter keeps or hides each as a whole."""

    cards: Sequence[Section]
    limit: int = 50


Block = Paragraph | Code | Table | Items | FactGroups | Section | Cards


class Box(msgspec.Struct, frozen=True):
    """A node in a strip."""

    label: str
    details: str
    width: float
    filled: float
    """Both are percentages: of the strip, and of the box."""
    changed: bool


class Strip(msgspec.Struct, frozen=True):
    title: str
    boxes: Sequence[Box]


class Chart(msgspec.Struct, frozen=True):
    title: str
    lines: Sequence[tuple[str, float, Sequence[float]]]
    """Each has a name, a period in seconds, and a value for each period."""
    shares: bool = False


class Document(msgspec.Struct, frozen=True):
    command: str
    verdict: Span
    grounds: str
    """The figures behind the verdict, in one line."""
    blocks: Sequence[Block]
    nodes: Sequence[NodeUsage] = ()
    marks: Mapping[str, Sequence[str]] = {}
    """By node, what happens there."""
    warnings: Sequence[str] = ()
    page_only_nodes: bool = False
    """The nodes are background, which a terminal leaves out."""
    footer: str = ""
    strips: Sequence[Strip] = ()
    """Layouts side by side, each node as wide as its price. Only the page has them."""
    remarks: Mapping[str, Sequence[str]] = {}
    """By node, what the answer says of it. Unlike a mark, this is no change."""
    headline: Text = ""
    """What the page leads with where there is no verdict."""
    pods_unknown: str = ""
    """Why the nodes may hold pods that were not read."""
    charts: Sequence[Chart] = ()
    """Only the page has them."""


def section(title: str, block: Table | Items | FactGroups) -> list[Section]:
    """The block under a title, or nothing if the block is empty."""
    entries = block.rows if isinstance(block, Table) else block.items
    return [Section(Span(title, "strong"), [block])] if entries else []
