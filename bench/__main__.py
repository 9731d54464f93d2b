"""`make bench`: measures, prints Markdown tables, and leaves the raw figures and a chart in bench/results."""

import argparse
import compileall
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import moorage
from bench import costs, dumps, launches, live, offline, queues, replays, report, scaling
from bench.workloads import WORKLOADS

RESULTS = Path(__file__).parent / "results"


def races(names: list[str], size: int, rounds: int) -> dict[str, list[report.Round]]:
    results: dict[str, list[report.Round]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names:
            workload = WORKLOADS[name](size)
            # The ceiling evicts nobody, so it is no limit for preemption.
            contenders = [c for c in live.CONTENDERS if (c, name) != ("ceiling", "preemption")]
            measured = {c: live.race(workload, c) for c in contenders[:: -1 if number % 2 else 1]}
            results[name].append(measured | {"simulate": {"pods_per_s": offline.simulate_rate(workload)}})
            print(f"round {number + 1}, {name}: {results[name][-1]}", file=sys.stderr)
            (RESULTS / "live.json").write_text(json.dumps(results, indent=1))
    return results


def scaling_table(size: int, rounds: int) -> Iterator[str]:
    def pairs(case: tuple[str, int], base: tuple[str, int]) -> list[tuple[scaling.Figures, scaling.Figures]]:
        return [(scaling.measure(*case), scaling.measure(*base)) for _ in range(rounds)]

    def row(title: str, measured: list[tuple[scaling.Figures, scaling.Figures]], name: str) -> str:
        return f"| {title} | {median(case[name] / base[name] for case, base in measured):.2f}x |"

    mixed = ("mixed", size)
    yield "| measure | ratio |\n| --- | ---: |"
    larger = pairs(("mixed", 10 * size), mixed)
    yield row("ten times the nodes and pods: CPU per pod", larger, "us_per_pod")
    yield row("ten times the nodes and pods: memory", larger, "mib")
    crowded = f"{30 * size:,} running pods with {size:,} selectors: CPU per decision, to `mixed`"
    yield row(crowded, pairs(("crowded", size), mixed), "us_per_pod")
    parked = f"{2 * size:,} parked pods while nodes report status: CPU per fresh pod, to none parked"
    yield row(parked, pairs(("parked", size), ("none-parked", size)), "us_per_pod")
    churn = scaling.measure("churn", size)
    churned = f"{200 * size:,} pods created and deleted: memory at the end, to after the first tenth"
    yield f"| {churned} | {churn['mib_at_the_end'] / churn['mib_at_a_tenth']:.2f}x |"
    yield row(
        f"a gang of {size // 5:,}: CPU, to as many single pods", pairs(("gang", size), ("singles", size)), "us_per_pod"
    )
    quotas = f"100 ElasticQuotas and {2 * size:,} waiting pods: CPU per pod, to no quotas"
    yield row(quotas, pairs(("quotas", size), ("no-quotas", size)), "us_per_pod")
    preemption = f"a preemption among {10 * size:,} pods with 200 budgets: CPU, to placing the pod where there is room"
    yield row(preemption, pairs(("preempt", size), ("with-room", size)), "us_per_pod")
    plan = "a make-room plan: CPU, to simulating its cluster from empty"
    yield row(plan, pairs(("make-room", size), ("from-empty", size)), "seconds")
    start_up = offline.explain_over_numpy()
    yield f'| `moorage explain` on 12 nodes: time, to `python -c "import numpy"` | {start_up:.2f}x |'


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["live", "scaling", "autoscaling", "replay", "queues", "dumps"])
    parser.add_argument("--workload", action="append", choices=list(WORKLOADS), help="repeatable; default: all")
    parser.add_argument("--catalogue", type=Path, help="instance types for autoscaling; default: invented ones")
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    compileall.compile_dir(moorage.__path__[0], quiet=1)  # as pip does for all but an editable install
    if options.only in (None, "live"):
        results = races(options.workload or list(WORKLOADS), options.nodes, options.rounds)
        (RESULTS / "throughput.svg").write_text(report.chart(results))
        print(*report.live_table(results), "", sep="\n")
    catalogue = options.catalogue or launches.invent_catalogue(RESULTS / "types.csv")
    tables = {
        "scaling": [scaling_table(options.nodes, options.rounds)],
        "dumps": [dumps.table(options.nodes, options.rounds)],
        "replay": [replays.table(options.nodes // 5, options.rounds)],
        "queues": [queues.table(2 * options.nodes, options.rounds)],
        "autoscaling": [
            launches.table(options.nodes, options.rounds, catalogue),
            costs.table(options.nodes // 10, options.rounds, catalogue),
        ],
    }
    for table in (table for name, own in tables.items() if options.only in (None, name) for table in own):
        for line in table:
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
