"""What the commands take on a fat dump, of which they touch little: beside reading it, and as it grows."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec

from bench.fat_cluster import ZONES, FatCluster
from bench.offline import MOORAGE
from bench.workloads import node_name
from harness.client import Json

STUCK = 50

_JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("answer", "wb"), check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])
"""
"""A process inherits the peak memory of the one that starts it, and the benchmark's own is large."""
_PLAIN_WORD = re.compile(r"(?!(true|false|null|yes|no|on|off|[yn])$)[a-z/][-\w./@]*", re.IGNORECASE)


class Command(NamedTuple):
    words: str
    is_right: Callable[[Json, FatCluster], bool]
    """So that a broken command cannot look fast."""
    dump: str = "cluster.json"


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def _is_untouched(answer: Json, cluster: FatCluster) -> bool:
    counted = len(answer["nodes"]), sum(workload["bound"] for workload in answer["workloads"])
    return counted == (cluster.size, cluster.pods) and not any(answer[key] for key in ("placed", "pending", "warnings"))


PLAIN = "`simulate`"
COMMANDS = {
    PLAIN: Command("simulate", _is_untouched),
    "`--lose-each node`": Command("simulate --lose-each node", lambda answer, of: len(answer["losses"]) == of.size),
    "`--lose-each zone`": Command("simulate --lose-each zone", lambda answer, _: len(answer["losses"]) == len(ZONES)),
    "`capacity --nodes-like`": Command(
        f"capacity -f overflow.json --nodes-like {node_name(0)}",
        lambda answer, of: answer["nodes_needed"] == of.size // 10 + 1,
    ),
    "`reschedule --consolidate`": Command(
        "reschedule --consolidate", lambda answer, _: len(answer["moves"]) > len(answer["emptied"]) > 0
    ),
    f"`explain` of {STUCK} pods": Command(
        "explain -f stuck.json", lambda answer, _: [pod["node"] for pod in answer["pods"]] == [None] * STUCK
    ),
}
_FROM_YAML = COMMANDS[PLAIN]._replace(dump="cluster.yaml")


def _as_json(items: Iterable[Json]) -> Iterator[bytes]:
    """With kubectl's order of keys and its indentation."""
    before, indent = b'{\n    "apiVersion": "v1",\n    "items": [', b"\n        "
    for item in items:
        text = msgspec.json.format(msgspec.json.encode(item, order="sorted"), indent=4)
        yield before + indent + text.replace(b"\n", indent)
        before = b","
    yield b'\n    ],\n    "kind": "List",\n    "metadata": {\n        "resourceVersion": ""\n    }\n}\n'


def _as_yaml(items: Iterable[Json]) -> Iterator[bytes]:
    """In kubectl's layout. A library would take minutes."""
    yield b"apiVersion: v1\nitems:\n"
    for item in items:
        yield f"- {_block(item, '  ')}\n".encode()
    yield b'kind: List\nmetadata:\n  resourceVersion: ""\n'


def _block(value: object, indent: str) -> str:
    """All its lines but the first are indented."""
    if isinstance(value, dict) and value:
        return f"\n{indent}".join(f"{key}:{_after_key(value[key], indent)}" for key in sorted(value))
    if isinstance(value, list) and value:
        return f"\n{indent}".join(f"- {_block(item, indent + '  ')}" for item in value)
    return value if isinstance(value, str) and _PLAIN_WORD.fullmatch(value) else json.dumps(value)


def _after_key(value: object, indent: str) -> str:
    if isinstance(value, str) and value.endswith("\n"):
        return f" |\n{indent}  {value[:-1]}"
    indent += "  " if isinstance(value, dict) else ""
    return (f"\n{indent}" if value and isinstance(value, dict | list) else " ") + _block(value, indent)


class Dump:
    """The files of one cluster, and the processes that read them."""

    def __init__(self, folder: Path, size: int, *, with_yaml: bool = False) -> None:
        self.folder, self.cluster = folder, FatCluster(size)
        folder.mkdir()
        self._write("cluster.json", _as_json(self.cluster.objects()))
        self._write("overflow.json", _as_json([self.cluster.overflow()]))
        self._write("stuck.json", _as_json(self.cluster.stuck_pods(STUCK)))
        if with_yaml:
            self._write("cluster.yaml", _as_yaml(FatCluster(size).objects()))
        self.bytes = (folder / "cluster.json").stat().st_size

    def json_load(self) -> Usage:
        return self._run(sys.executable, "-c", _JSON_LOAD, "cluster.json")

    def measure(self, command: Command) -> Usage:
        verb, *flags = command.words.split()
        usage = self._run(*MOORAGE, verb, "-f", command.dump, *flags, "-o", "json")
        if not command.is_right(json.loads((self.folder / "answer").read_bytes()), self.cluster):
            raise SystemExit(f"`moorage {command.words}` gave a wrong answer on {self.cluster.size} nodes")
        return usage

    def _write(self, name: str, parts: Iterable[bytes]) -> None:
        with (self.folder / name).open("wb") as file:
            file.writelines(parts)

    def _run(self, *argv: str) -> Usage:
        launch = subprocess.run([sys.executable, "-c", _LAUNCHER, *argv], stdout=subprocess.PIPE, cwd=self.folder)
        if launch.returncode:
            raise SystemExit(f"`{' '.join(argv[1:])}` failed on {self.cluster.size} nodes")
        user, system, peak_kib = launch.stdout.split()
        return Usage(float(user) + float(system), int(peak_kib) * 1024)


def _round(small: Dump, large: Dump) -> Iterator[list[float]]:
    """The figures of each row. Each ratio is of two runs that follow one another, since the machine's speed drifts."""
    plain = COMMANDS[PLAIN]
    loaded, from_json, from_yaml = small.json_load(), small.measure(plain), small.measure(_FROM_YAML)
    yield [from_json.seconds / loaded.seconds]
    yield [from_yaml.seconds / from_json.seconds]
    for command in COMMANDS.values():
        base = small.measure(plain)
        own = base if command is plain else small.measure(command)
        grown = large.measure(command)
        ratios = [own.seconds / base.seconds, grown.seconds / own.seconds]
        yield [*ratios, own.peak_bytes / small.bytes, grown.peak_bytes / large.bytes]


def table(size: int, rounds: int) -> Iterator[str]:
    few, many = f"{size // 10:,} nodes", f"{size:,} nodes"
    with tempfile.TemporaryDirectory() as folder:
        small, large = Dump(Path(folder, "small"), size // 10, with_yaml=True), Dump(Path(folder, "large"), size)
        measured = [list(_round(small, large)) for _ in range(rounds)]
    to_load, yaml_to_json, *rows = (
        " | ".join(f"{median(cell):.2f}x" for cell in zip(*row, strict=True)) for row in zip(*measured, strict=True)
    )
    yield f"| `simulate` on {few}, {small.bytes / 1e6:,.0f} MB | CPU |\n| --- | ---: |"
    yield f"| to Python's `json.load` of the file | {to_load} |"
    yield f"| as YAML, to JSON | {yaml_to_json} |\n"
    memory = f"peak memory on {few}, to the file | on {many}"
    yield f"| command | CPU on {few}, to `simulate` | CPU on {many}, to {few} | {memory} |"
    yield "| --- | ---: | ---: | ---: | ---: |"
    for title, row in zip(COMMANDS, rows, strict=True):
        yield f"| {title} | {row} |"
