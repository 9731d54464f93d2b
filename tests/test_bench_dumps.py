"""The benchmark of fat dumps, on a tiny one."""

import json

import pytest

from bench.dumps import COMMANDS, PLAIN, Dump
from moorage.files.yaml import load_documents


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return Dump(tmp_path_factory.mktemp("bench") / "dump", 9, with_yaml=True)


def test_both_formats_hold_the_same_and_the_json_is_laid_out_as_by_kubectl(dump):
    text = (dump.folder / "cluster.json").read_text()

    assert text == json.dumps(json.loads(text), indent=4, sort_keys=True) + "\n"
    assert load_documents((dump.folder / "cluster.yaml").read_text()) == [json.loads(text)]


@pytest.mark.parametrize("title", [PLAIN, "`capacity --nodes-like`"])
def test_a_command_passes_its_check(dump, title):
    assert dump.measure(COMMANDS[title]).peak_bytes > dump.bytes


def test_a_wrong_answer_ends_the_benchmark(dump):
    with pytest.raises(SystemExit, match="wrong answer on 9 nodes"):
        dump.measure(COMMANDS[PLAIN]._replace(words="simulate -f stuck.json"))
