"""cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from moorage.planning.cost.results import Costs, PoolBill, PricedNode, Step
from moorage.planning.outcome import plural
from moorage.report.document import Block, Box, Document, Span, Strip, Table, Text, section
from moorage.report.views.launches import money
from moorage.report.views.simulate import count_by_node
from moorage.report.wording import change, some


def costs(result: Costs) -> Document:
    cheapest, prices = result.cheapest, {node.name: node for node in result.nodes}
    namespaces: list[list[Text]] = [
        [entry.namespace, f"{entry.pods:,}", money(entry.hourly), _share(entry.hourly, result.hourly)]
        for entry in result.namespaces
    ]
    if result.nodes:
        namespaces.insert(0, [Span("(idle)", "warn"), "", money(result.idle), _share(result.idle, result.hourly)])
    steps = [[str(number), *row] for number, row in enumerate(_steps(result), 1)]
    runs = [[f"{step.pod} to {step.node}" for step in run if step.pod] for _, run in _runs(result)]
    kept = [
        [entry.node, prices[entry.node].type, money(prices[entry.node].price), entry.reason]
        for entry in sorted(result.kept, key=lambda entry: -prices[entry.node].price)
    ]
    figures = ["nodes", "pods", "hourly", "idle", "share", "price", "#"]
    blocks: list[Block] = [
        *section("Pools, now → cheapest", Table(["pool", "nodes", "hourly", "idle"], list(_pools(result)), figures)),
        *section("Namespaces", Table(["namespace", "pods", "hourly", "share"], namespaces, figures, limit=15)),
        *section("Steps, in order", Table(["#", "step", "node", "what"], steps, figures, limit=60, names=runs)),
        *section("Why each node stays", Table(["node", "type", "price", "why"], kept, figures)),
    ]
    marks = count_by_node(leaving=(m.source for m in cheapest.moves), arriving=(m.to for m in cheapest.moves))
    strips = [_strip("Now", result.nodes, result), _strip("Cheapest", cheapest.nodes, result)]
    document = Document("cost", _verdict(result), _grounds(result), blocks, result.usage, marks, result.warnings)
    return replace(document, page_only_nodes=True, strips=strips if result.hourly else ())


def _strip(title: str, nodes: Sequence[PricedNode], result: Costs) -> Strip:
    """The nodes that both layouts have come first, so that they line up."""
    changed = {*result.cheapest.removed, *(node.name for node in result.cheapest.launched)}
    boxes = [
        Box(
            node.type or node.name,
            ", ".join(filter(None, (node.name, node.pool, node.type, node.zone, money(node.price)))),
            width=round(100 * node.price / result.hourly, 3),
            filled=round(100 * (1 - node.idle / node.price)),
            changed=node.name in changed,
        )
        for node in sorted(nodes, key=lambda node: (node.name in changed, node.pool, -node.price, node.name))
        if node.price and result.hourly
    ]
    return Strip(f"{title}: {plural(len(nodes), 'node')}, {money(sum(node.price for node in nodes))} an hour", boxes)


def _verdict(result: Costs) -> Span:
    if not result.cheapest.steps:
        return Span("no saving found", "good")
    return Span(f"can save {_share(result.hourly - result.cheapest.hourly, result.hourly)}", "warn")


def _grounds(result: Costs) -> str:
    hourly = change(money(result.hourly), money(result.cheapest.hourly))
    note = (", estimated" if result.estimated else "") + ("" if result.can_launch else ", by removals only")
    return f"{hourly} an hour{note}; no allowed layout costs less than {money(result.bound)}"


def _pools(result: Costs) -> Iterator[list[Text]]:
    before, after = ({entry.pool: entry for entry in pools} for pools in (result.pools, result.cheapest.pools))
    for name in before | after:
        old, new = (bills.get(name, PoolBill(name, 0, 0, 0)) for bills in (before, after))
        yield [
            name or Span("(no autoscaler)", "faint"),
            change(old.nodes, new.nodes),
            change(money(old.hourly), money(new.hourly)),
            change(_share(old.idle, old.hourly), _share(new.idle, new.hourly)),
        ]


def _runs(result: Costs) -> Iterator[tuple[tuple[str, str], Iterator[Step]]]:
    """Moves off one node that follow each other share a row."""
    return groupby(result.cheapest.steps, lambda step: (step.action, step.source or step.node))


def _steps(result: Costs) -> Iterator[list[Text]]:
    nodes = {node.name: (node.type, node.zone, node.price) for node in result.nodes}
    nodes |= {node.name: (node.type, node.zone, node.price) for node in result.cheapest.launched}
    for (action, name), run in _runs(result):
        if action != "move":
            kind, zone, price = nodes[name]
            what = ", ".join(filter(None, (kind, zone, f"{'+' if action == 'launch' else '-'}{money(price)}")))
            yield [Span(action, "warn" if action == "launch" else "good"), name, what]
        elif len(moves := list(run)) == 1:
            yield ["move off", name, f"{moves[0].pod} to {moves[0].node}"]
        else:
            targets = Counter(move.node for move in moves)
            places = [f"{node} ({count})" if len(targets) > 1 else node for node, count in targets.most_common()]
            yield ["move off", name, f"{plural(len(moves), 'pod')} to {some(places)}"]


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"
