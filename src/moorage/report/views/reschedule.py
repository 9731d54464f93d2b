"""reschedule."""

from collections import Counter

from moorage.planning.outcome import plural
from moorage.planning.reschedule.results import Move, Plan
from moorage.planning.results import Pending
from moorage.report.document import Block, Document, Item, Items, Paragraph, Span, Table, Text, Tone, section
from moorage.report.views import pods
from moorage.report.views.simulate import count_by_node
from moorage.report.wording import some

_TONES: dict[str, Tone] = {"done": "good", "failed": "bad", "not tried": "faint"}


def plan(result: Plan) -> Document:
    applied = bool(result.stopped) or any(move.outcome != "planned" for move in result.moves)
    moves = [_row(number, move, applied) for number, move in enumerate(result.moves, 1)]
    emptied = [Item(some(result.emptied, 10), names=result.emptied)] if result.emptied else []
    blocks: list[Block] = [
        *([Paragraph([Span("Stopped", "bad"), f": {result.stopped}"])] if result.stopped else []),
        *section("Moves, in order", Table(["#", "pod", "from", "to", "outcome", "why"], moves, ["#"], limit=200)),
        *section("Room made for", Table(["pod", "node"], [[pod.pod, pod.node] for pod in result.placed])),
        *section("Nodes emptied", Items(emptied)),
        *section("Not helped", pods.pending(Pending(pod.pod, pod.owner, pod.reason) for pod in result.unhelped)),
    ]
    if result.moves and not applied:
        blocks.append(Paragraph("Nothing was evicted; --apply carries out the plan."))
    marks = count_by_node(
        leaving=(move.source for move in result.moves),
        arriving=(move.to for move in result.moves if move.to),
        placed=(pod.node for pod in result.placed),
    )
    return Document(
        "reschedule",
        _verdict(result),
        _grounds(result, applied),
        blocks,
        result.nodes,
        marks,
        result.warnings,
        page_only_nodes=not result.moves,
    )


def _row(number: int, move: Move, applied: bool) -> list[Text]:
    outcome = Span(move.outcome if applied else "", _TONES.get(move.outcome, "warn"))
    return [str(number), move.pod, move.source, move.to or Span("nowhere", "bad"), outcome, move.reason]


def _verdict(result: Plan) -> Span:
    if not result.moves:
        return Span("no moves", "warn" if result.unhelped else "good")
    counts = Counter(move.outcome for move in result.moves)
    (first, number), *others = counts.most_common()
    words = ", ".join([f"{plural(number, 'move')} {first}", *(f"{n:,} {outcome}" for outcome, n in others)])
    return Span(words, "good" if counts.keys() <= {"planned", "done"} and not result.stopped else "warn")


def _grounds(result: Plan, applied: bool) -> str:
    gains = [
        *([f"{'made' if applied else 'makes'} room for {plural(len(result.placed), 'pod')}"] if result.placed else []),
        *([f"{'emptied' if applied else 'empties'} {plural(len(result.emptied), 'node')}"] if result.emptied else []),
    ]
    parts = [f"the plan {' and '.join(gains)}"] if gains else []
    if result.unhelped:
        parts.append(f"{plural(len(result.unhelped), 'pod')} not helped")
    return "; ".join(parts)
