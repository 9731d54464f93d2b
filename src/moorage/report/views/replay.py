"""replay."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from moorage.objects.quantity import CPU, is_bytes
from moorage.planning.outcome import plural
from moorage.planning.replay.results import OfNamespace, OfSize, Replay, Run
from moorage.report.document import Block, Chart, Document, Item, Items, Span, Table, Text, section
from moorage.report.wording import period

_MOST_SIDE_BY_SIDE = 6


def replay(result: Replay) -> Document:
    runs, names = result.runs, _names(result.runs)
    unstarted = {(job.owner, job.line, job.reason): None for run in runs for job in run.unstarted}
    listed = [Item([Span(owner, "strong"), f", line {line}"], [reason]) for owner, line, reason in unstarted]
    blocks: list[Block] = [
        *section("Waits", _table(names, [_waits(run, runs) for run in runs])),
        *section("The cluster", _table(names, [_usage(run) for run in runs])),
        *section("Mean wait by size", _breakdown("size", runs, names, _sizes)),
        *section("Mean wait by namespace", _breakdown("namespace", runs, names, _namespaces)),
        *section("Kueue's queues", _queues(runs, names)),
        *section("Never started", Items(listed, limit=5)),
    ]
    grounds = f"{plural(runs[0].jobs, 'job')} over {period(max(run.makespan for run in runs))}"
    document = Document("replay", _verdict(runs, names), grounds, blocks, warnings=result.warnings)
    return replace(document, charts=list(_charts(runs, names)))


def _names(runs: Sequence[Run]) -> list[str]:
    sizes, seeds = len({run.size for run in runs}) > 1, len({run.seed for run in runs}) > 1
    return [
        run.policy
        + (f", {run.quotas}" if run.quotas else "")
        + f", size {run.size}" * sizes
        + f", seed {run.seed}" * seeds
        for run in runs
    ]


def _verdict(runs: Sequence[Run], names: Sequence[str]) -> Span:
    """Runs that leave out different jobs are not ranked."""
    if left := max(run.never_started for run in runs):
        most = "up to " if any(run.never_started != left for run in runs) else ""
        return Span(f"{most}{plural(left, 'job')} never started", "warn")
    best = min(runs, key=lambda run: run.wait.mean)
    if len({run.started for run in runs}) > 1:
        return Span("the runs started different numbers of jobs", "warn")
    if all(run.wait.mean == best.wait.mean for run in runs):
        return Span(f"the mean wait is {period(best.wait.mean)}", "strong")
    return Span(f"{names[runs.index(best)]} has the shortest mean wait, {period(best.wait.mean)}", "strong")


def _table(names: Sequence[str], rows: Sequence[dict[str, str]]) -> Table:
    columns = list({column: None for row in rows for column in row})
    cells = [[name, *(row.get(column, "") for column in columns)] for name, row in zip(names, rows, strict=True)]
    return Table(["run", *columns], cells, columns, limit=200)


def _waits(run: Run, runs: Sequence[Run]) -> dict[str, str]:
    wait = run.wait
    row = {"started": f"{run.started:,}"} if any(each.started != each.jobs for each in runs) else {}
    row |= {"mean": period(wait.mean), "median": period(wait.p50), "p95": period(wait.p95), "longest": period(wait.max)}
    return row | {"slowdown": f"{run.slowdown:,.1f}"}


def _usage(run: Run) -> dict[str, str]:
    row = {f"{_short(name)} used": f"{share:.0%}" for name, share in run.utilisation.items()}
    if main := _main_resource(run):
        row[f"{_short(main)} fragmented"] = f"{run.fragmentation[main]:.0%}"
    if run.preemptions:
        row["preempted"] = f"{run.preemptions:,}"
    if main in run.lost_work and not is_bytes(main):
        row[f"{_short(main)} hours lost"] = f"{run.lost_work[main] / 3600:,.1f}"
    if run.launched:
        row["launched"] = f"{run.launched:,}"
    if run.cost is None:
        return row | {"node hours": f"{run.node_hours:,.0f}"}
    return row | {"cost": f"{'about ' * run.cost_estimated}{run.cost:,.2f}"}


def _queues(runs: Sequence[Run], names: Sequence[str]) -> Table:
    resources = list({name: None for run in runs for part in run.by_queue for name in part.share})
    columns = ["jobs", "mean wait", "p95", "preempted", *(f"{_short(name)} share" for name in resources)]
    parts = [(part, name) for run, name in zip(runs, names, strict=True) for part in run.by_queue]
    rows: list[list[Text]] = [
        [
            p.queue,
            name,
            f"{p.jobs:,}",
            period(p.wait.mean),
            period(p.wait.p95),
            f"{p.preemptions:,}",
            *(f"{p.share.get(resource, 0):.0%}" for resource in resources),
        ]
        for p, name in sorted(parts, key=lambda each: each[0].queue)
    ]
    return Table(["queue", "run", *columns], rows, columns, limit=40)


def _main_resource(run: Run) -> str:
    """The fullest."""
    return max(run.utilisation, key=run.utilisation.__getitem__, default="")


def _short(resource: str) -> str:
    return "gpu" if resource == "nvidia.com/gpu" else resource


_Parts = dict[tuple[object, str], OfSize | OfNamespace]
"""By what orders it and its title, a part of the jobs."""


def _sizes(run: Run) -> _Parts:
    return {((p.resource != CPU, p.resource, p.up_to), f"up to {p.up_to} {_short(p.resource)}"): p for p in run.by_size}


def _namespaces(run: Run) -> _Parts:
    return {(part.namespace, part.namespace): part for part in run.by_namespace}


def _breakdown(title: str, runs: Sequence[Run], names: Sequence[str], parts_of: Callable[[Run], _Parts]) -> Table:
    parts = [parts_of(run) for run in runs]
    jobs = {key: part.jobs for each in reversed(parts) for key, part in each.items()}
    keys = sorted(jobs) if len(jobs) > 1 else []
    means = [{key[1]: period(each[key].wait.mean) if key in each else "-" for key in keys} for each in parts]
    if len(runs) > _MOST_SIDE_BY_SIDE and 0 < len(keys) < len(runs):
        return _table(names, means)
    rows: list[list[Text]] = [[key[1], f"{jobs[key]:,}", *(each[key[1]] for each in means)] for key in keys]
    return Table([title, "jobs", *names], rows, ["jobs", *names], limit=20)


def _charts(runs: Sequence[Run], names: Sequence[str]) -> Iterator[Chart]:
    def chart(title: str, values: Callable[[Run], Sequence[float]], *, shares: bool = False) -> Chart:
        lines = [(name, run.timeline.step, values(run)) for name, run in zip(names, runs, strict=True)]
        return Chart(title, lines, shares)

    if not any(run.makespan for run in runs):
        return
    yield chart("Jobs waiting", lambda run: run.timeline.waiting)
    for name in {name: None for run in runs for name in run.utilisation}:
        yield chart(f"{name} requested", lambda run: run.timeline.utilisation.get(name, ()), shares=True)  # noqa: B023
    if len({count for run in runs for count in run.timeline.nodes}) > 1:
        yield chart("Nodes", lambda run: run.timeline.nodes)
