"""explain."""

import json
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from moorage.framework.wording import as_we_word_it
from moorage.planning.explain.results import Explanation, Fix, HeldWorkload, PodExplanation
from moorage.planning.outcome import plural
from moorage.report.document import (
    Block,
    Cards,
    Document,
    Item,
    Items,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    Tone,
    section,
)
from moorage.report.views import pods
from moorage.report.views.blockers import blockers
from moorage.report.views.launches import money
from moorage.report.wording import some, verdict

BEST_NODES = 5
_WORST_FIRST = ("does not fit", "cannot judge", "other scheduler", "waits for its gang", "gated")


def explanation(result: Explanation) -> Document:
    blocks: list[Block] = [
        *section("Rejected, so without pods", pods.rejected(result.rejected)),
        *([cards(result.pods)] if result.pods else []),
        *section("Pods that are not created", Items([item for entry in result.held for item in _held(entry)])),
    ]
    remarks: dict[str, list[str]] = {}
    for pod in result.pods:
        if pod.node:
            remarks.setdefault(pod.node, []).append(f"{'has' if pod.state == 'running' else 'would take'} {pod.pod}")
    summary = Span(result.summary, _worst(result))
    document = Document("explain", summary, "", blocks, result.nodes, {}, result.warnings, True, remarks=remarks)
    if len(result.pods) == 1 and not (result.rejected or result.held or result.unjudged):  # its card says it all
        return replace(document, verdict=Span(""), headline=[result.pods[0].pod, ": ", verdict(result.pods[0].state)])
    return document


def _worst(result: Explanation) -> Tone:
    """Not by `ok`, which passes over the pods that were already pending."""
    tones = {verdict(pod.state).tone for pod in result.pods}
    tones |= {"warn" for entry in result.held if entry.missing}
    return "bad" if "bad" in tones or result.rejected else "warn" if "warn" in tones or not result.ok else "good"


def _held(entry: HeldWorkload) -> list[Item]:
    lacks = f" lacks {plural(entry.missing, 'pod')}" if entry.missing else ""
    recorded = [f"Its controller recorded: {entry.recorded}"] if entry.recorded else []
    fixes = [_fix(fix, whole_gang=False) for fix in entry.fixes]
    lines = [entry.reason, *entry.causes, *recorded, *(fix.head for fix in fixes)]
    return [Item([Span(entry.owner, "strong"), lacks], lines, code=[code for fix in fixes for code in fix.code])]


def cards(explained: Iterable[PodExplanation]) -> Cards:
    """An owner's pods that are stuck for the same reasons share a card. The worst comes first."""
    alike: dict[tuple[object, ...], list[PodExplanation]] = {}
    for pod in explained:
        if pod.state == "does not fit" and not pod.gang:  # a DaemonSet's pods differ in the names of their nodes
            reasons: object = frozenset(blocker.reason for group in pod.groups for blocker in group.blockers)
        else:
            details = tuple(tuple(group.blockers) for group in pod.groups)
            reasons = (pod.summary, pod.message, None if pod.gang else pod.node, tuple(pod.notes), details)
        alike.setdefault((pod.owner, pod.state, pod.agrees, reasons), []).append(pod)
    ranked = sorted(alike.values(), key=_severity)
    return Cards([card(first, [pod.pod for pod in others]) for first, *others in ranked])


def _severity(alike: list[PodExplanation]) -> tuple[int, float, int]:
    """By state, then by the share of its owner's pods that still run, then by number."""
    pod = alike[0]
    rank = _WORST_FIRST.index(pod.state) if pod.state in _WORST_FIRST else len(_WORST_FIRST)
    stuck = pod.state in _WORST_FIRST
    return rank, stuck and pod.bound_replicas / (pod.bound_replicas + len(alike)), stuck and -len(alike)


def card(pod: PodExplanation, twins: list[str], *, by_owner: bool = False) -> Section:
    name, also = pod.pod, f" (and {len(twins):,} alike)" if twins else ""
    if by_owner and twins:  # the names of simulated pods mean nothing
        name, also = pod.owner, f", {plural(1 + len(twins), 'pod')}"
    title: Text = [Span(name, "strong"), also, ": ", verdict(pod.state)]
    return Section(title, list(_findings(pod, alone=not twins)), [pod.owner], [pod.pod, *twins])


