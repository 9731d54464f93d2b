import itertools
import json

import pytest

from moorage import api
from moorage.cli import main


@pytest.fixture
def write(tmp_path):
    """Writes each list of objects to a file of its own, and returns the paths."""
    numbers = itertools.count()

    def write(*sources):
        paths = [tmp_path / f"{next(numbers)}.json" for _ in sources]
        for path, objects in zip(paths, sources, strict=True):
            path.write_text(json.dumps({"kind": "List", "items": objects}))
        return paths

    return write


@pytest.fixture
def simulate(write):
    return lambda *sources, **options: api.simulate(write(*sources), **options)


@pytest.fixture
def moorage(capsys):
    """Runs a command in this process. Returns its exit status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
