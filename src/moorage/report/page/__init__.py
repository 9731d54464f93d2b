"""An answer as one page that needs no other file. The findings and the map read without scripts."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from msgspec.structs import replace

from moorage.errors import printable
from moorage.planning.listing import ClusterListing
from moorage.planning.results import Answer
from moorage.report.document import spans
from moorage.report.page.charts import plot
from moorage.report.page.data import PageData
from moorage.report.page.node_map import LEVELS, node_map
from moorage.report.views import describe

MOST_CARDS = 90
"""More nodes than this are drawn as small squares, until the filter leaves fewer."""
LONGEST_LIST = 25
"""A folded list of more names than this is kept compressed, and drawn when it is opened."""

_SCRIPTS = ("cluster.js", "subjects.js", "overview.js", "page.js")
_MOMENTS = {
    "simulate": "after the change",
    "simulate --lose-each": "before any change or loss",
    "capacity": "before any change",
    "reschedule": "after the moves",
    "cost": "in the cheapest layout",
}
"""By command, when the nodes and pods are as the page shows them."""


@cache
def _template() -> Template:
    """Compiling it takes longer than most pages do."""
    environment = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(spans=spans, kind=lambda block: type(block).__name__)
    return environment.get_template("page.html")


def _read(*names: str) -> Markup:
    return Markup("".join(files(__name__).joinpath(name).read_text("utf-8") for name in names))


def write_page(result: Answer, listings: Sequence[ClusterListing], stream: TextIO) -> None:
    listing = listings[0] if listings else ClusterListing([], {}, {}, [], [])  # `reschedule --apply` has none
    document, script = describe(result), _read(*_SCRIPTS)
    unknown = next((entry.reason for entry in result.unjudged if entry.object == "pods"), "")
    document = replace(document, nodes=document.nodes or listing.usage, pods_unknown=unknown)
    page = _template().render(
        document=document,
        zones=node_map(document),
        moment=_MOMENTS.get(document.command, ""),
        plots=list(map(plot, document.charts)),
        levels=LEVELS,
        most_cards=MOST_CARDS,
        longest_list=LONGEST_LIST,
        data=PageData(document, listing, result),
        style=_read("page.css"),
        script=script,
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
    )
    stream.write(page + "\n")