def _findings(pod: PodExplanation, *, alone: bool) -> Iterator[Block]:
    as_recorded = pod.recorded is not None and as_we_word_it(pod.recorded) == pod.message
    if pod.disagreement:
        yield Paragraph([Span("Moorage disagrees with the cluster's scheduler", "warn"), f": {pod.disagreement}."])
    if pod.recorded and not as_recorded:
        yield Paragraph(f"The scheduler recorded: {pod.recorded}")
    if pod.state not in ("does not fit", "fits by evicting") or not pod.message:
        yield Paragraph(pod.summary)
    if pod.message and pod.state not in ("gated", "waits for its gang"):
        yield Paragraph([pod.message, Span(" (as recorded)" if as_recorded else "", "faint")])
    if pod.starts_in is not None:
        who = "It" if alone or pod.gang else pod.pod
        assuming = "if pods run as long as they declare, the others stay, and no more come"
        yield Paragraph(f"{who} should start in {_span(pod.starts_in)}, {assuming}.")
    if pod.launch and not pod.gang:
        yield Paragraph(f"The node costs {money(pod.launch.price)} an hour.")
    yield from section("Autoscalers", Items([Item(line) for line in pods.no_node(pod.autoscaler)]))
    if pod.preemption:
        victims = pod.preemption.victims
        who, where = ("The gang preempts", "") if pod.gang else ("Preempts", f" on {pod.preemption.node}")
        yield Items([Item(f"{who} {some(victims, 5)}{where}", names=victims)])
    yield from section("Causes", Items([Item(cause) for cause in pod.causes]))
    if (
        not pod.gang and pod.state != "cannot judge"
    ):  # a member's node depends on the other members', not on this ranking
        yield from section("Best nodes", _ranking(pod))
    yield from section("Blockers", blockers(pod))
    fixes = Items([_fix(fix, whole_gang=bool(pod.gang)) for fix in pod.fixes], numbered=True)
    yield from section("Fixes, each proved by a trial", fixes)
    yield from map(Paragraph, pod.notes)
    if not alone and not pod.gang and pod.state in ("fits", "fits by evicting", "fits by adding nodes"):
        yield Paragraph("Each is judged alone; `moorage simulate` says whether they fit together.")


def _span(seconds: int) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 3 * length:
            return f"about {plural(round(seconds / length), unit)}"
    return plural(seconds, "second") if seconds else "a moment"


def _fix(fix: Fix, *, whole_gang: bool) -> Item:
    several = plural(fix.nodes, "node") + ("" if whole_gang else f", best {fix.node}")
    outcome = f"→ {'the gang starts' if whole_gang else 'fits'} on {fix.node if fix.nodes == 1 else several}"
    shortened = any(step not in fix.summary for step in fix.steps)
    partly = fix.replicas < fix.pending_replicas
    share = f"{fix.replicas:,} of {fix.pending_replicas:,}" if partly else f"all {fix.replicas:,}"
    proved = Span(
        f", proved for {share} pending replicas" if fix.pending_replicas > 1 else "", "warn" if partly else "good"
    )
    code = [*fix.commands, *([f"# in the manifest: {json.dumps(fix.patch)}"] if fix.patch else [])]
    return Item([f"{fix.summary} ", Span(outcome, "good"), proved], names=fix.steps if shortened else (), code=code)


def _ranking(pod: PodExplanation) -> Table:
    """The best nodes and the pod's own, with the scores that tell them apart."""
    shown = [(n, node) for n, node in enumerate(pod.feasible, 1) if n <= BEST_NODES or node == pod.node]
    plugins = dict.fromkeys(plugin for _, node in shown for plugin in pod.scores.get(node, ()))
    telling = [p for p in plugins if len({pod.scores[node].get(p, 0) for _, node in shown}) > 1]
    rows: list[list[Text]] = [
        [
            Span(node, "good" if node == pod.node else "plain"),
            f"{rank:,}",
            str(pod.totals.get(node, "")),
            ", ".join(f"{plugin} {pod.scores[node].get(plugin, 0)}" for plugin in telling),
        ]
        for rank, node in shown
    ]
    return Table(["node", "rank", "score", "where they differ"], rows, ["rank", "score"])
