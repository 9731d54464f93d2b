"""Reading YAML line by line gives what reading it whole does, or else nothing."""

import os
from random import Random

import msgspec
import pytest
import yaml

from moorage.errors import InputError
from moorage.files import yaml_blocks
from moorage.files.manifests import read_files
from moorage.files.yaml import load_documents
from moorage.files.yaml_blocks import block_documents
from moorage.objects.inventory import Inventory
from tests.offline.builders import SAMPLES

KEYS = ["a", "b", "items", "kind", "metadata", "x.io/y", "f:z", 'k:{"n":"m"}', ".", "80", "on", "two words", "é"]
VALUES = [None, True, 0, -3, 1.5, {}, [], "", "a", "yes", "0644", "a: b", "- a", "#", "é", "x\n", "x\n\n y", "x\n\n"]
VALUES += ["a long text that is folded " * 5, '"quoted": and folded ' * 5, "a\\b", "22:22", "--flag=1", "\t"]
SCRAPS = [
    *" \t\n\r\x85\u2028\ufeff\x00\x7f-:#'\"\\[]{},|>?!%&*@é",
    *("  ", "- ", ": ", " #", "\n\n", "\r\n", "\n---\n", "\n...\n", "\n--- ", "\n# c\n", "\n  # c", "\n- ", "\n  - "),
    *("&x ", "*x", " &x", " *x", "<<: ", "<<: {a: 1}", "!!str ", " |", " |+", " >-", " |1", "? ", "\n%YAML 1.1\n"),
    *(" 129e6", " 0o7", " 1_0", " ~", " No", " -9999999999999999999", " .5", " {}", " []", "kind: ", "k" * 1100),
]


def as_json(documents):
    """Order and types count."""
    return msgspec.json.encode(msgspec.json.decode(msgspec.json.encode(documents)))


def is_read(text):
    if (documents := block_documents(text)) is not None:
        try:
            assert as_json(documents) == as_json(load_documents(text)), text
        except InputError as error:
            pytest.fail(f"{text!r} is read in spite of {error}")
    return documents is not None


def any_value(random, depth):
    if not depth or random.random() < 0.25:
        return random.choice(VALUES)
    if random.random() < 0.4:
        return [any_value(random, depth - 1) for _ in range(random.randint(1, 3))]
    return {random.choice(KEYS): any_value(random, depth - 1) for _ in range(random.randint(1, 3))}


class Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def any_text(random):
    documents = [{key: any_value(random, 4) for key in random.sample(KEYS, 2)} for _ in range(random.randint(1, 2))]
    style = {"indent": random.choice([2, 2, 4]), "allow_unicode": random.random() < 0.5, "sort_keys": False}
    return yaml.dump_all(documents, Dumper=Dumper, **style)


def damaged(random, text):
    lines = text.split("\n")
    number = random.randrange(len(lines))
    line = lines[number]
    at = random.choice([0, len(line), len(line) - len(line.lstrip()), line.find(":") + 1, random.randint(0, len(line))])
    scrap = random.choice(SCRAPS)
    lines[number : number + 1] = random.choice(
        [
            [line[:at] + scrap + line[at:]],
            [line[:at] + scrap],
            [line[:at] + line[at + 1 :]],
            [" " * random.randint(0, 6) + line.lstrip()],
            [line, random.choice(lines)],
            [],
        ]
    )
    return "\n".join(lines)


def test_any_text_is_read_as_it_would_be_whole():
    rounds, whole, spoilt = int(os.environ.get("HISTORIES", 200)), 0, 0
    for seed in range(rounds):
        random = Random(seed)
        whole += is_read(original := any_text(random))
        for _ in range(4):
            text = original
            for _ in range(3):
                spoilt += is_read(text := damaged(random, text))
    assert whole > 0.8 * rounds
    assert spoilt > rounds


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_dump_needs_libyaml_only_for_single_values(monkeypatch, ending):
    parts, load_part = [], yaml_blocks.load_part
    monkeypatch.setattr(yaml_blocks, "load_part", lambda text, depth: parts.append(text) or load_part(text, depth))
    monkeypatch.setattr(yaml_blocks, "_REMEMBERED_LINES", 50)
    text = (SAMPLES / "cluster.yaml").read_text("utf-8")
    assert is_read(text.replace("\n", ending))
    assert not any(part.startswith("- ") for part in parts)


@pytest.mark.parametrize("leaf", ["b", "{}", "[[b]]"])
def test_the_limit_on_depth_holds(leaf):
    texts = ["".join(f"{' ' * level}a:\n" for level in range(depth))[:-1] + f" {leaf}\n" for depth in range(94, 103)]
    read = list(map(is_read, texts))
    assert read[0]
    assert not read[-1]


def test_the_last_kind_of_an_item_holds(tmp_path):
    first, second = "apiVersion: v1\n  kind: Node", "apiVersion: v1\n  kind: Namespace\n  metadata:\n    name: a"
    (path := tmp_path / "in.yaml").write_text(f"kind: List\nitems:\n- {first}\n  {second}\n")
    read_files([path], inventory := Inventory())
    assert [type(found).__name__ for found in inventory.sources[0]] == ["Namespace"]


def test_a_text_of_nothing_but_distinct_sentences_is_read_whole():
    assert is_read("".join(f"k{number}: a b\n" for number in range(500)))
    assert not is_read("".join(f"k{number}: a b\n" for number in range(2000)))
