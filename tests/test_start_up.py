"""A command imports only what its input needs."""

import subprocess
import sys
from pathlib import Path

import pytest

CLUSTER = Path(__file__).parent / "data" / "samples" / "cluster.yaml"
NODE = '{"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"cpu": "1", "pods": "9"}}}'
POD = '{"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}'

HEAVY = (
    *("aiohttp", "asyncio", "cel_expr_python", "hashlib", "jinja2", "numpy.ma", "numpy.random", "pydantic", "rich"),
    "moorage.engine.backfill",
    "moorage.engine.gangs.placement",
    "moorage.files.operators.table",
    "moorage.live",
    "moorage.planning.capacity",
    "moorage.planning.cost",
    "moorage.planning.explain.gang_judging",
    "moorage.planning.replay",
    "moorage.plugins.devices.allocator",
    "moorage.report.page",
    "moorage.simulation.kueue",
)
NOT_FOR_A_POD_THAT_FITS = (
    "yaml",
    "moorage.planning.explain.fixes",
    "moorage.report.views",
)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["explain", "-f", CLUSTER], HEAVY), (["simulate", "-f", "-", "-o", "json"], HEAVY + NOT_FOR_A_POD_THAT_FITS)],
    ids=["explain", "simulate"],
)
def test_it_starts_without_the_heavy_modules(arguments, unwanted):
    script = (
        "import atexit, sys; from moorage.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, *arguments]
    loaded = set(subprocess.run(command, input=NODE + POD, capture_output=True, text=True, check=True).stderr.split())
    assert "numpy" in loaded
    assert not loaded.intersection(unwanted)


PLUGIN = """
from moorage import Filter

LOG = open("log", "w")
LOG.write("loaded")

class Noting(Filter):
    def filter(self, pod, nodes):
        return ()
"""
CONFIGURATION = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{plugins: {filter: {enabled: [{name: "noting:Noting"}]}}}]
"""


REPLAY = Path(__file__).parents[1] / "examples" / "replay"


@pytest.mark.parametrize(
    "arguments",
    [
        ["simulate", "-f", "-", "--config=config.yaml"],
        ["replay", REPLAY / "jobs.csv", "-f", REPLAY / "cluster.yaml", "--policy", "config.yaml"],
    ],
    ids=["--config", "--policy"],
)
def test_the_quick_exit_loses_nothing_that_a_plugin_wrote(tmp_path, arguments):
    (tmp_path / "noting.py").write_text(PLUGIN)
    (tmp_path / "config.yaml").write_text(CONFIGURATION)
    command = [sys.executable, "-m", "moorage", *arguments]
    subprocess.run(command, input=NODE + POD, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "log").read_text() == "loaded"
