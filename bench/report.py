"""Turns measurements into the tables and the chart of docs/performance.md."""

from collections.abc import Iterator
from statistics import geometric_mean, median

Round = dict[str, dict[str, float]]
"""One workload's figures in one round, by contender."""

_SERIES = {"kube-scheduler": "#8b949e", "moorage": "#1f6feb", "ceiling": "#d0d7de"}


def figure(rounds: list[Round], contender: str, name: str) -> float:
    return median(measured[contender][name] for measured in rounds)


def ratio(rounds: list[Round], contender: str, other: str, name: str) -> float:
    """The median of the rounds' ratios, which noise disturbs less than a ratio of medians."""
    return median(measured[contender][name] / measured[other][name] for measured in rounds)


def live_table(results: dict[str, list[Round]]) -> Iterator[str]:
    kube = "kube-scheduler"
    yield (
        "| workload | pods/s | vs kube-scheduler | of the ceiling | CPU ms/pod | peak MiB "
        "| `simulate` pods/s | vs kube-scheduler live |"
    )
    yield "| --- |" + " ---: |" * 7
    cpu_ratios, offline_ratios = [], []
    for name, rounds in results.items():
        cpu_ratios.append(ratio(rounds, kube, "moorage", "cpu_ms_per_pod"))
        offline_ratios.append(ratio(rounds, "simulate", kube, "pods_per_s"))

        def both(measure: str, digits: int, rounds: list[Round] = rounds) -> str:
            return f"{figure(rounds, 'moorage', measure):.{digits}f} ({figure(rounds, kube, measure):.{digits}f})"

        ceiling = f"{ratio(rounds, 'moorage', 'ceiling', 'pods_per_s'):.2f}" if "ceiling" in rounds[0] else "-"
        cells = [
            name,
            both("pods_per_s", 0),
            f"{ratio(rounds, 'moorage', kube, 'pods_per_s'):.1f}x",
            ceiling,
            both("cpu_ms_per_pod", 2),
            both("peak_mib", 0),
            f"{figure(rounds, 'simulate', 'pods_per_s'):.0f}",
            f"{offline_ratios[-1]:.0f}x",
        ]
        yield f"| {' | '.join(cells)} |"
    yield ""
    yield (
        f"In geometric mean, Moorage uses 1/{geometric_mean(cpu_ratios):.1f} of kube-scheduler's CPU per pod, "
        f"and `simulate` runs at {geometric_mean(offline_ratios):.0f} times its live rate."
    )


def chart(results: dict[str, list[Round]]) -> str:
    """Live pods per second, as an SVG of grouped bars."""
    rates = {
        name: {c: figure(rounds, c, "pods_per_s") for c in _SERIES if c in rounds[0]}
        for name, rounds in results.items()
    }
    scale = 500 / max(rate for by_contender in rates.values() for rate in by_contender.values())
    parts, y = ['<text x="12" y="22" font-weight="bold">Pods bound per second</text>'], 40
    for column, (contender, colour) in enumerate(_SERIES.items()):
        x = 330 + 125 * column
        parts.append(
            f'<rect x="{x}" y="11" width="12" height="12" fill="{colour}"/><text x="{x + 17}" y="22">{contender}</text>'
        )
    for name, by_contender in rates.items():
        parts.append(f'<text x="140" y="{y + 24}" text-anchor="end">{name}</text>')
        for row, (contender, rate) in enumerate(by_contender.items()):
            top, width = y + 14 * row, rate * scale
            parts.append(f'<rect x="150" y="{top}" width="{width:.0f}" height="12" fill="{_SERIES[contender]}"/>')
            parts.append(f'<text x="{width + 155:.0f}" y="{top + 10}" font-size="11">{rate:.0f}</text>')
        y += 54
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
