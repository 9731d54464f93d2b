"""One module per command, which turns its result into a document. How that looks is left to the formats."""

from importlib import import_module

from msgspec.structs import replace

from moorage.planning.results import Answer
from moorage.report.document import Document, Item, Items, Span, section

_VIEWS = {
    "Simulation": ("simulate", "simulation"),
    "Losses": ("simulate", "losses"),
    "Explanation": ("explain", "explanation"),
    "ReplicaCapacity": ("capacity", "replicas"),
    "NodeCapacity": ("capacity", "nodes"),
    "Costs": ("cost", "costs"),
    "Replay": ("replay", "replay"),
    "Plan": ("reschedule", "plan"),
}
"""By name, so that a command does not pay for importing the others."""

_NOT_MODELLED = "Not modelled: validating webhooks, extenders, what happens on the node."


def describe(result: Answer) -> Document:
    module, function = _VIEWS[type(result).__name__]
    document: Document = getattr(import_module(f"{__name__}.{module}"), function)(result)
    unjudged = Items([Item(Span(entry.object, "strong"), [entry.reason]) for entry in result.unjudged])
    assumed = Items([Item(assumption) for assumption in result.assumed], limit=10)
    if result.unjudged and document.verdict.tone == "good":
        document = replace(document, verdict=Span(f"{document.verdict.text}, but something is left out", "warn"))
    return replace(
        document,
        blocks=[*section("Left out", unjudged), *document.blocks, *section("Assumed", assumed)],
        footer=f"Kubernetes {result.kubernetes_version}. {_NOT_MODELLED}",
    )
